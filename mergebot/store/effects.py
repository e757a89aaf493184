"""What a queue's writer asks about its effects."""

from collections.abc import Collection

from sqlalchemy import bindparam
from sqlmodel import col, func, select

from mergebot.store.journal import Journal
from mergebot.store.tables import EffectRow, QueueRow, RepositoryRow

_WATCHED = select(EffectRow).filter_by(queue=bindparam("queue")).where(EffectRow.watch_until > 0)


def of_kind(journal: Journal, kind: str, number: int) -> list[EffectRow]:
    return journal.all(select(EffectRow).filter_by(queue=journal.queue.id, number=number, kind=kind))


def sent_since(journal: Journal, installation: int, kinds: Collection[str], at: float) -> int:
    """By all of the installation's queues."""
    repositories = select(RepositoryRow.id).filter_by(installation=installation)
    queues = select(QueueRow.id).where(col(QueueRow.repository).in_(repositories))
    sent = (col(EffectRow.queue).in_(queues), col(EffectRow.kind).in_(kinds), col(EffectRow.sent_at) > at)
    return journal.one(select(func.count()).select_from(EffectRow).where(*sent))


def watched(journal: Journal) -> list[EffectRow]:
    """Those that may yet take effect, or may have done so twice."""
    return journal.all(_WATCHED, queue=journal.queue.id)
