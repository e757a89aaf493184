"""What becomes of a suspect. Before anyone is blamed for a job, that job is tried on the base alone.

If it fails or hangs there too, those who need it wait. Each is still built once, alone, since it may be the fix.
"""

from collections import defaultdict
from collections.abc import Sequence, Set
from dataclasses import replace

from mergebot.planning.model import Build, Change, Outcome
from mergebot.planning.reasons import Ejection
from mergebot.planning.scheduler.line import Surveys
from mergebot.planning.scheduler.runners import Costs
from mergebot.planning.scheduler.steps import Candidate, Eject, Policy, Snapshot, Trouble
from mergebot.planning.scheduler.suspicion import LIKELY, MOST_INTERRUPTIONS

_LOOK_AGAIN = 15 * 60.0
"""Time between builds of a failing base. It is built again in case the fault lies outside the tree."""
# A base that is broken in the same way fails about as soon as the suspect did. CI may also never run a build with an
# empty diff.
_AWAITED = 1.5
"""How many times as long as a change's failure took the bot waits for that job on the base. Then the change is
ejected."""
_GRACE = 20.0
"""Time that is added to that wait. A CI that never starts on the base costs no more than the two together."""
LEAST_BLAME = 0.05
_ALL_BUT_CERTAIN = 0.95
_SHARE = 4
"""How many times over the runners must suffice to test each suspect of a failure alone. With fewer, the batch is halved
around its suspects instead."""


class Trials:
    def __init__(self, queue: Snapshot, surveys: Surveys, now: float) -> None:
        self._queue, self._surveys, self._now = queue, surveys, now
        self._suspicion, self._base = surveys.suspicion, surveys.base_health
        self.running: set[str] = set()  # the digests of base builds that are awaited
        self.wanted: dict[str, str] = {}  # the jobs to try on the base
        self.wake_at: float | None = None

    def pardons(self) -> list[Change]:
        """Those whose failures coincided with the base's, now that the base is mended."""
        waited = {place.number for place in self._queue.places if not self._base.failing.issuperset(place.base_fails)}
        blame = self._suspicion.blame
        return [
            change
            for change in self._queue.changes
            if change.number in waited
            or any(self._base.has_recovered(job, change.first_build) for job in blame.get(change.number, ()))
        ]

    def hear(self, suspect: Candidate) -> Eject | None:
        """Eject it, or else leave it only the runs that would settle its case."""
        [change] = suspect.changes
        # Nobody is ejected for a build that held a change which is still queued: the fault may be that one's.
        verdict = (None if suspect.ahead else suspect.setback) or self._suspicion.conviction(change, suspect.lacks)
        if verdict and (verdict.final or not verdict.result.broke):
            return _ejection(change, verdict, self._queue.policy)
        if suspect.base_fails:
            self._await_a_fix(suspect)
            return None
        blame = self._suspicion.blame[change.number]
        charged = {job for job in suspect.lacks if blame.get(job, 0) >= LIKELY} | ({verdict.job} if verdict else set())
        cleared = [job for job in sorted(charged) if self._base_is_cleared(job, change, verdict)]
        if verdict and verdict.job in cleared:
            return _ejection(change, verdict, self._queue.policy)
        if suspect.setback:  # it keeps what it could use if those ahead are at fault
            own = self._surveys.own(change)
            suspect.unstarted = {}
            suspect.narrow_to({job for job, digest in suspect.needs.items() if own.get(job) == digest})
        elif self._queue.experience.reads_plan and not suspect.out_of_retries:
            suspect.narrow_to(blame.keys())
        return None

    def _await_a_fix(self, suspect: Candidate) -> None:
        for job in suspect.base_fails:
            self._look_again(job)
        if any(
            self._suspicion.has_just_failed(suspect.changes[0], job, suspect.lacks[job]) for job in suspect.base_fails
        ):
            suspect.narrow_to(())
        elif self._queue.experience.reads_plan:
            suspect.narrow_to(suspect.base_fails)

    def _base_is_cleared(self, job: str, change: Change, verdict: Trouble | None) -> bool:
        hang = verdict if verdict and verdict.job == job and verdict.result.hung else None
        digest, failure = self._queue.base.digests.get(job), hang or self._suspicion.first_failure(change, job)
        if digest is None or failure is None or job in self._queue.policy.unverified:
            return True
        if self._base.failures(job):
            self._look_again(job)
            return False
        evidence = self._queue.evidence.get(digest)
        proven_at = evidence.at if evidence and evidence.passed else None
        if proven_at is not None and proven_at > failure.result.at:
            return True
        # An earlier base speaks for this one only if this one landed with proof.
        tries = self._base.present_tries(job) if proven_at is None else self._base.tries(job)
        tries = [build for build in tries if self._started(build) >= failure.result.at]
        outcomes = [build.result(job).outcome for build in tries if not build.result(job).hung]
        if {Outcome.PASSED, Outcome.UNPROVEN} & {*outcomes} or outcomes.count(
            Outcome.INTERRUPTED
        ) >= MOST_INTERRUPTIONS:
            return True
        awaited = self._try(job, tries, self._now)
        patience = _AWAITED * (failure.result.at - self._started(failure.build)) + _GRACE
        given_up_at = min((self._started(build) + patience for build in awaited), default=None)
        self._wake(given_up_at)
        return given_up_at is not None and given_up_at <= self._now

    def _look_again(self, job: str) -> None:
        """A first failure of the base is checked at once. After that, there is no hurry."""
        tries = self._base.present_tries(job)
        ended = [build.result(job) for build in tries if build.result(job).outcome is not Outcome.PENDING]
        hurry = job not in self._base.failing and ended[-1].outcome is Outcome.FAILED
        self._try(job, tries, self._now if hurry else ended[-1].at + _LOOK_AGAIN)

    def _try(self, job: str, tries: Sequence[Build], due_at: float) -> list[Build]:
        """See that the job runs on the base when it is due. Returns the tries that are running."""
        running = [build for build in tries if build.open and build.result(job).outcome is Outcome.PENDING]
        self.running.update(build.plan[job] for build in running)
        if not running and due_at <= self._now and job not in self._queue.policy.unverified:
            self.wanted[job] = self._queue.base.digests[job]
        elif not running:
            self._wake(due_at)
        return running

    def _started(self, build: Build | None) -> float:
        return self._now if build is None or build.started_at is None else build.started_at

    def _wake(self, at: float | None) -> None:
        if at is not None and at > self._now:
            self.wake_at = min(at, self.wake_at or at)


