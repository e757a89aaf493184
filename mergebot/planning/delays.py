"""Which builds are overdue, and whom they hold up. This is for people to read, and decides nothing.

Say `unit` usually takes 8 minutes, and has run for 20 on the build of #4. That build is overdue. It holds up #4 and
all that are tested on top of #4, and nobody can say when they will land.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from mergebot.planning.ci.experience import Experience
from mergebot.planning.scheduler import Place, Standing
from mergebot.planning.text import listed

GRACE = 60.0
"""Time by which a job must be later than usual to be overdue. A smaller delay is not shown."""
_SLACK = 0.25
"""Share of its usual time by which a job must be late to be overdue. The dashboard then names the build."""


@dataclass(frozen=True)
class Run:
    """An open build."""

    commit: str
    changes: tuple[int, ...]  # none, if it is of the base alone
    pending: tuple[str, ...]
    started_at: float


@dataclass(frozen=True)
class Delay:
    run: Run
    number: int | None  # the change that it was built for
    jobs: tuple[str, ...]  # those that are late
    usual: float | None  # the seconds that the longest of them takes, if all have been timed
    holds: tuple[int, ...]  # in the queue's order

    @property
    def reason(self) -> str:
        whose = f"#{self.number}" if self.number else "the base"
        return f"It waits for {listed(self.jobs, 3)}, which is overdue on the build of {whose}."


def overdue(runs: Iterable[Run], line: Sequence[Place], experience: Experience, now: float) -> list[Delay]:
    """The front of the queue comes first. A build is left out if an earlier one holds up all that it does."""
    ranks = {place.number: rank for rank, place in enumerate(line)}
    found = []
    for run in runs:
        usual = {job: experience.of(job).seconds for job in run.pending}
        late = [job for job, seconds in usual.items() if now - run.started_at > seconds + max(GRACE, _SLACK * seconds)]
        number = next((one for one in reversed(run.changes) if one in ranks), None)
        if late and (number or not run.changes):
            longest = max(map(usual.__getitem__, late)) if experience.jobs.keys() >= set(late) else None
            holds = tuple(place.number for place in line if _waits_for(place, number))
            found.append(Delay(run, number, tuple(late), longest, holds))
    kept: list[Delay] = []
    held: set[int] = set()
    for delay in sorted(found, key=lambda delay: ranks.get(delay.number or 0, len(ranks))):
        if not held.issuperset(delay.holds):
            kept.append(delay)
            held.update(delay.holds)
    return kept


def _waits_for(place: Place, number: int | None) -> bool:
    if number is None:
        return place.standing in (Standing.SUSPECT, Standing.BASE_FAILS)
    return number in (place.number, *place.behind, *place.batch)
