"""What an ecosystem provides: a reader that describes folders as projects, lock slicers, and rules for `pins`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Literal

import yaml

from mergebot.footprint.ecosystems.documents import Unreadable
from mergebot.footprint.ecosystems.folders import Folders
from mergebot.footprint.ecosystems.locks import Lock
from mergebot.footprint.model import Files, Gists
from mergebot.footprint.objects import TooLarge
from mergebot.footprint.regions import NOTHING, Region, Source, lineage

Texts = Mapping[str, str]  # by path; reading one may raise `Unreadable`


@dataclass(frozen=True, order=True)
class Finding:
    path: str  # the file
    line: int  # the line in it
    kind: Literal["image", "action", "requirement", "lock"]  # `image`, `action`, `requirement` or `lock`
    subject: str  # what is not pinned
    problem: str  # the rest of a sentence that the subject begins
    remedy: str  # how to pin it


@dataclass(frozen=True, order=True)
class Unchecked:
    """A file that cannot be read, or a value that is known only when it is used."""

    path: str  # the file
    line: int  # the line in it
    reason: str  # why it was not checked


Results = Iterator[Finding | Unchecked]


@dataclass(frozen=True)
class Lists:
    """Files that name dependencies apart from any manifest, such as pip's. Each is given by its path."""

    is_one: Callable[[str], bool]
    check: Callable[[Texts, str], Results]
    lock: Callable[[Texts, str, Mapping[str, list[str]]], bool]  # whether one locks a folder, given all folders' names


@dataclass(frozen=True)
class Pinning:
    locks: tuple[str, ...]  # globs for a lock file's name
    remedy: str  # for a manifest that has none
    has_dependencies: Callable[[str], bool]  # of a manifest's text
    lock_folder: Callable[[Texts, str], str]  # where a folder's lock file belongs
    lists: Lists | None = None


def nearest(folder: str, claims: Callable[[str], bool]) -> str:
    """The closest folder above that claims this one, or else itself. A broken manifest is reported on its own."""
    for above in list(lineage(folder))[1:]:
        with suppress(KeyError, ValueError, RecursionError, yaml.YAMLError):
            if claims(above):
                return above
    return folder


def is_member(folder: str, root: str, members: Iterable[str], excluded: Iterable[str]) -> bool:
    only = Folders([folder])
    return bool(only.matching(root, members) - only.matching(root, excluded))


@dataclass(eq=False)
class Project:
    """A folder with a manifest. It may be no package, and still pass dependencies on to those that use it."""

    ecosystem: str
    directory: str
    name: str = ""
    eligible: bool = True  # whether its ecosystem would call it a package
    workspace: str | None = None
    # Set on a workspace's root: what it imposes on every member. That may be the root project itself.
    shared: "Project | None" = None
    uses: set[str] = field(default_factory=set)  # paths of code, which brings its own dependencies
    reads: set[str] = field(default_factory=set)  # paths of plain data
    doubt: str = ""
    too_large: str = ""  # the doubt, if it is over a file that may well be sound
    warning: str = ""  # what it may depend on unseen, where that is no reason for doubt
    manifest: str = ""  # its path, if it is not the ecosystem's usual file
    attached: bool = True  # if not, it stands for that one file, and a path to its folder does not lead to it
    wanted: set[tuple[str, str]] = field(default_factory=set)  # these four are as in `Package`
    claim: Source | None = None
    tests: "Project | None" = None
    test_files: Region = NOTHING

    @property
    def is_root(self) -> bool:
        return self.shared is not None or not (self.directory or self.claim)

    def holds(self, path: str) -> bool:
        """Whether a path is within its `claim`, and so in no package beneath it."""
        return self.claim is not None and (path == self.claim.path or self.claim.holds(path))

    @contextmanager
    def reading(self, path: str) -> Iterator[None]:
        """Turn any trouble with this file into doubt."""
        try:
            yield
        except Unreadable as error:
            self.doubt = self.doubt or f"{path}: {error}"
            if isinstance(error.__cause__, TooLarge):
                self.too_large = f"{path}: {error}"

    @classmethod
    def of_file(cls, ecosystem: str, directory: str, path: str) -> "Project":
        """For a file that names dependencies wherever it lies, such as a requirements file."""
        return cls(ecosystem, directory, eligible=False, manifest=path, attached=False)

    def share(self) -> "Project":
        """Make this a workspace's root, and return the place for what every member depends on."""
        self.shared = Project(self.ecosystem, self.directory, eligible=False)
        return self.shared


@dataclass(frozen=True)
class Ecosystem:
    name: str
    manifests: tuple[str, ...]  # the base names of all files that `read` may look at; the first describes a package
    read: Callable[[Files, Region], list[Project]]  # the region is what the config's packages claim
    pinning: Pinning | None = None  # None if it has no lock files
    slicers: Mapping[str, Callable[[str], Lock]] = field(default_factory=dict)  # by the lock file's name
    locks_root_by_name: bool = False  # its lock file marks no root, so every slice has to ask for it
    replaces: str = ""  # an ecosystem that describes the same folders more coarsely
    gists: Gists = field(default_factory=dict)
    inherits: bool = True  # whether its tools look for settings in the folders above a package
    # For each manifest of one workspace's members, the others that decide which code it gets.
    overruling: Callable[[Files, Iterable[str]], Mapping[str, set[str]]] = field(default=lambda files, members: {})
