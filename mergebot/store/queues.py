"""Statements that anyone may run without a lease: they only add to what a queue will read."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import ColumnElement, Executable, Select, insert, literal
from sqlalchemy.dialects import postgresql, sqlite
from sqlmodel import SQLModel, col, exists, select
from sqlmodel.sql.expression import SelectOfScalar

from mergebot.store.tables import HintRow, QueueRow, SightingRow, Topic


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


def sightings_of(repository: int, number: int) -> SelectOfScalar[SightingRow]:
    seen = select(SightingRow).where(SightingRow.repository == repository, SightingRow.number == number)
    return seen.order_by(col(SightingRow.at), col(SightingRow.id))
