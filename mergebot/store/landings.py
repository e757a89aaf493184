"""What a queue's writer asks about its landings. Lists are oldest first."""

from sqlalchemy import bindparam
from sqlmodel import col, select

from mergebot.planning.lifecycles import LandingState
from mergebot.planning.orders import Kind
from mergebot.store.journal import Journal
from mergebot.store.tables import EntryRow, LandingRow, OrderRow, OrderState

_IN_ORDER = select(LandingRow).order_by(col(LandingRow.at))
_ATTEMPTS = _IN_ORDER.filter_by(entry=bindparam("entry"))
_IN_STATE = _IN_ORDER.filter_by(queue=bindparam("queue")).where(col(LandingRow.state).in_(bindparam("states")))


def attempts(journal: Journal, entry: EntryRow) -> list[LandingRow]:
    return journal.all(_ATTEMPTS, entry=entry.id)


def in_state(journal: Journal, *states: LandingState) -> list[LandingRow]:
    return journal.all(_IN_STATE, queue=journal.queue.id, states=states)


def landed_since(journal: Journal, since: float) -> list[LandingRow]:
    landed = col(LandingRow.state).in_([LandingState.LANDED, LandingState.PUBLISHED])
    return journal.all(_IN_ORDER.filter_by(queue=journal.queue.id).where(landed, LandingRow.at >= since))


def latest(journal: Journal, most: int) -> list[LandingRow]:
    """Those that took effect, and here the newest comes first."""
    took_effect = col(LandingRow.state).not_in([LandingState.OPEN, LandingState.FAILED])
    ours = select(LandingRow).filter_by(queue=journal.queue.id).where(took_effect)
    return journal.all(ours.order_by(col(LandingRow.at).desc()).limit(most))


def was_a_batch_refused(journal: Journal, since: float) -> bool:
    failed = select(LandingRow.key).filter_by(queue=journal.queue.id, state=LandingState.FAILED)
    return journal.any(failed.where(LandingRow.at > since, LandingRow.carrier != "", LandingRow.refusal != ""))


def are_ordered_to_stop(journal: Journal) -> bool:
    pending = select(OrderRow.id).filter_by(queue=journal.queue.id, state=OrderState.PENDING)
    return journal.any(pending.where(col(OrderRow.kind).in_([Kind.PAUSE, Kind.DEQUEUE])))
