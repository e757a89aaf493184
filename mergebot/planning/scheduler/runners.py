"""The runners: what each job takes of them, when they come free, and which jobs get them now.

What does not fit waits here, where it can still be reordered or batched.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property

from mergebot.planning.ci.experience import Experience
from mergebot.planning.model import Build, Change, Job
from mergebot.planning.scheduler.steps import Candidate

# Runner time spent on one change is taken from others: always a little, as more changes are on their way, and
# more for each change that is waiting for runners now. The weight was chosen by replays.
_DELAYED = 0.2
_LEAST_PRICE = 0.01  # even idle runners cost money: a hundred minutes of one are worth a minute of waiting
LEAST_CHANCE = 0.2
"""Share of cases in which all the changes beneath a build must be expected to land. With less, the build is not
started, even on an idle runner."""
_SHARE = 8  # runners are handed out once one in this many is free, so that builds do not dribble out
_NO_SLACK = 60.0


class _ByJob(dict[str, float]):
    def __init__(self, figure: Callable[[str], float]) -> None:
        self._figure = figure

    def __missing__(self, job: str) -> float:
        self[job] = figure = self._figure(job)
        return figure


class Costs:
    """For each job: how long it runs, how many runners it holds, and the product of the two, its work."""

    def __init__(self, experience: Experience, runners: int) -> None:
        self.seconds = _ByJob(lambda job: max(1.0, experience.of(job).seconds))
        self.runners = _ByJob(lambda job: min(runners, experience.of(job).runners))
        self.work = _ByJob(lambda job: self.seconds[job] * self.runners[job])

    def longest(self, jobs: Iterable[str]) -> float:
        return max(map(self.seconds.__getitem__, jobs), default=0.0)

    def runners_for(self, jobs: Iterable[str]) -> float:
        return sum(map(self.runners.__getitem__, jobs))

    def work_of(self, jobs: Iterable[str]) -> float:
        return sum(map(self.work.__getitem__, jobs))


class Running:
    """The jobs of one open build that have yet to end."""

    def __init__(self, build: Build, costs: Costs, now: float) -> None:
        elapsed = now - build.started_at if build.started_at is not None else 0.0
        seconds, runners = costs.seconds, costs.runners
        self.build = build
        self.left = {build.plan[job]: _left(seconds[job], elapsed) for job in build.pending}
        self.runners = [runners[job] for job in build.pending]


def _left(usual: float, elapsed: float) -> float:
    """An overdue job is expected to go on, but no longer than a fresh run, or a slow CI would invite restarts."""
    return usual - elapsed if elapsed < usual else min(usual, (elapsed - usual) / 2)


class Fleet:
    def __init__(self, size: int, running: Iterable[Running]) -> None:
        self.size, self._running = size, list(running)
        self.free = size - sum(sum(one.runners) for one in self._running)

    def time_for(self, work: float) -> float:
        """How long until this much more work is done, if it took each runner as that came free."""
        times, done, rates = self._supply
        step = max(0, bisect_left(done, work) - 1)
        return times[step] + (work - done[step]) / rates[step] if work > 0 else 0.0

    @cached_property
    def _supply(self) -> tuple[list[float], list[float], list[float]]:
        """At each moment that runners come free: the time, the work done by then, and the runners free after it."""
        times, done, rates, free = [0.0], [0.0], [max(0.0, self.free)], self.free
        for left, runners in sorted(
            end for one in self._running for end in zip(one.left.values(), one.runners, strict=True)
        ):
            done.append(done[-1] + rates[-1] * (left - times[-1]))
            times.append(left)
            free += runners
            rates.append(max(0.0, free))
        return times, done, rates


class Forecast:
    """When each candidate should land, and what a runner's time is worth."""

    def __init__(self, fleet: Fleet, costs: Costs, candidates: Sequence[Candidate]) -> None:
        self.fleet, self.costs = fleet, costs
        wanted, short = 0.0, 0
        for candidate in candidates:
            wanted += costs.runners_for(candidate.unstarted)
            short += bool(candidate.unstarted) and wanted > fleet.free
        self.short_of_runners = short > 0
        self.price = (
            _LEAST_PRICE + _DELAYED * (1 + short) / fleet.size
        )  # seconds of waiting, for a second of one runner

    def update(self, candidates: Sequence[Candidate]) -> None:
        """Set each candidate's `lands_in` and `chance`."""
        work = 0.0
        for index, candidate in enumerate(candidates):
            work += candidate.work
            candidate.lands_in = self.ready_in(candidate, work)
            blame, sound = 0.0, 1.0
            ahead = {change.number for change in candidate.ahead}
            for earlier in candidates[:index]:
                if not candidate.jobs.isdisjoint(earlier.jobs):
                    candidate.lands_in = max(candidate.lands_in, earlier.lands_in)
                if earlier.changes[0].number in ahead:
                    blame += earlier.blame
                    sound *= (1 - earlier.risk) / (1 - earlier.blame) if earlier.blame < 1 else 0
            candidate.chance = sound * max(0.0, 1 - blame)

    def ready_in(self, candidate: Candidate, work: float) -> float:
        """When its own jobs end, if the runners have this much work to do, its own included."""
        if not candidate.unstarted:
            return candidate.runs_for
        return max(candidate.runs_for, self.costs.longest(candidate.unstarted), self.fleet.time_for(work))


