"""A clock that jumps would end every timeout, bound and freeze at once. So a jump is hidden until it has stood."""

import logging
import threading
import time
from collections.abc import Callable

from mergebot.store import Database, outages, times

log = logging.getLogger(__name__)

SLACK = 60.0
"""Time by which the machine's clock may jump. After a larger jump the bot logs an error, and keeps the old time."""
_JUMP_STANDS_AFTER = 60.0
"""Time after which such a jump is taken to stand. The new time then applies, and the jump counts as an outage."""
_LONG_STOP = 5 * 60.0
"""Time for which the bot may be stopped. A longer stop counts as an outage, so no build times out for it."""


class SteadyClock:
    """Shows what `source` does. When that jumps, it carries the old time forward until `settle` accepts the new."""

    def __init__(
        self, source: Callable[[], float], database: Database, holder: str, steady: Callable[[], float] = time.monotonic
    ) -> None:
        self._source, self._database, self._holder, self._steady = source, database, holder, steady
        self._reading, self._settling = threading.Lock(), threading.Lock()
        self._offset, self._begun = source() - steady(), False
        self._jumped_at: float | None = None

    def __call__(self) -> float:
        return self._read()[0]

    def _read(self) -> tuple[float, float]:
        """The time, and how far the source has jumped from it, or 0."""
        with self._reading:
            shown, steady = self._source(), self._steady()
            if abs(jump := shown - steady - self._offset) > SLACK:
                return steady + self._offset, jump
            self._offset = shown - steady
            return shown, 0.0

    def settle(self) -> bool:
        """Returns whether work may start, which it may not while either time could be the right one."""
        with self._settling:
            now, jump = self._read()
            if not self._begun and 0 < times.advance(self._database, now) < now - _LONG_STOP:
                self._leap_to(now)  # a long stop cannot be told from a jump
            self._begun = True
            if jump:
                if self._jumped_at is None:
                    self._jumped_at = self._steady()
                    log.error("the clock has jumped by %+.0f seconds, so work waits for up to a minute", jump)
                if self._steady() < self._jumped_at + _JUMP_STANDS_AFTER:
                    return False
                self._accept(now, jump)
            self._jumped_at = None
            return True

    def _accept(self, now: float, jump: float) -> None:
        times.fence_off(self._database, self._holder)
        times.advance(self._database, now)  # after a jump back, this has the bot set its stored times back
        if jump > 0:
            self._leap_to(now + jump)
        with self._reading:
            self._offset += jump

    def _leap_to(self, now: float) -> None:
        """The time that was skipped counts against no build, and ends no wait for a request in flight."""
        outages.note(self._database, now, now)
        times.restart_bounds(self._database, now)
