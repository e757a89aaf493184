"""The rules for what is read by whom.

A link counts with each link on its way; one that leaves the repository or loops adds nothing. A config package that
lies wholly within `inputs` or `paths` is read with all that it needs. Whatever needs an outer package reads a
nested one's files, and its needs only if it is of another ecosystem, as a native extension is. A submodule is read
by every package and pattern that could hold something beneath it, and `ignore` hides it only if it makes no
exception there.
"""

import posixpath
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from mergebot.config import CONFIG_PATH
from mergebot.footprint import globs, pipelines, workflows
from mergebot.footprint.clashes import clashes
from mergebot.footprint.ecosystems import ECOSYSTEMS, FIXTURE_FOLDERS, MANIFESTS
from mergebot.footprint.graphs import reachable
from mergebot.footprint.jobs import Demand
from mergebot.footprint.layout import Layout, PackageInfo
from mergebot.footprint.links import Links
from mergebot.footprint.model import Package
from mergebot.footprint.objects import Kind, TooLarge, decode
from mergebot.footprint.parts import Key, Part, Role
from mergebot.footprint.regions import (
    EVERYTHING,
    LOOSE_FILES,
    NOTHING,
    Region,
    Source,
    gather,
    is_within,
    join,
    lineage,
    relative,
    single_file,
    union,
)
from mergebot.footprint.scan.reach import Reach, Scan
from mergebot.footprint.scan.summaries import Summaries
from mergebot.footprint.slices import Slices
from mergebot.footprint.tree import TreeFiles

ALL_PATHS = ("**",)

_WHOLE_TREE, _PROSE = Key(Role.WHOLE_TREE), Key(Role.PROSE)
_LOOSELY = (Role.FILTER, Role.REST)  # these read files without leading to their packages


def _package(name: str) -> Key:
    return Key(Role.PACKAGE, (name,))


def _path(path: str) -> Key:
    return Key(Role.PATH, (path,))


def _words(manifest: bytes) -> frozenset[str]:
    """All that could be a folder, whatever the manifest's format."""
    text = decode(manifest)
    words = re.findall(r"[^\s\"'`,()\[\]]+", text) + re.findall(r"(?=[\"']([^\"'\n]+)[\"'])", text)
    return frozenset(map(posixpath.normpath, words))


def _overruling(files: TreeFiles, layout: Layout) -> dict[str, set[str]]:
    workspaces = defaultdict(list)
    for package in layout.every_package.values():
        for one in package.manifests:
            if one.workspace is not None:
                workspaces[one.ecosystem, one.workspace].append(one.manifest)
    found = (ECOSYSTEMS[name].overruling(files, members) for (name, _), members in workspaces.items())
    return {path: others for some in found for path, others in some.items()}


def _resolved_together(files: TreeFiles, layout: Layout) -> dict[str, list[str]]:
    """The manifests of each Cargo workspace that commits no lock file. Cargo resolves them all to build any one."""
    members = defaultdict(list)
    for one in (one for package in layout.every_package.values() for one in package.manifests):
        if one.ecosystem == "cargo" and one.workspace is not None:
            members[one.workspace].append(one.manifest)
    return {root: paths for root, paths in members.items() if not files.exists(join(root, "Cargo.lock"))}


