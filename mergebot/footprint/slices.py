"""Which slices of a tree's lock files count for whom."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence

from mergebot.footprint.ecosystems import ECOSYSTEMS, PARSERS
from mergebot.footprint.layout import Layout, PackageInfo
from mergebot.footprint.objects import Kind
from mergebot.footprint.regions import lineage
from mergebot.footprint.tree import TreeFiles

_Place = tuple[str | None, str]  # a workspace's root, and its ecosystem


class Slices:
    def __init__(self, files: TreeFiles, layout: Layout) -> None:
        self._files = files
        named = files.named(*PARSERS)
        self.paths = [path for path in named if files.kind(path) is Kind.FILE and not layout.ignored.holds(path)]
        self._at: dict[_Place, list[str]] = defaultdict(list)
        for path in self.paths:
            self._at[_place(path)].append(path)
        manifests = (one for package in layout.every_package.values() for one in package.manifests)
        self._workspaces = {(one.workspace, one.ecosystem) for one in manifests}
        self._named_roots: dict[_Place, list[tuple[str, str]]] = {
            (one.directory, one.ecosystem): [("", one.name)]
            for one in layout.loose
            if ECOSYSTEMS[one.ecosystem].locks_root_by_name and one.name
        }

    def files_of(self, package: PackageInfo) -> list[str]:
        """The lock files of the workspaces that it is a member of."""
        return [path for one in package.manifests for path in self._at.get((one.workspace, one.ecosystem), ())]

    def of_package(self, package: PackageInfo) -> dict[str, str]:
        """One member's slice each: those of the packages that it needs come with their parts."""
        slices = {}
        for manifest in package.manifests:
            # A workspace may also lock a package that is no member, if a member depends on it by path.
            is_member = manifest.workspace is not None
            for root in [manifest.workspace] if is_member else list(lineage(manifest.directory))[1:]:
                for path in self._at.get((root, manifest.ecosystem), ()):
                    folder = posixpath.relpath(f"/{manifest.directory}", f"/{root}")
                    cut = self._cut(path, [("" if folder == "." else folder, manifest.name)])
                    if cut or is_member:
                        slices[path] = self._excerpt(path, cut)
        return slices

    def of_root(self, path: str) -> str:
        """The settings, and what the root resolves to. A lock file of no known workspace counts whole."""
        return self._excerpt(path, self._cut(path, []) if _place(path) in self._workspaces else None)

    def _cut(self, path: str, members: Sequence[tuple[str, str]]) -> str | None:
        lock = self._files.parsed(path, PARSERS[posixpath.basename(path)])
        return lock.slice([*members, *self._named_roots.get(_place(path), ())]) if lock else None

    def _excerpt(self, path: str, cut: str | None) -> str:
        entry = self._files.entry(path)
        return f"{entry.mode.decode()} {cut or entry.oid.hex()}" if entry else ""


def _place(path: str) -> _Place:
    folder, _, name = path.rpartition("/")
    return folder, next(one.name for one in ECOSYSTEMS.values() if name in one.slicers)
