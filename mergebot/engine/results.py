"""Reading a build's checks into results and evidence. Its annotations and test reports help, and cannot stall it."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from mergebot.engine import evidence
from mergebot.engine.base import Base
from mergebot.engine.context import RETRY_SECONDS, Context
from mergebot.engine.evidence import StoredEvidence
from mergebot.engine.scrutiny import BuildWorkflows, Scrutiny
from mergebot.github import Refused, TooMany, Unavailable
from mergebot.junit import TestReport, read_archive
from mergebot.planning.ci import failures
from mergebot.planning.ci.experience import Experience, first_starts, heeded_plan, runners_taken
from mergebot.planning.ci.failures import Causes, Uploads, causes, shows_old_attempt
from mergebot.planning.ci.verdicts import Report
from mergebot.planning.facts import Artifact, Check, CommitChecks
from mergebot.planning.model import Job, Outcome, Result
from mergebot.planning.rule import in_force, proof
from mergebot.store import Write
from mergebot.store.evidence import drop_pass, failures_of, is_recorded
from mergebot.store.tables import BuildRow, EvidenceRow

_GIVEN_UP = (Outcome.UNPROVEN, Outcome.INTERRUPTED)
_MOST_ANNOTATED = 20
"""Failed checks of one build whose annotations are searched for a lost runner. The rest count as failures."""
_MOST_ARTIFACTS = 10
"""Artifacts of one job that are searched for test reports. The rest are not read."""
_MOST_AT_ONCE = 100  # artifacts of jobs that end together: each download is a counted request
"""Artifacts that are read for jobs that end together. The rest are not read."""
_MOST_BYTES = 10 * 2**20
"""Size of an artifact that is searched for test reports. A larger one is not read."""
_MOST_TESTS = 100
"""Failing tests of one job whose names are kept. With more, no quarantine of tests waives the failure."""

log = logging.getLogger(__name__)


def observe(context: Context, build: BuildRow, base: Base, *, glance: bool = False) -> bool:
    """Read a build's checks. Returns whether any result changed. A glance leaves one with none to its deadline."""
    with context.isolated(f"build {build.key}"):
        return read(context, build, base, glance=glance and not build.results)
    context.checks_went_unread = True
    record(context, build, {}, context.clock() + RETRY_SECONDS)
    return False


def read(context: Context, build: BuildRow, base: Base, *, glance: bool = False) -> bool:
    """Like `observe`, but raises if the checks cannot be read."""
    if build.started_at is None:
        return False
    try:
        reported = context.repo.checks(build.commit, idle_runs=not glance)
    except TooMany as excess:
        return _Reading(context, build, base, CommitChecks()).give_up(excess.message)
    if glance and not reported.checks:
        return False
    _count_seconds(build, reported.checks)
    return _Reading(context, build, base, _mark_losses(context, build, reported)).record()


def _count_seconds(build: BuildRow, checks: Sequence[Check]) -> None:
    """Of all that ran, asked for or not. A re-run's copy of a passed job keeps its name and time, and counts once."""
    ended, since = (check for check in checks if check.conclusion not in (None, "skipped")), build.last_start
    times = {f"{one.at:.0f} {one.name}": one.at - since if one.seconds is None else one.seconds for one in ended}
    build.count_seconds(times)


def record(
    context: Context, build: BuildRow, changed: Mapping[str, Result], deadline: float | None, *along: Write
) -> None:
    lines = []
    build.set_results(changed)
    for job, result in changed.items():
        text = f"{job}: {result.outcome}. {result.reason} {result.url}"
        lines.append(context.journal.line("result", text, build.number, build.key))
    build.deadline = deadline
    context.journal.save(build, *lines, *along)


