"""Finding out what each attempt to land has done, and publishing its certificate."""

import logging

from mergebot.diagnosis import rules
from mergebot.diagnosis.findings import advised
from mergebot.engine import effects
from mergebot.engine.batches import PassedOver
from mergebot.engine.context import Context
from mergebot.engine.entries import Entries
from mergebot.github import GitHubError
from mergebot.planning.certificate import Certificate
from mergebot.planning.landing import Failed, Landed, Later, advice_on, after_a_merge, is_final, outcome
from mergebot.planning.lifecycles import EntryState, LandingState
from mergebot.planning.model import Method
from mergebot.planning.reasons import Ejection, Landing, Reason
from mergebot.planning.scheduler import Land
from mergebot.planning.text import abbreviated
from mergebot.store import Write
from mergebot.store import landings as stored
from mergebot.store.tables import EffectRow, EffectState, EntryRow, LandingRow

log = logging.getLogger(__name__)


class Outcomes:
    def __init__(self, context: Context, entries: Entries) -> None:
        self._context, self._journal, self._entries = context, context.journal, entries
        self._passed_over = PassedOver(context, entries)
        self.in_flight = False  # no other landing may begin
        self._pending: set[int] = set()  # pull requests that GitHub may still be merging in the background

    def unfinished(self) -> list[LandingRow]:
        return stored.in_state(self._journal, LandingState.OPEN, LandingState.LANDED)

    def allows(self, land: Land) -> bool:
        """Only asking again for the same merge can show whether it is pending, and that cannot land it twice."""
        return all({change.number for change in land.changes} == {number} for number in self._pending)

    def conclude(self) -> None:
        """Find out what became of every open landing."""
        self._pending = set()
        self.in_flight, landings = False, stored.in_state(self._journal, LandingState.OPEN)
        # Newest first, or an earlier attempt at the same change would claim the commit for its own, older tree.
        for landing in [one for one in reversed(landings) if not one.carrier]:
            entry, riders = self._entries.by_id(landing.entry), [one for one in landings if one.carrier == landing.key]
            record = self._read_back(landing) if entry.state != EntryState.LANDED else None
            match outcome(record, self._context.clock(), self._context.in_flight):
                case Landed() if landing.by_push:
                    self._accept(landing, riders)
                case Landed(commit):
                    self._verify(landing, entry, commit)
                case Failed(refusal):
                    self._fail(landing, riders, entry, refusal)
                case Later(at):
                    self.in_flight = True
                    self._context.wake(at)
                case None:
                    attempts = stored.attempts(self._journal, entry)
                    if until := effects.may_be_pending_until(self._context, landing, attempts):
                        self._pending.add(entry.number)
                        self._context.wake(until)

    def _read_back(self, landing: LandingRow) -> EffectRow | None:
        """A push of unknown outcome is fenced off, after which it has either happened or never can."""
        effects.poll_merge(self._context, landing.key, landing.at)
        record = effects.recall(self._context, landing.key)
        if record is None or record.state != EffectState.UNKNOWN or not landing.by_push:
            return record
        fence = effects.FenceLanding(key=f"{landing.key}/fence", number=record.number, notes=record.intent["notes"])
        fenced = effects.perform(self._context, fence).state
        record = effects.recall(self._context, landing.key)
        if record and record.state == EffectState.UNKNOWN and fenced == EffectState.DONE:
            effects.rule_out(self._context, record)
        return record

    def _fail(self, landing: LandingRow, riders: list[LandingRow], entry: EntryRow, refusal: str) -> None:
        """A batch's refusal is noted on its riders and held against no member, so each may still be pushed alone."""
        for one in (landing, *riders):
            one.become(LandingState.FAILED)
        for one in riders or [landing]:
            one.refusal = refusal
        if entry.active and is_final(refusal, stored.attempts(self._journal, entry), by_push=landing.by_push):
            method = Certificate.model_validate(landing.certificate).method_of(entry.number)
            self._entries.move(entry, _refused_landing(self._context, entry, refusal, method), landing)
        else:
            self._journal.save(landing, *riders)

    def _accept(self, landing: LandingRow, riders: list[LandingRow]) -> None:
        """A push lands all of its members or none, and one transaction says which."""
        certificate = Certificate.model_validate(landing.certificate)
        commits = {member.pull_request: member.commit for member in certificate.members}
        rows = self._passed_over.cover(certificate)
        for one in (*riders, landing):
            one.become(LandingState.PUBLISHED)
            entry = self._entries.by_id(one.entry)
            reason = Landing.PROVEN(commit=commits.get(entry.number, certificate.commit))
            rows += [one, *self._entries.moving(entry, reason)]
        self._journal.save(*rows)

    def _verify(self, landing: LandingRow, entry: EntryRow, commit: str) -> None:
        """Check that what the merge API made is what was expected."""
        context, mirror, queue = self._context, self._context.mirror, self._context.queue
        certificate = Certificate.model_validate(landing.certificate)
        merge = effects.LandByMerge.model_validate(self._journal.get(EffectRow, landing.key).intent)
        missing = mirror.fetch_commits([commit, merge.parent, certificate.parent])
        if missing and context.clock() < landing.at + context.in_flight:
            self.in_flight = True  # GitHub has named a commit that its git servers do not show yet
            context.wake(context.clock() + 1)
            return
        queue.move_batch(left=[other for other in queue.batch if other != entry.id])
        expected = not missing and mirror.commit(commit).tree == merge.tree
        reason, rows = (Landing.PROVEN(commit=commit), []) if expected else self._sound_alarm(landing, entry, commit)
        own = self._between(merge.parent, commit) if expected and merge.method is Method.REBASE else ()
        certificate = certificate.with_member_at(entry.number, commit, own)
        inner = entry.number != certificate.pull_request
        landing.become(after_a_merge(inner=inner, fetched=not missing, as_tested=expected))
        if landing.state is LandingState.PASSED_OVER:
            queue.move_batch(last_proven=queue.last_proven or merge.parent)
            certificate = certificate.model_copy(update={"passed_over": True})
        elif landing.state is LandingState.LANDED:
            between = self._between(certificate.parent, commit) if certificate.members else own
            certificate = certificate.model_copy(update={"commit": commit, "intermediate": between})
            rows += self._passed_over.cover(certificate)
        landing.certificate = certificate.model_dump(mode="json")
        self._entries.move(entry, reason, landing, queue, *rows)

    def _between(self, parent: str, commit: str) -> tuple[str, ...]:
        return tuple(one.sha for one in self._context.mirror.first_parents(parent, commit)[:-1])

    def _sound_alarm(self, landing: LandingRow, entry: EntryRow, commit: str) -> tuple[Reason, list[Write]]:
        """Pause the queue. Returns what to tell the pull request, and what to store."""
        queue = self._context.queue
        queue.alarm_at = self._context.clock()
        queue.alarm = (
            f"#{entry.number} landed as {abbreviated(commit)}, whose files are not those that were tested: the base "
            "branch moved while GitHub was merging, or GitHub merged wrongly. Someone with write access has to check "
            "the branch, and then comment `/mergebot resume` or run `mergebot resume`."
        )
        log.error("%s, %s: %s", self._context.repo.facts.full_name, queue.base, queue.alarm)
        paused = self._journal.line("paused", queue.alarm, entry.number, landing.key)
        return Landing.WRONG_TREE(alarm=queue.alarm), [paused]

    def publish(self) -> None:
        """Push the certificates of landings made through the merge API."""
        for landing in stored.in_state(self._journal, LandingState.LANDED):
            certificate = Certificate.model_validate(landing.certificate)
            effect = effects.PublishCertificate(
                key=f"{landing.key}/certificate",
                number=certificate.pull_request,
                commit=certificate.commit,
                certificate=certificate.as_note(),
            )
            if effects.ended(effects.perform(self._context, effect)):
                landing.become(LandingState.PUBLISHED)
                self._journal.save(landing)


def _refused_landing(context: Context, entry: EntryRow, refusal: str, method: Method) -> Reason:
    """With the doctor's advice."""
    general = advice_on(refusal, native=entry.ties.native)
    try:
        context.repo.refresh()
        branch_rules = context.repo.branch_rules(context.queue.base)
    except GitHubError:
        return Ejection.MERGE_REFUSED(refusal=refusal, advice=general)
    found = [*rules.on_the_base(branch_rules, method), *rules.on_method(method, context.repo.facts, branch_rules)]
    advice = advised("", rules.behind(refusal, found)).strip()
    return Ejection.MERGE_REFUSED(refusal=refusal, advice=advice or general)
