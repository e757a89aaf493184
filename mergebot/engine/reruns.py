"""Running a job again: which jobs may not be, and retrying in a build that failed, by GitHub's re-run of failed jobs.

asked for -> its run ends -> sent, once -> begun | abandoned, and the scheduler asks for the retry anew

A new build takes its place if GitHub refuses, if the outcome is still unknown after the in-flight bound, or if the
run has not ended within `timeouts.finish`.
"""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto
from fnmatch import fnmatchcase
from glob import escape

from mergebot.config import Config, ConfigError
from mergebot.config.model import definition_digest
from mergebot.engine import effects
from mergebot.engine.base import Base, config_in
from mergebot.engine.builds import Builds
from mergebot.engine.context import RETRY_SECONDS, Context
from mergebot.engine.entries import Entries
from mergebot.planning.ci import failures
from mergebot.planning.ci.failures import Rerun
from mergebot.planning.ci.verdicts import Report
from mergebot.planning.lifecycles import EntryState
from mergebot.planning.model import Outcome, Result
from mergebot.planning.scheduler import StartBuild
from mergebot.store import Write
from mergebot.store.builds import charge_retry, refund_retry
from mergebot.store.tables import BuildRow, EffectState, EntryRow
from mergebot.store.verifications import is_verified


class _Progress(Enum):
    WAITING = auto()
    BEGUN = auto()
    HOPELESS = auto()


def instead_of(context: Context, start: StartBuild, builds: Builds, entries: Entries) -> BuildRow | None:
    """The build in which these jobs will be run again, if that is better than a new one."""
    for build in reversed(builds.open):
        if not _has_failed(build, start) or not (build.changes or build.base_only):
            continue
        if failures.counts_against(start.changes, build.id, build.changes, entries.landed_among(set(build.changes))):
            with context.isolated(f"build {build.key}"):
                return build if _ask(context, build, start) else None
    return None


def _has_failed(build: BuildRow, start: StartBuild) -> bool:
    return all(
        build.plan.get(job) == digest
        and build.results.get(job, {}).get("outcome") == Outcome.FAILED
        and not build.reruns.get(job, {}).get("abandoned")
        for job, digest in start.jobs.items()
    )


def _ask(context: Context, build: BuildRow, start: StartBuild) -> bool:
    report, jobs = Report.of_build(context.repo.checks(build.commit)), build.planned_jobs
    wanted = {job: rerun for job in start.jobs if (rerun := failures.rerun_of(jobs[job], report, context.clock()))}
    reads_plan = context.queue.learned.reads_plan
    if len(wanted) < len(start.jobs) or not failures.is_cheaper(
        wanted.keys(), list(jobs.values()), report, reads_plan=reads_plan
    ):
        return False
    # A job that fails while another waits for the same run to end shares that one's re-run.
    paid = {run for rerun in build.job_reruns.values() if rerun.awaited for run in rerun.runs}
    charged = start.retry and any(run not in paid for rerun in wanted.values() for run in rerun.runs)
    author = start.changes[-1].author if charged else None
    first = next(iter(wanted))
    build.set_reruns(wanted | {first: replace(wanted[first], charged_to=author)})
    build.set_results(dict.fromkeys(wanted, Result()))
    text = f"only what failed is run again, for {', '.join(sorted(wanted))}"
    line = context.journal.line("retry", text, build.number, build.key)
    context.journal.save(build, line, *(charge_retry(context.journal, author) if author is not None else []))
    return True


def advance(context: Context, builds: Builds, base: Base) -> bool:
    """Take each re-run as far as it can go. Returns whether any was abandoned."""
    upset = False
    for build in builds.open:
        if awaited := {job: rerun for job, rerun in build.job_reruns.items() if rerun.awaited}:
            upset |= _advance(context, build, awaited, base)
    return upset


