"""Opening the database and bringing its schema up to date."""

from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError

from mergebot.store import postgres

Database = Engine
DatabaseFailure = OperationalError
"""The database is out of reach or too busy, which may pass."""


class StoreError(Exception):
    """The database cannot be used. The message holds no password."""


def open_database(url: str) -> Engine:
    try:
        engine = _engine(url)
        with engine.connect() as connection:
            _migrate(connection)
    except (ArgumentError, ValueError):
        raise StoreError("MERGEBOT_DATABASE_URL is not a database URL") from None
    except (DBAPIError, OSError) as error:
        raise StoreError(f"cannot open the database: {getattr(error, 'orig', error)}") from None
    except CommandError as error:
        raise StoreError(f"the database was written by a newer mergebot: {error}") from None
    return engine


def _engine(url: str) -> Engine:
    parsed = make_url(url)
    if parsed.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
        if _has_stray_at_sign(url, parsed):  # the driver's complaint would quote the rest of the password
            raise StoreError("MERGEBOT_DATABASE_URL: write an @ in the password as %40")
        return postgres.connect(parsed)
    if parsed.drivername not in ("sqlite", "sqlite+pysqlite") or not parsed.database or parsed.database == ":memory:":
        raise StoreError("MERGEBOT_DATABASE_URL must name a PostgreSQL database or an SQLite file")
    Path(parsed.database).parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    engine = create_engine(parsed, connect_args={"timeout": 30}, hide_parameters=True)
    event.listen(engine, "connect", _make_durable)
    return engine


def _has_stray_at_sign(url: str, parsed: URL) -> bool:
    """Only a parameter's value may hold one."""
    names = [pair.partition("=")[0] for pair in url.partition("@")[2].partition("?")[2].split("&")]
    return "@" in "".join([parsed.host or "", parsed.database or "", *names])


def _make_durable(connection: Any, _record: object) -> None:
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = FULL")


def alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "mergebot.store:migrations")
    return config


def _migrate(connection: Connection) -> None:
    # One transaction, taken first: a kill leaves no half-made schema, and a second process waits its turn.
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    else:
        connection.exec_driver_sql("SET LOCAL lock_timeout = 0")  # a migration takes as long as it takes
        postgres.take(connection, postgres.Lock.MIGRATING)
    command.upgrade(alembic_config(connection), "head")
    connection.commit()
