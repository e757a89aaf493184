"""A notification: the one effect that is no write to GitHub. A pass records it, and `engine.notifier` sends it."""

from collections.abc import Sequence
from typing import Self

from mergebot.engine.context import Context
from mergebot.engine.effects.protocol import Answer, Effect, Repeat
from mergebot.planning.notices import Notice
from mergebot.store import Journal, Write
from mergebot.store.tables import EffectRow, EffectState


class Notify(Effect):
    does = "send the notification {notice.event}"
    repeat = Repeat.NEVER  # a receiver cannot be asked what it got

    notice: Notice
    at: float

    @classmethod
    def send(cls, context: Context, effects: Sequence[Self]) -> list[Answer]:
        raise NotImplementedError("no pass may wait for a receiver")

    def read_back(self, context: Context) -> str | None:
        return None


def intend_to_notify(journal: Journal, name: str, notice: Notice) -> list[Write]:
    """What to store, which is nothing if a notification of this name is on record."""
    effect = Notify(key=f"notify/{name}", number=notice.number, notice=notice, at=journal.clock())
    if journal.find(EffectRow, effect.key):
        return []
    record = EffectRow(key=effect.key, queue=journal.queue.id, number=effect.number, kind=Notify.__name__)
    record.intent = effect.model_dump(mode="json")
    return [record, journal.line(EffectState.INTENDED, effect.describe(), effect.number, effect.key)]
