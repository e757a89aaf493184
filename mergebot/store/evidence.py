"""Evidence, and the record of flakes."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import Engine, bindparam
from sqlmodel import Session, col, func, select, update

from mergebot.planning.admission import Flakiness
from mergebot.store.journal import Journal, Write
from mergebot.store.repositories import queues_of
from mergebot.store.tables import EvidenceRow, FlakeRow

_HISTORIES = (
    select(EvidenceRow)
    .filter_by(repository=bindparam("repository"), dropped=False)
    .where(col(EvidenceRow.digest).in_(bindparam("digests")))
    .order_by(col(EvidenceRow.at), col(EvidenceRow.id))
)
_FIRST_FLAKES = (
    select(FlakeRow)
    .filter_by(repository=bindparam("repository"), first=True)
    .where(col(FlakeRow.at) >= bindparam("since"))
    .order_by(col(FlakeRow.id))
)


def of_commit(journal: Journal, commit: str) -> list[EvidenceRow]:
    return journal.all(select(EvidenceRow).filter_by(repository=journal.queue.repository, commit=commit))


def histories(journal: Journal, digests: Collection[str]) -> dict[str, list[EvidenceRow]]:
    """What has not been dropped, oldest first, for each digest that has any."""
    found = defaultdict(list)
    for row in journal.all(_HISTORIES, repository=journal.queue.repository, digests=list(digests)):
        found[row.digest].append(row)
    return found


def failures_of(journal: Journal, digests: Collection[str]) -> list[EvidenceRow]:
    failed = select(EvidenceRow).filter_by(repository=journal.queue.repository, passed=False, dropped=False)
    return journal.all(failed.where(col(EvidenceRow.digest).in_(digests)))


def is_recorded(journal: Journal, digest: str, commit: str, run: str) -> bool:
    same = select(EvidenceRow.id).filter_by(repository=journal.queue.repository, digest=digest, commit=commit, run=run)
    return journal.any(same)


def drop_pass(journal: Journal, digest: str, commit: str) -> Write:
    passes = update(EvidenceRow).filter_by(repository=journal.queue.repository, digest=digest, passed=True)
    return passes.filter_by(commit=commit).values(dropped=True)


def make_final(journal: Journal, digest: str) -> Write:
    failures = update(EvidenceRow).filter_by(repository=journal.queue.repository, digest=digest, passed=False)
    return failures.values(final=True)


def known_to_flake(journal: Journal, job: str) -> set[str | None]:
    """The job's tests that have flaked, and None if the job has."""
    tests = select(col(FlakeRow.test)).filter_by(repository=journal.queue.repository, job=job)
    return set(journal.all(tests.distinct()))


def last_flaked_at(journal: Journal, job: str) -> float:
    return journal.one(select(func.max(FlakeRow.at)).filter_by(repository=journal.queue.repository, job=job)) or 0.0


def first_flakes(journal: Journal, since: float) -> list[FlakeRow]:
    return journal.all(_FIRST_FLAKES, repository=journal.queue.repository, since=since)


def flakiness(journal: Journal, since: float) -> dict[str, Flakiness]:
    """Of each job that has flaked."""
    flaked = select(FlakeRow.job).filter_by(repository=journal.queue.repository, test=None).where(FlakeRow.at > since)
    flakes = Counter(journal.all(flaked))
    ran = select(EvidenceRow.job).filter_by(repository=journal.queue.repository).where(EvidenceRow.at > since)
    runs = Counter(journal.all(ran.where(col(EvidenceRow.job).in_(flaked))) if flakes else ())
    return {job: Flakiness(count, runs[job]) for job, count in flakes.items()}


@dataclass(frozen=True)
class Flaky:
    job: str
    test: str | None
    history: list[FlakeRow]  # the newest first

    @property
    def minutes(self) -> float:
        return sum(flake.seconds for flake in self.history) / 60


def ranking(database: Engine, repository: str, since: float) -> list[Flaky]:
    """Jobs and tests alike, the dearest first."""
    with Session(database) as session:
        return ranking_by_id(session, queues_of(session, repository)[0].repository, since)


def ranking_by_id(session: Session, repository: int, since: float) -> list[Flaky]:
    histories = defaultdict(list)
    theirs = select(FlakeRow).filter_by(repository=repository)
    for flake in session.exec(theirs.where(FlakeRow.at >= since).order_by(col(FlakeRow.id).desc())):
        histories[flake.job, flake.test].append(flake)
    found = [Flaky(job, test, history) for (job, test), history in histories.items()]
    return sorted(found, key=lambda one: (-one.minutes, -len(one.history), one.job, one.test or ""))
