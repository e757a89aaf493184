"""The set-up pages, which hand the port over to the bot when they are done."""

import json
import logging
import os
import secrets
import tempfile
import threading
from collections.abc import Callable, Mapping
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from jinja2 import Environment, FileSystemLoader
from starlette.types import ASGIApp, Receive, Scope, Send

from mergebot.github import GitHubError
from mergebot.github.web_flows import NewApp, convert_manifest
from mergebot.settings import SAVED_APP, SavedApp, SettingsError, SiteSettings, origin
from mergebot.store import StoreError
from mergebot.web.setup.manifest import Choices, manifest, needs, read_choices
from mergebot.web.untrusted import is_secret, read_form

log = logging.getLogger(__name__)

_LARGEST_FORM = 4096
_COOKIE = "mergebot_setup"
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
        _check_writable(site.data_dir)
        self._site, self._start = site, start
        self._token, self._session, self._csrf = (secrets.token_urlsafe(32) for _ in range(3))
        self._asked: dict[str, Choices] = {}  # by `state`
        self._created: dict[str, NewApp] = {}  # by `state`; kept so that a failure to save loses nothing
        self._finishing, self._saved = threading.Lock(), False
        self._app: ASGIApp = self._routes()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)

    def link(self, address: str) -> str:
        return f"{address}/setup?token={self._token}"

    def _routes(self) -> FastAPI:
        app = FastAPI(openapi_url=None)
        _add_stylesheets(app)
        app.add_route("/setup", self._open, methods=["GET"])
        app.add_route("/setup", self._submit, methods=["POST"])
        app.add_route("/setup/callback", self._finish, methods=["GET"])
        app.add_route("/", lambda _: RedirectResponse("/setup", 303))
        app.add_route("/healthz", lambda _: JSONResponse({"status": "ok"}))
        for path, method in (("/readyz", "GET"), ("/webhook", "POST")):
            app.add_route(path, lambda _: JSONResponse({"status": "waiting for set-up"}, 503), methods=[method])
        return app

    def _admitted(self, request: Request) -> bool:
        return is_secret(request.cookies.get(_COOKIE, ""), self._session)

    async def _open(self, request: Request) -> Response:
        if self._admitted(request):
            return _form_page(self._site, self._csrf, {})
        if request.method != "GET" or not is_secret(request.query_params.get("token", ""), self._token):
            return _problem_page(403, _NO_LINK)
        self._token = ""
        response = RedirectResponse("/setup", 303, {"Cache-Control": "no-store"})
        secure = request.url.scheme == "https"
        response.set_cookie(_COOKIE, self._session, path="/setup", secure=secure, httponly=True, samesite="lax")
        return response

    async def _submit(self, request: Request) -> Response:
        if not self._admitted(request):
            return _problem_page(403, _NO_LINK)
        if (form := await read_form(request, _LARGEST_FORM)) is None:
            return _problem_page(413, "The form is too long.")
        if not is_secret(form.get("csrf", ""), self._csrf):
            return _problem_page(403, "That form did not come from this set-up.")
        try:
            choices = read_choices(form, self._site)
            here = origin(request.headers.get("origin") or str(request.base_url))
        except ValueError as error:
            return _form_page(self._site, self._csrf, form, str(error))
        state = secrets.token_urlsafe(32)
        self._asked[state] = choices
        return _confirmation_page(choices, state, json.dumps(manifest(choices, here)))

    async def _finish(self, request: Request) -> Response:
        state, code = request.query_params.get("state", ""), request.query_params.get("code", "")
        if not self._admitted(request):
            return _problem_page(403, _NO_LINK)
        if state not in self._asked or not code:
            return _problem_page(400, "This answer from GitHub does not belong to this set-up.")
        try:
            app = await run_in_threadpool(self._adopt, state, code)
        except GitHubError as error:
            return _problem_page(502, f"GitHub did not hand over the App: {error}. Reload, or start again.")
        except (OSError, SettingsError, StoreError) as error:
            return _problem_page(500, f"The App exists, but the bot cannot start: {error}. Mend that, and reload.")
        return _created_page(app, self._site.data_dir.resolve())

    def _adopt(self, state: str, code: str) -> NewApp:
        with self._finishing:
            choices = self._asked[state]
            if state not in self._created:
                self._created[state] = convert_manifest(choices.api_url, code)
            app = self._created[state]
            if not self._saved:
                _save(self._site.data_dir, app, choices)
                self._saved, self._asked = True, {state: choices}
            if self._session:
                self._app, self._session = self._start(), ""
                log.info("the App is ready. Install it at %s/installations/new", app.html_url)
            return app


# The pages of set-up. They need no script.


def _add_stylesheets(app: FastAPI) -> None:
    app.mount("/static", StaticFiles(directory=_HERE.parent / "static"))


def _form_page(site: SiteSettings, csrf: str, answers: Mapping[str, str], error: str = "") -> HTMLResponse:
    server = site.github_url if "github_api_url" in site.model_fields_set else ""
    given = {"server": server, "public_url": site.public_url}
    return _page("form", 400 if error else 200, csrf=csrf, answers=answers, given=given, error=error)


def _confirmation_page(choices: Choices, state: str, manifest: str) -> HTMLResponse:
    """Its form may go anywhere: browsers hold redirects to `form-action` too, and GitHub may send one to sign in."""
    return _page("confirm", 200, "*", choices=choices, state=state, manifest=manifest, needs=needs())


def _created_page(app: NewApp, folder: Path) -> HTMLResponse:
    return _page("created", 200, owner=app.owner, install_url=f"{app.html_url}/installations/new", folder=folder)


def _problem_page(status: int, text: str) -> HTMLResponse:
    return _page("problem", status, text=text)


def _page(name: str, status: int, forms_go_to: str = "'self'", **values: object) -> HTMLResponse:
    headers = {
        "Content-Security-Policy": f"{_POLICY}; form-action {forms_go_to}",
        "Cache-Control": "no-store",
        "Referrer-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
    }
    return HTMLResponse(_TEMPLATES.get_template(f"setup-{name}.html").render(values), status, headers)


def _check_writable(folder: Path) -> None:
    """GitHub hands out the credentials only once, so this is found out before it is asked."""
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise SettingsError(f"MERGEBOT_DATA_DIR: {error}") from None


def _save(folder: Path, app: NewApp, choices: Choices) -> None:
    """The key goes first, so whoever finds the settings finds the key that they name."""
    if (folder / SAVED_APP).exists():
        raise FileExistsError(f"{folder / SAVED_APP} holds another App already")
    saved = SavedApp(
        format=1,
        app_id=app.id,
        private_key_file=f"github-app-{app.id}.pem",
        # An App with no webhook has no secret. One that nobody knows keeps the route shut.
        webhook_secret=app.webhook_secret.get_secret_value() if app.webhook_secret else secrets.token_hex(32),
        client_id=app.client_id,
        client_secret=app.client_secret.get_secret_value(),
        github_api_url=choices.api_url,
        public_url=choices.public_url,
        allowed_accounts=[app.owner],
    )
    _write(folder / saved.private_key_file, app.pem.get_secret_value())
    _write(folder / SAVED_APP, saved.model_dump_json(indent=2) + "\n")


def _write(path: Path, text: str) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent) as private:
        draft = Path(private, path.name)
        draft.touch(mode=0o600)
        with draft.open("w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
