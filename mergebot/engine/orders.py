"""Carrying out people's orders.

An order changes only the database, in one transaction with its own state and its line of the transcript. So it happens
once, whatever crashes. What GitHub is to show follows from the entries, as it always does.
"""

from mergebot.config.policy import policy_of
from mergebot.engine import conversation
from mergebot.engine.base import Base
from mergebot.engine.builds import Builds
from mergebot.engine.context import Context
from mergebot.engine.entries import Entries
from mergebot.engine.evidence import StoredEvidence
from mergebot.engine.labelling import authorise_bot
from mergebot.engine.pull_facts import HeadFacts
from mergebot.engine.reruns import unverified
from mergebot.engine.tries import Tries
from mergebot.planning import limits
from mergebot.planning.admission import of_its_base
from mergebot.planning.authorisation import is_app, last_label
from mergebot.planning.facts import PullRequest
from mergebot.planning.lifecycles import EntryState
from mergebot.planning.model import Change, Conflict, Method
from mergebot.planning.orders import TRY, UNREAD, Kind, Refusal, Source
from mergebot.planning.reasons import Ejection, Wait, Withdrawal
from mergebot.planning.rule import footprint
from mergebot.planning.scheduler.steps import next_retry_at
from mergebot.planning.text import abbreviated, code, listed, time_of_day
from mergebot.store import Write, orders
from mergebot.store.builds import charge_retry, recent_retries
from mergebot.store.entries import of_pull_request
from mergebot.store.tables import EntryRow, HintRow, OrderRow, OrderState, Topic

_PATIENCE = 10 * 60.0  # with GitHub, for an order about one pull request
_SKEW = 5.0  # between GitHub's clock and ours
_RIVALS = ((Kind.PAUSE, Kind.RESUME), (Kind.RETRY, Kind.DEQUEUE), (Kind.PRIORITY,))
_VOIDING = frozenset({"closed", "base_ref_changed", "head_ref_force_pushed"})
_FOR_BOTS = (TRY, Kind.DEQUEUE, *conversation.QUESTIONS)
_DONE = {
    Kind.PAUSE: "paused",
    Kind.RESUME: "resumed",
    Kind.PRIORITY: "prioritised",
    Kind.RETRY: "retried",
    Kind.DEQUEUE: "dequeued",
}


