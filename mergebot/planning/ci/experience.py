"""What a queue has learned from its runs. It steers the scheduler, and proves nothing."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from mergebot.planning.ci.verdicts import Report
from mergebot.planning.facts import Check
from mergebot.planning.model import Job

_FIRST_GUESS_SECONDS = 10 * 60.0
_NEWEST_WEIGHS = 0.25  # in a job's time and size
_RUNS_REMEMBERED = 500
_CHANGES_REMEMBERED = 200
_MOST_JOBS = 5000
_BRIEF = 0.1  # of the build's longest check; a summary check, or a job that only reads the plan, is no real job


@dataclass(frozen=True)
class JobRecord:
    seconds: float
    runners: float  # the real jobs that it stands for
    runs: float = 0.0
    flakes: float = 0.0


@dataclass(frozen=True)
class Experience:
    """Stored as JSON. Counts fade, so that the rates follow a repository as it changes."""

    jobs: Mapping[str, JobRecord] = field(default_factory=dict)  # the longest unseen first
    changes: float = 0.0
    broken: float = 0.0
    reads_plan: bool = False  # CI has been seen to leave out a job that a plan left out
    # Whether builds get each required check of outside CI. One that is not listed has yet to be waited for.
    on_builds: Mapping[str, bool] = field(default_factory=dict)

    def after_pass(self, job: str, *, seconds: float, runners: float, failures: int = 0) -> "Experience":
        """`failures` counts the earlier failures of the same digest, which this pass shows to be flakes."""
        old = self.jobs.get(job, JobRecord(seconds, runners))
        kept = 1 - 1 / _RUNS_REMEMBERED
        new = JobRecord(
            old.seconds + _NEWEST_WEIGHS * (seconds - old.seconds),
            old.runners + _NEWEST_WEIGHS * (runners - old.runners),
            old.runs * kept + 1 + failures,
            old.flakes * kept + failures,
        )
        jobs = dict(self.jobs)
        if jobs.pop(job, None) is None and len(jobs) >= _MOST_JOBS:
            del jobs[next(iter(jobs))]
        jobs[job] = new
        return replace(self, jobs=jobs)

    def after_flake(self, job: str) -> "Experience":
        """It has failed on a digest that had passed."""
        old = self.of(job)
        return replace(self, jobs={**self.jobs, job: replace(old, runs=old.runs + 1, flakes=old.flakes + 1)})

    def after_change(self, *, broken: bool) -> "Experience":
        """A change has landed, or been ejected for a failing job."""
        kept = 1 - 1 / _CHANGES_REMEMBERED
        return replace(self, changes=self.changes * kept + 1, broken=self.broken * kept + broken)

    @property
    def break_rate(self) -> float:
        """The chance that a change is broken. It starts at one in twenty."""
        return (self.broken + 1) / (self.changes + 20)

    def flake_rates(self, jobs: Iterable[str]) -> dict[str, float]:
        """The chance that a sound run of each fails. A job with few runs is taken to be like the others."""
        records, unseen = self.jobs.values(), JobRecord(0, 0)
        usual = (sum(one.flakes for one in records) + 1) / (sum(one.runs for one in records) + 100)
        known = {job: self.jobs.get(job, unseen) for job in jobs}
        return {job: (own.flakes + 100 * usual) / (own.runs + 100) for job, own in known.items()}

    def is_flaky(self, job: str) -> bool:
        """One flake is remembered for some hundreds of runs."""
        return job in self.jobs and self.jobs[job].flakes >= 0.5

    def of(self, job: str) -> JobRecord:
        if known := self.jobs.get(job):
            return known
        usual = sum(one.seconds for one in self.jobs.values()) / len(self.jobs) if self.jobs else _FIRST_GUESS_SECONDS
        return JobRecord(usual, 1)


def runners_taken(jobs: Sequence[Job], report: Report) -> dict[str, float]:
    """The real jobs that each job stands for."""
    taken: dict[str, float] = defaultdict(float)
    for owners in _real_jobs(jobs, report).values():
        for owner in owners:
            taken[owner] += 1 / len(owners)
    return {job.name: taken[job.name] or 1.0 for job in jobs}


def first_starts(jobs: Sequence[Job], report: Report, *, pushed_at: float) -> dict[str, float]:
    """When each job got its first runner. The wait before that was for other work, and is no part of its time.

    Where its checks do not say, as commit statuses never do, it is taken to have started with the build.
    """
    checks = {job.name: [one for one in report.checks_of(job) if one.conclusion != "skipped"] for job in jobs}
    for check, owners in _real_jobs(jobs, report).items():
        for owner in owners if check.seconds is not None else ():
            checks[owner].append(check)

    def start(check: Check) -> float:
        return pushed_at if check.seconds is None else max(pushed_at, check.at - check.seconds)

    return {job: min(map(start, own), default=pushed_at) for job, own in checks.items()}


def _real_jobs(jobs: Sequence[Job], report: Report) -> dict[Check, list[str]]:
    """The checks that held a runner for long, each with the jobs that it serves.

    A check that no job names is beneath the jobs of its own workflow run, or failing that, beneath them all.
    """
    named: dict[Check, list[str]] = defaultdict(list)
    of_suite: dict[int | None, dict[str, None]] = defaultdict(dict)
    for job in jobs:
        for check in report.checks_of(job):
            named[check].append(job.name)
            of_suite[check.suite_id][job.name] = None
    ran = [check for check in report.checks if check.conclusion != "skipped"]
    longest = max((check.seconds or 0.0 for check in ran), default=0.0)
    return {
        check: named.get(check) or list(of_suite[check.suite_id]) or [job.name for job in jobs]
        for check in ran
        if check.seconds is None or check.seconds >= _BRIEF * longest
    }


def heeded_plan(planned: Sequence[Job], left_out: Sequence[Job], report: Report) -> bool | None:
    """Whether a finished build ran none of the jobs that its diff touches and its plan left out.

    None if it cannot say.
    """
    asked = {check for job in planned for check in report.checks_of(job)}
    own_checks = [checks for job in left_out if asked.isdisjoint(checks := report.checks_of(job))]
    if any(check.conclusion != "skipped" for checks in own_checks for check in checks):
        return False
    return True if own_checks and not report.busy else None
