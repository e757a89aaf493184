"""`mergebot pins`: what can change while every digest stays the same."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mergebot.cli.errors import reported
from mergebot.cli.help import command
from mergebot.cli.progress import showing_progress
from mergebot.planning.text import counted, escaped

if TYPE_CHECKING:
    from mergebot.onboarding.pins import Report


@command(exits={1: "Something is not pinned, and --check is given."})
@click.option(
    "--repo",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=".",
    metavar="DIR",
    help="The clone to read. Default: the one that you are in.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--check", is_flag=True, help="Exit with 1 if anything is not pinned.")
def pins(repo: Path, as_json: bool, check: bool) -> None:
    """List the images, actions and requirements that are not pinned.

    A digest covers a job's files, but not what they fetch: the image behind `FROM node:22` can change while no digest
    does. This reads the tracked files as they are in the working tree, less `node_modules`, `vendor` and
    `site-packages`. It uses no network.

    An image in a Dockerfile, a Compose file, a workflow or an action is pinned by `@sha256:`. An action is pinned by a
    full commit id, and a line of a Python requirements file by `==`, a commit or a hash. A `pyproject.toml`,
    `package.json`, `Cargo.toml` or `go.mod` is pinned by a tracked lock file beside it, or at the root of its
    workspace. Local paths count as pinned.

    It does not look at commands such as `curl`, runner images, Kubernetes manifests or submodules, nor at whether a
    lock file is current. A file that is too large or cannot be parsed is listed as not checked, and does not fail
    --check.
    """
    from mergebot.onboarding import OnboardingError, work_tree
    from mergebot.onboarding.pins import TrackedFiles, find_pins

    with reported(OnboardingError, OSError), showing_progress("Looking for unpinned inputs"):
        report = find_pins(TrackedFiles(work_tree(repo)))
    if as_json:
        click.echo(json.dumps({"version": 1, **asdict(report)}, indent=2))
    else:
        for line in _lines(report):
            click.echo(escaped(line))
    if check and report.findings:
        raise click.exceptions.Exit(1)


def _lines(report: "Report") -> Iterator[str]:
    """A remedy is given once, beneath the findings that it is for."""
    by_remedy = defaultdict(list)
    for finding in report.findings:
        by_remedy[finding.remedy].append(finding)
    for remedy, findings in by_remedy.items():
        yield from (f"{each.path}:{each.line}: {each.subject} {each.problem}" for each in findings)
        yield from (f"  {remedy}", "")
    if report.unchecked:
        yield "Not checked:"
        yield from (f"{each.path}:{each.line}: {each.reason}" for each in report.unchecked)
        yield ""
    if report.findings:
        yield f"{counted(len(report.findings), 'input')} can change while every digest stays the same."
    else:
        yield "Nothing unpinned was found."