class Inputs:
    """The parts of one tree, each made when it is first asked for."""

    def __init__(self, files: TreeFiles, layout: Layout, format: int, summaries: Summaries) -> None:
        self._files, self._layout = files, layout
        self._pipelines = pipelines.AT_THE_TOP if format >= 2 else ()
        self._overruling = _overruling(files, layout) if format >= 2 else {}
        self._resolved_together = _resolved_together(files, layout) if format >= 2 else {}
        self._links = Links(files)
        self._workflows = workflows.Workflows(files, self._links)
        self._claimed = gather(claim for package in layout.every_package.values() for claim in package.claims)
        self._contents = Contents(layout)
        self._slices = Slices(files, layout, format)
        self._unclaimed_locks = [path for path in self._slices.paths if not self._claimed.holds(path)]
        self.scan = Scan(files, layout, self._slices, summaries, self._claimed, active=format >= 2)
        self._reaches: dict[str, Reach] = {}
        self._parts: dict[Key, Part] = {}

    def roots(self, demand: Demand) -> list[Key]:
        """Where a job starts reading."""
        named = [Key(Role.INPUTS, demand.inputs)] if demand.inputs else []
        named += [Key(Role.FILES, demand.files)] if demand.files else []
        named += [Key(Role.STRAY_TESTS, demand.tests)] if demand.tests else []
        named += [Key(Role.CLASHES)] if demand.pytest else []
        own: tuple[str, ...] = (demand.workflow,) if demand.workflow else ()
        if not (demand.paths or demand.rest):
            return [*named, *self._subject(demand), Key(Role.WORKFLOWS, own), Key(Role.ACTIONS)]
        own = tuple(map(self._workflows.standing_for, own))
        roots = [Key(Role.FILTER, demand.paths)] if demand.whole_tree else []
        # Where a filter names what it leaves out, what packages reach in ignored paths still counts.
        if not demand.whole_tree or "**" in demand.paths:
            within = () if demand.paths == ALL_PATHS else demand.paths
            roots += (key._replace(within=within) for key in (*self._subject(demand), Key(Role.ACTIONS)))
        return [*named, *roots, Key(Role.WORKFLOWS, own), Key(Role.ACTIONS, own)]

    def _subject(self, demand: Demand) -> list[Key]:
        if demand.whole_tree:
            return [_WHOLE_TREE]
        if demand.rest:
            return [Key(Role.REST, (demand.workflow or "",))]
        if not demand.package:
            return [Key(Role.UNCLAIMED), Key(Role.LOCKS), *([_PROSE] if self._layout.prose is not NOTHING else [])]
        package = self._layout.packages[demand.package]
        # A job that names its `tests` runs no shared script, and Go's tests load no shared settings.
        tools = () if demand.tests and package.carved else self._tools_above(package)
        own = [*map(_package, [package.name, *sorted(self._guests(package))]), *tools]
        return [*own, Key(Role.UNCLAIMED), Key(Role.LOCK_ROOTS if package.manifests else Role.LOCKS)]

    def leave_to_rest(self, workflow: str, others: Iterable[Key]) -> None:
        """Settles what the `rest` of a workflow reads, from the roots of its other jobs."""
        self._parts[Key(Role.REST, (workflow,))] = self.unread(self.reached_from(others))

    def part(self, key: Key) -> Part:
        if key not in self._parts:
            self._parts[key] = self._cut_down(key) if key.within else self._made(key)
        return self._parts[key]

    def _made(self, key: Key) -> Part:
        part = _RULES[key.role](self, *key.subject)
        sources = [source for source in part.sources if not source.is_empty]
        linked = (_path(path) for source in sources for path in self._links.met_by(source))
        within = key.subject if key.role is Role.FILTER and key.subject != ALL_PATHS else ()
        return Part(sources, {*part.leads_to, *(one._replace(within=within) for one in linked)} - {key}, part.excerpts)

    def _cut_down(self, key: Key) -> Part:
        whole, region = self.part(key._replace(within=())), globs.region(key.within)
        sources = (source.less(EVERYTHING - region) for source in whole.sources)
        return Part(
            [source for source in sources if not source.is_empty],
            {other._replace(within=key.within) for other in whole.leads_to},
            {path: excerpt for path, excerpt in whole.excerpts.items() if region.holds(path)},
        )

    def reached_from(self, roots: Iterable[Key]) -> dict[Key, Part]:
        return {key: self.part(key) for key in reachable(roots, lambda key: self.part(key).leads_to)}

    def unread_packages(self, reached: Mapping[Key, Part]) -> list[str]:
        """Those that no job is for, and of which no `paths` or `rest` takes in anything."""
        names = {key.subject[0] for key in reached if key.role is Role.PACKAGE}
        taken = gather(one for key, part in reached.items() if key.role in _LOOSELY for one in part.sources)
        packages = self._layout.packages.items()
        return [name for name, one in packages if name not in names and taken.at(one.directory) is NOTHING]

    def unread(self, reached: Mapping[Key, Part]) -> Part:
        """What is neither ignored nor in these parts."""
        layout = self._layout
        packages = [package for name, package in layout.packages.items() if _package(name) not in reached]
        sources = [claim for package in packages for claim in package.claims]
        sources.append(Source(workflows.FOLDER, workflows.WORKFLOW_FILES.at(workflows.FOLDER)))
        if _WHOLE_TREE not in reached:
            apart = (key for key in (Key(Role.UNCLAIMED), _PROSE) if key not in reached)
            sources += (source for key in apart for source in self.part(key).sources)
        sliced = {path for part in reached.values() for path in part.excerpts}
        sources += (single_file(path) for path in self._unclaimed_locks if path not in sliced)
        read = gather(source for part in reached.values() for source in part.sources)
        seen = {(key.subject, path) for key, part in reached.items() for path in part.excerpts}
        slices: dict[str, str] = defaultdict(str)
        for package in packages:
            for path, excerpt in self._slices.of_package(package).items():
                if not (((package.name,), path) in seen or read.holds(path) or layout.ignored.holds(path)):
                    slices[path] += excerpt
        return Part([source.less(layout.ignored).less(read) for source in sources], excerpts=slices)

    def _of_package(self, name: str) -> Part:
        package = self._layout.every_package[name]
        part = self._with_needs(package, self._own(package)) + self._scanned(self._reach(name).whole)
        if not (tests := package.carved and package.carved.tests):
            return part
        needs = [self._needed(other) for folder in tests.needs for other in self._layout.in_folder(folder)]
        leads_to = [*part.leads_to, *needs, *self._pointed_at(tests.reads), *[_WHOLE_TREE] * bool(tests.doubt)]
        return Part(part.sources, leads_to, part.excerpts)

    def _of_library(self, name: str) -> Part:
        package = self._layout.every_package[name]
        tests = package.carved.test_files - gather(package.declared) if package.carved else NOTHING
        reach = self._reach(name)
        part = self._with_needs(package, [source.less(tests) for source in self._own(package)])
        return part + self._scanned(reach.library or reach.whole)

    def _reach(self, name: str) -> Reach:
        if name not in self._reaches:
            package = self._layout.every_package[name]
            self._reaches[name] = self.scan.of_package(package, self._own(package))
        return self._reaches[name]

    def _scanned(self, part: Part) -> Part:
        leads_to = [self._needed(*key.subject) if key.role is Role.LIBRARY else key for key in part.leads_to]
        return Part(part.sources, leads_to, part.excerpts)

    def _of_code(self, *subject: str) -> Part:
        return self._scanned(self.scan.of_code(*subject))

    def _tools_above(self, package: PackageInfo) -> Iterator[Key]:
        keys = (Key(Role.TOOLS, (folder,)) for folder in list(lineage(package.directory))[1:])
        return filter(self._adds_anything, keys)

    def _adds_anything(self, key: Key) -> bool:
        return bool(self.part(key).leads_to or self.part(key).excerpts)

    def _of_tools(self, folder: str) -> Part:
        return self._scanned(self.scan.of_tools(folder))

    def _needed(self, name: str) -> Key:
        carved = self._layout.every_package[name].carved
        return Key(Role.LIBRARY, (name,)) if (carved and carved.tests) or self._reach(name).library else _package(name)

    def _with_needs(self, package: PackageInfo, sources: list[Source]) -> Part:
        layout = self._layout
        inside = set(self._contents.of(package.declared, layout.ignored)) if package.declared else set()
        if package.manifests:
            inside.update(map(_package, self._nested(package)))
            sources += self._inherited(package) if ECOSYSTEMS[package.ecosystem].inherits else ()
        leads_to = [*map(self._needed, package.needs), *inside.difference(map(_package, self._guests(package)))]
        for manifest in package.manifests:
            strays = (folder for folder in manifest.needs if not layout.in_folder(folder))
            # What it embeds from its own folder counts even if it is ignored, but does not bring in its tests.
            own = {path for path in manifest.reads if manifest.claim and self._claimants(path) == {package.name}}
            sources += (Source(path, itself=True) for path in own)
            leads_to += self._reached_by(replace(manifest, reads=manifest.reads - own), strays)
            sources += map(single_file, self._overruling.get(manifest.manifest, ()))
        if package.doubt or (package.manifests and not package.directory and not package.carved):
            leads_to.append(_WHOLE_TREE)
        return Part(sources, leads_to, self._slices.of_package(package))

    def _nested(self, package: PackageInfo) -> Iterator[str]:
        """The packages among its files."""
        claim = package.carved and package.carved.claim
        for name in self._layout.beneath(package.directory) & self._layout.packages.keys():
            if name != package.name and (not claim or claim.enters(self._layout.packages[name].directory)):
                yield name

    def _guests(self, package: PackageInfo) -> Iterator[str]:
        """Packages nested in one of their own ecosystem, such as examples.

        The outer one's job may run them. They are not built into it unless it says that it needs them, so what they
        need is nothing to its dependents.
        """
        ecosystems = {one.ecosystem for one in package.manifests}
        for name in self._layout.beneath(package.directory) if ecosystems and not package.carved else ():
            inner = self._layout.every_package[name]
            alike = inner.manifests and all(one.ecosystem in ecosystems for one in inner.manifests)
            if alike and inner.directory.startswith(f"{package.directory}/") and name in self._layout.packages:
                yield name

    def _of_manifest(self, path: str) -> Part:
        manifest = self._contents.loose[path]
        leads_to = list(self._reached_by(manifest, manifest.needs))
        return Part(leads_to=[*leads_to, _WHOLE_TREE] if manifest.doubt else leads_to)

    def _reached_by(self, manifest: Package, folders: Iterable[str]) -> Iterator[Key]:
        yield from self._pointed_at([*manifest.reads, *folders])
        if manifest.workspace is not None:
            yield Key(Role.WORKSPACE, (manifest.workspace,))

    def _own(self, package: PackageInfo) -> list[Source]:
        """A package in an ignored folder is only ever reached because something needs it, so then it is read."""
        ignored = NOTHING if self._layout.is_ignored(package) else self._layout.ignored
        return [claim.less(ignored) for claim in package.claims]

    def _inherited(self, package: PackageInfo) -> Iterator[Source]:
        """Tools look for settings in the folders above, which in a nested package belong to the outer one."""
        above = list(lineage(package.directory))[1:-1]
        while above and not self._layout.in_folder(above[-1]):
            above.pop()
        for folder in above:
            sliced = gather(map(single_file, self._slices.files_of(package)))
            yield Source(folder, LOOSE_FILES).less(self._layout.ignored).less(sliced)

    def _of_workspace(self, root: str) -> Part:
        """Its root's files are usually unclaimed. If a package has claimed them, the members still read them."""
        layout = self._layout
        beside = (path for path in self._files.named(*MANIFESTS) if path.rpartition("/")[0] == root)
        manifests = [path for path in beside if path not in self._slices.paths]
        sources = [single_file(path) for path in manifests]
        if root and self._claimed.at(root) is not NOTHING:
            inner = (layout.every_package[name] for name in layout.beneath(root))
            claims = [claim for one in inner for claim in one.claims if one.carved or not is_within(root, claim.path)]
            sources.append(Source(root).less(gather([*claims, *map(single_file, self._slices.paths)])))
        sources += map(single_file, self._resolved_together.get(root, ()))
        sources = [source.less(layout.ignored) for source in sources]
        # Deleting a member that the root still lists breaks the whole workspace, though no other member needs it.
        try:
            words = (word for path in manifests for word in self._files.parsed(path, _words) or ())
            named = [name for word in words for name in layout.in_folder(join(root, word))]
        except TooLarge:
            named = list(layout.packages)
        listed = {layout.packages[name].directory: "listed" for name in named if name in layout.packages}
        return Part(sources, list(self._pointed_at(layout.root_reads.get(root, ()))), listed)

    def _pointed_at(self, paths: Iterable[str]) -> Iterator[Key]:
        for path in paths:
            names = self._layout.in_folder(path)
            whole = any(not self._layout.every_package[name].carved for name in names)
            yield from map(_package, names) if whole else [_path(path)]

    def _claimants(self, path: str) -> set[str]:
        return self._layout.claimants(path, is_folder=self._files.kind(path) in (Kind.FOLDER, Kind.SUBMODULE))

    def _of_path(self, path: str) -> Part:
        """All that is there, ignored or not, and the packages that it belongs to."""
        hops, end = self._links.route(path)
        if end is None:
            return Part(excerpts=hops)
        code = filter(self._adds_anything, self.scan.loaded_by(end))
        return Part([Source(end, itself=True)], [*map(_package, self._claimants(end)), *code], hops)

    def _of_inputs(self, *patterns: str) -> Part:
        """To GitHub `docs` and `./docs/` would match nothing. Nobody means that, so here they are the folder."""
        tidy = [pattern.removeprefix("./").strip("/") if pattern[:1] != "!" else pattern for pattern in patterns]
        sources = [Source(one.path, itself=True) if one.itself else one for one in globs.sources(tidy)]
        return Part(sources, list(self._contents.of(sources)))

    def _of_workflows(self, name: str | None = None) -> Part:
        return Part([single_file(path) for path in self._workflows.run_by(name)])

    def _of_filter(self, *patterns: str) -> Part:
        return Part([source.less(self._layout.ignored) for source in globs.sources(patterns)])

    def _of_stray_tests(self, *patterns: str) -> Part:
        """A test outside packages may use any of them."""
        strays = self._unclaimed().less(EVERYTHING - globs.region(patterns))
        return Part(leads_to=[_WHOLE_TREE] if self._files.has_any(strays) else [])

    def _of_clashes(self) -> Part:
        found = self._files.derived([""], clashes)
        return Part(excerpts={name: str(count) for name, count in found.items()})

    def _of_actions(self, workflow: str | None = None) -> Part:
        sources = [single_file(CONFIG_PATH)]
        if workflow is None:
            sources += [Source(".github/actions"), Source(workflows.FOLDER).less(workflows.WORKFLOW_FILES)]
            # Every job that reads this part reads the unclaimed paths already.
            unclaimed = EVERYTHING - union([self._claimed, self._layout.ignored, self._layout.prose])
            sources.append(Source("", globs.region(self._pipelines)).less(unclaimed))
        folders = self._workflows.actions(self._workflows.run_by(workflow) if workflow else None)
        leads_to = [_path(folder) if folder else _WHOLE_TREE for folder in folders]
        if "" in folders:
            sources += map(single_file, workflows.manifests_of(""))
        return Part(sources, leads_to)

    def _of_locks(self) -> Part:
        return Part([single_file(path) for path in self._unclaimed_locks])

    def _of_lock_roots(self) -> Part:
        return Part(excerpts={path: self._slices.of_root(path) for path in self._unclaimed_locks})

    def _of_unclaimed(self) -> Part:
        if self._files.too_large:
            return Part([Source("")])
        return Part([self._unclaimed().less(self._layout.prose)])

    def _of_prose(self) -> Part:
        return Part([self._unclaimed().less(EVERYTHING - self._layout.prose)])

    def _unclaimed(self) -> Source:
        apart = gather(map(single_file, self._unclaimed_locks))
        return Source("").less(union([self._claimed, self._layout.ignored, workflows.WORKFLOW_FILES, apart]))

    def _of_whole_tree(self) -> Part:
        """The packages add whatever they reach in ignored paths."""
        left_out = NOTHING if self._files.too_large else union([self._layout.ignored, workflows.WORKFLOW_FILES])
        return Part([Source("").less(left_out)], [_package(name) for name in self._layout.packages])


