"""Which of an installation's queues a sweep has read again.

A small installation is read whole. In a large one, busy queues take turns, and idle ones only get a *glance*: one
GraphQL query asks whether any of fifty has a labelled pull request, or a base that has moved.

A glance looks for the labels that were last read, or else the default ones. So with no webhooks, a new installation of
thousands takes hours to learn of a label with another name.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

READS_A_SWEEP = 50  # queues and pull requests, at about six requests each. GitHub allows 900 requests a minute
"""Queues and pull requests that one sweep reads for an installation. With more, busy queues take turns, and idle ones
get only a glance at their labels and bases."""
ENTRIES_A_QUEUE = 25
"""Pull requests of one queue that a sweep reads, the longest unread first. The rest wait for a later sweep."""
GLANCES_A_QUERY = 50  # which then costs one point
"""Repositories that one GraphQL query glances at. More take another query."""
_SWEEPS_A_ROUND = 8
"""Sweeps between two glances at an idle queue. A label whose webhook was lost is noticed by then."""
_MOVED_A_SWEEP = 10
"""Idle queues that a sweep reads because their base has moved, or was never read. The rest wait."""
_QUIET_A_SWEEP = 3
"""Idle and unchanged queues that a sweep reads, the longest unread first. The rest wait."""
_SPARE = 0.5
"""Share of the hour's requests that must be left for idle queues to be read. With less, one is read only for a
label."""


@dataclass(frozen=True)
class Queue:
    id: int
    full_name: str
    base: str
    labels: tuple[str, ...] = ()  # none, until it has been read
    tip: str = ""
    idle: bool = True
    entries: int = 0
    read_at: float = 0.0

    @property
    def reads(self) -> int:
        return 1 + min(self.entries, ENTRIES_A_QUEUE)


@dataclass(frozen=True)
class Glance:
    tip: str | None  # empty if there is no such branch, and None if GitHub did not show the repository
    labelled: bool = False


def all_fit(queues: Sequence[Queue]) -> bool:
    return sum(queue.reads for queue in queues) <= READS_A_SWEEP


def to_read(busy: Sequence[Queue], *, after: int) -> list[Queue]:
    """The next in turn, when `after` was the last to have one."""
    turn: list[Queue] = []
    for queue in _in_turn(busy, after):
        if turn and not all_fit([*turn, queue]):
            break
        turn.append(queue)
    return turn


def to_glance_at(idle: Sequence[Queue], *, after: int) -> list[Queue]:
    queries = math.ceil(len(idle) / _SWEEPS_A_ROUND / GLANCES_A_QUERY)
    return _in_turn(idle, after)[: queries * GLANCES_A_QUERY]


def to_wake(idle: Sequence[Queue], glances: Mapping[int, Glance], *, quota_left: float) -> list[Queue]:
    """Each that shows a label. Then a few whose config may have changed, and a few that have gone longest unread."""
    labelled = [queue for queue in idle if queue.id in glances and glances[queue.id].labelled]
    if quota_left < _SPARE:
        return labelled
    oldest = sorted(idle, key=lambda queue: queue.read_at)
    moved = [queue for queue in oldest if queue.id in glances and glances[queue.id].tip != queue.tip]
    moved.sort(key=lambda queue: not queue.tip)  # a new installation's thousands must not hold up those in use
    return list(dict.fromkeys([*labelled, *moved[:_MOVED_A_SWEEP], *oldest[:_QUIET_A_SWEEP]]))


def _in_turn(queues: Sequence[Queue], after: int) -> list[Queue]:
    return sorted(queues, key=lambda queue: (queue.id <= after, queue.id))
