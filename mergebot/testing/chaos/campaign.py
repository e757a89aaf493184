"""Many episodes, side by side: the file that lets a long campaign be resumed, and the table of what came of them."""

import gc
import logging
import traceback
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import as_completed
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from pydantic import BaseModel, ValidationError

from mergebot.pools import process_pool
from mergebot.testing.chaos.episode import Options, play
from mergebot.testing.chaos.judge import Grade, Ruling
from mergebot.testing.chaos.people import Way
from mergebot.testing.chaos.stage import Feature


class _Bugs(logging.Handler):
    """The bot survives an exception by trying again later. Here that must not hide it."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info:
            self.seen.append(f"unexpected {record.exc_info[1]!r}")


def play_watched(seed: int, options: Options) -> Ruling:
    """An exception is this seed's failure, and no reason to stop the others."""
    bugs, bot_log = _Bugs(), logging.getLogger("mergebot")
    bot_log.addHandler(bugs)
    try:
        ruling = play(seed, options)
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        ruling = Ruling(seed, None, 0, violations=[f"the episode raised {error!r} at {place.filename}:{place.lineno}"])
        bot_log.info("%s", traceback.format_exc())
    finally:
        bot_log.removeHandler(bugs)
    ruling.violations += dict.fromkeys(bugs.seen)
    return ruling


def play_all(seeds: Sequence[int], options: Options, processes: int) -> Iterator[Ruling]:
    """The rulings, in the order that their episodes end."""
    episode = partial(play_watched, options=options)
    if min(processes, len(seeds)) <= 1:
        gc.freeze()  # or each full collection walks all that was imported
        yield from map(episode, seeds)
        return
    with process_pool(min(processes, len(seeds))) as pool:
        for played in as_completed([pool.submit(episode, seed) for seed in seeds]):
            yield played.result()


def table(rulings: Sequence[Ruling]) -> list[dict[str, str | int]]:
    """A row for each effect and fault. Landings are told apart by their way."""
    counts = Counter(
        (_row(one.effect, ruling.way), one.fault, one.grade) for ruling in rulings for one in ruling.graded
    )
    return [
        {"effect": effect, "fault": fault, **{grade.value: counts[effect, fault, grade] for grade in Grade}}
        for effect, fault in sorted({key[:2] for key in counts})
    ]


def features(rulings: Sequence[Ruling]) -> dict[str, int]:
    """How many episodes had each."""
    return {feature.value: sum(feature in ruling.features for ruling in rulings) for feature in Feature}


def _row(effect: str, way: Way | None) -> str:
    return way if way and way is not Way.PUSH and effect == "merge API" else effect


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
