"""Before any retry, the bot looks at the digest, the base and the budget."""

import pytest

from tests.web.visitor import Visitor
from tests.world.world import CONFIG

TWO_LANES = """
packages: {api: {paths: "api/**"}, web: {paths: "web/**"}}
jobs: {"test {package}": {each: package}}
"""


@pytest.mark.known_failure("k18")
@pytest.mark.known_failure("k19")
def test_a_flake_costs_one_retry_and_ejects_nobody(world):
    [change] = world.queue("Sound")

    world.ci.flake([change])
    world.restart_bot()
    world.ci.succeed([change])

    assert change.merged
    assert [comment[:16] for comment in change.comments] == ["**Newly flaky.**"]
    assert [world.ci.contents(build) for build in world.ci.started()] == [[change], [], [change]]
    assert len(set(world.ci.started())) == 3
    assert "failed" in world.command("evidence", "list", "acme/shop").output


@pytest.mark.slow
@pytest.mark.known_failure("k19")
def test_labelling_a_broken_change_a_hundred_times_builds_nothing_more(world):
    [broken] = world.queue("Broken")
    world.ci.fail([broken])
    builds = world.ci.started()

    for count in range(100):
        broken.label()
        if count % 20 == 19:
            world.wait(minutes=1)  # or the answers would pass GitHub's limit on writes, and be put off
        if count == 50:
            world.restart_bot()

    assert world.ci.started() == builds
    assert (broken.status, broken.labelled) == ("Removed from the queue", False)
    assert len(broken.comments) == 2
    assert "Nothing that `unit` reads has changed since that failure, so nothing was built" in broken.summary


def test_nor_does_the_same_content_in_a_new_pull_request_until_its_failure_expires(world):
    first = world.open_pull_request("Broken", {"tax.py": "1/0"})
    first.label()
    world.ci.fail([first])
    again = world.open_pull_request("Not broken, honestly", {"tax.py": "1/0"})

    again.label()
    assert (again.status, world.ci.running()) == ("Removed from the queue", [])

    world.wait(hours=25)
    again.label()
    assert world.ci.running() == [[again]]


def test_a_change_to_what_the_job_reads_is_built(world):
    [broken] = world.queue("Broken")
    world.ci.fail([broken])

    broken.push({"fix.py": "pass"})
    broken.label()
    world.ci.succeed([broken])

    assert broken.merged


def test_taking_the_label_off_after_one_failure_wins_no_extra_run(world):
    [broken] = world.queue("Broken")
    world.ci.flake([broken])
    broken.unlabel()

    broken.label()
    world.ci.flake([broken])
    world.ci.pass_on_the_base()

    assert broken.status == "Removed from the queue"


def test_only_a_maintainer_can_force_a_run_and_each_label_forces_one(world):
    [broken] = world.queue("Broken")
    world.ci.fail([broken])
    labels = f"/issues/{broken.number}/labels"

    world.api("POST", labels, {"labels": ["merge-retry"]}, by=world.user("writer"))
    broken.label()
    assert world.ci.running() == []

    world.api("DELETE", f"{labels}/merge-retry")
    world.api("POST", labels, {"labels": ["merge-retry"]}, by=world.user("keeper", "maintain"))
    broken.label()
    world.ci.fail([broken])
    broken.label()
    assert world.ci.running() == []
    told = world.command("transcript", "acme/shop").output
    assert "earlier failures overridden by keeper" in told


def break_the_base(world):
    world.push({CONFIG: TWO_LANES, "api/app.py": "1/0", "web/page.py": "pass"})
    world.ci.reads = {"test api": ["api/"], "test web": ["web/"]}
    innocent = world.open_pull_request("Innocent", {"api/route.py": "pass"})
    innocent.label()
    for pulls in ([innocent], [], [innocent], []):
        world.ci.flake(pulls, "test api")
    return innocent


