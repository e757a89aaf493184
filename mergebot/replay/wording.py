"""A comparison in words and figures: for a terminal, for a script, and for the report."""

import textwrap
from collections.abc import Iterator, Sequence

from mergebot.planning.text import counted
from mergebot.replay.comparison import Comparison
from mergebot.replay.history import Figures
from mergebot.replay.modelling import Ingredient

COLUMNS = {
    "mean_wait": "Mean wait",
    "p50_wait": "Median",
    "p95_wait": "p95",
    "ci_minutes": "CI minutes",
    "landed": "Landed",
    "sound_ejected": "Sound ejected",
}
LEGEND = (
    "Waits are minutes from being labelled and green to landing. The serial queue tests one change at a time; the "
    "train tests several, each on top of those ahead, at the best of several depths. Both run only affected jobs, "
    "retry once, and never count a pull request's own run. "
    '"Alone" is the sound changes\' own CI, with no queue at all.'
)


def as_data(found: Comparison) -> dict[str, object]:
    def rival(figures: Figures) -> dict[str, float | None]:
        return {name: value for name, value in figures.items() if name != "pushes_per_minute"}

    return {
        **found.ours.figures,
        "alone_wait": found.alone["mean_wait"],  # the mean wait with no queue
        "changes": len(found.workload.changes),  # how many changes were played
        "runners": found.workload.runners,  # on how many runners
        "seeds": found.seeds,  # with how many flake seeds
        "batching": found.policy.batch > 1,  # whether batches were allowed
        "compared": {
            "serial": rival(found.serial.figures),  # the figures of a queue that tests one change at a time
            "train": rival(found.train.figures) | {"depth": found.depth},  # those of the best train, and its `depth`
            "alone": found.alone,  # those of each sound change's own CI, with no queue
        },  # what it is compared with
    }


def as_text(found: Comparison, ingredients: Sequence[Ingredient]) -> Iterator[str]:
    yield from textwrap.wrap(setting(found), 100)
    yield ""
    for name, *cells in [["", *COLUMNS.values()], *table(found)]:
        widths = (max(len(title), 7) + 2 for title in COLUMNS.values())
        yield f"{name:16}" + "".join(cell.rjust(width) for cell, width in zip(cells, widths, strict=True))
    yield ""
    for sentence in headline(found), *savings(found), *cautions(found):
        yield from textwrap.wrap(sentence, 100)
    yield ""
    yield from textwrap.wrap(LEGEND, 100)
    if ingredients:
        yield ""
        yield from (f"{one.name:12}{one.source:12}{one.detail}" for one in ingredients)


def setting(found: Comparison) -> str:
    workload = found.workload
    return (
        f"A simulation of {counted(len(workload.changes), 'change')} and {counted(len(workload.job_minutes), 'job')} "
        f"on {counted(workload.runners, 'runner')}, with batching {'on' if found.policy.batch > 1 else 'off'}, "
        f"averaged over {counted(found.seeds, 'seed')}."
    )


def table(found: Comparison) -> list[list[str]]:
    rows = {
        "mergebot": found.ours.figures,
        f"Train of {found.depth}": found.train.figures,
        "Serial queue": found.serial.figures,
        "Alone": found.alone,
    }
    return [[name, *(_cell(figures, column) for column in COLUMNS)] for name, figures in rows.items()]


def headline(found: Comparison) -> str:
    ours, train, serial = (score.figures["mean_wait"] for score in (found.ours, found.train, found.serial))
    if ours is None or train is None or serial is None:
        return "Too little landed for waits to be compared."
    return (
        f"A change would wait {span(ours)} on average, against {span(train)} in a train "
        f"and {span(serial)} in a serial queue."
    )


def savings(found: Comparison) -> Iterator[str]:
    ours = found.ours.figures
    for name, theirs in ("the train", found.train.figures), ("the serial queue", found.serial.figures):
        wait = _difference(ours["mean_wait"], theirs["mean_wait"], "waiting")
        cost = _difference(ours["ci_minutes"], theirs["ci_minutes"], "CI time")
        if wait and cost:
            yield f"Against {name}: {wait}, and {cost}."


def cautions(found: Comparison) -> Iterator[str]:
    if broken := found.ours.figures["broken_landed"]:
        yield f"Broken changes landed: {broken:g}. That is a fault in mergebot; please report it."
    times = [change.queued_at for change in found.workload.changes]
    if len(times) < 20:
        yield "With so few changes, these figures say little."
    elif room := (max(times) - min(times)) * found.workload.runners:
        load = sum(found.workload.job_minutes[job] for one in found.workload.changes for job in one.affects) / room
        if load > 0.85:
            yield (
                f"One run of each change would take {load:.0%} of the runners' time, so a queue that does not batch "
                "is likely to fall behind. If that is not so in your CI, check the runners, job times and rate."
            )


def span(minutes: float) -> str:
    return f"{minutes:.1f} minutes" if minutes < 120 else f"{minutes / 60:,.1f} hours"


def _difference(ours: float | None, theirs: float | None, noun: str) -> str:
    if ours is None or not theirs:
        return ""
    percent = int(100 * (ours - theirs) / theirs)  # towards zero, so that some waiting is never "100% less"
    return f"{abs(percent)}% {'less' if percent < 0 else 'more'} {noun}" if percent else f"the same {noun}"


def _cell(figures: Figures, column: str) -> str:
    value = figures.get(column)
    return "-" if value is None else f"{value:,.0f}" if column == "ci_minutes" else f"{value:,.1f}"
