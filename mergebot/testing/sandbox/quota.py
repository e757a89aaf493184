"""Rate limits: always reported, but enforced only when a test asks."""

import math
from dataclasses import dataclass

from mergebot.testing.sandbox.accounts import Actor
from mergebot.testing.sandbox.errors import ApiError

_HOURLY_LIMIT = 5000  # [docs]


@dataclass
class Quota:
    """One caller's hour of one resource, "core" or "graphql"."""

    resource: str
    resets_at: float = 0
    used: int = 0

    def spend(self, now: float, cost: int) -> dict[str, str]:
        if now >= self.resets_at:
            self.resets_at, self.used = now + 3600, 0
        self.used += cost
        return _headers(self.resource, min(self.used, _HOURLY_LIMIT - 1), self.resets_at)


def refusal(actor: Actor | None, resource: str, now: float) -> ApiError | None:
    app = actor.app if actor and not actor.is_jwt else None
    if app is None or now >= app.refused_until:
        return None
    if app.refused_as_secondary:
        message = "You have exceeded a secondary rate limit. Please wait a few minutes before you try again."
        wait = {"retry-after": str(math.ceil(app.refused_until - now))}
        return ApiError(403, message, headers=wait if app.refusal_says_how_long else {})
    message = f"API rate limit exceeded for installation ID {app.installation_id}."
    headers = _headers(resource, _HOURLY_LIMIT, app.refused_until)
    if resource == "graphql":  # which signals the limit inside a 200 [docs]
        return ApiError(200, message, errors=[{"type": "RATE_LIMITED", "message": message}], headers=headers)
    return ApiError(403, message, headers=headers)


def _headers(resource: str, used: int, resets_at: float) -> dict[str, str]:
    values = {"limit": _HOURLY_LIMIT, "remaining": _HOURLY_LIMIT - used, "used": used, "reset": math.ceil(resets_at)}
    return {f"x-ratelimit-{name}": str(value) for name, value in values.items()} | {"x-ratelimit-resource": resource}
