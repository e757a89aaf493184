"""Which slices of a tree's lock files count for whom.

The whole file counts instead:

- for any other format, such as `bun.lock`, and for a member of a Yarn workspace that is nested in another;
- if it is malformed or too large, or lacks a member or a required entry;
- for a job with no package, a package that only the config declares, and wherever `inputs` or a link takes it in.

A slice also covers the libraries that a package imports without declaring them. Python's are matched by name, as `yaml`
is to PyYAML. If an import matches no entry, that package reads the whole file.

A slice misses a library that is loaded without an import, such as a pytest plugin or any `@types/*` that TypeScript has
in sight. It also misses a Cargo feature that another member's dependency turns on, under `cargo test --workspace`.
Declare such a dependency, or put the lock file in the job's `inputs`.
"""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from hashlib import sha256

from mergebot.footprint.ecosystems import ECOSYSTEMS, PARSERS
from mergebot.footprint.ecosystems.locks import Lock
from mergebot.footprint.layout import Layout, PackageInfo
from mergebot.footprint.objects import Kind
from mergebot.footprint.regions import join, lineage
from mergebot.footprint.tree import TreeFiles

_Place = tuple[str | None, str]  # a workspace's root, and its ecosystem
_WHOLE_IN_FORMAT_1 = ("yarn.lock", "poetry.lock")


class Slices:
    def __init__(self, files: TreeFiles, layout: Layout, format: int) -> None:
        self._files, self._format = files, format
        named = files.named(*(name for name in PARSERS if format >= 2 or name not in _WHOLE_IN_FORMAT_1))
        self.paths = [path for path in named if files.kind(path) is Kind.FILE and not layout.ignored.holds(path)]
        self._at: dict[_Place, list[str]] = defaultdict(list)
        for path in self.paths:
            self._at[_place(path)].append(path)
        manifests = [one for package in layout.every_package.values() for one in package.manifests]
        self._workspaces = {(one.workspace, one.ecosystem) for one in manifests}
        self._around = {(above, one.ecosystem) for one in manifests for above in lineage(one.directory)}
        self._roots = {one.manifest: one for one in layout.loose if not one.doubt}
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
                    cut = self._cut(path, [("" if folder == "." else folder, manifest.name)], manifest.wanted)
                    if cut or is_member:
                        slices[path] = self._excerpt(path, cut)
            if manifest.workspace and self._format >= 2 and (manifest.workspace, manifest.ecosystem) not in self._at:
                # Yarn's workspaces nest, and the outermost holds the lock file.
                outer = (self._at.get((above, manifest.ecosystem), ()) for above in lineage(manifest.workspace))
                slices |= {path: self._excerpt(path, None) for paths in outer for path in paths}
        return slices

    def of_root(self, path: str) -> str:
        """The settings, and what the root resolves to. A lock file of no known workspace counts whole."""
        return self._excerpt(path, self._cut(path, []) if self._is_shared(path) else None)

    def around(self, folder: str, ecosystem: str) -> dict[str, Collection[str]]:
        """The sliced lock files above a folder, each with the names of its third-party entries."""
        paths = (path for above in lineage(folder) for path in self._at.get((above, ecosystem), ()))
        return {path: lock.libraries.keys() for path in paths if self._is_shared(path) and (lock := self._lock(path))}

    def of_libraries(self, path: str, names: Collection[str | None]) -> str:
        """These entries, and all that they resolve to. None stands for the whole file."""
        if not (lock := self._lock(path)) or None in names:
            return self._excerpt(path, None)
        hashes = sorted(lock.hashes[key] for name in names if name for key in lock.libraries[name])
        return self._excerpt(path, sha256("".join(hashes).encode()).hexdigest())

    def _is_shared(self, path: str) -> bool:
        """Poetry has no workspaces: its lock file serves whatever projects lie beneath it."""
        return _place(path) in (self._around if posixpath.basename(path) == "poetry.lock" else self._workspaces)

    def _lock(self, path: str) -> Lock | None:
        return self._files.parsed(path, PARSERS[posixpath.basename(path)])

    def _cut(self, path: str, members: Sequence[tuple[str, str]], wanted: Iterable[tuple[str, str]] = ()) -> str | None:
        _, ecosystem = place = _place(path)
        lock = self._lock(path)
        root = self._roots.get(join(posixpath.dirname(path), ECOSYSTEMS[ecosystem].manifests[0]))
        if lock is None or (lock.find and root is None):
            return None
        return lock.slice([*members, *self._named_roots.get(place, ())], [*wanted, *(root.wanted if root else ())])

    def _excerpt(self, path: str, cut: str | None) -> str:
        entry = self._files.entry(path)
        return f"{entry.mode.decode()} {cut or entry.oid.hex()}" if entry else ""


def _place(path: str) -> _Place:
    folder, _, name = path.rpartition("/")
    return folder, next(one.name for one in ECOSYSTEMS.values() if name in one.slicers)
