"""A comparison as one HTML page, which has no script and loads nothing."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from mergebot.replay import wording
from mergebot.replay.comparison import Comparison
from mergebot.replay.history import Departure, History, Run
from mergebot.replay.modelling import Ingredient
from mergebot.replay.workload import Arrival, Workload

# Where things go on the report's timeline. Positions along it are percentages of its width.


_SLICES = 1000
_TICK_MINUTES = (1, 2, 5, 10, 15, 30, 60, 120, 240, 360, 720, 1440)


@dataclass(frozen=True)
class Axis:
    start: float
    minutes: float

    def place(self, time: float) -> float:
        return min(100.0, 100 * (time - self.start) / self.minutes)

    def ticks(self, most: int) -> list[tuple[float, str]]:
        whole_days = 1440 * (int(self.minutes / most / 1440) + 1)
        step = next((step for step in _TICK_MINUTES if self.minutes / step <= most), whole_days)
        size, unit = (1, "min") if step < 60 else (60, "h") if step < 1440 else (1440, "d")
        times = range(0, int(self.minutes * (1 - 0.4 / most)) + 1, step)
        return [(self.place(self.start + time), f"{time // size} {unit}") for time in times]


@dataclass(frozen=True)
class Bar:
    change: Arrival
    landed: bool
    wait: float
    left: float
    width: float
    row: int


def axis_of(workload: Workload, history: History) -> Axis:
    start = min((change.queued_at for change in workload.changes), default=0.0)
    end = max((event.at for event in history.events if isinstance(event, Departure)), default=start)
    return Axis(start, max(end - start, 1.0))


def bars(workload: Workload, history: History, axis: Axis) -> list[Bar]:
    """Each takes the lowest row that is free, so the pile is as high as the queue is long."""
    left_in = {number: event for event in history.events if isinstance(event, Departure) for number in event.changes}
    taken: list[tuple[float, int]] = []
    free: list[int] = []
    placed = []
    for change in sorted(workload.changes, key=lambda change: change.queued_at):
        while taken and taken[0][0] < change.queued_at:
            heapq.heappush(free, heapq.heappop(taken)[1])
        row, departure = heapq.heappop(free) if free else len(taken), left_in[change.number]
        heapq.heappush(taken, (departure.at, row))
        left, right = axis.place(change.queued_at), axis.place(departure.at)
        placed.append(Bar(change, departure.landed, departure.at - change.queued_at, left, right - left, row))
    return placed


def runners_in_use(history: History, axis: Axis) -> list[float]:
    """The mean in each of many equal slices of the axis."""
    steps = [0.0] * (_SLICES + 2)
    for run in history.events:
        if isinstance(run, Run):
            for time, sign in (run.start, 1), (run.end, -1):
                index, part = divmod(axis.place(time) * _SLICES / 100, 1)
                steps[int(index)] += sign * (1 - part)
                steps[int(index) + 1] += sign * part
    level = 0.0
    return [max(0.0, level := level + step) for step in steps[:_SLICES]]


def render_report(found: Comparison, title: str, ingredients: Sequence[Ingredient]) -> str:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(files("mergebot.replay").joinpath("report.html").read_text(encoding="utf-8"))
    axis = axis_of(found.workload, found.ours.first)
    ours, train = (bars(found.workload, score.first, axis) for score in (found.ours, found.train))
    return template.render(
        title=title,
        found=found,
        wording=wording,
        ingredients=ingredients,
        axis=axis,
        ours=ours,
        train=train,
        in_use=runners_in_use(found.ours.first, axis),
    )
