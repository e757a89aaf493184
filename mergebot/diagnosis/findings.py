"""One thing that is wrong, where it is, and what to do."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum, auto

from mergebot.planning.text import code


class Cause(StrEnum):
    """These names are public."""

    INSTALLATION = (
        auto()
    )  # the App is not installed or is suspended, the account is not served, or the repository is archived
    PERMISSION = auto()  # the App lacks a permission that it needs
    EVENT = auto()  # the App does not subscribe to an event that it needs
    CONFIG = auto()  # the config is invalid, or its file has the wrong name
    NO_JOBS = auto()  # nothing is required to pass, so nothing can be proven
    WORKFLOW = auto()  # a workflow is missing or invalid
    TRIGGER = auto()  # a workflow does not start on pushes to `mergebot/**`
    PATH_FILTER = auto()  # a path filter keeps a job off some builds that need it
    CONDITION = auto()  # an `if:` keeps a job off builds
    CONCURRENCY = auto()  # builds share a concurrency group, so one would cancel another
    UNTESTED = auto()  # a line assumes a pull request, so a build could pass without testing. Its `stalls` is true
    UNCOVERED = auto()  # no job covers a check that pull requests get, and it is not required. This is a note
    OUTDATED = auto()  # a workflow has changed since `init`, so builds run all of it. This is a note
    UNKNOWN_CHECK = auto()  # no workflow produces a check that a job needs
    PULL_REQUEST_CHECK = auto()  # some pull requests never get a required check
    UP_TO_DATE = auto()  # the base requires branches to be up to date, so each landing outdates the rest
    SIGNATURES = auto()  # the base requires signed commits, which is in the way of a method of landing
    LINEAR_HISTORY = auto()  # the base requires a linear history, which rules out merge commits
    METHOD = auto()  # the repository or the base does not allow the method of landing
    NATIVE_QUEUE = auto()  # the base requires GitHub's own merge queue
    BASE_RULE = auto()  # another rule of the base is in the way of landing
    BUILD_RULE = auto()  # a ruleset keeps the App from creating or deleting branches under `mergebot/`
    BRANCH_CLASH = auto()  # a branch named `mergebot` or `mergebot/BASE` is in the way of builds' branches
    UNENFORCED = auto()  # people can merge past the queue. `mergebot ruleset` prints the cure. This is a note


@dataclass(frozen=True)
class Finding:
    """`problem` and `fix` are Markdown. `place` is plain text: a setting or, with a `line`, a file."""

    cause: Cause
    place: str
    problem: str
    fix: str
    stalls: bool = True
    line: int | None = None

    @property
    def where(self) -> str:
        return self.place if self.line is None else f"{self.place}:{self.line}"

    @property
    def advice(self) -> str:
        return f"{code(self.where)}: {self.problem} {self.fix}"


def distinct(findings: Iterable[Finding]) -> list[Finding]:
    """What stalls comes first. A line of a file is named once for each cause, however many jobs it affects."""
    kept: dict[object, Finding] = {}
    for one in sorted(findings, key=lambda one: not one.stalls):
        by_line = one.line is not None and one.cause is not Cause.CONFIG
        kept.setdefault((one.cause, one.where) if by_line else one, one)
    return list(kept.values())


def advised(reason: str, findings: Iterable[Finding], most: int = 3) -> str:
    return " ".join([reason, *[one.advice for one in findings][:most]])
