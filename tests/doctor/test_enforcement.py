"""The ruleset that `mergebot ruleset` prints, imported as it is."""

import json

import pytest


def enforce(world, *options, **changes):
    world.api("POST", "/rulesets", json.loads(world.command("ruleset", *options).stdout) | changes)
    world.settle()


def notes(world, *options):
    found = json.loads(world.command("doctor", "acme/shop", "--json", *options).stdout)["findings"]
    return [one["cause"] for one in found if not one["stalls"]]


def refuses_a_merge(world, pull):
    with pytest.raises(AssertionError, match="Required status check"):
        world.api("PUT", f"/pulls/{pull.number}/merge", {})


def test_not_even_an_admin_gets_past_the_queue(world):
    world.push_commit("release", world.tip(), {"version": "1"}, "Branch off")
    assert "unenforced" in notes(world)
    enforce(world)
    assert ("unenforced" in notes(world), "unenforced" in notes(world, "--base=release")) == (False, True)
    enforce(world, "--base=release")
    assert "unenforced" not in notes(world, "--base=release")

    pull = world.open_pull_request("Skip the line")
    refuses_a_merge(world, pull)
    with pytest.raises(AssertionError, match="Required status check"):
        world.push({"by-hand.txt": "now"})
    for leave in (pull.unlabel, lambda: world.ci.fail([pull])):
        pull.label()
        refuses_a_merge(world, pull)
        leave()
        refuses_a_merge(world, pull)

    forged = world.open_pull_request("Forge the check")
    world.api("POST", f"/statuses/{forged.head}", {"context": "mergebot", "state": "success"})
    refuses_a_merge(world, forged)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "bypass"),
    [("merge", "whole"), ("squash", "whole"), ("rebase", "whole"), ("merge", "not of checks"), ("squash", "left out")],
)
def test_the_bot_still_lands_one_change_and_a_batch(world, method, bypass):
    world.sandbox.switches.bypass_covers_checks = bypass == "whole"
    world.configure(f"runners: 1\njobs: [unit]\nmethod: {method}\nbatches: {{through_merge_api: true}}")
    enforce(world, **{"bypass_actors": []} if bypass == "left out" else {})
    first, *batch = world.queue("First", "A", "B")

    world.ci.succeed([first])
    world.wait(minutes=1)
    world.ci.succeed(batch)
    world.wait(minutes=1)

    assert world.landed_on() == [first, *batch]
    assert [(pull.status, pull.comments) for pull in (first, *batch)] == [("Landed", [])] * 3
    assert len(world.landings()) == (2 if (method, bypass) == ("merge", "whole") else 3)
