"""Renaming, transferring, archiving and deleting a repository, and renaming a branch."""

from mergebot.testing.sandbox import events, pulls, refs
from mergebot.testing.sandbox.accounts import Account, Actor
from mergebot.testing.sandbox.bare import ZERO
from mergebot.testing.sandbox.hub import Hub
from mergebot.testing.sandbox.installations import announce_selection
from mergebot.testing.sandbox.model import Repo
from mergebot.testing.sandbox.shapes import accounts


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
