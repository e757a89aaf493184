"""Sweeps and routing: no installation, flood or clock holds up the rest."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from types import SimpleNamespace

import pytest
from sqlalchemy import event
from sqlmodel import Session, select, update

from mergebot.engine import router, sweeps
from mergebot.engine.runtime import Runtime
from mergebot.github import App
from mergebot.planning import sweeping
from mergebot.store import repositories
from mergebot.store.tables import RepositoryRow
from tests.world.ci import BOT
from webhooks import Delivery, Inbox


def listings(world):
    return sum(request.path == "/installation/repositories" for request in world.sandbox.requests)


def installation(world):
    [only] = world.bot.app.installations()
    return only


def dispatch(world):
    runtime = Runtime(world.bot)
    wait(runtime.dispatch())
    runtime.close()


def test_repositories_are_listed_every_ten_minutes_while_webhooks_arrive_and_on_every_sweep_after(world):
    world.sweep()
    before = listings(world)

    for minute in range(12):
        world.push({"busy.txt": str(minute)})
        world.wait(minutes=1)
        world.sweep()
    assert listings(world) == before + 1

    world.wait(minutes=1)
    world.sweep()
    world.sweep()
    assert listings(world) == before + 3


def test_a_webhook_that_contradicts_what_is_stored_has_the_next_sweep_find_out(world):
    world.sweep()
    with world.bot.database.begin() as connection:
        connection.execute(update(RepositoryRow).values(full_name="acme/former-name"))

    world.push({"busy.txt": "busy"})
    world.sweep()

    with Session(world.bot.database) as session:
        assert session.exec(select(RepositoryRow.full_name)).all() == ["acme/shop"]


def test_a_huge_installation_is_swept_in_short_transactions(world, monkeypatch):
    monkeypatch.setattr(sweeping, "READS_A_SWEEP", 10**6)
    [shop] = world.bot.app.repositories(installation(world))
    many = [replace(shop, id=10**6 + number, full_name=f"acme/{number}") for number in range(5 * repositories.BATCH)]
    statements = [0]
    event.listen(world.bot.database, "begin", lambda *_: statements.append(0))
    event.listen(world.bot.database, "after_execute", lambda *_: statements.append(statements.pop() + 1))

    sweeps.sweep(world.bot.database, SimpleNamespace(repositories=lambda _: many), 7, world.now)

    assert max(statements) <= 2 * repositories.BATCH + 1
    assert len(world.bot.due()) == len(many)


@pytest.mark.parametrize("label", ["merge-queue", "merge-when-ready"])
def test_a_large_installation_reads_an_idle_queue_only_for_a_label_or_a_push(world, monkeypatch, label):
    world.webhooks_lost = True
    change = world.open_pull_request("Change")
    world.sweep()
    monkeypatch.setattr(sweeping, "READS_A_SWEEP", 0)
    monkeypatch.setattr(sweeping, "_QUIET_A_SWEEP", 0)
    if label == "merge-queue":
        world.configure(f"label: {(label := 'ship-it')}\njobs: {{unit: {{}}}}")
        world.sweep()
    before = len(world.sandbox.requests)

    world.sweep()
    assert not [one for one in world.sandbox.requests[before:] if one.actor == BOT and "/repos/" in one.path]

    change.label(label)
    world.sweep()
    assert world.ci.running() == [[change]]


def test_a_repository_that_is_gone_spoils_no_glance_at_the_others(world):
    queues = [sweeping.Queue(1, "acme/gone", "main"), sweeping.Queue(2, "acme/shop", "main")]

    glances = world.bot.app.glance(installation(world), queues, ["merge-queue"])

    assert glances == {1: sweeping.Glance(None), 2: sweeping.Glance(world.tip())}


def test_an_installation_whose_token_is_slow_to_come_holds_up_no_other(world, monkeypatch):
    asked, released, new_token, ours = threading.Event(), threading.Event(), App._new_token, installation(world)

    def slow_for_the_other(app, installation, only):
        if installation != ours:
            asked.set()
            released.wait(60)
        return new_token(app, ours, only)

    monkeypatch.setattr(App, "_new_token", slow_for_the_other)
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(world.bot.app.token, ours + 1)
        asked.wait(60)
        world.bot.app.token(ours)
        assert not slow.done()
        released.set()


def test_a_flood_of_webhooks_does_not_keep_passes_from_starting(world, monkeypatch):
    monkeypatch.setattr(router, "BATCH", 1)
    change = world.open_pull_request("Change")
    world.bot_down = True
    change.label()
    for delivery in world.sandbox.webhooks.take():
        world.deliver(delivery)
    inbox = Inbox(world.bot.database)
    wait([inbox.store(f"flood {number}", "ping", b"{}") for number in range(50)])

    dispatch(world)

    assert world.ci.running() == [[change]]
    with Session(world.bot.database) as session:
        assert not all(session.exec(select(Delivery.routed)))


def test_the_sweep_moves_the_queue_even_if_routing_keeps_failing(world, monkeypatch):
    world.webhooks_lost = True
    [change] = world.queue("Change")
    monkeypatch.setattr(router, "route", lambda *_: 1 / 0)

    world.bot.sweep()
    dispatch(world)

    assert world.ci.running() == [[change]]


def test_an_ingress_whose_clock_is_an_hour_ahead_delays_no_landing(world):
    [change] = world.queue("Change")
    build = world.ci.build_of([change])
    world.ci.job(world.ci.start_run(build), build, "unit", "success")
    ahead = Inbox(world.bot.database, clock=lambda: world.now + 3600)
    for delivery in world.sandbox.webhooks.take():
        ahead.store(delivery.guid, delivery.event, delivery.body).result()

    world.settle()
    world.wait(seconds=10)

    assert world.landed_on() == [change]
