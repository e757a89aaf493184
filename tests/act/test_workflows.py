"""The sandbox runs real workflow files."""

import io
import os
import select
import zipfile
from pathlib import Path

import pytest

from tests.acceptance.shell import wait_until

CI = ".github/workflows/ci.yml"


@pytest.fixture(autouse=True)
def _act(shop):
    shop.sandbox.start_act()


def finished(shop, sha, event="push"):
    def runs():
        return shop.admin(f"GET actions/runs?head_sha={sha}&event={event}&status=completed")["workflow_runs"]

    wait_until(runs)
    return runs()[0]


def jobs(shop, run):
    found = shop.admin(f"GET actions/runs/{run['id']}/jobs")["jobs"]
    for job in found:
        print(shop.http.get(job["html_url"]).text)  # shown if the test fails
    return found


def results(shop, run):
    return sorted((job["name"], job["conclusion"]) for job in jobs(shop, run))


def test_outputs_matrices_artifacts_and_called_workflows_work_together(shop):
    workflow = """
on: push
jobs:
  plan:
    runs-on: ubuntu-latest
    outputs: {sizes: "${{ steps.list.outputs.sizes }}"}
    steps:
      - uses: actions/setup-python@v5
      - {id: list, name: List, run: 'echo ''sizes=["small", "large"]'' >> "$GITHUB_OUTPUT"'}
      - {run: exit 1, continue-on-error: true}
      - {run: exit 2, if: github.event_name == 'pull_request'}
  build:
    needs: plan
    strategy: {matrix: {size: "${{ fromJSON(needs.plan.outputs.sizes) }}"}}
    runs-on: macos-latest
    steps:
      - run: mkdir out && echo made > out/${{ matrix.size }}
      - {uses: actions/upload-artifact@v4, with: {name: "${{ matrix.size }}", path: out}}
  suite:
    needs: build
    uses: ./.github/workflows/suite.yml
    with: {wanted: large small}
  deploy:
    if: github.ref == 'refs/heads/main'
    strategy: {matrix: {to: [eu, us]}}
    runs-on: ubuntu-latest
    steps: [{run: exit 1}]
  summary:
    if: always()
    needs: [suite, deploy]
    runs-on: ubuntu-latest
    steps:
      - {run: exit 1, if: "always() && !contains(needs.*.result, 'skipped')"}
      - run: test "${{ needs.suite.outputs.saw }}" = "large small"
"""
    suite = """
on:
  workflow_call:
    inputs: {wanted: {type: string}}
    outputs: {saw: {value: "${{ jobs.look.outputs.saw }}"}}
jobs:
  look:
    name: Look for ${{ inputs.wanted }}
    runs-on: ubuntu-latest
    outputs: {saw: "${{ steps.ls.outputs.saw }}"}
    steps:
      - {uses: actions/download-artifact@v4, with: {merge-multiple: true}}
      - {id: ls, run: 'cat ${{ inputs.wanted }}; echo saw=$(ls) >> "$GITHUB_OUTPUT"'}
"""
    run = finished(shop, shop.push(shop.commit({CI: workflow, ".github/workflows/suite.yml": suite}), "topic"))

    assert results(shop, run) == [
        ("build (large)", "success"),
        ("build (small)", "success"),
        ("deploy", "skipped"),
        ("plan", "success"),
        ("suite / Look for large small", "success"),
        ("summary", "success"),
    ]
    [plan] = [job for job in jobs(shop, run) if job["name"] == "plan"]
    assert [(step["name"], step["conclusion"]) for step in plan["steps"][1:-1]] == [
        ("Run actions/setup-python@v5", "success"),
        ("List", "success"),
        ("Run exit 1", "success"),
        ("Run exit 2", "skipped"),
    ]
    [small] = shop.admin(f"GET actions/runs/{run['id']}/artifacts?name=small")["artifacts"]
    link = shop.admin.send(f"GET actions/artifacts/{small['id']}/zip").headers["location"]
    assert zipfile.ZipFile(io.BytesIO(shop.http.get(link).content)).read("small") == b"made\n"


