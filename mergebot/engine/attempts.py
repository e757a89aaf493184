"""A build's row, read as values. One whose failed jobs were run again has had several attempts."""

from collections.abc import Mapping
from dataclasses import asdict, replace

from pydantic import TypeAdapter

from mergebot.engine import effects
from mergebot.planning.ci.reruns import Rerun
from mergebot.planning.model import Build, Job, Outcome, Result
from mergebot.store.tables import BuildRow, BuildState

_JOBS = TypeAdapter(list[Job])
_RESULTS = TypeAdapter(dict[str, Result])
_RERUNS = TypeAdapter(dict[str, Rerun])


def jobs_of(build: BuildRow) -> dict[str, Job]:
    return {job.name: job for job in _JOBS.validate_python(build.jobs)}


def left_out_of(build: BuildRow) -> list[Job]:
    return _JOBS.validate_python(build.left_out)


def results_of(build: BuildRow) -> dict[str, Result]:
    return _RESULTS.validate_python(build.results)


def reruns_of(build: BuildRow) -> dict[str, Rerun]:
    return _RERUNS.validate_python(build.reruns)


def set_reruns(build: BuildRow, reruns: dict[str, Rerun]) -> None:
    build.reruns = build.reruns | _RERUNS.dump_python(reruns, mode="json")


def set_results(build: BuildRow, results: Mapping[str, Result]) -> None:
    """A failure that is being run again is kept, since the scheduler counts it."""
    if not results:
        return
    old = build.results
    anew = [job for job, result in results.items() if result.outcome in (Outcome.PENDING, Outcome.PASSED)]
    failures = [{job: old[job]} for job in anew if old.get(job, {}).get("outcome") == Outcome.FAILED]
    build.earlier = [*build.earlier, *failures]
    build.results = old | {job: asdict(result) for job, result in results.items()}
    sound = all(one["outcome"] in (Outcome.PENDING, Outcome.PASSED) for one in build.results.values())
    build.troubled = bool(build.earlier) or not sound


def restore_failure(build: BuildRow, job: str) -> None:
    """The job was not run again after all."""
    last = max(index for index, attempt in enumerate(build.earlier) if job in attempt)
    build.results = build.results | build.earlier[last]
    build.earlier = [*build.earlier[:last], *build.earlier[last + 1 :]]


def last_start(build: BuildRow) -> float:
    """Timeouts count from here."""
    return max([build.started_at or 0.0, *(rerun.begun_at or 0.0 for rerun in reruns_of(build).values())])


def as_builds(row: BuildRow) -> list[Build]:
    """One for each earlier failure, and then the build as it stands."""
    build = Build(row.id, tuple(row.changes), row.plan, results_of(row), row.state == BuildState.OPEN, row.started_at)
    earlier = [
        replace(build, plan={job: row.plan[job] for job in results}, results=results, open=False)
        for results in map(_RESULTS.validate_python, row.earlier)
    ]
    if row.reruns and all(result.outcome is not Outcome.FAILED for result in build.results.values()):
        build = replace(build, started_at=last_start(row))
    return [*earlier, build]


def number_of(build: BuildRow) -> int | None:
    """The pull request in whose transcript it belongs. A build of the base alone has none."""
    return build.changes[-1] if build.changes else None


def push_of(build: BuildRow) -> effects.PushBuild:
    return effects.PushBuild(key=f"build/{build.key}", number=number_of(build), ref=build.ref, commit=build.commit)
