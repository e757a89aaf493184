"""The engine as a runtime sees it: route, sweep, and run whichever queues are due. An operator may `resolve`."""

import logging
import math
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from http import HTTPStatus

from cachetools import LRUCache

from mergebot.engine import router, sweeps
from mergebot.engine.base import Memo
from mergebot.engine.clock import SLACK
from mergebot.engine.context import RETRY_SECONDS, Context
from mergebot.engine.effects import intend_to_notify
from mergebot.engine.effects.protocol import Effect
from mergebot.engine.queue_pass import QueuePass
from mergebot.git import GitError, Mirror, Remote, TooMuch, Unreachable
from mergebot.github import App, GitHubError, NotSent, OutOfQueries, OutOfReach, RateLimited, Refused, Unavailable
from mergebot.github.errors import BadCredentials, TooEarly, for_the_log
from mergebot.planning import notices, pacing
from mergebot.settings import Settings
from mergebot.store import (
    Database,
    DatabaseFailure,
    Journal,
    LeaseLost,
    chores,
    lease,
    operations,
    outages,
    queues,
    repositories,
    times,
)
from mergebot.store.tables import EffectRow, EffectState, HintRow, QueueRow, RepositoryRow

log = logging.getLogger(__name__)

_LONGEST_BACKOFF = 60
_STUCK_AFTER = 10
"""Failed passes of one queue in a row. The notification `blocked` is then sent."""
_CHECK_THE_CLOCK_EVERY = 10.0
_BATCHES_A_TICK = 10
_NEW_INSTALLATIONS_EVERY = 2.0
_PATIENCE = 60.0  # of an operator, with a queue that is busy
_COMMIT = ("the full id of the commit that landed", "[0-9a-f]{40}|[0-9a-f]{64}")
_CHECK_RUN = ("the check run's id", "[0-9]{1,18}")
_RESULTS = {
    "LandByMerge": _COMMIT,
    "LandByPush": _COMMIT,
    "CreateCheckRun": _CHECK_RUN,
    "CreateReport": _CHECK_RUN,
    "Comment": ("the comment's id", "[0-9]{1,18}"),
}


