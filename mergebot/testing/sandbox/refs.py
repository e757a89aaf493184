"""Moves refs, whether a push, the REST API or a merge asks: first `refusal`, then `move`."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from mergebot.testing.sandbox import events, issues, protection, pulls, rules
from mergebot.testing.sandbox.accounts import Actor
from mergebot.testing.sandbox.bare import ZERO, GitFailed, is_valid_ref
from mergebot.testing.sandbox.errors import ApiError
from mergebot.testing.sandbox.hub import Hub, NewHead
from mergebot.testing.sandbox.model import Activity, Pull, Repo


@dataclass(frozen=True)
class Update:
    ref: str
    old: str
    new: str

    @property
    def branch(self) -> str | None:
        return self.ref.removeprefix("refs/heads/") if self.ref.startswith("refs/heads/") else None


@dataclass(frozen=True)
class Refusal:
    """`reason` is what git prints beside the ref; a branch rule adds a headline and its violations."""

    reason: str
    headline: str = ""
    violations: tuple[str, ...] = ()


def refusal(actor: Actor, repo: Repo, update: Update) -> Refusal | None:
    if reason := _git_refusal(repo, update):
        return Refusal(reason)
    # A workflow that some branch already holds may be pushed without the permission [docs].
    if update.branch and (reason := workflow_refusal(actor, repo, update.new, known=repo.branches().values())):
        return Refusal(reason)
    return _rule_refusal(actor, repo, update)


def _git_refusal(repo: Repo, update: Update) -> str | None:
    ref, current = update.ref, repo.bare.refs.get(update.ref, ZERO)
    if not is_valid_ref(ref):
        return "funny refname"
    if ref.startswith("refs/pull/"):
        return "deny updating a hidden ref"
    if current != update.old:
        return f"cannot lock ref '{ref}': is at {current} but expected {update.old}"
    if update.new == ZERO:
        is_default = update.branch == repo.settings.default_branch
        return f"refusing to delete the current branch: {ref}" if is_default else None
    if clash := next((other for other in repo.bare.refs if _nested(ref, other)), None):
        return f"cannot lock ref '{ref}': '{clash}' exists; cannot create '{ref}'"
    target = repo.objects.read(update.new)
    if target and update.branch and target.type != "commit":
        return f"cannot update ref '{ref}': trying to write non-commit object {update.new}"
    return (
        None if target and (target.type != "commit" or _has_history(repo, update.new)) else "missing necessary objects"
    )


def _nested(one: str, other: str) -> bool:
    return one.startswith(f"{other}/") or other.startswith(f"{one}/")


def _has_history(repo: Repo, sha: str) -> bool:
    try:
        repo.objects.ancestors(sha)
    except GitFailed:  # pushed from a shallow clone
        return False
    return True


def workflow_refusal(actor: Actor, repo: Repo, sha: str, *, known: Iterable[str]) -> str | None:
    """Refuse an App without the Workflows permission a workflow file that none of the `known` commits has."""
    if actor.app is None or actor.app_may("workflows", "write"):
        return None
    present = {entry for tip in known for entry in repo.objects.entries(f"{tip}:.github/workflows").items()}
    for name, _ in sorted(repo.objects.entries(f"{sha}:.github/workflows").items() - present):
        path = f".github/workflows/{name}"
        return f"refusing to allow a GitHub App to create or update workflow `{path}` without `workflows` permission"
    return None


def _rule_refusal(actor: Actor, repo: Repo, update: Update) -> Refusal | None:
    policies = protection.policies(repo, update.ref, actor)
    if not policies:
        return None
    push = protection.push(repo, update.ref, update.old, update.new)
    if actor.app and not push.creates and not repo.switches.lease_is_no_force:  # the bot's pushes all have a lease
        push = replace(push, forced=True)
    broken = [(policy, violation) for policy in policies for violation in rules.push_violations(policy, push)]
    if not broken:
        return None
    violations = tuple(dict.fromkeys(violation for _, violation in broken))
    if all(policy.classic for policy, _ in broken):  # [docs]
        headline = f"GH006: Protected branch update failed for {update.ref}."
        return Refusal("protected branch hook declined", headline, violations)
    headline = f"GH013: Repository rule violations found for {update.ref}."  # [unconfirmed]
    return Refusal("push declined due to repository rule violations", headline, violations)


def _activity_type(repo: Repo, update: Update, via: str) -> str:
    """The names are those of `GET /repos/{repo}/activity` [spec]."""
    if ZERO in (update.old, update.new):
        return "branch_creation" if update.old == ZERO else "branch_deletion"
    if via == "merge":
        return "pr_merge"
    return "push" if repo.objects.contains(update.new, update.old) else "force_push"


def move(hub: Hub, actor: Actor, repo: Repo, updates: Sequence[Update], via: str) -> None:
    """Move the refs together, then let everything that depends on them follow."""
    updates = [update for update in updates if update.old != update.new]
    repo.bare.update({update.ref: update.new for update in updates})
    for update in updates:
        repo.pushed_at = hub.clock()
        hub.record(actor, repo, "ref", ref=update.ref, old=update.old, new=update.new, via=via)
        if update.ref.startswith(("refs/heads/", "refs/tags/")):
            events.push(hub, actor, repo, update.ref, update.old, update.new)
    for update in updates:
        if branch := update.branch:
            repo.pushers[branch] = actor.account
            moved = (update.ref, update.old, update.new, _activity_type(repo, update, via))
            repo.activity.append(Activity(hub.next_id(), *moved, actor.account, hub.clock()))
            based_here = [pull for pull in repo.open_pulls() if pull.base_ref == branch]
            pulls.branch_moved(hub, actor, repo, branch, update.new)
            for pull in [] if hub.switches.indirect_merge_keeps_head else based_here:
                if pull.merged_by:
                    delete_merged_head(hub, actor, repo, pull)
            issues.close_by_commits(hub, actor, repo, branch, update.old, update.new)
            if update.new != ZERO and repo.has_apps:
                hub.announce(NewHead(repo, repo, branch, update.new, "push", actor.account))


def delete_merged_head(hub: Hub, actor: Actor, repo: Repo, pull: Pull) -> None:
    """GitHub's own deletion of a merged head retargets the pull requests that depend on it [docs]."""
    deletion = Update(f"refs/heads/{pull.head_ref}", pull.head_sha, ZERO)
    if repo.settings.delete_branch_on_merge and pull.head_repo is repo and refusal(actor, repo, deletion) is None:
        for dependent in repo.open_pulls():
            if dependent.base_ref == pull.head_ref:
                with suppress(ApiError):  # one that cannot move closes with its base
                    pulls.retarget(hub, actor, repo, dependent, pull.base_ref)
        move(hub, actor, repo, [deletion], "tidying")
