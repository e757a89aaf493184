"""Users, repositories, forks and collaborators."""

import re

from mergebot.testing.sandbox import owners
from mergebot.testing.sandbox.accounts import Account, at_least
from mergebot.testing.sandbox.errors import ApiError, invalid, not_found
from mergebot.testing.sandbox.model import Activity, Json, Repo
from mergebot.testing.sandbox.routing import Call, Reply, Routes, lookup, reply
from mergebot.testing.sandbox.settings import Settings
from mergebot.testing.sandbox.shapes import accounts, repos

routes = Routes()

_ROLES = {"pull": "read", "triage": "triage", "push": "write", "maintain": "maintain", "admin": "admin"}


@routes.on("GET /user", "token")
def get_own_user(call: Call) -> Reply:
    return reply(accounts.profile(call.hub, _user(call)))


@routes.on("GET /users/{login}", "token")
def get_user(call: Call) -> Reply:
    return reply(accounts.profile(call.hub, _named_account(call)))


@routes.on("POST /orgs/{login}/repos", "token")
def create_repository(call: Call) -> Reply:
    hub, creator, settings = call.hub, _user(call), call.parse(Settings)
    if _named_account(call) != hub.organization:
        raise not_found()
    if creator != hub.admin and not any(repo.role(creator) == "admin" for repo in hub.installed_repos()[:1]):
        raise ApiError(403, "You need admin access to the organization before adding a repository to it.")
    repo = hub.add_repo(hub.organization, _free_name(call, hub.organization, call.required("name", str)), creator)
    repo.settings = settings.model_copy(update={"default_branch": "main"})
    hub.record(call.actor, repo, "repository")
    return reply(_full(call, repo), 201)


@routes.on("GET /repos/{repo}", "metadata:read")
def get_repository(call: Call) -> Reply:
    return reply(_full(call, call.repo))


@routes.on("PATCH /repos/{repo}", "administration:write")
def edit_repository(call: Call) -> Reply:
    repo = call.repo
    settings = call.parse(Settings, onto=repo.settings)
    if settings.default_branch != repo.settings.default_branch and not repo.tip(settings.default_branch):
        raise invalid("Repository", "default_branch", message=f"The branch {settings.default_branch} was not found.")
    if not settings.merge_methods():
        raise invalid(
            "Repository", "merge_commit_allowed", message="Sorry, you need to allow at least one merge strategy."
        )
    name, archived = call.optional("name", str), call.optional("archived", bool)
    if repo.archived and archived is not False:
        raise ApiError(403, "Repository was archived so is read-only.")
    if name and name != repo.name:
        owners.rename(call.hub, call.actor, repo, _free_name(call, repo.owner, name))
    if settings.default_branch != repo.settings.default_branch:
        owners.set_default_branch(call.hub, call.actor, repo, settings.default_branch)
    repo.settings = settings
    if archived is not None and archived != repo.archived:
        owners.set_archived(call.hub, call.actor, repo, archived=archived)
    call.hub.record(call.actor, repo, "settings", **settings.model_dump())
    return reply(_full(call, repo))


@routes.on("POST /repos/{repo}/transfer", "administration:write")
def transfer_repository(call: Call) -> Reply:
    repo, owner = call.repo, call.hub.accounts.get(call.required("new_owner", str).lower())
    if owner is None or owner.type == "Bot":
        raise invalid("Repository", "new_owner")
    name = _free_name(call, owner, call.optional("new_name", str) or repo.name)
    owners.transfer(call.hub, call.actor, repo, owner, name)
    call.hub.record(call.actor, repo, "transfer")
    return reply(_full(call, repo), 202)


@routes.on("DELETE /repos/{repo}", "administration:write")
def delete_repository(call: Call) -> Reply:
    owners.delete(call.hub, call.actor, call.repo)
    call.hub.record(call.actor, call.repo, "repository_delete")
    return Reply(204)


