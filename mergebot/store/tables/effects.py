"""Writes to GitHub, and the transcript."""

from typing import Any

from sqlalchemy import Index
from sqlmodel import Field, SQLModel

from mergebot.planning.lifecycles import EffectState
from mergebot.store.tables.columns import big, json_of, serial, word


class EffectRow(SQLModel, table=True):
    __tablename__ = "effect"
    __table_args__ = (
        Index("watched_effects", "queue", "watch_until"),
        Index("effects_by_state", "state", "kind"),
        Index("effects_by_time", "queue", "sent_at"),
    )

    key: str = Field(primary_key=True)
    queue: int = big()
    number: int | None = None
    kind: str
    intent: dict[str, Any] = json_of(dict)
    state: EffectState = word(EffectState.INTENDED)
    detail: str = ""  # what was made, or why not
    moved: bool = False  # it was refused only because a ref was not where it had been
    ticket: str = ""  # by which to ask after a request that GitHub has accepted for later
    sends: int = 0
    sent_at: float = 0.0
    doubted: bool = False  # some send's outcome was unknown, so it may yet take effect
    flagged: bool = False  # it stayed unknown, and people were told
    watch_until: float = 0.0  # 0 once there is nothing more to look out for


class TranscriptRow(SQLModel, table=True):
    """Rows are only ever added."""

    __tablename__ = "transcript"
    __table_args__ = (
        Index("transcript_of_a_queue", "queue", "number"),
        Index("transcript_by_kind", "queue", "kind", "at"),
    )

    id: int = serial()
    queue: int = big()
    number: int | None = None
    at: float
    kind: str
    key: str = ""
    text: str
