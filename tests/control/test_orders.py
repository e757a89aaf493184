"""What each order does, and that it is done once."""

from unittest.mock import patch

import pytest

from mergebot.engine import effects
from mergebot.store import Journal
from mergebot.store.tables import OrderRow
from mergebot.testing.sandbox import SandboxError, checks


def test_a_pause_keeps_places_and_builds_and_a_resume_lands_on_their_results(world, desk):
    first, second = world.queue("First", "Second")
    builds = world.ci.started()

    desk.order("pause", reason="Deploying @everyone")
    world.ci.succeed([first])
    world.restart_bot()
    world.ci.succeed([first, second])

    assert world.landed_on() == []
    assert first.status == "Paused"
    assert "`wendy` has paused the queue: `Deploying @everyone`" in first.summary

    desk.order("resume", by="max", reason="Deployed")

    assert world.landed_on() == [first, second]
    assert world.ci.started() == builds
    assert desk.told("paused") == ["by wendy (api): Deploying @everyone"]
    assert desk.told("resumed") == ["by max (api): Deployed"]


@pytest.mark.parametrize("method", ["merge", "squash"])
def test_a_pause_stops_a_landing_that_has_already_been_decided(world, desk, monkeypatch, method):
    world.configure(f"method: {method}\njobs: [unit]")
    [change] = world.queue("Nearly there")
    perform = effects.perform

    def pause_first(context, effect, *along):
        if "/land/" in effect.key:
            monkeypatch.undo()
            assert desk.post(kind="pause", reason="Wait!").status_code == 202
        return perform(context, effect, *along)

    monkeypatch.setattr(effects, "perform", pause_first)
    world.ci.succeed([change])
    assert (change.merged, change.status) == (False, "Paused")

    desk.order("resume")
    assert change.merged


@pytest.mark.parametrize("stored", [False, True])
def test_an_order_is_carried_out_once_through_a_crash(world, desk, monkeypatch, stored):
    [change] = world.queue("Unwanted")
    save = Journal.save

    def die(journal, *changes):
        if not any(isinstance(change, OrderRow) for change in changes):
            return save(journal, *changes)
        monkeypatch.undo()
        if stored:
            save(journal, *changes)
        raise SystemExit

    desk.post(kind="dequeue", pull_request=change.number, reason="Not today")
    monkeypatch.setattr(Journal, "save", die)
    with pytest.raises(SystemExit):
        world.bot.run(world.bot.due()[0])
    world.restart_bot()

    assert desk.told("dequeued") == ["by wendy (api): Not today"]
    assert (change.status, change.labelled, world.ci.running()) == ("Taken out of the queue", False, [])


def test_priority_puts_a_change_first_until_it_is_taken_back(world, desk):
    first, second = world.queue("First", "Second")

    desk.order("priority", second, priority=5)
    world.sweep()
    world.ci.succeed([second])
    assert world.landed_on() == [second]

    for level in (5, 0):
        desk.order("priority", first, priority=level)
        assert desk.get(f"/repos/acme/shop/pulls/{first.number}").json()["entry"]["priority"] == level


def test_a_writer_retries_a_final_failure_and_it_is_charged(world, desk):
    world.configure("budget: {author: 3}\njobs: [unit]")
    [change] = world.queue("Broken")
    world.ci.fail([change])

    desk.press(change, "Retry")
    assert (change.status, change.labelled, world.ci.running()) == ("Queued", True, [[change]])

    world.ci.fail([change])
    assert (change.status, change.labelled, len(change.comments)) == ("Removed from the queue", False, 2)
    assert "retries are spent" in desk.order("retry", change)["outcome"]

    world.wait(hours=1)
    desk.order("retry", change, by="max")
    world.ci.succeed([change])
    assert change.merged


def test_a_retry_never_covers_a_head_that_nobody_authorised(world, desk):
    [moved] = world.queue("Moves on")
    desk.order("dequeue", moved)
    moved.push({"surprise.txt": "!"})
    turned_away = world.open_pull_request("Labelled by a triager")
    turned_away.label(by="tess")

    for pull in (moved, turned_away):
        assert "No label covers it" in desk.order("retry", pull, by="max")["outcome"]
    assert "That was meant for commit" in desk.order("retry", moved, head=moved.head)["outcome"]
    assert world.ci.running() == []


@pytest.mark.parametrize("move", ["push", "close"])
def test_the_retry_button_goes_once_the_pull_request_moves_on(world, desk, move):
    [change] = world.queue("Broken")
    world.ci.fail([change])
    ended = change.check_run["id"]

    change.push({"fix.txt": "!"}) if move == "push" else change.edit(state="closed")

    with pytest.raises(SandboxError, match="It has: none"):
        desk.press(change, "Retry", check_run=ended)
    assert ("/mergebot retry" in change.summary, len(change.comments)) == (False, 1)


def test_the_hotfix_label_says_that_it_does_nothing_outside_a_freeze(world):
    [change] = world.queue("Urgent")
    change.label("hotfix")

    assert "The label `hotfix` does nothing now" in change.summary


def test_access_that_is_lost_before_the_order_is_carried_out_counts(world, desk):
    [change] = world.queue("Stays")
    desk.post(kind="dequeue", pull_request=change.number)
    world.user("wendy", "read")
    world.settle()

    assert change.status == "Queued"
    assert desk.told("order refused") == ["dequeue by wendy (api): That takes write access."]


def test_a_button_on_a_page_that_was_left_open_undoes_no_newer_order(world, desk):
    [change] = world.queue("Pressed")

    def press_late(label):
        """GitHub sends the identifier that the page had."""
        with patch.object(checks, "_announce") as announce:
            desk.press(change, label)
        return lambda: (checks._announce(*announce.call_args.args, **announce.call_args.kwargs), world.settle())

    pause = press_late("Pause the queue")
    desk.order("pause", reason="Deploying")
    pause()
    resume = press_late("Resume the queue")
    desk.post(kind="resume")
    desk.order("pause", reason="Deploying")
    resume()
    assert (change.status, "`Deploying`" in change.summary) == ("Paused", True)
    assert ["that pause stands" in answer for answer in desk.answers(change)] == [True, True]

    desk.press(change, "Resume the queue")
    desk.order("priority", change, priority=5)
    desk.press(change, "Prioritise")
    assert change.status == "Queued"
    assert desk.get(f"/repos/acme/shop/pulls/{change.number}").json()["entry"]["priority"] == 5


def test_buttons_work_for_writers_alone(world, desk):
    [change] = world.queue("Pressed")

    desk.press(change, "Dequeue", by="rita")
    assert change.status == "Queued"
    desk.press(change, "Pause the queue")
    assert change.status == "Paused"
    desk.press(change, "Resume the queue")
    desk.press(change, "Dequeue")
    ended = change.check_run["id"]
    desk.press(change, "Retry")
    desk.press(change, "Re-run", check_run=ended)
    world.ci.succeed([change])

    assert change.merged
    assert desk.told("retried") == ["by wendy (button)"]
    assert ["in the queue already" in answer for answer in desk.answers(change)] == [True]
