"""The life of a pull request: opening, following its branches, reviews, and turning merged."""

from mergebot.testing.sandbox import events, issues, protection
from mergebot.testing.sandbox.accounts import Actor
from mergebot.testing.sandbox.bare import ZERO, Person
from mergebot.testing.sandbox.errors import ApiError, invalid
from mergebot.testing.sandbox.hub import Hub, NewHead
from mergebot.testing.sandbox.model import Json, Pull, Repo, Review, Thread, TrialMerge
from mergebot.testing.sandbox.shapes import issues as shapes


def github_identity(hub: Hub) -> Person:
    return Person("GitHub", "noreply@github.com", int(hub.clock()))


def open_pull(hub: Hub, actor: Actor, repo: Repo, head_repo: Repo, head: str, base: str, fields: Json) -> Pull:
    head_sha = head_repo.tip(head)
    if head_sha is None:
        raise invalid("PullRequest", "head")
    base_sha = _check_pairing(repo, head_repo, head, head_sha, base)
    pull = Pull(
        head_repo=head_repo,
        head_ref=head,
        head_sha=head_sha,
        base_ref=base,
        base_sha=base_sha,
        last_pusher=head_repo.pushers.get(head, actor.account),
        **fields,
    )
    repo.issues[pull.number] = pull
    hub.record(actor, repo, "pull", number=pull.number, head=head_sha, base=base)
    _publish_head(hub, actor, repo, pull, "opened")
    return pull


def _check_pairing(repo: Repo, head_repo: Repo, head: str, head_sha: str, base: str) -> str:
    """The base's tip, provided that a pull request from this head to it may be open."""
    base_sha = repo.tip(base)
    if base_sha is None:
        raise invalid("PullRequest", "base")
    if any((pull.head_repo, pull.head_ref, pull.base_ref) == (head_repo, head, base) for pull in repo.open_pulls()):
        raise invalid(
            "PullRequest", "head", "custom", f"A pull request already exists for {head_repo.owner.login}:{head}."
        )
    if repo.objects.contains(base_sha, head_sha):
        raise invalid("PullRequest", "head", "custom", f"No commits between {base} and {head}")
    if repo.objects.merge_base(base_sha, head_sha) is None:
        raise invalid("PullRequest", "head", "custom", f"The {head} branch has no history in common with {base}")
    return base_sha


def _publish_head(hub: Hub, actor: Actor, repo: Repo, pull: Pull, action: str, **extra: str) -> None:
    repo.bare.update({f"refs/pull/{pull.number}/head": pull.head_sha})
    events.pull_request(hub, actor, repo, pull, action, **extra)
    if pull.head_repo is not repo:
        hub.announce(NewHead(repo, pull.head_repo, pull.head_ref, pull.head_sha, "pull_request", actor.account))


def retarget(hub: Hub, actor: Actor, repo: Repo, pull: Pull, base: str) -> None:
    if pull.state != "open":
        raise invalid("PullRequest", "base", message="Cannot change the base branch of a closed pull request.")
    _set_base(hub, actor, repo, pull, base, _check_pairing(repo, pull.head_repo, pull.head_ref, pull.head_sha, base))
    _dismiss_stale_reviews(hub, actor, repo, pull)


def follow_renamed_base(hub: Hub, actor: Actor, repo: Repo, pull: Pull, base: str) -> None:
    _set_base(hub, actor, repo, pull, base, pull.base_sha, noted=hub.switches.rename_is_a_base_change)


def _set_base(hub: Hub, actor: Actor, repo: Repo, pull: Pull, base: str, sha: str, *, noted: bool = True) -> None:
    changes = {"base": {"ref": {"from": pull.base_ref}, "sha": {"from": pull.base_sha}}}
    pull.base_ref, pull.base_sha = base, sha
    if noted:
        issues.note(hub, actor, pull, "base_ref_changed")
    hub.record(actor, repo, "edit", number=pull.number, base=base)
    events.pull_request(hub, actor, repo, pull, "edited", changes=changes)


def reopen(hub: Hub, actor: Actor, repo: Repo, pull: Pull) -> None:
    tip = pull.head_repo.tip(pull.head_ref)
    # A head that was force-pushed while closed cannot be reopened [seen by git-grok].
    if pull.merged_by or tip is None or not repo.objects.contains(tip, pull.head_sha):
        reason = "It has been merged." if pull.merged_by else f"The {pull.head_ref} branch was force-pushed or deleted."
        raise invalid("PullRequest", "state", "custom", f"state cannot be changed. {reason}")
    pull.base_sha = _check_pairing(repo, pull.head_repo, pull.head_ref, tip, pull.base_ref)
    issues.reopen(hub, actor, repo, pull)
    if tip != pull.head_sha:
        _follow_head(hub, actor, repo, pull, tip)


def set_draft(hub: Hub, actor: Actor, repo: Repo, pull: Pull, *, draft: bool) -> None:
    if pull.draft != draft:
        pull.draft = draft
        issues.note(hub, actor, pull, "convert_to_draft" if draft else "ready_for_review")
        hub.record(actor, repo, "edit", number=pull.number, draft=draft)
        events.pull_request(hub, actor, repo, pull, "converted_to_draft" if draft else "ready_for_review")


def branch_moved(hub: Hub, actor: Actor, moved: Repo, branch: str, tip: str) -> None:
    """Bring up to date every open pull request that has this branch as its head or base."""
    for repo in hub.repos.values():
        for pull in repo.open_pulls():
            is_head = (pull.head_repo, pull.head_ref) == (moved, branch)
            is_base = (repo, pull.base_ref) == (moved, branch)
            if tip == ZERO and (is_head or is_base):  # dependents close; they are not retargeted [seen by Kodiak]
                issues.note(hub, actor, pull, "head_ref_deleted" if is_head else "base_ref_deleted")
                issues.close(hub, actor, repo, pull)
            elif is_head:
                _follow_head(hub, actor, repo, pull, tip)
            elif is_base and repo.objects.contains(tip, pull.head_sha):  # whatever its own rules say [docs]
                mark_merged(hub, actor, repo, pull, _arrival(repo, tip, pull.head_sha), "indirect")


