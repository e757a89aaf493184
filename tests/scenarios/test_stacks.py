"""A pull request that is based on another, or depends on it, is built with it and lands after it."""

import re
from contextlib import contextmanager

import pytest
from sqlalchemy import event
from sqlmodel import Session

from mergebot.store.tables import EffectRow
from mergebot.testing.sandbox import Fault, Injection
from tests.scenarios.test_recovery import Killed
from tests.world.ci import BOT
from tests.world.git import git
from tests.world.world import CONFIG

pytestmark = pytest.mark.slow

SOMEONE = ("-c", "user.name=A", "-c", "user.email=a@example.com")


def stack(world, *changes):
    """Each change is the files of one pull request, which is based on the one before."""
    pulls = []
    for files in changes:
        pulls.append(world.open_pull_request("Layer", files, base=pulls[-1].branch if pulls else "main"))
    return pulls


@contextmanager
def killed_on_storing(kind, state):
    def kill(session):
        rows = [row for row in session.identity_map.values() if isinstance(row, EffectRow)]
        if any((row.kind, row.state) == (kind, state) for row in rows):
            raise Killed

    event.listen(Session, "before_commit", kill)
    try:
        with pytest.raises(Killed):
            yield
    finally:
        event.remove(Session, "before_commit", kill)


def base_of(pull):
    return pull.read()["base"]["ref"]


@pytest.mark.parametrize(("method", "deletes"), [("merge", True), ("squash", True), ("rebase", False)])
def test_a_stack_labelled_out_of_order_is_built_at_once_and_lands_from_the_bottom(world, method, deletes):
    world.configure(f"method: {method}\njobs: {{unit: {{}}}}")
    world.api("PATCH", "", {"delete_branch_on_merge": deletes})
    world.sandbox.switches.indirect_merge_keeps_head = False
    a, b, c = stack(world, None, None, None)
    c.label("merge-first")
    world.enqueue(c, b)
    assert "It lands after #1, which is not in this queue." in b.summary
    assert world.ci.started() == []

    a.label()
    assert world.ci.running() == [[a], [a, b], [a, b, c]]
    world.ci.succeed([a, b, c])
    world.ci.succeed([a, b])
    assert world.landings() == []
    world.ci.succeed([a])

    assert world.landed_on("main") == [a, b, c]
    assert [(pull.status, pull.comments) for pull in (b, c)] == [("Landed", [])] * 2
    assert len(world.ci.started()) == 3
    assert bool(git(world.origin, "branch", "--list", "work-*")) != deletes


@pytest.mark.known_failure("k28")
def test_an_unlabelled_dependant_is_retargeted_so_deleting_the_landed_branch_does_not_close_it(world):
    parent, child = stack(world, None, None)
    parent.label()
    world.sandbox.faults.once(Injection(Fault.ANSWER_LOST), is_a_retarget)

    world.ci.succeed([parent])
    world.api("DELETE", f"/git/refs/heads/{parent.branch}")

    assert (child.read()["state"], base_of(child)) == ("open", "main")
    assert sum(is_a_retarget(write) for write, _ in world.sandbox.faults.log) == 1


def is_a_retarget(write):
    return write.actor == BOT and write.method == "PATCH" and "/pulls/" in write.path


def test_a_child_waits_out_a_failing_retarget_and_a_restart(world):
    parent, child = stack(world, None, None)
    world.enqueue(parent, child)
    world.sandbox.faults.choose = lambda write: Injection(Fault.NOT_EXECUTED) if is_a_retarget(write) else None
    world.ci.succeed([parent, child])
    world.ci.succeed([parent])
    assert (child.status, base_of(child)) == ("Waiting", parent.branch)

    world.sandbox.faults.choose = None
    world.restart_bot()
    world.wait(seconds=30)

    assert world.landed_on("main") == [parent, child]


def test_a_kill_just_after_the_retarget_neither_repeats_it_nor_costs_the_label(world):
    parent, child = stack(world, None, None)
    world.enqueue(parent, child)
    world.ci.succeed([parent, child])

    with killed_on_storing("Retarget", "done"):
        world.ci.succeed([parent])
    world.restart_bot()

    assert world.landed_on("main") == [parent, child]
    assert len(world.writes("edit")) == 1


def test_a_child_waits_for_an_ejected_parent_and_never_lands_what_was_dropped_from_it(world):
    parent, child = stack(world, {"bad.txt": "bad"}, None)
    world.enqueue(parent, child)
    world.ci.fail([parent])
    assert (parent.status, child.status, world.ci.running()) == ("Removed from the queue", "Waiting", [])

    world.push_commit(parent.branch, world.tip(), {"good.txt": "good"}, "Start again")
    world.settle()

    assert f"git rebase --onto origin/{parent.branch} {parent.head}" in child.comments[0]
    assert not child.labelled


def test_dropped_commits_are_noticed_even_if_parent_and_child_have_both_merged_the_trunk(world):
    parent, child = stack(world, {"bad.txt": "bad"}, None)
    world.push({"news.txt": "news"})
    for pull in (parent, child):
        tree = git(world.clone, "merge-tree", "--write-tree", pull.head, world.tip())
        merge = git(world.clone, *SOMEONE, "commit-tree", tree, "-p", pull.head, "-p", world.tip(), "-m", "Merge main")
        pull.push({}, onto=merge)
    child.label()

    parent.push({"good.txt": "good"}, onto=world.tip())

    assert "still holds commits that were dropped" in child.comments[0]


