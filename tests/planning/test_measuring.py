"""What a build's checks show of CI. Times are seconds since the build was pushed."""

import itertools

import pytest

from mergebot.planning.ci.experience import first_starts, heeded_plan, runners_taken
from mergebot.planning.ci.verdicts import Report
from mergebot.planning.facts import Check, CommitChecks, WorkflowRun
from mergebot.planning.model import Job

API, WEB, SUMMARY = Job("api"), Job("web"), Job("summary")
_ids = itertools.count(1)


def check(name, start=0, end=600, *, suite=1, conclusion="success"):
    return Check(next(_ids), name, conclusion, at=end, app_id=7, suite_id=suite, seconds=end - start)


def status(name, at=600):
    return Check(next(_ids), name, "success", at=at)


def run(workflow, suite=1, conclusion="success"):
    return WorkflowRun(next(_ids), workflow, "push", suite, conclusion)


def report(*checks, runs=()):
    return Report(CommitChecks(checks, tuple(runs)))


def shards(count, **how):
    return [check(f"shard {index}", **how) for index in range(count)]


def test_a_job_with_a_check_of_its_own_takes_one_runner_however_brief():
    assert runners_taken([API, WEB], report(check("api"), check("web", end=5))) == {"api": 1, "web": 1}


def test_a_summary_takes_the_real_jobs_beneath_it_and_not_the_brief_or_skipped():
    others = check("read the plan", end=5), check("windows", conclusion="skipped"), check("summary", 600, 603)
    assert runners_taken([SUMMARY], report(*shards(12), *others)) == {"summary": 12}


def test_unnamed_checks_belong_to_the_jobs_of_their_run_or_else_to_all():
    checks = check("api"), *shards(3), check("web", suite=2), check("outside", suite=3)
    assert runners_taken([API, WEB], report(*checks)) == {"api": 4.5, "web": 1.5}


def test_jobs_that_share_a_check_share_its_runner():
    jobs = [Job("types api", checks=("Types",)), Job("types web", checks=("Types",))]
    assert runners_taken(jobs, report(check("Types"))) == {"types api": 0.5, "types web": 0.5}


def test_a_workflow_takes_the_checks_of_its_own_run():
    jobs, runs = [Job("md5", workflow="md5.yml"), WEB], [run("md5.yml"), run("web.yml", suite=2)]
    assert runners_taken(jobs, report(*shards(4), check("web", suite=2), runs=runs)) == {"md5": 4, "web": 1}


def test_the_wait_for_a_runner_is_no_part_of_a_job():
    checks = check("read the plan", end=5), check("api", 10, 600), check("web", 600, 660)
    assert first_starts([API, WEB], report(*checks), pushed_at=0) == {"api": 10, "web": 600}


def test_a_summary_starts_with_the_first_real_job_beneath_it():
    checks = check("unit", 100, 400), check("browser", 200, 900), check("summary", 900, 903)
    assert first_starts([SUMMARY], report(*checks), pushed_at=0) == {"summary": 100}


def test_a_job_starts_with_its_build_if_it_does_not_say_or_claims_to_be_earlier():
    assert first_starts([API, WEB], report(status("api"), check("web", -500)), pushed_at=20) == {"api": 20, "web": 20}


@pytest.mark.parametrize(
    ("others", "heeded"),
    [
        ([], True),
        ([check("web", conclusion="skipped")], True),
        ([check("web")], False),
        ([check("web", conclusion=None)], False),
        ([check("lint", conclusion=None)], None),  # `web` may be still to come
    ],
)
def test_a_plan_is_heeded_if_what_it_left_out_never_ran(others, heeded):
    assert heeded_plan([API], [WEB], report(check("api"), *others)) is heeded


def test_a_plan_that_left_out_no_check_shows_nothing():
    api, web = Job("types api", checks=("Types",)), Job("types web", checks=("Types",))
    assert heeded_plan([api], [], report(check("Types"))) is None
    assert heeded_plan([api], [web], report(check("Types"))) is None
