from dataclasses import replace

from mergebot.planning.admission import outcomes_on
from mergebot.planning.ci.verdicts import Report
from mergebot.planning.facts import Check, CommitChecks, WorkflowRun
from mergebot.planning.model import Job

ACTIONS = 15368
UNIT = Job("unit")


def check(id, conclusion, name="unit", suite=1, app=ACTIONS, at=0):
    return Check(id, name, conclusion, at=at, app_id=app, suite_id=suite)


def run(suite, conclusion, workflow="ci.yml", **more):
    return WorkflowRun(suite, workflow, "push", suite, conclusion, **more)


def outcome(job, checks, runs=()):
    result = Report(CommitChecks(tuple(checks), tuple(runs))).result(job)
    return result.outcome if result else "absent"


def test_every_workflow_with_a_job_of_that_name_must_pass():
    runs = [run(1, "success"), run(2, None, "other.yml")]

    assert outcome(UNIT, [check(1, "success")], runs) == "pending"
    assert outcome(UNIT, [check(1, "success"), check(2, None, suite=2)], runs) == "pending"
    assert outcome(UNIT, [check(2, "success"), check(1, "failure", suite=2)], runs) == "failed"
    assert outcome(UNIT, [check(1, "success"), check(2, None, "lint", suite=2)], runs) == "passed"


def test_the_newest_attempt_counts_whatever_the_order_of_the_list():
    assert outcome(UNIT, [check(2, "success"), check(1, "cancelled")]) == "passed"
    newer_run = [run(2, "success"), run(1, "failure")]
    assert outcome(UNIT, [check(2, "success", suite=2), check(1, "failure")], newer_run) == "passed"


def test_jobs_of_actions_that_share_a_name_must_all_pass():
    def legs(*conclusions):
        return [replace(check(id, one), of_actions=True) for id, one in enumerate(conclusions)]

    assert outcome(UNIT, legs("failure", "success"), [run(1, "failure")]) == "failed"
    assert outcome(UNIT, legs(None, "success"), [run(1, None)]) == "pending"
    assert outcome(UNIT, legs("failure", "success")) == "failed"
    assert outcome(UNIT, legs("failure", "success"), [run(1, "failure", attempt=2, started_at=9)]) == "failed"
    assert outcome(UNIT, legs("failure", "success"), [run(1, "success", attempt=2, started_at=9)]) == "passed"


def test_workflows_whose_paths_end_alike_do_not_replace_each_other():
    runs = [
        run(1, "failure", "codeql", folder="dynamic/scanning"),
        run(2, "success", "codeql", folder="dynamic/quality"),
    ]

    assert outcome(UNIT, [check(1, "failure"), check(2, "success", suite=2)], runs) == "failed"


def test_a_run_of_the_builds_commit_on_another_branch_does_not_replace_the_builds():
    runs = (run(1, "failure", branch="mergebot/main/1"), run(2, "success", branch="copy"))
    report = Report.of_build(CommitChecks((check(1, "failure"), check(2, "success", suite=2)), runs))

    assert report.result(UNIT).outcome == "failed"


def test_a_result_left_over_from_before_a_rerun_is_pending():
    assert outcome(UNIT, [check(1, "success", at=5)], [run(1, None, attempt=2, started_at=9)]) == "pending"


def test_a_summary_that_fails_because_its_run_was_cancelled_is_no_failure():
    assert outcome(UNIT, [check(1, "failure")], [run(1, "cancelled")]) == "interrupted"


def test_a_status_and_a_check_of_one_name_must_both_pass():
    assert outcome(UNIT, [check(1, "success"), Check(2, "UNIT", "failure")]) == "failed"


def test_a_check_pinned_to_an_app_ignores_all_others():
    assert outcome(Job("unit", app_id=7), [check(1, "success"), Check(2, "unit", "success")]) == "absent"


def test_a_skip_passes_only_for_a_job_that_says_so():
    assert outcome(UNIT, [check(1, "neutral")]) == "unproven"
    assert outcome(Job("unit", accept_skipped=True), [check(1, "skipped")]) == "passed"


def test_a_pattern_needs_at_least_one_check_and_waits_for_its_run_to_finish():
    matrix, shard = Job("api", checks=("api [*]",)), check(1, "success", "api [3.12]")

    assert outcome(matrix, [check(1, "success", "api 3")], [run(1, "success")]) == "absent"
    assert outcome(matrix, [shard], [run(1, None)]) == "pending"
    assert outcome(matrix, [shard], [run(1, "success")]) == "passed"


def test_a_job_may_be_a_whole_workflow_or_checks_of_one():
    runs = [run(1, "failure", "md5.yml"), run(2, "success", "sha1.yml")]
    checks = [check(1, "failure"), check(2, "success", suite=2)]

    assert outcome(Job("md5", workflow="md5.yml"), checks, runs) == "failed"
    assert outcome(Job("sha1", workflow="sha1.yml"), checks, runs) == "passed"
    assert outcome(Job("sha1", checks=("unit",), workflow="sha1.yml"), checks, runs) == "passed"


def on_the_head(checks, runs, jobs=None):
    jobs = jobs or [Job("unit", accept_skipped=True)]
    return outcomes_on(jobs, Report.of_head(CommitChecks(tuple(checks), tuple(runs))))["unit"]


def test_an_old_run_that_is_run_again_outranks_a_newer_one():
    runs = [run(1, "success", attempt=2, started_at=9), run(2, "cancelled", started_at=1)]

    assert outcome(UNIT, [check(3, "success"), check(2, "cancelled", suite=2)], runs) == "passed"


def test_on_a_head_a_cancelled_run_gives_way_to_a_later_one_of_another_event():
    later, passed = WorkflowRun(2, "ci.yml", "pull_request", 2, "success"), check(2, "success", suite=2)

    assert on_the_head([check(1, "cancelled"), passed], [run(1, "cancelled"), later]) == "passed"
    assert on_the_head([check(1, "failure"), passed], [run(1, "failure"), later]) == "failed"


def test_on_a_head_a_skip_is_green_unless_a_failure_in_its_run_came_first():
    skip, runs = check(1, "skipped", at=5), [run(1, "failure"), run(2, "failure", "other.yml")]

    assert on_the_head([skip, check(2, "failure", "lint", at=4)], runs) == "failed"
    assert on_the_head([skip, check(2, "failure", "lint", at=6)], runs) == "passed"
    assert on_the_head([skip, check(2, "failure", "lint", suite=2, at=4)], runs) == "passed"


def test_a_check_required_of_two_apps_must_pass_for_both():
    jobs = [Job("unit", app_id=7), Job("unit", app_id=ACTIONS)]

    assert on_the_head([check(1, "success")], [], jobs) == "pending"


def test_a_failure_that_cancels_the_rest_of_its_matrix_counts_at_once():
    checks = [check(1, "failure", at=4), check(2, "cancelled", "lint", at=5)]

    assert outcome(UNIT, checks, [run(1, None)]) == "failed"


def test_a_status_counts_for_a_pinned_check_only_if_that_app_posted_it():
    assert outcome(Job("unit", app_id=7), [Check(1, "unit", "success", posted_by=7)]) == "passed"
    assert outcome(Job("unit", app_id=7), [Check(1, "unit", "success", posted_by=8)]) == "absent"
