"""Stored evidence, as the mapping that the landing rule reads, and the flakes that it shows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from mergebot.config import Config
from mergebot.engine.context import Context
from mergebot.planning.authorisation import last_label
from mergebot.planning.facts import IssueEvent
from mergebot.planning.lifecycles import EntryState
from mergebot.planning.model import DAY, Conflict, Evidence, Quarantine, Result, Survey
from mergebot.planning.rule import standing, with_exemption
from mergebot.planning.scheduler.outlook import MADE_UP
from mergebot.store import Write
from mergebot.store.builds import of_the_base
from mergebot.store.evidence import first_flakes, histories, known_to_flake, last_flaked_at
from mergebot.store.tables import EntryRow, EvidenceRow, FlakeRow


class StoredEvidence(Mapping[str, Evidence]):
    """The evidence that stands for each digest in this repository. Only what is asked for is read, and only once."""

    def __init__(self, context: Context, quarantine: Sequence[Quarantine] = ()) -> None:
        self._context, self._quarantine = context, quarantine
        self._known: dict[str, Evidence | None] = {}
        self._expected: Survey | None = None

    def expect(self, tree: Survey | Conflict) -> Survey | Conflict:
        """This tree's digests are read along with the next one that is asked for. Returns the tree."""
        if isinstance(tree, Survey):
            self._expected = tree
        return tree

    def load(self, digests: Iterable[str]) -> None:
        """Read many at once, to spare a query for each."""
        wanted = iter({digest for digest in digests if digest not in self._known and not digest.startswith(MADE_UP)})
        while chunk := list(islice(wanted, 500)):
            self._known.update(dict.fromkeys(chunk))
            for digest, rows in histories(self._context.journal, chunk).items():
                found = standing([row.as_value() for row in rows])
                self._known[digest] = with_exemption(found, self._quarantine, self._context.clock())

    def get(self, digest: str) -> Evidence | None:  # type: ignore[override]
        """A plan asks for thousands that have none, so this does not go by way of an exception."""
        if digest not in self._known and not digest.startswith(MADE_UP):
            expected, self._expected = self._expected, None
            self.load([digest, *(expected.digests.values() if expected else ())])
        return self._known.get(digest)

    def __getitem__(self, digest: str) -> Evidence:
        if (found := self.get(digest)) is None:
            raise KeyError(digest)
        return found

    def __iter__(self) -> Iterator[str]:
        return (digest for digest, found in self._known.items() if found)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def shown_by(context: Context, new: EvidenceRow, retried: Sequence[str], *, expires: float) -> list[Write]:
    """The flakes to save with new evidence: its digest if that has both failed and passed, and the `retried` tests."""
    history = histories(context.journal, [new.digest]).get(new.digest, [])
    if new.passed:
        failures = [one for one in history if not one.passed and not one.flaked]
    else:
        failures = [new] if history and history[-1].passed and new.at < history[-1].at + expires else []
    flakes = [_flake(context, new, test, 0.0) for test in retried]
    for failure in failures:
        failure.flaked = True
        seconds = failure.seconds + (_spent_on_the_base(context, failure) if failure is failures[0] else 0.0)
        flakes.append(_flake(context, failure, None, seconds))
        flakes += [_flake(context, failure, test, seconds / len(failure.tests)) for test in failure.tests]
    if not flakes:
        return []
    seen = known_to_flake(context.journal, new.job)
    for flake in flakes:
        flake.first = flake.test not in seen
        seen.add(flake.test)
    text = ", ".join(dict.fromkeys([new.job, *(flake.test for flake in flakes[:10] if flake.test)]))
    return [*failures, *flakes, context.journal.line("flake", text, new.number)]


def _spent_on_the_base(context: Context, failure: EvidenceRow) -> float:
    """The job's share of the builds that tried it on the base since, unless another flake bears them.

    One that failed there is a flake of its own, or no flake at all.
    """
    seconds, since = 0.0, max(failure.at, last_flaked_at(context.journal, failure.job))
    for build in of_the_base(context.journal, since):
        if failure.job in build.plan and not build.job_results.get(failure.job, Result()).broke:
            times = build.cut_short(context.queue.learned, context.clock()) | build.timed
            seconds += sum(times.values()) / len(build.plan)
    return seconds


def _flake(context: Context, evidence: EvidenceRow, test: str | None, seconds: float) -> FlakeRow:
    return FlakeRow(
        repository=evidence.repository,
        job=evidence.job,
        test=test,
        digest=evidence.digest,
        number=evidence.number,
        at=context.clock(),
        seconds=seconds,
        run=evidence.run,
    )


def first_seen_with(context: Context, entries: Sequence[EntryRow]) -> dict[int, list[FlakeRow]]:
    """The jobs and tests that first flaked with each entry, by its id. One that waits is told once it is queued."""
    found: dict[int, list[FlakeRow]] = defaultdict(list)
    if not entries:
        return found
    for flake in first_flakes(context.journal, min(entry.labelled_at for entry in entries)):
        theirs = [entry for entry in entries if entry.number == flake.number and entry.labelled_at <= flake.at]
        if theirs and (last := max(theirs, key=lambda entry: entry.id)).state != EntryState.WAITING:
            found[last.id].append(flake)
    return found


def carry_over(
    context: Context, entry: EntryRow, earlier: list[EntryRow], events: list[IssueEvent], config: Config
) -> None:
    """A new label does not wipe the slate of the same head, unless a maintainer has asked for that since the last."""
    override = last_label(events, config.override_label, context.repo.login)
    fresh = override and not override.removed and all(override.event.id > one.label_event for one in earlier)
    if override and fresh and context.is_maintainer(override.event.actor):
        entry.forced_by = override.event.actor
        return
    same = [one for one in earlier if (one.queue, one.head) == (entry.queue, entry.head)]
    since = [one.first_build for one in same if (one.ended_at or 0) > context.clock() - DAY]
    entry.known_since = min(since, default=None)
