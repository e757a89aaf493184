"""One writer for each queue.

A lease keeps other writers away for a while. The fencing token is what makes that safe: it rises with each
new holder, and every write checks it in the same transaction.
"""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TypeVar

from sqlalchemy import Engine, Executable
from sqlalchemy.exc import DBAPIError
from sqlmodel import Session, SQLModel, col, or_, update
from sqlmodel.sql.expression import SelectOfScalar

from mergebot.planning.text import storable
from mergebot.store.tables import QueueRow, TranscriptRow

LEASE_SECONDS = 8.0  # short, since it is all the delay that a killed worker causes, and fencing makes any length safe
"""Time for which a process holds a queue without renewing its lease. Then another may take the queue."""

Write = SQLModel | Executable
"""A row to store, or a statement to run."""

T = TypeVar("T")
log = logging.getLogger(__name__)


class LeaseLost(Exception):
    """Another writer has the queue now."""


class Journal:
    """Reads and fenced writes. No transaction outlives a call, so none is open while GitHub is slow."""

    def __init__(self, database: Engine, queue: int, fence: int, clock: Callable[[], float]) -> None:
        self._database, self._queue, self.clock = database, queue, clock
        self.dialect = database.dialect.name
        self._held = update(QueueRow).where(col(QueueRow.id) == queue, col(QueueRow.fence) == fence)

    @cached_property
    def queue(self) -> QueueRow:
        return self.get(QueueRow, self._queue)

    def get(self, table: type[T], key: object) -> T:
        with Session(self._database) as session:
            return session.get_one(table, key)

    def any(self, query: SelectOfScalar[T]) -> bool:
        return bool(self.all(query.limit(1)))

    def all(self, query: SelectOfScalar[T]) -> list[T]:
        with Session(self._database) as session:
            return list(session.exec(query))

    def one(self, query: SelectOfScalar[T]) -> T:
        with Session(self._database) as session:
            return session.exec(query).one()

    def find(self, table: type[T], key: object) -> T | None:
        with Session(self._database) as session:
            return session.get(table, key)

    def save(self, *changes: Write) -> None:
        """Store rows and run statements, all or none."""
        with Session(self._database, expire_on_commit=False, autoflush=False) as session:
            renewed = session.connection().execute(self._held.values(lease_until=self.clock() + LEASE_SECONDS))
            if renewed.rowcount != 1:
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
            connection.execute(self._held.values(lease_until=0))


@contextmanager
def lease(database: Engine, queue: int, holder: str, clock: Callable[[], float]) -> Iterator[Journal | None]:
    """The queue's journal, or None while someone else holds it. A holder may take over from its own past self."""
    free = or_(col(QueueRow.lease_until) <= clock(), col(QueueRow.holder) == holder)
    with database.begin() as connection:
        fence = connection.scalar(
            update(QueueRow)
            .where(col(QueueRow.id) == queue, free)
            .values(holder=holder, lease_until=clock() + LEASE_SECONDS, fence=QueueRow.fence + 1)
            .returning(col(QueueRow.fence))
        )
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
