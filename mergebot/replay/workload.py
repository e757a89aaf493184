"""A workload: changes, when they were queued, and the CI that they meet. Its times are minutes."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

MOST_CHANGES = 10_000
"""Changes in a workload. One with more is refused."""
MOST_JOBS = 5_000
"""Jobs in a workload. One with more is refused."""
MOST_RUNNERS = 1_000_000
"""Runners in a workload. One with more is refused."""
LONGEST_JOB = 10_000
"""Minutes that a workload's job takes. A longer job is refused."""
LATEST_ARRIVAL = 10_000_000  # much later, and a float no longer tells microseconds apart
"""Minute at which a workload's change is queued. A later one is refused."""
MOST_BYTES = 32 * 2**20
"""Size of a workload's file. A larger one is refused."""
_LONGEST_CAPTION = 200
"""Characters in a workload's caption. The rest is cut."""


def _caption(value: object) -> str:
    return value[:_LONGEST_CAPTION].encode(errors="replace").decode() if isinstance(value, str) else ""


_Caption = Annotated[str, BeforeValidator(_caption)]  # only ever shown, so never a reason to refuse a file
_Number = Annotated[float, Field(strict=True, allow_inf_nan=False, ge=0)]
_Time = Annotated[_Number, Field(le=LATEST_ARRIVAL)]
_Jobs = Annotated[tuple[str, ...], Field(fail_fast=True), AfterValidator(lambda jobs: tuple(dict.fromkeys(jobs)))]


class Arrival(BaseModel):
    model_config = ConfigDict(frozen=True)

    number: Annotated[int, Field(strict=True, ge=0, le=2**53)]  # a whole number that no other change has
    pushed_at: _Time | None = None  # when its own run starts, on the base as that then stands
    labelled_at: _Time | None = None  # when it is labelled. From then on it may be built
    queued_at: _Time  # when it is both labelled and green. Neither time above may be later
    affects: _Jobs  # the jobs whose digests it changes
    breaks: str | None = None
    """One of those jobs, which fails in every build that holds it, except on the very inputs of its own run."""
    commit: _Caption = ""  # a caption
    subject: _Caption = ""  # a caption


class Workload(BaseModel):
    model_config = ConfigDict(frozen=True)

    repository: _Caption = ""  # a caption
    runners: Annotated[int, Field(strict=True, ge=1, le=MOST_RUNNERS)]  # how many jobs CI runs at once
    job_minutes: dict[str, Annotated[_Number, Field(le=LONGEST_JOB)]]  # how long each job takes, by its name
    flake_rate: Annotated[_Number, Field(lt=1)] = 0.0  # the chance that a sound run fails, 0 by default
    always_built: _Jobs = ()  # the jobs for which a change's own run does not count
    changes: Annotated[tuple[Arrival, ...], Field(fail_fast=True)]  # the changes, each with the fields below


_IN_JSON_TERMS = {
    "model_type": "should be an object",
    "dict_type": "should be an object",
    "tuple_type": "should be a list",
    "float_type": "should be a number",
    "int_type": "should be a whole number",
    "string_type": "should be a string",
}


class WorkloadError(Exception):
    """There is no workload to be had from this input."""


def read_workload(file: Path) -> Workload:
    try:
        with file.open("rb") as opened:
            return parse_workload(opened.read(MOST_BYTES + 1))
    except OSError as error:
        raise WorkloadError(f"cannot read {file}: {error.strerror}") from None
    except WorkloadError as error:
        raise WorkloadError(f"{file}: {error}") from None


def parse_workload(content: bytes) -> Workload:
    written = _document(content)
    for field, most in ("changes", MOST_CHANGES), ("job_minutes", MOST_JOBS):
        if isinstance(items := written.get(field), list | dict) and len(items) > most:
            raise WorkloadError(f"{field}: has {len(items):,} entries, and the limit is {most:,}")
    try:
        workload = Workload.model_validate(written)
    except ValidationError as error:
        first = error.errors()[0]
        rule = _IN_JSON_TERMS.get(first["type"], first["msg"].removeprefix("Input "))
        problem = "is missing" if first["type"] == "missing" else f"{rule}, not {_shown(first['input'])}"
        raise WorkloadError(f"{_field(first['loc'])}: {problem}") from None
    if contradiction := next(_contradictions(workload), None):
        raise WorkloadError(contradiction)
    return workload


def _document(content: bytes) -> dict[str, object]:
    if len(content) > MOST_BYTES:
        raise WorkloadError(f"is larger than the limit of {MOST_BYTES >> 20} MiB")
    try:
        written = json.loads(content)  # given bytes, it tells UTF-8, UTF-16 and UTF-32 apart, and drops a BOM
    except json.JSONDecodeError as error:
        raise WorkloadError(f"is not JSON: line {error.lineno}, column {error.colno}: {error.msg}") from None
    except UnicodeError:
        raise WorkloadError("is not JSON: it is not text in UTF-8 or UTF-16") from None
    except ValueError:
        raise WorkloadError("holds a number with too many digits") from None
    except RecursionError:
        raise WorkloadError("is nested too deeply to be a workload") from None
    if not isinstance(written, dict):
        raise WorkloadError(f"should be an object with runners, job_minutes and changes, not {_shown(written)}")
    return written


def _contradictions(workload: Workload) -> Iterator[str]:
    seen: dict[int, int] = {}
    for index, change in enumerate(workload.changes):
        if seen.setdefault(change.number, index) != index:
            yield f"changes[{index}].number: {change.number} is also the number of changes[{seen[change.number]}]"
        yield from (f"changes[{index}].{fault}" for fault in _faults(change, workload))
    for job in workload.always_built:
        if job not in workload.job_minutes:
            yield f"always_built: {_shown(job)} is not a job in job_minutes"
    if "" in workload.job_minutes:
        yield "job_minutes: a job's name is empty"


def _faults(change: Arrival, workload: Workload) -> Iterator[str]:
    for job in change.affects:
        if job not in workload.job_minutes:
            yield f"affects: {_shown(job)} is not a job in job_minutes"
    if change.breaks is not None and change.breaks not in change.affects:
        where = "among the jobs that it affects" if change.breaks in workload.job_minutes else "in job_minutes"
        yield f"breaks: {_shown(change.breaks)} is not {where}"
    for name, time in ("pushed_at", change.pushed_at), ("labelled_at", change.labelled_at):
        if time is not None and time > change.queued_at:
            yield f"{name}: {time} is later than its queued_at, {change.queued_at}"


def _field(path: Sequence[int | str]) -> str:
    top, *steps = path
    named = top != "job_minutes"
    return str(top) + "".join(f".{step}" if named and isinstance(step, str) else f"[{_shown(step)}]" for step in steps)


def _shown(value: object) -> str:
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    text = json.dumps(value)
    return text if len(text) <= 80 else text[:79] + "…"
