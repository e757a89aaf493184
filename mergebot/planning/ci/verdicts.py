"""From the checks on a commit to one result for each job."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from glob import escape

from mergebot.planning.facts import Check, CommitChecks, WorkflowRun
from mergebot.planning.model import Job, Outcome, Result
from mergebot.planning.text import code, duration, listed

_LONG_OUTAGE = 5 * 60.0
"""Time for which GitHub may be down before it counts as a long outage. After one, `timeouts.finish` begins again."""
LOST = "lost"  # our own conclusion, for a check that failed because its runner went away
NEVER_STARTED_ADVICE = (
    "CI must run on pushes to `mergebot/**`. If this check is meant for pull requests alone, "
    "give its job `only: pull_request` in `.github/mergebot.yml`."
)

QUIET = 60.0  # outside CI does not say when it has reported all that it will
"""Time for which outside CI must be quiet, if a job's pattern may match more checks. Then the job is judged."""

FAILURES = frozenset({"failure", "timed_out"})
_SKIPS = frozenset({"skipped", "neutral"})
_INTERRUPTIONS = frozenset({"cancelled", "stale", "startup_failure", LOST})
_PULL_REQUEST_EVENTS = frozenset({"pull_request", "pull_request_target"})

Declares = Callable[[str, Job], int]
"""How many jobs of the workflow with this file name make a check of one name that is the job's."""


@dataclass(frozen=True)
class Outage:
    """The latest run of times at which GitHub did not answer. CI may well have stood still then."""

    began: float = 0.0
    ended: float = 0.0
    long_one_ended: float = 0.0  # this one or an earlier

    def extended(self, now: float, until: float) -> "Outage":
        """GitHub has failed again, and is next asked at `until`."""
        began = self.began if now < self.ended + _LONG_OUTAGE else now
        return Outage(began, until, until if until >= began + _LONG_OUTAGE else self.long_one_ended)


@dataclass(frozen=True)
class Timeouts:
    start: float = 10 * 60
    finish: float = 2 * 60 * 60
    outage: Outage = Outage()

    def start_by(self, since: float) -> float:
        return max(since, self.outage.ended) + self.start

    def finish_by(self, since: float) -> float:
        """A stray failure grants only a little more time. Otherwise a hung job in a busy queue would never end."""
        outage = self.outage
        return max(max(since, outage.long_one_ended) + self.finish, outage.ended + min(self.start, self.finish))


