"""What a reader learns about one folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from mergebot.footprint.ecosystems.documents import Unreadable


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

    def share(self) -> "Project":
        """Make this a workspace's root, and return the place for what every member depends on."""
        self.shared = Project(self.ecosystem, self.directory, eligible=False)
        return self.shared
