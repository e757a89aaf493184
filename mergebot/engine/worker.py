"""A runtime whose passes, sweeps and notifications are Celery tasks, which any worker may take.

Whoever finds work in the database offers it as a task, and whoever takes the task looks there again. What nobody takes
in time is done by the worker that offered it, and with no Redis it is an ordinary runtime. So no task has to arrive.
"""

import math
import threading
import time
from collections.abc import Callable, Collection
from functools import partial

from mergebot.engine.bot import Bot
from mergebot.engine.distributed import Broker, Task
from mergebot.engine.runtime import Runtime, survive
from mergebot.engine.sweeps import remove_unserved
from mergebot.store import chores, queues
from mergebot.store.postgres import end_stalled_transactions
from mergebot.store.queues import Due

_PATIENCE = 3.0
"""Time for which a worker's task may go untaken. The worker that offered it then does it."""
_GLANCE = 1.0  # to see whether one has been taken
_MOST_HOPS = 8  # from one worker with no room to the next
_IDLE_TICKS = 10  # between looks at the database that nothing prompts


class Worker(Runtime):
    def __init__(self, bot: Bot, broker: Broker) -> None:
        super().__init__(bot)
        self._broker, self._idle = broker, min(self._tick * _IDLE_TICKS, threading.TIMEOUT_MAX)
        self._offers: dict[int, tuple[Due, float]] = {}  # with when each was made
        self._asked_for_help_at = -math.inf

    def listen(self, tasks: Collection[Task], stop: Callable[[], None]) -> None:
        handlers: dict[Task, Callable[..., object]] = {
            Task.WAKE: self.wake,
            Task.PASS: lambda **arguments: survive(partial(self._pass, **arguments)),
            Task.SWEEP: partial(survive, self._sweep),
            Task.NOTIFY: partial(survive, self._notify),
        }
        self._broker.listen(f"mergebot@{self._bot.holder}", handlers, {Task.WAKE, *tasks}, stop)

    def _pass(self, queue: int, repository: str, hops: int = 0) -> None:
        """`repository` is for operators to read."""
        if self._knows_the_time() and not self.take(queue) and hops < _MOST_HOPS:
            self._broker.post(Task.PASS, queue=queue, repository=repository, hops=hops + 1)

    def take(self, queue: int) -> bool:
        """Make the pass if it is still due. Returns False if it is, but this process has no turn for it."""
        with self._choosing:
            running = self._running.copy()
            if queue in running or (due := self._bot.due_with_installations().get(queue)) is None:
                return True
            if self._stopping.is_set() or not self._turns.choose({queue: due}, running, self._bot.stalled()):
                return False
            one = self._start(queue, due)
        one.result()
        return True

    def _step(self) -> float:
        if not self._broker.works:
            self._offers.clear()
            return super()._step()
        survive(self._route)
        now = self._bot.clock()
        self._crowded = unoffered = self._offer()
        if unoffered and time.monotonic() > self._asked_for_help_at + self._tick:
            self._asked_for_help_at = time.monotonic()
            self._broker.post(Task.WAKE)  # another worker may have room, and be asleep
        if unoffered or self._offers:
            return min(self._tick, _PATIENCE)
        return min(max(queues.next_timer(self._bot.database, now) - self._bot.clock(), self._tick), self._idle)

    def _offer(self) -> bool:
        """Offer as many passes as this process could make itself. Returns whether more are due."""
        with self._choosing:
            running, stalled = self._running.copy(), self._bot.stalled()
            due = {queue: one for queue, one in self._bot.due_with_installations().items() if queue not in running}
            now = time.monotonic()
            untaken = {queue: offer for queue, offer in self._offers.items() if due.get(queue) == offer[0]}
            self._offers = {queue: offer for queue, offer in untaken.items() if now < offer[1] + _PATIENCE}
            if not self._broker.leaves_to_others(Task.PASS):
                overdue = {queue: due[queue] for queue in untaken if queue not in self._offers}
                for queue in self._turns.choose(overdue, running, stalled):
                    running[queue] = due[queue]
                    self._start(queue, due[queue])
            for queue in self._turns.choose(due, running | {queue: due[queue] for queue in self._offers}, stalled):
                self._offers[queue] = due[queue], now
                self._broker.post(Task.PASS, queue=queue, repository=due[queue].repository)
            return bool(due.keys() - running.keys() - self._offers.keys())

    def _rest(self) -> float:
        return self._idle if self._broker.works else self._tick

    def _see_to_the_sweep(self) -> None:
        def due_at() -> float:
            with self._bot.database.connect() as connection:
                return chores.marked(connection, "sweep") + self._bot.settings.sweep_seconds

        end_stalled_transactions(self._bot.database)
        if (left := due_at() - self._bot.clock()) < self._rest() and not self._stopping.wait(max(left, 0)):
            self._hand_over(Task.SWEEP, lambda: at if (at := due_at()) <= self._bot.clock() else None, self._sweep)
            remove_unserved(self._bot.database, self._bot.settings.data_dir, self._bot.clock())  # whoever took it

    def _see_to_notifications(self) -> None:
        def first_in_line() -> tuple[str, int] | None:
            found = self._notifier.next_due()
            return (found[0].key, found[0].sends) if found else None

        self._hand_over(Task.NOTIFY, first_in_line, self._notify)

    def _hand_over(self, task: Task, waiting: Callable[[], object], work: Callable[[], None]) -> None:
        """`waiting` names the work that is due, if any is. If it goes on naming the same, nobody took the task."""
        if (what := waiting()) is None:
            return
        if self._broker.works:
            self._broker.post(task)
            for _ in range(int(_PATIENCE / _GLANCE)):
                if self._stopping.wait(_GLANCE) or waiting() != what:
                    return
        if not self._broker.leaves_to_others(task):
            work()
