"""Handing out the free runners. What does not fit waits here, where it can still be reordered or batched."""

import math
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass

from mergebot.planning.model import Change, Job
from mergebot.planning.scheduler.fleet import Costs, Fleet
from mergebot.planning.scheduler.line import Candidate

LEAST_CHANCE = 0.2  # that a build is of any use; below it, even an idle runner is not spent
_SHARE = 8  # runners are handed out once one in this many is free, so that builds do not dribble out
_NO_SLACK = 60.0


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
