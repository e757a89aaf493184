"""Which of a pull request's own CI counts."""

from dataclasses import dataclass, field, replace

import pytest

from mergebot.planning.ci import own_runs
from mergebot.planning.ci.own_runs import Awaited, Passed, Refusal, judge, wait_for
from mergebot.planning.ci.verdicts import Report, Timeouts
from mergebot.planning.facts import Check, CommitChecks, WorkflowRun
from mergebot.planning.model import DAY, Job
from mergebot.planning.reasons import Wait

UNIT = Job("unit", reuse_pull_request=True)
RUN = WorkflowRun(1, "ci.yml", "pull_request", 1, "success", started_at=900, at=990, branch="topic")
GREEN = Check(1, "unit", "success", "url", at=980, app_id=1, suite_id=1, of_actions=True)
RUNNING = {"checks": [replace(GREEN, conclusion=None)], "runs": [replace(RUN, conclusion=None)]}
LINT = Check(2, "lint", "success", at=980)
PASSED = Passed("url", 980, "tip")


@dataclass
class Facts:
    checks: list = field(default_factory=lambda: [GREEN])
    runs: list = field(default_factory=lambda: [RUN])
    trees: tuple = ("digest",)
    now: float = 1000
    unread: tuple = ()
    vetoes: tuple = ()
    edited: bool = False
    testing: bool = True
    differing: tuple = ()
    skipping: tuple = ()
    moved: bool = False
    timeouts = Timeouts()

    def __post_init__(self):
        reported = CommitChecks(tuple(self.checks), tuple(self.runs))
        self.head = Report.of_head(reported)
        self.own = {event: Report.of_own_runs(reported, "topic", [event]) for event in own_runs.EVENTS}

    def is_edited(self, run):
        return self.edited

    def will_report(self, job, run):
        return self.testing

    def may_differ(self, job, run):
        return job.name in self.differing and not job.promised

    def skipped_a_test(self, job, run):
        return job.name in self.skipping

    def rules_out(self, digest, run):
        return self.moved

    def guess(self, run):
        return [own_runs.Tested({digest}, "tip") for digest in self.trees]

    def tested(self, run):
        assert not self.moved, "a request that could not help"
        return self.guess(run)


def pushed(conclusion):
    """The branch's push has started the same workflow."""
    run, check = replace(RUN, id=2, suite_id=2, event="push"), replace(GREEN, id=2, suite_id=2)
    return {
        "runs": [RUN, replace(run, conclusion=conclusion)],
        "checks": [GREEN, replace(check, conclusion=conclusion)],
    }


CASES = {
    "green on these inputs": ({}, PASSED),
    "red": ({"checks": [replace(GREEN, conclusion="failure")]}, Refusal.NOT_GREEN),
    "skipped": ({"checks": [replace(GREEN, conclusion="skipped")]}, Refusal.NOT_GREEN),
    "a fork's run of the same commit": ({"runs": [replace(RUN, from_fork=True)]}, Refusal.NOT_GREEN),
    "a run on the base": ({"runs": [replace(RUN, event="pull_request_target")]}, Refusal.NOT_GREEN),
    "another branch's run": ({"runs": [replace(RUN, branch="other")]}, Refusal.NOT_GREEN),
    "a run that is not listed": ({"runs": []}, Refusal.NOT_GREEN),
    "its push is still running": (pushed(None), PASSED),
    "its push has failed": (pushed("failure"), Refusal.NOT_GREEN),
    "an edited workflow": ({"edited": True}, Refusal.EDITED),
    "written to test less": ({"differing": ["unit"]}, Refusal.TESTED_LESS),
    "a skipped test": ({"skipping": ["unit"]}, Refusal.TESTED_LESS),
    "other inputs": ({"trees": ["other"]}, Refusal.OTHER_INPUTS),
    "perhaps other inputs": ({"trees": ["digest", "other"]}, Refusal.OTHER_INPUTS),
    "no telling": ({"trees": []}, Refusal.OTHER_INPUTS),
    "the base has moved since": ({"moved": True}, Refusal.OTHER_INPUTS),
    "a day old": ({"now": 980 + DAY}, Refusal.EXPIRED),
    "a veto that passed": ({"checks": [GREEN, LINT], "vetoes": [Job("lint")]}, PASSED),
    "a veto that was neutral": (
        {"checks": [GREEN, replace(LINT, conclusion="neutral")], "vetoes": [Job("lint")]},
        Refusal.VETO,
    ),
    "a veto that skipped a test": (
        {"checks": [GREEN, replace(GREEN, id=2, name="lint")], "vetoes": [Job("lint")], "skipping": ["lint"]},
        Refusal.VETO,
    ),
    "some other check is red": ({"checks": [GREEN, replace(LINT, conclusion="failure")]}, PASSED),
    "and no job reads the change": (
        {"checks": [GREEN, replace(LINT, conclusion="failure")], "unread": ["digest"]},
        Refusal.VETO,
    ),
    "or that check is running": ({"checks": [GREEN, replace(LINT, conclusion=None)], "unread": ["digest"]}, Awaited()),
    "running": (RUNNING, Awaited()),
    "running on other inputs": (RUNNING | {"trees": ["other"]}, Refusal.OTHER_INPUTS),
    "running for hours": (RUNNING | {"now": 900 + 7200}, Refusal.NOT_GREEN),
    "idle, with no test to come": (RUNNING | {"testing": False, "now": 990 + 600}, Refusal.NOT_GREEN),
}


@pytest.mark.parametrize("name", CASES)
def test_what_counts(name):
    facts, answer = CASES[name]

    assert judge(replace(UNIT, accept_skipped=True), "digest", Facts(**facts)) == answer


@pytest.mark.parametrize(("promised", "answer"), [(False, Refusal.VETO), (True, PASSED)])
def test_a_veto_that_may_test_less_is_trusted_only_on_a_promise(promised, answer):
    facts = Facts(checks=[GREEN, replace(GREEN, id=2, name="lint")], vetoes=[Job("lint")], differing=["lint"])

    assert judge(replace(UNIT, promised=promised), "digest", facts) == answer


def test_a_whole_run_is_as_old_as_its_oldest_job():
    facts = Facts(runs=[replace(RUN, attempt=2, started_at=DAY, at=DAY + 970)], now=DAY + 990)

    assert judge(Job("ci", workflow="ci.yml"), "digest", facts) is Refusal.EXPIRED


@pytest.mark.parametrize(
    ("reason", "how", "cause", "is_built"),
    [
        (None, {}, None, False),
        (None, {"awaited": True}, Wait.OWN_RUN_PENDING, True),
        (None, {"awaited": True, "is_queued": True}, None, False),
        (Wait.CHECKS_PENDING(checks=["a"]), {}, Wait.CHECKS_PENDING, True),
        (Wait.CHECKS_PENDING(checks=["a"]), {"gated": True}, Wait.CHECKS_PENDING, False),
        (Wait.CHECKS_FAILED(checks=["a"]), {}, Wait.CHECKS_FAILED, False),
    ],
)
def test_who_waits(reason, how, cause, is_built):
    found = wait_for(reason, **{"awaited": False, "is_queued": False, "gated": False} | how)

    assert (found and found.cause, "spare runners" in str(found)) == (cause, is_built)
