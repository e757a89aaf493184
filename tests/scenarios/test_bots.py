"""Bots as authors."""

import json

import pytest

from tests.world.git import git
from tests.world.world import CONFIG

pytestmark = pytest.mark.slow

JOBS = "jobs: {unit: {}}\n"
ALLOWED = JOBS + 'bots: {allow: ["Dependabot[bot]", agent]}\n'


@pytest.fixture
def bot(world):
    world.configure(ALLOWED)
    return world.app("dependabot")


def propose(world, by, files=None):
    pull = world.open_pull_request("Bump", files, by=by)
    pull.label(by=by)
    world.wait(seconds=15)
    return pull


@pytest.mark.parametrize("at_once", [True, False])
def test_a_bot_lands_its_own_change_after_rebasing_out_of_a_conflict(world, bot, at_once):
    world.sandbox.switches.activity_shows_at_once = at_once
    bump = propose(world, bot, {"lock": "2"})
    assert world.ci.running() == [[bump]]

    world.push({"lock": "1"})
    assert (bump.status, bump.labelled, bump.comments) == ("Waiting", True, [])
    assert "conflicts with the base branch in `lock`" in bump.summary

    bump.push({"lock": "1 2"}, by=bot, onto=world.tip())
    bump.push({"lock": "1 3"}, by=bot, onto=world.tip())
    world.wait(seconds=15)
    world.ci.succeed([bump])

    assert world.landed_on() == [bump]
    certificate = json.loads(git(world.origin, "notes", "--ref=landings/main", "show", "main"))
    assert (certificate["authorised_by"], certificate["head"]) == ("dependabot[bot]", bump.head)


def test_nobody_rides_on_a_bots_label(world, bot):
    bump = propose(world, bot)
    world.webhooks_lost = True
    bump.push({"extra": "mine"}, by=world.user("mallory"))
    bump.push({"lock": "3"}, by=bot)
    world.webhooks_lost = False
    world.ci.succeed([bump])
    world.wait(seconds=15)
    assert "`mallory` pushed to this branch" in bump.comments[0]

    theirs = world.open_pull_request("A person's")
    theirs.label(by=bot)
    assert "only its own pull requests" in theirs.summary
    assert (world.landed_on(), len(world.ci.started())) == ([], 1)


def test_an_unlisted_bot_is_told_how_to_be_allowed_and_a_delisted_one_leaves(world, bot):
    stranger = propose(world, world.app("agent"))
    assert 'add `"agent[bot]"` to `bots.allow`' in stranger.comments[0]

    machine = propose(world, world.user("agent"))
    assert machine.status == "Queued"
    world.configure(JOBS)
    assert (machine.status, world.ci.running()) == ("Removed from the queue", [])


def test_the_control_plane_needs_a_persons_label_and_a_persons_approval(world, bot):
    agent = world.user("agent", "admin")
    change = propose(world, bot, {CONFIG: ALLOWED + "retries: 5\n"})
    assert "a bot's label never counts for that" in change.summary

    change.unlabel()
    change.label()
    change.review(agent)
    change.say("/mergebot pause I know best", by=agent)
    assert "It needs an approval" in change.summary
    assert "A bot may only" in change.comments[-1]
    assert world.ci.started() == []

    change.approve()
    world.ci.succeed([change])
    assert world.landed_on() == [change]


def test_a_flaky_job_holds_a_bots_change_until_its_rate_falls(world, bot):
    world.configure(JOBS + 'bots: {allow: "dependabot[bot]", max_flake_rate: 4%}\n')
    [unlucky] = world.queue("Unlucky")
    bump = propose(world, bot)
    world.ci.flake([unlucky])
    world.ci.succeed([unlucky])

    assert (bump.status, world.landed_on(), world.ci.running()) == ("Waiting", [unlucky], [])
    assert "- `unit`: 5%, from 1 flake" in bump.summary

    world.wait(hours=7 * 24)
    world.sweep()
    world.ci.succeed([bump])
    assert world.landed_on() == [unlucky, bump]


def test_a_change_that_a_rename_carries_into_the_control_plane_needs_a_person_too(world, bot):
    owners = "".join(f"/team{number} @team{number}\n" for number in range(20))
    world.push({"draft": owners})
    rename = world.open_pull_request("Adopt the draft", {"draft": None, "CODEOWNERS": owners})
    rename.approve()
    rename.label()
    edit = propose(world, bot, {"draft": owners + "* @bot\n"})
    world.ci.succeed([rename])

    assert (world.landed_on(), edit.status, world.ci.running()) == ([rename], "Waiting", [])
    assert "setup of CI or merging, in `CODEOWNERS`" in edit.summary