_RULES: dict[Role, Callable[..., Part]] = {
    Role.PACKAGE: Inputs._of_package,
    Role.LIBRARY: Inputs._of_library,
    Role.MANIFEST: Inputs._of_manifest,
    Role.WORKSPACE: Inputs._of_workspace,
    Role.PATH: Inputs._of_path,
    Role.CODE: Inputs._of_code,
    Role.FILE: lambda _, path: Part([single_file(path)]),
    Role.TOOLS: Inputs._of_tools,
    Role.INPUTS: Inputs._of_inputs,
    Role.WORKFLOWS: Inputs._of_workflows,
    Role.ACTIONS: Inputs._of_actions,
    Role.LOCKS: Inputs._of_locks,
    Role.LOCK_ROOTS: Inputs._of_lock_roots,
    Role.UNCLAIMED: Inputs._of_unclaimed,
    Role.PROSE: Inputs._of_prose,
    Role.FILTER: Inputs._of_filter,
    Role.FILES: Inputs._of_filter,
    Role.STRAY_TESTS: Inputs._of_stray_tests,
    Role.CLASHES: Inputs._of_clashes,
    Role.WHOLE_TREE: Inputs._of_whole_tree,
}


class Contents:
    """The packages and manifests that some globs take in. Whoever reads those also reads what they depend on."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.loose = {one.manifest: one for one in layout.loose}
        self._names = {one.manifest: name for name, info in layout.every_package.items() for one in info.manifests}
        self._paths = sorted([*self.loose, *self._names])

    def of(self, sources: Sequence[Source], ignored: Region = NOTHING) -> Iterator[Key]:
        """Manifests in a folder that is wholly `ignored` are passed over."""
        region = gather(sources)
        for source in sources:
            for path in self._manifests_in(source):
                if ignored.at(path.rpartition("/")[0]) is EVERYTHING:
                    continue
                if path in self._names:
                    yield Key(Role.PACKAGE, (self._names[path],))
                elif not _is_broken_fixture(self.loose[path], source.path):
                    yield Key(Role.MANIFEST, (path,))
            for name in self._layout.beneath(source.path):
                declared = self._layout.every_package[name].declared
                if declared and all(claim.less(region).is_empty for claim in declared):
                    yield Key(Role.PACKAGE, (name,))

    def _manifests_in(self, source: Source) -> Iterator[str]:
        paths = self._paths
        if source.path:  # "0" follows "/"
            paths = paths[bisect_left(paths, source.path) : bisect_left(paths, f"{source.path}0")]
        return filter(source.holds, paths)


def _is_broken_fixture(project: Package, host: str) -> bool:
    return bool(project.doubt) and not FIXTURE_FOLDERS.isdisjoint(relative(project.directory, host).split("/")[:-1])
