"""What all requests share: the settings, cookies, and the way to render a page."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from mergebot.engine import Bot
from mergebot.github.users import Users
from mergebot.github.web_flows import WebFlow
from mergebot.planning.orders import Kind
from mergebot.store import sessions
from mergebot.web.dashboard.examinations import Examinations
from mergebot.web.dashboard.filters import templates
from mergebot.web.dashboard.returning import can_reload, way_back

SESSION = "mergebot-session"


class Problem(Exception):
    """A page that says why the request went no further."""

    def __init__(self, status: int, title: str, advice: str) -> None:
        self.status, self.title, self.advice = status, title, advice


def not_found() -> Problem:
    return Problem(404, "Not found", "There is nothing here, or you may not see it.")


@dataclass
class Site:
    bot: Bot
    wake: Callable[[], None]

    @cached_property
    def examinations(self) -> Examinations:
        return Examinations(self.bot.app)

    @cached_property
    def users(self) -> Users:
        return Users(self.bot.settings.github_api_url, self.bot.clock)

    @cached_property
    def flow(self) -> WebFlow | None:
        settings = self.bot.settings
        if not (settings.client_id and settings.client_secret):
            return None
        return WebFlow(settings.github_url, settings.client_id, settings.client_secret.get_secret_value())

    def origin(self, request: Request) -> str:
        return self.bot.settings.public_url or str(request.base_url).rstrip("/")

    def render(self, request: Request, template: str, status: int = 200, **values: object) -> Response:
        """The frame is drawn from the cookie alone, so that it is whole in any outage."""
        secret = self.cookie(request, SESSION)
        tag = sessions.derive(secret, "tag").hex()[:16]  # by which a tab notices that the account has changed
        shared = {
            "now": self.bot.clock(),
            "fragment": "x-fragment" in request.headers,
            "github_url": self.bot.settings.github_url,
            "public_url": self.bot.settings.public_url or "",
            "here": request.url.path,
            "signed_in": bool(secret),
            "login": sessions.login(secret),
            "csrf": sessions.csrf(secret),
            "session_tag": tag,
            "page_status": status,
            "reloads": True,
            "repository": None,
        }
        page = templates().get_template(f"dashboard/{template}.html").render(shared | values)
        return HTMLResponse(page, status, {"X-Session": tag})

    def turn_away(
        self, request: Request, form: dict[str, str], template: str, status: int, **values: object
    ) -> Response:
        """A page in place of the one that was wanted. It tells of an order that is lost, and keeps the way back."""
        order = form if form.get("kind") in list(Kind) else None
        back = way_back(request, form)
        return self.render(request, template, status, order=order, back=back, reloads=can_reload(request), **values)

    def cookie(self, request: Request, name: str) -> str:
        return request.cookies.get(self._prefixed(request, name), "")

    def set_cookie(self, request: Request, response: Response, name: str, value: str, seconds: float) -> None:
        """Lax, since a strict cookie would not come along on the way back from GitHub."""
        name, secure = self._prefixed(request, name), self._is_secure(request)
        response.set_cookie(name, value, max_age=int(seconds), httponly=True, samesite="lax", secure=secure)

    def _is_secure(self, request: Request) -> bool:
        return self.origin(request).startswith("https://")

    def _prefixed(self, request: Request, name: str) -> str:
        """The prefix keeps a neighbouring subdomain from planting the cookie."""
        return f"__Host-{name}" if self._is_secure(request) else name
