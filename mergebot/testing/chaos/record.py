"""Rulings kept in a file, one JSON line each, so that a long campaign can be stopped and resumed."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel, ValidationError

from mergebot.testing.chaos.episode import Options
from mergebot.testing.chaos.judge import Ruling

_OPENING = b'{"options":{"fault_rate":'


class RecordError(Exception):
    """The file cannot be read or written, or is something else."""


class _Line(BaseModel):
    options: Options
    ruling: Ruling


class Record:
    """A file may mix options. This sees the episodes that were played with one set of them."""

    def __init__(self, path: Path, options: Options) -> None:
        self._path, self._options = path, options

    def resume(self) -> dict[int, Ruling]:
        """The rulings so far, by seed. A torn last line is cut off, once all before it has proved to be a record."""
        rulings = {}
        with self._explained(), self._path.open("a+b") as file:
            file.seek(0)
            for number, text in enumerate(file, 1):
                if not text.endswith(b"\n") and _OPENING.startswith(text[: len(_OPENING)]):
                    file.truncate(file.tell() - len(text))
                elif (line := self._parse(number, text)).options == self._options:
                    rulings[line.ruling.seed] = line.ruling
        return rulings

    def append(self, ruling: Ruling) -> None:
        with self._explained(), self._path.open("ab") as file:
            file.write(_Line(options=self._options, ruling=ruling).model_dump_json().encode() + b"\n")

    def _parse(self, number: int, text: bytes) -> _Line:
        foreign = RecordError(f"{self._path} is not a record of `mergebot chaos`: line {number} is no episode's ruling")
        if not text.endswith(b"\n"):
            raise foreign
        try:
            return _Line.model_validate_json(text)
        except ValidationError:
            raise foreign from None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RecordError(f"cannot use {self._path}: {error.strerror or error}") from error
