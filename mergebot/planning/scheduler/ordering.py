"""Moving a change ahead of others, where that makes the total wait shorter.

Passing a change means that both run their shared jobs again. That costs runner time, but no waiting at all if the
other has a slower job still to finish.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate

from mergebot.planning.model import Change
from mergebot.planning.scheduler.forecast import Forecast
from mergebot.planning.scheduler.line import Candidate

_LEAST_GAIN = 30.0  # seconds; estimates are rough, and an order that keeps changing wastes builds
_MOST_MOVES = 8  # in one schedule; later schedules make the rest
_LONGEST_MOVE = 50


def improve(candidates: list[Candidate], forecast: Forecast, overdue: Callable[[Change], bool]) -> bool:
    """Reorder the candidates in place. Returns whether any moved, and so whether their digests are out of date."""
    moves = 0
    for index in range(1, len(candidates)):
        candidate = candidates[index]
        quickest = min(forecast.costs.longest(candidate.jobs), forecast.ready_in(candidate, candidate.work))
        if len(candidate.changes) > 1 or candidate.lands_in < quickest + _LEAST_GAIN:
            continue
        place = _best_place(candidates[:index], candidate, forecast, overdue)
        if place < index:
            _move(candidates, index, place, forecast)
            moves += 1
            if moves == _MOST_MOVES:
                break
    return moves > 0


def _best_place(
    ahead: Sequence[Candidate], candidate: Candidate, forecast: Forecast, overdue: Callable[[Change], bool]
) -> int:
    costs, fleet, mover = forecast.costs, forecast.fleet, candidate.changes[0]
    work_before = [0.0, *accumulate(other.work for other in ahead)]
    blocked_for = [
        0.0,
        *accumulate((0.0 if candidate.jobs.isdisjoint(one.jobs) else one.lands_in for one in ahead), max),
    ]
    best, least = len(ahead), candidate.lands_in - _LEAST_GAIN
    to_run, harm, wasted = set(candidate.unstarted), 0.0, 0.0
    for place in range(len(ahead) - 1, max(-1, len(ahead) - 1 - _LONGEST_MOVE), -1):
        other = ahead[place]
        if any(one.priority > mover.priority or overdue(one) or one.number in mover.after for one in other.changes):
            break
        shared = candidate.jobs & other.jobs
        wasted += costs.work_of(shared - to_run) + costs.work_of(shared - other.unstarted.keys())
        to_run |= shared
        work = costs.work_of(to_run)
        ready_in = max(candidate.runs_for if len(to_run) < len(candidate.jobs) else 0.0, costs.longest(to_run))
        later = fleet.time_for(work_before[place + 1] + candidate.work + wasted) if shared or other.unstarted else 0.0
        harm += len(other.changes) * max(0.0, max(later, ready_in if shared else 0.0) - other.lands_in)
        lands_in = max(ready_in, blocked_for[place], fleet.time_for(work_before[place] + work) if to_run else 0.0)
        if (cost := lands_in + harm + forecast.price * wasted) < least:
            best, least = place, cost - _LEAST_GAIN / 10
    return best


def _move(candidates: list[Candidate], index: int, place: int, forecast: Forecast) -> None:
    candidate = candidates.pop(index)
    for other in candidates[place:index]:
        unknown = dict.fromkeys(candidate.jobs & other.jobs, "")
        for one in (candidate, other):
            one.unstarted |= unknown
            one.work = forecast.costs.work_of(one.unstarted)
    candidates.insert(place, candidate)
    forecast.update(candidates)


# Keeping each change behind those that it must land after.


def dependencies_first(order: Sequence[Change]) -> list[Change]:
    """The same order, except that a change drops back to just behind the last that it depends on."""
    unplaced = {change.number for change in order}
    placed: list[Change] = []
    held: dict[int, list[Change]] = defaultdict(list)
    todo = list(reversed(order))
    while todo:
        change = todo.pop()
        if (awaited := next((number for number in change.after if number in unplaced), None)) is not None:
            held[awaited].append(change)
        else:
            placed.append(change)
            unplaced.remove(change.number)
            todo += reversed(held.pop(change.number, []))
    return placed + [change for change in order if change.number in unplaced]  # those in or behind a cycle
