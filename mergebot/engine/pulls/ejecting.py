"""Taking a change out of the queue, with all that its author needs to know."""

from mergebot.engine.base import Base
from mergebot.engine.building import retries
from mergebot.engine.building.evidence import StoredEvidence
from mergebot.engine.building.learning import learn_from_change
from mergebot.engine.context import Context
from mergebot.engine.pulls.entries import Entries
from mergebot.planning.ejections import failed_for_good, with_tests
from mergebot.planning.model import Conflict, Job
from mergebot.planning.scheduler import Eject
from mergebot.store.tables import EntryState


def eject(context: Context, entries: Entries, step: Eject, base: Base) -> None:
    entry, failure = entries.active[step.change.number], step.failure
    if failure is None or failure.result.vetoed:
        entries.end(entry, EntryState.EJECTED, step.reason, step.url)
        return
    tree = base.preview((step.change,))
    job = Job(failure.job) if isinstance(tree, Conflict) else tree.jobs.get(failure.job, Job(failure.job))
    evidence = StoredEvidence(context).get(failure.digest)
    reason = failed_for_good(
        with_tests(step.reason, evidence.tests if evidence else ()),
        job,
        failed_at=failure.result.at,
        again=step.again,
        override_label=base.config.override_label,
    )
    learned = [] if step.again else [learn_from_change(context.queue, broken=True)]
    entries.end(entry, EntryState.EJECTED, reason, step.url, retries.make_final(context, failure), *learned)
