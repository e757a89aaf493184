"""What a queue's writer asks about evidence, flakes and retries."""

from collections import Counter

from sqlmodel import col, select

from mergebot.planning.admission import Flakiness
from mergebot.store.journal import Journal
from mergebot.store.tables import EvidenceRow, FlakeRow


def of_commit(journal: Journal, commit: str) -> list[EvidenceRow]:
    return journal.all(select(EvidenceRow).filter_by(repository=journal.queue.repository, commit=commit))


def flakiness(journal: Journal, since: float) -> dict[str, Flakiness]:
    """Of each job that has flaked."""
    flaked = select(FlakeRow.job).filter_by(repository=journal.queue.repository, test=None).where(FlakeRow.at > since)
    flakes = Counter(journal.all(flaked))
    ran = select(EvidenceRow.job).filter_by(repository=journal.queue.repository).where(EvidenceRow.at > since)
    runs = Counter(journal.all(ran.where(col(EvidenceRow.job).in_(flaked))) if flakes else ())
    return {job: Flakiness(count, runs[job]) for job, count in flakes.items()}
