"""Which writes go wrong, and where the bot dies.

A late write takes 90 seconds, or a heavy-tailed time of up to two hours. Rate limits and revoked tokens come at
twice the fault rate for each episode. The bot crashes at a tenth of the rate, before and after each thing that it
records, and in a share of episodes, a quarter of the rate, at every step of every effect.
"""

import random
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from sqlalchemy import event
from sqlmodel import Session

from mergebot.github import Unavailable
from mergebot.github.http import Http
from mergebot.store.tables import EffectRow, TranscriptRow
from mergebot.testing.sandbox import Attempted, Fault, Injection, WebhookFault

BOT = "mergebot[bot]"
LONGEST_DELAY = 2 * 60 * 60.0
LONGEST_STALENESS = 10.0

_KINDS = {
    "merge API": r"PUT .*/merge(-async)?$",
    "comment": r"POST .*/comments$",
    "check run": r"POST .*/check-runs$",
    "check run edit": r"PATCH .*/check-runs/",
    "label": r".*/labels",
    "issue closing": r"PATCH .*/issues/\d+$",
    "cancel": r".*/cancel$",
    "re-run": r".*/rerun-failed-jobs$",
}


def kind_of(write: Attempted) -> str:
    if write.path.endswith("git-receive-pack"):
        commands = write.body.partition(b"PACK")[0]
        if b" refs/heads/main" in commands:
            return "push landing"
        if b" refs/notes/" in commands:
            return "notes"
        return "ref deletion" if b" " + b"0" * 40 + b" " in commands else "build"
    if write.method == "PATCH" and "/pulls/" in write.path and b'"base"' in write.body:
        return "retarget"
    return next(
        (kind for kind, pattern in _KINDS.items() if re.match(pattern, f"{write.method} {write.path}")), "other"
    )


class Mischief:
    def __init__(self, dice: random.Random, rate: float) -> None:
        self._dice, self.rate = dice, rate

    def write(self, write: Attempted) -> Injection | None:
        dice = self._dice
        if dice.random() >= self.rate:
            return None
        if write.actor != BOT:  # the webhook comes early, before the API shows what it tells of
            return Injection(Fault.STALE_READS, dice.uniform(1, LONGEST_STALENESS))
        lands = kind_of(write) in ("push landing", "merge API")
        fault = dice.choice([fault for fault in Fault if lands or fault is not Fault.PARTLY_DONE])
        seconds = dice.uniform(1, LONGEST_STALENESS)
        if fault is Fault.LATE:
            seconds = dice.choice([90.0, min(60 * dice.paretovariate(0.4), LONGEST_DELAY)])
        return Injection(fault, seconds, hang_up=dice.random() < 0.5)

    def webhook(self) -> WebhookFault | None:
        return self._dice.choice(list(WebhookFault)) if self._dice.random() < self.rate else None


class Killed(BaseException):
    """Like `kill -9`, it is caught by nothing in the bot."""


class Crashes:
    """Kills the bot just before or after it records something: by chance, or once at every step of every effect."""

    def __init__(self, dice: random.Random, rate: float, *, everywhere: bool) -> None:
        self._dice, self.rate, self.everywhere = dice, rate, everywhere
        self._visited: set[tuple[str, str, str]] = set()
        self.count = 0

    @contextmanager
    def armed(self) -> Iterator[None]:
        listeners = {"before_commit": self._before, "after_commit": self._after}
        for moment, listener in listeners.items():
            event.listen(Session, moment, listener)
        try:
            yield
        finally:
            for moment, listener in listeners.items():
                event.remove(Session, moment, listener)

    def _before(self, session: Session) -> None:
        rows = [*session.new, *session.dirty]
        session.info["records"] = any(isinstance(row, TranscriptRow) for row in rows)
        # Attempts are numbered in their keys. One crash for each step is enough, or nothing would ever end.
        session.info["steps"] = {
            (re.sub(r"land/\d+", "land", row.key), row.state) for row in rows if isinstance(row, EffectRow)
        }
        self._maybe_kill(session, "before")

    def _after(self, session: Session) -> None:
        self._maybe_kill(session, "after")

    def _maybe_kill(self, session: Session, moment: str) -> None:
        points = {(key, state, moment) for key, state in session.info["steps"]} - self._visited
        self._visited |= points
        if (self.everywhere and points) or (session.info["records"] and self._dice.random() < self.rate):
            self.count += 1
            raise Killed


@contextmanager
def blind_retries() -> Iterator[None]:
    """Make the client repeat a write whose answer was lost, as most do. The judge must see the harm."""
    send = Http.send

    def send_again(*args: Any) -> bytes:
        try:
            return send(*args)
        except Unavailable:
            return send(*args)

    with patch.object(Http, "send", send_again):
        yield
