"""The states of an entry, a landing and a batch, and the moves between them. A row changes state only by `moved`."""

from collections.abc import Mapping, Set
from enum import StrEnum
from typing import TypeVar

State = TypeVar("State", bound=StrEnum)


class IllegalMove(Exception):
    pass


def moved(lifecycle: Mapping[State, Set[State]], old: State, new: State) -> State:
    """Returns `new`, if the lifecycle allows the move. Staying put is always allowed."""
    if new != old and new not in lifecycle[old]:
        raise IllegalMove(f"{type(new).__name__}: {old} cannot become {new}")
    return new


class EntryState(StrEnum):
    """An entry is one adding of the label. `reasons` has every way into each state."""

    WAITING = "waiting"
    QUEUED = "queued"
    LANDED = "landed"
    EJECTED = "ejected"  # someone has to act, and is told so
    WITHDRAWN = "withdrawn"  # someone took it out on purpose

    @property
    def active(self) -> bool:
        return self in (EntryState.WAITING, EntryState.QUEUED)


# A retry puts an ended entry back. Any entry can land, since a request may reach GitHub long after it was sent.
ENTRY = {
    EntryState.WAITING: {EntryState.QUEUED, EntryState.EJECTED, EntryState.WITHDRAWN, EntryState.LANDED},
    EntryState.QUEUED: {EntryState.WAITING, EntryState.EJECTED, EntryState.WITHDRAWN, EntryState.LANDED},
    EntryState.EJECTED: {EntryState.WAITING, EntryState.LANDED},
    EntryState.WITHDRAWN: {EntryState.WAITING, EntryState.LANDED},
    EntryState.LANDED: set[EntryState](),
}


class LandingState(StrEnum):
    """A landing is one attempt to land an entry."""

    OPEN = "open"
    PASSED_OVER = "passed_over"  # merged as an inner member of a batch, and no certificate covers it yet
    LANDED = "landed"
    PUBLISHED = "published"  # landed, and the certificate needs no more pushing
    FAILED = "failed"  # it did not land, or it landed without proof


# A push carries its own certificate, and so goes straight to `PUBLISHED`.
LANDING = {
    LandingState.OPEN: {LandingState.PASSED_OVER, LandingState.LANDED, LandingState.PUBLISHED, LandingState.FAILED},
    LandingState.PASSED_OVER: {LandingState.LANDED, LandingState.PUBLISHED, LandingState.FAILED},
    LandingState.LANDED: {LandingState.PUBLISHED},
    LandingState.PUBLISHED: set[LandingState](),
    LandingState.FAILED: set[LandingState](),
}


class BatchState(StrEnum):
    """A queue has at most one batch on its way through the merge API. A pushed batch lands whole, and has no state."""

    NONE = "none"
    PLANNED = "planned"  # on record before its first merge, which may be refused or never leave
    MERGING = "merging"  # the base is on an untested tree, and members are left to merge
    UNPROVEN = "unproven"  # the base is on an untested tree, and the next certificate has to cover it


# A request that reaches GitHub late can merge a member of a batch that was dropped, or prove one that is under way.
BATCH = {
    BatchState.NONE: {BatchState.PLANNED, BatchState.UNPROVEN},
    BatchState.PLANNED: {BatchState.MERGING, BatchState.NONE},
    BatchState.MERGING: {BatchState.UNPROVEN, BatchState.PLANNED},
    BatchState.UNPROVEN: {BatchState.NONE, BatchState.MERGING},
}


class EffectState(StrEnum):
    INTENDED = "intended"
    SENT = "sent"
    DONE = "done"
    REFUSED = "refused"
    UNKNOWN = "unknown"


class VerificationState(StrEnum):
    """One of the gate's verifications leaves `OPEN` once, and for good."""

    OPEN = "open"  # it is under way
    VERIFIED = "verified"  # the second run did the same as the first
    PASSED_TWICE = "passed_twice"  # both runs passed, and left nothing to compare
    INHERITED = "inherited"  # the two runs differ, but only as two runs of the base do
    FAILED = "failed"  # a run failed, or the two differ. This blocks the change
    INCONCLUSIVE = "inconclusive"  # there is no report, or it could not tell. This blocks the change
    UNEXERCISED = "unexercised"  # builds do not start what was changed, so nothing ran
    DROPPED = "dropped"  # it was no longer needed, and is not listed
