"""Where to kill a step: at the moments when an undisturbed run was seen to change something."""

import operator
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count, islice, zip_longest
from typing import Any, NamedTuple

from mergebot.pipeline.worktree.outputs import parents
from mergebot.pipeline.worktree.selection import mark
from mergebot.verification.trials.proxy import Recording
from mergebot.verification.trials.snapshots import CACHES, is_cache
from mergebot.verification.trials.trial import Trial

_AT_RESULTS = 40
"""Kills at HTTP writes, at removals or renames of files, and at changes in the probe, for each of those kinds.
`--kills` asks for another number."""
_AT_OTHERS = 5
"""Kills at other writes to files, at printed lines, and between changes, for each of those kinds. `--kills` asks for
another number."""
_WATCHED_FILES = 100
_WATCHED_FOLDERS = 16
"""Topmost folders in which Linux stops the step at each write. Other folders are polled, so a brief state can be
missed."""
_FRACTIONS = (0.5, 0.25, 0.75)

Trigger = Callable[[float], bool]
"""Given the seconds that have passed, whether the kill is due."""


@dataclass
class Sign:
    """Something that shows a run's progress."""

    name: str
    look: Callable[[Trial], object]
    folders: Sequence[str] = ()
    """Where the writes are that change it."""
    is_result: bool = False
    """Each change marks a piece of work as finished, so a kill there is likeliest to show a fault."""
    changed: Callable[[Any, Any], object] = operator.ne
    times: list[float] = field(default_factory=list)
    """When it changed in an undisturbed run."""

    def timing(self, runs: Trial, times: list[float]) -> Callable[[float], None]:
        last = self.look(runs)

        def glance(passed: float) -> None:
            nonlocal last
            if self.changed(last, now := self.look(runs)):
                times.append(passed)
            last = now

        return glance

    def after(self, changes: int, delay: float = 0) -> Callable[[Trial], Trigger]:
        def watch(runs: Trial) -> Trigger:
            times: list[float] = []
            glance = self.timing(runs, times)

            def is_due(passed: float) -> bool:
                if len(times) < changes:
                    glance(passed)
                return len(times) >= changes and passed >= times[-1] + delay

            return is_due

        return watch


def learning(signs: Sequence[Sign], runs: Trial) -> Trigger:
    """Kills nothing, and notes when each sign changes."""
    glances = [sign.timing(runs, sign.times) for sign in signs]

    def never(passed: float) -> bool:
        for glance in glances:
            glance(passed)
        return False

    return never


def of_files(written: Collection[str]) -> list[Sign]:
    """A name that goes marks a result: a commit removes its journal, and a finished file loses its temporary name."""
    paths = sorted(path for path in written if not is_cache(path))
    folders = sorted({"", *parents(paths)}, key=lambda path: (path.count("/"), path))[:_WATCHED_FOLDERS]
    paths = paths[:: len(paths) // _WATCHED_FILES + 1]

    def names(runs: Trial) -> object:
        found = set()
        for folder in folders:
            with suppress(OSError):
                found |= {(folder, name) for name in os.listdir(f"{runs.root}/{folder}") if name not in CACHES}  # noqa: PTH208
        return found

    def marks(runs: Trial) -> object:
        return [mark(f"{runs.root}/{path}") for path in paths]

    removals = Sign("removal or rename", names, folders, is_result=True, changed=operator.sub)
    return [removals, Sign("file change", marks, folders)] if paths else []


class Moment(NamedTuple):
    words: str
    trigger: Callable[[Trial], Trigger]
    recording: Recording | None = None
    folders: Sequence[str] = ()


def moments(signs: Sequence[Sign], writes: Sequence[int], seconds: float, wanted: int | None) -> Iterator[Moment]:
    """HTTP writes, changes and fractions of the time take turns. Then the time between the changes is filled in."""
    at_writes = [
        Moment(f"at HTTP write {at + 1}", lambda runs: lambda _: runs.recording.kill_is_due, Recording("kill", at))
        for at in writes[: wanted or _AT_RESULTS]
    ]
    at_changes = [
        [
            Moment(f"at {sign.name} {at + 1} of {len(sign.times)}", sign.after(at + 1), None, sign.folders)
            for at in _spread(len(sign.times))[: wanted or (_AT_RESULTS if sign.is_result else _AT_OTHERS)]
        ]
        for sign in signs
    ]
    turns = zip_longest(at_writes, *at_changes, [_in_time(one, seconds) for one in _FRACTIONS])
    exact = [moment for turn in turns for moment in turn if moment]
    yield from exact[:wanted]
    lasting = [sign for sign in signs if len(sign.times) > 1]
    more = max(0, wanted - len(exact)) if wanted else min(_AT_OTHERS, sum(len(sign.times) - 1 for sign in lasting))
    for at, fraction in enumerate(islice(_fractions(), more)):
        if lasting:
            sign = lasting[at % len(lasting)]
            delay = fraction * (sign.times[-1] - sign.times[0])
            yield Moment(f"{delay:.3g} s after {sign.name} 1", sign.after(1, delay))
        else:
            yield _in_time(fraction, seconds)


def _in_time(fraction: float, seconds: float) -> Moment:
    return Moment(f"at {fraction:.0%} of its time", lambda _: lambda passed: passed >= fraction * seconds)


def _fractions() -> Iterator[float]:
    """However many are taken, they are spread evenly, and in step with no rhythm of the run's."""
    return (at * 0.6180339887 % 1 for at in count(1))


def _spread(size: int) -> list[int]:
    """All numbers below `size`: the first, and then the others in such an order."""
    picks = (int(fraction * size) for fraction in islice(_fractions(), 3 * size))
    return list(dict.fromkeys([0, *picks, *range(size)]))[:size]
