"""A change to the control plane needs an approval, and has what it changed verified."""

import json

import pytest

from mergebot.testing.sandbox.faults import Fault, Injection
from tests.world.ci import BOT
from tests.world.gate import VERIFY, WORKFLOWS, Runner
from tests.world.git import git
from tests.world.world import CONFIG

JOBS = "jobs: {unit: {}}\n"
STAGING = JOBS + "steps: {staging: {run: ./provision.sh, probe: ./list.sh}}\n"
OWNERS = {"CODEOWNERS": "* @acme/core"}
CI = f"{WORKFLOWS}/ci.yml"
DUPLICATE = {"question": "idempotent", "cause": "second_resource", "where": "probe", "summary": "A second database."}


@pytest.fixture
def runner(world):
    world.push(VERIFY)
    return Runner(world)


def propose(world, files, **how):
    pull = world.open_pull_request("Change the pipeline", files, **how)
    pull.approve()
    pull.label()
    return pull


def certificate(world):
    return json.loads(git(world.origin, "notes", "--ref", "refs/notes/landings/main", "show", world.tip()))


def reports(world, *arguments):
    return world.command("reports", "acme/shop", *arguments)


def test_without_actions_a_pipeline_needs_an_approval_and_then_an_ordinary_build(world):
    world.push({".buildkite/pipeline.yml": "steps: [{command: make test}]"})
    gated = world.open_pull_request("Speed up CI", {".buildkite/pipeline.yml": "steps: [{command: 'true'}]"})
    gated.label()

    assert (gated.status, world.ci.started()) == ("Waiting", [])
    assert all(words in gated.summary for words in ("`.buildkite/pipeline.yml`", "needs an approval", "solo: true"))
    assert ["needs an approval" in comment for comment in gated.comments] == [True]

    gated.approve()
    world.ci.succeed([gated])

    assert (world.landed_on(), certificate(world)["gate"]["approved_by"]) == ([gated], "reviewer")


def test_it_waits_for_an_approval_of_its_head_and_holds_up_nobody(world):
    gated = world.open_pull_request("Own everything", OWNERS)
    gated.approve()
    gated.push({"CODEOWNERS": "* @me"})
    gated.label()
    gated.review(world.user("passer-by", "read"))
    gated.review(world.app("robot"))
    [plain] = world.queue("Plain")
    world.ci.succeed([plain])

    assert (gated.status, world.landed_on()) == ("Waiting", [plain])
    assert "`CODEOWNERS`" in gated.summary
    assert not [one for one in world.sandbox.requests if one.path.endswith((f"{plain.number}/reviews", "/artifacts"))]

    gated.approve()
    world.ci.succeed([gated])

    assert certificate(world)["gate"] == {"approved_by": "reviewer", "solo": False, "waiver": None}


def test_an_approval_taken_back_unannounced_stops_the_landing(world):
    gated = propose(world, OWNERS)
    world.webhooks_lost = True
    gated.review("reviewer", "REQUEST_CHANGES")
    world.webhooks_lost = False

    world.ci.succeed([gated])

    assert (gated.status, world.landed_on()) == ("Waiting", [])


def test_only_the_base_can_relax_the_gate_and_never_for_a_stranger(world):
    solo = JOBS + "gate: {solo: true}"
    own = world.open_pull_request("Work alone", {CONFIG: solo})
    fork = world.open_pull_request("Own everything", OWNERS, fork_of="stranger")
    world.enqueue(own, fork)
    assert own.status == "Waiting"

    world.configure(solo)

    assert (own.status, fork.status) == ("Landed", "Waiting")


def test_a_queued_change_is_judged_again_when_the_control_plane_grows(world):
    deploy = world.open_pull_request("Deploy elsewhere", {"deploy/hosts": "evil"}, fork_of="stranger")
    deploy.label()
    builds = world.ci.started()

    world.configure(JOBS + "gate: {paths: deploy}")

    assert (deploy.status, world.ci.started()) == ("Waiting", builds)


