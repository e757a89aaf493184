"""Building a change while its own CI still runs, so that little is left to do once that has passed.

It is tested where it would join the line: on top of the queued changes that it overlaps. The queue is planned as if it
were not there, and takes back the runners of such a build as soon as it needs them.
"""

import math
from collections.abc import Sequence

from mergebot.planning.model import Change
from mergebot.planning.scheduler.line import Surveys
from mergebot.planning.scheduler.runners import Costs, Running
from mergebot.planning.scheduler.steps import Candidate, Early, Snapshot, StartBuild

_MOST = 10  # are looked at in one schedule, each at the cost of merges
_LEAST_CHANCE = 0.5  # that all beneath it lands


class EarlyBuilds:
    def __init__(self, queue: Snapshot, line: Sequence[Candidate], surveys: Surveys, costs: Costs) -> None:
        self._queue, self._line, self._surveys, self._costs = queue, line, surveys, costs
        self._early = sorted(queue.early, key=lambda one: -one.change.priority)[:_MOST]

    def plan(self, others: Sequence[Running], spare: float, *, may_start: bool) -> tuple[set[int], list[StartBuild]]:
        """Which of the builds that the queue has no use for to keep, and which to start, on `spare` runners."""
        kept: set[int] = set()
        if not others and not (may_start and spare > 0):
            return kept, []
        candidates = [candidate for early in self._early if (candidate := self._candidate(early))]
        needed = {digest for candidate in candidates for digest in candidate.needs.values()}
        for one in others:
            if not needed.isdisjoint(one.left or one.build.plan.values()) and sum(one.runners) <= max(0.0, spare):
                kept.add(one.build.serial)
                spare -= sum(one.runners)
        starts = []
        for candidate in candidates if may_start else ():
            runners = self._costs.runners_for(candidate.unstarted)
            if 0 < runners <= spare and candidate.chance >= _LEAST_CHANCE:
                starts.append(StartBuild(candidate.tree, candidate.unstarted))
                spare -= runners
        return kept, starts

    def _candidate(self, early: Early) -> Candidate | None:
        change, surveys = early.change, self._surveys
        own = surveys.own(change).keys()
        beneath = {
            one.number
            for candidate in self._line
            if not own.isdisjoint(candidate.jobs) or any(one.number in change.after for one in candidate.changes)
            for one in candidate.tree
        }
        if not beneath.issuperset(change.after) or not own.isdisjoint(surveys.base_health.failing):
            return None
        ahead = [candidate for candidate in self._line if candidate.changes[0].number in beneath]
        found = surveys.candidate((change,), tuple(one for candidate in ahead for one in candidate.changes))
        if found is None or found.setback:
            return None
        found.chance = math.prod(0 if candidate.deferred else 1 - candidate.risk for candidate in ahead)
        # Whichever is ready sooner will go beneath it, and move the jobs that they share.
        sooner = (other.change for other in self._early if self._ready_at(other) < self._ready_at(early))
        moot = {job for other in sooner for job in surveys.own(other)}
        wanted = {job: digest for job, digest in found.unstarted.items() if early.proves.get(job) != digest}
        found.unstarted = {} if self._would_retry(change) else {job: wanted[job] for job in wanted if job not in moot}
        return found

    def _ready_at(self, early: Early) -> float:
        return early.change.queued_at + self._costs.longest(self._surveys.own(early.change))

    def _would_retry(self, change: Change) -> bool:
        """Retries wait until it is queued, where they are counted and someone can be blamed."""
        return change.known_since is not None or any(
            build.troubles and change.number in build.changes and build.serial >= change.first_build
            for build in self._queue.builds
        )
