"""Verifications: those that a queue's writer pursues, and the reports that are kept."""

from dataclasses import dataclass

from sqlalchemy import Engine
from sqlalchemy.orm import defer
from sqlmodel import Session, col, select
from sqlmodel.sql.expression import SelectOfScalar

from mergebot.planning.lifecycles import VerificationState
from mergebot.store.journal import Journal
from mergebot.store.repositories import NotFound, queues_of
from mergebot.store.tables import VerificationRow


def unsettled(journal: Journal) -> list[VerificationRow]:
    ours = select(VerificationRow).filter_by(queue=journal.queue.id, settled=False)
    return journal.all(ours.order_by(col(VerificationRow.id)))


def of_subject(journal: Journal, subject: str) -> list[VerificationRow]:
    """The newest first."""
    same = select(VerificationRow).filter_by(repository=journal.queue.repository, subject=subject)
    return journal.all(same.order_by(col(VerificationRow.id).desc()))


def is_verified(journal: Journal, definition: str) -> bool:
    """The latest answer about a step's definition decides. A waiver is none."""
    states = select(VerificationRow.state).filter_by(repository=journal.queue.repository, definition=definition)
    answers = states.where(col(VerificationRow.state).in_([VerificationState.VERIFIED, VerificationState.FAILED]))
    return journal.all(answers.order_by(col(VerificationRow.id).desc()).limit(1)) == [VerificationState.VERIFIED]


@dataclass(frozen=True)
class Kept:
    id: int
    number: int
    head: str
    step: str | None  # None for workflows that ran twice
    state: str
    reason: str  # Markdown
    url: str  # of the CI run
    at: float


def reports(database: Engine, repository: str | int, number: int | None = None, *, most: int = 200) -> list[Kept]:
    """The newest first. The repository is given by its name or its id."""
    with Session(database) as session:
        query = _ended(session, repository, number).options(defer(VerificationRow.report))  # type: ignore[arg-type]
        return [_kept(row) for row in session.exec(query.order_by(col(VerificationRow.id).desc()).limit(most))]


def report(database: Engine, repository: str | int, number: int, report_id: int) -> tuple[Kept, str]:
    """One of them, and its JSON, which is empty if CI left none that could be accepted."""
    with Session(database) as session:
        row = session.exec(_ended(session, repository, number).where(VerificationRow.id == report_id)).first()
        if row is None:
            raise NotFound(f"{repository} #{number} has no report {report_id}")
        return _kept(row), row.report


def _ended(session: Session, repository: str | int, number: int | None) -> SelectOfScalar[VerificationRow]:
    ids = {repository} if isinstance(repository, int) else {one.repository for one in queues_of(session, repository)}
    return select(VerificationRow).where(
        col(VerificationRow.repository).in_(ids),
        number is None or VerificationRow.number == number,
        col(VerificationRow.state).not_in([VerificationState.OPEN, VerificationState.DROPPED]),
    )


def _kept(row: VerificationRow) -> Kept:
    return Kept(row.id, row.number, row.head, row.step, row.state, row.reason, row.url, row.at)
