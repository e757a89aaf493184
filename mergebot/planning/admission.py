"""Whether a labelled pull request is queued, has to wait, or must leave. Start at `decide`.

`authorisation` has already found that its label covers it. The words for each answer are in `reasons`.
"""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Protocol

from mergebot.planning import gate, limits, stacks
from mergebot.planning.authorisation import Label
from mergebot.planning.certificate import Clearance
from mergebot.planning.ci.verdicts import Report
from mergebot.planning.facts import PullRequest, Reviews, Rules
from mergebot.planning.model import DAY, Conflict, Job, Method, Outcome, Result
from mergebot.planning.reasons import Cause, Reason, Wait, Withdrawal, all_of
from mergebot.planning.stacks import Links

LAG_SECONDS = 5.0  # how soon to look again when GitHub's answers disagree with each other
FLAKES_COUNT_FOR = 7 * DAY
"""Time for which a flake counts against a bot's changes. Older flakes are left out of the job's flake rate."""

_CONFIRMED_WITHIN = 10 * 60.0  # a label that is renamed leaves no event, so some are never confirmed
_FEWEST_RUNS = 20
"""Fewest runs that a job's flake rate is worked out from. Fewer runs count as this many."""


@dataclass(frozen=True)
class Entry:
    """What is stored of one adding of the label."""

    head: str
    label: str
    label_event: int
    by_bot: bool = False
    cause: Cause | None = None  # why it has waited so far
    since: float = 0.0  # for that cause
    links: Links = stacks.UNLINKED
    clearance: Clearance | None = None
    follows: bool = False  # writers' pushes


@dataclass(frozen=True)
class Terms:
    """What a base asks of any change."""

    rules: Rules
    allowed: Set[Method]  # by the repository's settings and the rules together
    configured: Method | None = None
    has_jobs: bool = True
    config_error: str = ""  # one that this change does not repair
    alarm: str = ""
    blocking_branch: str = ""


@dataclass(frozen=True)
class Flakiness:
    """Of one job, lately."""

    flakes: int
    runs: int

    @property
    def rate(self) -> float:
        """A few runs are padded with sound ones, so that one flake of a new job is not a rate of a half."""
        return self.flakes / max(self.runs, _FEWEST_RUNS)


class HeadFacts(Protocol):
    """One head on one tip of the base. Each fact is worked out when it is first read, and none costs a request."""

    max_flake_rate: float

    @property
    def git_failure(self) -> str:
        """What git says, if it cannot work with these commits."""

    @property
    def fetched(self) -> bool: ...
    @property
    def terms(self) -> Terms: ...
    @property
    def conflict(self) -> Conflict | None: ...
    @property
    def control_plane(self) -> Sequence[str] | None:
        """The paths of it that the head changes; None if it does not."""

    @property
    def flaky_jobs(self) -> Mapping[str, Flakiness]:
        """Of those that it needs."""


class Facts(HeadFacts, Protocol):
    """One reading of a pull request. Each property is fetched only if a decision reads it."""

    pull: PullRequest
    label: Label | None
    method_labels: Mapping[Method, str]  # those that it has
    labelled_by_a_listed_bot: bool
    base: str
    now: float
    ties: stacks.Ties
    gate: gate.Facts

    @property
    def landed_before(self) -> bool: ...
    @property
    def checks(self) -> Mapping[str, Outcome]:
        """Those that it must pass itself."""

    @property
    def reviews(self) -> Reviews: ...
    @property
    def code_owners(self) -> Set[Set[str]]:
        """Of each changed file that has any."""


@dataclass(frozen=True)
class RestoreLabel:
    """A late request of the bot's own has taken it off."""

    removal: int


@dataclass(frozen=True)
class Retarget:
    """Move it to the trunk, now that its parent has landed."""


Intent = RestoreLabel | Retarget | gate.Verify | gate.StopVerifying | gate.Explain


@dataclass(frozen=True)
class Decision:
    entry: Entry  # as it is to be stored
    reason: Reason | None = None  # None queues it
    intents: Sequence[Intent] = ()  # once these are carried out, it is decided again


