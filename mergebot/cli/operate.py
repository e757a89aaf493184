"""An operator's corrections: disowning evidence, and settling uncertain writes."""

import getpass
import time
import uuid

import click

from mergebot.cli.database import database
from mergebot.cli.errors import BadInput, reported
from mergebot.planning.text import counted, one_line, timestamp


@click.group()
def evidence() -> None:
    """List or drop what CI has proven."""


@evidence.command("list")
@click.argument("repository", metavar="OWNER/REPO")
@click.option("--job", help="Only this job's.")
@click.option("--limit", type=click.IntRange(1), default=50, show_default=True)
def list_evidence(repository: str, job: str | None, limit: int) -> None:
    """The newest evidence first."""
    from mergebot.store import operations

    with database() as store:
        for row in operations.evidence(store, repository, job, limit):
            click.echo(f"{timestamp(row.at)} {'passed' if row.passed else 'failed'} {row.digest} {row.job} {row.run}")


@evidence.command()
@click.argument("repository", metavar="OWNER/REPO")
@click.option("--job", help="Only this job's.")
@click.option("--digest", help="Only for digests that begin like this.")
def drop(repository: str, job: str | None, digest: str | None) -> None:
    """Disown evidence, so that its jobs run again before anything lands on it."""
    from mergebot.store import operations

    with database() as store:
        dropped = operations.drop_evidence(store, repository, job, digest, by=getpass.getuser(), now=time.time())
    click.echo(f"Dropped {counted(dropped, 'piece')} of evidence.")


@click.command()
def uncertain() -> None:
    """List the writes to GitHub whose outcome is unknown."""
    from mergebot.store.operations import unknown_effects

    with database() as store:
        effects = unknown_effects(store)
    for effect in effects:
        click.echo(f"{effect.key} {effect.kind}, last sent {timestamp(effect.sent_at)}: {one_line(effect.detail)}")
    if not effects:
        click.echo("Nothing is uncertain.")


@click.command()
@click.argument("key")
@click.option("--done/--not-done", default=None, help="Whether GitHub shows that it happened.")
@click.option("--result", default="", help="With --done: the commit that landed, or the id of what was created.")
def resolve(key: str, done: bool | None, result: str) -> None:
    """Say what became of an uncertain write. One that is not done may be sent again at once.

    It needs the settings of `mergebot serve`, since it refuses what GitHub contradicts.
    """
    from mergebot.engine import Bot, resolution
    from mergebot.git import GitError
    from mergebot.github import GitHubError
    from mergebot.settings import Settings

    if done is None:
        raise BadInput("say --done or --not-done")
    with database() as store, reported(resolution.CannotResolve, GitHubError, GitError):
        bot = Bot(Settings.from_environment(), store, holder=f"operator:{uuid.uuid4()}", clock=time.time)
        resolution.resolve(bot, key, done=done, result=result, by=getpass.getuser())
    click.echo(f"Resolved {key}.")
