"""All that is known of one pull request."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from enum import StrEnum

from sqlmodel import Session, col, or_, select

from mergebot.planning.certificate import Certificate
from mergebot.planning.lifecycles import EntryState, LandingState
from mergebot.planning.orders import TRY
from mergebot.planning.scheduler import Place
from mergebot.store.repositories import latest_entry
from mergebot.store.tables import (
    BuildRow,
    BuildState,
    EntryRow,
    EvidenceRow,
    LandingRow,
    OrderRow,
    QueueRow,
    TranscriptRow,
)

MOST_BUILDS = 20


class How(StrEnum):
    RUN = "Run"
    OWN_RUN = "Its own run"
    REUSED = "Reused"
    ELSEWHERE = "Left to another build"


@dataclass(frozen=True)
class JobUse:
    job: str
    digest: str
    how: How
    outcome: str = ""
    url: str = ""


@dataclass(frozen=True)
class Dossier:
    entry: EntryRow
    queue: QueueRow
    place: Place | None
    builds: list[BuildRow]  # the newest first
    tries: Set[str]  # the keys of the builds that `/mergebot try` asked for
    jobs: list[JobUse]
    certificate: Certificate | None


def dossier(session: Session, repository: int, number: int) -> Dossier | None:
    entry = latest_entry(session, repository, number)
    if entry is None:
        return None
    queue = session.get_one(QueueRow, entry.queue)
    places = queue.line if entry.state == EntryState.QUEUED else []
    place = next((place for place in places if place.number == number), None)
    builds, certificate = _builds(session, entry, place), _certificate(session, entry)
    tries = set(session.exec(select(OrderRow.build).filter_by(queue=entry.queue, number=number, kind=TRY)))
    if certificate and certificate.jobs:
        jobs = list(_proven(session, entry, certificate))
    else:
        for_landing = [build for build in builds if build.id >= entry.first_build and build.key not in tries]
        jobs = _so_far(session, entry, for_landing)
    return Dossier(entry, queue, place, builds, tries, jobs, certificate)


def transcript(session: Session, repository: int, number: int, *, skip: int, most: int) -> list[TranscriptRow]:
    """The newest first, from every queue that it has been in."""
    queues = select(QueueRow.id).where(QueueRow.repository == repository)
    lines = select(TranscriptRow).where(col(TranscriptRow.queue).in_(queues), TranscriptRow.number == number)
    return list(session.exec(lines.order_by(col(TranscriptRow.id).desc()).offset(skip).limit(most)))


def _builds(session: Session, entry: EntryRow, place: Place | None) -> list[BuildRow]:
    """Its own, and the open ones of a change that it rides with."""
    lines = select(TranscriptRow.key).where(TranscriptRow.queue == entry.queue, TranscriptRow.kind == "build")
    own = col(BuildRow.key).in_(lines.where(TranscriptRow.number == entry.number))
    shared = col(BuildRow.key).in_(lines.where(col(TranscriptRow.number).in_(place.batch if place else ())))
    found = select(BuildRow).where(or_(own, shared & (col(BuildRow.state) == BuildState.OPEN)))
    builds = session.exec(found.order_by(col(BuildRow.id).desc()).limit(MOST_BUILDS))
    return [build for build in builds if entry.number in build.changes]


def _certificate(session: Session, entry: EntryRow) -> Certificate | None:
    proven = col(LandingRow.state).in_([LandingState.PASSED_OVER, LandingState.LANDED, LandingState.PUBLISHED])
    landing = session.exec(select(LandingRow).where(LandingRow.entry == entry.id, proven)).first()
    return Certificate.model_validate(landing.certificate) if landing else None


def _proven(session: Session, entry: EntryRow, certificate: Certificate) -> Iterator[JobUse]:
    """A job was run for this change if its proof comes from a build that held it, and was made since its label."""
    builds = select(BuildRow.commit, BuildRow.changes).where(
        BuildRow.queue == entry.queue,
        BuildRow.id >= entry.first_build,
        col(BuildRow.created_at) <= certificate.at,
        col(BuildRow.commit).in_({proof.commit for proof in certificate.jobs}),
    )
    own = {commit for commit, changes in session.exec(builds) if entry.number in changes}
    for proof in certificate.jobs:
        how = How.RUN if proof.commit in own else How.OWN_RUN if proof.commit == entry.head else How.REUSED
        yield JobUse(proof.job, proof.digest, how, "waived" if proof.waived else "passed", proof.run)


def _so_far(session: Session, entry: EntryRow, builds: Sequence[BuildRow]) -> list[JobUse]:
    """Each job as of the newest build that names it, whether as wanted or as left out."""
    digests = {
        job: digest for build in reversed(builds) for job, digest in (build.left_out_digests | build.plan).items()
    }
    ran = {(job, digest): build for build in reversed(builds) for job, digest in build.plan.items()}
    left_out = [digest for job, digest in digests.items() if (job, digest) not in ran]
    standing = select(EvidenceRow).filter_by(repository=entry.repository, passed=True, dropped=False)
    passes = {row.digest: row for row in session.exec(standing.where(col(EvidenceRow.digest).in_(left_out)))}
    uses = []
    for job, digest in sorted(digests.items()):
        if build := ran.get((job, digest)):
            result = build.results.get(job, {})
            outcome = result.get("outcome", "pending")
            stopped = outcome == "pending" and build.state != BuildState.OPEN
            uses.append(JobUse(job, digest, How.RUN, "stopped" if stopped else outcome, result.get("url", "")))
        elif digest in passes:
            how = How.OWN_RUN if passes[digest].commit == entry.head else How.REUSED
            uses.append(JobUse(job, digest, how, "passed", passes[digest].run))
        else:
            uses.append(JobUse(job, digest, How.ELSEWHERE))
    return uses
