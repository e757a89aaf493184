"""What an operator can see and do, straight on the database."""

from dataclasses import dataclass

from sqlalchemy import Engine
from sqlmodel import Session, col, func, select

from mergebot.store.tables import EntryRow, EntryState, HintRow, QueueRow, RepositoryRow, Topic, TranscriptRow


class NotFound(Exception):
    pass


@dataclass(frozen=True)
class QueueView:
    repository: str
    base: str
    paused: str
    entries: list[EntryRow]


def overview(database: Engine) -> list[QueueView]:
    """Every queue that is paused or has something in it."""
    active = select(EntryRow).where(col(EntryRow.state).in_([EntryState.QUEUED, EntryState.WAITING]))
    queues = select(RepositoryRow.full_name, QueueRow).where(RepositoryRow.id == QueueRow.repository)
    with Session(database) as session:
        entries = session.exec(active.order_by(col(EntryRow.state), col(EntryRow.place))).all()
        views = [
            QueueView(name, queue.base, queue.paused, [entry for entry in entries if entry.queue == queue.id])
            for name, queue in session.exec(queues.order_by(RepositoryRow.full_name, QueueRow.base))
        ]
    return [view for view in views if view.entries or view.paused]


def resume(database: Engine, repository: str, base: str | None, *, by: str, now: float) -> list[str]:
    """Lift the pause on a repository's queues. Returns the bases that were paused."""
    with Session(database) as session:
        paused = [queue for queue in queues_of(session, repository) if queue.paused and base in (None, queue.base)]
        for queue in paused:
            queue.paused = ""
            session.add(TranscriptRow(queue=queue.id, at=now, kind="resumed", text=f"by {by}"))
            session.add_all([HintRow(queue=queue.id), HintRow(queue=queue.id, topic=Topic.BASE)])
        session.commit()
        return [queue.base for queue in paused]


def queues_of(session: Session, repository: str) -> list[QueueRow]:
    named = select(RepositoryRow.id).where(func.lower(RepositoryRow.full_name) == repository.lower())
    queues = list(session.exec(select(QueueRow).where(col(QueueRow.repository).in_(named))))
    if not queues:
        raise NotFound(f"no repository named {repository} is known here")
    return queues
