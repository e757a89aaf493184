"""Every address of the dashboard, and the checks that come before its page. None of this is in a webhook's way."""

import logging
from collections.abc import Callable
from functools import partial

from anyio import CapacityLimiter, to_thread
from sqlalchemy.exc import OperationalError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from mergebot.engine import Bot
from mergebot.github import GitHubError
from mergebot.github.users import Access, BadToken
from mergebot.github.web_flows import WebFlow
from mergebot.store import sessions
from mergebot.web.dashboard import actions, first_steps, pages, sign_in
from mergebot.web.dashboard.site import SESSION, Problem, Site, not_found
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
    "/checklist": first_steps.checklist,
    "/ruleset.json": first_steps.ruleset,
}
_ACTIONS = {"/orders": actions.give}
_SETUP = ("/setup", "/setup/confirm", "/setup/callback")

_TOO_LARGE = Problem(413, "That form is too large", f"A form may hold {LARGEST_BODY // 1024} KiB.")
_EXPIRED = Problem(403, "That form has expired", "It is from before you last signed in. Go back, and repeat it.")
_NO_GITHUB = Problem(503, "GitHub is not answering", "Nothing is shown until it can say who may see what.")
_NO_DATABASE = Problem(503, "The database is not answering", "Queues wait until it is back, and lose nothing.")
_BY_STATUS = {
    405: Problem(405, "That is not a page", "This address takes another kind of request."),
    500: Problem(500, "Something went wrong", "The bot's log has the cause."),
}

Handler = Callable[[Site, WebFlow, Request, dict[str, str]], Response]


def add_dashboard(app: Starlette, bot: Bot, wake: Callable[[], None]) -> None:
    """Its pages also answer whatever the rest of the application cannot."""
    site, threads = Site(bot, wake), CapacityLimiter(_THREADS)
    route = partial(_route, site, threads)
    app.router.routes += [
        Route("/static/{name}", static_file),
        route("GET", "/auth/sign-in", lambda site, flow, request, _: sign_in.start(site, flow, request)),
        route("GET", "/auth/callback", lambda site, flow, request, _: sign_in.finish(site, flow, request)),
        route("POST", "/auth/sign-out", lambda site, _flow, request, _: sign_in.end(site, request)),
        *(route("GET", path, lambda site, _flow, request, _: first_steps.installing(site, request)) for path in _SETUP),
        Route("/setup", lambda _: RedirectResponse("/setup", 303), methods=["POST"]),
        route("GET", "/", _signed_in(pages.overview)),
        *(route("GET", _REPOSITORY + path, _within(Access.READ, page)) for path, page in _PAGES.items()),
        *(route("POST", _REPOSITORY + path, _within(Access.WRITE, act)) for path, act in _ACTIONS.items()),
    ]
    for kind in (HTTPException, Exception):
        app.add_exception_handler(kind, partial(_explain, site))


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
    if form is None:
        return _refuse(site, request, {}, _TOO_LARGE)
    secret = site.cookie(request, SESSION)
    if request.method == "POST" and not secret:
        return sign_in.invite(site, request, form)
    if request.method == "POST" and not is_secret(form.get("csrf", ""), sessions.csrf(secret)):
        return _refuse(site, request, form, _EXPIRED)
    try:
        try:
            return handler(site, site.flow, request, form)
        except BadToken:
            sessions.end(site.bot.database, secret)
            return sign_in.invite(site, request, form)
    except GitHubError as error:
        log.warning("the dashboard could not ask GitHub: %s", error)
        return _refuse(site, request, form, _NO_GITHUB, repeatable=True)
    except OperationalError as error:
        log.warning("the dashboard could not reach the database: %s", error.orig)
        return _refuse(site, request, form, _NO_DATABASE, repeatable=True)
    except Problem as problem:
        return _refuse(site, request, form, problem)


def _refuse(site: Site, request: Request, form: dict[str, str], problem: Problem, repeatable: bool = False) -> Response:
    """Only a form whose token was right may be `repeatable`, or another site could have the page fill one in."""
    return site.turn_away(request, form, "problem", problem.status, problem=problem, repeatable=repeatable)


async def _explain(site: Site, request: Request, error: Exception) -> Response:
    """For an unknown address, a wrong method or a fault. It asks nothing of GitHub or the database."""
    known = error if isinstance(error, HTTPException) else HTTPException(500)
    response = _refuse(site, request, {}, _BY_STATUS.get(known.status_code) or not_found())
    response.headers.update({**HEADERS, **(known.headers or {})})
    return response


def _signed_in(page: Callable[[Visit], Response]) -> Handler:
    def handle(site: Site, _flow: WebFlow, request: Request, form: dict[str, str]) -> Response:
        secret = site.cookie(request, SESSION)
        if secret and (found := sessions.find(site.bot.database, secret, site.bot.clock())):
            return page(Visit(site, request, form, found, site.users.who(found.token)))
        return sign_in.invite(site, request, form)

    return handle


def _within(needs: Access, page: Callable[[RepositoryVisit], Response]) -> Handler:
    return _signed_in(lambda visit: page(visit.enter(needs)))
