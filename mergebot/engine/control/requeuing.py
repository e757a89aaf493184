"""A retry: putting an ended entry back, under the label that authorised it.

It authorises nothing. The entry keeps its head and its labelling, and is judged by both again like any other.
"""

from sqlalchemy import Executable
from sqlmodel import SQLModel

from mergebot.config.policy import policy_of
from mergebot.engine.base import Base
from mergebot.engine.building import retries
from mergebot.engine.building.evidence import StoredEvidence
from mergebot.engine.context import Context
from mergebot.engine.pulls import bots
from mergebot.engine.pulls.entries import Entries
from mergebot.engine.pulls.stacks import links_of
from mergebot.planning import limits
from mergebot.planning.control.orders import Refusal, Source
from mergebot.planning.model import Change, Conflict
from mergebot.planning.pulls.authorisation import last_label
from mergebot.planning.rule import footprint
from mergebot.planning.scheduler.budget import Budget
from mergebot.planning.text import code, listed, time_of_day
from mergebot.store.tables import EntryRow, EntryState, OrderRow

_VOIDING = frozenset({"closed", "base_ref_changed", "head_ref_force_pushed"})


def put_back(
    context: Context, entries: Entries, entry: EntryRow, order: OrderRow, base: Base
) -> list[SQLModel | Executable]:
    """Returns what to store, or raises `Refusal`."""
    if entry.active or entry.state == EntryState.LANDED:
        raise Refusal("It is in the queue already." if entry.active else "It has landed.")
    if entries.full:
        raise Refusal(limits.queue_is_full())
    if not _is_still_authorised(context, entry, order):
        raise Refusal(f"No label covers it as it is now. Add the label {code(base.config.label)} again.")
    budget = Budget(retries.recent(context), policy_of(base.config, batch=1), context.clock())
    if not budget.allows(entry.author):
        raise Refusal(f"This hour's retries are spent. The next may be free at {time_of_day(budget.refills_at)}.")
    forced = order.source == Source.OPERATOR or context.repo.can_maintain(order.actor)
    if not forced and (jobs := _failed_for_good(context, entry, base)):
        raise Refusal(f"{listed(jobs)} has failed for good on these inputs. Only a maintainer can have it run again.")

    # The scheduler charges the first build of a head that it has known before.
    entry.known_since = None if forced else entry.known_since or entry.first_build
    entry.forced_by, entry.first_build = order.actor if forced else "", entries.next_build()
    if entry.settled:  # GitHub does not reliably reopen a check run that has ended
        entry.check_run, entry.shown = None, ""
    entry.state, entry.reason, entry.url = EntryState.WAITING, "It is being retried.", ""
    entry.ended_at, entry.settled, entry.retried, entry.read_at = None, False, entry.retried + 1, context.clock()
    if all(one.id != entry.id for one in entries.rows):
        entries.rows.append(entry)
    return [entry, *(retries.charge(context, entry.author) if forced else [])]


def _is_still_authorised(context: Context, entry: EntryRow, order: OrderRow) -> bool:
    # One that was turned away at once was never read, and its head is just whatever was there at the time.
    if not entry.read_at or (not order.head and entry.labelled_at > order.at):
        return False
    pull = context.repo.pull(entry.number)
    links = links_of(entry)
    if pull is None or not pull.open or pull.head != entry.head or pull.base not in (context.queue.base, links.branch):
        return False
    label = last_label(context.repo.issue_events(entry.number), entry.label, context.repo.login)
    if label is None or label.event.id != entry.label_event or label.removed:
        return False
    if entry.by_bot:
        return bots.authorise(context, entry, pull, label) is None
    voiding = {"closed"} if links.parent else _VOIDING  # its review tells which moves a stack's label survives
    return not label.since & voiding and context.repo.can_write(entry.actor)


def _failed_for_good(context: Context, entry: EntryRow, base: Base) -> list[str]:
    if context.mirror.fetch_commits([entry.head]) or base.obstacle(entry.head, entry.method):
        return []  # the scheduler will not build a final failure either
    tree = base.preview((Change(entry.number, entry.head),))
    if isinstance(tree, Conflict):
        return []
    evidence, now = StoredEvidence(context, base.quarantine), context.clock()
    found = {job: evidence.get(digest) for job, digest in footprint(base.survey(), tree).items()}
    failed = {job: one for job, one in found.items() if one and one.final and not one.passed}
    return sorted(job for job, one in failed.items() if job in tree.jobs and now < one.at + tree.jobs[job].expires)
