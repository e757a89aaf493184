"""What the patch does to one workflow."""

from textwrap import dedent, indent

import pytest
import yaml

from mergebot.actions.workflows import Scripts
from mergebot.onboarding.proposal import Project, propose

TEST = "jobs:\n  test:\n    runs-on: x\n    steps: [{run: make test}]\n"
IS_BUILD = "startsWith(github.ref, 'refs/heads/mergebot/')"
OFF_BUILDS = f"${{{{ !{IS_BUILD} }}}}"
WHOLE_RUN = {"ci": {"workflow": "ci.yml", "inputs": "**"}}


class Outcome:
    def __init__(self, text, **others):
        texts = {f".github/workflows/{name}.yml": dedent(one).lstrip() for name, one in {"ci": text, **others}.items()}
        proposal = propose(Project(texts, Scripts(), "main", [], {}, {}, []))
        self.text = proposal.patched.get(".github/workflows/ci.yml")
        self.workflow = yaml.safe_load(self.text or "")
        self.jobs = (yaml.safe_load(proposal.config) or {}).get("jobs", {})
        self.notes = "\n".join(map(str, proposal.notes))


def with_jobs(jobs, on="pull_request"):
    return Outcome(f"on: {on}\n{TEST}{indent(dedent(jobs).strip(), '  ')}\n")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("on: pull_request # why", "on: # why\n  pull_request:\n  push:\n    branches: ['mergebot/**']"),
        ("on: [pull_request, fork]", "on:\n  pull_request:\n  fork:\n  push:\n    branches: ['mergebot/**']"),
        ("on:\n- pull_request # why", "on:\n  pull_request: # why\n  push:\n    branches: ['mergebot/**']"),
        ("on: {pull_request: {}}", "on: {pull_request: null, push: {branches: ['mergebot/**']}}"),
        ("'on':\n    pull_request:", "'on':\n    pull_request:\n    push:\n        branches: ['mergebot/**']"),
        ("on:\n  push:\n    branches: main", "on:\n  push:\n    branches: [main, 'mergebot/**']"),
        ('on:\n  push:\n    branches: ["main"] # é', 'on:\n  push:\n    branches: ["main", "mergebot/**"] # é'),
        (
            "on:\n  push:\n    branches:\n    - '*' # a",
            "on:\n  push:\n    branches:\n    - '*' # a\n    - 'mergebot/**'",
        ),
        ("on:\n  push: {branches: [main], paths: [a]}", "on:\n  push: {branches: [main, 'mergebot/**']}"),
        ("on:\n  push:\n    paths-ignore:\n      - a\n  # why\n  fork:", "on:\n  push:\n  # why\n  fork:"),
        (
            "on:\n  pull_request:\n  push:\n    tags: ['v*']",
            "on:\n  pull_request:\n  push:\n    branches: ['mergebot/**']\n    tags: ['v*']",
        ),
        (
            "on:\n  push:\n    branches-ignore: ['*/**']",
            "on:\n  push:\n    branches: ['**', '!*/**', 'mergebot/**']",
        ),
        (
            "on:\n  push:\n    paths: &code\n      - src/**\n  pull_request:\n    paths: *code",
            "on:\n  push:\n  pull_request:\n    paths: ['src/**']",
        ),
        (
            "on:\n  pull_request: &main\n    branches: [main]\n  push: *main",
            "on:\n  pull_request: &main\n    branches: [main]\n  push: {branches: [main, 'mergebot/**']}",
        ),
        (
            "on:\n  push: &code\n    branches: [main]\n    paths: [a]\n  pull_request: *code",
            "on:\n  push: {branches: [main, 'mergebot/**']}\n  pull_request: {branches: [main], paths: [a]}",
        ),
    ],
)
def test_every_form_of_trigger_gains_the_builds(before, after):
    outcome = Outcome(f"{before}\n{TEST}")

    assert outcome.text == f"{after}\n{TEST}"
    assert outcome.jobs == WHOLE_RUN


@pytest.mark.parametrize("on", ["push", "[push, pull_request]", "{push: {branches-ignore: [gh-pages]}}"])
def test_a_workflow_that_runs_on_builds_already_is_not_touched(on):
    outcome = Outcome(f"on: {on}\n{TEST}")

    assert (outcome.text, outcome.jobs) == (None, WHOLE_RUN)