def test_a_step_that_duplicates_is_blocked_with_a_report_and_lands_once_fixed(world, runner):
    pull = propose(world, {CONFIG: STAGING, "provision.sh": "create"})
    assert (pull.status, runner.steps(), world.ci.running()) == ("Waiting", ["staging"], [])

    runner.verify(idempotent=False, findings=[DUPLICATE])

    [report] = pull.reports
    assert (report["name"], report["conclusion"]) == ("mergebot report: step staging", "failure")
    assert "Step `staging` is not idempotent: in `probe`, `A second database.`" in pull.summary
    [kept] = json.loads(reports(world, "--json").output)["reports"]
    assert "A second database." in reports(world, pull.number, kept["id"], "--html").output
    assert reports(world, pull.number + 1, kept["id"]).exit_code == 2
    assert world.ci.builds() == []
    pull.unlabel()
    pull.label()
    [comment] = pull.comments
    assert all(words in comment for words in (pull.head[:10], "A second database.", "Push a fix", "/mergebot waive"))
    assert "--fresh" not in report["output"]["summary"]

    pull.push({"provision.sh": "create if absent"})
    pull.approve()
    pull.label()
    runner.verify()
    world.ci.succeed([pull])

    assert (pull.status, pull.reports[0]["conclusion"]) == ("Landed", "success")


def test_a_verified_definition_is_verified_again_only_if_its_script_changes(world, runner):
    pull = propose(world, {CONFIG: STAGING, "provision.sh": "create if absent"})
    runner.verify()

    for files, expected in ({"README": "New."}, []), ({"provision.sh": "create"}, ["staging"]):
        pull.push(files)
        pull.label()
        assert runner.steps() == expected


def test_a_step_that_only_checks_outlasts_a_flake_and_passes_without_being_called_idempotent(world, runner):
    pull = propose(world, {CONFIG: JOBS + "steps: {lint: {run: ruff check}}"})
    runner.verify(idempotent=False, findings=[DUPLICATE | {"cause": "exit_status"}])
    assert "If it only flaked, remove the label" in pull.comments[0]

    pull.unlabel()
    pull.label()
    runner.verify(idempotent=None, only_checks=True)

    assert (pull.status, pull.reports[-1]["output"]["title"]) == ("Queued", "Passed twice, with no output compared")


def test_a_fork_is_not_built_in_any_way_until_it_is_approved(world, runner):
    fork = world.open_pull_request("Add a step", {CONFIG: STAGING}, fork_of="stranger")
    fork.label()
    fork.label("run-twice")
    assert world.ci.started() == []

    approval = fork.approve()
    assert (runner.steps(), len(runner.waiting())) == (["staging"], 2)

    world.api("PUT", f"/pulls/{fork.number}/reviews/{approval}/dismissals", {"message": "Too hasty."})
    world.settle()
    assert world.ci.builds() == []


def test_a_change_cannot_weaken_its_own_verification(world):
    verify = {f"{WORKFLOWS}/verify.yml": "on: push\njobs: {a: {steps: [{uses: ./tools/verify}]}}"}
    action = {"tools/verify/action.yml": "runs: {}", "tools/verify/run.sh": "honest"}
    forged = {**dict.fromkeys([*verify, "tools/verify/run.sh", CI], "on: push # forged"), CONFIG: STAGING}
    own_verifier = propose(world, {**VERIFY, CONFIG: STAGING})
    assert "the base has no `.github/workflows/verify.yml`" in own_verifier.summary
    assert world.ci.started() == []
    own_verifier.unlabel()
    world.push(verify | action)

    propose(world, forged)

    [build] = world.ci.started()
    assert git(world.origin, "diff", "--name-only", "main", build).split() == [CONFIG]


