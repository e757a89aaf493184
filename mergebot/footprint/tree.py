"""One tree by path, and a view of it that remembers what it was asked."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from mergebot.footprint.globs import name_pattern
from mergebot.footprint.objects import Entry, Kind, Objects, of_any_size
from mergebot.footprint.outline import Outliner
from mergebot.footprint.regions import Source, join

T = TypeVar("T")

# A few objects can name one another often enough to describe billions of paths.
_LARGEST_OUTLINE = 500_000
"""Manifests and symbolic links in a tree. With more it is not searched for packages, and every job reads all of it."""


class Tree:
    def __init__(self, objects: Objects, oid: str) -> None:
        self.objects, self.oid = objects, bytes.fromhex(oid)
        self._listings: dict[str, Mapping[str, Entry]] = {}

    def entry(self, path: str) -> Entry | None:
        """What is at a path. No link is followed."""
        folder, _, name = path.rpartition("/")
        return self.listing(folder).get(name) if path else Entry(b"40000", self.oid)

    def kind(self, path: str) -> Kind | None:
        entry = self.entry(path)
        return entry.kind if entry else None

    def listing(self, folder: str) -> Mapping[str, Entry]:
        """Empty if there is no such folder."""
        if folder not in self._listings:
            listing = self.objects.listing(self.oid)
            for name in folder.split("/") if folder else ():
                entry = listing.get(name)
                listing = self.objects.listing(entry.oid) if entry and entry.kind is Kind.FOLDER else {}
            self._listings[folder] = listing
        return self._listings[folder]

    def submodule_above(self, path: str) -> Entry | None:
        above = ""
        for name in path.split("/"):
            above = join(above, name)
            entry = self.entry(above)
            if entry is None or entry.kind is not Kind.FOLDER:
                return entry if entry and entry.kind is Kind.SUBMODULE else None
        return None

    def content(self, source: Source) -> Entry | None:
        """One mode and id that stand for all that a source holds here. None if it holds nothing."""
        entry = self.entry(source.path) or self.submodule_above(source.path)
        if entry is None:
            return None
        kind = entry.kind
        if kind is Kind.FOLDER:
            pruned = self.objects.pruned(entry.oid, source.beneath)
            return Entry(entry.mode, pruned) if pruned else None
        return entry if source.itself or kind is Kind.SUBMODULE else None


@dataclass
class _Derived:
    paths: Sequence[str]
    function: Callable[[Tree], object]
    result: object
    entries: list[Entry | None]  # at the paths, in the last tree that gave this result

    def holds_for(self, tree: Tree) -> bool:
        entries = list(map(tree.entry, self.paths))
        if entries != self.entries and self.function(tree) != self.result:
            return False
        self.entries = entries
        return True


class TreeFiles:
    """The `Files` of a tree. What was worked out from them is also true of any tree that answers alike."""

    def __init__(self, tree: Tree, outliner: Outliner) -> None:
        self._tree, self._outliner = tree, outliner
        self._kinds_seen: dict[str, Kind | None] = {}
        self._entries_seen: dict[str, Entry | None] = {}
        self._derived: list[_Derived] = []
        self._sources_seen: list[tuple[Source, bool]] = []
        self._searched_everywhere = False

    def answers_alike(self, other: Tree) -> bool:
        if other.oid == self._tree.oid:
            return True
        return (
            not self._searched_everywhere
            and self._outliner.outline(other.oid).fingerprint == self._outliner.outline(self._tree.oid).fingerprint
            and all(one.holds_for(other) for one in self._derived)  # first, as it may ask further questions
            and all(other.entry(path) == entry for path, entry in self._entries_seen.items())
            and all(other.kind(path) is kind for path, kind in self._kinds_seen.items())
            and all((other.content(source) is not None) is held for source, held in self._sources_seen)
        )

    @cached_property
    def too_large(self) -> bool:
        """If so, it shows no manifests and no links."""
        return self._outliner.outline(self._tree.oid).size > _LARGEST_OUTLINE

    @cached_property
    def _outlined(self) -> dict[str, Entry]:
        return {} if self.too_large else dict(sorted(self._outliner.entries(self._tree.oid)))

    def named(self, *names: str) -> Sequence[str]:
        paths = list(self._outlined)
        if not all(map(self._outliner.covers, names)) and not self.too_large:
            self._searched_everywhere = True
            paths = sorted(path for path, _ in Outliner(self._tree.objects, names).entries(self._tree.oid))
        wanted = re.compile(name_pattern(names)).fullmatch
        return [path for path in paths if wanted(path.rpartition("/")[2])]

    def has_any(self, source: Source) -> bool:
        self._sources_seen.append((source, self._tree.content(source) is not None))
        return self._sources_seen[-1][1]

    def exists(self, path: str) -> bool:
        return self.kind(path) is not None

    def parsed(self, path: str, parser: Callable[[bytes], T]) -> T | None:
        entry = self.entry(path)
        return self._tree.objects.parsed(entry.oid, parser) if entry and entry.kind is Kind.FILE else None

    def kind(self, path: str) -> Kind | None:
        if path in self._outlined:
            return self._outlined[path].kind
        return self._kinds_seen.setdefault(path, self._tree.kind(path))

    def entry(self, path: str) -> Entry | None:
        return self._outlined.get(path) or self._entries_seen.setdefault(path, self._tree.entry(path))

    def derived(self, paths: Sequence[str], function: Callable[[Tree], T]) -> T:
        """The result of a function that looks only beneath these paths. A tree that gives the same answers alike."""
        result = function(self._tree)
        self._derived.append(_Derived(paths, function, result, list(map(self._tree.entry, paths))))
        return result

    def names_in(self, folder: str) -> list[str]:
        self.entry(folder)
        return list(self._tree.listing(folder))

    def links(self) -> dict[str, str]:
        """Each link's path, in order, and its target as written."""
        return {
            path: self._tree.objects.parsed(entry.oid, _link_target)
            for path, entry in self._outlined.items()
            if entry.kind is Kind.LINK
        }


@of_any_size
def _link_target(content: bytes) -> str:
    return content.partition(b"\0")[0].decode("utf-8", "surrogateescape")
