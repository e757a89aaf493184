"""What an operator can see and do, straight on the database."""

from sqlalchemy import ColumnElement, Engine
from sqlmodel import Session, col, select, update

from mergebot.planning.orders import Kind, Order, Source
from mergebot.store import orders
from mergebot.store.repositories import queues_of
from mergebot.store.tables import (
    EffectRow,
    EffectState,
    EntryRow,
    EvidenceRow,
    HintRow,
    QueueRow,
    TranscriptRow,
)


def is_any_queue_in_use(database: Engine) -> bool:
    """Whether one is paused or has something in it."""
    with Session(database) as session:
        paused = any(orders.pause_of(session, queue) for queue in session.exec(select(QueueRow)).all())
        return paused or any(entry.active for entry in session.exec(select(EntryRow).filter_by(settled=False)).all())


def resume(database: Engine, repository: str, base: str | None, *, by: str, now: float) -> list[str]:
    """Lift the pause on a repository's queues. Returns the bases that were paused."""
    with Session(database) as session:
        queues = [queue for queue in queues_of(session, repository) if base in (None, queue.base)]
        paused = [queue for queue in queues if orders.pause_of(session, queue)]
    for queue in paused:
        order = Order(Kind.RESUME, queue.base)
        orders.give(database, queue.repository, order, by=by, source=Source.OPERATOR, now=now)
    return [queue.base for queue in paused]


def evidence(database: Engine, repository: str, job: str | None, limit: int) -> list[EvidenceRow]:
    with Session(database) as session:
        standing = select(EvidenceRow).where(*_standing(queues_of(session, repository)[0].repository, job))
        return list(session.exec(standing.order_by(col(EvidenceRow.at).desc()).limit(limit)))


def drop_evidence(
    database: Engine, repository: str, job: str | None, digest: str | None, *, by: str, now: float
) -> int:
    """Returns how much was dropped."""
    prefix = col(EvidenceRow.digest).startswith(f"sha256:{(digest or '').removeprefix('sha256:')}", autoescape=True)
    with Session(database) as session:
        queues = queues_of(session, repository)
        chosen = update(EvidenceRow).where(*_standing(queues[0].repository, job), prefix)
        dropped = session.connection().execute(chosen.values(dropped=True)).rowcount
        text = f"{dropped} for {job or 'every job'} on {digest or 'every digest'}, by {by}"
        for queue in queues:
            session.add_all(
                [TranscriptRow(queue=queue.id, at=now, kind="evidence dropped", text=text), HintRow(queue=queue.id)]
            )
        session.commit()
    return dropped


def _standing(repository: int, job: str | None) -> list[ColumnElement[bool]]:
    of_job = [col(EvidenceRow.job) == job] if job else []
    return [col(EvidenceRow.repository) == repository, col(EvidenceRow.dropped).is_(False), *of_job]


def unknown_effects(database: Engine) -> list[EffectRow]:
    with Session(database) as session:
        unknown = select(EffectRow).where(EffectRow.state == EffectState.UNKNOWN)
        return list(session.exec(unknown.order_by(col(EffectRow.sent_at))))


def effect(database: Engine, key: str) -> EffectRow | None:
    with Session(database) as session:
        return session.get(EffectRow, key)
