"""Taking turns at periodic work, with no scheduler to lose, and holding off together when GitHub says so."""

from sqlalchemy import Connection, Engine
from sqlmodel import col, select, update

from mergebot.store.queues import ensure, upsert
from mergebot.store.tables import ChoreRow

APP_REFUSED = "app refused"  # when GitHub last turned the App's own credentials down, or 0 once it takes them
ANOTHER_BOT = "another bot"  # when one was last seen to use this App, or 0 once it has gone
_LIMIT = "rate limit of "  # then an installation; the row's time is when the limit lifts


def claim(database: Engine, name: str, *, every: float, now: float) -> bool:
    """True for just one of those who ask in each period."""
    with database.begin() as connection:
        named = col(ChoreRow.name) == name
        connection.execute(ensure(database.dialect.name, ChoreRow, {"name": name, "at": 0, "cursor": ""}, named))
        due = update(ChoreRow).where(named, col(ChoreRow.at) <= now - every)
        return connection.execute(due.values(at=now)).rowcount == 1


def mark(connection: Connection, name: str, at: float) -> None:
    """Note when something last happened."""
    row = upsert(connection.dialect.name)(ChoreRow).values(name=name, at=at, cursor="")
    connection.execute(row.on_conflict_do_update(index_elements=["name"], set_={"at": at}))


def marked(connection: Connection, name: str) -> float:
    return connection.scalar(select(ChoreRow.at).where(ChoreRow.name == name)) or 0.0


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
    limits = select(ChoreRow.name).where(col(ChoreRow.name).startswith(_LIMIT), ChoreRow.at > now)
    with database.connect() as connection:
        return {int(name.removeprefix(_LIMIT)) for name in connection.scalars(limits)}
