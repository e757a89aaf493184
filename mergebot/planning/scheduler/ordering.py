"""Improving the line, by moving changes and by batching them, where that makes the total wait shorter.

Passing a change means that both run their shared jobs again. That costs runner time, but no waiting at all if the
other has a slower job still to finish.

In a batch, changes ride with one behind them, whose jobs then prove them all. A rider saves the runs of its own tree,
and pays by waiting for its carrier. A batch never holds more than half the blame for a failure, so one that fails is
halved around its suspects.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass
from itertools import accumulate

from mergebot.planning.model import Change
from mergebot.planning.scheduler.line import Surveys
from mergebot.planning.scheduler.runners import Forecast
from mergebot.planning.scheduler.steps import Candidate

_LEAST_GAIN = 30.0  # seconds; estimates are rough, and an order that keeps changing wastes builds
_MOST_MOVES = 8  # in one schedule; later schedules make the rest
_LONGEST_MOVE = 50
_MOST_BLAME = 0.5
_LEAST_SAVED = 0.25  # of the members' work
_LOOK_BACK = 6  # batches; those further ahead seldom land later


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


@dataclass(frozen=True, slots=True)
class _Division:
    """The best way found to divide the front of the line. It ends with a span, whose `members` form one batch."""

    before: "_Division | None" = None
    span: Sequence[Candidate] = ()
    members: Sequence[Candidate] = ()
    jobs: Set[str] = frozenset()
    lands_in: float = 0.0
    work: float = 0.0  # these two include all that comes before
    cost: float = 0.0

    def blocks(self, jobs: Set[str]) -> float:
        """For how long it keeps these jobs' candidate from landing."""
        longest, part = 0.0, self
        for _ in range(_LOOK_BACK):
            if part.lands_in > longest and not part.jobs.isdisjoint(jobs):
                longest = part.lands_in
            if part.before is None:
                break
            part = part.before
        return longest


class Batcher:
    def __init__(self, surveys: Surveys, forecast: Forecast, most: int, overdue: Callable[[Change], bool]) -> None:
        self._surveys, self._forecast, self._most, self._overdue = surveys, forecast, most, overdue

    def batch(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """The cheapest division of the line into batches, by dynamic programming."""
        if self._most == 1 or not any(map(_may_lead, candidates[:-1])):
            return list(candidates)
        best = [_Division()]
        for end in range(len(candidates)):
            best.append(min(self._endings(candidates, end, best), key=lambda division: division.cost))
        line: list[Candidate] = []
        part = best[-1]
        while part.before is not None:
            line[:0] = self._regroup(part.span, part.members)
            part = part.before
        return line

    def _endings(self, candidates: Sequence[Candidate], end: int, best: Sequence[_Division]) -> Iterator[_Division]:
        """Each way to end a division with this candidate: alone, or carrying more and more of those ahead."""
        forecast, costs, carrier = self._forecast, self._forecast.costs, candidates[end]
        lands_in, work = self._alone(carrier, best[end]), best[end].work + carrier.work
        cost = best[end].cost + lands_in + forecast.price * carrier.work
        yield _Division(best[end], [carrier], [carrier], carrier.jobs, lands_in, work, cost)
        if carrier.changes[0].alone or (carrier.unstarted and not forecast.short_of_runners):
            return
        beneath = {change.number for change in carrier.ahead}
        members, jobs, to_run, runs_for = [carrier], carrier.jobs, set(carrier.unstarted), carrier.runs_for
        for start in range(end - 1, max(-1, end - 2 * self._most), -1):
            rider = candidates[start]
            if rider.changes[0].number not in beneath:
                continue
            if rider.changes[0].alone:
                return
            members = [rider, *members]
            if len(members) > self._most or sum(one.blame for one in members) > _MOST_BLAME:
                return
            if not jobs.issuperset(rider.jobs):
                to_run |= rider.unstarted.keys() - jobs
                runs_for = max(runs_for, min(rider.runs_for, costs.longest(rider.lacks.keys() - jobs)))
                jobs |= rider.jobs
            if _may_lead(rider):
                yield from self._batched(best[start], candidates[start : end + 1], members, jobs, to_run, runs_for)

    def _alone(self, candidate: Candidate, before: _Division) -> float:
        return max(self._forecast.ready_in(candidate, before.work + candidate.work), before.blocks(candidate.jobs))

    def _batched(
        self,
        before: _Division,
        span: Sequence[Candidate],
        members: Sequence[Candidate],
        jobs: Set[str],
        to_run: Set[str],
        runs_for: float,
    ) -> Iterator[_Division]:
        forecast = self._forecast
        work = forecast.costs.work_of(to_run)
        if work > (1 - _LEAST_SAVED) * sum(one.work for one in members):
            return
        lands_in = max(runs_for, before.blocks(jobs))
        if to_run:
            lands_in = max(lands_in, forecast.costs.longest(to_run), forecast.fleet.time_for(before.work + work))
        # A broken member costs each one ahead of it the time until the failure shows, and then a run of its own.
        wait = lands_in * (len(members) + sum(place * one.risk for place, one in enumerate(members)))
        for candidate in span:
            held = not candidate.jobs.isdisjoint(jobs)
            if (
                held
                and lands_in > candidate.lands_in + 1
                and not self._may_delay(candidate.changes[0], members[-1].changes[0])
            ):
                return
            if candidate not in members:
                wait += max(self._alone(candidate, before), lands_in if held else 0.0)
                work += candidate.work
        cost = before.cost + wait + forecast.price * work
        yield _Division(before, span, members, jobs, lands_in, before.work + work, cost)

    def _may_delay(self, change: Change, carrier: Change) -> bool:
        return self._forecast.short_of_runners and change.priority <= carrier.priority and not self._overdue(change)

    def _regroup(self, span: Sequence[Candidate], members: Sequence[Candidate]) -> Sequence[Candidate]:
        """The span with its members as one candidate. The others do not overlap the carrier, so they go either side."""
        if len(members) == 1:
            return span
        changes = tuple(candidate.changes[0] for candidate in members)
        numbers = {change.number for change in changes}
        joined = self._surveys.candidate(changes, tuple(one for one in members[-1].ahead if one.number not in numbers))
        if joined is None or joined.setback:
            return span
        others = [candidate for candidate in span if candidate not in members]
        after = [candidate for candidate in others if any(change.number in numbers for change in candidate.ahead)]
        return [*(candidate for candidate in others if candidate not in after), joined, *after]


def _may_lead(candidate: Candidate) -> bool:
    """A change whose first runs are all under way lands on those, so that its own tree is proven."""
    return bool(candidate.unstarted or (candidate.blame and candidate.lacks))
