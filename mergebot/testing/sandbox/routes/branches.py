"""Branches, classic protection and rulesets."""

from urllib.parse import quote

from mergebot.testing.sandbox import events, owners, protection, refs
from mergebot.testing.sandbox.bare import ZERO
from mergebot.testing.sandbox.errors import invalid
from mergebot.testing.sandbox.model import Json
from mergebot.testing.sandbox.routing import Call, Reply, Routes, lookup, moved, reply
from mergebot.testing.sandbox.settings import Allowance, ClassicChecks, Protection, Ruleset
from mergebot.testing.sandbox.shapes import accounts, repos

routes = Routes("/repos/{repo}")

_SWITCHES = (
    *("allow_deletions", "allow_force_pushes", "enforce_admins", "lock_branch"),
    *("required_conversation_resolution", "required_linear_history", "required_signatures"),
)


@routes.on("GET /branches", "contents:read")
def list_branches(call: Call) -> Reply:
    def shape(name: str) -> Json:
        sha = call.repo.tip(name)
        commit = {"sha": sha, "url": f"{repos.api_url(call.hub, call.repo)}/commits/{sha}"}
        return {"name": name, "commit": commit, "protected": _is_protected(call, name)}

    wanted = {"true": True, "false": False}.get(call.query.get("protected", "").lower())
    return call.page([name for name in call.repo.branches() if wanted in (None, _is_protected(call, name))], shape)


@routes.on("GET /branches/{branch*}/protection", "administration:read")
def get_protection(call: Call) -> Reply:
    return reply(_protection_shape(call, _protection(call)))


@routes.on("PUT /branches/{branch*}/protection", "administration:write")
def set_protection(call: Call) -> Reply:
    branch, classic = _branch(call), call.parse(Protection)
    action = "edited" if branch in call.repo.protections else "created"
    call.repo.protections[branch] = classic
    _protection_changed(call, action)
    return reply(_protection_shape(call, classic))


@routes.on("DELETE /branches/{branch*}/protection", "administration:write")
def delete_protection(call: Call) -> Reply:
    _protection(call)
    del call.repo.protections[_branch(call)]
    _protection_changed(call, "deleted")
    return Reply(204)


@routes.on("POST /branches/{branch*}/rename", "contents:write")
def rename_branch(call: Call) -> Reply:
    repo, old, new = call.repo, _branch(call), call.required("new_name", str)
    if old == repo.settings.default_branch:
        call.require_role("admin")
    if refusal := refs.refusal(call.actor, repo, refs.Update(f"refs/heads/{new}", ZERO, repo.branches()[old])):
        raise invalid("Branch", "new_name", message=refusal.reason)
    owners.rename_branch(call.hub, call.actor, repo, old, new)
    call.params["branch"] = new
    answer = get_branch(call)
    answer.status = 201
    return answer


@routes.on("GET /branches/{branch*}", "contents:read")
def get_branch(call: Call) -> Reply:
    """Shows classic required checks to a caller with only Contents read [seen by Mergify]."""
    asked = call.params["branch"]
    if not call.repo.tip(asked) and call.repo.tip(renamed := call.repo.former_branches.get(asked, "")):
        return moved(f"{repos.api_url(call.hub, call.repo)}/branches/{quote(renamed)}")  # [spec]
    name = _branch(call)
    classic, url = call.repo.protections.get(name), _branch_url(call)
    required = classic.required_status_checks if classic else None
    level = "off" if not (classic and required) else "everyone" if classic.enforce_admins else "non_admins"
    shape = {
        "name": name,
        "commit": repos.commit(call.hub, call.repo, call.commit(f"refs/heads/{name}")),
        "_links": {"self": url, "html": f"{repos.web_url(call.hub, call.repo)}/tree/{quote(name)}"},
        "protected": _is_protected(call, name),
        "protection": {
            "enabled": bool(classic),
            "required_status_checks": _checks(required) | {"enforcement_level": level},
        },
        "protection_url": f"{url}/protection",
    }
    return reply(shape)


@routes.on("GET /rules/branches/{branch*}", "metadata:read")
def list_branch_rules(call: Call) -> Reply:
    """The branch need not exist [spec], and classic protection is left out [unconfirmed]."""
    source = {"ruleset_source_type": "Repository", "ruleset_source": call.repo.full_name}
    found = [
        rule.model_dump(exclude_none=True) | source | {"ruleset_id": key}
        for key, ruleset in protection.active_rulesets(call.repo, f"refs/heads/{call.params['branch']}").items()
        for rule in ruleset.rules
    ]
    if not call.hub.switches.rules_omit_classic and (classic := call.repo.protections.get(call.params["branch"])):
        found += [rule.model_dump(exclude_none=True) for rule in classic.as_rules()]  # `ruleset_id` is optional [spec]
    return call.page(found, dict)


@routes.on("GET /rulesets", "metadata:read")
def list_rulesets(call: Call) -> Reply:
    return call.page(list(call.repo.rulesets.items()), lambda item: _ruleset_summary(call, *item))


