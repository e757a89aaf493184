"""Lock files by slice: a package's digest covers only the entries that it resolves to.

Each format's reader lists entries and what they refer to in a `Graph`, which hashes them once:

    lock = PARSERS["uv.lock"](content)
    lock.slice([("services/api", "api")])  # moves when api's dependencies do, and not when web's do
"""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from mergebot.config.parsing import Composer
from mergebot.footprint.ecosystems.documents import Unreadable
from mergebot.footprint.graphs import Cycles
from mergebot.footprint.objects import of_any_size

# The first part is the kind of entry. A key never depends on where in the file its entry is.
Key = tuple[str, ...]
# From a member's folder and name to the entries that stand for it.
Locate = Callable[[str, str], Sequence[Key]]
# From a dependency's name and range to the entries that it may mean.
Find = Callable[[str, str], Sequence[Key]]

MAX_BYTES = 32 * 2**20
"""Size of a lock file. A larger one is not sliced, so every package reads all of it."""
_MAX_DEPTH = 32
"""Levels of nesting in a lock file's YAML. With more it is not sliced."""
_MAX_VALUES = 4_000_000  # a few bytes can make one, and it takes sixty in memory
"""Lines, commas and opening brackets of a lock file, together. With more it is not sliced."""
WHOLE_FILE: Key = ("whole file",)
_SETTINGS: Key = ("settings",)
_MAX_REFERENCES = 1_000_000  # an ambiguous name refers to all its entries, so references can outgrow the file
"""References between the entries of a lock file. With more it is not sliced."""

_canonical = json.JSONEncoder(sort_keys=True, default=str).encode  # TOML has dates


def _hash(*parts: object) -> str:
    return hashlib.sha256(_canonical(parts).encode()).hexdigest()


@dataclass(frozen=True)
class Lock:
    hashes: Mapping[Key, str]
    locate: Locate | None  # None if the file lists no members
    find: Find | None
    libraries: Mapping[str, Sequence[Key]]  # the third-party entries, by the name that they are installed under

    def slice(self, members: Iterable[tuple[str, str]], wanted: Iterable[tuple[str, str]] = ()) -> str | None:
        """A hash of the global settings and of all that the root and these members resolve to.

        A member is its folder, relative to the lock file's, and its name: Cargo.lock records no folders.
        None if one of them is not known, so that the file counts whole. `wanted` is what their manifests ask
        for, for a format that does not record all of it.
        """
        covered = {self.hashes[_SETTINGS]}
        if self.find:
            covered.update(self.hashes[key] for pair in wanted for key in self.find(*pair))
        for keys in [self.locate(*member) for member in members] if self.locate else []:
            if not keys or any(key not in self.hashes for key in keys):
                return None
            covered.update(self.hashes[key] for key in keys)
        return hashlib.sha256("".join(sorted(covered)).encode()).hexdigest()


class Graph:
    """A lock file being read. A reference to an entry that is never added stands for the whole file."""

    def __init__(self, text: str) -> None:
        self._entries: dict[Key, tuple[object, set[Key]]] = {WHOLE_FILE: (text, set())}
        self._libraries: dict[str, list[Key]] = {}
        self._references = 0

    def add(self, key: Key, content: object, needs: Iterable[Key] = ()) -> None:
        if key in self._entries:
            raise Unreadable("an entry is there twice")
        listed = list(needs)
        self._references += len(listed)
        if self._references > _MAX_REFERENCES:
            raise Unreadable("too many references")
        self._entries[key] = (content, set(listed))

    def install(self, name: str, key: Key) -> None:
        """Say that a member might load this entry under this name without having declared it."""
        self._libraries.setdefault(name, []).append(key)

    def finish(self, *, settings: object, root: Iterable[Key], locate: Locate | None, find: Find | None = None) -> Lock:
        """Every slice will cover `settings`, and all that the entries in `root` reach."""
        self.add(_SETTINGS, settings, root)
        edges = {
            key: sorted(need if need in self._entries else WHOLE_FILE for need in needs)
            for key, (_, needs) in self._entries.items()
        }
        hashes = Cycles(edges).hashes(
            lambda key: _hash(key, self._entries[key][0], edges[key]),
            lambda own, below: _hash(sorted(own), sorted(below)),
        )
        return Lock(hashes, locate, find, self._libraries)


class PlainYaml(Composer[object]):
    """The YAML that pnpm and Yarn write: mappings, lists and text."""

    max_depth = _MAX_DEPTH

    def scalar(self, event: Any) -> object:
        return event.value

    def alias(self, event: Any) -> object:
        raise Unreadable("it has an alias")

    def collection(self, opening: Any, children: list[object], closing: Any) -> object:
        if isinstance(opening, yaml.SequenceStartEvent):
            return children
        mapping = {key: value for key, value in zip(children[::2], children[1::2], strict=True) if isinstance(key, str)}
        if 2 * len(mapping) != len(children) or "<<" in mapping:
            raise Unreadable("a key is repeated, merged or not text")
        return mapping


def parser(read: Callable[[str], Lock]) -> Callable[[bytes], Lock | None]:
    def parse(content: bytes) -> Lock | None:
        """None if the file cannot be read, so that it counts whole."""
        if len(content) > MAX_BYTES or sum(map(content.count, b"\n,[{")) > _MAX_VALUES:
            return None
        try:
            return read(content.decode("utf-8-sig").replace("\r\n", "\n"))
        except (
            ValueError,
            RecursionError,
            yaml.YAMLError,
        ):  # bad UTF-8, JSON and TOML are ValueErrors
            return None

    return of_any_size(parse, MAX_BYTES)
