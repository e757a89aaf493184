"""What one pyproject.toml depends on, in the standard tables and in those of the common tools."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from packaging.utils import canonicalize_name

from mergebot.footprint.ecosystems.documents import Table, Unreadable, array, one_or_more, table, text, texts, without
from mergebot.footprint.ecosystems.requirements import Requirements

_UV_LISTS = ("dev-dependencies", "constraint-dependencies", "override-dependencies", "build-constraint-dependencies")
_FILE_HOOK = ("hatch", "metadata", "hooks", "requirements_txt")


@dataclass
class Declared:
    """Paths are as written, relative to the manifest."""

    requirements: Requirements = field(default_factory=Requirements)
    sources: dict[str, list[str]] = field(default_factory=dict)  # uv's local paths, by normalised name
    data: list[str] = field(default_factory=list)  # paths and globs


def name_of(manifest: Table) -> str:
    return text(table(manifest, "project").get("name") or table(manifest, "tool", "poetry").get("name"))


def declared(manifest: Table) -> Declared:
    found = Declared()
    project, tool = table(manifest, "project"), table(manifest, "tool")
    for requirement in _requirement_strings(manifest):
        found.requirements.add(requirement)
    for name, spec in _poetry_dependencies(table(tool, "poetry")):
        found.requirements.names.add(canonicalize_name(name))
        found.requirements.paths.update(_local_paths(spec))
    for name, spec in table(tool, "uv", "sources").items():
        found.sources[canonicalize_name(name)] = _local_paths(spec)
    found.requirements.includes.update(_dynamic_files(project, tool))
    found.requirements.paths.update(_code_paths(manifest))
    found.data += (path for path in _data_paths(project, tool) if path)
    return found


def tools(manifest: Table) -> set[str]:
    """The names that it asks for apart from its main dependencies, whether those are under `project` or Poetry."""
    tool = table(manifest, "tool")
    poetry = without(table(tool, "poetry"), "dependencies")
    return declared({**manifest, "project": {}, "tool": {**tool, "poetry": poetry}}).requirements.names


def _requirement_strings(manifest: Table) -> Iterator[str]:
    project, tool = table(manifest, "project"), table(manifest, "tool")
    environments = [table(environment) for environment in table(tool, "hatch", "envs").values()]
    lists = [
        project.get("dependencies"),
        *table(project, "optional-dependencies").values(),
        table(manifest, "build-system").get("requires"),
        *(table(tool, "uv").get(key) for key in _UV_LISTS),
        *table(tool, "pdm", "dev-dependencies").values(),
        *(environment.get(key) for environment in environments for key in ("dependencies", "extra-dependencies")),
    ]
    for requirements in lists:
        yield from texts(requirements)
    for group in table(manifest, "dependency-groups").values():
        # A table includes another group, and every group counts already.
        yield from (text(item) for item in array(group) if not isinstance(item, dict))


def _poetry_dependencies(poetry: Table) -> Iterator[tuple[str, object]]:
    yield from table(poetry, "dev-dependencies").items()
    for group in (poetry, *table(poetry, "group").values()):
        yield from table(group, "dependencies").items()


def _local_paths(spec: object) -> list[str]:
    options = [table(option) for option in one_or_more(spec) if not isinstance(option, str)]
    return [text(option[key]) for option in options for key in ("path", "file") if key in option]


def _dynamic_files(project: Table, tool: Table) -> Iterator[str]:
    """The requirements files from which the build backend fills in the dependencies."""
    dynamic = texts(project.get("dynamic"))
    if "poetry" in tool or not ("dependencies" in dynamic or "optional-dependencies" in dynamic):
        return
    setuptools, hatch = table(tool, "setuptools", "dynamic"), table(tool, *_FILE_HOOK)
    sources = {
        "dependencies": [table(setuptools, "dependencies").get("file"), hatch.get("files"), hatch.get("filename")],
        "optional-dependencies": [
            *(table(extra).get("file") for extra in table(setuptools, "optional-dependencies").values()),
            *table(hatch, "optional-dependencies").values(),
        ],
    }
    for key, lists in sources.items():
        paths = [text(path) for paths in lists for path in one_or_more(paths)]
        if key in dynamic and not paths:
            raise Unreadable(f"its {key} are computed by code")
        yield from paths


def _code_paths(manifest: Table) -> Iterator[str]:
    """Source folders that are built into the package or put on its path."""
    tool = table(manifest, "tool")
    yield from texts(table(manifest, "build-system").get("backend-path"))
    yield from map(text, table(tool, "setuptools", "package-dir").values())
    if isinstance(packages := table(tool, "setuptools").get("packages"), dict):
        yield from texts(table(packages, "find").get("where"))
    for package in array(table(tool, "poetry").get("packages")):
        yield f"{text(table(package).get('from')) or '.'}/{text(table(package).get('include'))}"
    if crate := text(table(tool, "maturin").get("manifest-path")):
        yield f"{crate}/.."
    for pytest in (table(tool, "pytest"), table(tool, "pytest", "ini_options")):
        yield from (path for paths in one_or_more(pytest.get("pythonpath")) for path in text(paths).split())
    build = table(tool, "hatch", "build")
    for target in (build, *table(build, "targets").values()):
        yield from table(target, "force-include")


def _data_paths(project: Table, tool: Table) -> Iterator[str]:
    readme, licence = project.get("readme"), project.get("license")
    yield text(readme.get("file") if isinstance(readme, dict) else readme)
    yield text(licence.get("file")) if isinstance(licence, dict) else ""
    if not isinstance(licences := project.get("license-files"), dict):
        yield from texts(licences)
    yield from map(text, one_or_more(table(tool, "poetry").get("readme")))
    for included in array(table(tool, "poetry").get("include")):
        yield text(included.get("path") if isinstance(included, dict) else included)
    yield text(table(tool, "hatch", "version").get("path"))
    for key in ("readme", "version"):
        yield from map(text, one_or_more(table(tool, "setuptools", "dynamic", key).get("file")))
