"""Who holds a person's GitHub token, and what GitHub lets them do. Answers are kept briefly, and tokens never."""

import hashlib
import re
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any

import httpx
from cachetools import LRUCache
from pydantic import BaseModel

from mergebot.github import wire
from mergebot.github.errors import GitHubError, Unavailable

TRUSTED_SECONDS = 30
"""Time for which a person's read access is remembered. Then GitHub is asked again, as it is before every order."""
_TOKEN = re.compile(r"[\x21-\x7e]{1,4096}")
_FULL_NAME = re.compile(r"[\w-]{1,100}/(?!\.\.?$)[\w.-]{1,100}", re.ASCII)
_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28", "User-Agent": "mergebot"}


class Access(IntEnum):
    """Each includes those before it. Triage counts as READ, and admin as MAINTAIN."""

    NONE = 0
    READ = 1
    WRITE = 2
    MAINTAIN = 3


@dataclass(frozen=True)
class Person:
    id: int
    login: str


class BadToken(GitHubError):
    """The token is malformed, expired, revoked or no person's. If GitHub cannot say, that is `Unavailable` instead."""


class _User(BaseModel):
    id: int
    login: str


class _Repository(BaseModel):
    id: int
    clone_url: str
    permissions: dict[str, bool] = {}


@dataclass(frozen=True)
class _Answer:
    value: Any
    etag: str
    at: float


class Users:
    """Safe to share between threads. Every method may raise `BadToken` or `Unavailable`."""

    def __init__(self, api_url: str, clock: Callable[[], float]) -> None:
        self._api_url, self._clock = api_url, clock
        self._answers: LRUCache[tuple[bytes, str], _Answer] = LRUCache(50_000)
        self._lock = threading.Lock()

    def who(self, token: str) -> Person:
        person: Person | None = self._ask(token, "/user", _person, fresh=False)
        if person is None:
            raise BadToken("the token is not a person's")
        return person

    def access(self, token: str, repository: int | None, full_name: str, *, fresh: bool = False) -> Access:
        """The id must match, since a name can pass to another repository. Ask for a `fresh` answer before acting."""
        if not _FULL_NAME.fullmatch(full_name):
            return Access.NONE
        found: _Repository | None = self._ask(token, f"/repos/{full_name.lower()}", _repository, fresh=fresh)
        return _access(found.permissions) if found and found.id == repository else Access.NONE

    def can_push(self, token: str, full_name: str) -> bool:
        """Whether the token itself could write. `access` gives its owner's role, however narrow the token is.

        This is the request with which git begins a push. It changes nothing, and tokens of every kind answer to it.
        """
        found: _Repository | None = self._ask(token, f"/repos/{full_name.lower()}", _repository, fresh=False)
        if found is None:
            return False
        url, login = f"{found.clone_url}/info/refs?service=git-receive-pack", ("x-access-token", token)
        try:
            with self._client.stream(
                "GET", url, auth=login, headers={"Accept": "*/*"}, follow_redirects=False
            ) as answer:
                status, kind = answer.status_code, answer.headers.get("content-type", "")  # the refs are left unread
        except httpx.HTTPError as error:
            raise Unavailable(f"GitHub did not answer: {type(error).__name__}") from None
        if status == 429 or status >= 500:
            raise Unavailable(f"GitHub answered {status}")
        return status == 200 and kind.startswith("application/x-git-receive-pack-advertisement")

    def readable(self, token: str, repositories: Mapping[int, str]) -> dict[int, Access]:
        """Of these ids, each with its full name, those that the person can read at least."""
        with ThreadPoolExecutor(8) as pool:
            levels = pool.map(lambda repository: self.access(token, *repository), repositories.items())
            return {repository: level for repository, level in zip(repositories, levels, strict=True) if level}

    @cached_property
    def _client(self) -> httpx.Client:
        return httpx.Client(base_url=self._api_url, headers=_HEADERS, timeout=10, follow_redirects=True)

    def _ask(self, token: str, path: str, read: Callable[[bytes], object], *, fresh: bool) -> Any:
        """None if GitHub hides or forbids it. An old answer is checked by its ETag, which spends no quota."""
        if not _TOKEN.fullmatch(token):
            raise BadToken("the token is malformed")
        key, now = (hashlib.sha256(token.encode()).digest(), path), self._clock()
        with self._lock:
            known = self._answers.get(key)
        if known and not fresh and now < known.at + TRUSTED_SECONDS:
            return known.value
        try:
            response = self._get(token, path, known.etag if known else "")
        except BadToken:
            with self._lock:
                self._answers.pop(key, None)
            raise
        if known and response.status_code == httpx.codes.NOT_MODIFIED:
            answer = _Answer(known.value, known.etag, now)
        elif response.is_success:
            answer = _Answer(read(response.content), response.headers.get("etag", ""), now)
        else:
            answer = _Answer(None, "", now)
        with self._lock:
            self._answers[key] = answer
        return answer.value

    def _get(self, token: str, path: str, etag: str) -> httpx.Response:
        headers = {"Authorization": f"Bearer {token}"} | ({"If-None-Match": etag} if etag else {})
        try:
            response = self._client.get(path, headers=headers)
        except httpx.HTTPError as error:
            raise Unavailable(f"GitHub did not answer: {type(error).__name__}") from None
        if response.status_code == httpx.codes.UNAUTHORIZED:
            raise BadToken("GitHub does not accept the token")
        if response.status_code == 429 or (response.status_code == 403 and _is_rate_limit(response)):
            raise Unavailable("GitHub's rate limit is reached")
        if response.is_server_error:
            raise Unavailable(f"GitHub answered {response.status_code}")
        return response


def _is_rate_limit(response: httpx.Response) -> bool:
    headers = response.headers
    return "retry-after" in headers or headers.get("x-ratelimit-remaining") == "0" or "rate limit" in response.text


def _person(content: bytes) -> Person:
    user = wire.parse(_User, content)
    return Person(user.id, user.login)


def _repository(content: bytes) -> _Repository:
    return wire.parse(_Repository, content)


def _access(may: Mapping[str, bool]) -> Access:
    if may.get("admin") or may.get("maintain"):
        return Access.MAINTAIN
    return Access.WRITE if may.get("push") else Access.READ
