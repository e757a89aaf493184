"""What `init` leaves off builds, or leaves conditional, the engine does not hold against a change."""

import pytest
import yaml

from mergebot.actions.expressions import BUILD, holds
from mergebot.actions.workflows import Scripts
from mergebot.diagnosis import omissions
from mergebot.diagnosis.ci import Ci, Setting
from mergebot.onboarding.proposal import Project, propose
from mergebot.planning.facts import RunJob
from mergebot.planning.model import Job

CI = ".github/workflows/ci.yml"
START = "on: pull_request\njobs:\n  test: {steps: [run: make test]}\n"
LABEL = "contains(github.event.pull_request.labels.*.name, 'full')"
CHANGES = """
  changes:
    outputs: {src: "${{ steps.filter.outputs.src }}"}
    steps:
      - uses: actions/checkout@v4
      - %s
  unit:
    needs: changes
    if: needs.changes.outputs.src == 'true'
    steps: [run: make unit]
"""


def init(text, files=None):
    proposal = propose(Project({CI: text}, Scripts.of((files or {}).get), "main", [], {}, {}, []))
    return proposal.patched.get(CI, text), [one.job for one in proposal.verdicts if one.is_gap]


def read(text):
    return Ci({CI: text.encode()}, Setting("main", "main"))


def missed_jobs(text, *ran):
    return [skip.job for skip in omissions.skipped_jobs(read(text).producers_in("ci.yml"), {"test", *ran}, ())]


@pytest.mark.parametrize("condition", ["github.event_name == 'pull_request'", LABEL])
def test_a_job_that_builds_skipped_anyway_is_marked_as_no_test(condition):
    job = f"  ship:\n    if: {condition}\n    steps: [run: npm run upload]\n"
    text, gaps = init(START + job, {"package.json": '{"scripts": {"upload": "npm publish"}}'})

    assert (missed_jobs(START + job), missed_jobs(text), gaps) == (["ship"], [], [])


@pytest.mark.parametrize(
    ("step", "missed"),
    [
        ("{id: filter, uses: dorny/paths-filter@v3, with: {filters: f.yml}}", []),
        ("{id: filter, run: 'git diff ${{ github.event.pull_request.base.sha }} | ./choose'}", []),
        ("{id: filter, run: ./choose}", ["unit"]),
    ],
)
def test_a_filter_that_is_told_the_builds_base_may_skip_a_job(step, missed):
    text = START + CHANGES % step

    assert missed_jobs(text, "changes") == ["unit"]
    assert missed_jobs(init(text)[0], "changes") == missed


def test_steps_that_share_a_name_are_told_apart_by_their_order():
    text, _ = init(f"""{START}
  unit:
    steps:
      - {{name: Run, run: gh pr comment, if: "github.event_name == 'pull_request'"}}
      - {{name: Run, run: make quick, if: "github.event_name == 'pull_request'"}}
      - {{name: Run, run: make full, if: "github.event_name == 'push'"}}
""")

    def skips(*ends):
        job = RunJob("unit", "success", tuple(("Run", end) for end in ends))
        return [skip.nth for skip in omissions.skipped_steps(job, read(text).producers_in("ci.yml"), ())]

    assert skips("skipped", "success", "skipped") == []
    assert skips("skipped", "skipped", "skipped") == [1]


def test_a_step_for_one_leg_is_not_missed_in_another_leg_of_the_same_name():
    text, _ = init(f"""{START}
  unit:
    name: unit ${{{{ matrix.os }}}}
    strategy: {{matrix: {{os: [linux], part: [a, b]}}}}
    steps: [{{run: make, if: "matrix.part == 'a' && github.event_name == 'pull_request'"}}]
""")
    ran, skipped = (RunJob("unit linux", "success", (("Run make", end),)) for end in ("success", "skipped"))

    (skip,) = omissions.skipped_steps(skipped, read(text).producers_in("ci.yml"), ())

    assert (skip.ran_in([ran, skipped]), skip.ran_in([ran, ran])) == (False, True)


@pytest.mark.parametrize(
    "condition",
    [LABEL, f"needs.ask.outputs.src || {LABEL}", "needs.ask.outputs.full == 'true'", "needs.ask.outputs.said"],
)
def test_a_test_that_a_label_can_start_runs_on_every_build(condition):
    text, gaps = init(f"""{START}
  ask:
    outputs: {{full: "${{{{ {LABEL} }}}}", said: "${{{{ steps.say.outputs.it }}}}"}}
    steps: [{{id: say, if: "{LABEL}", run: echo it=1 >> $GITHUB_OUTPUT}}]
  e2e:
    needs: ask
    if: {condition}
    steps: [run: cargo miri run]
""")

    assert (holds(yaml.safe_load(text)["jobs"]["e2e"]["if"], BUILD), gaps) == (True, [])


def test_a_job_that_may_deploy_or_test_is_named_until_someone_decides():
    text, gaps = init(START + "  staging:\n    environment: staging\n    steps: [run: ./go.sh]\n")

    assert gaps == ["staging"]
    assert "workflow: ci.yml" in propose(Project({CI: text}, Scripts(), "main", [], {}, {}, [])).config
    assert init(text) == (text, gaps)
    assert init(text.replace(" && 'may be a test'", ""))[1] == []


def test_a_makefile_that_reads_the_base_is_given_it():
    text, _ = init(START, {"Makefile": "test:\n\t./test $$(git diff origin/$(GITHUB_BASE_REF))\n"})

    assert "export GITHUB_BASE_REF=" in text


@pytest.mark.parametrize(("command", "missed"), [("./list ${{ github.base_ref }}", True), ("ls packages", False)])
def test_a_matrix_that_is_computed_from_the_event_may_not_lose_a_leg(command, missed):
    made = read(f"""{START}
  list:
    outputs: {{all: "${{{{ steps.it.outputs.all }}}}"}}
    steps: [{{id: it, run: "{command}"}}]
  unit:
    needs: list
    strategy: {{matrix: {{package: "${{{{ fromJSON(needs.list.outputs.all) }}}}"}}}}
    steps: [run: make unit]
""").producers_in("ci.yml")
    a, b = (RunJob(f"unit ({name})", "success", ()) for name in "ab")

    skips = list(omissions.skipped_jobs(made, {"test", "list", a.name}, ()))

    assert any(skip.ran_in([a, b]) for skip in skips) == missed
    assert not any(skip.ran_in([a]) for skip in skips)


@pytest.mark.parametrize(
    ("step", "awaited"), [("run: make e2e", True), ("uses: amannn/action-semantic-pull-request@v5", False)]
)
def test_a_required_test_is_awaited_although_builds_do_not_start_its_workflow(step, awaited):
    ci = read(f"on: pull_request\njobs:\n  new: {{steps: [{step}]}}\n")

    assert ci.makers(Job("new")) == {"ci.yml": awaited}
