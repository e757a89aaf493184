"""Repositories that are renamed, transferred, archived or taken away while their queues are at work."""

import json

import httpx
import pytest

from mergebot.engine import sweeps
from mergebot.github.errors import OutOfReach, TooEarly
from mergebot.testing.sandbox.faults import Fault, Injection
from tests.world.ci import BOT
from tests.world.gate import VERIFY, Runner
from tests.world.git import git
from tests.world.world import CONFIG

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def ids_survive(world):
    """These stories follow one queue. With a new id it starts afresh, which is a story in test_beliefs.py."""
    world.sandbox.switches.move_keeps_id = True


def status(world):
    return world.command("status").output


def requests_in_ten_minutes(world):
    before = len(world.sandbox.requests)
    for _ in range(2):
        world.wait(minutes=5)
        world.sweep()
    asked = [one for one in world.sandbox.requests[before:] if one.actor == BOT]
    return [one.path for one in asked if one.counted and not one.path.startswith("/app")]


def as_admin(world, method, path, body):
    headers = {"Authorization": f"Bearer {world.sandbox.token}"}
    httpx.request(method, world.sandbox.api_url + path, json=body, headers=headers).raise_for_status()


def test_a_renamed_repository_s_queue_goes_on_before_and_after_the_bot_learns_the_name(world):
    first, second = world.queue("First", "Second")

    world.api("PATCH", "", {"name": "store"})
    world.ci.succeed([first])
    assert world.landed_on() == [first]

    world.sweep()
    assert status(world).startswith("acme/store main")
    world.ci.succeed([first, second])
    assert world.landed_on() == [first, second]


def test_a_copy_that_takes_the_old_name_is_never_written_to(world):
    world.age_the_token()
    first, _ = world.queue("First", "Second")
    world.sweep()
    world.webhooks_lost = True
    world.ci.post(world.ci.build_of([first]), "unit", "failure")  # the next pass will want to push a retry
    tip = world.tip()
    world.api("PATCH", "", {"name": "store"})
    as_admin(world, "POST", "/orgs/acme/repos", {"name": "shop"})
    git(world.clone, "push", "--quiet", world.sandbox.git_url, f"{tip}:refs/heads/main")
    before = len(world.writes())

    world.sweep()  # webhooks were arriving a moment ago, so this one goes by the stored name
    world.sweep()
    world.wait(seconds=10)

    written = world.writes()[before:]
    assert {write.kind for write in written if write.repo == "acme/shop"} <= {"label_create"}
    assert any(write.kind == "ref" for write in written if write.repo == "acme/store")
    [queue] = json.loads(world.command("status", "--json").output)["queues"]
    assert queue["repository"] == "acme/store"
    assert [(one["pull_request"], one["state"]) for one in queue["entries"]] == [(1, "queued"), (2, "queued")]


@pytest.mark.known_failure("k31")
def test_a_transferred_repository_is_served_under_its_new_owner_though_no_webhook_told_of_it(world, monkeypatch):
    monkeypatch.setenv("MERGEBOT_ALLOWED_ACCOUNTS", "acme,globex")
    world.start_bot()
    world.sandbox.installations.add_organization("globex")
    world.sweep()
    [before] = world.queue("Before")
    world.webhooks_lost = True

    world.api("POST", "/transfer", {"new_owner": "globex"})
    world.settle()
    world.webhooks_lost = False
    [after] = world.queue("After")
    world.sweep()
    world.wait(seconds=10)

    assert status(world).startswith("globex/shop main\n")
    world.ci.succeed([before])
    world.ci.succeed([before, after])
    assert world.landed_on() == [before, after]
    assert before.comments == after.comments == []


def test_a_repository_transferred_to_an_account_that_does_not_own_the_app_is_left_alone(world):
    world.sandbox.installations.add_organization("globex")
    [change] = world.queue("Change")
    before = world.writes()

    world.api("POST", "/transfer", {"new_owner": "globex"})
    world.ci.succeed([change])
    world.sweep()

    assert requests_in_ten_minutes(world) == []
    assert world.writes() == before
    assert "not served. The repository was deleted, transferred" in status(world)


@pytest.mark.parametrize("told", [True, False])
def test_a_repository_transferred_to_an_owner_without_the_app_waits_until_it_is_installed(world, told, monkeypatch):
    monkeypatch.setenv("MERGEBOT_ALLOWED_ACCOUNTS", "*")
    world.start_bot()
    world.sandbox.switches.transfer_tells_old_owner = told
    world.sandbox.installations.add_organization("globex", installed=False)
    [change] = world.queue("Change")
    world.sweep()

    world.api("POST", "/transfer", {"new_owner": "globex"})
    world.ci.succeed([change])
    world.wait(minutes=2)
    world.sweep()
    assert "not served. The repository was deleted, transferred" in status(world)
    assert requests_in_ten_minutes(world) == []

    world.sandbox.installations.install("globex")
    world.sweep()
    assert (world.landed_on(), change.comments) == ([change], [])


