"""GitHub's own stacks, and the merge that runs in the background."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from uuid import UUID

from mergebot.testing.sandbox import events, merging, pulls, refs
from mergebot.testing.sandbox.accounts import Actor
from mergebot.testing.sandbox.errors import ApiError, invalid
from mergebot.testing.sandbox.hub import Hub
from mergebot.testing.sandbox.model import Json, Pull, Repo, Stack

_TAKES = 2.0  # seconds; it can be minutes [docs]


@dataclass(frozen=True)
class _Order:
    uuid: str
    actor: Actor
    request: merging.MergeRequest
    bypass: bool


def create(hub: Hub, actor: Actor, repo: Repo, members: list[Pull]) -> Stack:
    """From the bottom up. Each must be based on the branch of the one below [spec]."""
    chained = all(upper.base_ref == lower.head_ref for lower, upper in pairwise(members))
    free = all(one.state == "open" and one.head_repo is repo and not one.stack for one in members)
    if len(members) < 2 or not (chained and free):
        raise invalid("PullRequestStack", "pull_requests")
    stack = Stack(hub.next_id(), members[0].base_ref, members)
    for pull in members:
        pull.stack = stack
        events.pull_request(hub, actor, repo, pull, "stacked")
    return stack


def merge_later(
    hub: Hub, actor: Actor, repo: Repo, pull: Pull, request: merging.MergeRequest, *, bypass: bool
) -> tuple[int, Json]:
    """The status and body of the answer. No rule is looked at yet [spec]."""
    if pull.merge_sha:
        return 200, _result("merged", "Pull request is already merged.", sha=pull.merge_sha)
    if pull.state != "open" or pull.draft:
        return 400, _result("failed", "Pull request is closed, or still a draft.")
    if pending := [result for result in pull.later_merges.values() if result["status"] == "pending"]:
        return 409, pending[0]
    head = request.sha or pull.head_sha
    order = _Order(str(UUID(int=hub.next_id())), actor, replace(request, sha=head), bypass)
    options = {"merge_method": request.method, "merge_action": "direct_merge", "expected_head_sha": head}
    pull.later_merges[order.uuid] = _result("pending", "Merge request is pending.", uuid=order.uuid, **options)
    hub.background.append((hub.clock() + _TAKES, partial(_carry_out, hub, repo, pull, order)))
    return 202, pull.later_merges[order.uuid]


def _result(status: str, message: str, **details: str) -> Json:
    return {"status": status, "details": {"message": message, **details}}


def _carry_out(hub: Hub, repo: Repo, pull: Pull, order: _Order) -> None:
    """Every open pull request below is merged too, each under the trunk's rules [docs]."""
    members = [one for one in pull.stack.members if one.state == "open"] if pull.stack else [pull]
    try:
        if pull.state != "open" or pull.head_sha != order.request.sha:  # [spec]
            raise ApiError(409, "Head branch was modified. Review and try the merge again.")
        group, trunk = members[: members.index(pull) + 1], members[0].base_ref
        for one in group:
            ruled = order.actor if order.bypass else None
            merging.enforce_rules(hub, ruled, repo, replace(one, base_ref=trunk), order.request.method)
        for place, one in enumerate(group, 1):
            words = order.request if one is pull else merging.MergeRequest(order.request.method, None, None, None)
            sha = merging.merge(hub, order.actor, repo, one, replace(words, sha=None))
            _restack(hub, order.actor, repo, one, members[place:])
        pull.later_merges[order.uuid] = _result("merged", "Pull request was merged.", sha=sha)
    except ApiError as error:
        pull.later_merges[order.uuid] = _result("failed", error.message)


def _restack(hub: Hub, actor: Actor, repo: Repo, merged: Pull, rest: list[Pull]) -> None:
    """The next is retargeted [seen by git-stk], and all above are rebased onto a squashed or rebased one [docs]."""
    if rest and rest[0].base_ref != merged.base_ref:
        pulls.retarget(hub, actor, repo, rest[0], merged.base_ref)
    old, new = merged.head_sha, merged.merge_sha or ""
    with suppress(ApiError):  # a conflict leaves the rest as they are
        for pull in [] if repo.objects.contains(new, old) else rest:
            new = merging.replay(hub, actor, repo, pull.head_sha, since=old, onto=new)
            old = pull.head_sha
            refs.move(hub, actor, repo, [refs.Update(f"refs/heads/{pull.head_ref}", old, new)], "tidying")
