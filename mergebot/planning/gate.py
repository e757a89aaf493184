"""The gate on changes to the control plane: whose approval and whose waiver count, and what an author is told."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from typing import Protocol

from mergebot.planning.authorisation import Sighting
from mergebot.planning.certificate import Clearance, GateWaiver
from mergebot.planning.ci.verdicts import QUIET, Report, Timeouts
from mergebot.planning.facts import Check, Comment, CommitChecks, PullRequest, Review, WorkflowRun
from mergebot.planning.lifecycles import VerificationState
from mergebot.planning.orders import read_command
from mergebot.planning.reasons import Reason, Wait
from mergebot.planning.status import Status
from mergebot.planning.text import abbreviated, code

RUN_TWICE = "run-twice"  # the label
FORK_MUST_WAIT = (
    f"`{RUN_TWICE}` builds this fork's code with the repository's secrets. It starts once someone with write access "
    "has approved its latest commit. If it leaves the setup of CI alone, the queue's label will do as well."
)
HOW_TO_IGNORE = (
    "If that artifact is meant to differ, name it in `gate.ignore_artifacts` in `.github/mergebot.yml`, in a pull "
    "request of its own. Once that has landed, this one is run again by itself."
)
HOW_TO_RETRY = "If it only flaked, remove the label and add it anew, and both runs are made again."
MET = (
    VerificationState.VERIFIED,
    VerificationState.PASSED_TWICE,
    VerificationState.INHERITED,
    VerificationState.UNEXERCISED,
)
_AT_ONCE = 10
"""Verifications of one pull request that run at once. The others wait for their turn."""
_MOST_TOLD = 10
_BLOCKS = {VerificationState.FAILED: Wait.GATE_FAILED, VerificationState.INCONCLUSIVE: Wait.GATE_INCONCLUSIVE}


@dataclass(frozen=True)
class Verification:
    """One thing that has to be verified, and how far that has got."""

    subject: str
    names: Sequence[str]  # of its step, or of its workflows
    state: VerificationState | None = None  # None until it has begun
    verdict: str = ""
    url: str = ""
    impossible: Reason | None = None  # why it cannot begin


class Facts(Protocol):
    """Of one change to the control plane. Each is fetched when it is first read."""

    pull: PullRequest
    labelled_by: str
    solo: bool  # the base's config says that one person works alone

    @property
    def approver(self) -> str:
        """A writer who has approved this head, if one has."""

    @property
    def waiver(self) -> GateWaiver | None:
        """A maintainer's, of this head."""

    @property
    def unverifiable(self) -> Sequence[Reason]: ...

    def verifications(self) -> Sequence[Verification]: ...
    def under_way(self) -> Sequence[str]:
        """The subjects that are open for this entry, needed or not."""


@dataclass(frozen=True)
class Verify:
    subject: str


@dataclass(frozen=True)
class StopVerifying:
    subject: str
    why: str


@dataclass(frozen=True)
class Explain:
    """Nothing more happens until a person acts, so the author is told in a comment."""

    reason: Reason
    causes: tuple[str, ...]  # what tells this block from another of the same head
    subjects: tuple[str, ...] = ()  # of the verifications that did not pass


@dataclass(frozen=True)
class Passage:
    clearance: Clearance | None = None
    reason: Reason | None = None  # why it may not pass yet
    intents: Sequence[Verify | StopVerifying | Explain] = ()


def judge(before: Clearance | None, paths: Sequence[str] | None, facts: Facts) -> Passage:
    """`paths` are those of the control plane that it changes, or None if it leaves that alone."""
    if paths is None:
        return Passage(
            intents=[
                StopVerifying(one, "It no longer changes the setup of CI or merging.") for one in facts.under_way()
            ]
        )
    solo = _label_is_enough(facts.pull, facts.labelled_by, solo=facts.solo)
    approver = facts.labelled_by if solo else facts.approver
    unmet, blocks = [one for one in facts.verifications() if one.state not in MET], list(facts.unverifiable)
    waiver = (before.waiver if before else None) or (facts.waiver if unmet or blocks else None)
    if waiver or (facts.pull.from_fork and not approver):
        unmet, blocks = [], []

    why = "It is waived." if waiver else "It is not needed, or no longer approved."
    stops = [StopVerifying(one, why) for one in facts.under_way() if one not in {each.subject for each in unmet}]
    running = [one for one in unmet if one.state == VerificationState.OPEN]
    fresh = [one for one in unmet if one.state is None and not one.impossible]
    starts = [Verify(one.subject) for one in [*running, *fresh[: max(0, _AT_ONCE - len(running))]]]

    failed = {_BLOCKS[one.state](verdict=one.verdict, url=one.url) for one in unmet if one.state in _BLOCKS}
    blocks += sorted(failed | {one.impossible for one in unmet if one.state is None and one.impossible}, key=str)
    unapproved = Wait.GATE_COPILOT_APPROVAL if facts.pull.by_copilot else Wait.GATE_APPROVAL
    lacks = [] if approver else [Wait.GATE_FORK_APPROVAL() if facts.pull.from_fork else unapproved()]
    lacks += blocks[:_MOST_TOLD]
    if len(blocks) > _MOST_TOLD:
        lacks.append(Wait.GATE_MORE_FAILED(count=len(blocks) - _MOST_TOLD))
    if awaited := sorted(name for one in [*running, *fresh] for name in one.names):
        lacks.append(Wait.GATE_VERIFYING(names=awaited))
    reason = Wait.GATE(paths=paths, lacks=lacks, waivable=bool(blocks)) if lacks else None
    causes = tuple(map(str, blocks)) or (unapproved.stored,)
    subjects = tuple(one.subject for one in unmet if one.state in _BLOCKS)
    told = [Explain(reason, causes, subjects)] if reason and not (running or fresh) else []
    return Passage(Clearance(approved_by=approver, solo=solo, waiver=waiver), reason, [*stops, *starts, *told])


