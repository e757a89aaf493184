"""The bot's planner and landing rule, with a model where the bot has git and GitHub."""

import math
from collections import Counter, deque
from dataclasses import replace
from functools import partial

from mergebot.planning import pacing
from mergebot.planning.ci.experience import Experience, JobRecord
from mergebot.planning.model import Build, Change, Digests, Evidence, Job, Outcome, Result, Survey
from mergebot.planning.rule import prove
from mergebot.planning.scheduler import (
    Early,
    Land,
    Place,
    Policy,
    RetireBuild,
    Retry,
    Schedule,
    Snapshot,
    Standing,
    StartBuild,
    make_schedule,
)
from mergebot.replay.ci import Ci, SimulatedBuild
from mergebot.replay.history import History, OwnRun
from mergebot.replay.workload import Arrival, Workload

_MINUTE = 60.0
_HELD_BACK = (Standing.NO_RUNNERS, Standing.UNLIKELY, Standing.DEFERRED)
_GATHERING = 6.0  # seconds; as in the bot, passes that finish no build are read together


class Trees:
    """A job's digest stands for the set of changes in the tree that affect it."""

    def __init__(self, workload: Workload) -> None:
        self._affects = {change.number: change.affects for change in workload.changes}
        self._jobs = {name: Job(name, expires=math.inf) for name in workload.job_minutes}
        self._known: dict[tuple[int, ...], tuple[Survey, dict[str, int]]] = {}
        marks = {name: hash((index, 0)) for index, name in enumerate(self._jobs)}
        self._known[()] = Survey("", self._jobs, {name: f"{name} {mark}" for name, mark in marks.items()}), marks

    def preview(self, changes: tuple[Change, ...]) -> Survey:
        return self._tree(tuple([change.number for change in changes]))[0]

    def land(self, changes: tuple[Change, ...]) -> None:
        self._known = {(): self._tree(tuple(change.number for change in changes))}

    def _tree(self, numbers: tuple[int, ...]) -> tuple[Survey, dict[str, int]]:
        if numbers not in self._known:
            under, marks = self._tree(numbers[:-1])
            mark = hash((numbers[-1], 1))
            moved = {job: marks[job] ^ mark for job in self._affects[numbers[-1]]}
            digests = {**under.digests, **{job: f"{job} {mark}" for job, mark in moved.items()}}
            self._known[numbers] = Survey("", self._jobs, digests), marks | moved
        return self._known[numbers]


def play(workload: Workload, seed: int, policy: Policy) -> History:
    return _Queue(workload, seed, policy).play()


