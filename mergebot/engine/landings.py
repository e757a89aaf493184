"""Landing: gathering what `planning.landing` asks for, and carrying out its step."""

from collections.abc import Sequence
from dataclasses import asdict

from mergebot.config import Config
from mergebot.config.policy import windows_of
from mergebot.engine import effects, results, rewrites
from mergebot.engine.admission import Reviewer
from mergebot.engine.base import Base
from mergebot.engine.batches import PassedOver, certify, prove_tip, surveys
from mergebot.engine.builds import Builds
from mergebot.engine.context import RETRY_SECONDS, Context
from mergebot.engine.entries import Entries
from mergebot.engine.reports import show
from mergebot.git.repository import written
from mergebot.planning import landing, scheduler, status
from mergebot.planning.certificate import Certificate, Member
from mergebot.planning.commit_messages import History, Message, draft, for_one_push
from mergebot.planning.facts import PullRequest
from mergebot.planning.freezes import freeze_at, next_start
from mergebot.planning.landing import Halt, Later, ProvenChange, Remove, Send
from mergebot.planning.lifecycles import BatchState, EffectState, EntryState, LandingState
from mergebot.planning.model import Change, Conflict, Method
from mergebot.planning.reasons import Landing
from mergebot.planning.rule import footprint
from mergebot.store import Write
from mergebot.store import landings as stored
from mergebot.store.tables import EntryRow, LandingRow

_REFUSAL_STANDS = 60 * 60.0
"""Time for which no batch is pushed after GitHub has refused one. Then the bot tries again."""


class Landings:
    def __init__(self, context: Context, entries: Entries, reviewer: Reviewer, builds: Builds) -> None:
        self._context, self._journal, self._queue = context, context.journal, context.queue
        self._entries, self._reviewer, self._builds = entries, reviewer, builds
        self._passed_over = PassedOver(context, entries)

    def batch_limit(self, base: Base) -> int:
        """The most changes that may land together."""
        if any(entry.gate and entry.state == EntryState.QUEUED for entry in self._entries.rows):
            return 1  # whatever lands after a change to the control plane is judged by the base that it leaves
        if self._queue.freeze and any(entry.hotfix_by for entry in self._entries.active.values()):
            return 1
        batches, merged = base.config.batches, sum(base.may_batch(one.method) for one in self._entries.rows)
        together = batches.through_merge_api or (merged > 1 and _may_push_batches(self._context, base))
        return batches.size if together else 1

    def advance(self, proposed: Sequence[scheduler.Land], base: Base) -> bool:
        """Finish a batch that is under way, or else land the first proposal that can. Returns whether to plan again."""
        if self._queue.batch:
            replan = self._take_step([self._entries.by_id(entry) for entry in self._queue.batch], base)
            if replan or self._queue.batch:
                return replan
        if self._queue.last_proven and prove_tip(self._context, base, self._builds, self._passed_over):
            return True
        for land in proposed:
            batch = [self._entries.active[change.number] for change in land.changes]
            if (len(batch) == 1 or len(batch) <= self.batch_limit(base)) and self._take_step(batch, base):
                return True
        return False

    def abandon(self) -> None:
        self._queue.move_batch(left=[])
        if since := self._queue.last_proven:
            self._passed_over.give_up(Landing.BATCH_LOST_ITS_BASE(since=since))

    def _take_step(self, batch: list[EntryRow], base: Base) -> bool:
        """Returns whether to plan again."""
        context = self._context
        facts = _Facts(context, base, batch, self._reviewer, self._builds, self._passed_over)
        step, messages = landing.next_step(facts.changes(), facts), []
        if isinstance(step, Send):
            if step.clear_first and not show(context, batch[0], status.cleared(batch[0].head)):
                return False
            going = batch if step.by_push else batch[:1]
            messages = [_message_for(context, one, facts.pulls[one.number], base) for one in going]
            step = landing.last_check(step, facts)
        match step:
            case Send(by_push=True):
                self._push(facts, step.certificate, messages)
            case Send():
                self._merge(facts, step.certificate, messages[0])
            case Remove(number, reason):
                self._entries.move(facts.entries[number], reason)
            case Later(at):
                context.wake(at)
            case Halt.RETRY:
                context.wake(context.clock() + RETRY_SECONDS)
            case Halt.DROP_BATCH:
                self._end_batch()
            case Halt.INTERRUPT_BATCH:
                text = f"its batch cannot go on with {', '.join(f'#{entry.number}' for entry in batch)}"
                self._end_batch(self._journal.line("interrupted", text, batch[0].number))
        return step is Halt.REPLAN or isinstance(step, Send | Remove)

    def _end_batch(self, *along: Write) -> None:
        self._queue.move_batch(left=[])
        self._journal.save(self._queue, *along)

    def _push(self, facts: "_Facts", proven: Certificate, messages: Sequence[Message | None]) -> None:
        mirror, by, now = self._context.mirror, self._context.identity, self._context.clock()
        batch, base, notes, key = facts.batch, facts.on, facts.notes, facts.next_key(facts.batch[-1])
        commit, certificate = base.tip, proven
        for count, (entry, message) in enumerate(zip(batch, for_one_push(list(map(str, messages))), strict=True), 1):
            tree = proven.tree if count == len(batch) else _tree(batch[:count], base)
            commit = mirror.write_commit(tree, [commit, entry.head], message, by=by, at=now)
            certificate = certificate.with_member_at(entry.number, commit)
        inner = mirror.first_parents(proven.parent, commit)[:-1] if proven.members else []
        certificate = certificate.model_copy(update={"commit": commit, "intermediate": tuple(one.sha for one in inner)})
        new_notes = mirror.write_note(notes, commit, certificate.as_note(), by=by, at=now)
        effect = effects.LandByPush(
            key=key, number=batch[-1].number, parent=base.tip, commit=commit, notes=notes, new_notes=new_notes
        )
        riders = [self._row(f"{key}/with/{one.number}", one, certificate, True, carrier=key) for one in batch[:-1]]
        self._send(effect, self._row(key, batch[-1], certificate, True), *riders)

    def _merge(self, facts: "_Facts", proven: Certificate, message: Message | None) -> None:
        first = facts.batch[0]
        effect = effects.LandByMerge(
            key=facts.next_key(first),
            number=first.number,
            head=first.head,
            method=proven.method_of(first.number),
            parent=facts.on.tip,
            tree=_tree([first], facts.on),
            message=message,
            later=first.ties.native,
        )
        along: list[Write] = [self._row(effect.key, first, proven, False)]
        if len(facts.batch) > 1:
            self._queue.move_batch(left=[entry.id for entry in facts.batch])
            along.append(self._queue)
        self._send(effect, *along)

    def _send(self, effect: effects.Effect, *along: Write) -> None:
        try:
            effects.perform(self._context, effect, *along)
        except effects.Countermanded:
            if self._queue.batch_state is BatchState.PLANNED:
                self._end_batch()

    def _row(self, key: str, entry: EntryRow, certificate: Certificate, by_push: bool, carrier: str = "") -> LandingRow:
        note, now = certificate.model_dump(mode="json"), self._context.clock()
        return LandingRow(
            key=key, queue=entry.queue, entry=entry.id, by_push=by_push, carrier=carrier, certificate=note, at=now
        )


