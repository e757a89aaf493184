"""Whose check run is written now. The front of a queue never waits. The backs of an installation's share a pace."""

from collections.abc import Iterator, Mapping, Sequence

from mergebot.engine.context import Context
from mergebot.planning import pacing
from mergebot.planning.lifecycles import EntryState
from mergebot.planning.scheduler import Place, Standing
from mergebot.store import queues
from mergebot.store.tables import EntryRow, RepositoryRow

_PACE = "reports paid for by {}"


class Pace:
    """An installation's account of the reports that could wait."""

    def __init__(self, context: Context) -> None:
        self._context, self._journal = context, context.journal
        self._name = _PACE.format(self._journal.get(RepositoryRow, context.queue.repository).installation)
        self._paid_at = queues.paid_at(self._journal, self._name)

    def allows(self, *, urgent: bool) -> bool:
        """What is urgent may run further into debt, and use the last of the hour's requests."""
        affordable = urgent or self._context.repo.quota_left() >= pacing.RESERVE
        return affordable and pacing.reports_allowed(self._paid_at, self._context.clock(), urgent=urgent) > 0

    def spend(self, count: int) -> None:
        if count:
            self._paid_at = pacing.after_reports(self._paid_at, count, self._context.clock())
            queues.set_paid_at(self._journal, self._name, self._paid_at)


def in_turn(context: Context, entries: Sequence[EntryRow], places: Mapping[int, Place]) -> Iterator[EntryRow]:
    """The unsettled entries to report on. Each must be reported on before the next is taken."""
    unsettled = [entry for entry in entries if not entry.settled]
    if len(unsettled) <= pacing.FRONT:
        yield from unsettled
        return
    front = _front(unsettled, places)
    yield from (entry for entry in unsettled if entry.number in front)
    yield from _paced(context, sorted((one for one in unsettled if one.number not in front), key=_rank))


def _front(entries: Sequence[EntryRow], places: Mapping[int, Place]) -> set[int]:
    """The pull requests that have landed or are being tested, and the first few that wait.

    All of one's entries go together, or the check run of an earlier one could come last, and hide the present one's.
    """
    near = [number for number, place in places.items() if place.standing is not Standing.FAR_BACK]
    waiting = [entry.number for entry in entries if entry.state == EntryState.WAITING]
    landed = [entry.number for entry in entries if entry.state == EntryState.LANDED]
    return {*landed, *near[: pacing.FRONT], *waiting[: pacing.FRONT]}


def _is_urgent(entry: EntryRow) -> bool:
    """It has ended, and its check run has yet to say so."""
    return not entry.active and bool(entry.check_run)


def _rank(entry: EntryRow) -> tuple[bool, bool, bool]:
    """Whoever withdrew a change knows of it, so the ejected come first."""
    return entry.active, not _is_urgent(entry), _is_urgent(entry) and entry.state == EntryState.WITHDRAWN


def _paced(context: Context, back: Sequence[EntryRow]) -> Iterator[EntryRow]:
    pace = Pace(context)
    for entry in back:
        if not pace.allows(urgent=_is_urgent(entry)):
            context.wake(context.clock() + pacing.REST)
            return
        before = entry.edits
        yield entry
        pace.spend((entry.edits - before) * (2 if entry.state == EntryState.EJECTED else 1))  # with its comment
