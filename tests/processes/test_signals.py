"""Processes that are killed, frozen or asked to stop, each at the worst moment."""

import hashlib
import hmac
import shutil
import signal
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import psycopg

from mergebot.testing.sandbox.faults import Fault, Injection
from tests import services
from tests.acceptance.shell import wait_until
from tests.processes.fleet import Fleet
from tests.processes.shop import BUILDS, MAIN
from tests.world.git import git


def rows(database_url, query):
    with psycopg.connect(database_url) as database:
        return [row[0] for row in database.execute(query)]


def test_a_lone_server_killed_while_it_lands_goes_on_where_it_was(shop):
    with Fleet(shop) as fleet:
        killed = shop.at_the_next_push_to(MAIN, fleet.serve().kill_9)
        shop.enqueue(), shop.enqueue()
        assert killed.wait(60)

        fleet.serve(data_dir=fleet.processes[0].data_dir)

        shop.see_everything_land_once()


@services.needed
def test_a_killed_workers_queue_moves_again_within_30_seconds(shop, fleet, database_url):
    def kill_the_holder():
        [holder] = rows(database_url, "SELECT holder FROM queue")
        by_holder[holder].kill_9()

    workers = [fleet.worker(), fleet.worker()]
    fleet.serve()
    by_holder = {worker.ready().holder: worker for worker in workers}
    killed = shop.at_the_next_push_to(BUILDS, kill_the_holder)
    shop.enqueue()
    assert killed.wait(60)

    shop.see_everything_land_once(within=30)


@services.needed
def test_a_worker_frozen_past_its_lease_lands_nothing_and_records_nothing(shop, fleet, database_url):
    def freeze_with_the_push_on_its_way():
        sleeper.send_signal(signal.SIGSTOP)
        return Injection(Fault.LATE, seconds=3600)

    def transcript():
        return rows(database_url, "SELECT kind || ': ' || text FROM transcript ORDER BY id")

    def the_successor_to_finish():
        return rows(database_url, "SELECT settled FROM entry") == [True]

    sleeper = fleet.worker()
    fleet.serve()
    frozen = shop.at_the_next_push_to(MAIN, freeze_with_the_push_on_its_way)
    number, origin = shop.enqueue(), shop.sandbox.repo_path("acme/shop")
    assert frozen.wait(60)
    tip = git(origin, "rev-parse", MAIN)
    shop.api("DELETE", f"/repos/acme/shop/issues/{number}/labels/merge-queue")  # so the base has no cause to move
    successor = fleet.worker()
    wait_until(the_successor_to_finish)
    successor.terminate()
    successor.wait(60)
    recorded = transcript()

    shop.let_late_writes_arrive()
    sleeper.send_signal(signal.SIGCONT)
    sleeper.until_it_logs("another writer has taken over")

    assert git(origin, "rev-parse", MAIN) == tip
    assert transcript() == recorded


@services.needed
def test_sigterm_lets_a_pass_finish_and_frees_its_queue(shop, fleet, database_url):
    def stop_in_mid_pass():
        worker.terminate()
        worker.until_it_logs("passes to finish: 1")

    worker, server = fleet.worker(), fleet.serve()
    stopped = shop.at_the_next_push_to(MAIN, stop_in_mid_pass)
    shop.enqueue()
    assert stopped.wait(60)
    server.terminate()

    assert (worker.wait(60), server.wait(60)) == (0, 0)
    assert rows(database_url, "SELECT state FROM entry") == ["landed"]
    assert rows(database_url, "SELECT lease_until FROM queue") == [0]


@services.needed
def test_an_ingress_killed_under_load_has_stored_all_that_it_accepted(shop, fleet, database_url):
    signature = hmac.new(shop.sandbox.webhooks.secret.encode(), b"{}", hashlib.sha256).hexdigest()
    headers = {"X-GitHub-Event": "ping", "X-Hub-Signature-256": f"sha256={signature}"}
    accepted = set()

    def deliver_until_it_dies(client):
        with suppress(httpx.TransportError):
            while guid := str(uuid.uuid4()):
                answer = client.post("/webhook", json={}, headers={"X-GitHub-Delivery": guid})
                assert answer.status_code == 202
                accepted.add(guid)

    server = fleet.serve()
    with httpx.Client(base_url=fleet.url, headers=headers, trust_env=False) as client, ThreadPoolExecutor(8) as pool:
        senders = [pool.submit(deliver_until_it_dies, client) for _ in range(8)]
        try:
            wait_until(lambda: len(accepted) > 200)
        finally:
            server.kill_9()

    assert [sender.exception() for sender in senders] == [None] * 8
    assert accepted <= set(rows(database_url, "SELECT guid FROM delivery"))


@services.needed
def test_a_mirror_deleted_in_mid_pass_is_made_again(shop, fleet):
    worker = fleet.worker()
    fleet.serve()
    for moment in (BUILDS, MAIN):
        deleted = shop.at_the_next_push_to(moment, lambda: shutil.rmtree(worker.data_dir / "worker-1/mirrors"))
        shop.enqueue()

        shop.see_everything_land_once()
        assert deleted.is_set()
    assert not fleet.logged("Traceback")
