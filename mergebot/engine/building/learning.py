"""Keeping a queue's experience up to date. Callers save the queue with whatever it learned from."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from pydantic import TypeAdapter
from sqlmodel import col, select

from mergebot.engine.context import Context
from mergebot.planning.building.experience import Experience
from mergebot.planning.building.measuring import first_starts, heeded_plan, runners_taken
from mergebot.planning.building.verdicts import Report
from mergebot.planning.model import Job, Outcome, Result
from mergebot.store.tables import BuildRow, EvidenceRow, QueueRow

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
    if passed and not build.hollow:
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
