"""People's orders. Anyone records one, and the queue's writer carries it out: see `mergebot.engine.orders`.

    give(database, repository_id, Order(Kind.PAUSE, base="main", reason="Deploying"), by="ada",
         source=Source.DASHBOARD, now=clock(), key=nonce_of_the_form)

The caller checks write access first, and wakes the runtime afterwards.
"""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import astuple, dataclass

from sqlalchemy import Engine, bindparam
from sqlalchemy.exc import IntegrityError
from sqlmodel import Session, col, select

from mergebot.planning.orders import BadOrder, Kind, Order, Source
from mergebot.store.journal import Journal
from mergebot.store.repositories import NotFound, latest_entry, never_labelled
from mergebot.store.tables import EffectRow, HintRow, OrderRow, OrderState, QueueRow, RepositoryRow, Topic

KEYS_LAST = 24 * 60 * 60.0
"""Time for which the idempotency key of an order is remembered. After that, the same key gives a new order."""
VOUCHED_FOR = (Source.DASHBOARD, Source.API, Source.OPERATOR)  # they have shown their access before it is stored
LONGEST_KEY = 255
_TO_DO = col(OrderRow.state).in_([OrderState.PENDING, OrderState.UNDER_WAY]) | col(OrderRow.owes_answer)
_UNFINISHED = select(OrderRow).filter_by(queue=bindparam("queue")).where(_TO_DO).order_by(col(OrderRow.id))


class KeyConflict(Exception):
    """The same caller has used this key for another request."""


def give(
    database: Engine,
    repository: int,
    order: Order,
    *,
    by: str,
    source: Source,
    now: float,
    key: str | None = None,
    shown: str = "",
) -> OrderRow:
    """Store an order and hint its queue. With a `key` that `by` has used before, returns that order instead.

    With `shown`, the mark of a pause or an entry, it is refused if that has changed by the time it is carried out.
    """
    if key is not None and not re.fullmatch(f"[ -~]{{1,{LONGEST_KEY}}}", key):
        raise BadOrder(f"an idempotency key is 1 to {LONGEST_KEY} printable ASCII characters")
    scoped = key and f"{source}/{by.casefold()}/{key}"
    request = hashlib.sha256(repr((repository, *map(str, astuple(order)))).encode()).hexdigest()
    with Session(database, expire_on_commit=False) as session:
        if earlier := _earlier(session, scoped, request):
            return earlier
        row = row_for(order, _queue_for(session, repository, order), by=by, source=source, at=now, key=scoped)
        row.request, row.shown = request, shown
        session.add_all([row, HintRow(queue=row.queue, topic=Topic.ORDER)])
        try:
            session.commit()
        except IntegrityError:  # a twin has just been stored
            session.rollback()
            if earlier := _earlier(session, scoped, request):
                return earlier
            raise
        return row


def row_for(order: Order, queue: QueueRow, *, by: str, source: Source, at: float, key: str | None) -> OrderRow:
    return OrderRow(
        queue=queue.id,
        kind=order.kind,
        number=order.number,
        head=order.head,
        reason=order.reason,
        priority=order.priority if order.kind is Kind.PRIORITY else 0,
        alarm_at=queue.alarm_at,
        actor=by,
        source=source,
        key=key,
        at=at,
    )


def _earlier(session: Session, key: str | None, request: str) -> OrderRow | None:
    earlier = session.exec(select(OrderRow).where(OrderRow.key == key)).first() if key else None
    if earlier and earlier.request != request:
        raise KeyConflict("this idempotency key was used for another request")
    return earlier


def _queue_for(session: Session, repository: int, order: Order) -> QueueRow:
    queues = select(QueueRow).where(QueueRow.repository == repository)
    if order.number is not None and (order.base is None or not order.kind.is_for_the_queue):
        entry = latest_entry(session, repository, order.number)
        queue = entry and session.get_one(QueueRow, entry.queue)
        if not queue or order.base not in (None, queue.base):
            raise never_labelled(order.number)
        return queue
    known = session.get(RepositoryRow, repository)
    base = order.base or (known.default_branch if known else "")
    if found := session.exec(queues.where(QueueRow.base == base)).first():
        return found
    raise NotFound(f"there is no queue for {base}")


@dataclass(frozen=True)
class Pause:
    reason: str
    by: str  # empty if the bot paused itself
    mark: str  # it differs from that of any other pause

    def __str__(self) -> str:
        return f"{self.reason} (by {self.by})" if self.by else self.reason


def pause_of(session: Session, queue: QueueRow) -> Pause | None:
    """Why the queue is paused, counting orders that are acknowledged and not yet carried out."""
    pending = select(OrderRow).filter_by(queue=queue.id, state=OrderState.PENDING)
    trusted = pending.where(col(OrderRow.source).in_(VOUCHED_FOR)).order_by(col(OrderRow.id))
    return _pause_after(queue, session.exec(trusted).all())


def _pause_after(queue: QueueRow, orders: Sequence[OrderRow]) -> Pause | None:
    after = QueueRow(**queue.model_dump(include={"alarm", "alarm_at", "paused_by", "paused_for", "pause_order"}))
    for order in orders:
        if meets_another_pause(order, after):
            continue
        if order.kind == Kind.PAUSE:
            after.paused_by, after.paused_for, after.pause_order = order.actor, order.reason, order.id
        elif order.kind == Kind.RESUME:
            after.paused_by, after.alarm = "", "" if after.alarm_at == order.alarm_at else after.alarm
    if after.alarm:
        return Pause(after.alarm, "", after.pause_mark)
    return Pause(after.paused_for, after.paused_by, after.pause_mark) if after.paused_by else None


def meets_another_pause(order: OrderRow, queue: QueueRow) -> bool:
    """Whether it would lift or replace a pause that its giver was not shown."""
    undoes = queue.paused_by or (queue.alarm and order.kind == Kind.RESUME)
    return order.kind in (Kind.PAUSE, Kind.RESUME) and bool(undoes) and order.shown not in ("", queue.pause_mark)


def unfinished(journal: Journal) -> list[OrderRow]:
    """Oldest first."""
    return journal.all(_UNFINISHED, queue=journal.queue.id)


def done_after(journal: Journal, at: float) -> list[OrderRow]:
    done = select(OrderRow).filter_by(queue=journal.queue.id, state=OrderState.DONE)
    return journal.all(done.where(OrderRow.at > at))


def answered_since(journal: Journal, at: float) -> list[int | None]:
    """The pull request of each answer."""
    lately = select(col(EffectRow.number)).where(EffectRow.queue == journal.queue.id, EffectRow.sent_at > at)
    return journal.all(lately.where(col(EffectRow.key).startswith("answer/")))