def _ejection(change: Change, verdict: Trouble, policy: Policy) -> Eject:
    failed = verdict.result.outcome is Outcome.FAILED
    again = failed and (verdict.build is None or verdict.build.serial < change.first_build)
    reason = replace(Ejection.UNPROVEN(result=verdict.result.reason), url=verdict.result.url)
    if verdict.job in policy.unverified and verdict.result.outcome is not Outcome.UNPROVEN:
        reason = reason.and_also(Ejection.NOT_RETRIED(job=verdict.job, step=policy.unverified[verdict.job]))
    return Eject(change, reason, verdict if failed else None, again, verdict if verdict.result.hung else None)


class Inquiries:
    """Finds the culprit: the failed job runs on each suspect by itself, all at once, where that takes few runners."""

    def __init__(self, queue: Snapshot, candidates: Sequence[Candidate], surveys: Surveys, costs: Costs) -> None:
        """Takes out of each suspect's `unstarted` what an inquiry will settle."""
        self._queue, self._surveys, self._costs = queue, surveys, costs
        self.running: set[str] = set()  # digests, worth finishing even if the base has moved since
        self.wanted: list[Candidate] = []
        accused: dict[str, dict[Change, Candidate]] = defaultdict(dict)
        for candidate in candidates:
            for change in candidate.changes:
                for job, blame in surveys.suspicion.blame[change.number].items():
                    if blame >= LEAST_BLAME and job not in queue.policy.unverified:
                        accused[job][change] = candidate
        for job, suspects in accused.items():
            self._look_into(job, suspects)

    def _look_into(self, job: str, suspects: dict[Change, Candidate]) -> None:
        queue, numbers = self._queue, {change.number for change in suspects}
        under_way = self._under_way(job, numbers)
        self.running.update(under_way.values())
        divisible = queue.experience.reads_plan
        cheap = divisible and len(numbers) * self._costs.runners[job] <= queue.policy.runners / _SHARE
        for change, candidate in suspects.items():
            # With nobody else in the build, a failure can convict at once.
            convicting = self._surveys.suspicion.blame[change.number][job] >= _ALL_BUT_CERTAIN and not candidate.setback
            own_run_tells = (
                job in candidate.lacks and not candidate.setback and suspects.keys() & candidate.tree == {change}
            )
            settled = change.number in under_way
            if not settled and (convicting or (cheap and not own_run_tells)):
                settled = self._ask(change, job)
            if settled and candidate.aside:
                candidate.unstarted = {
                    one: digest for one, digest in candidate.unstarted.items() if one != job and divisible
                }

    def _under_way(self, job: str, suspects: Set[int]) -> dict[int, str]:
        """The digest of each running build of the job whose last change is its only suspect, by that suspect."""
        found = {}
        for build in self._queue.builds:
            if build.open and job in build.plan and build.result(job).outcome is Outcome.PENDING:
                held = [number for number in build.changes if number in suspects]
                if held and held[0] == build.changes[-1] and self._surveys.suspicion.stands(build, job):
                    found[held[0]] = build.plan[job]
        return found

    def _ask(self, change: Change, job: str) -> bool:
        alone = None if change.after else self._surveys.candidate((change,), ())
        if alone is None or job not in alone.unstarted or alone.setback:
            return False
        if not self._surveys.may_start(alone.changes, alone.unstarted):
            return False
        if self._queue.experience.reads_plan:
            alone.narrow_to([job])
        alone.aside = True
        self.wanted.append(alone)
        return True
