"""Builds, and what they have shown."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from enum import StrEnum
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Index
from sqlmodel import Field, SQLModel

from mergebot.planning.ci.experience import Experience
from mergebot.planning.ci.failures import Rerun
from mergebot.planning.lifecycles import VerificationState
from mergebot.planning.model import Build, Evidence, Job, Outcome, OwnRun, Result
from mergebot.store.tables.columns import big, json_of, serial, word

_JOBS = TypeAdapter(list[Job])
_RESULTS = TypeAdapter(dict[str, Result])
_RERUNS = TypeAdapter(dict[str, Rerun])


class BuildState(StrEnum):
    OPEN = "open"
    VERIFYING = "verifying"  # the gate's, and hidden from the scheduler
    TRYING = "trying"  # for `/mergebot try`: it leaves evidence, but is hidden from the scheduler too
    RETIRED = "retired"  # no longer needed
    GONE = "gone"  # its runs have ended and its ref is deleted


class BuildRow(SQLModel, table=True):
    __tablename__ = "build"
    __table_args__ = (
        Index("builds_by_state", "queue", "state"),
        Index("builds_by_time", "queue", "created_at"),
        {"sqlite_autoincrement": True},
    )

    id: int = serial()
    queue: int = big()
    recipe: str = Field(index=True)  # what its attempts have in common
    key: str = Field(unique=True)
    ref: str
    commit: str
    parent: str
    tree: str
    changes: list[int] = json_of(list)
    plan: dict[str, str] = json_of(dict)
    jobs: list[dict[str, Any]] = json_of(list)
    left_out: list[dict[str, Any]] = json_of(list)  # some jobs that its diff touches and its plan does not name
    results: dict[str, dict[str, Any]] = json_of(dict)
    left_out_digests: dict[str, str] = json_of(dict)
    earlier: list[dict[str, Any]] = json_of(list)  # failures that were then run again, each as `results` for one job
    reruns: dict[str, dict[str, Any]] = json_of(dict)  # each job's latest
    annotated: dict[str, bool] = json_of(dict)  # by failed check, whether its annotations tell of a lost runner
    timed: dict[str, float] = json_of(dict)  # the seconds of each check that has been counted
    seconds: float = 0.0  # of runners, in all
    base_only: bool = False  # it is of the base alone, so CI that goes by its diff may have tested nothing
    troubled: bool = False  # some job ended with anything but a pass, or cleared up such a result
    state: BuildState = word(BuildState.OPEN)
    created_at: float
    started_at: float | None = None
    deadline: float | None = None  # when to look again, even if no webhook says so

    @property
    def planned_jobs(self) -> dict[str, Job]:
        return {job.name: job for job in _JOBS.validate_python(self.jobs)}

    @property
    def left_out_jobs(self) -> list[Job]:
        return _JOBS.validate_python(self.left_out)

    @property
    def job_results(self) -> dict[str, Result]:
        return _RESULTS.validate_python(self.results)

    @property
    def job_reruns(self) -> dict[str, Rerun]:
        return _RERUNS.validate_python(self.reruns)

    def set_reruns(self, reruns: dict[str, Rerun]) -> None:
        self.reruns = self.reruns | _RERUNS.dump_python(reruns, mode="json")

    def set_results(self, results: Mapping[str, Result]) -> None:
        """A failure that is being run again is kept, since the scheduler counts it."""
        if not results:
            return
        old = self.results
        anew = [job for job, result in results.items() if result.outcome in (Outcome.PENDING, Outcome.PASSED)]
        failures = [{job: old[job]} for job in anew if old.get(job, {}).get("outcome") == Outcome.FAILED]
        self.earlier = [*self.earlier, *failures]
        self.results = old | {job: asdict(result) for job, result in results.items()}
        sound = all(one["outcome"] in (Outcome.PENDING, Outcome.PASSED) for one in self.results.values())
        self.troubled = bool(self.earlier) or not sound

    def restore_failure(self, job: str) -> None:
        """The job was not run again after all."""
        last = max(index for index, attempt in enumerate(self.earlier) if job in attempt)
        self.results = self.results | self.earlier[last]
        self.earlier = [*self.earlier[:last], *self.earlier[last + 1 :]]

    @property
    def last_start(self) -> float:
        """Timeouts count from here."""
        return max([self.started_at or 0.0, *(rerun.begun_at or 0.0 for rerun in self.job_reruns.values())])

    def as_builds(self) -> list[Build]:
        """One for each earlier failure, and then the build as it stands."""
        is_open = self.state == BuildState.OPEN
        build = Build(self.id, tuple(self.changes), self.plan, self.job_results, is_open, self.started_at)
        earlier = [
            replace(build, plan={job: self.plan[job] for job in results}, results=results, open=False)
            for results in map(_RESULTS.validate_python, self.earlier)
        ]
        if self.reruns and all(result.outcome is not Outcome.FAILED for result in build.results.values()):
            build = replace(build, started_at=self.last_start)
        return [*earlier, build]

    @property
    def number(self) -> int | None:
        """The pull request in whose transcript it belongs. A build of the base alone has none."""
        return self.changes[-1] if self.changes else None

    @property
    def pending(self) -> list[str]:
        results = self.job_results
        return [job for job in self.plan if results.get(job, Result()).outcome is Outcome.PENDING]

    def cut_short(self, experience: Experience, now: float) -> dict[str, float]:
        """The seconds of its unfinished jobs, were it retired now. It is not read again after that."""
        known = {job: experience.jobs[job] for job in self.pending if job in experience.jobs and self.started_at}
        return {f"cut {job}": min(now - self.last_start, one.seconds) * one.runners for job, one in known.items()}

    def count_seconds(self, times: Mapping[str, float]) -> None:
        """Each key counts once. The total is for the dashboard's charts, and decides nothing."""
        if news := {key: max(0.0, seconds) for key, seconds in times.items() if key not in self.timed}:
            self.timed, self.seconds = self.timed | news, self.seconds + sum(news.values())


