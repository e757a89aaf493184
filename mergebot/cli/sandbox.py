"""`mergebot sandbox`: a local GitHub to try the bot against."""

import re
import signal
import threading
from pathlib import Path

import click


def _parse_jobs(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    jobs: dict[str, str] = {}
    for value in values:
        name, _, command = value.partition("=")
        if not name.strip() or not command.strip():
            raise click.BadParameter(f"{value!r} is not NAME=COMMAND.")
        if name in jobs:
            raise click.BadParameter(f"{name!r} is named twice.")
        jobs[name] = command
    return jobs


def _parse_actions(
    _context: click.Context, _option: click.Parameter, values: tuple[str, ...]
) -> dict[str, Path | None]:
    actions: dict[str, Path | None] = {}
    for value in values:
        found = re.fullmatch(r"([\w.-]+/[\w.-]+)=(.*)", value)
        if not found:
            raise click.BadParameter(f"{value!r} is not OWNER/NAME=FOLDER.")
        folder = actions[found[1]] = Path(found[2]).expanduser() if found[2] else None
        if folder and not folder.is_dir():
            raise click.BadParameter(f"{found[2]} is not a folder.")
    return actions


def _check_url(_context: click.Context, _option: click.Parameter, value: str | None) -> str | None:
    if value is not None and not value.startswith(("http://", "https://")):
        raise click.BadParameter(f"{value!r} is not an http:// or https:// URL.")
    return value


@click.command()
@click.option(
    "--dir",
    "directory",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="Where to keep the repositories and write sandbox.json.",
)
@click.option("--port", default=0, type=click.IntRange(0, 65535), help="Port on 127.0.0.1; any free one by default.")
@click.option("--webhook", metavar="URL", callback=_check_url, help="Where to deliver the App's webhooks.")
@click.option(
    "--ci",
    "jobs",
    metavar="NAME=COMMAND",
    multiple=True,
    callback=_parse_jobs,
    help="Run COMMAND on every pushed commit, as the check NAME. Repeatable.",
)
@click.option("--act", is_flag=True, help="Run the repository's own workflow files, with the `act` on PATH.")
@click.option(
    "--action",
    "actions",
    metavar="OWNER/NAME=FOLDER",
    multiple=True,
    callback=_parse_actions,
    help="With --act, take this action from FOLDER. With no FOLDER, it does nothing. Repeatable.",
)
@click.option(
    "--app",
    type=click.Choice(["installed", "created", "absent"]),
    default="installed",
    show_default=True,
    help="How far the App has got. With `absent`, `mergebot serve` begins with its set-up.",
)
def sandbox(
    directory: Path,
    port: int,
    webhook: str | None,
    jobs: dict[str, str],
    act: bool,
    actions: dict[str, Path | None],
    app: str,
) -> None:
    """Run a local GitHub, with the App installed on an empty repository acme/shop."""
    from mergebot.testing.sandbox import Sandbox, SandboxError

    if act and jobs:
        raise click.UsageError("Choose either --act or --ci.")
    if actions and not act:
        raise click.UsageError("--action needs --act.")
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    try:
        with Sandbox(directory, port=port, webhook_url=webhook, app=app) as github:
            if jobs:
                github.start_ci(jobs)
            if act:
                github.start_act(actions)
            click.echo(f"The sandbox is at {github.api_url}; its settings are in {github.publish()}")
            # A signal that another thread receives does not end this wait, so it must end by itself.
            while not stopping.wait(0.5):
                pass
    except SandboxError as error:
        raise click.ClickException(str(error)) from error
