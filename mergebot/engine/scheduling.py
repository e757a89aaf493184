"""Asking the scheduler: what it is told, and what is kept of its answer."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from mergebot.config.policy import policy_of
from mergebot.engine import rivals
from mergebot.engine.base import Base
from mergebot.engine.builds import Builds
from mergebot.engine.context import Context
from mergebot.engine.entries import Entries
from mergebot.engine.evidence import StoredEvidence
from mergebot.engine.pull_facts import HeadFacts
from mergebot.engine.reruns import unverified
from mergebot.planning import admission
from mergebot.planning.ci.own_runs import BUILT_EARLY
from mergebot.planning.model import Conflict, Job
from mergebot.planning.reasons import Ejection
from mergebot.planning.rule import as_exempted
from mergebot.planning.scheduler import Early, Eject, Place, Schedule, Snapshot, Standing, make_schedule
from mergebot.store import Write
from mergebot.store.builds import recent_retries
from mergebot.store.evidence import make_final

_MOST_EARLY = 10  # each costs a merge in every pass
"""Changes that are built while their own checks still run. The rest are built once they are queued."""
_SET_ASIDE = (Standing.SUSPECT, Standing.BASE_FAILS, Standing.NO_RETRIES)


def schedule(context: Context, entries: Entries, builds: Builds, base: Base, *, batch: int) -> Schedule:
    changes, config, queue = entries.changes(), base.config, context.queue
    early = _early(context, entries, base)
    if batch > 1:
        changes = [one if base.may_batch(one.method) else replace(one, alone=True) for one in changes]
    everyone = [*changes, *(one.change for one in early)]
    known = builds.for_planning(min((one.known_since or one.first_build for one in everyone), default=2**62))
    stored = StoredEvidence(context, base.quarantine)
    stored.load(digest for build in known for digest in build.plan.values())
    before, built = queue.line, {job for build in known for job in build.plan}
    snapshot = Snapshot(
        changes,
        base.survey(),
        base.preview,
        [as_exempted(build, stored) for build in known] if base.quarantine else known,
        stored,
        replace(policy_of(config, batch=batch), unverified=unverified(context, base, built, entries.rows)),
        queue.learned,
        before,
        entries.landed_among({number for build in known for number in build.changes}),
        recent_retries(context.journal),
        early,
    )

    def make(told: Snapshot) -> Schedule:
        reading_ahead = replace(told, preview=lambda changes: stored.expect(told.preview(changes)))
        return make_schedule(reading_ahead, now=context.clock())

    steps = base.outlook.plan(snapshot, base.changed_files, make)
    steps.places = rivals.with_conflicts(steps.places, before, changes, base)
    queue.set_line(steps.places)
    if steps.wake_at is not None:
        context.wake(steps.wake_at)
    for change in steps.pardon:
        entries.pardon(entries.active[change.number])
    # Estimates are saved when the pass ends. A decision is recorded before anything is built on it.
    if lines := [context.journal.line("place", place.reason, place.number) for place in _news(before, steps.places)]:
        context.journal.save(queue, *lines)
    return steps


def _early(context: Context, entries: Entries, base: Base) -> list[Early]:
    """Those that wait only for their own checks. Some never come, and would cost a build on each new base."""
    since = context.clock() - base.timeouts.finish
    waiting = (one for one in entries.active.values() if one.why in BUILT_EARLY and one.queued_at > since)
    early = []
    for entry in sorted(waiting, key=lambda entry: (-entry.priority, entry.id))[:_MOST_EARLY]:
        change, facts = entries.change_of(entry), HeadFacts.of(context, base, entry)
        if admission.may_be_built_early(change.method, facts, by_bot=entry.by_bot):
            early.append(Early(change, entry.own_run.get("proves", {})))
    return early


def _news(before: Sequence[Place], after: Sequence[Place]) -> Iterator[Place]:
    """The places of changes that have just passed another, joined a batch or been set aside."""
    known = {place.number: place for place in before}
    for place in after:
        old = known.get(place.number, Place(place.number, Standing.FAR_BACK))
        accused = place.standing in _SET_ASIDE and old.standing is not place.standing
        if accused or set(place.passed) - set(old.passed) or (place.batch and not old.batch):
            yield place


def eject(context: Context, entries: Entries, step: Eject, base: Base) -> None:
    """A job's failure is then final. The reason names the other change, if that may share the fault."""
    entry, failure, reason = entries.active[step.change.number], step.failure, step.reason
    if reason.cause is Ejection.CONFLICTS:
        waits = (
            admission.of_a_moving_head(entry.as_value(), HeadFacts.of(context, base, entry)) if entry.follows else None
        )
        reason = rivals.of_a_conflict(context, base, step.change, waits or reason)
    if (trouble := failure or step.hang) is None:
        entries.move(entry, reason)
        return
    tree = base.preview((step.change,))
    job = Job(trouble.job) if isinstance(tree, Conflict) else tree.jobs.get(trouble.job, Job(trouble.job))
    writes: list[Write] = []
    if failure:
        found = None if failure.result.vetoed else StoredEvidence(context).get(failure.digest)
        reason = replace(Ejection.JOB_FAILED(result=reason, tests=found.tests if found else ()), url=reason.url)
    if failure and not failure.result.vetoed:
        writes.append(make_final(context.journal, failure.digest))
        if not step.again:
            writes.append(context.queue.learn(context.queue.learned.after_change(broken=True)))
        if unverified(context, base, [job.name], entries.rows):
            reason = replace(reason, cause=Ejection.NOT_RETRIED)
    if step.again:
        reason = reason.and_also(Ejection.NOT_BUILT_AGAIN(job=job.name))
    elif trouble.build:
        reason = reason.and_also(*rivals.of_a_failure(context, base, entry, job, trouble.build))
    entries.move(entry, reason, *writes)
