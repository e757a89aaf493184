"""`/mergebot ...` in comments."""

from dataclasses import replace

import pytest

from mergebot.github import Repo
from mergebot.planning.orders import Command, command_in


@pytest.mark.parametrize(
    "text",
    [
        "Try /mergebot retry",
        "> /mergebot retry",
        "> They said\n/mergebot retry",
        "`/mergebot retry`",
        "`one span\n/mergebot retry`",
        "```\n/mergebot retry\n```",
        "~~~~\n~~~\n/mergebot retry",
        "    /mergebot retry",
        "<!--\n/mergebot retry\n-->",
        "<blockquote>\n\n/mergebot retry\n\n</blockquote>",
        "/mergebotretry",
    ],
)
def test_what_is_only_mentioned_is_no_command(text):
    assert command_in(text) is None


def test_a_command_may_begin_any_line_and_ends_with_it():
    text = "```\n/mergebot retry\n```\r\nOh dear.\r\n/Mergebot PAUSE the `db` is down\r\nSorry."
    assert command_in(text) == Command("pause", "the `db` is down")


def test_a_comment_counts_once_however_it_is_redelivered(world, desk):
    change = world.open_pull_request("Not even queued")
    world.api("POST", f"/issues/{change.number}/comments", {"body": "/mergebot pause Incident"}, by="wendy")
    [delivery] = world.sandbox.webhooks.take()
    world.deliver(delivery)
    world.settle()
    desk.say(change, "/mergebot resume")

    headers = {
        name: "another" if name.lower() == "x-github-delivery" else one for name, one in delivery.headers.items()
    }
    assert world.deliver(replace(delivery, headers=headers)) == 202
    world.settle()

    assert desk.told("paused") == ["by wendy (comment): Incident"]
    assert desk.get("/queues").json() == {"queues": []}
    assert len(desk.answers(change)) == 2


def test_edits_and_strangers_give_no_orders_and_get_no_answers(world, desk):
    [change] = world.queue("Stays")
    harmless = desk.say(change, "Nice.")
    with world.while_the_bot_looks_away():
        for comment in (harmless, desk.say(change, "/mergebot status")):
            world.api("PATCH", f"/issues/comments/{comment}", {"body": "/mergebot dequeue"}, by="wendy")
    desk.say(change, "/mergebot dequeue", by="tess")

    assert (change.status, desk.answers(change)) == ("Queued", [])


def test_answers_are_bounded_but_orders_still_count(world, desk):
    [change] = world.queue("Chatty")
    with world.while_the_bot_looks_away():
        for text in ("status", "pause", "dance", *["help"] * 12, "dequeue"):
            desk.say(change, f"/mergebot {text}")

    answers = desk.answers(change)
    assert len(answers) == 10
    assert "a pause needs a reason" in answers[1]
    assert "there is no command `dance`" in answers[2]
    assert change.status == "Taken out of the queue"


def test_a_comment_is_about_its_own_pull_requests_base(world, desk):
    world.push_commit("release/1.0", world.tip(), {"version": "1"}, "Release")
    backport = world.open_pull_request("Backport", base="release/1.0")

    desk.say(backport, "/mergebot pause Releasing")
    backport.label()
    desk.say(backport, "/mergebot status")

    assert [queue["base"] for queue in desk.get("/queues").json()["queues"]] == ["release/1.0"]
    assert "**Paused.** `wendy` has paused" in desk.answers(backport)[-1]
    assert desk.order("resume", base="release/1.0")["state"] == "done"


def test_a_late_resume_does_not_lift_the_pause_after_a_landing_without_proof(world, desk, monkeypatch):
    world.configure("method: squash\njobs: [unit]")
    [unlucky] = world.queue("Unlucky")
    world.api("POST", f"/issues/{unlucky.number}/comments", {"body": "/mergebot resume"}, by="wendy")
    [late] = world.sandbox.webhooks.take()
    merge = Repo.merge

    def merge_after_a_push(*args):
        world.push_commit("main", world.tip(), {"hotfix.txt": "now"}, "Hotfix")
        landed = merge(*args)
        world.ci.excuse()
        return landed

    monkeypatch.setattr(Repo, "merge", merge_after_a_push)
    world.ci.succeed([unlucky])
    world.deliver(late)
    world.settle()
    assert "The queue stays paused." in desk.answers(unlucky)[-1]

    desk.say(unlucky, "/mergebot resume")
    assert "is resumed" in desk.answers(unlucky)[-1]
