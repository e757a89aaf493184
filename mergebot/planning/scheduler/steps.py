"""What the scheduler is told, the candidates that it works with, and what it answers."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from mergebot.planning.ci.experience import Experience
from mergebot.planning.model import Build, Change, Conflict, Digests, Result, Survey
from mergebot.planning.reasons import Reason
from mergebot.planning.rule import Latest
from mergebot.planning.scheduler.places import Place

BUDGET_SECONDS = 60 * 60.0
"""Time for which a retry counts against `budget`. Then it is free again. No restart or new label frees it sooner."""
_SPARE = 0.6
"""Share of each retry budget that changes behind the front of a lane may spend. They then keep their places, and are
retried once nothing is ahead of them."""

Preview = Callable[[tuple[Change, ...]], Survey | Conflict]
"""The tree that these changes make on the base, in this order. It depends on git's objects and nothing else."""


@dataclass(frozen=True)
class Policy:
    runners: int = 20
    retries: int = 1  # of one job on one digest
    batch: int = 10  # the most changes that land together
    patience: float = 60 * 60.0  # nobody of the same priority passes a change that has been queued this long
    only_flaky: bool = False  # no other job is retried
    retries_per_author: int = 20  # builds, in `BUDGET_SECONDS`
    retries_per_queue: int = 100
    # The jobs that are never run again, each with the step that is the reason.
    unverified: Mapping[str, str] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Retry:
    author: str
    at: float


class Budget:
    """How many retries each author and the queue have left this hour, so that no storm of them can take the runners."""

    def __init__(self, spent: Sequence[Retry], policy: Policy, now: float) -> None:
        recent = [retry for retry in spent if now < retry.at + BUDGET_SECONDS]
        self._policy, self._spent, self._total = policy, Counter(retry.author for retry in recent), len(recent)
        self.refills_at = min((retry.at for retry in recent), default=now) + BUDGET_SECONDS

    def allows(self, author: str, *, can_wait: bool = False) -> bool:
        """A retry that can wait leaves a part of each budget to those that hold up a lane."""
        share = _SPARE if can_wait else 1
        by_author = bool(author) and self._spent[author] + 1 > share * self._policy.retries_per_author
        return not by_author and self._total + 1 <= share * self._policy.retries_per_queue

    def spend(self, author: str) -> None:
        self._spent[author] += 1
        self._total += 1


def next_retry_at(spent: Sequence[Retry], policy: Policy, author: str, now: float) -> float | None:
    """When the budget will next allow this author one. None if it does now."""
    times = (now, *sorted(retry.at + BUDGET_SECONDS for retry in spent if now < retry.at + BUDGET_SECONDS))
    at = next(at for at in times if Budget(spent, policy, at).allows(author))
    return None if at == now else at


@dataclass(frozen=True)
class Trouble:
    """A job that came to anything but a pass."""

    job: str
    digest: str
    result: Result
    build: Build | None = None
    final: bool = False  # it is known from evidence alone, and a change has been ejected for it already


@dataclass(frozen=True)
class Early:
    """A labelled change that waits only for its own checks.

    It may be the last change of a `StartBuild`, and is in no other step: it gets no place, and is never landed or
    ejected. Once its checks pass, it is told of as an ordinary change with the same number and `first_build`. Its
    builds and their evidence then count like any others, failures included.
    """

    change: Change  # its `queued_at` is when it began to wait
    proves: Digests = field(default_factory=dict)  # what its own run proves if it passes, and so is not built


@dataclass(frozen=True)
class Snapshot:
    changes: Sequence[Change]  # in the order in which they became ready
    base: Survey
    preview: Preview
    builds: Sequence[Build]  # the open ones, and retired ones that had trouble or are to be remembered
    evidence: Latest
    policy: Policy = field(default_factory=Policy)
    experience: Experience = field(default_factory=Experience)
    places: Sequence[Place] = ()  # from the last schedule
    landed: Mapping[int, int] = field(default_factory=dict)  # the `first_build` of those builds' landed changes
    retries: Sequence[Retry] = ()  # the recent ones
    early: Sequence[Early] = ()  # in the order in which they were labelled


@dataclass(eq=False, slots=True)
class Candidate:
    """A tree that is tested in order to land: that of one change, or of a batch. Times count from now."""

    changes: tuple[Change, ...]
    ahead: tuple[Change, ...]
    jobs: frozenset[str]  # those by which it overlaps others
    needs: Digests  # what differs from the tree beneath it
    lacks: Digests  # those with no proof yet
    unstarted: dict[str, str]  # those that are not running either
    runs_for: float  # until the running ones end
    risk: float  # the chance that it is broken
    blame: float  # the part of that which comes from failures seen
    setback: Trouble | None
    work: float = 0.0
    lands_in: float = 0.0
    chance: float = 1.0  # that everything ahead of it lands
    aside: bool = False  # it is a suspect, and nothing is built on it
    base_fails: tuple[str, ...] = ()  # the jobs that it lacks and that fail on the base
    out_of_retries: bool = False
    deferred: bool = False  # it keeps its place, but is not built until it is nearer the front

    @classmethod
    def of_the_base(cls, jobs: dict[str, str]) -> "Candidate":
        return cls((), (), frozenset(jobs), jobs, jobs, dict(jobs), runs_for=0, risk=0, blame=1, setback=None)

    @property
    def tree(self) -> tuple[Change, ...]:
        return *self.ahead, *self.changes

    @property
    def can_wait(self) -> bool:
        """It could not land yet anyway. Later, one retry may do for several jobs, or none may be needed."""
        return bool(self.ahead) or (self.runs_for > 0 and not self.aside)

    def narrow_to(self, jobs: Collection[str]) -> None:
        """Start no other jobs, and keep no build for their sake."""
        self.needs, self.lacks, self.unstarted = (
            {job: digest for job, digest in digests.items() if job in jobs}
            for digests in (self.needs, self.lacks, self.unstarted)
        )


@dataclass(frozen=True)
class StartBuild:
    changes: tuple[Change, ...]
    jobs: Digests
    retry: bool = False  # it is charged to the last change's author


@dataclass(frozen=True)
class RetireBuild:
    serial: int
    remember: bool = False  # it ran a job that is in trouble, so later schedules should still be told of it


@dataclass(frozen=True)
class Land:
    changes: tuple[Change, ...]  # more than one is a batch, of which only the last tree is proven


@dataclass(frozen=True)
class Eject:
    change: Change
    reason: Reason
    failure: Trouble | None = None  # if a job has failed for good
    again: bool = False  # that was known before it was labelled, so nothing was built
    hang: Trouble | None = None  # if a job never ended


@dataclass
class Schedule:
    land: list[Land] = field(default_factory=list)
    eject: list[Eject] = field(default_factory=list)
    pardon: list[Change] = field(default_factory=list)  # the base was at fault; forget their builds, and plan again
    start: list[StartBuild] = field(default_factory=list)
    retire: list[RetireBuild] = field(default_factory=list)
    places: list[Place] = field(default_factory=list)  # one for each change that is not ejected, in order
    wake_at: float | None = None