class Report:
    """The checks on one commit that still stand: each workflow's newest run, and each check's newest attempt."""

    def __init__(self, reported: CommitChecks, declares: Declares = lambda workflow, job: 0) -> None:
        self._declares = declares
        newest = {(run.path, run.event): run for run in sorted(reported.runs, key=_age)}
        self.runs = list(newest.values())
        self._run_of_suite = {run.suite_id: run for run in self.runs if run.suite_id is not None}
        superseded = {run.suite_id for run in reported.runs} - {None, *self._run_of_suite}
        standing = {
            _identity(check): self._as_it_stands(check)
            for check in sorted(reported.checks, key=lambda check: check.id)
            if check.suite_id not in superseded and not self._was_mended(check, reported.checks)
        }
        # Only the end of its run will say whether an echo is a failure.
        unsure = {one for one in _echoes(list(standing.values())) if (run := self.run_of(one)) and not run.conclusion}
        self.checks = [replace(check, conclusion=None) if check in unsure else check for check in standing.values()]
        self._by_name: dict[str, list[Check]] = defaultdict(list)
        self._by_pattern: dict[str, list[Check]] = {}
        self._failed: dict[int | None, set[Check]] = defaultdict(set)
        for check in self.checks:
            self._by_name[check.name.casefold()].append(check)
            if check.conclusion in FAILURES:
                self._failed[check.suite_id].add(check)
        suites = {check.suite_id for check in self.checks}
        self._silent_runs = [run for run in self.runs if run.conclusion is None and run.suite_id not in suites]

    @classmethod
    def of_head(cls, reported: CommitChecks) -> "Report":
        """As GitHub judges a pull request: a workflow that has yet to show a job holds nothing up.

        Unlike GitHub, it takes a job that was skipped because another failed for a failure.
        """
        # A push and its pull request often start one workflow twice, and the later run cancels the earlier.
        last = {run.path: run for run in sorted(reported.runs, key=_age)}
        replaced = [run for run in reported.runs if run.conclusion == "cancelled" and run != last[run.path]]
        report = cls(_without(reported, replaced)).with_forced_skips_failed()
        report._silent_runs = []
        return report

    @classmethod
    def of_build(cls, reported: CommitChecks, declares: Declares = lambda workflow, job: 0) -> "Report":
        """Anyone may push a build's commit elsewhere, or open a pull request from it. Those runs test other things."""
        foreign = [
            run
            for run in reported.runs
            if run.event in _PULL_REQUEST_EVENTS
            or (run.event == "push" and run.branch and not run.branch.startswith("mergebot/"))
        ]
        return cls(_without(reported, foreign), declares)

    @classmethod
    def of_own_runs(
        cls, reported: CommitChecks, branch: str, events: Sequence[str] = ("pull_request", "push")
    ) -> "Report":
        """Only the runs that tested a pull request's branch. `pull_request_target`, for one, checks out the base."""
        foreign = [run for run in reported.runs if run.event not in events or run.branch != branch or run.from_fork]
        return cls(_without(reported, foreign))

    def with_forced_skips_failed(self) -> "Report":
        """GitHub does not say why a job was skipped. A filter acts early, and `needs` only once the other has ended."""
        broke = _first_in_each_suite(self.checks, {"failure", "timed_out", "cancelled"})
        checks = tuple(
            replace(check, conclusion="failure")
            if check.conclusion == "skipped" and check.at >= broke.get(check.suite_id, math.inf)
            else check
            for check in self.checks
        )
        return Report(CommitChecks(checks, tuple(self.runs)), self._declares)

    @cached_property
    def busy(self) -> bool:
        return any(item.conclusion is None for item in self._everything)

    @cached_property
    def names(self) -> list[str]:
        return sorted({check.name for check in self.checks})

    @property
    def last_activity(self) -> float:
        return max((item.at for item in self._everything), default=0.0)

    @property
    def _everything(self) -> list[Check | WorkflowRun]:
        return [*self.checks, *self.runs]

    def result(self, job: Job) -> Result | None:
        """The job's result so far, or None if one of its checks has yet to appear."""
        groups = self._matches(job)
        checks = [check for group in groups for check in group]
        if failed := [check for check in checks if _outcome(check, job) is Outcome.FAILED]:
            return _result(Outcome.FAILED, failed[0], "timed out" if failed[0].conclusion == "timed_out" else "failed")
        if not all(groups):
            return None
        if any(check.conclusion is None for check in checks) or self._more_may_come(job, checks):
            return Result(url=checks[0].url)
        for outcome in (Outcome.INTERRUPTED, Outcome.UNPROVEN):
            if found := [check for check in checks if _outcome(check, job) is outcome]:
                return _result(
                    outcome,
                    found[0],
                    "lost its runner" if found[0].conclusion == LOST else f"ended as {found[0].conclusion}",
                )
        return _result(Outcome.PASSED, max(checks, key=lambda check: check.at), "passed")

    def checks_of(self, job: Job) -> list[Check]:
        """The checks that the job names, or all those in the workflow run that it names."""
        if job.workflow and not job.checks:
            return [check for check in self.checks if self._has_right_source(check, job)]
        return [check for group in self._matches(job) for check in group]

    def absent(self, job: Job) -> list[str]:
        """The names or patterns of the job for which no check has appeared."""
        names = job.checks or (job.workflow or job.name,)
        return [name for name, group in zip(names, self._matches(job), strict=True) if not group]

    def failures(self, job: Job) -> list[Check]:
        return [check for check in self.checks_of(job) if _outcome(check, job) is Outcome.FAILED]

    def failed_in(self, suite: int | None) -> Set[Check]:
        return self._failed[suite]

    def has_every_check(self, job: Job) -> bool:
        """Whether all that the job stands for has appeared and ended."""
        groups = self._matches(job)
        checks = [check for group in groups for check in group]
        return all(groups) and all(check.conclusion for check in checks) and not self._more_may_come(job, checks)

    def run_of(self, check: Check) -> WorkflowRun | None:
        return self._run_of_suite.get(check.suite_id or 0)

    def _matches(self, job: Job) -> list[list[Check]]:
        """The checks that each of the job's patterns stands for."""
        if job.workflow and not job.checks:
            runs = [run for run in self.runs if run.workflow == job.workflow]
            return [[Check(run.id, run.workflow, run.conclusion, run.url, run.at) for run in runs]]
        groups = [self._like(pattern) for pattern in job.checks] or [self._named(job.name)]
        return [[check for check in group if self._has_right_source(check, job)] for group in groups]

    def _named(self, name: str) -> list[Check]:
        # A status's context ignores case. A check run's name does not.
        return [check for check in self._by_name.get(name.casefold(), []) if check.app_id is None or check.name == name]

    def _like(self, pattern: str) -> list[Check]:
        if "*" not in pattern:
            return self._named(pattern)
        if pattern not in self._by_pattern:
            wildcard, start = "*".join(map(escape, pattern.split("*"))), pattern.partition("*")[0]
            alike = (check for check in self.checks if check.name.startswith(start))
            self._by_pattern[pattern] = [check for check in alike if fnmatchcase(check.name, wildcard)]
        return self._by_pattern[pattern]

    def _has_right_source(self, check: Check, job: Job) -> bool:
        run = self._run_of_suite.get(check.suite_id or 0)
        if job.workflow and (run is None or run.workflow != job.workflow):
            return False
        return job.app_id in (None, check.app_id, check.posted_by)

    def _more_may_come(self, job: Job, checks: Iterable[Check]) -> bool:
        # A workflow that has shown no job yet may hold one of the same name.
        if any(job.workflow in (None, run.workflow) for run in self._silent_runs):
            return True
        shown = {check.suite_id for check in checks}
        open_ended = any("*" in pattern for pattern in job.checks)
        # Actions shows no check for a job until those that it needs have ended.
        unfinished = (run for run in self.runs if run.conclusion is None and run.suite_id is not None)
        return any(
            (open_ended or self._declares(run.workflow, job) > 1)
            if run.suite_id in shown
            else self._declares(run.workflow, job)
            for run in unfinished
        )

    def _was_mended(self, check: Check, checks: Iterable[Check]) -> bool:
        """Whether it lingers from an earlier attempt of a run that has since passed."""
        run = self._run_of_suite.get(check.suite_id or 0)
        if run is None or run.attempt == 1 or run.conclusion != "success" or check.conclusion == "success":
            return False
        namesakes = (one for one in checks if (one.suite_id, one.name) == (check.suite_id, check.name))
        return check.at <= run.started_at and any(one.id > check.id for one in namesakes)

    def _as_it_stands(self, check: Check) -> Check:
        run = self._run_of_suite.get(check.suite_id or 0)
        if run is None or check.conclusion is None:
            return check
        if run.conclusion is None and run.attempt > 1 and check.at <= run.started_at:
            return replace(check, conclusion=None)  # left over from the attempt before
        if run.conclusion == "cancelled" and check.conclusion != "success":
            return replace(check, conclusion="cancelled")  # a summary job fails when its run is cancelled
        return check


