"""`/mergebot try`."""

from contextlib import suppress

import pytest
from sqlalchemy import event
from sqlmodel import Session

from mergebot.store.tables import BuildRow, EffectRow, OrderRow
from tests.world.world import CONFIG

pytestmark = pytest.mark.slow

TRY = "/mergebot try"


def test_a_try_is_reported_once_and_its_pass_serves_the_landing(world):
    change = world.open_pull_request("Perhaps")
    change.say(TRY)
    change.say(TRY)
    world.restart_bot()
    world.ci.succeed([change])
    world.restart_bot()

    again, report = change.comments[2:]
    assert "is being tried already" in again
    assert report.startswith(f"**The try passed**, for commit {change.head[:10]}")
    assert "- `unit` [passed](https://ci.example/" in report
    assert (world.landed_on(), world.ci.builds()) == ([], [])

    change.say(TRY)
    assert "Nothing had to be built" in change.comments[-1]
    change.label()
    assert (world.landed_on(), len(world.ci.started())) == ([change], 1)


def test_a_try_gives_way_to_the_queue_and_starts_again(world):
    world.configure("jobs: {unit: {}}\nrunners: 1\n")
    tried = world.open_pull_request("Perhaps")
    tried.say(TRY)
    assert world.ci.running() == [[tried]]

    [queued] = world.queue("Surely")
    assert world.ci.running() == [[queued]]

    world.ci.succeed([queued])
    world.ci.flake([tried])
    assert (
        f"**The try did not pass**, for commit {tried.head[:10]} on `main` at {world.tip()[:10]}" in tried.comments[1]
    )


def test_an_agent_cannot_flood_ci_with_tries(world):
    world.configure('jobs: {unit: {}}\nbots: {allow: "agent[bot]"}\nbudget: {author: 2}\n')
    agent = world.app("agent")
    change = world.open_pull_request("Attempt", by=agent)
    change.say(TRY, by=world.app("stranger"))
    for _ in range(2):
        change.say(TRY, by=agent)
        world.ci.flake([change])

    change.say(TRY, by=agent)
    assert "has already failed on the same code" in change.comments[-1]
    change.push({"another": "idea"}, by=agent)
    change.say(TRY, by=agent)
    assert "tries are spent" in change.comments[-1]
    assert len(world.ci.started()) == 2


def test_a_try_spends_no_retry_of_the_commenters_queued_change(world):
    world.configure("jobs: {unit: {}}\nbudget: {author: 1}\n")
    world.open_pull_request("Perhaps").say(TRY)
    [queued] = world.queue("Surely")

    world.ci.flake([queued])

    assert [queued] in world.ci.running()


def test_a_try_past_the_limit_on_files_is_refused_unbuilt(world, monkeypatch):
    monkeypatch.setattr("mergebot.planning.limits.FILES", 1)
    change = world.open_pull_request("Vast", {"a": "1", "b": "2"})

    change.say(TRY)

    assert ("It changes 2 files" in change.comments[-1], world.ci.started()) == (True, [])


def test_an_app_that_only_a_release_branch_lists_is_heard_there(world):
    agent = world.app("agent")
    world.push_commit("release", world.tip(), {CONFIG: 'jobs: [unit]\nbots: {allow: "agent[bot]"}'}, "Cut it")
    backport = world.open_pull_request("Backport", base="release", by=agent)
    feature = world.open_pull_request("Feature", by=agent)

    backport.say(TRY, by=agent)
    backport.say("/mergebot help", by=world.app("stranger"))
    feature.say(TRY, by=agent)

    assert (world.ci.running(), len(backport.comments), feature.comments) == ([[backport]], 2, [TRY])


def test_a_forks_control_plane_is_tried_only_as_seen_and_approved(world):
    change = world.open_pull_request("Harmless", fork_of="stranger")
    with world.while_the_bot_looks_away():
        change.say(TRY)
        change.push({"CODEOWNERS": "* @stranger"})
    assert "may be newer than that comment" in change.comments[-1]

    change.say(TRY)
    assert "has to approve this commit first" in change.comments[-1]
    assert world.ci.started() == []

    change.approve()
    change.say(TRY)
    assert world.ci.running() == [[change]]


def test_a_push_a_close_or_a_conflict_ends_a_try(world):
    change = world.open_pull_request("Restless", {"price": "1"})
    change.say(TRY)
    change.push({"price": "2"})
    assert ("New commits were pushed" in change.comments[-1], world.ci.running()) == (True, [])

    change.say(TRY)
    change.edit(state="closed")
    assert (change.comments[-1], world.ci.running()) == (TRY, [])

    change.edit(state="open")
    world.push({"price": "3"})
    change.say(TRY)
    assert "conflicts with the base branch in `price`" in change.comments[-1]


class Killed(BaseException):
    pass


@pytest.mark.parametrize("moment", ["before_commit", "after_commit"])
def test_a_kill_at_each_step_of_a_try_repeats_nothing(world, moment):
    change, killed = world.open_pull_request("Perhaps"), set()

    def kill(session):
        rows = [row for row in (*session.identity_map.values(), *session.new) if type(row) in watched]
        if fresh := {(row.key, row.state) for row in rows} - killed:
            killed.update(fresh)
            raise Killed

    def press_on():
        while True:
            with suppress(Killed):
                return world.wait(minutes=1)
            world.start_bot()

    watched = (OrderRow, BuildRow, EffectRow)
    world.api("POST", f"/issues/{change.number}/comments", {"body": TRY})
    event.listen(Session, moment, kill)
    try:
        press_on()
        world.ci.post(world.ci.build_of([change]), "unit", "success")
        press_on()
    finally:
        event.remove(Session, moment, kill)
    world.wait(minutes=6)

    assert len(killed) >= 8
    assert [comment.partition(",")[0] for comment in change.comments] == [TRY, "**The try passed**"]
    assert (len(world.ci.started()), world.landed_on()) == (1, [])
