"""Repositories and queues as the dashboard shows them. Every query names its repository or its queue."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from sqlmodel import Session, col, func, select

from mergebot.planning.lifecycles import EntryState
from mergebot.planning.orders import TRY, Kind
from mergebot.planning.scheduler import Place
from mergebot.store.orders import Pause, pause_of
from mergebot.store.tables import EffectRow, EffectState, EntryRow, OrderRow, OrderState, QueueRow, RepositoryRow
from mergebot.views import in_line

_ACTIVE = (col(EntryRow.settled).is_(False), col(EntryRow.state).in_([EntryState.QUEUED, EntryState.WAITING]))


@dataclass(frozen=True)
class Change:
    number: int
    title: str
    author: str
    reason: str  # why it is not queued yet, if it is not
    since: float
    place: Place | None
    queued: bool
    hotfix: bool = False


@dataclass(frozen=True)
class Board:
    queue: QueueRow
    pause: Pause | None
    changes: list[Change]  # in the last schedule's order, and then those that are waiting

    def changes_at(self, now: float) -> list[Change]:
        """Without the estimates that a pause or a freeze makes untrue."""
        frozen = now < self.queue.freeze.get("until", 0)
        return [
            replace(one, place=replace(one.place, lands_at=None))
            if one.place and (self.pause or (frozen and not one.hotfix))
            else one
            for one in self.changes
        ]


@dataclass(frozen=True)
class Tally:
    repository: int
    base: str
    pause: Pause | None
    queued: int
    waiting: int
    landed: int
    uncertain: int

    @property
    def is_active(self) -> bool:
        return bool(self.pause or self.queued or self.waiting or self.landed or self.uncertain)


def installed(session: Session, full_name: str | None = None) -> list[RepositoryRow]:
    """A name can have several, until the bot hears that one has been renamed."""
    found = select(RepositoryRow).where(col(RepositoryRow.installed))
    if full_name is not None:
        found = found.where(func.lower(RepositoryRow.full_name) == full_name.lower())
    return list(session.exec(found.order_by(func.lower(RepositoryRow.full_name), col(RepositoryRow.id).desc())))


def queues(session: Session, repository: int) -> list[QueueRow]:
    return list(session.exec(select(QueueRow).where(QueueRow.repository == repository).order_by(QueueRow.base)))


def board(session: Session, queue: QueueRow) -> Board:
    shown = (EntryRow.number, EntryRow.title, EntryRow.author, EntryRow.reason, EntryRow.queued_at)
    active = select(*shown, EntryRow.state, EntryRow.hotfix_by)  # type: ignore[call-overload]
    active = active.where(EntryRow.queue == queue.id, *_ACTIVE)
    changes = []
    for row, place in in_line(queue, session.exec(active.order_by(col(EntryRow.state), col(EntryRow.place))).all()):
        queued, hotfix = row.state == EntryState.QUEUED, bool(row.hotfix_by)
        changes.append(Change(row.number, row.title, row.author, row.reason, row.queued_at, place, queued, hotfix))
    return Board(queue, pause_of(session, queue), changes)


def lately_ended(session: Session, queue: int, most: int) -> list[EntryRow]:
    ended = select(EntryRow).where(EntryRow.queue == queue, col(EntryRow.ended_at).is_not(None))
    return list(session.exec(ended.order_by(col(EntryRow.ended_at).desc()).limit(most)))


def orders(session: Session, queue: int, number: int | None, since: float) -> list[OrderRow]:
    """The last few for a pull request, or with no number, for the queue itself. A mere comment is no order."""
    current = (col(OrderRow.at) >= since) | (col(OrderRow.state) == OrderState.UNDER_WAY)
    given = select(OrderRow).filter_by(queue=queue, number=number).where(col(OrderRow.kind).in_([*Kind, TRY]), current)
    return list(session.exec(given.order_by(col(OrderRow.id).desc()).limit(3)))


def tallies(session: Session, repositories: Collection[int], since: float) -> list[Tally]:
    """`since` is when to count landings from."""
    theirs = select(QueueRow.id).where(col(QueueRow.repository).in_(repositories))
    entries = select(EntryRow.queue, EntryRow.state, func.count()).where(col(EntryRow.queue).in_(theirs))
    entries = entries.group_by(col(EntryRow.queue), EntryRow.state)
    rows = [*session.exec(entries.where(*_ACTIVE)), *session.exec(entries.where(col(EntryRow.ended_at) >= since))]
    counts = {(queue, state): count for queue, state, count in rows}
    doubts = select(EffectRow.queue, func.count()).where(col(EffectRow.queue).in_(theirs), EffectRow.watch_until > 0)
    unknown = dict(
        session.exec(doubts.where(EffectRow.state == EffectState.UNKNOWN).group_by(col(EffectRow.queue))).all()
    )
    states = (EntryState.QUEUED, EntryState.WAITING, EntryState.LANDED)
    found = []
    for queue in session.exec(select(QueueRow).where(col(QueueRow.id).in_(theirs)).order_by(QueueRow.base)).all():
        queued, waiting, landed = (counts.get((queue.id, state), 0) for state in states)
        pause = pause_of(session, queue)
        found.append(Tally(queue.repository, queue.base, pause, queued, waiting, landed, unknown.get(queue.id, 0)))
    return found


def uncertain(session: Session, repository: int, most: int) -> list[EffectRow]:
    theirs = select(QueueRow.id).where(QueueRow.repository == repository)
    watched = select(EffectRow).where(col(EffectRow.queue).in_(theirs), EffectRow.watch_until > 0)
    unknown = watched.where(EffectRow.state == EffectState.UNKNOWN)
    return list(session.exec(unknown.order_by(col(EffectRow.sent_at)).limit(most)))