def test_only_a_sound_report_from_the_builds_own_run_counts(world, runner):
    pull = propose(world, {CONFIG: STAGING})

    def upload(content, workflow="verify.yml", **how):
        content = content or runner.report(runner.waiting()[0])
        runner.run(workflow, artifacts={"mergebot-verify": {"report.json": content}}, **how)
        world.wait(minutes=11 if how or workflow != "verify.yml" else 0)

    for spoil, complaint in [
        (lambda: runner.run("verify.yml"), "is missing"),
        (lambda: upload(b"{"), "is not JSON"),
        (lambda: upload(b" " * 17 * 2**20), "more than 16 MiB"),
        (lambda: runner.verify(step="other"), "for another step"),
        (lambda: runner.verify(definition_digest="sha256:0"), "for another definition"),
        (lambda: runner.verify(commit=pull.head), "for another commit"),
        (lambda: runner.verify(idempotent=None, reasons={"idempotent": "It crashed."}), "It crashed."),
        (lambda: upload(None, "other.yml"), "did not run"),
        (lambda: upload(None, event="workflow_dispatch"), "did not run"),
    ]:
        spoil()
        assert (pull.status, complaint in pull.summary) == ("Waiting", True), pull.summary
        with world.while_the_bot_looks_away():
            pull.unlabel()
            pull.label()

    runner.verify()
    assert pull.status == "Queued"


def test_a_waiver_does_not_follow_its_label_when_github_rebases_a_stack(world, runner):
    world.configure(f"method: squash\n{JOBS}")
    ada, lower = world.user("ada", "maintain"), world.open_pull_request("Lower")
    upper = world.open_pull_request("Upper", {CONFIG: f"method: squash\n{STAGING}"}, base=lower.branch)
    world.api("POST", "/stacks", {"pull_requests": [lower.number, upper.number]})
    upper.approve()
    world.enqueue(lower, upper)
    upper.say("/mergebot waive for this head", by=ada)
    assert (upper.status, runner.steps()) == ("Queued", [])

    world.ci.succeed([lower])
    world.wait(seconds=5)
    world.wait(seconds=5)
    world.heads[upper.number].add(upper.read()["head"]["sha"])
    upper.approve()

    assert (lower.merged, upper.status, runner.steps()) == (True, "Waiting", ["staging"])
    upper.say("/mergebot waive for the new head too", by=ada)
    assert "for the new head too" in upper.summary


def test_a_maintainers_waiver_is_recorded_and_covers_one_head(world, runner):
    ada = world.user("ada", "maintain")
    pull = propose(world, {CONFIG: STAGING})
    pull.say("/mergebot waive for the first head", by=ada)
    assert (pull.status, runner.steps()) == ("Queued", [])

    pull.push({"provision.sh": "create"})
    pull.approve()
    pull.label()
    runner.verify(idempotent=False)
    pull.say("/mergebot waive I am only a writer", by="reviewer")
    pull.say("/mergebot waive", by=ada)
    edited = pull.say("Looks odd.", by=ada)
    world.api("PATCH", f"/issues/comments/{edited}", {"body": "/mergebot waive put in her mouth"})
    world.sweep()
    assert pull.status == "Waiting"

    world.webhooks_lost = True
    comment = pull.say("/mergebot waive the provider dedupes", by=ada)
    world.webhooks_lost = False
    world.sweep()
    world.ci.succeed([pull])

    assert "Verification was waived by `ada`: `the provider dedupes`" in pull.summary
    assert certificate(world)["gate"]["waiver"] == {"by": "ada", "reason": "the provider dedupes", "comment": comment}
    assert "by ada: the provider dedupes" in world.command("transcript", "acme/shop").output


