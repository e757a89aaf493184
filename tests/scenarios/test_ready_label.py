"""The label `merge-when-ready`, which stays through writers' pushes."""

import json

import pytest

from tests.world.git import git

READY = "merge-when-ready"


@pytest.fixture(autouse=True)
def configured(world):
    world.configure("jobs: {unit: {}}\n")


def certificate(world):
    return json.loads(git(world.origin, "notes", "--ref=landings/main", "show", "main"))


def test_it_lands_the_fix_that_a_writer_pushed_after_review(world):
    world.protect(reviews={"required_approving_review_count": 1, "dismiss_stale_reviews": True})
    pull = world.open_pull_request("Feature", {"a": "1"})
    pull.label(READY, by=world.user("lena"))
    assert pull.status == "Waiting"

    pull.push({"a": "2"}, by=world.user("finn"))
    world.wait(seconds=15)
    assert (pull.status, pull.labelled, pull.comments) == ("Waiting", True, [])
    pull.approve()
    world.ci.succeed([pull])

    assert git(world.origin, "show", "main:a") == "2"
    said = certificate(world)
    assert (said["authorised_by"], said["pushed_by"], said["head"]) == ("lena", ["finn"], pull.head)


def test_it_waits_out_a_conflict_with_a_change_that_lands_ahead_and_names_it(world):
    first, second = (world.open_pull_request(title, {"a": title}) for title in ("First", "Second"))
    first.label()
    second.label(READY)

    world.ci.succeed([first])

    assert (second.status, second.labelled, f"came with #{first.number}." in second.summary) == ("Waiting", True, True)


def test_it_waits_out_a_conflict_and_follows_the_rebase_with_no_webhook_at_all(world):
    pull = world.open_pull_request("Feature", {"a": "1"})
    world.webhooks_lost = True
    pull.label(READY)
    world.wait(seconds=3)
    pull.push({"a": "2"}, by=world.user("finn"))
    world.sweep()
    assert world.ci.running() == [[pull]]

    world.push({"a": "base"})
    world.sweep()
    assert (pull.status, pull.labelled) == ("Waiting", True)
    pull.push({"a": "base 2"}, by=world.user("gwen"), onto=world.tip())
    world.sweep()
    world.wait(seconds=15)
    world.webhooks_lost = False
    world.ci.succeed([pull])

    assert (git(world.origin, "show", "main:a"), certificate(world)["pushed_by"]) == ("base 2", ["finn", "gwen"])


@pytest.mark.parametrize("fork", [None, "outsider"])
def test_a_writers_push_does_not_cover_for_an_unseen_one_of_someone_else(world, fork):
    pull, writer = world.open_pull_request("Feature", fork_of=fork), world.user("finn")
    if fork:
        world.api("PUT", "/../../outsider/shop/collaborators/finn", {"permission": "push"}, by=fork)
    pull.label(READY)
    world.webhooks_lost = True
    pull.push({"extra": "mine"}, by=fork or world.app("formatter"))
    world.webhooks_lost = False
    pull.push({"a": "2"}, by=writer)
    world.wait(minutes=6)

    assert (pull.status, pull.labelled, world.ci.running()) == ("Removed from the queue", False, [])
    assert ("does not show by whom" if fork else "`formatter[bot]` pushed") in pull.comments[0]


def test_a_forks_author_ends_it_by_undoing_a_writers_fix(world):
    pull, writer = world.open_pull_request("Feature", fork_of="outsider"), world.user("finn")
    world.api("PUT", "/../../outsider/shop/collaborators/finn", {"permission": "push"}, by="outsider")
    pull.label(READY)
    labelled = pull.head
    with world.while_the_bot_looks_away():
        pull.push({"a": "fixed"}, by=writer)
        back = {"sha": labelled, "force": True}
        world.api("PATCH", f"/../../outsider/shop/git/refs/heads/{pull.branch}", back, by="outsider")
    world.wait(seconds=15)

    assert (pull.labelled, world.ci.running()) == (False, [])
    assert "`outsider` pushed after it was labelled" in pull.comments[0]


@pytest.mark.slow
def test_a_forks_author_or_a_new_base_ends_it(world):
    fork, moved = world.open_pull_request("Fork", fork_of="outsider"), world.open_pull_request("Moved")
    world.push_commit("release", world.tip(), {"r": "1"}, "Release")
    fork.label(READY)
    moved.label(READY)
    fork.push({"extra": "mine"}, by="outsider")
    moved.edit(base="release")
    world.wait(seconds=15)

    assert "`outsider` pushed after it was labelled" in fork.comments[0]
    assert "base branch changed" in moved.comments[0]
    assert (fork.labelled, moved.labelled, world.ci.running()) == (False, False, [])


@pytest.mark.slow
def test_the_later_label_takes_the_place_of_the_earlier(world):
    pull = world.open_pull_request("Feature")
    pull.label()
    pull.label(READY)
    assert [label["name"] for label in pull.read()["labels"]] == [READY]
    pull.push({"a": "2"})
    world.wait(seconds=15)
    assert (pull.status, pull.comments) == ("Queued", [])

    pull.label()
    pull.push({"a": "3"})
    world.wait(seconds=15)
    assert (pull.status, pull.labelled) == ("Removed from the queue", False)


@pytest.mark.slow
def test_a_stack_that_a_writer_rewrites_keeps_its_labels(world):
    parent = world.open_pull_request("Parent", {"a": "1"})
    child = world.open_pull_request("Child", {"b": "1"}, base=parent.branch)
    parent.label(READY)
    child.label(READY)
    with world.while_the_bot_looks_away():
        parent.push({"a": "2"}, onto=world.tip())
        child.push({"b": "2"}, onto=parent.head)
    world.wait(seconds=15)
    while running := world.ci.running():
        world.ci.succeed(running[0])
        world.wait(seconds=15)

    assert (world.landed_on(), git(world.origin, "show", "main:b")) == ([parent, child], "2")
