"""Builds webhook payloads."""

from typing import Any

from mergebot.testing.sandbox.accounts import Actor
from mergebot.testing.sandbox.bare import ZERO
from mergebot.testing.sandbox.hub import Hub
from mergebot.testing.sandbox.model import Pull, Repo
from mergebot.testing.sandbox.shapes import accounts, issues, repos

_MAX_PUSHED_COMMITS = 2048  # [spec]


def emit(hub: Hub, actor: Actor, repo: Repo, event: str, /, **payload: Any) -> None:
    _tell_app(hub, actor, repo, event, payload)
    for listener in hub.event_listeners:
        listener(actor, repo, event, _context(hub, actor, repo) | payload)


def _context(hub: Hub, actor: Actor, repo: Repo) -> dict[str, Any]:
    return {"repository": repos.repository(hub, repo), "sender": accounts.user(hub, actor.account)}


def _tell_app(hub: Hub, actor: Actor, repo: Repo, event: str, payload: dict[str, Any]) -> None:
    installation = hub.installation_on(repo)
    if installation is None or installation.suspended_at is not None:  # a suspended one is told nothing [docs]
        return
    if hub.registration.hears(event) and hub.app.may(accounts.EVENTS[event], "read"):
        context = _context(hub, actor, repo) | {"installation": accounts.identity("II", installation.id)}
        hub.webhooks.emit(event, context | payload)


def pull_request(hub: Hub, actor: Actor, repo: Repo, pull: Pull, action: str, **extra: Any) -> None:
    shape = issues.pull(hub, repo, pull)
    emit(hub, actor, repo, "pull_request", action=action, number=pull.number, pull_request=shape, **extra)


def push(hub: Hub, actor: Actor, repo: Repo, ref: str, old: str, new: str) -> None:
    before, after = repo.objects.find_commit(old), repo.objects.find_commit(new)
    default_tip = (
        repo.tip(repo.settings.default_branch) if ref != f"refs/heads/{repo.settings.default_branch}" else None
    )
    added = repo.objects.between(before.sha if before else default_tip or ZERO, after.sha) if after else []
    web = repos.web_url(hub, repo)
    shapes = [
        repos.simple_commit(commit) | {"distinct": True, "url": f"{web}/commit/{commit.sha}"}
        for commit in [*added[-_MAX_PUSHED_COMMITS:], *filter(None, [after])]
    ]
    payload = {
        "ref": ref,
        "before": old,
        "after": new,
        "created": old == ZERO,
        "deleted": new == ZERO,
        "forced": bool(before and after and not repo.objects.contains(after.sha, before.sha)),
        "base_ref": None,
        "compare": f"{web}/compare/{old[:12]}...{new[:12]}",
        "commits": shapes[:-1],
        "head_commit": shapes[-1] if after else None,
        "pusher": {"name": actor.login, "email": actor.account.email},
        # In this event alone, two of the repository's times are epoch seconds [spec].
        "repository": repos.repository(hub, repo)
        | {"created_at": int(repo.created_at), "pushed_at": int(repo.pushed_at)},
    }
    emit(hub, actor, repo, "push", **payload)
