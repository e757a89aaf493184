"""The API's routes."""

from typing import Annotated

from fastapi import APIRouter, Depends, Header, HTTPException, Path, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from mergebot import views
from mergebot.github.users import Access
from mergebot.planning.orders import HIGHEST_NUMBER, HIGHEST_PRIORITY, LONGEST_REASON, BadOrder, Kind, Order, Source
from mergebot.store import orders
from mergebot.views import OrderJson, PullJson, QueuesJson, ReceiptJson
from mergebot.web.api.access import Calling
from mergebot.web.untrusted import LARGEST_BODY, read_body

router = APIRouter()


class RequestJson(BaseModel):
    """An order to give. A field that may be null may be left out, and an unknown one is refused."""

    model_config = ConfigDict(extra="forbid", strict=True)

    kind: Kind  # what to do
    base: str | None = None  # the queue's branch. By default it is the pull request's, or else the default branch
    pull_request: int | None = None  # its number. `pause` and `resume` take none, and the others need one
    head: str | None = None  # a whole commit id. The order is refused if the label is for another
    reason: str | None = Field(None, description=f"Why, in up to {LONGEST_REASON} characters. `pause` needs one.")
    priority: int | None = Field(
        None, description=f"For `priority`: a level from 0 to {HIGHEST_PRIORITY}, by default 1."
    )


async def _order(request: Request) -> Order:
    if (body := await read_body(request)) is None:
        raise HTTPException(413, f"a request has at most {LARGEST_BODY} bytes")
    try:
        asked = RequestJson.model_validate_json(body)
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None
    if asked.priority is not None and asked.kind is not Kind.PRIORITY:
        raise BadOrder(f"{asked.kind} takes no priority")
    if asked.kind.is_for_the_queue and (asked.pull_request is not None or asked.head):
        raise BadOrder(f"{asked.kind} is for a whole queue, so it takes no pull request or head")
    priority = 1 if asked.priority is None else asked.priority
    return Order(asked.kind, asked.base, asked.pull_request, asked.head or "", asked.reason or "", priority)


@router.get("/queues")
def every_queue(caller: Calling) -> QueuesJson:
    """The queues that you can read, and that are paused or not empty."""
    service = caller.service
    busy = [(row, queue) for row, queue in views.queues(service.database, service.clock()) if row.installed]
    readable = service.users.readable(caller.token, {row.id: row.full_name for row, _ in busy})
    return QueuesJson(queues=[queue for row, queue in busy if row.id in readable])


@router.get("/repos/{owner}/{repo}/queues")
def its_queues(caller: Calling, owner: str, repo: str) -> QueuesJson:
    """All of the repository's queues."""
    service, repository = caller.service, caller.repository(owner, repo, Access.READ)
    return QueuesJson(queues=[queue for _, queue in views.queues(service.database, service.clock(), repository.id)])


@router.get("/repos/{owner}/{repo}/pulls/{number}")
def pull(caller: Calling, owner: str, repo: str, number: Annotated[int, Path(ge=1, le=HIGHEST_NUMBER)]) -> PullJson:
    """Where a pull request stands. It must have been labelled."""
    repository = caller.repository(owner, repo, Access.READ)
    return views.pull(caller.service.database, repository, number, caller.service.clock())


@router.post("/repos/{owner}/{repo}/orders", status_code=202)
def give(
    caller: Calling,
    owner: str,
    repo: str,
    order: Annotated[Order, Depends(_order)],
    key: Annotated[str | None, Header(alias="Idempotency-Key")] = None,
) -> ReceiptJson:
    """Takes a `Request`, and answers once that order is stored."""
    service, repository = caller.service, caller.repository(owner, repo, Access.WRITE).id
    row = orders.give(
        service.database, repository, order, by=caller.login, source=Source.API, now=service.clock(), key=key
    )
    service.wake()
    return ReceiptJson(**views.order(service.database, repository, row.id).model_dump())


@router.get("/repos/{owner}/{repo}/orders/{id}")
def given(caller: Calling, owner: str, repo: str, id: Annotated[int, Path(ge=1, lt=2**63)]) -> OrderJson:
    """An order, and what came of it."""
    return views.order(caller.service.database, caller.repository(owner, repo, Access.READ).id, id)
