"""The way back to where someone was, past a sign-in or a page that went wrong. It never leaves the dashboard."""

import re
from collections.abc import Mapping
from urllib.parse import urlencode

from starlette.requests import Request

_OUR_PAGE = re.compile(r"/(r/[\w./-]{1,300})?(\?[\w.~%=&+/:-]{0,900})?", re.ASCII)


def ours(address: str) -> str:
    return address if _OUR_PAGE.fullmatch(address) and ".." not in address.partition("?")[0].split("/") else "/"


def can_reload(request: Request) -> bool:
    return request.method != "POST" and not request.url.path.startswith("/auth/")


def way_back(request: Request, form: Mapping[str, str]) -> str:
    """The page that was asked for, that an order was given on, or that a sign-in is for."""
    path, query = request.url.path, request.url.query
    if path == "/auth/callback":
        return _unpacked(request.query_params.get("state", "").rpartition(".")[2])
    if path.endswith("/orders"):
        home = path.removesuffix("/orders")
        if "number" in form:
            return ours(f"{home}/pull/{form['number']}")
        return ours(f"{home}?{urlencode({'base': form['base']})}" if "base" in form else home)
    return ours(f"{path}?{query}" if query else path)


def packed(address: str) -> str:
    """As the last part of a sign-in's `state`."""
    return ours(address).encode().hex()


def _unpacked(part: str) -> str:
    try:
        return ours(bytes.fromhex(part).decode())
    except ValueError:
        return "/"
