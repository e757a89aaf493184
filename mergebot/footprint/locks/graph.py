"""Entries and their references, hashed so that each hash covers all that its entry can reach."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import networkx as nx

from mergebot.footprint.locks.shapes import Unreadable

# The first part is the kind of entry. A key never depends on where in the file its entry is.
Key = tuple[str, ...]
# From a member's folder and name to the entries that stand for it.
Locate = Callable[[str, str], Sequence[Key]]

WHOLE_FILE: Key = ("whole file",)
_SETTINGS: Key = ("settings",)
_MAX_REFERENCES = 1_000_000  # an ambiguous name refers to all its entries, so references can outgrow the file

_canonical = json.JSONEncoder(sort_keys=True, default=str).encode  # TOML has dates


def _hash(*parts: object) -> str:
    return hashlib.sha256(_canonical(parts).encode()).hexdigest()


@dataclass(frozen=True)
class HashedLock:
    hashes: Mapping[Key, str]
    locate: Locate

    def slice(self, members: Iterable[tuple[str, str]]) -> str | None:
        covered = {self.hashes[_SETTINGS]}
        for directory, name in members:
            keys = self.locate(directory, name)
            if not keys or any(key not in self.hashes for key in keys):
                return None
            covered.update(self.hashes[key] for key in keys)
        return hashlib.sha256("".join(sorted(covered)).encode()).hexdigest()


class Graph:
    """A lock file being read. A reference to an entry that is never added stands for the whole file."""

    def __init__(self, text: str) -> None:
        self._entries: dict[Key, tuple[object, set[Key]]] = {WHOLE_FILE: (text, set())}
        self._references = 0

    def add(self, key: Key, content: object, needs: Iterable[Key] = ()) -> None:
        if key in self._entries:
            raise Unreadable("an entry is there twice")
        listed = list(needs)
        self._references += len(listed)
        if self._references > _MAX_REFERENCES:
            raise Unreadable("too many references")
        self._entries[key] = (content, set(listed))

    def finish(self, *, settings: object, root: Iterable[Key], locate: Locate) -> HashedLock:
        """Every slice will cover `settings`, and all that the entries in `root` reach."""
        self.add(_SETTINGS, settings, root)
        references: nx.DiGraph[Key] = nx.DiGraph()
        references.add_nodes_from(self._entries)
        own = {}
        for key, (content, needs) in self._entries.items():
            targets = sorted(need if need in self._entries else WHOLE_FILE for need in needs)
            references.add_edges_from((key, target) for target in targets)
            own[key] = _hash(key, content, targets)
        return HashedLock(_merkle_hashes(references, own), locate)


def _merkle_hashes(references: "nx.DiGraph[Key]", own: Mapping[Key, str]) -> dict[Key, str]:
    """Entries in a cycle reach the same things, so they share one hash."""
    cycles = nx.condensation(references)
    hashes: dict[int, str] = {}
    for cycle in reversed(list(nx.topological_sort(cycles))):
        inside = sorted(own[key] for key in cycles.nodes[cycle]["members"])
        hashes[cycle] = _hash(inside, sorted(hashes[below] for below in cycles.successors(cycle)))
    return {key: hashes[cycle] for key, cycle in cycles.graph["mapping"].items()}
