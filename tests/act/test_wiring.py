"""What builds run once `init` has wired in the plan."""

from pathlib import Path

import pytest
from click.testing import CliRunner

from mergebot.cli import main
from tests.acceptance.shell import commit, git
from tests.act.shapes import CI, START, packages
from tests.act.site import Project, build_every_change, serving

JOBS = """
  changes:
    runs-on: ubuntu-latest
    outputs:
      site: ${{ steps.filter.outputs.site }}
    steps:
      - uses: actions/checkout@v4
      - {uses: dorny/paths-filter@v3, id: filter, with: {filters: "site: site/**"}}
  site:
    needs: changes
    if: needs.changes.outputs.site == 'true'
    runs-on: ubuntu-latest
    steps: [{run: ./site/check || true}]
  test:
    strategy:
      matrix:
        pkg: [alpha, beta]
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - {run: test ! -e oil -o ! -e water, working-directory: "pkgs/${{ matrix.pkg }}"}
  green:
    if: always()
    needs: [site, test]
    runs-on: ubuntu-latest
    steps:
      - run: test ${{ needs.test.result }} = success
"""
TOOLS = """on:
  push: {branches: [main], paths: [tools/**]}
  pull_request: {paths: [tools/**]}
jobs:
  tools:
    runs-on: ubuntu-latest
    steps: [{uses: actions/checkout@v4}, {run: test ! -e tools/broken}]
"""


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    paths_filter = Path(__file__).with_name("paths-filter")
    with serving(tmp_path_factory.mktemp("github"), "--action", f"dorny/paths-filter={paths_filter}") as settings:
        yield settings


def adopted(clone):
    git(clone.parent, "init", "--quiet", "--initial-branch=main", clone)
    commit(
        clone,
        "Start",
        {**packages("alpha", "beta"), "NEWS.md": "", CI: START + JOBS, ".github/workflows/tools.yml": TOOLS},
    )
    assert CliRunner().invoke(main, ["init", "--apply", "--repo", str(clone)], catch_exceptions=False).exit_code == 0
    return clone


def test_a_green_change_lands_with_no_build_unless_the_base_has_moved_under_it(settings, http, tmp_path):
    clone = adopted(tmp_path / "once")
    commit(clone, "Adopt the queue [skip ci]", {})
    project = Project(settings, http, clone)
    project.require(["green"])
    pulls = [project.propose(name, {f"pkgs/beta/{name}": "1"}) for name in ("oil", "water")]
    assert [project.verdicts(pull) for pull in pulls] == [{"success"}] * 2

    def builds():
        return [run["conclusion"] for run in project.runs(event="push") if run["head_branch"] != "main"]

    project.enqueue(pulls[0])
    assert (project.fate(pulls[0]), builds()) == ("landed", [])

    project.enqueue(pulls[1])
    assert project.fate(pulls[1]) == "ejected"
    assert "failure" in builds()


def test_a_build_runs_only_what_its_change_needs(settings, http, tmp_path):
    clone = adopted(tmp_path / "wired")
    build_every_change(clone)
    commit(clone, "Adopt the queue [skip ci]", {})
    project = Project(settings, http, clone)
    project.require(["green"])
    seen = set()

    def built(branch, path):
        pull = project.propose(branch, {path: "1"})
        project.verdicts(pull)
        project.enqueue(pull)
        fate = project.fate(pull)
        runs = {run["id"] for run in project.runs(event="push") if run["head_branch"].startswith("mergebot/")} - seen
        seen.update(runs)
        jobs = [job for run in runs for job in project.api(f"GET actions/runs/{run}/jobs")["jobs"]]
        return fate, {job["name"] for job in jobs if job["conclusion"] != "skipped"}

    assert built("beta", "pkgs/beta/index.js") == ("landed", {"test (beta)"})
    assert built("news", "NEWS.md") == ("landed", set())
    assert built("tools", "tools/broken") == ("ejected", {"test (alpha)", "test (beta)", "build / tools"})
