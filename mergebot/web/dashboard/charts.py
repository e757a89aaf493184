"""A repository's waits and runner time, day by day, and as bar charts in minutes.

A wait runs from when a change was last queued. Runner time is that of the checks on builds, so it leaves out those on
pull requests' heads and the gate's builds.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlmodel import Session, col, select

from mergebot.planning.lifecycles import EntryState
from mergebot.planning.model import DAY
from mergebot.store.tables import BuildRow, EntryRow, QueueRow


@dataclass
class Day:
    """From midnight UTC. All times are in seconds."""

    start: float
    waits: list[float] = field(default_factory=list)  # of each change that landed
    spent: float = 0.0
    full: float = 0.0  # what one run of every job would have taken, for each change that landed

    @property
    def saved(self) -> float:
        return self.full - self.spent


def by_day(session: Session, repository: int, *, days: int, now: float) -> list[Day]:
    """A day's figures come from that day's builds and landings alone, so every period shows the same."""
    first = (now // DAY - days + 1) * DAY
    found = [Day(first + index * DAY) for index in range(days)]

    def day(at: float) -> Day:
        return found[min(int((at - first) // DAY), days - 1)]

    queues = select(QueueRow.id).where(QueueRow.repository == repository)
    builds = select(BuildRow.created_at, BuildRow.seconds).where(col(BuildRow.queue).in_(queues))
    for at, seconds in session.exec(builds.where(BuildRow.created_at >= first)):
        day(at).spent += seconds
    landed = select(EntryRow.queued_at, EntryRow.ended_at, EntryRow.full_seconds).where(
        col(EntryRow.queue).in_(queues), EntryRow.state == EntryState.LANDED, col(EntryRow.ended_at) >= first
    )
    for queued_at, ended_at, full_seconds in session.exec(landed):
        ended = ended_at or now
        day(ended).waits.append(max(0.0, ended - (queued_at or ended)))
        day(ended).full += full_seconds or 0.0
    return found


@dataclass(frozen=True)
class Bar:
    day: float
    lower: float
    upper: float  # measured from zero, like `lower`
    figures: tuple[float, float]

    @property
    def loss(self) -> float:
        """It is drawn below zero."""
        return max(0.0, -self.figures[1])


@dataclass(frozen=True)
class Chart:
    bars: list[Bar]

    @property
    def top(self) -> float:
        """A round number that halves well, and that no bar exceeds."""
        highest = max(0.1, *(bar.upper for bar in self.bars))
        unit = 10.0 ** math.floor(math.log10(highest))
        return next(unit * step for step in (1, 2, 3, 4, 6, 8, 10, 20) if unit * step >= highest)

    @property
    def marks(self) -> list[float]:
        """The heights of the grid's lines, from the lowest. They go below zero as far as a loss does."""
        half = self.top / 2
        return [half * step for step in range(-math.ceil(max(bar.loss for bar in self.bars) / half), 3)]


@dataclass(frozen=True)
class Totals:
    """In seconds."""

    landed: int
    median: float
    slow: float
    spent: float
    saved: float


def totals(days: Sequence[Day]) -> Totals:
    waits = [wait for day in days for wait in day.waits]
    spent, saved = sum(day.spent for day in days), sum(day.saved for day in days)
    return Totals(len(waits), _median(waits), _slow(waits), spent, saved)


def of_waits(days: Sequence[Day]) -> Chart:
    figures = [(day.start, _median(day.waits) / 60, _slow(day.waits) / 60) for day in days]
    return Chart([Bar(start, median, slow, (median, slow)) for start, median, slow in figures])


def of_ci(days: Sequence[Day]) -> Chart:
    figures = [(day.start, day.spent / 60, day.saved / 60) for day in days]
    return Chart([Bar(start, spent, spent + max(0.0, saved), (spent, saved)) for start, spent, saved in figures])


def _median(waits: Sequence[float]) -> float:
    return statistics.median(waits) if waits else 0.0


def _slow(waits: Sequence[float]) -> float:
    """The 95th percentile: the shortest wait that 95% do not exceed."""
    return sorted(waits)[math.ceil(len(waits) * 95 / 100) - 1] if waits else 0.0
