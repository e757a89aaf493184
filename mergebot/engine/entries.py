"""A queue's entries in one pass. Each change of an entry's state goes through `Entries.move`, with its reason."""

from collections import defaultdict

from mergebot.engine.context import Context
from mergebot.planning import limits
from mergebot.planning.lifecycles import EntryState
from mergebot.planning.model import Change, Method
from mergebot.planning.reasons import Reason
from mergebot.store import Write, queues
from mergebot.store import entries as stored
from mergebot.store.tables import EntryRow, HintRow, Topic

_HOTFIX = 1_000_000  # in a freeze, it must be tested on top of nothing that cannot land


class Entries:
    """Those that are not yet settled."""

    def __init__(self, context: Context) -> None:
        self._context, self._journal = context, context.journal
        self.rows = stored.unsettled(self._journal)
        self._last_place = max((entry.place for entry in self.rows), default=0)
        self._by_number: dict[int, list[EntryRow]] = defaultdict(list)
        self._indexed = 0

    @property
    def active(self) -> dict[int, EntryRow]:
        return {entry.number: entry for entry in self.rows if entry.active}

    @property
    def queued(self) -> list[EntryRow]:
        """In the order in which they became ready."""
        return sorted((entry for entry in self.rows if entry.state == EntryState.QUEUED), key=lambda one: one.place)

    @property
    def just_landed(self) -> list[EntryRow]:
        """Until their landings have been priced."""
        return [entry for entry in self.rows if entry.state == EntryState.LANDED and entry.full_seconds is None]

    @property
    def full(self) -> bool:
        return len(self.rows) >= limits.ENTRIES and len(self.active) >= limits.ENTRIES

    def find(self, number: int) -> EntryRow | None:
        """The active entry of one pull request, without a look at all the others."""
        for entry in self.rows[self._indexed :]:  # `rows` only ever grows
            self._by_number[entry.number].append(entry)
        self._indexed = len(self.rows)
        return next((entry for entry in reversed(self._by_number[number]) if entry.active), None)

    def by_id(self, entry_id: int) -> EntryRow:
        if known := [entry for entry in self.rows if entry.id == entry_id]:
            return known[0]
        self.rows.append(self._journal.get(EntryRow, entry_id))
        return self.rows[-1]

    def changes(self) -> list[Change]:
        return [self.change_of(entry) for entry in self.queued]

    def change_of(self, entry: EntryRow) -> Change:
        return _change(entry, frozen=bool(self._context.queue.freeze))

    def landed_among(self, numbers: set[int]) -> dict[int, int]:
        """The `first_build` of each."""
        return {one.number: one.first_build for one in stored.landed_among(self._journal, numbers - self.active.keys())}

    def next_build(self) -> int:
        return stored.next_build(self._journal)

    def move(self, entry: EntryRow, reason: Reason | None, *along: Write) -> None:
        """No reason queues it. The writes in `along` are stored in the same transaction."""
        self._journal.save(*self.moving(entry, reason), *along)
        if reason and reason.until:
            self.look_again(entry.number, entry.label, reason.until)

    def moving(self, entry: EntryRow, reason: Reason | None) -> list[Write]:
        """Like `move`, but the caller stores the writes."""
        now, before = self._context.clock(), (entry.state, entry.reason)
        entry.become(reason, now)
        if not entry.active:
            landed = entry.state == EntryState.LANDED != before[0]
            learned = (
                [self._context.queue.learn(self._context.queue.learned.after_change(broken=False))] if landed else []
            )
            return [entry, self._journal.line(entry.state, entry.reason, entry.number), *learned]
        entry.read_at, entry.unreadable_since = now, None
        if (entry.state, entry.reason) == before:
            return [entry]
        self._last_place += 1  # a change that had to wait joins the back, so that it upsets no running build
        entry.place, entry.queued_at = self._last_place, now
        forced = f", earlier failures overridden by {entry.forced_by}" if entry.forced_by else ""
        text = entry.reason or f"{entry.head}, labelled by {entry.actor}{forced}"
        return [entry, self._journal.line(entry.state, text, entry.number)]

    def pardon(self, entry: EntryRow) -> None:
        """Forget its builds so far, which failed for the base's fault."""
        entry.first_build, entry.known_since = self.next_build(), None
        line = self._journal.line("pardoned", "the base no longer fails the job that it was waiting for", entry.number)
        self._journal.save(entry, self._context.queue, line)

    def look_again(self, number: int, label: str, at: float) -> None:
        if not queues.has_a_hint_to_come(self._journal, number, self._context.clock()):
            queue = self._context.queue.id
            self._journal.save(HintRow(queue=queue, number=number, topic=Topic.LABEL, name=label.casefold(), due_at=at))


def _change(entry: EntryRow, *, frozen: bool) -> Change:
    return Change(
        entry.number,
        entry.head,
        first_build=entry.first_build,
        queued_at=entry.queued_at,
        priority=entry.priority + (_HOTFIX if frozen and entry.hotfix_by else 0),
        author=entry.author,
        known_since=entry.known_since,
        forced=bool(entry.forced_by),
        method=Method(entry.method) if entry.method else None,
        after=entry.ties.after,
        alone=entry.ties.lands_alone,
    )
