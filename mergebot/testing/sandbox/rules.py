"""What a protected branch allows. Everything here is a pure function of its arguments."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from mergebot.testing.sandbox.settings import MERGE_METHODS


@dataclass(frozen=True)
class ReviewRule:
    approvals: int = 0
    dismiss_stale: bool = False
    code_owners: bool = False
    last_push: bool = False
    names_teams: bool = False


@dataclass(frozen=True)
class Policy:
    """One ruleset, or a branch's classic protection. All that match apply together [unconfirmed]."""

    classic: bool = False
    reviews: ReviewRule | None = None
    checks: dict[str, int | None] = field(default_factory=dict)  # each context, and the App it must come from
    checks_on_create: bool = False
    strict: bool = False
    resolved_threads: bool = False
    methods: tuple[str, ...] = MERGE_METHODS
    linear: bool = False
    signatures: bool = False
    merge_queue: bool = False
    no_creation: bool = False
    no_deletion: bool = False
    no_force: bool = False
    no_update: str | None = None  # the refusal's wording


@dataclass(frozen=True)
class Result:
    """A check run or commit status: "passing", "failing" or "pending"."""

    context: str
    app_id: int | None
    state: str


@dataclass(frozen=True)
class Reviews:
    """Where reviewers with write access stand; nobody else's review counts [docs]."""

    approvers: frozenset[str] = frozenset()
    head_approvers: frozenset[str] = frozenset()
    objectors: frozenset[str] = frozenset()
    last_pusher: str = ""
    owners: tuple[frozenset[str], ...] = ()  # of each changed file that has any


@dataclass(frozen=True)
class Proposal:
    """A pull request, as the rules see it."""

    reviews: Reviews
    results: Sequence[Result]
    up_to_date: bool
    unresolved_threads: bool
    signed: bool


@dataclass(frozen=True)
class Push:
    creates: bool = False
    deletes: bool = False
    forced: bool = False
    has_merges: bool = False
    signed: bool = True
    results: Sequence[Result] = ()
    proposal: Proposal | None = None  # the open pull request that this push merges by hand
    same_as_github: bool = False  # that merge has the tree that GitHub's would


def push_violations(policy: Policy, push: Push) -> Iterator[str]:
    if push.deletes:
        if policy.no_deletion:
            yield "Cannot delete this branch"
        return
    if push.creates and policy.no_creation:
        yield "Cannot create ref due to creations being restricted."
    if push.forced and policy.no_force:
        yield "Cannot force-push to this branch"
    if push.has_merges and policy.linear:
        yield "This branch must not contain merge commits."
    if policy.signatures and not push.signed:
        yield "Commits must have verified signatures."
    if not push.creates:
        yield from _update_violations(policy, push)
    if policy.checks_on_create or not push.creates:
        # A local merge of an up-to-date, green pull request needs no checks of its own [docs].
        exempt = push.proposal and push.proposal.up_to_date and push.same_as_github
        if not (exempt and push.proposal and not any(check_violations(policy, push.proposal.results))):
            yield from check_violations(policy, push.results)


def _update_violations(policy: Policy, push: Push) -> Iterator[str]:
    if policy.no_update:
        yield policy.no_update
    if policy.merge_queue:
        yield "Changes must be made through the merge queue"
    if rule := policy.reviews:
        # Under these two options a handmade merge must equal GitHub's [docs].
        if push.proposal is None or ((rule.dismiss_stale or rule.last_push) and not push.same_as_github):
            yield "Changes must be made through a pull request."
        else:
            yield from review_violations(rule, push.proposal.reviews)


