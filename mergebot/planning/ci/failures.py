"""What a job's failure comes down to: a lost runner or certain checks, their test reports, and the runs to repeat.

CI reports a lost runner as a failure, and only its words differ. The code under test could print the same words. That
wins it nothing: an interruption is no pass, and the third ejects.
"""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass, replace

from mergebot.planning.ci.experience import runners_taken
from mergebot.planning.ci.verdicts import FAILURES, LOST, Report
from mergebot.planning.facts import Artifact, Check, CommitChecks, WorkflowRun
from mergebot.planning.model import Change, Job
from mergebot.planning.rule import is_like

_BY_ACTIONS = re.compile(
    r"^The (runner has received a shutdown signal|job was not acquired by Runner"
    r"|(self-)?hosted runner.{0,200} lost communication with the server)",
    re.M,
)
# Such as "Your CircleCI tests were canceled", and Jenkins's "The build of this commit was aborted".
_BY_A_STATUS = re.compile(
    r"\b(was|were|been|build|job|pipeline|run)( #?\d+)? (cancell?ed|aborted)\b|^(cancell?ed|aborted)\b"
    r"|\b(agent|runner) (was )?(lost|disconnected)\b|\blost (its |the )?(agent|runner)\b",
    re.I,
)
# Actions ends a job that outlasts its `timeout-minutes` as cancelled, and only an annotation says why.
_OVERTIME = re.compile(r"^The job .{0,200}has exceeded the maximum execution time", re.M)
_SUMMING_UP = 60.0  # a check that takes longer does work of its own
_COMMON_WORDS = frozenset({"junit", "xml", "test", "tests", "report", "reports", "result", "results"})


def says_lost(check: Check, text: str) -> bool:
    return bool((_BY_A_STATUS if check.app_id is None else _BY_ACTIONS).search(text))


def says_timed_out(text: str) -> bool:
    return bool(_OVERTIME.search(text))


def unexplained(cancelled: list[Check], failed: list[Check]) -> list[Check]:
    """Of each suite, the cancelled check that ran longest, unless a failure came first and so cancelled it."""
    longest = {check.suite_id: check for check in sorted(cancelled, key=lambda check: check.seconds or 0)}
    return [
        one
        for one in longest.values()
        if not any(other.suite_id == one.suite_id and other.at < one.at for other in failed)
    ]


def with_timeouts(reported: CommitChecks, late: Set[int]) -> CommitChecks:
    """The cancelled checks with these ids, and their runs, are marked as timed out: a failure, and no interruption."""
    checks = tuple(
        replace(one, conclusion="timed_out") if one.id in late and one.app_id else one for one in reported.checks
    )
    suites = {one.suite_id for one in checks if one.id in late} - {None}
    return CommitChecks(
        checks,
        tuple(
            replace(run, conclusion="timed_out") if run.suite_id in suites and run.conclusion == "cancelled" else run
            for run in reported.runs
        ),
    )


def sums_up(check: Check, others: Collection[Check]) -> bool:
    """Whether it looks like a summary check that failed because these did: it is brief, and began after them."""
    if not others or check.seconds is None or check.seconds > _SUMMING_UP:
        return False
    return all(other.suite_id == check.suite_id and other.at <= check.at - check.seconds for other in others)


def with_losses(reported: CommitChecks, lost: Set[int]) -> CommitChecks:
    """The checks with these ids are marked as lost, and so is what failed for them alone."""
    failed = [check for check in reported.checks if check.conclusion == "failure"]
    marked, lost_suites = set(lost), set()
    for suite in {check.suite_id for check in failed if check.id in lost} - {None}:
        gone = [check for check in failed if check.suite_id == suite and check.id in lost]
        rest = [check for check in failed if check.suite_id == suite and check.id not in lost]
        if not rest or (len(rest) == 1 and sums_up(rest[0], gone)):
            marked.update(check.id for check in rest)
            lost_suites.add(suite)
    return CommitChecks(
        tuple(replace(one, conclusion=LOST) if _is_among(one, marked) else one for one in reported.checks),
        tuple(
            replace(run, conclusion=LOST) if run.suite_id in lost_suites and run.conclusion == "failure" else run
            for run in reported.runs
        ),
    )


def _is_among(check: Check, lost: Set[int]) -> bool:
    return check.id in lost and check.conclusion == "failure"


@dataclass(frozen=True)
class Causes:
    checks: list[Check]
    complete: bool  # nothing else that the job stands for was cut short, left out or still running
    summed_up: bool  # the job was taken for a summary check, which is a guess


