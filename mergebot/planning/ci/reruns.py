"""GitHub's re-run of a workflow run's failed jobs, where a new build would run more than what failed."""

import math
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass

from mergebot.planning.ci.experience import runners_taken
from mergebot.planning.ci.verdicts import Report
from mergebot.planning.model import Change, Job


@dataclass(frozen=True)
class Rerun:
    """Of one job in one build. Stored as JSON."""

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
