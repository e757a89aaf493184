"""A tree cut down to its links and the files with certain names. Trees with one outline have the same packages."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mergebot.footprint.memo import Memo
from mergebot.footprint.objects import Entry, Kind, Objects, Walk, decode, kind_of, unwind
from mergebot.footprint.regions import join


class Outline(NamedTuple):
    fingerprint: bytes
    size: int  # of all its entries, at any depth
    entries: tuple[tuple[bytes, Entry], ...]
    folders: tuple[tuple[bytes, bytes], ...]  # name and tree id of each folder whose own outline is not empty


_EMPTY = Outline(b"", 0, (), ())


def name_pattern(names: Iterable[str]) -> str:
    return "(?s:{})".format("|".join(".*".join(map(re.escape, name.split("*"))) for name in names))


class Outliner:
    def __init__(self, objects: Objects, names: Iterable[str]) -> None:
        self._objects, self._names = objects, frozenset(names)
        self._wanted = re.compile(name_pattern(sorted(self._names)).encode("utf-8", "surrogateescape")).fullmatch
        self._outlines: Memo[bytes, Outline] = Memo(500_000)

    def covers(self, name: str) -> bool:
        return name in self._names or ("*" not in name and bool(self._wanted(name.encode("utf-8", "surrogateescape"))))

    def outline(self, tree: bytes) -> Outline:
        return self._outlines.get(tree) or unwind(self._draw(tree))

    def entries(self, tree: bytes) -> Iterator[tuple[str, Entry]]:
        pending = [("", tree)]
        while pending:
            folder, tree = pending.pop()
            outline = self.outline(tree)
            yield from ((join(folder, decode(name)), entry) for name, entry in outline.entries)
            pending += ((join(folder, decode(name)), inner) for name, inner in outline.folders)

    def _draw(self, tree: bytes) -> Walk[Outline]:
        entries, folders, rows, size = [], [], [], 0
        for mode, name, oid in self._objects.rows(tree):
            if mode == b"100644" and not self._wanted(name):  # nearly every row ends here
                continue
            kind = kind_of(mode)
            if kind is Kind.FOLDER:
                inner = self._outlines.get(oid) or (yield self._draw(oid))
                if inner.size:
                    folders.append((name, oid))
                    rows.append(b"%s %s\0%s" % (mode, name, inner.fingerprint))
                    size += inner.size
            elif kind is Kind.LINK or (kind is Kind.FILE and self._wanted(name)):
                entries.append((name, Entry(mode, oid)))
                rows.append(b"%s %s\0%s" % (mode, name, oid))
                size += 1
        if not size:
            return self._outlines.keep(tree, _EMPTY)
        outline = Outline(hashlib.sha256(b"".join(rows)).digest(), size, tuple(entries), tuple(folders))
        return self._outlines.keep(tree, outline, len(rows) + 1)
