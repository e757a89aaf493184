"""Commands that show, from a clone, what the queue would make of a change."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from mergebot.cli.checkout import checkout
from mergebot.cli.config import read_config_file
from mergebot.cli.errors import reported
from mergebot.cli.help import command
from mergebot.cli.progress import showing_progress
from mergebot.config import CONFIG_PATH, Config, ConfigError, read_config
from mergebot.footprint import Explanation, Reason, Surveyor, has_jobs
from mergebot.git import Commit, Git
from mergebot.git.base_config import in_force
from mergebot.git.repository import read_objects
from mergebot.planning.facts import RequiredCheck
from mergebot.planning.model import Conflict
from mergebot.planning.text import escaped

_NO_JOBS = "The config names no job, so the jobs are the branch's required checks. Name those with --check."
_OUTDATED = "A workflow has changed since `init`, so its jobs are not narrowed. Run `mergebot init --apply --force`."
_OPTIONS = (
    click.option(
        "--repo", type=Path, default=".", metavar="DIR", help="The clone to read. Default: the one that you are in."
    ),
    click.option("--config", "config_file", type=Path, metavar="FILE", help="Use this config, not the committed one."),
    click.option(
        "--check",
        "checks",
        multiple=True,
        metavar="NAME",
        help="A check that the branch requires. These are the jobs if the config names none.",
    ),
    click.option("--json", "as_json", is_flag=True, help="Print JSON."),
)


def _with_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


@command(examples=["mergebot footprint main my-branch"])
@click.argument("base")
@click.argument("head", default="HEAD")
@_with_options
def footprint(base: str, head: str, repo: Path, config_file: Path | None, checks: Sequence[str], as_json: bool) -> None:
    """Show the packages and jobs that merging HEAD into BASE would affect, and why.

    It compares BASE with that merge, under BASE's config. If the two conflict, it compares HEAD with their merge base.
    Each line gives the shortest way from a package or a job to a changed file. It reads commits, and not the working
    tree.
    """
    required = [RequiredCheck(name) for name in checks]
    with checkout(repo) as clone, _without_trace(clone) as git:
        onto = git.commit(base)
        config = _config(git, onto, config_file)
        with showing_progress("Reading packages and their source"):
            before, after, notes = _trees(git, onto, git.commit(head))
            found = Surveyor(git.read_object, partial(read_objects, git)).explain(before, after, config, required)
    notes += found.warnings
    if as_json:
        click.echo(json.dumps(_as_data(found, notes), indent=2))
        return
    _print(_as_text(found))
    _print(notes if has_jobs(config, required) else [*notes, _NO_JOBS], err=True)


@command()
@click.argument("revision", metavar="[REV]", default="HEAD")
@_with_options
def digest(revision: str, repo: Path, config_file: Path | None, checks: Sequence[str], as_json: bool) -> None:
    """Show each job's digest: the hash of its config and of every file that it reads.

    It reads the commit REV, which is HEAD by default, under that commit's config. It does not read the working tree.
    """
    required = [RequiredCheck(name) for name in checks]
    with checkout(repo) as git:
        commit = git.commit(revision)
        config = _config(git, commit, config_file)
        surveyor = Surveyor(git.read_object, partial(read_objects, git))
        with showing_progress("Reading packages and their source"):
            digests = dict(sorted(surveyor.survey(commit.tree, config, required).digests.items()))
            notes = () if as_json else surveyor.warnings(commit.tree, config, required) if digests else [_NO_JOBS]
    if as_json:
        click.echo(json.dumps(digests, indent=2))
    else:
        _print([f"{value}  {job}" for job, value in digests.items()])
    _print(notes, err=True)


def _config(git: Git, commit: Commit, file: Path | None) -> Config:
    if file:
        return read_config_file(file)
    with reported(ConfigError):
        written = read_config(git.read_file(commit.sha, CONFIG_PATH) or b"")
    if (config := in_force(git, commit.sha, written)) != written:
        _print([_OUTDATED], err=True)
    return config


class _Overlay(Git):
    """Reads a repository's objects, and writes new ones somewhere else."""

    def __init__(self, git_dir: Path, scratch: str) -> None:
        super().__init__(git_dir)
        self._scratch = scratch

    def environment(self) -> dict[str, str]:
        return super().environment() | {"GIT_OBJECT_DIRECTORY": self._scratch}


@contextmanager
def _without_trace(clone: Git) -> Iterator[Git]:
    found = clone.attempt("rev-parse", "--path-format=absolute", "--git-path", "objects").stdout
    with TemporaryDirectory(prefix="mergebot-") as scratch, closing(_Overlay(clone.git_dir, scratch)) as overlay:
        alternates = Path(scratch, "info", "alternates")
        alternates.parent.mkdir()
        alternates.write_bytes(found)
        # A partial clone fetches what it lacks, which belongs with its other objects.
        is_partial = any(Path(os.fsdecode(found.removesuffix(b"\n"))).glob("pack/*.promisor"))
        yield clone if is_partial else overlay


def _trees(git: Git, base: Commit, head: Commit) -> tuple[str, str, list[str]]:
    """The trees to compare, and what to say if they are not the base and the merge."""
    merged = git.merge(base.sha, head.sha)
    if not isinstance(merged, Conflict):
        return base.tree, merged, []
    if not merged.paths:
        return base.tree, head.tree, ["The commits share no history in this clone, so their trees are compared."]
    fork = git.commit(git.run("merge-base", base.sha, head.sha))
    return fork.tree, head.tree, [f"They conflict in {_some(merged.paths)}, so HEAD is compared with the merge base."]


def _as_data(found: Explanation, notes: Sequence[str]) -> dict[str, object]:
    return {
        "packages": list(found.packages),  # those whose own job would run, had they one, and those that it deletes
        "jobs": list(found.jobs),  # the jobs that would run
        "paths": found.paths,  # all the files that it changes
        "all_packages": found.all_packages,  # all packages after the change
        "removed_packages": found.removed_packages,  # the packages that it deletes
        "removed_jobs": found.removed_jobs,  # the jobs that disappear with it
        "why": {
            "packages": {name: asdict(reason) for name, reason in found.packages.items()},
            "jobs": {name: asdict(reason) for name, reason in found.jobs.items()},
        },  # under `packages` and `jobs`, the reason for each name, with the fields below
        "warnings": notes,  # what may make the answer wider than it need be
    }


def _as_text(found: Explanation) -> list[str]:
    lines = [f"Changed files: {len(found.paths)}", *_section("Packages", found.packages), *_section("Jobs", found.jobs)]
    for title, names in ("Removed packages", found.removed_packages), ("Removed jobs", found.removed_jobs):
        if names:
            lines.append(f"{title}: {', '.join(names)}")
    return lines


def _section(title: str, reasons: Mapping[str, Reason]) -> Iterator[str]:
    yield f"{title}: {len(reasons) or 'none'}"
    width = max(map(len, reasons), default=0)
    for name, reason in reasons.items():
        yield f"  {name:{width}}  {' -> '.join(reason.through)}: {_some(reason.paths) or 'changed'}"


def _some(paths: Sequence[str], shown: int = 3) -> str:
    return ", ".join(paths[:shown]) + (f" and {len(paths) - shown} more" if len(paths) > shown else "")


def _print(lines: Sequence[str], *, err: bool = False) -> None:
    """Names come from the repository, and may hold anything that a terminal would obey."""
    for line in lines:
        click.echo(escaped(line), err=err)
