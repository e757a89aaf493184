import pytest

from mergebot.diagnosis import omissions
from mergebot.diagnosis.ci import Ci, Setting
from mergebot.planning.facts import RunJob

PULL_REQUESTS = "github.event_name == 'pull_request'"
NOT_BUILDS = "!startsWith(github.ref, 'refs/heads/mergebot/')"
KNOWN = {"lint", "api"}

WORKFLOW = """
on: [push, pull_request]
jobs:
  plan:
    steps: [{{uses: acme/mergebot/actions/plan@main}}]
  changes:
    steps: [{{uses: dorny/paths-filter@v3}}]
  work:
    name: {name}
    needs: [plan, changes]
    if: "{job_if}"
    steps:
      - {{id: store, uses: actions/cache@v4}}
      - {{id: first, run: make test}}
      - {{{step}, if: "{step_if}"}}
  beside:
    if: "{job_if}"
    steps: [{{run: make bench}}]
  all:
    needs: work
    if: always()
    steps: [{{run: "true"}}]
"""


def producers(name="unit", job_if="", step="run: ./test.sh", step_if=""):
    text = WORKFLOW.format(name=name, job_if=job_if, step=step, step_if=step_if)
    return Ci({".github/workflows/ci.yml": text.encode()}, Setting("main", "main")).producers_in("ci.yml")


@pytest.mark.parametrize(
    ("condition", "missed"),
    [
        (PULL_REQUESTS, True),
        ("needs.changes.outputs.src == 'true'", True),
        ("steps.first.outputs.changed", True),
        ("env.FULL == 'true'", True),
        ("contains(github.event.pull_request.labels.*.name, 'e2e')", True),
        (f"({PULL_REQUESTS} || startsWith(github.ref, 'refs/heads/mergebot/')) && needs.changes.outputs.src", True),
        (f"{PULL_REQUESTS} && {NOT_BUILDS}", False),
        ("steps.store.outputs.cache-hit != 'true'", False),
        ("steps.first.outputs.cache-hit != 'true'", False),
        (f"steps.store.outputs.cache-hit != 'true' && {PULL_REQUESTS}", True),
        ("steps.store.outputs.cache-hit != 'true' && needs.changes.outputs.src", True),
        ("contains(fromJSON(needs.plan.outputs.jobs), 'lint')", False),
        ("contains(fromJSON(needs.plan.outputs.jobs), 'lnit')", True),
        ("needs.plan.outputs.any == 'true'", False),
        ("steps.first.outcome == 'failure'", False),
        ("runner.os == 'Windows'", False),
        ("github.event_name == 'schedule'", False),
    ],
)
def test_the_condition_says_whether_a_skipped_test_is_missed(condition, missed):
    made, job = producers(step_if=condition), RunJob("unit", "success", (("Run ./test.sh", "skipped"),))

    assert bool(list(omissions.skipped_steps(job, made, KNOWN))) == missed
    assert omissions.may_skip_steps("unit", made, KNOWN) == missed


@pytest.mark.parametrize(
    ("step", "missed"),
    [
        ("run: make", True),
        ("name: Upload, run: pytest tests/upload", True),
        ("name: Check, run: git diff --exit-code", True),
        ("name: Check, run: 'echo hello && ./check'", True),
        ("name: Lint, uses: golangci/golangci-lint-action@v6", True),
        ("name: Upload coverage, run: ./scripts/send-coverage", False),
        ("name: Say so, run: 'gh pr comment 1 --body \"tests; done\"'", False),
        ("name: Fetch, run: git fetch origin main", False),
        ("name: Commits, run: npx commitlint --from HEAD~1", False),
        ("name: Coverage, uses: codecov/codecov-action@v5", False),
    ],
)
def test_a_skipped_step_is_a_test_unless_it_is_plainly_a_chore(step, missed):
    made = producers(step=step, step_if=PULL_REQUESTS)
    name = step.partition(",")[0].removeprefix("name: ").replace("run: ", "Run ")

    assert bool(list(omissions.skipped_steps(RunJob("unit", "success", ((name, "skipped"),)), made, KNOWN))) == missed


def test_a_step_of_a_workflow_that_cannot_be_read_is_judged_by_its_name():
    steps = [(name, "skipped") for name in ("Unit tests", "Upload test results", "Post Run actions/cache@v4")]

    assert [skip.step for skip in omissions.skipped_steps(RunJob("ci / unit", "success", steps), [], KNOWN)] == [
        "Unit tests"
    ]


@pytest.mark.parametrize(
    ("condition", "missed"),
    [
        (PULL_REQUESTS, ["unit"]),
        ("needs.changes.outputs.src", ["unit"]),
        (NOT_BUILDS, []),
        ("contains(fromJSON(needs.plan.outputs.packages), 'api')", []),
    ],
)
def test_a_skipped_job_is_missed_only_behind_the_check_that_needs_it(condition, missed):
    behind = omissions.needed_by("all", producers(job_if=condition))

    assert [skip.job for skip in omissions.skipped_jobs(behind, {"plan", "changes", "all"}, KNOWN)] == missed
