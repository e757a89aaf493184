"""What operators see and steer with Celery's own command, and what a worker does with a task."""

import json
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from sqlmodel import update

from mergebot.engine.clock import SteadyClock
from mergebot.engine.distributed import Task
from mergebot.engine.worker import Worker
from mergebot.store.tables import QueueRow
from tests import services
from tests.acceptance.shell import ENVIRONMENT, wait_until
from tests.processes.shop import BUILDS
from tests.processes.test_fairness import GIANT, add_due_queues, new_bot  # noqa: F401


def celery(redis, *arguments):
    """The answers, by worker."""
    command = [sys.executable, "-m", "celery", *arguments, "--json", "--timeout=3"]
    done = subprocess.run(command, env=ENVIRONMENT | {"CELERY_BROKER_URL": redis.url}, capture_output=True, check=False)
    return json.loads(done.stdout or "{}")


@pytest.fixture
def receiver():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.events.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["event"])
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.events = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@services.needed
def test_celery_shows_a_pass_on_the_worker_that_it_is_routed_to_and_stops_workers(shop, fleet, redis, receiver):
    settings = {"sweep_seconds": 2, "notify_url": f"http://127.0.0.1:{receiver.server_port}"}
    workers = [
        fleet.start("worker", "--only=pass", **settings),
        fleet.start("worker", "--only=sweep", "--only=notify", **settings),
    ]
    fleet.serve(**settings)
    for_passes, for_chores = (f"mergebot@{worker.ready().holder}" for worker in workers)
    wait_until(lambda: len(celery(redis, "inspect", "ping")) == 2)
    active = {}
    looked = shop.at_the_next_push_to(BUILDS, lambda: active.update(celery(redis, "inspect", "active")))
    [branch] = shop.propose(1)
    shop.enqueue(branch)
    assert looked.wait(60)

    assert (Task.PASS, "acme/shop") in [(task["name"], task["kwargs"].get("repository")) for task in active[for_passes]]
    shop.see_everything_land_once()
    shop.enqueue(shop.propose_a_rival_to(branch))
    wait_until(lambda: receiver.events == ["ejected"])
    taken = {name: stats["total"].keys() - {Task.WAKE} for name, stats in celery(redis, "inspect", "stats").items()}
    assert taken == {for_passes: {Task.PASS}, for_chores: {Task.SWEEP, Task.NOTIFY}}

    shutdown = [sys.executable, "-m", "celery", "control", "shutdown"]
    subprocess.run(shutdown, env=ENVIRONMENT | {"CELERY_BROKER_URL": redis.url}, capture_output=True, check=False)
    assert [worker.wait(60) for worker in workers] == [0, 0]
    assert not fleet.logged("Traceback")


@pytest.fixture
def rig(new_bot):  # noqa: F811
    """A worker whose passes hang, and whose tasks go nowhere."""
    rig = SimpleNamespace(bot=new_bot("bot"), begun=[], posted=[], released=threading.Event())
    rig.bot.run = lambda queue: (rig.begun.append(queue), rig.released.wait(60))
    rig.broker = SimpleNamespace(works=True, leaves_to_others=lambda task: False)
    rig.broker.post = lambda task, **arguments: rig.posted.append((task, arguments.get("queue")))
    rig.worker = Worker(rig.bot, rig.broker)
    yield rig
    rig.released.set()
    rig.worker.close()


def test_passes_that_nobody_takes_are_made_by_who_offered_them_and_those_with_no_turn_are_handed_on(rig, monkeypatch):
    add_due_queues(rig.bot, GIANT, range(100, 150))
    rig.worker._step()
    assert (rig.posted, rig.begun) == ([(Task.PASS, 100), (Task.PASS, 101), (Task.PASS, 102), (Task.WAKE, None)], [])

    monkeypatch.setattr("mergebot.engine.worker._PATIENCE", 0)
    rig.worker._step()
    wait_until(lambda: len(rig.begun) == 3)
    rig.posted.clear()
    for queue in (100, 103, 999):  # under way, with no turn, and not due
        rig.worker._pass(queue, "acme/shop")

    assert (rig.posted, sorted(rig.begun)) == ([(Task.PASS, 103)], [100, 101, 102])


def test_a_task_makes_no_pass_just_after_the_clock_has_jumped(rig):
    add_due_queues(rig.bot, GIANT, [100])
    assert rig.bot.due() == [100]
    rig.released.set()
    ahead = [0]
    rig.bot.clock = SteadyClock(lambda: time.time() + ahead[0], rig.bot.database, "bot")
    ahead[0] = 86400

    rig.worker._pass(100, "acme/shop")

    assert rig.begun == []


def test_an_idle_worker_sleeps_until_the_next_timer_and_ticks_only_without_redis(rig):
    now = int(time.time())
    rig.bot.clock = lambda: now
    assert rig.worker._step() == 5

    add_due_queues(rig.bot, GIANT, [100])
    with rig.bot.database.begin() as connection:
        connection.execute(update(QueueRow).values(wake_at=now + 2))
    assert rig.worker._step() == 2

    rig.broker.works = False
    assert rig.worker._step() == 0.5
