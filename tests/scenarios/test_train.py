"""Changes are tested on top of those ahead, and only the one at fault is ejected."""

import pytest

from tests.world.git import git


def test_a_labelled_pull_request_is_built_and_landed(world):
    [footer] = world.queue("Fix the footer")
    assert world.ci.running() == [[footer]]
    assert footer.status == "Queued"

    world.ci.succeed([footer])

    assert world.landed_on("main") == [footer]
    assert (footer.status, footer.check_run["conclusion"], footer.comments) == ("Landed", "success", [])
    assert world.ci.builds() == []


def test_a_build_is_one_commit_on_the_base_and_holds_no_text_from_a_pull_request(world):
    first, second = world.queue("[skip ci] Tidy up", "Add a basket")
    build = world.ci.build_of([first, second])

    assert git(world.origin, "log", "-1", "--format=%P", build) == world.tip()
    assert git(world.origin, "diff", "--name-only", f"{build}^", build).split() == ["work-0.txt", "work-1.txt"]
    assert "skip" not in git(world.origin, "log", "-1", "--format=%B", build)


def test_a_train_lands_in_order_with_one_build_each(world):
    a, b, c = world.queue("A", "B", "C")
    assert world.ci.running() == [[a], [a, b], [a, b, c]]

    world.ci.succeed([a, b, c])
    world.ci.succeed([a, b])
    assert world.landed_on() == []
    world.ci.succeed([a])

    assert world.landed_on() == [a, b, c]
    assert len(world.ci.started()) == 3


def test_a_failing_change_does_not_hold_back_the_one_behind_it(world):
    broken, innocent = world.queue("Drop the tax column", "Fix the footer")

    world.ci.flake([broken], check="unit")
    assert world.ci.running() == [[broken], [innocent]]
    build = world.ci.build_of([broken])
    world.ci.fail([broken], check="unit")
    assert world.ci.running() == [[innocent]]
    world.restart_bot()
    world.ci.succeed([innocent])

    assert world.landed_on() == [innocent]
    assert not broken.labelled
    assert broken.comments == [
        f"**Removed from the queue.** Check `unit` failed. [See the details.](https://ci.example/{build[:8]})\n\n"
        "**Next:** Push a fix, and then add the label `merge-queue` again. "
        "If the failure was a flake, someone with write access can comment `/mergebot retry` instead."
    ]


def test_of_two_that_pass_alone_and_fail_together_the_later_is_ejected(world):
    a, b, c = world.queue("Rename the function", "Call it by its old name", "Fix the footer")

    world.ci.fail([a, b])
    assert b.status == "Queued"
    assert world.ci.running() == [[a], [a, c]]
    world.ci.succeed([a])
    world.ci.succeed([a, c])

    assert world.landed_on() == [a, c]
    assert f"Check `unit` failed. It was tested together with #{a.number}, which landed first." in b.comments[0]


def test_a_change_that_is_green_alone_is_told_what_it_fails_with(world):
    rename, call = world.open_pull_request("Rename the function"), world.open_pull_request("Call it by its old name")
    world.ci.post(call.head, "unit", "success")
    rename.label()
    world.ci.succeed([rename])

    call.label()
    assert f"[See its build.]({world.sandbox.api_url}/acme/shop/commit/{world.ci.build_of([call])})" in call.summary
    world.ci.fail([call])

    assert f"passes on this pull request alone, but not together with #{rename.number}," in call.comments[0]


def test_a_suspect_is_cleared_when_the_fault_was_ahead_of_it(world):
    broken, suspect = world.queue("Broken", "Sound")

    world.ci.fail([broken, suspect])
    world.ci.fail([broken])
    world.ci.succeed([suspect])

    assert world.landed_on() == [suspect]
    assert suspect.comments == []


@pytest.mark.parametrize("first_passes", [True, False])
def test_a_conflict_ejects_only_once_the_other_side_has_landed(world, first_passes):
    red = world.open_pull_request("Red", {"colour `@all`.txt": "red"})
    blue = world.open_pull_request("Blue", {"colour `@all`.txt": "blue"})
    other = world.open_pull_request("Other")
    world.enqueue(red, blue, other)
    assert world.ci.running() == [[red], [red, other]]
    assert f"It conflicts with #{red.number} ahead of it" in blue.summary

    if first_passes:
        world.ci.succeed([red])
        assert "It conflicts with the base branch in `` colour `@all`.txt ``." in blue.comments[0]
        assert f"The other side of the conflict came with #{red.number}." in blue.comments[0]
        blue.say("/mergebot retry")
        assert "Resolve that, and add the label again." in blue.comments[-1]
        assert world.ci.running() == [[red, other]]
    else:
        world.ci.fail([red])
        assert world.ci.running() == [[blue], [blue, other]]


@pytest.mark.known_failure("k17")
def test_builds_that_are_no_longer_needed_are_cancelled_and_their_refs_deleted(world):
    a, b = world.queue("A", "B")
    doomed = world.ci.build_of([a, b])
    run = world.ci.start_run(doomed)

    a.unlabel()

    assert [cancel.detail["run_id"] for cancel in world.writes("cancel")] == [run]
    assert world.ci.builds() == [world.ci.build_of([b])]
    assert b.status == "Queued"


def test_a_run_that_appears_after_its_build_was_dropped_is_cancelled_too(world):
    [a] = world.queue("A")
    build = world.ci.build_of([a])
    a.unlabel()

    world.ci.start_run(build, branch="mergebot/main/gone")
    world.settle()

    assert len(world.writes("cancel")) == 1


def test_no_more_jobs_run_at_once_than_there_are_runners(world):
    world.configure("runners: 2\njobs: {unit: {}}")
    a, b, c = world.queue("A", "B", "C")
    assert world.ci.running() == [[a], [a, b]]

    world.ci.succeed([a])

    assert world.ci.running() == [[a, b], [b, c]]


def test_a_change_of_position_writes_nothing_but_a_new_build_is_linked(world):
    a, b, c = world.queue("A", "B", "C")

    world.ci.succeed([a])
    assert [edit.detail["sha"] for edit in world.writes("check_run_edit")] == [a.head]

    world.ci.fail([a, b])
    assert world.ci.build_of([c]) in c.summary


def test_evidence_expires(world):
    world.configure("jobs: {unit: {expires: 30m}}")
    slow, quick = world.queue("Slow", "Quick")
    world.ci.succeed([slow, quick])

    world.wait(minutes=9)
    world.ci.post(world.ci.build_of([slow]), "unit", "pending")
    world.wait(minutes=25)
    world.ci.succeed([slow])

    assert world.landed_on() == [slow]
    assert len(world.ci.running()) == 1


def test_each_base_has_a_queue_of_its_own(world):
    world.push_commit("release/1#0", world.tip(), {"VERSION": "1"}, "Branch off")
    fix, feature = world.open_pull_request("Fix", base="release/1#0"), world.open_pull_request("Feature")
    world.enqueue(fix, feature)
    assert world.ci.running() == [[fix], [feature]]

    world.ci.succeed([fix])

    assert (world.landed_on("release/1#0"), world.landed_on("main")) == ([fix], [])
