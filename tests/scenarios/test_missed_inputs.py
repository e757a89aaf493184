"""The base's own CI checks the footprints. Here `api` reads `web/prices.json`, and nothing says so."""

import pytest

from tests.world.git import git
from tests.world.world import CONFIG

pytestmark = pytest.mark.slow

JOBS = 'jobs: {"test {package}": {each: package}}\n'


@pytest.fixture
def shop(world):
    world.push({f"{name}/pyproject.toml": f'[project]\nname = "{name}"\n' for name in ("api", "web")} | {CONFIG: JOBS})
    world.ci.reads = {"test api": ["api/"], "test web": ["web/"]}
    return world


def change(world, path, text="1"):
    pull = world.open_pull_request(path, {path: text})
    pull.label()
    return pull


def on_the_base(world, state):
    world.api("POST", f"/statuses/{world.tip()}", {"context": "test api", "state": state})
    world.settle()


def play_the_inquiry(world, fails):
    """`fails` is given the files of each build. Returns how many builds there were."""
    played = 0
    while builds := [one for one in world.ci.builds() if world.ci.unfinished(one) and not world.ci.contents(one)]:
        assert world.ci.plan(builds[0]) == ["test api"]
        world.ci.post(builds[0], "test api", "failure" if fails(world.files(builds[0])) else "success")
        world.restart_bot()
        played += 1
    return played


def test_a_missed_input_is_reported_and_its_job_runs_for_every_change_until_it_is_declared(shop):
    prices = change(shop, "web/prices.json")
    shop.ci.succeed([prices])

    on_the_base(shop, "failure")
    assert play_the_inquiry(shop, lambda files: "web/prices.json" in files) == 3
    [comment] = prices.comments
    assert "**A missed input.** `test api` passes on" in comment
    assert f"did not run that for #{prices.number}" in comment

    assert "The base fails test api." in shop.command("status").output

    start = shop.tip()
    fix = change(shop, "web/prices.json", "2")
    assert shop.ci.plan(shop.ci.build_of([fix])) == ["test api", "test web"]
    shop.ci.succeed([fix])
    assert "The base fails" not in shop.command("status").output
    assert "1 proven" in shop.command("audit", "main", "--since", start, "--repo", shop.origin).output
    assert '"widened": [\n  "test api"' in git(shop.origin, "notes", "--ref", "landings/main", "show", "main")

    shop.configure(JOBS + "runners: 9\n")
    unmended = change(shop, "web/page.html")
    assert shop.ci.plan(shop.ci.build_of([unmended])) == ["test api", "test web"]
    unmended.unlabel()

    shop.configure('jobs: {"test api": {package: api, inputs: web/prices.json}, "test web": {package: web}}')
    assert shop.ci.plan(shop.ci.build_of([change(shop, "web/other.html")])) == ["test web"]


def test_two_lanes_that_break_each_other_are_both_told(shop):
    prices, parser = change(shop, "web/prices.json"), change(shop, "api/parser.py")
    shop.ci.succeed([prices])
    on_the_base(shop, "success")
    shop.ci.succeed([parser])

    on_the_base(shop, "failure")
    play_the_inquiry(shop, lambda files: {"web/prices.json", "api/parser.py"} <= set(files))

    assert prices.comments == parser.comments
    assert f"did not run that for #{prices.number}," in parser.comments[0]
    assert f"only together with #{parser.number}." in parser.comments[0]


@pytest.mark.parametrize(("fails", "builds"), [(False, 1), (True, 3)], ids=["a flake", "an outage"])
def test_a_failure_that_the_landing_did_not_cause_accuses_nobody(shop, fails, builds):
    prices = change(shop, "web/prices.json")
    shop.ci.succeed([prices])

    on_the_base(shop, "failure")

    assert play_the_inquiry(shop, lambda files: fails) == builds
    assert prices.comments == []
    assert shop.ci.plan(shop.ci.build_of([change(shop, "web/page.html")])) == ["test web"]