class _Reading:
    def __init__(self, context: Context, build: BuildRow, base: Base, reported: CommitChecks) -> None:
        self._context, self._build, self._base, self._workflows = context, build, base, BuildWorkflows(context, build)
        self._report = Report.of_build(reported, self._workflows.declares)
        self._jobs, self._before = build.planned_jobs, build.job_results
        self._reruns, self._now = build.job_reruns, context.clock()
        self._started_at = build.last_start
        self._may_prove = not build.base_only or context.queue.learned.reads_plan
        self._tests = TestReports(context, self._report, base.config.test_reports.artifacts)

    def record(self) -> bool:
        context, build, jobs = self._context, self._build, list(self._jobs.values())
        held = {job.name for job in jobs if self._is_held(job)}
        passed = {job for job, result in self._before.items() if result.outcome is Outcome.PASSED}
        scrutiny = Scrutiny(context, self._base, build, self._workflows, self._report)
        judged = scrutiny.judge(started_at=self._last_start(), held=held, passed_before=passed)
        changed = {job: self._ours(one) for job, one in judged.results.items() if self._is_news(job, one, job in held)}
        changed = {
            job: one if one.vetoed else self._workflows.with_advice(one, self._jobs[job], self._report)
            for job, one in changed.items()
        }
        if changed:
            writes = [write for job, result in changed.items() for write in self._consequences(job, result)]
            learned = context.queue.learn(self._experience_after(changed))
            record(context, build, changed, judged.deadline, learned, *writes)
        elif judged.deadline != build.deadline:
            record(context, build, {}, judged.deadline)
        unasked = [self._record_unasked(job) for job in build.left_out_jobs]
        return bool(changed) or any(unasked)

    def give_up(self, why: str) -> bool:
        """Checks that cannot all be read prove nothing, and no longer uphold a pass that was read before."""
        result = self._ours(Result(Outcome.UNPROVEN, f"Its build's checks were not read. {why}", at=self._now))
        settled = (Outcome.UNPROVEN, Outcome.FAILED)
        changed = {job: result for job in self._jobs if self._before.get(job, Result()).outcome not in settled}
        if changed or self._build.deadline:
            writes = [write for job in changed for write in self._consequences(job, result)]
            record(self._context, self._build, changed, None, *writes)
        return bool(changed)

    def _experience_after(self, new: Mapping[str, Result]) -> Experience:
        """`new` holds the results that the build has yet to record."""
        build, report, jobs = self._build, self._report, list(self._jobs.values())
        experience = self._context.queue.learned
        passed = {job: result for job, result in new.items() if result.outcome is Outcome.PASSED}
        if passed and not build.base_only:
            failed = failures_of(self._context.journal, [build.plan[job] for job in passed])
            runners, flakes = runners_taken(jobs, report), Counter(row.digest for row in failed)
            starts = first_starts(jobs, report, pushed_at=build.started_at or build.created_at)
            for job, result in passed.items():
                seconds, flaked = max(0.0, result.at - starts[job]), flakes[build.plan[job]]
                experience = experience.after_pass(job, seconds=seconds, runners=runners[job], failures=flaked)
        finished = {*build.results, *new} == build.plan.keys()
        heeded = heeded_plan(jobs, build.left_out_jobs, report) if finished else None
        return experience if heeded is None else replace(experience, reads_plan=heeded)

    def _last_start(self) -> float:
        """Someone may run a job that has passed again, long after its build began. It gets its timeouts anew."""
        starts = [self._build.last_start]
        for job, before in self._before.items():
            if before.outcome is Outcome.PENDING:
                starts.append(before.at)
            elif before.outcome is Outcome.PASSED:
                found = self._report.result(self._jobs[job]) or Result()
                starts += [self._now] if found.outcome is Outcome.PENDING else []
        return max(starts)

    def _is_held(self, job: Job) -> bool:
        """Its failure is the last attempt's, or an exemption may depend on checks that are still running."""
        if (rerun := self._reruns.get(job.name)) and (rerun.awaited or shows_old_attempt(rerun, job, self._report)):
            return True
        quarantined = in_force(self._base.quarantine, job.name, self._now) and self._report.failures(job)
        return bool(quarantined) and self._report.busy and not self._report.has_every_check(job)

    def _is_news(self, job: str, result: Result, held: bool) -> bool:
        before = self._before.get(job, Result()).outcome
        if job in self._reruns and held and (self._reruns[job].awaited or before is not Outcome.PENDING):
            return False
        # Once a job is given up on, only a real result replaces that.
        return result.outcome != before and not (result.outcome is Outcome.PENDING and before in _GIVEN_UP)

    def _ours(self, result: Result) -> Result:
        """CI's clock is not ours, and it may give no address."""
        at = self._now if result.outcome is Outcome.PENDING else result.at
        at = min(max(at, self._build.created_at), self._context.clock())
        return replace(result, url=result.url or self._context.commit_url(self._build.commit), at=at)

    def _consequences(self, job: str, result: Result) -> Iterator[Write]:
        build = self._build
        if self._before.get(job, Result()).outcome is Outcome.PASSED:  # its check has been run again
            yield drop_pass(self._context.journal, build.plan[job], build.commit)
        proves = result.outcome is Outcome.PASSED and self._may_prove
        if proves or (result.outcome is Outcome.FAILED and not result.vetoed):
            yield from self._evidence(self._jobs[job], build.plan[job], result)

    def _evidence(self, job: Job, digest: str, result: Result) -> list[Write]:
        context, build, wanted = self._context, self._build, self._base.config.test_reports
        passed, tests, seconds = result.outcome is Outcome.PASSED, Tests(), 0.0
        if not passed:
            cause = self._causes(job)
            tests = self._tests.of_failure(cause)
            timed = [check.seconds for check in cause.checks if check.seconds is not None]
            seconds = max(0.0, sum(timed) if timed else result.at - self._started_at)
        elif wanted.on_success:
            tests = self._tests.of_pass(job)
        row = EvidenceRow(
            repository=context.queue.repository,
            job=job.name,
            digest=digest,
            passed=passed,
            run=result.url,
            commit=build.commit,
            at=result.at,
            number=build.number,
            seconds=seconds,
            tests=list(tests.failed),
            tests_whole=tests.whole,
        )
        return [row, *evidence.shown_by(context, row, tests.flaky, expires=job.expires)]

    def _causes(self, job: Job) -> Causes:
        """A brief job that merely came last looks like a summary check. So no exemption rests on that guess alone."""
        cause = causes(job, self._report, self._named)
        meant = any(entry.job for entry in in_force(self._base.quarantine, job.name, self._now))
        return cause if meant or not cause.summed_up else replace(cause, complete=False)

    @cached_property
    def _named(self) -> set[Check]:
        """The checks that are some job's by name."""
        jobs = (dict(self._base.survey().jobs) | self._jobs).values()
        return {check for job in jobs if job.checks or not job.workflow for check in self._report.checks_of(job)}

    def _record_unasked(self, job: Job) -> bool:
        """CI has run a job that the plan left out. If its digest had passed and now fails, that is evidence too."""
        context, build, report = self._context, self._build, self._report
        digest, result = build.left_out_digests.get(job.name), report.result(job)
        if digest is None or result is None or result.outcome is not Outcome.FAILED:
            return False
        asked = {check for one in self._jobs.values() for check in report.checks_of(one)}
        if not asked.isdisjoint([*report.failures(job), *causes(job, report).checks]):
            return False  # it may have failed for a job that was asked for
        result = self._ours(result)
        if is_recorded(context.journal, digest, build.commit, result.url):
            return False
        if not proof(job, digest, StoredEvidence(context), self._now):
            return False
        text = f"{job.name}: failed, though it was not asked for. {result.url}"
        line = context.journal.line("result", text, build.number, build.key)
        writes = self._evidence(job, digest, result)
        context.journal.save(line, *writes, context.queue.learn(context.queue.learned.after_flake(job.name)))
        return True