def _identity(check: Check) -> object:
    """A newer check replaces one with the same identity. Jobs of Actions can share a name, and all of them count."""
    if check.of_actions:
        return check.id
    return check.app_id, check.suite_id, check.name if check.app_id else check.name.casefold()


def _age(run: WorkflowRun) -> tuple[float, int]:
    """Of its latest attempt. An old run can be run again after a newer one."""
    return run.started_at, run.id


def _without(reported: CommitChecks, runs: Iterable[WorkflowRun]) -> CommitChecks:
    foreign = {run.suite_id for run in runs} - {None}
    checks = tuple(check for check in reported.checks if check.suite_id not in foreign)
    return CommitChecks(checks, tuple(run for run in reported.runs if run.suite_id not in foreign))


def _first_in_each_suite(checks: Iterable[Check], conclusions: Set[str]) -> dict[int | None, float]:
    """When a check first ended in one of these ways."""
    ended = (check for check in checks if check.suite_id is not None and check.conclusion in conclusions)
    return {check.suite_id: check.at for check in sorted(ended, key=lambda check: -check.at)}


def _echoes(checks: Sequence[Check]) -> list[Check]:
    """Failures in a suite where a cancellation came first, as that of a summary job with `if: always()`."""
    cancelled, failed = _first_in_each_suite(checks, {"cancelled"}), _first_in_each_suite(checks, {"failure"})
    suites = {suite for suite, at in cancelled.items() if at <= failed.get(suite, -math.inf)}
    return [check for check in checks if check.conclusion == "failure" and check.suite_id in suites]


