"""Who is calling, and whether they may."""

import base64
from datetime import UTC, datetime
from functools import lru_cache

import jwt

from mergebot.testing.sandbox.accounts import Actor, Installation, grants
from mergebot.testing.sandbox.errors import ApiError, not_found
from mergebot.testing.sandbox.hub import Hub
from mergebot.testing.sandbox.routing import Call, Route

_MAX_JWT_SECONDS = 600  # [docs]
_BAD_JWT = "A JSON web token could not be decoded"
_TOO_NEW = {401: "Bad credentials", 403: "Resource not accessible by integration", 404: "Not Found"}


def authenticate(hub: Hub, authorization: str) -> Actor | None:
    scheme, _, secret = authorization.strip().partition(" ")
    if not scheme:
        return None
    if scheme.lower() == "basic":
        secret = _password(secret)
    elif scheme.lower() == "bearer" and secret.count(".") == 2:
        return _verify_jwt(hub, secret)
    actor = hub.tokens.get(secret.strip()) if scheme.lower() in ("basic", "bearer", "token") else None
    if actor is None or (actor.expires_at is not None and hub.clock() >= actor.expires_at):
        raise ApiError(401, "Bad credentials")
    if actor.works_from and hub.clock() < actor.works_from:
        raise ApiError(hub.token_lag[1], _TOO_NEW[hub.token_lag[1]])
    if actor.installation:
        require_unsuspended(actor.installation)
    return actor


def require_unsuspended(installation: Installation) -> None:
    if installation.suspended_at is not None:
        raise ApiError(403, "This installation has been suspended")  # [seen by Octokit]


def _password(encoded: str) -> str:
    try:
        name, _, password = base64.b64decode(encoded).decode().partition(":")
    except ValueError:
        return ""
    return password or name


def _verify_jwt(hub: Hub, token: str) -> Actor:
    """Checked against real time, since that is what the App's library signs with."""
    app, now = hub.app, datetime.now(UTC).timestamp() - hub.app_clock_error
    try:
        claims = _claims(token, app.public_key or b"")
    except jwt.PyJWTError:
        raise ApiError(401, _BAD_JWT) from None
    issued, expires = claims.get("iat"), claims.get("exp")
    if str(claims.get("iss")) not in (str(app.id), app.client_id):
        raise ApiError(401, _BAD_JWT)
    if not isinstance(issued, int) or issued > now + 1:
        raise ApiError(401, "'Issued at' claim ('iat') must be an Integer representing a time in the past")
    if not isinstance(expires, int) or expires <= now:
        raise ApiError(401, "'Expiration time' claim ('exp') must be a numeric value representing a future time")
    if expires > now + _MAX_JWT_SECONDS + 1:
        raise ApiError(401, "'Expiration time' claim ('exp') is too far in the future")
    return Actor(app.bot, app, is_jwt=True)


@lru_cache(16)
def _claims(token: str, key: bytes) -> dict[str, object]:
    return jwt.decode(token, key, ["RS256"], options={"verify_exp": False, "verify_iat": False})


def authorize(call: Call, route: Route) -> None:
    if route.needs == "nothing":
        return
    is_jwt = call.caller is not None and call.caller.is_jwt
    if is_jwt != (route.needs == "jwt"):
        raise ApiError(401, "Bad credentials" if is_jwt else _BAD_JWT)
    if call.caller is None:
        hides = route.surface == "api" and route.method == "GET" and "repo" in call.params
        raise not_found() if hides else ApiError(401, "Requires authentication")
    if ":" in route.needs:
        require(call, route.needs, route.role)


def require(call: Call, needs: str, role: str) -> None:
    """Hold an App or a narrowed token to one of the permissions in `needs`, and a user to `role`."""
    repo = call.visible_repo(call.params["repo"])
    permissions, _, level = needs.partition(":")
    if repo.archived and level == "write" and permissions != "administration":
        raise ApiError(403, "Repository was archived so is read-only.")  # [seen by r-universe]
    if call.actor.app and not any(call.actor.app_may(permission, level) for permission in permissions.split("|")):
        accepted = "; ".join(f"{permission}={level}" for permission in permissions.split("|"))
        headers = {"x-accepted-github-permissions": accepted}
        raise ApiError(403, "Resource not accessible by integration", headers=headers)  # [docs]
    held = None if call.actor.app else call.actor.only_permissions
    if held is not None and not any(grants(held, permission, level) for permission in permissions.split("|")):
        raise ApiError(403, "Resource not accessible by personal access token")  # [docs]
    call.require_role(role)
