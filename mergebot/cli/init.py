"""`mergebot init`: a first config, and the patch that makes the workflows test builds."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mergebot.cli.errors import BadInput, reported
from mergebot.cli.help import command
from mergebot.cli.progress import showing_progress
from mergebot.planning.text import counted, printable

if TYPE_CHECKING:
    from mergebot.onboarding import Proposal
    from mergebot.onboarding.coverage import Verdict


@command(
    exits={
        0: "Every test runs on builds, except those that you keep off them.",
        1: "A test cannot be made to run on builds. The config and the patch are written all the same.",
        2: "The input is bad, or a config exists and none of --force, --patch, --apply and --dry-run is given.",
    },
    examples=["mergebot init --dry-run", "mergebot init --apply"],
)
@click.option(
    "--repo",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=".",
    metavar="DIR",
    help="The clone to work in. Default: the one that you are in.",
)
@click.option(
    "--patch",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the patch here, for `git apply` at the repository's root.",
)
@click.option("--apply", is_flag=True, help="Edit the workflows in place.")
@click.option(
    "--force",
    is_flag=True,
    help="Write `jobs`, `discover`, `filtered_out`, `prose` and `written_for` anew in a config that exists, and keep "
    "its other keys. Otherwise --patch and --apply leave that config alone.",
)
@click.option(
    "--dry-run", is_flag=True, help="Write nothing. Print the config and the patch, with the notes on standard error."
)
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON, with the text on standard error.")
def init(repo: Path, patch: Path | None, apply: bool, force: bool, dry_run: bool, as_json: bool) -> None:
    """Write a first `.github/mergebot.yml`, and offer the patch that makes the workflows test builds.

    It reads GitHub Actions workflows from the working tree, and packages and history from HEAD. It calls no API and
    runs none of the repository's code. It lists what to review and the tests that builds would lack, and ends with what
    the repository would gain, judged by its recent commits.
    """
    from mergebot.cli.checkout import checkout
    from mergebot.cli.init_gain import as_text, measure
    from mergebot.config import CONFIG_PATH
    from mergebot.git.repository import GitError
    from mergebot.onboarding import OnboardingError, propose, read_project, work_tree
    from mergebot.onboarding.pins import TrackedFiles, find_pins

    if dry_run and (patch or apply):
        raise BadInput("--dry-run writes nothing, so it cannot go with --patch or --apply.")
    with reported(OnboardingError, GitError, OSError):
        root = work_tree(repo)
        with checkout(root) as git:
            with showing_progress("Reading packages and workflows"):
                project = read_project(root, git)
                earlier = root / CONFIG_PATH
                proposal = propose(project, earlier.read_bytes() if earlier.is_file() else b"")
            gain = measure(git, proposal)
        found = f"{counted(len(project.directories), 'package')} and {counted(len(project.workflows), 'workflow')}"
        if dry_run:
            if not as_json:
                click.echo(_bytes(proposal.config + (proposal.patch and f"\n{proposal.patch}")), nl=False)
            done = []
        else:
            writes_patch = bool(patch or apply)
            done = [_write_config(root, CONFIG_PATH, proposal, force=force, may_keep=writes_patch)]
            done.append(_deliver_patch(root, proposal, patch, apply=apply))
        with showing_progress("Looking for unpinned inputs"):
            unpinned = len(find_pins(TrackedFiles(root)).findings)
    notes = (*_warnings(proposal), *_overlaps(proposal, len(project.history)), *_pins(unpinned))
    for line in (f"Found {found}.", *done, *notes, *_tests(proposal), *as_text(gain)):
        click.echo(_bytes(line), err=dry_run or as_json)
    if as_json:
        click.echo(json.dumps(_as_json(proposal) | asdict(gain), indent=2))
    if any(one.is_gap for one in proposal.verdicts):
        raise SystemExit(1)


def _as_json(proposal: "Proposal") -> dict[str, object]:
    def row(one: "Verdict") -> dict[str, object]:
        return {
            "workflow": one.workflow,  # the name of the workflow's file
            "job": one.job,  # the job's id, as `caller / job` in a reusable workflow
            "on_builds": one.on_builds,  # whether builds run it
            "why": one.note.text,  # why they do, or do not
            "file": one.note.path,  # the file that decides it
            "line": one.note.line,  # the line in that file
        }

    notes = [{"file": note.path, "line": note.line, "text": note.text} for note in proposal.notes]
    return {
        "ok": not any(one.is_gap for one in proposal.verdicts),  # false if the command exits with 1
        "tests": [row(one) for one in proposal.verdicts if one.is_test],  # the workflows' jobs that test
        "others": [row(one) for one in proposal.verdicts if not one.is_test],  # the other jobs of pull requests
        "config": proposal.config,  # the config's text
        "patch": proposal.patch,  # the patch's text
        "notes": notes,  # what to review, each with a `file`, a `line` and a `text`
        "warnings": list(proposal.warnings),  # what to review, with no place
    }


def _tests(proposal: "Proposal") -> Iterator[str]:
    def listing(verdicts: list["Verdict"]) -> Iterator[str]:
        for one in verdicts:
            yield printable(f"  {one.note.path}:{one.note.line}: `{one.job}` of {one.workflow}: {one.note.text}.")

    tests = [one for one in proposal.verdicts if one.is_test]
    if others := [one for one in proposal.verdicts if not one.is_test]:
        yield "\nThese jobs are no tests, and stay off builds:"
        yield from listing(others)
    rest = [one for one in tests if not one.on_builds]
    if tests:
        yield f"\n{len(tests) - len(rest)} of {len(tests)} tests run on builds." + (" These do not:" if rest else "")
    yield from listing(rest)
    if any(one.is_gap for one in rest):
        yield "A change that breaks them could land. Mend them, then run `mergebot init --apply --force`."


def _write_config(root: Path, path: str, proposal: "Proposal", *, force: bool, may_keep: bool) -> str:
    file = root / path
    if (file.exists() or file.is_symlink()) and not force:
        if may_keep:
            return f"Kept {path}, which exists. --force writes its jobs anew."
        raise BadInput(f"{path} exists. Use --force to write its jobs anew, or --dry-run to see what would be written.")
    if proposal.drops_settings:
        raise BadInput(
            f"the other settings in {path} cannot be kept, so nothing was written. They must be valid, and stand one "
            "key to a line with no alias into `jobs`. Mend the file, or delete it for a fresh start."
        )
    file.parent.mkdir(exist_ok=True)
    file.unlink(missing_ok=True)
    file.write_bytes(_bytes(proposal.config))
    return f"Wrote {path} with {counted(proposal.jobs, 'job')} for builds."


def _deliver_patch(root: Path, proposal: "Proposal", patch: Path | None, *, apply: bool) -> str:
    workflows = counted(len(proposal.patched), "workflow")
    if patch:
        patch.write_bytes(_bytes(proposal.patch))
    if not proposal.patched:
        return "The workflows need no patch."
    if apply:
        for path, text in proposal.patched.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_bytes(_bytes(text))
        return f"Patched {workflows}. Review the edits with `git diff`, and commit them with the config."
    if patch:
        return f"Wrote a patch for {workflows}. Review it, then run `git apply` on {patch} at the repository's root."
    return f"Builds need a patch to {workflows}: `mergebot init --patch FILE` writes it, and `--apply` applies it."


def _warnings(proposal: "Proposal") -> Iterator[str]:
    """A note that holds for many places is given once, beneath them."""
    places = defaultdict(list)
    for note in proposal.notes:
        places[note.text].append(f"{note.path}:{note.line}")
    if places or proposal.warnings:
        yield "\nTo review" + (" (line numbers are those before the patch):" if places and proposal.patch else ":")
    yield from (f"  {warning}" for warning in proposal.warnings)
    for text, where in places.items():
        yield from (f"  {place}" for place in where)
        yield f"    {text}"


def _overlaps(proposal: "Proposal", commits: int) -> Iterator[str]:
    if proposal.hot_files:
        yield f"\nFiles that most often made changes overlap, in the last {counted(commits, 'commit')}:"
        width = max(len(file.path) for file in proposal.hot_files)
        yield from (f"  {file.changes:4}  {file.path:{width}}  {file.why}" for file in proposal.hot_files)


def _pins(unpinned: int) -> Iterator[str]:
    if unpinned:
        yield f"\n`mergebot pins` lists {counted(unpinned, 'unpinned input')}, which can change with no commit."


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
