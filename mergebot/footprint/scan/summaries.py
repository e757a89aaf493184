"""The references that leave a set of files, gathered folder by folder and remembered by tree id."""

import posixpath
from collections.abc import Container, Mapping

from mergebot.footprint.ecosystems.documents import is_own
from mergebot.footprint.objects import Entry, Kind, Memo, Objects, Walk, unwind
from mergebot.footprint.regions import EVERYTHING, NOTHING, Region, Source, join
from mergebot.footprint.scan.references import Reference, Via, is_test, reader
from mergebot.footprint.tree import Tree

Summary = Mapping[Reference, str]  # each with the first file that makes it; all paths start from one folder

FROM_THE_FILE = frozenset({Via.IMPORT, Via.PATH, Via.RUN})
_MOST_REFERENCES = 100_000  # a few objects can name one another often enough to describe billions of files


class Summaries:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._of_blobs: Memo[tuple[bytes, object], tuple[Reference, ...]] = Memo(200_000)
        self._of_trees: Memo[tuple[bytes, Region], Summary] = Memo(400_000)

    def age(self) -> None:
        self._of_blobs.age()
        self._of_trees.age()

    def of(self, tree: Tree, source: Source) -> tuple[str, Summary]:
        """The folder from which its paths start, and what leaves the source."""
        entry = tree.entry(source.path)
        if entry and entry.kind is Kind.FOLDER:
            known = self._of_trees.get((entry.oid, source.beneath))
            return source.path, unwind(self._of_tree(entry.oid, source.beneath)) if known is None else known
        folder, _, name = source.path.rpartition("/")
        found = self._of_file(name, entry) if entry and entry.kind is Kind.FILE and source.itself else ()
        return folder, dict.fromkeys(found, name)

    def _of_file(self, name: str, entry: Entry) -> tuple[Reference, ...]:
        if not (read := reader(name, executable=entry.mode == b"100755")):
            return ()
        found = self._of_blobs.get((entry.oid, read))
        if found is None:
            found = tuple(sorted(read(self._objects.blob(entry.oid))))
            self._of_blobs.keep((entry.oid, read), found, len(found) + 2)
        return tuple(Reference(via, text, True) for via, text, _ in found) if is_test(name) else found

    def _of_tree(self, tree: bytes, region: Region) -> Walk[Summary]:
        entries = self._objects.listing(tree)
        held = region.files(entries.keys())
        found: dict[Reference, str] = {}
        for name, entry in entries.items():
            if entry.kind is Kind.FILE and name in held:
                for reference in self._of_file(name, entry):
                    found.setdefault(reference, name)
            elif entry.kind is Kind.FOLDER and is_own(name) and (inner := region.folder(name)) is not NOTHING:
                known = self._of_trees.get((entry.oid, inner))
                below: Summary = (yield self._of_tree(entry.oid, inner)) if known is None else known
                in_tests = is_test(name)
                for (via, text, by_test), file in below.items():
                    path = f"{name}/{text}" if via in FROM_THE_FILE else text
                    found.setdefault(Reference(via, path, by_test or in_tests), f"{name}/{file}")
        summary = _leaving(found, region, entries)
        return self._of_trees.keep((tree, region), summary, len(summary) + 2)


def _leaving(found: Summary, region: Region, names: Container[str]) -> Summary:
    """Without the paths that stay within a folder's region. `names` is what the folder holds."""
    summary: dict[Reference, str] = {}
    for (via, text, by_test), file in found.items():
        if via in FROM_THE_FILE and _stays(text := posixpath.normpath(text), region):
            continue
        if via is Via.PYTHON and "__init__.py" not in names:
            top = text.partition(".")[0]
            via = Via.PYTHON_NEARBY if top in names or f"{top}.py" in names else via
        summary.setdefault(Reference(via, text, by_test), file)
    if len(summary) > _MOST_REFERENCES:
        return {Reference(Via.UNREAD, "is among files with too many references"): min(summary.values())}
    return summary


def _stays(path: str, region: Region) -> bool:
    if path == ".." or path.startswith("../"):
        return False
    return region is EVERYTHING or path == "." or (region.holds(path) and region.holds(join(path, "index")))
