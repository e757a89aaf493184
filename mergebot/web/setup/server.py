"""The set-up pages, which hand the port over to the bot when they are done. They need no script."""

import json
import logging
import secrets
import threading
from collections.abc import Callable, Mapping
from pathlib import Path

import httpx
from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse
from jinja2 import Environment, FileSystemLoader
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from mergebot.github import GitHubError
from mergebot.github.web_flows import NewApp, convert_manifest
from mergebot.settings import SettingsError, SiteSettings, origin
from mergebot.store import StoreError, sessions
from mergebot.web.frame import static_file
from mergebot.web.setup import folder
from mergebot.web.setup.folder import Progress
from mergebot.web.setup.manifest import manifest, needs, read_choices
from mergebot.web.untrusted import is_secret, read_form

log = logging.getLogger(__name__)

_LARGEST_FORM = 4096
_COOKIE = "mergebot_setup"
_MARK = "x-mergebot-setup"  # the header by which this process knows its own answer
_NO_LINK = (
    "Open the link that mergebot serve printed when it started. It works once, in one browser. "
    "For a new one, start the bot again."
)
_HERE = Path(__file__).parent
_TEMPLATES = Environment(loader=FileSystemLoader([_HERE / "templates", _HERE.parent / "templates"]), autoescape=True)
_POLICY = "default-src 'none'; style-src 'self'; img-src 'self'; base-uri 'none'; frame-ancestors 'none'"


