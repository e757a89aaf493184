"""Every address of the dashboard, and the checks that come before its page. None of this is in a webhook's way."""

import logging
from collections.abc import Callable
from functools import partial

from anyio import CapacityLimiter, to_thread
from sqlalchemy.exc import OperationalError
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from mergebot.engine import Bot
from mergebot.github import GitHubError
from mergebot.github.users import Access, BadToken
from mergebot.github.web_flows import WebFlow
from mergebot.store import sessions
from mergebot.web.dashboard import actions, pages, sign_in
from mergebot.web.dashboard.site import Problem, Site
from mergebot.web.dashboard.visit import RepositoryVisit, Visit
from mergebot.web.frame import HEADERS, static_file
from mergebot.web.untrusted import LARGEST_BODY, is_secret, read_form

log = logging.getLogger(__name__)

_THREADS = 8  # the dashboard's own, so that a slow GitHub cannot take those that store webhooks
_REPOSITORY = "/r/{owner}/{name}"
_PAGES = {
    "": pages.queues,
    "/history": pages.history_page,
    "/pull/{number}": pages.pull_request,
    "/pull/{number}/reports/{report}": pages.report,
    "/reports": pages.reports,
    "/flaky": pages.flaky,
    "/uncertain": pages.uncertain,
    "/charts": pages.charts_page,
}
_ACTIONS = {"/orders": actions.give}

Handler = Callable[[Site, WebFlow, Request, dict[str, str]], Response]


def dashboard(bot: Bot, wake: Callable[[], None]) -> list[Route]:
    route = partial(_route, Site(bot, wake), CapacityLimiter(_THREADS))
    return [
        Route("/static/{name}", static_file),
        route("GET", "/auth/sign-in", lambda site, flow, request, _: sign_in.start(site, flow, request)),
        route("GET", "/auth/callback", lambda site, flow, request, _: sign_in.finish(site, flow, request)),
        route("POST", "/auth/sign-out", _sign_out),
        route("GET", "/", _signed_in(pages.overview)),
        *(route("GET", _REPOSITORY + path, _within(Access.READ, page)) for path, page in _PAGES.items()),
        *(route("POST", _REPOSITORY + path, _within(Access.WRITE, act)) for path, act in _ACTIONS.items()),
    ]


def _route(site: Site, threads: CapacityLimiter, method: str, path: str, handler: Handler) -> Route:
    async def endpoint(request: Request) -> Response:
        form = await read_form(request) if method == "POST" else {}
        response = await to_thread.run_sync(_answer, site, handler, request, form, limiter=threads)
        response.headers.update(HEADERS)
        return response

    return Route(path, endpoint, methods=[method])


def _answer(site: Site, handler: Handler, request: Request, form: dict[str, str] | None) -> Response:
    if site.flow is None:
        return site.render(request, "switched_off", 200 if request.url.path == "/" else 404)
    try:
        if form is None:
            raise Problem(413, "That form is too large", f"A form may hold {LARGEST_BODY // 1024} KiB.")
        return handler(site, site.flow, request, form)
    except BadToken:
        sessions.end(site.bot.database, site.cookie(request, sign_in.SESSION))
        return sign_in.invite(site, request)
    except GitHubError as error:
        log.warning("the dashboard could not ask GitHub: %s", error)
        problem = Problem(503, "GitHub is not answering", "Nothing is shown until it can say who may see what.")
    except OperationalError as error:
        log.warning("the dashboard could not reach the database: %s", error.orig)
        problem = Problem(503, "The database is not answering", "Queues wait until it is back, and lose nothing.")
    except Problem as raised:
        problem = raised
    return site.render(request, "problem", problem.status, problem=problem)


def _session(site: Site, request: Request, form: dict[str, str]) -> sessions.SignedIn | None:
    found = sessions.find(site.bot.database, site.cookie(request, sign_in.SESSION), site.bot.clock())
    if found and request.method == "POST" and not is_secret(form.get("csrf", ""), found.csrf):
        raise Problem(403, "That form has expired", "Nothing was done. Load the page again, and repeat it.")
    return found


def _sign_out(site: Site, _flow: WebFlow, request: Request, form: dict[str, str]) -> Response:
    """It asks nothing of GitHub, so it works in an outage."""
    return sign_in.end(site, request) if _session(site, request, form) else sign_in.invite(site, request)


def _signed_in(page: Callable[[Visit], Response]) -> Handler:
    def handle(site: Site, _flow: WebFlow, request: Request, form: dict[str, str]) -> Response:
        if found := _session(site, request, form):
            return page(Visit(site, request, form, found, site.users.who(found.token)))
        return sign_in.invite(site, request)

    return handle


def _within(needs: Access, page: Callable[[RepositoryVisit], Response]) -> Handler:
    return _signed_in(lambda visit: page(visit.enter(needs)))