def test_a_pull_request_tests_its_merge_in_a_network_of_its_own(shop):
    workflow = """
on: pull_request
jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: test -f fix -a "$(git rev-list HEAD)" = "$GITHUB_SHA" -a "$GITHUB_REF" = refs/pull/1/merge
      - run: git fetch origin main && test "$(git diff --name-only origin/main HEAD)" = fix
      - {uses: actions/checkout@v4, with: {fetch-depth: 0, path: whole}}
      - run: test "$(git -C whole rev-parse HEAD^2)" = ${{ github.event.pull_request.head.sha }}
      - run: test "$(readlink /proc/self/ns/net)" != "OUTSIDE"
""".replace("OUTSIDE", str(Path("/proc/self/ns/net").readlink()))
    shop.push(shop.commit({CI: workflow}), "main")

    pull = shop.open_pull("fix")

    assert results(shop, finished(shop, pull["head"]["sha"], "pull_request")) == [("test", "success")]
    assert shop.admin("GET actions/runs")["total_count"] == 1


def test_a_rerun_of_failed_jobs_runs_the_failed_leg_and_what_needs_it(shop, tmp_path):
    workflow = """
on: push
jobs:
  test:
    name: test ${{ matrix.os }}
    strategy: {fail-fast: false, matrix: {os: [linux], passes: [1, 2]}}
    runs-on: ubuntu-latest
    steps: [{run: 'echo ${{ matrix.passes }} >> RAN; test $GITHUB_RUN_ATTEMPT -ge ${{ matrix.passes }}'}]
  pack: {needs: test, runs-on: ubuntu-latest, steps: [{run: echo pack >> RAN}]}
""".replace("RAN", str(tmp_path / "ran"))
    sha = shop.push(shop.commit({CI: workflow}), "topic")
    run = finished(shop, sha)
    assert results(shop, run) == [("pack", "skipped"), ("test linux", "failure"), ("test linux", "success")]

    shop.admin(f"POST actions/runs/{run['id']}/rerun-failed-jobs")

    assert (run["conclusion"], finished(shop, sha)["conclusion"]) == ("failure", "success")
    assert sorted((tmp_path / "ran").read_text().split()) == ["1", "2", "2", "pack"]
    shop.admin(f"POST actions/runs/{run['id']}/rerun")
    assert results(shop, finished(shop, sha)) == [("pack", "success"), *[("test linux", "success")] * 2]
    assert len((tmp_path / "ran").read_text().split()) == 7


def test_a_newer_run_of_the_group_cancels_the_older_and_all_that_it_started(shop, tmp_path):
    workflow = """
on: push
concurrency: {group: "ci-${{ github.ref }}", cancel-in-progress: true}
jobs:
  slow: {runs-on: ubuntu-latest, steps: [{run: 'setsid sh -c "echo started; sleep 600" > PIPE & sleep 600'}]}
  later: {needs: slow, runs-on: ubuntu-latest, steps: [{run: "true"}]}
"""
    os.mkfifo(tmp_path / "alive")
    with os.fdopen(os.open(tmp_path / "alive", os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as alive:
        old = shop.push(shop.commit({CI: workflow.replace("PIPE", str(tmp_path / "alive"))}), "topic")
        wait_until(lambda: alive.read(100))

        shop.push(shop.commit({CI: workflow.replace("PIPE", "/dev/null")}), "topic")

        assert select.select([alive], [], [], 20)[0], "the pipe's writer outlived the run"
    assert results(shop, finished(shop, old)) == [("slow", "cancelled")]


def test_what_cannot_be_run_fails_and_says_why(shop):
    workflow = "{on: push, jobs: {test: {runs-on: x, steps: [{uses: stranger/tests@v1}]}}}"
    [job] = jobs(shop, finished(shop, shop.push(shop.commit({CI: workflow}), "topic")))
    assert job["conclusion"] == "failure"
    assert "--action stranger/tests=FOLDER" in shop.http.get(job["html_url"]).text

    assert finished(shop, shop.push(shop.commit({CI: "on: ["}), "topic"))["conclusion"] == "startup_failure"


def test_a_step_whose_expression_cannot_be_evaluated_fails_unless_it_is_skipped(shop):
    workflow = """
on: push
jobs:
  runs: {runs-on: linux, steps: [{run: "echo ${{ fromJSON(env.ABSENT) }}"}]}
  skips: {runs-on: linux, steps: [{run: "echo ${{ fromJSON(env.ABSENT) }}", if: false}, {run: cat}]}
"""
    run = finished(shop, shop.push(shop.commit({CI: workflow}), "topic"))

    assert results(shop, run) == [("runs", "failure"), ("skips", "success")]
