"""What happened in one simulation: in full, in a few numbers, and as JSON lines. Times are minutes."""

import json
import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field

from mergebot.replay.workload import Arrival, Workload


@dataclass(frozen=True, slots=True)
class Run:
    job: str  # the job's name
    changes: tuple[int, ...]  # all that its build put on top of the base, whether or not they affect the job
    start: float  # when it got a runner
    end: float  # when it ended
    result: str  # `passed`, `failed` or `cancelled`


@dataclass(frozen=True, slots=True)
class OwnRun:
    """A pull request's own CI. It passes, and takes none of the queue's runners."""

    change: int
    proves: tuple[str, ...]  # the jobs for which it counts
    start: float
    end: float


@dataclass(frozen=True, slots=True)
class Departure:
    changes: tuple[int, ...]
    landed: bool  # or else ejected
    at: float


@dataclass
class History:
    events: list[Run | OwnRun | Departure] = field(default_factory=list)  # in the order in which they ended
    builds: int = 0
    pushes: int = 0


Figures = Mapping[str, float | None]
"""Times are minutes. Where nothing landed, the waits are None."""


def summarise(workload: Workload, history: History) -> Figures:
    changes = {change.number: change for change in workload.changes}
    departures = [event for event in history.events if isinstance(event, Departure)]
    landed = {number: one.at for one in departures if one.landed for number in one.changes}
    ejected = [number for one in departures if not one.landed for number in one.changes]
    span = departures[-1].at - min(change.queued_at for change in workload.changes) if departures else 0.0
    minutes = sum((run.end - run.start for run in history.events if isinstance(run, Run)), 0.0)
    landings = [one for one in departures if one.landed]
    return {
        **_waits([at - changes[number].queued_at for number, at in landed.items()]),
        "ci_minutes": round(minutes, 1),  # runner time, with cancelled runs and without own runs
        "ejected": len(ejected),  # how many changes were ejected
        "sound_ejected": sum(changes[number].breaks is None for number in ejected),  # how many of those were sound
        "broken_landed": _broken_landed(changes, landings),  # how many broken changes landed
        "builds": history.builds,  # how many builds were started
        "pushes_per_minute": history.pushes / max(span, 1.0),  # the bot's pushes, until the last change has left
    }


def _broken_landed(changes: Mapping[int, Arrival], landings: Sequence[Departure]) -> int:
    """A change breaks nothing if its job lands with the very inputs of its own run."""
    count, moved_at = 0, dict[str, float]()
    for landing in landings:
        members = [changes[number] for number in landing.changes]
        movers = Counter(job for change in members for job in change.affects)
        for change in members:
            if job := change.breaks:
                count += change.pushed_at is None or movers[job] > 1 or moved_at.get(job, -1) >= change.pushed_at
        moved_at |= dict.fromkeys(movers, landing.at)
    return count


def alone(workload: Workload) -> Figures:
    """Each sound change's own CI, with no queue, no flakes and no want of runners."""
    times = [[workload.job_minutes[job] for job in one.affects] for one in workload.changes if one.breaks is None]
    return {**_waits([max(own, default=0.0) for own in times]), "ci_minutes": round(sum(map(sum, times), 0.0), 1)}


def average(seeds: Sequence[Figures]) -> Figures:
    def mean(name: str) -> float | None:
        values = [value for figures in seeds if (value := figures[name]) is not None]
        return round(statistics.mean(values), 2 if name == "pushes_per_minute" else 1) if values else None

    return {name: mean(name) for name in seeds[0]}


def _waits(waits: Sequence[float]) -> Figures:
    if not waits:
        return {"landed": 0, "mean_wait": None, "p50_wait": None, "p95_wait": None, "max_wait": None}
    twentieths = statistics.quantiles(waits, n=20) if len(waits) > 1 else [waits[0]] * 19
    return {
        "landed": len(waits),  # how many changes landed
        "mean_wait": round(statistics.mean(waits), 1),  # their mean wait
        "p50_wait": round(twentieths[9], 1),  # the median wait
        "p95_wait": round(twentieths[18], 1),  # the 95th percentile, which may exceed the longest wait if few landed
        "max_wait": round(max(waits), 1),  # the longest wait
    }


def trace_lines(history: History) -> Iterator[str]:
    """A history as JSON lines, for checking from outside. Nothing is rounded.

    - A line with `job` is one run of a job, and has the fields below.
    - `{"own_run": 2, "proves": ["web"], "start": 0.0, "end": 2.5}` is the own run of change 2, with the jobs for which
      it counts wherever their inputs are still the same.
    - `{"landed": [2], "at": 12.0}` is a landing. Several numbers are a batch.
    - `{"ejected": [1], "at": 8.0}` is an ejection.
    """
    for event in history.events:
        if isinstance(event, Run):
            yield json.dumps(asdict(event)) + "\n"
        elif isinstance(event, OwnRun):
            line = {"own_run": event.change, "proves": event.proves, "start": event.start, "end": event.end}
            yield json.dumps(line) + "\n"
        else:
            yield json.dumps({"landed" if event.landed else "ejected": event.changes, "at": event.at}) + "\n"
