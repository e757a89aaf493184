"""The references that leave a set of files, gathered folder by folder and remembered by tree id."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from functools import lru_cache

from mergebot.footprint.ecosystems.documents import is_own
from mergebot.footprint.objects import Entry, Kind, Memo, Objects, Walk, unwind
from mergebot.footprint.regions import EVERYTHING, NOTHING, Region, Source, join
from mergebot.footprint.scan.references import FROM_THE_FILE, LARGEST_FILE, Reader, Reference, Via, is_test, reader
from mergebot.footprint.tree import Tree

Summary = Mapping[Reference, str]  # each with the first file that makes it; all paths start from one folder

_File = tuple[bytes, Reader]
_Folder = tuple[bytes, Region]
_Contents = tuple[dict[str, _File], dict[str, _Folder]]  # by name

_MOST_REFERENCES = 100_000  # a few objects can name one another often enough to describe billions of files
"""Imports and paths that leave one folder. With more, its package reads the whole tree."""


class Summaries:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._of_blobs: Memo[_File, tuple[Reference, ...]] = Memo(200_000)
        self._of_trees: Memo[_Folder, Summary] = Memo(400_000)

    def age(self) -> None:
        self._of_blobs.age()
        self._of_trees.age()

    def of(self, tree: Tree, source: Source) -> tuple[str, Summary]:
        """The folder from which its paths start, and what leaves the source."""
        entry = tree.entry(source.path)
        if entry and entry.kind is Kind.FOLDER:
            if (known := self._of_trees.get((entry.oid, source.beneath))) is not None:
                return source.path, known
            opened = self._open(entry.oid, source.beneath)
            self._read(file for files, _ in opened.values() for file in files.values())
            return source.path, unwind(self._of_tree((entry.oid, source.beneath), opened))
        folder, _, name = source.path.rpartition("/")
        file = _file(name, entry) if entry and source.itself else None
        return folder, dict.fromkeys(self._of_file(name, file) if file else (), name)

    def _open(self, tree: bytes, region: Region) -> dict[_Folder, _Contents]:
        """Every folder that is new to us, so that git can be asked for all their files at once."""
        opened, pending = {}, [(tree, region)]
        while pending:
            if (folder := pending.pop()) not in opened:
                opened[folder] = contents = self._contents(*folder)
                pending += (inner for inner in contents[1].values() if self._of_trees.get(inner) is None)
        return opened

    def _contents(self, tree: bytes, region: Region) -> _Contents:
        entries = self._objects.listing(tree)
        held = region.files(entries.keys())
        files = {name: file for name, entry in entries.items() if name in held and (file := _file(name, entry))}
        folders = ((name, entry.oid) for name, entry in entries.items() if entry.kind is Kind.FOLDER and is_own(name))
        return files, {name: (oid, inner) for name, oid in folders if (inner := region.folder(name)) is not NOTHING}

    def _read(self, files: Iterable[_File]) -> None:
        wanted = defaultdict(set)
        for oid, read in files:
            if self._of_blobs.get((oid, read)) is None:
                wanted[oid].add(read)
        for oid, content in self._objects.blobs(wanted, LARGEST_FILE):
            for read in wanted[oid]:
                found = tuple(sorted(read(content)))
                self._of_blobs.keep((oid, read), found, len(found) + 2)

    def _of_file(self, name: str, file: _File) -> Iterable[Reference]:
        while (found := self._of_blobs.get(file)) is None:
            self._read([file])
        return (Reference(via, text, True) for via, text, _ in found) if is_test(name) else found

    def _of_tree(self, folder: _Folder, opened: Mapping[_Folder, _Contents]) -> Walk[Summary]:
        (tree, region), (files, folders) = folder, opened.get(folder) or self._contents(*folder)
        found: dict[Reference, str] = {}
        for name, file in files.items():
            for reference in self._of_file(name, file):
                found.setdefault(reference, name)
        for name, inner in folders.items():
            known = self._of_trees.get(inner)
            below: Summary = (yield self._of_tree(inner, opened)) if known is None else known
            in_tests = is_test(name)
            for reference, path in below.items():
                via, text, by_test = reference
                if via in FROM_THE_FILE:
                    text = text[3:] or "." if text[:3] in ("..", "../") else f"{name}/{text}"
                    reference = Reference(via, text, by_test or in_tests)
                elif in_tests:
                    reference = Reference(via, text, True)
                if reference not in found:
                    found[reference] = f"{name}/{path}"
        summary = _leaving(found, region, self._objects.listing(tree))
        return self._of_trees.keep(folder, summary, len(summary) + 2)


def _file(name: str, entry: Entry) -> _File | None:
    read = reader(name, executable=entry.mode == b"100755") if entry.kind is Kind.FILE else None
    return read and (entry.oid, read)


def _leaving(found: Summary, region: Region, names: Container[str]) -> Summary:
    """Without the paths that stay within a folder's region. `names` is what the folder holds."""
    summary: dict[Reference, str] = {}
    for reference, file in found.items():
        via, text, by_test = reference
        if via in FROM_THE_FILE:
            if text[:3] not in ("..", "../") and (region is EVERYTHING or _is_held(text, region)):
                continue
        elif via is Via.PYTHON and "__init__.py" not in names:
            top = text.partition(".")[0]
            if top in names or f"{top}.py" in names:
                reference = Reference(Via.PYTHON_NEARBY, text, by_test)
        summary.setdefault(reference, file)
    if len(summary) > _MOST_REFERENCES:
        return {Reference(Via.UNREAD, "is among files with too many references"): min(summary.values())}
    return summary


@lru_cache(maxsize=10_000)
def _is_held(path: str, region: Region) -> bool:
    """Whether it is a file or a folder."""
    return path == "." or (region.holds(path) and region.holds(join(path, "index")))
