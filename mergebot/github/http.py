"""Requests: conditional reads, paging, rate limits, and no retry that could repeat a write."""

import json
import logging
import re
import ssl
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from functools import cache, lru_cache
from itertools import islice
from typing import Any, NamedTuple

import httpx
from githubkit import GitHub
from githubkit.auth import BaseAuthStrategy
from githubkit.exception import RequestError, RequestFailed

from mergebot.github.answers import Memory, Page
from mergebot.github.errors import (
    BadCredentials,
    NotSent,
    OutOfQueries,
    RateLimited,
    Refused,
    TooEarly,
    TooMany,
    Unavailable,
)
from mergebot.planning import limits, pacing

# Later versions drop a pull request's `merge_commit_sha`, and Enterprise servers lack them.
_API_VERSION = "2022-11-28"
_TIMEOUT = 20.0  # GitHub itself gives up after 10 seconds
_PER_PAGE = 100
_MOST_MOVES = 3
_TOO_QUICKLY = re.compile(r'was submitted too quickly"|"code":\s*"abuse"')
_FIRST_WAIT, _LONGEST_WAIT = 60.0, 16 * 60.0

Params = Mapping[str, str | int]
_MOST_SECONDS = 60.0  # in all: a trickle of bytes would never meet the timeout of a single read


@cache
def _certificates() -> ssl.SSLContext:
    return httpx.create_ssl_context()  # slow to load, so loaded once


def client(api_url: str, auth: BaseAuthStrategy | None = None, *, follow_redirects: bool = True) -> GitHub[Any]:
    # githubkit's retries would repeat writes, and its cache would serve answers up to a minute old.
    return GitHub(
        auth,
        base_url=api_url,
        user_agent="mergebot",
        timeout=_TIMEOUT,
        ssl_verify=_certificates(),
        follow_redirects=follow_redirects,
        auto_retry=False,
        http_cache=False,
    )


class Token(NamedTuple):
    secret: str
    new_for: float = 0.0  # seconds in which some of GitHub's servers may not know what it is for


