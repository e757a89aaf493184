"""What one pass over one queue works with."""

from collections.abc import Callable
from dataclasses import dataclass

from mergebot.git import Identity, Mirror
from mergebot.github import Repo
from mergebot.store import Journal
from mergebot.store.tables import QueueRow


@dataclass
class Context:
    queue: QueueRow
    journal: Journal
    repo: Repo
    mirror: Mirror
    clock: Callable[[], float]
    in_flight: float  # how long a request with no answer may still take effect
    next_wake: float | None = None

    @property
    def identity(self) -> Identity:
        return Identity(self.repo.login, f"{self.repo.login}@users.noreply.github.com")

    def wake(self, at: float) -> None:
        """Ask for another pass, no later than this."""
        self.next_wake = at if self.next_wake is None else min(self.next_wake, at)

    def commit_url(self, commit: str) -> str:
        return f"{self.repo.facts.html_url}/commit/{commit}"
