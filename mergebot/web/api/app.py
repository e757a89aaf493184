"""The API as an application of its own, so that every failure under its prefix is JSON of one shape."""

from collections.abc import Callable, Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from sqlalchemy.exc import OperationalError
from starlette.exceptions import HTTPException

from mergebot.engine import Bot
from mergebot.github import GitHubError
from mergebot.github.users import BadToken, Users
from mergebot.planning.orders import BadOrder
from mergebot.store.orders import KeyConflict
from mergebot.store.repositories import NotFound
from mergebot.web.api.access import Forbidden, Service
from mergebot.web.api.routes import router

PREFIX = "/api/v1"

# The first that fits. With no text of its own, the exception's is shown.
FAILURES: dict[type[Exception], tuple[int, str, str]] = {
    BadToken: (401, "bad_token", ""),
    Forbidden: (403, "forbidden", ""),
    NotFound: (404, "not_found", ""),
    KeyConflict: (409, "key_conflict", ""),
    BadOrder: (422, "invalid", ""),
    GitHubError: (503, "unavailable", "GitHub cannot say who you are just now"),
    OperationalError: (503, "unavailable", "the database cannot be reached just now"),
}
CODES = {404: "not_found", 405: "wrong_method", 413: "too_large"}


class ErrorJson(BaseModel):
    error: str  # a fixed word for the cause, such as `not_found`
    message: str  # the cause, for people


def create_api(bot: Bot, wake: Callable[[], None]) -> FastAPI:
    api = FastAPI(title="mergebot", openapi_url=None, redirect_slashes=False)
    api.state.service = Service(bot.database, Users(bot.settings.github_api_url, bot.clock), bot.clock, wake)
    api.include_router(router)
    for kind in (*FAILURES, HTTPException, RequestValidationError):
        api.add_exception_handler(kind, _explain)
    return api


def _explain(_request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException):
        return _failure(error.status_code, CODES.get(error.status_code, "invalid"), error.detail, error.headers or {})
    if isinstance(error, RequestValidationError):
        problems = (f"{str((one['loc'] or ['body'])[-1])[:50]}: {one['msg']}" for one in error.errors()[:5])
        return _failure(422, "invalid", "; ".join(problems), {})
    status, code, text = next(failure for kind, failure in FAILURES.items() if isinstance(error, kind))
    challenge = {"WWW-Authenticate": "Bearer"} if status == HTTPStatus.UNAUTHORIZED else {}
    return _failure(status, code, text or str(error), challenge)


def _failure(status: int, code: str, message: str, headers: Mapping[str, str]) -> JSONResponse:
    body = ErrorJson(error=code, message=message.encode(errors="replace").decode())
    return JSONResponse(body.model_dump(), status, {**headers, "Cache-Control": "no-store"})