class _Facts(landing.Facts):
    def __init__(
        self, context: Context, on: Base, batch: list[EntryRow], reviewer: Reviewer, builds: Builds, past: PassedOver
    ) -> None:
        self._context, self._mirror, self.on, self.batch = context, context.mirror, on, batch
        self._reviewer, self._builds, self._passed_over = reviewer, builds, past
        self._attempts = {entry.number: stored.attempts(context.journal, entry) for entry in batch}
        self.base, self.rules = context.queue.base, on.rules
        self.state, self.now = context.queue.batch_state, context.clock()
        self.entries = {entry.number: entry for entry in batch}
        self.pulls: dict[int, PullRequest] = {}  # those that have been read again
        self.notes: str | None = None  # where the base's notes were when it was last fetched

    def next_key(self, entry: EntryRow) -> str:
        return f"{entry.key}/land/{len(self._attempts[entry.number]) + 1}"

    def changes(self) -> list[ProvenChange]:
        return [
            ProvenChange(
                entry.number,
                self.on.method_for(entry.method),
                self._attempts[entry.number],
                queued=entry.state == EntryState.QUEUED,
                hotfix=bool(entry.hotfix_by),
                at_the_gate=bool(entry.gate),
                links=entry.ties,
                base=self.pulls[entry.number].base if entry.number in self.pulls else None,
            )
            for entry in self.batch
        ]

    def is_paused(self) -> bool:
        return bool(self._context.queue.paused_by) or stored.are_ordered_to_stop(self._context.journal)

    def is_frozen(self) -> bool:
        note_freeze(self._context, self.on.config)
        return bool(self._context.queue.freeze)

    def read_again(self, count: int) -> list[ProvenChange]:
        for entry in self.batch[:count]:
            if (pull := self._reviewer.review(entry.number, self.on)) and entry.active:
                self.pulls[entry.number] = pull
        return self.changes()

    def results_changed(self) -> bool:
        """Read again the checks that the landing would rest on: one may be running anew."""
        tree = _tree(self.batch, self.on)
        needed = set(footprint(*surveys(self._context, self.on, tree)).values()) if tree else set()
        builds = [build for build in self._builds.open if not needed.isdisjoint(build.plan.values())]
        changed = [results.read(self._context, build, self.on) for build in builds]
        return any(changed)

    def was_force_pushed(self) -> bool:
        return rewrites.look_up(self._context)

    def base_has_moved(self) -> bool:
        tips = self._mirror.fetch_base(self.base)
        self.notes = tips.notes
        return tips.base != self.on.tip

    def changes_nothing(self, number: int) -> bool:
        return self.on.merge(self.on.tip, self.entries[number].head) == self._mirror.commit(self.on.tip).tree

    def landed_late(self, number: int) -> bool:
        keys = [one.carrier or one.key for one in self._attempts[number] if one.state == LandingState.OPEN]
        return any((record := effects.recall(self._context, key)) and record.state == EffectState.DONE for key in keys)

    def is_on_the_base(self, number: int) -> bool:
        return self._mirror.is_ancestor(self.entries[number].head, of=self.on.tip)

    def certificate(self) -> Certificate | None:
        base, since = self.on, self._context.queue.last_proven
        if (since and not self._mirror.contains(base.tip, since)) or not (tree := _tree(self.batch, base)):
            return None
        members = [
            Member(
                pull_request=entry.number,
                head=entry.head,
                authorised_by=entry.actor,
                pushed_by=tuple(entry.pushed_by),
                gate=entry.clearance,
                method=base.method_for(entry.method),
            )
            for entry in self.batch
        ]
        return certify(self._context, base, tree, [*self._passed_over.members(), *members])

    def rebases_differently(self) -> int | None:
        onto = self.on.tip
        for count, entry in enumerate(self.batch, 1):
            tree, method = _tree(self.batch[:count], self.on), self.on.method_for(entry.method)
            if method is Method.REBASE and self._mirror.rebase(entry.head, onto) != tree:
                return entry.number
            parents = [onto, entry.head] if method is Method.MERGE else [onto]
            onto = self._mirror.write_commit(tree, parents) if count < len(self.batch) else onto
        return None

    def may_push_batches(self) -> bool:
        return _may_push_batches(self._context, self.on)


