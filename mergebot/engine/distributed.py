"""The Celery tasks, and the Redis that carries them.

A task only says what to look at in the database, so one that is lost, late or repeated does no harm. Celery takes
minutes to hand back the task of a worker that was killed, so none is handed back: leases do that.
"""

import logging
import ssl
import threading
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from enum import StrEnum
from queue import Empty, SimpleQueue
from typing import Any

from celery import Celery
from celery.concurrency.base import BasePool, apply_target
from celery.worker import WorkController
from redis import Redis

log = logging.getLogger(__name__)

_TIMEOUT = 2.0
_GATHER = 0.02  # deliveries come in bursts
_RETRY = 2.0
_PING_EVERY = 1.0
_MOST_WAITING = 100


class Task(StrEnum):
    WAKE = "mergebot.wake"
    PASS = "mergebot.pass"
    SWEEP = "mergebot.sweep"
    NOTIFY = "mergebot.notify"

    @property
    def queue(self) -> str:
        """In Celery's sense. Each task has its own, so that each can be routed."""
        return self.value


class _Threads(BasePool):
    """A thread for each task. The worker keeps their number down, and chooses which of them a stop waits for."""

    signal_safe = False
    app: Celery

    def on_apply(self, target: Any, args: Any, kwargs: Any, callback: Any, accept_callback: Any, **_: Any) -> None:
        def run() -> None:
            self.app.set_current()
            apply_target(target, args, kwargs, callback, accept_callback)

        threading.Thread(target=run, name="task", daemon=True).start()


class Broker:
    def __init__(self, url: str) -> None:
        self._celery = Celery("mergebot", broker=url, set_as_current=False)
        self._celery.conf.update(
            task_default_queue=Task.WAKE.queue,
            task_ignore_result=True,
            task_publish_retry=False,
            accept_content=["json"],
            worker_prefetch_multiplier=0,  # no task waits in a worker: it starts at once, or is handed on
            worker_enable_prefetch_count_reduction=False,
            broker_connection_retry_on_startup=True,
            broker_connection_max_retries=None,
            broker_transport_options={"socket_timeout": _TIMEOUT, "socket_connect_timeout": _TIMEOUT},
            # Left alone, Celery does not check the certificate.
            broker_use_ssl={"ssl_cert_reqs": ssl.CERT_REQUIRED} if url.startswith("rediss:") else None,
        )
        self._redis = self._client(url)
        self._outbox: SimpleQueue[tuple[Task, dict[str, Any]]] = SimpleQueue()
        self._controller: Any = None
        self.works = False  # whether Redis answered last time. Only a process that listens keeps asking.

    def _client(self, url: str) -> Redis | None:
        """Left alone, both libraries find fault with a URL's parameters only on another thread, and obscurely."""
        try:
            redis = Redis.from_url(url, socket_timeout=_TIMEOUT, socket_connect_timeout=_TIMEOUT)
            redis.connection_pool.make_connection()  # neither of these connects
            self._celery.connection_for_read()
        except (TypeError, ValueError):
            log.error("MERGEBOT_REDIS_URL: its parameters cannot be used, so there are no tasks. Leave them out.")
            return None
        return redis

    def send(self, task: Task, **arguments: Any) -> None:
        """Tasks that nobody takes do not pile up. Of those with no arguments, any number are worth one."""
        if self._redis and self._redis.llen(task.queue) < (_MOST_WAITING if arguments else 1):
            self._celery.send_task(task.value, kwargs=arguments, queue=task.queue)

    def post(self, task: Task, **arguments: Any) -> None:
        """Like `send`, but it neither waits nor fails. It is for a process that listens."""
        if self.works:
            self._outbox.put((task, arguments))

    def waker(self) -> Callable[[], None]:
        """Wakes some worker, and neither waits nor fails."""
        wanted = threading.Event()
        threading.Thread(target=self._keep_waking, args=(wanted,), name="wake-ups", daemon=True).start()
        return wanted.set

    def listen(
        self,
        name: str,
        handlers: Mapping[Task, Callable[..., object]],
        tasks: Collection[Task],
        stop: Callable[[], None],
    ) -> None:
        """Take `tasks` for the rest of the process. `stop` is called on `celery control shutdown`."""
        for task, handler in handlers.items():
            self._register(task, handler)
        if self._redis:
            queues = [task.queue for task in tasks]
            threading.Thread(target=self._keep_listening, args=(name, queues, stop), name="celery", daemon=True).start()
            threading.Thread(target=self._keep_posting, args=(self._redis,), name="outbox", daemon=True).start()

    def leaves_to_others(self, task: Task) -> bool:
        """Whether an operator has routed it away from this worker. With no Redis, there are no routes."""
        consumer = self._controller and self._controller.consumer.task_consumer
        return bool(self.works and consumer and all(queue.name != task.queue for queue in consumer.queues))

    def _register(self, task: Task, handler: Callable[..., object]) -> None:
        @self._celery.task(name=task.value, shared=False)
        def run(**arguments: Any) -> None:
            handler(**arguments)

    def _keep_waking(self, wanted: threading.Event) -> None:
        while wanted.wait():
            wanted.clear()
            try:
                self.send(Task.WAKE)
            except Exception as error:
                log.warning("no wake-up was sent, so the workers' next tick will do: %s", error)
                time.sleep(_RETRY)
            time.sleep(_GATHER)

    def _keep_posting(self, redis: Redis) -> None:
        while True:
            try:
                redis.ping()
                self.works = True
                with suppress(Empty):
                    while True:
                        task, arguments = self._outbox.get(timeout=_PING_EVERY)
                        self.send(task, **arguments)
            except Exception as error:
                if self.works:
                    log.warning("Redis failed, so this worker goes on by itself: %s", error)
                self.works = False
                time.sleep(_RETRY)

    def _keep_listening(self, name: str, queues: list[str], stop: Callable[[], None]) -> None:
        self._celery.set_current()
        quiet: dict[str, Any] = {"without_mingle": True, "without_gossip": True, "without_heartbeat": True}
        while True:  # Celery reconnects by itself, but gives up on errors that it does not know
            self._controller = WorkController(self._celery, name, pool_cls=_Threads, queues=queues, **quiet)
            self._controller.start()
            if self._controller.exitcode == 0:
                return stop()
            time.sleep(_RETRY)
