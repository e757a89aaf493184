"""Release branches, and bases that are renamed, deleted or force-pushed."""

import pytest

from mergebot.testing.sandbox.faults import Fault, Injection
from tests.world.ci import BOT
from tests.world.git import git
from tests.world.world import CONFIG

pytestmark = pytest.mark.slow


def cut(world, branch, config=None):
    world.push_commit(branch, world.tip(), {CONFIG: config} if config else {"VERSION": branch}, f"Cut {branch}")
    world.settle()


def rename(world, old, new):
    world.api("POST", f"/branches/{old}/rename", {"new_name": new})


def audit(world, branch):
    return world.command("audit", branch, "--repo", world.origin)


def spent_at_rest(world):
    world.wait(hours=7)
    world.sweep()
    world.sweep()
    before = len(world.sandbox.requests)
    world.sweep()
    return [one.path for one in world.sandbox.requests[before:] if one.actor == BOT and one.counted]


@pytest.mark.parametrize("webhooks", ["delivered", "lost"])
def test_a_release_branch_has_its_own_label_method_and_jobs(world, webhooks):
    world.webhooks_lost, world.ci.reads = webhooks == "lost", {"smoke": [""]}
    cut(world, "release/1.x", "label: backport\nmethod: squash\njobs: {smoke: {}}\n")
    world.wait(minutes=2)
    fix, other = (world.open_pull_request(title, base="release/1.x") for title in ("Fix", "Other"))

    other.label("merge-queue")
    fix.label("backport")
    world.sweep()
    assert world.ci.running() == [[fix]]
    assert other.comments == [
        "**It was not queued.** The label for `release/1.x` is `backport`, not `merge-queue`. Add that."
    ]
    assert not other.labelled
    assert world.ci.plan(world.ci.build_of([fix])) == ["smoke"]

    world.ci.succeed([fix])
    world.sweep()
    assert [write.detail["method"] for write in world.writes("merge")] == ["squash"]
    assert spent_at_rest(world) == []


def test_a_release_branch_with_no_config_has_the_usual_label_and_its_required_checks(world):
    world.age_the_token()
    world.configure("label: ship\njobs: {unit: {}}\n")
    world.push_commit("release", None, {"README": "The shop, before it had a queue.\n"}, "Release")
    fix = world.open_pull_request("Fix", base="release")
    world.sweep()

    fix.label("ship")
    assert "The label for `release` is `merge-queue`, not `ship`." in fix.comments[0]
    fix.label()
    assert (fix.status, world.ci.started()) == ("Waiting", [])

    checks = {"required_status_checks": {"strict": False, "contexts": ["unit"]}}
    others = dict.fromkeys(["enforce_admins", "required_pull_request_reviews", "restrictions"])
    world.api("PUT", "/branches/release/protection", checks | others)
    world.ci.post(fix.head, "unit", "success")
    world.settle()
    world.ci.succeed([fix])
    assert world.landed_on("release") == [fix]


def test_a_change_stacked_on_one_that_renames_the_label_is_queued_by_its_trunk_s(world):
    parent = world.open_pull_request("Rename the label", {CONFIG: "label: ship\njobs: {unit: {}}\n"})
    child = world.open_pull_request("Child", base=parent.branch)
    world.sweep()

    child.label()

    assert (child.status, child.comments, child.labelled) == ("Waiting", [], True)


def test_a_deleted_base_tells_its_changes_and_leaves_nothing_in_the_way_of_later_branches(world):
    cut(world, "release")
    orphan = world.open_pull_request("Orphan", base="release")
    orphan.label()

    world.api("DELETE", "/git/refs/heads/release")
    world.settle()
    assert "Its base branch is gone." in orphan.comments[0]
    assert not orphan.labelled
    assert spent_at_rest(world) == []

    for branch in ("release/1.x", "release"):
        cut(world, branch)
        fix = world.open_pull_request("Fix", base=branch)
        fix.label()
        world.ci.succeed([fix])
        assert world.landed_on(branch) == [fix]
        world.api("DELETE", f"/git/refs/heads/{branch}")


@pytest.mark.parametrize("recorded", [True, False])
def test_a_label_does_not_follow_a_renamed_base_even_if_the_old_name_is_taken_again(world, recorded):
    world.sandbox.switches.rename_is_a_base_change = recorded
    [queued], unread = world.queue("Queued"), world.open_pull_request("Unread")

    with world.while_the_bot_looks_away():
        unread.label()
        world.ci.succeed([queued])
        rename(world, "main", "trunk")
        world.push_commit("main", world.tip("trunk"), {"MOVED": "See trunk."}, "Point to trunk")
    world.wait(seconds=15)

    for change in (queued, unread):
        [comment] = change.comments
        assert "The base branch changed after it was labelled." in comment
        assert not change.labelled
    assert world.ci.running() == world.writes("merge") == world.landings() == world.landings("trunk") == []


