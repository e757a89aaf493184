"""Which head a label covers."""

from dataclasses import replace

import pytest

from mergebot.planning import lifecycles
from mergebot.planning.authorisation import (
    Label,
    Labelling,
    Sighting,
    authorise,
    authorise_bot,
    authorise_through_pushes,
    is_a_new_request,
    pushes_over,
)
from mergebot.planning.facts import IssueEvent, PullRequest, Push
from mergebot.planning.lifecycles import ENTRY, EntryState
from mergebot.planning.reasons import Ejection, Wait

PULL = PullRequest(1, "", "new", "", "main", True, False, None, False, False, frozenset({"queue"}), "al")
FORK = replace(PULL, from_fork=True)
LABEL = Label(IssueEvent(7, "labeled", "al", 100, "queue"))


def told(head="new", base="main", actor="al", at=100):
    return [Labelling(actor, head, base, at)]


def since(*kinds):
    return replace(LABEL, since=frozenset(kinds))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, None),
        ({"by_writer": False}, Ejection.NO_WRITE_ACCESS),
        ({"by_writer": False, "label": Label(replace(LABEL.event, actor="ghost"))}, Ejection.LABELLER_DELETED),
        ({"label": since("closed")}, Ejection.CLOSED_SINCE),
        ({"label": since("base_ref_changed")}, Ejection.NEW_BASE),
        ({"label": since("head_ref_force_pushed")}, Ejection.NEW_HEAD),
        ({"admitted": ("old", "main")}, Ejection.NEW_HEAD),
        ({"admitted": ("new", "next")}, Ejection.NEW_BASE),
        ({"pull": FORK, "admitted": ("new", "main")}, None),
        ({"pull": FORK, "labellings": told()}, None),
        ({"labellings": told("old")}, Ejection.NEW_HEAD),
        ({"labellings": told(base="next")}, Ejection.NEW_BASE),
        ({"labellings": told("old"), "now": 105}, Wait.UNCONFIRMED),
        ({"labellings": told("old"), "now": 105, "admitted": ("new", "main")}, Ejection.ANOTHER_COMMIT),
        # Its own webhook is lost.
        ({"pull": FORK}, Ejection.FORK_UNSEEN),
        ({"pull": FORK, "now": 105}, Wait.UNCONFIRMED),
        ({"pull": FORK, "labellings": told(actor="bo")}, Ejection.FORK_UNSEEN),
        ({"pull": FORK, "labellings": told(at=50)}, Ejection.FORK_UNSEEN),
        ({"pull": FORK, "sightings": [Sighting("new", 50)]}, None),
        ({"pull": FORK, "sightings": [Sighting("old", 50), Sighting("new", 150)]}, Ejection.FORK_UNSEEN),
        ({"sightings": [Sighting("new", 150, pushed=True)]}, Ejection.NEW_HEAD),
        ({"committed_at": 150}, Ejection.NEW_HEAD_BY_DATE),
        ({"committed_at": 10**15}, Ejection.DATED_IN_THE_FUTURE),
        ({"committed_at": 150, "sightings": [Sighting("new", 50, pushed=True)]}, None),
    ],
)
def test_a_persons_label(given, expected):
    usual = {"label": LABEL, "pull": PULL, "labellings": [], "sightings": [], "by_writer": True, "committed_at": 0}

    reason = authorise(**usual | {"admitted": None, "now": 200} | given)

    assert (reason and reason.cause) is expected


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, None),
        ({"listed": False}, Ejection.BOT_UNLISTED),
        ({"may_write": False}, Ejection.NO_WRITE_ACCESS),
        ({"pull": replace(PULL, author="al[bot]")}, Ejection.BOT_NOT_THE_AUTHOR),
        ({"pull": FORK}, Ejection.BOT_FORK),
        ({"label": since("closed")}, Ejection.CLOSED_SINCE),
        ({"stacked": True}, Ejection.BOT_STACKED),
        ({"base": "next"}, Ejection.NEW_BASE),
    ],
)
def test_a_bots_label(given, expected):
    usual = {"label": LABEL, "pull": PULL, "base": "main", "listed": True, "may_write": True, "stacked": False}

    reason = authorise_bot(**usual | given)

    assert (reason and reason.cause) is expected


@pytest.mark.parametrize(
    ("label", "labels", "earlier", "new"),
    [
        (LABEL, {"queue"}, [], True),
        (LABEL, {"queue"}, [6], True),
        (LABEL, {"queue"}, [7], False),
        (LABEL, set(), [], False),
        (replace(LABEL, removed=True), {"queue"}, [], False),
        (replace(LABEL, removed_by_bot=True), set(), [6], True),
        (replace(LABEL, removed_by_bot=True), set(), [], False),
    ],
)
def test_only_a_new_adding_of_the_label_is_a_request(label, labels, earlier, new):
    assert is_a_new_request(label, replace(PULL, labels=frozenset(labels)), earlier) == new


@pytest.mark.parametrize(("old", "new"), [("landed", "waiting"), ("ejected", "queued"), ("withdrawn", "ejected")])
def test_an_entry_that_has_ended_comes_back_only_by_way_of_a_review(old, new):
    with pytest.raises(lifecycles.IllegalMove):
        lifecycles.moved(ENTRY, EntryState(old), EntryState(new))


def pushed(actor, former, head, at=200):
    return Push(actor, head, former_head=former, at=at)


@pytest.mark.parametrize(
    ("pushes", "given", "expected"),
    [
        ([pushed("bo", "old", "new")], {}, None),
        ([pushed("bo", "mid", "new"), pushed("al", "old", "mid")], {}, None),
        ([pushed("eve", "first", "old", at=100), pushed("bo", "old", "new")], {}, None),
        ([pushed("eve", "old", "new")], {}, Ejection.PUSHED_BY_OTHERS),
        ([pushed("", "old", "new")], {}, Ejection.PUSHED_BY_OTHERS),
        ([pushed("eve", "old", "mid"), pushed("bo", "mid", "new")], {}, Ejection.PUSHED_BY_OTHERS),
        ([pushed("bo", "mid", "new")], {}, Wait.UNCONFIRMED),
        ([pushed("bo", "mid", "new")], {"now": 900}, Ejection.PUSHER_UNKNOWN),
        ([pushed("bo", "old", "new", at=50)], {"now": 900}, Ejection.PUSHER_UNKNOWN),
        ([pushed("bo", "old", "new")], {"pull": replace(PULL, base="next")}, Ejection.NEW_BASE),
        ([pushed("bo", "old", "new")], {"label": since("closed")}, Ejection.CLOSED_SINCE),
        ([pushed("bo", "old", "new")], {"is_writer": "bo".__eq__}, Ejection.NO_WRITE_ACCESS),
    ],
)
def test_the_ready_label_follows_an_unbroken_line_of_writers_pushes(pushes, given, expected):
    usual = {"label": LABEL, "pull": PULL, "is_writer": {"al", "bo"}.__contains__, "seen_at": 200, "now": 201}
    reason = authorise_through_pushes(
        covered=("old", "main"), pushes=pushes_over("old", LABEL, pushes), **usual | given
    )
    assert (reason and reason.cause) is expected
