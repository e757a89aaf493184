"""What a queue's writer asks about pull requests: their entries, and the heads that they were seen with."""

from collections.abc import Collection

from sqlalchemy import bindparam
from sqlmodel import col, func, select, update

from mergebot.planning.lifecycles import EntryState
from mergebot.store.journal import Journal, Write
from mergebot.store.tables import BuildRow, EntryRow, QueueRow, SightingRow

_OLDEST_FIRST = select(EntryRow).order_by(col(EntryRow.id))
_UNSETTLED = _OLDEST_FIRST.filter_by(queue=bindparam("queue"), settled=False)
_OF_PULL_REQUEST = _OLDEST_FIRST.filter_by(repository=bindparam("repository"), number=bindparam("number"))
_LANDED = (
    select(EntryRow)
    .filter_by(repository=bindparam("repository"), state=EntryState.LANDED)
    .where(col(EntryRow.number).in_(bindparam("numbers")))
)
_SIGHTINGS = (
    select(SightingRow)
    .filter_by(repository=bindparam("repository"), number=bindparam("number"))
    .order_by(col(SightingRow.at), col(SightingRow.id))
)


def unsettled(journal: Journal) -> list[EntryRow]:
    return journal.all(_UNSETTLED, queue=journal.queue.id)


def of_pull_request(journal: Journal, number: int) -> list[EntryRow]:
    """In any of the repository's queues, oldest first."""
    return journal.all(_OF_PULL_REQUEST, repository=journal.queue.repository, number=number)


def active_in_any_queue(journal: Journal) -> set[int]:
    active = col(EntryRow.state).in_([EntryState.WAITING, EntryState.QUEUED])
    return set(journal.all(select(EntryRow.number).where(EntryRow.repository == journal.queue.repository, active)))


def landed_among(journal: Journal, numbers: Collection[int]) -> list[EntryRow]:
    return journal.all(_LANDED, repository=journal.queue.repository, numbers=list(numbers)) if numbers else []


def has_any_landed_on(journal: Journal, base: str) -> bool:
    its_queue = select(QueueRow.id).filter_by(repository=journal.queue.repository, base=base)
    return journal.any(select(EntryRow.id).filter_by(state=EntryState.LANDED).where(col(EntryRow.queue).in_(its_queue)))


def has_any_had_the_label(journal: Journal, label: str) -> bool:
    return journal.any(select(EntryRow.id).filter_by(repository=journal.queue.repository, label=label))


def next_build(journal: Journal) -> int:
    """No build so far has this serial, or a higher one."""
    return (journal.one(select(func.max(BuildRow.id))) or 0) + 1


def show_anew(entry: int, check_run: int, unless_shown: str) -> Write:
    """For when a late edit has overwritten its check run. One that it has left behind does not count."""
    its_own = update(EntryRow).filter_by(id=entry, check_run=check_run)
    return its_own.where(col(EntryRow.shown) != unless_shown).values(shown="", settled=False)


def unlabel_anew(entry: int) -> Write:
    """For when a late request has put its label back."""
    return update(EntryRow).filter_by(id=entry).where(col(EntryRow.state) != EntryState.LANDED).values(settled=False)


def sightings(journal: Journal, number: int) -> list[SightingRow]:
    """Oldest first."""
    return journal.all(_SIGHTINGS, repository=journal.queue.repository, number=number)


def seen_with(journal: Journal, labels: Collection[str], among: Collection[int] | None = None) -> list[SightingRow]:
    """The labellings that webhooks have told of."""
    seen = select(SightingRow).filter_by(repository=journal.queue.repository)
    seen = seen.where(col(SightingRow.label).in_([label.casefold() for label in labels]))
    return journal.all(seen if among is None else seen.where(col(SightingRow.number).in_(among)))


def seen_lately(journal: Journal, since: float, *, but: Collection[int], most: int) -> list[SightingRow]:
    """Of pull requests into the queue's base, newest first."""
    seen = select(SightingRow).filter_by(repository=journal.queue.repository, base=journal.queue.base)
    seen = seen.where(SightingRow.at > since, col(SightingRow.number).not_in(but))
    return journal.all(seen.order_by(col(SightingRow.at).desc()).limit(most))


def was_any_based_on(journal: Journal, branch: str) -> bool:
    return journal.any(select(SightingRow.id).filter_by(repository=journal.queue.repository, base=branch))
