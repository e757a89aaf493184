"""A label from a writer authorises one head on one base."""

import pytest

from tests.world.git import commit, git


def test_a_label_from_someone_without_write_access_is_refused(world):
    change = world.open_pull_request("Change")

    change.label(by=world.user("helper", "triage"))

    assert "`helper`, who has no write access" in change.comments[0]
    assert (change.labelled, world.ci.started()) == (False, [])


def test_the_label_is_the_configured_one_in_any_letter_case(world):
    world.configure("label: Ship it\njobs: {unit: {}}")
    ignored, shipped = world.open_pull_request("Ignored"), world.open_pull_request("Shipped")

    ignored.label("merge-queue")
    shipped.label("SHIP IT")

    assert world.ci.running() == [[shipped]]


def test_removing_the_label_or_closing_takes_it_out_without_a_comment(world):
    a, b = world.queue("A", "B")

    a.unlabel()
    b.edit(state="closed")
    b.edit(state="open")
    world.sweep()

    assert world.ci.builds() == []
    assert [a.summary, b.summary] == ["The label was removed.", "It was closed."]
    assert a.comments == b.comments == []


def test_a_new_push_takes_it_out_and_a_new_label_brings_it_back(world):
    [change] = world.queue("Change")

    change.push({"more.txt": "more"})
    assert "New commits were pushed" in change.comments[0]
    assert world.ci.builds() == []

    change.label()
    world.ci.succeed([change])
    assert "more.txt" in world.files()


def test_a_new_base_takes_it_out(world):
    world.push_commit("next", world.tip(), {"next.txt": "next"}, "Branch off")
    [change] = world.queue("Change")

    change.edit(base="next")
    world.sweep()

    assert "The base branch changed" in change.comments[0]
    assert (len(change.comments), world.ci.builds()) == (1, [])


def test_a_push_straight_after_the_label_is_never_built(world):
    change = world.open_pull_request("Looks fine", fork_of="stranger")

    with world.while_the_bot_looks_away():
        change.label()
        change.push({"surprise.txt": "not reviewed"})

    assert world.ci.started() == []
    assert "New commits were pushed" in change.comments[0]


def test_a_push_whose_webhook_is_lost_is_noticed_before_landing(world):
    [change] = world.queue("Change")
    world.webhooks_lost = True
    change.push({"surprise.txt": "not reviewed"})
    world.webhooks_lost = False

    world.ci.succeed([change])

    assert world.landings() == []


def test_the_sweep_alone_lands_and_ejects(world):
    world.webhooks_lost = True
    world.push_commit("release", world.tip(), {"VERSION": "1"}, "Branch off")
    broken, sound = world.queue("Broken", "Sound")
    backport = world.open_pull_request("Backport", base="release")
    backport.label()

    world.sweep()
    for _ in range(2):
        world.ci.flake([broken])
        world.ci.pass_on_the_base()
        world.sweep()
    world.ci.succeed([sound])
    world.ci.succeed([backport])
    world.sweep()

    assert (world.landed_on("main"), world.landed_on("release")) == ([sound], [backport])
    assert broken.status == "Removed from the queue"


def test_without_its_webhook_an_unseen_fork_needs_the_label_again(world):
    world.webhooks_lost = True
    change = world.open_pull_request("A gift", fork_of="stranger")
    change.label()

    world.sweep()
    world.wait(seconds=10)
    assert "no telling which commit" in change.comments[0]
    assert world.ci.started() == []

    change.label()
    world.sweep()
    assert world.ci.running() == [[change]]


def test_a_label_webhook_that_is_only_late_still_counts(world):
    world.bot_down = True
    change = world.open_pull_request("A gift", fork_of="stranger")
    change.label()
    late = world.sandbox.webhooks.take()
    world.bot_down = False
    world.sweep()
    assert world.ci.started() == []

    assert [world.deliver(delivery) for delivery in reversed(late)] == [202] * len(late)
    world.settle()

    assert (world.ci.running(), change.comments) == ([[change]], [])


def force_push(world, change, files):
    change.head = world.tip()
    change.push(files)


@pytest.mark.slow
@pytest.mark.known_failure("k01")
@pytest.mark.parametrize("webhook_lost", [False, True])
def test_only_the_labelled_head_is_built_though_another_is_forced_over_it(world, webhook_lost):
    world.configure("runners: 1\njobs: {unit: {}}")
    ahead, change = world.queue("Ahead", "Looks fine")
    assert world.ci.running() == [[ahead]]

    world.webhooks_lost = webhook_lost
    force_push(world, change, {"surprise.txt": "not reviewed"})
    world.webhooks_lost = False
    world.ci.succeed([ahead])
    for pulls in world.ci.running():
        world.ci.succeed(pulls)

    assert not any("surprise.txt" in world.files(build) for build in world.ci.started())
    assert (world.landed_on(), change.labelled) == ([ahead], False)
    assert "New commits were pushed" in change.comments[0]


@pytest.mark.slow
@pytest.mark.known_failure("k02")
def test_a_label_covers_and_shows_the_head_of_its_time_though_the_push_went_unheard(world):
    change = world.open_pull_request("Change", {"draft.txt": "first try"}, fork_of="stranger")
    world.webhooks_lost = True
    force_push(world, change, {"final.txt": "second try"})
    world.webhooks_lost = False
    world.wait(hours=1)

    change.label()
    assert f"Commit {change.head[:10]}" in change.summary
    world.ci.succeed([change])

    assert git(world.origin, "rev-parse", "main^2") == change.head
    assert "draft.txt" not in world.files()


@pytest.mark.slow
@pytest.mark.known_failure("k03")
def test_a_retry_covers_no_commit_pushed_since_the_label(world):
    change = world.open_pull_request("A gift", fork_of="stranger")
    change.label()
    world.ci.fail([change])
    builds = world.ci.started()
    change.push({"surprise.txt": "not reviewed"})

    change.say("/mergebot retry", by="stranger")
    change.say("/mergebot retry", by=world.user("keeper", "maintain"))
    assert world.ci.started() == builds
    assert "Add the label `merge-queue` again" in change.comments[-1]
    assert "No label covers it" in change.comments[-1]

    change.label()
    assert world.ci.running() == [[change]]


@pytest.mark.known_failure("k46")
@pytest.mark.parametrize("fork_of", [None, pytest.param("stranger", marks=pytest.mark.slow)])
def test_a_head_that_is_dated_ahead_is_not_taken_for_a_new_push(world, monkeypatch, fork_of):
    world.webhooks_lost = True
    monkeypatch.setattr("tests.world.world.commit", lambda *args: commit(*args[:-1], world.now + 8 * 3600))
    change = world.open_pull_request("From the future", fork_of=fork_of)

    change.label()
    world.sweep()
    world.wait(seconds=10)
    if fork_of:
        assert "The date of its latest commit is in the future" in change.comments[0]
        change.label()
        world.sweep()
    world.ci.succeed([change])
    world.sweep()

    assert change.merged
    assert len(change.comments) == bool(fork_of)