class Orders:
    def __init__(self, context: Context, entries: Entries, builds: Builds) -> None:
        self._context, self._journal, self._queue, self._entries = context, context.journal, context.queue, entries
        self.open = orders.unfinished(self._journal)
        self.tries = Tries(context, builds, self.open)

    def carry_out(self, base: Base | None) -> None:
        """`base` is None if the branch is gone. An order that GitHub holds up delays only those on the same subject."""
        held_up: set[int | None] = set()
        for order in [order for order in self.open if order.state == OrderState.PENDING]:
            if _subject(order) in held_up:
                continue
            with self._context.isolated(f"order {order.id}"):
                self._decide(order, base)
            if order.state != OrderState.PENDING or order.queue != self._queue.id:
                continue
            if _subject(order) and self._context.clock() > order.at + _PATIENCE:
                self._close(order, OrderState.REFUSED, "GitHub keeps failing to answer for this pull request.", [])
            else:
                held_up.add(_subject(order))

    def answer(self) -> None:
        for order in self.open:
            if order.owes_answer and order.state != OrderState.PENDING:
                with self._context.isolated(f"the answer to order {order.id}"):
                    conversation.answer(self._context, order, self.tries.under_way)

    def _decide(self, order: OrderRow, base: Base | None) -> None:
        by_bot = order.source != Source.OPERATOR and self._context.lists(order.actor)
        if order.source != Source.OPERATOR and not self._has_access(order.actor):
            if not self._is_for_another_config(order):
                self._close(order, OrderState.REFUSED, "That takes write access.", [])
            return
        try:
            if order.kind == UNREAD and not conversation.read(self._context, order):
                return
            if by_bot:
                self._hold_to_its_own(order)
            if order.kind == TRY and base:
                self.tries.begin(order)
            elif order.kind in conversation.QUESTIONS:
                order.state = OrderState.DONE
                self._journal.save(order)
            else:
                self._close(order, OrderState.DONE, *self._obey(order, base))
        except Refusal as refusal:
            order.owes_answer |= order.source == Source.BUTTON  # nothing else would show that it was heard
            self._close(order, OrderState.REFUSED, str(refusal), [])

    def _has_access(self, login: str) -> bool:
        return self._context.lists(login) if is_app(login) else self._context.repo.can_write(login)

    def _is_for_another_config(self, order: OrderRow) -> bool:
        """If so, this hands it on: an App may be listed only on the base of the pull request that it commented on."""
        if order.kind != UNREAD or not is_app(order.actor):
            return False
        return conversation.hand_on(self._context, order, self._context.repo.pull(order.number or 0))

    def _hold_to_its_own(self, order: OrderRow) -> None:
        pull = self._context.repo.pull(order.number) if order.number and order.kind in _FOR_BOTS else None
        if pull is None or pull.author.casefold() != order.actor.casefold():
            raise Refusal("A bot may only `try`, `dequeue`, or ask for `status` or `help`, on its own pull request.")

    def _is_overtaken(self, order: OrderRow) -> bool:
        """A comment's webhook can come hours late, and must not undo what was ordered meanwhile."""
        later = orders.done_after(self._journal, order.at + _SKEW)
        rivals = next((kinds for kinds in _RIVALS if order.kind in kinds), ())
        return any(one.kind in rivals and _subject(one) == _subject(order) for one in later)

    def _obey(self, order: OrderRow, base: Base | None) -> tuple[str, list[Write]]:
        if order.source == Source.COMMENT and self._is_overtaken(order):
            raise Refusal("It arrived late, and a newer order stands.")
        if orders.meets_another_pause(order, self._queue):
            raise Refusal("The queue was paused anew after that page was loaded, and that pause stands.")
        if order.kind == Kind.PAUSE:
            self._queue.paused_by, self._queue.paused_for = order.actor, order.reason
            self._queue.pause_order = order.id
            return f"The queue for {code(self._queue.base)} is paused.", [self._queue]
        if order.kind == Kind.RESUME:
            return self._resume(order)
        if base is None:
            raise Refusal("Its base branch is gone.")
        entry = self._entry_for(order)
        again = HintRow(queue=entry.queue, topic=Topic.PULL_REQUEST, number=entry.number)  # its labels have a say
        if order.kind == Kind.RETRY:
            changes = put_back(self._context, self._entries, entry, order, base)
            return f"Commit {abbreviated(entry.head)} is back in the queue.", [*changes, again]
        if not entry.active:
            raise Refusal("It is not in the queue.")
        if order.kind == Kind.DEQUEUE:
            reason = Withdrawal.DEQUEUED(actor=order.actor, note=order.reason)
            return "It is out of the queue.", [*self._entries.moving(entry, reason)]
        entry.ordered_priority, entry.priority = order.priority, max(entry.priority, order.priority)
        return f"Its priority is now {order.priority}, unless a label gives it more.", [entry, again]

    def _resume(self, order: OrderRow) -> tuple[str, list[Write]]:
        queue = self._queue
        # A comment's `alarm_at` is that of when its webhook came, which can be long after it was written.
        predates = order.source == Source.COMMENT and order.at < queue.alarm_at
        lifts_alarm = bool(queue.alarm) and queue.alarm_at == order.alarm_at and not predates
        if not (queue.paused_by or lifts_alarm):
            raise Refusal(f"The queue stays paused. {queue.alarm}" if queue.alarm else "The queue is not paused.")
        queue.paused_by, queue.paused_for, queue.alarm = "", "", "" if lifts_alarm else queue.alarm
        hints = [HintRow(queue=queue.id), HintRow(queue=queue.id, topic=Topic.BASE)] if lifts_alarm else []
        outcome = f"That pause is lifted, but another stands. {queue.alarm}" if queue.alarm else ""
        return outcome or f"The queue for {code(queue.base)} is resumed.", [queue, *hints]

    def _entry_for(self, order: OrderRow) -> EntryRow:
        latest = of_pull_request(self._journal, order.number or 0)[-1:]
        if not latest or latest[0].queue != self._queue.id:
            raise Refusal(f"It is not in the queue. Add the label {code(self._queue.label)} first.")
        if order.head not in ("", latest[0].head):
            meant, labelled = abbreviated(order.head), abbreviated(latest[0].head)
            raise Refusal(f"That was meant for commit {meant}, but the label is for {labelled}.")
        if order.shown not in ("", latest[0].mark(order.kind)):
            raise Refusal("It was labelled, retried or given a priority after that page was loaded.")
        if order.source == Source.COMMENT and latest[0].labelled_at > order.at:
            raise Refusal("It has been labelled anew since that comment.")
        return next((entry for entry in self._entries.rows if entry.id == latest[0].id), latest[0])

    def _close(self, order: OrderRow, state: OrderState, outcome: str, changes: list[Write]) -> None:
        order.state, order.outcome = state, outcome
        who, key = f"by {order.actor} ({order.source})", f"order/{order.id}"
        if state == OrderState.DONE:
            detail = f"to {order.priority}" if order.kind == Kind.PRIORITY else ""
            kind, text = _DONE[Kind(order.kind)], f"{detail} {who}".strip() + (order.reason and f": {order.reason}")
        else:
            kind, text = "order refused", f"{order.kind} {who}: {outcome.splitlines()[0]}"
        self._journal.save(order, self._journal.line(kind, text, order.number, key), *changes)