def _advance(context: Context, build: BuildRow, awaited: dict[str, Rerun], base: Base) -> bool:
    """Hundreds of jobs may share one run, which is asked about once."""
    runs = dict.fromkeys((run for rerun in awaited.values() for run in rerun.runs.items()), _Progress.WAITING)
    for run in runs:
        with context.isolated(f"build {build.key}"):
            runs[run] = _send(context, build, *run)
    now, moved = context.clock(), {}
    along: list[Write] = []
    for job, rerun in awaited.items():
        progress, patience_ends = {runs[run] for run in rerun.runs.items()}, rerun.asked_at + base.timeouts.finish
        if progress == {_Progress.BEGUN}:
            moved[job] = replace(rerun, begun_at=now)
            build.deadline = now + RETRY_SECONDS  # it may have begun, and ended, long before that was known
        elif _Progress.HOPELESS not in progress and now < patience_ends:
            context.wake(patience_ends)
        else:
            moved[job] = replace(rerun, abandoned=True)
            build.restore_failure(job)
            text = f"{job} was not run again in its build, so a new build takes its place"
            along.append(context.journal.line("retry", text, build.number, build.key))
            along += [] if rerun.charged_to is None else [refund_retry(context.journal, rerun.charged_to)]
    if moved:
        build.set_reruns(moved)
        context.journal.save(build, *along)
    return any(rerun.abandoned for rerun in moved.values())


def _send(context: Context, build: BuildRow, run_id: int, attempt: int) -> _Progress:
    key = f"build/{build.key}/rerun/{run_id}/{attempt}"
    record = effects.recall(context, key)
    if record is None or not record.sends:
        run = context.repo.workflow_run(run_id)
        if run is None:
            return _Progress.HOPELESS
        if run.attempt > attempt:  # somebody was quicker
            return _Progress.BEGUN
        if run.conclusion is None or run.attempt < attempt:
            return _Progress.WAITING
        effect = effects.RerunFailedJobs(key=key, number=build.number, run=run_id, attempt=attempt)
        record = effects.perform(context, effect)
    if record.state == EffectState.UNKNOWN and context.clock() < record.sent_at + context.in_flight:
        context.wake(min(record.sent_at + context.in_flight, context.clock() + RETRY_SECONDS))
        return _Progress.WAITING
    return _Progress.BEGUN if record.state == EffectState.DONE else _Progress.HOPELESS


def unverified(context: Context, base: Base, jobs: Collection[str], entries: Iterable[EntryRow] = ()) -> dict[str, str]:
    """The jobs that a second run might do harm by, each with a step that has outside effects and is not verified.

    A build runs its own tree's definition, so those that queued changes bring count as well as the base's.
    """
    merged = [base.merge(base.tip, one.head) for one in entries if one.gate and one.state == EntryState.QUEUED]
    return _among(context, _configs(context, base, [tree for tree in merged if isinstance(tree, str)]), jobs)


def unverified_in(context: Context, base: Base, tree: str) -> dict[str, str]:
    """The same for all the jobs of one tree, those that only its own config names included."""
    configs = _configs(context, base, [tree])
    return _among(context, configs, {*base.survey_of(tree).jobs, *(configs[-1].jobs.keys() - base.config.jobs.keys())})


def _configs(context: Context, base: Base, trees: Iterable[str]) -> list[Config]:
    configs = [base.config]
    for tree in trees:
        with suppress(ConfigError):
            configs.append(config_in(context, tree))
    return configs


def _among(context: Context, configs: Collection[Config], jobs: Collection[str]) -> dict[str, str]:
    runs = sorted({(job, step) for config in configs for job, keys in config.jobs.items() for step in keys.steps})
    doubted = {step for step in {step for _, step in runs} if not all(_is_safe(context, one, step) for one in configs)}
    return {job: step for entry, step in runs if step in doubted for job in jobs if _is_made_from(entry, job)}


def _is_made_from(entry: str, job: str) -> bool:
    """A job's name has its package filled in, and its workflow added if it has a namesake."""
    pattern = "*".join(map(escape, entry.split("{package}")))
    return fnmatchcase(job, pattern) or fnmatchcase(job, f"{pattern} (*.y*ml)")


def _is_safe(context: Context, config: Config, name: str) -> bool:
    step = config.steps.get(name)
    return step is None or not step.has_outside_effects or is_verified(context.journal, definition_digest(name, step))
