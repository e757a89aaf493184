"""On GitHub Actions, only what failed is run again, and a lost runner is no failure."""

import pytest

from mergebot.testing.sandbox import Fault, Injection
from tests.world.actions import Run

OVERTIME = "The job running on runner GitHub Actions 3 has exceeded the maximum execution time of 10 minutes."
SHUT_DOWN = "The runner has received a shutdown signal. This can happen when the runner service is stopped."


def builds_of(world, change):
    return [build for build in world.ci.started() if world.ci.contents(build) == [change]]


def is_rerun(request):
    return request.path.endswith("rerun-failed-jobs")


def test_the_jobs_beneath_a_summary_check_are_re_run_once_their_run_has_ended(world):
    [change] = world.queue("Sound")
    run = Run(world, [change]).job("lint", "success").job("shard").job("unit")
    world.restart_bot()
    assert (world.writes("rerun"), world.writes("cancel")) == ([], [])

    run.end()
    world.restart_bot()
    run.job("shard", "success").job("unit", "success").end()

    assert change.merged
    assert [write.detail["failed_only"] for write in world.writes("rerun")] == [True]
    assert len(builds_of(world, change)) == 1


@pytest.mark.known_failure("k18")
def test_a_failure_in_each_attempt_ejects(world):
    [broken] = world.queue("Broken")
    run = Run(world, [broken])
    run.job("unit").end()
    world.ci.pass_on_the_base()
    world.sweep()
    assert broken.status == "Queued"

    run.job("unit").end()

    assert broken.status == "Removed from the queue"
    assert (len(world.writes("rerun")), len(builds_of(world, broken))) == (1, 1)


def test_a_re_run_whose_answer_is_lost_is_read_back(world):
    [change] = world.queue("Sound")
    world.sandbox.faults.once(Injection(Fault.ANSWER_LOST), is_rerun)
    run = Run(world, [change])
    run.job("unit").end()

    run.job("unit", "success").end()

    assert change.merged
    assert (sum(map(is_rerun, world.sandbox.requests)), len(builds_of(world, change))) == (1, 1)


def test_a_re_run_that_stays_unknown_gives_way_to_a_new_build_at_no_further_charge(world):
    world.configure("budget: {author: 1}\njobs: {unit: {}}")
    [change] = world.queue("Sound")
    world.sandbox.faults.once(Injection(Fault.LATE, 7200), is_rerun)
    Run(world, [change]).job("unit").end()
    world.ci.pass_on_the_base()
    world.wait(seconds=world.settings.in_flight_seconds - 30)
    assert (change.status, len(builds_of(world, change))) == ("Queued", 1)

    world.wait(seconds=60)
    world.ci.succeed([change])

    assert change.merged
    assert sum(map(is_rerun, world.sandbox.requests)) == 1


def test_a_refused_re_run_gives_way_to_a_new_build_and_its_failure_still_counts(world):
    [broken] = world.queue("Broken")
    run = Run(world, [broken]).job("unit")
    world.sandbox.actions.finish_run(run.id, "success")  # as under `continue-on-error`
    world.settle()
    assert len(builds_of(world, broken)) == 2

    world.ci.flake([broken])
    world.ci.pass_on_the_base()

    assert broken.status == "Removed from the queue"


def test_a_re_run_has_timeouts_of_its_own_and_is_charged_to_the_budget(world):
    world.configure("budget: {author: 1}\ntimeouts: {finish: 20m}\njobs: {unit: {}}")
    [slow] = world.queue("Slow")
    run = Run(world, [slow])
    run.job("unit", seconds=15 * 60).end()
    world.wait(minutes=15)
    run.job("unit", "success").end()
    assert slow.merged

    [second] = world.queue("Second")
    Run(world, [second]).job("unit").end()

    assert (len(world.writes("rerun")), len(builds_of(world, second))) == (1, 1)


def test_a_lost_runner_is_no_failure_of_the_summary_check_above_it(world):
    world.configure("retries: 0\njobs: {unit: {}}")
    [change] = world.queue("Sound")
    run = Run(world, [change]).job("shard", error=SHUT_DOWN)
    world.settle()
    run.job("unit").end()

    world.ci.succeed([change])

    assert (change.merged, change.comments) == (True, [])
    assert sum(request.path.endswith("annotations") for request in world.sandbox.requests) == 1


@pytest.mark.parametrize(
    ("description", "lost"),
    [
        ("Your CircleCI tests were canceled", True),
        ("The build of this commit was aborted", True),
        ("test_cancelled_orders failed", False),
    ],
)
def test_a_status_may_say_that_it_was_cancelled(world, description, lost):
    world.configure("retries: 0\njobs: {unit: {}}")
    [change] = world.queue("Change")
    status = {"context": "unit", "state": "error", "description": description}

    world.api("POST", f"/statuses/{world.ci.build_of([change])}", status)
    world.settle()
    world.ci.pass_on_the_base()

    assert change.status == ("Queued" if lost else "Removed from the queue")


@pytest.mark.slow
@pytest.mark.known_failure("k17")
def test_a_summary_that_fails_in_a_cancelled_attempt_is_no_failure_even_before_its_run_ends(world):
    world.configure("retries: 0\njobs: {unit: {}}")
    [change] = world.queue("Sound")
    run = Run(world, [change]).job("shard", "cancelled").job("unit")
    world.settle()
    world.ci.pass_on_the_base()
    assert change.status == "Queued"

    world.sandbox.actions.finish_run(run.id, "cancelled")
    world.sandbox.actions.rerun(run.id)
    world.settle()
    run.job("shard", "success").job("unit", "success").end()

    assert (change.merged, change.comments) == (True, [])


@pytest.mark.slow
def test_a_job_that_actions_stops_for_taking_too_long_on_the_base_too_ejects_nobody(world):
    [change] = world.queue("Sound")

    for pulls in ([change], [], [change], []):
        run = Run(world, pulls).job("shard", "cancelled", seconds=5, error=OVERTIME).job("unit")
        world.sandbox.actions.finish_run(run.id, "cancelled")
        world.settle()

    assert (change.status, world.ci.running()) == ("Queued", [])
    assert "`unit` fails on `main` itself" in change.summary


@pytest.mark.slow
def test_a_re_run_by_hand_has_timeouts_of_its_own(world):
    ahead, change = world.queue("Ahead", "Sound")
    run = Run(world, [ahead, change])
    run.job("unit", "success").end()
    world.ci.post(world.ci.build_of([ahead]), "unit", "pending")
    world.wait(minutes=115)
    world.sandbox.actions.rerun(run.id)
    world.ci.succeed([ahead])

    world.wait(minutes=30)
    world.ci.pass_on_the_base()
    world.wait(minutes=30)
    run.job("unit", "success").end()

    assert (change.merged, change.comments) == (True, [])
