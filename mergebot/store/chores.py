"""Taking turns at periodic work, with no scheduler to lose, and holding off together when GitHub says so."""

from functools import cache

from sqlalchemy import Connection, Engine, Executable, bindparam
from sqlmodel import col, select, update

from mergebot.store.queues import ensure, upsert
from mergebot.store.tables import ChoreRow

APP_REFUSED = "app refused"  # when GitHub last turned the App's own credentials down, or 0 once it takes them
ANOTHER_BOT = "another bot"  # when one was last seen to use this App, or 0 once it has gone
_LIMIT = "rate limit of "  # then an installation; the row's time is when the limit lifts
_MARKED = select(ChoreRow.at).filter_by(name=bindparam("name"))
_LIMITS = select(ChoreRow.name).where(col(ChoreRow.name).startswith(_LIMIT), col(ChoreRow.at) > bindparam("now"))


def claim(database: Engine, name: str, *, every: float, now: float) -> bool:
    """True for just one of those who ask in each period."""
    with database.begin() as connection:
        named = col(ChoreRow.name) == name
        connection.execute(ensure(database.dialect.name, ChoreRow, {"name": name, "at": 0, "cursor": ""}, named))
        due = update(ChoreRow).where(named, col(ChoreRow.at) <= now - every)
        return connection.execute(due.values(at=now)).rowcount == 1


def mark(connection: Connection, name: str, at: float) -> None:
    """Note when something last happened."""
    connection.execute(_marking(connection.dialect.name), {"name": name, "at": at, "cursor": ""})


@cache
def _marking(dialect: str) -> Executable:
    row = upsert(dialect)(ChoreRow)
    return row.on_conflict_do_update(index_elements=["name"], set_={"at": row.excluded.at})


def marked(connection: Connection, name: str) -> float:
    return connection.scalar(_MARKED, {"name": name}) or 0.0


def sees_another_bot(database: Engine) -> bool:
    with database.connect() as connection:
        return bool(marked(connection, ANOTHER_BOT))


def cursor_of(database: Engine, name: str) -> str:
    with database.connect() as connection:
        return connection.scalar(select(ChoreRow.cursor).where(ChoreRow.name == name)) or ""


def set_cursor(database: Engine, name: str, cursor: str) -> None:
    row = upsert(database.dialect.name)(ChoreRow).values(name=name, at=0, cursor=cursor)
    with database.begin() as connection:
        connection.execute(row.on_conflict_do_update(index_elements=["name"], set_={"cursor": cursor}))


def hold_back(database: Engine, installation: int, until: float) -> None:
    """Tell every process that an installation is rate-limited."""
    limit = upsert(database.dialect.name)(ChoreRow).values(name=f"{_LIMIT}{installation}", at=until, cursor="")
    with database.begin() as connection:
        later = col(ChoreRow.at) < until
        connection.execute(limit.on_conflict_do_update(index_elements=["name"], set_={"at": until}, where=later))


def held_back(database: Engine, now: float) -> set[int]:
    with database.connect() as connection:
        return {int(name.removeprefix(_LIMIT)) for name in connection.scalars(_LIMITS, {"now": now})}