def _follow_head(hub: Hub, actor: Actor, repo: Repo, pull: Pull, tip: str) -> None:
    before = pull.head_sha
    pull.head_sha, pull.last_pusher, pull.updated_at = tip, actor.account, hub.clock()
    pull.base_sha = repo.tip(pull.base_ref) or pull.base_sha
    if not repo.objects.contains(tip, before):
        issues.note(hub, actor, pull, "head_ref_force_pushed", tip)
    _publish_head(hub, actor, repo, pull, "synchronize", before=before, after=tip)
    _dismiss_stale_reviews(hub, actor, repo, pull)
    if repo.objects.contains(pull.base_sha, tip):  # the base got there first: closed, not merged [seen by Mergify]
        issues.close(hub, actor, repo, pull)


def _arrival(repo: Repo, tip: str, head: str) -> str:
    """The commit on the base's first-parent line that brought the head in."""
    commit = repo.objects.commit(tip)
    while commit.parents and repo.objects.contains(commit.parents[0], head):
        commit = repo.objects.commit(commit.parents[0])
    return commit.sha


def mark_merged(hub: Hub, actor: Actor, repo: Repo, pull: Pull, sha: str, method: str) -> None:
    if hub.leaves_pulls_open:  # [seen by Kodiak, bors-ng]
        return
    pull.merged_by, pull.merge_sha, pull.closed_at = actor.account, sha, hub.clock()
    issues.note(hub, actor, pull, "merged", sha)
    issues.note(hub, actor, pull, "closed")
    hub.record(actor, repo, "merge", number=pull.number, method=method, head=pull.head_sha, base=pull.base_ref, sha=sha)
    events.pull_request(hub, actor, repo, pull, "closed")
    issues.close_by_description(hub, actor, repo, pull, method)


def refresh_trial(hub: Hub, repo: Repo, pull: Pull) -> None:
    """Compute the test merge, `refs/pull/N/merge`, unless it is current."""
    base, head = repo.tip(pull.base_ref), pull.head_sha
    if pull.state != "open" or base is None or (pull.trial and (pull.trial.base, pull.trial.head) == (base, head)):
        return
    tree, github = repo.objects.merge(base, head), github_identity(hub)
    sha = tree and repo.objects.write_commit(tree, [base, head], github, github, f"Merge {head} into {base}")
    pull.trial = TrialMerge(base, head, sha)
    repo.bare.update({f"refs/pull/{pull.number}/merge": sha or ZERO})


def add_review(hub: Hub, actor: Actor, repo: Repo, pull: Pull, state: str, body: str, commit: str) -> Review:
    if actor.account == pull.author and state in ("APPROVED", "CHANGES_REQUESTED"):
        verb = "approve" if state == "APPROVED" else "request changes on"
        raise ApiError(422, "Unprocessable Entity", errors=[f"Review Can not {verb} your own pull request"])
    review = Review(hub.next_id(), actor.account, state, body, commit, hub.clock(), actor.app)
    pull.reviews.append(review)
    hub.record(actor, repo, "review", number=pull.number, id=review.id, state=state)
    if state != "PENDING":
        pull.updated_at = hub.clock()
        _announce_review(hub, actor, repo, pull, review, "submitted")
    return review


def dismiss_review(hub: Hub, actor: Actor, repo: Repo, pull: Pull, review: Review, message: str | None) -> None:
    dismissed = {"state": review.state.lower(), "review_id": review.id, "dismissal_message": message}
    review.state = "DISMISSED"
    issues.note(hub, actor, pull, "review_dismissed", dismissed_review=dismissed)
    hub.record(actor, repo, "review_dismiss", number=pull.number, id=review.id)
    _announce_review(hub, actor, repo, pull, review, "dismissed")


def set_resolved(hub: Hub, actor: Actor, repo: Repo, pull: Pull, thread: Thread, *, resolved: bool) -> None:
    """The webhook lists no comments, since the sandbox does not keep a thread's."""
    if thread.resolved != resolved:
        thread.resolved = resolved
        hub.record(actor, repo, "thread", number=pull.number, id=thread.id, resolved=resolved)
        shape, parent = {"node_id": f"PRRT_{thread.id}", "comments": []}, shapes.simple_pull(hub, repo, pull)
        action = "resolved" if resolved else "unresolved"  # [spec]
        events.emit(hub, actor, repo, "pull_request_review_thread", action=action, thread=shape, pull_request=parent)


def _dismiss_stale_reviews(hub: Hub, actor: Actor, repo: Repo, pull: Pull) -> None:
    policies = protection.policies(repo, f"refs/heads/{pull.base_ref}")
    if any(policy.reviews and policy.reviews.dismiss_stale for policy in policies):
        for review in pull.reviews:
            if review.state == "APPROVED":
                dismiss_review(hub, actor, repo, pull, review, None)


def _announce_review(hub: Hub, actor: Actor, repo: Repo, pull: Pull, review: Review, action: str) -> None:
    # Webhooks spell the state in lower case, REST in upper [spec].
    shape = shapes.review(hub, repo, pull, review) | {"state": review.state.lower()}
    parent = shapes.simple_pull(hub, repo, pull)
    events.emit(hub, actor, repo, "pull_request_review", action=action, review=shape, pull_request=parent)
