"""Certificates, and the untested commits that a batch leaves behind it as it goes through the merge API.

From the first of them on, `queue.last_proven` says where the base was before, and the landing rule compares with that
commit. The next certificate covers them all: that of the batch's last member, of another landing, or of the tip itself.
"""

import logging
from collections.abc import Sequence

from mergebot.config.policy import quarantine_of
from mergebot.engine.base import Base
from mergebot.engine.builds import Builds
from mergebot.engine.context import Context
from mergebot.engine.entries import Entries
from mergebot.engine.evidence import StoredEvidence
from mergebot.engine.reruns import unverified
from mergebot.git.base_config import BaseConfig
from mergebot.planning.certificate import Certificate, Member, Proof
from mergebot.planning.landing import for_the_tip
from mergebot.planning.lifecycles import LandingState
from mergebot.planning.model import Survey
from mergebot.planning.reasons import Landing, Reason
from mergebot.planning.rule import footprint, proof, prove
from mergebot.planning.scheduler import StartBuild
from mergebot.store import Write
from mergebot.store import landings as stored
from mergebot.store.tables import LandingRow

log = logging.getLogger(__name__)


class PassedOver:
    def __init__(self, context: Context, entries: Entries) -> None:
        self._context, self._queue, self._entries = context, context.queue, entries

    def landings(self) -> list[LandingRow]:
        return stored.in_state(self._context.journal, LandingState.PASSED_OVER) if self._queue.last_proven else []

    def members(self) -> tuple[Member, ...]:
        """In the order in which they landed."""
        members = [self._member(landing) for landing in self.landings()]
        if not members:
            return ()
        history = self._context.mirror.first_parents(self._queue.last_proven, self._queue.tip)
        order = {commit.sha: place for place, commit in enumerate(history)}
        return tuple(sorted(members, key=lambda member: order.get(member.commit, len(order))))

    def _member(self, landing: LandingRow) -> Member:
        number, certificate = self._entries.by_id(landing.entry).number, Certificate.model_validate(landing.certificate)
        return [member for member in certificate.members if member.pull_request == number][-1]

    def cover(self, certificate: Certificate, *, of_the_tip: bool = False) -> list[Write]:
        """The rows to store with a certificate that has proven all since `last_proven`. None for any other."""
        if certificate.parent != self._queue.last_proven:
            return []
        rows: list[Write] = [self._queue]
        for landing in (landings := self.landings()):
            publishes = of_the_tip and landing is landings[-1]  # the tip's certificate has no landing of its own
            landing.become(LandingState.LANDED if publishes else LandingState.PUBLISHED)
            landing.certificate, entry = certificate.model_dump(mode="json"), self._entries.by_id(landing.entry)
            entry.settled = False  # its check run has more to say
            rows += [landing, entry]
        if of_the_tip:
            text = f"{certificate.commit}, the tip that an interrupted batch left"
            rows.append(self._context.journal.line("proven", text, certificate.pull_request, landings[-1].key))
        self._queue.move_batch(last_proven="")
        return rows

    def give_up(self, reason: Reason) -> None:
        """The commits stay without proof, like any pushed by hand. Holding the queue would keep the fix out."""
        context, queue = self._context, self._queue
        log.error("%s, %s: %s", context.repo.facts.full_name, queue.base, reason)
        rows: list[Write] = []
        for landing in self.landings():
            entry = self._entries.by_id(landing.entry)
            landing.become(LandingState.FAILED)
            entry.become(reason, context.clock())
            rows += [landing, entry, context.journal.line("unproven", reason.text, entry.number, landing.key)]
        queue.move_batch(last_proven="")
        context.journal.save(queue, *rows)


def prove_tip(context: Context, base: Base, builds: Builds, passed_over: PassedOver) -> bool:
    """After an interrupted batch: certify the tip, build it, or give up. Returns whether the matter is now closed."""
    mirror, since = context.mirror, context.queue.last_proven
    commits = mirror.first_parents(since, base.tip) if mirror.contains(base.tip, since) else []
    members, history = passed_over.members(), [commit.sha for commit in commits]
    if not commits or commits[0].parents[:1] != (since,) or any(one.commit not in history for one in members):
        passed_over.give_up(Landing.BATCH_REWRITTEN(since=since))
    elif certificate := certify(context, base, commits[-1].tree, members):
        certificate = certificate.model_copy(update={"commit": base.tip, "intermediate": tuple(history[:-1])})
        context.journal.save(*passed_over.cover(certificate, of_the_tip=True))
    else:
        _build(context, base, builds, passed_over, commits[-1].tree)
    return not context.queue.last_proven


def _build(context: Context, base: Base, builds: Builds, passed_over: PassedOver, tree: str) -> None:
    (before, after), known = surveys(context, base, tree), _evidence(context, base)
    needs = footprint(before, after)
    lacks = {job: needs[job] for job in needs if not proof(after.jobs[job], needs[job], known, context.clock())}
    earlier, run_once = builds.of_the_tip(), unverified(context, base, lacks)
    wanted = for_the_tip(lacks, earlier, base.config.retries, run_once, since=context.queue.last_proven, tip=base.tip)
    if isinstance(wanted, Reason):
        passed_over.give_up(wanted)
        return
    for build in earlier:
        if build.open and set(lacks.values()).isdisjoint(build.plan.values()):
            builds.retire(build.serial, "the tip no longer needs it")
    if wanted and not context.queue.blocking_branch:
        builds.add(StartBuild((), wanted), base, tip=after)


def surveys(context: Context, base: Base, tree: str) -> tuple[Survey, Survey]:
    """The last proven tree and this one, both under the former's config, as the audit will see them."""
    if context.queue.last_proven:
        return base.surveys_since(context.queue.last_proven, tree)
    return base.survey(), base.survey_of(tree)


def _evidence(context: Context, base: Base) -> StoredEvidence:
    """With the quarantine of that same config."""
    since = context.queue.last_proven
    return StoredEvidence(
        context, quarantine_of(BaseConfig(context.mirror, since).config) if since else base.quarantine
    )


def certify(context: Context, base: Base, tree: str, members: Sequence[Member]) -> Certificate | None:
    """The landing rule: nothing lands without this. `members` are all the changes since the last proven commit."""
    now, queue = context.clock(), context.queue
    (before, after), known = surveys(context, base, tree), _evidence(context, base)
    known.expect(after)
    proofs = prove(before, after, known, now)
    if proofs is None:
        return None
    return Certificate(
        repository=queue.repository,
        base=queue.base,
        pull_request=members[-1].pull_request,
        head=members[-1].head,
        authorised_by=members[-1].authorised_by,
        pushed_by=members[-1].pushed_by,
        method=members[-1].method or base.method,
        at=now,
        parent=queue.last_proven or base.tip,
        tree=tree,
        required_checks=base.rules.required_checks,
        jobs=tuple(map(Proof.of, proofs)),
        widened=tuple(sorted(queue.watch.widened)),
        members=tuple(members) if len(members) > 1 or queue.last_proven else (),
        passed_over=bool(queue.last_proven),
        gate=members[-1].gate,
    )