def test_a_renamed_base_tells_its_changes_and_keeps_its_pause_and_evidence(world):
    [change] = world.queue("Change")
    world.command("pause", "acme/shop", "--reason", "Renaming")
    world.ci.succeed([change])
    world.webhooks_lost = True

    rename(world, "main", "trunk")
    world.sweep()
    [comment] = change.comments
    assert "Its base branch was renamed to `trunk`." in comment
    assert not change.labelled

    world.webhooks_lost = False
    change.label()
    assert world.command("status").output.startswith("acme/shop trunk: paused. Renaming")
    world.command("resume", "acme/shop")
    world.settle()
    assert world.landed_on("trunk") == [change]
    assert len(world.ci.started()) == 1
    assert spent_at_rest(world) == []


@pytest.mark.parametrize("method", ["merge", "squash"])
def test_a_landing_whose_answer_is_lost_as_the_base_is_renamed_is_still_certified(world, method):
    world.configure(f"method: {method}\njobs: {{unit: {{}}}}\n")
    [change] = world.queue("Change")
    world.sandbox.faults.choose = stop_after_the_landing(world)
    world.ci.succeed([change])
    assert change.merged
    assert change.status == "Queued"

    rename(world, "main", "trunk")
    world.sandbox.installations.set_suspended("acme", False)
    world.wait(minutes=1)

    assert change.status == "Landed"
    assert audit(world, "trunk").exit_code == 0
    assert spent_at_rest(world) == []


def stop_after_the_landing(world):
    """Suspension keeps the bot from reading back at once."""

    def choose(write):
        if not (write.path.endswith("/merge") or b"heads/main" in write.body):
            return None
        world.sandbox.faults.choose = None
        world.sandbox.installations.set_suspended("acme", True)
        return Injection(Fault.ANSWER_LOST)

    return choose


def test_a_new_default_branch_leaves_the_old_one_s_queue_at_work(world):
    cut(world, "next", "label: ship\njobs: {unit: {}}\n")
    old, new = world.open_pull_request("Old"), world.open_pull_request("New", base="next")
    world.sweep()
    world.webhooks_lost = True

    world.api("PATCH", "", {"default_branch": "next"})
    old.label()
    new.label("ship")
    world.wait(minutes=2)
    world.sweep()

    assert world.ci.running() == [[old], [new]]


def test_a_change_that_would_undo_a_force_push_is_told_and_lands_only_if_labelled_again(world):
    start = world.tip()
    innocent = world.open_pull_request("Innocent")
    leak = world.push({"password.txt": "hunter2"})
    carrier = world.open_pull_request("Carrier")
    world.enqueue(carrier, innocent)

    world.sandbox.push_at_once("acme/shop", "main", start)
    world.sandbox.webhooks.take()  # and they are lost
    world.ci.succeed([carrier])
    [comment] = carrier.comments
    assert f"would bring them back, starting with {leak[:10]}" in comment

    world.ci.succeed([innocent])
    assert world.landed_on() == [innocent]
    assert "password.txt" not in world.files()
    assert audit(world, "main").exit_code == 0

    carrier.label()
    world.ci.succeed([carrier])
    assert world.landed_on() == [innocent, carrier]


def test_history_rewritten_with_the_same_tree_is_not_merged_back_for_all_its_evidence(world):
    [change] = world.queue("Change")
    with world.while_the_bot_looks_away():
        world.ci.succeed([change])
        world.push_commit("main", None, {"README": "A shop.\n", CONFIG: "jobs: {unit: {}}\n"}, "Start again")

    assert "A force-push removed commits from `main`" in change.comments[0]
    assert git(world.origin, "rev-list", "--count", "main") == "1"


@pytest.mark.known_failure("k43")
@pytest.mark.parametrize("history", ["never used", "used before", "listed late", "seen half way"])
def test_a_force_push_while_nothing_is_queued_ejects_its_carrier_once(world, history):
    world.sandbox.switches.activity_shows_at_once = history in ("never used", "used before")
    if history == "used before":
        world.ci.succeed(world.queue("Earlier"))
        world.wait(minutes=5)
    start = world.tip()
    mistake = world.push({"password.txt": "hunter2"})
    carrier = world.open_pull_request("Carrier")
    if history == "seen half way":
        carrier.label()
        carrier.unlabel()
        world.push({"more.txt": "more"})
    world.sandbox.push_at_once("acme/shop", "main", start)
    world.sandbox.webhooks.take()  # and they are lost

    carrier.label()
    world.wait(minutes=1)
    if history == "listed late":
        world.ci.succeed([carrier])

    [comment] = carrier.comments
    assert f"would bring them back, starting with {mistake[:10]}" in comment
    assert world.tip() == start

    carrier.label()
    for pulls in world.ci.running():  # none, where it has passed already
        world.ci.succeed(pulls)
    assert carrier.merged
