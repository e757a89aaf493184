"""`mergebot run` builds a step once for each digest. `mergebot verify` runs it twice, and explains what changed."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mergebot.cli.errors import BadInput, reported

if TYPE_CHECKING:
    from mergebot.verification.model import Report

_FOLDER = click.Path(file_okay=False, path_type=Path, resolve_path=True)


@click.command()
@click.argument("step")
@click.option(
    "--store",
    metavar="DIR|oci://HOST/NAME",
    default="",
    envvar="MERGEBOT_STORE",
    show_envvar=True,
    help="Where results are kept. Default: ~/.cache/mergebot/store.",
)
@click.option("--read-only", is_flag=True, envvar="MERGEBOT_READ_ONLY", show_envvar=True, help="Never write to it.")
@click.option("--plain-http", is_flag=True, help="Allow registries without TLS, other than on loopback.")
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.IntRange(1, 3600),
    default=10,
    help="How long a registry may be silent. Default: 10.",
)
@click.option(
    "--wait",
    metavar="SECONDS",
    type=click.IntRange(0, 10**6),
    default=1800,
    help="How long to wait for another run of the step. Default: 1800.",
)
@click.option(
    "--settle",
    type=click.Choice(["done", "not-done"]),
    help="Run nothing, but record the outcome of a step with outside effects.",
)
@click.option("--force", is_flag=True, help="Run it even if the store has a result, and replace that.")
@click.option("--explain", is_flag=True, help="Say why it was restored or built.")
def run(step: str, plain_http: bool, timeout: int, settle: str | None, **chosen: Any) -> None:
    """Restore a step's outputs, or build and store them.

    Exits with the step's own status if it fails, and with 3 if it is not safe to run.
    """
    if settle and chosen["read_only"]:
        raise BadInput("--settle writes to the store, which is read-only here")
    with _quick_imports():
        from mergebot.pipeline.console import say
        from mergebot.pipeline.errors import Failed
        from mergebot.pipeline.running.runner import Options
        from mergebot.pipeline.running.session import prepared
        from mergebot.pipeline.steps import StepError, load_step
        from mergebot.pipeline.stores.base import Access

    options = Options(access=Access(timeout, plain_http), **chosen)
    try:
        with reported(StepError, OSError), prepared(load_step(step, Path.cwd()), options) as runner:
            if settle:
                runner.settle(settle)
                return
            runner.run()
            if runner.image:
                click.echo(runner.image.reference)
    except Failed as failure:
        say(f"error: {failure}")
        raise SystemExit(failure.status) from None


@contextmanager
def _quick_imports() -> Iterator[None]:
    """Importing is nearly all that a hit costs."""
    # httpx imports its own command line if it can, and with it rich: two thirds of its whole cost.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    # Modules are no garbage, so searching them for it, now or on exit, is wasted.
    atexit.register(gc.freeze)
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


class _WithCommand(click.Command):
    """Click drops the `--`, which is all that tells a step's name from a command."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        at = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:at])
        ctx.params["command"] = tuple(args[at + 1 :])
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


@click.command(cls=_WithCommand)
@click.argument("step", required=False)
@click.option("--output", "outputs", metavar="GLOB", multiple=True, help="Compare these files. Default: all it writes.")
@click.option("--probe", metavar="CMD", help="A shell command that lists the state outside the tree.")
@click.option("--reset", metavar="CMD", help="A shell command that clears that state, run before each trial.")
@click.option("--url", "urls", metavar="VARIABLE", multiple=True, help="Record HTTP writes to the base URL in it.")
@click.option("--fresh", is_flag=True, help="Also ask: do two clean runs give the same outputs?")
@click.option("--crash", is_flag=True, help="Also ask: killed and run again, does it end as usual?")
@click.option("--kills", metavar="N", type=click.IntRange(1, 10_000), help="Try this many kills. Implies --crash.")
@click.option("--concurrent", is_flag=True, help="Also ask: do two runs at once end as one does?")
@click.option(
    "--fault",
    "faults",
    type=click.Choice(["lose-answer", "late", "twice"]),
    multiple=True,
    help="Also spoil HTTP writes, to see whether its recovery duplicates.",
)
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.FloatRange(0, 10**6, min_open=True),
    default=1800,
    help="How long each run may take. Default: 1800.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option("--report", "folder", metavar="DIR", type=_FOLDER, help="Write report.json, .md and .html there.")
@click.option("--keep", metavar="DIR", type=_FOLDER, help="Copy the compared files to this empty folder.")
def verify(as_json: bool, folder: Path | None, **asked: Any) -> None:
    """Check that a second run of a step, or of any command, changes nothing.

    It runs in a copy of the working tree. Exits with 1 if any answer is no, else with 2 if it could not tell
    one, and with 0 if every answer is yes.
    """
    if bool(asked["step"]) == bool(asked["command"]):
        raise click.UsageError("give either a step's name, or a command after --")
    from mergebot.verification.render import as_text
    from mergebot.verification.trials import session
    from mergebot.verification.trials.subject import Request

    asked["crash"] |= bool(asked["kills"])
    with reported(Exception):  # uncaught, one would exit with 1, which says "not idempotent"
        if folder:
            _require_room(folder)
        report = session.verify(Request(**asked), Path.cwd())
        click.echo(report.as_json() if as_json else as_text(report).rstrip("\n"))
        if as_json and report.reasons:
            click.echo(f"mergebot: could not tell: {next(iter(report.reasons.values()))}", err=True)
        _publish(report, folder)
    answers = [report.answer(question) for question in report.asked]
    raise SystemExit(1 if False in answers else 2 if None in answers else 0)


def _require_room(folder: Path) -> None:
    """An earlier report may be replaced, but not somebody's own `report.md`."""
    from mergebot.verification.model import Report

    if taken := [path for kind in ("json", "md", "html") if (path := folder / f"report.{kind}").exists()]:
        try:
            Report.parse((folder / "report.json").read_bytes())
        except (OSError, ValueError):
            raise BadInput(f"--report would overwrite {taken[0]}, which is no part of an earlier report") from None


def _publish(report: "Report", folder: Path | None) -> None:
    from mergebot.pipeline.console import warn
    from mergebot.verification.render import as_html, as_markdown

    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        for kind, text in (("json", report.as_json()), ("md", as_markdown(report)), ("html", as_html(report))):
            (folder / f"report.{kind}").write_text(text, encoding="utf-8")
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with Path(summary).open("a", encoding="utf-8") as file:
                file.write(f"{as_markdown(report, with_flags=False)}\n")
        except OSError as error:
            warn(f"cannot write the job summary: {error.strerror}")
