"""Handing out the free runners. What does not fit waits here, where it can still be reordered or batched."""

import math
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass

from mergebot.planning.model import Change, Job
from mergebot.planning.scheduler.fleet import Costs, Fleet
from mergebot.planning.scheduler.line import Stop

LEAST_CHANCE = 0.2  # that a build is of any use; below it, even an idle runner is not spent
_SHARE = 8  # runners are handed out once one in this many is free, so that builds do not dribble out
_NO_SLACK = 60.0


@dataclass(frozen=True, slots=True)
class Request:
    """Jobs of one stop that start together."""

    stop: Stop
    jobs: tuple[str, ...]
    slack: float  # how long they can wait without delaying the stop


def hold_back_the_perishable(stops: Iterable[Stop], jobs: Mapping[str, Job], costs: Costs, now: float) -> float | None:
    """Leave out each job whose pass would expire before its stop can land. Returns when the first is due."""
    shortest, due = min((job.expires for job in jobs.values()), default=0.0), []
    for stop in (stop for stop in stops if stop.lands_in > shortest / 2):
        for job in stop.unstarted.keys() & jobs.keys():
            if (early := stop.lands_in - costs.seconds[job] - jobs[job].expires / 2) > 1:
                del stop.unstarted[job]
                due.append(now + early)
    return min(due, default=None)


def requests(stops: Iterable[Stop], costs: Costs, suspected: Set[str], *, divisible: bool) -> list[Request]:
    """CI that ignores the plan runs everything on each build, so there a stop's jobs are asked for all at once."""
    found = []
    for stop in stops:
        if stop.unstarted and stop.chance >= LEAST_CHANCE:
            for jobs in [(job,) for job in stop.unstarted] if divisible else [tuple(stop.unstarted)]:
                settles_blame = stop.blame > 0 and not suspected.isdisjoint(jobs)
                found.append(Request(stop, jobs, 0.0 if settles_blame else stop.lands_in - costs.longest(jobs)))
    return found


def admit(
    wanted: list[Request], fleet: Fleet, costs: Costs, overdue: Callable[[Change], bool]
) -> dict[Stop, list[str]]:
    """The jobs to start now. Nobody passes a request that does not fit, or a wide one would never start."""

    def rank(position: int, stop: Stop) -> tuple[int, float]:
        priority = max((change.priority for change in stop.changes), default=0)
        return -priority, position if not stop.changes or any(map(overdue, stop.changes)) else math.inf

    ranks = {stop: rank(position, stop) for position, stop in enumerate(dict.fromkeys(one.stop for one in wanted))}
    wanted = sorted(wanted, key=lambda request: (ranks[request.stop], request.slack))
    admitted: dict[Stop, list[str]] = {}
    free, everything = fleet.free, True
    for request in wanted:
        runners = costs.runners_for(request.jobs)
        if runners > free + 1e-6 and free < fleet.size:
            everything = False
            break
        admitted.setdefault(request.stop, []).extend(request.jobs)
        free -= runners
    if everything or fleet.free >= fleet.size / _SHARE:
        return admitted
    pressed = {request.stop for request in wanted if request.slack < _NO_SLACK}
    return {stop: jobs for stop, jobs in admitted.items() if stop in pressed or len(jobs) == len(stop.unstarted)}
