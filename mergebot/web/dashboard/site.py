"""What all requests share: the settings, cookies, and the way to render a page."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from mergebot.engine import Bot
from mergebot.github.users import Users
from mergebot.github.web_flows import WebFlow
from mergebot.web.dashboard.filters import templates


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
        shared = {
            "now": self.bot.clock(),
            "fragment": "x-fragment" in request.headers,
            "github_url": self.bot.settings.github_url,
            "public_url": self.bot.settings.public_url or "",
            "here": request.url.path,
            "person": None,
            "repository": None,
        }
        return HTMLResponse(templates().get_template(f"dashboard/{template}.html").render(shared | values), status)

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
