"""GitHub's API, in our own types. This is the only package that imports githubkit."""

from mergebot.github.app import App
from mergebot.github.errors import (
    GitHubError,
    NotSent,
    OutOfQueries,
    OutOfReach,
    RateLimited,
    Refused,
    TooMany,
    Unavailable,
)
from mergebot.github.events import Event, read_event, verify_signature
from mergebot.github.repo import Repo

__all__ = [
    "App",
    "Event",
    "GitHubError",
    "NotSent",
    "OutOfQueries",
    "OutOfReach",
    "RateLimited",
    "Refused",
    "Repo",
    "TooMany",
    "Unavailable",
    "read_event",
    "verify_signature",
]
