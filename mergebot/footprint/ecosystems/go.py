"""Go: modules, and the `go.work` files that join them.

Packages: folders with a `go.mod`, outside `testdata`. `go.work` gives members.

Edges: `require` of any module in the repository, and `replace` with a local path.

Every member reads: the local replacements in `go.work`, and the `go.mod` of any member that overrules one of its
versions.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from mergebot.config.parsing import decode
from mergebot.footprint.ecosystems.documents import Unreadable, find, load
from mergebot.footprint.ecosystems.folders import Folders, parent, resolve
from mergebot.footprint.ecosystems.model import Ecosystem, Pinning, Project, Texts, nearest
from mergebot.footprint.graphs import reachable
from mergebot.footprint.model import Files
from mergebot.footprint.regions import Region, join

_TOKEN = re.compile(r'//.*|"[^"]*"|`[^`]*`|[()]|=>|(?:(?!//|=>)[^\s()])+')
_OTHER_DIRECTIVES = frozenset({"go", "toolchain", "godebug", "exclude", "retract", "tool", "ignore"})


@dataclass
class _Directives:
    module: str = ""
    required: list[str] = field(default_factory=list)
    replacements: list[str] = field(default_factory=list)  # local folders
    members: list[str] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)  # by module
    replaced: list[str] = field(default_factory=list)  # modules
    local: list[str] = field(default_factory=list)  # modules that a folder replaces

    def add(self, words: list[str]) -> None:
        if words[0] == "replace":
            self.replaced += words[1:2]
        match words:
            case ["module", name]:
                self.module = name
            case ["require", name, version]:
                self.required.append(name)
                self.versions[name] = version
            case ["replace", *old, "=>", folder]:
                self.local += old[:1]
                self.replacements.append(folder)
            case ["replace", *_, "=>", name, _]:
                self.required.append(name)
            case ["use", folder]:
                self.members.append(folder)
            case [verb, *_] if verb not in _OTHER_DIRECTIVES:
                raise Unreadable(f"{' '.join(words)!r} is not understood")


def parse(content: bytes) -> _Directives:
    directives = _Directives()
    block: list[str] = []
    for line in decode(content).split("\n"):
        words = [word.strip('"`') for word in _TOKEN.findall(line) if not word.startswith("//")]
        if words[1:] == ["("]:
            block = words[:1]
        elif words == [")"]:
            block = []
        elif words and words[1:] != ["(", ")"]:
            directives.add(block + words)
    if block:
        raise Unreadable(f"a {block[0]} block is not closed")
    return directives


def _read(files: Files, declared: Region) -> list[Project]:
    modules: dict[str, Project] = {}
    required: dict[str, list[str]] = {}
    by_name: dict[str, set[str]] = defaultdict(set)
    for path in find(files, "go.mod"):
        folder = parent(path)
        module = modules[folder] = Project("go", folder, eligible="testdata" not in folder.split("/"))
        with module.reading(path):
            directives = load(files, path, parse)
            if not directives.module:
                raise Unreadable("it names no module")
            module.name, required[folder] = directives.module, directives.required
            by_name[module.name].add(folder)
            module.uses.update(resolve(folder, replacement) for replacement in directives.replacements)

    # Without a `replace`, Go downloads a sibling's release. CI may well add a go.work, so the edge counts anyway.
    nameless = {folder for folder, module in modules.items() if module.eligible and not module.name}
    for folder, names in required.items():
        modules[folder].uses.update(*(by_name.get(name, nameless) for name in names))

    folders = Folders(modules)
    for path in find(files, "go.work"):
        root = modules.setdefault(parent(path), Project("go", parent(path), manifest=path))
        _gather_workspace(files, root, modules, folders)
    return list(modules.values())


def _gather_workspace(files: Files, root: Project, modules: Mapping[str, Project], folders: Folders) -> None:
    shared, path = root.share(), join(root.directory, "go.work")
    members = folders.under(root.directory)  # all of them, if the list cannot be read
    with shared.reading(path):
        directives = load(files, path, parse)
        shared.uses.update(resolve(root.directory, replacement) for replacement in directives.replacements)
        members = [resolve(root.directory, member) for member in directives.members]
    for member in members:
        if member in modules:
            modules[member].workspace = root.directory


def _overruling(files: Files, members: Iterable[str]) -> dict[str, set[str]]:
    """For each `go.mod` of one workspace, the others that decide which code it gets.

    A workspace builds every member with the highest version that any requires, and with the replacements of all.
    """
    manifests: dict[str, _Directives] = {}
    for path in sorted(members):
        with suppress(Unreadable):  # that module is in doubt
            manifests[path] = load(files, path, parse)
    highest: dict[str, tuple[str, str]] = {}
    replacers = defaultdict(set)
    for path, directives in manifests.items():
        for name, version in directives.versions.items():
            if name not in highest or _rank(version) > _rank(highest[name][0]):
                highest[name] = version, path
        for name in directives.replaced:
            replacers[name].add(path)
    # A member stands for every version of itself, however it is required or replaced.
    local = {directives.module for directives in manifests.values()}
    above: dict[str, set[str]] = {path: set() for path in manifests}
    for path, directives in manifests.items():
        for name in directives.versions.keys() - local:
            version, source = highest[name]
            raisers = [source] if version != directives.versions[name] else []
            above[path].update(raisers, replacers[name])
    return {path: set(reachable([path], above.__getitem__)) - {path} for path in manifests}


def _rank(version: str) -> tuple[object, ...]:
    """In the order of semantic versions. Numbers compare by length first, since one may be too long for `int`."""
    release, _, prerelease = version.removeprefix("v").partition("+")[0].partition("-")
    numbers, labels = (
        [(0, len(part), part) if part.isdigit() else (1, 0, part) for part in text.split(".")]
        for text in (release, prerelease)
    )
    return numbers, not prerelease, labels


def _has_dependencies(source: str) -> bool:
    directives = parse(source.encode())
    return bool(directives.versions.keys() - directives.local)


def _lock_folder(files: Texts, folder: str) -> str:
    def claims(root: str) -> bool:
        return any(resolve(root, member) == folder for member in parse(files[join(root, "go.work")].encode()).members)

    root = nearest(folder, claims)
    return root if join(root, "go.work.sum") in files else folder


ECOSYSTEM = Ecosystem(
    name="go",
    manifests=("go.mod", "go.work"),
    read=_read,
    overruling=_overruling,
    pinning=Pinning(
        ("go.sum", "go.work.sum"), "Run `go mod tidy`, and commit go.sum.", _has_dependencies, _lock_folder
    ),
)