def test_a_squashed_child_names_none_of_its_parents_commits(world):
    world.configure("method: squash\njobs: {unit: {}}")
    parent = world.open_pull_request("Lay the ground")
    child = world.open_pull_request("Build on it", base=parent.branch)
    world.enqueue(parent, child)

    world.ci.succeed([parent, child])
    world.ci.succeed([parent])

    assert git(world.origin, "log", "-1", "--format=%B", "main").splitlines()[0] == "Build on it (#2)"
    assert "ground" not in git(world.origin, "log", "-1", "--format=%B", "main")


def test_commands_on_a_child_go_to_the_trunks_queue(world):
    parent, child = stack(world, None, None)
    child.say("/mergebot try")
    world.ci.succeed([child])
    assert f"**The try passed**, for commit {child.head[:10]} on `main`" in child.comments[-1]

    child.label()
    child.say("/mergebot dequeue")
    assert not child.labelled

    child.say("/mergebot retry")
    parent.label()
    world.ci.succeed([parent])
    assert world.landed_on("main") == [parent, child]


def test_a_child_is_not_sent_to_the_gate_for_what_its_parent_changes(world):
    parent, child = stack(world, {CONFIG: "jobs: {unit: {}}\nrunners: 5\n"}, None)
    parent.approve()
    world.enqueue(parent, child)
    assert "It is built once #1 has landed" in child.summary

    world.ci.succeed([parent])
    world.ci.succeed([child])

    assert world.landed_on("main") == [parent, child]


def test_a_label_covers_no_base_but_the_trunk_and_that_only_once_the_parent_is_there(world):
    parent, hasty = stack(world, None, None)
    orphan = world.open_pull_request("Orphan", base=parent.branch)
    world.enqueue(hasty, orphan)

    hasty.edit(base="main")
    parent.edit(state="closed")

    assert "The base branch changed" in hasty.comments[0]
    assert "#1, on which it is based, was closed without landing" in orphan.comments[0]
    assert world.ci.started() == []


def test_a_child_that_a_squashed_parent_would_falsify_is_told_a_command_that_works(world):
    world.configure("method: squash\njobs: {unit: {}}")
    parent, child = stack(world, {"README": "A draft.\n"}, {"README": "A shop.\n", "notes.txt": "moved"})
    world.enqueue(parent, child)

    world.ci.succeed([parent])

    [command] = re.findall("`(git fetch.*?)`", child.comments[0])
    work = world.directory / "work"
    git(world.directory, "clone", "--quiet", "--branch", child.branch, world.origin, work)
    for step in command.split(" && "):
        git(work, *SOMEONE, *step.split()[1:])
    assert git(work, "diff", "--name-only", "origin/main").split() == ["README", "notes.txt"]
    assert (world.landed_on("main"), base_of(child)) == ([parent], "main")


@pytest.mark.parametrize("deletes", [False, True])
def test_a_child_whose_parent_is_merged_before_the_bot_reads_its_label_lands_on_the_trunk(world, deletes):
    world.api("PATCH", "", {"delete_branch_on_merge": deletes})
    parent, child = stack(world, None, None)

    with world.while_the_bot_looks_away():
        child.label()
        world.api("PUT", f"/pulls/{parent.number}/merge", {})
    world.sweep()
    world.ci.succeed([child])

    assert world.landed_on("main") == [parent, child]


@pytest.mark.parametrize("branch", ["develop", "epic/search"])
def test_a_long_lived_branch_with_an_open_pull_request_is_no_stack(world, branch):
    world.configure('long_lived: "epic/*"\njobs: {unit: {}}')
    world.push_commit(branch, world.tip(), {"new.txt": "new"}, "Work")
    world.api("POST", "/pulls", {"title": "Release", "head": branch, "base": "main"})
    change = world.open_pull_request("Change", base=branch)

    change.label()
    world.ci.succeed([change])

    assert (world.landed_on(branch), world.landings("main")) == ([change], [])


def test_a_queued_change_is_not_merged_into_a_branch_that_has_since_got_a_pull_request(world):
    world.push_commit("feature", world.tip(), {"new.txt": "new"}, "Work")
    change = world.open_pull_request("Change", base="feature")
    change.label()
    world.api("POST", "/pulls", {"title": "Feature", "head": "feature", "base": "main"})

    world.ci.succeed([change])

    assert world.landings("feature") == []
    assert "has become another pull request's branch" in change.comments[0]


def test_a_cycle_is_named_and_editing_it_away_lets_both_land_in_order(world):
    world.age_the_token()
    first, second = world.open_pull_request("First"), world.open_pull_request("Second")
    first.edit(body="Depends-On: #99")
    world.enqueue(first, second)
    assert "#99, which is no pull request here" in first.summary

    first.edit(body="Depends-On: #2")
    second.edit(body="Why.\r\n\r\ndepends-on: #1\r\n")
    assert "#1 → #2 → #1" in first.summary
    assert "#2 → #1 → #2" in second.summary
    assert world.ci.running() == []

    second.edit(body="Why.")
    world.ci.succeed([second, first])
    world.ci.succeed([second])
    assert world.landed_on("main") == [second, first]


def test_a_label_whose_webhook_was_lost_survives_the_bots_own_move_to_the_trunk(world):
    parent, child = stack(world, None, None)
    parent.label()
    world.api("POST", f"/issues/{child.number}/labels", {"labels": ["merge-queue"]})
    world.sandbox.webhooks.take()

    world.ci.succeed([parent])
    world.sweep()

    assert child.comments == []
    world.ci.succeed([child])
    assert world.landed_on("main") == [parent, child]
