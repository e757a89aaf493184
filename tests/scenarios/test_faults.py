"""GitHub mishandles one write. It still happens once, or the bot says what it knows."""

import pytest

from mergebot.testing.chaos.mischief import BOT, kind_of
from mergebot.testing.sandbox import Fault, Injection


def spoil(world, kind, fault, seconds=0, hang_up=False):
    world.sandbox.faults.once(
        Injection(fault, seconds, hang_up), lambda write: write.actor == BOT and kind_of(write) == kind
    )


@pytest.fixture
def squashed(world):
    world.configure("method: squash\njobs: {unit: {}}")
    return world.queue("Change")[0]


@pytest.mark.known_failure("k07")
def test_a_merge_that_moves_the_base_and_leaves_the_pull_request_open_is_not_repeated(world, squashed):
    spoil(world, "merge API", Fault.PARTLY_DONE)

    world.ci.succeed([squashed])
    world.wait(minutes=6)

    assert len(world.landings()) == 1
    assert squashed.read()["state"] == "closed"
    assert "has landed, but GitHub did not mark it as merged" in squashed.comments[0]


def test_a_merge_that_comes_late_is_waited_for_and_shown_as_uncertain_meanwhile(world, squashed):
    spoil(world, "merge API", Fault.LATE, seconds=90)

    world.ci.succeed([squashed])
    world.wait(seconds=40)
    assert "**Uncertain.**" in squashed.summary
    world.wait(seconds=60)

    assert squashed.status == "Landed"
    assert "Uncertain" not in squashed.summary
    assert [request.method for request in world.sandbox.requests if request.path.endswith("/merge")] == ["PUT"]


def test_an_operator_can_say_that_an_uncertain_merge_never_happened(world, squashed):
    spoil(world, "merge API", Fault.NOT_EXECUTED)
    world.ci.succeed([squashed])
    key, kind, *_ = world.command("uncertain").output.split()
    assert kind == "LandByMerge,"

    assert "needs --result" in world.command("resolve", key, "--done").output
    assert world.command("resolve", key, "--not-done").exit_code == 0
    world.settle()

    assert squashed.merged
    assert world.command("uncertain").output == "Nothing is uncertain.\n"


def test_an_operators_word_on_a_landing_is_held_against_the_base(world, squashed):
    build = world.ci.build_of([squashed])
    spoil(world, "merge API", Fault.LATE, seconds=90)
    world.ci.succeed([squashed])
    key, before = world.command("uncertain").output.split()[0], world.tip()

    for commit in (build, squashed.head, before, "f" * 40):
        refused = world.command("resolve", key, "--done", "--result", commit)
        assert (refused.exit_code, "does not show" in refused.output) == (2, True)
    world.settle()
    assert squashed.status != "Landed"

    with world.while_the_bot_looks_away():
        world.wait(seconds=100)
        assert squashed.merged
        for wrong in (["--not-done"], ["--done", "--result", build]):
            assert f"did happen, and made {world.tip()}" in world.command("resolve", key, *wrong).output
        assert world.command("resolve", key, "--done", "--result", world.tip()).exit_code == 0
    assert squashed.status == "Landed"


def test_an_operator_cannot_pass_off_another_check_run_as_the_bots(world):
    spoil(world, "check run", Fault.NOT_EXECUTED)
    world.queue("Change")
    key, kind, *_ = world.command("uncertain").output.split()

    refused = world.command("resolve", key, "--done", "--result", 7)

    assert (kind, refused.exit_code, "does not show" in refused.output) == ("CreateCheckRun,", 2, True)


def test_a_landing_push_still_in_flight_is_fenced_off_and_cannot_land_a_withdrawn_change(world):
    [change] = world.queue("Change")
    late = Injection(Fault.LATE, seconds=90)
    world.sandbox.faults.choose = lambda write: late if kind_of(write) == "push landing" else None
    world.ci.succeed([change])

    change.unlabel()
    world.wait(minutes=2)
    world.sweep()

    assert world.sandbox.faults.next_late is None
    assert world.landings() == []


@pytest.mark.parametrize("hang_up", [False, True])
def test_a_late_push_cannot_start_a_finished_build_again(world, hang_up):
    spoil(world, "build", Fault.LATE, seconds=2 * 3600, hang_up=hang_up)
    [change] = world.queue("Change")
    world.ci.succeed([change])

    for _ in range(2):
        world.wait(hours=4)
        world.sweep()

    assert (len(world.ci.started()), world.ci.builds()) == (1, [])


@pytest.mark.parametrize("fault", [Fault.TWICE, Fault.LATE])
def test_a_duplicate_comment_is_removed_and_counted(world, fault):
    [change] = world.queue("Change")
    spoil(world, "comment", fault, seconds=3600)

    world.ci.fail([change])
    for _ in range(2):
        world.wait(minutes=35)
        world.sweep()

    assert (len(world.writes("comment")), len(change.comments)) == (2, 1)
    assert "duplicate" in world.command("transcript", "acme/shop").output


def test_a_late_removal_does_not_take_away_a_new_label(world):
    [change] = world.queue("Change")
    spoil(world, "label", Fault.LATE, seconds=90)
    world.ci.fail([change])
    change.push({"fix.py": "pass"})
    change.label()

    world.wait(minutes=2)
    world.sweep()
    world.sweep()
    world.ci.succeed([change])

    assert change.merged


def test_a_label_that_a_late_removal_takes_before_the_bot_has_seen_it_is_put_back(world):
    [change] = world.queue("Change")
    spoil(world, "label", Fault.LATE, seconds=90)
    world.ci.fail([change])
    change.push({"fix.py": "pass"})

    with world.while_the_bot_looks_away():
        change.label()
        world.wait(minutes=2)
        world.sandbox.faults.commit_late()
        assert not change.labelled
    world.wait(seconds=10)
    world.ci.succeed([change])

    assert change.merged


def test_a_late_edit_does_not_leave_an_old_status_showing(world):
    world.protect(reviews={"required_approving_review_count": 1})
    [change] = world.queue("Change")
    spoil(world, "check run edit", Fault.LATE, seconds=90)
    change.review(by=world.user("ada"))
    world.ci.succeed([change])

    world.wait(minutes=2)
    world.sweep()

    assert change.status == "Landed"


@pytest.mark.slow
@pytest.mark.known_failure("k08")
@pytest.mark.parametrize(("method", "write"), [("merge", "push landing"), ("squash", "merge API")])
def test_a_landed_change_that_github_leaves_open_is_closed_and_never_lands_again(world, method, write):
    world.configure(f"method: {method}\njobs: {{unit: {{}}}}")
    [change] = world.queue("Change")
    spoil(world, write, Fault.PARTLY_DONE)
    world.ci.succeed([change])
    world.restart_bot()

    change.unlabel()
    change.label()
    assert (change.read()["state"], len(world.landings())) == ("open", 1)
    assert "has landed already" in change.summary
    world.wait(minutes=2)

    assert (change.read()["state"], len(world.landings()), len(world.ci.started())) == ("closed", 1, 1)
    assert ["GitHub did not mark it as merged" in comment for comment in change.comments] == [True]


def test_a_doubted_edit_of_an_old_heads_check_run_leaves_the_new_one_alone(world):
    pull = world.open_pull_request("Change")
    pull.label("merge-when-ready")
    pull.push({"a": "2"})
    spoil(world, "check run edit", Fault.ANSWER_LOST)
    world.wait(seconds=15)
    assert pull.status == "Queued"
    edits = world.writes("check_run_edit")

    world.sweep()

    assert world.writes("check_run_edit") == edits
