"""Whose turn it is in a large installation."""

import pytest

from mergebot.planning import sweeping
from mergebot.planning.sweeping import Glance, Queue


def queues(count, **facts):
    return [Queue(number, f"acme/{number}", "main", **facts) for number in range(1, count + 1)]


def ids(chosen):
    return [queue.id for queue in chosen]


@pytest.mark.parametrize(
    ("entries", "after", "expected"),
    [(4, 0, range(1, 11)), (4, 15, [*range(16, 21), *range(1, 6)]), (1000, 7, [8]), (0, 99, range(1, 21))],
)
def test_busy_queues_take_turns_by_their_cost(entries, after, expected):
    assert ids(sweeping.to_read(queues(20, idle=False, entries=entries), after=after)) == list(expected)


@pytest.mark.parametrize("count", [1, 51, 401, 2000, 9999])
def test_eight_sweeps_glance_at_every_idle_queue(count):
    idle, seen = queues(count), [0]
    for _ in range(8):
        turn = ids(sweeping.to_glance_at(idle, after=seen[-1]))
        assert len(turn) < count / 8 + sweeping.GLANCES_A_QUERY
        seen += turn
    assert set(seen[1:]) == set(ids(idle))


@pytest.mark.parametrize(("quota_left", "expected"), [(1.0, [30, 41, *range(21, 30), 1, 2, 3]), (0.4, [30])])
def test_a_label_always_wakes_an_idle_queue_and_the_rest_are_rationed(quota_left, expected):
    idle = [*queues(40), Queue(41, "acme/in-use", "main", tip="old", read_at=5)]
    glances = dict.fromkeys(range(21, 42), Glance("new")) | {30: Glance("new", labelled=True)}

    assert ids(sweeping.to_wake(idle, glances, quota_left=quota_left)) == expected
