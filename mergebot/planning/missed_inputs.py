"""Checking footprints against the base's own CI, which runs in full after each landing.

Say #8 edits `web/prices.json`, which the tests of `api` read though nothing says so. It lands without `test api`, and
that job then fails on the base. A failure may be a flake or an outage, so there is an inquiry: the job is built again
on that commit, and once on the commit before. If only the later one fails, the job has a *missed input*. It is then
*widened*: it runs for every change, until it is seen to read what #8 changed.
"""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass

from pydantic import BaseModel

from mergebot.planning.ci.verdicts import Report, Timeouts
from mergebot.planning.model import Job, Outcome, Result
from mergebot.planning.text import code, link, listed

_FAILURES_NEEDED = 2  # on builds, besides the base's own. A job that flakes one time in ten is accused one in 1,000


class Watched(BaseModel, frozen=True):
    """A landing whose commit's own CI has yet to be judged."""

    commit: str
    landed_at: float
    look_at: float


class Landed(BaseModel, frozen=True):
    """One landing that may have broken a job."""

    numbers: tuple[int, ...]
    parent: str
    commit: str
    read_by: frozenset[str]  # the jobs that are known to read what it changed


class Breakage(BaseModel, frozen=True):
    """Jobs that passed on `since`, and failed on `commit`."""

    jobs: tuple[str, ...]
    since: str
    commit: str
    url: str
    landings: tuple[Landed, ...]
    builds: tuple[str, ...] = ()  # the inquiry's, by key
    told: bool = False

    def narrowed_to(self, jobs: Set[str]) -> "Breakage":
        """To those of these jobs that some landing went past."""
        unread = [job for job in self.jobs if job in jobs and any(job not in one.read_by for one in self.landings)]
        return self.model_copy(update={"jobs": tuple(unread)})


class Watch(BaseModel, frozen=True):
    """Stored as JSON, with the queue."""

    commits: tuple[Watched, ...] = ()
    inquiry: Breakage | None = None
    misses: tuple[Breakage, ...] = ()
    tip: str = ""  # on which the misses were last found unmended

    @property
    def widened(self) -> frozenset[str]:
        return frozenset(job for miss in self.misses for job in miss.jobs)

    @property
    def busy(self) -> bool:
        return bool(self.commits or self.inquiry) or not all(miss.told for miss in self.misses)


def failed_in(report: Report, jobs: Mapping[str, Job]) -> dict[str, Result]:
    results = {name: report.result(job) for name, job in jobs.items()}
    return {name: result for name, result in results.items() if result and result.outcome is Outcome.FAILED}


def next_look(watched: Watched, report: Report, timeouts: Timeouts, now: float) -> float | None:
    """None once its CI has no more to say. Outside CI never says so, and is given `timeouts.start` after each check."""
    given_up_at = watched.landed_at + timeouts.finish
    if report.busy:
        return min(now + timeouts.start, given_up_at) if now < given_up_at else None
    quiet_at = min(max(watched.landed_at, report.last_activity) + timeouts.start, given_up_at)
    return quiet_at if now < quiet_at else None


@dataclass(frozen=True)
class Trial:
    """Build these jobs on `commit`'s tree. Its `parent` makes the diff that of the landings, for CI's path filters."""

    jobs: frozenset[str]
    commit: str
    parent: str


def next_trial(breakage: Breakage, ended: Sequence[Mapping[str, Result]]) -> Trial | frozenset[str]:
    """`ended` has the results of the inquiry's builds so far. At its end, the jobs that the landings really broke."""
    jobs = frozenset(breakage.jobs)
    for count, results in enumerate(ended):
        wanted = Outcome.FAILED if count < _FAILURES_NEEDED else Outcome.PASSED
        jobs &= {job for job, result in results.items() if result.outcome is wanted and not result.vetoed}
    if not jobs or len(ended) > _FAILURES_NEEDED:
        return jobs
    ends = (breakage.commit, breakage.since)
    return Trial(jobs, *(ends if len(ended) < _FAILURES_NEEDED else reversed(ends)))


def is_mended(miss: Breakage, jobs: Set[str], read_by: Sequence[Set[str]]) -> bool:
    """`read_by` has, for each of its landings, the jobs that now read what it changed.

    Jobs that share a check fail together, and only one of them may have been at fault. So one new reader mends all.
    """
    news = (now - landing.read_by for landing, now in zip(miss.landings, read_by, strict=True))
    return jobs.isdisjoint(miss.jobs) or any(not readers.isdisjoint(miss.jobs) for readers in news)


def account_of(miss: Breakage, base: str) -> str:
    """For the transcript, and for the authors of its landings."""
    jobs, everyone = listed(miss.jobs), [number for landing in miss.landings for number in landing.numbers]
    unread = [number for one in miss.landings if not one.read_by >= set(miss.jobs) for number in one.numbers]
    others = [number for number in everyone if number not in unread]
    together = f" The fault may show only together with {_numbers(others)}." if others else ""
    return (
        f"**A missed input.** {jobs} passes on {miss.since[:12]}, but keeps failing on {code(base)} at "
        f"{miss.commit[:12]}. {link('See the run.', miss.url)}\n\n"
        f"The queue did not run that for {_numbers(unread)}, which changed nothing that it is known to read.{together} "
        "It now runs for every change.\n\n"
        f"Queue a fix or a revert, since {code(base)} is broken. Then declare the dependency in the package's "
        "manifest, or add the files to the job's `inputs` in `.github/mergebot.yml`. Once the job reads them, it "
        "runs only when it needs to again."
    )


def _numbers(numbers: Sequence[int]) -> str:
    return ", ".join(f"#{number}" for number in numbers)
