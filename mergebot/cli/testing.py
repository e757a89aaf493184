"""`mergebot sandbox`, `mergebot demo` and `mergebot chaos`: the bot against a local GitHub."""

import json
import logging
import os
import re
import signal
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mergebot.cli.help import Command

if TYPE_CHECKING:
    from mergebot.testing.chaos.episode import Options
    from mergebot.testing.chaos.judge import Ruling

_DEFAULT_LAST = 10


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


@click.command(
    cls=Command,
    exits={0: "SIGINT or SIGTERM stopped it.", 1: "It cannot start, and the message says why."},
    examples=["mergebot sandbox --dir /tmp/github --ci 'test=pytest -q'"],
)
@click.option(
    "--dir",
    "directory",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="A new folder, for the repositories and `sandbox.json`.",
)
@click.option(
    "--port",
    default=0,
    type=click.IntRange(0, 65535),
    metavar="PORT",
    help="The port on 127.0.0.1. Default: any free one.",
)
@click.option("--webhook", metavar="URL", callback=_check_url, help="Where to deliver the App's webhooks.")
@click.option(
    "--ci",
    "jobs",
    metavar="NAME=COMMAND",
    multiple=True,
    callback=_parse_jobs,
    help="Run COMMAND on every pushed commit, as the check NAME.",
)
@click.option("--act", is_flag=True, help="Run the repository's own workflow files, with the `act` on PATH.")
@click.option(
    "--action",
    "actions",
    metavar="OWNER/NAME=FOLDER",
    multiple=True,
    callback=_parse_actions,
    help="With --act, take this action from FOLDER. With no FOLDER, it does nothing.",
)
@click.option(
    "--app",
    type=click.Choice(["installed", "created", "absent"]),
    default="installed",
    show_default=True,
    help="How far the App has got. With `absent`, `mergebot serve` begins with its set-up.",
)
@click.option(
    "--limits", is_flag=True, help="Refuse requests past GitHub's rate limits, which are otherwise only reported."
)
def sandbox(
    directory: Path,
    port: int,
    webhook: str | None,
    jobs: dict[str, str],
    act: bool,
    actions: dict[str, Path | None],
    app: str,
    limits: bool,
) -> None:
    """Run a local GitHub, with the App installed on an empty repository, `acme/shop`.

    Once it is ready, it writes `sandbox.json`. That holds `env` (the settings for `mergebot serve`), `api_url`, the
    `token` of the user `acme-admin`, and `git_url`, which includes that token. There is no CI without --ci or --act,
    whose commands run as you and can read and write your files.
    """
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
            if limits:
                github.enforce_limits()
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


@click.command(
    cls=Command,
    exits={1: "The bot did not do as expected, or --test fails on the last commit."},
    examples=["mergebot demo --keep-open", "mergebot demo --repo ../shop --last 5 --test 'make test'"],
)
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
    help=f"How many of its first-parent commits become pull requests. Default: {_DEFAULT_LAST}.",
)
@click.option(
    "--test", "command", metavar="CMD", help="Its CI: a shell command, which runs as you in a checkout of each commit."
)
@click.option("--keep-open", is_flag=True, help="Keep the dashboard open afterwards, until Ctrl-C.")
@click.option(
    "--port",
    default=0,
    type=click.IntRange(0, 65535),
    metavar="PORT",
    help="The dashboard's port. Default: any free one.",
)
def demo(project: Path | None, last: int | None, command: str | None, keep_open: bool, port: int) -> None:
    """Watch the bot land changes on a local GitHub.

    It runs the real bot against the sandbox, on a small shop or on your own history, and checks what landed. It needs
    no GitHub account.
    """
    if project is None and (last is not None or command is not None):
        raise click.UsageError("--last and --test need --repo.")
    if project is not None and not (command and command.strip()):
        raise click.UsageError("--repo needs --test, the command that tests the project.")

    from mergebot.testing.demo import DemoFailed, UnusablePort, UnusableProject, replay_history, tour_the_shop

    # Being terminated must unwind like Ctrl-C does, or the bot would outlive the demo.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        if project and command:
            replay_history(project, last or _DEFAULT_LAST, command, keep_open=keep_open, port=port)
        else:
            tour_the_shop(keep_open=keep_open, port=port)
    except UnusableProject as error:
        raise click.BadParameter(str(error), param_hint="--repo") from error
    except UnusablePort as error:
        raise click.BadParameter(str(error), param_hint="--port") from error
    except DemoFailed as error:
        raise click.ClickException(str(error)) from error


