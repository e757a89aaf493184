"""Webhooks that are lost, repeated or out of order, and labels that are left behind, cause no work twice."""

from collections import Counter

import pytest

from mergebot.testing.sandbox.errors import ApiError

pytestmark = pytest.mark.slow


@pytest.mark.known_failure("k23")
def test_a_result_whose_webhook_is_lost_is_found_by_the_sweep_at_startup_and_before_a_timeout(world):
    world.configure("batches: {size: 1}\njobs: {unit: {}}")
    for look in (world.sweep, world.restart_bot, lambda: world.wait(hours=3)):
        world.webhooks_lost = False
        [change] = world.queue("Change")
        world.webhooks_lost = True
        world.ci.succeed([change])
        assert not change.merged

        look()

        assert (change.merged, change.comments) == (True, [])


@pytest.mark.known_failure("k24")
def test_a_delivery_that_comes_again_even_after_a_restart_repeats_nothing(world):
    change, deliver, seen = world.open_pull_request("Change"), world.deliver, []

    def twice(delivery):
        seen.append(delivery)
        first = deliver(delivery)
        assert deliver(delivery) == 200
        return first

    world.deliver = twice
    change.label()
    world.ci.succeed([change])
    world.restart_bot()
    written = world.writes()
    assert {deliver(delivery) for delivery in seen} == {200}
    world.settle()

    assert world.writes() == written
    assert (len(world.ci.started()), len(world.landings()), len(world.writes("check_run"))) == (1, 1, 1)


@pytest.mark.known_failure("k25")
@pytest.mark.parametrize("labelled_last", [True, False])
def test_a_force_push_and_a_new_base_told_in_reverse_order_leave_the_newest_facts(world, labelled_last):
    world.push_commit("release", world.tip(), {"release.txt": "1"}, "Cut a release")
    change = world.open_pull_request("Change")
    with world.while_the_bot_looks_away():
        change.label()
        change.head = world.push_commit(change.branch, world.tip(), {"rewritten.txt": "new"}, "Start again")
        world.heads[change.number].add(change.head)
        world.wait(seconds=5)
        change.edit(base="release")
        if labelled_last:
            change.unlabel()
            change.label()
        late = world.sandbox.webhooks.take()

    for delivery in reversed(late):
        world.deliver(delivery)
        world.settle()

    if labelled_last:
        world.ci.succeed([change])
        assert world.files("release") == [".github/mergebot.yml", "README", "release.txt", "rewritten.txt"]
    else:
        assert change.comments[0].startswith("**Removed from the queue.** The base branch changed")
    assert (len(world.ci.started()), world.landed_on("main")) == (int(labelled_last), [])


def keep_labels_on(world):
    """The bot may comment, but GitHub refuses to let it take a label off."""

    def refuse(write):
        if write.actor == "mergebot[bot]" and write.method == "DELETE" and "/labels/" in write.path:
            raise ApiError(403, "Must have admin rights to Repository.")

    world.sandbox.faults.choose = refuse


@pytest.mark.known_failure("k26")
def test_a_conflict_is_told_once_however_many_events_follow_and_though_the_label_stays(world):
    keep_labels_on(world)
    clash, draft = world.open_pull_request("Clash", {"README": "Mine."}), world.open_pull_request("Draft", draft=True)
    world.push({"README": "Theirs."})
    world.enqueue(clash, draft)
    written = Counter(write.kind for write in world.writes())

    for pull in (clash, draft):
        pull.edit(title="Another title")
        pull.label("bug")
        world.ci.post(pull.head, "lint", "success")
    world.push({"more.txt": "more"})
    world.restart_bot()

    [comment] = clash.comments
    assert "conflicts with the base branch in `README`" in comment
    assert clash.labelled
    assert Counter(write.kind for write in world.writes() if write.kind != "label") == written


@pytest.mark.known_failure("k27")
def test_a_label_left_on_a_failed_change_is_no_new_request_after_a_restart_or_a_push(world):
    keep_labels_on(world)
    [broken] = world.queue("Broken")
    world.ci.fail([broken])
    built = world.ci.started()

    world.restart_bot()
    world.push({"meanwhile.txt": "the digests move"})
    broken.edit(state="closed")
    broken.edit(state="open")
    broken.push({"fix.txt": "nobody has labelled this"})
    world.wait(hours=25)
    world.restart_bot()

    assert broken.labelled
    assert (world.ci.started(), len(broken.comments)) == (built, 1)


def test_a_label_that_is_renamed_in_mid_queue_is_not_waited_for_for_ever(world):
    [change] = world.queue("Change")

    world.api("PATCH", "/labels/merge-queue", {"new_name": "ship-it"})
    world.sweep()
    world.wait(minutes=11)

    assert (change.status, change.summary) == ("Taken out of the queue", "Its label is gone: it may have been renamed.")
