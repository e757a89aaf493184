"""A queue's history: what landed or left, and when it was paused, frozen or let go on."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from sqlalchemy import Select, case, exists, literal, null, select, union_all
from sqlmodel import Session, col, func

from mergebot.planning.lifecycles import EntryState
from mergebot.planning.orders import Kind
from mergebot.store.tables import EntryRow, OrderRow, OrderState, TranscriptRow

_WRITTEN_WITHIN = 60.0  # an entry's end, and the line that tells of it


class What(StrEnum):
    LANDED = "landed"
    EJECTED = "ejected"
    WITHDRAWN = "withdrawn"
    PAUSED = "paused"
    RESUMED = "resumed"
    FROZEN = "frozen"
    THAWED = "thawed"


@dataclass(frozen=True)
class Event:
    at: float
    what: str
    number: int | None
    title: str
    person: str  # a change's author, or who gave an order
    text: str  # Markdown for a change, and else plain
    url: str
    cause: str  # as an entry stores it, where that is known


@dataclass(frozen=True)
class Search:
    since: float | None = None
    until: float | None = None
    person: str = ""
    what: tuple[What, ...] = ()


def events(session: Session, queue: int, search: Search, *, skip: int, most: int) -> list[Event]:
    """The newest first."""
    every = union_all(_ends(queue), _undone_ends(queue), _orders(queue), _its_own_stops(queue)).subquery()
    found = select(*(every.c[name] for name in Event.__dataclass_fields__))
    if search.since is not None:
        found = found.where(every.c.at >= search.since)
    if search.until is not None:
        found = found.where(every.c.at < search.until)
    if search.person:
        found = found.where(func.lower(every.c.person) == search.person.lower())
    if search.what:
        found = found.where(every.c.what.in_(search.what))
    ordered = found.order_by(every.c.at.desc(), every.c.number.desc(), every.c.id.desc())
    return [Event(*row) for row in session.connection().execute(ordered.offset(skip).limit(most))]


def _selected(*columns: Any) -> Select[Any]:
    """An id, and then the fields of an `Event`."""
    names = ("id", *Event.__dataclass_fields__)
    values = (literal(one) if isinstance(one, str) else one for one in columns)
    return select(*(value.label(name) for value, name in zip(values, names, strict=True)))


def _ends(queue: int) -> Select[Any]:
    row = EntryRow
    why = (row.reason, row.url, row.cause)
    found = _selected(row.id, row.ended_at, row.state, row.number, row.title, row.author, *why)
    return found.where(col(row.queue) == queue, col(row.ended_at).is_not(None))


def _undone_ends(queue: int) -> Select[Any]:
    """After a retry or a late landing, only the transcript tells that the entry had left."""
    line = TranscriptRow
    its_entries = (col(EntryRow.queue) == queue, col(EntryRow.number) == line.number)
    stands = exists().where(
        *its_entries,
        col(EntryRow.state) == line.kind,
        col(EntryRow.reason) == line.text,
        col(EntryRow.ended_at).between(line.at - _WRITTEN_WITHIN, line.at),
    )
    title, author = (
        select(col(column)).where(*its_entries).order_by(col(EntryRow.id).desc()).limit(1).scalar_subquery()
        for column in (EntryRow.title, EntryRow.author)
    )
    found = _selected(line.id, line.at, line.kind, line.number, title, author, line.text, "", "")
    return found.where(
        col(line.queue) == queue, col(line.kind).in_([EntryState.EJECTED, EntryState.WITHDRAWN]), ~stands
    )


def _orders(queue: int) -> Select[Any]:
    row, words = OrderRow, {Kind.PAUSE: What.PAUSED, Kind.RESUME: What.RESUMED}
    found = _selected(row.id, row.at, case(words, value=row.kind), null(), "", row.actor, row.reason, "", "")
    return found.where(col(row.queue) == queue, col(row.state) == OrderState.DONE, col(row.kind).in_(words))


def _its_own_stops(queue: int) -> Select[Any]:
    line, kinds = TranscriptRow, [What.PAUSED, What.FROZEN, What.THAWED]
    found = _selected(line.id, line.at, line.kind, null(), "", "", line.text, "", "")
    return found.where(col(line.queue) == queue, col(line.kind).in_(kinds), ~col(line.key).startswith("order/"))
