"""`mergebot replay`: simulate the queue on a workload, or on a clone's own history."""

import json
import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import mkdtemp
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from mergebot.cli.errors import BadInput, reported
from mergebot.cli.help import command
from mergebot.cli.progress import showing_progress
from mergebot.planning.text import escaped
from mergebot.replay.modelling import BROKEN, FLAKE_RATE, MEDIAN_MINUTES, RATE, USUAL_COMMITS, Assumptions

if TYPE_CHECKING:
    from mergebot.cli.replay_subject import Subject

_REPORT = "mergebot-replay.html"
_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)
_FOR_A_CLONE = {"last", "config_file", "rate", "job_minutes", "broken", "flake_rate", "seed", "save_workload"}


class _Number(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return self.fail("nan is not a number.", param, ctx) if math.isnan(number) else number


def _job_minutes(ctx: click.Context, param: click.Parameter, values: Sequence[str]) -> list[tuple[str | None, float]]:
    from mergebot.replay.workload import LONGEST_JOB

    parts = (value.rpartition("=") for value in values)
    return [(job or None, _Number(0, LONGEST_JOB).convert(minutes, param, ctx)) for job, _, minutes in parts]


@command(
    exits={1: "The simulation failed."},
    examples=[
        "mergebot replay --repo . --rate 4 --runners 60 --job-minutes 'e2e *=25'",
        "mergebot replay workload.json --json",
    ],
)
@click.argument("file", metavar="[WORKLOAD.json]", type=Path, required=False)
@click.option(
    "--runners",
    type=click.IntRange(1, 1_000_000),
    metavar="N",
    help="How many jobs CI runs at once. Default: the workload's or the config's `runners`.",
)
@click.option(
    "--seeds",
    type=click.IntRange(1, 1000),
    default=10,
    metavar="N",
    show_default=True,
    help="How many times to play it, each with other flakes. The figures are means.",
)
@click.option("--no-batching", is_flag=True, help="Land changes one at a time.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--trace", type=_FILE, help="Write the first seed's history here, as JSON lines.")
@click.option(
    "--html",
    type=_FILE,
    help=f"Write the report here. Default: for a clone, `{_REPORT}`, in a temporary folder if you are inside it.",
)
@click.option(
    "--repo", type=Path, metavar="DIR", help="Replay this clone's history. The options below are only for a clone."
)
@click.option(
    "--last",
    type=click.IntRange(1, 10_000),
    metavar="N",
    help=f"How many commits to replay. Given alone, it implies `--repo .`. Default: up to {USUAL_COMMITS}.",
)
@click.option(
    "--config",
    "config_file",
    type=Path,
    metavar="FILE",
    help="Use this config. Default: the clone's, or else what `mergebot init` would propose.",
)
@click.option(
    "--rate",
    type=_Number(0.1, 100_000),
    metavar="PER_HOUR",
    help=f"How many changes are labelled in an hour, at random times. Default: {RATE:g}.",
)
@click.option(
    "--job-minutes",
    multiple=True,
    callback=_job_minutes,
    metavar="[JOB=]MINUTES",
    help="How long a job takes, or with no name, every other job. `*` is any text, and the last match wins. "
    f"Default: log-normal, with a median of {MEDIAN_MINUTES:g}.",
)
@click.option(
    "--broken",
    type=_Number(0, 1),
    metavar="CHANCE",
    help=f"The chance that a change breaks one of its jobs. Default: {BROKEN}.",
)
@click.option(
    "--flake-rate",
    type=_Number(0, 1, max_open=True),
    metavar="CHANCE",
    help=f"The chance that a sound run fails. Default: {FLAKE_RATE}.",
)
@click.option(
    "--model-seed",
    "seed",
    default=0,
    metavar="N",
    show_default=True,
    help="The seed that draws arrivals, reviews, job times and breakage.",
)
@click.option("--save-workload", type=_FILE, help="Write the workload here, to edit or replay again.")
def replay(file: Path | None, repo: Path | None, html: Path | None, **options: Any) -> None:
    """Simulate the queue on a workload or on your history, beside a serial queue and a train.

    Name a workload's file, or a clone with --repo. Each of the clone's last first-parent commits becomes a change, with
    its real footprint. Git does not know the timings, so they are modelled unless you give them. The clone is only
    read, and none of its code runs. A shallow clone must hold one commit more than --last, and a partial clone is
    refused.
    """
    from mergebot.cli.replay_subject import from_clone, from_file
    from mergebot.replay.workload import WorkloadError

    _check_mode(file, repo)
    _check_outputs([html, options["trace"], options["save_workload"]], inputs=[file, options["config_file"]])
    with reported(WorkloadError), showing_progress("Reading commits") as progress:
        if file:
            subject = from_file(file, options["runners"])
        else:
            assumed = Assumptions(*(options[name] for name in ("rate", "job_minutes", "broken", "flake_rate", "seed")))
            clone = repo or Path()
            subject = from_clone(clone, options["last"], options["config_file"], options["runners"], assumed, progress)
            html = html or _default_report(subject.root)
    if options["no_batching"]:
        subject = replace(subject, policy=replace(subject.policy, batch=1))
    if options["save_workload"]:
        _write(options["save_workload"], [subject.workload.model_dump_json(indent=1), "\n"])
    _simulate(subject, options["seeds"], trace=options["trace"], html=html, as_json=options["as_json"])


def _simulate(subject: "Subject", seeds: int, *, trace: Path | None, html: Path | None, as_json: bool) -> None:
    from concurrent.futures import BrokenExecutor

    from mergebot.replay.comparison import SimulationFault, compare
    from mergebot.replay.history import trace_lines
    from mergebot.replay.wording import as_data, as_text

    try:
        with showing_progress("Simulating") as progress:
            found = compare(subject.workload, subject.policy, seeds, progress)
    except (SimulationFault, BrokenExecutor) as error:
        raise click.ClickException(f"the simulation failed: {error}") from None
    if trace:
        _write(trace, trace_lines(found.ours.first))
    if html:
        from mergebot.replay.report import render_report

        _write(html, [render_report(found, subject.title, subject.ingredients)])
    if as_json:
        more = {"ingredients": [asdict(one) for one in subject.ingredients], "report": html and str(html)}
        click.echo(json.dumps(as_data(found) | {key: value for key, value in more.items() if value}, indent=2))
        return
    for line in *as_text(found, subject.ingredients), *(["", f"The report is in {html}"] if html else []):
        click.echo(escaped(line))


def _check_mode(file: Path | None, repo: Path | None) -> None:
    context = click.get_current_context()
    given = [
        param.opts[0]
        for param in context.command.params
        if param.name in {"repo", *_FOR_A_CLONE}
        and context.get_parameter_source(str(param.name)) is not ParameterSource.DEFAULT
    ]
    if file and given:
        raise click.UsageError(f"{given[0]} is for a clone's history, so it cannot go with a workload's file.")
    if not file and not repo and "--last" not in given:
        raise click.UsageError("Name a workload's file, or a clone with --repo.")


def _check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path | None]) -> None:
    """Before the simulation, which may take minutes."""
    taken = {os.path.realpath(file) for file in inputs if file}
    for file in filter(None, outputs):
        if os.path.realpath(file) in taken:
            raise BadInput(f"{file} is named twice, and one would overwrite the other")
        taken.add(os.path.realpath(file))
        if not os.access(file if os.access(file, os.F_OK) else file.parent, os.W_OK):
            raise BadInput(f"cannot write {file}: its folder is missing, or it is read-only")


def _default_report(root: Path | None) -> Path:
    """Not even an untracked file is left in the repository."""
    if (root and Path.cwd().is_relative_to(root.resolve())) or not os.access(Path(), os.W_OK):
        return Path(mkdtemp(prefix="mergebot-"), _REPORT)
    return Path(_REPORT)


def _write(file: Path, parts: Iterable[str]) -> None:
    try:
        with file.open("w", encoding="utf-8", errors="replace") as opened:
            opened.writelines(parts)
    except OSError as error:
        raise BadInput(f"cannot write {file}: {error.strerror}") from None
