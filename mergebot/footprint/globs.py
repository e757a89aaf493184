r"""Globs as GitHub Actions' path filters read them.

- `*` is any text without a slash.
- `**` is any text, so `**.js` is every such file. `**/` may also be no folder at all.
- `?` makes the character before it optional, as in `*.jsx?`, and `+` repeats it.
- `[a-c0-9]` is one of those characters.
- `\` makes the next character plain, as in `c\+\+/**`.
- A glob that starts with `!` excludes. In a list, the last glob that matches decides.
"""

# A list is one automaton that follows all alternatives at once, so nothing backtracks.

import re
from collections.abc import Iterable, Iterator, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass, replace
from functools import lru_cache

from mergebot.footprint.regions import EVERYTHING, NOTHING, Region, Source

_TOKEN = re.compile(r"\\.|(?<![^/])\*{2,}/|\*+|\[(?:\\.|[^\]\\])+\]|.", re.DOTALL)
_RANGE = re.compile(r"\\?(.)(?:-\\?(.))?", re.DOTALL)
_SPECIAL = re.compile(r"[\\*?+\[\]!]")
_PLAIN_FOLDERS = re.compile(r"(?:[^\\*?+\[/]+/(?![?+]))*")
_BEFORE_ENDING = re.compile(r"[\\*?+\[\]/]")
_MOST_STATES = 4096


@dataclass(frozen=True)
class _Step:
    """One character to consume."""

    ranges: tuple[tuple[str, str], ...] = ()
    repeats: bool = False
    skips: tuple[int, ...] = ()  # how far ahead the automaton may jump without consuming it


_ANY_TEXT = _Step((("\0", "\U0010ffff"),), repeats=True, skips=(1,))
_ANY_NAME = _Step((("\0", "."), ("0", "\U0010ffff")), repeats=True, skips=(1,))
_ANY_FOLDERS = (_Step(skips=(1, 3)), _ANY_TEXT, _Step((("/", "/"),)))
_END = _Step()


def _steps(pattern: str) -> list[_Step]:
    steps: list[_Step] = []
    for token in _TOKEN.findall(pattern):
        if token.startswith("*"):
            steps += _ANY_FOLDERS if token.endswith("/") else [_ANY_NAME if token == "*" else _ANY_TEXT]
        elif token == "?" and steps:
            steps[-1] = replace(steps[-1], skips=(1,))
        elif token == "+" and steps:
            steps.append(replace(steps[-1], repeats=True, skips=(1,)))
        elif token.startswith("[") and token != "[":
            steps.append(_Step(tuple((low, high or low) for low, high in _RANGE.findall(token[1:-1]))))
        else:
            steps.append(_Step(((token[-1], token[-1]),)))
    return [*steps, _END]


