"""`POST /webhook`."""

import asyncio
import logging
from collections.abc import Callable

from fastapi import APIRouter, BackgroundTasks, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse

from webhooks.inbox import Inbox
from webhooks.request import read_body, read_header, read_signature, unwrap

log = logging.getLogger(__name__)

# A body this small is hashed and parsed in about the time it takes to hand it to a thread.
INLINE_BYTES = 64 * 2**10


def ingress(inbox: Inbox, *, verify: Callable[[bytes, str], bool], wake: Callable[[], object]) -> APIRouter:
    """Build the webhook route.

    `verify` is given the raw body and a well-formed X-Hub-Signature-256 value. `wake` is called on a worker
    thread once a new delivery is durable and answered, so it may block or fail without the sender noticing.
    """
    router = APIRouter()

    def authenticate(body: bytes, signature: str, content_type: str) -> bytes:
        if not verify(body, signature):
            raise HTTPException(401, "The signature does not match. Check the webhook secret.")
        return unwrap(body, content_type)

    def try_to_wake() -> None:
        try:
            wake()
        except Exception:
            log.exception("Could not announce a delivery; it stays in the inbox")

    @router.post("/webhook", status_code=202)
    async def receive(request: Request, afterwards: BackgroundTasks) -> JSONResponse:
        """Accept a delivery from GitHub: 202 if it is new, 200 if it is a duplicate."""
        body = await read_body(request)
        signed = (body, read_signature(request), request.headers.get("Content-Type", ""))
        document = await run_in_threadpool(authenticate, *signed) if len(body) > INLINE_BYTES else authenticate(*signed)
        guid = read_header(request, "X-GitHub-Delivery")
        event = read_header(request, "X-GitHub-Event")
        if not await _store(inbox, guid, event, document):
            return JSONResponse({"status": "duplicate"}, 200)
        afterwards.add_task(try_to_wake)
        return JSONResponse({"status": "accepted"}, 202)

    return router


async def _store(inbox: Inbox, guid: str, event: str, document: bytes) -> bool:
    try:
        return await asyncio.wrap_future(inbox.store(guid, event, document))
    except Exception as error:
        # The driver's own error: SQLAlchemy's wrapper would put payloads in the log.
        log.error("Could not store delivery %s: %s", guid, error.__cause__ or error)
        raise HTTPException(503, "The database failed, so the delivery may not be stored. Redeliver it.") from None
