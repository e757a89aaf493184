"""Flakes are recorded and ranked, and failing tests are named."""

import json

from mergebot.github import Repo, Unavailable
from mergebot.store import retention
from tests.world.actions import Run, junit
from tests.world.world import CONFIG


def flaky(world, *options):
    return world.command("flaky", "acme/shop", *options).output


def ranked(world, kind):
    found = json.loads(flaky(world, "--json"))[kind]
    return [(one.get("test", one["job"]), one["flakes"], round(one["minutes"], 1)) for one in found]


def test_flakes_are_ranked_by_minutes_lost_and_the_first_is_reported_on_its_change(world):
    changes = []
    for test, minutes in (("quick", 1), ("slow", 5), ("quick", 1)):
        changes += world.queue(f"Change {len(changes)}")
        run = Run(world, changes[-1:])
        run.job("unit", seconds=60 * minutes, uploads={"junit": junit(test)}).end()
        run.job("unit", "success").end()

    assert ranked(world, "jobs") == [("unit", 3, 7.0)]
    assert ranked(world, "tests") == [("cart::slow", 1, 5.0), ("cart::quick", 2, 2.0)]
    assert [len(change.comments) for change in changes] == [1, 1, 0]
    assert "`cart::slow` in `unit` went both red and green" in changes[1].comments[0]
    assert changes[1].comments[0] in changes[1].summary
    assert "5.0       1  cart::slow (in unit)" in flaky(world)

    retention.prune(world.bot.database, world.now + 91 * retention.DAY)
    assert flaky(world, "--days", "7") == "Nothing has flaked in the last 7 days.\n"


def test_a_test_that_passes_on_a_second_try_within_its_run_is_a_flake(world):
    world.configure("test_reports: {on_success: true}\njobs: {unit: {}}")
    [change] = world.queue("Change")

    Run(world, [change]).job("unit", "success", uploads={"junit": junit(flaky=["total"])}).end()

    assert change.merged
    assert (ranked(world, "jobs"), ranked(world, "tests")) == ([], [("cart::total", 1, 0.0)])


def test_a_job_that_had_passed_and_is_run_anyway_may_fail_once_but_not_twice(world):
    config = 'packages: {api: {paths: "api/**"}, web: {paths: "web/**"}}\njobs: {"test {package}": {each: package}}'
    world.push({CONFIG: config, "api/app.py": "", "web/page.py": ""})
    world.ci.reads = {"test api": ["api/"], "test web": ["web/"]}
    change = world.open_pull_request("Both", {"api/app.py": "pass", "web/page.py": "1"})
    change.label()
    world.ci.succeed([change], "test api")

    def push_and_fail_the_left_out_job(text):
        change.push({"web/page.py": text})
        change.label()
        assert world.ci.plan(world.ci.build_of([change])) == ["test web"]
        builds = len(world.ci.started())
        world.ci.flake([change], "test api")
        world.sweep()
        return [world.ci.plan(build) for build in world.ci.started()[builds:]]

    assert push_and_fail_the_left_out_job("2") == []
    assert [job for job, *_ in ranked(world, "jobs")] == ["test api"]
    assert push_and_fail_the_left_out_job("3") == [["test api"]]


def test_the_ejection_names_the_failing_tests_of_this_job_and_attempt_as_text(world):
    [broken] = world.queue("Broken")
    run = Run(world, [broken]).job("docs", "success", uploads={"junit-docs": junit("elsewhere")})
    run.job("unit", uploads={"junit-unit-1": junit("earlier")}).end()
    world.ci.pass_on_the_base()

    run.job("unit", uploads={"junit-unit-2": junit("@everyone `hi`", *(f"n{n}" for n in range(30)))}).end()

    [comment] = broken.comments
    assert "Failing tests: `` cart::@everyone `hi` ``, `cart::n0`" in comment
    assert "and 21 more." in comment


def test_reports_that_cannot_be_fetched_hold_nothing_up(world, monkeypatch):
    def storage_is_down(*_):
        raise Unavailable("503")

    monkeypatch.setattr(Repo, "download", storage_is_down)
    world.configure("retries: 0\njobs: {unit: {}}")
    [broken] = world.queue("Broken")

    Run(world, [broken]).job("unit", uploads={"junit": junit("total")}).end()
    world.ci.pass_on_the_base()

    assert "Check `unit` failed. [See the details.]" in broken.comments[0]
