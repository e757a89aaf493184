"""Two ways to make a bot work. Neither has a timer, so nothing happens between a story's steps."""

from concurrent.futures import wait
from functools import cache
from queue import SimpleQueue

from mergebot.engine.runtime import Runtime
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
    """A wake-up crosses Redis to a Celery worker, and the passes run on a worker's threads."""

    def __init__(self, bot):
        self._runtime = Runtime(bot)

    def work(self):
        wake_ups, woken = _celery_worker()
        wake_ups.send()
        woken.get(timeout=60)
        passes = self._runtime.dispatch()
        wait(passes)
        for one in passes:
            one.result()
        return bool(passes)

    def close(self):
        self._runtime.close()


@cache
def _celery_worker():
    from mergebot.engine.distributed import WakeUps

    wake_ups, woken = WakeUps(services.shared_redis().url), SimpleQueue()
    wake_ups.listen(lambda: woken.put(None))
    return wake_ups, woken
