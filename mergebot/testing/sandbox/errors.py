"""Failures, as GitHub words them."""

from typing import Any


class SandboxError(Exception):
    """The sandbox could not start, or its Python API was misused."""


class ApiError(Exception):
    """A request that GitHub would refuse."""

    def __init__(
        self,
        status: int,
        message: str,
        *,
        errors: list[Any] | None = None,
        headers: dict[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.message = message
        self.errors = errors
        self.headers = headers or {}


def not_found(message: str = "Not Found") -> ApiError:
    return ApiError(404, message)


def invalid(resource: str, field: str, code: str = "invalid", message: str | None = None) -> ApiError:
    error = {"resource": resource, "field": field, "code": code} | ({"message": message} if message else {})
    return ApiError(422, "Validation Failed", errors=[error])
