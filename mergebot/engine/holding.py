"""What keeps proven changes from landing: a pause, an order that may be one, and a freeze. Testing goes on."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict

from sqlmodel import col, select

from mergebot.config import Config
from mergebot.config.policy import windows_of
from mergebot.engine.context import Context
from mergebot.github import NotSent
from mergebot.planning.authorisation import last_label
from mergebot.planning.facts import IssueEvent, PullRequest
from mergebot.planning.freezes import freeze_at, next_start
from mergebot.planning.orders import Kind
from mergebot.store.tables import EntryRow, OrderRow, OrderState, QueueRow


class Countermanded(NotSent):
    pass


def note_freeze(context: Context, config: Config) -> None:
    """Keep the queue's record of its freeze up to date, and ask for a pass when that will next change."""
    windows, now = windows_of(config), context.clock()
    freeze = freeze_at(windows, now, config.hotfix_label)
    if (record := asdict(freeze) if freeze else {}) != context.queue.freeze:
        context.queue.freeze = record
        text = f"until {freeze.local_until}. {freeze.reason}".strip() if freeze else "the freeze is over"
        context.journal.save(context.queue, context.journal.line("frozen" if freeze else "thawed", text))
    if changes_at := freeze.until if freeze else next_start(windows, now):
        context.wake(changes_at)


def hotfix_by(context: Context, pull: PullRequest, events: Sequence[IssueEvent], config: Config) -> str:
    """The writer who added the hotfix label, if one did. Those who only triage can label too."""
    if not config.freeze or config.hotfix_label.casefold() not in pull.labels:
        return ""
    label = last_label(events, config.hotfix_label, context.repo.login)
    return label.event.actor if label and not label.removed and context.is_writer(label.event.actor) else ""


def holds_back(context: Context, batch: Sequence[EntryRow], config: Config) -> bool:
    """A freeze lets a batch that is under way finish, or the base would stay on an untested tree."""
    note_freeze(context, config)
    queue = context.queue
    frozen = queue.freeze and not has_begun(queue) and not all(entry.hotfix_by for entry in batch)
    return bool(frozen or queue.paused_by) or _is_ordered_to_stop(context)


def has_begun(queue: QueueRow) -> bool:
    """A batch is on record before its first merge, which may be refused or never leave."""
    return bool(queue.batch and queue.last_proven)


def drop_a_batch_held_at_its_start(context: Context, batch: Sequence[EntryRow], config: Config) -> None:
    """It would stand in the way of hotfixes and builds. Its members are planned afresh."""
    if not has_begun(context.queue) and holds_back(context, batch, config):
        context.queue.batch = []
        context.journal.save(context.queue)


def last_call(context: Context) -> None:
    """The very last step before a landing leaves this machine."""
    if _is_ordered_to_stop(context):
        raise Countermanded("an order has to be carried out first")


@contextmanager
def unless_countermanded(context: Context) -> Iterator[None]:
    """A landing that `last_call` stops is on record as never sent, and is decided afresh later."""
    try:
        yield
    except Countermanded:
        if not has_begun(context.queue):
            context.queue.batch = []
            context.journal.save(context.queue)


def _is_ordered_to_stop(context: Context) -> bool:
    pending = select(OrderRow.id).filter_by(queue=context.queue.id, state=OrderState.PENDING)
    return bool(context.journal.all(pending.where(col(OrderRow.kind).in_([Kind.PAUSE, Kind.DEQUEUE])).limit(1)))
