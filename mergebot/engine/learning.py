"""Keeping a queue's experience up to date. Callers save the queue with whatever it learned from."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

from pydantic import TypeAdapter
from sqlmodel import col, select

from mergebot.engine import attempts
from mergebot.engine.base import Base
from mergebot.engine.context import Context
from mergebot.planning.ci.experience import Experience, first_starts, heeded_plan, runners_taken
from mergebot.planning.ci.verdicts import Report
from mergebot.planning.facts import Check
from mergebot.planning.lifecycles import EntryState
from mergebot.planning.model import Job, Outcome, Result
from mergebot.store.tables import BuildRow, EntryRow, EvidenceRow, QueueRow

_EXPERIENCE = TypeAdapter(Experience)
_JOBS = TypeAdapter(list[Job])


def experience_of(queue: QueueRow) -> Experience:
    return _EXPERIENCE.validate_python(queue.experience)


def learn_from_change(queue: QueueRow, *, broken: bool) -> QueueRow:
    queue.experience = _EXPERIENCE.dump_python(experience_of(queue).after_change(broken=broken))
    return queue


def learn_from_flake(queue: QueueRow, job: str) -> QueueRow:
    queue.experience = _EXPERIENCE.dump_python(experience_of(queue).after_flake(job))
    return queue


def learn_of_checks(queue: QueueRow, on_builds: Mapping[str, bool]) -> None:
    experience = experience_of(queue)
    queue.experience = _EXPERIENCE.dump_python(replace(experience, on_builds={**experience.on_builds, **on_builds}))


def learn_from_build(context: Context, build: BuildRow, report: Report, new: Mapping[str, Result]) -> QueueRow:
    """`new` holds the results that the build has yet to record."""
    queue, jobs = context.queue, _JOBS.validate_python(build.jobs)
    experience = experience_of(queue)
    passed = {job: result for job, result in new.items() if result.outcome is Outcome.PASSED}
    if passed and not build.base_only:
        runners, failures = runners_taken(jobs, report), _failures(context, [build.plan[job] for job in passed])
        starts = first_starts(jobs, report, pushed_at=build.started_at or build.created_at)
        for job, result in passed.items():
            seconds = max(0.0, result.at - starts[job])
            experience = experience.after_pass(
                job, seconds=seconds, runners=runners[job], failures=failures[build.plan[job]]
            )
    if {*build.results, *new} == build.plan.keys():
        heeded = heeded_plan(jobs, _JOBS.validate_python(build.left_out), report)
        experience = experience if heeded is None else replace(experience, reads_plan=heeded)
    queue.experience = _EXPERIENCE.dump_python(experience)
    return queue


def _failures(context: Context, digests: list[str]) -> Counter[str]:
    failed = select(EvidenceRow.digest).filter_by(repository=context.queue.repository, passed=False, dropped=False)
    return Counter(context.journal.all(failed.where(col(EvidenceRow.digest).in_(digests))))


# Counting the runners' time, for the dashboard's charts. Nothing is decided by it.


def count_checks(build: BuildRow, checks: Iterable[Check]) -> None:
    """All that ran, asked for or not. A re-run's copy of a passed job keeps its name and time, and counts once."""
    ended = (check for check in checks if check.conclusion not in (None, "skipped"))
    since = attempts.last_start(build)
    times = {f"{one.at:.0f} {one.name}": one.at - since if one.seconds is None else one.seconds for one in ended}
    _add(build, times)


def count_cut_short(context: Context, build: BuildRow) -> None:
    """A retired build is not read again, so its unfinished jobs are taken to have run until now."""
    if build.started_at is None:
        return
    known, results = experience_of(context.queue).jobs, attempts.results_of(build)
    elapsed = context.clock() - attempts.last_start(build)
    pending = [job for job in build.plan if job in known and results.get(job, Result()).outcome is Outcome.PENDING]
    _add(build, {f"cut {job}": min(elapsed, known[job].seconds) * known[job].runners for job in pending})


def price_landings(context: Context, entries: Iterable[EntryRow], base: Base) -> None:
    """Note what one run of every job would have taken. A job that has never been timed counts as nothing."""
    landed = [entry for entry in entries if entry.state == EntryState.LANDED and entry.full_seconds is None]
    if not landed:
        return
    known = experience_of(context.queue).jobs
    seconds = sum(known[job].seconds * known[job].runners for job in base.survey().jobs if job in known)
    for entry in landed:
        entry.full_seconds = seconds
    context.journal.save(*landed)


def _add(build: BuildRow, times: Mapping[str, float]) -> None:
    if news := {key: max(0.0, seconds) for key, seconds in times.items() if key not in build.timed}:
        build.timed, build.seconds = build.timed | news, build.seconds + sum(news.values())
