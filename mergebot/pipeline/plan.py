"""Which commit CI is testing, and the plan in its message. `actions/plan/plan.sh` follows the same rules."""

import json
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from mergebot.git import GitError

_BUILD_REFS = "refs/heads/mergebot/"
_STRING = re.compile(r' "(?:[^"\\\x00-\x1f\x7f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"')


@dataclass(frozen=True)
class Plan:
    jobs: tuple[str, ...]
    packages: tuple[str, ...]
    step: str | None = None  # the build is there to verify this, and wants no job


@dataclass(frozen=True)
class NoPlan:
    """Everything must run."""

    reason: str


def read_plan(ref: str | None, message: str) -> Plan | NoPlan:
    """Anyone can write a message that looks like a plan, so it counts only on the branch of the build it names."""
    if ref is None or not ref.startswith(_BUILD_REFS):
        return NoPlan("this is not a mergebot/ branch")
    subject, *lines = message.split("\n")  # `splitlines` would also split at characters that a name may hold
    if subject != f"mergebot build {ref.rpartition('/')[2]}":
        return NoPlan("the commit is not this branch's build")
    jobs, packages = _trailers(lines, "Mergebot-Job:"), _trailers(lines, "Mergebot-Package:")
    if jobs == packages == () and len(steps := _trailers(lines, "Mergebot-Verify:") or ()) == 1:
        return Plan((), (), steps[0])
    if not jobs and "Mergebot-Run-Twice: true" in lines:
        return NoPlan("this is one of two runs that are compared")
    if not jobs or packages is None:
        return NoPlan("the plan is damaged or names no job")
    return Plan(jobs, packages)


def _trailers(lines: list[str], prefix: str) -> tuple[str, ...] | None:
    """None if one is damaged: passing over it would skip a job that was asked for."""
    values = [line.removeprefix(prefix) for line in lines if line.startswith(prefix)]
    return tuple(map(json.loads, values)) if all(map(_STRING.fullmatch, values)) else None


# On a pull request, some services give the name of its branch, which the owner of a fork is free to choose.
PULL_REQUEST_VARIABLES = (
    "BUILDKITE_PULL_REQUEST",
    "CHANGE_ID",  # Jenkins
    "CI_EXTERNAL_PULL_REQUEST_IID",  # GitLab
    "CI_MERGE_REQUEST_IID",
    "CIRCLE_PR_NUMBER",
    "CIRCLE_PULL_REQUEST",
    "TRAVIS_PULL_REQUEST",
    "ghprbPullId",  # Jenkins
)
REF_VARIABLES = (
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
    if any(environment.get(name, "") not in ("", "false") for name in PULL_REQUEST_VARIABLES):
        return None
    named = next(filter(None, map(environment.get, REF_VARIABLES)), None)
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
