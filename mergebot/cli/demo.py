"""`mergebot demo`: watch the real bot work, with no GitHub account."""

import signal
from pathlib import Path

import click

_DEFAULT_LAST = 10


@click.command()
@click.option(
    "--repo",
    "project",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Replay this git repository's history instead of the built-in story. It is only read.",
)
@click.option(
    "--last",
    metavar="N",
    type=click.IntRange(1, 1000),
    help=f"How many of its first-parent commits become pull requests; {_DEFAULT_LAST} by default.",
)
@click.option(
    "--test", "command", metavar="CMD", help="Its CI: a shell command, run here in a checkout of each commit."
)
@click.option("--keep-open", is_flag=True, help="Keep the dashboard open afterwards, until Ctrl-C.")
def demo(project: Path | None, last: int | None, command: str | None, keep_open: bool) -> None:
    """Run the bot against a local GitHub, and check that it does as told."""
    if project is None and (last is not None or command is not None):
        raise click.UsageError("--last and --test need --repo.")
    if project is not None and not (command and command.strip()):
        raise click.UsageError("--repo needs --test, the command that tests the project.")

    from mergebot.testing.demo import DemoFailed, UnusableProject, replay_history, tour_the_shop

    # Being terminated must unwind like Ctrl-C does, or the bot would outlive the demo.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        if project and command:
            replay_history(project, last or _DEFAULT_LAST, command, keep_open=keep_open)
        else:
            tour_the_shop(keep_open=keep_open)
    except UnusableProject as error:
        raise click.BadParameter(str(error), param_hint="--repo") from error
    except DemoFailed as error:
        raise click.ClickException(str(error)) from error
