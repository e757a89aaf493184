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
    reason: str  # why the queue is paused
    by: str | None  # who paused it, or null if the queue paused itself


class FreezeJson(BaseModel):
    until: datetime  # when the freeze ends
    reason: str  # the reason that the config gives
    hotfix_label: str  # the label that lets a change through


class EntryJson(BaseModel):
    """A change in a queue."""

    pull_request: int  # its number
    head: str  # the commit that was labelled
    state: str  # where it stands
    labelled_by: str  # who added the label
    priority: int  # its level, from an order or a label
    hotfix: bool  # whether it may land in a freeze
    lane: int | None  # its lane, from 1. One that waits, or is too far back to be planned, has none
    lands_at: datetime | None  # an estimate, or null while something holds it up
    explanation: str  # why it stands where it does, in Markdown


class QueueJson(BaseModel):
    repository: str  # the repository, as `OWNER/REPO`
    base: str  # the queue's branch
    pause: PauseJson | None  # the pause that holds it, if there is one
    freeze: FreezeJson | None  # the freeze that holds it, if there is one
    entries: list[EntryJson]  # the queued changes in order, and then those that wait
    unserved: str | None = None  # why the bot cannot work there. Only `mergebot status` without `--url` sets it
    base_fails: list[str] = []  # the jobs that are known to fail on the base itself


class QueuesJson(BaseModel):
    queues: list[QueueJson]  # the queues, by repository and base


class EventJson(BaseModel):
    """A line of the transcript."""

    at: datetime  # when it happened
    kind: str  # the kind of line
    text: str  # what happened


class PullJson(BaseModel):
    repository: str  # the repository, as `OWNER/REPO`
    base: str  # the queue's branch
    entry: EntryJson  # where it stands since it was last labelled
    url: str | None  # the address of the run for which it was ejected
    transcript: list[EventJson]  # its latest lines of the transcript, the oldest first


class ReceiptJson(BaseModel):
    """An order as it was stored. Nothing in it ever changes, so a repeated request has the same answer."""

    id: int  # the order's number
    kind: str  # what was ordered
    base: str  # the queue's branch
    pull_request: int | None  # the pull request, or null for an order to the whole queue
    reason: str  # the reason that was given
    by: str  # who gave the order
    source: str  # how it was given. `operator` is a command on the bot's database
    at: datetime  # when it was given


class OrderJson(ReceiptJson):
    state: str  # how far it has got. Only a try is ever `under_way`
    outcome: str  # what came of it, in Markdown


def repository_named(database: Engine, name: str) -> RepositoryRow | None:
    with Session(database) as session:
        return bearer_of(session, name)


def queues(database: Engine, now: float, repository: int | None = None) -> list[tuple[RepositoryRow, QueueJson]]:
    """All of one repository's, or else every queue that is paused, has something in it, or whose base fails."""
    chosen = select(RepositoryRow, QueueRow).where(RepositoryRow.id == QueueRow.repository)
    if repository is None:
        used = select(OrderRow.queue).filter_by(kind=Kind.PAUSE, state=OrderState.PENDING)
        paused = (col(QueueRow.alarm) != "") | (col(QueueRow.paused_by) != "") | col(QueueRow.id).in_(used)
        lately = col(RepositoryRow.installed) | (col(RepositoryRow.absent_since) > now - _LISTED_UNSERVED_FOR)
        chosen = chosen.where(~col(QueueRow.idle) | paused | (col(QueueRow.failing_tip) != ""), lately)
    else:
        chosen = chosen.where(RepositoryRow.id == repository)
    with Session(database) as session:
        rows = session.exec(chosen.order_by(RepositoryRow.full_name, QueueRow.base)).all()
        found = [(row, _queue(session, row, queue, now)) for row, queue in rows]
    return [(row, one) for row, one in found if repository is not None or one.entries or one.pause or one.base_fails]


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
        base_fails=list(held.failing.jobs) if held.failing else [],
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
