"""What the failures so far say about each change.

Only a change that moved a job's digest can be blamed for that job. Between those, and a flake, Bayes' rule decides:
one failure of a one-job change points at the change, and one failure among seventy jobs points at a flake.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Set

from mergebot.planning.model import DAY, Build, Change, Digests, Outcome, Result
from mergebot.planning.scheduler.steps import Snapshot, Trouble
from mergebot.planning.text import code

MOST_INTERRUPTIONS = 3
"""Cancellations of one change's job, lost runners included. At the last of them the change is ejected."""
LIKELY = 0.5
_ONLY_TOGETHER = 0.005  # the share of broken changes that can pass a job by themselves, and fail it with another


class Suspicion:
    def __init__(self, queue: Snapshot, own: Callable[[Change], Digests], excused: Set[str], now: float) -> None:
        """`own` gives a change's footprint on the base. Nobody is blamed for the `excused` jobs."""
        self._queue, self._own, self._now = queue, own, now
        self._changes = {change.number: change for change in queue.changes}
        self._troubles: dict[str, list[tuple[Build, Result]]] = defaultdict(list)  # by job, the oldest first
        self.blame: dict[int, dict[str, float]] = defaultdict(dict)  # the chance that a change breaks a job
        for build in queue.builds:
            for job, result in build.troubles.items():
                if not self._was_a_flake(build.plan[job], result) and self.stands(build, job):
                    self._troubles[job].append((build, result))
        self.troubled = frozenset(self._troubles)
        self._passed_with: dict[str, set[int]] = defaultdict(set)
        if weighed := sorted(self.troubled - excused):
            self._note_passes()
            for job, flake_rate in queue.experience.flake_rates(weighed).items():
                self._weigh(job, flake_rate)

    def _was_a_flake(self, digest: str, result: Result) -> bool:
        """The same inputs have passed since. Left in, such failures would add up against whoever waits longest."""
        found = self._queue.evidence.get(digest)
        return bool(found and found.passed and found.at > result.at and not result.vetoed)

    def stands(self, build: Build, job: str) -> bool:
        """A build that held a head which has since left counts for nothing.

        A job can fail or be skipped for a neighbour's fault, where the two share a check or one needs the other.
        Of what happened before a change was labelled anew, only true failures count, while their evidence lasts.
        """
        for number in build.changes:
            change = self._changes.get(number)
            if change is None and build.serial < self._queue.landed.get(number, math.inf):
                return False
            if change and build.serial < change.first_build and not self._is_remembered(change, build, job):
                return False
        return True

    def _is_remembered(self, change: Change, build: Build, job: str) -> bool:
        known = change.known_since is not None and build.serial >= change.known_since
        return known and build.result(job).outcome is Outcome.FAILED and self._has_failed(job, build.plan[job])

    def _has_failed(self, job: str, digest: str) -> bool:
        found, spec = self._queue.evidence.get(digest), self._queue.base.jobs.get(job)
        return bool(found and not found.passed and self._now < found.at + (spec.expires if spec else DAY))

    def _weigh(self, job: str, flake_rate: float) -> None:
        experience, cleared = self._queue.experience, self._passed_with[job]
        failures = [self._movers(build, job) for build in self._failed_builds(job)]
        surprise = -math.log(flake_rate)
        while counts := Counter(number for movers in failures for number in movers):
            logs = {}  # of the odds against flakes alone, which a long run of failures would overflow
            for number, count in sorted(counts.items()):
                prior = experience.break_rate / max(1, len(self._own(self._changes[number])))
                logs[number] = math.log(prior * (_ONLY_TOGETHER if number in cleared else 1)) + count * surprise
            worst = max(logs, key=logs.__getitem__)
            scale = max(0.0, logs[worst])
            total = math.exp(-scale) + sum(math.exp(one - scale) for one in logs.values())
            chances = {number: math.exp(one - scale) / total for number, one in logs.items()}
            if chances[worst] < LIKELY:
                for number, chance in chances.items():
                    self.blame[number][job] = chance
                return
            # That explains the failures of its builds. Any others need an explanation of their own.
            self.blame[worst][job] = chances[worst]
            failures = [movers for movers in failures if worst not in movers]

    def _failed_builds(self, job: str) -> Iterator[Build]:
        """A job that hangs, is skipped or keeps being cancelled has a culprit too, and is seldom a flake."""
        interruptions: Counter[str] = Counter()
        for build, result in self._troubles[job]:
            interruptions[build.plan[job]] += result.outcome is Outcome.INTERRUPTED
            if result.outcome is Outcome.FAILED:
                yield build
            elif result.outcome is Outcome.UNPROVEN or interruptions[build.plan[job]] == MOST_INTERRUPTIONS:
                yield from (build, build)

    def _note_passes(self) -> None:
        """The changes with which each troubled job has passed."""
        for build in self._queue.builds:
            if ended := self.troubled.intersection(build.results):
                queued = (self._changes[number] for number in build.changes if number in self._changes)
                held = [one.number for one in queued if build.serial >= one.first_build]
                for job in ended:
                    if build.results[job].outcome is Outcome.PASSED:
                        self._passed_with[job].update(held)

    def _movers(self, build: Build, job: str) -> set[int]:
        queued = {number for number in build.changes if number in self._changes}
        # Two changes can move a digest together that neither moves alone, by a new dependency.
        return {number for number in queued if job in self._own(self._changes[number])} or queued

    def setback(self, changes: tuple[Change, ...], company: Set[int], lacks: Digests) -> Trouble | None:
        """What rules out building these digests again, a true failure before anything else."""
        found = []
        for job, digest in lacks.items():
            evidence = self._queue.evidence.get(digest)
            if evidence and evidence.final and self._has_failed(job, digest) and not _forced(changes, evidence.at):
                result = Result(Outcome.FAILED, f"Job {code(job)} failed.", evidence.run, evidence.at)
                return Trouble(job, digest, result, final=True)
        for job in sorted(lacks.keys() & self.troubled):
            same = [one for one in self._within(company, job) if one.digest == lacks[job]]
            allowed = {Outcome.FAILED: self._retries(job), Outcome.UNPROVEN: 0}
            interruptions = 0 if job in self._queue.policy.unverified else MOST_INTERRUPTIONS - 1
            for outcome in (Outcome.FAILED, Outcome.UNPROVEN, Outcome.INTERRUPTED):
                alike = [one for one in same if one.result.outcome is outcome]
                found += alike[allowed.get(outcome, interruptions) :][-1:]
        return min(found, key=lambda one: one.result.outcome is not Outcome.FAILED, default=None)

    def conviction(self, change: Change, lacks: Digests) -> Trouble | None:
        """In a busy queue the base moves under each retry. Enough failures that were this change's alone settle it."""
        for job in sorted(self.blame[change.number].keys() & lacks.keys()):
            failures = self._failures(change, job, {change.number})
            current = [one for one in failures if one.digest == lacks[job]]
            if current and len(failures) > self._retries(job):
                return current[-1]
            spare = 0 if job in self._queue.policy.unverified else self._retries(job) + 1
            latest = failures[-1].build if len(failures) > spare else None
            if latest and latest.serial >= change.first_build:
                return failures[-1]
            if hangs := [one for one in self._within({change.number}, job) if _is_hang_of(change, one)]:
                return hangs[-1]
        return None

    def first_failure(self, change: Change, job: str) -> Trouble | None:
        """Since it was labelled, if there was one."""
        failures = self._failures(change, job, self._changes.keys())
        recent = [one for one in failures if one.build and one.build.serial >= change.first_build]
        return next(iter(recent or failures), None)

    def has_just_failed(self, change: Change, job: str, digest: str) -> bool:
        """Whether this digest has failed or hung since the change was labelled."""
        builds = (build for build, result in self._troubles.get(job, ()) if result.broke)
        return any(build.plan[job] == digest and build.serial >= change.first_build for build in builds)

    def is_retry(self, changes: tuple[Change, ...], jobs: Digests) -> bool:
        """Whether one of these jobs has come to nothing on the same digest, or for the last of these changes alone.

        A build that is needed because the changes beneath it are others now would be needed had nothing failed.
        """
        last = changes[-1].number
        return any(
            build.plan[job] == jobs[job] or (last in build.changes and self._movers(build, job) == {last})
            for job in jobs.keys() & self.troubled
            for build, _ in self._troubles[job]
        )

    def _failures(self, change: Change, job: str, company: Set[int]) -> list[Trouble]:
        failures = (one for one in self._within(company, job) if one.result.outcome is Outcome.FAILED)
        return [one for one in failures if one.build and change.number in one.build.changes]

    def _retries(self, job: str) -> int:
        policy = self._queue.policy
        if job in policy.unverified:
            return 0
        return 0 if policy.only_flaky and not self._queue.experience.is_flaky(job) else policy.retries

    def _within(self, company: Set[int], job: str) -> list[Trouble]:
        """The job's troubles in builds that held no queued change but these."""
        return [
            Trouble(job, build.plan[job], result, build)
            for build, result in self._troubles[job]
            if build.changes and all(number in company or number not in self._changes for number in build.changes)
        ]


