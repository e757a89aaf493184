"""Many episodes, side by side, and the table of what came of them."""

import gc
import logging
import traceback
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import as_completed
from functools import partial

from mergebot.pools import process_pool
from mergebot.testing.chaos.episode import Options, play
from mergebot.testing.chaos.judge import Grade, Ruling
from mergebot.testing.chaos.people import Way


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


def _row(effect: str, way: Way | None) -> str:
    return way if way and way is not Way.PUSH and effect == "merge API" else effect
