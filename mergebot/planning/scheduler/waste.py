"""Speculation shrinks when it is wasted.

Each time that a change has been built in vain, it has to be twice as near the front to be built again, and what is on
top of it waits too. So whatever upsets the line, the builds that it wastes soon become few.
"""

from collections import defaultdict
from collections.abc import Sequence

from mergebot.planning.scheduler.runners import Costs
from mergebot.planning.scheduler.steps import Candidate, Snapshot

_SHALLOWEST = 2
"""Unproven changes or batches that a change may always be built on top of. With more beneath it, it may be put off."""
_DEEPEST = 64
"""Unproven changes or batches beneath a change, halved each time that its build is wasted. Once one has been, it is not
built on top of more than that."""


class Waste:
    """Carries on the count in each change's place. It goes by builds that exist, since a proposed one may not start."""

    def __init__(self, queue: Snapshot, costs: Costs) -> None:
        self._costs = costs
        self.spent = defaultdict(float, {place.number: place.spent for place in queue.places})
        self.counted = defaultdict(lambda: -1, {place.number: place.counted for place in queue.places})
        for build in queue.builds:
            if build.open and len(build.changes) > 1 and build.serial > self.counted[top := build.changes[-1]]:
                self.spent[top] += costs.work_of(build.plan)
                self.counted[top] = build.serial

    def defer(self, line: Sequence[Candidate]) -> None:
        works = [self._costs.work_of(candidate.needs) for candidate in line]
        usual = sum(works) / max(1, len(works))  # a small change is cheap to build again, and gets more rounds
        unproven: set[int] = set()
        deferred: set[int] = set()
        for candidate, work in zip(line, works, strict=True):
            number = candidate.changes[-1].number
            if candidate.unstarted:
                beneath, rounds = {change.number for change in candidate.ahead}, self.spent[number] / max(work, usual)
                too_deep = rounds >= 1 and len(beneath & unproven) > max(_SHALLOWEST, _DEEPEST * 0.5**rounds)
                if too_deep or not beneath.isdisjoint(deferred):
                    candidate.deferred = True
                    deferred.add(number)
            if candidate.lacks:
                unproven.add(number)
