"""What a green check on a build must withstand before it is a pass.

1. All of the job's checks have come: those that its pull requests had show which to expect.
2. No required check objects, or is still to report.
3. The build skipped no test that its pull requests ran.
"""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

from mergebot.actions.guards import CALLING_JOB, caller_of
from mergebot.actions.naming import overlaps
from mergebot.actions.workflows import Scripts
from mergebot.diagnosis import omissions
from mergebot.diagnosis.ci import Ci, Setting
from mergebot.diagnosis.findings import Cause, Finding, advised, distinct
from mergebot.diagnosis.omissions import Skip
from mergebot.diagnosis.producers import Producer
from mergebot.engine.base import Base
from mergebot.engine.context import Context
from mergebot.git import GitError
from mergebot.git.trees import read_workflows, text_reader
from mergebot.github import Unavailable
from mergebot.planning.ci import vetoes
from mergebot.planning.ci.verdicts import NEVER_STARTED_ADVICE, Judgement, Report, judge_build
from mergebot.planning.ci.vetoes import expectation
from mergebot.planning.commit_messages import heads_in, skips_in
from mergebot.planning.facts import Check, RunJob, WorkflowRun
from mergebot.planning.model import Job, Outcome, Result
from mergebot.planning.rule import in_force
from mergebot.store.tables import BuildRow

_MOST_HEADS = 10  # of one build, from its last. Each change further ahead has been compared with an earlier build
_LOOK_AGAIN = 60.0  # at a pull request's own run, whose end tells no build
_UNTOLD = 2  # jobs of one name, in a workflow that cannot be read. So its whole run is waited for

T = TypeVar("T")
log = logging.getLogger(__name__)


class BuildWorkflows:
    """The build's own workflows. They are read only when a result depends on them."""

    def __init__(self, context: Context, build: BuildRow) -> None:
        self._context, self._commit = context, build.commit

    def declares(self, workflow: str, job: Job) -> int:
        return self._ask(lambda ci: ci.declares(workflow, job), _UNTOLD)

    def makers(self, job: Job) -> dict[str, bool]:
        return self._ask(lambda ci: ci.makers(job), {})

    def producers_in(self, workflow: str) -> list[Producer]:
        return self._ask(lambda ci: ci.producers_in(workflow), [])

    def with_advice(self, result: Result, job: Job, report: Report) -> Result:
        if result.outcome not in (Outcome.UNPROVEN, Outcome.INTERRUPTED):
            return result
        found: list[Finding] = self._ask(lambda ci: distinct(ci.of_job(job)), []) if self._files else []
        if result.outcome is Outcome.INTERRUPTED:
            found = [one for one in found if one.cause is Cause.CONCURRENCY]
        elif (seen := report.result(job)) is None:
            found = [one for one in found if one.cause is not Cause.CONCURRENCY]
        else:
            found = [one for one in found if one.cause is Cause.CONDITION and seen.outcome is Outcome.UNPROVEN]
        certain = [one for one in found if one.stalls]
        reason = result.reason.removesuffix(NEVER_STARTED_ADVICE).rstrip() if certain else result.reason
        return replace(result, reason=advised(reason, certain or found))

    def _ask(self, question: Callable[[Ci], T], otherwise: T) -> T:
        try:
            return question(self._ci)
        except (GitError, Unavailable):
            raise
        except Exception:  # no workflow, however odd, may keep a result from being recorded
            log.warning("queue %d: the workflows of %s", self._context.queue.id, self._commit, exc_info=True)
            return otherwise

    @cached_property
    def heads(self) -> list[str]:
        """Those of the pull requests in the build."""
        return heads_in(self.message)

    @cached_property
    def message(self) -> str:
        return self._context.mirror.read_object(self.commit).partition(b"\n\n")[2].decode(errors="replace").strip()

    @cached_property
    def _files(self) -> Mapping[str, bytes]:
        return read_workflows(self._context.mirror, self.commit)

    @cached_property
    def commit(self) -> str:
        """The build's, once the mirror has it."""
        if self._context.mirror.fetch_commits([self._commit]):
            raise Unavailable(f"the build's commit {self._commit} cannot be fetched")
        return self._commit

    @cached_property
    def _ci(self) -> Ci:
        context, commit = self._context, self.commit
        diff = ("diff-tree", "-r", "-z", "--name-only", f"{commit}^", commit)
        changed = set(context.mirror.run(*diff).split("\0")) - {""} if self._files else set()
        setting = Setting(context.queue.base, context.repo.facts.default_branch, changed=changed)
        return Ci(self._files, setting, Scripts.of(text_reader(context.mirror, commit)) if self._files else Scripts())


