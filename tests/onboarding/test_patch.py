"""What the patch does to one workflow."""

import json
from textwrap import dedent, indent

import pytest
import yaml

from mergebot.actions.expressions import BUILD, PULL_REQUEST, holds, render
from mergebot.actions.workflows import Scripts
from mergebot.onboarding.proposal import Project, propose
from tests.onboarding.conftest import jobs_in

TEST = "jobs:\n  test:\n    runs-on: x\n    steps: [{run: make test}]\n"
IS_BUILD = "startsWith(github.ref, 'refs/heads/mergebot/')"
OFF_BUILDS = f"${{{{ !{IS_BUILD} }}}}"
WHOLE_RUN = {"ci": {"workflow": "ci.yml", "paths": "**"}}


class Outcome:
    def __init__(self, text, **others):
        texts = {f".github/workflows/{name}.yml": dedent(one).lstrip() for name, one in {"ci": text, **others}.items()}
        proposal = propose(Project(texts, Scripts(), "main", [], {}, {}, []))
        self.text = proposal.patched.get(".github/workflows/ci.yml")
        self.workflow = yaml.safe_load(self.text or "")
        self.jobs = jobs_in(proposal.config)
        self.notes = "\n".join(map(str, proposal.notes))
        self.gaps = {one.job: one.note.line for one in proposal.verdicts if one.is_gap}
        self.on_builds = {one.job for one in proposal.verdicts if one.on_builds}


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
        (
            "on:\n  pull_request:\n  push:\n    tags: ['v*']",
            "on:\n  pull_request:\n  push:\n    branches: ['mergebot/**']\n    tags: ['v*']",
        ),
        (
            "on:\n  push:\n    branches-ignore: ['*/**']",
            "on:\n  push:\n    branches: ['**', '!*/**', 'mergebot/**']",
        ),
        (
            "on:\n  pull_request: &main\n    branches: [main]\n  push: *main",
            "on:\n  pull_request: &main\n    branches: [main]\n  push: {branches: [main, 'mergebot/**']}",
        ),
    ],
)
def test_every_form_of_trigger_gains_the_builds(before, after):
    outcome = Outcome(f"{before}\n{TEST}")

    assert outcome.text == f"{after}\n{TEST}"
    assert outcome.jobs == WHOLE_RUN


@pytest.mark.parametrize(
    ("before", "added"),
    [
        ("{push: {branches: [main], paths: [a]}}", {}),
        ("\n  push:\n    paths: [a]\n  # why\n  fork:", {"branches-ignore": ["mergebot/**"], "tags": ["**"]}),
        ("\n  push:\n    branches-ignore:\n      - x\n    paths: [a]", {"branches-ignore": ["x", "mergebot/**"]}),
        (
            "\n  push: &code\n    branches: ['**']\n    paths: [a]\n  pull_request: *code",
            {"branches": ["**", "!mergebot/**"]},
        ),
        (
            "\n  push:\n    paths: &code\n      - a\n  pull_request:\n    paths: *code",
            {"branches-ignore": ["mergebot/**"], "tags": ["**"]},
        ),
    ],
)
def test_a_path_filter_on_push_stays_and_builds_call_the_workflow(before, added):
    on = yaml.safe_load(f"events: {before}")["events"]

    outcome = Outcome(f"on: {before}\n{TEST}")

    assert outcome.workflow[True] == on | {"push": on["push"] | added, "workflow_call": None}
    assert outcome.jobs == {"ci": {"workflow": "mergebot-ci.yml", "paths": "a"}}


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
    assert (outcome.on_builds, outcome.gaps) == ({"test", "build"}, {})


def test_a_deployment_on_any_push_is_kept_off_builds():
    outcome = Outcome("on: push\njobs:\n  deploy:\n    steps: [{run: ./go.sh}]")

    assert holds(outcome.workflow["jobs"]["deploy"]["if"], BUILD) is False
    assert outcome.jobs == {}


def test_a_path_filter_that_also_holds_back_a_release_stays():
    outcome = with_jobs("deploy: {steps: [{run: ./go.sh}]}", on="{push: {branches: [main], paths: [src/**]}}")

    assert outcome.workflow[True]["push"] == {"branches": ["main"], "paths": ["src/**"]}
    assert holds(outcome.workflow["jobs"]["deploy"]["if"], BUILD) is False
    assert outcome.on_builds == {"test"}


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

    assert outcome.jobs == {**WHOLE_RUN, "title": {"only": "pull_request"}}
    assert outcome.on_builds == {"test", "unit", "lint", "slow-test", "spelling"}
    assert outcome.workflow["jobs"]["lint"]["if"] == f"${{{{ ({IS_BUILD} || github.event_name == 'pull_request') }}}}"


