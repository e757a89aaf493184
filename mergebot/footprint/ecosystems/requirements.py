"""Python's requirement strings, and pip's files of them."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote

from packaging.utils import canonicalize_name

from mergebot.config.parsing import decode
from mergebot.footprint.ecosystems.documents import Unreadable, load
from mergebot.footprint.ecosystems.folders import basename, parent, resolve
from mergebot.footprint.model import Files
from mergebot.footprint.regions import lineage

MANIFESTS = ("*.txt", "*.in")

_NAMED = re.compile(r"([A-Za-z0-9][\w.-]*)\s*(?:\[[^\]]*\]\s*)?(?:@\s*(\S.*)|[(<>=!~;].*|--.*)?", re.DOTALL)
_OPTION = re.compile(r"(--[\w-]+|-\w)[\s=]*(.*)")
_COMMENT = re.compile(r"(?:^|\s)#.*")
_OWN_FOLDER = re.compile(r"(?:file:/*)?(?:\{root:(?:uri|real)\}|\$\{PROJECT_ROOT\}|\$\{?PWD\}?)")
_URL = re.compile(r"[\w+]+://|git\+|git@")
_AFTER_PATH = re.compile(r"[\[;#]|\s--")


@dataclass
class Requirements:
    names: set[str] = field(default_factory=set)
    paths: set[str] = field(default_factory=set)  # as written
    includes: set[str] = field(default_factory=set)

    def add(self, requirement: str) -> None:
        """Take in a PEP 508 string, or a line of a requirements file."""
        requirement = requirement.strip()
        if option := _OPTION.fullmatch(requirement):
            flag, value = option[1], option[2].strip("\"'")
            if flag in ("-r", "--requirement", "-c", "--constraint") and not _URL.match(value):
                self.includes.add(value)
            elif flag in ("-e", "--editable") and " @ " in value:
                self._add_named(value)
            elif flag in ("-e", "--editable", "-f", "--find-links"):
                self._add_location(value)
        elif requirement:
            self._add_named(requirement)

    def _add_named(self, requirement: str) -> None:
        if named := _NAMED.fullmatch(requirement):
            self.names.add(canonicalize_name(named[1]))
            if named[2]:
                self._add_location(named[2])
        elif re.search(r"[/\\]|^[.{$]", requirement):
            self._add_location(requirement)
        else:
            raise Unreadable(f"{requirement!r} is not a requirement")

    def _add_location(self, location: str) -> None:
        location = _OWN_FOLDER.sub(".", location.replace("{root:parent:uri}", ".."))
        if location.startswith("file:"):
            location = unquote(location.removeprefix("file:").removeprefix("//"))
        elif _URL.match(location):
            self.names.update(canonicalize_name(name) for name in re.findall(r"[#&]egg=([\w.-]+)", location))
            return
        if "{" in location:
            raise Unreadable(f"the path {location!r} cannot be placed in the repository")
        self.paths.add(_AFTER_PATH.split(location)[0].strip().strip("\"'"))


def _parse(content: bytes) -> Requirements:
    requirements = Requirements()
    for line in decode(content).replace("\\\n", "").split("\n"):
        requirements.add(_COMMENT.sub("", line))
    return requirements


def is_requirements_file(path: str) -> bool:
    return "requirements" in basename(path) or "requirements" in path.split("/")


def home(path: str) -> str:
    """The folder that a requirements file seems to be for: its own, or the one around `requirements/`."""
    return parent(next((folder for folder in lineage(parent(path)) if basename(folder) == "requirements"), path))


def follow(files: Files, start: str, project: str) -> Requirements:
    """A requirements file and all that it includes, with paths from the repository's root.

    pip takes a path from wherever it is run, so the file's folder, the project's and the root all count.
    """
    found = Requirements(includes={start})
    pending = [start]
    while pending:
        path = pending.pop()
        if not path.endswith((".txt", ".in")):
            raise Unreadable(f"it includes {path}, which is not named like a requirements file")
        written = load(files, path, _parse)
        bases = (parent(path), project, "")
        found.names |= written.names
        for relative in written.paths:
            # `-e .` means the project, not the root, whose own files everything reads anyway.
            found.paths.update(_places(relative, bases[:2] if relative.rstrip("/") == "." else bases))
        for relative in written.includes:
            places = _places(relative, bases)
            present = [place for place in places if place.endswith((".txt", ".in")) and files.exists(place)]
            pending += (place for place in present or places[:1] if place not in found.includes)
            found.includes.update(present or places[:1])
    return found


def _places(relative: str, bases: tuple[str, ...]) -> list[str]:
    places = []
    for base in bases:
        try:
            places.append(resolve(base, relative))
        except Unreadable:
            continue
    if not places:
        raise Unreadable(f"the path {relative!r} cannot be placed in the repository")
    return places
