"""A green check proves nothing while another that matters is red, skipped or still to come."""

import pytest

SUMMARY = """
on: [push, pull_request]
jobs:
  unit:
    runs-on: ubuntu-latest
    steps:
      - {name: Compile, run: make}
      - {name: Test, run: make test, if: github.event_name == 'pull_request'}
  e2e:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps: [{run: make e2e}]
  all: {needs: e2e, if: always(), runs-on: ubuntu-latest, steps: [{run: "true"}]}
"""
TWICE = """
on: push
jobs:
  first: {name: unit, runs-on: ubuntu-latest, steps: [{run: make quick}]}
  second: {name: unit, needs: first, runs-on: ubuntu-latest, steps: [{run: make slow}]}
"""


def queue(world, *checks, folder="."):
    """A change whose head has these green statuses."""
    pull = world.open_pull_request("Change", {f"{folder}/{len(world.pulls)}.py".removeprefix("./"): "pass"})
    for check in checks:
        world.api("POST", f"/statuses/{pull.head}", {"context": check, "state": "success"})
    pull.label()
    return pull


def report(world, pull, **states):
    for check, state in states.items():
        world.ci.post(world.ci.build_of([pull]), check.replace("_", " "), state)
    world.settle()


@pytest.mark.known_failure("k42")
def test_matrix_legs_that_share_a_name_must_all_pass(world):
    change = queue(world)
    build = world.ci.build_of([change])
    run = world.ci.start_run(build)
    world.sandbox.actions.set_job(run, "unit", leg="linux")
    world.sandbox.actions.set_job(run, "unit", "success", leg="macos")
    world.sweep()
    assert change.status == "Queued"

    world.ci.job(run, build, "unit", "failure", leg="linux")
    world.sweep()

    assert not change.merged
    assert "unit: failed" in world.command("transcript", "acme/shop").output


def test_a_job_of_the_same_name_that_has_yet_to_show_is_waited_for(world):
    world.push({".github/workflows/ci.yml": TWICE})
    change = queue(world)
    build = world.ci.build_of([change])
    run = world.ci.start_run(build)
    world.ci.job(run, build, "unit", "success")
    world.sweep()
    assert not change.merged

    world.ci.job(run, build, "unit", "success", leg=2)
    world.sandbox.actions.finish_run(run)
    world.sweep()
    assert change.merged


def test_a_required_check_vetoes_one_lane_and_holds_up_no_other(world):
    world.push({f"{name}/pyproject.toml": f'[project]\nname = "{name}"\n' for name in ("api", "web")})
    world.configure('jobs: {"test {package}": {each: package}}')
    world.ci.reads = {"test api": ["api/"], "test web": ["web/"]}
    world.protect(checks=["all"])
    api, web = queue(world, "all", folder="api"), queue(world, "all", folder="web")
    assert world.ci.running() == [[api], [web]]

    report(world, api, test_api="success")
    report(world, web, test_web="success", all="pending")
    assert world.landed_on() == []
    report(world, web, all="success")
    assert world.landed_on() == [web]

    report(world, api, all="failure")
    report(world, api, test_api="success", all="failure")
    for build in filter(world.ci.is_of_the_base, world.ci.builds()):
        world.ci.post(build, "test api", "success")
        world.ci.post(build, "all", "success")
    world.settle()
    assert "required checks must pass on its build too. Check `all` failed." in api.comments[0]

    api.label()  # `all` may read anything, so nothing is held against the digest of `test api`
    report(world, api, test_api="success", all="success")
    assert api.merged


def test_any_red_check_stops_a_change_to_a_package_that_no_job_reads(world):
    world.push({f"{name}/pyproject.toml": f'[project]\nname = "{name}"\n' for name in ("api", "new")})
    world.configure('jobs: {"test api": {package: api}}')
    change = queue(world, folder="new")

    report(world, change, test_new="failure", test_api="success")

    assert not change.merged
    assert "every check on its build must pass" in world.command("transcript", "acme/shop").output


def test_a_required_check_that_builds_never_get_is_waited_for_only_once(world):
    world.protect(checks=["licence"])
    first = queue(world, "licence")
    world.ci.succeed([first])
    assert not first.merged
    world.wait(minutes=11)
    assert first.merged

    second = queue(world, "licence")
    world.ci.succeed([second])

    assert second.merged


def test_a_pattern_waits_for_every_check_that_the_head_had(world):
    world.configure('jobs: {tests: {checks: "ci/test-*"}}')
    world.ci.reads = {"ci/test-a": [""], "ci/test-b": [""]}
    change = queue(world, "ci/test-a", "ci/test-b")

    report(world, change, **{"ci/test-a": "success"})
    world.wait(minutes=5)
    assert not change.merged
    report(world, change, **{"ci/test-b": "success"})

    assert change.merged


def play(world, commit, event, jobs):
    run = world.ci.start_run(commit, event=event)
    for name, (conclusion, *steps) in jobs.items():
        world.ci.job(run, commit, name, conclusion, steps=steps)
    world.sandbox.actions.finish_run(run)
    world.settle()


def test_a_test_step_that_only_the_pull_request_ran_is_named_even_if_the_build_ends_first(world):
    world.push({".github/workflows/ci.yml": SUMMARY})
    change = queue(world)
    own = world.ci.start_run(change.head, event="pull_request")
    play(world, world.ci.build_of([change]), "push", {"unit": ("success", ("Compile", "success"), ("Test", "skipped"))})
    assert change.status == "Queued"

    world.sandbox.actions.set_job(own, "unit", "success", steps=[("Compile", "success"), ("Test", "success")])
    world.wait(minutes=2)

    assert "Step `Test` of `unit` ran on the pull request, but the build skipped it" in change.comments[0]


@pytest.mark.parametrize(("on_the_pull_request", "lands"), [("success", False), ("skipped", True)])
def test_a_summary_check_proves_nothing_without_a_job_that_the_pull_request_ran(world, on_the_pull_request, lands):
    world.push({".github/workflows/ci.yml": SUMMARY})
    world.configure("jobs: {all: {}}")
    world.ci.reads = {"all": [""]}
    change = queue(world)
    play(world, change.head, "pull_request", {"e2e": (on_the_pull_request,), "all": ("success",)})

    play(world, world.ci.build_of([change]), "push", {"e2e": ("skipped",), "all": ("success",)})

    assert change.merged == lands
    assert lands or "Job `e2e` ran on the pull request" in change.comments[0]


def test_a_required_test_that_builds_do_not_start_stops_the_change(world):
    world.push({".github/workflows/new.yml": "on: pull_request\njobs: {e2e: {runs-on: x, steps: [run: make e2e]}}"})
    world.configure("jobs: {unit: {}}")
    world.protect(checks=["e2e"])
    change = queue(world, "e2e")

    report(world, change, unit="success")
    assert not change.merged
    world.wait(hours=1)
    world.sweep()

    assert "Check `e2e` never started" in change.comments[0]
