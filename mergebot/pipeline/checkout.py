"""Which commit CI is testing, and on which branch."""

import subprocess
from collections.abc import Mapping
from pathlib import Path

from mergebot.git import GitError

# On a pull request, some services give the name of its branch, which the owner of a fork is free to choose.
_PULL_REQUEST_VARIABLES = (
    "BUILDKITE_PULL_REQUEST",
    "CHANGE_ID",  # Jenkins
    "CI_EXTERNAL_PULL_REQUEST_IID",  # GitLab
    "CI_MERGE_REQUEST_IID",
    "CIRCLE_PR_NUMBER",
    "CIRCLE_PULL_REQUEST",
    "TRAVIS_PULL_REQUEST",
    "ghprbPullId",  # Jenkins
)
_REF_VARIABLES = (
    "GITHUB_REF",
    "BUILD_SOURCEBRANCH",  # Azure Pipelines
    "DRONE_COMMIT_REF",
    "CI_COMMIT_REF",  # Woodpecker
    "BUILDKITE_BRANCH",
    "CI_COMMIT_BRANCH",  # GitLab
    "CIRCLE_BRANCH",
    "TRAVIS_BRANCH",
    "BRANCH_NAME",  # Jenkins, Cloud Build
    "GIT_BRANCH",  # Jenkins
)


def commit_message(repo: Path, revision: str) -> str:
    """From the object itself, which no `log.*` setting can decorate."""
    commit = _git(repo, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").strip()
    return _git(repo, "cat-file", "commit", commit).partition("\n\n")[2]


def find_ref(repo: Path, revision: str, environment: Mapping[str, str]) -> str | None:
    """Ask CI's variables, then git. None for a pull request or a detached commit."""
    if any(environment.get(name, "") not in ("", "false") for name in _PULL_REQUEST_VARIABLES):
        return None
    named = next(filter(None, map(environment.get, _REF_VARIABLES)), None)
    named = named or _git(repo, "rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", revision).strip()
    return None if named in ("", "HEAD") else full_ref(named)


def full_ref(name: str) -> str:
    """`main`, `origin/main` and `refs/remotes/origin/main` all mean `refs/heads/main`."""
    name = name.removeprefix("refs/remotes/") if name.startswith("refs/remotes/origin/") else name
    return name if name.startswith("refs/") else f"refs/heads/{name.removeprefix('origin/')}"


def _git(repo: Path, *args: str) -> str:
    """Run with the user's own settings, as CI often needs `safe.directory`."""
    try:
        done = subprocess.run(["git", "-C", repo, *args], capture_output=True)
    except OSError as error:
        raise GitError(f"git: {error}") from error
    if done.returncode:
        raise GitError(f"git {args[0]}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout.decode(errors="replace")
