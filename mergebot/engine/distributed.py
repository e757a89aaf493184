"""Wake-ups from the ingress to the workers, as a Celery task over Redis.

The task has no arguments: it says "look at the database". So any number of them are worth one, and a lost one
costs a tick. A pass is not a task, because Celery takes minutes to hand back the task of a worker that was killed.
"""

import logging
import ssl
import threading
import time
from collections.abc import Callable
from typing import Any

from celery import Celery
from celery.worker import WorkController
from redis import Redis

log = logging.getLogger(__name__)

QUEUE = "mergebot"
_TASK = "mergebot.wake"
_TIMEOUT = 2.0
_GATHER = 0.02  # deliveries come in bursts
_RETRY = 2.0


class WakeUps:
    def __init__(self, url: str) -> None:
        self._celery = Celery("mergebot", broker=url, set_as_current=False)
        self._celery.conf.update(
            task_default_queue=QUEUE,
            task_ignore_result=True,
            task_publish_retry=False,
            accept_content=["json"],
            worker_prefetch_multiplier=1,
            worker_enable_remote_control=False,
            broker_connection_retry_on_startup=True,
            broker_connection_max_retries=None,
            broker_transport_options={"socket_timeout": _TIMEOUT, "socket_connect_timeout": _TIMEOUT},
            # Left alone, Celery does not check the certificate.
            broker_use_ssl={"ssl_cert_reqs": ssl.CERT_REQUIRED} if url.startswith("rediss:") else None,
        )
        self._redis = self._client(url)

    def _client(self, url: str) -> Redis | None:
        """Left alone, both libraries find fault with a URL's parameters only on another thread, and obscurely."""
        try:
            redis = Redis.from_url(url, socket_timeout=_TIMEOUT, socket_connect_timeout=_TIMEOUT)
            redis.connection_pool.make_connection()  # neither of these connects
            self._celery.connection_for_read()
        except (TypeError, ValueError):
            log.error("MERGEBOT_REDIS_URL: its parameters cannot be used, so there are no wake-ups. Leave them out.")
            return None
        return redis

    def send(self) -> None:
        """Wake some worker. A wake-up that is still waiting will do, so Redis holds about one however long it waits."""
        if self._redis and not self._redis.llen(QUEUE):
            self._celery.send_task(_TASK)

    def sender(self) -> Callable[[], None]:
        """Like `send`, but it neither waits nor fails."""
        wanted = threading.Event()
        threading.Thread(target=self._keep_sending, args=(wanted,), name="wake-ups", daemon=True).start()
        return wanted.set

    def listen(self, wake: Callable[[], None]) -> None:
        """Run a Celery worker for the rest of the process. It holds nothing that a sudden end would lose."""

        @self._celery.task(name=_TASK, shared=False)
        def wake_up() -> None:
            wake()

        if self._redis:
            threading.Thread(target=self._keep_listening, name="celery", daemon=True).start()

    def _keep_sending(self, wanted: threading.Event) -> None:
        while wanted.wait():
            wanted.clear()
            try:
                self.send()
            except Exception as error:
                log.warning("no wake-up was sent, so the workers' next tick will do: %s", error)
                time.sleep(_RETRY)
            time.sleep(_GATHER)

    def _keep_listening(self) -> None:
        self._celery.set_current()
        quiet: dict[str, Any] = {"without_mingle": True, "without_gossip": True, "without_heartbeat": True}
        while True:  # Celery reconnects by itself, but gives up on errors that it does not know
            WorkController(app=self._celery, pool_cls="solo", concurrency=1, **quiet).start()
            time.sleep(_RETRY)