def decide(entry: Entry, facts: Facts) -> Decision:
    """The first reason found is the answer, so cheap questions come before costly ones."""
    if reason := _of_its_label(entry, facts):
        label = facts.label
        taken_off = reason.waits and label and label.event.id == entry.label_event and label.removed_by_bot
        return Decision(entry, reason, [RestoreLabel(label.last_event)] if label and taken_off else [])
    asked = next(iter(facts.method_labels), None)
    if reason := _of_its_method(asked, facts) or of_git(facts):
        return Decision(entry, reason)

    reason, links = stacks.judge(entry.links, facts.ties)
    entry = replace(entry, links=links)
    if reason:
        return Decision(entry, reason, [Retarget()] if reason.cause is Wait.NOT_RETARGETED else [])
    if reason := of_its_base(asked, facts) or of_a_moving_head(entry, facts):
        is_gated = reason.cause is Wait.BOT_AT_THE_GATE
        return Decision(entry, reason, [gate.Explain(reason, (reason.cause.stored,))] if is_gated else [])

    # An author can see to all of these at once, so all are told.
    own = [Wait.DRAFT() if facts.pull.draft else None, *_of_reviews(facts), _of_checks(facts.checks)]
    passage = gate.judge(entry.clearance, facts.control_plane, facts.gate)
    return Decision(replace(entry, clearance=passage.clearance), all_of([*own, passage.reason]), passage.intents)


def _of_its_label(entry: Entry, facts: Facts) -> Reason | None:
    pull, label = facts.pull, facts.label
    if facts.landed_before:  # GitHub may have left it open, and a squash is no ancestor of the base
        return Withdrawal.LANDED_BEFORE(head=entry.head)
    shown = entry.label.casefold() in pull.labels
    overdue = entry.cause is Wait.UNCONFIRMED and facts.now > entry.since + _CONFIRMED_WITHIN
    if overdue and not shown and not (label and label.removed_by_bot):
        return Withdrawal.LABEL_IS_GONE()
    vouched = entry.by_bot or not facts.labelled_by_a_listed_bot
    if label and label.event.id == entry.label_event and shown and pull.head == entry.head and vouched:
        return None
    return replace(Wait.UNCONFIRMED(), until=facts.now + LAG_SECONDS)


def _of_its_method(asked: Method | None, facts: Facts) -> Reason | None:
    if len(facts.method_labels) > 1:
        return Wait.TWO_METHODS(labels=facts.method_labels.values())
    long = facts.pull.commits > limits.REBASED
    if long and (asked or choose_method(facts.terms.configured, facts.terms.allowed)) is Method.REBASE:
        return Wait.TOO_LONG_TO_REBASE(commits=facts.pull.commits, limit=limits.REBASED)
    return None


def of_git(facts: HeadFacts) -> Reason | None:
    return Wait.GIT_FAILS(error=facts.git_failure) if facts.git_failure else None


def of_its_base(asked: Method | None, facts: HeadFacts) -> Reason | None:
    """Why this head cannot land on this base, whatever its checks say."""
    if not facts.fetched:
        return Wait.UNFETCHABLE()
    terms = facts.terms
    if asked and asked not in terms.allowed:
        return Wait.METHOD_REFUSED(method=asked, others=[one for one in Method if one in terms.allowed])
    if terms.config_error:
        return Wait.BROKEN_CONFIG(error=terms.config_error)
    if terms.alarm:
        return Wait.ALARM(alarm=terms.alarm)
    if terms.blocking_branch:
        return Wait.BRANCH_IN_THE_WAY(branch=terms.blocking_branch)
    if terms.rules.closed_because:
        return Wait.BASE_IS_CLOSED(rule=terms.rules.closed_because)
    if not (asked or choose_method(terms.configured, terms.allowed)):
        return Wait.CONFIGURED_METHOD_REFUSED(method=terms.configured) if terms.configured else Wait.NO_METHOD()
    return None if terms.has_jobs else Wait.NO_JOBS()


def of_a_moving_head(entry: Entry, facts: HeadFacts) -> Reason | None:
    """A label that stays through pushes stays through a conflict too, since a push will mend that."""
    if (entry.by_bot or entry.follows) and facts.conflict:
        return Wait.NEEDS_A_REBASE(paths=facts.conflict.paths)
    return _of_a_bot(facts) if entry.by_bot else None


def _of_a_bot(facts: HeadFacts) -> Reason | None:
    """Nobody has read a bot's change, so it waits for some things that a person's label would get past."""
    if facts.control_plane is not None:
        return Wait.BOT_AT_THE_GATE(paths=facts.control_plane)
    over = [(job, one.rate, one.flakes) for job, one in facts.flaky_jobs.items() if one.rate > facts.max_flake_rate]
    worst_first = sorted(over, key=lambda one: (-one[1], one[0]))
    return Wait.BOT_TOO_FLAKY(jobs=worst_first, limit=facts.max_flake_rate * 100) if over else None


