"""Taking turns at periodic work, with no scheduler to lose."""

from sqlalchemy import Engine
from sqlmodel import col, update

from mergebot.store.queues import upsert
from mergebot.store.tables import ChoreRow


def claim(database: Engine, name: str, *, every: float, now: float) -> bool:
    """True for just one of those who ask in each period."""
    with database.begin() as connection:
        connection.execute(
            upsert(database.dialect.name)(ChoreRow).values(name=name, at=0, cursor="").on_conflict_do_nothing()
        )
        due = update(ChoreRow).where(col(ChoreRow.name) == name, col(ChoreRow.at) <= now - every)
        return connection.execute(due.values(at=now)).rowcount == 1
