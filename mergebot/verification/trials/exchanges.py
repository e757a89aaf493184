"""HTTP requests, reduced so that they hold nothing secret: which create something, and which are repeats. No I/O.

Only a POST creates: PUT and DELETE name their resource. One that was refused or failed made nothing.

An answer of 201, or one with a new id or `Location`, is certainly a create. For an action of AWS or JSON-RPC, any id or
ARN in the answer will do. A repeated POST whose answer names nothing may be one, unless its path answered 201 before.
Creates with one idempotency key count once, unless their answers name different resources.
"""

import hmac
import json
import re
import secrets
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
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
_READING_CALL = re.compile(
    r"(^|[._/])(batch|transact)?(get|list|describe|search|query|find|read|scan|head|lookup|select|assume|validate)",
    re.IGNORECASE,
)
_CHANGING_CALL = re.compile(
    r"(^|[._/])(batch|un|de|dis)?(update|modify|change|set|tag|delete|remove|terminate|stop|startinstances|attach|detach|associate|enable"
    r"|disable|revoke|authorize|createtags|put(?!record|events|logevents|metricdata))",
    re.IGNORECASE,
)
_ACTION = re.compile(r"[A-Za-z][A-Za-z0-9_./]{0,63}")
_NAMES_ONE = re.compile(r"(?!.*(?i:request|trace|correlation))(?:id|uuid|\w*(?:Id|ID|_id|Arn|ARN|QueueUrl))")
_ELEMENT = re.compile(r"<(\w+)>([^<]+)</")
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
    only_changes: bool = False
    """It calls an action that names what it changes, as a PUT or a DELETE does."""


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
    return exchange.method == "POST" and accepted and not (reads(exchange) or opens_upload or exchange.only_changes)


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
    action = _action(fields, request)
    resource = _resource(answer, content) if answer else None
    if resource is None and action:
        resource = _ids(content, answer.headers if answer else httpx.Headers(), fields)
    return Exchange(
        request.method,
        f"{where} ({action})" if action else where,
        answer.status_code if answer else None,
        fingerprint(key) if key else None,
        None if resource is None else fingerprint(resource),
        _is_a_query(fields) or bool(_READING_CALL.search(action)),
        fault,
        bool(_CHANGING_CALL.search(action)),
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
    wrapped = [holder for holder in fields.values() if isinstance(holder, dict)]  # as in {"server": {"id": 7}}
    for holder in (fields, fields.get("data"), *(wrapped if len(fields) == 1 else ())):
        if isinstance(holder, dict) and (found := holder.get("id", holder.get("uuid"))) is not None:
            return found
    return answer.headers.get("location")


def _ids(content: bytes, headers: httpx.Headers, asked: Mapping[str, object]) -> list[str] | None:
    """Those in an action's answer, in XML or JSON, that the request did not give."""
    is_xml = content.lstrip().startswith(b"<")
    named = _ELEMENT.findall(content.decode(errors="replace")) if is_xml else _values(_fields(content, headers))
    given = {value for _, value in _values(dict(asked))}
    return sorted(value for name, value in named if _NAMES_ONE.fullmatch(name) and value not in given) or None


def _values(holder: object, name: str = "", depth: int = 4) -> Iterator[tuple[str, str]]:
    if isinstance(holder, str):
        yield name, str(holder)
    elif isinstance(holder, dict | list) and depth:
        for key, item in holder.items() if isinstance(holder, dict) else ((name, item) for item in holder):
            yield from _values(item, key, depth - 1)


def _action(fields: Mapping[str, object], request: httpx.Request) -> str:
    """AWS and JSON-RPC send every call to one path, and name it elsewhere."""
    target = request.headers.get("x-amz-target", "").rpartition(".")[2]
    in_path = request.url.path.partition("/operation/")[2] if "smithy-protocol" in request.headers else ""
    call = fields.get("method") if "jsonrpc" in fields else target or in_path or fields.get("Action")
    return call if isinstance(call, str) and _ACTION.fullmatch(call) else ""


def _is_a_query(fields: Mapping[str, object]) -> bool:
    if isinstance(query := fields.get("query"), str) and re.match(r"\s*(#.*\s+)?(query\b|fragment\b|\{)", query):
        return not re.search(r"(^|\})\s*mutation\b", query)
    return False
