"""For which jobs `init` lets a pull request's own run count."""

import json

import pytest
import yaml

from mergebot.actions.guards import guarded
from mergebot.actions.workflows import Scripts, read_workflow
from mergebot.diagnosis import parity
from mergebot.diagnosis.producers import build_context, producers
from mergebot.onboarding import propose
from mergebot.onboarding.proposal import Project
from mergebot.planning.ci.own_runs import CLAIM
from mergebot.planning.facts import Check

CI = ".github/workflows/ci.yml"
CHECKOUT = "{uses: actions/checkout@v4}"
FILTER = "{uses: dorny/paths-filter@v3, id: changed, with: {filters: 'a: a/**', list-files: shell}}"
FILES = {
    "test.sh": 'if [ "$GITHUB_EVENT_NAME" = pull_request ]; then pytest -m fast; else pytest; fi',
    ".github/actions/plain/action.yml": "runs: {using: composite, steps: [{run: pytest, shell: bash}]}",
    ".github/actions/choosy/action.yml": "runs: {using: composite, steps: "
    "[{run: pytest, shell: bash, if: '!github.event.pull_request.draft'}]}",
}


def workflow(*steps, on="pull_request", job="", checkout=CHECKOUT, more=""):
    listed = "".join(f"      - {step}\n" for step in (checkout, *steps))
    return f"on: {on}\njobs:\n  test:\n    runs-on: ubuntu-latest\n    {job}\n    steps:\n{listed}{more}"


def proposed(text):
    return propose(Project({CI: text}, Scripts.of(FILES.get), "main", [CI], {}, {}, []))


def counting(text):
    jobs = yaml.safe_load(proposed(text).config)["jobs"]
    return [name for name, job in jobs.items() if job.get("reuse_pull_request") == "auto"]


AS_MUCH = {
    "plain": workflow("run: pytest"),
    "pushes to any branch": workflow("run: pytest", on="push"),
    "a matrix": workflow("run: tox -e ${{ matrix.py }}", job="strategy: {matrix: {py: [a, b]}}"),
    "a local action": workflow("uses: ./.github/actions/plain"),
    "a cache that only main saves": workflow(
        "{uses: Swatinem/rust-cache@v2, with: {save-if: \"${{ github.ref == 'refs/heads/main' }}\"}}", "run: cargo test"
    ),
    "a comment": workflow("run: pytest", "run: gh pr comment ${{ github.event.number }} -b Done"),
    "a step for main alone": workflow("run: pytest", "{run: pytest --slow, if: github.ref == 'refs/heads/main'}"),
    "a choice that builds now share": workflow("run: pytest ${{ github.event_name == 'pull_request' && '-x' || '' }}"),
    "generated files": workflow("run: make generate && git diff --exit-code"),
    "a draft's skip, which the run shows": workflow("run: pytest", job="if: '!github.event.pull_request.draft'"),
    "a filter's skip, which the run shows": workflow(FILTER, "{run: pytest, if: steps.changed.outputs.a == 'true'}"),
}
LESS = {
    "the head alone": workflow(
        "run: pytest", checkout="{uses: actions/checkout@v4, with: {ref: '${{ github.event.pull_request.head.sha }}'}}"
    ),
    "a ref that moves": workflow(
        "run: pytest", checkout="{uses: actions/checkout@v4, with: {ref: '${{ github.ref }}'}}"
    ),
    "a checkout by hand": workflow("run: git checkout HEAD@{1}", "run: pytest"),
    "nx": workflow("run: npx nx affected -t test"),
    "turbo": workflow("run: turbo run test --filter=...[origin/main]"),
    "pnpm": workflow('run: pnpm --filter "...[HEAD~1]" test'),
    "jest": workflow("run: jest --changedSince=main"),
    "a diff": workflow("run: git diff --name-only origin/main | xargs ruff check"),
    "new issues": workflow("{uses: golangci/golangci-lint-action@v6, with: {only-new-issues: true}}"),
    "a list of files": workflow(FILTER, "run: eslint ${{ steps.changed.outputs.a_files }}"),
    "a draft's options": workflow("run: pytest ${{ github.event.pull_request.draft && '-m fast' || '' }}"),
    "a label's options": workflow(
        "run: pytest", job="env: {SLOW: \"${{ contains(github.event.pull_request.labels.*.name, 'slow') }}\"}"
    ),
    "a draft's variable": workflow(
        "{run: echo FAST=1 >> $GITHUB_ENV, if: github.event.pull_request.draft}", "run: pytest"
    ),
    "a token that drafts lack": workflow(
        "run: pytest", job="env: {API_TOKEN: \"${{ !github.event.pull_request.draft && secrets.API || '' }}\"}"
    ),
    "a draft's environment": workflow(
        "run: pytest", job="environment: ${{ github.event.pull_request.draft && 'mocks' || 'staging' }}"
    ),
    "a script that asks": workflow("run: ./test.sh"),
    "a skip inside an action": workflow("uses: ./.github/actions/choosy"),
    "a step for builds": workflow(
        "run: pytest", "{run: pytest --slow, if: \"startsWith(github.ref, 'refs/heads/mergebot/')\"}"
    ),
    "a job for the merge queue": workflow(
        "run: pytest",
        on="[pull_request, merge_group]",
        more="  e2e: {if: github.event_name == 'merge_group', runs-on: x, steps: [run: pytest e2e]}\n",
    ),
    "a matrix from the diff": workflow(
        "run: tox -e ${{ matrix.py }}",
        job="needs: pick\n    strategy: {matrix: '${{ fromJSON(needs.pick.outputs.legs) }}'}",
        more="  pick:\n    runs-on: x\n    outputs: {legs: '${{ steps.it.outputs.legs }}'}\n"
        "    steps: [{id: it, run: 'echo legs=$(git diff --name-only HEAD^) >> $GITHUB_OUTPUT'}]\n",
    ),
    "another repository's workflow": workflow(
        "run: pytest", more="  more: {uses: a/b/.github/workflows/test.yml@v1}\n"
    ),
    "no run on pull requests": workflow("run: pytest", on="merge_group"),
}


