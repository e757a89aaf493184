"""A clock, and a CI whose runners serve jobs first come, first served."""

import heapq
import itertools
import random
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from mergebot.replay.history import Departure, History, Run
from mergebot.replay.workload import Arrival, Workload


@dataclass(eq=False)
class SimulatedBuild:
    changes: tuple[int, ...]
    on_result: Callable[[str, bool], None]  # a job, and whether it passed
    running: dict[str, float] = field(default_factory=dict)  # since when
    broken: set[str] = field(default_factory=set)  # the jobs that cannot pass
    cancelled: bool = False


class Ci:
    def __init__(self, workload: Workload, seed: int) -> None:
        self._workload, self._dice, self._idle = workload, random.Random(seed), workload.runners
        self._arrivals = {change.number: change for change in workload.changes}
        self._moved_at: dict[str, float] = {}  # when a landing last changed each job's inputs
        self._backlog: deque[tuple[SimulatedBuild, str]] = deque()
        self._due: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()
        self.now, self.history = 0.0, History()

    def at(self, time: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._due, (max(time, self.now), next(self._order), action))

    def start(self, build: SimulatedBuild, jobs: Iterable[str]) -> None:
        minutes, held = self._workload.job_minutes, [self._arrivals[number] for number in build.changes]
        build.broken = {one.breaks for one in held if one.breaks and not self._is_as_pushed(one, one.breaks, held)}
        self._backlog.extend((build, job) for job in sorted(jobs, key=lambda job: (-minutes[job], job)))

    def _is_as_pushed(self, change: Arrival, job: str, held: Sequence[Arrival]) -> bool:
        """Whether the job has the inputs on which the change's own run passed."""
        if change.pushed_at is None or self._moved_at.get(job, -1) >= change.pushed_at:
            return False
        return not any(job in other.affects for other in held if other is not change)

    def depart(self, numbers: tuple[int, ...], *, landed: bool) -> None:
        self.history.events.append(Departure(numbers, landed, self.now))
        if landed:
            self._moved_at |= {job: self.now for number in numbers for job in self._arrivals[number].affects}

    def cancel(self, build: SimulatedBuild) -> None:
        """A build is cancelled whole, and the minutes that it used still count."""
        build.cancelled = True
        self._idle += len(build.running)
        self.history.events += [
            Run(job, build.changes, since, self.now, "cancelled") for job, since in build.running.items()
        ]
        build.running.clear()

    def run(self, decide: Callable[[], None]) -> History:
        """Play to the end. `decide` is called after all that happens at one moment."""
        while self._due:
            self.now = self._due[0][0]
            while self._due and self._due[0][0] <= self.now + 1e-9:
                self.now, _, action = heapq.heappop(self._due)
                action()
            decide()
            while self._idle and self._backlog:
                self._begin(*self._backlog.popleft())
        return self.history

    def _begin(self, build: SimulatedBuild, job: str) -> None:
        if not build.cancelled:
            self._idle -= 1
            build.running[job] = self.now
            self.at(self.now + self._workload.job_minutes[job], lambda: self._end(build, job))

    def _end(self, build: SimulatedBuild, job: str) -> None:
        if build.cancelled:
            return
        self._idle += 1
        passed = job not in build.broken and self._dice.random() >= self._workload.flake_rate
        self.history.events.append(
            Run(job, build.changes, build.running.pop(job), self.now, "passed" if passed else "failed")
        )
        build.on_result(job, passed)
