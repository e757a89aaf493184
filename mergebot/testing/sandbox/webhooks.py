"""Signs and delivers the App's webhooks."""

import hashlib
import hmac
import json
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import httpx

from mergebot.testing.sandbox.errors import SandboxError

_TIMEOUT_SECONDS = 10  # [docs]


class WebhookFault(StrEnum):
    LOST = "lost"
    REPEATED = "repeated"
    REORDERED = "reordered"  # it overtakes those that are waiting


@dataclass(frozen=True)
class Delivery:
    guid: str
    event: str
    headers: dict[str, str]
    body: bytes


@dataclass(frozen=True)
class Attempt:
    """One try at sending a delivery; `status_code` is 0 if nothing answered."""

    id: int
    delivery: Delivery
    url: str
    status_code: int
    redelivery: bool
    at: float
    duration: float

    @property
    def guid(self) -> str:
        return self.delivery.guid

    @property
    def event(self) -> str:
        return self.delivery.event


class Webhooks:
    """Deliveries wait here while held or without a URL. A failure is never retried [docs]."""

    def __init__(self, url: str | None, secret: str, app_id: int, clock: Callable[[], float]) -> None:
        self.secret = secret
        self.sent: list[Attempt] = []
        self.choose_fault: Callable[[], WebhookFault | None] = lambda: None
        self._url = url
        self._app_id = app_id
        self._clock = clock
        self._known: dict[str, Delivery] = {}
        self._pending: deque[tuple[Delivery, bool]] = deque()
        self._held = False
        self._stopped = False
        self._changed = threading.Condition()

    @property
    def url(self) -> str | None:
        return self._url

    @url.setter
    def url(self, url: str | None) -> None:
        with self._changed:
            self._url = url
            self._changed.notify()

    def hold(self) -> None:
        with self._changed:
            self._held = True

    def release(self) -> None:
        with self._changed:
            self._held = False
            self._changed.notify()

    def take(self) -> list[Delivery]:
        """Hand over the pending deliveries, which will then not be sent."""
        with self._changed:
            taken = [delivery for delivery, _ in self._pending]
            self._pending.clear()
            return taken

    def redeliver(self, guid: str) -> None:
        """Queue a delivery again, under the same GUID [docs]."""
        if guid not in self._known:
            raise SandboxError(f"There is no delivery {guid}.")
        self._queue(self._known[guid], redelivery=True)

    def emit(self, event: str, payload: dict[str, Any]) -> None:
        guid, body = str(uuid.uuid4()), json.dumps(payload, separators=(",", ":")).encode()
        headers = {
            "Content-Type": "application/json",
            "User-Agent": "GitHub-Hookshot/sandbox",
            "X-GitHub-Delivery": guid,
            "X-GitHub-Event": event,
            "X-GitHub-Hook-ID": "1",
            "X-GitHub-Hook-Installation-Target-ID": str(self._app_id),
            "X-GitHub-Hook-Installation-Target-Type": "integration",
            "X-Hub-Signature-256": "sha256=" + hmac.new(self.secret.encode(), body, hashlib.sha256).hexdigest(),
        }
        delivery = self._known[guid] = Delivery(guid, event, headers, body)
        fault = self.choose_fault()
        for _ in range({WebhookFault.LOST: 0, WebhookFault.REPEATED: 2}.get(fault, 1) if fault else 1):
            self._queue(delivery, redelivery=False, first=fault is WebhookFault.REORDERED)

    def start(self) -> None:
        threading.Thread(target=self._send_forever, name="sandbox-webhooks", daemon=True).start()

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify()

    def _queue(self, delivery: Delivery, *, redelivery: bool, first: bool = False) -> None:
        with self._changed:
            self._pending.insert(0 if first else len(self._pending), (delivery, redelivery))
            self._changed.notify()

    def _next(self) -> tuple[str, Delivery, bool] | None:
        with self._changed:
            while not self._stopped:
                if self._pending and self._url and not self._held:
                    return self._url, *self._pending.popleft()
                self._changed.wait()
        return None

    def _send_forever(self) -> None:
        if (due := self._next()) is None:  # a client is slow to build, and many tests never need one
            return
        limits = httpx.Limits(max_keepalive_connections=0)
        with httpx.Client(timeout=_TIMEOUT_SECONDS, trust_env=False, limits=limits) as client:
            while due:
                self._send(client, *due)
                due = self._next()

    def _send(self, client: httpx.Client, url: str, delivery: Delivery, redelivery: bool) -> None:
        started = time.monotonic()
        try:
            status = client.post(url, content=delivery.body, headers=delivery.headers).status_code
        except (httpx.HTTPError, httpx.InvalidURL):
            status = 0
        duration = round(time.monotonic() - started, 2)
        self.sent.append(Attempt(len(self.sent) + 1, delivery, url, status, redelivery, self._clock(), duration))
