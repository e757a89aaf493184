"""Proving the base's tip, where a batch was interrupted on its way through the merge API."""

from mergebot.engine.base import Base
from mergebot.engine.building.builds import Builds
from mergebot.engine.context import Context
from mergebot.engine.gate.retries import unverified
from mergebot.engine.landing.certifying import certify, evidence, surveys
from mergebot.engine.landing.passed_over import PassedOver
from mergebot.planning import interruption
from mergebot.planning.certificate import Certificate
from mergebot.planning.rule import footprint, proof
from mergebot.planning.scheduler import StartBuild
from mergebot.store.tables import LandingState


def prove_tip(context: Context, base: Base, builds: Builds, passed_over: PassedOver) -> bool:
    """Certify the tip, build it, or give up on it. Returns whether the matter is now closed."""
    mirror, since = context.mirror, context.queue.last_proven
    commits = mirror.first_parents(since, base.tip) if mirror.contains(base.tip, since) else []
    members, history = passed_over.members(), [commit.sha for commit in commits]
    if not commits or commits[0].parents[:1] != (since,) or any(one.commit not in history for one in members):
        passed_over.give_up("The branch's history has been rewritten since.")
    elif certificate := certify(context, base, commits[-1].tree, members):
        update = {"commit": base.tip, "intermediate": tuple(history[:-1])}
        _record(context, passed_over, certificate.model_copy(update=update))
    else:
        _build(context, base, builds, passed_over, commits[-1].tree)
    return not context.queue.last_proven


def _record(context: Context, passed_over: PassedOver, certificate: Certificate) -> None:
    landings = passed_over.landings()
    rows = passed_over.cover(certificate, landings)
    landings[-1].state = LandingState.LANDED  # so that the certificate is published, once
    text = f"{certificate.commit}, the tip that an interrupted batch left"
    context.journal.save(*rows, context.journal.line("proven", text, certificate.pull_request, landings[-1].key))


def _build(context: Context, base: Base, builds: Builds, passed_over: PassedOver, tree: str) -> None:
    (before, after), known = surveys(context, base, tree), evidence(context, base)
    lacks = {
        job: digest
        for job, digest in footprint(before, after).items()
        if not proof(after.jobs[job], digest, known, context.clock())
    }
    earlier = builds.of_the_tip()
    if not lacks:
        passed_over.give_up("There is no job to test the tip with.")
        return
    if failure := interruption.setback(lacks, earlier, base.config.retries, unverified(context, base, lacks)):
        passed_over.give_up(f"The tip, {base.tip}, was built and did not pass. {failure.reason}", failure.url)
        return
    for build in earlier:
        if build.open and set(lacks.values()).isdisjoint(build.plan.values()):
            builds.retire(build.serial, "the tip no longer needs it")
    running = {job for build in earlier for job in interruption.under_way(build, lacks)}
    if not context.queue.clash and (wanted := {job: lacks[job] for job in lacks.keys() - running}):
        builds.add(StartBuild((), wanted), base, tip=after)