def test_unarchiving_starts_a_try_and_the_gate_s_builds_again(world):
    world.push(VERIFY)
    steps = "jobs: {unit: {}}\nsteps: {staging: {run: ./provision.sh, probe: ./list.sh}}\n"
    gated, tried = world.open_pull_request("Add staging", {CONFIG: steps}), world.open_pull_request("Perhaps")
    gated.approve()
    gated.label()
    tried.say("/mergebot try")
    cut_short = world.ci.builds()

    for archived in (True, False):
        world.api("PATCH", "", {"archived": archived})
        world.settle()
        world.sweep()
        world.wait(hours=5 * archived)

    assert len(cut_short) == len(world.ci.builds()) == 2
    assert set(cut_short).isdisjoint(world.ci.builds())
    Runner(world).verify()
    world.ci.succeed([tried])
    assert tried.comments[-1].startswith("**The try passed**")
    assert gated.status == "Queued"


def test_archiving_as_a_change_is_about_to_land_blames_nobody_and_costs_nothing(world):
    first, second = world.queue("First", "Second")
    world.sweep()
    with world.while_the_bot_looks_away():
        world.ci.succeed([first])
        for delivery in world.sandbox.webhooks.take():
            world.deliver(delivery)
        world.webhooks_lost = True
        world.api("PATCH", "", {"archived": True})
    world.sweep()

    assert "not served. The repository is archived." in status(world)
    assert requests_in_ten_minutes(world) == []

    world.wait(hours=5)
    world.api("PATCH", "", {"archived": False})
    world.sweep()
    assert world.landed_on() == [first]
    assert world.ci.running() == [[second]]
    assert first.comments == second.comments == []


@pytest.mark.parametrize("how", ["suspended", "deselected", "uninstalled"])
def test_a_queue_that_loses_its_app_with_a_landing_in_flight_goes_on_when_it_is_back(world, how):
    installations = world.sandbox.installations
    set_served = {
        "suspended": lambda served: installations.set_suspended("acme", not served),
        "deselected": lambda served: installations.set_selected("acme/shop", served),
        "uninstalled": lambda served: (installations.install if served else installations.uninstall)("acme"),
    }[how]
    first, second = world.queue("First", "Second")

    def lose_the_app_with_the_answer(write):
        if b"refs/heads/main" in write.body:
            set_served(False)
            world.sandbox.faults.choose = None
            return Injection(Fault.NOT_EXECUTED)
        return None

    world.sandbox.faults.choose = lose_the_app_with_the_answer
    world.ci.succeed([first])
    world.sweep()
    assert "acme/shop main: not served." in status(world)
    assert requests_in_ten_minutes(world) == []

    world.ci.succeed([first, second])
    world.wait(hours=5)
    world.sweep()
    set_served(True)
    world.sweep()

    assert world.landed_on() == [first, second]
    assert first.comments == second.comments == []


def test_a_deleted_repository_s_mirror_goes_and_its_namesake_starts_afresh(world):
    world.queue("Change")
    mirror = sweeps.path_of(world.settings.data_dir, world.api("GET", "")["id"])

    world.api("DELETE", "")
    world.settle()
    world.sweep()
    assert "not served" in status(world)
    assert mirror.exists()

    as_admin(world, "POST", "/orgs/acme/repos", {"name": "shop"})
    world.wait(hours=7 * 24)
    world.sweep()
    assert not mirror.exists()
    assert status(world) == "Every queue is empty.\n"
    assert "#1" not in world.command("transcript", "acme/shop").output


def test_a_name_that_changes_hands_in_the_middle_of_a_pass_takes_no_write_with_it(world):
    [installation] = world.bot.app.installations()

    with world.bot.app.repo(installation, world.api("GET", "")["id"], "acme/shop", "main") as repo:
        world.api("PATCH", "", {"name": "store"})
        as_admin(world, "POST", "/orgs/acme/repos", {"name": "shop"})
        with pytest.raises(TooEarly):
            repo.create_label("stray", "ffffff", "")
        world.now += 6
        with pytest.raises(OutOfReach, match="another repository"):
            repo.create_label("stray", "ffffff", "")

    assert world.api("GET", "/labels") == []
