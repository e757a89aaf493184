"""The packages within Go modules. This kind takes the place of `go`, whose packages are whole modules.

Packages: the folders that `./...` could match, named by import path. Build tags are not evaluated, so every file
counts, and a package may be one that `go list ./...` leaves out on some platform. A package holds its folder, less the
packages beneath it. One at a module's root holds only its Go files and `testdata`.

Edges: imports from any module in the repository, and any other string that is a package's import path.

Other files: `//go:embed`, C and assembly includes, and strings that are paths out of the package.

Tests: `_test.go` files, `testdata`, and all that they import or name count for the package itself, and not for its
dependents. If other code of the package names `testdata`, that folder counts for them too.

Every member reads: all of its module that no package holds, such as `go.mod`, `go.sum` and `vendor`; and under a
`go.work`, that file and the other modules' `go.mod`.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from mergebot.footprint import globs
from mergebot.footprint.ecosystems import go
from mergebot.footprint.ecosystems.documents import Unreadable, find, load
from mergebot.footprint.ecosystems.folders import Folders, fixed_part, parent, resolve
from mergebot.footprint.ecosystems.model import Ecosystem, Project
from mergebot.footprint.model import Files
from mergebot.footprint.objects import of_any_size
from mergebot.footprint.regions import Region, Source, gather, is_within, join, lineage, relative

_KIND = "go-packages"
_NATIVE = ("*.c", "*.cc", "*.cpp", "*.h", "*.hpp", "*.m", "*.s", "*.S")
_STRING = r'"(?:[^"\\\n]|\\.)*"|`[^`]*`'
_TOKEN = re.compile(rf"""//[^\n]*|/\*(?s:.*?)\*/|{_STRING}|'(?:[^'\\\n]|\\.)*'""")
_PACKAGE = re.compile(r"\s*package\s+\w+")
_IMPORT = re.compile(rf"[\s;]*import\b\s*(\([^)]*\)|[\w.]*\s*(?:{_STRING}))")
_PATH = re.compile(r"[\w.*@+~-]+(?:/[\w.*@+~%-]*)+")
_PATH_CALL = re.compile(
    r"\b(?:filepath|path|os|ioutil)\.(?:Join|Abs|Glob|Walk\w*|ReadDir|DirFS|Chdir)\(((?:[^()]|\([^()]*\))*)"
)
_INCLUDE = re.compile(r"""#[ \t]*include[ \t]*"([^"\n]+)"|\$\{SRCDIR\}/(\S+)|[ \t]-[IL][ \t]*(\.\S*)""")
_AT_A_ROOT = globs.region(["*.go", "testdata/**"])


@dataclass(frozen=True)
class _Code:
    imports: Sequence[str]
    strings: Sequence[str]  # those that could be a path or an import path
    embeds: Sequence[str]  # globs and includes, from the file's folder
    names_testdata: bool
    finds_itself: bool  # whether it asks where its source is, so that `..` may start from there


def _parse(content: bytes) -> _Code:
    source = content.decode("utf-8-sig", "replace")
    strings, embeds = set[str](), set[str]()

    def without_comment(token: re.Match[str]) -> str:
        if (text := token[0]).startswith("//go:embed"):
            embeds.update(word.strip('"`').removeprefix("all:") for word in re.findall(rf"{_STRING}|\S+", text)[1:])
        elif text[0] in '"`' and _PATH.fullmatch(text[1:-1]):
            strings.add(text[1:-1])
        return " " if text[0] == "/" else text

    code = _TOKEN.sub(without_comment, source)
    if not (header := _PACKAGE.match(code)):
        raise Unreadable("it has no package clause")
    imports: set[str] = set()
    while header := _IMPORT.match(code, header.end()):
        imports.update(path[1:-1] for path in re.findall(_STRING, header[1]))
    if any("\\" in path for path in imports):
        raise Unreadable("an import path has an escape in it")
    for arguments in _PATH_CALL.findall(code):
        strings.add("/".join(part[1:-1] for part in re.findall(_STRING, arguments)))
    embeds |= _includes(content) if "C" in imports else set()
    strings -= {"", *imports}
    return _Code(sorted(imports), sorted(strings), sorted(embeds), "testdata" in code, "runtime.Caller" in code)


@of_any_size
def _includes(content: bytes) -> frozenset[str]:
    return frozenset("".join(found) for found in _INCLUDE.findall(content.decode(errors="replace")))


