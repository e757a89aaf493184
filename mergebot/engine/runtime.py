"""The threads that drive a bot, beside the web server or in a worker.

Every process that has them ticks: it routes, starts what is due, and takes its turn at the sweep. So none of them
is special, and a wake-up only brings the next tick forward.
"""

import fcntl
import itertools
import logging
import os
import secrets
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Set
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from mergebot.engine.bot import Bot
from mergebot.engine.clock import SteadyClock
from mergebot.engine.housekeeping import keep_house
from mergebot.engine.notifier import Notifier
from mergebot.github import GitHubError
from mergebot.github.errors import for_the_log
from mergebot.settings import Settings, SettingsError
from mergebot.store import DatabaseFailure, chores, open_database
from mergebot.store.postgres import ServerClock, end_stalled_transactions
from mergebot.store.queues import Due

log = logging.getLogger(__name__)

_NOTIFY_EVERY = 5.0  # at the least
_LAST_ANSWER = 2.0  # how long a stop waits for a receiver
_SPARE_THREADS = 16
"""Passes in one process that may wait for GitHub on a spare thread. More hold up other queues."""
_GLANCE = 0.05  # to see whether a pass has stalled, while another queue needs its thread
_BREATH = 0.03  # lets a burst of webhooks gather, so that routing takes little from the ingress beside it


