"""Finding out what each attempt to land has done, and publishing its certificate."""

import logging

from sqlmodel import col, select

from mergebot.engine import effects
from mergebot.engine.advice import refused_landing
from mergebot.engine.batches import PassedOver
from mergebot.engine.context import Context
from mergebot.engine.effects.protocol import MOVED
from mergebot.engine.entries import Entries
from mergebot.engine.landing_attempts import attempts
from mergebot.planning.certificate import Certificate
from mergebot.planning.landing import retry_delay
from mergebot.planning.lifecycles import EntryState
from mergebot.planning.model import Method
from mergebot.planning.reasons import Landing, Reason
from mergebot.store import Write
from mergebot.store.tables import EffectRow, EffectState, EntryRow, LandingRow, LandingState

log = logging.getLogger(__name__)


class Outcomes:
    def __init__(self, context: Context, entries: Entries) -> None:
        self._context, self._journal, self._entries = context, context.journal, entries
        self._ours = select(LandingRow).where(LandingRow.queue == context.queue.id).order_by(col(LandingRow.at))
        self._open = self._ours.where(LandingRow.state == LandingState.OPEN)
        self._passed_over = PassedOver(context, entries)
        self.in_flight = False  # no other landing may begin

    def unfinished(self) -> list[LandingRow]:
        return self._journal.all(self._ours.where(col(LandingRow.state).in_([LandingState.OPEN, LandingState.LANDED])))

    def conclude(self) -> None:
        """Find out what became of every open landing."""
        self.in_flight = False
        # Newest first, or an earlier attempt at the same change would claim the commit for its own, older tree.
        for landing in reversed(self._journal.all(self._open.where(LandingRow.carrier == ""))):
            entry = self._entries.by_id(landing.entry)
            record = self._outcome(landing) if entry.state != EntryState.LANDED else None
            if record is None or record.state == EffectState.INTENDED:
                self._fail(landing, entry)
            elif record.state == EffectState.DONE and landing.by_push:
                self._accept(landing)
            elif record.state == EffectState.DONE:
                self._verify(landing, entry, record)
            elif record.state == EffectState.REFUSED:
                self._fail(landing, entry, "" if record.detail == MOVED else record.detail)
            elif self._context.clock() < record.sent_at + self._context.in_flight:
                self.in_flight = True  # look again after twice as long each time
                self._context.wake(
                    min(2 * self._context.clock() - record.sent_at + 1, record.sent_at + self._context.in_flight)
                )
            elif self._context.clock() >= record.watch_until:
                self._fail(landing, entry)

    def _outcome(self, landing: LandingRow) -> EffectRow | None:
        """The landing's effect after a read-back, or None if it has not happened and now never can."""
        effects.poll_merge(self._context, landing.key, landing.at)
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
        """A refused push is tried through the merge API. That API's refusals are final, or soon become so.

        A batch's refusal is held against no member, so that each may still be pushed by itself.
        """
        if riders := self._riders(landing):
            for rider in riders:
                rider.state, rider.refusal = LandingState.FAILED, refusal
            landing.state = LandingState.FAILED
            self._journal.save(landing, *riders)
            return
        earlier = attempts(self._context, entry)
        refused = [one.refusal for one in earlier if one.refusal and not one.by_push]
        landing.state, landing.refusal = LandingState.FAILED, refusal
        if refusal and not landing.by_push and entry.active and retry_delay([*refused, refusal]) is None:
            method = Certificate.model_validate(landing.certificate).method_of(entry.number)
            reason = refused_landing(self._context, refusal, method)
            self._entries.move(entry, reason, landing)
        else:
            self._journal.save(landing)

    def _riders(self, landing: LandingRow) -> list[LandingRow]:
        return self._journal.all(self._open.where(LandingRow.carrier == landing.key))

    def _accept(self, landing: LandingRow) -> None:
        """A push lands all of its members or none, and one transaction says which."""
        certificate = Certificate.model_validate(landing.certificate)
        commits = {member.pull_request: member.commit for member in certificate.members}
        rows = self._passed_over.cover(certificate)
        for one in (*self._riders(landing), landing):
            one.state, entry = LandingState.PUBLISHED, self._entries.by_id(one.entry)
            reason = Landing.PROVEN(commit=commits.get(entry.number, certificate.commit))
            rows += [one, *self._entries.moving(entry, reason)]
        self._journal.save(*rows)

    def _verify(self, landing: LandingRow, entry: EntryRow, record: EffectRow) -> None:
        """Check that what the merge API made is what was expected."""
        context, mirror, queue = self._context, self._context.mirror, self._context.queue
        certificate, commit = Certificate.model_validate(landing.certificate), record.detail
        merge = effects.LandByMerge.model_validate(record.intent)
        missing = mirror.fetch_commits([commit, merge.parent, certificate.parent])
        if missing and context.clock() < landing.at + context.in_flight:
            self.in_flight = True  # GitHub has named a commit that its git servers do not show yet
            context.wake(context.clock() + 1)
            return
        queue.batch = [other for other in queue.batch if other != entry.id]
        expected = not missing and mirror.commit(commit).tree == merge.tree
        reason, rows = (Landing.PROVEN(commit=commit), []) if expected else self._sound_alarm(landing, entry, commit)
        own = self._between(merge.parent, commit) if expected and merge.method is Method.REBASE else ()
        certificate = certificate.with_member_at(entry.number, commit, own)
        if entry.number != certificate.pull_request and not missing:
            landing.state, queue.last_proven = LandingState.PASSED_OVER, queue.last_proven or merge.parent
            certificate = certificate.model_copy(update={"passed_over": True})
        elif expected:
            inner = self._between(certificate.parent, commit) if certificate.members else own
            certificate = certificate.model_copy(update={"commit": commit, "intermediate": inner})
            landing.state = LandingState.LANDED
            rows += self._passed_over.cover(certificate)
        else:
            landing.state = LandingState.FAILED
        landing.certificate = certificate.model_dump(mode="json")
        self._entries.move(entry, reason, landing, queue, *rows)

    def _between(self, parent: str, commit: str) -> tuple[str, ...]:
        return tuple(one.sha for one in self._context.mirror.first_parents(parent, commit)[:-1])

    def _sound_alarm(self, landing: LandingRow, entry: EntryRow, commit: str) -> tuple[Reason, list[Write]]:
        """Pause the queue. Returns what to tell the pull request, and what to store."""
        queue = self._context.queue
        queue.alarm_at = self._context.clock()
        queue.alarm = (
            f"#{entry.number} landed as {commit}, whose tree is not the one that was tested: the base moved while "
            "GitHub was merging, or GitHub merged wrongly. Check the branch, then run `mergebot resume`."
        )
        log.error("%s, %s: %s", self._context.repo.facts.full_name, queue.base, queue.alarm)
        paused = self._journal.line("paused", queue.alarm, entry.number, landing.key)
        return Landing.WRONG_TREE(alarm=queue.alarm), [paused]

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
