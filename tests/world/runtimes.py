"""Two ways to make a bot work. Neither has a timer, so nothing happens between a story's steps."""

import uuid
from concurrent.futures import Future
from functools import cache

from tests import services


class Direct:
    def __init__(self, bot):
        self._bot = bot

    def work(self):
        """Make a pass over what is due. Returns whether anything was."""
        while self._bot.route():
            pass
        due = self._bot.due()
        for queue in due:
            self._bot.run(queue)
        return bool(due)

    def close(self):
        pass


class OverCelery:
    """Each pass crosses Redis as a task, and a worker takes it."""

    def __init__(self, bot):
        from mergebot.engine.worker import Worker

        self._bot, self._worker = bot, Worker(bot, _celery().broker)

    def work(self):
        while self._bot.route():
            pass
        due = self._bot.due()
        for queue in due:
            assert _celery().hand(queue, self._worker)
        return bool(due)

    def close(self):
        self._worker.close()


class _Celery:
    """One Celery worker serves every story in the process."""

    def __init__(self):
        from mergebot.engine.distributed import Broker, Task

        self.broker, self._task, self._waiting = Broker(services.shared_redis().url), Task.PASS, {}
        self.broker.listen("stories", {Task.PASS: self._take}, [Task.PASS], stop=lambda: None)

    def hand(self, queue, worker):
        ticket, taken = uuid.uuid4().hex, Future()
        self._waiting[ticket] = worker, taken
        self.broker.send(self._task, queue=queue, ticket=ticket)
        return taken.result(timeout=600)

    def _take(self, queue, ticket):
        worker, taken = self._waiting.pop(ticket)
        try:
            taken.set_result(worker.take(queue))
        except BaseException as error:
            taken.set_exception(error)


_celery = cache(_Celery)