@routes.on("GET /repos/{repo}/activity", "contents:read")
def list_activity(call: Call) -> Reply:
    """The newest first, and `ref` may be a branch's bare name [spec]. Only the first page is served."""
    ref = call.query.get("ref")
    found = [one for one in reversed(call.repo.activity) if ref in (None, one.ref, one.ref.removeprefix("refs/heads/"))]
    found = [one for one in found if call.query.get("activity_type") in (None, one.kind)]  # [spec]
    if not call.hub.switches.activity_shows_at_once:  # [unconfirmed]
        found = [one for one in found if one.at + 10 <= call.hub.clock()]
    return reply([_activity(call, one) for one in found[: min(call.number("per_page", 30), 100)]])


def _activity(call: Call, move: Activity) -> Json:
    return accounts.identity("PSH", move.id) | {
        "ref": move.ref,
        "before": move.before,
        "after": move.after,
        "activity_type": move.kind,
        "timestamp": accounts.timestamp(move.at),
        "actor": accounts.user(call.hub, move.actor),
    }


@routes.on("POST /repos/{repo}/forks", "contents:read")
def create_fork(call: Call) -> Reply:
    hub, parent, owner = call.hub, call.repo, _user(call)
    fork = next((repo for repo in hub.repos.values() if (repo.parent, repo.owner) == (parent, owner)), None)
    if fork is None:
        fork = hub.add_repo(owner, _free_name(call, owner, call.optional("name", str) or parent.name), owner, parent)
        fork.settings.default_branch = parent.settings.default_branch
        fork.bare.set_head(parent.settings.default_branch)
        fork.bare.update(
            {ref: sha for ref, sha in parent.bare.refs.items() if ref.startswith(("refs/heads/", "refs/tags/"))}
        )
        hub.record(call.actor, fork, "fork", parent=parent.full_name)
    return reply(_full(call, fork), 202)


@routes.on("GET /repos/{repo}/forks", "metadata:read")
def list_forks(call: Call) -> Reply:
    forks = [repo for repo in call.hub.repos.values() if repo.parent is call.repo]
    return call.page(forks, lambda repo: repos.repository(call.hub, repo))


@routes.on("GET /repos/{repo}/collaborators/{login}/permission", "metadata:read")
def get_permission(call: Call) -> Reply:
    account = _named_account(call)
    role = call.repo.role(account)
    coarse = {"maintain": "write", "triage": "read"}.get(role, role)  # only `role_name` is exact [spec]
    user = accounts.user(call.hub, account) | {"role_name": role, "permissions": _permissions(role)}
    return reply({"permission": coarse, "role_name": role, "user": user})


@routes.on("PUT /repos/{repo}/collaborators/{login}", "administration:write")
def add_collaborator(call: Call) -> Reply:
    return _set_role(call, _ROLES[call.optional("permission", str, list(_ROLES)) or "push"])


@routes.on("DELETE /repos/{repo}/collaborators/{login}", "administration:write")
def remove_collaborator(call: Call) -> Reply:
    return _set_role(call, "none")


def _set_role(call: Call, role: str) -> Reply:
    login = _named_account(call).login
    call.repo.roles[login] = role
    call.hub.record(call.actor, call.repo, "collaborator", login=login, role=role)
    return Reply(204)


def _user(call: Call) -> Account:
    if call.actor.app:
        raise ApiError(403, "Resource not accessible by integration")
    return call.actor.account


def _named_account(call: Call) -> Account:
    login = call.params["login"]
    return lookup(call.hub.accounts, login.lower(), f"{login} is not a user")


def _free_name(call: Call, owner: Account, name: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,100}", name, re.ASCII) or name in (".", "..") or name.endswith(".git"):
        raise invalid("Repository", "name")
    if f"{owner.login}/{name}".lower() in call.hub.repos:
        raise invalid("Repository", "name", "custom", "name already exists on this account")
    return name


def _permissions(role: str) -> dict[str, bool]:
    return {name: at_least(role, needed) for name, needed in _ROLES.items()}


def _full(call: Call, repo: Repo) -> Json:
    shape = repos.repository(call.hub, repo) | {"permissions": _permissions(repo.role(call.actor.account))}
    return shape | ({"parent": repos.repository(call.hub, repo.parent)} if repo.parent else {})
