"""Where references lead in one layout of packages.

- A path into another package adds that package and all that it needs. A path to data, such as a `.json` or `.md` file,
  adds only that file. Either counts even if it is ignored. Code outside any package is scanned in turn.
- A path with a variable or a wildcard adds the folder in which that begins. If that is the repository's root, the
  package reads the whole tree, and a warning names the file.
- What only a package's tests and examples refer to counts for its own job, and not for its dependents, unless other
  code imports those tests. They are known by names such as `tests/`, `x.spec.ts` and `x_test.go`.
- A mention in a script outside any package adds nothing. But if such a script hands a package to a program, as in `cd
  tools && go run . ../$*`, every package's job reads that program. It also reads what a shared `conftest.py`, or the
  settings of Jest, Vitest or ESLint, import or set up.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import NamedTuple

from mergebot.footprint.ecosystems import go, typescript
from mergebot.footprint.ecosystems.documents import Unreadable, load
from mergebot.footprint.ecosystems.folders import parent
from mergebot.footprint.layout import Layout, PackageInfo
from mergebot.footprint.model import Package
from mergebot.footprint.objects import Kind, TooLarge
from mergebot.footprint.parts import Key, Part, Role
from mergebot.footprint.regions import (
    EVERYTHING,
    Region,
    Source,
    gather,
    is_within,
    join,
    lineage,
    relative,
    single_file,
)
from mergebot.footprint.scan import libraries, python_modules
from mergebot.footprint.scan.references import FROM_THE_FILE, Reference, Via, is_data, is_script, is_test
from mergebot.footprint.scan.summaries import Summaries
from mergebot.footprint.slices import Slices
from mergebot.footprint.tree import Tree, TreeFiles

_ALL = frozenset(Via)
_RUNS = frozenset({Via.RUN, Via.ROOT_RUN, Via.RUN_ON})
_LOADS = _RUNS | {Via.IMPORT, Via.NODE, Via.PYTHON, Via.PYTHON_NEARBY, Via.GO}
_WHOLE_TREE = Key(Role.WHOLE_TREE)
_ONLY_LOADS = "loads"
_SCRIPT_FOLDERS = ("scripts", "script", "tools", "hack", "ci", "bin")
_TEST_SETTINGS = re.compile(r"conftest\.py|\.?(jest|vitest|vite|mocharc|karma|playwright|babel|eslint)(rc)?\..*")
_CODE = ("", ".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts", ".d.ts", ".json", ".vue", ".py", ".pyi")


class _Library(NamedTuple):
    lock: str  # its path
    name: str | None  # None for the whole file


_Target = Key | _Library
# What a bare import meets in one folder: aliases, the names that are declared, and the libraries of each lock file.
_NodeHome = tuple[Sequence[typescript.Paths], frozenset[str], Mapping[str, Collection[str]]]


class Reach(NamedTuple):
    whole: Part = Part()
    library: Part | None = None  # without what only tests refer to, if that is less
    warning: str = ""


class _Scope(NamedTuple):
    """Some files, and which of their references count."""

    source: Source
    home: str  # where they are run from
    package: PackageInfo | None = None
    counted: frozenset[Via] = _ALL


class Scan:
    def __init__(
        self, files: TreeFiles, layout: Layout, slices: Slices, summaries: Summaries, claimed: Region, *, active: bool
    ) -> None:
        self._files, self._layout, self._slices, self._summaries = files, layout, slices, summaries
        self._claimed, self._active = claimed, active
        self._node_homes: dict[str, _NodeHome] = {}
        self._scopes: dict[Key, Sequence[_Scope]] = {}
        self.warnings: set[str] = set()

    def of_package(self, package: PackageInfo, sources: Sequence[Source]) -> Reach:
        """What its own files reach. Those of a package inside it speak for that one."""
        if not self._active or package.ecosystem == "go-packages":  # whose reader has been through the source
            return Reach()
        inner = (self._layout.every_package[name] for name in self._layout.beneath(package.directory))
        nested = [one for one in inner if package.manifests and one.manifests and one.directory != package.directory]
        apart = gather(claim for one in nested if is_within(one.directory, package.directory) for claim in one.claims)
        scopes = [_Scope(source.less(apart), package.directory, package) for source in sources]
        self._scopes[Key(Role.LIBRARY, (package.name,))] = scopes
        return self._reach_of(Key(Role.PACKAGE, (package.name,)), scopes)

    def of_code(self, path: str, *only: str) -> Part:
        """What a file or folder reaches that no package speaks for."""
        is_folder = self._files.kind(path) is Kind.FOLDER
        source = Source(path).less(self._claimed) if is_folder else single_file(path)
        scope = _Scope(source, path if is_folder else parent(path), counted=_LOADS if only else _ALL)
        return self._reach_of(Key(Role.CODE, (path, *only)), [scope]).whole

    def loaded_by(self, path: str) -> list[Key]:
        """The part for what the code at a path loads, unless a package speaks for it."""
        return (
            [Key(Role.CODE, (path, _ONLY_LOADS))]
            if self._active and path and not is_data(path) and self._is_loose(path)
            else []
        )

    def of_tools(self, folder: str) -> Part:
        """The helpers that shared scripts run, and what shared test settings load.

        Such files also name the packages that they test, so a mere mention does not count.
        """
        return self._reach_of(Key(Role.TOOLS, (folder,)), list(self._tool_scopes(folder) if self._active else ())).whole

    def witness(self, key: Key, target: Key, tree: Tree) -> str | None:
        """The file that leads from one part to another, if the scan found the way."""
        ways = self._targets(self._scopes.get(Key(key.role, key.subject), ()), tree)
        files = ((one.by_test, file) for to, one, file in ways if isinstance(to, Key) and to.subject == target.subject)
        return min(files, default=(False, None))[1]

    def _tool_scopes(self, folder: str) -> Iterator[_Scope]:
        for place in (folder, *(join(folder, name) for name in _SCRIPT_FOLDERS)):
            for name in self._files.derived([place], partial(_tools_in, place)):
                path = join(place, name)
                if not self._claimed.holds(path) and not self._layout.ignored.holds(path):
                    if is_script(name):
                        yield _Scope(single_file(path), folder, counted=_RUNS)
                    elif place == folder:
                        yield _Scope(single_file(path), folder, counted=_LOADS)

    def _reach_of(self, key: Key, scopes: Sequence[_Scope]) -> Reach:
        self._scopes[key] = scopes
        reach = self._files.derived([scope.source.path for scope in scopes], partial(self._reach, scopes))
        self.warnings.update(filter(None, [reach.warning]))
        return reach

    def _reach(self, scopes: Sequence[_Scope], tree: Tree) -> Reach:
        everything, shipped, warning = set(), set(), ""
        for target, reference, file in self._targets(scopes, tree):
            everything.add(target)
            if not reference.by_test:
                shipped.add(target)
            if target == _WHOLE_TREE and not warning:
                why = reference.text if reference.via is Via.UNREAD else "uses the repository's root as a path"
                warning = f"{file} {why}, so whatever reads it reads the whole tree."
        summaries = (self._summaries.of(tree, scope.source)[1] for scope in scopes)
        if shipped == everything or any(Reference(Via.TEST_CODE, "") in summary for summary in summaries):
            return Reach(self._part(everything), None, warning)
        return Reach(self._part(everything), self._part(shipped), warning)

    def _part(self, targets: set[_Target]) -> Part:
        locked = defaultdict(set)
        for library in (target for target in targets if isinstance(target, _Library)):
            locked[library.lock].add(library.name)
        excerpts = {lock: self._slices.of_libraries(lock, names) for lock, names in locked.items()}
        return Part((), {target for target in targets if isinstance(target, Key)}, excerpts)

    def _targets(self, scopes: Sequence[_Scope], tree: Tree) -> Iterator[tuple[_Target, Reference, str]]:
        """All that is referred to and not declared, each with a file that refers to it."""
        for scope in scopes:
            folder, summary = self._summaries.of(tree, scope.source)
            known = {Key(Role.LIBRARY, (name,)) for name in scope.package.needs} if scope.package else set()
            known |= {Key(role, (scope.package.name,)) for role in (Role.PACKAGE, Role.LIBRARY) if scope.package}
            for reference, file in summary.items():
                for target in self._resolve(reference, folder, scope) if reference.via in scope.counted else ():
                    if target not in known:
                        yield target, reference, join(folder, file)

    def _resolve(self, reference: Reference, folder: str, scope: _Scope) -> Iterator[_Target]:
        via, text, _ = reference
        if via in FROM_THE_FILE:
            yield from self._at(join(folder, text), scope, is_module=via is Via.IMPORT)
        elif via in (Via.WORKING_PATH, Via.ROOT_RUN):
            yield from self._from_a_job(text, scope, must_exist=via is Via.WORKING_PATH)
        elif via is Via.RUN_ON:
            program, _, subject = text.partition(" ")
            if self._layout.claimants(f"{subject}/") - self._layout.claimants(f"{program}/"):
                yield from self._from_a_job(program, scope, must_exist=False)
        elif via is Via.NODE:
            yield from self._node(text, scope)
        elif via is Via.MEMBER:
            yield from (Key(Role.PACKAGE, (name,)) for name in self._members.get(text, ()))
        elif via is Via.GO:
            yield from self._go(text, scope)
        elif via is Via.UNREAD:
            yield _WHOLE_TREE
        elif via is not Via.TEST_CODE:
            yield from self._python(text, scope, nearby=via is Via.PYTHON_NEARBY)

    def _from_a_job(self, path: str, scope: _Scope, *, must_exist: bool) -> Iterator[_Target]:
        if path.startswith(".."):
            yield from self._at(join(scope.home, path), scope)
        elif self._files.exists(path.partition("/")[0]) and not is_within(scope.home, path.rstrip("/")):
            yield from self._at(path, scope, must_exist=must_exist)

    def _at(self, path: str, scope: _Scope, *, is_module: bool = False, must_exist: bool = False) -> Iterator[_Target]:
        """In another package a path need not exist, since a build may make it."""
        layout, path = self._layout, posixpath.normpath(path)
        if path == "." and scope.counted == _ALL:
            yield _WHOLE_TREE
        if path == "." or is_within(path, "..") or path.startswith("/"):
            return
        if "node_modules" in path.split("/"):
            yield from self._node(path.rpartition("node_modules/")[2], scope)
            return
        hosts, is_ignored = self._hosts(path), layout.ignored.holds(path)
        if scope.package and not is_ignored and scope.package.name in hosts:
            return
        others = [
            one for one in map(layout.every_package.__getitem__, hosts) if not is_within(scope.home, one.directory)
        ]
        if others and not must_exist and not (is_data(path) and self._exists(path)):
            for one in others:
                yield _package(one.name, relative(path, one.directory)) if is_module else Key(Role.PACKAGE, (one.name,))
            if not is_ignored:
                return
        stems = dict.fromkeys([path, re.sub(r"\.[cm]?jsx?$", "", path)])
        for found in filter(self._exists, [stem + end for stem in stems for end in _CODE] if is_module else [path]):
            yield from self._read(found, scope)

    def _read(self, path: str, scope: _Scope) -> Iterator[Key]:
        if is_data(path) and self._files.kind(path) is Kind.FILE:
            yield Key(Role.FILE, (path,))
            return
        yield Key(Role.PATH, (path,))
        if scope.counted == _ALL and self._is_loose(path):
            yield Key(Role.CODE, (path,))

    def _is_loose(self, path: str) -> bool:
        return not (self._claimed.holds(path) or self._claimed.at(path) is EVERYTHING) or self._layout.ignored.holds(
            path
        )

    def _hosts(self, path: str) -> Sequence[str]:
        """The innermost packages that have the whole of a folder around this path."""
        for folder in list(lineage(path))[:-1]:
            if names := self._layout.in_folder(folder):
                return [name for name in names if not self._layout.every_package[name].carved]
        return []

    def _exists(self, path: str) -> bool:
        """Whether something is there, or the path runs into a link or a submodule."""
        folder = ""
        for name in path.split("/"):
            folder = join(folder, name)
            kind = self._files.kind(folder)
            if kind is not Kind.FOLDER:
                return kind is not None and (kind is not Kind.FILE or folder == path)
        return True

    @cached_property
    def _members(self) -> Mapping[str, list[str]]:
        members = defaultdict(list)
        for package in self._layout.every_package.values():
            for name in {one.name for one in package.manifests if one.ecosystem == "npm"}:
                members[name].append(package.name)
        return members

    @cached_property
    def _aliases(self) -> typescript.Aliases:
        return typescript.Aliases(self._files)

    def _node(self, specifier: str, scope: _Scope) -> Iterator[_Target]:
        aliases, declared, locks = self._node_homes.get(scope.home) or self._node_home(scope.home)
        for path in typescript.aliased(specifier, aliases) if aliases else ():
            if "node_modules" not in path:
                yield from self._at(path, scope, is_module=True)
        name, types, inside = libraries.node_package(specifier)
        wanted = [name, types]
        if name[-1:] == "*" and len(name) > 1:  # the rest of the name is computed
            everything = (*self._members, *(library for locked in locks.values() for library in locked))
            wanted = [one for one in everything if one.startswith(name[:-1])]
        for one in wanted:
            if one in self._members and (one not in declared or is_test(inside)):
                yield from (_package(member, inside) for member in self._members[one])
            if locks and one not in declared:
                yield from (_Library(lock, one) for lock, locked in locks.items() if one in locked)

    def _node_home(self, folder: str) -> _NodeHome:
        """A root's dependencies count as declared, since every member reads them."""
        manifests = (one for name in self._layout.in_folder(folder) for one in self._manifests(name, "npm"))
        folders = {place for one in manifests for place in (one.directory, one.workspace) if place is not None}
        folders |= {folder} & self._layout.root_reads.keys()
        declared = frozenset[str]()
        for place in folders:
            with suppress(TooLarge):
                declared |= self._files.parsed(join(place, "package.json"), libraries.declared_by) or frozenset()
        home = self._node_homes[folder] = self._aliases.above(folder), declared, self._slices.around(folder, "npm")
        return home

    def _manifests(self, name: str, ecosystem: str) -> list[Package]:
        return [one for one in self._layout.every_package[name].manifests if one.ecosystem == ecosystem]

    @cached_property
    def _modules(self) -> Mapping[str, set[str]]:
        """The packages that provide each Python module."""
        providers = defaultdict(set)
        for name, package in self._layout.every_package.items():
            if package.directory and (not package.manifests or self._manifests(name, "python")):
                folder = package.directory
                for module in self._files.derived([folder], partial(python_modules.modules, folder)):
                    providers[module].add(name)
        return providers

    def _python(self, module: str, scope: _Scope, *, nearby: bool) -> Iterator[_Target]:
        path = module.replace(".", "/")
        prefixes = list(lineage(path))[:-1]
        providers = next(filter(None, (self._modules.get(one.replace("/", ".")) for one in prefixes)), set())
        if providers:
            declared = {scope.package.name, *scope.package.needs} if scope.package else set()
            yield from (_package(name, module) for name in sorted(providers & declared or providers))
            return
        for root in lineage(parent(scope.home) if scope.package else scope.home):
            places = (join(root, prefix) for prefix in prefixes)
            if place := next((one for one in places if self._is_module(one)), None):
                yield from self._at(place, scope, is_module=True)
                return
        for lock, locked in self._slices.around(scope.home, "python").items():
            names = libraries.python_libraries(module, locked)
            yield from (_Library(lock, name) for name in names)
            yield from [] if names or nearby else [_Library(lock, None)]

    def _is_module(self, path: str) -> bool:
        return self._exists(f"{path}.py") or self._exists(f"{path}/__init__.py")

    @cached_property
    def _go_modules(self) -> Mapping[str, Package]:
        """Those under a `go.work`, by folder. Any other can import only what it requires."""
        manifests = (one for package in self._layout.every_package.values() for one in package.manifests)
        found = (one for one in (*manifests, *self._layout.loose) if one.ecosystem == "go")
        return {one.directory: one for one in found if one.workspace is not None}

    @cached_property
    def _go_sources(self) -> Mapping[tuple[str | None, str], list[Package]]:
        """For a workspace and a module path, the member of that name, or else those that require it."""
        sources = defaultdict(list)
        for member in self._go_modules.values():
            with suppress(Unreadable):  # that module is in doubt
                for name in load(self._files, member.manifest, go.parse).versions:
                    sources[member.workspace, name].append(member)
        return sources | {(member.workspace, member.name): [member] for member in self._go_modules.values()}

    def _go(self, path: str, scope: _Scope) -> Iterator[_Target]:
        if not (own := next(filter(None, map(self._go_modules.get, lineage(scope.home))), None)):
            return
        name = next((one for one in lineage(path) if (own.workspace, one) in self._go_sources), "")
        sources = self._go_sources.get((own.workspace, name), [])
        for member in sources:
            if member.name != name:
                yield from [] if own in sources else [Key(Role.FILE, (member.manifest,))]
            elif hosts := self._layout.in_folder(member.directory):
                yield from (_package(host, path[len(name) :]) for host in hosts)
            else:  # the workspace's root, whose files no package claims
                yield Key(Role.CODE, (join(member.directory, path[len(name) + 1 :]).rstrip("/"), _ONLY_LOADS))


def _package(name: str, inside: str) -> Key:
    """What importing something of a package brings in. Its tests' own imports come only with a test."""
    return Key(Role.PACKAGE if is_test(inside) else Role.LIBRARY, (name,))


def _tools_in(folder: str, tree: Tree) -> list[str]:
    files = (name for name, entry in tree.listing(folder).items() if entry.kind is Kind.FILE)
    return [name for name in files if is_script(name) or _TEST_SETTINGS.fullmatch(name)]