def test_where_the_base_fails_too_nobody_is_ejected_other_lanes_go_on_and_a_fix_lands(world):
    innocent = break_the_base(world)
    assert (innocent.status, innocent.comments, world.ci.running()) == ("Queued", [], [])
    assert "`test api` fails on `main` itself" in innocent.summary

    web = world.open_pull_request("Web", {"web/page.py": "print()"})
    fix = world.open_pull_request("Fix", {"api/app.py": "pass"})
    world.enqueue(web, fix)
    world.ci.succeed([web])
    world.ci.succeed([fix])
    world.ci.flake([innocent], "test api")
    world.ci.succeed([innocent])

    assert world.landed_on() == [web, fix, innocent]


def test_a_broken_base_is_shown_with_nothing_queued_until_the_jobs_inputs_change(world):
    def land(files):
        pull = world.open_pull_request("Change", files)
        pull.label()
        world.ci.succeed([pull])
        return world.command("status").output

    break_the_base(world).unlabel()
    assert "Base fails" in Visitor(world).sign_in().open("/").text

    assert "The base fails test api." in land({"web/page.py": "print()"})
    assert land({"api/app.py": "pass"}) == "Every queue is empty.\n"


def test_a_base_that_failed_for_something_outside_the_tree_is_tried_again(world):
    innocent = break_the_base(world)

    world.wait(minutes=15)
    world.ci.pass_on_the_base("test api")
    world.ci.succeed([innocent])

    assert innocent.merged


def test_a_ci_that_never_builds_the_base_delays_an_ejection_only_briefly(world):
    [broken] = world.queue("Broken")
    world.ci.flake([broken])
    world.ci.flake([broken])
    assert broken.status == "Queued"

    world.wait(seconds=30)

    assert (broken.status, world.ci.builds()) == ("Removed from the queue", [])


def test_a_pass_of_the_base_proves_nothing_unless_ci_is_known_to_read_the_plan(world):
    [broken] = world.queue("Broken")
    world.ci.fail([broken])

    listed = world.command("evidence", "list", "acme/shop").output

    assert (listed.count("failed"), listed.count("passed")) == (2, 0)


def test_an_authors_retries_run_out_and_hold_up_nobody_else(world):
    world.configure("budget: {author: 1}\njobs: {unit: {}}")
    [first] = world.queue("First")
    world.ci.flake([first])
    world.ci.succeed([first])
    [second] = world.queue("Second")

    world.ci.flake([second])
    world.ci.pass_on_the_base()
    second.unlabel()
    world.restart_bot()
    second.label()
    assert world.ci.running() == []
    other = world.open_pull_request("Other", fork_of="ada")
    other.label()
    world.ci.succeed([other])
    world.wait(hours=1)

    assert (world.landed_on(), world.ci.running()) == ([first, other], [[second]])


def test_labels_alone_cannot_keep_ci_busy(world):
    world.configure("budget: {queue: 2}\njobs: {unit: {}}")
    [change] = world.queue("Change")

    for _ in range(5):
        change.unlabel()
        change.label()

    assert len(world.ci.started()) == 3


def test_retries_can_be_kept_for_jobs_known_to_flake(world):
    world.configure("retry_only_flaky: true\njobs: {unit: {}}")
    [first] = world.queue("First")
    world.ci.flake([first])
    world.ci.pass_on_the_base()
    assert first.status == "Removed from the queue"

    world.api("POST", f"/issues/{first.number}/labels", {"labels": ["merge-retry"]})
    first.label()
    world.ci.succeed([first])
    [second] = world.queue("Second")
    world.ci.flake([second])
    world.ci.succeed([second])

    assert world.landed_on() == [first, second]


@pytest.mark.slow
@pytest.mark.known_failure("k18")
def test_a_retry_that_is_asked_for_has_a_fresh_commit_and_ignores_the_old_results(world):
    [change] = world.queue("Change")
    world.ci.fail([change])
    failed = world.ci.started()

    change.say("/mergebot retry", by=world.user("keeper", "maintain"))
    world.sweep()
    assert change.status == "Queued"
    assert world.ci.build_of([change]) not in failed
    world.ci.succeed([change])

    assert change.merged
