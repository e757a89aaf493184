"""`mergebot plan`: what a build asks of CI."""

import json
import os
from pathlib import Path

import click

from mergebot.cli.errors import BadInput
from mergebot.cli.help import command
from mergebot.git import GitError
from mergebot.pipeline.plan import (
    PULL_REQUEST_VARIABLES,
    REF_VARIABLES,
    NoPlan,
    Plan,
    commit_message,
    find_ref,
    full_ref,
    read_plan,
)


@command(
    exits={
        0: "It succeeded. With --job: the job must run, or the commit cannot be read.",
        1: "With --job: the plan leaves the job out. With --step: this build verifies no step.",
        2: "The input is bad, or the commit cannot be read and --job is not given.",
    },
    variables={
        ", ".join(REF_VARIABLES): "The first that is set names the branch.",
        ", ".join(PULL_REQUEST_VARIABLES): "Any of these marks a pull request's run, which has no plan.",
    },
    examples=['mergebot plan --job "test (api)"'],
)
@click.argument("rev", metavar="[REV]", default="HEAD")
@click.option("--repo", metavar="DIR", type=Path, default=".", help="The checkout. Default: the current folder.")
@click.option("--ref", metavar="REF", help="The branch being tested, by its short or full name. Never give a fork's.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON. With no plan, both lists are null.")
@click.option("--job", metavar="NAME", help="Exit with 0 if this job must run, and 1 if it may be skipped.")
@click.option("--step", is_flag=True, help="Print the step that this build verifies, or exit with 1 if there is none.")
def plan(rev: str, repo: Path, ref: str | None, as_json: bool, job: str | None, step: bool) -> None:
    """Show the jobs and packages that a build asks for.

    It reads the message of the commit REV, which is HEAD by default. Only a build on its own `mergebot/` branch has a
    plan. Anywhere else, everything must run. Without --ref, the branch comes from the variables of your CI service, or
    else from git.
    """
    if job == "":
        raise BadInput("--job needs a job's name")
    if step and (as_json or job):
        raise BadInput("--step goes with neither --json nor --job")
    try:
        message = commit_message(repo, rev)
        found = read_plan(full_ref(ref) if ref else find_ref(repo, rev, os.environ), message)
    except GitError as error:
        if job is None:
            raise BadInput(f"cannot read {rev} in {repo}: {error}") from None
        # `if mergebot plan --job ...` would take any failure for leave to skip.
        click.echo(f"Warning: {error}", err=True)
        found = NoPlan(f"{rev} cannot be read")

    if step:
        if isinstance(found, NoPlan) or found.step is None:
            click.echo("This is not a build that verifies a step.", err=True)
            raise SystemExit(1)
        click.echo(found.step)
        return
    click.echo(_as_json(found) if as_json else _as_text(found))
    if job is not None and isinstance(found, Plan) and job not in found.jobs:
        click.echo(f"{_quoted(job)} is not in the plan.", err=True)
        raise SystemExit(1)


def _as_json(found: Plan | NoPlan) -> str:
    if isinstance(found, NoPlan):
        return json.dumps({"planned": False, "jobs": None, "packages": None, "reason": found.reason})
    return json.dumps({"planned": True, "jobs": found.jobs, "packages": found.packages})


def _as_text(found: Plan | NoPlan) -> str:
    if isinstance(found, NoPlan):
        return f"No plan, so everything runs: {found.reason}."
    jobs, packages = (", ".join(map(_quoted, names)) or "none" for names in (found.jobs, found.packages))
    return f"Jobs: {jobs}\nPackages: {packages}"


def _quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=not name.isprintable())
