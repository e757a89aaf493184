"""Landing: the last checks, the landing rule, the write, and finding out what it did."""

import logging

from sqlmodel import col, select

from mergebot.engine import effects
from mergebot.engine.base import Base
from mergebot.engine.builds import Builds
from mergebot.engine.context import RETRY_SECONDS, Context
from mergebot.engine.effects.effect import MOVED
from mergebot.engine.entries import Entries
from mergebot.engine.evidence import StoredEvidence
from mergebot.engine.reports import show
from mergebot.git import Tips
from mergebot.planning import refusals, status
from mergebot.planning.certificate import Certificate, Proof
from mergebot.planning.facts import PullRequest
from mergebot.planning.messages import merge_message
from mergebot.planning.model import Change, Conflict, Method
from mergebot.planning.rule import footprint, prove
from mergebot.store.tables import EffectRow, EffectState, EntryRow, EntryState, LandingRow, LandingState

log = logging.getLogger(__name__)


class Landings:
    def __init__(self, context: Context, entries: Entries, builds: Builds) -> None:
        self._context, self._journal = context, context.journal
        self._entries, self._builds = entries, builds
        self._ours = select(LandingRow).where(LandingRow.queue == context.queue.id).order_by(col(LandingRow.at))
        self.in_flight = False  # no other landing may begin

    def unfinished(self) -> list[LandingRow]:
        return self._journal.all(self._ours.where(col(LandingRow.state).in_([LandingState.OPEN, LandingState.LANDED])))

    def land(self, change: Change, base: Base) -> bool:
        """Land the change if all is still as the planner saw it. Returns whether to plan again."""
        entry = self._entries.active[change.number]
        earlier = self._journal.all(self._ours.where(LandingRow.entry == entry.id))
        if self.in_flight or self._must_wait(earlier):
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
        if self._context.mirror.is_ancestor(change.head, of=base.tip):
            self._entries.end(entry, EntryState.WITHDRAWN, "Its commits are on the base branch already.")
            return True
        key = f"{entry.key}/land/{len(earlier) + 1}"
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
        return True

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

    def conclude(self) -> bool:
        """Find out what became of every open landing. Returns whether any has moved the base."""
        self.in_flight, moved = False, False
        # Newest first, or an earlier attempt at the same change would claim the commit for its own, older tree.
        for landing in reversed(self._journal.all(self._ours.where(LandingRow.state == LandingState.OPEN))):
            entry = self._entries.by_id(landing.entry)
            record = self._outcome(landing) if entry.state != EntryState.LANDED else None
            if record is None or record.state == EffectState.INTENDED:
                self._fail(landing, entry)
            elif record.state == EffectState.DONE:
                self._verify(landing, entry, record.detail)
                moved = True
            elif record.state == EffectState.REFUSED:
                self._fail(landing, entry, "" if record.detail == MOVED else record.detail)
            elif self._context.clock() < record.sent_at + self._context.in_flight:
                self.in_flight = True  # look again after twice as long each time
                self._context.wake(
                    min(2 * self._context.clock() - record.sent_at + 1, record.sent_at + self._context.in_flight)
                )
            elif self._context.clock() >= record.watch_until:
                self._fail(landing, entry)
        return moved

    def _outcome(self, landing: LandingRow) -> EffectRow | None:
        """The landing's effect after a read-back, or None if it has not happened and now never can."""
        record = effects.recall(self._context, landing.key)
        if record is None or record.state != EffectState.UNKNOWN or not landing.by_push:
            return record
        fence = effects.FenceLanding(key=f"{landing.key}/fence", number=record.number, notes=record.intent["notes"])
        fenced = effects.perform(self._context, fence).state
        record = effects.recall(self._context, landing.key)
        if record and record.state == EffectState.UNKNOWN and fenced == EffectState.DONE:
            effects.rule_out(self._context, record, MOVED)
            return None
        return record

    def _fail(self, landing: LandingRow, entry: EntryRow, refusal: str = "") -> None:
        """A refused push is tried through the merge API. That API's refusals are final, or soon become so."""
        earlier = self._journal.all(self._ours.where(LandingRow.entry == entry.id))
        refused = [one.refusal for one in earlier if one.refusal and not one.by_push]
        landing.state, landing.refusal = LandingState.FAILED, refusal
        if refusal and not landing.by_push and entry.active and refusals.retry_delay([*refused, refusal]) is None:
            self._entries.end(entry, EntryState.EJECTED, refusals.explain(refusal), "", landing)
        else:
            self._journal.save(landing)

    def _verify(self, landing: LandingRow, entry: EntryRow, commit: str) -> None:
        """Check that what landed is what was proven. Only the merge API can make it otherwise."""
        context, certificate = self._context, Certificate.model_validate(landing.certificate)
        if landing.by_push:
            landing.state = LandingState.PUBLISHED
            self._entries.end(entry, EntryState.LANDED, f"Landed as {commit}.", "", landing)
            return
        missing = context.mirror.fetch_commits([commit, certificate.parent])
        if missing and context.clock() < landing.at + context.in_flight:
            self.in_flight = True  # GitHub has named a commit that its git servers do not show yet
            context.wake(context.clock() + 1)
            return
        if missing or context.mirror.commit(commit).tree != certificate.tree:
            self._sound_alarm(landing, entry, commit)
            return
        inner = (
            context.mirror.first_parents(certificate.parent, commit)[:-1] if certificate.method is Method.REBASE else []
        )
        certificate = certificate.model_copy(update={"commit": commit, "intermediate": tuple(one.sha for one in inner)})
        landing.state, landing.certificate = LandingState.LANDED, certificate.model_dump(mode="json")
        self._entries.end(entry, EntryState.LANDED, f"Landed as {commit}.", "", landing)

    def _sound_alarm(self, landing: LandingRow, entry: EntryRow, commit: str) -> None:
        queue = self._context.queue
        queue.paused = (
            f"#{entry.number} landed as {commit}, whose tree is not the one that was tested: the base moved while "
            "GitHub was merging. Check the branch, then run `mergebot resume`."
        )
        log.error("%s, %s: %s", self._context.repo.facts.full_name, queue.base, queue.paused)
        landing.state = LandingState.FAILED
        paused = self._journal.line("paused", queue.paused, entry.number, landing.key)
        self._entries.end(entry, EntryState.LANDED, f"The queue is paused. {queue.paused}", "", landing, queue, paused)

    def publish(self) -> None:
        """Push the certificates of landings made through the merge API."""
        for landing in self._journal.all(self._ours.where(LandingRow.state == LandingState.LANDED)):
            certificate = Certificate.model_validate(landing.certificate)
            effect = effects.PublishCertificate(
                key=f"{landing.key}/certificate",
                number=certificate.pull_request,
                commit=certificate.commit,
                certificate=certificate.as_note(),
            )
            if effects.ended(effects.perform(self._context, effect)):
                landing.state = LandingState.PUBLISHED
                self._journal.save(landing)


def _merge(key: str, proven: Certificate) -> effects.LandByMerge:
    return effects.LandByMerge(
        key=key,
        number=proven.pull_request,
        head=proven.head,
        method=proven.method,
        parent=proven.parent,
        tree=proven.tree,
    )
