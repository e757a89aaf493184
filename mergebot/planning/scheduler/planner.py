"""One schedule: put the changes in line, improve the line, and say what follows from it."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from mergebot.planning.model import Change, Conflict
from mergebot.planning.reasons import Ejection
from mergebot.planning.scheduler import ordering, runners
from mergebot.planning.scheduler.early import EarlyBuilds
from mergebot.planning.scheduler.line import Line, Surveys
from mergebot.planning.scheduler.ordering import Batcher, dependencies_first
from mergebot.planning.scheduler.places import Place, Standing, with_shared_jobs
from mergebot.planning.scheduler.runners import LEAST_CHANCE, Costs, Fleet, Forecast, Running
from mergebot.planning.scheduler.steps import Candidate, Eject, Land, RetireBuild, Schedule, Snapshot, StartBuild
from mergebot.planning.scheduler.trials import LEAST_BLAME, Inquiries, Trials
from mergebot.planning.scheduler.waste import Waste

_HORIZON = (50, 200)  # how many changes are planned, each at the cost of merges: `runners`, within these bounds
"""Changes that are planned: as many as `runners`, within these bounds. The rest wait in order of priority and
arrival."""
_STUCK = (Standing.BASE_FAILS, Standing.NO_RETRIES, Standing.CONFLICTS, Standing.HELD_UP)  # these take up none of it


def make_schedule(queue: Snapshot, *, now: float) -> Schedule:
    """Choose the next steps for one queue. Equal inputs give equal schedules."""
    return _Scheduler(queue, now).run()


class _Scheduler:
    def __init__(self, queue: Snapshot, now: float) -> None:
        self._queue, self._policy, self._now, self._schedule = queue, queue.policy, now, Schedule()
        self._costs = Costs(queue.experience, queue.policy.runners)
        self._running = [Running(build, self._costs, now) for build in queue.builds if build.open]
        self._surveys = Surveys(queue, self._costs, self._running, now)
        self._trials = Trials(queue, self._surveys, now)
        self._waste = Waste(queue, self._costs)

    def run(self) -> Schedule:
        if pardons := self._trials.pardons():
            places = [place for place in self._queue.places if place.number not in {one.number for one in pardons}]
            return Schedule(pardon=pardons, places=places)
        order, newcomers, far_back = self._starting_order()
        line, forecast = self._line(order, unbatched=newcomers)
        moved = ordering.improve(line.candidates, forecast, self._overdue)
        order = _with_others_in_place(line.candidates, order)
        if moved or (newcomers and self._policy.batch > 1):
            line, forecast = self._line(order)
            order = _with_others_in_place(line.candidates, order)
        self._schedule.land = [
            Land(candidate.changes) for candidate in line.candidates if not candidate.lacks and not candidate.ahead
        ]
        line.suspects = [suspect for suspect in line.suspects if not self._is_ejected(suspect)]
        self._build(line)
        self._wake(self._trials.wake_at)
        jobs = {change.number: self._surveys.own(change) for change in order}
        self._schedule.places = with_shared_jobs(
            _places(line, order, far_back, self._overdue, self._waste, self._now), jobs
        )
        if far_back and (self._schedule.eject or _stuck(self._schedule.places) - _stuck(self._queue.places)):
            self._wake(self._now)  # there is room for more of the queue
        return self._schedule

    def _overdue(self, change: Change) -> bool:
        return self._now - change.queued_at >= self._policy.patience

    def _starting_order(self) -> tuple[list[Change], set[int], list[Change]]:
        """The last schedule's order with the newcomers behind it; which those are; and the rest of a long queue."""
        queue = self._queue
        waiting = {change.number: change for change in queue.changes}
        placed = [waiting.pop(number) for number in self._last_order(waiting)]
        horizon = min(max(self._policy.runners, _HORIZON[0]), _HORIZON[1])
        nearest = dependencies_first(sorted([*placed, *waiting.values()], key=lambda change: -change.priority))
        stuck = _stuck(queue.places)
        far_back = [change for change in nearest if change.number not in stuck][horizon:]
        beyond = {change.number for change in far_back}
        near = [change for change in nearest if change.number not in beyond and not self._eject_for_conflict(change)]

        def rank(change: Change) -> tuple[int, float]:
            if change.number not in waiting or self._overdue(change):
                return -change.priority, 0.0
            jobs = self._surveys.own(change)
            return -change.priority, self._costs.longest(jobs) + self._costs.work_of(jobs) / self._policy.runners

        return dependencies_first(sorted(near, key=rank)), waiting.keys() & {change.number for change in near}, far_back

    def _last_order(self, queued: Mapping[int, Change]) -> list[int]:
        """Those behind a change that was set aside have gone on without it, so it has to earn its place again.

        If it is overdue, it gives way only to overdue changes that have been built meanwhile.
        """
        order: list[int] = []
        back: list[int] = []
        end_of_the_built = 0
        for place in self._queue.places:
            change = queued.get(place.number)
            if change is None or place.standing is Standing.FAR_BACK:
                continue
            if not self._comes_back(change, place):
                order.append(change.number)
                if back and place.standing in (Standing.BUILDING, Standing.PROVEN) and self._overdue(change):
                    end_of_the_built = len(order)
            elif self._overdue(change):
                back.append(change.number)
                end_of_the_built = len(order)
        return [*order[:end_of_the_built], *back, *order[end_of_the_built:]]

    def _comes_back(self, change: Change, place: Place) -> bool:
        if place.standing is Standing.NO_RETRIES:
            return self._surveys.budget.allows(change.author)
        blame = self._surveys.suspicion.blame[change.number]
        return place.standing is Standing.SUSPECT and sum(blame.values()) < LEAST_BLAME

    def _line(self, order: Sequence[Change], unbatched: Iterable[int] = ()) -> tuple[Line, Forecast]:
        line, unbatched = self._surveys.line(order), set(unbatched)
        forecast = Forecast(self._fleet([*line.candidates, *line.suspects]), self._costs, line.candidates)
        forecast.update(line.candidates)
        end = next(
            (at for at, candidate in enumerate(line.candidates) if candidate.changes[0].number in unbatched),
            len(line.candidates),
        )
        batched = Batcher(self._surveys, forecast, self._policy.batch, self._overdue).batch(line.candidates[:end])
        if len(batched) < end:
            line.candidates[:end] = batched
            forecast.update(line.candidates)
        return line, forecast

    def _fleet(self, candidates: Iterable[Candidate]) -> Fleet:
        """The runners, once the builds that these candidates have no use for are retired."""
        wanted = {digest for candidate in candidates for digest in candidate.lacks.values()}
        return Fleet(self._policy.runners, [one for one in self._running if not wanted.isdisjoint(one.left)])

    def _eject_for_conflict(self, change: Change) -> bool:
        conflict = self._queue.preview((change,))
        if change.after or not isinstance(conflict, Conflict):  # what lands before it may settle the conflict
            return False
        reason = Ejection.CONFLICTS(paths=conflict.paths) if conflict.paths else Ejection.UNRELATED()
        self._schedule.eject.append(Eject(change, reason))
        return True

    def _is_ejected(self, suspect: Candidate) -> bool:
        if ejection := self._trials.hear(suspect):
            self._schedule.eject.append(ejection)
        elif suspect.out_of_retries:
            self._wake(self._surveys.budget.refills_at)
        return ejection is not None

    def _build(self, line: Line) -> None:
        candidates = [*line.suspects, *line.candidates]
        inquiries = Inquiries(self._queue, candidates, self._surveys, self._costs)
        troubled = self._surveys.suspicion.troubled
        needed = inquiries.running.union(self._trials.running, *(candidate.needs.values() for candidate in candidates))
        # One that has ended stays while it is needed, as its checks may be run again.
        others = [one for one in self._running if needed.isdisjoint(one.left or one.build.plan.values())]
        fleet = Fleet(self._policy.runners, [one for one in self._running if not needed.isdisjoint(one.left)])
        candidates = [Candidate.of_the_base(self._trials.wanted), *inquiries.wanted, *candidates]
        for one in (candidate for candidate in candidates if candidate.can_wait):
            if not self._surveys.may_start(one.changes, one.unstarted, can_wait=True):
                one.deferred = True
                self._wake(self._surveys.budget.refills_at)
        self._waste.defer(line.candidates)
        candidates = [candidate for candidate in candidates if not candidate.out_of_retries and not candidate.deferred]
        self._wake(runners.hold_back_the_perishable(candidates, self._queue.base.jobs, self._costs, self._now))
        wanted = runners.requests(candidates, self._costs, troubled, divisible=self._queue.experience.reads_plan)
        for candidate, jobs in runners.admit(wanted, fleet, self._costs, self._overdue).items():
            self._start(candidate, jobs)
        spare = fleet.free - sum(self._costs.runners_for(start.jobs) for start in self._schedule.start)
        kept, early = EarlyBuilds(self._queue, line.candidates, self._surveys, self._costs).plan(
            others, spare, may_start=not any(request.candidate.unstarted for request in wanted)
        )
        self._schedule.start += early
        self._schedule.retire = [
            RetireBuild(one.build.serial, not troubled.isdisjoint(one.build.results))
            for one in others
            if one.build.serial not in kept
        ]

    def _start(self, candidate: Candidate, jobs: Iterable[str]) -> None:
        started = {digest for start in self._schedule.start for digest in start.jobs.values()}
        fresh = {job: digest for job in jobs if (digest := candidate.unstarted.pop(job)) not in started}
        retry = (
            bool(fresh and candidate.changes)
            and not candidate.base_fails
            and self._surveys.is_retry(candidate.changes, fresh)
        )
        allowed = not retry or self._surveys.budget.allows(candidate.changes[-1].author, can_wait=candidate.can_wait)
        if not allowed and (candidate.can_wait or len(candidate.changes) == 1):
            self._wake(self._now + 1)  # this very schedule has spent the last. The next will give its runners to others
        elif fresh:
            self._schedule.start.append(StartBuild(candidate.tree, fresh, retry))
            if retry:
                self._surveys.budget.spend(candidate.changes[-1].author)

    def _wake(self, at: float | None) -> None:
        self._schedule.wake_at = min((one for one in (at, self._schedule.wake_at) if one is not None), default=None)


