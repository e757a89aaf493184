"""Redis and PostgreSQL going away, and processes that share them starting together."""

import signal

import psycopg

from mergebot.engine.distributed import Broker, Task
from mergebot.store.postgres import Lock
from tests import services
from tests.acceptance.shell import wait_until
from tests.processes.fleet import Fleet
from tests.processes.shop import BUILDS

pytestmark = services.needed

NEVER = 3600


def answers(shop):
    return {attempt.status_code for attempt in shop.sandbox.webhooks.sent}


def test_wake_ups_alone_land_a_change_also_after_redis_is_flushed_and_restarted(shop, fleet, redis):
    fleet.worker(tick_seconds=NEVER, sweep_seconds=NEVER)
    fleet.serve()
    shop.enqueue()
    shop.see_everything_land_once()

    redis.ask("FLUSHALL")
    shop.enqueue()
    shop.see_everything_land_once()

    redis.stop()
    redis.start()
    shop.enqueue()
    shop.see_everything_land_once()


def test_with_redis_down_from_the_start_and_then_hung_queues_move_and_the_ingress_is_quick(shop, fleet, redis):
    redis.stop()
    worker = fleet.worker()
    fleet.serve()
    shop.enqueue()
    shop.see_everything_land_once()

    redis.start()
    redis.process.send_signal(signal.SIGSTOP)
    shop.enqueue()
    shop.see_everything_land_once()

    assert answers(shop) == {202}
    assert max(attempt.duration for attempt in shop.sandbox.webhooks.sent) < 2  # a call to Redis would take that
    worker.terminate()
    assert worker.wait(30) == 0


def test_wake_ups_that_nobody_takes_do_not_pile_up(redis):
    broker = Broker(redis.url)
    for _ in range(20):
        broker.send(Task.WAKE)

    assert redis.ask("LLEN", Task.WAKE.queue) == 1


def test_while_postgres_is_down_nothing_is_accepted_and_afterwards_nothing_is_lost(shop, redis):
    with (
        services.Postgres() as postgres,
        postgres.database() as url,
        Fleet(shop, database_url=url, redis_url=redis.url, sweep_seconds=2) as fleet,
    ):
        fleet.worker()
        fleet.serve()
        crashed = shop.at_the_next_push_to(BUILDS, postgres.stop)
        shop.enqueue()
        assert crashed.wait(60)
        sent = shop.sandbox.webhooks.sent
        since = len(sent) + 1  # one may have been stored just before, and answered just after
        shop.enqueue()
        wait_until(lambda: len(sent) >= since + 3)
        assert {attempt.status_code for attempt in sent[since:]} == {503}

        postgres.start()

        shop.see_everything_land_once()
        wait_until(lambda: sent[-1].status_code == 202)
        assert not fleet.logged(postgres.password, redis.password)


def test_processes_that_start_together_on_an_empty_database_take_turns_to_migrate_it(shop, redis):
    def all_to_wait_for_the_lock():
        assert [process.poll() for process in fleet.processes] == [None] * 3
        return gate.execute("SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted").rowcount == 3

    with (
        services.shared_postgres().database(migrated=False) as url,
        Fleet(shop, database_url=url.replace("postgresql:", "postgres:"), data_dir=shop.directory / "data") as fleet,
    ):
        with psycopg.connect(url, autocommit=True) as gate:
            gate.execute("SELECT pg_advisory_lock(%s)", [Lock.MIGRATING.value])
            fleet.worker(redis_url=redis.url)
            fleet.worker(redis_url=redis.url)
            fleet.start("serve", "--port=0")  # with no Redis, it runs queues itself
            wait_until(all_to_wait_for_the_lock)

        for process in fleet.processes:
            process.ready()
        assert sorted(folder.name for folder in (shop.directory / "data").glob("worker-*")) == [
            f"worker-{number}" for number in (1, 2, 3)
        ]


def test_servers_that_share_postgres_need_no_redis(shop, database_url):
    with Fleet(shop, database_url=database_url, sweep_seconds=0.2) as fleet:
        other = fleet.start("serve", "--port=0")
        fleet.serve()
        other.ready()
        for repository in ("acme/shop", shop.add_repository("warehouse")):
            for branch in shop.propose(3, repository):
                shop.enqueue(branch, repository)

        shop.see_everything_land_once()
        assert not fleet.logged("Traceback", "deadlock")
