"""GitHub's own stacks land one member at a time, through its asynchronous merge."""

import pytest

from mergebot.testing.sandbox import Fault
from tests.scenarios.test_faults import spoil
from tests.scenarios.test_stacks import killed_on_storing, stack
from tests.world.git import git

pytestmark = pytest.mark.slow


def make_native(world, *pulls):
    world.api("POST", "/stacks", {"pull_requests": [pull.number for pull in pulls]})


def test_a_native_stack_lands_member_by_member_and_stops_below_one_without_a_label(world):
    world.configure("method: squash\njobs: {unit: {}}")
    a, b, c, d = stack(world, None, None, None, None)
    make_native(world, a, b, c, d)
    world.enqueue(d, b, a)
    world.ci.succeed([a, b])
    assert world.landings() == []

    spoil(world, "merge API", Fault.ANSWER_LOST)
    world.ci.succeed([a])
    world.wait(seconds=5)
    world.wait(seconds=5)

    assert world.landed_on("main") == [a, b]
    assert [(pull.merged, pull.labelled, pull.comments) for pull in (c, d)] == [(False, False, []), (False, True, [])]
    assert len(world.ci.started()) == 2
    assert with_unended_check_runs(world) == [world.api("GET", f"/pulls/{d.number}")["head"]["sha"]]


def with_unended_check_runs(world):
    runs = [write.detail for write in world.sandbox.ledger if write.kind in ("check_run", "check_run_edit")]
    return [run["sha"] for run in {run["id"]: run for run in runs}.values() if run["status"] != "completed"]


def test_a_check_run_that_arrives_after_github_has_rebased_its_head_is_ended(world):
    world.configure("method: squash\njobs: {unit: {}}")
    bottom, top = stack(world, None, None)
    make_native(world, bottom, top)
    bottom.label()
    spoil(world, "check run", Fault.LATE, seconds=90)
    top.label()
    world.ci.succeed([bottom, top])
    world.ci.succeed([bottom])
    world.wait(seconds=5)
    world.wait(seconds=5)
    assert (world.landed_on("main"), world.sandbox.faults.next_late is None) == ([bottom, top], False)

    world.wait(minutes=2)
    world.sweep()

    assert (len(world.writes("check_run")), with_unended_check_runs(world)) == (3, [])


def test_a_slow_native_merge_whose_answer_was_lost_is_followed_by_the_id_in_the_refusal(world, monkeypatch):
    monkeypatch.setattr("mergebot.testing.sandbox.merging._TAKES", 15 * 60)
    bottom, top = stack(world, None, None)
    make_native(world, bottom, top)
    bottom.label()
    spoil(world, "merge API", Fault.ANSWER_LOST)
    world.ci.succeed([bottom])
    world.wait(minutes=6)

    world.wait(minutes=6)
    assert world.landings() == []
    world.wait(minutes=4)

    assert world.landed_on("main") == [bottom]
    assert [one.status for one in world.sandbox.requests if one.path.endswith("merge-async")][1:] == [409]


@pytest.mark.parametrize("fault", [Fault.ANSWER_LOST, Fault.NOT_EXECUTED])
def test_nothing_else_lands_while_an_unanswered_native_merge_may_be_pending(world, monkeypatch, fault):
    monkeypatch.setattr("mergebot.testing.sandbox.merging._TAKES", 15 * 60)
    bottom, top = stack(world, None, None)
    make_native(world, bottom, top)
    other = world.open_pull_request("Other")
    bottom.label()
    spoil(world, "merge API", fault)
    world.ci.succeed([bottom])
    bottom.unlabel()
    other.label()
    world.wait(minutes=6)

    world.ci.succeed([other])
    assert world.landings() == []

    if fault is Fault.NOT_EXECUTED:
        world.wait(minutes=55)
        assert world.landed_on("main") == [other]


def test_a_native_stack_lands_with_no_webhooks_and_a_kill_while_github_merges(world):
    world.configure('method: squash\nsquash_message: "Land #{number}"\njobs: {unit: {}}')
    world.webhooks_lost = True
    bottom, top = stack(world, None, None)
    make_native(world, bottom, top)
    world.enqueue(bottom, top)
    world.sweep()
    world.ci.succeed([bottom, top])
    world.ci.succeed([bottom])

    with killed_on_storing("LandByMerge", "unknown"):
        world.sweep()
    world.restart_bot()
    for _ in range(2):
        world.wait(seconds=15)
        world.sweep()

    assert git(world.origin, "log", "-2", "--format=%s", "main").splitlines() == ["Land #2", "Land #1"]
    assert (bottom.comments, top.comments) == ([], [])
    assert world.command("uncertain").output == "Nothing is uncertain.\n"


def test_a_native_merge_that_fails_in_the_background_is_explained(world):
    bottom, top = stack(world, None, None)
    make_native(world, bottom, top)
    bottom.label()
    world.ci.succeed([bottom])

    world.api("PATCH", "", {"allow_merge_commit": False})
    world.wait(seconds=5)

    assert "GitHub refused to merge it" in bottom.comments[0]
    assert world.command("uncertain").output == "Nothing is uncertain.\n"


@pytest.mark.parametrize("rebases", [True, False])
@pytest.mark.parametrize("method", ["merge", "squash"])
def test_the_next_member_lands_on_its_build_whether_or_not_github_rebases_it(world, method, rebases):
    world.sandbox.switches.merge_rebases_stack = world.sandbox.switches.stack_must_hold_trunk = rebases
    world.configure(f"method: {method}\njobs: [unit]")
    bottom, top = stack(world, None, None)
    make_native(world, bottom, top)
    world.enqueue(bottom, top)

    world.ci.succeed([bottom, top])
    world.ci.succeed([bottom])
    world.wait(seconds=5)
    world.wait(seconds=5)

    assert (world.landed_on("main"), top.comments, len(world.ci.started())) == ([bottom, top], [], 2)
    assert (top.read()["head"]["sha"] != top.head) == rebases


@pytest.mark.parametrize("refuses", [True, False])
def test_a_member_that_github_refuses_for_being_behind_is_told_what_to_press(world, refuses):
    world.sandbox.switches.stack_must_hold_trunk = refuses
    bottom, top = stack(world, None, None)
    make_native(world, bottom, top)
    world.push({"news": "The trunk moves on."})
    world.enqueue(bottom, top)

    world.ci.succeed([bottom])
    world.wait(seconds=5)

    assert bottom.merged != refuses
    assert ['press "Rebase stack"' in comment for comment in bottom.comments] == [True] * refuses
    assert (top.labelled, top.comments) == (True, [])


def test_a_closed_member_keeps_those_above_it_out_even_once_those_below_have_landed(world):
    bottom, middle, top = stack(world, None, None, None)
    make_native(world, bottom, middle, top)
    middle.edit(state="closed")
    bottom.label()
    world.ci.succeed([bottom])
    world.wait(seconds=5)

    top.label()

    assert (world.landed_on("main"), top.labelled) == ([bottom], False)
    assert "#2" in top.comments[0]
    assert "closed without landing" in top.comments[0]
    ticket = world.api("PUT", "/pulls/3/merge-async", {})["details"]["uuid"]
    world.wait(seconds=5)
    assert world.api("GET", f"/pulls/3/merge-async/{ticket}")["status"] == "failed"
