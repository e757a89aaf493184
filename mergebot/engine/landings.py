"""Landing: the last checks, the landing rule, and the write."""

from collections.abc import Sequence

from sqlmodel import SQLModel, col, select

from mergebot.engine import effects, holding, results, rewrites, stacks
from mergebot.engine.admission import Reviewer
from mergebot.engine.base import Base
from mergebot.engine.batches import PassedOver, certify, prove_tip, surveys
from mergebot.engine.builds import Builds
from mergebot.engine.context import RETRY_SECONDS, Context
from mergebot.engine.entries import Entries
from mergebot.engine.landing_attempts import attempts
from mergebot.engine.reports import show
from mergebot.git import Tips
from mergebot.git.repository import written
from mergebot.planning import landing, status
from mergebot.planning.certificate import Certificate, Member
from mergebot.planning.commit_messages import History, Message, draft, for_one_push
from mergebot.planning.facts import PullRequest
from mergebot.planning.lifecycles import EntryState
from mergebot.planning.model import Change, Conflict, Method
from mergebot.planning.reasons import Ejection, Withdrawal
from mergebot.planning.rule import footprint
from mergebot.planning.scheduler import Land
from mergebot.store.tables import EffectState, EntryRow, LandingRow, LandingState

_REFUSAL_STANDS = 60 * 60.0  # for this long after GitHub refuses a batch's push, no other batch is pushed


