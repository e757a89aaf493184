"""What a queue's writer asks about its builds, and about the retries that count against its budget."""

from collections.abc import Collection

from sqlalchemy import bindparam
from sqlmodel import and_, col, delete, func, or_, select

from mergebot.planning.scheduler import BUDGET_SECONDS, Retry
from mergebot.store.journal import Journal, Write
from mergebot.store.tables import BuildRow, BuildState, RetryRow

_OLDEST_FIRST = select(BuildRow).filter_by(queue=bindparam("queue")).order_by(col(BuildRow.id))
_NOT_GONE = _OLDEST_FIRST.where(BuildRow.state != BuildState.GONE)
_UNDER_TEST = _OLDEST_FIRST.where(BuildRow.state == BuildState.OPEN, col(BuildRow.started_at).is_not(None))
_TROUBLED = and_(col(BuildRow.troubled), col(BuildRow.id) >= bindparam("first"), BuildRow.state != BuildState.TRYING)
_OPEN_OR_TROUBLED = _OLDEST_FIRST.where(or_(BuildRow.state == BuildState.OPEN, _TROUBLED))
_RETRIES = select(RetryRow).filter_by(queue=bindparam("queue")).where(col(RetryRow.at) > bindparam("since"))


def not_gone(journal: Journal) -> list[BuildRow]:
    return journal.all(_NOT_GONE, queue=journal.queue.id)


def under_test(journal: Journal) -> list[BuildRow]:
    """The open ones that CI has been given."""
    return journal.all(_UNDER_TEST, queue=journal.queue.id)


def open_or_troubled(journal: Journal, first_build: int) -> list[BuildRow]:
    return journal.all(_OPEN_OR_TROUBLED, queue=journal.queue.id, first=first_build)


def on_parent(journal: Journal, parent: str) -> list[BuildRow]:
    return journal.all(_OLDEST_FIRST.where(BuildRow.parent == parent), queue=journal.queue.id)


def of_the_base(journal: Journal, since: float) -> list[BuildRow]:
    return journal.all(
        _OLDEST_FIRST.where(col(BuildRow.base_only), BuildRow.created_at >= since), queue=journal.queue.id
    )


def with_keys(journal: Journal, keys: Collection[str]) -> list[BuildRow]:
    return journal.all(_OLDEST_FIRST.where(col(BuildRow.key).in_(keys)), queue=journal.queue.id)


def attempts_at(journal: Journal, recipe: str) -> int:
    return journal.one(select(func.count()).select_from(BuildRow).where(BuildRow.recipe == recipe))


def recent_retries(journal: Journal) -> list[Retry]:
    spent = journal.all(_RETRIES, queue=journal.queue.id, since=journal.clock() - BUDGET_SECONDS)
    return [Retry(row.author, row.at) for row in spent]


def charge_retry(journal: Journal, author: str) -> list[Write]:
    """To be saved with the retry itself."""
    queue, now = journal.queue.id, journal.clock()
    old = delete(RetryRow).where(col(RetryRow.queue) == queue, col(RetryRow.at) < now - BUDGET_SECONDS)
    return [old, RetryRow(queue=queue, author=author, at=now)]


def refund_retry(journal: Journal, author: str) -> Write:
    """For one that never ran."""
    newest = select(func.max(RetryRow.id)).where(RetryRow.queue == journal.queue.id, RetryRow.author == author)
    return delete(RetryRow).where(col(RetryRow.id) == newest.scalar_subquery())
