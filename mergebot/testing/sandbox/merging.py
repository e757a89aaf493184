"""The merge API: real merges, squashes and rebases, of one pull request or, in the background, of a stack."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, takewhile
from uuid import UUID

from mergebot.testing.sandbox import events, protection, pulls, refs, rules
from mergebot.testing.sandbox.accounts import Account, Actor
from mergebot.testing.sandbox.bare import Commit, Person
from mergebot.testing.sandbox.errors import ApiError, invalid
from mergebot.testing.sandbox.hub import Hub
from mergebot.testing.sandbox.model import Json, Pull, Repo, Stack

_MAX_REBASED_COMMITS = 100  # [docs]
_CO_AUTHOR = re.compile(r"^co-authored-by: *(.+ <.+>)$", re.IGNORECASE | re.MULTILINE)
_TAKES = 2.0  # seconds; it can be minutes [docs]


@dataclass(frozen=True)
class MergeRequest:
    """`sha` guards the head. Nothing guards the base [spec]."""

    method: str
    sha: str | None
    title: str | None
    message: str | None


def merge(hub: Hub, actor: Actor, repo: Repo, pull: Pull, request: MergeRequest) -> str:
    if pull.merge_sha and request.sha in (None, pull.head_sha) and not hub.switches.repeated_merge_is_refused:
        return pull.merge_sha
    base = repo.tip(pull.base_ref)
    if pull.state != "open" or base is None:
        raise ApiError(405, "Pull Request is not mergeable")
    if pull.draft:
        raise ApiError(405, "Pull Request is still a draft")
    if request.sha not in (None, pull.head_sha):
        raise ApiError(409, "Head branch was modified. Review and try the merge again.")  # [spec]
    if request.method not in repo.settings.merge_methods():
        raise ApiError(405, rules.method_refusal(request.method))
    tree = repo.objects.merge(base, pull.head_sha)
    if tree is None:
        raise ApiError(405, "Pull Request is not mergeable")  # [seen by Prow]
    enforce_rules(hub, actor, repo, pull, request.method)
    if request.method == "rebase":
        sha = replay(hub, actor, repo, pull.head_sha, since=base, onto=base)
    else:
        sha = _commit(hub, actor, repo, pull, request, base, tree)
    if reason := refs.workflow_refusal(actor, repo, sha, known=[base]):  # [seen by Kodiak]
        raise ApiError(403, reason)
    # Marked first, or the move of the base would be taken for an indirect merge.
    pulls.mark_merged(hub, actor, repo, pull, sha, request.method)
    refs.move(hub, actor, repo, [refs.Update(f"refs/heads/{pull.base_ref}", base, sha)], "merge")
    refs.delete_merged_head(hub, actor, repo, pull)
    return sha


def enforce_rules(hub: Hub, actor: Actor | None, repo: Repo, pull: Pull, method: str) -> None:
    seen_until = hub.clock() - hub.rules_lag if hub.rules_lag else math.inf
    for policy in protection.policies(repo, f"refs/heads/{pull.base_ref}", actor, merging=True):
        if violations := list(rules.merge_violations(policy, protection.proposal(repo, pull, seen_until), method)):
            listed = "\n\n".join(["Repository rule violations found", *violations, ""])
            raise ApiError(405, " ".join(violations) if policy.classic else listed)


def _commit(hub: Hub, actor: Actor, repo: Repo, pull: Pull, request: MergeRequest, base: str, tree: str) -> str:
    if request.method == "merge":
        parents, author = [base, pull.head_sha], actor.account
        title, body = _merge_message(repo, pull)
    else:
        parents, author = [base], pull.author
        title, body = _squash_message(repo, pull, base)
    message = f"{request.title or title}\n\n{body if request.message is None else request.message}"
    sha = repo.objects.write_commit(tree, parents, _person(hub, author), pulls.github_identity(hub), message)
    repo.objects.signed.add(sha)
    return sha


def replay(hub: Hub, actor: Actor, repo: Repo, head: str, *, since: str, onto: str) -> str:
    """Replay each commit. SHAs change even where a fast-forward would do [seen by Kodiak]."""
    objects, committer = repo.objects, _person(hub, actor.account)
    commits = [commit for commit in objects.between(since, head) if len(commit.parents) == 1]
    if len(commits) > _MAX_REBASED_COMMITS:
        raise ApiError(405, "This branch can't be rebased")
    tip = objects.commit(onto)
    for commit in commits:
        # With this commit's parent as the only common ancestor, a merge is a cherry-pick.
        stand_in = objects.write_commit(tip.tree, commit.parents, committer, committer, "Rebase")
        tree = objects.merge(stand_in, commit.sha)
        if tree is None:
            raise ApiError(405, "This branch can't be rebased")
        if tree != tip.tree:  # empty commits are dropped [docs]
            tip = objects.commit(objects.write_commit(tree, [tip.sha], commit.author, committer, commit.message))
    return tip.sha


def _person(hub: Hub, account: Account) -> Person:
    return Person(account.login, account.email, int(hub.clock()))


def _merge_message(repo: Repo, pull: Pull) -> tuple[str, str]:
    """The choices are those of the repository's settings [spec]."""
    title = f"Merge pull request #{pull.number} from {pull.head_repo.owner.login}/{pull.head_ref}"
    if repo.settings.merge_commit_title == "PR_TITLE":
        title = f"{pull.title} (#{pull.number})"
    bodies = {"PR_TITLE": pull.title, "PR_BODY": pull.body or "", "BLANK": ""}
    return title, bodies[repo.settings.merge_commit_message]


