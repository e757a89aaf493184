"""The runtime that needs no other service: a few threads beside the web server."""

import fcntl
import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from mergebot.engine.bot import Bot
from mergebot.github import GitHubError
from mergebot.settings import SettingsError

log = logging.getLogger(__name__)

_WORKERS = 4
_TICK = 0.5  # how closely timers are kept


@contextmanager
def sole_owner(data_dir: Path) -> Iterator[str]:
    """Lock the data folder, and name the lease holder that owns it.

    Whoever holds the lock knows that its predecessor is dead, and need not wait for that one's leases to end.
    """
    try:
        data_dir.mkdir(parents=True, exist_ok=True, mode=0o700)
        lock = (data_dir / "lock").open("a")
    except OSError as error:
        raise SettingsError(f"MERGEBOT_DATA_DIR: {error}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SettingsError(f"MERGEBOT_DATA_DIR: another mergebot is using {data_dir}") from None
        yield f"embedded:{data_dir.resolve()}"


class Embedded:
    def __init__(self, bot: Bot) -> None:
        self._bot = bot
        self._woken, self._stopping = threading.Event(), threading.Event()
        self._running: set[int] = set()
        self._pool = ThreadPoolExecutor(_WORKERS, thread_name_prefix="queue")

    def wake(self) -> None:
        self._woken.set()

    @contextmanager
    def running(self) -> Iterator[None]:
        """On the way out, passes that have begun are finished."""
        threads = [threading.Thread(target=loop, daemon=True) for loop in (self._dispatch, self._sweep)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._stopping.set()
            self.wake()
            threads[0].join()
            self._pool.shutdown(cancel_futures=True)

    def _dispatch(self) -> None:
        while not self._stopping.is_set():
            self._woken.clear()
            _survive(self._start_due_queues)
            self._woken.wait(_TICK)

    def _start_due_queues(self) -> None:
        self._bot.route()
        busy = set(self._running)  # taken first: a pass that ends meanwhile may have done what made it due
        for queue in self._bot.due():
            if queue not in busy:
                self._running.add(queue)
                self._pool.submit(self._run, queue)

    def _run(self, queue: int) -> None:
        if not _survive(lambda: self._bot.run(queue)):
            time.sleep(_TICK)  # the database is in trouble, so the queue could not even be told to back off
        self._running.discard(queue)
        self.wake()

    def _sweep(self) -> None:
        while not self._stopping.is_set():
            _survive(self._bot.sweep)
            self.wake()
            self._stopping.wait(self._bot.settings.sweep_seconds)


def _survive(work: Callable[[], None]) -> bool:
    try:
        work()
    except GitHubError as error:
        log.warning("%s", error)
    except Exception:
        log.exception("unexpected failure")
    else:
        return True
    return False
