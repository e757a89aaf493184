"""Installations share the threads, and processes share a rate limit."""

import socket
import threading
import time

import pytest
from githubkit import GitHub
from sqlmodel import Session, update

from mergebot.engine import Bot
from mergebot.engine.runtime import Runtime, Turns
from mergebot.git import Remote
from mergebot.settings import Settings
from mergebot.store import open_database
from mergebot.store.queues import Due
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
    turns = Turns(threads=1)
    due = {queue: Due(GIANT if queue < 900 else DWARF, f"acme/{queue}") for queue in (100, 101, 102, 900, 901)}
    order = []
    while due:
        [queue] = turns.choose(due, running={})
        order.append(queue)
        del due[queue]

    assert order == [100, 900, 101, 901, 102]


def own(queues, *, failing=False):
    """Each in a repository and an installation of its own."""
    return {queue: Due(queue, f"acme/{queue}", failing) for queue in queues}


SHOP = Due(GIANT, "acme/shop")


@pytest.mark.parametrize(
    ("due", "running", "stalled", "chosen"),
    [
        ({1: SHOP, 2: SHOP} | own([3]), {}, [], [1, 3]),
        ({2: SHOP}, {1: SHOP}, [1], []),
        (own(range(10), failing=True) | own([20]), {}, [], [0, 1, 20]),
        (own([20]), own(range(4)), [], []),
        (own([20]), own(range(10)), range(10), [20]),
        (own([19], failing=True) | own([20]), own(range(8), failing=True), range(8), [20]),
        (own([20]), own(range(20)), range(20), []),
    ],
)
def test_who_gets_a_thread(due, running, stalled, chosen):
    assert Turns(threads=4).choose(due, running, set(stalled)) == chosen


def test_ten_repositories_whose_git_hangs_hold_up_no_other(shop, new_bot, monkeypatch):
    for number in range(10):
        shop.add_repository(f"hung-{number}")
    bot, done = new_bot("bot"), []
    bot.sweep()
    silent = socket.create_server(("127.0.0.1", 0))
    hung_url = f"http://127.0.0.1:{silent.getsockname()[1]}/"
    monkeypatch.setattr(
        "mergebot.engine.bot.Remote", lambda url, token: Remote(hung_url if "hung" in url else url, token)
    )

    def fetch(journal, queue):
        with bot.context(journal, queue) as context:
            context.mirror.open()
            done.append(context.mirror.fetch_base("main"))

    bot._pass, runtime = fetch, Runtime(bot)
    [healthy] = [queue for queue, one in bot.due_with_installations().items() if "hung" not in one.repository]
    with bot.database.begin() as connection:
        connection.execute(update(QueueRow).filter_by(id=healthy).values(not_before=time.time()))  # last in line
    try:
        wait_until(lambda: runtime.dispatch() is not None and done and len(bot.stalled()) == 10, 40)
    finally:
        silent.close()
        runtime.close()


def test_a_pass_that_waits_for_the_api_frees_its_thread_and_that_ends_the_dispatchers_rest(shop, new_bot, monkeypatch):
    bot, answered = new_bot("bot"), threading.Event()
    bot.sweep()
    [queue] = bot.due()
    request, runtime = GitHub.request, Runtime(bot)

    def hang(github, method, url, **options):
        if "/repos/" in url:
            answered.wait(60)
        return request(github, method, url, **options)

    monkeypatch.setattr(GitHub, "request", hang)
    runtime.dispatch()
    runtime._crowded = True
    resting = threading.Thread(target=runtime._doze, args=(3600, frozenset()), daemon=True)
    resting.start()
    try:
        wait_until(lambda: bot.stalled() == {queue} and not resting.is_alive(), 30)
    finally:
        answered.set()
        runtime.close()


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
