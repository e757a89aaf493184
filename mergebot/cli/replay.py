"""`mergebot replay`: simulate the queue on a workload, or on a clone's own history."""

import json
import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import mkdtemp
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from mergebot.cli.errors import BadInput, reported
from mergebot.planning.text import escaped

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


@click.command()
@click.argument("file", metavar="[WORKLOAD.json]", type=Path, required=False)
@click.option("--runners", type=click.IntRange(1, 1_000_000), metavar="N", help="Jobs that CI runs at once.")
@click.option("--seeds", type=click.IntRange(1, 1000), default=10, metavar="N", help="Flake seeds. Default: 10.")
@click.option("--no-batching", is_flag=True, help="Land changes one at a time.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--trace", type=_FILE, help="Write the first seed's history here, as JSON lines.")
@click.option("--html", type=_FILE, help=f"Write a report here. Default, with --repo: {_REPORT}.")
@click.option("--repo", type=Path, metavar="DIR", help="Replay this clone's history. The options below need it.")
@click.option("--last", type=click.IntRange(1, 10_000), metavar="N", help="How many commits. Default: up to 200.")
@click.option("--config", "config_file", type=Path, metavar="FILE", help="Use this instead of the clone's own.")
@click.option("--rate", type=_Number(0.1, 100_000), metavar="PER_HOUR", help="Changes labelled. Default: 10.")
@click.option(
    "--job-minutes",
    multiple=True,
    callback=_job_minutes,
    metavar="[JOB=]MINUTES",
    help="How long a job takes, or all others; * is any text. May be repeated. Default: drawn around 8.",
)
@click.option("--broken", type=_Number(0, 1), metavar="CHANCE", help="That a change is broken. Default: 0.05.")
@click.option("--flake-rate", type=_Number(0, 1, max_open=True), metavar="CHANCE", help="For a run. Default: 0.01.")
@click.option("--model-seed", "seed", default=0, metavar="N", help="Draws arrivals, job times and breakage.")
@click.option("--save-workload", type=_FILE, help="Write the workload here, to edit or replay again.")
def replay(file: Path | None, repo: Path | None, html: Path | None, **options: Any) -> None:
    """Simulate the queue on a workload or on your history, beside a serial queue and a train."""
    from mergebot.cli.replay_subject import from_clone, from_file
    from mergebot.replay.modelling import Assumptions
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


@contextmanager
def showing_progress(title: str) -> Iterator[Callable[[int, int], None]]:
    def show(done: int, total: int) -> None:
        if sys.stderr.isatty():
            click.echo(f"\r{title}: {done} of {total}", nl=False, err=True)

    try:
        yield show
    finally:
        if sys.stderr.isatty():
            click.echo("\r\x1b[K", nl=False, err=True)