class Setup:
    """An ASGI application. `start` is called once the App is saved, and what it returns serves from then on."""

    def __init__(self, site: SiteSettings, start: Callable[[], ASGIApp]) -> None:
        site.make_data_dir()
        self._site, self._start, self._progress = site, start, folder.resume(site.data_dir)
        self._token, self._mark = secrets.token_urlsafe(32), secrets.token_hex(16)
        self._created: dict[str, NewApp] = {}  # by `state`; kept so that a failure to save loses nothing
        self._lock, self._adopted, self._started = threading.Lock(), "", False  # `_adopted` is a `state`
        self._app: ASGIApp = self._routes()
        if self._progress.begun:
            log.warning("set-up was interrupted. If GitHub has created an App, reload the page that it led back to")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)

    def link(self, address: str) -> str:
        return f"{address}/setup?token={self._token}"

    def _routes(self) -> FastAPI:
        app = FastAPI(openapi_url=None)
        app.add_route("/static/{name}", static_file)
        app.add_route("/setup", self._open, methods=["GET"])
        app.add_route("/setup", self._submit, methods=["POST"])
        app.add_route("/setup/confirm", self._confirm, methods=["GET"])
        app.add_route("/setup/callback", self._finish, methods=["GET"])
        app.add_route("/", lambda _: _redirect("/setup"))
        app.add_route("/healthz", lambda _: JSONResponse({"status": "ok"}, headers={_MARK: self._mark}))
        for path, method in (("/readyz", "GET"), ("/webhook", "POST")):
            app.add_route(path, lambda _: JSONResponse({"status": "waiting for set-up"}, 503), methods=[method])
        app.add_exception_handler(HTTPException, lambda *_: _problem_page(404, "Nothing is here before set-up."))
        app.add_exception_handler(OSError, lambda _, error: _problem_page(500, f"{error}. Mend that, and reload."))
        return app

    def _admitted(self, request: Request) -> bool:
        return is_secret(request.cookies.get(_COOKIE, ""), self._progress.secret)

    @property
    def _csrf(self) -> str:
        return sessions.csrf(self._progress.secret)

    def _keep(self, progress: Progress) -> None:
        with self._lock:
            if not self._adopted:
                folder.save_progress(self._site.data_dir, progress)
            self._progress = progress

    async def _open(self, request: Request) -> Response:
        """A new link in another browser shuts the earlier one out, with all that it has asked for."""
        if request.method != "GET" or not is_secret(request.query_params.get("token", ""), self._token):
            return self._form_page(self._last_answers()) if self._admitted(request) else _problem_page(403, _NO_LINK)
        if not self._admitted(request):
            self._keep(Progress(secret=secrets.token_urlsafe(32), begun=self._progress.begun))
        self._token = ""
        response, secure = _redirect("/setup"), request.url.scheme == "https"
        response.set_cookie(_COOKIE, self._progress.secret, path="/setup", secure=secure, httponly=True, samesite="lax")
        return response

    def _last_answers(self) -> Mapping[str, str]:
        return next((choices.answers for choices in reversed(self._progress.asked.values())), {})

    def _form_page(self, answers: Mapping[str, str], error: str = "") -> Response:
        if self._adopted:
            return _problem_page(409, "The App is created and saved, but the bot could not start. Start it again.")
        site = self._site
        server = site.github_url if "github_api_url" in site.model_fields_set else ""
        given, begun = {"server": server, "public_url": site.public_url}, self._progress.begun
        status = 400 if error else 200
        return _page("form", status, csrf=self._csrf, answers=answers, given=given, error=error, begun=begun)

    async def _submit(self, request: Request) -> Response:
        form = await read_form(request, _LARGEST_FORM)
        if not self._admitted(request):
            return _problem_page(403, _NO_LINK)
        if form is None:
            return _problem_page(413, "The form is too long.")
        if not is_secret(form.get("csrf", ""), self._csrf):
            return _problem_page(403, "That form did not come from this set-up.")
        try:
            choices = read_choices(form, self._site, origin(request.headers.get("origin") or str(request.base_url)))
        except ValueError as error:
            return self._form_page(form, str(error))
        state, before = secrets.token_urlsafe(32), self._progress
        self._keep(Progress(secret=before.secret, asked=before.asked | {state: choices}, begun=True))
        return _redirect(f"/setup/confirm?state={state}")

    def _confirm(self, request: Request) -> Response:
        """Its form may go anywhere: browsers hold redirects to `form-action` too, and GitHub may send to sign in."""
        state = request.query_params.get("state", "")
        choices = self._progress.asked.get(state)
        if not self._admitted(request) or choices is None:
            return _redirect("/setup")
        public = choices.public_url
        astray = "" if public is None or public == choices.here else _why_not_here(public, self._mark)
        values = {"manifest": json.dumps(manifest(choices, leads_here=not astray)), "needs": needs()}
        return _page("confirm", 200, "*", choices=choices, state=state, astray=astray, **values)

    def _finish(self, request: Request) -> Response:
        state, code = request.query_params.get("state", ""), request.query_params.get("code", "")
        with self._lock:
            if self._started:  # by another tab, while this one waited. The bot answers for itself
                return _redirect(f"/setup/callback?{request.url.query}")
            if not self._admitted(request):
                return _problem_page(403, _NO_LINK, stranded=True)
            if state not in self._progress.asked or self._adopted not in ("", state) or not code:
                return _problem_page(400, "This answer from GitHub does not belong to this set-up.", stranded=True)
            try:
                self._adopt(state, code)
            except GitHubError as error:
                return _problem_page(502, f"GitHub did not hand over the App: {error}. Try reloading.", stranded=True)
            except (OSError, SettingsError, StoreError) as error:
                return _problem_page(500, f"The App exists, but the bot cannot start: {error}. Mend that, and reload.")
        response = _redirect("/setup")
        response.delete_cookie(_COOKIE, path="/setup")
        return response

    def _adopt(self, state: str, code: str) -> None:
        choices = self._progress.asked[state]
        if state not in self._created:
            self._created[state] = convert_manifest(choices.api_url, code)
        if not self._adopted:
            folder.save_app(self._site.data_dir, self._created[state], choices)
            self._adopted = state
            log.info("the App is created. Keep a copy of %s", self._site.data_dir.resolve() / "github-app*")
        self._app, self._started = self._start(), True


def _why_not_here(address: str, mark: str) -> str:
    """Empty if a request to that address reaches this very process. Nothing of another server's answer is read."""
    try:
        with httpx.stream("GET", f"{address}/healthz", timeout=5) as answer:
            return "" if answer.headers.get(_MARK) == mark else "Something else answers there."
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        return f"The request failed: {str(error) or type(error).__name__}"


def _redirect(address: str) -> Response:
    return RedirectResponse(address, 303, {"Cache-Control": "no-store"})


def _problem_page(status: int, text: str, *, stranded: bool = False) -> Response:
    """`stranded` is for an answer from GitHub whose App the bot has not taken."""
    return _page("problem", status, text=text, stranded=stranded)


def _page(name: str, status: int, forms_go_to: str = "'self'", **values: object) -> Response:
    headers = {
        "Content-Security-Policy": f"{_POLICY}; form-action {forms_go_to}",
        "Cache-Control": "no-store",
        "Referrer-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
    }
    return HTMLResponse(_TEMPLATES.get_template(f"setup-{name}.html").render(values), status, headers)