class _Automaton:
    """Positions count through all patterns in order, so a higher position belongs to a later pattern."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._steps: list[_Step] = []
        self._includes: list[bool] = []
        self._states: dict[frozenset[int], _State] = {}
        starts = []
        for pattern in patterns:
            steps = _steps(pattern.removeprefix("!"))
            starts.append(len(self._steps))
            self._steps += steps
            self._includes += [not pattern.startswith("!")] * len(steps)
        self.start = self._state(starts)
        # Most names can be turned down by how they end, without a step for each character.
        self.endings = tuple(_BEFORE_ENDING.split(pattern)[-1] for pattern in patterns if not pattern.startswith("!"))

    def advance(self, positions: Iterable[int], character: str) -> "_State":
        return self._state(
            position if self._steps[position].repeats else position + 1
            for position in positions
            if any(low <= character <= high for low, high in self._steps[position].ranges)
        )

    def last_match(self, positions: Iterable[int]) -> int | None:
        return max((position for position in positions if self._steps[position] is _END), default=None)

    def may_exclude(self, positions: Iterable[int], after: int) -> bool:
        """Whether a pattern later than this position could yet exclude something."""
        return any(position > after and not self._includes[position] for position in positions)

    def _state(self, seeds: Iterable[int]) -> "_State":
        reached, pending = set(), list(seeds)
        while pending:
            if (position := pending.pop()) not in reached:
                reached.add(position)
                pending += (position + skip for skip in self._steps[position].skips)
        positions = frozenset(reached)
        if positions not in self._states:
            if len(self._states) >= _MOST_STATES:
                self._forget()
            last = self.last_match(positions)
            accepts = last is not None and self._includes[last]
            self._states[positions] = _State(self, positions, accepts, self._foregone(positions))
        return self._states[positions]

    def _foregone(self, positions: frozenset[int]) -> Region | None:
        """The answer for every path from here on, if it is already certain."""
        possible = set()
        for position in sorted(positions, reverse=True):
            if self._steps[position] is not _END:
                possible.add(self._includes[position])
            if self._steps[position] is _ANY_TEXT and self._steps[position + 1] is _END:
                break  # a final `**` matches whatever follows, and overrules the patterns before it
        else:
            possible.add(False)
        return None if len(possible) > 1 else EVERYTHING if True in possible else NOTHING

    def _forget(self) -> None:
        for state in (self.start, *self._states.values()):
            state.moves.clear()
        self._states.clear()


class _State(Region):
    def __init__(self, automaton: _Automaton, positions: frozenset[int], accepts: bool, same: Region | None) -> None:
        self._automaton, self._positions = automaton, positions
        self.accepts, self.region = accepts, same or self
        self.moves: dict[str, _State] = {}

    def files(self, names: AbstractSet[str]) -> AbstractSet[str]:
        endings = self._automaton.endings
        return {name for name in names if name.endswith(endings) and self.after(name).accepts}

    def folder(self, name: str) -> Region:
        return self.after(f"{name}/").region

    def whole_submodule(self, name: str) -> bool:
        itself, inside = self.after(name), self.after(f"{name}/")
        match = self._automaton.last_match(itself._positions)
        if match is None:
            return inside.region is EVERYTHING
        return itself.accepts and not self._automaton.may_exclude(inside._positions, after=match)

    def after(self, text: str) -> "_State":
        state = self
        for character in text:
            try:
                state = state.moves[character]
            except KeyError:
                state = state.moves.setdefault(character, self._automaton.advance(state._positions, character))
        return state


@lru_cache(maxsize=1024)
def _start(patterns: tuple[str, ...]) -> _State:
    return _Automaton(patterns).start


def region(patterns: Sequence[str]) -> Region:
    """The paths that a list of patterns selects."""
    return _start(tuple(patterns)).region


def matches(patterns: Sequence[str], text: str) -> bool:
    return _start(tuple(patterns)).after(text).accepts


def is_plain(pattern: str) -> bool:
    """Whether it names just one path, to include or to exclude."""
    return not _SPECIAL.search(pattern.removeprefix("!"))


def escape(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", text)


def sources(patterns: Sequence[str]) -> Iterator[Source]:
    """What `region` selects, as one source for each pattern that includes."""
    for index, pattern in enumerate(patterns):
        if pattern.startswith("!"):
            continue
        exclusions = [later for later in patterns[index + 1 :] if later.startswith("!")]
        if pattern and not _SPECIAL.search(pattern):
            yield Source(pattern, NOTHING, itself=not exclusions or matches([pattern, *exclusions], pattern))
            continue
        plain = _PLAIN_FOLDERS.match(pattern)
        folder = plain[0].removesuffix("/") if plain else ""
        if pattern == f"{folder}/**" and folder and not exclusions:
            yield Source(folder)
        else:
            yield Source(folder, region([pattern, *exclusions]).at(folder))


def name_pattern(names: Iterable[str]) -> str:
    """A regular expression for any of these names, in which `*` is any text."""
    return "(?s:{})".format("|".join(".*".join(map(re.escape, name.split("*"))) for name in names))
