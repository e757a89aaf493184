"""The notifications that passes have recorded. Their sender holds no lease, so each step is a compare-and-swap."""

from sqlalchemy import Engine
from sqlmodel import Session, col, select, update

from mergebot.store.tables import EffectRow, EffectState, QueueRow, RepositoryRow, TranscriptRow

_OURS = select(EffectRow).filter_by(kind="Notify")


def in_state(database: Engine, state: EffectState, *, sent_before: float) -> list[EffectRow]:
    with Session(database) as session:
        return list(session.exec(_OURS.filter_by(state=state).where(EffectRow.sent_at < sent_before)))


def oldest_unsent(database: Engine) -> tuple[EffectRow, str, str] | None:
    """With its repository's name and its base."""
    unsent = select(EffectRow, RepositoryRow.full_name, QueueRow.base).where(
        EffectRow.kind == "Notify",
        EffectRow.state == EffectState.INTENDED,
        QueueRow.id == EffectRow.queue,
        RepositoryRow.id == QueueRow.repository,
    )
    with Session(database) as session:
        return session.exec(unsent.order_by(col(EffectRow.intent)["at"].as_float(), EffectRow.key).limit(1)).first()


def move(database: Engine, record: EffectRow, state: EffectState, detail: str, what: str, now: float) -> bool:
    """Take it one step on, with its line of the transcript. False if someone else has moved it since it was read."""
    unmoved = update(EffectRow).filter_by(key=record.key, state=record.state, sends=record.sends)
    record.state, record.detail, record.flagged = state, detail, state == EffectState.UNKNOWN
    if state == EffectState.SENT:
        record.sends, record.sent_at = record.sends + 1, now
    values = record.model_dump(include={"detail", "flagged", "sends", "sent_at"}) | {"state": state}
    text = f"{what} ({detail})" if detail else what
    with Session(database) as session:
        if session.connection().execute(unmoved.values(values)).rowcount != 1:
            return False
        for kind in (state, "uncertain") if record.flagged else (state,):
            session.add(
                TranscriptRow(queue=record.queue, number=record.number, at=now, kind=kind, key=record.key, text=text)
            )
        session.commit()
    return True