@pytest.mark.parametrize("name", AS_MUCH)
def test_it_counts_where_a_pull_request_tests_as_much(name):
    assert counting(AS_MUCH[name])
    assert proposed(AS_MUCH[name]).patched[CI].count(CLAIM) == 1


@pytest.mark.parametrize("name", LESS)
def test_it_does_not_where_one_may_test_less(name):
    proposal = proposed(LESS[name])

    assert proposal.jobs
    assert "reuse_pull_request" not in proposal.config
    assert CLAIM not in proposal.patch


def test_a_job_that_tests_less_holds_back_no_other_and_the_config_says_why():
    docs = "  docs:\n    runs-on: x\n    steps:\n      - " + CHECKOUT + "\n      - run: pytest --testmon\n"
    text = workflow(FILTER, "{run: pytest, if: steps.changed.outputs.a == 'true'}", more=docs)

    assert counting(text) == ["ci (test)"]
    assert "`--testmon` may choose tests" in " ".join(proposed(text).config.replace("#", "").split())


@pytest.mark.parametrize(
    ("ended", "is_less"),
    [
        ({"test": "success", "legs (a)": "success", "ship": "skipped", "other": "skipped"}, False),
        ({"test": "success", "legs": "skipped"}, True),
        ({"test": "skipped", "legs (a)": "success"}, True),
        ({"legs (a)": "success"}, True),
    ],
)
def test_a_run_may_skip_only_what_a_build_for_the_job_would(ended, is_less):
    more = f"""
  legs: {{strategy: {{matrix: {{x: [a]}}}}, runs-on: x, steps: [run: pytest]}}
  ship: {{if: github.ref == 'refs/heads/main', runs-on: x, steps: [run: pytest]}}
  other: {{if: {json.dumps(" ".join(guarded("", [["docs"]])))}, runs-on: x, steps: [run: pytest]}}
"""
    read = read_workflow(CI, workflow("run: pytest", more=more), Scripts())
    tests = parity.Tests((), producers(read, {}, build_context("main", "main", "1")), {"docs"}, "pull_request")

    assert tests.lack_a_job([Check(1, *one) for one in ended.items()]) is is_less


def test_a_name_is_kept_and_a_second_patch_adds_nothing():
    once = proposed(workflow("run: pytest", checkout="{name: 'Get: the code', uses: actions/checkout@v4}")).patched[CI]

    assert yaml.safe_load(once)["jobs"]["test"]["steps"][0]["name"] == f"Get: the code {CLAIM}"
    assert not proposed(once).patch


def test_a_run_that_cannot_name_its_commit_is_left_out():
    assert counting(workflow("run: pytest", checkout="{uses: actions/checkout@v4, if: always()}")) == []