def test_a_job_runs_however_far_it_is_behind_one_that_builds_skip():
    jobs = with_jobs("""
        title: {steps: [{uses: amannn/action-semantic-pull-request@v5}]}
        unit: {needs: [title, test], steps: [{run: make unit}]}
        e2e: {needs: unit, steps: [{run: make e2e}]}
    """).workflow["jobs"]

    ready = "${{{{ {} && !cancelled() && needs.{}.result == 'success' || success() }}}}"
    assert (jobs["unit"]["if"], jobs["e2e"]["if"]) == (ready.format(IS_BUILD, "test"), ready.format(IS_BUILD, "unit"))


@pytest.mark.parametrize(
    "job",
    [
        "{name: cd backend, steps: [{run: ./go.sh}]}",
        "{name: Release mode, steps: [{run: ./go.sh}]}",
        "{name: Review, steps: [{run: ./go.sh}]}",
        "{name: changelog, steps: [{run: pytest changelog}]}",
        "{name: news, steps: [{run: cargo build -p news}]}",
        "{environment: staging, steps: [{run: pytest}]}",
        "{steps: [{run: pytest deploy}, {run: npx prisma migrate deploy}]}",
        "{steps: [{uses: helm/kind-action@v1}, {run: kubectl apply -f app.yml}]}",
        "{steps: [{run: 'echo ${{ github.event.number }}'}, {run: make}]}",
        "{env: {PR: '${{ github.event.number }}'}, steps: [{run: make}]}",
        "{steps: [run: make, run: 'echo ${{ github.event.number }} >pr', uses: actions/upload-artifact@v4]}",
        "{name: Release, env: {A: '${{ secrets.A }}'}, steps: [run: echo $(pnpm store path), run: pnpm build]}",
    ],
)
def test_neither_a_name_nor_one_expression_takes_a_test_off_builds(job):
    outcome = with_jobs(f"more: {job}")

    assert outcome.on_builds == {"test", "more"}
    assert IS_BUILD not in outcome.text


@pytest.mark.parametrize(
    ("job", "is_guarded"),
    [
        ("{steps: [{run: 'make test PR=${{ github.event.number }}'}]}", False),
        ("{env: {PR: '${{ github.event.number }}'}, steps: [{run: ./affected $PR}]}", False),
        ("{steps: [run: 'echo ${{ github.event.number }} >pr', run: make test]}", False),
        ("{steps: [{run: gh pr diff --name-only | xargs pytest}]}", False),
        ("{uses: a/b/.github/workflows/c.yml@v1, with: {base: '${{ github.base_ref }}'}}", False),
        ("{steps: [{id: f, uses: a/get-changed-files@v1}, {run: 'ruff ${{ steps.f.outputs.all }}'}]}", True),
        ("{steps: [{run: make test && npm publish}]}", True),
        ("{steps: [{run: firebase deploy}, {run: pytest --url https://preview.example}]}", True),
        ("{environment: preview, steps: [{run: ./go.sh}]}", True),
    ],
)
def test_what_cannot_be_patched_is_no_job_and_is_named(job, is_guarded):
    outcome = with_jobs(f"more: {job}")

    assert outcome.gaps == {"more": 6}
    whole_run = "environment" in job  # builds skip all of that job, so their runs hold only the others
    assert [one.get("checks") for one in outcome.jobs.values() if "only" not in one] == [None if whole_run else "test"]
    assert (f"!{IS_BUILD}" in outcome.text) == is_guarded


@pytest.mark.parametrize(
    "condition",
    [
        "github.event_name == 'pull_request' && matrix.os == 'linux'",
        "github.event_name != 'push' && matrix.os == 'linux'",
        "matrix.os == 'linux' && !(github.event.pull_request == null)",
        "github.base_ref == 'main' && matrix.os == 'linux'",
        "startsWith(github.ref, 'refs/pull/') && matrix.os == 'linux'",
        "contains(github.event.pull_request.labels.*.name, 'slow') && matrix.os == 'linux'",
        "github.event.pull_request.head.repo.full_name == github.repository && matrix.os == 'linux'",
        "contains(fromJSON('[\"pull_request\"]'), github.event_name) && matrix.os == 'linux'",
    ],
)
def test_a_condition_lets_builds_in_and_keeps_its_other_terms(condition):
    outcome = with_jobs(f"more: {{steps: [{{run: make, if: {json.dumps(condition)}}}]}}")

    patched = outcome.workflow["jobs"]["more"]["steps"][-1]["if"]
    assert [holds(patched, {**BUILD, "matrix.os": os}) for os in ("linux", "mac")] == [True, False]
    for event in PULL_REQUEST, {**BUILD, "github.ref": "refs/heads/main"}:
        context = {**event, "matrix.os": "linux"}
        assert holds(patched, context) == holds(condition, context)
    assert Outcome(outcome.text).text is None, "a second run has nothing left to patch"


