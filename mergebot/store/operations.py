"""What an operator can see and do, straight on the database."""

from sqlalchemy import ColumnElement, Engine
from sqlmodel import Session, col, select, update

from mergebot.store import control
from mergebot.store.boards import Board, board
from mergebot.store.lookup import queues_of
from mergebot.store.tables import (
    EffectRow,
    EffectState,
    EvidenceRow,
    HintRow,
    QueueRow,
    TranscriptRow,
)


def overview(database: Engine) -> list[Board]:
    """Every queue that is paused or has something in it."""
    with Session(database) as session:
        boards = [board(session, queue) for queue in session.exec(select(QueueRow)).all()]
    return [one for one in boards if one.changes or one.pause]


def resume(database: Engine, repository: str, base: str | None, *, by: str, now: float) -> list[str]:
    """Lift the pause on a repository's queues. Returns the bases that were paused."""
    with Session(database) as session:
        queues = [queue for queue in queues_of(session, repository) if base in (None, queue.base)]
        paused = [queue for queue in queues if control.pause_of(session, queue)]
    for queue in paused:
        order = control.Order(control.Kind.RESUME, queue.base)
        control.give(database, queue.repository, order, by=by, source=control.Source.OPERATOR, now=now)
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