def note_freeze(context: Context, config: Config) -> None:
    """Keep the queue's record of its freeze up to date, and note when that will next change."""
    windows, now = windows_of(config), context.clock()
    freeze = freeze_at(windows, now, config.hotfix_label)
    context.queue.freeze_changes_at = freeze.until if freeze else next_start(windows, now)
    if (record := asdict(freeze) if freeze else {}) != context.queue.freeze:
        context.queue.freeze = record
        text = f"until {freeze.local_until}. {freeze.reason}".strip() if freeze else "the freeze is over"
        context.journal.save(context.queue, context.journal.line("frozen" if freeze else "thawed", text))


def _may_push_batches(context: Context, base: Base) -> bool:
    return base.rules.may_push and not stored.was_a_batch_refused(context.journal, context.clock() - _REFUSAL_STANDS)


def _tree(batch: Sequence[EntryRow], base: Base) -> str:
    """The tree that they make on the base, or an empty string if they conflict."""
    preview = base.preview(tuple(Change(one.number, one.head, method=base.method_for(one.method)) for one in batch))
    return "" if isinstance(preview, Conflict) else preview.tree


def _message_for(context: Context, entry: EntryRow, pull: PullRequest, base: Base) -> Message | None:
    """None leaves it to GitHub. A rebase has no message, and a routine squash is spared a request for its author.

    The history up to the `borrowed` commits is another pull request's, though GitHub would list it as this one's.
    """
    method, borrowed = base.method_for(entry.method), entry.ties.originals
    if method is Method.REBASE:
        return None
    squash = method is Method.SQUASH
    template = base.config.squash_message if squash else base.config.merge_message
    needs_history = squash or "{commits}" in (template or "")
    history = History.of(written(context.mirror, pull.head, base.tip, *borrowed) if needs_history else ())
    drafted = draft(method, template, pull, context.repo.facts, history)
    if drafted.routine and not borrowed:
        return None
    logins: dict[str, str] = {}
    if drafted.has_strangers:
        with context.isolated(f"the authors of #{pull.number}"):  # at worst the opener is named as a co-author too
            logins = context.repo.commit_logins(pull.number)
    return drafted.finish(logins)
