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


class VerificationState(StrEnum):
    """One of the gate's verifications leaves `OPEN` once, and for good."""

    OPEN = "open"
    VERIFIED = "verified"
    FAILED = "failed"
    INCONCLUSIVE = "inconclusive"  # no report, or one that could not tell
    UNEXERCISED = "unexercised"  # nothing ran
    DROPPED = "dropped"  # no longer needed
