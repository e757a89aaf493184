"""The API with no socket: a request goes straight to the sandbox, and its answer or its hang-up straight back."""

import json as json_module
import time
from collections.abc import Mapping
from functools import lru_cache
from types import SimpleNamespace
from urllib.parse import parse_qsl, unquote, urlsplit

import httpx
import jwt
from githubkit import AppAuthStrategy
from githubkit.exception import RequestError

from mergebot.testing.sandbox import Incoming, Reply, Sandbox


def ask(sandbox: Sandbox, method: str, url: str, headers: Mapping[str, str], body: bytes = b"") -> Reply:
    parts = urlsplit(url)
    lowered = {name.lower(): value for name, value in headers.items()}
    return sandbox.handle(Incoming(method, unquote(parts.path), dict(parse_qsl(parts.query)), lowered, body))


class DirectClient:
    """As much of githubkit's client as `Http` uses."""

    def __init__(self, sandbox: Sandbox, api_url: str, auth: AppAuthStrategy | None = None) -> None:
        self._sandbox, self._auth = sandbox, auth
        self.config = SimpleNamespace(base_url=api_url)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        pass

    def request(self, method: str, url: str, *, json: object, headers: dict[str, str]) -> SimpleNamespace:
        if self._auth:
            signed = _signed(str(self._auth.app_id), self._auth.private_key, int(time.time() // 60))
            headers = headers | {"Authorization": f"Bearer {signed}"}
        body = b"" if json is None else json_module.dumps(json).encode()
        answer = ask(self._sandbox, method, url, headers, body)
        if not answer.status:
            raise RequestError(httpx.RemoteProtocolError("Server disconnected without sending a response."))
        return SimpleNamespace(raw_response=httpx.Response(answer.status, headers=answer.headers, content=answer.body))


@lru_cache(1)
def _signed(app: str, key: str, minute: int) -> str:
    """With githubkit's margins, to the minute."""
    return jwt.encode({"iss": app, "iat": 60 * (minute - 1), "exp": 60 * (minute + 9)}, key, "RS256")
