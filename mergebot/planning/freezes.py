"""Freeze windows: when they hold, and when that next changes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta, tzinfo

_MOST_JOINED = 60  # windows that follow one another with no gap may do so for ever

Span = tuple[float, float]


@dataclass(frozen=True)
class Once:
    start: datetime  # on the zone's clocks, like every time here
    end: datetime

    def near(self, _today: datetime) -> Iterator[tuple[datetime, datetime]]:
        yield self.start, self.end


@dataclass(frozen=True)
class Weekly:
    days: frozenset[int]  # on which it starts; 0 is Monday
    start: timedelta  # since the midnight that begins such a day
    end: timedelta

    def near(self, today: datetime) -> Iterator[tuple[datetime, datetime]]:
        days = (today + timedelta(days=offset) for offset in range(-8, 9))
        return ((day + self.start, day + self.end) for day in days if day.weekday() in self.days)


@dataclass(frozen=True)
class Window:
    when: Once | Weekly
    zone: tzinfo
    reason: str = ""

    def spans(self, at: float) -> Iterator[Span]:
        """Where clocks go back, it starts at the first of two like times and ends at the second."""
        today = datetime.combine(datetime.fromtimestamp(at, self.zone).date(), time())
        for start, end in self.when.near(today):
            ends = (end.replace(tzinfo=self.zone, fold=fold).timestamp() for fold in (0, 1))
            yield start.replace(tzinfo=self.zone).timestamp(), max(ends)


@dataclass(frozen=True)
class Freeze:
    """Stored as JSON."""

    until: float
    local_until: str
    reason: str
    hotfix_label: str


def freeze_at(windows: Sequence[Window], now: float, hotfix_label: str) -> Freeze | None:
    """Windows that touch or overlap are one freeze."""
    chain: list[Window] = []
    until = now
    while len(chain) < _MOST_JOINED:
        holding = [(end, one) for one in windows for start, end in one.spans(until) if start <= until < end]
        if not holding:
            break
        until, window = max(holding, key=lambda each: each[0])
        chain.append(window)
    if not chain:
        return None
    local = f"{datetime.fromtimestamp(until, chain[-1].zone):%a %Y-%m-%d %H:%M} {chain[-1].zone}"
    return Freeze(until, local, next((one.reason for one in chain if one.reason), ""), hotfix_label)


def next_start(windows: Sequence[Window], now: float) -> float | None:
    return min((start for window in windows for start, _ in window.spans(now) if start > now), default=None)
