"""People's orders and sessions."""

from enum import StrEnum
from typing import Any

from sqlalchemy import Index
from sqlmodel import Field, SQLModel

from mergebot.store.tables.columns import big, json_of, serial, word


class OrderState(StrEnum):
    PENDING = "pending"
    DONE = "done"
    REFUSED = "refused"
    UNDER_WAY = "under_way"  # a try that has yet to end


class OrderRow(SQLModel, table=True):
    """Something that a person has told a queue to do. Anyone adds one, and only the queue's writer carries it out."""

    __tablename__ = "queue_order"
    __table_args__ = (Index("orders_by_state", "queue", "state"), {"sqlite_autoincrement": True})

    id: int = serial()
    queue: int = big()
    kind: str
    number: int | None = None
    head: str = ""  # the commit that its giver had in mind
    reason: str = ""
    priority: int = 0
    alarm_at: float = 0.0  # the queue's, when it was given. A resume lifts no later alarm
    shown: str = ""  # the mark of the pause or the entry that its giver was shown, if that is known
    actor: str
    source: str
    key: str | None = Field(None, unique=True)
    request: str = ""  # a fingerprint of what was asked under that key
    at: float
    state: OrderState = word(OrderState.PENDING)
    outcome: str = ""
    owes_answer: bool = False  # in a comment
    build: str = ""  # the key of a try's latest
    unbuilt: list[dict[str, Any]] = json_of(list)  # what its report says of the jobs that this build left out


class SessionRow(SQLModel, table=True):
    """Someone who is signed in to the dashboard. See `sessions`."""

    __tablename__ = "web_session"

    id: str = Field(primary_key=True)
    sealed_token: str
    expires_at: float
