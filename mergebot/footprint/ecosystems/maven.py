"""Maven: the modules of each reactor.

Packages: the projects that a `pom.xml` lists as modules or subprojects, in any profile, named `groupId:artifactId` as
`--projects` takes them. A module holds its folder, less the modules beneath it. A reactor's root is no package.

Edges: the parent, dependencies, imported BOMs, plugins, extensions, and any other coordinates in a plugin's settings,
with all that is inherited. Every profile counts, and a property has every value that some profile gives it. A module is
not meant where another version of it is plainly asked for.

Other files: any text that is a path out of the module, through `..` or a property such as `project.basedir`.

Tests: `src/test`, `src/it` and dependencies of scope `test` count for the module itself. They count for its dependents
only if something asks for it by type or classifier, as with a test jar.

Every member reads: all of the reactor's folder that no module holds, such as the root's `pom.xml` and `.mvn`.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from xml.etree import ElementTree

from mergebot.footprint.ecosystems.assembly import FIXTURE_FOLDERS
from mergebot.footprint.ecosystems.documents import Unreadable, find, load
from mergebot.footprint.ecosystems.folders import Folders, fixed_part, parent, resolve
from mergebot.footprint.ecosystems.model import Ecosystem, Project
from mergebot.footprint.graphs import reachable
from mergebot.footprint.model import Files
from mergebot.footprint.regions import Region, Source, gather, join, lineage

_ROOT = "\0"  # stands for the repository's root in a property's value; XML cannot hold it
_PROPERTY = re.compile(r"\$\{([^${}]+)\}")
_COORDINATES = re.compile(r"([\w.-]+):([\w.-]+)")
_PATH = re.compile(r"""\x00[^\s,;:"'<>]*|(?<![^\s,;:="'@])(?:[\w.-]+/)*\.\.(?![\w.])[^\s,;:"'<>]*""")
_PROSE = frozenset(
    {"name", "description", "url", "scm", "distributionManagement", "exclusions", "modules", "subprojects"}
)
_SOURCES = frozenset({"sourceDirectory", "source", "resource"})
_OWN_PLUGINS = "org.apache.maven.plugins"
_MOST_VALUES = 200


@dataclass(frozen=True)
class _Reference:
    group: str
    artifact: str
    version: str
    scope: str
    is_variant: bool  # it asks for a test jar or another classifier
    is_managed: bool  # it only sets a version
    is_plugin: bool


@dataclass
class _Pom:
    group: str = ""
    artifact: str = ""
    version: str = ""
    parent: _Reference | None = None
    parent_path: str = ".."
    modules: list[str] = field(default_factory=list)
    finds_modules: bool = False  # from model 4.1.0 on, an aggregator that lists none has the projects in its folders
    properties: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    references: list[_Reference] = field(default_factory=list)
    texts: set[str] = field(default_factory=set)
    sources: set[str] = field(default_factory=set)  # the folders of its main code, where it names them


def _parse(content: bytes) -> _Pom:
    try:
        root = ElementTree.fromstring(content)
    except (ElementTree.ParseError, LookupError) as error:
        raise Unreadable("it is not well-formed XML") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    pom = _Pom(_text(root, "groupId"), _text(root, "artifactId"), _text(root, "version"))
    if not pom.artifact:
        raise Unreadable("it names no artifact")
    if (above := root.find("parent")) is not None:
        pom.parent, pom.parent_path = _reference(above, managed=False), above.findtext("relativePath", "..").strip()
    for section in (root, *root.iterfind("profiles/profile")):
        pom.modules += (
            _text(one) for tag in ("modules/module", "subprojects/subproject") for one in section.iterfind(tag)
        )
        for one in section.iterfind("properties/*"):
            pom.properties[one.tag].append(_text(one))
        for child in section:
            if child.tag not in {*_PROSE, "parent", "properties", "profiles"}:
                _gather(pom, child, managed=child.tag == "dependencyManagement")
    pom.finds_modules = not pom.modules and _text(root, "packaging") == "pom" and _text(root, "modelVersion") != "4.0.0"
    return pom


def _gather(pom: _Pom, element: ElementTree.Element, *, managed: bool) -> None:
    pom.texts.update([_text(element), *element.attrib.values()])
    if element.find("artifactId") is not None:
        pom.references.append(_reference(element, managed=managed))
    if element.tag in _SOURCES:
        pom.sources.add(_text(element, "directory") or _text(element))
    for child in element:
        if child.tag != "exclusions":
            _gather(pom, child, managed=managed)


def _reference(element: ElementTree.Element, *, managed: bool) -> _Reference:
    group, artifact, version, scope = (_text(element, tag) for tag in ("groupId", "artifactId", "version", "scope"))
    variant, plugin = (
        bool(_text(element, "classifier")) or _text(element, "type") == "test-jar",
        element.tag == "plugin",
    )
    group = group or (_OWN_PLUGINS if plugin else "")
    return _Reference(group, artifact, version, scope, variant, managed and scope != "import", plugin)


def _text(element: ElementTree.Element, path: str = ".") -> str:
    return element.findtext(path, "").strip()


class _Module:
    """A pom.xml with those that it inherits from, the nearest first."""

    def __init__(self, line: Sequence[tuple[str, _Pom]], root: str) -> None:
        self.line, self.poms = line, [pom for _, pom in line]
        self.folder, self._root = parent(line[0][0]), root

    @cached_property
    def properties(self) -> Mapping[str, list[str]]:
        known = {name: values for pom in reversed(self.poms) for name, values in pom.properties.items()}
        for depth, (path, pom) in enumerate(self.line):
            above: list[_Pom | _Reference] = [*self.poms[depth:], *filter(None, [self.poms[-1].parent])]
            model = {
                "groupId": next((one.group for one in above if one.group), ""),
                "version": next((one.version for one in above if one.version), ""),
                "artifactId": pom.artifact,
                "basedir": f"{_ROOT}/{parent(path)}",
                "build.directory": f"{_ROOT}/{parent(path)}/target",
            }
            known |= {f"project.{'parent.' * depth}{name}": [value] for name, value in model.items()}
        roots = ("maven.multiModuleProjectDirectory", "session.executionRootDirectory", "session.topDirectory")
        known |= {
            name: [f"{_ROOT}/{self._root}"] for name in (*roots, "session.rootDirectory", "project.rootDirectory")
        }
        return known | {"basedir": known["project.basedir"]}

    def values(self, text: str) -> list[str]:
        """All that a text may stand for. A property that is not defined here stays as it is written."""
        done, pending = [], [text]
        for _ in range(_MOST_VALUES):
            text = pending.pop()
            if found := next((one for one in _PROPERTY.finditer(text) if one[1] in self.properties), None):
                pending += (text.replace(found[0], value) for value in self.properties[found[1]])
            else:
                done.append(text)
            if not pending:
                return done
            if len(pending[-1]) > 100_000:
                break
        raise Unreadable("a property has too many values, or refers to itself")

    def value(self, name: str) -> str:
        return self.values(f"${{project.{name}}}")[-1]

    @cached_property
    def references(self) -> Mapping[str, list[_Reference]]:
        """By artifact."""
        found = defaultdict(list)
        for reference in (one for pom in self.poms for one in pom.references):
            for artifact in self.values(reference.artifact):
                found[artifact].append(reference)
        return found

    def may_mean(self, reference: _Reference, other: "_Module") -> bool:
        groups = self.values(reference.group)
        if not any(group in ("", other.value("groupId")) or "${" in group for group in groups):
            return False
        namesakes = [reference] if reference.version else self.references.get(other.value("artifactId"), [])
        versions = [version for one in namesakes if one.version for version in self.values(one.version)]
        if not versions:
            return not (reference.is_plugin and groups == [_OWN_PLUGINS])  # Maven supplies a release of its own
        theirs = other.values("${project.version}")
        return not all(re.fullmatch(r"\d[\w.+-]*", one) for one in versions + theirs) or bool({*versions} & {*theirs})


def _read(files: Files, declared: Region) -> list[Project]:
    paths = find(files, "pom.xml")
    projects: list[Project] = []
    seen: set[str] = set()  # folders
    modules: dict[Project, _Module] = {}
    for path in sorted(paths, key=lambda path: path.count("/")):
        # What a reactor around it does not list is an example or test data.
        if seen.isdisjoint(lineage(path)) and FIXTURE_FOLDERS.isdisjoint(path.split("/")):
            seen.add(parent(path))
            root = Project("maven", parent(path), eligible=False)
            try:
                members = _reactor(files, path, paths)
            except Unreadable as error:
                # With a module missing, a build of all the known ones would not be a build of everything.
                root.share().doubt = str(error)
                projects.append(root)
                continue
            seen.update(map(parent, members))
            if len(members) > 1 or not root.directory:
                root.share()
                projects.append(root)
                del members[path]
            for member, module in members.items():
                workspace = root.directory if root.shared else None
                modules[Project("maven", module.folder, workspace=workspace, manifest=member)] = module
    _link(modules)
    return [*projects, *modules]


def _reactor(files: Files, start: str, paths: Sequence[str]) -> dict[str, _Module]:
    def opened(path: str) -> _Pom:
        try:
            return load(files, path, _parse)
        except Unreadable as error:
            raise Unreadable(f"{path}: {error}") from error

    def listed(path: str) -> list[str]:
        pom, folder = opened(path), parent(path)
        if pom.finds_modules:
            return [one for one in paths if one != path and parent(parent(one)) == folder]
        if any("$" in module for module in pom.modules):
            raise Unreadable(f"{path}: a module's folder is a property")
        return [_pom_at(folder, module) for module in pom.modules]

    poms = {path: opened(path) for path in reachable([start], listed)}
    if len({parent(path) for path in poms}) < len(poms):
        raise Unreadable(f"{start}: two of its modules share a folder")
    by_artifact = {pom.artifact: path for path, pom in poms.items()}

    def inherited(path: str) -> list[str]:
        if (pom := opened(path)).parent is None:
            return []
        beside = _pom_at(parent(path), pom.parent_path) if pom.parent_path and parent(path) else path
        if beside != path and files.exists(beside) and pom.parent.artifact in ("", opened(beside).artifact):
            return [beside]
        return [by_artifact[pom.parent.artifact]] if pom.parent.artifact in by_artifact else []

    lines = {path: [(one, opened(one)) for one in reachable([path], inherited)] for path in poms}
    return {path: _Module(line, parent(start)) for path, line in lines.items()}


def _pom_at(folder: str, path: str) -> str:
    return resolve(folder, path if path.endswith(".xml") else f"{path}/pom.xml")


def _link(modules: Mapping[Project, _Module]) -> None:
    folders = Folders(project.directory for project in modules)
    by_artifact, manifests = defaultdict(list), {project.manifest for project in modules}
    poms = {path: pom for module in modules.values() for path, pom in module.line}.values()
    texts = (text for pom in poms for some in (pom.texts, *pom.properties.values()) for text in some)
    referred_to = {name for text in texts for name in _PROPERTY.findall(text)}
    for project, module in modules.items():
        project.claim, project.tests = (
            folders.own_files(project.directory),
            Project("maven", project.directory, eligible=False),
        )
        project.test_files = gather(Source(join(project.directory, name)) for name in ("src/test", "src/it"))
        with project.reading(project.manifest):
            project.name = f"{module.value('groupId')}:{module.value('artifactId')}"
            by_artifact[module.value("artifactId")].append(project)
    shared_tests = set()
    for project, module in modules.items():
        with project.reading(project.manifest):
            for other, reference in _meant(module, by_artifact, modules):
                (project.tests if project.tests and reference.scope == "test" else project).uses.add(other.directory)
                if any(one.is_variant for one in [reference, *module.references.get(reference.artifact, ())]):
                    shared_tests.add(other)
            project.uses.update(parent(path) for path, _ in module.line if path in manifests)
            project.reads.update(path for path, _ in module.line if path not in manifests)
            project.reads.update(path for path in _paths(module, referred_to) if not project.holds(path))
            sources = (value for pom in module.poms for one in pom.sources for value in module.values(one))
            if any(re.search(r"src/(test|it)\b|(^|/)(src|\.)/?$", one) for one in sources):
                shared_tests.add(project)
    for project in shared_tests:
        project.uses |= project.tests.uses if project.tests else set()
        project.tests = None


def _meant(
    module: _Module, by_artifact: Mapping[str, list[Project]], modules: Mapping[Project, _Module]
) -> Iterator[tuple[Project, _Reference]]:
    for artifact, references in module.references.items():
        for reference in (one for one in references if not one.is_managed):
            pattern = ".*".join(map(re.escape, _PROPERTY.split(artifact)[::2]))
            names = [name for name in by_artifact if re.fullmatch(pattern, name)] if "${" in artifact else [artifact]
            for other in (other for name in names for other in by_artifact.get(name, ())):
                if module.may_mean(reference, modules[other]):
                    yield other, reference
    for text in (text for pom in module.poms for text in pom.texts if ":" in text):
        for group, artifact in (found for value in module.values(text) for found in _COORDINATES.findall(value)):
            for other in by_artifact.get(artifact, ()):
                if other.name == f"{group}:{artifact}":
                    yield other, _Reference(group, artifact, "", "", "test" in text, False, False)


def _paths(module: _Module, referred_to: set[str]) -> Iterator[str]:
    """A property that no text refers to may be a plugin's parameter, so its value counts as a text."""
    parameters = {name for pom in module.poms for name in pom.properties} - referred_to
    texts = {text for pom in module.poms for text in pom.texts if "${" in text or ".." in text}
    for text in sorted(texts | {f"${{{name}}}" for name in parameters}):
        for value in module.values(text):
            if (
                re.search(r"\}/\.\.(?![\w.])", value)
                and _ROOT not in value
                and not re.search(r"\$\{(java|user|env)\.", value)
            ):
                raise Unreadable(f"the path {text!r} starts from a folder that is not known")
            for written in _PATH.findall(value.replace("\\", "/")):
                written = re.sub(r"\$.*", "*", written)
                path = resolve("", f".{written[1:]}") if written[0] == _ROOT else resolve(module.folder, written)
                yield fixed_part(path)


ECOSYSTEM = Ecosystem(name="maven", manifests=("pom.xml",), read=_read)
