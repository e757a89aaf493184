"""What one pass over one queue works with."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from mergebot.git import GitError, Identity, Mirror, TooMuch
from mergebot.github import Refused, Repo, Unavailable
from mergebot.github.errors import for_the_log
from mergebot.planning.pacing import after_pushes
from mergebot.store import Journal, queues
from mergebot.store.tables import QueueRow

RETRY_SECONDS = 15.0

log = logging.getLogger(__name__)


@dataclass
class Context:
    queue: QueueRow
    journal: Journal
    repo: Repo
    mirror: Mirror
    clock: Callable[[], float]
    in_flight: float  # how long a request with no answer may still take effect
    pushes_per_minute: float
    writes_per_hour: int
    mirror_is_new: bool = False  # git failed, and the mirror was made anew, since the last pass that succeeded
    notifies: bool = False  # there is an address for notifications
    next_wake: float | None = None
    checks_went_unread: bool = False  # GitHub failed to answer for a build
    bots: frozenset[str] = frozenset()  # those that the base's config lists, case-folded

    def lists(self, login: str) -> bool:
        return login.casefold() in self.bots and login != self.repo.login

    def is_writer(self, login: str) -> bool:
        """Whether this is a person with write access. A listed bot is none, whatever access it has."""
        return not self.lists(login) and self.repo.can_write(login)

    def is_maintainer(self, login: str) -> bool:
        return not self.lists(login) and self.repo.can_maintain(login)

    @property
    def identity(self) -> Identity:
        return Identity(self.repo.login, f"{self.repo.login}@users.noreply.github.com")

    def may_blame_a_change(self, error: Exception) -> bool:
        """Only once a pass has failed, and for a failure of git only once a damaged mirror is ruled out."""
        if isinstance(error, TooMuch):
            return True
        return self.mirror_is_new if isinstance(error, GitError) else self.queue.failures > 0

    def wake(self, at: float) -> None:
        """Ask for another pass, no later than this."""
        self.next_wake = at if self.next_wake is None else min(self.next_wake, at)

    @property
    def pushes_paid_at(self) -> float:
        return queues.pushes_paid_at(self.journal)

    def count_push(self) -> None:
        paid_at = self.pushes_paid_at
        self.queue.pushes_paid_at = after_pushes(paid_at, 1, now=self.clock(), per_minute=self.pushes_per_minute)

    def isolated(self, subject: str) -> "_Isolation":
        """If GitHub fails for one pull request or build, the others go on, and there is another pass soon."""
        return _Isolation(self, subject)

    def commit_url(self, commit: str) -> str:
        return f"{self.repo.facts.html_url}/commit/{commit}"


@dataclass
class _Isolation:
    context: Context
    subject: str

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> bool:
        if not isinstance(error, Unavailable | Refused):
            return False
        log.warning("queue %d, %s: %s", self.context.queue.id, self.subject, for_the_log(error))
        self.context.wake(self.context.clock() + RETRY_SECONDS)
        return True
