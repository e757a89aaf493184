"""`mergebot doctor` and `mergebot ruleset`"""

import json
import re
import time
from typing import TYPE_CHECKING

import click

from mergebot.cli.errors import BadInput, reported
from mergebot.planning.text import counted, printable

if TYPE_CHECKING:
    from mergebot.diagnosis.findings import Finding
    from mergebot.doctor import Diagnosis


@click.command()
@click.argument("repository", metavar="OWNER/REPO")
@click.option("--base", metavar="BRANCH", help="The queue's branch.  [default: the repository's default branch]")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def doctor(repository: str, base: str | None, as_json: bool) -> None:
    """Name whatever would stall a repository's queue or leave its builds untested (exit 1), with the fix.

    It uses the bot's own MERGEBOT_* settings, and only reads.
    """
    if not re.fullmatch(r"\w[\w.-]{0,99}/(?!\.\.?$)[\w.-]{1,100}", repository, re.ASCII):
        raise BadInput(f"{repository!r} is not OWNER/REPO")
    _check_branch(base)

    from mergebot.doctor import NothingToExamine, examine
    from mergebot.git import GitError
    from mergebot.github import App, GitHubError
    from mergebot.settings import Settings, SettingsError
    from mergebot.web.setup.manifest import needs

    with reported(SettingsError, NothingToExamine, GitHubError, GitError):
        app = App(Settings.from_environment(), time.time)
        diagnosis = examine(app, repository, base, needs().reasons, needs().events)
    ok = not any(one.stalls for one in diagnosis.findings)
    if as_json:
        head = {"repository": repository, "base": diagnosis.base, "ok": ok, "complete": diagnosis.complete}
        click.echo(json.dumps(head | {"findings": [_as_json(one) for one in diagnosis.findings]}, indent=2))
    else:
        _print(repository, diagnosis)
    raise SystemExit(0 if ok else 1)


@click.command()
@click.option("--base", metavar="BRANCH", help="The queue's branch.  [default: the repository's default branch]")
def ruleset(base: str | None) -> None:
    """Print a ruleset that keeps people from merging past the queue. Import it under Settings, Rules, Rulesets.

    It takes the App's id from the bot's own MERGEBOT_* settings.
    """
    _check_branch(base)

    from mergebot.diagnosis import enforcement
    from mergebot.settings import Settings, SettingsError

    with reported(SettingsError):
        click.echo(enforcement.ruleset(Settings.from_environment().app_id, base), nl=False)


def _check_branch(name: str | None) -> None:
    if name is not None and re.search(r"^$|^[./]|\.\.|[\0- ~^:?*\[\\\x7f\ud800-\udfff]", name):
        raise BadInput(f"{name!r} is not the name of a branch")


def _as_json(finding: "Finding") -> dict[str, object]:
    in_file = finding.line is not None
    return {
        "cause": finding.cause,
        "stalls": finding.stalls,
        "file": finding.place if in_file else None,
        "line": finding.line,
        "setting": None if in_file else finding.place,
        "problem": finding.problem,
        "fix": finding.fix,
    }


def _print(repository: str, diagnosis: "Diagnosis") -> None:
    from mergebot.diagnosis.findings import Cause

    for one in diagnosis.findings:
        word = "untested" if one.cause is Cause.UNTESTED else "stalls"
        label = click.style(word, fg="red") if one.stalls else click.style("note", fg="yellow")
        click.echo(f"{label}: {printable(one.where)}\n  {one.problem}\n  Fix: {one.fix}\n")
    untested = sum(one.cause is Cause.UNTESTED for one in diagnosis.findings)
    stalls = sum(one.stalls for one in diagnosis.findings) - untested
    queue = f"{repository} ({diagnosis.base})" if diagnosis.base else repository
    click.echo(f"{counted(stalls, 'thing') if stalls else 'Nothing'} would stall the queue of {queue}.")
    if untested:
        click.echo(f"In {counted(untested, 'place')}, a build could pass without testing.")
    if not diagnosis.complete:
        click.echo("The App cannot read the repository, so its rules and workflows were not examined.")
