"""One writer for each queue.

A lease keeps other writers away for a while. The fencing token is what makes that safe: it rises with each
new holder, and every write checks it in the same transaction.

SQLAlchemy takes several times as long to build a statement as to run it. So those that every pass needs are built
once, with a `bindparam` for each value.
"""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property, lru_cache
from typing import Any, TypeVar, cast

from sqlalchemy import Connection, Engine, Executable, bindparam
from sqlalchemy.exc import DBAPIError, NoResultFound
from sqlalchemy.orm import class_mapper, make_transient_to_detached
from sqlmodel import Session, SQLModel, col, or_, select, update
from sqlmodel.sql.expression import SelectOfScalar

from mergebot.planning.text import storable
from mergebot.store.tables import QueueRow, TranscriptRow

LEASE_SECONDS = 8.0  # short, since it is all the delay that a killed worker causes, and fencing makes any length safe
"""Time for which a process holds a queue without renewing its lease. Then another may take the queue."""

Write = SQLModel | Executable
"""A row to store, or a statement to run."""

T = TypeVar("T")
log = logging.getLogger(__name__)

_ITS_ROW = update(QueueRow).where(col(QueueRow.id) == bindparam("queue")).values(lease_until=bindparam("until"))
_HOLD = _ITS_ROW.where(col(QueueRow.fence) == bindparam("token"))
_TAKE = (
    _ITS_ROW.where(or_(col(QueueRow.lease_until) <= bindparam("now"), col(QueueRow.holder) == bindparam("taker")))
    .values(holder=bindparam("taker"), fence=QueueRow.fence + 1)
    .returning(col(QueueRow.fence))
)


class LeaseLost(Exception):
    """Another writer has the queue now."""


class Journal:
    """Reads and fenced writes. No transaction outlives a call, so none is open while GitHub is slow."""

    def __init__(self, database: Engine, queue: int, fence: int, clock: Callable[[], float]) -> None:
        self._database, self._queue, self._fence, self.clock = database, queue, fence, clock
        self.dialect = database.dialect.name

    @cached_property
    def queue(self) -> QueueRow:
        return self.get(QueueRow, self._queue)

    def get(self, table: type[T], key: object) -> T:
        if (row := self.find(table, key)) is None:
            raise NoResultFound
        return row

    def find(self, table: type[T], key: object) -> T | None:
        return next(iter(self.all(_by_key(cast(Any, table)), key=key)), None)

    def any(self, query: SelectOfScalar[T], /, **values: object) -> bool:
        return bool(self.all(query.limit(1), **values))

    def one(self, query: SelectOfScalar[T], /, **values: object) -> T:
        if not (found := self.all(query, **values)):
            raise NoResultFound
        return found[0]

    def all(self, query: SelectOfScalar[T], /, **values: object) -> list[T]:
        """The values of one column, or whole rows, which can be changed and saved."""
        with self._database.connect() as connection:
            rows = connection.execute(query, values).all()
        return [row[0] if len(row) == 1 else _detached(_table_of(query), row._asdict()) for row in rows]

    def save(self, *changes: Write) -> None:
        """Store rows and run statements, all or none."""
        with Session(self._database, expire_on_commit=False, autoflush=False) as session:
            if not self._hold(session.connection(), until=self.clock() + LEASE_SECONDS):
                raise LeaseLost
            for change in changes:
                if isinstance(change, SQLModel):
                    session.add(change)
                else:
                    session.connection().execute(change)
            session.commit()
        for line in changes:
            if isinstance(line, TranscriptRow):
                fields = {
                    "queue": line.queue,  # the queue's id
                    "number": line.number,  # the pull request's number, or null
                    "kind": line.kind,  # the kind of line, as in the transcript
                    "effect": line.key or None,  # the key that all lines about one write share, or null
                }
                pull = f" #{line.number}" if line.number else ""
                log.info("queue %d%s %s: %s", line.queue, pull, line.kind, line.text, extra=fields)

    def line(self, kind: str, text: str, number: int | None = None, key: str = "") -> TranscriptRow:
        """A line of the transcript, to be saved with what it tells of."""
        text = storable(text)
        return TranscriptRow(queue=self._queue, number=number, at=self.clock(), kind=kind, key=key, text=text)

    def release(self) -> None:
        with self._database.begin() as connection:
            self._hold(connection, until=0)

    def _hold(self, connection: Connection, until: float) -> bool:
        """Returns whether the lease was still this writer's."""
        return connection.execute(_HOLD, {"queue": self._queue, "token": self._fence, "until": until}).rowcount == 1


@cache
def _by_key(table: Any) -> SelectOfScalar[Any]:
    return select(table).where(class_mapper(table).primary_key[0] == bindparam("key"))


@lru_cache(64)
def _table_of(query: SelectOfScalar[T]) -> Any:
    return query.column_descriptions[0]["entity"]


def _detached(table: type[T], columns: dict[str, Any]) -> T:
    """As a session would load it and let it go. Opening one costs more than most of a pass's queries do."""
    row: T = class_mapper(table).class_manager.new_instance()
    vars(row).update(columns)
    make_transient_to_detached(row)
    return row


@contextmanager
def lease(database: Engine, queue: int, holder: str, clock: Callable[[], float]) -> Iterator[Journal | None]:
    """The queue's journal, or None while someone else holds it. A holder may take over from its own past self."""
    with database.begin() as connection:
        now = clock()
        fence = connection.scalar(_TAKE, {"queue": queue, "taker": holder, "now": now, "until": now + LEASE_SECONDS})
    if fence is None:
        yield None
        return
    journal, over = Journal(database, queue, fence, clock), threading.Event()
    heartbeat = threading.Thread(target=_renew, args=(journal, over), daemon=True)
    heartbeat.start()
    try:
        yield journal
    finally:
        over.set()
        heartbeat.join()
        journal.release()


def _renew(journal: Journal, over: threading.Event) -> None:
    """A first fetch can outlast a lease."""
    with suppress(LeaseLost):
        while not over.wait(LEASE_SECONDS / 3):
            with suppress(DBAPIError):
                journal.save()
