"""The merge API: real merges, squashes and rebases."""

import math
from dataclasses import dataclass

from mergebot.testing.sandbox import messages, protection, pulls, refs, rules
from mergebot.testing.sandbox.accounts import Account, Actor
from mergebot.testing.sandbox.bare import Person
from mergebot.testing.sandbox.errors import ApiError
from mergebot.testing.sandbox.hub import Hub
from mergebot.testing.sandbox.model import Pull, Repo

_MAX_REBASED_COMMITS = 100  # [docs]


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
        title, body = messages.of_a_merge(repo, pull)
    else:
        parents, author = [base], pull.author
        title, body = messages.of_a_squash(repo, pull, base)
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