def _squash_message(repo: Repo, pull: Pull, base: str) -> tuple[str, str]:
    """Only a body that GitHub writes names the co-authors: one that is given is taken as it is [seen by Kodiak]."""
    commits = [commit for commit in repo.objects.between(base, pull.head_sha) if len(commit.parents) < 2]
    title, details = pull.title, "\n\n".join(f"* {commit.message}" for commit in commits)
    if len(commits) == 1 and repo.settings.squash_merge_commit_title == "COMMIT_OR_PR_TITLE":  # [docs]
        title, details = commits[0].subject, commits[0].message.partition("\n")[2].strip()
    bodies = {"COMMIT_MESSAGES": details, "PR_BODY": pull.body or "", "BLANK": ""}
    body = bodies[repo.settings.squash_merge_commit_message]
    return f"{title} (#{pull.number})", f"{body}\n\n{_co_authors(pull, commits)}".strip()


def _co_authors(pull: Pull, commits: list[Commit]) -> str:
    """Every author but the pull request's own [seen by Reviewable]."""
    people = [f"{one.author.name} <{one.author.email}>" for one in commits if one.author.email != pull.author.email]
    people += [person for commit in commits for person in _CO_AUTHOR.findall(commit.message)]
    return "\n".join(f"Co-authored-by: {person}" for person in dict.fromkeys(people))


@dataclass(frozen=True)
class _Order:
    uuid: str
    actor: Actor
    request: MergeRequest
    bypass: bool


def create_stack(hub: Hub, actor: Actor, repo: Repo, members: list[Pull]) -> Stack:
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
    hub: Hub, actor: Actor, repo: Repo, pull: Pull, request: MergeRequest, *, bypass: bool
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
    hub.put_off(_TAKES + hub.merge_lag, partial(_carry_out, hub, repo, pull, order))
    return 202, pull.later_merges[order.uuid]


def _result(status: str, message: str, **details: str) -> Json:
    return {"status": status, "details": {"message": message, **details}}


def _carry_out(hub: Hub, repo: Repo, pull: Pull, order: _Order) -> None:
    """Every pull request below is merged too, each under the trunk's rules [docs]."""
    members = [one for one in pull.stack.members if not one.merge_sha] if pull.stack else [pull]
    try:
        if pull.state != "open" or pull.head_sha != order.request.sha:  # [spec]
            raise ApiError(409, "Head branch was modified. Review and try the merge again.")
        group, trunk = members[: members.index(pull) + 1], members[0].base_ref
        if pull.stack:
            _require_whole(hub, repo, group, trunk)
        for one in group:
            ruled = order.actor if order.bypass else None
            enforce_rules(hub, ruled, repo, replace(one, base_ref=trunk), order.request.method)
        for place, one in enumerate(group, 1):
            words = order.request if one is pull else MergeRequest(order.request.method, None, None, None)
            sha = merge(hub, order.actor, repo, one, replace(words, sha=None))
            rest = list(takewhile(lambda above: above.state == "open", members[place:]))
            _restack(hub, order.actor, repo, one, rest, rebase=one is not pull or hub.switches.merge_rebases_stack)
        pull.later_merges[order.uuid] = _result("merged", "Pull request was merged.", sha=sha)
    except ApiError as error:
        pull.later_merges[order.uuid] = _result("failed", error.message)


def _require_whole(hub: Hub, repo: Repo, group: list[Pull], trunk: str) -> None:
    """A closed member blocks all above it, and each must hold the one below [docs]. The words are [unconfirmed]."""
    if any(one.state != "open" for one in group):
        raise ApiError(405, "A pull request below this one in the stack is closed.")
    tip = repo.tip(trunk) if hub.switches.stack_must_hold_trunk else None
    heads = [*([tip] if tip else []), *(one.head_sha for one in group)]
    if not all(repo.objects.contains(upper, lower) for lower, upper in pairwise(heads)):
        raise ApiError(405, "The stack needs to be rebased.")


def _restack(hub: Hub, actor: Actor, repo: Repo, merged: Pull, rest: list[Pull], *, rebase: bool) -> None:
    """The next is retargeted [seen by git-stk], and all above are rebased onto the trunk [docs]."""
    if rest and rest[0].base_ref != merged.base_ref:
        pulls.retarget(hub, actor, repo, rest[0], merged.base_ref)
    old, new = merged.head_sha, merged.merge_sha or ""
    with suppress(ApiError):  # a conflict leaves the rest as they are
        for pull in rest if rebase else []:
            new = replay(hub, actor, repo, pull.head_sha, since=old, onto=new)
            old = pull.head_sha
            refs.move(hub, actor, repo, [refs.Update(f"refs/heads/{pull.head_ref}", old, new)], "tidying")
