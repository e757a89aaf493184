"""Signing in. The sandbox has no passwords: whoever has the browser picks a user."""

import secrets
from html import escape
from urllib.parse import parse_qsl, urlencode

from mergebot.testing.sandbox.accounts import CODE_SECONDS, TOKEN_SECONDS, Account, Actor, Grant
from mergebot.testing.sandbox.errors import ApiError, not_found
from mergebot.testing.sandbox.routing import Call, Reply, Routes, lookup, reply

routes = Routes(surface="web")

_PAGE = """<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="light dark"><title>Sign in to the sandbox</title>
<body style="font: 1rem/1.5 system-ui; max-width: 28rem; margin: 4rem auto; padding: 1rem">
<h1>Sign in to the sandbox</h1><p>This is a local stand-in for GitHub, and has no passwords.</p>
<form method="post">{users}<p><button name="cancel" value="1">Cancel</button></p></form></body></html>"""


@routes.on("GET /login/oauth/authorize", "nothing")
def ask(call: Call) -> Reply:
    _redirect_uri(call)
    if known := call.hub.sign_in.browsing_as:
        return _grant(call, known)
    logins = (escape(account.login) for account in call.hub.accounts.values() if account.type == "User")
    users = "".join(f'<p><button name="login" value="{login}">Continue as {login}</button></p>' for login in logins)
    return Reply(200, _PAGE.format(users=users).encode(), {"content-type": "text/html; charset=utf-8"})


@routes.on("POST /login/oauth/authorize", "nothing", writes=False)
def authorize(call: Call) -> Reply:
    form = _form(call)
    if "cancel" in form:
        return _back(call, error="access_denied")
    account = lookup(call.hub.accounts, form.get("login", "").lower())
    if account.type != "User":
        raise not_found()
    return _grant(call, account)


@routes.on("POST /login/oauth/access_token", "nothing", writes=False)
def exchange(call: Call) -> Reply:
    """The errors' names are documented. That they come with 200 is [unconfirmed]."""
    hub, form = call.hub, call.query | _form(call)
    if (form.get("client_id"), form.get("client_secret")) != (hub.app.client_id, hub.sign_in.client_secret):
        return _answer(call, error="incorrect_client_credentials")
    grant = hub.sign_in.grants.pop(form.get("code", ""), None)
    if grant is None or grant.expires_at <= hub.clock() or not grant.is_met_by(form.get("code_verifier", "")):
        return _answer(call, error="bad_verification_code")
    if form.get("redirect_uri", grant.redirect_uri) != grant.redirect_uri:
        return _answer(call, error="redirect_uri_mismatch")
    token = f"ghu_{secrets.token_hex(18)}"
    hub.tokens[token] = Actor(grant.account, expires_at=hub.clock() + TOKEN_SECONDS)
    return _answer(call, access_token=token, expires_in=TOKEN_SECONDS, scope="", token_type="bearer")


def _redirect_uri(call: Call) -> str:
    sign_in, query = call.hub.sign_in, call.query
    if query.get("client_id") != call.hub.app.client_id:
        raise not_found()
    uri = query.get("redirect_uri") or next(iter(sign_in.callback_urls), "")
    if not sign_in.accepts(uri):
        raise ApiError(400, "The redirect_uri is not associated with this application.")
    if {"code_challenge", "code_challenge_method"} & query.keys() and not (
        query.get("code_challenge_method") == "S256" and len(query.get("code_challenge", "")) == 43
    ):
        raise ApiError(400, "PKCE needs a code_challenge of 43 characters, and the method S256.")  # [docs]
    return uri


def _grant(call: Call, account: Account) -> Reply:
    code, challenge = secrets.token_hex(10), call.query.get("code_challenge", "")
    call.hub.sign_in.grants[code] = Grant(account, _redirect_uri(call), challenge, call.hub.clock() + CODE_SECONDS)
    return _back(call, code=code)


def _back(call: Call, **answer: str) -> Reply:
    state = {"state": call.query["state"]} if "state" in call.query else {}
    return Reply(302, headers={"location": f"{_redirect_uri(call)}?{urlencode(answer | state)}"})


def _form(call: Call) -> dict[str, str]:
    if "json" in call.request.headers.get("content-type", ""):
        return {name: str(value) for name, value in call.body.items()}
    return dict(parse_qsl(call.request.body.decode(errors="replace")))


def _answer(call: Call, **fields: object) -> Reply:
    """Form-encoded, unless JSON is asked for [docs]."""
    status = 400 if "error" in fields and not call.hub.switches.exchange_errors_are_200 else 200
    if "application/json" in call.request.headers.get("accept", ""):
        return reply(fields, status)
    return Reply(status, urlencode(fields).encode(), {"content-type": "application/x-www-form-urlencoded"})