class Bot:
    def __init__(self, settings: Settings, database: Database, *, holder: str, clock: Callable[[], float] = time.time):
        """`holder` names this process in leases. No two living processes may share one."""
        self.settings, self.database, self.clock = settings, database, clock
        self.app = App(settings, clock)
        self.holder = holder
        self._memos: LRUCache[int, Memo] = LRUCache(32)
        self._memos_lock = threading.Lock()
        self._mirrors: dict[int, Mirror] = {}  # of the passes under way
        self._threads: dict[int, int] = {}  # the same
        self._renewed: set[int] = set()  # queues whose mirror was discarded since their last good pass
        self._clock_checked_at = -math.inf
        self._was_installed = True  # at the last sweep, so that the log gives the link once

    def route(self) -> bool:
        """Returns whether more may be waiting. It stops short so that a flood cannot keep passes from starting."""
        self._check_the_clock()
        if not self._knows_whom_to_serve():
            return False
        allows = self.app.accounts.serves
        routed = (router.route(self.database, self.app.id, self.clock(), allows) for _ in range(_BATCHES_A_TICK))
        return all(count == router.BATCH for count in routed)

    def _check_the_clock(self) -> None:
        """If it has gone back, mend what it wrote while it was ahead."""
        now, before = self.clock(), self._clock_checked_at
        if abs(now - before) < _CHECK_THE_CLOCK_EVERY:
            return
        self._clock_checked_at = now
        if before > now + SLACK:
            self.app = App(self.settings, self.clock)  # it keeps times of its own
        if (ahead := times.advance(self.database, now) - now) > SLACK:
            try:
                self.app.installations()  # GitHub refuses a clock that is far out, so it is not this one that is wrong
            except GitHubError as error:
                log.error("the clock has gone back by %.0f seconds, and GitHub does not answer: %s", ahead, error)
                return
            log.error("the clock had been %.0f seconds ahead, so the times stored since were set back", ahead)
            times.set_back(self.database, self.clock())
            outages.note(self.database, now, now)

    def _knows_whom_to_serve(self) -> bool:
        """Until it does, webhooks and queues wait."""
        try:
            return self.app.accounts.are_known()
        except GitHubError as error:
            log.warning("GitHub did not say who owns the App: %s", for_the_log(error))
            return False

    def sweep(self) -> None:
        installations = self._installations()
        if not installations and self._was_installed:
            log.info("the App is not installed anywhere. Install it at %s", self.app.install_url)
        self._was_installed = bool(installations)
        repositories.forget_others(self.database, installations, self.clock())
        self._sweep_each(installations)
        sweeps.remove_unserved(self.database, self.settings.data_dir, self.clock())

    def _installations(self) -> list[int]:
        """A queue that only waits for its builds makes no pass, and would not see an outage."""
        try:
            installations = self.app.installations()
        except GitHubError as error:
            if isinstance(error, BadCredentials) or (
                isinstance(error, Refused) and error.status == HTTPStatus.NOT_FOUND
            ):
                self._note_refusal(self.clock())
            if _is_an_outage(error):
                outages.note(self.database, self.clock(), self.clock() + min(self.settings.sweep_seconds, 60))
            raise
        self._note_refusal(0)
        return installations

    def _note_refusal(self, at: float) -> None:
        with self.database.begin() as connection:
            if at or chores.marked(connection, chores.APP_REFUSED):
                chores.mark(connection, chores.APP_REFUSED, at)

    def find_new_installations(self) -> None:
        """Ahead of the sweep, for someone who is waiting. However many ask, GitHub is asked only every few seconds."""
        if chores.claim(self.database, "new installations", every=_NEW_INSTALLATIONS_EVERY, now=self.clock()):
            self._sweep_each([one for one in self.app.installations() if not repositories.served(self.database, one)])

    def _sweep_each(self, installations: list[int]) -> None:
        limited = chores.held_back(self.database, self.clock())
        for installation in (one for one in installations if one not in limited):
            try:
                with self._sharing_limits(installation):
                    sweeps.sweep(self.database, self.app, installation, self.clock())
            except GitHubError as error:
                log.warning("installation %d was not swept: %s", installation, for_the_log(error))

    def due(self) -> list[int]:
        """The queues that have something to do now: those whose pass was cut short, then the longest left alone."""
        return list(self.due_with_installations())

    def due_with_installations(self) -> dict[int, queues.Due]:
        if not self._knows_whom_to_serve():
            return {}
        now = self.clock()
        due = queues.due(self.database, self.holder, now)
        if not due or chores.sees_another_bot(self.database):
            return {}
        limited = chores.held_back(self.database, now)
        served = (
            (queue, one) for queue, one in due.items() if self.app.accounts.serves(one.repository.partition("/")[0])
        )
        return {queue: one for queue, one in served if one.installation not in limited}

    def stalled(self) -> set[int]:
        """The queues whose pass has been waiting a while for GitHub."""
        now, mirrors, threads = time.monotonic(), self._mirrors.copy(), self._threads.copy()
        asked, patience = self.app.memory.waiting_since, pacing.patience(self.app.memory.usual_wait)
        on_git = {queue for queue, mirror in mirrors.items() if mirror.waiting_since < now - pacing.LEAST_PATIENCE}
        return on_git | {queue for queue, one in threads.items() if asked.get(one, now) < now - patience}

    def run(self, queue_id: int) -> None:
        """Make one pass, unless another writer has the queue. A pass that fails is tried again later."""
        with lease(self.database, queue_id, self.holder, self.clock) as journal:
            if journal is None:
                return
            self._threads[queue_id] = threading.get_ident()
            try:
                self._pass(journal, journal.queue)
            except LeaseLost:
                log.warning("queue %d: another writer has taken over", queue_id)
            except Exception as error:
                expected = isinstance(error, GitHubError | GitError | DatabaseFailure)
                level = logging.INFO if isinstance(error, TooEarly) else logging.WARNING if expected else logging.ERROR
                log.log(level, "queue %d: %s", queue_id, for_the_log(error), exc_info=not expected)
                with suppress(LeaseLost):
                    self._back_off(journal, queue_id, error)
            finally:
                self._threads.pop(queue_id, None)

    def _pass(self, journal: Journal, queue: QueueRow) -> None:
        queue.not_before = self.clock()
        with self.context(journal, queue) as context:
            QueuePass(context, partial(self._memo, queue.id, context.mirror)).run()
        if context.checks_went_unread:
            outages.note(self.database, self.clock(), self.clock() + RETRY_SECONDS, queue=queue.id)

    @contextmanager
    def context(self, journal: Journal, queue: QueueRow) -> Iterator[Context]:
        """For whoever holds the queue's lease."""
        known = journal.get(RepositoryRow, queue.repository)
        with (
            self._sharing_limits(known.installation),
            self._doubting(known),
            self.app.repo(known.installation, known.id, known.full_name, queue.base) as repo,
        ):
            remote = Remote(repo.facts.clone_url, partial(self.app.token, known.installation, only=known.id))
            with closing(Mirror(sweeps.path_of(self.settings.data_dir, known.id), remote)) as mirror:
                limits = self.settings.in_flight_seconds, self.settings.pushes_per_minute, self.settings.writes_per_hour
                renewed, notifies = queue.id in self._renewed, self.settings.notify_url is not None
                self._mirrors[queue.id] = mirror
                try:
                    yield Context(queue, journal, repo, mirror, self.clock, *limits, renewed, notifies)
                except GitError as error:
                    if not isinstance(error, Unreachable | TooMuch):  # it is only a cache, and may be what is wrong
                        mirror.discard()
                        self._renewed.add(queue.id)
                    raise
                finally:
                    self._mirrors.pop(queue.id, None)
                self._renewed.discard(queue.id)

    @contextmanager
    def _sharing_limits(self, installation: int) -> Iterator[None]:
        """GitHub may ban an App that keeps asking, so a rate limit that one process meets holds back the others."""
        try:
            yield
        except RateLimited as limit:
            if not isinstance(limit, OutOfQueries):
                chores.hold_back(self.database, installation, limit.until)
            raise

    @contextmanager
    def _doubting(self, known: RepositoryRow) -> Iterator[None]:
        """A repository that is not as it is stored has the next sweep find out, even if no webhook tells."""
        try:
            yield
        except (OutOfReach, Unreachable, Refused):
            self.app.forget_token(known.installation, known.id)
            repositories.doubt(self.database, known.installation, self.clock())
            raise

    def _memo(self, queue_id: int, mirror: Mirror) -> Memo:
        generation = mirror.open()
        with self._memos_lock:
            memo = self._memos.get(queue_id)
            if memo is None or memo.generation != generation:
                memo = self._memos[queue_id] = Memo(generation, mirror)
        memo.git = mirror
        return memo

    def _back_off(self, journal: Journal, queue_id: int, error: Exception) -> None:
        queue = journal.get(QueueRow, queue_id)  # afresh, so that nothing that the failed pass changed is saved
        delay = min(2 ** min(queue.failures, 10), _LONGEST_BACKOFF)
        until = error.until if isinstance(error, RateLimited | TooEarly) else self.clock() + delay
        if _is_an_outage(error):
            outages.note(self.database, self.clock(), until, queue=queue_id)
        queue.failures, queue.not_before, queue.wake_at = queue.failures + 1, until, until
        stuck = self.settings.notify_url and queue.failures == _STUCK_AFTER
        notice = notices.of_failing_passes(_STUCK_AFTER)
        journal.save(queue, *(intend_to_notify(journal, f"{queue.id}/{queue.fence}/stuck", notice) if stuck else []))


