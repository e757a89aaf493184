"""Bases that come and go: finding one that no webhook told of, and winding up the queue of one that is gone."""

from mergebot.engine import effects
from mergebot.engine.context import Context
from mergebot.engine.effects.protocol import Answer, record_answers
from mergebot.planning.orders import Kind, Source
from mergebot.store import queues
from mergebot.store.effects import watched
from mergebot.store.tables import EffectRow, EffectState, HintRow, OrderRow, Topic

_OF_THE_BASE = (effects.LandByPush.__name__, effects.LandByMerge.__name__)
_LOOK_AGAIN = 30.0


def wake_others(context: Context) -> None:
    """Another base may have a label of its own, which only its own queue knows to look for."""
    for base in sorted(context.repo.bases_of_labelled() - {context.queue.base}):
        queues.wake_if_idle(context.journal, base)


def hand_over_pause(context: Context, renamed_to: str) -> None:
    """A branch stays paused under its new name. That queue has its own writer, so this is an order to it."""
    queue, journal = context.queue, context.journal
    if not (queue.alarm or queue.paused_by):
        return
    heir = queues.id_for(journal, renamed_to)
    by, why = (context.repo.login, queue.alarm) if queue.alarm else (queue.paused_by, queue.paused_for)
    order = OrderRow(
        queue=heir, kind=Kind.PAUSE, reason=why, actor=by, source=Source.OPERATOR, key=None, at=context.clock()
    )
    queue.alarm_at = 0.0
    queue.alarm = queue.paused_by = queue.paused_for = ""
    journal.save(queue, order, HintRow(queue=heir, topic=Topic.ORDER))


def settle_landings(context: Context) -> bool:
    """Decide the landings of unknown outcome. There is no history to read, so the pull request has to tell.

    Returns whether all are decided.
    """
    doubtful = (EffectState.SENT, EffectState.UNKNOWN)
    records = [one for one in watched(context.journal) if one.kind in _OF_THE_BASE and one.state in doubtful]
    decided = [_settle(context, record) for record in records]
    return all(decided)


def _settle(context: Context, record: EffectRow) -> bool:
    pull = context.repo.pull(record.number or 0)
    if pull and pull.merge_commit and _is_the_work_of(context, record, pull.merge_commit):
        record_answers(context, [record], [Answer(EffectState.DONE, record.intent.get("commit", pull.merge_commit))])
    elif context.clock() >= record.sent_at + context.in_flight:
        effects.rule_out(context, record)
    else:
        context.wake(min(context.clock() + _LOOK_AGAIN, record.sent_at + context.in_flight))
        return False
    return True


def _is_the_work_of(context: Context, record: EffectRow, merge_commit: str) -> bool:
    """What the merge API made is checked against its certificate afterwards, and a push is not."""
    pushed = record.intent.get("commit")
    return pushed is None or (pushed == merge_commit and not context.mirror.fetch_commits([pushed]))