def may_be_built_early(asked: Method | None, facts: HeadFacts, *, by_bot: bool) -> bool:
    """Of a change that waited only for its own checks when it was last read. The gate comes before any build."""
    if of_git(facts) or of_its_base(asked, facts) or facts.conflict or facts.control_plane is not None:
        return False
    return not (by_bot and _of_a_bot(facts))


def _of_reviews(facts: Facts) -> Iterator[Reason]:
    rules, reviews = facts.terms.rules, facts.reviews
    spare = int(rules.approvals > 0 and reviews.decision is None and facts.pull.by_copilot)
    if rules.requires_review and reviews.changes_requested_by:
        yield Wait.CHANGES_REQUESTED(people=sorted(reviews.changes_requested_by))
    elif (lacking := rules.approvals + spare - len(reviews.approved_by)) > 0:
        yield Wait.TOO_FEW_APPROVALS(lacking=lacking)
    elif reviews.decision == "CHANGES_REQUESTED":
        yield Wait.CHANGES_REQUESTED(people=[])
    elif reviews.decision != "APPROVED" and (reviews.decision or not _passes_undecided(facts)):
        yield Wait.REVIEW_REQUIRED()
    if rules.resolved_threads and reviews.unresolved_threads:
        yield Wait.UNRESOLVED(threads=reviews.unresolved_threads)


def _passes_undecided(facts: Facts) -> bool:
    """No decision is no approval. Who is in a team, or pushed last, is left to GitHub only if it will enforce that."""
    if facts.pull.base != facts.base:
        return True  # GitHub decides once it has moved to the trunk, before it lands
    rules, approvers = facts.terms.rules, {f"@{login.casefold()}" for login in facts.reviews.approved_by}
    github_will_judge = bool(approvers) and not rules.may_skip_reviews
    return (github_will_judge or not rules.last_push_approval) and all(
        owners & approvers or (github_will_judge and any("/" in one or not one.startswith("@") for one in owners))
        for owners in (facts.code_owners if rules.code_owners else ())
    )


def _of_checks(outcomes: Mapping[str, Outcome]) -> Reason | None:
    # Which checks are missing and which are running is left unsaid, or each step of CI would cost an edit.
    if red := [name for name, outcome in outcomes.items() if outcome not in (Outcome.PASSED, Outcome.PENDING)]:
        return Wait.CHECKS_FAILED(checks=red)
    return Wait.CHECKS_PENDING(checks=outcomes) if Outcome.PENDING in outcomes.values() else None


def outcomes_on(jobs: Sequence[Job], *reports: Report) -> dict[str, Outcome]:
    """Each job is judged by the first report that has its checks. Of two jobs with one name, both must pass."""
    outcomes: dict[str, Outcome] = {}
    for job in jobs:
        result = next(filter(None, (report.result(job) for report in reports)), Result())
        if outcomes.get(job.name, Outcome.PASSED) is Outcome.PASSED:
            outcomes[job.name] = result.outcome
    return outcomes


def may_be_elsewhere(jobs: Sequence[Job], head: Report) -> bool:
    """Whether some job has not passed on the head, and nothing that runs there seems likely to change that."""
    results = [head.result(job) for job in jobs]
    if any(result and result.outcome is Outcome.PENDING for result in results):
        return False
    running = any(not check.conclusion and check.app_id for check in head.checks) or any(
        not run.conclusion for run in head.runs
    )
    return not running and not all(result and result.outcome is Outcome.PASSED for result in results)


def choose_method(wanted: Method | None, allowed: Set[Method]) -> Method | None:
    """The configured method, or else the first that is allowed. None if there is no such method."""
    return next((method for method in ([wanted] if wanted else Method) if method in allowed), None)


def method_labels(labels: Set[str], names: Mapping[Method, Sequence[str]]) -> dict[Method, str]:
    """Each method that one of these (case-folded) labels names, with that label."""
    return {method: name for method in Method for name in names[method] if name.casefold() in labels}


def priority(labels: Set[str], ranked: Sequence[str]) -> int:
    """0 for an ordinary change, and more the earlier one of its (case-folded) labels comes in `ranked`."""
    return max((len(ranked) - rank for rank, label in enumerate(ranked) if label.casefold() in labels), default=0)
