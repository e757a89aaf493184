"""Jobs, builds and evidence: the words that the rest of the project speaks."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

DAY = 24 * 60 * 60.0

Digests = Mapping[str, str]
"""A digest for each job, by the job's name. The name is part of the digest, so no two jobs share one."""


class Method(StrEnum):
    MERGE = "merge"
    SQUASH = "squash"
    REBASE = "rebase"


@dataclass(frozen=True)
class Job:
    """A required check, or a named group of checks."""

    name: str
    checks: tuple[str, ...] = ()  # patterns in which `*` is any text; with none, the check is the job's namesake
    workflow: str | None = None  # a workflow's file name: its whole run, or with `checks`, those checks of it
    app_id: int | None = None  # the only App whose checks count
    accept_skipped: bool = False
    expires: float = DAY
    reuse_pull_request: bool = False  # the pull request's own run counts, if it tested the same digest
    promised: bool = False  # a person has said that such a run tests as much as a build
    package: str | None = None
    each: str | None = None  # if it is one of `each`, the name of its entry in the config
    folder: str | None = None  # and then its package's folder, if the package claims nothing outside it

    @property
    def patterns(self) -> tuple[str, ...]:
        """Of its checks' names. A job that is a workflow's whole run has none."""
        return self.checks or (() if self.workflow else (self.name,))


@dataclass(frozen=True)
class Fallback:
    """What tests a change that the jobs' own digests do not show."""

    unread: bytes  # a hash of all that is neither ignored nor read by any job
    whole: bytes  # a hash of all that is not ignored
    digests: Digests  # the jobs that run then, each with a digest that covers `whole`


@dataclass(frozen=True)
class Survey:
    """The jobs of one tree, and their digests on it."""

    tree: str
    jobs: Mapping[str, Job]
    digests: Digests
    fallback: Fallback | None = None  # None if some job reads all that is not ignored


@dataclass(frozen=True)
class Conflict:
    """Why two commits cannot be merged: the paths that conflict, or none if they share no history."""

    paths: tuple[str, ...]


@dataclass(frozen=True)
class Change:
    """One authorised head of one pull request."""

    number: int
    head: str
    first_build: int = 0  # builds with a lower serial predate its label, and are not held against it
    queued_at: float = 0.0
    priority: int = 0  # the higher goes first
    author: str = ""
    known_since: int | None = None  # the `first_build` of an earlier labelling of this head, whose failures still count
    forced: bool = False  # a maintainer wants it built, whatever has failed before
    method: Method | None = None  # the one that its label asks for
    alone: bool = False  # it can be in no batch
    after: tuple[int, ...] = ()  # it is built only on top of these, and lands after them


class Outcome(StrEnum):
    PENDING = "pending"
    PASSED = "passed"
    FAILED = "failed"
    INTERRUPTED = "interrupted"  # cancelled or lost, which says nothing about the code
    UNPROVEN = "unproven"  # skipped, never started or never finished


@dataclass(frozen=True)
class Result:
    """What became of one job in one build."""

    outcome: Outcome = Outcome.PENDING
    reason: str = ""
    url: str = ""
    at: float = 0.0
    hung: bool = False  # it is unproven because CI began it, and never ended
    vetoed: bool = False  # a required check decided it. That check may read anything, so this is no evidence

    @property
    def broke(self) -> bool:
        """It failed or hung. The base's code can cause either."""
        return self.outcome is Outcome.FAILED or self.hung


@dataclass(frozen=True)
class Build:
    serial: int
    changes: tuple[int, ...]
    plan: Digests
    results: Mapping[str, Result]
    open: bool = True
    started_at: float | None = None

    def result(self, job: str) -> Result:
        return self.results.get(job, _PENDING)

    @cached_property
    def pending(self) -> tuple[str, ...]:
        return tuple(job for job in self.plan if self.result(job).outcome is Outcome.PENDING)

    @cached_property
    def troubles(self) -> Mapping[str, Result]:
        """The jobs that came to anything but a pass."""
        fine = (Outcome.PASSED, Outcome.PENDING)
        return {job: result for job, result in self.results.items() if result.outcome not in fine}


_PENDING = Result()


@dataclass(frozen=True)
class Quarantine:
    """A job, or some tests, whose failures are waived for a time."""

    until: float
    job: str | None = None
    test: str | None = None  # a pattern in which `*` is any text


@dataclass(frozen=True)
class Exemption:
    """What a quarantine grants one failure. A certificate shows it as `waived`."""

    until: float  # when the quarantine ends
    tests: tuple[str, ...] = ()  # the tests that failed, or none if the whole job is in quarantine


@dataclass(frozen=True)
class OwnRun:
    """The pull request whose own CI gave some evidence."""

    pull_request: int  # its number
    merged_with: str | None = None  # the commit of the base that the run merged it with, or null if it did not say


@dataclass(frozen=True)
class Evidence:
    """This job, on this digest, passed or failed, in this CI run."""

    job: str
    digest: str
    passed: bool
    run: str  # the address of the CI run
    commit: str  # the commit that it tested
    at: float
    final: bool = False  # it failed for good: a change was ejected for it
    tests: tuple[str, ...] = ()  # those that failed, as far as is known
    tests_whole: bool = False  # every report was read, and they account for the failure
    exemption: Exemption | None = None  # it failed, and counts as passed; never stored
    own_run: OwnRun | None = None  # then `commit` is that pull request's head
