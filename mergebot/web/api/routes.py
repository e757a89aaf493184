"""The API's routes."""

from typing import Annotated

from fastapi import APIRouter, Depends, Header, HTTPException, Path, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict, ValidationError

from mergebot import views
from mergebot.github.users import Access
from mergebot.planning.orders import HIGHEST_NUMBER, BadOrder, Kind, Order, Source
from mergebot.store import orders
from mergebot.views import OrderJson, PullJson, QueuesJson, ReceiptJson
from mergebot.web.api.access import Calling
from mergebot.web.untrusted import LARGEST_BODY, read_body

router = APIRouter()


class RequestJson(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    kind: Kind
    base: str | None = None
    pull_request: int | None = None
    head: str | None = None
    reason: str | None = None
    priority: int | None = None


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
    service = caller.service
    busy = [(row, queue) for row, queue in views.queues(service.database, service.clock()) if row.installed]
    readable = service.users.readable(caller.token, {row.id: row.full_name for row, _ in busy})
    return QueuesJson(queues=[queue for row, queue in busy if row.id in readable])


@router.get("/repos/{owner}/{repo}/queues")
def its_queues(caller: Calling, owner: str, repo: str) -> QueuesJson:
    service, repository = caller.service, caller.repository(owner, repo, Access.READ)
    return QueuesJson(queues=[queue for _, queue in views.queues(service.database, service.clock(), repository.id)])


@router.get("/repos/{owner}/{repo}/pulls/{number}")
def pull(caller: Calling, owner: str, repo: str, number: Annotated[int, Path(ge=1, le=HIGHEST_NUMBER)]) -> PullJson:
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
    service, repository = caller.service, caller.repository(owner, repo, Access.WRITE).id
    row = orders.give(
        service.database, repository, order, by=caller.login, source=Source.API, now=service.clock(), key=key
    )
    service.wake()
    return ReceiptJson(**views.order(service.database, repository, row.id).model_dump())


@router.get("/repos/{owner}/{repo}/orders/{id}")
def given(caller: Calling, owner: str, repo: str, id: Annotated[int, Path(ge=1, lt=2**63)]) -> OrderJson:
    return views.order(caller.service.database, caller.repository(owner, repo, Access.READ).id, id)
