"""The inbox of webhooks, and storing what they come to.

One transaction at a time does this, under the routing lock. That keeps deliveries in order, and leaves routers and
sweeps nothing to deadlock over. None of them waits for a row that a pass may have locked.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple, cast

from sqlalchemy import Connection, Engine, Row, insert, tuple_
from sqlmodel import Session, col, select, update

from mergebot.planning.orders import RETRYABLE, UNREAD, Kind, Order, Press, Source
from mergebot.store.orders import row_for
from mergebot.store.postgres import Lock, take
from mergebot.store.queues import ensure, ensure_queue
from mergebot.store.repositories import latest_entry, note_webhooks
from mergebot.store.tables import EntryRow, HintRow, OrderRow, QueueRow, RepositoryRow, SightingRow, Topic
from mergebot.store.tables.queues import pause_mark
from webhooks import Delivery


class Hint(NamedTuple):
    repository: int
    topic: Topic
    number: int = 0
    name: str = ""
    base: str | None = None  # None for every base
    due_at: float = 0.0


@dataclass
class News:
    """What a batch of events comes to. A burst says the same things many times, and each is stored once."""

    repositories: dict[int, dict[str, object]] = field(default_factory=dict)
    hints: dict[Hint, None] = field(default_factory=dict)
    sightings: list[dict[str, object]] = field(default_factory=list)
    moved: set[tuple[int, int]] = field(default_factory=set)  # pull requests, each with its repository first
    heard: set[int] = field(default_factory=set)  # installations
    altered: set[int] = field(default_factory=set)  # those that told of a change to their repositories


@contextmanager
def routing(database: Engine) -> Iterator["Routing | None"]:
    """None while someone else is at it."""
    with database.begin() as connection:
        yield Routing(connection) if take(connection, Lock.ROUTING, wait=False) else None


class Routing:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def unrouted(self, most: int) -> Iterable[Row[Any]]:
        """Rows of `Delivery`, oldest first, one body at a time."""
        unrouted = select(Delivery).where(col(Delivery.routed).is_(False))
        return self._connection.execute(unrouted.order_by(col(Delivery.id)).limit(most))

    def mark_routed(self, deliveries: Sequence[int]) -> None:
        self._connection.execute(update(Delivery).where(col(Delivery.id).in_(deliveries)).values(routed=True))

    def store(self, news: News, now: float) -> None:
        connection, dialect = self._connection, self._connection.dialect.name
        note_webhooks(connection, news.heard, news.altered | self._contradicted(news), now)
        # Payloads can be old, so they introduce a repository but never rename one. The sweep does that.
        for repository, row in news.repositories.items():
            connection.execute(ensure(dialect, RepositoryRow, row, col(RepositoryRow.id) == repository))
        for repository, base in {(one.repository, one.base or "") for one in news.hints if one.topic is Topic.LABEL}:
            connection.execute(ensure_queue(dialect, repository, base))
        queues = defaultdict(list)
        theirs = select(QueueRow.id, QueueRow.repository, QueueRow.base, QueueRow.idle)
        for queue in connection.execute(theirs.where(col(QueueRow.repository).in_(news.repositories))):
            queues[queue.repository].append(queue)
        hints = [
            {"queue": queue.id, "topic": one.topic, "number": one.number, "name": one.name, "due_at": one.due_at}
            for one in news.hints
            for queue in queues[one.repository]
            if one.base in (None, queue.base) and (one.topic is Topic.LABEL or not queue.idle)
        ]
        hints += self._of_the_moved(news.moved)
        for table, rows in ((SightingRow, news.sightings), (HintRow, hints)):
            if rows:
                connection.execute(insert(table), rows)

    def _of_the_moved(self, moved: Collection[tuple[int, int]]) -> list[dict[str, Any]]:
        """Even an idle queue is told of one for which it offers a retry, or may be just about to."""
        offering = col(EntryRow.cause).in_([cause.stored for cause in RETRYABLE]) | ~col(EntryRow.settled)
        theirs = select(EntryRow.queue, EntryRow.number).distinct().where(offering, ~col(EntryRow.lapsed))
        named = tuple_(col(EntryRow.repository), col(EntryRow.number)).in_(moved)
        rows = self._connection.execute(theirs.where(named)) if moved else ()
        return [
            {"queue": queue, "topic": Topic.MOVED, "number": number, "name": "", "due_at": 0.0}
            for queue, number in rows
        ]

    def _contradicted(self, news: News) -> set[int]:
        """The installations of repositories that are not stored as their payloads describe them."""
        stored = select(RepositoryRow).where(col(RepositoryRow.id).in_(news.repositories))
        rows = self._connection.execute(stored)
        stale = [row for row in rows if not news.repositories[row.id].items() <= row._asdict().items()]
        told = {cast(int, news.repositories[row.id]["installation"]) for row in stale}  # another, after a transfer
        return told | {row.installation for row in stale}

    def add_press(
        self, repository: int | None, label_event: int, head: str | None, press: Press, *, by: str, at: float
    ) -> None:
        """Of a button on the check run of that labelling and head, if there is such an entry."""
        labelling = select(EntryRow).filter_by(repository=repository, label_event=label_event, head=head)
        with Session(self._connection) as session:
            entry = session.exec(labelling).first()
            queue = entry and session.get_one(QueueRow, entry.queue)
        if entry and queue:
            kind, level = press.kind, max(1, entry.ordered_priority)  # Prioritise lowers nothing
            reason = f"From the check run of #{entry.number}" if kind.is_for_the_queue else ""
            order = Order(kind, number=entry.number, head=entry.head, reason=reason, priority=level)
            row = row_for(order, queue, by=by, source=Source.BUTTON, at=at, key=None)
            row.alarm_at = 0.0  # no button offers to lift an alarm
            marks = {Kind.PAUSE: pause_mark(None), Kind.RESUME: pause_mark(press.pause), Kind.DEQUEUE: entry.mark(kind)}
            row.shown = marks.get(kind, "")
            self._connection.execute(insert(OrderRow).values(row.model_dump(exclude={"id"})))
            self._connection.execute(insert(HintRow).values(queue=queue.id, topic=Topic.ORDER))

    def add_comment(self, repository: int, default: str, number: int, comment: int, *, by: str, at: float) -> None:
        """The order's key is the comment's id, so it is stored once even if it comes under another delivery's."""
        connection, dialect, key = self._connection, self._connection.dialect.name, f"comment/{repository}/{comment}"
        with Session(connection) as session:
            if session.get(RepositoryRow, repository) is None:
                return
            if entry := latest_entry(session, repository, number):
                queue = session.get_one(QueueRow, entry.queue)
            else:  # the payload names no base, so the default branch's queue hands it on
                connection.execute(ensure_queue(dialect, repository, default))
                queue = session.exec(select(QueueRow).filter_by(repository=repository, base=default)).one()
        row = OrderRow(queue=queue.id, kind=UNREAD, number=number, key=key, at=at, actor=by, source=Source.COMMENT)
        row.alarm_at = queue.alarm_at
        connection.execute(ensure(dialect, OrderRow, row.model_dump(exclude={"id"}), col(OrderRow.key) == key))
        connection.execute(insert(HintRow).values(queue=queue.id, topic=Topic.ORDER))


def stored_among(database: Engine, guids: Collection[str]) -> set[str]:
    stored: set[str] = set()
    rest = iter(guids)
    with Session(database) as session:
        while chunk := list(islice(rest, 500)):
            stored.update(session.exec(select(Delivery.guid).where(col(Delivery.guid).in_(chunk))))
    return stored
