"""Queues, pull requests and orders as the API and `--json` show them. Every field here is public, and must last."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, TypeVar

from pydantic import BaseModel
from sqlalchemy import Engine, Row
from sqlmodel import Session, col, select

from mergebot.planning.lifecycles import EntryState
from mergebot.planning.orders import Kind
from mergebot.planning.scheduler import Place
from mergebot.planning.scheduler.places import lanes
from mergebot.store.holdups import Holdups, holdups
from mergebot.store.repositories import NotFound, bearer_of, latest_entry, never_labelled
from mergebot.store.tables import Absence, EntryRow, OrderRow, OrderState, QueueRow, RepositoryRow, TranscriptRow

_Entry = TypeVar("_Entry", bound=EntryRow | Row[Any])  # a whole row, or some of its columns
_MOST_EVENTS = 100
"""Lines of the transcript that the API gives with a pull request. `mergebot transcript` has them all."""
_LISTED_UNSERVED_FOR = 7 * 24 * 60 * 60.0
_ABSENCES: dict[str, str] = {
    Absence.ARCHIVED: "The repository is archived.",
    Absence.UNLISTED: "The repository was deleted, transferred, or taken out of the App's installation.",
    Absence.UNINSTALLED: "The App is suspended or uninstalled on this account, or the account is not allowed.",
}


class PauseJson(BaseModel):
    reason: str
    by: str | None


class FreezeJson(BaseModel):
    until: datetime
    reason: str
    hotfix_label: str


class EntryJson(BaseModel):
    pull_request: int
    head: str
    state: str
    labelled_by: str
    priority: int
    hotfix: bool
    lane: int | None
    lands_at: datetime | None
    explanation: str


class QueueJson(BaseModel):
    repository: str
    base: str
    pause: PauseJson | None
    freeze: FreezeJson | None
    entries: list[EntryJson]
    unserved: str | None = None


class QueuesJson(BaseModel):
    queues: list[QueueJson]


class EventJson(BaseModel):
    at: datetime
    kind: str
    text: str


class PullJson(BaseModel):
    repository: str
    base: str
    entry: EntryJson
    url: str | None
    transcript: list[EventJson]


class ReceiptJson(BaseModel):
    """Nothing in it ever changes, so a repeated request has the same answer."""

    id: int
    kind: str
    base: str
    pull_request: int | None
    reason: str
    by: str
    source: str
    at: datetime


class OrderJson(ReceiptJson):
    state: str
    outcome: str


def repository_named(database: Engine, name: str) -> RepositoryRow | None:
    with Session(database) as session:
        return bearer_of(session, name)


def queues(database: Engine, now: float, repository: int | None = None) -> list[tuple[RepositoryRow, QueueJson]]:
    """All of one repository's, or else every queue that is paused or has something in it."""
    chosen = select(RepositoryRow, QueueRow).where(RepositoryRow.id == QueueRow.repository)
    if repository is None:
        used = select(OrderRow.queue).filter_by(kind=Kind.PAUSE, state=OrderState.PENDING)
        paused = (col(QueueRow.alarm) != "") | (col(QueueRow.paused_by) != "") | col(QueueRow.id).in_(used)
        lately = col(RepositoryRow.installed) | (col(RepositoryRow.absent_since) > now - _LISTED_UNSERVED_FOR)
        chosen = chosen.where(~col(QueueRow.idle) | paused, lately)
    else:
        chosen = chosen.where(RepositoryRow.id == repository)
    with Session(database) as session:
        rows = session.exec(chosen.order_by(RepositoryRow.full_name, QueueRow.base)).all()
        found = [(row, _queue(session, row, queue, now)) for row, queue in rows]
    return [(row, queue) for row, queue in found if repository is not None or queue.entries or queue.pause]