@click.command(
    cls=Command,
    exits={0: "Every episode passed.", 1: "An episode failed."},
    examples=["mergebot chaos --episodes 1 --seed 42 --verbose"],
)
@click.option(
    "--episodes", metavar="N", type=click.IntRange(1), default=100, show_default=True, help="How many to play."
)
@click.option(
    "--seed", type=int, default=0, show_default=True, metavar="N", help="The first episode's seed. The others count up."
)
@click.option(
    "--fault-rate",
    type=click.FloatRange(0, 0.5),
    default=0.1,
    show_default=True,
    metavar="CHANCE",
    help="The chance that a write or a webhook meets a fault. Crashes and rate limits scale with it.",
)
@click.option("--blind-retries", is_flag=True, help="Repeat lost writes blindly, to see that the judge notices.")
@click.option("--sockets", is_flag=True, help="Use real HTTP and git's own transport in every episode, not one in 50.")
@click.option(
    "--processes",
    type=click.IntRange(1),
    default=os.cpu_count() or 1,
    metavar="N",
    help="How many episodes to play at once. Default: one for each core.",
)
@click.option(
    "--record",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Append each ruling to this file as a JSON line. Seeds that it holds for the same options are not played "
    "again, so start a new file after a change to the code.",
)
@click.option("--verbose", is_flag=True, help="Print the bot's log, playing one episode at a time.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def chaos(
    episodes: int,
    seed: int,
    fault_rate: float,
    blind_retries: bool,
    sockets: bool,
    processes: int,
    record: Path | None,
    verbose: bool,
    as_json: bool,
) -> None:
    """Run the bot through seeded faults and crashes, and judge it.

    Each episode plays a few pull requests through the real engine and the sandbox, on a virtual clock. The judge then
    reads the sandbox's ledger: nothing may land unproven or twice, and nothing may be forgotten. A failure prints its
    seed, with which you can play it again at the same --fault-rate.
    """
    from mergebot.testing.chaos.campaign import RecordError
    from mergebot.testing.chaos.episode import Options

    if verbose:
        logging.basicConfig(format="%(message)s")
        logging.getLogger("mergebot").setLevel(logging.INFO)
    rulings = []
    seeds, options = range(seed, seed + episodes), Options(fault_rate, blind_retries, sockets)
    played = _rulings(seeds, options, 1 if verbose else processes, record)
    try:
        with click.progressbar(played, episodes, file=sys.stderr, hidden=verbose or not sys.stderr.isatty()) as bar:
            for ruling in bar:
                rulings.append(ruling)
                for violation in ruling.violations:
                    click.echo(f"seed {ruling.seed}: {violation}", err=True)
                if len(rulings) % 100 == 0 and not sys.stderr.isatty():
                    failed = sum(bool(one.violations) for one in rulings)
                    click.echo(f"{len(rulings)} of {episodes} episodes, {failed} failed", err=True)
    except RecordError as error:
        raise click.BadParameter(str(error), param_hint="'--record'") from error
    _print_rulings(rulings, as_json=as_json)
    raise SystemExit(1 if any(ruling.violations for ruling in rulings) else 0)


def _rulings(seeds: range, options: "Options", processes: int, path: Path | None) -> Iterator["Ruling"]:
    from mergebot.testing.chaos.campaign import Record, play_all

    record = Record(path, options) if path else None
    known = record.resume() if record else {}
    yield from (known[seed] for seed in seeds if seed in known)
    for ruling in play_all([seed for seed in seeds if seed not in known], options, processes):
        if record:
            record.append(ruling)
        yield ruling


def _print_rulings(rulings: list["Ruling"], *, as_json: bool) -> None:
    from mergebot.testing.chaos.campaign import features, table

    episodes, rows, had = len(rulings), table(rulings), features(rulings)
    failed = sorted(ruling.seed for ruling in rulings if ruling.violations)
    totals = {name: sum(getattr(ruling, name) for ruling in rulings) for name in ("writes", "faults", "crashes")}
    if as_json:
        summary = {"episodes": episodes, **totals, "failed_seeds": failed, "episodes_with": had, "table": rows}
        click.echo(json.dumps(summary, indent=2))
    else:
        heading: dict[str, str | int] = {name: name for name in ("effect", "fault", "once", "reported", "wrong")}
        for row in [heading, *rows]:
            click.echo("{effect:19} {fault:25} {once:>7} {reported:>9} {wrong:>6}".format_map(row))
        for feature, count in had.items():
            click.echo(f"{count:>7} episodes with {feature}")
        counts = ", ".join(f"{count} {name}" for name, count in totals.items())
        click.echo(f"{episodes} episodes, {counts}: {len(failed)} failed")
