"""GitHub's rate limits, all from its documentation. They are always reported, and refuse only once `enforced`."""

import math
from collections import defaultdict, deque
from dataclasses import dataclass

from mergebot.testing.sandbox.accounts import Actor
from mergebot.testing.sandbox.errors import ApiError
from mergebot.testing.sandbox.hub import Hub
from mergebot.testing.sandbox.routing import Route

HOURLY_LIMIT = 5000
_MOST_HOURLY, _FOR_EACH_REPOSITORY, _FREE_REPOSITORIES = 12_500, 50, 20
_POINTS_A_MINUTE = {"core": 900, "graphql": 2000}  # for one endpoint. A 304 is not exempt
_POINTS_A_WRITE = 5
_WRITES = {60: 80, 3600: 500}  # in so many seconds. The limit is on "creating content"; here every write counts


@dataclass
class _Quota:
    """One caller's hour of one resource, "core" or "graphql"."""

    limit: int = HOURLY_LIMIT
    resets_at: float = 0
    used: int = 0


class Quotas:
    """Call with the hub's lock held."""

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self.enforced = False
        self._hours: defaultdict[object, _Quota] = defaultdict(_Quota)
        self._recent: defaultdict[object, deque[float]] = defaultdict(deque)  # a time for each point

    def spend(self, actor: Actor | None, resource: str, cost: int) -> dict[str, str]:
        quota = self._hour(actor, resource)
        quota.used += cost
        used = quota.used if self.enforced and actor and actor.installation else min(quota.used, quota.limit - 1)
        return _headers(resource, quota.limit, used, quota.resets_at)

    def admit(self, actor: Actor | None, route: Route, resource: str) -> ApiError | None:
        """The refusal, if this request would take an installation past a limit."""
        if not (self.enforced and actor and actor.installation):
            return None
        now, quota = self._hub.clock(), self._hour(actor, resource)
        if quota.used >= quota.limit:
            return _spent(actor.installation.id, resource, quota.limit, quota.resets_at)
        writes = resource == "core" and route.writes
        charges = [((route.method, route.template), 60, _POINTS_A_MINUTE[resource], _POINTS_A_WRITE if writes else 1)]
        charges += [(("write", str(seconds)), seconds, most, 1) for seconds, most in _WRITES.items() if writes]
        for name, seconds, most, points in charges:
            recent = self._recent[actor.installation, name]
            while recent and recent[0] <= now - seconds:
                recent.popleft()
            if len(recent) + points > most:
                return _too_fast(recent[0] + seconds - now)
        for name, _, _, points in charges:
            self._recent[actor.installation, name].extend([now] * points)
        return None

    def _hour(self, actor: Actor | None, resource: str) -> _Quota:
        quota, now = self._hours[actor and (actor.installation or actor.login), resource], self._hub.clock()
        if now >= quota.resets_at:
            quota.resets_at, quota.used, quota.limit = now + 3600, 0, HOURLY_LIMIT
            if actor and actor.installation and resource == "core":
                size = sum(self._hub.installation_on(repo) is actor.installation for repo in self._hub.repos.values())
                quota.limit = min(HOURLY_LIMIT + _FOR_EACH_REPOSITORY * max(0, size - _FREE_REPOSITORIES), _MOST_HOURLY)
        return quota


def rate_limit(actor: Actor | None, resource: str, now: float) -> ApiError | None:
    """The refusal that a test has asked for."""
    app = actor.app if actor and not actor.is_jwt else None
    if app is None or now >= app.refused_until:
        return None
    if app.refused_as_secondary:
        return _too_fast(app.refused_until - now if app.refusal_says_how_long else None)
    return _spent(app.installation_id, resource, HOURLY_LIMIT, app.refused_until)


def _too_fast(wait: float | None) -> ApiError:
    message = "You have exceeded a secondary rate limit. Please wait a few minutes before you try again."
    return ApiError(403, message, headers={} if wait is None else {"retry-after": str(math.ceil(wait))})


def _spent(installation: int, resource: str, limit: int, resets_at: float) -> ApiError:
    message = f"API rate limit exceeded for installation ID {installation}."
    headers = _headers(resource, limit, limit, resets_at)
    if resource == "graphql":  # which signals the limit inside a 200
        return ApiError(200, message, errors=[{"type": "RATE_LIMITED", "message": message}], headers=headers)
    return ApiError(403, message, headers=headers)


def _headers(resource: str, limit: int, used: int, resets_at: float) -> dict[str, str]:
    values = {"limit": limit, "remaining": max(0, limit - used), "used": used, "reset": math.ceil(resets_at)}
    return {f"x-ratelimit-{name}": str(value) for name, value in values.items()} | {"x-ratelimit-resource": resource}