def _queue(session: Session, repository: RepositoryRow, queue: QueueRow, now: float) -> QueueJson:
    active = select(EntryRow).filter_by(queue=queue.id, settled=False)
    rows = [row for row in session.exec(active.order_by(col(EntryRow.state), col(EntryRow.place))) if row.active]
    held = holdups(session, queue, now)
    pause, freeze = held.pause, held.freeze
    line = in_line(queue, rows)
    found = lanes([place for _, place in line if place])
    lane_of = {place.number: lane for lane, places in enumerate(found, 1) for place in places}
    entries = [_entry(row, queue, held, place, lane_of.get(row.number)) for row, place in line]
    unserved = None if repository.installed else _ABSENCES.get(repository.absence, "The App cannot reach it.")
    standing_still = {"lane": None, "lands_at": None, "explanation": "It keeps its place until the App is back."}
    return QueueJson(
        repository=repository.full_name,
        base=queue.base,
        pause=PauseJson(reason=pause.reason, by=pause.by or None) if pause else None,
        freeze=freeze and FreezeJson(until=_time(freeze.until), reason=freeze.reason, hotfix_label=freeze.hotfix_label),
        entries=[entry.model_copy(update=standing_still) for entry in entries] if unserved else entries,
        unserved=unserved,
    )


def in_line(queue: QueueRow, entries: Sequence[_Entry]) -> list[tuple[_Entry, Place | None]]:
    """Active entries in the last schedule's order, and then as they are given. Only a queued one has a place."""
    queued = {entry.number for entry in entries if entry.state == EntryState.QUEUED}
    places = {place.number: place for place in queue.line if place.number in queued}
    ranks = {number: rank for rank, number in enumerate(places)}
    ordered = sorted(entries, key=lambda entry: ranks.get(entry.number, len(ranks)))
    return [(entry, places.get(entry.number)) for entry in ordered]


def _entry(row: EntryRow, queue: QueueRow, held: Holdups, place: Place | None, lane: int | None) -> EntryJson:
    place, delay = place and held.revised(place, hotfix=bool(row.hotfix_by)), held.delay_of(row.number)
    lands_at = place.lands_at if place else None
    return EntryJson(
        pull_request=row.number,
        head=row.head,
        state=row.state,
        labelled_by=row.actor,
        priority=row.priority,
        hotfix=bool(row.hotfix_by),
        lane=lane,
        lands_at=None if lands_at is None else _time(lands_at),
        explanation=row.explanation(queue, place, held.now) + (f" {delay.reason}" if place and delay else ""),
    )


def pull(database: Engine, repository: RepositoryRow, number: int, now: float) -> PullJson:
    with Session(database) as session:
        row = latest_entry(session, repository.id, number)
        if row is None:
            raise never_labelled(number)
        queue = session.get_one(QueueRow, row.queue)
        active = _queue(session, repository, queue, now).entries if row.active else []
        told = select(TranscriptRow).filter_by(queue=queue.id, number=number).order_by(col(TranscriptRow.id).desc())
        lines = session.exec(told.limit(_MOST_EVENTS)).all()
    return PullJson(
        repository=repository.full_name,
        base=queue.base,
        entry=next((one for one in active if one.pull_request == number), None)
        or _entry(row, queue, Holdups(now), None, None),
        url=row.url or None,
        transcript=[EventJson(at=_time(line.at), kind=line.kind, text=line.text) for line in reversed(lines)],
    )


def order(database: Engine, repository: int, order_id: int) -> OrderJson:
    its_own = select(OrderRow, QueueRow.base).where(QueueRow.id == OrderRow.queue, QueueRow.repository == repository)
    with Session(database) as session:
        found = session.exec(its_own.where(OrderRow.id == order_id)).first()
    if found is None:
        raise NotFound(f"there is no order {order_id}")
    row, base = found
    same = {name: getattr(row, name) for name in ("id", "kind", "reason", "source", "state", "outcome")}
    return OrderJson(**same, base=base, pull_request=row.number, by=row.actor, at=_time(row.at))


def _time(at: float) -> datetime:
    return datetime.fromtimestamp(int(at), UTC)
