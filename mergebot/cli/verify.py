"""`mergebot verify`: run a step twice, and explain what the second run changed."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mergebot.cli.errors import reported

if TYPE_CHECKING:
    from mergebot.verification.model import Report

_FOLDER = click.Path(file_okay=False, path_type=Path, resolve_path=True)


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

    It runs in a copy of the working tree. Exits with 0 if it is idempotent, 1 if not, and 2 if it could not tell.
    """
    if bool(asked["step"]) == bool(asked["command"]):
        raise click.UsageError("give either a step's name, or a command after --")
    from mergebot.verification.render import as_text
    from mergebot.verification.trials import session
    from mergebot.verification.trials.subject import Request

    with reported(Exception):  # uncaught, one would exit with 1, which says "not idempotent"
        report = session.verify(Request(**asked), Path.cwd())
        click.echo(report.as_json() if as_json else as_text(report).rstrip("\n"))
        if as_json and report.idempotent is None:
            click.echo(f"mergebot: could not tell: {next(iter(report.reasons.values()))}", err=True)
        _publish(report, folder)
    raise SystemExit({True: 0, False: 1, None: 2}[report.idempotent])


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
                file.write(f"{as_markdown(report)}\n")
        except OSError as error:
            warn(f"cannot write the job summary: {error.strerror}")
