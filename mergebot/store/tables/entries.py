"""Pull requests: their heads, their labellings, and the attempts to land them."""

from typing import Any

from sqlalchemy import Index, UniqueConstraint
from sqlmodel import Field, SQLModel

from mergebot.planning import admission, lifecycles, orders
from mergebot.planning.certificate import Clearance
from mergebot.planning.lifecycles import EntryState, LandingState
from mergebot.planning.orders import Kind
from mergebot.planning.reasons import CAUSES, Cause, Reason, Wait
from mergebot.planning.scheduler.places import Place, hold_on
from mergebot.planning.stacks import UNLINKED, Links
from mergebot.store.tables.columns import big, json_of, serial, word
from mergebot.store.tables.queues import QueueRow


class SightingRow(SQLModel, table=True):
    """A pull request's head at one time. With `label`, a webhook said that `actor` labelled that head."""

    __tablename__ = "sighting"
    __table_args__ = (Index("sightings_of_a_pull_request", "repository", "number"),)

    id: int = serial()
    repository: int = big()
    number: int
    head: str
    base: str
    at: float
    pushed: bool = False
    former_head: str = ""  # before that push
    label: str = ""
    actor: str = ""


class EntryRow(SQLModel, table=True):
    """One adding of the label, and what came of it. A label that is merely still there is no new request."""

    __tablename__ = "entry"
    __table_args__ = (
        UniqueConstraint("repository", "number", "label_event", name="one_entry_for_each_labelling"),
        Index("unsettled_entries", "queue", "settled"),
        Index("entries_by_end", "queue", "ended_at"),
    )

    id: int = serial()
    queue: int = big()
    repository: int = big()
    number: int
    label_event: int = big()
    label: str
    actor: str
    head: str
    labelled_at: float
    first_build: int = big(default=0)
    state: EntryState = word(EntryState.WAITING)
    cause: str = ""  # why it waits or has left, by its name in `planning.reasons`
    reason: str = ""  # the same in words, which only people read
    url: str = ""
    place: int = big(default=0)  # rises with each change that becomes ready
    author: str = ""
    known_since: int | None = big(default=None)  # failures of this head count from this build on, whatever the label
    forced_by: str = ""  # the maintainer who had it built in spite of earlier failures
    gate: dict[str, Any] = json_of(dict)  # a `Clearance` as far as it has got, if it changes the control plane
    links: dict[str, Any] = json_of(dict)  # its `Links`, if it is in a stack or has dependencies
    own_run: dict[str, Any] = json_of(dict)  # what its own CI `proves` if it passes, and `why_not` the rest, in words
    priority: int = 0
    ordered_priority: int = 0
    by_bot: bool = False  # a listed bot labelled it, and pushed its head. That head follows the bot's pushes
    follows: bool = False  # its label is the one that stays through writers' pushes
    pushed_by: list[str] = json_of(list)  # the writers whose pushes it has followed
    hotfix_by: str = ""  # the writer whose label lets it land in a freeze
    hotfix_label: str = ""  # if it has that label, whoever added it
    lapsed: bool = False  # since it ended, the pull request has been pushed to, closed or given another base
    retried: int = 0  # how often an order has put it back
    queued_at: float = 0.0  # when it last became ready
    read_at: float = 0.0
    unreadable_since: float | None = None  # when GitHub began to fail for it
    ended_at: float | None = None
    check_run: int | None = big(default=None)
    shown: str = ""  # a fingerprint of what the check run says
    edits: int = 0
    title: str = ""
    method: str = ""  # the one that a label asks for
    closes: list[int] = json_of(list)  # the issues that it links, until they have been seen to
    full_seconds: float | None = None  # of runners, that one run of every job took when it landed
    settled: bool = False  # it has ended, and the pull request shows it

    @property
    def key(self) -> str:
        return f"{self.repository}/{self.number}/{self.label_event}"

    def mark(self, kind: str) -> str:
        """Of all that an order of this kind would undo. It changes with a new label, a retry or another priority."""
        return f"{self.id}/{self.retried}/{self.ordered_priority if kind == Kind.PRIORITY else ''}"

    def move_to(self, head: str) -> None:
        """What people granted for the old head ends with it: the gate's approval and waiver, and a forced run."""
        self.head, self.check_run, self.shown, self.forced_by = head, None, "", ""
        self.gate = self.gate and {"approved_by": "", "solo": False, "waiver": None}

    @property
    def active(self) -> bool:
        return EntryState(self.state).active

    @property
    def why(self) -> Cause | None:
        return CAUSES.get(self.cause)

    @property
    def ties(self) -> Links:
        return Links.model_validate(self.links) if self.links else UNLINKED

    @ties.setter
    def ties(self, links: Links) -> None:
        self.links = links.model_dump(mode="json", exclude_defaults=True)

    @property
    def clearance(self) -> Clearance | None:
        return Clearance.model_validate(self.gate) if self.gate else None

    def as_value(self) -> admission.Entry:
        its_label = (self.head, self.label, self.label_event, self.by_bot)
        return admission.Entry(*its_label, self.why, self.queued_at, self.ties, self.clearance, self.follows)

    def offers(self, queue: QueueRow, *, maintainer: bool = False) -> tuple[orders.Kind, ...]:
        """The orders to offer someone with write access."""
        covered, paused = bool(self.read_at) and not self.lapsed, bool(queue.paused_by)
        return orders.offered(EntryState(self.state), self.why, covered=covered, paused=paused, maintainer=maintainer)

    def hold(self, queue: QueueRow, now: float) -> str:
        return hold_on(queue.base, queue.paused_by, queue.paused_for, None if self.hotfix_by else queue.freeze_at(now))

    def explanation(self, queue: QueueRow, place: Place | None, now: float) -> str:
        """Why it stands where it does, in Markdown."""
        if self.state != EntryState.QUEUED:
            return self.reason
        if hold := self.hold(queue, now):
            return f"{place.reason if place else ''} {hold}".strip()
        return place.outlook(now) if place else ""

    def become(self, reason: Reason | None, now: float) -> None:
        """The one place where an entry's state is set. No reason queues it."""
        if reason and reason.cause is Wait.GIT_FAILS is self.why:
            return  # git's wording may differ each time, and each new one would cost an edit
        state = reason.state if reason else EntryState.QUEUED
        if state != self.state:
            self.state = lifecycles.moved(lifecycles.ENTRY, EntryState(self.state), state)
            self.ended_at = None if state.active else now
        self.cause, self.reason, self.url = (reason.cause.stored, reason.text, reason.url) if reason else ("", "", "")
        self.settled = False


class LandingRow(SQLModel, table=True):
    """One attempt to land an entry. Its effect has the same key."""

    __tablename__ = "landing"
    __table_args__ = (Index("landings_by_state", "queue", "state"),)

    key: str = Field(primary_key=True)
    queue: int = big()
    entry: int = big(index=True)
    by_push: bool
    carrier: str = ""  # for an inner member of a pushed batch, the landing whose effect and outcome it shares
    state: LandingState = word(LandingState.OPEN)
    certificate: dict[str, Any] = json_of(dict)
    refusal: str = ""
    at: float

    def become(self, state: LandingState) -> None:
        """The one place where a landing's state is set."""
        self.state = lifecycles.moved(lifecycles.LANDING, LandingState(self.state), state)
