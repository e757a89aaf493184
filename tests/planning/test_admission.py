"""Why a labelled pull request is queued, waits or leaves."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from mergebot.planning import gate
from mergebot.planning.admission import Entry, Flakiness, RestoreLabel, Retarget, Terms, decide
from mergebot.planning.authorisation import Label
from mergebot.planning.certificate import Clearance, GateWaiver
from mergebot.planning.facts import IssueEvent, PullRequest, Review, Reviews, Rules
from mergebot.planning.lifecycles import EntryState, VerificationState
from mergebot.planning.model import Conflict, Method, Outcome
from mergebot.planning.reasons import CAUSES, Ejection, Wait, Withdrawal
from mergebot.planning.stacks import Footing, Links, Originals, Other

PULL = PullRequest(2, "", "h", "", "main", True, False, None, False, False, frozenset({"queue"}), "al", branch="child")
PARENT = replace(PULL, number=1, head="p", branch="parent")
LANDED = replace(PARENT, open=False, merged=True)
LABEL = Label(IssueEvent(7, "labeled", "al", 0, "queue"))
ENTRY = Entry("h", "queue", 7)
CHILD = replace(ENTRY, links=Links(parent=1, branch="parent"))
BOTS = replace(ENTRY, by_bot=True)
TERMS = Terms(Rules(), frozenset(Method))
WAIVER = GateWaiver(by="ada", reason="urgent", comment=1)


class Facts(SimpleNamespace):
    """Those of a sound pull request, but for what is given. It notes which were read."""

    def __init__(self, others=(), verifications=(), under_way=(), **given):
        usual = {
            "pull": PULL,
            "label": LABEL,
            "terms": TERMS,
            "base": "main",
            "trunk": "main",
            "now": 0,
            "method_labels": {},
            "checks": {},
            "reviews": Reviews(),
            "code_owners": (),
            "flaky_jobs": {},
            "max_flake_rate": 0.05,
            "footing": Footing("main"),
            "repository_url": "https://github.com/acme/shop",
            "labelled_by": "al",
            "approver": "ada",
            "unverifiable": (),
            "originals": Originals(),
            **dict.fromkeys(("fetched", "author_may_write", "parent_fetched", "fork_is_there"), True),
            **dict.fromkeys(("landed_before", "labelled_by_a_listed_bot", "retargeted", "solo", "rewritten"), False),
            **dict.fromkeys(("git_failure", "retarget_refusal", "conflict", "control_plane", "waiver")),
        }
        super().__init__(read=set(), **usual | given, ties=self, gate=self)
        self.other = {other.pull.number: other for other in others}.get
        self.verifications, self.under_way = lambda: verifications, lambda: under_way
        self.is_fetched = lambda parent: self.parent_fetched
        self.was_rewritten_since_the_label = lambda parent: self.rewritten
        self.is_still_there = lambda fork, parent: self.fork_is_there
        self.fork_from, self.originals_of = lambda head: head, lambda landed: self.originals
        self.awaited_by = lambda number: given.get("awaited", {}).get(number, ())

    def __getattribute__(self, name):
        super().__getattribute__("read").add(name)
        return super().__getattribute__(name)


def pull(**fields):
    return {"pull": replace(PULL, **fields)}


def terms(**fields):
    return {"terms": replace(TERMS, **fields)}


def child(parent, state=EntryState.QUEUED, gated=False, base="parent", **fields):
    return {"entry": CHILD, "others": [Other(parent, state, gated)], **pull(base=base, **fields)}


def depends_on(other, state=None):
    return {"others": [Other(other, state)], **pull(body="Depends-On: #1")}


def decision(entry=ENTRY, **given):
    return decide(entry, Facts(**given))


def cause(**given):
    reason = decision(**given).reason
    return reason and reason.cause


UNSHOWN, LONG_UNCONFIRMED = pull(labels=frozenset()), {"entry": replace(ENTRY, cause=Wait.UNCONFIRMED), "now": 601}
SQUASH, REBASE = ({"method_labels": {method: "how"}} for method in (Method.SQUASH, Method.REBASE))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, None),
        ({"landed_before": True}, Withdrawal.LANDED_BEFORE),
        (UNSHOWN, Wait.UNCONFIRMED),
        (UNSHOWN | LONG_UNCONFIRMED, Withdrawal.LABEL_IS_GONE),
        (UNSHOWN | LONG_UNCONFIRMED | {"label": replace(LABEL, removed_by_bot=True)}, Wait.UNCONFIRMED),
        (LONG_UNCONFIRMED, None),
        (pull(head="newer"), Wait.UNCONFIRMED),
        ({"label": None}, Wait.UNCONFIRMED),
        ({"entry": replace(ENTRY, label_event=8)}, Wait.UNCONFIRMED),
        ({"labelled_by_a_listed_bot": True}, Wait.UNCONFIRMED),
        ({"labelled_by_a_listed_bot": True, "entry": BOTS}, None),
        ({"method_labels": {Method.SQUASH: "a", Method.REBASE: "b"}}, Wait.TWO_METHODS),
        (REBASE | pull(commits=101), Wait.TOO_LONG_TO_REBASE),
        (REBASE | pull(commits=100), None),
        (terms(allowed={Method.REBASE}) | pull(commits=101), Wait.TOO_LONG_TO_REBASE),
        (SQUASH | terms(configured=Method.REBASE) | pull(commits=101), None),
        (SQUASH | terms(allowed={Method.MERGE}), Wait.METHOD_REFUSED),
        (terms(configured=Method.SQUASH, allowed={Method.MERGE}), Wait.CONFIGURED_METHOD_REFUSED),
        (SQUASH | terms(configured=Method.MERGE, allowed={Method.SQUASH}), None),
        (terms(allowed=set()), Wait.NO_METHOD),
        ({"git_failure": "bad object"}, Wait.GIT_FAILS),
        ({"fetched": False}, Wait.UNFETCHABLE),
        (terms(config_error="line 1"), Wait.BROKEN_CONFIG),
        (terms(alarm="A wrong tree landed."), Wait.ALARM),
        (terms(blocking_branch="mergebot"), Wait.BRANCH_IN_THE_WAY),
        (terms(rules=Rules(closed_because="It is locked.")), Wait.BASE_IS_CLOSED),
        (terms(has_jobs=False), Wait.NO_JOBS),
        ({"conflict": Conflict(("a",))}, None),  # the scheduler ejects it, unless what lands first settles it
        ({"conflict": Conflict(("a",)), "entry": BOTS}, Wait.NEEDS_A_REBASE),
        ({"control_plane": ["ci.yml"], "entry": BOTS}, Wait.BOT_AT_THE_GATE),
        ({"flaky_jobs": {"unit": Flakiness(2, 4)}, "entry": BOTS}, Wait.BOT_TOO_FLAKY),
        ({"flaky_jobs": {"unit": Flakiness(2, 4)}}, None),
        (terms(rules=Rules(approvals=1)) | {"entry": BOTS}, Wait.TOO_FEW_APPROVALS),
        (pull(draft=True), Wait.DRAFT),
        ({"checks": {"unit": Outcome.PASSED}}, None),
        ({"checks": {"unit": Outcome.PENDING}}, Wait.CHECKS_PENDING),
        ({"checks": {"unit": Outcome.PENDING, "lint": Outcome.INTERRUPTED}}, Wait.CHECKS_FAILED),
        ({"reviews": Reviews(unresolved_threads=1)}, None),
        ({"reviews": Reviews(unresolved_threads=1)} | terms(rules=Rules(resolved_threads=True)), Wait.UNRESOLVED),
        # Stacks
        (child(PARENT), None),
        (child(PARENT, EntryState.WAITING), Wait.DEPENDENCY_WAITS),
        (child(PARENT, None), Wait.DEPENDENCY_UNQUEUED),
        (child(PARENT, gated=True), Wait.PARENT_IS_GATED),
        (child(PARENT) | {"others": []}, Wait.PARENT_UNFETCHABLE),
        (child(PARENT) | {"parent_fetched": False}, Wait.PARENT_UNFETCHABLE),
        (child(PARENT) | {"rewritten": True}, Ejection.PARENT_REWRITTEN_SINCE),
        (child(PARENT) | {"fork_is_there": False}, Ejection.HOLDS_DROPPED_COMMITS),
        (child(replace(PARENT, open=False)), Ejection.PARENT_CLOSED),
        (child(replace(LANDED, base="other")), Ejection.PARENT_MERGED_ELSEWHERE),
        (child(LANDED), Wait.NOT_RETARGETED),
        (child(LANDED, stack_base="main"), Wait.STILL_STACKED),
        (child(LANDED) | {"retarget_refusal": "no"}, Ejection.RETARGET_REFUSED),
        (child(LANDED) | {"retargeted": True}, None),
        (child(LANDED, base="main") | {"originals": Originals(("p",))}, None),
        (child(LANDED, base="main") | {"originals": Originals(("p",), (1, "p"))}, Ejection.HOLDS_ORIGINALS),
        ({"footing": Footing("trunk", PARENT)}, Ejection.BECAME_A_STACK),
        # `Depends-On:`
        (depends_on(PARENT, EntryState.QUEUED), None),
        (depends_on(LANDED), None),
        (depends_on(replace(PARENT, open=False)), Wait.DEPENDENCY_CLOSED),
        (depends_on(PARENT) | {"awaited": {1: [2]}}, Wait.CYCLE),
        (pull(body="Depends-On: #9"), Wait.DEPENDS_ON_NOTHING),
        (pull(body="Depends-On: the other one"), Wait.DEPENDS_ON_PROSE),
        ({"entry": replace(ENTRY, links=Links(after=(1,)))}, None),
        ({"entry": replace(ENTRY, links=Links(after=(1,))), "author_may_write": False}, Ejection.DEPENDENCY_REMOVED),
    ],
)
def test_the_cause(given, expected):
    assert cause(**given) is expected


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({}, None),
        ({"objectors": "bo", "approvers": "ada"}, Wait.CHANGES_REQUESTED),
        ({"decision": "REVIEW_REQUIRED", "approvers": "ada", "approvals": 1}, Wait.REVIEW_REQUIRED),
        ({"decision": "CHANGES_REQUESTED", "approvers": "ada"}, Wait.CHANGES_REQUESTED),
        ({"decision": "APPROVED", "approvers": "ada", "approvals": 2}, Wait.TOO_FEW_APPROVALS),
        ({"owners": "@ada @bo", "approvers": "Bo"}, None),
        ({"owners": "@ada, @bo", "approvers": "bo"}, Wait.REVIEW_REQUIRED),
        ({"owners": "@acme/core"}, Wait.REVIEW_REQUIRED),
        ({"owners": "@acme/core", "approvers": "bo"}, None),
        ({"owners": "@acme/core", "approvers": "bo", "may_skip_reviews": True}, Wait.REVIEW_REQUIRED),
        ({"last_push_approval": True}, Wait.REVIEW_REQUIRED),
        ({"last_push_approval": True, "approvers": "bo"}, None),
        ({"last_push_approval": True, "approvers": "bo", "may_skip_reviews": True}, Wait.REVIEW_REQUIRED),
        ({"author": "Copilot", "approvals": 1, "approvers": "ada"}, Wait.TOO_FEW_APPROVALS),
        ({"author": "Copilot", "approvals": 1, "approvers": "ada bo"}, None),
        ({"author": "Copilot", "approvals": 1, "approvers": "ada", "decision": "APPROVED"}, None),
    ],
)
def test_a_change_waits_unless_its_reviews_are_known_to_suffice(facts, expected):
    def given(decision=None, approvers="", objectors="", owners="", author="al", **rules):
        return {
            "reviews": Reviews(frozenset(approvers.split()), frozenset(objectors.split()), decision),
            "code_owners": [set(one.split()) for one in owners.split(",") if one],
            **terms(rules=Rules(requires_review=True, code_owners=bool(owners), **rules)),
            **pull(author=author),
        }

    assert cause(**given(**facts)) is expected


def test_all_that_an_author_can_mend_is_told_at_once():
    given = pull(draft=True) | terms(rules=Rules(approvals=2)) | {"checks": {"unit": Outcome.FAILED}}

    assert decision(**given).reason.text == (
        "It is a draft. It needs 2 more approving reviews from someone with write access. "
        "Required checks did not pass on the pull request: `unit`."
    )


def test_a_costly_fact_is_read_only_if_the_answer_depends_on_it():
    blocked, sound = Facts(**terms(has_jobs=False)), Facts()
    decide(ENTRY, blocked), decide(ENTRY, sound)

    assert blocked.read.isdisjoint({"checks", "reviews"})
    assert {"checks", "reviews"} <= sound.read
    assert sound.read.isdisjoint({"code_owners", "approver", "waiver", "author_may_write", "flaky_jobs"})


def test_what_the_bot_can_mend_is_an_intent():
    taken_off = UNSHOWN | {"label": replace(LABEL, removed_by_bot=True, last_event=9)}

    assert decision(**taken_off).intents == [RestoreLabel(9)]
    assert decision(**UNSHOWN).intents == []
    assert decision(**child(LANDED)).intents == [Retarget()]


def test_a_member_of_one_of_githubs_own_stacks_waits_where_another_would_be_ejected():
    assert decision(**child(PARENT, stack_base="main"), fork_is_there=False).reason.waits
    assert not decision(**child(PARENT), fork_is_there=False).reason.waits


@pytest.mark.parametrize(
    ("flakes", "runs", "limit", "shown"),
    [(1, 2, 0.05, None), (2, 4, 0.05, "10%"), (2, 39, 0.05, "5.1%"), (2, 40, 0.05, None), (1, 999, 0, "0.1%")],
)
def test_few_runs_count_as_twenty(flakes, runs, limit, shown):
    reason = decision(BOTS, flaky_jobs={"unit": Flakiness(flakes, runs)}, max_flake_rate=limit).reason

    assert f"`unit`: {shown}" in reason.text if shown else not reason


def step(state=None, name="deploy", **more):
    return gate.Verification(name, [name], state, "It differs.", **more)


OPEN, FAILED, VERIFIED = VerificationState.OPEN, VerificationState.FAILED, VerificationState.VERIFIED


@pytest.mark.parametrize(
    ("given", "words", "intents"),
    [
        ({}, None, []),
        ({"approver": ""}, "works alone", []),
        ({"approver": "", "solo": True}, None, []),
        ({"approver": "", "solo": True, "labelled_by": "ada", **pull(from_fork=True)}, "comes from a fork", []),
        ({"verifications": [step(VERIFIED)]}, None, []),
        ({"verifications": [step()], "approver": ""}, "under way for `deploy`", [gate.Verify("deploy")]),
        ({"verifications": [step()], "approver": "", **pull(from_fork=True)}, "nothing is built", []),
        ({"verifications": [step(FAILED)]}, "Push a fix.\n\nA maintainer can waive", []),
        ({"verifications": [step(impossible=Wait.GATE_NO_VERIFIER(path="v.yml"))]}, "has no `v.yml`", []),
        ({"verifications": [step(FAILED)], "waiver": WAIVER}, None, []),
        ({"verifications": [step(FAILED)], "entry": replace(ENTRY, clearance=Clearance(waiver=WAIVER))}, None, []),
        ({"verifications": [step(FAILED)], "waiver": WAIVER, "approver": ""}, "needs an approval", []),
        (
            {"verifications": [step(OPEN)], "under_way": ["deploy"], "waiver": WAIVER},
            None,
            [gate.StopVerifying("deploy", "It is waived.")],
        ),
        (
            {"verifications": [step(), *(step(OPEN, f"{n}") for n in range(10))]},
            "under way",
            [gate.Verify(f"{n}") for n in range(10)],
        ),
    ],
)
def test_the_gate(given, words, intents):
    decided = decision(control_plane=["ci.yml"], **given)

    assert words in decided.reason.text if words else decided.reason is None
    assert [one for one in decided.intents if not isinstance(one, gate.Explain)] == intents
    told = [one.reason for one in decided.intents if isinstance(one, gate.Explain)]
    assert told == ([decided.reason] if words and "under way" not in words else [])


@pytest.mark.parametrize(
    ("author", "reviews", "approver"),
    [
        ("al", ["ada APPROVED h"], "ada"),
        ("al", ["ada APPROVED older", "al APPROVED h", "reader APPROVED h"], ""),
        ("al", ["ada APPROVED h", "ada DISMISSED h"], ""),
        ("al", ["ada APPROVED h", "ada COMMENTED h"], "ada"),
        ("Copilot", ["ada APPROVED h", "reader APPROVED h"], ""),
        ("Copilot", ["ada APPROVED h", "bo APPROVED h"], "bo"),
    ],
)
def test_whose_approval_counts_at_the_gate(author, reviews, approver):
    given = [Review(serial, *review.split()) for serial, review in enumerate(reviews)]

    assert gate.approver(replace(PULL, author=author), given, lambda login: login != "reader") == approver


def test_no_two_causes_share_a_name_or_their_words():
    kinds = {type(cause) for cause in CAUSES.values()}

    assert len(CAUSES) == sum(len(kind.__members__) for kind in kinds)
