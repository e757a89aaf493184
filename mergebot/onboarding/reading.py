"""Reads a project: workflows from the working tree, where the patch applies, and the rest from `HEAD`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from mergebot.actions.workflows import FOLDER, Scripts
from mergebot.config import Config
from mergebot.config.values import USUAL_KINDS
from mergebot.footprint import Surveyor
from mergebot.git.clones import git_in
from mergebot.git.repository import Git, read_objects
from mergebot.onboarding.proposal import Project

_RECENT_COMMITS = 300
"""Recent commits in which `init` looks for the files that make changes overlap. Older ones are not read."""


class OnboardingError(Exception):
    """There is nothing here to set up."""


def work_tree(folder: Path) -> Path:
    found = git_in(folder, "rev-parse", "--show-toplevel")
    if found.returncode:
        raise OnboardingError(f"{folder} is not in a git working tree. Run this in a clone, or name one with --repo.")
    return Path(os.fsdecode(found.stdout).removesuffix("\n"))


def read_project(root: Path, git: Git) -> Project:
    files = (file for pattern in ("*.yml", "*.yaml") for file in (root / FOLDER).glob(pattern))
    workflows = {f"{FOLDER}/{file.name}": _text(file) for file in files if file.is_file() and not file.is_symlink()}
    if git.find("HEAD^{commit}") is None:
        warning = "Nothing is committed yet, so no packages were looked for."
        return Project(workflows, _scripts(root), None, [], {}, {}, [], [warning])
    tree = git.commit("HEAD").tree
    surveyor = Surveyor(git.read_object, partial(read_objects, git))
    paths = git.run("ls-tree", "-r", "-z", "--name-only", "--full-tree", tree).split("\0")
    bare = Project(workflows, _scripts(root), _default_branch(git), paths, {}, {}, _history(git))

    def discovering(kinds: Sequence[str]) -> Project:
        layout = surveyor.layout(tree, Config(discover=tuple(kinds)))
        return replace(
            bare,
            directories={name: package.directory for name, package in layout.packages.items()},
            needs={name: package.needs for name, package in layout.packages.items()},
            warnings=layout.warnings,
            carved={name for name, package in layout.packages.items() if package.carved},
            discovering=discovering,
        )

    return discovering(USUAL_KINDS)


def _text(file: Path) -> str:
    """With its line endings, and any stray bytes, as they are."""
    return file.read_bytes().decode(errors="surrogateescape")


def _scripts(root: Path) -> Scripts:
    root = root.resolve()

    def read(path: str) -> str | None:
        file = root / path
        try:
            is_plain = file.is_file() and file.resolve() == file and file.is_relative_to(root)  # no link, and no `..`
        except OSError:  # a word of a script need not be a possible name
            return None
        return _text(file) if is_plain else None

    return Scripts.of(read)


def _default_branch(git: Git) -> str | None:
    remote = git.attempt("symbolic-ref", "-q", "refs/remotes/origin/HEAD").stdout.decode(errors="replace").strip()
    usual = (name for name in ("main", "master") if git.find(f"refs/heads/{name}"))
    return remote.removeprefix("refs/remotes/origin/") or next(usual, None)


def _history(git: Git) -> list[list[str]]:
    """A commit with no parent, as at the edge of a shallow clone, would seem to change every file."""
    options = ("--first-parent", "-m", "--min-parents=1", "--no-renames", "--name-only", "--no-show-signature", "-z")
    log = git.run("log", f"-{_RECENT_COMMITS}", *options, "--format=%x01", "HEAD", "--")
    return [[path for path in commit.lstrip("\0\n").split("\0") if path] for commit in log.split("\x01")[1:]]
