"""All that holds a queue up, for the dashboard and the API."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlmodel import Session, col, select

from mergebot.planning.delays import GRACE, Delay, Run, overdue
from mergebot.planning.freezes import Freeze
from mergebot.planning.lifecycles import EntryState
from mergebot.planning.reasons import BLOCKING
from mergebot.planning.scheduler import Place, Standing
from mergebot.store.orders import Pause, pause_of
from mergebot.store.tables import BuildRow, BuildState, EntryRow, QueueRow

_FAILURES_WORTH_TELLING = 3
"""Failed passes of one queue in a row, before the dashboard tells of them. It then shows the queue as stalled."""
_BASE_BUILDS_READ = 20


@dataclass(frozen=True)
class FailingBase:
    jobs: Sequence[str]
    holds: Sequence[int]
    url: str  # of the latest run that failed


@dataclass(frozen=True)
class Holdups:
    now: float
    pause: Pause | None = None  # Paused: a person has paused the queue, or it has paused itself
    freeze: Freeze | None = None  # Frozen: one of the config's freeze windows is open
    config_error: str = ""  # Broken config: the base's config cannot be read, so only its repair can land
    blocked: str = ""  # Cannot land: the base's rules or settings let nothing land, or there is no job
    failing: FailingBase | None = None  # Base fails: a job fails on the base itself, and queued changes need it
    delays: Sequence[Delay] = ()  # Overdue: a job is taking much longer than usual, its wait for a runner included
    next_try: float | None = None  # Stalled: GitHub has limited the bot's requests, or its passes keep failing

    def __bool__(self) -> bool:
        return any((self.pause, self.freeze, self.config_error, self.blocked, self.failing, self.delays, self.next_try))

    def delay_of(self, number: int) -> Delay | None:
        return next((delay for delay in self.delays if number in delay.holds), None)

    def revised(self, place: Place, *, hotfix: bool) -> Place:
        """Without an estimate that is no longer true."""
        stopped = self.pause or self.next_try or (self.freeze and not hotfix) or self.delay_of(place.number)
        unknown = place.standing is Standing.FAR_BACK and (self.delays or (self.failing and self.failing.holds))
        missed = (place.lands_at or 0) < self.now - GRACE
        return replace(place, lands_at=None) if stopped or unknown or missed else place

    def of_change(self, number: int, *, hotfix: bool) -> "Holdups":
        """Those that bear on one change. Its own reason tells of a broken config, or of whatever else blocks it."""
        return replace(
            self,
            freeze=None if hotfix else self.freeze,
            config_error="",
            blocked="",
            failing=self.failing if self.failing and number in self.failing.holds else None,
            delays=[delay for delay in self.delays if number in delay.holds],
        )


def holdups(session: Session, queue: QueueRow, now: float) -> Holdups:
    stalled = queue.failures >= _FAILURES_WORTH_TELLING or queue.not_before > now + GRACE
    found = Holdups(
        now,
        pause_of(session, queue),
        queue.freeze_at(now),
        queue.config_error,
        failing=_last_seen_failing(queue),
        next_try=max(now, queue.not_before) if stalled else None,
    )
    if queue.idle:
        return found
    line = queue.line
    return replace(
        found,
        blocked=_blocked(session, queue),
        failing=_failing(session, queue, line) or found.failing,
        delays=overdue(_runs(session, queue), line, queue.learned, now),
    )


def _blocked(session: Session, queue: QueueRow) -> str:
    waiting = select(EntryRow.reason).filter_by(queue=queue.id, settled=False, state=EntryState.WAITING)
    blocked = waiting.where(col(EntryRow.cause).in_([cause.stored for cause in BLOCKING]))
    return session.exec(blocked.order_by(col(EntryRow.read_at).desc()).limit(1)).first() or ""


def _last_seen_failing(queue: QueueRow) -> FailingBase | None:
    """It holds up nobody yet."""
    jobs = queue.base_fails if queue.failing_tip == queue.tip else {}
    return FailingBase(sorted(jobs), (), max(one["url"] for one in jobs.values())) if jobs else None


def _failing(session: Session, queue: QueueRow, line: Sequence[Place]) -> FailingBase | None:
    if not (jobs := sorted({job for place in line for job in place.base_fails})):
        return None
    of_the_base = select(BuildRow).filter_by(queue=queue.id, base_only=True, troubled=True)
    builds = session.exec(of_the_base.order_by(col(BuildRow.created_at).desc()).limit(_BASE_BUILDS_READ)).all()
    results = (result for build in builds for job, result in build.job_results.items() if job in jobs)
    url = next((result.url for result in results if result.broke), "")
    return FailingBase(jobs, [place.number for place in line if place.base_fails], url)


def _runs(session: Session, queue: QueueRow) -> list[Run]:
    builds = session.exec(select(BuildRow).filter_by(queue=queue.id, state=BuildState.OPEN))
    return [
        Run(build.commit, tuple(build.changes), tuple(build.pending), build.last_start or build.created_at)
        for build in builds
    ]
