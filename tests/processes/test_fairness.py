"""Installations share the threads, and processes share a rate limit."""

import threading
import time

import pytest
from sqlmodel import Session, update

from mergebot.engine import Bot
from mergebot.engine.runtime import Runtime, Turns
from mergebot.settings import Settings
from mergebot.store import open_database
from mergebot.store.tables import QueueRow, RepositoryRow
from tests import services
from tests.acceptance.shell import wait_until

GIANT, DWARF = 1, 2


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=services.needed)])
def new_bot(request, shop):
    values = {name.removeprefix("MERGEBOT_").lower(): value for name, value in shop.sandbox.env.items()}
    url = request.getfixturevalue("database_url") if request.param == "postgres" else None
    settings = Settings(**values, database_url=url)
    database = open_database(settings.database)
    yield lambda holder, clock=time.time: Bot(settings, database, holder=holder, clock=clock)
    database.dispose()


def add_due_queues(bot, installation, ids):
    with Session(bot.database) as session:
        for one in ids:
            session.add(
                RepositoryRow(id=one, installation=installation, full_name=f"acme/{one}", default_branch="main")
            )
            session.add(QueueRow(id=one, repository=one, base="main", wake_at=0))
        session.commit()


def test_a_giant_whose_passes_hang_leaves_a_thread_for_a_latecomer(new_bot):
    bot, begun, released = new_bot("bot"), [], threading.Event()
    bot.run = lambda queue: (begun.append(queue), released.wait(60))
    runtime = Runtime(bot)
    add_due_queues(bot, GIANT, range(100, 150))
    try:
        assert len(runtime.dispatch()) == 3
        assert runtime.dispatch() == []

        add_due_queues(bot, DWARF, [900])
        runtime.dispatch()

        wait_until(lambda: sorted(begun) == [100, 101, 102, 900], 10)
    finally:
        released.set()
        runtime.close()


def test_a_queue_whose_worker_died_does_not_go_to_the_back_of_the_line(new_bot):
    bot = new_bot("bot")
    add_due_queues(bot, GIANT, [100, 101, 102])
    with bot.database.begin() as connection:
        a_minute_ago = time.time() - 60
        died = {"holder": "dead", "not_before": a_minute_ago, "lease_until": a_minute_ago + 15}
        connection.execute(update(QueueRow).filter_by(id=101).values(died))

    assert bot.due() == [101, 100, 102]


def test_installations_take_turns_at_a_single_thread():
    turns, due = Turns(threads=1), {100: GIANT, 101: GIANT, 102: GIANT, 900: DWARF, 901: DWARF}
    order = []
    while due:
        [queue] = turns.choose(due, running={})
        order.append(queue)
        del due[queue]

    assert order == [100, 900, 101, 901, 102]


def test_a_rate_limit_that_one_process_meets_holds_back_that_installation_in_all(shop, new_bot):
    shop.add_repository("warehouse")
    unlucky, other = new_bot("unlucky"), new_bot("other")
    unlucky.sweep()
    first, second = unlucky.due()
    add_due_queues(other, DWARF, [900])

    shop.sandbox.rate_limit(600)
    unlucky.run(first)

    assert other.due() == [900]
    assert sorted(new_bot("later", lambda: time.time() + 602).due()) == [first, second, 900]
    other.sweep()
    assert [request.status for request in shop.sandbox.requests].count(403) == 1
