"""The last schedule's places, as a queue's row holds them."""

from collections.abc import Sequence
from typing import Any, TypeVar

from pydantic import TypeAdapter
from sqlalchemy import Row

from mergebot.planning.lifecycles import EntryState
from mergebot.planning.scheduler import Place
from mergebot.store.tables import EntryRow, QueueRow

_Entry = TypeVar("_Entry", bound=EntryRow | Row[Any])  # a whole row, or some of its columns
_PLACES = TypeAdapter(list[Place])


def places_of(queue: QueueRow) -> list[Place]:
    return _PLACES.validate_python(queue.places)


def set_places(queue: QueueRow, places: Sequence[Place]) -> None:
    queue.places = _PLACES.dump_python(list(places), mode="json", exclude_defaults=True)


def in_line(queue: QueueRow, entries: Sequence[_Entry]) -> list[tuple[_Entry, Place | None]]:
    """Active entries in the last schedule's order, and then as they are given. Only a queued one has a place."""
    queued = {entry.number for entry in entries if entry.state == EntryState.QUEUED}
    places = {place.number: place for place in places_of(queue) if place.number in queued}
    ranks = {number: rank for rank, number in enumerate(places)}
    ordered = sorted(entries, key=lambda entry: ranks.get(entry.number, len(ranks)))
    return [(entry, places.get(entry.number)) for entry in ordered]
