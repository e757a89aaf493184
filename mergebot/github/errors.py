"""The ways in which a request can fail, told apart by what they mean for a write."""

from typing import Self


class GitHubError(Exception):
    request: str = ""  # its method and path, where the message does not name them

    def of(self, method: str, url: str) -> Self:
        self.request = f"{method} {url}"
        return self


def for_the_log(error: BaseException) -> str:
    return f"{error.request}: {error}" if isinstance(error, GitHubError) and error.request else str(error)


class Refused(GitHubError):
    """GitHub answered with a 4xx."""

    def __init__(self, status: int, message: str, body: bytes = b"") -> None:
        super().__init__(f"{status}: {message}")
        self.status, self.message, self.body = status, message, body


class TooMany(Refused):
    """A list is longer than the bot will read. No part of it may stand for the whole."""

    def __init__(self, message: str) -> None:
        super().__init__(413, message)


class Unavailable(GitHubError):
    """A timeout, a 5xx or a dropped connection. A write may or may not have happened."""


class NotSent(GitHubError):
    """The request certainly had no effect, and may be made again later."""


class BadCredentials(NotSent):
    """GitHub answered with a 401."""


class TooEarly(NotSent):
    """A 403 or 404 to a new token. It may mean only that the server which answered has yet to hear of that token."""

    def __init__(self, status: int, until: float) -> None:
        super().__init__(f"{status} to a token that is only seconds old, so it will be asked again")
        self.until = until


class OutOfReach(NotSent):
    """The repository is archived, gone or no longer ours, so a refusal says nothing of the request itself."""


class RateLimited(NotSent):
    def __init__(self, until: float) -> None:
        super().__init__("GitHub's rate limit is reached")
        self.until = until


class OutOfQueries(RateLimited):
    """GraphQL's own quota is spent. The REST API still answers."""
