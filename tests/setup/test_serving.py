"""Whose repositories are served, and the label that they are given."""

import logging

import pytest

from mergebot.engine import labels
from mergebot.testing.chaos.mischief import BOT
from mergebot.testing.sandbox import Fault, Injection


def created(world):
    return [write.detail["name"] for write in world.writes("label_create")]


def spent(world):
    return sum(request.counted and "/repos/" in request.path for request in world.sandbox.requests)


@pytest.mark.parametrize("fault", [None, Fault.LATE, Fault.TWICE])
def test_the_label_is_created_once_and_then_costs_nothing(world, fault):
    world.configure("label: ship it\njobs: {unit: {}}")
    if fault:
        world.sandbox.faults.once(Injection(fault, 30), lambda write: write.actor == BOT)

    world.sweep()
    world.wait(minutes=1)
    world.restart_bot()
    before = spent(world)
    world.sweep()

    assert created(world) == ["ship it", "merge-when-ready"]
    assert spent(world) == before


def test_a_label_that_is_there_is_left_alone_and_one_that_was_deleted_stays_so(world):
    world.configure("label: ship\nready_label: ship\njobs: {unit: {}}")
    world.api("POST", "/labels", {"name": "Ship", "color": "ff0000"})
    world.sweep()
    world.api("DELETE", "/labels/ship")

    world.restart_bot()

    assert world.writes() == []


def test_labels_are_created_at_a_pace(world, monkeypatch):
    monkeypatch.setattr(labels, "_AT_ONCE", 1)
    for name in ("one", "two"):
        world.configure(f"label: {name}\nready_label: {name}\njobs: {{unit: {{}}}}")
        world.sweep()
    assert created(world) == ["one"]

    world.wait(minutes=1)
    world.sweep()

    assert created(world) == ["one", "two"]


def test_an_account_that_is_not_allowed_is_ignored_until_it_is(world, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "mergebot.deliveries")
    monkeypatch.setenv("MERGEBOT_ALLOWED_ACCOUNTS", "other,acme-labs")
    world.restart_bot()

    [pull] = world.queue("Change")
    world.sweep()

    assert not [request for request in world.sandbox.requests if request.actor == BOT and "/repos" in request.path]
    lines = [record for record in caplog.records if record.name == "mergebot.deliveries"]
    assert {record.getMessage().split()[-1] for record in lines} == {"ignored"}
    assert len({record.delivery for record in lines}) == len(lines)

    monkeypatch.setenv("MERGEBOT_ALLOWED_ACCOUNTS", "other, Acme")
    world.restart_bot()

    assert world.ci.running() == [[pull]]


def test_webhooks_wait_until_github_has_said_who_owns_the_app(world, monkeypatch):
    pull = world.open_pull_request("Change")
    world.start_bot()
    with monkeypatch.context() as outage:
        outage.setattr(world.sandbox._hub.app, "public_key", None)  # so every request as the App is refused
        pull.label()
    assert world.ci.running() == []

    world.wait(seconds=10)

    assert world.ci.running() == [[pull]]
