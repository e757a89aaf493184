"""Reading what a request brings, without trusting it."""

import hmac
from urllib.parse import parse_qsl

from starlette.requests import Request

LARGEST_BODY = 16 * 1024
"""Size of a form, or of a request to the API. A larger one is refused."""


async def read_body(request: Request, largest: int = LARGEST_BODY) -> bytes | None:
    """None if it is too large."""
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > largest:
            return None
    return body


async def read_form(request: Request, largest: int = LARGEST_BODY) -> dict[str, str] | None:
    body = await read_body(request, largest)
    return None if body is None else dict(parse_qsl(body.decode(errors="replace")))


def is_secret(given: str, secret: str) -> bool:
    """Compares in constant time. Nothing matches an empty secret."""
    return bool(secret) and hmac.compare_digest(given.encode(), secret.encode())
