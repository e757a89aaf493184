"""Pull requests that wait their turn to be read, so that a thousand labels hold up no landing and no other queue.

A pass reads a few and stores the numbers of the rest. Those join no new build until they are read, and a landing
reads its change again.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial

from mergebot.config import Config
from mergebot.engine.context import Context
from mergebot.git import GitError
from mergebot.planning import pacing
from mergebot.planning.lifecycles import EntryState
from mergebot.planning.reasons import ITS_OWN
from mergebot.planning.scheduler import Standing
from mergebot.store import entries as stored
from mergebot.store import queues
from mergebot.store.tables import EntryRow, HintRow, Topic

_NEVER_DUE = 2.0**40  # the queue's own timer says when to go on
_WORTH_ONE_FETCH = 5


def affected_by_the_base(entries: Iterable[EntryRow]) -> list[int]:
    """Those that a push to the base may have freed. Most that lack a review or a check are left to the sweeps."""
    waiting = sorted((entry for entry in entries if entry.state == EntryState.WAITING), key=lambda one: one.read_at)
    few = pacing.READS_A_PUSH
    return [entry.number for count, entry in enumerate(waiting) if count < few or entry.why not in ITS_OWN]


def near_the_front(context: Context, entries: Sequence[EntryRow]) -> list[EntryRow]:
    """The active entries that the next plan may hold, or that it may soon. Only they are worth a merge in each pass."""
    far_back = [place.number for place in context.queue.line if place.standing is Standing.FAR_BACK]
    waiting = [entry.number for entry in entries if entry.state == EntryState.WAITING]
    distant = {*far_back[pacing.FRONT :], *waiting[pacing.FRONT :]}
    return [entry for entry in entries if entry.active and entry.number not in distant]


class Backlog:
    def __init__(self, context: Context) -> None:
        self._context, self._journal = context, context.journal
        self.numbers = queues.backlog(self._journal)
        self.put_off: set[int] = set()  # by this pass

    def turn(self, wanted: Iterable[int], active: Mapping[int, EntryRow], config: Config) -> list[int]:
        """Which of these, and of those put off before, to read now. The others are stored."""
        context, known = self._context, set(self.numbers)
        everyone = list(dict.fromkeys([*self.numbers, *wanted]))
        thrifty = self.is_thrifty(len(active.keys() | everyone))
        pressing = self._pressing(config) if thrifty or len(everyone) > pacing.READS_A_PASS else set()
        queued = sum(entry.state == EntryState.QUEUED for entry in active.values())
        chosen = pacing.reads(everyone, pressing, queued=queued, thrifty=thrifty)
        self.put_off = later = set(everyone) - set(chosen)
        if later:
            row = partial(HintRow, queue=context.queue.id, topic=Topic.BACKLOG, due_at=_NEVER_DUE)
            self._journal.save(*(row(number=one) for one in everyone if one in later and one not in known))
            context.wake(context.clock() + (pacing.REST if thrifty else 0))
        self._fetch_together([number for number in chosen if number not in active])
        return chosen

    def strike_off(self, read: Sequence[int]) -> None:
        if not set(read).isdisjoint(self.numbers):
            queues.strike_off_the_backlog(self._journal, read)

    def is_thrifty(self, length: int) -> bool:
        """Whether what is left of this hour's requests is kept for the front of a queue of this length."""
        return length > pacing.FRONT and self._context.repo.quota_left() < pacing.RESERVE

    def _pressing(self, config: Config) -> set[int]:
        """Those at the front, and those that a webhook has shown with a label that may take them there."""
        hurried = stored.seen_with(self._journal, [*config.priority_labels, config.hotfix_label])
        front = (place for place in self._context.queue.line if place.standing is not Standing.FAR_BACK)
        return {*(seen.number for seen in hurried), *(place.number for place in front)}

    def _fetch_together(self, newcomers: Sequence[int]) -> None:
        """Only a saving: whatever head is missing afterwards is fetched by itself."""
        if len(newcomers) >= _WORTH_ONE_FETCH:
            labellings = stored.seen_with(self._journal, self._context.queue.labels, newcomers)
            with suppress(GitError):
                self._context.mirror.fetch_commits(one.head for one in labellings)