class EvidenceRow(SQLModel, table=True):
    __tablename__ = "evidence"
    __table_args__ = (
        Index("evidence_by_digest", "repository", "digest"),
        Index("evidence_by_commit", "repository", "commit"),
    )

    id: int = serial()
    repository: int = big()
    job: str
    digest: str
    passed: bool
    run: str
    commit: str
    at: float
    dropped: bool = False  # its check was run again, or a maintainer disowned it
    final: bool = False  # a change was ejected for it
    number: int | None = None  # the last pull request in its build
    seconds: float = 0.0  # of runners, that a failure took
    tests: list[str] = json_of(list)  # those that failed
    tests_whole: bool = False  # every report was read, and they account for the failure
    flaked: bool = False  # it is on record as a flake
    own_run: dict[str, Any] = json_of(dict)  # an `OwnRun`, unless it is from a build

    def as_value(self) -> Evidence:
        failure = (self.final, tuple(self.tests), self.tests_whole)
        own_run = OwnRun(**self.own_run) if self.own_run else None
        return Evidence(self.job, self.digest, self.passed, self.run, self.commit, self.at, *failure, own_run=own_run)


class FlakeRow(SQLModel, table=True):
    """A job, or one test of it, that both failed and passed on one digest."""

    __tablename__ = "flake"
    __table_args__ = (Index("flakes_by_time", "repository", "at"),)

    id: int = serial()
    repository: int = big()
    job: str
    test: str | None = None
    digest: str
    number: int | None = None
    at: float
    seconds: float  # of runners; a job's failing tests share them
    run: str
    first: bool = False  # of this job or test


class RetryRow(SQLModel, table=True):
    """A retry that counts against the budget."""

    __tablename__ = "retry"

    id: int = serial()
    queue: int = big(index=True)
    author: str
    at: float


class VerificationRow(SQLModel, table=True):
    """One step verified, or some workflows run twice, for one head. Its report is never pruned."""

    __tablename__ = "verification"
    __table_args__ = (
        Index("unsettled_verifications", "queue", "settled"),
        Index("verifications_of_a_pull_request", "repository", "number"),
    )

    id: int = serial()
    queue: int = big()
    repository: int = big()
    number: int
    title: str = ""  # the pull request's
    head: str
    request: int = big()  # the event that added the queue's label or, with `by_label`, `run-twice`
    by_label: bool = False
    subject: str = Field(index=True)  # what its attempts have in common
    step: str | None = None
    definition: str = Field("", index=True)  # the step's definition digest
    workflows: list[str] = json_of(list)
    unexercised: list[str] = json_of(list)
    on_the_base: list[str] = json_of(list)  # the workflows to run there, if two runs of the change differ
    builds: list[str] = json_of(list)  # their keys
    state: VerificationState = word(VerificationState.OPEN)
    reason: str = ""
    url: str = ""
    report: str = ""  # JSON
    at: float
    due_at: float | None = None  # when to look again, even if no webhook says so
    settled: bool = False  # it has ended, and the pull request shows it

    @property
    def key(self) -> str:
        return f"{self.repository}/{self.number}/{self.request}"
