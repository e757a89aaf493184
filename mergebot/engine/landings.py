"""Landing: the last checks, the landing rule, and the write."""

from mergebot.engine import effects
from mergebot.engine.base import Base
from mergebot.engine.builds import Builds
from mergebot.engine.context import RETRY_SECONDS, Context
from mergebot.engine.entries import Entries
from mergebot.engine.evidence import StoredEvidence
from mergebot.engine.outcomes import attempts
from mergebot.engine.reports import show
from mergebot.git import Tips
from mergebot.planning import refusals, status
from mergebot.planning.certificate import Certificate, Proof
from mergebot.planning.facts import PullRequest
from mergebot.planning.messages import merge_message
from mergebot.planning.model import Change, Conflict, Method
from mergebot.planning.rule import footprint, prove
from mergebot.store.tables import EffectState, EntryRow, EntryState, LandingRow, LandingState


class Landings:
    def __init__(self, context: Context, entries: Entries, builds: Builds) -> None:
        self._context = context
        self._entries, self._builds = entries, builds

    def land(self, change: Change, base: Base) -> bool:
        """Land the change if all is still as the planner saw it. Returns whether to plan again."""
        entry = self._entries.active[change.number]
        earlier = attempts(self._context, entry)
        if self._must_wait(earlier):
            return False
        if sum(one.state == LandingState.OPEN for one in earlier) >= refusals.MOST_UNANSWERED:
            self._entries.end(entry, EntryState.EJECTED, refusals.UNANSWERED)
            return True
        pull = self._entries.review(change.number, base)
        if pull is None or not entry.active:
            return entry.state != EntryState.QUEUED
        if self._results_changed(change, base):
            return True
        certificate = self._certify(entry, change, base)
        if certificate is None:
            self._context.wake(self._context.clock() + RETRY_SECONDS)
            return not entry.active
        by_push = base.method is Method.MERGE and base.rules.may_push and not any(one.refusal for one in earlier)
        if base.rules.requires_own_check and not by_push and not show(self._context, entry, status.cleared(entry.head)):
            return False
        tips = self._context.mirror.fetch_base(self._context.queue.base)
        if tips.base != base.tip:
            return True
        unanswered = (effects.recall(self._context, one.key) for one in earlier if one.state == LandingState.OPEN)
        if any(record and record.state == EffectState.DONE for record in unanswered):
            return True  # a very late request has landed it since this pass began
        if self._context.mirror.is_ancestor(change.head, of=base.tip):
            self._entries.end(entry, EntryState.WITHDRAWN, "Its commits are on the base branch already.")
            return True
        self._attempt(f"{entry.key}/land/{len(earlier) + 1}", entry, pull, certificate, tips, by_push=by_push)
        return True

    def _attempt(
        self, key: str, entry: EntryRow, pull: PullRequest, certificate: Certificate, tips: Tips, *, by_push: bool
    ) -> None:
        effect, certificate = (
            self._push(key, pull, certificate, tips) if by_push else (_merge(key, certificate), certificate)
        )
        landing = LandingRow(
            key=key,
            queue=entry.queue,
            entry=entry.id,
            by_push=by_push,
            certificate=certificate.model_dump(mode="json"),
            at=self._context.clock(),
        )
        effects.perform(self._context, effect, landing)

    def _must_wait(self, earlier: list[LandingRow]) -> bool:
        """Whether GitHub has only just refused this change, or keeps failing to land it."""
        if not earlier:
            return False
        refused = [one.refusal for one in earlier if one.refusal and not one.by_push]
        ready_at = earlier[-1].at + max(refusals.retry_delay(refused) or 0, min(len(earlier) - 2, 60))
        if self._context.clock() < ready_at:
            self._context.wake(ready_at)
        return self._context.clock() < ready_at

    def _results_changed(self, change: Change, base: Base) -> bool:
        """Read again the checks that the landing would rest on: one may be running anew."""
        tree = base.preview((change,))
        needed = set() if isinstance(tree, Conflict) else set(footprint(base.survey().digests, tree.digests).values())
        builds = [build for build in self._builds.open if not needed.isdisjoint(build.plan.values())]
        changed = [self._builds.read(build, base.timeouts) for build in builds]
        return any(changed)

    def _certify(self, entry: EntryRow, change: Change, base: Base) -> Certificate | None:
        """Apply the landing rule. Nothing lands without what this returns."""
        context, tree = self._context, base.preview((change,))
        if isinstance(tree, Conflict):
            return None
        now = context.clock()
        proofs = prove(base.survey(), tree, StoredEvidence(context), now)
        if proofs is None:
            return None
        if base.method is Method.REBASE and context.mirror.rebase(change.head, base.tip) != tree.tree:
            reason = "Replaying its commits one by one does not give the tree that was tested. Rebase it yourself."
            self._entries.end(entry, EntryState.EJECTED, reason)
            return None
        return Certificate(
            repository=entry.repository,
            base=context.queue.base,
            pull_request=entry.number,
            head=entry.head,
            authorised_by=entry.actor,
            method=base.method,
            at=now,
            parent=base.tip,
            tree=tree.tree,
            required_checks=base.rules.required_checks,
            jobs=tuple(
                Proof(job=one.job, digest=one.digest, run=one.run, commit=one.commit, at=one.at) for one in proofs
            ),
        )

    def _push(
        self, key: str, pull: PullRequest, proven: Certificate, tips: Tips
    ) -> tuple[effects.LandByPush, Certificate]:
        mirror, by, now = self._context.mirror, self._context.identity, self._context.clock()
        commit = mirror.write_commit(proven.tree, [proven.parent, proven.head], merge_message(pull), by=by, at=now)
        certificate = proven.model_copy(update={"commit": commit})
        new_notes = mirror.write_note(tips.notes, commit, certificate.as_note(), by=by, at=now)
        effect = effects.LandByPush(
            key=key, number=pull.number, parent=proven.parent, commit=commit, notes=tips.notes, new_notes=new_notes
        )
        return effect, certificate


def _merge(key: str, proven: Certificate) -> effects.LandByMerge:
    return effects.LandByMerge(
        key=key,
        number=proven.pull_request,
        head=proven.head,
        method=proven.method,
        parent=proven.parent,
        tree=proven.tree,
    )
