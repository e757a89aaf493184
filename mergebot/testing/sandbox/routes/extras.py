"""What is not GitHub's API: the sandbox's own controls, artifact storage, and a plain-text page for each check run."""

from dataclasses import asdict

from mergebot.testing.sandbox import actions
from mergebot.testing.sandbox.errors import ApiError, SandboxError
from mergebot.testing.sandbox.routing import Call, Reply, Routes, lookup, reply, text

routes = Routes(surface="web")


@routes.on("POST /_sandbox/users", "token")
def create_user(call: Call) -> Reply:
    """Takes `{"login", "permission"}`, and gives that user's `token`. The permission is `admin`, `maintain`, `write`
    (the default), `triage`, `read` or `none`. With `"token_permissions": {"contents": "read"}`, the token is a
    fine-grained one that may do no more.
    """
    _require_admin(call)
    login, permission = call.required("login", str), call.optional("permission", str) or "write"
    try:
        token = call.hub.add_user(login, permission, call.optional("token_permissions", dict))
        return reply({"login": login, "permission": permission, "token": token}, 201)
    except SandboxError as error:
        raise ApiError(422, str(error)) from error


@routes.on("GET /_sandbox/ledger", "token")
def get_ledger(call: Call) -> Reply:
    """Gives the ledger, as a list."""
    _require_admin(call)
    return reply([asdict(write) for write in call.hub.ledger])


@routes.on("GET /_sandbox/artifacts/{id}", "nothing")
def get_archive(call: Call) -> Reply:
    """Stands in for storage on another host, so a client that brings GitHub's token here is found out."""
    if call.caller is not None:
        raise ApiError(400, "A signed link takes no Authorization header.")  # [unconfirmed]
    archive = actions.redeem_link(call.hub, call.id, call.number("until", 0), call.query.get("sig", ""))
    return Reply(200, archive, {"content-type": "application/zip"})


@routes.on("GET /{repo}/runs/{id}", "nothing")
@routes.on("GET /{repo}/actions/runs/{number}/job/{id}", "nothing")
def show_check_run(call: Call) -> Reply:
    """Open to anyone, so that a link in a comment works in a browser."""
    check = lookup(lookup(call.hub.repos, call.params["repo"].lower()).check_runs, call.id)
    log = call.hub.log_path(check.id)
    parts = [
        f"{check.name} on {check.suite.sha}: {check.conclusion or check.status}",
        *(check.output.get(key) for key in ("title", "summary", "text")),
        log.read_text(errors="replace") if log.exists() else None,
    ]
    return text("\n\n".join(filter(None, parts)) + "\n")


def _require_admin(call: Call) -> None:
    if call.actor.account != call.hub.admin:
        raise ApiError(403, "Only the token in sandbox.json may control the sandbox.")
