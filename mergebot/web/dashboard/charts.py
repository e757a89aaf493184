"""A repository's waits and runner time, day by day, and as bar charts in minutes."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlmodel import Session, col, select

from mergebot.planning.lifecycles import EntryState
from mergebot.planning.model import DAY
from mergebot.store.tables import BuildRow, EntryRow, QueueRow

_LONGEST_WAIT = 7 * DAY  # how long before the first day a landed change's builds are looked for


@dataclass
class Day:
    """From midnight UTC. All times are in seconds."""

    start: float
    waits: list[float] = field(default_factory=list)  # of each change that landed
    spent: float = 0.0
    saved: float = 0.0  # below zero if its changes' builds took more than one run of every job


def history(session: Session, repository: int, *, days: int, now: float) -> list[Day]:
    first = (now // DAY - days + 1) * DAY
    found = [Day(first + index * DAY) for index in range(days)]

    def day(at: float) -> Day:
        return found[min(int((at - first) // DAY), days - 1)]

    queues = select(QueueRow.id).where(QueueRow.repository == repository)
    builds = select(BuildRow.created_at, BuildRow.changes, BuildRow.seconds).where(col(BuildRow.queue).in_(queues))
    own: dict[int, float] = defaultdict(float)
    for at, changes, seconds in session.exec(builds.where(BuildRow.created_at >= first - _LONGEST_WAIT)):
        own[changes[-1] if changes else 0] += seconds
        if at >= first:
            day(at).spent += seconds
    landed = select(EntryRow.number, EntryRow.queued_at, EntryRow.ended_at, EntryRow.full_seconds).where(
        col(EntryRow.queue).in_(queues), EntryRow.state == EntryState.LANDED, col(EntryRow.ended_at) >= first
    )
    for number, queued_at, ended_at, full_seconds in session.exec(landed):
        ended = ended_at or now
        day(ended).waits.append(max(0.0, ended - (queued_at or ended)))
        if full_seconds is not None:
            day(ended).saved += full_seconds - own[number]
    return found


@dataclass(frozen=True)
class Bar:
    day: float
    lower: float
    upper: float  # measured from zero, like `lower`
    figures: tuple[float, float]


@dataclass(frozen=True)
class Chart:
    bars: list[Bar]

    @property
    def top(self) -> float:
        """A round number that halves well, and that no bar exceeds."""
        highest = max(0.1, *(bar.upper for bar in self.bars))
        unit = 10.0 ** math.floor(math.log10(highest))
        return next(unit * step for step in (1, 2, 3, 4, 6, 8, 10, 20) if unit * step >= highest)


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
    return Totals(len(waits), _percentile(waits, 50), _percentile(waits, 95), spent, saved)


def of_waits(days: Sequence[Day]) -> Chart:
    figures = [(day.start, _percentile(day.waits, 50) / 60, _percentile(day.waits, 95) / 60) for day in days]
    return Chart([Bar(start, median, slow, (median, slow)) for start, median, slow in figures])


def of_ci(days: Sequence[Day]) -> Chart:
    figures = [(day.start, day.spent / 60, day.saved / 60) for day in days]
    return Chart([Bar(start, spent, spent + max(0.0, saved), (spent, saved)) for start, spent, saved in figures])


def _percentile(values: Sequence[float], percent: int) -> float:
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1] if values else 0.0
