"""`mergebot doctor` and `mergebot ruleset`"""

import json
import re
import time
from typing import TYPE_CHECKING

import click

from mergebot.cli.errors import BadInput, reported
from mergebot.cli.help import SETTINGS, command
from mergebot.cli.progress import showing_progress
from mergebot.planning.text import counted, printable

if TYPE_CHECKING:
    from mergebot.diagnosis.findings import Finding
    from mergebot.doctor import Diagnosis


@command(
    exits={
        0: "It found nothing, or only notes.",
        1: "Something would stall the queue or go untested.",
        2: "The input is bad, or it could not look.",
    },
    variables=SETTINGS,
)
@click.argument("repository", metavar="OWNER/REPO")
@click.option("--base", metavar="BRANCH", help="The queue's branch. Default: the repository's default branch.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def doctor(repository: str, base: str | None, as_json: bool) -> None:
    """Name whatever would stall a repository's queue or leave its builds untested, with the fix.

    It only reads: GitHub's API, and the base's tip, which it fetches into a temporary folder. The bot need not be
    running. If the App is not installed on the repository, it prints the link that installs it.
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
        with showing_progress("Examining the repository"):
            diagnosis = examine(app, repository, base, needs().reasons, needs().events)
    ok = not any(one.stalls for one in diagnosis.findings)
    if as_json:
        found = {
            "repository": repository,  # its full name
            "base": diagnosis.base,  # the queue's branch, or null if that is not known
            "ok": ok,  # whether there are at most notes
            "complete": diagnosis.complete,  # false if only the App could be examined
            "findings": [_as_json(one) for one in diagnosis.findings],  # each has the fields below
        }
        click.echo(json.dumps(found, indent=2))
    else:
        _print(repository, diagnosis)
    raise SystemExit(0 if ok else 1)


@command(variables=SETTINGS, examples=["mergebot ruleset > ruleset.json"])
@click.option("--base", metavar="BRANCH", help="The queue's branch. Default: the repository's default branch.")
def ruleset(base: str | None) -> None:
    """Print a ruleset that keeps people from merging past the queue.

    The ruleset requires the check `mergebot` from this App, and lets the App bypass it. Import it on GitHub, under the
    repository's Settings, Rules, Rulesets.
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
        "cause": finding.cause,  # one of the doctor's causes
        "stalls": finding.stalls,  # true if it would stall the queue or leave builds untested, and false for a note
        "file": finding.place if in_file else None,  # the file that is at fault, or null
        "line": finding.line,  # the line in that file, or null
        "setting": None if in_file else finding.place,  # the setting that is at fault, if no file is
        "problem": finding.problem,  # what is wrong, in Markdown
        "fix": finding.fix,  # what to do, in Markdown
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
