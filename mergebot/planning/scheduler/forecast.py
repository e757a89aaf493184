"""When each candidate should land, and what a runner's time is worth."""

from collections.abc import Sequence

from mergebot.planning.scheduler.fleet import Costs, Fleet
from mergebot.planning.scheduler.line import Candidate

# Runner time spent on one change is taken from others: always a little, as more changes are on their way, and
# more for each change that is waiting for runners now. The weight was chosen by replays.
_DELAYED = 0.2
_LEAST_PRICE = 0.01  # even idle runners cost money: a hundred minutes of one are worth a minute of waiting


class Forecast:
    def __init__(self, fleet: Fleet, costs: Costs, candidates: Sequence[Candidate]) -> None:
        self.fleet, self.costs = fleet, costs
        wanted, short = 0.0, 0
        for candidate in candidates:
            wanted += costs.runners_for(candidate.unstarted)
            short += bool(candidate.unstarted) and wanted > fleet.free
        self.short_of_runners = short > 0
        self.price = (
            _LEAST_PRICE + _DELAYED * (1 + short) / fleet.size
        )  # seconds of waiting, for a second of one runner

    def update(self, candidates: Sequence[Candidate]) -> None:
        """Set each candidate's `lands_in` and `chance`."""
        work = 0.0
        for index, candidate in enumerate(candidates):
            work += candidate.work
            candidate.lands_in = self.ready_in(candidate, work)
            blame, sound = 0.0, 1.0
            ahead = {change.number for change in candidate.ahead}
            for earlier in candidates[:index]:
                if not candidate.jobs.isdisjoint(earlier.jobs):
                    candidate.lands_in = max(candidate.lands_in, earlier.lands_in)
                if earlier.changes[0].number in ahead:
                    blame += earlier.blame
                    sound *= (1 - earlier.risk) / (1 - earlier.blame) if earlier.blame < 1 else 0
            candidate.chance = sound * max(0.0, 1 - blame)

    def ready_in(self, candidate: Candidate, work: float) -> float:
        """When its own jobs end, if the runners have this much work to do, its own included."""
        if not candidate.unstarted:
            return candidate.runs_for
        return max(candidate.runs_for, self.costs.longest(candidate.unstarted), self.fleet.time_for(work))