def _mark_losses(context: Context, build: BuildRow, reported: CommitChecks) -> CommitChecks:
    """Correct conclusions that mislead. A check's annotations are read once, and the answer kept with the build."""
    failed = [check for check in reported.checks if check.conclusion == "failure"]
    cancelled = [check for check in reported.checks if check.conclusion == "cancelled"]
    of_actions = {run.suite_id for run in reported.runs}
    for check in [*failed, *failures.unexplained(cancelled, failed)]:
        unread = check.annotations and check.suite_id in of_actions and str(check.id) not in build.annotated
        if unread and len(build.annotated) < _MOST_ANNOTATED:
            build.annotated = build.annotated | {str(check.id): _is_annotated_otherwise(context, check)}
            context.journal.save(build)
    lost = {one.id for one in failed if failures.says_lost(one, one.remark) or build.annotated.get(str(one.id))}
    late = {one.id for one in cancelled if build.annotated.get(str(one.id))}
    return failures.with_timeouts(failures.with_losses(reported, lost), late) if lost or late else reported


def _is_annotated_otherwise(context: Context, check: Check) -> bool:
    """Whether a failed check lost its runner, or a cancelled one ran out of time."""
    try:
        messages = context.repo.annotations(check.id)
        if check.conclusion == "cancelled":
            return any(map(failures.says_timed_out, messages))
        return any(failures.says_lost(check, message) for message in messages)
    except (Refused, Unavailable) as error:
        log.warning("queue %d, annotations of check %d: %s", context.queue.id, check.id, error)
        return False


