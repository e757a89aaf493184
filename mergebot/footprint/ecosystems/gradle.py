"""Gradle: the projects of each build, from settings and build scripts in Groovy or Kotlin. No script is run.

Packages: the projects that `settings.gradle` includes, under any condition, named by their path such as `:libs:core`,
so that `:libs:core:test` is a task. A project holds its folder, less the projects beneath it. The root project is the
package `:` if it has a `src` folder, and holds only that. Settings that compute their projects give no packages.

Edges: `project(":core")`, typesafe accessors such as `projects.libs.core`, and any string that is the path of a project
or of its task. A project takes these over from the scripts that it applies, from convention plugins that it names, from
the plugin classes of the build, and from a script above it that configures other projects.

Other files: paths through `..`, `rootDir` or `rootProject`. A script that hands on the root folder itself, or computes
a project's path, puts the project in doubt.

Every member reads: all of the build's folder that no project holds, `buildSrc`, and every included build.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from mergebot.footprint.ecosystems.assembly import FIXTURE_FOLDERS
from mergebot.footprint.ecosystems.documents import Unreadable, find, load
from mergebot.footprint.ecosystems.folders import Folders, basename, fixed_part, parent, resolve
from mergebot.footprint.ecosystems.model import Ecosystem, Project
from mergebot.footprint.graphs import reachable
from mergebot.footprint.model import Files
from mergebot.footprint.regions import Region, Source, is_within, join, lineage

_SETTINGS = ("settings.gradle", "settings.gradle.kts")
_SCRIPTS = (".gradle", ".gradle.kts")
_STRING = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""
_LITERAL = r"""["']([^"'$\n]*)["']"""
_TOKEN = re.compile(rf"""//[^\n]*|/\*(?s:.*?)\*/|\"\"\"(?s:.*?)\"\"\"|'''(?s:.*?)'''|{_STRING}""")
_ROOT = (
    r"(?:(?:project\.)?(?:isolated\.)?rootProject\.(?:layout\.)?(?:projectDir(?:ectory)?|rootDir)"
    r"|(?:\w+\.)?(?:rootDir|settingsDir(?:ectory)?)|getRootDir\(\))(?:\.(?:path|absolutePath|asFile|toPath\(\)))*"
)
# Each way to start a path at the root is rewritten as a string that begins with this mark.
_MARK = "\0"
_FROM_ROOT = re.compile(
    rf"""["'](?:\$\{{{_ROOT}\}}|\${_ROOT})/|\b{_ROOT}\s*(?:,|\+|\.(?:resolve|file|dir)\()\s*["']/?"""
    r"""|\brootProject\.(?:files?|fileTree)\(\s*["']"""
)
_ANY_ROOT = re.compile(rf"\b{_ROOT}(?!\w)|\brootProject\.(?:files?|fileTree)\b")
_PROJECT = r"\b(?:project|findProject|evaluationDependsOn)\b\s*"
_NAMED = re.compile(
    rf"""{_PROJECT}\(?\s*(?:(?:mapOf\(|\[)\s*)?(?:["']?path["']?\s*(?:[:=]|to)\s*)?{_LITERAL}(?!\s*\+)"""
)
_COMPUTED = re.compile(rf"{_PROJECT}\((?!\s*\))")
_EVERY_PROJECT = re.compile(r"\b(?:rootProject|parent|gradle)[!?]*\.(?:subprojects|allprojects|childProjects)\b")
_CONFIGURES = re.compile(r"\b(?:subprojects|allprojects|childProjects|getSubprojects|getAllprojects)\b")
_INCLUDE = re.compile(
    rf"\b(include|includeFlat)\b\s*(?:\(((?:\s*(?:{_STRING})\s*,?)+)\s*\)"
    rf"|((?:(?:{_STRING})\s*,\s*)*(?:{_STRING}))(?=[ \t]*(?:[;}}\n]|$)))"
)
_MOVE = re.compile(
    rf"""\bproject\s*\(\s*{_LITERAL}\s*\)\.(name|projectDir)\s*=\s*(?:(?:new\s+)?[fF]ile\(\s*)?{_LITERAL}(?!\s*\+)"""
)
_INCLUDE_BUILD = re.compile(rf"\bincludeBuild\b\s*\(?\s*{_LITERAL}(?!\s*\+)")
_OTHER_SETTINGS = re.compile(
    r"\b(?:include|includeFlat|includeBuild|setProjectDir|setName)\b"
    r"|\bprojectDir\s*=|(?<!rootProject)\.name\s*=(?!=)|\bapply\s*\(?\s*from\b"
)


def _code(content: bytes) -> str:
    source = _TOKEN.sub(lambda token: " " if token[0][0] == "/" else token[0], content.decode("utf-8-sig", "replace"))
    return _FROM_ROOT.sub(f'"{_MARK}', source.replace(_MARK, "").replace("\r", ""))


