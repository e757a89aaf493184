"""The runners: what each job takes of them, and when they come free."""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from functools import cached_property

from mergebot.planning.ci.experience import Experience
from mergebot.planning.model import Build, Outcome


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
        jobs = [job for job in build.plan if build.result(job).outcome is Outcome.PENDING]
        elapsed = now - build.started_at if build.started_at is not None else 0.0
        seconds, runners = costs.seconds, costs.runners
        self.build = build
        self.left = {build.plan[job]: _left(seconds[job], elapsed) for job in jobs}
        self.runners = [runners[job] for job in jobs]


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
