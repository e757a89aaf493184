"""Where the commands that control a queue are served: by a running bot's API, or by the local database."""

import getpass
import os
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Protocol

import click
import httpx

from mergebot.cli.database import database
from mergebot.cli.errors import BadInput, reported
from mergebot.loopback import is_loopback
from mergebot.planning.orders import BadOrder, Kind, Order, Source
from mergebot.planning.text import one_line

if TYPE_CHECKING:
    from sqlalchemy import Engine

    from mergebot.store.tables import RepositoryRow

Json = dict[str, Any]

_PAUSES = (0.0, 0.5, 2.0)  # before each try


class Backend(Protocol):
    def queues(self, repository: str | None) -> Json: ...
    def pull(self, repository: str, number: int) -> Json: ...
    def give(self, repository: str, order: Order) -> int: ...
    def order(self, repository: str, order_id: int) -> Json: ...


@contextmanager
def backend_at(url: str | None) -> Iterator[Backend]:
    if url:
        with reported(BadOrder), _client(url) as client:
            yield _Remote(client)
    else:
        with reported(BadOrder), database() as store:
            yield _Local(store)


def _client(written: str) -> httpx.Client:
    try:
        url = httpx.URL(written)
    except (httpx.InvalidURL, ValueError):
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query or url.fragment:
        raise BadInput("the bot's URL must be https://HOST[:PORT][/PATH], with no user or password")
    if url.scheme == "http" and not is_loopback(url.host):
        raise BadInput("your token is not sent over plain http, except to this machine; use https")
    token = (os.environ.get("GH_TOKEN") or os.environ.get("GITHUB_TOKEN") or "").strip()
    if not re.fullmatch("[!-~]+", token):
        raise BadInput("put a GitHub token in GH_TOKEN or GITHUB_TOKEN, as in `export GH_TOKEN=$(gh auth token)`")
    return httpx.Client(
        base_url=f"{str(url).rstrip('/')}/api/v1",
        headers={"Authorization": f"Bearer {token}"},
        timeout=30,
        trust_env=url.scheme == "https",  # a proxy could read plain http
    )


class _Remote:
    def __init__(self, client: httpx.Client) -> None:
        self._client = client

    def queues(self, repository: str | None) -> Json:
        return self._ask(f"{_path(repository)}/queues" if repository else "/queues")

    def pull(self, repository: str, number: int) -> Json:
        return self._ask(f"{_path(repository)}/pulls/{number}")

    def give(self, repository: str, order: Order) -> int:
        body = {"kind": order.kind, "base": order.base, "pull_request": order.number, "reason": order.reason}
        body |= {"head": order.head, "priority": order.priority if order.kind is Kind.PRIORITY else None}
        return int(self._ask(f"{_path(repository)}/orders", body)["id"])

    def order(self, repository: str, order_id: int) -> Json:
        return self._ask(f"{_path(repository)}/orders/{order_id}")

    def _ask(self, path: str, body: Json | None = None) -> Json:
        """The key makes it safe to send an order again."""
        method, headers = ("POST", {"Idempotency-Key": str(uuid.uuid4())}) if body else ("GET", {})
        for pause in _PAUSES:
            time.sleep(pause)
            try:
                response = self._client.request(method, path, json=body, headers=headers)
            except httpx.HTTPError as error:
                problem = f"the bot does not answer: {error or type(error).__name__}"
                continue
            answer = _json_in(response)
            if response.is_success and answer:
                return answer
            problem = one_line(str(answer.get("message", f"the answer, {response.status_code}, is not from mergebot")))
            if not response.is_server_error:
                raise BadInput(problem)
        raise click.ClickException(problem + (". The order may have been taken all the same." if body else ""))


def _json_in(response: httpx.Response) -> Json:
    try:
        found = response.json()
    except ValueError:
        return {}
    return found if isinstance(found, dict) else {}


def _path(repository: str) -> str:
    if not re.fullmatch(r"[\w-][\w.-]*/(?!\.\.?$)[\w.-]+", repository, re.ASCII):
        raise BadInput("write the repository as OWNER/REPO")
    return f"/repos/{repository}"


class _Local:
    """Whoever has the database is the operator, and GitHub is not asked."""

    def __init__(self, store: "Engine") -> None:
        from mergebot import views
        from mergebot.store import orders

        self._store, self._views, self._orders = store, views, orders

    def queues(self, repository: str | None) -> Json:
        found = self._views.queues(self._store, time.time(), self._named(repository).id if repository else None)
        return {"queues": [queue.model_dump(mode="json") for _, queue in found]}

    def pull(self, repository: str, number: int) -> Json:
        return self._views.pull(self._store, self._named(repository), number, time.time()).model_dump(mode="json")

    def give(self, repository: str, order: Order) -> int:
        known = self._named(repository).id
        return self._orders.give(
            self._store, known, order, by=getpass.getuser(), source=Source.OPERATOR, now=time.time()
        ).id

    def order(self, repository: str, order_id: int) -> Json:
        return self._views.order(self._store, self._named(repository).id, order_id).model_dump(mode="json")

    def _named(self, repository: str) -> "RepositoryRow":
        if found := self._views.repository_named(self._store, one_line(repository)):
            return found
        raise BadInput(f"no repository named {one_line(repository)} is known here")
