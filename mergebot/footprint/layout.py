"""The packages of one tree: those that its manifests describe and those of the config, under unique names."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from posixpath import commonpath

from mergebot.config import Config
from mergebot.footprint import globs
from mergebot.footprint.ecosystems import discover
from mergebot.footprint.graphs import reachable
from mergebot.footprint.model import Package
from mergebot.footprint.objects import Kind
from mergebot.footprint.regions import EVERYTHING, Region, Source, gather, lineage
from mergebot.footprint.tree import TreeFiles
from mergebot.planning.text import storable


@dataclass(frozen=True)
class PackageInfo:
    name: str
    directory: str  # of one that only the config declares: the deepest folder that holds all its paths
    ecosystem: str = "config"
    needs: frozenset[str] = frozenset()  # names
    claims: tuple[Source, ...] = ()
    manifests: tuple[Package, ...] = ()  # several, if ecosystems share the folder and the name
    doubt: str = ""
    declared: tuple[Source, ...] = ()  # those of its claims that the config makes

    @property
    def carved(self) -> Package | None:
        """Its manifest, if that claims less than the folder."""
        return self.manifests[0] if len(self.manifests) == 1 and self.manifests[0].claim else None


class Layout:
    """`packages` leaves out those in ignored folders that no other package needs. `every_package` has them too."""

    def __init__(self, files: TreeFiles, config: Config) -> None:
        declared = {name: _claims(entry.paths, files) for name, entry in config.packages.items()}
        found = discover(files, gather(claim for claims in declared.values() for claim in claims), config.discover)
        self.root_reads, self.loose = found.root_reads, found.loose
        self.ignored = globs.region(list(_ignore_patterns(config.ignored, files)))
        self.prose = globs.region(config.prose)
        self.every_package = _with_config(_discovered(found.packages, self.ignored), config, declared)
        self.packages = self._in_use(config)
        doubts = (f"{one.name} reads the whole tree: {one.doubt}" for one in self.packages.values() if one.doubt)
        # Taking these for folders would let jobs read less than the globs say.
        bare = (one for one in config.ignore if _names_folder(one, files))
        idle = (f"In `ignore`, {one} matches no file. For that folder, write {one}/**." for one in bare)
        self.warnings: Sequence[str] = [*found.warnings, *doubts, *idle]
        self._claims_at: dict[str, list[tuple[str, Source]]] = defaultdict(list)
        self._claims_beneath: dict[str, set[str]] = defaultdict(set)
        self._in_folder: dict[str, list[str]] = defaultdict(list)
        for package in self.every_package.values():
            if package.manifests:
                self._in_folder[package.directory].append(package.name)
            for claim in package.claims:
                self._claims_at[claim.path].append((package.name, claim))
                for folder in lineage(claim.path):
                    self._claims_beneath[folder].add(package.name)

    def owners(self, path: str) -> set[str]:
        """The packages that claim a file, whether or not it is ignored. Where packages nest, there are several."""
        return self.claimants(path) & self.packages.keys()

    def claimants(self, path: str, *, is_folder: bool = False) -> set[str]:
        """Of every package, those that claim this file, or anything in this folder."""
        claims = (claim for above in lineage(path) for claim in self._claims_at.get(above, ()))
        if is_folder:
            return {name for name, claim in claims if claim.enters(path)} | self.beneath(path)
        return {name for name, claim in claims if claim.holds(path)}

    def beneath(self, folder: str) -> set[str]:
        return self._claims_beneath.get(folder, set())

    def in_folder(self, folder: str) -> Sequence[str]:
        """The packages whose manifest is in this very folder."""
        return self._in_folder.get(folder, ())

    def is_ignored(self, package: PackageInfo) -> bool:
        return bool(package.manifests) and self.ignored.at(package.directory) is EVERYTHING

    def _in_use(self, config: Config) -> Mapping[str, PackageInfo]:
        wanted = [one.name for one in self.every_package.values() if not self.is_ignored(one)]
        wanted += config.packages.keys() & self.every_package.keys()
        used = reachable(wanted, lambda name: self.every_package[name].needs)
        return {name: self.every_package[name] for name in sorted(used)}


def _names_folder(pattern: str, files: TreeFiles) -> bool:
    return globs.is_plain(pattern) and files.kind(pattern.removeprefix("!")) is Kind.FOLDER


def _ignore_patterns(patterns: Sequence[str], files: TreeFiles) -> Iterator[str]:
    """An exception made for a submodule is one for all that is beneath it."""
    for pattern in patterns:
        yield pattern
        if pattern.startswith("!") and globs.is_plain(pattern) and files.kind(pattern[1:]) is Kind.SUBMODULE:
            yield f"{pattern}/**"


def _claims(patterns: Sequence[str], files: TreeFiles) -> tuple[Source, ...]:
    return tuple(globs.sources([f"{one}/**" if _names_folder(one, files) else one for one in patterns]))


def _discovered(found: Iterable[Package], ignored: Region) -> dict[str, PackageInfo]:
    groups = defaultdict(list)
    for package in sorted(found, key=lambda one: (one.name, one.directory, one.ecosystem)):
        groups[storable(package.name), package.directory].append(package)
    names = _unique_names(list(groups), ignored)
    in_folder = defaultdict(list)
    for (_, directory), name in names.items():
        in_folder[directory].append(name)
    packages = {}
    for key, manifests in groups.items():
        name, directory = names[key], key[1]
        needs = {need for one in manifests for folder in one.needs for need in in_folder.get(folder, ())}
        # If a package at the root claimed everything, the others would no longer read the shared files.
        whole = Source(directory) if directory else None
        claims = tuple(dict.fromkeys(filter(None, (one.claim or whole for one in manifests))))
        doubt = "; ".join(one.doubt for one in manifests if one.doubt)
        ecosystem = manifests[0].ecosystem
        packages[name] = PackageInfo(
            name, directory, ecosystem, frozenset(needs - {name}), claims, tuple(manifests), doubt
        )
    return packages


def _unique_names(keys: Sequence[tuple[str, str]], ignored: Region) -> dict[tuple[str, str], str]:
    """Namesakes become `name@folder`. One in an ignored folder does not cost another its name."""
    hidden = {key for key in keys if ignored.at(key[1]) is EVERYTHING}
    everywhere = Counter(name for name, _ in keys)
    in_sight = Counter(key[0] for key in keys if key not in hidden)
    taken, names = set(everywhere), {}
    for key in keys:
        name, directory = key
        if (everywhere if key in hidden else in_sight)[name] > 1:
            name = f"{name}@{storable(directory) or '.'}"
            while name in taken:
                name += "@"
            taken.add(name)
        names[key] = name
    return names


def _with_config(
    discovered: Mapping[str, PackageInfo], config: Config, declared: Mapping[str, tuple[Source, ...]]
) -> dict[str, PackageInfo]:
    packages = dict(discovered)
    meanings = defaultdict(set)  # in the config, a name that several packages share means all of them
    for package in discovered.values():
        meanings[package.name].add(package.name)
        meanings[package.manifests[0].name].add(package.name)
    for name in config.packages.keys() - meanings.keys():
        meanings[name].add(name)
    for written, entry in sorted(config.packages.items()):
        claims = declared[written]
        needs = {name for need in entry.needs for name in meanings.get(need, ())}
        doubts = [f"it needs {need}, which is no package" for need in entry.needs if need not in meanings]
        for name in meanings[written]:
            package = packages.get(name) or PackageInfo(name, _common_folder(claims))
            empty = [] if claims or package.manifests else ["it has no paths and no manifest"]
            packages[name] = replace(
                package,
                claims=package.claims + claims,
                declared=package.declared + claims,
                needs=(package.needs | needs) - {name},
                doubt="; ".join(filter(None, [package.doubt, *doubts, *empty])),
            )
    return packages


def _common_folder(claims: Iterable[Source]) -> str:
    folders = [claim.path.rpartition("/")[0] if claim.itself else claim.path for claim in claims]
    return commonpath([folder.lstrip("/") for folder in folders]) if folders else ""