class _Queue:
    def __init__(self, workload: Workload, seed: int, policy: Policy) -> None:
        self._workload, self._policy = workload, policy
        self._ci, self._trees = Ci(workload, seed), Trees(workload)
        told = {job: JobRecord(minutes * _MINUTE, 1) for job, minutes in workload.job_minutes.items()}
        self._experience = Experience(told, reads_plan=True)
        self._changes: dict[int, Change] = {}
        self._early: dict[int, Early] = {}
        self._own_runs: dict[int, Digests] = {}  # what each proves, until its change is queued
        self._builds: dict[int, Build] = {}
        self._in_ci: dict[int, SimulatedBuild] = {}
        self._evidence: dict[str, Evidence] = {}
        self._failures: Counter[str] = Counter()
        self._places: list[Place] = []
        self._retries: deque[Retry] = deque(maxlen=policy.retries_per_queue)
        self._landed: dict[int, int] = {}
        self._wake_at, self._paid_at, self._old_refs = math.inf, 0.0, 0
        self._woken_at = 0.0

    @property
    def _now(self) -> float:
        """Never short of the last alarm by a rounding error, or the planner would set the same one for ever."""
        return max(self._ci.now * _MINUTE, self._woken_at)

    def play(self) -> History:
        for arrival in self._workload.changes:
            if arrival.pushed_at is not None:
                self._ci.at(arrival.pushed_at, partial(self._begin_own_run, arrival))
        for arrival in self._workload.changes:
            if arrival.labelled_at is not None:
                self._ci.at(max(arrival.labelled_at, arrival.pushed_at or 0), partial(self._label, arrival))
            self._ci.at(arrival.queued_at, partial(self._arrive, arrival))
        history = self._ci.run(self._decide)
        if self._changes:
            raise RuntimeError(f"the queue stalled with {sorted(self._changes)}")
        return history

    def _begin_own_run(self, arrival: Arrival) -> None:
        tested = self._trees.preview((Change(arrival.number, ""),)).digests
        counted = tuple(job for job in arrival.affects if job not in self._workload.always_built)
        self._own_runs[arrival.number] = {job: tested[job] for job in counted}
        longest = max((self._workload.job_minutes[job] for job in arrival.affects), default=0.0)
        run = OwnRun(arrival.number, counted, self._ci.now, min(self._ci.now + longest, arrival.queued_at))
        self._ci.at(run.end, partial(self._ci.history.events.append, run))

    def _label(self, arrival: Arrival) -> None:
        change = Change(arrival.number, "", queued_at=self._now)
        self._early[change.number] = Early(change, self._own_runs.get(change.number, {}))
        self._wake(0)

    def _arrive(self, arrival: Arrival) -> None:
        self._early.pop(arrival.number, None)
        for job, digest in self._own_runs.pop(arrival.number, {}).items():
            self._evidence[digest] = Evidence(job, digest, True, "", "", self._now)
        self._changes[arrival.number] = Change(arrival.number, "", queued_at=self._now)
        self._wake(0)

    def _wake(self, seconds: float) -> None:
        if self._now + seconds < self._wake_at:
            self._wake_at = self._now + seconds
            self._ci.at(self._wake_at / _MINUTE, lambda: None)

    def _decide(self) -> None:
        if self._now < self._wake_at - 1e-6:
            return
        self._woken_at, self._wake_at = self._wake_at, math.inf
        while self._act(make_schedule(self._snapshot(), now=self._now)):
            pass

    def _snapshot(self) -> Snapshot:
        return Snapshot(
            list(self._changes.values()),
            self._trees.preview(()),
            self._trees.preview,
            list(self._builds.values()),
            self._evidence,
            self._policy,
            self._experience,
            self._places,
            self._landed,
            self._retries,
            list(self._early.values()),
        )

    def _act(self, steps: Schedule) -> bool:
        """Returns whether the plan is now out of date."""
        self._places = steps.places
        for change in steps.pardon:
            self._changes[change.number] = replace(change, first_build=self._ci.history.builds + 1)
        if steps.pardon:
            return True
        if steps.wake_at is not None:
            self._wake(steps.wake_at - self._now)
        for eject in steps.eject:
            self._leave((eject.change,), landed=False)
        for land in steps.land:
            self._land(land)
            return True
        for retire in steps.retire:
            self._retire(retire)
        if steps.start and (wait := pacing.builds_may_start_at(self._paid_at) - self._now) > 1e-6:
            self._wake(wait)
            return False
        for start in steps.start:
            self._start(start)
        self._push(math.ceil(len(steps.start) / pacing.REFS_PER_PUSH))
        if self._old_refs and self._now >= pacing.refs_may_go_at(self._paid_at, self._old_refs):
            self._push(math.ceil(self._old_refs / pacing.REFS_PER_PUSH))
            self._old_refs = 0
        return False

    def _push(self, count: int) -> None:
        self._paid_at = pacing.after_pushes(self._paid_at, count, now=self._now)
        self._ci.history.pushes += count

    def _land(self, land: Land) -> None:
        if prove(self._trees.preview(()), self._trees.preview(land.changes), self._evidence, self._now) is None:
            raise RuntimeError(f"the planner proposed {land} without proof")
        self._trees.land(land.changes)
        self._push(1)
        self._leave(land.changes, landed=True)

    def _leave(self, changes: tuple[Change, ...], *, landed: bool) -> None:
        numbers = tuple(change.number for change in changes)
        self._ci.depart(numbers, landed=landed)
        for number in numbers:
            del self._changes[number]
            self._experience = self._experience.after_change(broken=not landed)
        self._landed |= {change.number: change.first_build for change in changes if landed}
        self._builds = {serial: build for serial, build in self._builds.items() if self._matters(build)}

    def _matters(self, build: Build) -> bool:
        if build.changes or build.open:
            return build.open or any(number in self._changes or number in self._early for number in build.changes)
        return any(change.queued_at <= (build.started_at or 0) for change in self._changes.values())

    def _start(self, start: StartBuild) -> None:
        self._ci.history.builds += 1
        serial, numbers = self._ci.history.builds, tuple(change.number for change in start.changes)
        self._builds[serial] = Build(serial, numbers, start.jobs, {}, started_at=self._now)
        self._in_ci[serial] = SimulatedBuild(numbers, partial(self._record, serial))
        self._ci.start(self._in_ci[serial], start.jobs)
        self._retries += [Retry("", self._now)] * start.retry

    def _retire(self, retire: RetireBuild) -> None:
        self._ci.cancel(self._in_ci.pop(retire.serial))
        self._old_refs += 1
        build = self._builds.pop(retire.serial)
        if retire.remember or build.troubles:
            self._builds[retire.serial] = replace(build, open=False)

    def _record(self, serial: int, job: str, passed: bool) -> None:
        build = self._builds[serial]
        digest, result = build.plan[job], Result(Outcome.PASSED if passed else Outcome.FAILED, at=self._now)
        self._builds[serial] = build = replace(build, results={**build.results, job: result})
        self._evidence[digest] = Evidence(job, digest, passed, "", "", self._now)
        if passed:
            seconds, failures = self._workload.job_minutes[job] * _MINUTE, self._failures.pop(digest, 0)
            self._experience = self._experience.after_pass(job, seconds=seconds, runners=1, failures=failures)
        else:
            self._failures[digest] += 1
        if len(build.results) == len(build.plan) or self._has_failed(job) or self._is_awaited():
            self._wake(0)
        elif any(place.standing in _HELD_BACK for place in self._places):
            self._wake(_GATHERING)

    def _has_failed(self, job: str) -> bool:
        return any(job in build.troubles for build in self._builds.values())

    def _is_awaited(self) -> bool:
        """Whether some change is due to land. A pass that leaves nothing to land or start needs no new plan."""
        return any(place.lands_at is not None and place.lands_at <= self._now + 1 for place in self._places)
