"""Planning a long queue without merging all of it again after each landing.

A plan needs to know which jobs each combination of changes moves, and which of their digests are equal. That can be
estimated from trees that were merged before. No step rests on an estimate: its tree is merged first, and if that
shows the estimate to be wrong, the plan is made again.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from mergebot.planning.model import Change, Conflict, Fallback, Survey
from mergebot.planning.scheduler.steps import Preview, Schedule, Snapshot

ALWAYS_MERGED = 12  # a queue of this length is cheap enough
MADE_UP = "estimate:"  # how such a digest begins
_CORRECTIONS = 10  # each is far cheaper than merging the whole line

Heads = frozenset[str]
Files = Callable[[str, str], Collection[str]]
"""The paths in which two trees differ; none if they are too many to list."""

T = TypeVar("T", str, bytes)


class Outlook:
    """What one queue remembers from plan to plan. Losing it costs only time."""

    def __init__(self) -> None:
        self._base: Survey | None = None
        self._merged: dict[Heads, Survey | Conflict] = {}  # on this base, or carried over from an earlier one
        self._guessed: dict[Heads, Survey | Conflict] = {}
        self._files: dict[Heads, Collection[str]] = {}  # of single changes

    def plan(self, queue: Snapshot, files: Files, make: Callable[[Snapshot], Schedule]) -> Schedule:
        """`queue.preview` merges. The steps of the answer are all for trees that it has merged on this base."""
        self._move_to(queue, files)
        built = {build.changes[-1] for build in queue.builds if build.changes}

        def merge(changes: tuple[Change, ...]) -> Survey | Conflict:
            tree = self._merged[_heads(changes)] = queue.preview(changes)
            if len(changes) == 1 and isinstance(tree, Survey):
                self._files[_heads(changes)] = files(queue.base.tree, tree.tree)
            return tree

        def estimate(changes: tuple[Change, ...]) -> Survey | Conflict:
            if known := self._known(changes):
                return known
            if len(changes) == 1 or changes[-1].number in built or changes[-1].after:
                return merge(changes)
            self._guessed[_heads(changes)] = guess = _both(queue.base, estimate(changes[:-1]), estimate(changes[-1:]))
            return guess

        for _ in range(_CORRECTIONS if len(queue.changes) > ALWAYS_MERGED else 0):
            steps = make(replace(queue, preview=estimate))
            if steps.eject or steps.pardon:
                break
            trees = [step.changes for step in steps.land] + [step.changes for step in steps.start if step.changes]
            if not (wrong := [one for one in trees if not _agree(self._known(one), merge(one))]):
                return steps
            self._correct(wrong, merge)
        self._merged.clear()
        self._guessed.clear()
        return make(replace(queue, preview=merge))

    def _known(self, changes: Sequence[Change]) -> Survey | Conflict | None:
        return self._merged.get(heads := _heads(changes)) or self._guessed.get(heads)

    def _correct(self, wrong: Sequence[tuple[Change, ...]], merge: Preview) -> None:
        """What a tree needs is told by its difference from the one beneath, so both must be real."""
        for changes in wrong:
            if len(changes) > 1 and _heads(changes[:-1]) not in self._merged:
                merge(changes[:-1])
        self._guessed.clear()

    def _move_to(self, queue: Snapshot, files: Files) -> None:
        old, new, self._base = self._base, queue.base, queue.base
        trees = {heads: tree for heads, tree in self._merged.items() if isinstance(tree, Survey)}
        if old and old != new:
            landed = next((heads for heads, tree in trees.items() if tree.tree == new.tree), None)
            self._merged = {**_carried(old, new, trees, landed)} if landed and old.jobs == new.jobs else {}
            self._guessed.clear()
            touched = set(files(old.tree, new.tree)) if self._merged else set()
            for heads, its_own in self._files.items():
                if not (touched and its_own and touched.isdisjoint(its_own)):  # so it may conflict now
                    self._merged.pop(heads, None)
        queued = _heads([*queue.changes, *(one.change for one in queue.early)])
        self._merged = {heads: tree for heads, tree in self._merged.items() if heads <= queued}
        self._guessed = {heads: tree for heads, tree in self._guessed.items() if heads <= queued}
        self._files = {heads: paths for heads, paths in self._files.items() if heads <= queued}


def _heads(changes: Sequence[Change]) -> Heads:
    return frozenset([change.head for change in changes])


def _agree(estimate: Survey | Conflict | None, real: Survey | Conflict) -> bool:
    if isinstance(estimate, Survey) and isinstance(real, Survey):
        return estimate.digests == real.digests and estimate.fallback == real.fallback
    return False


def _carried(old: Survey, new: Survey, trees: Mapping[Heads, Survey], landed: Heads) -> Mapping[Heads, Survey]:
    """A tree that held what has landed is the same as before. Any other now holds that too."""
    carried = {heads: combined(old, new, tree) for heads, tree in trees.items() if heads.isdisjoint(landed)}
    return carried | {heads - landed: tree for heads, tree in trees.items() if landed < heads}


def _both(base: Survey, ours: Survey | Conflict, theirs: Survey | Conflict) -> Survey | Conflict:
    if isinstance(ours, Conflict):
        return ours
    return theirs if isinstance(theirs, Conflict) else combined(base, ours, theirs)


def combined(base: Survey, ours: Survey, theirs: Survey) -> Survey:
    """Like a merge of their trees. A digest that both have moved is made up, and so has no evidence."""
    digests = _each(base.digests, ours.digests, theirs.digests)
    jobs = ours.jobs if ours.jobs is theirs.jobs else {**ours.jobs, **theirs.jobs}
    was, one, other = base.fallback, ours.fallback, theirs.fallback
    fallback = None
    if was and one and other:
        unread, whole = _one(was.unread, one.unread, other.unread), _one(was.whole, one.whole, other.whole)
        fallback = Fallback(unread, whole, _each(was.digests, one.digests, other.digests))
    return Survey(_one(base.tree, ours.tree, theirs.tree), jobs, digests, fallback)


def _each(base: Mapping[str, str], ours: Mapping[str, str], theirs: Mapping[str, str]) -> dict[str, str]:
    moved = {job: digest for job, digest in theirs.items() if digest != base.get(job)}
    return {**ours, **{job: _one(base.get(job), ours.get(job, digest), digest) for job, digest in moved.items()}}


def _one(base: T | None, ours: T, theirs: T) -> T:
    if ours in (base, theirs) or theirs == base:
        return theirs if ours == base else ours
    made_up = f"{MADE_UP}{hash((ours, theirs))}"
    return made_up.encode() if isinstance(ours, bytes) else made_up
