"""Repositories and queues as the dashboard shows them. Every query names its repository or its queue."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlmodel import Session, col, func, select

from mergebot.planning.lifecycles import EntryState
from mergebot.planning.model import DAY
from mergebot.planning.orders import TRY, Kind
from mergebot.planning.scheduler import Place
from mergebot.store.holdups import Holdups, holdups
from mergebot.store.tables import (
    EffectRow,
    EffectState,
    EntryRow,
    OrderRow,
    OrderState,
    QueueRow,
    RepositoryRow,
    TranscriptRow,
)
from mergebot.views import in_line

_ACTIVE = (col(EntryRow.settled).is_(False), col(EntryRow.state).in_([EntryState.QUEUED, EntryState.WAITING]))
_PAUSES = ("paused", "resumed")
_NEWS = (*EntryState, "prioritised", "retried", "try", "followed")


@dataclass(frozen=True)
class Change:
    number: int
    title: str
    author: str
    reason: str  # why it is not queued yet, if it is not
    since: float
    place: Place | None
    queued: bool


@dataclass(frozen=True)
class Board:
    queue: QueueRow
    holdups: Holdups
    changes: list[Change]  # in the last schedule's order, and then those that are waiting


@dataclass(frozen=True)
class Tally:
    repository: int
    base: str
    holdups: Holdups
    queued: int
    waiting: int
    landed: int
    uncertain: int

    @property
    def is_active(self) -> bool:
        return bool(self.holdups or self.queued or self.waiting or self.landed or self.uncertain)


def installed(session: Session, full_name: str | None = None) -> list[RepositoryRow]:
    """A name can have several, until the bot hears that one has been renamed."""
    found = select(RepositoryRow).where(col(RepositoryRow.installed))
    if full_name is not None:
        found = found.where(func.lower(RepositoryRow.full_name) == full_name.lower())
    return list(session.exec(found.order_by(func.lower(RepositoryRow.full_name), col(RepositoryRow.id).desc())))


def queues(session: Session, repository: int) -> list[QueueRow]:
    return list(session.exec(select(QueueRow).where(QueueRow.repository == repository).order_by(QueueRow.base)))


def board(session: Session, queue: QueueRow, now: float) -> Board:
    shown = (EntryRow.number, EntryRow.title, EntryRow.author, EntryRow.reason, EntryRow.queued_at)
    active = select(*shown, EntryRow.state, EntryRow.hotfix_by)  # type: ignore[call-overload]
    active = active.where(EntryRow.queue == queue.id, *_ACTIVE)
    held, changes = holdups(session, queue, now), []
    for row, place in in_line(queue, session.exec(active.order_by(col(EntryRow.state), col(EntryRow.place))).all()):
        revised, queued = place and held.revised(place, hotfix=bool(row.hotfix_by)), row.state == EntryState.QUEUED
        changes.append(Change(row.number, row.title, row.author, row.reason, row.queued_at, revised, queued))
    return Board(queue, held, changes)


def landed_since(session: Session, queue: int, since: float) -> int:
    landed = select(func.count()).select_from(EntryRow).filter_by(queue=queue, state=EntryState.LANDED)
    return session.exec(landed.where(col(EntryRow.ended_at) >= since)).one()


def orders(session: Session, queue: int, number: int | None, since: float) -> list[OrderRow]:
    """What there is to say of the orders for a pull request, or with no number, for the queue itself.

    A refusal is told only until something else happens to its subject, since it may then be false.
    """
    given = select(OrderRow).filter_by(queue=queue, number=number).where(col(OrderRow.kind).in_([*Kind, TRY]))
    current = (col(OrderRow.at) >= since) | (col(OrderRow.state) == OrderState.UNDER_WAY)
    found = session.exec(given.where(current).order_by(col(OrderRow.id).desc()).limit(3)).all()
    unfinished = [order for order in found if order.state in (OrderState.PENDING, OrderState.UNDER_WAY)]
    if found and found[0].state == OrderState.REFUSED and _is_the_last_news(session, found[0]):
        return [found[0], *unfinished]
    return unfinished


def _is_the_last_news(session: Session, order: OrderRow) -> bool:
    kind, lines = col(TranscriptRow.kind), select(TranscriptRow.id).filter_by(queue=order.queue)
    refusal = lines.filter_by(number=order.number, key=f"order/{order.id}").limit(1).scalar_subquery().correlate(None)
    news = kind.in_(_PAUSES) | (kind.in_(_NEWS) & (col(TranscriptRow.number) == order.number))
    return session.exec(lines.where(news, col(TranscriptRow.id) > refusal).limit(1)).first() is None


def tallies(session: Session, repositories: Collection[int], now: float) -> list[Tally]:
    """Landings are those of the last day."""
    theirs = select(QueueRow.id).where(col(QueueRow.repository).in_(repositories))
    entries = select(EntryRow.queue, EntryRow.state, func.count()).where(col(EntryRow.queue).in_(theirs))
    entries = entries.group_by(col(EntryRow.queue), EntryRow.state)
    rows = [*session.exec(entries.where(*_ACTIVE)), *session.exec(entries.where(col(EntryRow.ended_at) >= now - DAY))]
    counts = {(queue, state): count for queue, state, count in rows}
    doubts = select(EffectRow.queue, func.count()).where(col(EffectRow.queue).in_(theirs))
    unknown = dict(
        session.exec(doubts.where(EffectRow.state == EffectState.UNKNOWN).group_by(col(EffectRow.queue))).all()
    )
    states = (EntryState.QUEUED, EntryState.WAITING, EntryState.LANDED)
    found = []
    for queue in session.exec(select(QueueRow).where(col(QueueRow.id).in_(theirs)).order_by(QueueRow.base)).all():
        queued, waiting, landed = (counts.get((queue.id, state), 0) for state in states)
        held = holdups(session, queue, now)
        found.append(Tally(queue.repository, queue.base, held, queued, waiting, landed, unknown.get(queue.id, 0)))
    return found


def uncertain(session: Session, repository: int, most: int) -> list[tuple[EffectRow, str]]:
    """Each with its queue's base."""
    theirs = select(EffectRow, QueueRow.base).where(QueueRow.repository == repository, EffectRow.queue == QueueRow.id)
    unknown = theirs.where(EffectRow.state == EffectState.UNKNOWN)
    return list(session.exec(unknown.order_by(col(EffectRow.sent_at)).limit(most)))
