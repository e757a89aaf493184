"""Creating the App from a manifest, and installing it. Whoever browses here is taken for the organisation's admin."""

import secrets
from html import escape
from urllib.parse import parse_qsl, urlencode

from pydantic import BaseModel, ValidationError

from mergebot.testing.sandbox.errors import ApiError, not_found
from mergebot.testing.sandbox.hub import checked_permissions
from mergebot.testing.sandbox.registration import Draft, Manifest, Stage, key_pair
from mergebot.testing.sandbox.routing import Call, Reply, Routes, lookup, reply
from mergebot.testing.sandbox.shapes import accounts

_pages, _api = Routes(surface="web"), Routes()

_DRAFT_SECONDS = 3600  # [docs]


class _Form(BaseModel):
    manifest: str = ""
    draft: str = ""


@_pages.on("POST /organizations/{org}/settings/apps/new", "nothing", writes=False)
@_pages.on("POST /settings/apps/new", "nothing", writes=False)
def propose(call: Call) -> Reply:
    hub = call.hub
    if call.params.get("org", hub.organization.login).lower() != hub.organization.login:
        raise not_found()
    if hub.registration.stage is not Stage.ABSENT:
        raise ApiError(422, "Name is already taken")  # the sandbox has room for one such App
    try:
        manifest = Manifest.model_validate_json(_form(call).manifest)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in error.errors())
        raise ApiError(422, f"Invalid GitHub App configuration. {'; '.join(problems)}") from None
    owner, name = hub.organization if "org" in call.params else hub.admin, secrets.token_hex(20)
    hub.registration.drafts[name] = Draft(manifest, owner, call.query.get("state"), hub.clock() + _DRAFT_SECONDS)
    return _page(f"Create {manifest.name}", "/settings/apps", f"Create GitHub App for {owner.login}", name)


@_pages.on("POST /settings/apps", "nothing", writes=False)
def create(call: Call) -> Reply:
    registration, name, code = call.hub.registration, _form(call).draft, secrets.token_hex(20)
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


def _form(call: Call) -> _Form:
    return _Form.model_validate(dict(parse_qsl(call.request.body.decode(errors="replace"))))


def _redirect(url: str, query: dict[str, str] | dict[str, object]) -> Reply:
    return Reply(302, headers={"location": f"{url}{'&' if '?' in url else '?'}{urlencode(query)}"})


def _page(title: str, action: str, button: str, draft: str = "") -> Reply:
    html = (
        f'<!doctype html><html lang="en"><title>{escape(title)}</title><h1>{escape(title)}</h1>'
        f'<form method="post" action="{escape(action)}"><input type="hidden" name="draft" value="{draft}">'
        f"<button>{escape(button)}</button></form></html>"
    )
    return Reply(200, html.encode(), {"content-type": "text/html; charset=utf-8"})


routes = [*_pages, *_api]