@dataclass(frozen=True, slots=True)
class Request:
    """Jobs of one candidate that start together."""

    candidate: Candidate
    jobs: tuple[str, ...]
    slack: float  # how long they can wait without delaying the candidate


def hold_back_the_perishable(
    candidates: Iterable[Candidate], jobs: Mapping[str, Job], costs: Costs, now: float
) -> float | None:
    """Leave out each job whose pass would expire before its candidate can land. Returns when the first is due."""
    shortest, due = min((job.expires for job in jobs.values()), default=0.0), []
    for candidate in (candidate for candidate in candidates if candidate.lands_in > shortest / 2):
        for job in candidate.unstarted.keys() & jobs.keys():
            if (early := candidate.lands_in - costs.seconds[job] - jobs[job].expires / 2) > 1:
                del candidate.unstarted[job]
                due.append(now + early)
    return min(due, default=None)


def requests(candidates: Iterable[Candidate], costs: Costs, suspected: Set[str], *, divisible: bool) -> list[Request]:
    """CI that ignores the plan runs everything on each build, so there a candidate's jobs are asked for all at once."""
    found = []
    for candidate in candidates:
        if candidate.unstarted and candidate.chance >= LEAST_CHANCE:
            for jobs in [(job,) for job in candidate.unstarted] if divisible else [tuple(candidate.unstarted)]:
                settles_blame = candidate.blame > 0 and not suspected.isdisjoint(jobs)
                found.append(
                    Request(candidate, jobs, 0.0 if settles_blame else candidate.lands_in - costs.longest(jobs))
                )
    return found


def admit(
    wanted: list[Request], fleet: Fleet, costs: Costs, overdue: Callable[[Change], bool]
) -> dict[Candidate, list[str]]:
    """The jobs to start now. Nobody passes a request that does not fit, or a wide one would never start."""

    def rank(position: int, candidate: Candidate) -> tuple[int, float]:
        priority = max((change.priority for change in candidate.changes), default=0)
        return -priority, position if not candidate.changes or any(map(overdue, candidate.changes)) else math.inf

    ranks = {
        candidate: rank(position, candidate)
        for position, candidate in enumerate(dict.fromkeys(one.candidate for one in wanted))
    }
    wanted = sorted(wanted, key=lambda request: (ranks[request.candidate], request.slack))
    admitted: dict[Candidate, list[str]] = {}
    free, everything = fleet.free, True
    for request in wanted:
        runners = costs.runners_for(request.jobs)
        if runners > free + 1e-6 and free < fleet.size:
            everything = False
            break
        admitted.setdefault(request.candidate, []).extend(request.jobs)
        free -= runners
    if everything or fleet.free >= fleet.size / _SHARE:
        return admitted
    pressed = {request.candidate for request in wanted if request.slack < _NO_SLACK}
    return {
        candidate: jobs
        for candidate, jobs in admitted.items()
        if candidate in pressed or len(jobs) == len(candidate.unstarted)
    }
