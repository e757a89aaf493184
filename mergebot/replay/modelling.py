"""A workload made from a clone.

Git tells the order of the changes and their footprints. Arrivals, job times and breakage are drawn from a seed, or
given.
"""

import math
import random
from bisect import bisect_left
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass

from mergebot.config import Config
from mergebot.footprint import Surveyor
from mergebot.git import Commit, Git
from mergebot.planning.model import Survey
from mergebot.planning.rule import footprint, is_like
from mergebot.planning.text import counted
from mergebot.replay.workload import MOST_JOBS, Arrival, Workload, WorkloadError


@dataclass(frozen=True)
class PastChange:
    commit: str
    subject: str
    time: int
    affects: tuple[str, ...]
    reused: frozenset[str] = frozenset()  # those of them for which its own run counts


def last_commits(git: Git, count: int | None, *, usual: int) -> list[Commit]:
    """Of HEAD's first parents, oldest first. With no `count`, the `usual` number, or all that there are."""
    if git.attempt("config", "--get-regexp", r"^(remote\..*\.promisor|extensions\.partialclone)$").stdout:
        raise WorkloadError("this is a partial clone, and reading its history would fetch into it: use a full clone")
    if git.find("HEAD^{commit}") is None:
        raise WorkloadError("nothing is committed on this branch yet, so there is no history to replay")
    listed = git.run("rev-list", "--first-parent", "--reverse", f"--max-count={count or usual}", "HEAD", "--")
    commits = [git.commit(sha) for sha in listed.split()]
    # The commit at the edge of a shallow clone still names its parent.
    if commits[0].parents and git.find(commits[0].parents[0]) is None:
        raise WorkloadError(
            f"this is a shallow clone, with the history of only {counted(len(commits) - 1, 'change')}: "
            "run `git fetch --unshallow`, or ask for fewer with --last"
        )
    if count and len(commits) < count:
        raise WorkloadError(
            f"HEAD has only {counted(len(commits), 'commit')} on its first-parent history, and --last asks for {count}"
        )
    return commits


def read_changes(
    git: Git, commits: list[Commit], config: Config, progress: Callable[[int, int], None], surveyor: Surveyor
) -> list[PastChange]:
    def packages(commit: Commit, survey: Survey) -> Set[str | None]:
        matters = any(job.package for job in survey.jobs.values())
        return set(surveyor.layout(commit.tree, config).packages) if matters else set()

    progress(0, len(commits))
    today = packages(commits[-1], surveyor.survey(commits[-1].tree, config))
    parents = commits[0].parents
    before = surveyor.survey(git.commit(parents[0]).tree, config) if parents else Survey("", {}, {})
    changes = []
    for commit in commits:
        after = surveyor.survey(commit.tree, config)
        # A job whose package is missing reads the whole tree. But before its package was written, there was no job.
        unwritten = today - packages(commit, after)
        affects = tuple(sorted(job for job in footprint(before, after) if after.jobs[job].package not in unwritten))
        reused = frozenset(job for job in affects if after.jobs[job].reuse_pull_request)
        changes.append(PastChange(commit.sha, _subject(git, commit), commit.time, affects, reused))
        before = after
        progress(len(changes), len(commits))
    return changes


def _subject(git: Git, commit: Commit) -> str:
    return git.read_object(commit.sha).partition(b"\n\n")[2].partition(b"\n")[0].decode(errors="replace").strip()


_REVIEW_MINUTES = 60.0  # the median
USUAL_COMMITS = 200
RATE, MEDIAN_MINUTES, BROKEN, FLAKE_RATE = 10.0, 8.0, 0.05, 0.01


@dataclass(frozen=True)
class Assumptions:
    """None is what the user did not say."""

    rate: float | None = None  # changes an hour
    job_minutes: Sequence[tuple[str | None, float]] = ()  # by a pattern of names, or for all other jobs
    broken: float | None = None
    flake_rate: float | None = None
    seed: int = 0


@dataclass(frozen=True)
class Ingredient:
    """One part of a workload, and where it came from."""

    name: str  # which part it is, such as `Arrivals`
    source: str  # where it came from, such as `from git`, `modelled` or `given`
    detail: str  # what was assumed, in words