def _outcome(check: Check, job: Job) -> Outcome:
    if check.conclusion is None:
        return Outcome.PENDING
    if check.conclusion == "success" or (check.conclusion in _SKIPS and job.accept_skipped):
        return Outcome.PASSED
    if check.conclusion in _SKIPS:
        return Outcome.UNPROVEN
    return Outcome.INTERRUPTED if check.conclusion in _INTERRUPTIONS else Outcome.FAILED


def _result(outcome: Outcome, check: Check, verb: str) -> Result:
    advice = " Only a success counts, unless the job sets `accept_skipped`." if outcome is Outcome.UNPROVEN else ""
    return Result(outcome, f"Check {code(check.name)} {verb}.{advice}", check.url, check.at)


@dataclass(frozen=True)
class Judgement:
    results: dict[str, Result]
    deadline: float | None  # when time alone will next change a result

    def no_later_than(self, *times: float | None) -> "Judgement":
        return Judgement(self.results, min(filter(None, (self.deadline, *times)), default=None))


def judge_build(
    jobs: Sequence[Job],
    report: Report,
    timeouts: Timeouts,
    *,
    started_at: float,
    now: float,
    held: Set[str] = frozenset(),
) -> Judgement:
    """The result of each job in a build's plan. Checks outside the plan prove nothing, however green.

    Jobs that are `held` count as running, whatever their checks show.
    """
    finish_by = timeouts.finish_by(started_at)
    # A summary check may not appear until a long run ends, so any activity counts as a start.
    start_by = finish_by if report.busy else min(finish_by, timeouts.start_by(max(started_at, report.last_activity)))
    results, deadlines = {}, []
    so_far = {job: Result() if job.name in held else report.result(job) for job in jobs}
    absent = [name for job, found in so_far.items() if not found for name in report.absent(job)]
    for job, found in so_far.items():
        deadline = finish_by if found else start_by
        result = found or Result()
        if result.outcome is Outcome.PENDING and now >= deadline:
            result = _overdue(job, report, timeouts, found, deadline, absent)
        elif result.outcome is Outcome.PENDING:
            deadlines.append(deadline)
        results[job.name] = result
    return Judgement(results, min(deadlines, default=None))


def _overdue(
    job: Job, report: Report, timeouts: Timeouts, found: Result | None, at: float, absent: Sequence[str]
) -> Result:
    if found or report.busy:
        late = f"Check {code(job.name)} did not finish within {duration(timeouts.finish)}."
        return Result(Outcome.UNPROVEN, late, found.url if found else "", at, hung=True)
    if any(run.conclusion == "cancelled" for run in report.runs):
        return Result(Outcome.INTERRUPTED, f"CI was cancelled before {code(job.name)} began.")
    return Result(Outcome.UNPROVEN, _never_started(absent, report))


def _never_started(absent: Sequence[str], report: Report) -> str:
    """It names those of every job, since only one job's reason is told."""
    seen = report.names
    return (
        f"{'Check' if len(absent) == 1 else 'Checks'} {listed(absent)} never started. "
        + (f"The build had only {listed(seen)}. " if seen else "The build had no checks at all. ")
        + NEVER_STARTED_ADVICE
    )
