"""Answers kept with their ETags, since a 304 costs no quota.

Each queue has its own, so one cannot crowd out another. Those about a pull request, a commit or a run are forgotten
once the queue is done with it. So memory follows the number of queues and the work in hand, not the work done.
"""

import math
import re
import threading
import zlib
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, replace

from cachetools import LRUCache, TTLCache

_MOST_BYTES = 8 * 2**20  # for one reader, compressed: enough to list some ten thousand repositories
_OVERHEAD = 500
_ABANDONED_AFTER = 24 * 60 * 60.0
_SUBJECT = re.compile(r"/(?:pulls|issues|runs|check-runs)/(\d+)|[/=]([0-9a-f]{40,64})\b|/pulls\?head=([^&]+)")


@dataclass(frozen=True)
class Page:
    etag: str
    content: bytes
    next_url: str | None
    last: int = 0  # the number of its list's last page, if GitHub said
    at: float = 0.0  # when it came, if it is GraphQL's. Its `etag` is then our own


class Answers:
    """One reader's pages, by URL."""

    def __init__(self) -> None:
        self._packed: LRUCache[str, Page] = LRUCache(
            _MOST_BYTES, getsizeof=lambda page: min(len(page.content) + _OVERHEAD, _MOST_BYTES)
        )
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._packed)

    def get(self, url: str) -> Page | None:
        with self._lock:
            page = self._packed.get(url)
        return page and replace(page, content=zlib.decompress(page.content))

    def keep(self, url: str, page: Page) -> None:
        packed = replace(page, content=zlib.compress(page.content, level=1))
        with self._lock:
            self._packed[url] = packed

    def forget_except(self, urls: Collection[str], subjects: Collection[str]) -> None:
        """Answers about the repository as a whole always stay."""
        with self._lock:
            for url in [url for url in self._packed if url not in urls]:
                about = _SUBJECT.search(url)
                if about and not any(name in subjects for name in about.groups()):
                    del self._packed[url]


class Memory:
    """What a process remembers between passes."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self.limited_until: dict[int, float] = {}
        self.last_wait: dict[int, float] = {}  # for a limit that named no time
        self.no_queries_until: dict[int, float] = {}
        self.waiting_since: dict[int, float] = {}  # for an answer, by thread, on the monotonic clock
        self.usual_wait = 1.0  # a moving average over the requests that were answered
        # By installation and resource: the share that is left, and until when.
        self.quotas: dict[tuple[int, str], tuple[float, float]] = {}
        self._readers: TTLCache[Hashable, Answers] = TTLCache(math.inf, _ABANDONED_AFTER, timer=clock)
        self._lock = threading.Lock()

    def __len__(self) -> int:
        """How many answers are kept."""
        with self._lock:
            return sum(map(len, self._readers.values()))

    def answers(self, *reader: Hashable) -> Answers:
        with self._lock:
            known = self._readers.get(reader)
            self._readers[reader] = answers = Answers() if known is None else known  # storing it renews it
        return answers
