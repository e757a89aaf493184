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
from mergebot.cli.help import Command, command

if TYPE_CHECKING:
    from mergebot.verification.model import Report

_FOLDER = click.Path(file_okay=False, path_type=Path, resolve_path=True)


@command(
    exits={
        0: "The step was restored, or it passed.",
        1: "A declared output or image is missing, or inputs changed while the image was built.",
        2: "The input is bad, or one of the step's `input_commands` failed.",
        3: "It is not safe to run the step, as when an earlier run's outside effects are in doubt.",
    },
    variables={
        "MERGEBOT_STORE": "Stands in for --store.",
        "MERGEBOT_READ_ONLY": "`true` stands in for --read-only.",
        "XDG_CACHE_HOME": "Takes the place of `~/.cache`.",
        "DOCKER_CONFIG": "The folder whose `config.json` has the registry's login. Default: `~/.docker`.",
        "SSL_CERT_FILE": "A private certificate authority, for the registry.",
    },
    examples=["mergebot run wheel --store oci://ghcr.io/acme/shop-steps"],
)
@click.argument("step")
@click.option(
    "--store",
    metavar="DIR|oci://HOST/NAME",
    default="",
    envvar="MERGEBOT_STORE",
    help="The folder or registry that keeps results. Default: `~/.cache/mergebot/store`.",
)
@click.option("--read-only", is_flag=True, envvar="MERGEBOT_READ_ONLY", help="Restore, but never write to the store.")
@click.option("--plain-http", is_flag=True, help="Allow registries without TLS. On loopback they always are.")
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.IntRange(1, 3600),
    default=10,
    show_default=True,
    help="How long a registry may be silent.",
)
@click.option(
    "--wait",
    metavar="SECONDS",
    type=click.IntRange(0, 10**6),
    default=1800,
    show_default=True,
    help="How long to wait for another run of the step.",
)
@click.option(
    "--settle",
    type=click.Choice(["done", "not-done"]),
    help="Run nothing, but record the outcome of a step with outside effects.",
)
@click.option(
    "--force",
    is_flag=True,
    help="Build even if the store has a result, and replace it. A step whose outside effects are done stops instead.",
)
@click.option("--explain", is_flag=True, help="Say why it was restored or built, and what changed since its last run.")
def run(step: str, plain_http: bool, timeout: int, settle: str | None, **chosen: Any) -> None:
    """Restore a step's outputs, or build and store them.

    STEP is a name under `steps` in the working tree's config. The command hashes all that the step reads, and looks
    that digest up in the store. If it is not there, the step runs at the repository's root, with your environment and
    MERGEBOT_IDEMPOTENCY_KEY. A step with an `image` also gets MERGEBOT_IMAGE, which is printed as the last line. If the
    step fails, the exit status is the step's own.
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


class _WithCommand(Command):
    """Click drops the `--`, which is all that tells a step's name from a command."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        at = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:at])
        ctx.params["command"] = tuple(args[at + 1 :])
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


@click.command(
    cls=_WithCommand,
    exits={
        0: "The answer to every question is yes.",
        1: "The answer to a question is no.",
        2: "No answer is no, but it could not tell one; or the input is bad.",
    },
    variables={
        "MERGEBOT_MASK": "The names of more variables whose values are secret, with commas between them.",
        "GITHUB_STEP_SUMMARY": "A file to which the report is appended, as Markdown.",
        "TMPDIR": "Where the copies are made.",
        "XDG_CACHE_HOME": "Takes the place of `~/.cache`, where `mergebot/kept` keeps state files that the runs wrote.",
        "SSL_CERT_FILE": "A private certificate authority, for the host behind --url.",
    },
    examples=[
        "mergebot verify wheel --fresh",
        "mergebot verify --output 'dist/*' -- make dist",
        "mergebot verify --probe ./list.sh --reset ./destroy.sh --crash -- ./deploy.sh",
    ],
)
@click.argument("step", required=False)
@click.option(
    "--output",
    "outputs",
    metavar="GLOB",
    multiple=True,
    help="Compare only these files, like a step's `outputs`. It is relative to the current folder, or absolute. "
    "Default: all that it writes.",
)
@click.option("--probe", metavar="CMD", help="A shell command that lists the state outside the tree.")
@click.option("--reset", metavar="CMD", help="A shell command that clears that state, run before each trial.")
@click.option(
    "--url",
    "urls",
    metavar="VARIABLE",
    multiple=True,
    help="Record HTTP writes to the base URL that this variable holds.",
)
@click.option("--fresh", is_flag=True, help="Also ask: do two clean runs give the same outputs?")
@click.option("--crash", is_flag=True, help="Also ask: killed and run again, does it end as usual?")
@click.option("--kills", metavar="N", type=click.IntRange(1, 10_000), help="Try this many kills. Implies --crash.")
@click.option("--concurrent", is_flag=True, help="Also ask: do two runs at once end as one does?")
@click.option(
    "--fault",
    "faults",
    type=click.Choice(["lose-answer", "late", "twice"]),
    multiple=True,
    help="Also ask: does it create anything twice if an HTTP write loses its answer, arrives late or arrives twice? "
    "It needs --url, or the step's `urls`.",
)
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.FloatRange(0, 10**6, min_open=True),
    default=1800,
    show_default=True,
    help="How long each run, probe and reset may take.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option(
    "--report",
    "folder",
    metavar="DIR",
    type=_FOLDER,
    help="Write `report.json`, `report.md` and `report.html` there. They replace only an earlier report.",
)
@click.option(
    "--keep",
    metavar="DIR",
    type=_FOLDER,
    help="Copy the compared files, with no secrets masked, to this empty folder. They go in `idempotent/` and "
    "`reproducible/`, under `first` and `second`.",
)
def verify(as_json: bool, folder: Path | None, **asked: Any) -> None:
    """Check that a second run of a step, or of any command, changes nothing.

    Name a STEP of the config, or give a command after `--`. It runs in a copy of the working tree, and the report
    explains each difference. The step really runs, many times, so point it at a staging account. If it has outside
    state, --crash, --fault and --concurrent need --reset.

    An option that changes one of a step's keys also changes its digest, so such a report cannot vouch for the step as
    it is configured.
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
