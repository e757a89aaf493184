"""What is done next with proven changes, and what an attempt's outcome means."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from mergebot.planning import landing
from mergebot.planning.facts import Rules
from mergebot.planning.landing import Failed, Halt, Landed, Later, ProvenChange, Remove, Send
from mergebot.planning.lifecycles import BatchState, EffectState, IllegalMove, LandingState
from mergebot.planning.model import Build, Method, Outcome, Result
from mergebot.planning.reasons import Ejection, Landing, Reason, Withdrawal
from mergebot.planning.stacks import Links
from mergebot.store.tables import LandingRow, QueueRow

A, B = ProvenChange(1, Method.MERGE), ProvenChange(2, Method.MERGE)
SQUASH, REBASE = replace(A, method=Method.SQUASH), replace(A, method=Method.REBASE)
PLANNED, MERGING, UNPROVEN = ({"state": BatchState(name)} for name in ("planned", "merging", "unproven"))
LAGGING, OUT_OF_DATE = "Pull Request is not mergeable", "The branch is out of date"
FREE = {"is_paused", "is_frozen", "certificate"}


def attempt(refusal="", at=0, state=LandingState.FAILED, by_push=False, carrier=""):
    return SimpleNamespace(refusal=refusal, at=at, state=state, by_push=by_push, carrier=carrier)


def tried(*attempts):
    return replace(A, attempts=attempts)


class Facts:
    """All is well, but for what is given. A list gives one answer for each asking, and `found` is by number."""

    def __init__(self, batch, state=BatchState.NONE, rules=None, found=None, **answers):
        self.base, self.now, self.state, self.rules = "main", 100, state, rules or Rules(may_push=True)
        self.batch, self.found, self.asked = batch, found or {}, []
        self.answers = {"certificate": "proof", "may_push_batches": True} | answers

    def read_again(self, count):
        self.asked.append(f"read {count}")
        read = [replace(one, **{"base": "main"} | self.found.get(one.number, {})) for one in self.batch[:count]]
        return read + self.batch[count:]

    def __getattr__(self, name):
        self.asked.append(name)
        answer = self.answers.get(name)
        answer = answer[self.asked.count(name) - 1] if isinstance(answer, list) else answer
        return answer if callable(answer) else lambda *_: answer


def decide(facts):
    step = landing.next_step(facts.batch, facts)
    match landing.last_check(step, facts) if isinstance(step, Send) else step:
        case Send(by_push=by_push, clear_first=clear_first):
            return "clear and " * clear_first + ("push" if by_push else "merge")
        case Remove(number, reason):
            return number, reason.cause
        case other:
            return other


@pytest.mark.parametrize(
    ("batch", "given", "expected"),
    [
        ([A], {}, "push"),
        ([A, B], {}, "push"),
        ([SQUASH], {}, "merge"),
        ([REBASE], {}, "merge"),
        ([B, SQUASH], {}, "merge"),
        ([A], {"rules": Rules(may_push=False)}, "merge"),
        ([A, B], {"may_push_batches": False}, "merge"),
        ([replace(A, links=Links(native=True))], {}, "merge"),
        ([A], {"rules": Rules(may_push=True, requires_own_check=True)}, "push"),
        ([SQUASH], {"rules": Rules(requires_own_check=True)}, "clear and merge"),
        # Earlier attempts
        ([tried(attempt("declined", by_push=True))], {}, "merge"),
        ([tried(attempt("declined", by_push=True, carrier="batch"))], {}, "push"),
        ([tried(attempt(at=100, by_push=True))], {}, "push"),
        ([B, tried(attempt(LAGGING, at=100))], {}, Later(101)),
        ([tried(*[attempt(LAGGING, at=99)] * 4)], {}, Later(107)),
        ([tried(*[attempt(at=99)] * 5)], {}, Later(102)),
        ([tried(*[attempt(state=LandingState.OPEN)] * 2)], {}, "push"),
        ([B, tried(*[attempt(state=LandingState.OPEN)] * 3)], {}, (1, Ejection.MERGE_UNANSWERED)),
        # Pauses and freezes
        ([replace(A, hotfix=True)], {"is_paused": True}, Halt.WAIT),
        ([A], {"is_frozen": True}, Halt.WAIT),
        ([replace(A, hotfix=True)], {"is_frozen": True}, "push"),
        ([replace(A, hotfix=True), B], {"is_frozen": True}, Halt.WAIT),
        ([replace(A, hotfix=True)], {"is_frozen": True, "found": {1: {"hotfix": False}}}, Halt.REPLAN),
        # A batch on its way through the merge API
        ([A, B], PLANNED, "merge"),
        ([A, B], PLANNED | {"is_frozen": True}, Halt.DROP_BATCH),
        ([A, B], PLANNED | {"is_paused": True}, Halt.DROP_BATCH),
        ([A, B], MERGING | {"is_frozen": True}, "merge"),
        ([A, B], MERGING | {"is_paused": True}, Halt.WAIT),
        ([A, B], MERGING | {"found": {2: {"base": None, "queued": False}}}, "merge"),
        ([A, B], MERGING | {"certificate": None}, Halt.INTERRUPT_BATCH),
        ([A, replace(B, queued=False)], MERGING, Halt.INTERRUPT_BATCH),
        ([A], UNPROVEN, "push"),
        ([A], UNPROVEN | {"certificate": None}, Halt.WAIT),
        # What reading again shows
        ([A, B], {"found": {2: {"base": None, "queued": False}}}, Halt.REPLAN),
        ([A, B], {"found": {2: {"base": None}}}, Halt.WAIT),
        ([A, B], {"found": {2: {"method": Method.SQUASH}}}, Halt.REPLAN),
        ([A], {"found": {1: {"base": "parent"}}}, Halt.REPLAN),
        ([A], {"found": {1: {"at_the_gate": True}}}, "push"),
        ([A, B], {"found": {2: {"at_the_gate": True}}}, Halt.REPLAN),
        ([A, B], {"found": {2: {"links": Links(native=True)}}}, Halt.REPLAN),
        ([A, B], {"found": {2: {"links": Links(after=(1,))}}}, "push"),
        ([A, B], {"found": {1: {"links": Links(after=(2,))}}}, Halt.REPLAN),
        ([A], {"results_changed": True}, Halt.REPLAN),
        ([A], {"was_force_pushed": True}, Halt.REPLAN),
        ([A], {"certificate": None}, Halt.RETRY),
        ([A, B], MERGING | {"certificate": ["proof", None]}, Halt.RETRY),
        ([B, REBASE], {"rebases_differently": 1}, (1, Ejection.REBASE_DIFFERS)),
        # An empty commit
        ([A], {"changes_nothing": True}, "push"),
        ([SQUASH], {"changes_nothing": True}, (1, Ejection.CHANGES_NOTHING)),
        ([REBASE], {"changes_nothing": True}, (1, Ejection.CHANGES_NOTHING)),
        ([SQUASH], {"changes_nothing": True, "base_has_moved": True}, Halt.REPLAN),
        ([SQUASH], {"changes_nothing": True, "landed_late": True}, Halt.REPLAN),
        ([SQUASH], {"changes_nothing": True, "is_on_the_base": True}, (1, Withdrawal.ON_THE_BASE)),
        # The last check
        ([A], {"base_has_moved": True}, Halt.REPLAN),
        ([A], {"is_paused": [False, True]}, Halt.REPLAN),
        ([A], {"is_frozen": [False, True]}, Halt.REPLAN),
        ([A], {"landed_late": True, "is_on_the_base": True}, Halt.REPLAN),
        ([A, B], {"is_on_the_base": lambda number: number == 2}, (2, Withdrawal.ON_THE_BASE)),
    ],
)
def test_the_next_step(batch, given, expected):
    facts = Facts(batch, **given)

    assert decide(facts) == expected
    assert not isinstance(expected, Later) or set(facts.asked) <= FREE


def test_the_proof_follows_the_fresh_results_and_the_base_is_looked_at_last():
    facts = Facts([A])

    decide(facts)

    assert facts.asked == [
        *("is_frozen", "is_paused", "read 1", "results_changed", "was_force_pushed", "certificate"),
        *("base_has_moved", "is_frozen", "is_paused", "landed_late", "is_on_the_base"),
    ]


@pytest.mark.parametrize("given", [{"is_paused": True}, {"is_frozen": True}, UNPROVEN | {"certificate": None}])
def test_a_change_that_has_to_wait_costs_no_request(given):
    facts = Facts([A], **given)

    assert (decide(facts), set(facts.asked) - FREE) == (Halt.WAIT, set())


@pytest.mark.parametrize(
    ("state", "moved", "now", "expected"),
    [
        (EffectState.INTENDED, False, 10, Failed()),
        (EffectState.DONE, False, 10, Landed("detail")),
        (EffectState.REFUSED, False, 10, Failed("detail")),
        (EffectState.REFUSED, True, 10, Failed()),
        (EffectState.UNKNOWN, False, 14, Later(19)),
        (EffectState.UNKNOWN, False, 69, Later(70)),
        (EffectState.UNKNOWN, False, 70, None),
        (EffectState.UNKNOWN, False, 500, Failed()),
    ],
)
def test_what_an_effect_means(state, moved, now, expected):
    effect = SimpleNamespace(state=state, detail="detail", moved=moved, sent_at=10, watch_until=500)

    assert landing.outcome(effect, now, in_flight=60) == expected


@pytest.mark.parametrize(
    ("refusal", "earlier", "by_push", "final"),
    [
        ("", 9, False, False),
        ("Squashes are not allowed", 0, False, True),
        ("declined", 0, True, False),
        (LAGGING, 6, False, False),
        (LAGGING, 7, False, True),
        (OUT_OF_DATE, 3, False, False),
        (OUT_OF_DATE, 4, False, True),
    ],
)
def test_which_refusal_is_final(refusal, earlier, by_push, final):
    attempts = [attempt("declined", by_push=True), *[attempt(refusal)] * earlier]

    assert landing.is_final(refusal, attempts, by_push=by_push) is final


@pytest.mark.parametrize(
    ("inner", "fetched", "as_tested", "state"),
    [
        (False, True, True, LandingState.LANDED),
        (False, True, False, LandingState.FAILED),
        (True, True, True, LandingState.PASSED_OVER),
        (True, True, False, LandingState.PASSED_OVER),
        (True, False, False, LandingState.FAILED),
    ],
)
def test_what_a_merge_leaves(inner, fetched, as_tested, state):
    assert landing.after_a_merge(inner=inner, fetched=fetched, as_tested=as_tested) is state


@pytest.mark.parametrize(
    ("lacks", "outcomes", "run_once", "expected"),
    [
        ({}, [], (), Landing.BATCH_UNTESTABLE),
        ({"unit": "d"}, [], (), {"unit": "d"}),
        ({"unit": "d", "lint": "e"}, [Outcome.PENDING], (), {"lint": "e"}),
        ({"unit": "d"}, [Outcome.FAILED], (), {"unit": "d"}),
        ({"unit": "d"}, [Outcome.FAILED], ("unit",), Landing.BATCH_FAILED),
        ({"unit": "d"}, [Outcome.FAILED] * 2, (), Landing.BATCH_FAILED),
        ({"unit": "other"}, [Outcome.FAILED] * 2, (), {"unit": "other"}),
        ({"unit": "d"}, [Outcome.UNPROVEN], (), Landing.BATCH_FAILED),
        ({"unit": "d"}, [Outcome.INTERRUPTED], (), {"unit": "d"}),
        ({"unit": "d"}, [Outcome.INTERRUPTED] * 9, (), Landing.BATCH_FAILED),
    ],
)
def test_what_an_unproven_tip_needs(lacks, outcomes, run_once, expected):
    builds = [Build(1, (), {"unit": "d"}, {"unit": Result(outcome)}) for outcome in outcomes]

    wanted = landing.for_the_tip(lacks, builds, 1, run_once, since="a", tip="b")

    assert (wanted.cause if isinstance(wanted, Reason) else wanted) == expected


def test_a_job_of_a_retired_build_is_wanted_again():
    retired = Build(1, (), {"unit": "d"}, {}, open=False)

    assert landing.for_the_tip({"unit": "d"}, [retired], 1, (), since="a", tip="b") == {"unit": "d"}


def test_a_batch_of_two_goes_through_each_of_its_states():
    queue, states = QueueRow(), []

    for move in ({"left": [1, 2]}, {"left": [2]}, {"last_proven": "a"}, {"left": []}, {"last_proven": ""}):
        queue.move_batch(**move)
        states.append(queue.batch_state)

    assert states == ["planned", "planned", "merging", "unproven", "none"]


def test_a_failed_landing_stays_failed_and_no_batch_begins_half_merged():
    with pytest.raises(IllegalMove):
        LandingRow(state=LandingState.FAILED).become(LandingState.LANDED)
    with pytest.raises(IllegalMove):
        QueueRow().move_batch(left=[1], last_proven="a")
