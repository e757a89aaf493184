"""What the readers of manifests and lock files are given, and what they give back.

Paths are relative to the repository's root, with no slash at either end. The root itself is "".
Bytes that are not UTF-8 appear as surrogate escapes.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from mergebot.footprint.regions import NOTHING, Region, Source

T = TypeVar("T")

Gists = Mapping[str, Callable[[bytes], object]]
"""By extension, the one parser through which some source files are read. An edit that it does not notice leaves the
packages as they are, so they need not be looked for again. Equal results must have equal `repr`."""


class Files(Protocol):
    """One tree, read from git's objects."""

    def named(self, *names: str) -> Sequence[str]:
        """The sorted paths of all files and links with one of these base names. `*` in a name is any text."""

    def exists(self, path: str) -> bool:
        """Whether anything is there: a file, a link, a folder or a submodule."""

    def names_in(self, folder: str) -> Sequence[str]:
        """What is directly in a folder. Empty for anything else."""

    def parsed(self, path: str, parser: Callable[[bytes], T]) -> T | None:
        """A file through `parser`, or None if it is absent or a link. It raises `TooLarge`, or what the parser does.

        The result is remembered for that blob and that parser, so neither may be changed.
        """


@dataclass(frozen=True)
class Package:
    """A folder with a manifest. A workspace's root is no package."""

    name: str  # as its ecosystem knows it, so not always unique
    directory: str
    ecosystem: str  # its name in `ECOSYSTEMS`
    workspace: str | None = None  # the folder of its workspace's root
    needs: frozenset[str] = frozenset()  # folders of packages, for building or testing
    reads: frozenset[str] = frozenset()  # other files and folders that its manifests reach out to
    doubt: str = ""  # why it may read anything at all
    manifest: str = ""  # the path of the file that describes it
    wanted: frozenset[tuple[str, str]] = frozenset()  # its dependencies' names and ranges, to look up in a lock file
    # Its files, where they are less than its folder: a Go package does not hold the packages beneath it.
    claim: Source | None = None
    tests: "Package | None" = None  # what only its own tests need and read, which is nothing to its dependents
    test_files: Region = NOTHING  # those tests, as a region of the whole tree


@dataclass(frozen=True)
class Found:
    """What one ecosystem's reader found."""

    packages: Sequence[Package] = ()
    # For each workspace's root, the folders and files that the root's own manifest depends on. Every member reads them.
    root_reads: Mapping[str, frozenset[str]] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    # Manifests that make no package, such as a root's or a requirements file. They count for whoever takes them in.
    loose: Sequence[Package] = ()
