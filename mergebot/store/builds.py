"""What a queue's writer asks about its builds, and about the retries that count against its budget."""

from collections.abc import Collection

from sqlmodel import and_, col, delete, func, or_, select
from sqlmodel.sql.expression import SelectOfScalar

from mergebot.planning.scheduler import BUDGET_SECONDS, Retry
from mergebot.store.journal import Journal, Write
from mergebot.store.tables import BuildRow, BuildState, RetryRow


def not_gone(journal: Journal) -> list[BuildRow]:
    return journal.all(_oldest_first(journal).where(BuildRow.state != BuildState.GONE))


def under_test(journal: Journal) -> list[BuildRow]:
    """The open ones that CI has been given."""
    started = col(BuildRow.started_at).is_not(None)
    return journal.all(_oldest_first(journal).where(BuildRow.state == BuildState.OPEN, started))


def open_or_troubled(journal: Journal, first_build: int) -> list[BuildRow]:
    troubled = and_(col(BuildRow.troubled), col(BuildRow.id) >= first_build, BuildRow.state != BuildState.TRYING)
    return journal.all(_oldest_first(journal).where(or_(BuildRow.state == BuildState.OPEN, troubled)))


def on_parent(journal: Journal, parent: str) -> list[BuildRow]:
    return journal.all(_oldest_first(journal).where(BuildRow.parent == parent))


def of_the_base(journal: Journal, since: float) -> list[BuildRow]:
    return journal.all(_oldest_first(journal).where(col(BuildRow.base_only), BuildRow.created_at >= since))


def with_keys(journal: Journal, keys: Collection[str]) -> list[BuildRow]:
    return journal.all(_oldest_first(journal).where(col(BuildRow.key).in_(keys)))


def _oldest_first(journal: Journal) -> SelectOfScalar[BuildRow]:
    return select(BuildRow).where(BuildRow.queue == journal.queue.id).order_by(col(BuildRow.id))


def attempts_at(journal: Journal, recipe: str) -> int:
    return journal.one(select(func.count()).select_from(BuildRow).where(BuildRow.recipe == recipe))


def recent_retries(journal: Journal) -> list[Retry]:
    spent = select(RetryRow).where(RetryRow.queue == journal.queue.id, RetryRow.at > journal.clock() - BUDGET_SECONDS)
    return [Retry(row.author, row.at) for row in journal.all(spent)]


def charge_retry(journal: Journal, author: str) -> list[Write]:
    """To be saved with the retry itself."""
    queue, now = journal.queue.id, journal.clock()
    old = delete(RetryRow).where(col(RetryRow.queue) == queue, col(RetryRow.at) < now - BUDGET_SECONDS)
    return [old, RetryRow(queue=queue, author=author, at=now)]


def refund_retry(journal: Journal, author: str) -> Write:
    """For one that never ran."""
    newest = select(func.max(RetryRow.id)).where(RetryRow.queue == journal.queue.id, RetryRow.author == author)
    return delete(RetryRow).where(col(RetryRow.id) == newest.scalar_subquery())
