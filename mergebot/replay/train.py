"""The policies to compare with: a speculative train, and a serial queue, which is a train of depth one.

Changes keep their order. Each of the first `depth` is a car, tested on top of the cars ahead that have not failed.
Only affected jobs run, and by default a job gets one retry. A car is built afresh whenever what is under it changes.
"""

from collections import deque
from dataclasses import dataclass, field
from enum import StrEnum
from functools import partial

from mergebot.replay.ci import Ci, SimulatedBuild
from mergebot.replay.history import History
from mergebot.replay.workload import Arrival, Workload


class Retrying(StrEnum):
    NEVER = "never"
    EVERYTHING = "everything"  # the whole car, once
    THE_JOB = "the job"  # once for each job


def play_train(workload: Workload, seed: int, depth: int, retrying: Retrying = Retrying.THE_JOB) -> History:
    return _Train(Ci(workload, seed), depth, retrying).play(workload)


@dataclass
class _Car:
    change: Arrival
    under: tuple[int, ...] | None = None  # the queued changes that it is built on, once it is built
    build: SimulatedBuild | None = None
    awaited: set[str] = field(default_factory=set)
    retried: set[str] = field(default_factory=set)
    failed: bool = False


class _Train:
    def __init__(self, ci: Ci, depth: int, retrying: Retrying) -> None:
        self._ci, self._depth, self._retrying = ci, depth, retrying
        self._waiting: deque[Arrival] = deque()
        self._cars: list[_Car] = []

    def play(self, workload: Workload) -> History:
        for change in workload.changes:
            self._ci.at(change.queued_at, partial(self._waiting.append, change))
        return self._ci.run(self._decide)

    def _decide(self) -> None:
        self._couple()
        while self._cars and (self._cars[0].failed or not self._cars[0].awaited):
            self._depart(self._cars.pop(0))
            self._couple()

    def _couple(self) -> None:
        while self._waiting and len(self._cars) < self._depth:
            self._cars.append(_Car(self._waiting.popleft()))
        ahead: tuple[int, ...] = ()
        for car in self._cars:
            if car.under != ahead:
                self._build(car, ahead)
            if not car.failed:
                ahead += (car.change.number,)

    def _build(self, car: _Car, under: tuple[int, ...]) -> None:
        if car.build:
            self._ci.cancel(car.build)
        car.under, car.awaited, car.retried, car.failed = under, set(car.change.affects), set(), False
        car.build = build = SimulatedBuild(
            (*under, car.change.number), lambda job, passed: self._record(car, build, job, passed)
        )
        self._ci.history.builds += 1
        self._ci.start(build, car.awaited)

    def _record(self, car: _Car, build: SimulatedBuild, job: str, passed: bool) -> None:
        if passed:
            car.awaited.remove(job)
        elif job in car.retried or self._retrying is Retrying.NEVER:
            car.failed = True
            self._ci.cancel(build)
        elif self._retrying is Retrying.EVERYTHING:
            self._build(car, car.under or ())
            car.retried = set(car.change.affects)
        else:
            car.retried.add(job)
            self._ci.start(build, [job])

    def _depart(self, front: _Car) -> None:
        self._ci.depart((front.change.number,), landed=not front.failed)
        if not front.failed:
            for car in self._cars:
                car.under = car.under and car.under[1:]
