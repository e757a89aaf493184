"""What a person does in a browser: creating the App from a manifest, installing it, and signing in.

Whoever creates or installs the App is taken for the organisation's admin.
"""

import secrets
from html import escape
from urllib.parse import parse_qsl, urlencode

from pydantic import ValidationError

from mergebot.testing.sandbox.accounts import Account, Actor, Grant
from mergebot.testing.sandbox.errors import ApiError, not_found
from mergebot.testing.sandbox.hub import checked_permissions
from mergebot.testing.sandbox.registration import Draft, Manifest, Stage, key_pair
from mergebot.testing.sandbox.routing import Call, Reply, Routes, lookup, reply
from mergebot.testing.sandbox.shapes import accounts

_pages, _api = Routes(surface="web"), Routes()

_DRAFT_SECONDS = 3600  # [docs]
_CODE_SECONDS = 10 * 60  # [docs]
_TOKEN_SECONDS = 8 * 60 * 60  # [docs]


@_pages.on("POST /organizations/{org}/settings/apps/new", "nothing", writes=False)
@_pages.on("POST /settings/apps/new", "nothing", writes=False)
def propose(call: Call) -> Reply:
    hub = call.hub
    if call.params.get("org", hub.organization.login).lower() != hub.organization.login:
        raise not_found()
    if hub.registration.stage is not Stage.ABSENT:
        raise ApiError(422, "Name is already taken")  # the sandbox has room for one such App
    try:
        manifest = Manifest.model_validate_json(_form(call).get("manifest", ""))
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in error.errors())
        raise ApiError(422, f"Invalid GitHub App configuration. {'; '.join(problems)}") from None
    owner, name = hub.organization if "org" in call.params else hub.admin, secrets.token_hex(20)
    hub.registration.drafts[name] = Draft(manifest, owner, call.query.get("state"), hub.clock() + _DRAFT_SECONDS)
    return _page(f"Create {manifest.name}", "/settings/apps", f"Create GitHub App for {owner.login}", name)


@_pages.on("POST /settings/apps", "nothing", writes=False)
def create(call: Call) -> Reply:
    registration, name, code = call.hub.registration, _form(call).get("draft", ""), secrets.token_hex(20)
    draft = registration.codes[code] = lookup(registration.drafts, name)
    del registration.drafts[name]
    return _redirect(draft.manifest.redirect_url, {"code": code} | ({"state": draft.state} if draft.state else {}))


@_api.on("POST /app-manifests/{code}/conversions", "nothing")
def convert(call: Call) -> Reply:
    hub, registration = call.hub, call.hub.registration
    draft = lookup(registration.codes, call.params["code"])
    if hub.clock() >= draft.expires_at or registration.stage is not Stage.ABSENT:  # single-use [unconfirmed]
        raise not_found()
    manifest, hook = draft.manifest, draft.manifest.hook_attributes
    registration.stage, registration.manifest, registration.owner = Stage.CREATED, manifest, draft.owner
    pem, hub.app.public_key = key_pair()
    hub.app.permissions = checked_permissions(dict(manifest.default_permissions))
    hub.sign_in.callback_urls = list(manifest.callback_urls)
    hub.webhooks.url = hook.url if hook and hook.active else None
    credentials = {
        "owner": accounts.user(hub, draft.owner),
        "pem": pem.decode(),
        "client_secret": hub.sign_in.client_secret,
        "webhook_secret": hub.webhooks.secret if hook else None,  # nullable [spec]
    }
    return reply(accounts.integration(hub, hub.app) | credentials, 201)


@_pages.on("GET /apps/{slug}/installations/new", "nothing")
def offer_installation(call: Call) -> Reply:
    _require_installable(call)
    return _page(f"Install {call.hub.app.slug} on {call.hub.organization.login}", call.request.path, "Install")


@_pages.on("POST /apps/{slug}/installations/new", "nothing", writes=False)
def install(call: Call) -> Reply:
    _require_installable(call)
    hub, manifest = call.hub, call.hub.registration.manifest
    installation = accounts.installation(hub, lookup(hub.installations, hub.organization))
    if not hub.registration.installed:
        hub.registration.stage = Stage.INSTALLED
        sender = accounts.user(hub, hub.admin)
        if hub.registration.hears("installation"):
            hub.webhooks.emit("installation", {"action": "created", "installation": installation, "sender": sender})
    if manifest and manifest.setup_url:
        return _redirect(manifest.setup_url, {"installation_id": hub.app.installation_id, "setup_action": "install"})
    return reply(installation)


def _require_installable(call: Call) -> None:
    """A private App can be installed only on its owner [docs], and only the organisation has repositories here."""
    registration = call.hub.registration
    if registration.stage is Stage.ABSENT or call.params["slug"] != call.hub.app.slug:
        raise not_found()
    if registration.manifest and not registration.manifest.public and registration.owner != call.hub.organization:
        raise ApiError(403, "This is a private App, and its owner has no repositories in the sandbox.")


def _redirect(url: str, query: dict[str, str] | dict[str, object]) -> Reply:
    return Reply(302, headers={"location": f"{url}{'&' if '?' in url else '?'}{urlencode(query)}"})


def _page(title: str, action: str, button: str, draft: str = "") -> Reply:
    return _html(
        f'<!doctype html><html lang="en"><title>{escape(title)}</title><h1>{escape(title)}</h1>'
        f'<form method="post" action="{escape(action)}"><input type="hidden" name="draft" value="{draft}">'
        f"<button>{escape(button)}</button></form></html>"
    )


def _html(page: str) -> Reply:
    return Reply(200, page.encode(), {"content-type": "text/html; charset=utf-8"})


# Signing in. The sandbox has no passwords: whoever has the browser picks a user.


_SIGN_IN_PAGE = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="light dark"><title>Sign in to the sandbox</title>
<body style="font: 1rem/1.5 system-ui; max-width: 28rem; margin: 4rem auto; padding: 1rem">
<h1>Sign in to the sandbox</h1><p>This is a local stand-in for GitHub, and has no passwords.</p>
<form method="post">{users}<p><button name="cancel" value="1">Cancel</button></p></form></body></html>"""


@_pages.on("GET /login/oauth/authorize", "nothing")
def ask(call: Call) -> Reply:
    _redirect_uri(call)
    if known := call.hub.sign_in.browsing_as:
        return _grant(call, known)
    logins = (escape(account.login) for account in call.hub.accounts.values() if account.type == "User")
    users = "".join(f'<p><button name="login" value="{login}">Continue as {login}</button></p>' for login in logins)
    return _html(_SIGN_IN_PAGE.format(users=users))


@_pages.on("POST /login/oauth/authorize", "nothing", writes=False)
def authorize(call: Call) -> Reply:
    form = _form(call)
    if "cancel" in form:
        return _back(call, error="access_denied")
    account = lookup(call.hub.accounts, form.get("login", "").lower())
    if account.type != "User":
        raise not_found()
    return _grant(call, account)


@_pages.on("POST /login/oauth/access_token", "nothing", writes=False)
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
    hub.tokens[token] = Actor(grant.account, expires_at=hub.clock() + _TOKEN_SECONDS)
    return _answer(call, access_token=token, expires_in=_TOKEN_SECONDS, scope="", token_type="bearer")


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
    call.hub.sign_in.grants[code] = Grant(account, _redirect_uri(call), challenge, call.hub.clock() + _CODE_SECONDS)
    return _back(call, code=code)


def _back(call: Call, **answer: str) -> Reply:
    state = {"state": call.query["state"]} if "state" in call.query else {}
    return _redirect(_redirect_uri(call), answer | state)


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


routes = [*_pages, *_api]