@dataclass(frozen=True)
class Tests:
    failed: tuple[str, ...] = ()
    flaky: tuple[str, ...] = ()  # they passed when the test runner itself tried them again
    whole: bool = False  # the job failed for these tests, and for nothing else that can be seen


class TestReports:
    """Those that one build's checks uploaded. Each run's artifacts are listed once."""

    def __init__(self, context: Context, report: Report, globs: Sequence[str]) -> None:
        self._context, self._report, self._globs = context, report, globs
        self._uploads: dict[int, Uploads] = {}
        self._downloads_left = _MOST_AT_ONCE

    def of_failure(self, cause: Causes) -> Tests:
        read, all_read = self._read(cause.checks)
        explained = {maker for maker, one in read if one.failed}
        failed = sorted({test.name for _, one in read for test in one.failed})
        whole = cause.complete and all_read and explained.issuperset(cause.checks) and 0 < len(failed) <= _MOST_TESTS
        return Tests(tuple(failed[:_MOST_TESTS]), _flaky(read), whole)

    def of_pass(self, job: Job) -> Tests:
        return Tests(flaky=_flaky(self._read(self._report.checks_of(job))[0]))

    def _read(self, checks: Sequence[Check]) -> tuple[list[tuple[Check | None, TestReport]], bool]:
        """Each artifact's tests, with the check that made it; and whether all were read, whole and of a clear maker."""
        repo = self._context.repo
        found: list[tuple[Artifact, Check | None]] = []
        read: list[tuple[Check | None, TestReport]] = []
        try:
            for run in dict.fromkeys(filter(None, map(self._report.run_of, checks))):
                if run.id not in self._uploads:
                    self._uploads[run.id] = Uploads(run, self._report, repo.artifacts(run.id), self._globs)
                found += self._uploads[run.id].of(checks)
            for artifact, maker in found[: min(_MOST_ARTIFACTS, self._downloads_left)]:
                self._downloads_left -= 1
                if artifact.size <= _MOST_BYTES and (archive := repo.download(artifact.id, _MOST_BYTES)):
                    read.append((maker, read_archive(archive)))
        except (Refused, Unavailable) as error:
            log.warning("queue %d, test reports: %s", self._context.queue.id, error)
            return read, False
        return read, len(read) == len(found) and all(maker and not one.problems for maker, one in read)


def _flaky(read: Sequence[tuple[Check | None, TestReport]]) -> tuple[str, ...]:
    return tuple(sorted({test for _, one in read for test in one.flaky})[:_MOST_TESTS])
