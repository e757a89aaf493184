"""Signing in with GitHub, and out again."""

import base64
import re
import secrets
from urllib.parse import quote, unquote

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from mergebot.github import Refused
from mergebot.github.web_flows import WebFlow
from mergebot.store import sessions
from mergebot.web.dashboard.site import Problem, Site
from mergebot.web.untrusted import is_secret

SESSION = "mergebot-session"
_PENDING = "mergebot-sign-in"
_PENDING_SECONDS = 10 * 60
_OUR_PAGE = re.compile(r"/(r/[\w./-]{1,300})?(\?[\w.~%=&+/-]{0,900})?", re.ASCII)


def start(site: Site, flow: WebFlow, request: Request) -> Response:
    """The state and PKCE's verifier both derive from a cookie, so only this browser can finish, on any process."""
    nonce, wanted = secrets.token_urlsafe(32), _ours(request.query_params.get("next", ""))
    response = RedirectResponse(flow.first_stop(_callback(site, request), _state(nonce), _verifier(nonce)), 303)
    site.set_cookie(request, response, _PENDING, f"{nonce}.{quote(wanted, safe='')}", _PENDING_SECONDS)
    return response


def finish(site: Site, flow: WebFlow, request: Request) -> Response:
    nonce, _, wanted = site.cookie(request, _PENDING).partition(".")
    query, database = request.query_params, site.bot.database
    if not nonce or not is_secret(query.get("state", ""), _state(nonce)):
        raise Problem(400, "Sign-in did not start here", "It began in another browser, or too long ago. Try again.")
    if not query.get("code"):
        raise Problem(400, "Sign-in was cancelled", "GitHub did not give its permission.")
    try:
        token, lasts = flow.exchange(_callback(site, request), query["code"], _verifier(nonce))
    except Refused as error:
        advice = f"GitHub answered `{error.message}`. If it keeps on, check the App's client secret and callback URL."
        raise Problem(400, "GitHub refused the sign-in", advice) from None
    seconds = min(lasts or sessions.LONGEST_SECONDS, sessions.LONGEST_SECONDS)
    sessions.end(database, site.cookie(request, SESSION))
    secret = sessions.begin(database, token, now=site.bot.clock(), seconds=seconds)
    response = RedirectResponse(_ours(unquote(wanted)), 303)
    site.set_cookie(request, response, SESSION, secret, seconds)
    site.set_cookie(request, response, _PENDING, "", 0)
    return response


def end(site: Site, request: Request) -> Response:
    sessions.end(site.bot.database, site.cookie(request, SESSION))
    response = RedirectResponse("/", 303)
    site.set_cookie(request, response, SESSION, "", 0)
    return response


def invite(site: Site, request: Request) -> Response:
    """The same page at every address, whether or not anything is there."""
    here = request.url.path + (f"?{request.url.query}" if request.url.query else "")
    wanted = _ours(here) if request.method != "POST" else "/"
    return site.render(
        request, "sign_in", 200 if here == "/" and "x-fragment" not in request.headers else 401, wanted=wanted
    )


def _ours(address: str) -> str:
    return address if _OUR_PAGE.fullmatch(address) and ".." not in address.partition("?")[0].split("/") else "/"


def _callback(site: Site, request: Request) -> str:
    return f"{site.origin(request)}/auth/callback"


def _state(nonce: str) -> str:
    return sessions.derive(nonce, "state").hex()


def _verifier(nonce: str) -> str:
    return base64.urlsafe_b64encode(sessions.derive(nonce, "verifier")).decode().rstrip("=")