def comment(head: str, label: str, block: Explain, remedies: Sequence[str]) -> str:
    """`label` is empty if it stays through a push."""
    again = f"the label {code(label)} again, and " if label else ""
    after = f"It keeps its label while it waits. A new commit needs {again}a new approval."
    lead = f"**Commit {abbreviated(head)} cannot join the queue yet.** {block.reason}"
    return "\n\n".join(filter(None, [lead, *remedies, after]))


def approver(pull: PullRequest, reviews: Sequence[Review], is_writer: Callable[[str], bool]) -> str:
    """A writer whose approval of this very head stands, or an empty string. Copilot's change needs two."""
    opinions = {
        review.author: review
        for review in sorted(reviews, key=lambda review: review.id)
        if review.state in ("APPROVED", "CHANGES_REQUESTED", "DISMISSED")
    }
    writers = (
        author
        for author, review in opinions.items()
        if (review.state, review.commit) == ("APPROVED", pull.head) and not review.by_bot
        if author.casefold() != pull.author.casefold() and is_writer(author)
    )
    return next(islice(writers, int(pull.by_copilot), None), "")


def _label_is_enough(pull: PullRequest, labelled_by: str, *, solo: bool) -> bool:
    """Nobody can approve their own pull request. A stranger's fork can be approved, so it still must be."""
    return solo and not labelled_by.endswith("[bot]") and (not pull.from_fork or pull.author == labelled_by)


def waivers(head: str, comments: Sequence[Comment], sightings: Sequence[Sighting]) -> list[GateWaiver]:
    """Those written while this was the head, oldest first. One counts if a maintainer wrote it.

    Any writer can edit another's comment, so an edited one is nobody's word.
    """
    unmoved = list(takewhile(lambda seen: seen.head == head, reversed(sightings)))
    if not unmoved:
        return []
    # GitHub's times are whole seconds. In the second of a push, a comment may have been meant for the head before.
    since = int(unmoved[-1].at) + (len(unmoved) < len(sightings))
    return [
        GateWaiver(by=comment.author, reason=command.argument, comment=comment.id)
        for comment in comments
        if comment.at >= since and not comment.edited and not comment.by_bot
        if (command := read_command(comment.body)) and command.name == "waive" and command.argument
    ]


def with_waiver(status: Status, clearance: Clearance | None) -> Status:
    if clearance is None or clearance.waiver is None:
        return status
    note = f"Verification was waived by {code(clearance.waiver.by)}: {code(clearance.waiver.reason, limit=500)}"
    return replace(status, summary=f"{status.summary}\n\n{note}")


# What CI did on one of the gate's builds.


@dataclass(frozen=True)
class Sample:
    runs: Mapping[str, WorkflowRun]  # by workflow; skipped ones are left out
    conclusions: Mapping[str, str]  # of each of those runs, of their jobs, and of other CI's checks
    passed: bool
    unfinished: bool  # something was cancelled, or ran out of time

    @property
    def url(self) -> str:
        worst = min(self.runs.values(), key=lambda run: run.conclusion == "success", default=None)
        return worst.url if worst else ""


def sample(
    reported: CommitChecks,
    branch: str,
    workflows: Collection[str],
    timeouts: Timeouts,
    *,
    everything: bool,
    started_at: float,
    now: float,
) -> Sample | float:
    """What these workflows did on the push to `branch`, or when to look again. `everything` adds all other CI."""
    own = [run for run in reported.runs if (run.event, run.branch) == ("push", branch)]
    foreign = {run.suite_id for run in reported.runs if run not in own} - {None}
    report = Report(CommitChecks(tuple(one for one in reported.checks if one.suite_id not in foreign), tuple(own)))
    runs = {run.workflow: run for run in report.runs if everything or run.workflow in workflows}
    suites = {run.suite_id: name for name, run in runs.items() if run.suite_id is not None}
    checks = [check for check in report.checks if everything or check.suite_id in suites]
    items: list[Check | WorkflowRun] = [*runs.values(), *checks]
    absent = not items or not runs.keys() >= set(workflows)
    if any(item.conclusion is None for item in items) or (absent and report.busy):
        deadline = timeouts.finish_by(started_at)
    elif absent:
        deadline = timeouts.start_by(started_at)
    else:
        deadline = max((check.at + QUIET for check in checks if check.suite_id not in suites), default=now)
    if now < (deadline := min(deadline, timeouts.finish_by(started_at))):
        return deadline
    ran = {name: run for name, run in runs.items() if run.conclusion != "skipped"}
    conclusions = {name: run.conclusion or "unfinished" for name, run in ran.items()}
    for check in checks:
        workflow = suites.get(check.suite_id or 0)
        if workflow is None or workflow in ran:
            conclusions[f"{workflow} / {check.name}" if workflow else check.name] = check.conclusion or "unfinished"
    # A run speaks for its jobs: one may fail under `continue-on-error`, or be cancelled by another's failure.
    ends = {run.conclusion for run in ran.values()} | {one.conclusion for one in checks if one.suite_id not in suites}
    return Sample(
        ran, conclusions, ends <= {"success", "neutral", "skipped"}, bool(ends & {None, "cancelled", "stale"})
    )
