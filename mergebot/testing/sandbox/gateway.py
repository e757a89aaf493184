"""Turns a request into a reply, without touching the network. Every write passes through `execute_write`."""

import hashlib
import re
from contextlib import nullcontext
from email.utils import formatdate
from functools import lru_cache
from urllib.parse import quote, urlencode

from mergebot.testing.sandbox import auth
from mergebot.testing.sandbox.accounts import Actor
from mergebot.testing.sandbox.errors import ApiError, not_found
from mergebot.testing.sandbox.faults import Faults
from mergebot.testing.sandbox.hub import Hub, Request
from mergebot.testing.sandbox.quotas import Quotas, rate_limit
from mergebot.testing.sandbox.routes import ROUTES
from mergebot.testing.sandbox.routing import Call, Incoming, Reply, Route, failure, moved, text

_API_VERSION = "2022-11-28"
_date = lru_cache(1)(formatdate)


class Gateway:
    def __init__(self, hub: Hub, faults: Faults, quotas: Quotas) -> None:
        self._hub, self._faults, self._quotas = hub, faults, quotas

    def handle(self, request: Incoming) -> Reply:
        route, actor, limited = None, None, None
        self._faults.commit_late()
        try:
            with self._hub.lock:
                route, params = self._match(request)
                actor = auth.authenticate(self._hub, request.headers.get("authorization", ""))
                call = Call(self._hub, request, params, actor)
                if route.surface == "api" and (limited := self._limit(actor, route, _resource(request))):
                    raise limited
                auth.authorize(call, route)
                redirect = self._redirect(route, call)
            answer = redirect or (self.execute_write(route, call) if route.writes else self._read(route, call))
        except ApiError as error:
            answer = _git_failure(error) if route and route.surface == "git" else failure(error)
        metered = not limited and (route is None or route.surface == "api")
        self._account(request, actor, answer, metered=metered, limited=bool(limited))
        return answer

    def execute_write(self, route: Route, call: Call) -> Reply:
        """Carry out a REST write, a GraphQL request or a push, with all its consequences. Nothing is sent yet."""
        with self._hub.lock:
            return self._faults.write(route, call)

    def _limit(self, actor: Actor | None, route: Route, resource: str) -> ApiError | None:
        return rate_limit(actor, resource, self._hub.clock()) or self._quotas.admit(actor, route, resource)

    def _redirect(self, route: Route, call: Call) -> Reply | None:
        """The API leads from a repository's former name to its id: a read by 301, a write by 307 [docs]."""
        name, request = call.params.get("repo", ""), call.request
        if route.surface != "api" or not (repo := self._hub.former_names.get(name.lower())):
            return None
        rest = quote(request.path.partition(f"/repos/{name}")[2]) + (f"?{urlencode(call.query)}" if call.query else "")
        return moved(f"{self._hub.api_url}/repositories/{repo.id}{rest}", 301 if route.method == "GET" else 307)

    def _read(self, route: Route, call: Call) -> Reply:
        # A fetch can be slow, so git's handlers take the lock only for as long as they need it.
        with nullcontext() if route.surface == "git" else self._hub.lock:
            by_app = route.surface == "api" and call.caller is not None and call.caller.app is self._hub.app
            answer = self._faults.read(call.request, lambda: route.handler(call)) if by_app else route.handler(call)
        if route.surface != "api" or answer.status != 200:
            return answer
        # An ETag belongs to one token [seen by Otterdog].
        token = call.request.headers.get("authorization", "") if self._quotas.enforced else ""
        digest = hashlib.sha256(answer.body + (answer.headers.get("link", "") + token).encode()).hexdigest()
        answer.headers |= {"etag": f'W/"{digest}"', "cache-control": "private, max-age=60, s-maxage=60"}
        answer.headers["vary"] = "Accept, Authorization"
        if f'"{digest}"' in call.request.headers.get("if-none-match", ""):
            return Reply(304, headers=answer.headers)
        return answer

    def _match(self, request: Incoming) -> tuple[Route, dict[str, str]]:
        method = "GET" if request.method == "HEAD" else request.method
        route, match = _route(method, request.path, self._api_path(request.path))
        return route, match.groupdict()

    def _api_path(self, path: str) -> str | None:
        prefix = self._hub.api_prefix
        if path.endswith("/graphql") and "/repos/" not in path:  # beside Enterprise's /api/v3 [seen by Terrateam]
            return "/graphql" if path == prefix.removesuffix("/v3") + "/graphql" else None
        if not path.startswith(f"{prefix}/"):
            return None
        path = path.removeprefix(prefix)
        if by_id := re.match(r"/repositories/(\d+)", path):
            names = {str(repo.id): repo.full_name for repo in self._hub.repos.values()}
            return f"/repos/{names[by_id[1]]}{path[by_id.end() :]}" if by_id[1] in names else None
        return path

    def _account(self, request: Incoming, actor: Actor | None, answer: Reply, *, metered: bool, limited: bool) -> None:
        counted = metered and answer.status != 304  # [docs]
        login, resource = actor.login if actor else None, _resource(request)
        with self._hub.lock:
            now = self._hub.clock()
            cost = int(counted and actor is not None and not actor.is_jwt)
            standard = {"date": _date(int(now), usegmt=True), "x-github-api-version-selected": _API_VERSION}
            answer.headers = standard | self._quotas.spend(actor, resource, cost) | answer.headers
            counted &= resource == "core"  # GraphQL has a quota of its own [docs]
            self._hub.requests.append(Request(login, request.method, request.path, answer.status, counted, limited))


@lru_cache(512)
def _route(method: str, path: str, api_path: str | None) -> tuple[Route, re.Match[str]]:
    for route in ROUTES:
        its_path = api_path if route.surface == "api" else path
        if route.method == method and its_path and (match := route.pattern.fullmatch(its_path)):
            return route, match
    raise not_found()


def _resource(request: Incoming) -> str:
    return "graphql" if request.path in ("/graphql", "/api/graphql") else "core"


def _git_failure(error: ApiError) -> Reply:
    wording = {
        401: "Invalid username or token.",
        403: "Write access to repository not granted.",
        404: "Repository not found.",
    }
    answer = text(wording.get(error.status, error.message) + "\n", error.status)
    if error.status == 401:
        answer.headers["www-authenticate"] = 'Basic realm="GitHub"'
    return answer
