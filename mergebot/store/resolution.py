"""An operator's word on an effect whose outcome the bot cannot find out."""

import re
import time
import uuid
from collections.abc import Callable

from sqlalchemy import Engine
from sqlmodel import Session, col, select

from mergebot.store.journal import Journal, lease
from mergebot.store.tables import EffectRow, EffectState, HintRow

_PATIENCE = 60.0
_COMMIT = ("the full id of the commit that landed", "[0-9a-f]{40}|[0-9a-f]{64}")
_RESULTS = {"LandByMerge": _COMMIT, "LandByPush": _COMMIT, "CreateCheckRun": ("the check run's id", "[0-9]{1,18}")}
_RESULTS["Comment"] = ("the comment's id", "[0-9]{1,18}")


class CannotResolve(Exception):
    pass


def unknown_effects(database: Engine) -> list[EffectRow]:
    with Session(database) as session:
        unknown = select(EffectRow).where(EffectRow.state == EffectState.UNKNOWN)
        return list(session.exec(unknown.order_by(col(EffectRow.sent_at))))


def resolve(
    database: Engine, key: str, *, done: bool, result: str, by: str, clock: Callable[[], float] = time.time
) -> None:
    """One that is not done is sent again at once if it is still wanted. It takes the queue's lease, like any writer."""
    with Session(database) as session:
        record = session.get(EffectRow, key)
    if record is None:
        raise CannotResolve(f"no effect has the key {key}")
    what, pattern = _RESULTS.get(record.kind, ("", ".*"))
    if done and not re.fullmatch(pattern, result):
        raise CannotResolve(f"--done needs --result with {what}")
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        with lease(database, record.queue, f"operator:{uuid.uuid4()}", clock) as journal:
            if journal:
                return _record(journal, key, EffectState.DONE if done else EffectState.INTENDED, result, by)
        time.sleep(0.1)
    raise CannotResolve("the queue has been busy for a minute; try again")


def _record(journal: Journal, key: str, state: EffectState, result: str, by: str) -> None:
    record = journal.one(select(EffectRow).where(EffectRow.key == key))
    if record.state != EffectState.UNKNOWN:
        raise CannotResolve(f"{key} is {record.state}, not unknown")
    record.state, record.detail = state, result
    verdict = "done" if state == EffectState.DONE else "not done"
    line = journal.line("resolved", f"as {verdict}, by {by}", record.number, key)
    journal.save(record, line, HintRow(queue=record.queue))
