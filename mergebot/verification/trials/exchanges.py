"""HTTP requests, reduced so that they hold nothing secret: which create something, and which are repeats. No I/O.

Only a POST creates: PUT and DELETE name their resource. One that was refused or failed made nothing.
"""

import hmac
import json
import re
import secrets
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

import httpx

_READING = re.compile(
    r"[/:.](_?m?search|query|lookup|validate|check|_?count|token|login|(batch_?)?get|list|describe)"
    r"((?-i:[A-Z])\w*)?/?$",
    re.IGNORECASE,
)
_UPLOAD_SESSION = re.compile(r"/blobs/uploads/?$")
MAX_PARSED = 2**20
_SALT = secrets.token_bytes(16)
_KEY = re.compile(r"idempoten|client.?(request.?)?token|(repeatability|paypal)-request-id", re.IGNORECASE)
_READING_CALL = re.compile(r"(^|[._/])(get|list|describe|search|query|find|read)", re.IGNORECASE)
_PLAIN_SEGMENT = re.compile(r"[a-z_.:-]{0,32}|v?\d{1,10}|v\d\w{0,8}|[a-z]{1,12}([.:]?[A-Z][a-z]{2,12}){1,3}")


@dataclass(frozen=True)
class Exchange:
    """A write as the upstream saw it. It holds no header, no query value and no body: only their fingerprints."""

    method: str
    endpoint: str
    status: int | None
    key: str | None = None
    resource: str | None = None
    """The id or the location that the answer gave."""
    only_asks: bool = False
    """Its body is a GraphQL query, or a call of a remote procedure that reads."""
    fault: str | None = None


@dataclass(frozen=True)
class Repeat:
    endpoint: str
    expected: Sequence[Exchange]
    seen: Sequence[Exchange]
    certain: bool
    """The upstream said 201, or named another resource. A bare 200 may have changed nothing."""


def reads(exchange: Exchange) -> bool:
    named_so = exchange.only_asks or bool(_READING.search(exchange.endpoint))
    return exchange.method == "POST" and exchange.status != 201 and named_so


def may_create(exchange: Exchange) -> bool:
    accepted = exchange.status is not None and (200 <= exchange.status < 300 or exchange.status == 303)
    opens_upload = _UPLOAD_SESSION.search(exchange.endpoint)
    return exchange.method == "POST" and accepted and not reads(exchange) and not opens_upload


def repeats(expected: Iterable[Exchange], seen: Iterable[Exchange]) -> list[Repeat]:
    """The endpoints at which `seen` made more things than `expected` did."""
    before, found = _made(expected), []
    for endpoint, made in _made(seen).items():
        if extra := made[len(before[endpoint]) :]:
            certain = any(one.status == 201 or one.resource for one in extra)
            found.append(Repeat(endpoint, before[endpoint], made, certain))
    return found


def _made(exchanges: Iterable[Exchange]) -> defaultdict[str, list[Exchange]]:
    made: defaultdict[str, list[Exchange]] = defaultdict(list)
    known: defaultdict[str, _Known] = defaultdict(_Known)
    for one in filter(may_create, exchanges):
        if known[one.endpoint].is_new(one):
            made[one.endpoint].append(one)
    return made


class _Known:
    """What one endpoint has made so far."""

    def __init__(self) -> None:
        self._keys: dict[str, str | None] = {}
        self._resources: set[str | None] = set()
        self._says_created = False

    def is_new(self, one: Exchange) -> bool:
        if one.key in self._keys:
            earlier = self._keys[one.key]
            new = bool(earlier and one.resource and earlier != one.resource)  # the upstream ignores keys
        elif one.status == 201:
            new = True
        else:
            # An endpoint that says 201 when it creates is saying "it exists" with anything else.
            new = one.resource not in self._resources if one.resource else not self._says_created
        if one.key:
            self._keys.setdefault(one.key, one.resource)
        self._resources.add(one.resource)
        self._says_created |= one.status == 201
        return new


def fingerprint(value: object) -> str:
    """Equal for equal values within one verification, and of no use for guessing them."""
    return hmac.new(_SALT, ascii(value).encode(), "sha256").hexdigest()[:10]


def endpoint(variable: str, base: str, target: str) -> str:
    """A base URL may be a secret, as a webhook's is, and so may any part of a path that is not a plain word."""
    path, base = target.partition("?")[0], base.rstrip("/")
    within = f"{path}/".startswith(f"{base}/")
    parts = (path.removeprefix(base) if within else path).split("/")
    shown = "/".join(part if _PLAIN_SEGMENT.fullmatch(part) else f"<{fingerprint(part)}>" for part in parts)
    return f"${variable}{shown}" if within else f"(host of ${variable}){shown}"


def private_parts(url: str) -> list[str]:
    """What may be secret in a base URL: its login, its query, and the parts of its path that are not plain words."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return [url]
    odd = [part for part in parts.path.split("/") if not _PLAIN_SEGMENT.fullmatch(part)]
    values = [pair.rpartition("=")[2] for pair in parts.query.split("&")]
    return [part for part in (parts.password or parts.username, *odd, *values) if part and len(part) >= 6]


def exchange(
    where: str, request: httpx.Request, body: bytes, answer: httpx.Response | None, content: bytes, fault: str | None
) -> Exchange:
    fields = dict(parse_qsl(urlsplit(str(request.url)).query)) | _fields(body, request.headers)
    key = next(
        (value for name, value in (*request.headers.items(), *fields.items()) if _KEY.search(name) and value), ""
    )
    resource = _resource(answer, content) if answer else None
    return Exchange(
        request.method,
        where,
        answer.status_code if answer else None,
        fingerprint(key) if key else None,
        None if resource is None else fingerprint(resource),
        _only_asks(fields, request.headers),
        fault,
    )


def _fields(body: bytes, headers: httpx.Headers) -> dict[str, object]:
    try:
        if headers.get("content-encoding") in ("gzip", "deflate"):
            body = zlib.decompressobj(wbits=47).decompress(body, MAX_PARSED)
        parsed = json.loads(body)
    except (ValueError, RecursionError, zlib.error):
        is_form = "urlencoded" in headers.get("content-type", "")
        return dict(parse_qsl(body.decode(errors="replace"))) if is_form else {}
    return parsed if isinstance(parsed, dict) else {}


def _resource(answer: httpx.Response, content: bytes) -> object:
    fields = _fields(content, answer.headers)
    if "jsonrpc" in fields:
        return None  # its `id` is the call's
    for holder in (fields, fields.get("data")):
        if isinstance(holder, dict) and (found := holder.get("id", holder.get("uuid"))) is not None:
            return found
    return answer.headers.get("location")


def _only_asks(fields: Mapping[str, object], headers: httpx.Headers) -> bool:
    if isinstance(query := fields.get("query"), str) and re.match(r"\s*(#.*\s+)?(query\b|fragment\b|\{)", query):
        return not re.search(r"(^|\})\s*mutation\b", query)
    call = fields.get("method") if "jsonrpc" in fields else fields.get("Action", headers.get("x-amz-target"))
    return isinstance(call, str) and bool(_READING_CALL.search(call))
