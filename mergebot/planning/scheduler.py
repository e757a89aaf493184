"""Which builds to start and stop, and which change to land or eject next.

Each change is tested on top of the healthy changes ahead of it that it overlaps. Where every job reads the
whole tree, that is all of them, and the queue is a speculative train.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, field

import networkx as nx

from mergebot.planning.model import Build, Change, Conflict, Digests, Outcome, Result, Survey
from mergebot.planning.rule import Latest, footprint, proof
from mergebot.planning.text import listed

MOST_INTERRUPTIONS = 3

Preview = Callable[[tuple[Change, ...]], Survey | Conflict]
"""The tree that these changes make on the base, in this order. It depends on git's objects and nothing else."""


@dataclass(frozen=True)
class Snapshot:
    changes: Sequence[Change]  # in the order in which they became ready
    base: Survey
    preview: Preview
    builds: Sequence[Build]  # the open ones, and the retired ones in which something went wrong
    evidence: Latest
    runners: int
    landed: Set[int] = frozenset()  # which of those builds' changes have landed


@dataclass(frozen=True)
class StartBuild:
    changes: tuple[Change, ...]
    jobs: Digests


@dataclass(frozen=True)
class RetireBuild:
    serial: int


@dataclass(frozen=True)
class Land:
    change: Change


@dataclass(frozen=True)
class Eject:
    change: Change
    reason: str
    url: str = ""


@dataclass
class Plan:
    land: list[Land] = field(default_factory=list)
    eject: list[Eject] = field(default_factory=list)
    start: list[StartBuild] = field(default_factory=list)
    retire: list[RetireBuild] = field(default_factory=list)


def plan(queue: Snapshot, *, now: float) -> Plan:
    """Choose the next steps for one queue. Equal inputs give equal plans."""
    return _Planner(queue, now).plan()


class _Lanes:
    """The overlap graph: an edge runs from each change to the next that shares a job with it."""

    def __init__(self) -> None:
        self._graph: nx.DiGraph[Change] = nx.DiGraph()
        self._last: dict[str, Change] = {}

    def ahead_of(self, jobs: Digests) -> tuple[Change, ...]:
        nearest = {self._last[job] for job in jobs if job in self._last}
        ahead = nearest.union(*(nx.ancestors(self._graph, change) for change in nearest))
        return tuple(change for change in self._graph if change in ahead)

    def join(self, change: Change, jobs: Digests) -> None:
        self._graph.add_node(change)
        self._graph.add_edges_from({(self._last[job], change) for job in jobs if job in self._last})
        self._last.update(dict.fromkeys(jobs, change))


class _Planner:
    def __init__(self, queue: Snapshot, now: float) -> None:
        self._queue, self._now = queue, now
        self._plan, self._lanes = Plan(), _Lanes()
        self._wanted: set[str] = set()
        self._proposals: list[StartBuild] = []
        self._running: set[str] = set()
        self._setbacks: dict[str, list[tuple[Build, Result]]] = defaultdict(list)
        for build in queue.builds:
            for job, digest in build.plan.items():
                result = build.result(job)
                if result.outcome is Outcome.PENDING and build.open:
                    self._running.add(digest)
                elif result.outcome not in (Outcome.PENDING, Outcome.PASSED):
                    self._setbacks[digest].append((build, result))

    def plan(self) -> Plan:
        building = {number for build in self._queue.builds if build.open for number in build.changes}
        for change in self._queue.changes:
            # A long queue costs merges only as far as the runners reach.
            if change.number in building or sum(len(one.jobs) for one in self._proposals) < self._queue.runners:
                self._place(change)
        kept = []
        for build in self._queue.builds:
            if build.open and self._wanted.isdisjoint(build.plan.values()):
                self._plan.retire.append(RetireBuild(build.serial))
            elif build.open:
                kept.append(build)
        self._admit(busy=sum(build.result(job).outcome is Outcome.PENDING for build in kept for job in build.plan))
        return self._plan

    def _place(self, change: Change) -> None:
        base = self._queue.base.digests
        alone = self._queue.preview((change,))
        if isinstance(alone, Conflict):
            self._plan.eject.append(Eject(change, _conflict_reason(alone)))
            return
        own = footprint(base, alone.digests)
        ahead = self._lanes.ahead_of(own)
        under = self._queue.preview(ahead) if ahead else self._queue.base
        tree = self._queue.preview((*ahead, change))
        if isinstance(under, Conflict) or isinstance(tree, Conflict):
            return  # it clashes with a change that may yet be ejected
        needs = footprint(under.digests, tree.digests)
        lacks = {
            job: digest
            for job, digest in needs.items()
            if not proof(tree.jobs[job], digest, self._queue.evidence, self._now)
        }
        if setback := self._setback(change, ahead, lacks):
            if ahead:  # only a suspect so far; keep what it could use if those ahead are at fault
                self._wanted.update(digest for job, digest in needs.items() if own.get(job) == digest)
            else:
                self._plan.eject.append(Eject(change, setback.reason, setback.url))
            return
        self._lanes.join(change, {**own, **needs})
        self._wanted.update(needs.values())
        if not lacks and not ahead:
            self._plan.land.append(Land(change))
        # A job back at the base's digest is absent from the build's diff, and path filters would skip it.
        jobs = {job: digest for job, digest in lacks.items() if digest not in self._running and base.get(job) != digest}
        if jobs:
            self._running.update(jobs.values())
            self._proposals.append(StartBuild((*ahead, change), jobs))

    def _setback(self, change: Change, ahead: Sequence[Change], lacks: Digests) -> Result | None:
        """The result that stands in this change's way, a true failure before any other.

        A build that held a change which has since left counts for nothing: a job can fail or be skipped for a
        neighbour's fault, where the two share a check or one needs the other.
        """
        company = {change.number, *(one.number for one in ahead), *self._queue.landed}
        found = []
        for digest in lacks.values():
            results = [
                result
                for build, result in self._setbacks.get(digest, ())
                if build.serial >= change.first_build and company.issuperset(build.changes)
            ]
            decisive = [result for result in results if result.outcome is not Outcome.INTERRUPTED]
            found += decisive or results[MOST_INTERRUPTIONS - 1 :]
        return min(found, key=lambda result: result.outcome is not Outcome.FAILED, default=None)

    def _admit(self, busy: int) -> None:
        for proposal in self._proposals:
            if busy and busy + len(proposal.jobs) > self._queue.runners:
                return
            self._plan.start.append(proposal)
            busy += len(proposal.jobs)


def _conflict_reason(conflict: Conflict) -> str:
    if not conflict.paths:
        return "It shares no history with the base branch."
    return f"It conflicts with the base branch in {listed(conflict.paths)}."
