"""From a label to an entry: whether it is a new request, and whether it still covers the pull request."""

from sqlmodel import select

from mergebot.engine import effects
from mergebot.engine.base import Base
from mergebot.engine.building import retries
from mergebot.engine.context import Context
from mergebot.engine.pulls import bots, stacks, trouble
from mergebot.engine.pulls.entries import LAG_SECONDS, Entries, title_of
from mergebot.engine.pulls.sightings import recorded_pushes
from mergebot.engine.pulls.trunks import footing_when_labelled
from mergebot.planning import limits
from mergebot.planning.facts import IssueEvent, PullRequest
from mergebot.planning.pulls.authorisation import Denied, Label, Labelling, Sighting, Undecided, authorise, last_label
from mergebot.store.queues import hint_label, sightings_of
from mergebot.store.tables import EntryRow, EntryState

_UNCONFIRMED = "GitHub has yet to confirm that the label is on this commit."
_CONFIRMED_WITHIN = 10 * 60.0  # a label that is renamed leaves no event, so some are never confirmed


class Labellings:
    def __init__(self, context: Context, entries: Entries) -> None:
        self._context, self._journal, self._entries = context, context.journal, entries

    def entry_for(
        self, pull: PullRequest, events: list[IssueEvent], base: Base
    ) -> tuple[EntryRow, Label | None] | None:
        """Admit or end its entry, as its label now stands. Returns both, if the entry is still active."""
        entry, login = self._entries.find(pull.number), self._context.repo.login
        if entry and _is_taken_back(entry, last_label(events, entry.label, login)):
            self._entries.end(entry, EntryState.WITHDRAWN, "The label was removed.")
            entry = None
        label = last_label(events, entry.label if entry else base.config.label, login)
        if entry is None:
            entry = self._admit(pull, label, events, base)
        elif label and label.event.id == entry.label_event:
            self._authorise(entry, pull, label)
        if entry is None or not entry.active or self._has_landed_before(entry) or self._lost_label(entry, pull, label):
            return None
        return entry, label

    def obstacle(self, entry: EntryRow, pull: PullRequest, label: Label | None) -> str:
        if label and label.event.id == entry.label_event:
            vouched = entry.by_bot or not self._context.lists(entry.actor)
            if entry.label.casefold() in pull.labels and pull.head == entry.head and vouched:
                return ""
            if label.removed_by_bot:
                key = f"{entry.key}/restore/{label.last_event}"
                effects.perform(
                    self._context, effects.RestoreLabel(key=key, number=entry.number, entry=entry.id, label=entry.label)
                )
        self._entries.look_again(entry.number, entry.label, self._context.clock() + LAG_SECONDS)
        return _UNCONFIRMED

    def _admit(self, pull: PullRequest, label: Label | None, events: list[IssueEvent], base: Base) -> EntryRow | None:
        context, name = self._context, base.config.label
        if label is None or label.removed:
            return None
        earlier = self._journal.all(
            select(EntryRow).where(EntryRow.repository == context.queue.repository, EntryRow.number == pull.number)
        )
        taken_by_mistake = label.removed_by_bot and bool(earlier)
        if any(label.event.id <= one.label_event for one in earlier) or not (
            name.casefold() in pull.labels or taken_by_mistake
        ):
            return None
        footing = footing_when_labelled(context, pull, label)
        if footing.trunk != context.queue.base:
            self._journal.save(
                *hint_label(self._journal.dialect, context.queue.repository, footing.trunk, pull.number, name)
            )
            return None
        entry = EntryRow(
            queue=context.queue.id,
            repository=context.queue.repository,
            number=pull.number,
            label_event=label.event.id,
            label=name,
            actor=label.event.actor,
            head=pull.head,
            labelled_at=label.event.at,
            first_build=self._entries.next_build(),
            author=pull.author,
            title=title_of(pull),
        )
        if footing.parent:
            stacks.link(entry, parent=footing.parent.number, branch=footing.parent.branch)
        retries.carry_over(context, entry, earlier, events, base.config)
        if refusal := limits.refusal_at_the_door(files=pull.changed_files, full=self._entries.full):
            self._entries.end(entry, EntryState.EJECTED, refusal)
        elif not self._authorise(entry, pull, label):
            return None
        elif entry.active:  # stored at once, since effects name it by its id, and the rest of its review may fail
            entry.reason = "GitHub has yet to answer for this pull request."
            self._journal.save(entry)
        self._entries.rows.append(entry)
        return entry

    def _authorise(self, entry: EntryRow, pull: PullRequest, label: Label) -> bool:
        """Ends the entry if its label does not cover the pull request. False if it is too soon to tell."""
        context = self._context
        if bots.is_a_bots(context, entry):
            return self._authorise_bot(entry, pull, label)
        seen = self._journal.all(sightings_of(entry.repository, entry.number))
        ties = stacks.Ties(context, entry, pull)
        pull, label, covered = ties.as_labelled(label)
        told = [Labelling(one.actor, one.head, one.base, one.at) for one in seen if one.label == entry.label.casefold()]
        committed_at = 0 if entry.id else trouble.commit_time(context, pull.head)  # it bears only on admission
        pushes = recorded_pushes(context, pull) if committed_at > label.event.at and not told else []
        verdict = authorise(
            label,
            pull,
            [*told, *ties.vouched_for()],
            [*(Sighting(one.head, one.at, one.pushed) for one in seen), *pushes],
            by_writer=context.repo.can_write(label.event.actor),
            committed_at=committed_at,
            admitted=covered if entry.id else None,
            now=context.clock(),
        )
        if isinstance(verdict, Undecided) and not entry.id:
            self._entries.look_again(entry.number, entry.label, verdict.until)
            return False
        if verdict is not None:
            reason = verdict.reason if isinstance(verdict, Denied) else "The label was meant for another commit."
            self._entries.end(entry, EntryState.EJECTED, reason)
        return True

    def _authorise_bot(self, entry: EntryRow, pull: PullRequest, label: Label) -> bool:
        verdict = bots.authorise(self._context, entry, pull, label)
        if isinstance(verdict, Denied):
            self._entries.end(entry, EntryState.EJECTED, verdict.reason)
        elif isinstance(verdict, Undecided):
            self._entries.look_again(entry.number, entry.label, verdict.until)
        elif pull.head != entry.head:
            bots.follow(self._context, entry, pull.head, self._entries.next_build())
        return not isinstance(verdict, Undecided)

    def _has_landed_before(self, entry: EntryRow) -> bool:
        """If so, this ends it. GitHub may have left the pull request open, and a squash is no ancestor of the base."""
        same = select(EntryRow.id).filter_by(repository=entry.repository, number=entry.number, head=entry.head)
        if self._journal.all(same.filter_by(queue=entry.queue, state=EntryState.LANDED)):
            self._entries.end(entry, EntryState.WITHDRAWN, f"Commit {entry.head} has landed already.")
        return not entry.active

    def _lost_label(self, entry: EntryRow, pull: PullRequest, label: Label | None) -> bool:
        missing = entry.label.casefold() not in pull.labels and not (label and label.removed_by_bot)
        if missing and entry.reason == _UNCONFIRMED and self._context.clock() > entry.queued_at + _CONFIRMED_WITHIN:
            self._entries.end(entry, EntryState.WITHDRAWN, "Its label is gone: it may have been renamed.")
        return not entry.active


def _is_taken_back(entry: EntryRow, label: Label | None) -> bool:
    if label is None:
        return False
    return label.event.id > entry.label_event or (label.event.id == entry.label_event and label.removed)
