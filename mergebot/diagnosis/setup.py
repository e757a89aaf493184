"""What the App, the repository and the config lack."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from mergebot.config import CONFIG_PATH
from mergebot.diagnosis.findings import Cause, Finding
from mergebot.planning.facts import Installation
from mergebot.planning.text import code, listed

_LEVELS = ("", "read", "write", "admin")
_DISPENSABLE = frozenset({"administration", "issues"})
_PAGE = "the App's settings, Permissions & events"

ARCHIVED = Finding(Cause.INSTALLATION, "Settings, General", "The repository is archived.", "Unarchive it.")
NO_JOBS = Finding(
    Cause.NO_JOBS,
    CONFIG_PATH,
    "There is no job to test a change with, so nothing can land.",
    "Make a check required on the base branch, or name one there: `jobs: {test: {}}`. `mergebot init` writes a config.",
)


def on_installation(installation: Installation, *, allowed: bool) -> Iterator[Finding]:
    account = code(installation.account)
    if installation.suspended:
        place = f"the settings of {account}, GitHub Apps"
        yield Finding(Cause.INSTALLATION, place, "The App's installation is suspended.", "Unsuspend it.")
    if not allowed:
        problem = f"The bot does not serve {account}."
        yield Finding(
            Cause.INSTALLATION, "MERGEBOT_ALLOWED_ACCOUNTS", problem, "List that account there, beside the App's owner."
        )


def on_permissions(installation: Installation, wanted: Mapping[str, tuple[str, str]]) -> Iterator[Finding]:
    """`wanted` has the access that each permission needs, and what for."""
    for name, (access, why) in wanted.items():
        if installation.permissions.get(name, "") not in _LEVELS[_LEVELS.index(access) :]:
            problem = f"The App lacks the permission `{name}: {access}`. It is for: {why[0].lower()}{why[1:]}"
            fix = f"Grant it, and have an owner of {code(installation.account)} accept the change."
            yield Finding(Cause.PERMISSION, _PAGE, problem, fix, stalls=name not in _DISPENSABLE)


def on_events(installation: Installation, wanted: Sequence[str]) -> Iterator[Finding]:
    if missing := [event for event in wanted if event not in installation.events]:
        problem = f"The App is not subscribed to {listed(missing, most=20)}, so that news waits for the next sweep."
        fix = "Subscribe to each, unless the bot is meant to work by polling alone."
        yield Finding(Cause.EVENT, _PAGE, problem, fix, stalls=False)


def on_config(error: str) -> Iterator[Finding]:
    for text in error.splitlines():
        found = re.match(r".*?:(\d+): (.*)", text)
        line, problem = (int(found[1]), found[2]) if found else (1, text)
        fix = "Repair it, and try it with `mergebot config check`. Until then only its repair can land."
        yield Finding(Cause.CONFIG, CONFIG_PATH, f"The config is invalid: {code(problem)}.", fix, line=line)


def misnamed_config(exists: Callable[[str], bool]) -> Iterator[Finding]:
    near_misses = () if exists(CONFIG_PATH) else (".github/mergebot.yaml", "mergebot.yml", ".mergebot.yml")
    for path in filter(exists, near_misses):
        yield Finding(Cause.CONFIG, path, "This file is not read.", f"Rename it {code(CONFIG_PATH)}.", False, line=1)


def in_the_way(base: str) -> list[str]:
    """Git cannot have a branch of any of these names beside the base's builds."""
    parts = f"mergebot/{base}".split("/")
    return ["/".join(parts[: length + 1]) for length in range(len(parts))]


def blocking_branch(branch: str) -> Finding:
    problem = f"The branch {code(branch)} is in the way of the branches that builds need."
    return Finding(Cause.BRANCH_CLASH, f"refs/heads/{branch}", problem, "Rename or delete it.")
