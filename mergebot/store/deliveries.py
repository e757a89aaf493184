"""The inbox of webhooks, and storing what they come to.

One transaction at a time does this, under the routing lock. That keeps deliveries in order, and leaves routers and
sweeps nothing to deadlock over. None of them waits for a row that a pass may have locked.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from sqlalchemy import Connection, Engine, Row, bindparam, insert, tuple_
from sqlmodel import Session, col, select, update

from mergebot.planning.orders import RETRYABLE, UNREAD, Kind, Order, Press, Source
from mergebot.store.orders import row_for
from mergebot.store.postgres import Lock, take
from mergebot.store.queues import ensure, ensure_queue
from mergebot.store.repositories import latest_entry, note_webhooks
from mergebot.store.tables import EntryRow, HintRow, OrderRow, QueueRow, RepositoryRow, SightingRow, Topic
from mergebot.store.tables.queues import pause_mark
from webhooks import Delivery

_UNROUTED = select(Delivery).where(col(Delivery.routed).is_(False)).order_by(col(Delivery.id)).limit(bindparam("most"))
_MARK_ROUTED = update(Delivery).where(col(Delivery.id).in_(bindparam("ids"))).values(routed=True)
_REPOSITORIES = select(RepositoryRow).where(col(RepositoryRow.id).in_(bindparam("ids")))
_THEIR_QUEUES = select(QueueRow.id, QueueRow.repository, QueueRow.base, QueueRow.idle).where(
    col(QueueRow.repository).in_(bindparam("ids"))
)
_OFFERING_RETRIES = (
    select(EntryRow.queue, EntryRow.number)
    .distinct()
    .where(col(EntryRow.cause).in_([cause.stored for cause in RETRYABLE]) | ~col(EntryRow.settled))
    .where(~col(EntryRow.lapsed))
)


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
        return self._connection.execute(_UNROUTED, {"most": most})

    def mark_routed(self, deliveries: Sequence[int]) -> None:
        self._connection.execute(_MARK_ROUTED, {"ids": deliveries})

    def store(self, news: News, now: float) -> None:
        connection, dialect = self._connection, self._connection.dialect.name
        named = {"ids": list(news.repositories)}
        stored = {row.id: row._asdict() for row in connection.execute(_REPOSITORIES, named)}
        note_webhooks(connection, news.heard, news.altered | _contradicted(stored, news.repositories), now)
        # Payloads can be old, so they introduce a repository but never rename one. The sweep does that.
        for repository, row in news.repositories.items():
            if repository not in stored:
                connection.execute(ensure(dialect, RepositoryRow, row, col(RepositoryRow.id) == repository))
        for repository, base in {(one.repository, one.base or "") for one in news.hints if one.topic is Topic.LABEL}:
            connection.execute(ensure_queue(dialect, repository, base))
        queues = defaultdict(list)
        for queue in connection.execute(_THEIR_QUEUES, named):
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
        pull = tuple_(col(EntryRow.repository), col(EntryRow.number))
        rows = self._connection.execute(_OFFERING_RETRIES.where(pull.in_(moved))) if moved else ()
        return [
            {"queue": queue, "topic": Topic.MOVED, "number": number, "name": "", "due_at": 0.0}
            for queue, number in rows
        ]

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


def _contradicted(stored: Mapping[int, Mapping[str, Any]], told: Mapping[int, Mapping[str, Any]]) -> set[int]:
    """The installations of repositories that are not stored as their payloads describe them. A transfer has two."""
    stale = [repository for repository, row in stored.items() if not told[repository].items() <= row.items()]
    return {rows[repository]["installation"] for repository in stale for rows in (stored, told)}


def stored_among(database: Engine, guids: Collection[str]) -> set[str]:
    stored: set[str] = set()
    rest = iter(guids)
    with Session(database) as session:
        while chunk := list(islice(rest, 500)):
            stored.update(session.exec(select(Delivery.guid).where(col(Delivery.guid).in_(chunk))))
    return stored
