"""Why a change affects a package or a job: these files, by way of these parts."""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from operator import itemgetter

from mergebot.footprint.jobs import Demand
from mergebot.footprint.objects import Kind
from mergebot.footprint.parts import Closures, Key, Part, Role, combined, own_hash
from mergebot.footprint.recipe import Recipe
from mergebot.footprint.tree import Tree
from mergebot.planning.model import Survey
from mergebot.planning.rule import footprint

_WORDS = {
    Role.PACKAGE: "package {}",
    Role.LIBRARY: "package {}",
    Role.MANIFEST: "the manifest {}",
    Role.WORKSPACE: "its workspace's root",
    Role.PATH: "the path {}",
    Role.FILE: "the file {}",
    Role.CODE: "what {} refers to",
    Role.TOOLS: "the shared scripts and test settings",
    Role.INPUTS: "its inputs",
    Role.FILES: "its plain files",
    Role.CLASHES: "modules that pytest would import under one name",
    Role.STRAY_TESTS: "its tests outside packages",
    Role.WORKFLOWS: "the workflows",
    Role.ACTIONS: "the config and CI's own files",
    Role.LOCKS: "a lock file, whole",
    Role.LOCK_ROOTS: "what a lock file's members share",
    Role.UNCLAIMED: "unclaimed paths",
    Role.PROSE: "prose outside packages",
    Role.FILTER: "its paths",
    Role.REST: "what no other job of {} reads",
    Role.WHOLE_TREE: "the whole tree",
}


@dataclass(frozen=True)
class Reason:
    """The shortest way to something that changed. There may be others."""

    through: tuple[str, ...]  # the shortest way from the package or job to a change, in words
    paths: tuple[str, ...]  # the files that changed there. It is empty if only what they lead to did


@dataclass(frozen=True)
class Explanation:
    paths: Sequence[str]  # all that changed
    packages: Mapping[str, Reason]  # dependents included, and so are those that the change deletes
    jobs: Mapping[str, Reason]
    all_packages: Sequence[str]  # after the change
    removed_packages: Sequence[str]
    removed_jobs: Sequence[str]
    warnings: Sequence[str]


class Side:
    """The tree before or after a change. A package is treated like a job that tests only it."""

    def __init__(self, tree: Tree, recipe: Recipe, survey: Survey) -> None:
        self.tree, self.recipe, self.survey, self.digests = tree, recipe, survey, survey.digests
        self.package_roots = {name: recipe.inputs.roots(Demand("", name)) for name in recipe.layout.packages}
        roots = (root for some in (*self.package_roots.values(), *recipe.roots.values()) for root in some)
        self.parts = recipe.inputs.reached_from(roots)
        hashes = Closures(self.parts).hashes(tree)
        self.package_hashes = {
            name: combined(hashes[root] for root in roots) for name, roots in self.package_roots.items()
        }


def explain(before: Side, after: Side) -> Explanation:
    differences = before.tree.objects.differences(before.tree.oid, after.tree.oid)
    changes = sorted({(path, side.kind) for path, *sides in differences for side in sides if side}, key=itemgetter(0))
    trails = _Trails(before, after, changes)
    removed = sorted(before.package_hashes.keys() - after.package_hashes.keys())
    packages = {
        name: trails.reason(after.package_roots[name])
        for name, value in after.package_hashes.items()
        if value != before.package_hashes.get(name)
    }
    for name in removed:
        key = Key(Role.PACKAGE, (name,))
        packages[name] = Reason((_in_words(key),), _held([before.parts[key]], changes))
    paths = list(dict.fromkeys(path for path, _ in changes))
    unread = _held([before.recipe.unread, after.recipe.unread], changes) or tuple(
        path for path in paths if not after.recipe.layout.ignored.holds(path)
    )
    return Explanation(
        paths=paths,
        packages=dict(sorted(packages.items())),
        jobs={
            name: trails.reason(after.recipe.roots[name])
            if after.digests[name] != before.digests.get(name)
            else Reason(("what no job reads",), unread)
            for name in sorted(footprint(before.survey, after.survey))
        },
        all_packages=list(after.package_hashes),
        removed_packages=removed,
        removed_jobs=sorted(before.digests.keys() - after.digests.keys()),
        warnings=after.recipe.warnings,
    )


class _Trails:
    """For each part, the next step towards the nearest one that changed."""

    def __init__(self, before: Side, after: Side, changes: Sequence[tuple[str, Kind]]) -> None:
        self._witness = cache(partial(after.recipe.inputs.scan.witness, tree=after.tree))
        self._paths: dict[Key, tuple[str, ...]] = {}
        self._next: dict[Key, Key | None] = {}
        self._readers = defaultdict(list)
        rewired = []
        for key, part in sorted(after.parts.items()):
            old = before.parts.get(key, Part())
            if own_hash(part, after.tree) != own_hash(old, before.tree):
                self._paths[key] = _held([old, part], changes)
            if key not in before.parts or set(part.leads_to) != set(old.leads_to):
                rewired.append(key)
            for other in part.leads_to:
                self._readers[other].append(key)
        self._spread(key for key, paths in self._paths.items() if paths)
        self._spread([*self._paths, *rewired])

    def _spread(self, origins: Iterable[Key]) -> None:
        pending: deque[tuple[Key, Key | None]] = deque((key, None) for key in origins)
        while pending:
            key, towards = pending.popleft()
            if key not in self._next:
                self._next[key] = towards
                pending += ((reader, key) for reader in self._readers[key])

    def reason(self, roots: Iterable[Key]) -> Reason:
        reasons = [self._from(root) for root in roots if root in self._next]
        return min(reasons, key=lambda one: (not one.paths, len(one.through)), default=Reason(("its definition",), ()))

    def _from(self, root: Key) -> Reason:
        trail = [root]
        while step := self._next[trail[-1]]:
            trail.append(step)
        words = [_in_words(root)]
        for key, following in pairwise(trail):
            file = self._witness(key, following)
            words.append(_in_words(following) + (f" (named in {file})" if file else ""))
        return Reason(tuple(words), self._paths.get(trail[-1], ()))


def _held(versions: Sequence[Part], changes: Iterable[tuple[str, Kind]]) -> tuple[str, ...]:
    """The changed paths that belong to a part, before or after."""
    sources = {source for part in versions for source in part.sources}
    old, new = versions[0].excerpts, versions[-1].excerpts
    held = (
        path
        for path, kind in changes
        if old.get(path) != new.get(path)
        or any(source.holds(path) or (kind is Kind.SUBMODULE and source.enters(path)) for source in sources)
    )
    return tuple(dict.fromkeys(held))


def _in_words(key: Key) -> str:
    return _WORDS[key.role].format(*key.subject)
