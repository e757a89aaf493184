"""A new database for each episode, at the price of copying a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import Engine, event

from mergebot.store import open_database


@contextmanager
def empty_database(path: Path) -> Iterator[Engine]:
    """One at a time: a process's episodes share an engine, since SQLAlchemy compiles every statement anew for each."""
    engine, content = _migrated()
    path.write_bytes(content)

    def redirect(_dialect: object, _record: object, arguments: list[str], _options: object) -> None:
        arguments[0] = str(path)

    event.listen(engine, "do_connect", redirect)
    try:
        yield engine
    finally:
        engine.dispose()
        event.remove(engine, "do_connect", redirect)


@cache
def _migrated() -> tuple[Engine, bytes]:
    with TemporaryDirectory(prefix="mergebot-chaos-") as directory:
        path = Path(directory, "empty.db")
        engine = open_database(f"sqlite:///{path}")
        engine.dispose()  # closing the last connection folds the write-ahead log into the file
        return engine, path.read_bytes()
