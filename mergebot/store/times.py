"""Stored times that a clock wrote while it was ahead. Left alone, each would hold something up until it came true."""

from typing import Any

from sqlalchemy import ColumnElement, Engine, Update, true
from sqlmodel import SQLModel, col, delete, update

from mergebot.store import chores, outages
from mergebot.store.tables import (
    BuildRow,
    ChoreRow,
    EffectRow,
    EffectState,
    EntryRow,
    EvidenceRow,
    FlakeRow,
    HintRow,
    LandingRow,
    QueueRow,
    RetryRow,
    SightingRow,
    Topic,
    VerificationRow,
)
from webhooks import Delivery

_CLOCK = "clock"

# Each has either happened by now, or says when to look again, and looking early is harmless.
_NO_LATER_THAN_NOW: dict[type[SQLModel], tuple[str, ...]] = {
    QueueRow: ("not_before", "wake_at", "lease_until", "pushes_paid_at", "freeze_changes_at"),
    HintRow: ("due_at",),
    ChoreRow: ("at",),
    BuildRow: ("created_at", "started_at", "deadline"),
    VerificationRow: ("at", "due_at"),
    EntryRow: ("queued_at", "read_at", "unreadable_since", "ended_at"),
    EffectRow: ("sent_at",),
    SightingRow: ("at",),
    EvidenceRow: ("at",),
    FlakeRow: ("at",),
    RetryRow: ("at",),
    Delivery: ("received_at",),
}
_ONLY: dict[type[SQLModel], ColumnElement[bool]] = {HintRow: col(HintRow.topic) != Topic.BACKLOG}


def advance(database: Engine, now: float) -> float:
    """Note what the clock shows. Returns the latest that it had shown before, or 0."""
    with database.begin() as connection:
        if (latest := chores.marked(connection, _CLOCK)) < now:
            chores.mark(connection, _CLOCK, now)
    return latest


def fence_off(database: Engine, holder: str) -> None:
    """Have its passes record nothing more. Each would hold the times that it has read against the new one."""
    under_way = update(QueueRow).where(col(QueueRow.holder) == holder, col(QueueRow.lease_until) > 0)
    with database.begin() as connection:
        connection.execute(under_way.values(fence=QueueRow.fence + 1))


def restart_bounds(database: Engine, now: float) -> None:
    """After a leap ahead, a request with no answer may be as young as ever. So the wait for it begins again."""
    with database.begin() as connection:
        connection.execute(_as_if_sent(now).where(col(EffectRow.doubted) | (col(EffectRow.state) == EffectState.SENT)))


def _as_if_sent(now: float) -> Update:
    """Those that are watched, for as long from now as they were to be from their sending."""
    until = col(EffectRow.watch_until) - EffectRow.sent_at + now
    return update(EffectRow).where(col(EffectRow.watch_until) > 0).values(sent_at=now, watch_until=until)


def set_back(database: Engine, now: float) -> None:
    with database.begin() as connection:
        connection.execute(
            delete(ChoreRow).where(col(ChoreRow.name).startswith(outages.PREFIX), col(ChoreRow.at) > now)
        )
        in_order = now + (col(LandingRow.at) - now) / 1e7  # attempts are sorted by this time
        connection.execute(update(LandingRow).where(col(LandingRow.at) > now).values(at=in_order))
        connection.execute(_as_if_sent(now).where(col(EffectRow.sent_at) > now))
        for table, names in _NO_LATER_THAN_NOW.items():
            for name in names:
                column: Any = getattr(table, name)
                connection.execute(update(table).where(column > now, _ONLY.get(table, true())).values({name: now}))
