import pytest

from mergebot.planning.ci import vetoes
from mergebot.planning.ci.verdicts import Report, Timeouts, judge_build
from mergebot.planning.ci.vetoes import expectation
from mergebot.planning.facts import Check, CommitChecks, RequiredCheck, WorkflowRun
from mergebot.planning.model import Job

API, WEB = Job("api"), Job("web")
LATE = Timeouts().start + 100


def actions(*jobs, run="failure"):
    """One after the other. Each is `name=conclusion`."""
    pairs = [job.split("=") for job in jobs]
    checks = [
        Check(at, name, end or None, at=10 + 2 * at, app_id=1, suite_id=1, seconds=1, of_actions=True)
        for at, (name, end) in enumerate(pairs)
    ]
    return Report(CommitChecks(tuple(checks), (WorkflowRun(1, "ci.yml", "push", 1, run),)))


def statuses(*jobs):
    pairs = [job.split("=") for job in jobs]
    return Report(CommitChecks(tuple(Check(at, name, end or None, at=10) for at, (name, end) in enumerate(pairs))))


def judge(report, planned=(API,), *, now=20, to_come=None, behind=None, on_builds=None, waivable=(), **others):
    jobs = vetoes.Jobs(planned, **others)
    veto = vetoes.judge_required(
        vetoes.required_jobs([RequiredCheck("all")], jobs, report),
        jobs,
        report,
        Timeouts(),
        to_come=lambda job: to_come,
        behind=lambda check: behind,
        on_builds=on_builds or {},
        started_at=0,
        now=now,
    )
    judged = vetoes.with_veto(judge_build(planned, report, Timeouts(), started_at=0, now=now), veto, set(waivable))
    return " ".join(result.outcome + "!" * result.vetoed for result in judged.results.values())


@pytest.mark.parametrize(
    ("report", "given", "expected"),
    [
        (statuses("api=success", "all=success"), {}, "passed"),
        (statuses("api=success", "all=failure"), {}, "failed!"),
        (statuses("api=success", "all=failure"), {"left_out": [Job("all")]}, "failed!"),
        (statuses("api=success", "all=failure"), {"on_builds": {"all": False}}, "failed!"),
        (statuses("api=success", "all=failure"), {"on_pull_request": [Job("any", ("a*",))]}, "passed"),
        (actions("api=success", "all=failure"), {"on_pull_request": [Job("ci", workflow="ci.yml")]}, "passed"),
        (statuses("api=success", "all="), {}, "pending!"),
        (statuses("api=success", "all="), {"now": 9000}, "unproven!"),
        (actions("api=success", "all=cancelled", run="cancelled"), {}, "interrupted!"),
        (actions("all=skipped", "api=success", run="success"), {}, "passed"),
        (actions("api=success", "new=failure", "all=skipped"), {}, "failed!"),
        (statuses("api=success", "all=success", "new=failure"), {}, "passed"),
        (statuses("api=success", "all=success", "new=failure"), {"unread": True}, "failed!"),
        (actions("api=success", "all=success", run=None), {"unread": True}, "pending!"),
        # It has not shown yet.
        (statuses("api=success"), {}, "pending!"),
        (statuses("api=success"), {"now": LATE}, "passed"),
        (statuses("api=success"), {"on_builds": {"all": False}}, "passed"),
        (statuses("api=success"), {"on_builds": {"all": True}}, "pending!"),
        (statuses("api=success"), {"on_builds": {"all": True}, "now": LATE}, "unproven!"),
        (statuses("api=success"), {"left_out": [Job("all")]}, "passed"),
        (actions("api=success", run=None), {"to_come": True, "on_builds": {"all": False}}, "pending!"),
        (actions("api=success", run=None), {"to_come": False}, "passed"),
        # It is red beside a job that failed.
        (actions("api=success", "web=failure", "all=failure"), {"planned": [API, WEB]}, "passed failed"),
        (
            actions("api=success", "web=failure", "all=failure"),
            {"planned": [API, WEB], "behind": set()},
            "interrupted! failed",
        ),
        (
            actions("api=success", "web=failure", "new=failure", "all=failure"),
            {"planned": [API, WEB]},
            "interrupted! failed",
        ),
        (actions("api=failure", "all=failure"), {"waivable": ["api"]}, "failed"),
        (actions("api=failure", "new=failure", "all=failure"), {"waivable": ["api"]}, "failed!"),
        (actions("api=failure", "new=", run=None), {"waivable": ["api"], "to_come": True}, "pending!"),
    ],
)
def test_a_required_check_has_a_veto(report, given, expected):
    assert judge(report, **given) == expected


@pytest.mark.parametrize(
    ("head", "others", "wanted", "quiet"),
    [
        (["ci/test-api=success", "ci/test-db=failure", "lint=success"], {}, ["ci/test-api", "ci/test-db"], False),
        (["ci/test-api=success", "ci/test-db="], {}, ["ci/test-api", "ci/test-db"], True),
        (["lint=success"], {}, [], True),
        (
            ["ci/test-api=success", "ci/test-pr=success"],
            {"on_pull_request": [Job("ci/test-pr")]},
            ["ci/test-api"],
            False,
        ),
        (
            ["ci/test-web=success", "ci/test-webhooks=success"],
            {"left_out": [Job("w", ("ci/test-*",), package="web")]},
            ["ci/test-webhooks"],
            False,
        ),
    ],
)
def test_a_head_shows_which_checks_a_pattern_has_to_wait_for(head, others, wanted, quiet):
    job = Job("a", ("ci/test-*",), package="api")

    found = expectation(job, vetoes.Jobs([job], **others), statuses("ci/test-api=success"), [statuses(*head)])

    assert (list(found.job.checks[1:]), found.not_before > 10) == (wanted, quiet)
