"""What a queue's writer asks about its effects."""

from sqlmodel import select

from mergebot.store.journal import Journal
from mergebot.store.tables import EffectRow


def of_kind(journal: Journal, kind: str, number: int) -> list[EffectRow]:
    return journal.all(select(EffectRow).filter_by(queue=journal.queue.id, number=number, kind=kind))


def watched(journal: Journal) -> list[EffectRow]:
    """Those that may yet take effect, or may have done so twice."""
    return journal.all(select(EffectRow).where(EffectRow.queue == journal.queue.id, EffectRow.watch_until > 0))
