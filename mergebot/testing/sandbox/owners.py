"""What an owner does to the App's installations, to a repository and to a branch's name."""

from typing import Any

from mergebot.testing.sandbox import events, pulls, refs
from mergebot.testing.sandbox.accounts import Account, Actor, Installation
from mergebot.testing.sandbox.bare import ZERO
from mergebot.testing.sandbox.errors import SandboxError
from mergebot.testing.sandbox.hub import Hub
from mergebot.testing.sandbox.model import Json, Repo
from mergebot.testing.sandbox.shapes import accounts


class Installations:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub

    def add_organization(self, login: str, *, installed: bool = True) -> None:
        """Another owner that repositories can be transferred to."""
        with self._hub.lock:
            self._hub.add_account(login, "Organization")
        if installed:
            self.install(login)

    def install(self, owner: str) -> None:
        """Each time, the installation has a new id."""
        with self._hub.lock:
            account = self._hub.accounts.get(owner.lower())
            if account is None or account in self._hub.installations:
                raise SandboxError(f"{owner} is no account, or has the App already.")
            self._hub.installations[account] = made = Installation(self._hub.next_id(), account)
            _announce(self._hub, made, "installation", action="created")

    def uninstall(self, owner: str) -> None:
        with self._hub.lock:
            gone = self._hub.installations.pop(self._of(owner).account)
            self._hub.tokens = {token: one for token, one in self._hub.tokens.items() if one.installation is not gone}
            _announce(self._hub, gone, "installation", action="deleted")

    def set_suspended(self, owner: str, suspended: bool) -> None:
        with self._hub.lock:
            installation = self._of(owner)
            installation.suspended_at = self._hub.clock() if suspended else None
            _announce(self._hub, installation, "installation", action="suspend" if suspended else "unsuspend")

    def set_selected(self, full_name: str, selected: bool) -> None:
        """Take a repository out of its owner's installation, or put it back."""
        with self._hub.lock:
            repo = self._hub.repo(full_name)
            installation = self._of(repo.owner.login)
            installation.left_out = installation.left_out - {repo.id} if selected else installation.left_out | {repo.id}
            announce_selection(self._hub, installation, repo, "added" if selected else "removed")

    def _of(self, owner: str) -> Installation:
        for account, installation in self._hub.installations.items():
            if account.login.lower() == owner.lower():
                return installation
        raise SandboxError(f"The App is not installed on {owner}.")


def announce_selection(hub: Hub, installation: Installation, repo: Repo, action: str) -> None:
    brief = {**accounts.identity("R", repo.id), "name": repo.name, "full_name": repo.full_name, "private": True}
    lists: Json = {"repositories_added": [], "repositories_removed": [], f"repositories_{action}": [brief]}
    selection = "selected" if installation.left_out else "all"
    _announce(hub, installation, "installation_repositories", action=action, repository_selection=selection, **lists)


def _announce(hub: Hub, installation: Installation, event: str, **payload: Any) -> None:
    """Every App is sent these, and they have no `repository` [spec]."""
    context = {"installation": accounts.installation(hub, installation), "sender": accounts.user(hub, hub.admin)}
    hub.webhooks.emit(event, context | payload)


def rename(hub: Hub, actor: Actor, repo: Repo, name: str) -> None:
    changes = {"repository": {"name": {"from": repo.name}}}
    _move(hub, repo, repo.owner, name)
    events.emit(hub, actor, repo, "repository", action="renamed", changes=changes)


def transfer(hub: Hub, actor: Actor, repo: Repo, owner: Account, name: str) -> None:
    """An installation belongs to an account, so it stays behind. Only the new owner's hears `transferred` [spec]."""
    changes = {"owner": {"from": {repo.owner.type.lower(): accounts.user(hub, repo.owner)}}}
    if (former := hub.installation_on(repo)) and hub.switches.transfer_tells_old_owner:
        announce_selection(hub, former, repo, "removed")
    _move(hub, repo, owner, name)
    events.emit(hub, actor, repo, "repository", action="transferred", changes=changes)


def _move(hub: Hub, repo: Repo, owner: Account, name: str) -> None:
    """The old name leads to the repository until another one takes it [docs]."""
    hub.former_names[repo.full_name.lower()] = hub.repos.pop(repo.full_name.lower())
    repo.owner, repo.name = owner, name
    repo.id = repo.id if hub.switches.move_keeps_id else hub.next_id()
    hub.list_repo(repo)


def set_archived(hub: Hub, actor: Actor, repo: Repo, *, archived: bool) -> None:
    repo.archived = archived
    events.emit(hub, actor, repo, "repository", action="archived" if archived else "unarchived")


def delete(hub: Hub, actor: Actor, repo: Repo) -> None:
    events.emit(hub, actor, repo, "repository", action="deleted")
    hub.deleted.append(hub.repos.pop(repo.full_name.lower()))
    hub.former_names = {name: other for name, other in hub.former_names.items() if other is not repo}


def set_default_branch(hub: Hub, actor: Actor, repo: Repo, branch: str) -> None:
    changes = {"default_branch": {"from": repo.settings.default_branch}}
    repo.settings.default_branch = branch
    repo.bare.set_head(branch)
    events.emit(hub, actor, repo, "repository", action="edited", changes=changes)


def rename_branch(hub: Hub, actor: Actor, repo: Repo, old: str, new: str) -> None:
    """Its protection and the pull requests into it follow, and those from it close [docs].

    Each that follows is told as `edited`, with a change of base [seen by Prow].
    """
    tip = repo.branches()[old]
    refs.move(hub, actor, repo, [refs.Update(f"refs/heads/{new}", ZERO, tip)], "rename")
    if old in repo.protections:
        repo.protections[new] = repo.protections.pop(old)
    if old == repo.settings.default_branch:
        set_default_branch(hub, actor, repo, new)
    for pull in repo.open_pulls():
        if pull.base_ref == old:
            pulls.follow_renamed_base(hub, actor, repo, pull, new)
    refs.move(hub, actor, repo, [refs.Update(f"refs/heads/{old}", tip, ZERO)], "rename")
    repo.former_branches = {name: new if now == old else now for name, now in repo.former_branches.items()} | {old: new}
