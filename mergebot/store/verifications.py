"""Verifications: those that a queue's writer pursues, and the reports that are kept."""

from dataclasses import dataclass

from sqlalchemy import Engine, bindparam
from sqlalchemy.orm import aliased, defer
from sqlmodel import Session, col, func, select
from sqlmodel.sql.expression import Select

from mergebot.planning.lifecycles import VerificationState
from mergebot.store.journal import Journal
from mergebot.store.repositories import NotFound, queues_of
from mergebot.store.tables import EntryRow, SightingRow, VerificationRow

_UNSETTLED = (
    select(VerificationRow).filter_by(queue=bindparam("queue"), settled=False).order_by(col(VerificationRow.id))
)


def unsettled(journal: Journal) -> list[VerificationRow]:
    return journal.all(_UNSETTLED, queue=journal.queue.id)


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
    id: int  # the id that `mergebot reports` takes
    number: int  # the pull request's number
    head: str  # the commit that was verified
    step: str | None  # the step's name, or null for workflows that ran twice
    state: str  # one of the states of a verification
    reason: str  # the verdict, in Markdown
    url: str  # the address of the CI run
    at: float  # when it ended or, while it is open, began
    title: str  # the pull request's title
    builds: int  # how many builds it has had so far
    outdated: bool  # whether the pull request has had another head since


def reports(database: Engine, repository: str | int, number: int | None = None, *, most: int = 200) -> list[Kept]:
    """The newest first, those under way among them. The repository is given by its name or its id."""
    with Session(database) as session:
        query = _shown(session, repository, number).options(defer(VerificationRow.report))  # type: ignore[arg-type]
        return [_kept(*found) for found in session.exec(query.order_by(col(VerificationRow.id).desc()).limit(most))]


def report(database: Engine, repository: str | int, number: int, report_id: int) -> tuple[Kept, str]:
    """One of them, and its JSON, which is empty until CI has left one that could be accepted."""
    with Session(database) as session:
        found = session.exec(_shown(session, repository, number).where(VerificationRow.id == report_id)).first()
        if found is None:
            raise NotFound(f"{repository} #{number} has no report {report_id}")
        return _kept(*found), found[0].report


def _shown(session: Session, repository: str | int, number: int | None) -> Select[VerificationRow, str]:
    """Each with the newest head that its pull request is known to have had. Old sightings are pruned."""
    ids = {repository} if isinstance(repository, int) else {one.repository for one in queues_of(session, repository)}
    row, later = VerificationRow, aliased(VerificationRow)
    its_own = {"repository": row.repository, "number": row.number}
    seen = select(SightingRow.head).order_by(col(SightingRow.at).desc(), col(SightingRow.id).desc())
    labelled = select(EntryRow.head).where(EntryRow.labelled_at > row.at).order_by(col(EntryRow.id).desc())
    verified = select(later.head).order_by(col(later.id).desc())
    heads = (one.filter_by(**its_own).limit(1).correlate(row).scalar_subquery() for one in (seen, labelled, verified))
    return select(row, func.coalesce(*heads)).where(
        col(row.repository).in_(ids), number is None or row.number == number, row.state != VerificationState.DROPPED
    )


def _kept(row: VerificationRow, newest_head: str) -> Kept:
    ours = row.id, row.number, row.head, row.step, row.state, row.reason, row.url, row.at
    return Kept(*ours, title=row.title, builds=len(row.builds), outdated=row.head != newest_head)