@pytest.mark.parametrize(
    "on", ["{push: {tags: [v1]}}", "pull_request_target", "{pull_request: {types: [closed]}}", "workflow_dispatch"]
)
def test_a_workflow_that_tests_no_changes_is_not_made_to(on):
    outcome = Outcome(f"on: {on}\n{TEST}")

    assert (outcome.text, outcome.jobs) == (None, {})


def test_builds_release_nothing():
    outcome = with_jobs("""
        site:
          environment: production
          if: github.event_name == 'push'
          steps: [{run: ./go.sh}]
        crates: {steps: [{run: cargo publish}]}
        docs:
          if: github.ref == 'refs/heads/main'
          steps: [{run: mkdocs gh-deploy}]
        build:
          steps:
            - run: cargo publish --dry-run
            - run: |
                twine upload dist/*
            - uses: docker/build-push-action@v6
              with:
                push: ${{ github.event_name != 'pull_request' }}
    """)

    jobs = outcome.workflow["jobs"]
    rehearsal, upload, image = jobs["build"]["steps"]
    assert jobs["site"]["if"] == f"${{{{ !{IS_BUILD} && (github.event_name == 'push') }}}}"
    assert jobs["crates"]["if"] == upload["if"] == OFF_BUILDS
    assert jobs["docs"]["if"] == "github.ref == 'refs/heads/main'"
    assert image["with"]["push"] == f"${{{{ !{IS_BUILD} && (github.event_name != 'pull_request') }}}}"
    assert "if" not in rehearsal
    assert outcome.jobs == {"test": {}, "build": {}}


def test_a_deployment_on_any_push_is_kept_off_builds():
    outcome = Outcome("on: push\njobs:\n  deploy:\n    steps: [{run: ./go.sh}]")

    assert outcome.workflow["jobs"]["deploy"]["if"] == OFF_BUILDS
    assert outcome.jobs == {}


def test_a_path_filter_that_also_holds_back_a_release_stays():
    outcome = with_jobs("deploy: {steps: [{run: ./go.sh}]}", on="{push: {branches: [main], paths: [src/**]}}")

    assert (outcome.text, outcome.jobs) == (None, {})
    assert "ci.yml:1: Left out: without `paths` it would also release" in outcome.notes


def test_a_release_that_follows_the_tests_on_any_branch_is_kept_off_builds():
    deploy = "on: {workflow_run: {workflows: [CI]}}\njobs: {deploy: {steps: [{run: ./go.sh}]}}"

    outcome = Outcome(deploy, tests=f"name: CI\non: pull_request\n{TEST}")

    guard = "${{ !startsWith(github.event.workflow_run.head_branch, 'mergebot/') }}"
    assert outcome.workflow["jobs"]["deploy"]["if"] == guard


def test_conditions_decide_what_is_expected_of_builds():
    outcome = with_jobs("""
        unit: {if: github.event.pull_request.draft == false, steps: [{run: make unit}]}
        lint: {if: "github.event_name == 'pull_request'", steps: [{run: make lint}]}
        slow-test: {if: "contains(github.event.pull_request.labels.*.name, 'slow')", steps: [{run: make slow}]}
        title: {steps: [{uses: amannn/action-semantic-pull-request@v5}]}
        spelling: {needs: title, steps: [{run: make words}]}
        label: {steps: [{uses: actions/labeler@v5}]}
    """)

    only = {"only": "pull_request"}
    assert outcome.jobs == {"test": {}, "unit": {}, "lint": {}, "title": only, "spelling": only}
    assert outcome.workflow["jobs"]["lint"]["if"] == f"${{{{ {IS_BUILD} || (github.event_name == 'pull_request') }}}}"


def test_a_check_that_builds_would_pass_without_testing_proves_nothing():
    outcome = with_jobs("""
        lint:
          steps:
            - uses: actions/checkout@v4
            - if: github.event_name == 'pull_request'
              run: make lint
    """)

    assert outcome.jobs == {"test": {}, "lint": {"only": "pull_request"}}