def model_workload(repository: str, changes: Sequence[PastChange], runners: int, assumed: Assumptions) -> Workload:
    jobs = _jobs(changes)
    if len(jobs) > MOST_JOBS:
        raise WorkloadError(f"these commits affect {len(jobs):,} jobs, and the limit is {MOST_JOBS:,}")
    for pattern, _ in assumed.job_minutes:
        if pattern is not None and not any(is_like(job, pattern) for job in jobs):
            some = ", ".join(map(repr, jobs[:10])) + (" and more" if len(jobs) > 10 else "")
            raise WorkloadError(f"--job-minutes: these commits affect no job like {pattern!r}, only {some or 'none'}")
    # Each part has dice of its own, so that one flag changes one thing.
    clock, fate = random.Random(f"arrivals {assumed.seed}"), random.Random(f"breakage {assumed.seed}")
    arrivals, now = [], 0.0
    for number, change in enumerate(changes, 1):
        broken, which = fate.random() < _or(assumed.broken, BROKEN), fate.random()
        arrivals.append(
            Arrival(
                number=number,
                queued_at=round(now, 2),
                affects=change.affects,
                breaks=change.affects[int(which * len(change.affects))] if broken and change.affects else None,
                commit=change.commit[:10],
                subject=change.subject,
            )
        )
        now += clock.expovariate(_or(assumed.rate, RATE) / 60)
    return Workload(
        repository=repository,
        runners=runners,
        job_minutes={job: _or(_given_minutes(job, assumed), _drawn_minutes(job, assumed.seed)) for job in jobs},
        flake_rate=_or(assumed.flake_rate, FLAKE_RATE),
        changes=tuple(arrivals),
    )


def with_own_runs(workload: Workload, counted_jobs: Set[str], seed: int) -> Workload:
    """Half of the changes are labelled as they are pushed, and the rest after a review."""
    dice, minutes = random.Random(f"reviews {seed}"), workload.job_minutes
    leads = []  # how long before it is queued each is pushed, and labelled
    for change in workload.changes:
        run = max((minutes[job] for job in change.affects), default=0.0)
        at_once, review = dice.random() < 0.5, min(dice.lognormvariate(math.log(_REVIEW_MINUTES), 1.2), 5000)
        leads.append((run, run) if at_once else (run + review, 0.0))
    start = max(pushed - change.queued_at for change, (pushed, _) in zip(workload.changes, leads, strict=True))
    changes = []
    for change, (pushed, labelled) in zip(workload.changes, leads, strict=True):
        at = change.queued_at + math.ceil(start)
        times = {"pushed_at": at - pushed, "labelled_at": at - labelled, "queued_at": at}
        changes.append(change.model_copy(update={name: round(time, 2) for name, time in times.items()}))
    always_built = tuple(job for job in minutes if job not in counted_jobs)
    return workload.model_copy(update={"changes": tuple(changes), "always_built": always_built})


def own_runs_ingredient(workload: Workload) -> Ingredient:
    jobs = len(workload.job_minutes)
    return Ingredient(
        "Own runs",
        "modelled",
        f"count for {jobs - len(workload.always_built)} of {counted(jobs, 'job')} (reuse_pull_request); "
        "half are labelled at the push, half after a review",
    )


def ingredients(changes: Sequence[PastChange], assumed: Assumptions) -> list[Ingredient]:
    jobs = _jobs(changes)
    given = sum(_given_minutes(job, assumed) is not None for job in jobs)
    times = [f"{counted(given, 'job')} as given"] if given else []
    if given < len(jobs) or not jobs:
        times.append(f"{counted(len(jobs) - given, 'job')} drawn around a median of {MEDIAN_MINUTES:g} minutes")
    rate, broken = _or(assumed.rate, RATE), _or(assumed.broken, BROKEN)
    real = f"in git, the busiest hour has {counted(_busiest_hour(changes), 'commit')}"
    return [
        Ingredient("Changes", "from git", f"{counted(len(changes), 'commit')} up to {changes[-1].commit[:10]}"),
        Ingredient("Footprints", "from git", "the jobs whose digests each commit changed, under today's config"),
        Ingredient("Arrivals", _source(assumed.rate), f"at random, {rate:g} an hour (--rate); {real}"),
        Ingredient(
            "Job times",
            "modelled" if not given else "given" if given == len(jobs) else "part given",
            f"{', '.join(times)} (--job-minutes)",
        ),
        Ingredient("Breakage", _source(assumed.broken), f"a change is broken with chance {broken:g} (--broken)"),
        Ingredient(
            "Flakes",
            _source(assumed.flake_rate),
            f"a sound run fails with chance {_or(assumed.flake_rate, FLAKE_RATE):g} (--flake-rate)",
        ),
    ]


def _jobs(changes: Sequence[PastChange]) -> list[str]:
    return sorted({job for change in changes for job in change.affects})


def _or(given: float | None, usual: float) -> float:
    return usual if given is None else given


def _source(given: float | None) -> str:
    return "modelled" if given is None else "rate given"


def _given_minutes(job: str, assumed: Assumptions) -> float | None:
    named = [minutes for pattern, minutes in assumed.job_minutes if pattern is not None and is_like(job, pattern)]
    others = [minutes for pattern, minutes in assumed.job_minutes if pattern is None]
    return next(reversed(named or others), None)


def _drawn_minutes(job: str, seed: int) -> float:
    drawn = random.Random(f"minutes {seed} {job}").lognormvariate(math.log(MEDIAN_MINUTES), 0.5)
    return max(1.0, round(drawn, 1))


def _busiest_hour(changes: Sequence[PastChange]) -> int:
    times = sorted(change.time for change in changes)
    return max(bisect_left(times, start + 3600) - index for index, start in enumerate(times))
