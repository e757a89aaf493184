"""A virtual clock, and what is due to happen on it."""

import heapq
import itertools
from collections.abc import Callable

_START = 2_000_000_000.0  # fixed, so that a seed gives the same commits on any day


class Timeline:
    def __init__(self) -> None:
        self.now = _START
        self._due: list[tuple[float, int, Callable[[], object]]] = []
        self._order = itertools.count()

    def clock(self) -> float:
        return self.now

    def after(self, seconds: float, action: Callable[[], object]) -> None:
        heapq.heappush(self._due, (self.now + seconds, next(self._order), action))

    @property
    def next_at(self) -> float | None:
        return self._due[0][0] if self._due else None

    def advance(self, to: float) -> None:
        self.now = max(self.now, to)
        while self._due and self._due[0][0] <= self.now:
            heapq.heappop(self._due)[2]()
