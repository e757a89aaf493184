"""The commands that run beside the bot, on its database: its records, an operator's corrections, and backups."""

import getpass
import json
import sys
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mergebot.cli.errors import BadInput, reported
from mergebot.cli.help import DATABASE, SETTINGS, Command, command
from mergebot.cli.progress import showing_progress
from mergebot.planning.text import code, counted, date_and_time, escaped, one_line, printable, timestamp

if TYPE_CHECKING:
    from sqlalchemy import Engine

    from mergebot.store.evidence import Flaky
    from mergebot.store.transcript import Line, Repetition

_ALARMING = frozenset({"uncertain", "duplicate"})
_MOST_SHOWN = 3  # of a test's history, outside JSON


@contextmanager
def database() -> Iterator["Engine"]:
    from mergebot.settings import SettingsError, StoreSettings
    from mergebot.store import StoreError, open_database
    from mergebot.store.repositories import NotFound

    with reported(SettingsError, StoreError, NotFound):
        settings = StoreSettings.from_environment()
        if not settings.database_url and not (settings.data_dir / "mergebot.db").exists():
            raise BadInput(
                f"there is no database in {settings.data_dir}: set MERGEBOT_DATA_DIR as for `mergebot serve`"
            )
        yield open_database(settings.database)


@command(
    exits={
        0: "Nothing was repeated.",
        1: "A write was done twice, sent again without cause or duplicated by GitHub, or a change landed twice.",
    },
    variables=DATABASE,
)
@click.argument("repository", metavar="OWNER/REPO")
@click.argument("number", metavar="[PR]", type=click.IntRange(1, 2**31 - 1), required=False)
@click.option("--base", metavar="BRANCH", help="Print only this branch's queue.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def transcript(repository: str, number: int | None, base: str | None, as_json: bool) -> None:
    """Print what the bot decided and did, and why.

    It prints every decision and every write to GitHub, for a repository or for the pull request numbered PR. The oldest
    comes first, and times are in UTC. It also checks that nothing in those lines happened twice.
    """
    from mergebot.store.transcript import history, repetitions

    with database() as store:
        lines = history(store, repository, base=base, number=number)
    repeated = repetitions(lines, is_harmless=_is_harmless)
    if as_json:
        click.echo(json.dumps({"lines": [*map(asdict, lines)], "repetitions": [*map(asdict, repeated)]}, indent=2))
    else:
        _print_history(lines)
        _print_verdict(lines, repeated)
    sys.exit(1 if repeated else 0)


def _is_harmless(kind: str) -> bool:
    from mergebot.engine.effects.protocol import Effect, Repeat  # slow to import, and a sound history never asks

    return kind in Effect.kinds and Effect.kinds[kind].repeat is Repeat.SOON


def _print_history(lines: Sequence["Line"]) -> None:
    for line in lines:
        subject = f"{line.base} #{line.number}" if line.number else line.base
        alarming = line.kind in _ALARMING
        kind = f"! {line.kind.upper()}" if alarming else line.kind
        text = f"{timestamp(line.at)} {subject} {kind:<9} {line.text.strip()}" + (f" [{line.key}]" if line.key else "")
        click.secho(escaped(text), fg="yellow" if alarming else None, bold=alarming or None)


def _print_verdict(lines: Sequence["Line"], repeated: Sequence["Repetition"]) -> None:
    if not lines:
        click.echo("Nothing is on record.")
        return
    click.echo()
    for one in repeated:
        click.secho(escaped(f"{timestamp(one.at)} REPEATED {one.key}: {one.problem}"), fg="red", bold=True)
    effects = counted(len({line.key for line in lines if line.kind == "sent"}), "effect")
    click.echo(f"{effects} sent, {len({one.key for one in repeated}) or 'none'} repeated.")


@command(variables=DATABASE)
@click.argument("repository", metavar="OWNER/REPO")
@click.option(
    "--days", metavar="N", type=click.IntRange(1, 90), default=30, show_default=True, help="Days to look back."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def flaky(repository: str, days: int, as_json: bool) -> None:
    """Rank flaky jobs and tests by the CI minutes that they have cost.

    A flake costs its failed run, and the runs of that job on the base that the failure caused.
    """
    from mergebot.planning.model import DAY
    from mergebot.store.evidence import ranking

    with database() as store:
        ranked = ranking(store, repository, time.time() - days * DAY)
    kinds = {"jobs": [one for one in ranked if not one.test], "tests": [one for one in ranked if one.test]}
    if as_json:
        click.echo(json.dumps({kind: [*map(_flaky_as_json, found)] for kind, found in kinds.items()}, indent=2))
    elif not ranked:
        click.echo(f"Nothing has flaked in the last {counted(days, 'day')}.")
    else:
        for kind, found in kinds.items():
            _print_flaky(kind, found)


def _print_flaky(kind: str, found: list["Flaky"]) -> None:
    if found:
        click.echo(f"minutes  flakes  {kind}")
    for one in found:
        name = f"{one.test} (in {one.job})" if one.test else one.job
        click.echo(printable(f"{one.minutes:7.1f}  {len(one.history):6}  {name}"))
        for flake in one.history[:_MOST_SHOWN] if one.test else ():
            where = f"#{flake.number}" if flake.number else "the base"
            click.echo(printable(f"{'':19}{date_and_time(flake.at)} {where} {flake.run}"))


def _flaky_as_json(one: "Flaky") -> dict[str, object]:
    history = [
        {
            "at": row.at,  # when it flaked
            "pull_request": row.number,  # the pull request's number, or null on the base
            "digest": row.digest,  # the job's digest
            "seconds": row.seconds,  # the CI time that it cost
            "run": row.run,  # the address of the run
        }
        for row in one.history
    ]
    return {
        "job": one.job,  # the job's name
        **({"test": one.test} if one.test else {}),
        "flakes": len(history),  # how often it flaked
        "minutes": round(one.minutes, 2),  # the CI minutes lost, which a job's failing tests share
        "history": history,  # each flake, with the fields below
    }


@command(
    variables=DATABASE, examples=["mergebot reports acme/shop 12", "mergebot reports acme/shop 12 3 --html > 3.html"]
)
@click.argument("repository", metavar="OWNER/REPO")
@click.argument("number", metavar="[PR]", type=click.IntRange(1, 2**31 - 1), required=False)
@click.argument("report_id", metavar="[ID]", type=click.IntRange(1, 2**63 - 1), required=False)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--html", is_flag=True, help="Print the report as one self-contained page. It needs PR and ID.")
def reports(repository: str, number: int | None, report_id: int | None, as_json: bool, html: bool) -> None:
    """List or print the gate's reports on pipeline changes that ran twice.

    It lists a repository's reports, or those of the pull request numbered PR. Add an ID from that list to print one.
    """
    if html and (as_json or report_id is None):
        raise BadInput("--html needs a pull request's number and a report's id, and does not go with --json")
    if number is None or report_id is None:
        _list_reports(repository, number, as_json)
    else:
        _print_report(repository, number, report_id, as_json, html)


def _list_reports(repository: str, number: int | None, as_json: bool) -> None:
    from mergebot.store import verifications

    with database() as store:
        found = verifications.reports(store, repository, number)
    if as_json:
        ended, running = ([asdict(one) for one in found if (one.state == "open") == wanted] for wanted in (False, True))
        click.echo(json.dumps({"reports": ended, "under_way": running}, indent=2))
        return
    for one in found:
        subject = "workflows" if one.step is None else f"step {code(one.step)}"
        state, older = "under way" if one.state == "open" else one.state, "  (an older commit)" * one.outdated
        facts = f"{one.id:>5}  {date_and_time(one.at)}  #{one.number}  {one.head[:12]}  {state:<12}  {subject}"
        click.echo(f"{facts}{older}  {one.title}".rstrip())
    if not found:
        click.echo("There is no report.")


def _print_report(repository: str, number: int, report_id: int, as_json: bool, html: bool) -> None:
    from mergebot.store import verifications
    from mergebot.verification.model import Report
    from mergebot.verification.render import as_html, as_text

    with database() as store:
        kept, stored = verifications.report(store, repository, number, report_id)
    if kept.state == "open":
        raise BadInput("that verification is still under way")
    if not stored:
        raise BadInput(f"that verification left no report. {kept.reason}")
    report = Report.parse(stored)
    if kept.outdated:
        click.echo(f"mergebot: this report is for {kept.head[:12]}, and #{number} has a newer commit", err=True)
    click.echo(report.as_json() if as_json else (as_html if html else as_text)(report, with_flags=False))


@click.group()
def evidence() -> None:
    """List or drop evidence: the stored results of CI jobs."""


@evidence.command("list", cls=Command, variables=DATABASE)
@click.argument("repository", metavar="OWNER/REPO")
@click.option("--job", metavar="NAME", help="List only this job's evidence.")
@click.option("--limit", metavar="N", type=click.IntRange(1), default=50, show_default=True, help="The most to list.")
def list_evidence(repository: str, job: str | None, limit: int) -> None:
    """List evidence, the newest first. Each line has a time, a result, a digest, a job and its run."""
    from mergebot.store import operations

    with database() as store:
        for row in operations.evidence(store, repository, job, limit):
            click.echo(f"{timestamp(row.at)} {'passed' if row.passed else 'failed'} {row.digest} {row.job} {row.run}")


@evidence.command(cls=Command, variables=DATABASE)
@click.argument("repository", metavar="OWNER/REPO")
@click.option("--job", metavar="NAME", help="Drop only this job's evidence.")
@click.option("--digest", metavar="PREFIX", help="Drop only the evidence for digests that begin like this.")
def drop(repository: str, job: str | None, digest: str | None) -> None:
    """Drop evidence, so that its jobs run again before anything lands on it.

    Do this when something outside the tree has changed, such as a base image. With no option, it drops all of the
    repository's evidence.
    """
    from mergebot.store import operations

    with database() as store:
        dropped = operations.drop_evidence(store, repository, job, digest, by=getpass.getuser(), now=time.time())
    click.echo(f"Dropped {counted(dropped, 'piece')} of evidence.")


@command(variables=DATABASE)
def uncertain() -> None:
    """List the writes to GitHub, and the notifications, whose outcome is unknown.

    Each line has the key that `mergebot resolve` takes, the kind of write, and the last answer.
    """
    from mergebot.store.operations import unknown_effects

    with database() as store:
        effects = unknown_effects(store)
    for effect in effects:
        click.echo(f"{effect.key} {effect.kind}, last sent {timestamp(effect.sent_at)}: {one_line(effect.detail)}")
    if not effects:
        click.echo("Nothing is uncertain.")


@command(
    exits={2: "Nothing was changed: the input is bad, GitHub cannot be reached, or it shows something else."},
    variables=SETTINGS,
)
@click.argument("key")
@click.option("--done/--not-done", default=None, help="Whether GitHub shows that it happened. One is required.")
@click.option(
    "--result",
    metavar="ID",
    default="",
    help="With --done: the commit that landed, or the id of the comment or check run.",
)
def resolve(key: str, done: bool | None, result: str) -> None:
    """Say what became of an uncertain write. One that is not done may be sent again at once.

    KEY comes from `mergebot uncertain`. The command first looks at GitHub. It refuses --done for a landing, a push, a
    comment or a check run that GitHub does not show, and --not-done for any write that GitHub does show. Other writes,
    such as removing a label, can be undone without a trace, so there it takes your word and records your name.
    """
    from mergebot.engine.bot import Bot, CannotResolve
    from mergebot.engine.bot import resolve as resolve_effect
    from mergebot.git import GitError
    from mergebot.github import GitHubError
    from mergebot.settings import Settings

    if done is None:
        raise BadInput("say --done or --not-done")
    with database() as store, reported(CannotResolve, GitHubError, GitError):
        bot = Bot(Settings.from_environment(), store, holder=f"operator:{uuid.uuid4()}", clock=time.time)
        resolve_effect(bot, key, done=done, result=result, by=getpass.getuser())
    click.echo(f"Resolved {key}.")


@command(variables=DATABASE)
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(file: Path) -> None:
    """Copy the embedded database to a new FILE. This is safe while the bot runs.

    The copy is one checked SQLite file with mode 600, and never replaces a file. It holds the bodies of webhooks, and
    not the App's credentials. For PostgreSQL, use `pg_dump`.
    """
    from mergebot.settings import SettingsError, StoreSettings
    from mergebot.store import StoreError, backups

    with reported(SettingsError, StoreError), showing_progress("Copying and checking the database"):
        backups.back_up(backups.embedded_file(StoreSettings.from_environment().database), file)
    click.echo(f"Backed up to {file}")


@command(variables=DATABASE)
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def restore(file: Path) -> None:
    """Replace the embedded database with the backup in FILE. The bot must be stopped.

    It checks the backup, and migrates one from an older release. What it replaces is kept in a folder `replaced-TIME-*`
    beside the database.
    """
    from mergebot.engine.runtime import try_to_lock
    from mergebot.settings import SettingsError, StoreSettings
    from mergebot.store import StoreError, backups

    with reported(SettingsError, StoreError):
        settings = StoreSettings.from_environment()
        database = backups.embedded_file(settings.database)
        lock = try_to_lock(settings.data_dir)
        if lock is None:
            raise BadInput(f"a mergebot is using {settings.data_dir}. Stop the bot first.")
        with lock, showing_progress("Checking and restoring the backup"):
            kept = backups.restore(file, database)
    click.echo(f"Restored {file}." + (f" What it replaced is in {kept}" if kept else ""))
    click.echo("The bot will not know of what it did after that backup: a comment or a build may be repeated.")