class Turns:
    """Shares threads between installations. None may have them all, so a newcomer need not wait for a giant."""

    def __init__(self, threads: int) -> None:
        self._threads, self._most_for_one = threads, max(1, threads - 1)
        self._last_turn: dict[int, int] = {}
        self._turn = itertools.count(1)

    def choose(self, due: dict[int, Due], running: dict[int, Due], stalled: Set[int] = frozenset()) -> list[int]:
        """The queues to start now. `due` is in order. A pass that is `stalled` gives up its thread for a spare one."""
        running = running.copy()
        resting = set(sorted(stalled & running.keys())[:_SPARE_THREADS])
        chosen: list[int] = []
        while len(working := [one for queue, one in running.items() if queue not in resting]) < self._threads:
            load = Counter(one.installation for one in working)
            in_use = {one.repository for one in running.values()}  # its queues share a mirror
            failing_may_start = (
                sum(one.failing for one in working) < max(1, self._threads // 2)
                and sum(running[queue].failing for queue in resting) < _SPARE_THREADS // 2
            )
            allowed = {
                queue: (load[one.installation], self._last_turn.get(one.installation, 0))
                for queue, one in due.items()
                if queue not in running and one.repository not in in_use
                if load[one.installation] < self._most_for_one and (failing_may_start or not one.failing)
            }
            if not allowed:
                break
            chosen.append(queue := min(allowed, key=allowed.__getitem__))
            running[queue] = due[queue]
            self._last_turn[due[queue].installation] = next(self._turn)
        return chosen


class Runtime:
    def __init__(self, bot: Bot) -> None:
        self._bot, self._tick = bot, min(bot.settings.tick_seconds, threading.TIMEOUT_MAX)
        self._woken, self._stopping = threading.Event(), threading.Event()
        self._running: dict[int, Due] = {}
        self._crowded = False  # at the last look, a due queue got no thread
        self._since = bot.clock()
        self._turns = Turns(bot.settings.threads)
        self._pool = ThreadPoolExecutor(bot.settings.threads + _SPARE_THREADS, thread_name_prefix="queue")
        self._notifier = Notifier(bot.settings, bot.database, bot.clock)
        self._choosing, self._sweeping, self._notifying = threading.Lock(), threading.Lock(), threading.Lock()

    def wake(self) -> None:
        self._woken.set()

    @contextmanager
    def running(self) -> Iterator[None]:
        """On the way out, passes that have begun are finished."""
        dispatcher = threading.Thread(target=self._keep_dispatching, name="dispatch", daemon=True)
        dispatcher.start()
        threading.Thread(target=self._keep_sweeping, name="sweep", daemon=True).start()
        threading.Thread(target=self._keep_notifying, name="notify", daemon=True).start()
        try:
            yield
        finally:
            self._stopping.set()
            self.wake()
            dispatcher.join()
            with self._choosing:  # whoever has it next sees that this is a stop
                log.info("stopping; passes to finish: %d", len(self._running))
            self.close()
            self._notifying.acquire(timeout=_LAST_ANSWER)

    def close(self) -> None:
        self._pool.shutdown()

    def dispatch(self) -> list[Future[None]]:
        """Route, and start passes on the threads that are free. Nothing waits here: another process may have room."""
        survive(self._route)  # should it keep failing, the sweep still moves the queues
        with self._choosing:
            running = self._running.copy()  # taken first: a pass that ends meanwhile may have done what made it due
            due = self._bot.due_with_installations()
            chosen = self._turns.choose(due, running, self._bot.stalled())
            self._crowded = bool(due.keys() - running.keys() - {*chosen})
            return [self._start(queue, due[queue]) for queue in chosen]

    def _knows_the_time(self) -> bool:
        return not isinstance(self._bot.clock, SteadyClock) or self._bot.clock.settle()

    def _start(self, queue: int, due: Due) -> Future[None]:
        self._running[queue] = due
        return self._pool.submit(self._run, queue)

    def _route(self) -> None:
        if self._bot.route():
            self.wake()

    def _run(self, queue: int) -> None:
        try:
            if not survive(lambda: self._bot.run(queue)):
                self._stopping.wait(1)  # the database is in trouble, so the queue could not even be told to back off
        finally:
            del self._running[queue]
            self.wake()

    def _step(self) -> float:
        """Returns how long the next may wait for a wake-up."""
        self.dispatch()
        return self._tick

    def _rest(self) -> float:
        """Between looks for a sweep or a notification."""
        return self._tick

    def _keep_dispatching(self) -> None:
        pause = self._tick

        def step() -> None:
            nonlocal pause
            if self._knows_the_time():
                pause = self._step()

        while True:
            self._woken.clear()
            if self._stopping.is_set():
                return
            pause, stalled = self._tick, self._bot.stalled()
            survive(step)
            self._stopping.wait(_BREATH)
            self._doze(pause, stalled)

    def _doze(self, seconds: float, stalled: Set[int]) -> None:
        """Until a wake-up, or until one more pass stalls and so frees a thread that is wanted."""
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0 and not (self._crowded and self._bot.stalled() - stalled):
            if self._woken.wait(min(left, _GLANCE if self._crowded else seconds)):
                return

    def _keep_sweeping(self) -> None:
        survive(lambda: self._sweep(out_of_turn=True))  # this process may be the first after a long gap
        while not self._stopping.wait(min(self._rest(), self._bot.settings.sweep_seconds)):
            survive(self._see_to_the_sweep)

    def _keep_notifying(self) -> None:
        while self._bot.settings.notify_url and not self._stopping.wait(min(self._rest(), _NOTIFY_EVERY)):
            survive(self._see_to_notifications)

    def _see_to_the_sweep(self) -> None:
        self._sweep()

    def _see_to_notifications(self) -> None:
        self._notify()

    def _notify(self) -> None:
        with _if_free(self._notifying) as free:
            while free and not self._stopping.is_set() and self._notifier.send_next():
                pass

    def _sweep(self, *, out_of_turn: bool = False) -> None:
        bot = self._bot
        with _if_free(self._sweeping) as free:
            if not free or self._stopping.is_set() or not self._knows_the_time():
                return
            end_stalled_transactions(bot.database)
            if chores.claim(bot.database, "sweep", every=bot.settings.sweep_seconds, now=bot.clock()) or out_of_turn:
                swept = survive(bot.sweep)
                self.wake()
                if swept:  # GitHub refuses a clock that is far out, by which all history could be old enough to prune
                    keep_house(bot.database, bot.app, bot.clock(), running_since=self._since)


@contextmanager
def _if_free(lock: "threading.Lock") -> Iterator[bool]:
    free = lock.acquire(blocking=False)
    try:
        yield free
    finally:
        if free:
            lock.release()


def survive(work: Callable[[], object]) -> bool:
    try:
        work()
    except GitHubError as error:
        log.warning("%s", for_the_log(error))
    except DatabaseFailure as error:
        log.warning("the database failed: %s", error.orig)
    except Exception:
        log.exception("unexpected failure")
    else:
        return True
    return False


@contextmanager
def open_bot(settings: Settings) -> Iterator[Bot]:
    """With what makes it one process's own: a folder, a name in leases, and a clock."""
    with (_alone if settings.on_sqlite else _one_of_many)(settings) as bot:
        yield bot


@contextmanager
def _alone(settings: Settings) -> Iterator[Bot]:
    """Whoever has the folder's lock knows that its predecessor is dead, and need not wait for that one's leases."""
    settings.make_data_dir()
    lock = try_to_lock(settings.data_dir)
    if lock is None:
        raise SettingsError(f"MERGEBOT_DATA_DIR: another mergebot is using {settings.data_dir}")
    with lock:
        database, holder = open_database(settings.database), f"embedded:{settings.data_dir.resolve()}"
        yield Bot(settings, database, holder=holder, clock=SteadyClock(time.time, database, holder))


@contextmanager
def _one_of_many(settings: Settings) -> Iterator[Bot]:
    """Processes may be given the same data folder. Each takes the first free one inside it, mirrors and all."""
    database = open_database(settings.database)
    settings.make_data_dir()
    folders = (settings.data_dir / f"worker-{number}" for number in itertools.count(1))
    folder, lock = next((folder, lock) for folder in folders if (lock := try_to_lock(folder)))
    holder = f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(6)}"  # containers can share the first two
    shared = ServerClock(database)
    with lock, shared.kept_in_step():
        clock = SteadyClock(shared, database, holder)
        yield Bot(settings.model_copy(update={"data_dir": folder}), database, holder=holder, clock=clock)


def try_to_lock(folder: Path) -> IO[str] | None:
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        lock = (folder / "lock").open("a")
    except OSError as error:
        raise SettingsError(f"MERGEBOT_DATA_DIR: {error}") from None
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        return None
    return lock