def _is_an_outage(error: Exception) -> bool:
    return isinstance(error, Unavailable | NotSent | Unreachable) and not isinstance(error, RateLimited | OutOfReach)


class CannotResolve(Exception):
    pass


def resolve(bot: Bot, key: str, *, done: bool, result: str, by: str) -> None:
    """Hold an operator's word on an effect of unknown outcome against what GitHub shows, and then record it.

    One that is not done is sent again at once if it is still wanted.
    """
    record = operations.effect(bot.database, key)
    if record is None:
        raise CannotResolve(f"no effect has the key {key}")
    what, pattern = _RESULTS.get(record.kind, ("", ".*"))
    if done and not re.fullmatch(pattern, result):
        raise CannotResolve(f"--done needs --result with {what}")
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        try:
            with lease(bot.database, record.queue, bot.holder, bot.clock) as journal:
                if journal:
                    with bot.context(journal, journal.queue) as context:
                        return _record(context, key, result if done else None, by)
        except TooEarly as early:  # each run of the command has a new token
            time.sleep(max(0, early.until - bot.clock()))
        time.sleep(0.1)
    raise CannotResolve("the queue has been busy for a minute; try again")


def _record(context: Context, key: str, result: str | None, by: str) -> None:
    """`result` is None if the operator says that it is not done."""
    journal = context.journal
    record = journal.get(EffectRow, key)
    if record.state != EffectState.UNKNOWN:
        raise CannotResolve(f"{key} is {record.state}, not unknown")
    effect = Effect.of(record)
    context.mirror.open()
    made = None if result is None else effect.as_reported(context, result)
    if made is None and (found := effect.read_back(context)) is not None:
        raise CannotResolve(f"GitHub shows that {key} did happen" + (f", and made {found}" if found else ""))
    if made is None and result is not None:
        raise CannotResolve(f"GitHub does not show that this happened: {effect.describe()}. Nothing was changed.")
    record.state, record.detail = (EffectState.INTENDED, "") if made is None else (EffectState.DONE, made)
    line = journal.line("resolved", f"as {'not done' if made is None else 'done'}, by {by}", record.number, key)
    journal.save(record, line, HintRow(queue=record.queue))