@routes.on("POST /rulesets", "administration:write")
def create_ruleset(call: Call) -> Reply:
    return reply(_store_ruleset(call, call.hub.next_id(), call.parse(Ruleset), "created"), 201)


@routes.on("GET /rulesets/{id}", "metadata:read")
def get_ruleset(call: Call) -> Reply:
    return reply(_ruleset_shape(call, call.id, lookup(call.repo.rulesets, call.id)))


@routes.on("PUT /rulesets/{id}", "administration:write")
def edit_ruleset(call: Call) -> Reply:
    return reply(_store_ruleset(call, call.id, call.parse(Ruleset, onto=lookup(call.repo.rulesets, call.id)), "edited"))


@routes.on("DELETE /rulesets/{id}", "administration:write")
def delete_ruleset(call: Call) -> Reply:
    ruleset = lookup(call.repo.rulesets, call.id)
    del call.repo.rulesets[call.id]
    _ruleset_changed(call, call.id, ruleset, "deleted")
    return Reply(204)


def _branch(call: Call) -> str:
    lookup(call.repo.branches(), call.params["branch"], "Branch not found")
    return call.params["branch"]


def _branch_url(call: Call) -> str:
    return f"{repos.api_url(call.hub, call.repo)}/branches/{quote(call.params['branch'])}"


def _is_protected(call: Call, branch: str) -> bool:
    return bool(protection.policies(call.repo, f"refs/heads/{branch}"))


def _protection(call: Call) -> Protection:
    return lookup(call.repo.protections, _branch(call), "Branch not protected")  # [seen by Prow]


def _protection_changed(call: Call, action: str) -> None:
    branch = call.params["branch"]
    call.hub.record(call.actor, call.repo, "protection", branch=branch, action=action)
    rule = {"name": branch, "repository_id": call.repo.id}
    events.emit(call.hub, call.actor, call.repo, "branch_protection_rule", action=action, rule=rule)


def _checks(checks: ClassicChecks | None) -> Json:
    required = checks.required() if checks else {}
    return {"contexts": list(required), "checks": [{"context": name, "app_id": app} for name, app in required.items()]}


def _allowance(call: Call, allowance: Allowance) -> Json:
    hub = call.hub
    return {
        "users": [accounts.user(hub, each) for each in hub.accounts.values() if each.login in allowance.users],
        "teams": [],
        "apps": [accounts.integration(hub, app) for app in hub.apps.values() if app.slug in allowance.apps],
    }


def _protection_shape(call: Call, classic: Protection) -> Json:
    url = f"{_branch_url(call)}/protection"
    shape: Json = {name: {"url": f"{url}/{name}", "enabled": bool(getattr(classic, name))} for name in _SWITCHES}
    if checks := classic.required_status_checks:
        links = {"url": f"{url}/required_status_checks", "contexts_url": f"{url}/required_status_checks/contexts"}
        shape["required_status_checks"] = links | _checks(checks) | {"strict": checks.strict}
    if reviews := classic.required_pull_request_reviews:
        section = reviews.model_dump(exclude_none=True) | {"url": f"{url}/required_pull_request_reviews"}
        if bypass := reviews.bypass_pull_request_allowances:
            section["bypass_pull_request_allowances"] = _allowance(call, bypass)
        shape["required_pull_request_reviews"] = section
    if classic.restrictions:
        links = {f"{kind}_url": f"{url}/restrictions/{kind}" for kind in ("users", "teams", "apps")}
        shape["restrictions"] = links | _allowance(call, classic.restrictions) | {"url": f"{url}/restrictions"}
    return shape | {"url": url}


def _store_ruleset(call: Call, key: int, ruleset: Ruleset, action: str) -> Json:
    if any(other.name == ruleset.name for other_key, other in call.repo.rulesets.items() if other_key != key):
        raise invalid("Ruleset", "name", "custom", "Name must be unique")
    call.repo.rulesets[key] = ruleset
    _ruleset_changed(call, key, ruleset, action)
    return _ruleset_shape(call, key, ruleset)


def _ruleset_changed(call: Call, key: int, ruleset: Ruleset, action: str) -> None:
    call.hub.record(call.actor, call.repo, "ruleset", id=key, action=action)
    shape = _ruleset_shape(call, key, ruleset)
    events.emit(call.hub, call.actor, call.repo, "repository_ruleset", action=action, repository_ruleset=shape)


def _ruleset_summary(call: Call, key: int, ruleset: Ruleset) -> Json:
    return {
        **accounts.identity("RRS", key),
        **ruleset.model_dump(include={"name", "target", "enforcement"}),
        "source_type": "Repository",
        "source": call.repo.full_name,
    }


def _ruleset_shape(call: Call, key: int, ruleset: Ruleset) -> Json:
    """Only those who may edit a ruleset see who may bypass it [spec]."""
    is_editor = call.actor.app_may("administration", "write") if call.actor.app else call.has_role("admin")
    return {
        **ruleset.model_dump(exclude_none=True, exclude=None if is_editor else {"bypass_actors"}),
        **_ruleset_summary(call, key, ruleset),
        "current_user_can_bypass": protection.bypass_mode(call.repo, ruleset, call.actor),
    }