def causes(job: Job, report: Report, of_others: Set[Check] = frozenset()) -> Causes:
    """The job's failed checks or, for a summary check, those that failed beneath it and are no other job's."""
    own = report.checks_of(job)
    failed = [check for check in own if check.conclusion in FAILURES]
    complete = report.has_every_check(job) and all(check.conclusion in ("success", "failure") for check in own)
    found = []
    for check in failed:
        may_sum_up = check.app_id is not None and len(own) == 1 and check.suite_id
        beneath = report.failed_in(check.suite_id) - of_others - {check} if may_sum_up else set()
        if not sums_up(check, beneath):
            found.append(check)
            continue
        beside = [one for one in report.checks if one != check and one.suite_id == check.suite_id]
        found += sorted(beneath, key=lambda one: one.id)
        first = min(one.at for one in beneath)  # what was skipped after that may have needed it
        complete &= all(
            one.conclusion in ("success", "failure") or (one.conclusion == "skipped" and one.at < first)
            for one in beside
        )
    return Causes(found, complete, found != failed)


class Uploads:
    """The artifacts of one run's latest attempt. Who made each is worked out once, however many jobs ask.

    GitHub does not say which job uploaded one. It was one that was running then, and names settle the rest.
    """

    def __init__(self, run: WorkflowRun, report: Report, artifacts: Sequence[Artifact], globs: Sequence[str]) -> None:
        of_run = [check for check in report.checks if check.suite_id == run.suite_id and check.conclusion != "skipped"]
        newest = {artifact.name: artifact for artifact in artifacts if artifact.created_at >= run.started_at}
        words, names = [(check, _words(check.name)) for check in of_run], {check.name for check in report.checks}
        self._wanted = {name for name in newest if any(is_like(name.casefold(), glob.casefold()) for glob in globs)}
        self._made_by: dict[Check, list[int]] = defaultdict(list)
        self._uploads: list[tuple[Artifact, Check | None]] = []
        for artifact in (one for name, one in newest.items() if name in self._wanted or name in names):
            makers = _likeliest_makers(artifact, words)
            for maker in makers:
                self._made_by[maker].append(len(self._uploads))
            self._uploads.append((artifact, makers[0] if len(makers) == 1 else None))

    def of(self, checks: Sequence[Check]) -> list[tuple[Artifact, Check | None]]:
        """Those that these checks may have made, each with its maker if that is clear."""
        names = {check.name for check in checks}
        made = (self._uploads[at] for at in sorted({at for check in checks for at in self._made_by[check]}))
        found = [
            (artifact, maker) for artifact, maker in made if artifact.name in names or artifact.name in self._wanted
        ]
        return sorted(found, key=lambda upload: upload[1] is None)


def _likeliest_makers(artifact: Artifact, checks: Sequence[tuple[Check, set[str]]]) -> list[Check]:
    words = _words(artifact.name)
    likeness = [
        (check, (check.name == artifact.name, len(words & its_words) / max(1, len(words | its_words))))
        for check, its_words in checks
        if check.at - (check.seconds or 0) <= artifact.created_at
        and (check.conclusion is None or artifact.created_at <= check.at)
    ]
    best = max((like for _, like in likeness), default=None)
    return [check for check, like in likeness if like == best]


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", name.casefold())) - _COMMON_WORDS


@dataclass(frozen=True)
class Rerun:
    """GitHub's re-run of one job in one build, where a new build would run more than what failed. Stored as JSON."""

    runs: Mapping[int, int]  # the attempt that failed, by workflow run
    checks: tuple[int, ...]  # those that failed in it
    asked_at: float
    charged_to: str | None = None  # an author
    begun_at: float | None = None
    abandoned: bool = False  # a new build takes its place

    @property
    def awaited(self) -> bool:
        return self.begun_at is None and not self.abandoned


def counts_against(changes: Sequence[Change], serial: int, built: Sequence[int], landed: Mapping[int, int]) -> bool:
    """Whether another failure in that build would tell the scheduler as much as one in a new build of `changes`."""
    still_queued = [number for number in built if serial < landed.get(number, math.inf)]
    same = still_queued == [change.number for change in changes] and bool(built) == bool(changes)
    return same and all(serial >= change.first_build for change in changes)


def is_cheaper(failed: Set[str], jobs: Sequence[Job], report: Report, *, reads_plan: bool) -> bool:
    return not reads_plan or any(runners > 1 for job, runners in runners_taken(jobs, report).items() if job in failed)


def rerun_of(job: Job, report: Report, now: float) -> Rerun | None:
    """None unless all that failed is of GitHub Actions."""
    failed = report.failures(job)
    runs = [run for check in failed if (run := report.run_of(check))]
    if not failed or len(runs) < len(failed):
        return None
    return Rerun({run.id: run.attempt for run in runs}, tuple(check.id for check in failed), now)


def shows_old_attempt(rerun: Rerun, job: Job, report: Report) -> bool:
    """GitHub keeps showing a failed check until the new attempt gets as far as that job."""
    if rerun.abandoned:
        return False
    runs = [run for run in report.runs if run.id in rerun.runs]
    if any(run.attempt <= rerun.runs[run.id] for run in runs):
        return True
    # A job that is run again might keep its id, so one that ended after the new attempt began is the new one's.
    old = [(check, report.run_of(check)) for check in report.failures(job) if check.id in rerun.checks]
    return any(run is None or check.at <= run.started_at for check, run in old)
