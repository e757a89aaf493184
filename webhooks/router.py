"""`POST /webhook`.

- 202: the delivery is stored.
- 200: a delivery with this id was stored before.
- 400: the request is malformed.
- 401: the signature is missing or wrong.
- 413: the body is too large.
- 415: the body is neither JSON nor a form.
- 503: the delivery could not be stored.
"""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass

from fastapi import HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from webhooks.inbox import Inbox
from webhooks.relay import Relay
from webhooks.request import JSON, read_body, read_header, read_signature, unwrap

log = logging.getLogger(__name__)

# A body this small is hashed and parsed in about the time it takes to hand it to a thread.
INLINE_BYTES = 64 * 2**10

REST_PER_RING = 0.005
LONGEST_REST = 0.2


def ingress(inbox: Inbox, *, verify: Callable[[bytes, str], bool], wake: Callable[[], object]) -> Route:
    """Build the webhook route. It words its own refusals, so it needs no middleware around it.

    `verify` is given the raw body and a well-formed X-Hub-Signature-256 value. `wake` is called on a worker
    thread once a new delivery is durable, so it may block or fail without the sender noticing. One call may stand
    for many deliveries, and in a flood it comes up to `LONGEST_REST` seconds late.
    """
    return Route("/webhook", _Endpoint(inbox, verify, _Bell(wake), Relay()), methods=["POST"])


@dataclass(frozen=True)
class _Endpoint:
    inbox: Inbox
    verify: Callable[[bytes, str], bool]
    bell: "_Bell"
    relay: Relay

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await self._accept(Request(scope, receive))
        except HTTPException as refusal:
            response = JSONResponse({"detail": refusal.detail}, refusal.status_code)
        await response(scope, receive, send)

    async def _accept(self, request: Request) -> Response:
        body = await read_body(request)
        signed = (body, read_signature(request), request.headers.get("Content-Type", ""))
        document = await run_in_threadpool(self._open, *signed) if len(body) > INLINE_BYTES else self._open(*signed)
        guid = read_header(request, "X-GitHub-Delivery")
        event = read_header(request, "X-GitHub-Event")
        if not await self._store(guid, event, document):
            return Response(b'{"status":"duplicate"}', 200, media_type=JSON)
        self.bell.ring()
        return Response(b'{"status":"accepted"}', 202, media_type=JSON)

    def _open(self, body: bytes, signature: str, content_type: str) -> bytes:
        if not self.verify(body, signature):
            raise HTTPException(401, "The signature does not match. Check the webhook secret.")
        return unwrap(body, content_type)

    async def _store(self, guid: str, event: str, document: bytes) -> bool:
        try:
            return await self.relay.result(self.inbox.store(guid, event, document))
        except Exception as error:
            # The driver's own error: SQLAlchemy's wrapper would put payloads in the log.
            log.error("Could not store delivery %s: %s", guid, error.__cause__ or error, extra={"delivery": guid})
            raise HTTPException(503, "The database failed, so the delivery may not be stored. Redeliver it.") from None


class _Bell:
    """Calls `wake` after every ring, but one call at a time: all who ring during a call share the next.

    Whoever is woken competes with the ingress for the database, at much the same cost for one delivery as for a
    hundred. So each call is followed by a rest, in proportion to the rings that it stood for. Rests stay negligible
    until rings come faster than one per `REST_PER_RING`, and then each is longer than the last.
    """

    def __init__(self, wake: Callable[[], object]) -> None:
        self._wake = wake
        self._rings = 0
        self._answering: asyncio.Task[None] | None = None

    def ring(self) -> None:
        self._rings += 1
        if self._answering is None or self._answering.done():
            self._answering = asyncio.create_task(self._answer())

    async def _answer(self) -> None:
        while self._rings:
            rings, self._rings = self._rings, 0
            try:
                await run_in_threadpool(self._wake)
            except Exception:
                log.exception("Could not announce a delivery; it stays in the inbox")
            await asyncio.sleep(min(rings * REST_PER_RING, LONGEST_REST))