@pytest.mark.parametrize("command", ['"$PYTHON" go.py', 'MODE="a b" ./go.sh', "(./go.sh)", "echo $(./go.sh)"])
def test_any_command_keeps_a_job_that_also_publishes_on_builds(command):
    outcome = with_jobs(f"more: {{steps: [{{run: {json.dumps(command)}}}, {{run: npm publish}}]}}")

    assert outcome.on_builds == {"test", "more"}


def test_a_build_gets_the_matrix_of_a_pull_request():
    rows = "${{ fromJSON(github.event_name == 'pull_request' && '[1, 2]' || '[]') }}"

    outcome = with_jobs(f'more: {{strategy: {{matrix: {{n: "{rows}"}}}}, steps: [{{run: make}}]}}')

    assert render(outcome.workflow["jobs"]["more"]["strategy"]["matrix"]["n"], BUILD) == "[1, 2]"


def test_a_paths_filter_is_given_the_parent_and_a_checkout():
    outcome = with_jobs("""
        changes:
          permissions: {pull-requests: read}
          steps:
            - uses: dorny/paths-filter@v3
              with: {filters: .github/filters.yml}
    """)

    job = outcome.workflow["jobs"]["changes"]
    checkout, _, chooser = job["steps"]
    assert checkout == {"uses": "actions/checkout@v4", "if": IS_BUILD, "with": {"fetch-depth": 2}}
    assert (chooser["with"]["base"], job["permissions"]["contents"]) == ("${{ env.MERGEBOT_BASE_SHA }}", "read")


def test_builds_run_all_that_a_filter_without_a_base_would_choose_from():
    outcome = with_jobs("lint: {steps: [{id: f, uses: a/get-changed-files@v1}, {run: ruff, if: steps.f.outputs.all}]}")

    chooser, lint = outcome.workflow["jobs"]["lint"]["steps"]
    assert (holds(chooser["if"], BUILD), holds(lint["if"], BUILD), outcome.gaps) == (False, True, {})


def test_a_job_that_does_work_of_its_own_is_no_summary():
    outcome = with_jobs("""
        smoke:
          needs: test
          if: needs.test.result == 'success'
          steps: [{uses: actions/download-artifact@v4}, {run: ./shop --version}]
    """)

    assert "smoke" in outcome.on_builds
    assert "is skipped when" not in outcome.notes


def test_a_bot_that_reviews_pull_requests_is_not_started_on_builds():
    bot = "name: Code review\non: pull_request\npermissions: {pull-requests: write}\n"
    bot += "jobs: {agent: {steps: [{run: ./bot.sh}]}}"

    assert Outcome(f"on: push\n{TEST}", bot=bot).jobs == WHOLE_RUN


def test_a_summary_that_hides_failures_is_noted():
    outcome = with_jobs("done: {if: always(), needs: test, steps: [{run: echo ok}]}")

    assert "ci.yml:6: `done` is green even when a job that it needs fails" in outcome.notes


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
        gap: {steps: [{run: gh pr diff | xargs pytest}]}
    """)

    assert outcome.jobs["ci"]["checks"] == ["test", "Unit (*)", "e2e on *", "yes"]
    assert outcome.jobs["gap"] == {"only": "pull_request"}


def test_a_name_that_could_be_anything_is_tied_to_its_workflow():
    job = '{name: "${{ matrix.name }}", strategy: {matrix: {name: [a]}}, steps: [{run: make}]}'

    outcome = Outcome(f"on: push\njobs:\n  tests: {job}\n  gap: {{steps: [{{run: gh pr diff | xargs pytest}}]}}")

    assert outcome.jobs == {"ci": {"checks": "*", "workflow": "ci.yml", "paths": "**"}}


@pytest.mark.parametrize(
    "job",
    [
        "{if: needs.test.outputs.more == 'true', needs: test, steps: [{run: make}]}",
        "{continue-on-error: true, steps: [{run: make}]}",
        "{uses: acme/ci/.github/workflows/lint.yml@v1}",
    ],
)
def test_where_a_good_run_may_hold_a_check_that_is_no_success_the_run_is_the_job(job):
    assert with_jobs(f"more: {job}").jobs == WHOLE_RUN


def test_a_workflow_that_reads_the_plan_is_not_guessed_at():
    outcome = with_jobs("plan: {steps: [{uses: acme/mergebot/actions/plan@main}]}", on="push")

    assert outcome.jobs == {}
    assert outcome.gaps == {"test": 6, "plan": 6}