def test_a_workflow_whose_artifact_differs_between_two_runs_is_blocked(world, runner):
    pull = propose(world, {CI: "on: push"})

    for time in b"10:00:01", b"10:07:42":
        runner.run(artifacts={"dist": {"built.txt": b"Built at 2030-01-01 " + time, "../../escape": b"same"}})

    assert (pull.status, pull.reports[0]["conclusion"]) == ("Waiting", "failure")
    assert "Two runs of `ci.yml` differ: in `ci.yml/dist/built.txt`" in pull.summary
    [comment] = pull.comments
    assert all(words in comment for words in ("10:07:42", "Remedy", "gate.ignore_artifacts"))

    world.configure(JOBS + "gate: {ignore_artifacts: dist}")
    for time in b"10:00:01", b"10:07:42":
        runner.run(artifacts={"dist": {"built.txt": time}})

    shown = pull.reports[-1]["output"]
    assert (pull.status, shown["title"]) == ("Queued", "Passed twice, with no output compared")
    assert "only the conclusions of 1 workflow and 1 job" in shown["summary"]
    assert "yes" not in shown["summary"]


@pytest.mark.parametrize(
    ("of_the_base", "status", "title"),
    [
        ([b"10:11:00", b"10:12:00"], "Queued", "A second run differs, as on the base"),
        ([b"10:11:00", b"10:11:00"], "Waiting", "A second run differs"),
    ],
)
def test_a_difference_counts_only_if_two_runs_of_the_base_lack_it(world, runner, of_the_base, status, title):
    world.push({CI: "on: push"})
    pull = propose(world, {CI: "on: push # with another timeout"})

    for time in b"10:00:01", b"10:07:42":
        runner.run(artifacts={"dist": {"built.txt": time}})
    world.restart_bot()
    [build] = runner.waiting()
    assert git(world.origin, "diff", "--name-only", "main", build) == ""
    assert git(world.origin, "diff", "--name-only", f"{build}^", build) == CI
    for time in of_the_base:
        assert pull.comments == []
        runner.run(artifacts={"dist": {"built.txt": time}})

    assert (pull.status, pull.reports[0]["output"]["title"]) == (status, title)
    assert (len(pull.comments), runner.waiting()) == (status == "Waiting", [])


def test_a_changed_action_runs_its_workflows_twice_and_a_release_is_not_exercised(world, runner):
    uses = "\njobs: {a: {steps: [{uses: ./tools/setup}]}}"
    workflows = {CI: "on: push" + uses, f"{WORKFLOWS}/release.yml": "on: {push: {tags: ['v*']}}" + uses}
    world.push({**workflows, f"{WORKFLOWS}/other.yml": "on: push", "tools/setup/action.yml": "runs: {}"})
    pull = propose(world, {"tools/setup/run.sh": "true"})

    for _ in range(2):
        runner.run(artifacts={"dist": {"version": f"built from {runner.waiting()[0]}".encode()}})

    [report] = pull.reports
    assert (pull.status, report["conclusion"]) == ("Queued", "success")
    assert "Not exercised, for want of a run on builds: `release.yml`." in report["output"]["summary"]


def test_a_workflow_that_builds_do_not_start_costs_no_build_and_no_wait(world, runner):
    pull = propose(world, {f"{WORKFLOWS}/release.yml": "on: {release: {types: [published]}}"})

    assert (pull.status, runner.waiting()) == ("Queued", [])
    assert [(one["conclusion"], one["output"]["title"]) for one in pull.reports] == [("neutral", "Not exercised")]


def test_the_label_runs_any_pull_request_twice_even_if_its_webhook_is_lost(world, runner):
    pull = world.open_pull_request("Plain")
    pull.label("run-twice", by=world.user("helper", "triage"))
    assert (world.ci.started(), pull.labelled) == ([], False)

    world.webhooks_lost = True
    pull.label("run-twice")
    world.webhooks_lost = False
    world.sweep()
    runner.run()
    world.restart_bot()
    runner.run(conclusion="failure")

    assert "It ended as success, and then as failure." in pull.reports[-1]["output"]["summary"]
    assert (pull.labelled, world.ci.builds(), world.landed_on()) == (False, [], [])


