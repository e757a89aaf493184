"""Many episodes, side by side, and the table of what came of them."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

from mergebot.chaos.episode import Options, play
from mergebot.chaos.judge import Grade, Ruling
from mergebot.chaos.people import Way


class _Bugs(logging.Handler):
    """The bot survives an exception by trying again later. Here that must not hide it."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info:
            self.seen.append(f"unexpected {record.exc_info[1]!r}")


def play_watched(seed: int, options: Options) -> Ruling:
    bugs, log = _Bugs(), logging.getLogger("mergebot")
    log.addHandler(bugs)
    try:
        ruling = play(seed, options)
    except Exception as error:
        error.add_note(f"in the episode with seed {seed}")
        raise
    finally:
        log.removeHandler(bugs)
    ruling.violations += dict.fromkeys(bugs.seen)
    return ruling


def play_all(seeds: Iterable[int], options: Options, processes: int) -> Iterator[Ruling]:
    episode = partial(play_watched, options=options)
    if processes == 1:
        yield from map(episode, seeds)
        return
    pool = ProcessPoolExecutor(processes, get_context("spawn"))
    try:
        yield from pool.map(episode, seeds)
    finally:
        pool.shutdown(cancel_futures=True)


def table(rulings: Sequence[Ruling]) -> list[dict[str, str | int]]:
    """A row for each effect and fault. Landings are told apart by their way."""
    counts = Counter(
        (ruling.way if one.effect == "merge API" and ruling.way is not Way.PUSH else one.effect, one.fault, one.grade)
        for ruling in rulings
        for one in ruling.graded
    )
    return [
        {"effect": effect, "fault": fault, **{grade.value: counts[effect, fault, grade] for grade in Grade}}
        for effect, fault in sorted({key[:2] for key in counts})
    ]