def _stuck(places: Sequence[Place]) -> set[int]:
    return {place.number for place in places if place.standing in _STUCK}


def _with_others_in_place(candidates: Sequence[Candidate], order: Sequence[Change]) -> list[Change]:
    """The candidates' order. A change that is out of line stays behind all those that it was behind."""
    in_line = [change for candidate in candidates for change in candidate.changes]
    if len(in_line) == len(order):
        return in_line
    ranks: dict[int, float] = {change.number: rank for rank, change in enumerate(in_line)}
    furthest = -1.0
    for change in order:
        furthest = max(furthest, ranks.setdefault(change.number, furthest + 0.5) // 1)
    return sorted(order, key=lambda change: ranks[change.number])


def _places(
    line: Line,
    order: Sequence[Change],
    far_back: Sequence[Change],
    overdue: Callable[[Change], bool],
    waste: Waste,
    now: float,
) -> list[Place]:
    found = {change.number: Place(change.number, Standing.CONFLICTS) for change in line.conflicting}
    found |= {change.number: Place(change.number, Standing.HELD_UP) for change in line.held_up}
    for suspect in line.suspects:
        [change] = suspect.changes
        standing, behind = _standing_aside(suspect), _numbers(suspect.ahead)
        found[change.number] = Place(
            change.number,
            standing,
            behind=behind,
            base_fails=suspect.base_fails,
            spent=waste.spent[change.number],
            counted=waste.counted[change.number],
        )
    for index, candidate in enumerate(line.candidates):
        overlapping = [later for later in line.candidates[index + 1 :] if not later.jobs.isdisjoint(candidate.jobs)]
        for change in candidate.changes:
            found[change.number] = Place(
                change.number,
                _standing(candidate),
                now + candidate.lands_in,
                behind=_numbers(candidate.ahead),
                batch=_numbers(one for one in candidate.changes if one is not change),
                passed=_numbers(
                    one for later in overlapping for one in later.changes if one.queued_at < change.queued_at
                ),
                urgent=change.priority > 0,
                overdue=overdue(change),
                spent=waste.spent[change.number],
                counted=waste.counted[change.number],
            )
    # The rest of a long queue is taken to move at the pace of its front.
    last = max((candidate.lands_in for candidate in line.candidates), default=0.0)
    return [found[change.number] for change in order if change.number in found] + [
        Place(change.number, Standing.FAR_BACK, now + last * (1 + count / max(1, len(order))))
        for count, change in enumerate(far_back, 1)
    ]


def _standing_aside(suspect: Candidate) -> Standing:
    if suspect.base_fails:
        return Standing.MAY_BE_THE_FIX if suspect.lacks else Standing.BASE_FAILS
    return Standing.NO_RETRIES if suspect.out_of_retries and not suspect.setback else Standing.SUSPECT


def _standing(candidate: Candidate) -> Standing:
    if not candidate.lacks:
        return Standing.PROVEN
    if not candidate.unstarted:
        return Standing.BUILDING
    if candidate.deferred:
        return Standing.DEFERRED
    return Standing.UNLIKELY if candidate.chance < LEAST_CHANCE else Standing.NO_RUNNERS


def _numbers(changes: Iterable[Change]) -> tuple[int, ...]:
    return tuple([change.number for change in changes])
