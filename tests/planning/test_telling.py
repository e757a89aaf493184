"""What an author is told, and which orders they are offered."""

import re

import pytest

from mergebot.planning import gate, status, tries
from mergebot.planning.certificate import Certificate, Member, Proof
from mergebot.planning.lifecycles import EntryState
from mergebot.planning.model import Method
from mergebot.planning.next_steps import STEPS, next_step
from mergebot.planning.orders import RETRYABLE, Kind, offered
from mergebot.planning.reasons import CAUSES, Ejection, Wait, Withdrawal

HEAD = "a" * 40
ADDITIONS = {Ejection.CONFLICTS_WITH, Ejection.NOT_BUILT_AGAIN, Ejection.FAILS_WITH, Ejection.TESTED_WITH}


@pytest.mark.parametrize(
    ("cause", "covered", "maintainer", "retry"),
    [
        (Ejection.JOB_FAILED, True, False, True),
        (Withdrawal.DEQUEUED, True, False, True),
        (Ejection.JOB_FAILED, False, True, False),
        (Ejection.NOT_RETRIED, True, False, False),
        (Ejection.NOT_RETRIED, True, True, True),
        (Ejection.NEW_HEAD, True, True, False),
        (Ejection.CONFLICTS, True, True, False),
        (Withdrawal.CLOSED, True, True, False),
        (Withdrawal.MERGED_BY_HAND, True, True, False),
        (Withdrawal.UNLABELLED, True, True, False),
    ],
)
def test_a_retry_is_offered_only_where_it_can_work(cause, covered, maintainer, retry):
    state = EntryState.EJECTED if isinstance(cause, Ejection) else EntryState.WITHDRAWN

    assert offered(state, cause, covered=covered, paused=False, maintainer=maintainer) == (Kind.RETRY,) * retry


def test_every_ejection_has_a_next_step_and_none_suggests_a_retry_that_is_refused():
    assert set(Ejection) - ADDITIONS <= STEPS.keys()
    assert {cause for cause, step in STEPS.items() if "/mergebot retry" in step} <= RETRYABLE


def test_an_author_who_did_not_add_the_label_is_told_whom_to_ask():
    step = next_step(Ejection.NEW_HEAD, label="ship", labelled_by="max", author="stranger", lapsed=False)

    assert step == "To queue it as it is now, add the label `ship` again, or ask `max` to."


def test_first_lines_have_no_jargon_and_no_whole_hash():
    proof = Proof(job="unit", digest=f"sha256:{'d' * 64}", run="https://ci.example/1", commit=HEAD, at=0)
    members = [Member(pull_request=n, head=HEAD, authorised_by="ada", commit=str(n) * 40) for n in (1, 2)]
    landing = {"repository": 1, "base": "main", "pull_request": 2, "head": HEAD, "authorised_by": "ada", "at": 0}
    commits = {"parent": HEAD, "tree": HEAD, "commit": "2" * 40}
    certificate = Certificate(**landing, **commits, method=Method.MERGE, jobs=[proof], members=members)
    shown = [
        status.waiting(HEAD, Wait.DRAFT().text, follows=False).text,
        status.queued(HEAD, "main", "ada", None, 0).text,
        status.cleared(HEAD).text,
        status.landed(certificate, 1).text.partition("<details>")[0],
        status.config_notice("main", HEAD, "wrong").text,
        tries.report(HEAD, "main", HEAD, []),
        tries.stopped(HEAD, tries.FORK_NEEDS_APPROVAL),
        gate.comment(HEAD, "ship", gate.Explain(Wait.DRAFT(), ()), []),
        *(cause.value for cause in CAUSES.values()),
    ]

    assert [text for text in shown if re.search("control plane|digest|[0-9a-f]{40}", text)] == []
