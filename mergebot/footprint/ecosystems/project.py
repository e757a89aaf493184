"""What an ecosystem provides, and what its reader learns about one folder."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from mergebot.footprint.ecosystems.documents import Unreadable
from mergebot.footprint.ecosystems.locks import Lock
from mergebot.footprint.ecosystems.pinning import Pinning
from mergebot.footprint.model import Files
from mergebot.footprint.regions import Region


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
    warning: str = ""  # what it may depend on unseen, where that is no reason for doubt
    manifest: str = ""  # its path, if it is not the ecosystem's usual file
    attached: bool = True  # if not, it stands for that one file, and a path to its folder does not lead to it

    @property
    def is_root(self) -> bool:
        return self.shared is not None or not self.directory

    @contextmanager
    def reading(self, path: str) -> Iterator[None]:
        """Turn any trouble with this file into doubt."""
        try:
            yield
        except Unreadable as error:
            self.doubt = self.doubt or f"{path}: {error}"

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
    # For each manifest of one workspace's members, the others that decide which code it gets.
    overruling: Callable[[Files, Iterable[str]], Mapping[str, set[str]]] = field(default=lambda files, members: {})
