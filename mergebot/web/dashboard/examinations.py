"""The doctor's latest word on each repository. It fetches the base's tip, so it runs apart from the page that asks."""

import logging
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass

from cachetools import LRUCache

from mergebot.doctor import Diagnosis, NothingToExamine, examine
from mergebot.git import GitError
from mergebot.github import App, GitHubError
from mergebot.store.tables import RepositoryRow
from mergebot.web.setup.manifest import needs

log = logging.getLogger(__name__)

_PATIENCE = 2.0  # of a page that someone has just opened
# How long to rest before looking again, as multiples of the time that the last look took.
_REST_FOR_A_PERSON, _REST_FOR_A_SCRIPT = 1, 20


@dataclass(frozen=True)
class _Look:
    found: Diagnosis | str
    took: float
    ended: float


class Examinations:
    def __init__(self, app: App) -> None:
        self._app, self._lock = app, threading.Lock()
        self._pool = ThreadPoolExecutor(1, thread_name_prefix="doctor")
        self._looks: LRUCache[int, _Look] = LRUCache(256)
        self._under_way: dict[int, Future[None]] = {}

    def latest(self, repository: RepositoryRow, *, eager: bool) -> Diagnosis | str:
        """Or else why the doctor could not look, which is empty while its first look is under way."""
        rest, key = _REST_FOR_A_PERSON if eager else _REST_FOR_A_SCRIPT, repository.id
        with self._lock:
            last = self._looks.get(key)
            if key not in self._under_way and (last is None or time.monotonic() >= last.ended + rest * last.took):
                self._under_way[key] = self._pool.submit(self._look, key, repository.full_name)
            awaited = [self._under_way[key]] if eager and key in self._under_way else []
        wait(awaited, _PATIENCE)
        with self._lock:
            return self._looks[key].found if key in self._looks else ""

    def _look(self, key: int, name: str) -> None:
        began = time.monotonic()
        found: Diagnosis | str
        try:
            found = examine(self._app, name, None, needs().reasons, needs().events)
        except (NothingToExamine, GitHubError, GitError) as error:
            found = str(error)
        except Exception:
            log.exception("the doctor failed on %s", name)
            found = "the bot's log has the cause"
        with self._lock:
            self._looks[key] = _Look(found, max(time.monotonic() - began, 0.5), time.monotonic())
            del self._under_way[key]