def test_a_job_that_does_work_of_its_own_is_no_summary():
    outcome = with_jobs("""
        smoke:
          needs: test
          if: needs.test.result == 'success'
          steps: [{uses: actions/download-artifact@v4}, {run: ./shop --version}]
    """)

    assert "A run that skips `smoke` still counts as proof" in outcome.notes
    assert "is skipped when" not in outcome.notes


def test_a_bot_that_reviews_pull_requests_is_not_started_on_builds():
    bot = "name: Code review\non: pull_request\njobs: {agent: {steps: [{run: ./bot.sh}]}}"

    assert Outcome(f"on: push\n{TEST}", bot=bot).jobs == WHOLE_RUN


def test_what_a_build_lacks_is_noted_by_line():
    outcome = with_jobs("""
        lint:
          steps:
            - run: make lint
            - run: git diff origin/${{ github.base_ref }}
            - run: git diff ${{ github.event.pull_request.base.sha || 'HEAD^' }}
        done:
          if: always()
          needs: [lint, test]
          steps: [{run: echo ok}]
    """)

    assert [note.partition(". ")[0] for note in outcome.notes.splitlines()] == [
        ".github/workflows/ci.yml:9: `github.base_ref` is empty on builds, whose base is `HEAD^`.",
        ".github/workflows/ci.yml:11: `done` is green even when a job that it needs fails",
    ]


@pytest.mark.parametrize(
    ("group", "shared"),
    [
        ("ci-${{ github.head_ref }}", True),
        ("${{ github.workflow }}-${{ github.event.pull_request.number }}", True),
        ("${{ github.head_ref || github.run_id }}", False),
        ("${{ format('{0}-{1}', github.workflow, github.ref) }}", False),
    ],
)
def test_builds_do_not_cancel_one_another(group, shared):
    outcome = Outcome(f"on: pull_request\nconcurrency:\n  group: {group}\n{TEST}")

    own = f"${{{{ {IS_BUILD} && github.ref || '' }}}}"
    assert outcome.workflow["concurrency"]["group"] == (group + own if shared else group)


def test_a_lock_on_something_shared_is_kept():
    outcome = Outcome(f"on: pull_request\nconcurrency: test-database\n{TEST}")

    assert outcome.workflow["concurrency"] == "test-database"
    assert "ci.yml:2: All builds share this concurrency group" in outcome.notes


def test_checks_have_the_names_that_github_gives_them():
    outcome = with_jobs("""
        a: {name: Unit, strategy: {matrix: {os: [linux, mac], python: [3.12]}}, steps: [{run: make}]}
        b: {name: "e2e on ${{ matrix.os }}", strategy: {matrix: {os: [linux]}}, steps: [{run: make}]}
        c: {name: "yes", steps: [{run: make}]}
    """)

    assert outcome.jobs == {"test": {}, "Unit": {"checks": "Unit (*)"}, "e2e on": {"checks": "e2e on *"}, "yes": {}}


def test_a_name_that_could_be_anything_is_tied_to_its_workflow():
    job = '{name: "${{ matrix.name }}", strategy: {matrix: {name: [a]}}, steps: [{run: make}]}'

    outcome = Outcome(f"on: push\njobs:\n  tests: {job}")

    assert outcome.jobs == {"tests": {"checks": "*", "workflow": "ci.yml", "inputs": "**"}}


@pytest.mark.parametrize(
    "job",
    [
        "{if: needs.test.outputs.more == 'true', needs: test, steps: [{run: make}]}",
        "{continue-on-error: true, steps: [{run: make}]}",
        "{uses: acme/ci/.github/workflows/lint.yml@v1}",
    ],
)
def test_where_a_good_run_may_hold_a_check_that_is_no_success_the_run_is_the_job(job):
    assert with_jobs(f"more: {job}").jobs == {"ci": {"workflow": "ci.yml", "inputs": "**"}}


def test_a_workflow_that_reads_the_plan_is_not_guessed_at():
    outcome = with_jobs("plan: {steps: [{uses: acme/mergebot/actions/plan@main}]}", on="push")

    assert outcome.jobs == {}
    assert "ci.yml:6: Left out: it reads the plan" in outcome.notes
