"""Signing in with GitHub, and out again."""

import base64
import secrets
from contextlib import suppress

from sqlalchemy.exc import OperationalError
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from mergebot.github import Refused
from mergebot.github.web_flows import WebFlow
from mergebot.store import sessions
from mergebot.web.dashboard.returning import packed, way_back
from mergebot.web.dashboard.site import SESSION, Problem, Site
from mergebot.web.untrusted import is_secret

_PENDING = "mergebot-sign-in"
_PENDING_SECONDS = 10 * 60
"""Time that a person has to finish signing in with GitHub. Then they must begin again."""


def start(site: Site, flow: WebFlow, request: Request) -> Response:
    """The state and PKCE's verifier both derive from a cookie, so only this browser can finish, on any process.

    Its tabs share that cookie, and each has an attempt of its own.
    """
    nonce = site.cookie(request, _PENDING) or secrets.token_urlsafe(32)
    attempt = f"{secrets.token_hex(16)}.{packed(request.query_params.get('next', ''))}"
    github = flow.first_stop(_callback(site, request), _state(nonce, attempt), _verifier(nonce, attempt))
    response = RedirectResponse(github, 303)
    site.set_cookie(request, response, _PENDING, nonce, _PENDING_SECONDS)
    return response


def finish(site: Site, flow: WebFlow, request: Request) -> Response:
    query, database = request.query_params, site.bot.database
    nonce, attempt = site.cookie(request, _PENDING), query.get("state", "").partition(".")[2]
    if not nonce or not is_secret(query.get("state", ""), _state(nonce, attempt)):
        raise Problem(400, "Sign-in did not start here", "It began in another browser, or too long ago. Try again.")
    if not query.get("code"):
        raise Problem(400, "Sign-in was cancelled", "GitHub did not give its permission.")
    try:
        token, lasts = flow.exchange(_callback(site, request), query["code"], _verifier(nonce, attempt))
    except Refused as error:
        advice = f"GitHub answered `{error.message}`. If it keeps on, check the App's client secret and callback URL."
        raise Problem(400, "GitHub refused the sign-in", advice) from None
    login, seconds = site.users.who(token).login, min(lasts or sessions.LONGEST_SECONDS, sessions.LONGEST_SECONDS)
    sessions.end(database, site.cookie(request, SESSION))
    secret = sessions.begin(database, token, login, now=site.bot.clock(), seconds=seconds)
    response = RedirectResponse(way_back(request, {}), 303)
    site.set_cookie(request, response, SESSION, secret, seconds)
    return response


def end(site: Site, request: Request) -> Response:
    """It works in any outage: without its cookie, a session that stays stored is of no use."""
    response = RedirectResponse("/", 303)
    with suppress(OperationalError):
        sessions.end(site.bot.database, site.cookie(request, SESSION))
    site.set_cookie(request, response, SESSION, "", 0)
    return response


def invite(site: Site, request: Request, form: dict[str, str]) -> Response:
    """The same page at every address, whether or not anything is there."""
    status = 200 if request.url.path == "/" and "x-fragment" not in request.headers else 401
    elsewhere = site.origin(request).partition("://")[2] != request.url.netloc
    installed = "setup_action" in request.query_params
    return site.turn_away(request, form, "sign_in", status, signed_in=False, elsewhere=elsewhere, installed=installed)


def _callback(site: Site, request: Request) -> str:
    return f"{site.origin(request)}/auth/callback"


def _state(nonce: str, attempt: str) -> str:
    return f"{sessions.derive(nonce, f'state {attempt}').hex()}.{attempt}"


def _verifier(nonce: str, attempt: str) -> str:
    return base64.urlsafe_b64encode(sessions.derive(nonce, f"verifier {attempt}")).decode().rstrip("=")
