"""All that is known of one pull request."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from enum import StrEnum

from sqlmodel import Session, col, or_, select

from mergebot.planning.certificate import Certificate, Member
from mergebot.planning.lifecycles import EntryState, LandingState
from mergebot.planning.orders import RETRYABLE, TRY
from mergebot.planning.scheduler import Place, Policy, Retry
from mergebot.planning.scheduler.steps import next_retry_at
from mergebot.store.holdups import Holdups, holdups
from mergebot.store.repositories import latest_entry
from mergebot.store.tables import (
    BuildRow,
    BuildState,
    EffectState,
    EntryRow,
    EvidenceRow,
    LandingRow,
    OrderRow,
    QueueRow,
    RetryRow,
    TranscriptRow,
)

MOST_BUILDS = 20
"""Newest builds on a pull request's page. Older ones are not shown."""
_ROUTINE = (EffectState.INTENDED, EffectState.SENT, EffectState.DONE)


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
    holdups: Holdups
    builds: list[BuildRow]  # the newest first
    tries: Set[str]  # the keys of the builds that `/mergebot try` asked for
    jobs: list[JobUse]
    certificate: Certificate | None
    retry_at: float | None  # while the budget has no retry for it

    @property
    def landing(self) -> Certificate | Member | None:
        """Where its own commit and people are. A batch's certificate has those of its last member."""
        members = self.certificate.members if self.certificate else ()
        return next((one for one in reversed(members) if one.pull_request == self.entry.number), self.certificate)

    @property
    def proving(self) -> set[str]:
        """The commits on which its certificate's jobs ran."""
        return {proof.commit for proof in self.certificate.jobs} if self.certificate else set()

    @property
    def widened(self) -> list[str]:
        """Its jobs that run for every change, after a missed input."""
        widened = self.certificate.widened if self.certificate else self.queue.watch.widened
        return [use.job for use in self.jobs if use.job in widened]


def dossier(session: Session, repository: int, number: int, now: float) -> Dossier | None:
    entry = latest_entry(session, repository, number)
    if entry is None:
        return None
    queue = session.get_one(QueueRow, entry.queue)
    places = queue.line if entry.state == EntryState.QUEUED else []
    held, hotfix = holdups(session, queue, now) if entry.active else Holdups(now), bool(entry.hotfix_by)
    place = next((held.revised(place, hotfix=hotfix) for place in places if place.number == number), None)
    certificate = _certificate(session, entry)
    builds = _builds(session, entry, place, certificate)
    tries = set(session.exec(select(OrderRow.build).filter_by(queue=entry.queue, number=number, kind=TRY)))
    if certificate and certificate.jobs:
        jobs = list(_proven(session, entry, certificate))
    else:
        for_landing = [build for build in builds if build.id >= entry.first_build and build.key not in tries]
        built = {use.job: use for use in _so_far(session, entry, for_landing)}
        own = {use.job: use for use in _of_its_own_run(session, entry)}
        kept = {job: use for job, use in built.items() if use.how is not How.ELSEWHERE}
        jobs = [use for _, use in sorted((built | own | kept).items())]
    held, retry_at = held.of_change(number, hotfix=hotfix), _retry_at(session, entry, queue, now)
    return Dossier(entry, queue, place, held, builds, tries, jobs, certificate, retry_at)


def _retry_at(session: Session, entry: EntryRow, queue: QueueRow, now: float) -> float | None:
    if entry.why not in RETRYABLE or not (limits := queue.retry_limits):
        return None
    spent = [Retry(row.author, row.at) for row in session.exec(select(RetryRow).filter_by(queue=queue.id))]
    policy = Policy(retries_per_author=limits["author"], retries_per_queue=limits["queue"])
    return next_retry_at(spent, policy, entry.author, now)


def transcript(
    session: Session, repository: int, number: int, *, whole: bool, skip: int, most: int
) -> list[TranscriptRow]:
    """The newest first, from every queue that it has been in.

    Unless it is to be `whole`, a write that went as it should is left out.
    """
    queues = select(QueueRow.id).where(QueueRow.repository == repository)
    lines = select(TranscriptRow).where(col(TranscriptRow.queue).in_(queues), TranscriptRow.number == number)
    if not whole:
        kind = col(TranscriptRow.kind)
        doubted = lines.with_only_columns(col(TranscriptRow.key)).where(kind == EffectState.UNKNOWN).correlate(None)
        lines = lines.where(kind.not_in(_ROUTINE) | col(TranscriptRow.key).in_(doubted))
    return list(session.exec(lines.order_by(col(TranscriptRow.id).desc()).offset(skip).limit(most)))


def _builds(session: Session, entry: EntryRow, place: Place | None, certificate: Certificate | None) -> list[BuildRow]:
    """Its own, the open ones of a change that it rides with, and those that proved it."""
    lines = select(TranscriptRow.key).where(TranscriptRow.queue == entry.queue, TranscriptRow.kind == "build")
    own = col(BuildRow.key).in_(lines.where(TranscriptRow.number == entry.number))
    shared = col(BuildRow.key).in_(lines.where(col(TranscriptRow.number).in_(place.batch if place else ())))
    proofs = col(BuildRow.commit).in_([proof.commit for proof in certificate.jobs] if certificate else ())
    proving = proofs & (col(BuildRow.queue) == entry.queue) & (col(BuildRow.id) >= entry.first_build)
    found = select(BuildRow).where(or_(own, proving, shared & (col(BuildRow.state) == BuildState.OPEN)))
    builds = session.exec(found.order_by(col(BuildRow.id).desc()).limit(MOST_BUILDS))
    return [build for build in builds if entry.number in build.changes or not build.changes]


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


def _of_its_own_run(session: Session, entry: EntryRow) -> Iterator[JobUse]:
    """What its own CI has proven or is about to, for which there may never be a build."""
    passed = select(EvidenceRow).filter_by(repository=entry.repository, commit=entry.head, passed=True, dropped=False)
    runs = {row.digest: row.run for row in session.exec(passed)}
    for job, digest in entry.own_run.get("proves", {}).items():
        if digest in runs or entry.active:
            yield JobUse(job, digest, How.OWN_RUN, "passed" if digest in runs else "pending", runs.get(digest, ""))
