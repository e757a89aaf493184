"""Closing keywords. They act on the default branch only [docs], and silently need Issues write [seen by Mergify]."""

import re
from collections.abc import Iterable

from mergebot.testing.sandbox import issues
from mergebot.testing.sandbox.accounts import Actor
from mergebot.testing.sandbox.bare import ZERO
from mergebot.testing.sandbox.hub import Hub
from mergebot.testing.sandbox.model import Pull, Repo
from mergebot.testing.sandbox.shapes.repos import web_url


def by_description(hub: Hub, actor: Actor, repo: Repo, pull: Pull, method: str) -> None:
    if method != "indirect" or hub.switches.indirect_merge_closes_issues:
        _close(hub, actor, repo, pull.base_ref, [pull.body or ""])


def by_commits(hub: Hub, actor: Actor, repo: Repo, branch: str, old: str, new: str) -> None:
    """However they reach the branch [docs]."""
    if ZERO not in (old, new) and any(not isinstance(issue, Pull) for issue in repo.issues.values()):
        _close(hub, actor, repo, branch, (commit.message for commit in repo.objects.between(old, new)))


def _close(hub: Hub, actor: Actor, repo: Repo, branch: str, texts: Iterable[str]) -> None:
    if branch != repo.settings.default_branch or (actor.app and not actor.app_may("issues", "write")):
        return
    here = "|".join(map(re.escape, ("#", f"{repo.full_name}#", f"{web_url(hub, repo)}/issues/")))
    keyword = re.compile(rf"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? +(?:{here})(\d{{1,9}})\b", re.IGNORECASE)
    for number in (number for text in texts for number in keyword.findall(text)):
        linked = repo.issues.get(int(number))
        if linked and linked.state == "open" and not isinstance(linked, Pull):
            issues.close(hub, actor, repo, linked)