class Landings:
    def __init__(self, context: Context, entries: Entries, reviewer: Reviewer, builds: Builds) -> None:
        self._context, self._queue = context, context.queue
        self._entries, self._reviewer, self._builds = entries, reviewer, builds
        self._passed_over = PassedOver(context, entries)

    def batch_limit(self, base: Base) -> int:
        """The most changes that may land together."""
        if any(entry.gate and entry.state == EntryState.QUEUED for entry in self._entries.rows):
            return 1  # whatever lands after a change to the control plane is judged by the base that it leaves
        if self._queue.freeze and any(entry.hotfix_by for entry in self._entries.active.values()):
            return 1
        batches, merged = base.config.batches, sum(base.may_batch(one.method) for one in self._entries.rows)
        return batches.size if batches.through_merge_api or (merged > 1 and self._may_push_batches(base)) else 1

    def advance(self, proposed: Sequence[Land], base: Base) -> bool:
        """Finish a batch that is under way, or else land the first proposal that can. Returns whether to plan again."""
        if rest := [self._entries.by_id(entry) for entry in self._queue.batch]:
            holding.drop_a_batch_held_at_its_start(self._context, rest, base.config)
        if self._queue.batch:
            if all(entry.state == EntryState.QUEUED for entry in rest) and self._certify(rest, base):
                return self._land(rest, base)
            self._queue.batch = []
            text = f"its batch cannot go on with {', '.join(f'#{entry.number}' for entry in rest)}"
            self._context.journal.save(self._queue, self._context.journal.line("interrupted", text, rest[0].number))
        if self._queue.last_proven and prove_tip(self._context, base, self._builds, self._passed_over):
            return True
        for land in proposed:
            batch = [self._entries.active[change.number] for change in land.changes]
            if len(batch) > 1 and len(batch) > self.batch_limit(base):
                continue
            # One that does not prove what was passed over waits for the tip's build, and costs no requests meanwhile.
            if (not self._queue.last_proven or self._certify(batch, base)) and self._land(batch, base):
                return True
        return False

    def abandon(self) -> None:
        self._queue.batch = []
        self._passed_over.give_up("The branch is gone.")

    def _may_push_batches(self, base: Base) -> bool:
        if not base.rules.may_push:
            return False
        failed = select(LandingRow.key).filter_by(queue=self._queue.id, state=LandingState.FAILED)
        lately = col(LandingRow.at) > self._context.clock() - _REFUSAL_STANDS
        return not self._context.journal.all(failed.where(lately, LandingRow.carrier != "", LandingRow.refusal != ""))

    def _by_push(self, batch: Sequence[EntryRow], earlier: Sequence[LandingRow], base: Base) -> bool:
        if any(base.method_for(entry.method) is not Method.MERGE for entry in batch):
            return False
        if len(batch) > 1:
            return not self._queue.batch and self._may_push_batches(base)
        if batch[0].ties.native:
            return False
        refused = any(one.refusal and not one.carrier for one in earlier)
        return base.rules.may_push and not refused

    def _land(self, batch: Sequence[EntryRow], base: Base) -> bool:
        """Push them all, or merge the first, if all is still as the planner saw it. Returns whether to plan again."""
        earlier = [attempts(self._context, entry) for entry in batch]
        if holding.holds_back(self._context, batch, base.config) or any(map(self._must_wait, earlier)):
            return False
        if any(map(self._has_gone_unanswered, batch, earlier)):
            return True
        due = batch[:1] if self._queue.batch else batch  # the rest of one under way are read in their turn
        planned = [entry.method for entry in due]
        pulls = [pull for entry in due if (pull := self._reviewer.review(entry.number, base)) and entry.active]
        if len(pulls) < len(due):
            return any(entry.state != EntryState.QUEUED for entry in due)
        replan = planned != [entry.method for entry in due] or (len(due) > 1 and any(entry.gate for entry in due))
        replan = replan or not stacks.may_land(due, pulls, self._queue.base) or self._results_changed(batch, base)
        if replan or rewrites.look_up(self._context) or self._would_change_nothing(batch[0], earlier[0], base):
            return True
        certificate = self._certify(batch, base)
        if certificate is None:
            self._context.wake(self._context.clock() + RETRY_SECONDS)
            return False
        if self._eject_for_rebase(batch, base):
            return True
        by_push, first = self._by_push(batch, earlier[0], base), batch[0]
        if base.rules.requires_own_check and not by_push and not show(self._context, first, status.cleared(first.head)):
            return False
        going = zip(batch, pulls if by_push else pulls[:1], strict=False)
        messages = [
            message_for(self._context, pull, base.method_for(one.method), base, one.ties.originals)
            for one, pull in going
        ]
        tips = self._context.mirror.fetch_base(self._queue.base)
        stale = tips.base != base.tip or holding.holds_back(self._context, batch, base.config)
        if stale or any(self._is_on_the_base(*each, base) for each in zip(batch, earlier, strict=True)):
            return True
        with holding.unless_countermanded(self._context):
            if by_push:
                self._push(f"{batch[-1].key}/land/{len(earlier[-1]) + 1}", batch, messages, certificate, base, tips)
            else:
                self._merge(f"{first.key}/land/{len(earlier[0]) + 1}", batch, messages[0], certificate, base)
        return True

    def _must_wait(self, earlier: list[LandingRow]) -> bool:
        """Whether GitHub has only just refused this change, or keeps failing to land it."""
        if not earlier:
            return False
        refused = [one.refusal for one in earlier if one.refusal and not one.by_push]
        ready_at = earlier[-1].at + max(landing.retry_delay(refused) or 0, min(len(earlier) - 2, 60))
        if self._context.clock() < ready_at:
            self._context.wake(ready_at)
        return self._context.clock() < ready_at

    def _has_gone_unanswered(self, entry: EntryRow, earlier: list[LandingRow]) -> bool:
        if sum(one.state == LandingState.OPEN for one in earlier) >= landing.MOST_UNANSWERED:
            self._entries.move(entry, Ejection.MERGE_UNANSWERED(requests=landing.MOST_UNANSWERED))
        return not entry.active

    def _is_on_the_base(self, entry: EntryRow, earlier: list[LandingRow], base: Base) -> bool:
        keys = [one.carrier or one.key for one in earlier if one.state == LandingState.OPEN]
        if any((record := effects.recall(self._context, key)) and record.state == EffectState.DONE for key in keys):
            return True  # a very late request has landed it since this pass began
        if self._context.mirror.is_ancestor(entry.head, of=base.tip):
            self._entries.move(entry, Withdrawal.ON_THE_BASE())
        return not entry.active

    def _would_change_nothing(self, entry: EntryRow, earlier: list[LandingRow], base: Base) -> bool:
        """If its squash or rebase would be empty, this ends it. A merge commit still joins two histories."""
        mirror, method = self._context.mirror, base.method_for(entry.method)
        if method is Method.MERGE or base.merge(base.tip, entry.head) != mirror.commit(base.tip).tree:
            return False
        if mirror.fetch_base(self._queue.base).base == base.tip and not self._is_on_the_base(entry, earlier, base):
            self._entries.move(entry, Ejection.CHANGES_NOTHING(base=self._queue.base))
        return True

    def _results_changed(self, batch: Sequence[EntryRow], base: Base) -> bool:
        """Read again the checks that the landing would rest on: one may be running anew."""
        tree = _tree(batch, base)
        if not tree:
            return False
        before, after = surveys(self._context, base, tree)
        needed = set(footprint(before, after).values())
        builds = [build for build in self._builds.open if not needed.isdisjoint(build.plan.values())]
        changed = [results.read(self._context, build, base) for build in builds]
        return any(changed)

    def _certify(self, batch: Sequence[EntryRow], base: Base) -> Certificate | None:
        since, mirror = self._queue.last_proven, self._context.mirror
        if since and not mirror.contains(base.tip, since):
            return None
        tree = _tree(batch, base)
        members = [
            Member(
                pull_request=entry.number,
                head=entry.head,
                authorised_by=entry.actor,
                gate=entry.clearance,
                method=base.method_for(entry.method),
            )
            for entry in batch
        ]
        return certify(self._context, base, tree, [*self._passed_over.members(), *members]) if tree else None

    def _eject_for_rebase(self, batch: Sequence[EntryRow], base: Base) -> bool:
        mirror, onto = self._context.mirror, base.tip
        methods = [base.method_for(entry.method) for entry in batch]
        if Method.REBASE not in methods:
            return False
        for count, (entry, method) in enumerate(zip(batch, methods, strict=True), 1):
            tree = _tree(batch[:count], base)
            if method is Method.REBASE and mirror.rebase(entry.head, onto) != tree:
                self._entries.move(entry, Ejection.REBASE_DIFFERS())
                return True
            parents = [onto, entry.head] if method is Method.MERGE else [onto]
            onto = mirror.write_commit(tree, parents) if count < len(batch) else onto
        return False

    def _push(
        self,
        key: str,
        batch: Sequence[EntryRow],
        messages: Sequence[Message | None],
        proven: Certificate,
        base: Base,
        tips: Tips,
    ) -> None:
        mirror, by, now = self._context.mirror, self._context.identity, self._context.clock()
        commit, certificate = base.tip, proven
        for count, (entry, message) in enumerate(zip(batch, for_one_push(list(map(str, messages))), strict=True), 1):
            tree = proven.tree if count == len(batch) else _tree(batch[:count], base)
            commit = mirror.write_commit(tree, [commit, entry.head], message, by=by, at=now)
            certificate = certificate.with_member_at(entry.number, commit)
        inner = mirror.first_parents(proven.parent, commit)[:-1] if proven.members else []
        certificate = certificate.model_copy(update={"commit": commit, "intermediate": tuple(one.sha for one in inner)})
        new_notes = mirror.write_note(tips.notes, commit, certificate.as_note(), by=by, at=now)
        effect = effects.LandByPush(
            key=key, number=batch[-1].number, parent=base.tip, commit=commit, notes=tips.notes, new_notes=new_notes
        )
        riders = [self._row(f"{key}/with/{one.number}", one, certificate, True, carrier=key) for one in batch[:-1]]
        effects.perform(self._context, effect, self._row(key, batch[-1], certificate, True), *riders)

    def _merge(
        self, key: str, batch: Sequence[EntryRow], message: Message | None, proven: Certificate, base: Base
    ) -> None:
        first, tree = batch[0], _tree(batch[:1], base)
        along: list[SQLModel] = [self._row(key, first, proven, False)]
        if len(batch) > 1:
            self._queue.batch = [entry.id for entry in batch]
            along.append(self._queue)
        effect = effects.LandByMerge(
            key=key,
            number=first.number,
            head=first.head,
            method=proven.method_of(first.number),
            parent=base.tip,
            tree=tree,
            message=message,
            later=first.ties.native,
        )
        effects.perform(self._context, effect, *along)

    def _row(self, key: str, entry: EntryRow, certificate: Certificate, by_push: bool, carrier: str = "") -> LandingRow:
        return LandingRow(
            key=key,
            queue=entry.queue,
            entry=entry.id,
            by_push=by_push,
            carrier=carrier,
            certificate=certificate.model_dump(mode="json"),
            at=self._context.clock(),
        )


def _tree(batch: Sequence[EntryRow], base: Base) -> str:
    """The tree that they make on the base, or an empty string if they conflict."""
    preview = base.preview(tuple(Change(one.number, one.head, method=base.method_for(one.method)) for one in batch))
    return "" if isinstance(preview, Conflict) else preview.tree


# Gathering what a landing's commit message is made from. The commits come from the mirror, and cost no quota.


def message_for(
    context: Context, pull: PullRequest, method: Method, base: Base, borrowed: Sequence[str]
) -> Message | None:
    """None leaves it to GitHub. A rebase has no message, and a routine squash is spared a request for its author.

    The history up to the `borrowed` commits is another pull request's, though GitHub would list it as this one's.
    """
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
