"""Python's pin rules: where a project's lock file belongs, and which of pip's requirements allow several versions."""

import posixpath
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from mergebot.footprint.ecosystems.documents import Unreadable, array, table, text, texts
from mergebot.footprint.ecosystems.folders import parent
from mergebot.footprint.ecosystems.model import Finding, Lists, Pinning, Results, Texts, Unchecked, is_member, nearest
from mergebot.footprint.ecosystems.requirements import is_requirements_file
from mergebot.footprint.graphs import reachable
from mergebot.footprint.regions import join

_INCLUDE = re.compile(r"(-r|-c|--requirement|--constraint)[\s=]*(\S+)")
_EDITABLE = re.compile(r"^(?:-e|--editable)[\s=]*")
_URL = re.compile(r"(?<![\w+])(?!file:)[a-z][\w+]*://\S+|git\+git@\S+")
_FIXED_URL = re.compile(r"[@/][0-9a-f]{40}\b|[#&]sha\d+=")
_LOCAL = re.compile(r"^[.$~]|^[^;]*[/\\]|\.(?:whl|zip|tar\.gz)$|file:")
_PIN = "Pin it with ==, or compile the file with `uv pip compile` or `pip-compile`."
_PIN_URL = "Name a full commit SHA, or add #sha256=HASH to the address."


def _is_list(path: str) -> bool:
    return path.endswith((".txt", ".in")) and is_requirements_file(path)


def _check(files: Texts, path: str) -> Results:
    stem = path.rpartition(".")[0]
    if any(lock != path and lock in files for lock in (f"{stem}.txt", f"{stem}.lock", f"{stem}-lock.txt")):
        return  # this is the source of a compiled file
    installed, constraints = _included(files, path)
    pinned = {name for each in installed | constraints for name in _pinned_names(files, each)}
    # A file that is named like a list is checked in its own right.
    for each in (each for each in installed if each == path or not _is_list(each)):
        for number, line in _lines(files[each]):
            yield from _check_line(each, number, line, pinned)


def _lock(files: Texts, folder: str, names: Mapping[str, list[str]]) -> bool:
    beside = (join(folder, name) for name in names[folder] if name.startswith("requirements"))
    inside = (join(folder, f"requirements/{name}") for name in names[join(folder, "requirements")])
    return any(_is_lock(files, path) for path in (*beside, *inside) if _is_list(path))


def _is_lock(files: Texts, path: str) -> bool:
    """Whether the file pins something, and leaves nothing open."""
    with suppress(Unreadable):
        return any(_pinned_names(files, path)) and not any(_check(files, path))
    return False


def _check_line(path: str, number: int, line: str, pinned: set[str]) -> Results:
    editable = _EDITABLE.match(line)  # an address or a folder, even if it looks like a name
    if line.startswith("-") and not editable:
        return
    if url := _URL.search(line[editable.end() :] if editable else line):
        if not _FIXED_URL.search(url[0]) and "--hash" not in line:
            yield Finding(path, number, "requirement", _without_secrets(url[0]), "can change", _PIN_URL)
    elif not editable and not _LOCAL.search(line):
        if (requirement := _parsed(line)) is None:
            yield Unchecked(path, number, "this line is not a requirement")
        elif canonicalize_name(requirement.name) not in pinned:
            subject = f"{requirement.name}{requirement.specifier}"
            yield Finding(path, number, "requirement", subject, "allows more than one version", _PIN)


def _included(files: Texts, start: str) -> tuple[set[str], set[str]]:
    """The files that are installed from, and those that only constrain."""

    def includes(entry: tuple[str, bool]) -> Iterator[tuple[str, bool]]:
        path, installs = entry
        for include in filter(None, (_INCLUDE.match(line) for _, line in _lines(files[path]))):
            if (target := posixpath.normpath(join(parent(path), include[2].strip("\"'")))) in files:
                yield target, installs and include[1] in ("-r", "--requirement")

    found = reachable([(start, True)], includes)
    return {path for path, installs in found if installs}, {path for path, installs in found if not installs}


def _pinned_names(files: Texts, path: str) -> Iterator[str]:
    for requirement in filter(None, (_parsed(line) for _, line in _lines(files[path]))):
        if any(each.operator in ("==", "===") and "*" not in each.version for each in requirement.specifier):
            yield canonicalize_name(requirement.name)


def _parsed(line: str) -> Requirement | None:
    try:
        return Requirement(re.split(r"\s--", line)[0])
    except InvalidRequirement:
        return None


def _lines(source: str) -> Iterator[tuple[int, str]]:
    """Without comments, and with continued lines joined."""
    parts: list[str] = []
    for number, line in enumerate([*source.split("\n"), ""], 1):
        line = re.split(r"(?:^|\s)#", line)[0].rstrip()
        parts.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            if whole := "".join(parts).strip():
                yield number - len(parts) + 1, whole
            parts = []


def _without_secrets(url: str) -> str:
    """A password may hold a slash that nobody escaped."""
    return re.sub(r"(?<=://)(?:[^/]*@|[^/:\[]*:(?!\d+/)[^@]*@)|\?[^#]*", "", url)


def _has_dependencies(source: str) -> bool:
    manifest = tomllib.loads(source)
    project, poetry = table(manifest, "project"), table(manifest, "tool", "poetry")
    groups = (
        table(project, "optional-dependencies"),
        table(manifest, "dependency-groups"),
        table(manifest, "tool", "pdm", "dev-dependencies"),
    )
    return bool(
        array(project.get("dependencies"))
        or "dependencies" in texts(project.get("dynamic"))
        or any(any(group.values()) for group in groups)
        or table(manifest, "tool", "uv").get("dev-dependencies")
        or table(poetry, "dependencies").keys() - {"python"}
        or any(map(poetry.get, ("group", "dev-dependencies")))
    )


def _lock_folder(files: Texts, folder: str) -> str:
    def claims(root: str) -> bool:
        tool = table(tomllib.loads(files[join(root, "pyproject.toml")]), "tool")
        workspace = table(tool, "uv", "workspace")
        sources = (*table(tool, "uv", "sources").values(), *table(tool, "poetry", "dependencies").values())
        by_path = [text(source["path"]) for source in sources if isinstance(source, dict) and "path" in source]
        members = (*texts(workspace.get("members")), *(path for path in by_path if not path.startswith("..")))
        return is_member(folder, root, members, texts(workspace.get("exclude")))

    return nearest(folder, claims)


PINNING = Pinning(
    ("uv.lock", "poetry.lock", "pdm.lock", "pixi.lock", "Pipfile.lock", "pylock*.toml", "requirements*.lock"),
    "Run `uv lock`, or your own tool's equal, and commit the lock file.",
    _has_dependencies,
    _lock_folder,
    Lists(_is_list, _check, _lock),
)
