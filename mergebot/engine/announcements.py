"""Recording the notifications that a queue's state calls for. Each follows from what is stored, so none is lost."""

from collections.abc import Sequence

from mergebot.engine import effects
from mergebot.engine.context import Context
from mergebot.planning import notices
from mergebot.planning.lifecycles import EntryState
from mergebot.planning.notices import Event
from mergebot.store import Write
from mergebot.store.builds import open_or_troubled
from mergebot.store.tables import EffectRow, EntryRow


def announce(
    context: Context, entries: Sequence[EntryRow], uncertain: Sequence[EffectRow] = (), config_error: str = ""
) -> None:
    """Call this before the entries are reported on, since one that is settled is not looked at again."""
    if not context.notifies:
        return
    queue, journal, due = context.queue, context.journal, {}
    for entry in (entry for entry in entries if not entry.settled):
        if entry.state == EntryState.EJECTED or entry.why in notices.UNPROVEN:
            event = Event.EJECTED if entry.state == EntryState.EJECTED else Event.UNPROVEN
            notice = notices.of_an_end(event, entry.number, entry.title, entry.reason, entry.url)
            due[f"{entry.key}/{event}/{entry.retried}"] = notice
    for record in uncertain:
        due[f"{record.key}/uncertain"] = notices.of_a_doubt(
            record.key, effects.Effect.of(record).describe(), record.number
        )
    lasting = dict(
        notices.troubles(
            queue.base,
            alarm=(queue.alarm_at, queue.alarm),
            config_error=config_error,
            waits=[(entry.why, entry.reason) for entry in entries],
            base_fails=_failing_on_the_base(context, entries),
            misses=queue.watch.misses,
        )
    )
    # The fence is new in each pass, so a trouble that has gone and come back is told again.
    due |= {f"{queue.id}/{queue.fence}/{name}": one for name, one in lasting.items() if name not in queue.announced}
    writes: list[Write] = [
        one for name, notice in due.items() for one in effects.intend_to_notify(journal, name, notice)
    ]
    if writes or list(lasting) != queue.announced:
        queue.announced = list(lasting)
        journal.save(queue, *writes)


def _failing_on_the_base(context: Context, entries: Sequence[EntryRow]) -> dict[str, str]:
    """Each job, with the address of its latest failure there."""
    failing = dict.fromkeys((job for place in context.queue.line for job in place.base_fails), "")
    since = min((entry.known_since or entry.first_build for entry in entries), default=0)
    for build in open_or_troubled(context.journal, since) if failing else ():
        results = {} if build.changes else build.job_results
        failing |= {job: result.url for job, result in results.items() if job in failing and result.broke}
    return failing
