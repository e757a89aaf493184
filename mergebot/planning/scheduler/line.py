"""The line: each change on top of those ahead that it overlaps, and what its tree still lacks.

Where every job reads the whole tree, all changes overlap, and the line is a speculative train.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from mergebot.planning.model import Change, Conflict, Digests, Survey
from mergebot.planning.rule import footprint, proof
from mergebot.planning.scheduler.places import Standing
from mergebot.planning.scheduler.runners import Costs, Running
from mergebot.planning.scheduler.steps import Budget, Candidate, Snapshot
from mergebot.planning.scheduler.suspicion import LIKELY, BaseHealth, Suspicion


@dataclass
class Line:
    candidates: list[Candidate] = field(default_factory=list)
    suspects: list[Candidate] = field(default_factory=list)  # they are tested, but nothing is built on them
    conflicting: list[Change] = field(default_factory=list)  # with a change ahead
    held_up: list[Change] = field(default_factory=list)  # by a dependency that is not in line


class Surveys:
    """Turns an order of changes into candidates, by the digests of the trees that it would make."""

    def __init__(self, queue: Snapshot, costs: Costs, running: Iterable[Running], now: float) -> None:
        self._queue, self._costs, self._now = queue, costs, now
        self._left: dict[str, float] = {}
        for one in running:
            self._left |= one.left
        self._own: dict[int, Digests] = {}
        self.base_health = BaseHealth(queue)
        self.suspicion = Suspicion(queue, self.own, self.base_health.failing, now)
        self.budget = Budget(queue.retries, queue.policy, now)
        self._had_no_retries = {place.number for place in queue.places if place.standing is Standing.NO_RETRIES}

    def own(self, change: Change) -> Digests:
        """The change's footprint on the base."""
        if change.number not in self._own:
            tree = self._queue.preview((change,))
            moved = {} if isinstance(tree, Conflict) else footprint(self._queue.base, tree)
            self._own[change.number] = moved
        return self._own[change.number]

    def line(self, order: Sequence[Change]) -> Line:
        line = Line()
        reach: list[int] = []  # for each candidate, as bits, itself and all those that it is tested on top of
        in_line: dict[int, int] = {}  # the same, by number
        for change in order:
            own, beneath = frozenset(self.own(change)), 0
            # On a failing base a change is tried alone, which one with dependencies cannot be.
            if change.after and not (in_line.keys() >= set(change.after) and own.isdisjoint(self.base_health.failing)):
                line.held_up.append(change)
                continue
            for number in change.after:
                beneath |= in_line[number]
            if not own.isdisjoint(self.base_health.failing) and (waiting := self._on_a_failing_base(change)):
                line.suspects.append(waiting)
                continue
            for index, earlier in enumerate(line.candidates):
                if not own.isdisjoint(earlier.jobs):
                    beneath |= reach[index]
            ahead = tuple(
                candidate.changes[0] for index, candidate in enumerate(line.candidates) if beneath >> index & 1
            )
            candidate = self.candidate((change,), ahead)
            if candidate is None:
                line.conflicting.append(change)
                continue
            # Setting it aside upsets all builds behind it. So for want of retries, that waits until it is at the front.
            due = not ahead or change.number in self._had_no_retries
            candidate.out_of_retries = due and not self.may_start(candidate.changes, candidate.unstarted)
            if candidate.setback or candidate.blame >= LIKELY or candidate.out_of_retries:
                candidate.aside = True
                line.suspects.append(candidate)
            else:
                reach.append(beneath | 1 << len(line.candidates))
                in_line[change.number] = reach[-1]
                line.candidates.append(candidate)
        return line

    def _on_a_failing_base(self, change: Change) -> Candidate | None:
        """None if it has been shown to be the fix."""
        alone = self.candidate((change,), ())
        if alone is None or self.base_health.failing.isdisjoint(alone.lacks):
            return None
        alone.aside, alone.base_fails = True, tuple(sorted(self.base_health.failing & alone.lacks.keys()))
        return alone

    def candidate(self, changes: tuple[Change, ...], ahead: tuple[Change, ...]) -> Candidate | None:
        """None if the changes cannot be merged."""
        queue = self._queue
        under, tree = queue.preview(ahead) if ahead else queue.base, queue.preview((*ahead, *changes))
        if isinstance(under, Conflict) or isinstance(tree, Conflict):
            return None
        needs = footprint(under, tree)
        lacks = self._unproven(tree, needs)
        left, base = self._left, queue.base.digests
        # A job back at the base's digest is absent from the build's diff, and path filters would skip it.
        unstarted = {job: digest for job, digest in lacks.items() if digest not in left and base.get(job) != digest}
        blames = (self.suspicion.blame[change.number] for change in changes)
        blame = min(1.0, sum(chance for by_job in blames for job, chance in by_job.items() if job in lacks))
        unseen = queue.experience.break_rate * len(changes) * len(lacks) / max(1, len(needs))
        return Candidate(
            changes,
            ahead,
            jobs=frozenset(needs).union(*map(self.own, changes)),
            needs=needs,
            lacks=lacks,
            unstarted=unstarted,
            runs_for=max([left[digest] for digest in lacks.values() if digest in left], default=0.0),
            risk=1 - (1 - blame) * max(0.0, 1 - unseen),
            blame=blame,
            setback=self.suspicion.setback(changes, {one.number for one in (*ahead, *changes)}, lacks),
            work=self._costs.work_of(unstarted),
        )

    def may_start(self, changes: tuple[Change, ...], jobs: Digests, *, can_wait: bool = False) -> bool:
        """False if that would be a retry which the budget does not allow."""
        return self.budget.allows(changes[-1].author, can_wait=can_wait) or not self.is_retry(changes, jobs)

    def is_retry(self, changes: tuple[Change, ...], jobs: Digests) -> bool:
        """So is the first build of a head that is labelled anew, or labels alone could keep CI busy."""
        last = changes[-1]
        if jobs and last.known_since is not None:
            builds = (build for build in self._queue.builds if build.serial >= last.first_build)
            if not any(last.number in build.changes for build in builds):
                return True
        return self.suspicion.is_retry(changes, jobs)

    def _unproven(self, tree: Survey, needs: Digests) -> Mapping[str, str]:
        evidence, now = self._queue.evidence, self._now
        return {job: digest for job, digest in needs.items() if not proof(tree.jobs[job], digest, evidence, now)}
