"""A failure is waived only while the base has all of it in quarantine."""

import json
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from mergebot.cli import main
from mergebot.engine import results
from tests.world.actions import Run, junit
from tests.world.git import git
from tests.world.world import CONFIG


def config(world, entry='job: unit, test: "cart::total[*]"', job="{}"):
    tomorrow = datetime.fromtimestamp(world.now + 86400, UTC).date()
    return f"retries: 0\njobs: {{unit: {job}}}\nquarantine: [{{{entry}, until: {tomorrow}}}]"


def expect_a_waiver(world, run):
    world.ci.note(run.commit, "unit", "success")


def audit(world):
    return CliRunner().invoke(main, ["audit", "main", "--repo", str(world.origin), "--no-fetch", "--json"])


def test_a_quarantined_test_is_waived_shown_certified_and_audited(world):
    world.configure(config(world))
    [change] = world.queue("Change")
    run = Run(world, [change]).job("shard", uploads={"junit-shard": junit("total[1]")}).job("unit")
    expect_a_waiver(world, run)
    run.end()

    assert change.merged
    assert "**waived** by the quarantine of `cart::total[1]` until" in change.summary
    assert len(world.ci.started()) == 1
    [finding] = json.loads(audit(world).stdout)["commits"]
    assert (finding["verdict"], finding["certificate"]["jobs"][0]["waived"]["tests"]) == ("proven", ["cart::total[1]"])

    forged = json.dumps(finding["certificate"]).replace("total[1]", "tax")
    who = ("-c", "user.name=Eve", "-c", "user.email=eve@example.com")
    git(world.origin, *who, "notes", "--ref", "landings/main", "add", "--force", "--message", forged, "main")
    assert "which the config did not have in quarantine" in audit(world).stdout


@pytest.mark.parametrize(
    "uploads",
    [
        {},
        {"junit": junit()},
        {"junit": junit("total[1]", "tax")},
        {"junit": junit("total[1]"), "junit-more": junit("tax")[:-20]},
        {"junit": junit("total[1]"), "junit-huge": junit(*map(str, range(2000)))},
    ],
    ids=["no report", "no failing test", "another test", "malformed", "huge"],
)
def test_nothing_is_waived_unless_whole_reports_account_for_the_failure(world, monkeypatch, uploads):
    monkeypatch.setattr(results, "_MOST_BYTES", 1000)
    world.configure(config(world))
    [change] = world.queue("Change")

    Run(world, [change]).job("unit", uploads=uploads).end()
    world.ci.pass_on_the_base()

    assert change.status == "Removed from the queue"


@pytest.mark.parametrize("beside", ["failure", "skipped", "cancelled"])
def test_nor_if_another_job_beneath_the_summary_check_came_to_nothing(world, beside):
    world.configure(config(world))
    [change] = world.queue("Change")

    run = Run(world, [change]).job("shard", uploads={"junit-shard": junit("total[1]")}).job("pack", beside).job("unit")
    world.sandbox.actions.finish_run(run.id, "failure")
    world.settle()
    world.ci.pass_on_the_base()

    assert change.status == "Removed from the queue"


def test_a_brief_job_that_merely_came_last_is_not_waived_for_the_tests_of_another(world):
    world.configure(config(world, 'test: "cart::*"'))
    [change] = world.queue("Change")

    Run(world, [change]).job("optional", uploads={"junit-optional": junit("total")}).job("unit").end()
    world.ci.pass_on_the_base()

    assert change.status == "Removed from the queue"


def test_a_waiver_waits_for_the_rest_of_a_matrix(world):
    world.configure(config(world, 'test: "cart::*"', job='{checks: "shard *"}'))
    [change] = world.queue("Change")
    run = Run(world, [change]).job("shard 2", None).job("shard 1", uploads={"junit-1": junit("total[1]")})
    world.settle()
    assert (change.status, len(world.ci.started())) == ("Queued", 1)

    expect_a_waiver(world, run)
    run.job("shard 2", "success").end()

    assert change.merged


def test_a_waiver_ends_with_its_entry(world):
    world.configure(config(world, "job: unit", "{expires: 7d}") + "\ntimeouts: {start: 7d, finish: 7d}")
    ahead, behind = world.queue("Ahead", "Behind")
    world.ci.flake([ahead, behind])
    assert len(world.ci.started()) == 2

    world.wait(hours=49)
    world.ci.succeed([ahead])
    world.ci.pass_on_the_base()

    assert (ahead.merged, behind.merged) == (True, False)


def test_a_whole_job_can_be_waived_on_any_ci_but_not_by_the_change_itself(world):
    hopeful = world.open_pull_request("Hopeful", {CONFIG: config(world, "job: unit")})
    hopeful.approve()
    hopeful.label()
    world.ci.fail([hopeful])
    assert hopeful.status == "Removed from the queue"

    world.configure(config(world, "job: unit"))
    [change] = world.queue("Change")
    world.ci.post(build := world.ci.build_of([change]), "unit", "failure")
    world.ci.note(build, "unit", "success")
    world.settle()

    assert "quarantine of the job" in change.summary
    assert audit(world).exit_code == 0