@dataclass(frozen=True)
class _Settings:
    folders: Mapping[str, str]  # from the build's root, by the project's path
    builds: tuple[str, ...]
    trouble: str


def _parse_settings(content: bytes) -> _Settings:
    code, folders, names = _code(content), {}, dict[str, str]()
    for verb, *arguments in _INCLUDE.findall(code):
        for written in re.findall(_STRING, "".join(arguments)):
            parts = written[1:-1].strip(":").split(":")
            for depth in range(1, len(parts) + 1):  # `:a:b` brings `:a` with it
                folders[":".join(parts[:depth])] = "../" * (verb == "includeFlat") + "/".join(parts[:depth])
    for path, what, value in _MOVE.findall(code):
        (names if what == "name" else folders)[path.strip(":")] = value.lstrip(_MARK)
    renamed = {}
    for path, folder in folders.items():
        parts = path.split(":")
        renamed["".join(f":{names.get(':'.join(parts[: n + 1]), part)}" for n, part in enumerate(parts))] = folder
    rest = re.sub(_STRING, "", _INCLUDE_BUILD.sub("", _MOVE.sub("", _INCLUDE.sub("", code))))
    computed = _OTHER_SETTINGS.search(rest) or "$" in "".join(folders)
    builds = tuple(path.lstrip(_MARK) for path in _INCLUDE_BUILD.findall(code))
    return _Settings(renamed, builds, "only running it tells which projects there are" if computed else "")


@dataclass(frozen=True)
class _Script:
    projects: frozenset[str]  # paths that it gives to `project`, perhaps relative ones
    accessors: frozenset[str]
    strings: frozenset[str]
    configured: frozenset[str]  # the projects whose own settings it changes
    configures_all: bool
    trouble: str


def _parse_script(content: bytes) -> _Script:
    code = _code(content)
    trouble = ""
    if _COMPUTED.search(_NAMED.sub("", code)) or _EVERY_PROJECT.search(code):
        trouble = "only running it tells which projects it uses"
    elif _ANY_ROOT.search(code):
        trouble = "it hands on the build's root folder"
    return _Script(
        projects=frozenset(_NAMED.findall(code)),
        accessors=frozenset(re.findall(r"\bprojects((?:\s*\.\w+)+)", code)),
        strings=frozenset([*(one[1:-1] for one in re.findall(_STRING, code)), *re.findall(r"`([\w.-]+)`", code)]),
        configured=frozenset(re.findall(rf"\bproject\s*\(\s*{_LITERAL}\s*\)\s*(?:\{{|\.(?!sourceSets))", code)),
        configures_all=bool(_CONFIGURES.search(code)),
        trouble=trouble,
    )


@dataclass
class _Build:
    files: Files
    root: str
    projects: dict[str, Project] = field(default_factory=dict)  # by Gradle's path
    conventions: dict[str, str] = field(default_factory=dict)  # the scripts of its own plugins, by id
    classes: list[str] = field(default_factory=list)  # the other sources of those plugins

    def add_plugins(self, folder: str) -> set[str]:
        """Note the plugins of an included build, and return the paths that its own scripts reach out to."""
        reached: set[str] = set()
        for path in reachable([folder], lambda path: [join(path, name) for name in self.files.names_in(path)]):
            if "/src/main/" in path and path.endswith(_SCRIPTS):
                self.conventions[basename(path).partition(".gradle")[0]] = path
            elif "/src/main/" in path and path.endswith((".kt", ".groovy", ".java")):
                self.classes.append(path)
            elif "/src/" not in path and path.endswith(_SCRIPTS):
                script = load(self.files, path, _parse_script)
                reached.update(_paths_in(script, parent(path), folder))
        return reached

    def apply(self, project: Project, scripts: list[str], home: Project) -> list[_Script]:
        """Give a project what these scripts, and those that they apply, refer to. `home` is whose scripts they are."""
        applied = []

        def follow(path: str) -> list[str]:
            with project.reading(path):
                applied.append(script := load(self.files, path, _parse_script))
                project.uses.update(other.directory for other in self._projects_in(script, project, home))
                paths = {found for base in (project, home) for found in _paths_in(script, base.directory, self.root)}
                project.reads |= {one for one in paths if not project.holds(one) or one.endswith(_SCRIPTS)}
                if script.trouble:
                    project.doubt = project.doubt or f"{path}: {script.trouble}"
                ids = {name for one in script.strings for name in (one, one.rpartition(".")[2])}
                plugins = [self.conventions[name] for name in sorted(ids & self.conventions.keys())]
                return plugins + [one for one in sorted(paths) if one.endswith(_SCRIPTS) and self.files.exists(one)]
            return []

        reachable(scripts, follow)
        return applied

    def named(self, path: str, user: Project) -> Project | None:
        return self.projects.get(path if path.startswith(":") else f"{user.name.rstrip(':')}:{path}")

    def _projects_in(self, script: _Script, *users: Project) -> Iterator[Project]:
        yield from filter(None, (self.named(path, user) for path in script.projects for user in users))
        for text in (text for text in script.strings if text.startswith(":") and len(text) > 1):
            yield from filter(None, [self.projects.get(text) or self.projects.get(text.rpartition(":")[0])])
        for accessor in script.accessors:
            wanted = _letters(accessor.replace(".", ":"))
            meant = [path for path in self.projects if f"{wanted}:".startswith(f"{_letters(path)}:")]
            yield from (
                self.projects[path] for path in meant if len(_letters(path)) == max(len(_letters(one)) for one in meant)
            )


