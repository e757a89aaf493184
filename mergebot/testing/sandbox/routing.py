"""Requests, replies, and the table that matches one to its handler."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

from pydantic import BaseModel, ValidationError

from mergebot.testing.sandbox.accounts import Actor, at_least
from mergebot.testing.sandbox.bare import Commit
from mergebot.testing.sandbox.errors import ApiError, not_found
from mergebot.testing.sandbox.hub import Hub
from mergebot.testing.sandbox.model import Issue, Json, Pull, Repo

T = TypeVar("T")
Model = TypeVar("Model", bound=BaseModel)

_JSON_TYPES = {str: "a string", bool: "a boolean", int: "an integer", list: "an array", dict: "an object"}
_PLACEHOLDERS = {"repo": "[^/]+/[^/]+", "number": r"\d{1,18}", "id": r"\d{1,18}"}


@dataclass(frozen=True)
class Incoming:
    """An HTTP request, read in full. The path is decoded and header names are in lower case."""

    method: str
    path: str
    query: dict[str, str]
    headers: dict[str, str]
    body: bytes
    target: str = ""  # the path and query as they were sent


@dataclass
class Reply:
    """With status 0 the connection is dropped instead."""

    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)


def reply(data: object, status: int = 200) -> Reply:
    body = json.dumps(data, separators=(",", ":")).encode()
    return Reply(status, body, {"content-type": "application/json; charset=utf-8"})


def text(body: str | bytes, status: int = 200) -> Reply:
    return Reply(
        status, body.encode() if isinstance(body, str) else body, {"content-type": "text/plain; charset=utf-8"}
    )


def moved(url: str, status: int = 301) -> Reply:
    answer = reply({"message": "Moved Permanently", "url": url}, status)
    answer.headers["location"] = url
    return answer


def failure(error: ApiError) -> Reply:
    errors = {"errors": error.errors} if error.errors else {}
    rest = {"message": error.message, "documentation_url": "https://docs.github.com/rest", "status": str(error.status)}
    answer = reply(errors if error.status == 200 else rest | errors, error.status)
    answer.headers |= error.headers
    return answer


def bad_request(problem: str) -> ApiError:
    return ApiError(422, f"Invalid request.\n\n{problem}")


def lookup(mapping: Mapping[Any, T], key: object, message: str = "Not Found") -> T:
    if key not in mapping:
        raise not_found(message)
    return mapping[key]


@dataclass
class Call:
    """A request that has found its route, with what its path and body refer to."""

    hub: Hub
    request: Incoming
    params: dict[str, str]
    caller: Actor | None

    @property
    def actor(self) -> Actor:
        if self.caller is None:
            raise ApiError(401, "Requires authentication")
        return self.caller

    @property
    def query(self) -> dict[str, str]:
        return self.request.query

    @property
    def id(self) -> int:
        return int(self.params["id"])

    @cached_property
    def repo(self) -> Repo:
        return self.visible_repo(self.params["repo"])

    @property
    def issue(self) -> Issue:
        return lookup(self.repo.issues, int(self.params["number"]))

    @property
    def pull(self) -> Pull:
        if not isinstance(issue := self.issue, Pull):
            raise not_found()
        return issue

    @cached_property
    def data(self) -> Any:
        """The body, which GitHub reads as JSON whatever its content type."""
        try:
            return json.loads(self.request.body) if self.request.body.strip() else {}
        except ValueError:
            raise ApiError(400, "Problems parsing JSON") from None

    @property
    def body(self) -> Json:
        if not isinstance(self.data, dict | None):
            raise ApiError(400, "Body should be a JSON object")
        return self.data or {}

    def visible_repo(self, full_name: str) -> Repo:
        """A repository that the caller cannot see does not exist [docs]."""
        repo, caller = self.hub.find_repo(full_name), self.caller
        if repo is None:
            raise not_found()
        if caller and caller.app:
            visible = repo.has_apps and (caller.only_repositories is None or repo.id in caller.only_repositories)
            visible &= caller.installation in (None, self.hub.installation_on(repo))
        else:
            visible = caller is not None and repo.role(caller.account) != "none"
        if not visible:
            raise not_found()
        return repo

    def commit(self, name: str, *, missing: int = 422) -> Commit:
        if commit := self.repo.resolve(name):
            return commit
        raise ApiError(missing, f"No commit found for SHA: {name}")

    def has_role(self, role: str) -> bool:
        """Whether a user has this role. An App answers to its permissions instead."""
        return self.actor.app is not None or at_least(self.repo.role(self.actor.account), role)

    def require_role(self, role: str) -> None:
        if not self.has_role(role):
            raise ApiError(403, f"Must have {'push' if role == 'write' else role} access to Repository.")

    def optional(self, name: str, kind: type[T], choices: Sequence[T] = ()) -> T | None:
        value = self.body.get(name)
        if value is None:
            return None
        if not isinstance(value, kind):
            raise bad_request(f"For 'properties/{name}', {json.dumps(value)} is not {_JSON_TYPES[kind]}.")
        if choices and value not in choices:
            raise bad_request(f"{value} is not a member of {json.dumps(list(choices))}.")
        return value

    def required(self, name: str, kind: type[T], choices: Sequence[T] = ()) -> T:
        if (value := self.optional(name, kind, choices)) is None:
            raise bad_request(f'"{name}" wasn\'t supplied.')
        return value

    def parse(self, model: type[Model], onto: BaseModel | None = None) -> Model:
        """The body as a model; keys that it omits keep their values from `onto`."""
        try:
            return model.model_validate((onto.model_dump() if onto else {}) | self.body)
        except ValidationError as error:
            problems = (f"{'/'.join(map(str, each['loc']))}: {each['msg']}." for each in error.errors())
            raise bad_request("\n".join(problems)) from None

    def number(self, name: str, default: int) -> int:
        value = self.query.get(name, "")
        return int(value) if re.fullmatch(r"0*[1-9][0-9]{0,17}", value) else default

    def link(self, relation: str, **query: int) -> str:
        return f'<{self.hub.web_url}{quote(self.request.path)}?{urlencode(self.query | query)}>; rel="{relation}"'

    def page(self, items: Sequence[T], shape: Callable[[T], Json], key: str | None = None, /, **extra: Any) -> Reply:
        """One page of 30, or at most 100 [spec], as a bare list or under `key` beside a count."""
        size, page = min(self.number("per_page", 30), 100), self.number("page", 1)
        shapes = [shape(item) for item in items[(page - 1) * size : page * size]]
        answer = reply({"total_count": len(items), key: shapes, **extra} if key else shapes)
        last = -(-len(items) // size)
        pages = ({"next": page + 1, "last": last} if page < last else {}) | (
            {"prev": page - 1, "first": 1} if page > 1 else {}
        )
        if pages:
            answer.headers["link"] = ", ".join(self.link(relation, page=number) for relation, number in pages.items())
        return answer


Handler = Callable[[Call], Reply]


@dataclass(frozen=True)
class Route:
    """`needs` is "jwt", "token", "nothing", or an App's permission such as "issues|pull_requests:write".

    `role` is what a user needs instead. `surface` is "api", or "git" or "web" for what is outside the REST API.
    """

    method: str
    template: str
    needs: str
    role: str
    surface: str
    writes: bool
    handler: Handler

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        def group(match: re.Match[str]) -> str:
            return f"(?P<{match[1]}>{'.*' if match[2] else _PLACEHOLDERS.get(match[1], '[^/]+')})"

        return re.compile(re.sub(r"\{(\w+)(\*)?\}", group, self.template))


class Routes(list[Route]):
    """Routes in the order that they are tried. In a template, `{name*}` may span slashes."""

    def __init__(self, prefix: str = "", surface: str = "api") -> None:
        self._prefix = prefix
        self._surface = surface

    def on(self, request: str, needs: str, *, role: str = "", writes: bool = True) -> Callable[[Handler], Handler]:
        method, _, template = request.partition(" ")
        role = role or ("admin" if needs.startswith("administration") else needs.partition(":")[2])

        def register(handler: Handler) -> Handler:
            is_write = writes and method != "GET"
            self.append(Route(method, self._prefix + template, needs, role, self._surface, is_write, handler))
            return handler

        return register
