"""What sharing PostgreSQL takes: connections that cannot hold others up, locks, and one clock for every machine."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import IntEnum
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, func, select, text
from sqlalchemy.exc import SQLAlchemyError

# No transaction spans a request to GitHub, so one that keeps the server waiting this long has a frozen client.
# It is about a lease, so that a frozen writer's locks are gone soon after its queue is free.
STALL_SECONDS = 10
"""Time for which a frozen process may hold a transaction open. PostgreSQL then ends it."""

_CONNECTION = {
    "application_name": "mergebot",
    "client_encoding": "utf8",
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "2",
    "tcp_user_timeout": "20000",
}
_STALLED = text("""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user
      AND application_name = current_setting('application_name')
      AND xact_start IS NOT NULL AND wait_event_type = 'Client'
      AND state_change < clock_timestamp() - make_interval(secs => :seconds)
""")


class Lock(IntEnum):
    """Advisory locks. Each lasts until its transaction ends."""

    MIGRATING = 0x6D65_7267_6501
    ROUTING = 0x6D65_7267_6502


def connect(url: URL) -> Engine:
    url = url.set(drivername="postgresql+psycopg", query={**_CONNECTION, **url.query})
    engine = create_engine(url, pool_size=10, max_overflow=30, pool_pre_ping=True, hide_parameters=True)
    event.listen(engine, "connect", _bound_waiting)
    event.listen(engine, "before_cursor_execute", _replace_nuls, retval=True)
    return engine


def _bound_waiting(connection: Any, _record: object) -> None:
    connection.execute(f"SET idle_in_transaction_session_timeout = '{STALL_SECONDS}s'")
    connection.execute(f"SET lock_timeout = '{3 * STALL_SECONDS}s'")
    connection.commit()


def _replace_nuls(_connection: object, _cursor: object, statement: str, values: Any, *_: object) -> tuple[str, Any]:
    return statement, _storable(values)


def _storable(value: Any) -> Any:
    """PostgreSQL's text cannot hold a NUL, which a check's name or an error from git can."""
    if isinstance(value, str):
        return value.replace("\0", "\N{REPLACEMENT CHARACTER}")
    if isinstance(value, dict):
        return {name: _storable(one) for name, one in value.items()}
    return type(value)(map(_storable, value)) if isinstance(value, list | tuple) else value


def take(connection: Connection, lock: Lock, *, wait: bool = True) -> bool:
    """Returns whether the lock was had. SQLite has one writer at a time, and so needs none."""
    if connection.dialect.name != "postgresql":
        return True
    if not wait:
        return bool(connection.scalar(select(func.pg_try_advisory_xact_lock(lock.value))))
    connection.execute(select(func.pg_advisory_xact_lock(lock.value)))
    return True


def end_stalled_transactions(database: Engine) -> None:
    """The server's own timeout misses a client that froze halfway through sending or receiving a statement."""
    if database.dialect.name == "postgresql":
        with database.begin() as connection:
            connection.execute(_STALLED, {"seconds": STALL_SECONDS})


class ServerClock:
    """The database's time, carried forward on the monotonic clock. A machine's own idea of the time plays no part."""

    def __init__(self, database: Engine) -> None:
        self._database = database
        self._offset, _ = self._measure()

    def __call__(self) -> float:
        return time.monotonic() + self._offset

    @contextmanager
    def kept_in_step(self) -> Iterator[None]:
        over = threading.Event()
        threading.Thread(target=self._follow, args=(over,), name="clock", daemon=True).start()
        try:
            yield
        finally:
            over.set()

    def _follow(self, over: threading.Event) -> None:
        while not over.wait(5):
            with suppress(SQLAlchemyError):
                offset, doubt = self._measure()
                if abs(offset - self._offset) > doubt:  # a slow answer says little
                    self._offset = offset

    def _measure(self) -> tuple[float, float]:
        """The offset from the monotonic clock, and how wrong it could be."""
        with self._database.connect() as connection:
            asked = time.monotonic()
            now = float(connection.exec_driver_sql("SELECT extract(epoch FROM clock_timestamp())").scalar_one())
            doubt = (time.monotonic() - asked) / 2
        return now - asked - doubt, doubt
