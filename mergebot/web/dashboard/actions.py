"""The buttons. Each records an order, which the queue's writer carries out."""

import re

from starlette.responses import RedirectResponse, Response

from mergebot.planning.orders import BadOrder, Kind, Order, Source
from mergebot.planning.text import one_line
from mergebot.store import orders
from mergebot.store.orders import KeyConflict
from mergebot.store.repositories import NotFound
from mergebot.web.dashboard.returning import way_back
from mergebot.web.dashboard.site import Problem
from mergebot.web.dashboard.visit import RepositoryVisit


def give(visit: RepositoryVisit) -> Response:
    """A form carries a key of its own, so that sending it twice gives one order, and the mark of what it showed."""
    database, key = visit.site.bot.database, visit.form.get("key")
    try:
        order = _order(visit.form)
        by, shown = visit.person.login, one_line(visit.form.get("shown", ""))[:100]
        orders.give(
            database, visit.repository.id, order, by=by, source=Source.DASHBOARD, now=visit.now, key=key, shown=shown
        )
    except (BadOrder, NotFound) as error:
        raise Problem(422, "That cannot be done", f"Nothing was done: {error}.") from None
    except KeyConflict:
        raise Problem(409, "That form was sent before", "Load the page again, and repeat it.") from None
    visit.site.wake()
    return RedirectResponse(way_back(visit.request, visit.form), 303)


def _order(form: dict[str, str]) -> Order:
    if form.get("kind") not in list(Kind):
        raise BadOrder(f"an order is one of {', '.join(Kind)}")
    priority = _whole(form, "priority")
    return Order(
        Kind(form["kind"]),
        base=form.get("base"),
        number=_whole(form, "number"),
        head=form.get("head", ""),
        reason=form.get("reason", ""),
        priority=1 if priority is None else priority,
    )


def _whole(form: dict[str, str], name: str) -> int | None:
    if name in form and not re.fullmatch("[0-9]{1,10}", form[name]):
        raise BadOrder(f"the {name} must be a whole number")
    return int(form[name]) if name in form else None
