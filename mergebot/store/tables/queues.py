"""Repositories, their queues, and what wakes a queue."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import UniqueConstraint
from sqlmodel import Field, SQLModel

from mergebot.planning.ci.experience import Experience
from mergebot.planning.freezes import Freeze
from mergebot.planning.lifecycles import BATCH, BatchState, moved
from mergebot.planning.missed_inputs import Watch
from mergebot.planning.scheduler import Place
from mergebot.store.tables.columns import big, json_of, serial, word

_EXPERIENCE = TypeAdapter(Experience)
_PLACES = TypeAdapter(list[Place])


class Absence(StrEnum):
    ARCHIVED = "archived"
    UNLISTED = "unlisted"  # by its installation
    UNINSTALLED = "uninstalled"  # or suspended, or its account is not allowed


class RepositoryRow(SQLModel, table=True):
    __tablename__ = "repository"

    id: int = big(primary_key=True, sa_column_kwargs={"autoincrement": False})
    installation: int = big()
    full_name: str
    default_branch: str
    installed: bool = True
    absence: str = ""  # an `Absence`, while it is not installed
    absent_since: float = 0.0


def pause_mark(order: int | None, alarm_at: float | None = None) -> str:
    """It tells one pause from another: by the order that made it, and by when the queue paused itself."""
    return "/".join("" if part is None else str(part) for part in (order, alarm_at))


class QueueRow(SQLModel, table=True):
    __tablename__ = "queue"
    __table_args__ = (UniqueConstraint("repository", "base", name="one_queue_for_each_base"),)

    id: int = serial()
    repository: int = big()
    base: str
    label: str = ""
    ready_label: str = ""
    tip: str = ""  # where the base was when those were read
    history_tip: str = ""  # where it was when it was last checked for a force-push
    rewrites: list[dict[str, Any]] = json_of(list)  # see `engine.rewrites`
    idle: bool = True  # nothing queued, building or in doubt
    alarm: str = ""  # why the bot has stopped all work on it
    alarm_at: float = 0.0
    paused_by: str = ""  # who ordered a pause. Unlike an alarm, that stops only landings
    paused_for: str = ""
    pause_order: int = big(default=0)  # which order that was
    config_error: str = ""
    freeze: dict[str, Any] = json_of(dict)  # the one in force at the last pass
    freeze_changes_at: float | None = None  # when that ends, or the next begins
    blocking_branch: str = ""  # one that keeps builds' refs from being created
    wake_at: float | None = None
    not_before: float = 0.0  # after a rate limit or a failed pass
    failures: int = 0
    holder: str = ""
    lease_until: float = 0.0
    fence: int = big(default=0)
    places: list[dict[str, Any]] = json_of(list)  # the last schedule's order, estimates and reasons
    experience: dict[str, Any] = json_of(dict)
    pushes_paid_at: float = 0.0  # see `planning.pacing`; the latest of a repository's queues counts
    last_proven: str = ""  # where the base was, while a batch is part of the way through the merge API
    batch: list[int] = json_of(list)  # the entries of that batch that have yet to be merged
    base_watch: dict[str, Any] = json_of(dict)
    announced: list[str] = json_of(list)  # the troubles that still last, and that a notification has told of
    # For people to read. No decision rests on these.
    retry_limits: dict[str, int] = json_of(dict)  # the config's `budget`
    base_fails: dict[str, dict[str, str]] = json_of(dict)  # each job's `digest` and `url`
    failing_tip: str = ""  # where the base was then, if there are any

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, (self.label, self.ready_label))))

    @property
    def pause_mark(self) -> str:
        return pause_mark(self.pause_order if self.paused_by else None, self.alarm_at if self.alarm else None)

    @property
    def line(self) -> list[Place]:
        return _PLACES.validate_python(self.places)

    def set_line(self, places: Sequence[Place]) -> None:
        self.places = _PLACES.dump_python(list(places), mode="json", exclude_defaults=True)

    @property
    def learned(self) -> Experience:
        return _EXPERIENCE.validate_python(self.experience)

    def learn(self, experience: Experience) -> "QueueRow":
        """Returns the queue, to be saved with whatever it learned from."""
        self.experience = _EXPERIENCE.dump_python(experience)
        return self

    @property
    def watch(self) -> Watch:
        return Watch.model_validate(self.base_watch)

    def watch_with(self, **changes: object) -> None:
        self.base_watch = self.watch.model_copy(update=changes).model_dump(mode="json", exclude_defaults=True)

    def freeze_at(self, now: float) -> Freeze | None:
        return Freeze(**self.freeze) if self.freeze and now < self.freeze["until"] else None

    @property
    def batch_state(self) -> BatchState:
        return _batch_state(self.batch, self.last_proven)

    def move_batch(self, *, left: list[int] | None = None, last_proven: str | None = None) -> None:
        """The one place where a batch's state is set. What is not given stays."""
        new = self.batch if left is None else left, self.last_proven if last_proven is None else last_proven
        moved(BATCH, self.batch_state, _batch_state(*new))
        self.batch, self.last_proven = new


def _batch_state(left: list[int], last_proven: str) -> BatchState:
    if last_proven:
        return BatchState.MERGING if left else BatchState.UNPROVEN
    return BatchState.PLANNED if left else BatchState.NONE


class Topic(StrEnum):
    EVERYTHING = "everything"
    BASE = "base"
    PULL_REQUEST = "pull_request"
    LABEL = "label"
    COMMIT = "commit"  # a check on it has ended
    ORDER = "order"
    MOVED = "moved"  # a pull request was pushed to, closed or edited, so a retry may no longer cover it
    OTHER_BASES = "other_bases"  # no webhooks arrive that would tell of them
    UNARCHIVED = "unarchived"
    NEW_RUN = "new_run"  # of interest only if it has to be cancelled
    BACKLOG = "backlog"  # a pull request that waits its turn to be read


class HintRow(SQLModel, table=True):
    """Something for a queue to read again."""

    __tablename__ = "hint"
    __table_args__ = ({"sqlite_autoincrement": True},)  # a pass deletes the ids that it read, so none may be reused

    id: int = serial()
    queue: int = big(index=True)
    topic: Topic = word(Topic.EVERYTHING)
    number: int = 0
    name: str = ""  # a commit, or a case-folded label
    due_at: float = 0.0


class ChoreRow(SQLModel, table=True):
    """Periodic work that belongs to no queue. Whoever moves `at` forward has claimed this turn."""

    __tablename__ = "chore"

    name: str = Field(primary_key=True)
    at: float = 0.0
    cursor: str = ""  # how far it has got