def _subject(order: OrderRow) -> int | None:
    return None if order.kind in (Kind.PAUSE, Kind.RESUME) else order.number


def put_back(context: Context, entries: Entries, entry: EntryRow, order: OrderRow, base: Base) -> list[Write]:
    """Retry an ended entry, under the label that authorised it. Returns what to store, or raises `Refusal`.

    This authorises nothing. The entry keeps its head and its labelling, and is judged by both again like any other.
    """
    if entry.active or entry.state == EntryState.LANDED:
        raise Refusal("It is in the queue already." if entry.active else "It has landed.")
    if entries.full:
        raise Refusal(str(limits.refusal_at_the_door(full=True)))
    pull = context.repo.pull(entry.number)
    if pull is None or not pull.open:
        raise Refusal("It has been merged or closed.")
    if not _is_still_authorised(context, entry, pull, order):
        raise Refusal(
            "No label covers it as it is now, and a retry is only for the commit that was labelled. "
            f"Add the label {code(base.config.label)} again."
        )
    spent, policy = recent_retries(context.journal), policy_of(base.config, batch=1)
    if at := next_retry_at(spent, policy, entry.author, context.clock()):
        raise Refusal(f"This hour's retries are spent. Ask again after {time_of_day(at)}.")
    failed = _failed_for_good(context, entry, base)
    maintainer = order.source == Source.OPERATOR or context.repo.can_maintain(order.actor)
    if not maintainer and (unsafe := unverified(context, base, failed)):
        raise Refusal(f"Only a maintainer can have {listed(unsafe)} run again, as that may repeat an outside effect.")
    forced = maintainer or bool(failed)

    # The scheduler charges the first build of a head that it has known before.
    entry.known_since = None if forced else entry.known_since or entry.first_build
    entry.forced_by, entry.first_build = order.actor if forced else "", entries.next_build()
    if entry.settled:  # GitHub does not reliably reopen a check run that has ended
        entry.check_run, entry.shown = None, ""
    entry.become(Wait.RETRIED(), context.clock())
    entry.retried, entry.read_at, entry.lapsed = entry.retried + 1, context.clock(), False
    if all(one.id != entry.id for one in entries.rows):
        entries.rows.append(entry)
    return [entry, *(charge_retry(context.journal, entry.author) if forced else [])]


def _is_still_authorised(context: Context, entry: EntryRow, pull: PullRequest, order: OrderRow) -> bool:
    # One that was turned away at once was never read, and its head is just whatever was there at the time.
    if not entry.read_at or (not order.head and entry.labelled_at > order.at):
        return False
    links = entry.ties
    if pull.head != entry.head or pull.base not in (context.queue.base, links.branch):
        return False
    label = last_label(context.repo.issue_events(entry.number), entry.label, context.repo.login)
    if label is None or label.event.id != entry.label_event or label.removed:
        return False
    if entry.by_bot:
        return authorise_bot(context, entry, pull, label) is None
    voiding = {"closed"} if links.parent else _VOIDING  # its review tells which moves a stack's label survives
    survived = {"head_ref_force_pushed"} if entry.follows else set()
    return not label.since & voiding - survived and context.repo.can_write(entry.actor)


def _failed_for_good(context: Context, entry: EntryRow, base: Base) -> list[str]:
    """The jobs that only a forced run would build again. Raises `Refusal` if it cannot be built at all."""
    if of_its_base(Method(entry.method) if entry.method else None, HeadFacts.of(context, base, entry)):
        return []  # the scheduler will not build a final failure either
    tree = base.preview((Change(entry.number, entry.head),))
    if isinstance(tree, Conflict):
        if entry.follows or entry.by_bot or entry.ties.after:  # it can wait for a rebase, or for those ahead
            return []
        raise Refusal(f"{Ejection.CONFLICTS(paths=tree.paths)} Resolve that, and add the label again.")
    evidence, now = StoredEvidence(context, base.quarantine), context.clock()
    found = {job: evidence.get(digest) for job, digest in footprint(base.survey(), tree).items()}
    failed = {job: one for job, one in found.items() if one and one.final and not one.passed}
    return sorted(job for job, one in failed.items() if job in tree.jobs and now < one.at + tree.jobs[job].expires)