def _read(files: Files, declared: Region) -> list[Project]:
    modules, prefixes = _modules(files)
    sources = defaultdict(list)
    for path in find(files, "*.go"):
        if not posixpath.basename(path).startswith(("_", ".")):
            sources[parent(path)].append(path)

    projects = {}
    for folder, paths in sources.items():
        if module := next((modules[above] for above in lineage(folder) if above in modules), None):
            inner = relative(folder, module.directory)
            hidden = "testdata" in folder.split("/") or any(name.startswith(("_", ".")) for name in inner.split("/"))
            name = join(module.name, inner).rstrip("/")
            projects[folder] = Project(_KIND, folder, name, not hidden, module.directory, manifest=paths[0])

    packages = Folders(folder for folder, project in projects.items() if project.eligible)
    for folder, project in projects.items():
        project.claim = Source(folder, _AT_A_ROOT) if folder in modules else packages.own_files(folder)
        _add_code(files, project, sources[folder], prefixes, packages)
    for path in find(files, *_NATIVE):
        if host := next((projects[above] for above in lineage(path) if above in projects), None):
            host.reads.update(_placed(parent(path), files.parsed(path, _includes) or ()))
    return [*modules.values(), *projects.values()]


def _modules(files: Files) -> tuple[dict[str, Project], dict[str, set[str]]]:
    """The modules by folder, and the folders that each module path may mean."""
    modules, prefixes = {}, defaultdict(set)
    for path in find(files, "go.mod"):
        modules[parent(path)] = module = Project(_KIND, parent(path), eligible=False)
        module.share().reads = {path, join(module.directory, "go.sum")}
    for path in find(files, "go.mod", "go.work"):
        folder = parent(path)
        is_module = path == join(folder, "go.mod")
        members = [folder] if is_module else Folders(modules).under(folder)
        try:
            directives = load(files, path, go.parse)
            for name, replacement in zip(directives.local, directives.replacements, strict=False):
                prefixes[name].add(resolve(folder, replacement))
            if is_module:
                if not directives.module:
                    raise Unreadable("it names no module")
                modules[folder].name = directives.module
                prefixes[directives.module].add(folder)
                continue
            members = [resolve(folder, member) for member in directives.members]
            shared, doubt = {path, f"{path}.sum", *(join(member, "go.mod") for member in members)}, ""
        except Unreadable as error:
            # Any module could import from one whose name is not known.
            members = list(modules) if is_module and "testdata" not in folder.split("/") else members
            shared, doubt = set(), f"{path}: {error}"
        for root in filter(None, (modules[member].shared for member in members if member in modules)):
            root.reads |= shared
            root.doubt = root.doubt or doubt
    return modules, prefixes


def _add_code(
    files: Files, project: Project, paths: list[str], prefixes: Mapping[str, set[str]], folders: Folders
) -> None:
    folder, private = project.directory, ["*_test.go", "testdata/**"]
    tests = project.tests = Project(_KIND, folder, eligible=False)
    for path in paths:
        reader = tests if path.endswith("_test.go") else project
        with reader.reading(path):
            code = load(files, path, _parse)
            reader.uses.update(found for name in code.imports for found in _folders(name, prefixes))
            reader.uses.update(found for name in code.strings for found in _folders(name, prefixes) if found in folders)
            reader.reads.update(_placed(folder, code.embeds))
            for target in _placed(folder, code.strings):
                if is_within(folder, target):  # to code that is no test, `..` is above wherever it is run
                    reader.reads.update([target] if reader is tests or code.finds_itself else [])
                elif not project.holds(target) or folders.under(target):
                    reader.reads.add(target)
            if code.names_testdata and reader is project:
                private = private[:1]
    project.test_files = gather([Source(folder, globs.region(private))])


def _folders(name: str, prefixes: Mapping[str, set[str]]) -> list[str]:
    """Where an import path may lead. The longest module path wins."""
    prefix = next((above for above in lineage(name) if above in prefixes), "")
    return [join(folder, relative(name, prefix)).rstrip("/") for folder in prefixes.get(prefix, ())]


def _placed(folder: str, paths: Iterable[str]) -> Iterator[str]:
    """Those that stay in the repository, each cut before its first wildcard."""
    for path in paths:
        with suppress(Unreadable):
            yield fixed_part(resolve(folder, re.sub(r"%|\.\.\.", "*", path)))


ECOSYSTEM = Ecosystem(
    name=_KIND,
    manifests=("go.mod", "go.work", "*.go", *_NATIVE),
    read=_read,
    replaces="go",
    inherits=False,
    gists={"go": _parse},
)