def merge_violations(policy: Policy, proposal: Proposal, method: str) -> Iterator[str]:
    if policy.no_update:
        yield policy.no_update
    if policy.merge_queue:
        yield "Changes must be made through the merge queue"
    if method not in policy.methods or (policy.linear and method == "merge"):
        yield method_refusal(method)
    # GitHub signs the merge and squash commits that it makes, but not a rebase [seen by Kodiak].
    if policy.signatures and (method == "rebase" or (method == "merge" and not proposal.signed)):
        yield "Commits must have verified signatures."
    if policy.reviews:
        yield from review_violations(policy.reviews, proposal.reviews)
    if policy.resolved_threads and proposal.unresolved_threads:
        yield "All comments must be resolved."
    # Under a strict rule, results on a head that lacks the base do not count [docs].
    yield from check_violations(policy, () if policy.strict and not proposal.up_to_date else proposal.results)


def method_refusal(method: str) -> str:
    kind = "Merge commits" if method == "merge" else f"{method.capitalize()} merges"
    return f"{kind} are not allowed on this repository."


def check_violations(policy: Policy, results: Sequence[Result]) -> Iterator[str]:
    for context, app_id in policy.checks.items():
        # A check run and a status of the same name must both pass [docs].
        named = [result for result in results if result.context.casefold() == context.casefold()]
        states = {result.state for result in named if app_id in (None, result.app_id)}
        if named and not states:
            yield f'Required status check "{context}" was not set by the expected GitHub app.'
        elif states != {"passing"}:
            state = "failing" if "failing" in states else "pending" if states else "expected"
            yield f'Required status check "{context}" is {state}.'


def review_violations(rule: ReviewRule, reviews: Reviews) -> Iterator[str]:
    if count := len(reviews.objectors):
        yield f"{count} review{'s' * (count > 1)} requesting changes by reviewers with write access."
    if len(reviews.approvers) < rule.approvals:
        wanted = "1 approving review is" if rule.approvals == 1 else f"{rule.approvals} approving reviews are"
        yield f"At least {wanted} required by reviewers with write access."
    if rule.code_owners:  # any one of a file's owners suffices [docs]
        waiting = {login for owners in reviews.owners if not owners & reviews.approvers for login in owners}
        if waiting:
            yield f"Waiting on code owner review from {' and/or '.join(sorted(waiting))}."
    if rule.last_push and not reviews.head_approvers - {reviews.last_pusher}:
        yield "New changes require approval from someone other than the last pusher."


def review_decision(policies: Sequence[Policy], reviews: Reviews) -> str | None:
    """GraphQL's `reviewDecision`, which is null when no review is required [seen by Terrateam]."""
    rules = [policy.reviews for policy in policies if policy.reviews]
    if not rules or any(rule.names_teams for rule in rules):  # and under `required_reviewers` [seen by Atlantis]
        return None
    if reviews.objectors:
        return "CHANGES_REQUESTED"
    if any(any(review_violations(rule, reviews)) for rule in rules):
        return "REVIEW_REQUIRED"
    return "APPROVED" if reviews.approvers else None


def code_owners(codeowners: str, path: str) -> frozenset[str]:
    """The users who own a path: the last matching line wins [docs]."""
    owners: frozenset[str] = frozenset()
    for line in codeowners.splitlines():
        pattern, *names = line.partition("#")[0].split() or [""]
        if pattern and _owns(pattern, path):
            owners = frozenset(name[1:].lower() for name in names if name.startswith("@"))
    return owners


def _owns(pattern: str, path: str) -> bool:
    anywhere = "" if "/" in pattern.rstrip("/") else "**/"
    glob = anywhere + pattern.strip("/")
    itself = not pattern.endswith("/") and glob_matches(glob, path)
    # Unlike in .gitignore, `docs/*` stops at the directory's own files [docs].
    return itself or (not pattern.endswith("/*") and glob_matches(f"{glob}/**/*", path))


def glob_matches(pattern: str, name: str) -> bool:
    """Ruby's `fnmatch` with FNM_PATHNAME, as rulesets use: only `**/` crosses a slash [docs]."""
    wildcards = {"**/": "(?:.*/)?", "*": "[^/]*", "?": "[^/]"}
    parts = re.split(r"(\*\*/|\*|\?)", pattern)
    return re.fullmatch("".join(wildcards.get(part, re.escape(part)) for part in parts), name) is not None
