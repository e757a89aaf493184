"""What can go wrong only when processes share PostgreSQL."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from sqlalchemy.exc import DBAPIError
from sqlmodel import Session, func, select, update

from mergebot.engine import router, sweeps
from mergebot.planning.facts import Repository
from mergebot.store import lease, open_database, postgres
from mergebot.store.queues import ensure_queue
from mergebot.store.tables import HintRow, QueueRow, RepositoryRow
from tests import services
from tests.acceptance.shell import wait_until
from webhooks import Inbox

pytestmark = services.needed

LOCK_THE_QUEUE = update(QueueRow).values(failures=1)


@pytest.fixture
def database(monkeypatch):
    monkeypatch.setattr(postgres, "STALL_SECONDS", 2)
    with services.shared_postgres().database() as url:
        database = open_database(url)
        with database.begin() as connection:
            connection.execute(ensure_queue("postgresql", 1, "main"))
        yield database
        database.dispose()


def deliver_labels(database, numbers_by_repository):
    inbox, stored = Inbox(database), []
    for repository, number in numbers_by_repository:
        side = {"sha": "a" * 40, "ref": "main", "repo": {"id": repository}}
        pull = {"number": number, "head": side, "base": side, "state": "open", "updated_at": "2026-01-01T00:00:00Z"}
        where = {"id": repository, "full_name": f"a/{repository}", "default_branch": "main"}
        payload = {"action": "labeled", "label": {"name": "go"}, "installation": {"id": 7}, "repository": where}
        body = json.dumps(payload | {"pull_request": pull | {"title": "Change"}}).encode()
        stored.append(inbox.store(f"{len(stored):04}", "pull_request", body))
    assert all(one.result() for one in stored)


def labels_hinted(database):
    with Session(database) as session:
        return sorted(session.exec(select(HintRow.number).where(HintRow.topic == "label")))


def test_a_writer_frozen_between_statements_loses_its_locks(database):
    with database.connect() as frozen:
        frozen.execute(LOCK_THE_QUEUE)

        with lease(database, 1, "successor", time.time) as journal:
            assert journal.one(select(QueueRow.failures)) == 0
        with pytest.raises(DBAPIError):
            frozen.commit()


def test_a_writer_frozen_halfway_through_a_batch_loses_its_locks(database):
    def lockable():
        with Session(database) as session:
            return bool(session.exec(select(QueueRow.id).with_for_update(skip_locked=True)).all())

    def the_lock_to_go():
        postgres.end_stalled_transactions(database)
        return lockable()

    with database.connect() as frozen:
        wire = frozen.connection.driver_connection.pgconn
        wire.enter_pipeline_mode()
        wire.send_query_params(b"UPDATE queue SET failures = 1", None)
        wire.send_flush_request()
        wire.flush()
        wait_until(lambda: not lockable())

        wait_until(the_lock_to_go, 15)
        frozen.invalidate()


def test_a_machine_whose_clock_is_wrong_keeps_the_servers_time(database, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 0.0)
    clock = postgres.ServerClock(database)

    with database.connect() as connection:
        assert clock() == pytest.approx(connection.scalar(select(func.clock_timestamp())).timestamp(), abs=1)


def test_routers_and_sweeps_that_meet_the_same_repositories_in_other_orders_do_not_deadlock(database):
    ids = list(range(2**40, 2**40 + 50))
    deliver_labels(database, [(one, number) for number, one in enumerate([*ids, *reversed(ids)], 1)])

    def sweep(order):
        found = [Repository(one, f"a/{one}", "main", "", "", frozenset()) for one in order]
        sweeps.sweep(database, SimpleNamespace(repositories=lambda _: found), 7, now=time.time())

    with ThreadPoolExecutor(4) as pool:
        work = [pool.submit(router.route, database, 1, time.time()) for _ in range(2)]
        work += [pool.submit(sweep, order) for order in (ids, ids[::-1])]
    assert [one.exception() for one in work] == [None] * 4

    while router.route(database, 1, time.time()):
        pass
    assert labels_hinted(database) == list(range(1, 101))


def test_routing_does_not_wait_for_a_queues_writer(database):
    deliver_labels(database, [(1, 5)])
    with database.begin() as writer:  # if routing waited, the server would end this transaction first
        writer.execute(LOCK_THE_QUEUE)
        router.route(database, 1, time.time())

    assert labels_hinted(database) == [5]


def test_a_number_too_wide_for_its_column_blocks_no_other_delivery(database):
    deliver_labels(database, [(2, 2**31), (3, 5)])

    assert router.route(database, 1, time.time()) == 2

    assert labels_hinted(database) == [5]
    with Session(database) as session:
        assert session.exec(select(RepositoryRow.id)).all() == [3]