class Scrutiny:
    def __init__(
        self, context: Context, base: Base, build: BuildRow, workflows: BuildWorkflows, report: Report
    ) -> None:
        self._context, self._base, self._workflows, self._report = context, base, workflows, report
        self._build, self._planned, self._now = build, list(build.planned_jobs.values()), context.clock()
        self._run_jobs: dict[int, list[RunJob]] = {}

    def judge(self, *, started_at: float, held: Set[str], passed_before: Set[str]) -> Judgement:
        def judge_of(jobs: Sequence[Job], held: Set[str]) -> Judgement:
            return judge_build(jobs, self._report, self._base.timeouts, started_at=started_at, now=self._now, held=held)

        judged = judge_of(self._planned, held)
        if open_ended := [job for job in self._newly_passed(judged, passed_before) if "*" in "".join(job.checks)]:
            expected = [expectation(job, self._jobs, self._report, self._heads) for job in open_ended]
            early = {one.job.name: one.not_before for one in expected if self._now < one.not_before}
            jobs = {job.name: job for job in [*self._planned, *(one.job for one in expected)]}
            judged = judge_of(list(jobs.values()), held | early.keys()).no_later_than(*early.values())
        # Someone may run a required check again, long after its build began. It gets its timeouts anew.
        judged, required = self._vetoed(judged, self._now if passed_before else started_at)
        for job in self._newly_passed(judged, passed_before):
            if not job.accept_skipped and (result := self._omission(job, required)):
                judged = Judgement(judged.results | {job.name: result}, judged.deadline)
                if result.outcome is Outcome.PENDING:
                    judged = judged.no_later_than(self._now + _LOOK_AGAIN)
        return judged

    def _newly_passed(self, judged: Judgement, before: Set[str]) -> list[Job]:
        fresh = (job for job in self._planned if job.name not in before)
        return [job for job in fresh if judged.results[job.name].outcome is Outcome.PASSED]

    @cached_property
    def _jobs(self) -> vetoes.Jobs:
        planned, entries = {job.name for job in self._planned}, self._base.config.jobs.items()
        fallback = self._base.survey_of(self._context.mirror.commit(self._workflows.commit).tree).fallback
        return vetoes.Jobs(
            self._planned,
            [job for job in self._base.survey().jobs.values() if job.name not in planned],
            [Job(name, entry.checks, entry.workflow) for name, entry in entries if entry.only],
            unread=bool(fallback and fallback.digests.items() & self._build.plan.items()),
        )

    @cached_property
    def _heads(self) -> list[Report]:
        return [Report.of_head(self._context.repo.checks(head)) for head in self._workflows.heads[-_MOST_HEADS:]]

    # Required checks

    def _vetoed(self, judged: Judgement, started_at: float) -> tuple[Judgement, Sequence[Job]]:
        quarantined = {job.name for job in self._planned if in_force(self._base.quarantine, job.name, self._now)}
        if not vetoes.could_land(judged, quarantined):
            return judged, ()
        learned = self._context.queue.learned
        veto = vetoes.judge_required(
            vetoes.required_jobs(self._base.rules.required_checks, self._jobs, self._report),
            self._jobs,
            self._report,
            self._base.timeouts,
            to_come=self._is_to_come,
            behind=self._behind,
            on_builds=learned.on_builds,
            started_at=started_at,
            now=self._now,
        )
        self._context.queue.learn(replace(learned, on_builds={**learned.on_builds, **veto.on_builds}))
        if veto.result and veto.by:
            veto = replace(veto, result=self._workflows.with_advice(veto.result, veto.by, self._report))
        return vetoes.with_veto(judged, veto, quarantined), veto.checks

    def _is_to_come(self, required: Job) -> bool | None:
        makers, runs = self._workflows.makers(required), self._report.runs
        ended = {run.workflow for run in runs if run.conclusion}
        running = any(self._workflows.declares(run.workflow, required) for run in runs if not run.conclusion)
        if running or makers:
            return running or any(started for workflow, started in makers.items() if workflow not in ended)
        return None

    def _behind(self, check: Check) -> set[Check] | None:
        run = self._report.run_of(check)
        if run is None or not (producers := self._workflows.producers_in(run.workflow)):
            return None
        needed = omissions.needed_by(check.name, producers)
        return {other for other in self._checks_in(run) if any(overlaps(one.name, other.name) for one in needed)}

    def _checks_in(self, run: WorkflowRun) -> list[Check]:
        return [check for check in self._report.checks if check.suite_id == run.suite_id]

    # Skipped tests

    def _omission(self, job: Job, required: Sequence[Job]) -> Result | None:
        checks = [check for one in [job, *required] for check in self._report.checks_of(one)]
        pending = None
        for run in dict.fromkeys(filter(None, map(self._report.run_of, checks))):
            for skip in self._skips(run, [check for check in checks if check.suite_id == run.suite_id]):
                own_runs = [one for one in self._own_runs if run.path in (one.path, caller_of(one.path))]
                if any(skip.ran_in(self._named_as_in(run, one)) for one in own_runs):
                    return Result(Outcome.UNPROVEN, skip.reason, run.url, self._now)
                if any(self._may_yet_run(skip, one, self._named_as_in(run, one)) for one in own_runs):
                    pending = Result(url=run.url)
        return pending

    def _named_as_in(self, run: WorkflowRun, own: WorkflowRun) -> list[RunJob]:
        """The jobs of a pull request's own run, under the names that they have in the build's."""
        prefix = "" if run.path == own.path else f"{CALLING_JOB} / "
        return [replace(job, name=prefix + job.name) for job in self._jobs_of(own)]

    def _may_yet_run(self, skip: Skip, run: WorkflowRun, jobs: Sequence[RunJob]) -> bool:
        if run.conclusion or self._now >= run.started_at + self._base.timeouts.finish:
            return False
        same = [job for job in jobs if overlaps(skip.job, job.name)]
        return not same or not all(job.conclusion for job in same)

    def _skips(self, run: WorkflowRun, checks: Sequence[Check]) -> Iterator[Skip]:
        """In these checks of one run, and in all that they need."""
        if not self._workflows.heads:
            return
        producers, jobs = self._workflows.producers_in(run.workflow), self._jobs
        known = {name for job in [*jobs.planned, *jobs.left_out] for name in (job.name, job.package) if name}
        names = {check.name for check in checks}
        needed = [one for name in names for one in omissions.needed_by(name, producers)]
        own = [one for one in producers if any(_stands_for(name, one.name) for name in names)]
        ran = {check.name for check in self._checks_in(run) if check.conclusion != "skipped"}
        skips = omissions.skipped_jobs([*own, *needed], ran, known, skips_in(self._workflows.message))
        yield from (skip for skip in skips if not jobs.excuses(skip.job))
        relied_on = {name for name in ran if name in names or any(overlaps(one.name, name) for one in needed)}
        doubtful = {name for name in relied_on if omissions.may_skip_steps(name, producers, known)}
        if doubtful := {name for name in doubtful if not jobs.excuses(name)}:
            for job in self._jobs_of(run):
                yield from omissions.skipped_steps(job, producers, known) if job.name in doubtful else ()

    @cached_property
    def _own_runs(self) -> list[WorkflowRun]:
        runs = (run for head in self._workflows.heads[-_MOST_HEADS:] for run in self._context.repo.workflow_runs(head))
        return [run for run in runs if run.event in ("pull_request", "push")]

    def _jobs_of(self, run: WorkflowRun) -> list[RunJob]:
        if run.id not in self._run_jobs:
            self._run_jobs[run.id] = self._context.repo.jobs(run)
        return self._run_jobs[run.id]


def _stands_for(check: str, made: str) -> bool:
    """A matrix or a call that is skipped shows as one check, without the endings that its legs would have."""
    return overlaps(made, check) or made.startswith((f"{check} (", f"{check} / ")) or "${{" in check
