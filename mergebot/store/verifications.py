"""Reading the verification reports that are kept."""

from dataclasses import dataclass

from sqlalchemy import Engine
from sqlalchemy.orm import defer
from sqlmodel import Session, col, select
from sqlmodel.sql.expression import SelectOfScalar

from mergebot.planning.lifecycles import VerificationState
from mergebot.store.lookup import NotFound, queues_of
from mergebot.store.tables import VerificationRow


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