def _is_hang_of(change: Change, trouble: Trouble) -> bool:
    return trouble.result.hung and trouble.build is not None and change.number in trouble.build.changes


def _forced(changes: tuple[Change, ...], failed_at: float) -> bool:
    return any(change.forced and failed_at <= change.queued_at for change in changes)


class BaseHealth:
    """What builds of the base alone have shown."""

    def __init__(self, queue: Snapshot) -> None:
        self._digests = queue.base.digests
        self._builds = [build for build in queue.builds if not build.changes]
        tried, allowed = {job for build in self._builds for job in build.plan}, min(1, queue.policy.retries)
        # A hang has taken a whole timeout already, and is seldom a flake.
        self.failing = frozenset(job for job in tried if sum(1 + one.hung for one in self.failures(job)) > allowed)

    def tries(self, job: str) -> list[Build]:
        """On the base as it is or was, the oldest first."""
        return [build for build in self._builds if job in build.plan]

    def present_tries(self, job: str) -> list[Build]:
        return [build for build in self.tries(job) if build.plan[job] == self._digests.get(job)]

    def failures(self, job: str) -> list[Result]:
        """With its hangs. On the base as it is, since the job last passed or was skipped there."""
        failures: list[Result] = []
        for result in (build.result(job) for build in self.present_tries(job)):
            if result.broke:
                failures.append(result)
            elif result.outcome in (Outcome.PASSED, Outcome.UNPROVEN):
                failures = []
        return failures

    def has_recovered(self, job: str, first_build: int) -> bool:
        """Whether the job has failed on the base since that build, and no longer does."""
        failed = (build.result(job).broke for build in self.tries(job) if build.serial >= first_build)
        return any(failed) and not self.failures(job)