def _paths_in(script: _Script, folder: str, root: str) -> Iterator[str]:
    for text in sorted(script.strings):
        text = re.sub(r"^\$\{?(?:project\.)?projectDir\}?/", "", text)
        if text.startswith(_MARK):
            yield fixed_part(resolve(root, re.sub(r"\$.*", "*", text[1:])))
        elif (".." in text.split("/") or text.endswith(_SCRIPTS)) and ":" not in text and " " not in text:
            yield fixed_part(resolve(folder, re.sub(r"(?<=.)\$.*", "*", text) if text[0] != "$" else text))


def _letters(path: str) -> str:
    """`:libs:http-core` and the accessor `libs.httpCore` have these in common."""
    return re.sub(r"[-_\s]", "", path).lower()


def _read(files: Files, declared: Region) -> list[Project]:
    roots, settings = {}, {}
    for path in find(files, *_SETTINGS):
        if FIXTURE_FOLDERS.isdisjoint(path.split("/")) and "buildSrc" not in path.split("/"):
            root = roots[parent(path)] = Project("gradle", parent(path), eligible=False, manifest=path)
            shared = root.share()
            with shared.reading(path):
                found = settings[root.directory] = load(files, path, _parse_settings)
                shared.reads = {resolve(root.directory, build) for build in ("buildSrc", *found.builds)}
                if found.trouble:
                    raise Unreadable(found.trouble)
    included = {folder: root.shared.reads if root.shared else set() for folder, root in roots.items()}
    parts = {build for folder, builds in included.items() for build in builds if not is_within(folder, build)}
    scripts = [path for path in find(files, "*.gradle", "*.gradle.kts") if basename(path) not in _SETTINGS]
    projects: list[Project] = []
    for folder, root in roots.items():
        # A build whose settings cannot be read may include any build inside it.
        outer = (roots[above].shared for above in lineage(parent(folder)) if above in roots and above != folder)
        if folder not in parts and root.shared and not any(one and one.doubt for one in outer):
            projects.append(root)
            root.shared.reads = set(reachable(included[folder], lambda build: included.get(build, ())))
            with root.shared.reading(root.manifest):
                # With a project missing, a build of all the known ones would not be a build of everything.
                if not root.shared.doubt:
                    projects += _members(_Build(files, folder), settings[folder], root.shared.reads, scripts)
    return projects


def _members(build: _Build, settings: _Settings, included: set[str], scripts: list[str]) -> list[Project]:
    places = {":": build.root} | {path: resolve(build.root, folder) for path, folder in settings.folders.items()}
    if len(set(places.values())) < len(places):
        raise Unreadable("two projects share a folder")
    folders = Folders(places.values())
    own = {path: [one for one in scripts if parent(one) == folder] for path, folder in places.items()}
    for path, folder in places.items():
        sources = join(folder, "src")
        project = Project("gradle", folder, path, workspace=build.root, manifest=next(iter(own[path]), sources))
        project.claim = Source(sources) if path == ":" else folders.own_files(folder)
        project.eligible = build.files.exists(sources) or (path != ":" and bool(own[path]))
        build.projects[path] = project
    for folder in sorted(included - {""}):
        included |= build.add_plugins(folder)

    for path, project in build.projects.items():
        applied = build.apply(project, own[path] + build.classes, project)
        if any(script.configures_all for script in applied):
            others = [other for name, other in build.projects.items() if f"{name}:".startswith(f"{path.rstrip(':')}:")]
        else:
            others = []
        others += filter(None, (build.named(name, project) for script in applied for name in script.configured))
        for other in others:
            if other is not project:
                build.apply(other, own[path], project)
                other.reads.update(own[path])
    return [project for project in build.projects.values() if project.eligible]


ECOSYSTEM = Ecosystem(name="gradle", manifests=(*_SETTINGS, "*.gradle", "*.gradle.kts"), read=_read)
