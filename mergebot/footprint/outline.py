"""A tree cut down to its links and the files with certain names. Trees with one outline have the same packages."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from mergebot.footprint.globs import name_pattern
from mergebot.footprint.model import Gists
from mergebot.footprint.objects import Entry, Kind, Memo, Objects, Walk, decode, kind_of, unwind
from mergebot.footprint.regions import join


class Outline(NamedTuple):
    fingerprint: bytes
    size: int  # of all its entries, at any depth
    entries: tuple[tuple[bytes, Entry], ...]
    folders: tuple[tuple[bytes, bytes], ...]  # name and tree id of each folder whose own outline is not empty


_Sketch = tuple[tuple[tuple[bytes, Entry], ...], tuple[tuple[bytes, bytes], ...]]  # entries, and all folders

_EMPTY = Outline(hashlib.sha256().digest(), 0, (), ())
_BATCH = 10_000


class Outliner:
    def __init__(self, objects: Objects, names: Iterable[str], gists: Gists | None = None) -> None:
        self._objects, self._names, self._gists = objects, frozenset(names), gists or {}
        self._wanted = re.compile(name_pattern(sorted(self._names)).encode("utf-8", "surrogateescape")).fullmatch
        self._outlines: Memo[bytes, Outline] = Memo(500_000)

    def age(self) -> None:
        self._outlines.age()

    def covers(self, name: str) -> bool:
        return name in self._names or ("*" not in name and bool(self._wanted(name.encode("utf-8", "surrogateescape"))))

    def outline(self, tree: bytes) -> Outline:
        return self._outlines.get(tree) or unwind(self._draw(tree, self._sketch(tree)))

    def entries(self, tree: bytes) -> Iterator[tuple[str, Entry]]:
        pending = [("", tree)]
        while pending:
            folder, tree = pending.pop()
            outline = self.outline(tree)
            yield from ((join(folder, decode(name)), entry) for name, entry in outline.entries)
            pending += ((join(folder, decode(name)), inner) for name, inner in outline.folders)

    def _sketch(self, root: bytes) -> dict[bytes, _Sketch]:
        """Open every folder that is new to us, a level at a time so that git can be asked for many at once."""
        sketches: dict[bytes, _Sketch] = {}
        level = [root]
        while level:
            for start in range(0, len(level), _BATCH):
                self._objects.prefetch(batch := level[start : start + _BATCH])
                sketches.update((tree, self._open(tree)) for tree in batch)
            below = dict.fromkeys(oid for tree in level for _, oid in sketches[tree][1])
            level = [oid for oid in below if oid not in sketches and not self._outlines.get(oid)]
        self._objects.prefetch(entry.oid for entries, _ in sketches.values() for _, entry in entries)
        return sketches

    def _open(self, tree: bytes) -> _Sketch:
        entries, folders, wanted = [], [], self._wanted
        for mode, name, oid in self._objects.rows(tree):
            if mode == b"100644" and not wanted(name):  # nearly every row ends here
                continue
            kind = kind_of(mode)
            if kind is Kind.FOLDER:
                folders.append((name, oid))
            elif kind is Kind.LINK or (kind is Kind.FILE and wanted(name)):
                entries.append((name, Entry(mode, oid)))
        return tuple(entries), tuple(folders)

    def _identity(self, name: bytes, entry: Entry) -> bytes:
        if entry.kind is Kind.FILE and (parser := self._gists.get(decode(name).rpartition(".")[2])):
            with suppress(ValueError):
                return hashlib.sha256(ascii(self._objects.parsed(entry.oid, parser)).encode()).digest()
        return entry.oid

    def _draw(self, tree: bytes, sketches: dict[bytes, _Sketch]) -> Walk[Outline]:
        entries, all_folders = sketches.get(tree) or self._open(tree)
        if not entries and not all_folders:
            return self._outlines.keep(tree, _EMPTY)
        rows = [b"%s %s\0%s" % (entry.mode, name, self._identity(name, entry)) for name, entry in entries]
        folders, size = [], len(entries)
        for name, oid in all_folders:
            inner = self._outlines.get(oid) or (yield self._draw(oid, sketches))
            if inner.size:
                folders.append((name, oid))
                rows.append(b"40000 %s\0%s" % (name, inner.fingerprint))
                size += inner.size
        outline = Outline(hashlib.sha256(b"".join(rows)).digest(), size, entries, tuple(folders))
        return self._outlines.keep(tree, outline, len(rows) + 1)
