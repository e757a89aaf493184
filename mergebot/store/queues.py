"""Queues, the hints that wake them, and the paces that they share. Anyone may add a hint, with no lease."""

import math
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Engine, Executable, Float, Select, bindparam, insert, literal
from sqlalchemy.dialects import postgresql, sqlite
from sqlmodel import SQLModel, col, delete, exists, func, or_, select

from mergebot.store.journal import Journal, Write
from mergebot.store.tables import ChoreRow, HintRow, QueueRow, RepositoryRow, Topic

_NOW = bindparam("now", type_=Float)
_HINTED = exists().where(col(HintRow.queue) == QueueRow.id, col(HintRow.due_at) <= _NOW)
_DUE = (
    select(QueueRow.id, RepositoryRow.installation, RepositoryRow.full_name, QueueRow.failures)
    .add_columns(col(QueueRow.fence))
    .join(RepositoryRow, col(RepositoryRow.id) == QueueRow.repository)
    .where(col(RepositoryRow.installed), col(QueueRow.not_before) <= _NOW, or_(_HINTED, col(QueueRow.wake_at) <= _NOW))
    .where(or_(col(QueueRow.lease_until) <= _NOW, col(QueueRow.holder) == bindparam("holder")))
    .order_by(col(QueueRow.lease_until) == 0, col(QueueRow.not_before), col(QueueRow.id))
)
_DUE_HINTS = (
    select(HintRow).filter_by(queue=bindparam("queue")).where(col(HintRow.due_at) <= _NOW).order_by(col(HintRow.id))
)
_BACKLOG = select(HintRow.number).filter_by(queue=bindparam("queue"), topic=Topic.BACKLOG).order_by(col(HintRow.id))


def upsert(dialect: str) -> Callable[[type[SQLModel]], sqlite.Insert | postgresql.Insert]:
    return sqlite.insert if dialect == "sqlite" else postgresql.insert


def ensure(dialect: str, table: type[SQLModel], values: dict[str, Any], *same: ColumnElement[bool]) -> Executable:
    """Insert a row unless there is one like it.

    It looks first, because a conflict makes PostgreSQL wait for whoever is changing that row, who may be waiting too.
    """
    row = Select[Any](*(literal(value, getattr(table, name).type) for name, value in values.items()))
    return upsert(dialect)(table).from_select(list(values), row.where(~exists().where(*same))).on_conflict_do_nothing()


def ensure_queue(dialect: str, repository: int, base: str) -> Executable:
    values = QueueRow(repository=repository, base=base).model_dump(exclude={"id"})
    return ensure(dialect, QueueRow, values, col(QueueRow.repository) == repository, col(QueueRow.base) == base)


def hint(topic: Topic, *queues: ColumnElement[bool], number: int = 0, name: str = "") -> Executable:
    """Hint to every queue that meets the conditions."""
    rows = select(col(QueueRow.id), literal(topic.value), literal(number), literal(name)).add_columns(literal(0.0))
    return insert(HintRow).from_select(["queue", "topic", "number", "name", "due_at"], rows.where(*queues))


def hint_label(dialect: str, repository: int, base: str, number: int, label: str) -> list[Executable]:
    queue = (col(QueueRow.repository) == repository, col(QueueRow.base) == base)
    return [ensure_queue(dialect, repository, base), hint(Topic.LABEL, *queue, number=number, name=label.casefold())]


def hand_label_to(journal: Journal, base: str, number: int, label: str) -> None:
    """Another of the repository's queues has to answer for it."""
    journal.save(*hint_label(journal.dialect, journal.queue.repository, base, number, label))


def wake_if_idle(journal: Journal, base: str) -> None:
    repository = journal.queue.repository
    its_queue = (col(QueueRow.repository) == repository, col(QueueRow.base) == base, col(QueueRow.idle).is_(True))
    journal.save(ensure_queue(journal.dialect, repository, base), hint(Topic.EVERYTHING, *its_queue))


def id_for(journal: Journal, base: str) -> int:
    """The queue is made if there is none."""
    journal.save(ensure_queue(journal.dialect, journal.queue.repository, base))
    return journal.one(select(QueueRow.id).filter_by(repository=journal.queue.repository, base=base))


def queue_for(journal: Journal, base: str) -> QueueRow | None:
    return next(iter(journal.all(select(QueueRow).filter_by(repository=journal.queue.repository, base=base))), None)


def made_for(journal: Journal, base: str) -> QueueRow:
    """The repository's queue for that base, which may be new."""
    journal.save(ensure_queue(journal.dialect, journal.queue.repository, base))
    return journal.one(select(QueueRow).filter_by(repository=journal.queue.repository, base=base))


class Due(NamedTuple):
    installation: int
    repository: str  # its full name
    failing: bool = False
    fence: int = 0  # each pass raises it


def due(database: Engine, holder: str, now: float) -> dict[int, Due]:
    """The queues with work that `holder` could lease. Those whose lease was not released come first."""
    with database.connect() as connection:
        rows = connection.execute(_DUE, {"holder": holder, "now": now})
        return {queue: Due(owner, name, failures > 0, fence) for queue, owner, name, failures, fence in rows}


def next_timer(database: Engine, now: float) -> float:
    """Before then, no queue falls due by the passing of time alone."""
    timers = col(HintRow.due_at), col(QueueRow.wake_at), col(QueueRow.not_before), col(QueueRow.lease_until)
    soonest = Select[Any](*(select(func.min(timer)).where(timer > now).scalar_subquery() for timer in timers))
    with database.connect() as connection:
        return min((float(at) for at in connection.execute(soonest).one() if at is not None), default=math.inf)


def due_hints(journal: Journal, now: float) -> list[HintRow]:
    return journal.all(_DUE_HINTS, queue=journal.queue.id, now=now)


def has_a_hint_to_come(journal: Journal, number: int, now: float) -> bool:
    about_it = select(HintRow.id).filter_by(queue=journal.queue.id, number=number)
    return journal.any(about_it.where(HintRow.due_at > now, HintRow.topic != Topic.BACKLOG))


def backlog(journal: Journal) -> list[int]:
    return journal.all(_BACKLOG, queue=journal.queue.id)


def strike_off_the_backlog(journal: Journal, numbers: Collection[int]) -> None:
    put_off = delete(HintRow).filter_by(queue=journal.queue.id, topic=Topic.BACKLOG)
    journal.save(put_off.where(col(HintRow.number).in_(numbers)))


def without(hints: Collection[HintRow]) -> Write:
    return delete(HintRow).where(col(HintRow.id).in_([hint.id for hint in hints]))


def paid_at(journal: Journal, account: str) -> float:
    """When the debt of some paced kind of write runs out. Many queues may share one account."""
    return chore.at if (chore := journal.find(ChoreRow, account)) else 0.0


def set_paid_at(journal: Journal, account: str, at: float) -> None:
    paid = upsert(journal.dialect)(ChoreRow).values(name=account, at=at, cursor="")
    journal.save(paid.on_conflict_do_update(index_elements=["name"], set_={"at": at}))


def pushes_paid_at(journal: Journal) -> float:
    """The repository's queues share one pace."""
    latest = select(func.max(QueueRow.pushes_paid_at)).where(QueueRow.repository == journal.queue.repository)
    return max(journal.queue.pushes_paid_at, journal.one(latest))