class Http:
    """Requests on behalf of one installation, or of the App itself (account 0, with no `token`)."""

    def __init__(
        self,
        github: GitHub[Any],
        memory: Memory,
        clock: Callable[[], float],
        account: int = 0,
        token: Callable[[bool], Token] | None = None,
        queue: tuple[int, str] | None = None,
        writing_token: Callable[[bool], Token] | None = None,
    ) -> None:
        self._github, self._memory, self._clock = github, memory, clock
        self._account, self._token, self._writing_token = account, token, writing_token or token
        self._answers, self._asked = memory.answers(account, queue), set[str]()
        self._in_a_pass = bool(queue and queue[1])  # the doctor names no base, and is not run again by itself

    @contextmanager
    def connected(self) -> Iterator[None]:
        """Reuse one connection for all requests made inside."""
        with self._github:
            yield

    def get(self, path: str, params: Params | None = None) -> bytes:
        return self._page(_url(path, **(params or {}))).content

    def token_works(self) -> bool:
        try:
            self._request("GET", "/installation/repositories?per_page=1")
        except (Refused, BadCredentials):
            return False
        return True

    def remembered(self, path: str) -> bytes | None:
        """The last answer, however old."""
        known = self._answers.get(_url(path))
        return known.content if known else None

    def forget_except(self, subjects: Collection[str]) -> None:
        """Drop the answers about other pull requests, commits and runs, unless they were asked for here."""
        self._answers.forget_except(self._asked, subjects)

    def quota_left(self, resource: str = "core") -> float:
        """The share of this hour's requests, or of its "graphql" queries, that was left at the last answer."""
        share, until = self._memory.quotas.get((self._account, resource), (1.0, 0.0))
        return share if self._clock() < until else 1.0

    def pages(self, path: str, params: Params | None = None, *, most: int | None = None) -> Iterator[bytes]:
        """Raises `TooMany` as soon as the list is seen to have more than `most` items."""
        most = most or limits.LISTED
        for count, page in enumerate(self._pages(path, params), 1):
            if (max(count, page.last) - 1) * _PER_PAGE >= most and page.content != b"[]":
                raise TooMany(limits.too_many(f"items in GitHub's list `{path.rpartition('/')[2]}`", most))
            yield page.content

    def first_pages(self, path: str, params: Params) -> Iterator[bytes]:
        """For a list whose rest can wait."""
        return (page.content for page in islice(self._pages(path, params), limits.LISTED // _PER_PAGE))

    def _pages(self, path: str, params: Params | None) -> Iterator[Page]:
        url: str | None = _url(path, **{**(params or {}), "per_page": _PER_PAGE})
        while url:
            page = self._page(url)
            yield page
            url = page.next_url or _after_a_full_page(url, page.content)

    def fresh_pages(self, path: str) -> Iterator[bytes]:
        """For a list that is paged by cursor, whose URLs are never asked for twice."""
        url: str | None = _url(path, per_page=_PER_PAGE)
        while url:
            response = self._request("GET", url)
            yield response.content
            url = response.links.get("next", {}).get("url")

    def download(self, path: str, most_bytes: int) -> bytes | None:
        """What the API redirects to, or None if that is gone or too large. Nothing of it is remembered."""
        with unlogged():
            return _fetch(self._signed_link(path), most_bytes)

    def _signed_link(self, path: str) -> httpx.URL:
        api, url = self._github.config.base_url, path
        unfollowing = copy(self)
        unfollowing._github = client(str(api), follow_redirects=False)
        for _ in range(_MOST_MOVES):
            response = unfollowing._request("GET", url)
            if response.next_request is None:
                break
            target = response.next_request.url
            moved = response.status_code == httpx.codes.MOVED_PERMANENTLY  # the repository was renamed
            if not (moved and str(target).startswith(str(api))):
                return target
            url = str(target)
        raise Unavailable(f"GET {path}: no link to download")

    def send(self, method: str, path: str, body: Mapping[str, object] | None = None) -> bytes:
        writer = copy(self)
        writer._token = self._writing_token
        return writer._request(method, path, body=body).content

    def graphql(self, query: str, variables: Mapping[str, object], *, in_part: bool = False) -> Any:
        """With `in_part`, a field that GitHub cannot give is None, and the others stand."""
        if (until := self._memory.no_queries_until.get(self._account, 0)) > self._clock():
            raise OutOfQueries(until)
        base = str(self._github.config.base_url).rstrip("/")
        url = base.removesuffix("/v3") + "/graphql"  # Enterprise has /api/v3 and /api/graphql
        response = self._request("POST", url, body={"query": query, "variables": variables})
        errors = response.json().get("errors") or []
        if any(error.get("type") in ("RATE_LIMITED", "RATE_LIMIT") for error in errors):  # GraphQL says so inside a 200
            raise self._limited(response)
        if errors and not (in_part and response.json().get("data")):
            raise Unavailable(f"GraphQL: {errors[0].get('message')}")
        return response.json()["data"]

    def rationed(self, key: str, signs: str, ask: Callable[[], bytes], *, routine: bool) -> bytes:
        """GraphQL has no 304s. So a `routine` question may get a recent answer, while the `signs` are as they were."""
        known, now = self._answers.get(key), self._clock()
        lifetime = pacing.answer_lifetime(self.quota_left("graphql")) if routine else 0.0
        if known is None or known.etag != signs or not 0 <= now - known.at < lifetime:
            known = Page(signs, ask(), None, at=now)
            self._answers.keep(key, known)
        return known.content

    def _page(self, url: str) -> Page:
        self._asked.add(url)
        known = self._answers.get(url)
        response = self._request("GET", url, headers={"If-None-Match": known.etag} if known else {})
        links = response.links
        next_url, last = links.get("next", {}).get("url"), _last_page(links.get("last"))
        if known and response.status_code == httpx.codes.NOT_MODIFIED:
            page = Page(known.etag, known.content, next_url or known.next_url, last or known.last)
        else:
            page = Page(response.headers.get("etag", ""), response.content, next_url, last)
        if page.etag and page != known:
            self._answers.keep(url, page)
        return page

    def _request(
        self, method: str, url: str, *, body: Mapping[str, object] | None = None, headers: Mapping[str, str] = {}
    ) -> httpx.Response:
        if (until := self._memory.limited_until.get(self._account, 0)) > self._clock():
            raise RateLimited(until)
        token = self._token(False) if self._token else None
        response = self._once(method, url, body, headers, token)
        if self._token and _needs_a_new_token(method, response):  # nothing ran, so this repeats nothing
            response = self._once(method, url, body, headers, token := self._token(True))
        self._note_quota(response.headers)
        if response.is_server_error:
            raise Unavailable(f"{method} {url}: {response.status_code}")
        if not response.is_error:
            return response
        message = _message(response)
        if response.status_code == httpx.codes.UNAUTHORIZED:
            raise BadCredentials(f"GitHub refused the App's credentials: {message}").of(method, url)
        if _is_rate_limit(response, message):
            raise self._limited(response)
        if self._in_a_pass and token and token.new_for and _may_be_about_the_token(response):
            raise TooEarly(response.status_code, self._clock() + token.new_for).of(method, url)
        raise Refused(response.status_code, message, response.content).of(method, url)

    def _once(
        self, method: str, url: str, body: Mapping[str, object] | None, headers: Mapping[str, str], token: Token | None
    ) -> httpx.Response:
        headers = {**headers, "X-GitHub-Api-Version": _API_VERSION}
        if token:
            headers["Authorization"] = f"Bearer {token.secret}"
        self._memory.waiting_since[threading.get_ident()] = began = time.monotonic()
        try:
            response = self._github.request(method, url, json=body, headers=headers).raw_response
        except RequestFailed as error:
            response = error.response.raw_response
        except RequestError as error:
            never_left = isinstance(error.exc, httpx.ConnectError | httpx.ConnectTimeout)
            raise (NotSent if never_left else Unavailable)(f"{method} {url}: {type(error.exc).__name__}") from None
        finally:
            self._memory.waiting_since.pop(threading.get_ident(), None)
        self._memory.usual_wait += (time.monotonic() - began - self._memory.usual_wait) / 10
        return response

    def _note_quota(self, headers: httpx.Headers) -> None:
        left, limit, reset = (headers.get(f"x-ratelimit-{name}", "") for name in ("remaining", "limit", "reset"))
        if all(map(str.isdigit, (left, limit, reset))):
            resource = headers.get("x-ratelimit-resource", "core")
            self._memory.quotas[self._account, resource] = int(left) / max(1, int(limit)), int(reset)

    def _limited(self, response: httpx.Response) -> RateLimited:
        now, headers = self._clock(), response.headers
        if headers.get("retry-after", "").isdigit():
            until = now + int(headers["retry-after"])
        elif headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdigit():
            until = int(headers["x-ratelimit-reset"])
        else:
            until = now + self._longer_wait(now)
        until = max(until, now + 1)
        if headers.get("x-ratelimit-resource") == "graphql" and headers.get("x-ratelimit-remaining") == "0":
            self._memory.no_queries_until[self._account] = until
            return OutOfQueries(until)
        self._memory.limited_until[self._account] = until  # a secondary limit holds for both APIs
        return RateLimited(until)

    def _longer_wait(self, now: float) -> float:
        """Twice the last, if the limit is met again on the heels of that. Reads may succeed while writes are held."""
        since = now - self._memory.limited_until.get(self._account, 0)
        last = self._memory.last_wait.get(self._account, 0)
        if since >= 0:  # otherwise another thread has just met the same limit
            last = min(2 * last, _LONGEST_WAIT) if since < last else 0
        self._memory.last_wait[self._account] = wait = max(last, _FIRST_WAIT)
        return wait


@lru_cache(1024, typed=True)  # every pass asks for the same few, and httpx is slow to parse one
def _url(path: str, /, **params: str | int) -> str:
    return str(httpx.URL(path, params=params or None))


def _last_page(last: Mapping[str, str] | None) -> int:
    number = httpx.URL(last["url"]).params.get("page", "") if last else ""
    return int(number) if number.isdigit() else 0


def _after_a_full_page(url: str, content: bytes) -> str | None:
    """A list can grow past a full last page and leave that page unchanged. Its 304 need not link to the new one."""
    if not content.startswith(b"[") or content.count(b"{") < _PER_PAGE:
        return None
    try:
        full = len(json.loads(content)) == _PER_PAGE
    except ValueError:
        return None
    parsed = httpx.URL(url)
    if not full or "after" in parsed.params:  # a cursor overrides the number, and would give this page again
        return None
    return str(parsed.copy_set_param("page", int(parsed.params.get("page", 1)) + 1))


def _needs_a_new_token(method: str, response: httpx.Response) -> bool:
    """A token lacks permissions granted since it was made. A read will be made again, but a refused write is over."""
    return response.status_code == httpx.codes.UNAUTHORIZED or (_is_not_permitted(response) and method != "GET")


def _may_be_about_the_token(response: httpx.Response) -> bool:
    """A 404 that says more, such as "Branch not found", comes from a server that has let the token in."""
    return (response.status_code, _message(response)) == (404, "Not Found") or _is_not_permitted(response)


def _is_not_permitted(response: httpx.Response) -> bool:
    return response.status_code == 403 and "not accessible by integration" in _message(response)


def _is_rate_limit(response: httpx.Response, message: str) -> bool:
    if response.status_code == 422:  # the limit on creating content can pass for a failed validation
        return bool(_TOO_QUICKLY.search(response.text))
    signalled = "retry-after" in response.headers or response.headers.get("x-ratelimit-remaining") == "0"
    worded = "rate limit" in message or "abuse detection" in message
    return response.status_code == 429 or (response.status_code == 403 and (signalled or worded))


def _message(response: httpx.Response) -> str:
    try:
        return str(response.json()["message"])
    except (ValueError, KeyError, TypeError):
        return response.reason_phrase


# Downloads from a signed link. The link is itself a secret, and its host is not GitHub's API.


_hushed = ContextVar("hushed", default=False)

# httpx logs each URL, and httpcore each answer's headers.
for _name in ("httpx", "httpcore.http11", "httpcore.http2"):
    logging.getLogger(_name).addFilter(lambda _: not _hushed.get())


@contextmanager
def unlogged() -> Iterator[None]:
    """The HTTP libraries log nothing about this thread's requests."""
    before = _hushed.set(True)
    try:
        yield
    finally:
        _hushed.reset(before)


def _fetch(link: httpx.URL, most_bytes: int) -> bytes | None:
    """The file, or None if it is gone or too large. No token is sent, and no error names the link."""
    headers = {"User-Agent": "mergebot", "Accept-Encoding": "identity"}
    try:
        with httpx.stream("GET", link, headers=headers, verify=_certificates(), timeout=_TIMEOUT) as response:
            if response.status_code in (httpx.codes.NOT_FOUND, httpx.codes.GONE):
                return None
            if response.status_code != httpx.codes.OK:
                raise Unavailable(f"download from {link.host}: {response.status_code}")
            return _at_most(most_bytes, response)
    except httpx.HTTPError as error:
        raise Unavailable(f"download from {link.host}: {type(error).__name__}") from None


def _at_most(most_bytes: int, response: httpx.Response) -> bytes | None:
    declared = response.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > most_bytes:
        return None
    content, deadline = bytearray(), time.monotonic() + _MOST_SECONDS
    for chunk in response.iter_raw():
        content += chunk
        if len(content) > most_bytes:
            return None
        if time.monotonic() > deadline:
            raise httpx.ReadTimeout("too slow")
    return bytes(content)
