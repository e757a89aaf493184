"""The App itself: installations, tokens and webhook deliveries."""

import json
from http.client import responses

from mergebot.testing.sandbox import auth
from mergebot.testing.sandbox.accounts import LEVELS, Actor, Installation
from mergebot.testing.sandbox.errors import ApiError, not_found
from mergebot.testing.sandbox.model import Json, Repo
from mergebot.testing.sandbox.routing import Call, Reply, Routes, lookup, reply
from mergebot.testing.sandbox.shapes import accounts, repos
from mergebot.testing.sandbox.webhooks import Attempt

routes = Routes()

_TOKEN_SECONDS = 3600  # [spec]


@routes.on("GET /app", "jwt")
def get_app(call: Call) -> Reply:
    return reply(accounts.integration(call.hub, call.hub.app) | {"installations_count": len(_installations(call))})


@routes.on("GET /apps/{slug}", "token")
def get_named_app(call: Call) -> Reply:
    app = lookup(call.hub.apps, call.params["slug"])
    if app.private and call.actor.app is not app:  # [seen by bors-ng]
        raise not_found()
    return reply(accounts.integration(call.hub, app))


@routes.on("GET /app/installations", "jwt")
def list_installations(call: Call) -> Reply:
    return call.page(list(_installations(call).values()), lambda one: accounts.installation(call.hub, one))


@routes.on("GET /app/installations/{id}", "jwt")
def get_installation(call: Call) -> Reply:
    return reply(accounts.installation(call.hub, lookup(_installations(call), call.id)))


@routes.on("GET /repos/{repo}/installation", "jwt")
def get_repository_installation(call: Call) -> Reply:
    installation = call.hub.installation_on(call.repo)
    if installation is None or not call.hub.registration.installed:
        raise not_found()
    return reply(accounts.installation(call.hub, installation))


@routes.on("POST /app/installations/{id}/access_tokens", "jwt")
def create_token(call: Call) -> Reply:
    hub, app = call.hub, call.hub.app
    installation = lookup(_installations(call), call.id)
    auth.require_unsuspended(installation)
    permissions = call.optional("permissions", dict) or None
    if permissions and not all(level in LEVELS and app.may(name, level) for name, level in permissions.items()):
        raise ApiError(422, "The permissions requested are not granted to this installation.")
    wanted = [*(call.optional("repositories", list) or []), *(call.optional("repository_ids", list) or [])]
    known = {str(key): repo.id for repo in _covered(call, installation) for key in (repo.id, repo.name)}
    if any(str(key) not in known for key in wanted):
        raise ApiError(422, "There is at least one repository that does not exist or is not accessible.")
    only = frozenset(known[str(key)] for key in wanted) or None
    held = permissions or dict(app.permissions)  # a token gains none that is granted later [seen by antifailure]
    works_from = hub.clock() + hub.token_lag[0] if hub.token_lag[0] else 0
    actor = Actor(app.bot, app, False, int(hub.clock()) + _TOKEN_SECONDS, held, only, installation, works_from)
    shape = {
        "token": hub.issue_token(actor),
        "expires_at": accounts.timestamp(actor.expires_at),
        "permissions": held,
        "repository_selection": "selected" if only else "all",
    }
    return reply(shape, 201)


@routes.on("GET /installation/repositories", "token")
def list_installed_repositories(call: Call) -> Reply:
    if call.actor.app is None:
        raise ApiError(403, "You must authenticate with an installation access token.")
    only = call.actor.only_repositories
    found = [repo for repo in _covered(call, call.actor.installation) if only is None or repo.id in only]
    selection = "selected" if only else "all"
    return call.page(
        found, lambda repo: repos.repository(call.hub, repo), "repositories", repository_selection=selection
    )


@routes.on("GET /app/hook/deliveries", "jwt")
def list_deliveries(call: Call) -> Reply:
    """Newest first and paged by cursor. `status=failure` means 400 to 599 [spec], so it misses timeouts."""
    codes = {"success": range(200, 400), "failure": range(400, 600)}.get(call.query.get("status", ""), range(1000))
    sent, size = call.hub.webhooks.sent, min(call.number("per_page", 30), 100)
    found = [attempt for attempt in reversed(sent[: call.number("cursor", len(sent))]) if attempt.status_code in codes]
    answer = reply([_summary(attempt) for attempt in found[:size]])
    if len(found) > size:
        answer.headers["link"] = call.link("next", cursor=found[size].id)
    return answer


@routes.on("GET /app/hook/deliveries/{id}", "jwt")
def get_delivery(call: Call) -> Reply:
    attempt = _attempt(call)
    request = {"headers": attempt.delivery.headers, "payload": json.loads(attempt.delivery.body)}
    response: Json = {"headers": {}, "payload": None}
    return reply(_summary(attempt) | {"url": attempt.url, "request": request, "response": response})


@routes.on("POST /app/hook/deliveries/{id}/attempts", "jwt")
def redeliver(call: Call) -> Reply:
    call.hub.webhooks.redeliver(_attempt(call).guid)
    return reply({}, 202)


def _installations(call: Call) -> dict[int, Installation]:
    return {one.id: one for one in call.hub.installations.values() if call.hub.registration.installed}


def _covered(call: Call, installation: Installation | None) -> list[Repo]:
    """Other Apps have no installation of their own here, and see every organisation's repositories."""
    return [repo for repo in call.hub.installed_repos() if installation in (None, call.hub.installation_on(repo))]


def _attempt(call: Call) -> Attempt:
    return lookup({attempt.id: attempt for attempt in call.hub.webhooks.sent}, call.id)


def _summary(attempt: Attempt) -> Json:
    payload = json.loads(attempt.delivery.body)
    return {
        "id": attempt.id,
        "guid": attempt.guid,
        "event": attempt.event,
        "action": payload.get("action"),
        "delivered_at": accounts.timestamp(attempt.at),
        "redelivery": attempt.redelivery,
        "duration": attempt.duration,
        "status": responses.get(attempt.status_code, "failed to connect to host"),
        "status_code": attempt.status_code,
        "installation_id": payload["installation"]["id"],
        "repository_id": payload.get("repository", {}).get("id"),
    }
