"""An operator's word on an effect of unknown outcome. It is held against what GitHub shows, and then recorded."""

import re
import time

from sqlmodel import Session, select

from mergebot.engine.bot import Bot
from mergebot.engine.context import Context
from mergebot.engine.effects.protocol import Effect
from mergebot.store import lease
from mergebot.store.tables import EffectRow, EffectState, HintRow

_PATIENCE = 60.0
_COMMIT = ("the full id of the commit that landed", "[0-9a-f]{40}|[0-9a-f]{64}")
_CHECK_RUN = ("the check run's id", "[0-9]{1,18}")
_RESULTS = {
    "LandByMerge": _COMMIT,
    "LandByPush": _COMMIT,
    "CreateCheckRun": _CHECK_RUN,
    "CreateReport": _CHECK_RUN,
    "Comment": ("the comment's id", "[0-9]{1,18}"),
}


class CannotResolve(Exception):
    pass


def resolve(bot: Bot, key: str, *, done: bool, result: str, by: str) -> None:
    """One that is not done is sent again at once if it is still wanted. It takes the queue's lease, like any writer."""
    with Session(bot.database) as session:
        record = session.get(EffectRow, key)
    if record is None:
        raise CannotResolve(f"no effect has the key {key}")
    what, pattern = _RESULTS.get(record.kind, ("", ".*"))
    if done and not re.fullmatch(pattern, result):
        raise CannotResolve(f"--done needs --result with {what}")
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        with lease(bot.database, record.queue, bot.holder, bot.clock) as journal:
            if journal:
                with bot.context(journal, journal.queue) as context:
                    return _record(context, key, result if done else None, by)
        time.sleep(0.1)
    raise CannotResolve("the queue has been busy for a minute; try again")


def _record(context: Context, key: str, result: str | None, by: str) -> None:
    """`result` is None if the operator says that it is not done."""
    journal = context.journal
    record = journal.one(select(EffectRow).where(EffectRow.key == key))
    if record.state != EffectState.UNKNOWN:
        raise CannotResolve(f"{key} is {record.state}, not unknown")
    effect = Effect.of(record)
    context.mirror.open()
    made = None if result is None else effect.as_reported(context, result)
    if made is None and (found := effect.read_back(context)) is not None:
        raise CannotResolve(f"GitHub shows that {key} did happen" + (f", and made {found}" if found else ""))
    if made is None and result is not None:
        raise CannotResolve(f"GitHub does not show that this happened: {effect.describe()}. Nothing was changed.")
    record.state, record.detail = (EffectState.INTENDED, "") if made is None else (EffectState.DONE, made)
    line = journal.line("resolved", f"as {'not done' if made is None else 'done'}, by {by}", record.number, key)
    journal.save(record, line, HintRow(queue=record.queue))