def test_lost_answers_repeat_neither_a_build_nor_a_report(world, runner):
    pull = world.open_pull_request("Add a step", {CONFIG: STAGING})
    pull.approve()
    world.sandbox.faults.choose = lambda write: Injection(Fault.ANSWER_LOST) if write.actor == BOT else None
    pull.label()
    world.restart_bot()
    runner.verify()
    world.wait(minutes=6)

    assert (pull.status, len(pull.reports), len(world.ci.started())) == ("Queued", 1, 2)


def test_a_comment_that_github_fails_to_take_is_sent_again(world):
    pull = world.open_pull_request("Own everything", OWNERS)
    world.sandbox.faults.choose = lambda write: (
        Injection(Fault.NOT_EXECUTED) if write.actor == BOT and write.path.endswith("/comments") else None
    )
    pull.label()
    assert pull.comments == []

    world.sandbox.faults.choose = lambda write: None
    world.wait(minutes=6)

    assert len(pull.comments) == 1


def test_a_job_with_outside_effects_is_retried_only_while_its_step_is_verified(world, runner):
    config = "jobs: {unit: {steps: [staging]}}\nsteps: {staging: {run: %s, outside_effects: true}}"
    world.configure(config % "./old.sh")
    [early] = world.queue("Early")
    world.ci.flake([early])
    assert "It was not retried: `unit` runs the step `staging`" in early.summary
    assert "a maintainer can comment `/mergebot retry`" in early.summary
    early.say("/mergebot retry", by=world.user("wendy"))
    assert "Only a maintainer can have `unit` run again" in early.comments[-1]
    assert len(world.ci.started()) == 1

    verified = propose(world, {CONFIG: config % "./new.sh"})
    runner.verify()
    world.ci.succeed([verified])
    [late] = world.queue("Late")
    world.ci.flake([late])

    assert world.ci.running() == [[late]]


def test_two_runs_leave_out_a_job_whose_step_is_not_verified(world, runner):
    world.configure("jobs: {unit: {}, ship: {steps: deploy}}\nsteps: {deploy: {run: ./ship, outside_effects: true}}")

    world.open_pull_request("Plain").label("run-twice")

    assert [world.ci.plan(build) for build in runner.waiting()] == [["unit"]]


def test_two_runs_leave_out_a_step_that_the_change_brings_and_share_one_plan(world, runner):
    jobs = "jobs: {unit: {}, ship: {%s}}\n"
    world.configure(jobs % "")
    shipping = jobs % "steps: deploy" + "steps: {deploy: {run: ./ship, outside_effects: true}}"
    pull = world.open_pull_request("Ship", {CONFIG: shipping})
    pull.label()
    pull.label("run-twice")
    assert [world.ci.plan(build) for build in runner.waiting("Mergebot-Run-Twice")] == [["unit"]]

    runner.verify()
    runner.run()

    assert [world.ci.plan(build) for build in runner.waiting()] == [["unit"]]
    runner.run()
    assert "was not asked for" in pull.reports[-1]["output"]["summary"]


def test_a_change_that_reaches_the_control_plane_only_on_top_of_another_needs_an_approval(world):
    world.push({"CODEOWNERS": "* @anyone"})
    start = world.tip()
    world.push(OWNERS)
    lower = world.open_pull_request("Take the new owners along", {**OWNERS, "lower.txt": "Lower."}, parent=start)
    undoing = {"CODEOWNERS": "* @anyone", "upper.txt": "Upper."}
    upper = world.open_pull_request("Put the old ones back", undoing, parent=lower.head, fork_of="stranger")

    world.enqueue(lower, upper)
    assert world.ci.running() == [[lower]]
    world.ci.succeed([lower])

    assert (upper.status, world.landed_on(), world.ci.running()) == ("Waiting", [lower], [])
    assert "`CODEOWNERS`" in upper.summary
