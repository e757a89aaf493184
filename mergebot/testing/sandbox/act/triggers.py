"""Which workflows a push or a pull request starts, and on which commit."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from mergebot.testing.sandbox import pulls
from mergebot.testing.sandbox.accounts import Actor
from mergebot.testing.sandbox.act.expressions import InvalidWorkflow, text
from mergebot.testing.sandbox.act.workflows import listed, mapping
from mergebot.testing.sandbox.bare import EMPTY_TREE
from mergebot.testing.sandbox.ci import SKIP
from mergebot.testing.sandbox.hub import Hub, NewHead
from mergebot.testing.sandbox.model import Json, Pull, Repo

_DEFAULT_TYPES = ["opened", "synchronize", "reopened"]  # [docs]
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "?", "+": "+"}


@dataclass(frozen=True)
class Trigger:
    head: NewHead  # where the checks go
    payload: Json
    sha: str  # whose workflow files run, and what they check out
    ref: str
    target: str  # the ref that branch and tag filters look at
    changed: tuple[str, ...]


def of_event(hub: Hub, actor: Actor, repo: Repo, event: str, payload: Json) -> Iterator[Trigger]:
    if actor.app is hub.actions_app or not repo.has_apps:  # what a workflow's token does starts nothing [docs]
        return
    if event == "push" and (commit := repo.objects.find_commit(payload["after"])):
        ref = payload["ref"]
        if not SKIP.search(commit.message):
            head = NewHead(repo, repo, ref.split("/", 2)[2], commit.sha, event, actor.account)
            yield Trigger(head, payload, commit.sha, ref, ref, _pushed_paths(repo, ref, payload["before"], commit.sha))
    elif event == "pull_request" and isinstance(pull := repo.issues[payload["number"]], Pull):
        yield from _of_pull(hub, actor, repo, pull, payload)


def _of_pull(hub: Hub, actor: Actor, repo: Repo, pull: Pull, payload: Json) -> Iterator[Trigger]:
    head = NewHead(repo, pull.head_repo, pull.head_ref, pull.head_sha, "pull_request", actor.account)
    base, default = f"refs/heads/{pull.base_ref}", repo.settings.default_branch
    changed = tuple(change.path for change in repo.objects.changes(pull.base_sha, pull.head_sha))
    pulls.refresh_trial(hub, repo, pull)
    merge = pull.merge_sha or (pull.trial and pull.trial.sha)  # a conflict starts nothing [docs]
    if merge and not SKIP.search(repo.objects.commit(pull.head_sha).message):
        yield Trigger(head, payload, merge, base if pull.merged_by else f"refs/pull/{pull.number}/merge", base, changed)
    if tip := repo.tip(default):
        yield Trigger(replace(head, event="pull_request_target"), payload, tip, f"refs/heads/{default}", base, changed)


def _pushed_paths(repo: Repo, ref: str, before: str, after: str) -> tuple[str, ...]:
    """A new branch is compared with the parent of the deepest commit that no other branch has [docs]."""
    old = repo.objects.find_commit(before)
    base = old.sha if old else after
    others = [tip for name, tip in repo.branches().items() if f"refs/heads/{name}" != ref]
    while not old and base != EMPTY_TREE and not any(repo.objects.contains(tip, base) for tip in others):
        base = next(iter(repo.objects.commit(base).parents), EMPTY_TREE)
    return tuple(change.path for change in repo.objects.diff(base, after))


def starts(on: Json, event: str, action: str | None, target: str, changed: tuple[str, ...]) -> bool:
    if event not in on:
        return False
    filters = mapping(on[event], f"`on.{event}`")
    if event != "push" and action not in listed(filters.get("types", _DEFAULT_TYPES)):
        return False
    _, space, name = target.split("/", 2)
    kind, other = ("tags", "branches") if space == "tags" else ("branches", "tags")
    if _has(filters, other) and not _has(filters, kind):
        return False
    if not _passes(filters, kind, name):
        return False
    return kind == "tags" or not _has(filters, "paths") or any(_passes(filters, "paths", path) for path in changed)


def _has(filters: Json, kind: str) -> bool:
    return kind in filters or f"{kind}-ignore" in filters


def _passes(filters: Json, kind: str, name: str) -> bool:
    if kind in filters and f"{kind}-ignore" in filters:
        raise InvalidWorkflow(f"An event cannot have both `{kind}` and `{kind}-ignore`.")
    return _matches(filters[kind], name) if kind in filters else not _matches(filters.get(f"{kind}-ignore"), name)


def _matches(patterns: Any, name: str) -> bool:
    """The last pattern that matches decides [docs]."""
    for pattern in map(text, reversed(listed(patterns))):
        parts = re.findall(r"\*\*/|\*\*|\[[^\]]+\]|\\.|.", pattern.removeprefix("!"))
        source = "".join(_WILDCARDS.get(part) or (part if part[0] == "[" else re.escape(part[-1])) for part in parts)
        try:
            if re.fullmatch(source, name, re.DOTALL):
                return not pattern.startswith("!")
        except re.error as error:
            raise InvalidWorkflow(f"{pattern!r} is no filter pattern.") from error
    return False
