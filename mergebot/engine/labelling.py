"""From a label to an entry: whether it is a new request, and whether it still covers the pull request.

`planning.authorisation` decides both.
"""

from dataclasses import replace

from mergebot.engine import evidence, reports, stacks
from mergebot.engine.base import Base
from mergebot.engine.context import Context
from mergebot.engine.entries import Entries
from mergebot.engine.pull_facts import commit_time, recorded_pushes, title_of
from mergebot.planning import authorisation, limits, status
from mergebot.planning.authorisation import Label, Labelling, Sighting, is_app, last_label
from mergebot.planning.facts import IssueEvent, PullRequest, Push
from mergebot.planning.lifecycles import EntryState, LandingState
from mergebot.planning.reasons import Ejection, Reason, Wait, Withdrawal
from mergebot.planning.text import abbreviated
from mergebot.store import entries as stored
from mergebot.store import queues
from mergebot.store.landings import attempts
from mergebot.store.tables import EntryRow


class Labellings:
    def __init__(self, context: Context, entries: Entries) -> None:
        self._context, self._journal, self._entries = context, context.journal, entries

    def entry_for(
        self, pull: PullRequest, events: list[IssueEvent], base: Base
    ) -> tuple[EntryRow | None, Label | None]:
        """Admit or end its entry, as its label now stands. Returns the entry if it is active, and the label."""
        entry, login = self._entries.find(pull.number), self._context.repo.login
        if entry and authorisation.is_taken_back(last_label(events, entry.label, login), entry.label_event):
            self._entries.move(entry, Withdrawal.UNLABELLED())
            entry = None
        names, admitted = base.config.labels, entry
        added = [(label, name) for name in names if (label := last_label(events, name, login))]
        for label, name in sorted(added, key=lambda one: one[0].event.id):  # so the later label replaces the earlier
            if entry and entry.label_event >= label.event.id:
                continue
            earlier = stored.of_pull_request(self._journal, pull.number)
            if authorisation.is_a_new_request(label, pull, [one.label_event for one in earlier]):
                if entry and entry.active:
                    self._entries.move(entry, Withdrawal.OTHER_LABEL(label=name))
                entry = self._admit(pull, label, name, events, base)
        label = last_label(events, entry.label, login) if entry else None
        if label and entry and entry is admitted and label.event.id == entry.label_event:
            self._authorise(entry, pull, label, base)
        return entry if entry and entry.active else None, label

    def _admit(
        self, pull: PullRequest, label: Label, name: str, events: list[IssueEvent], base: Base
    ) -> EntryRow | None:
        context, earlier = self._context, stored.of_pull_request(self._journal, pull.number)
        footing = stacks.footing_when_labelled(context, pull, label)
        if footing.trunk != context.queue.base:
            queues.hand_label_to(self._journal, footing.trunk, pull.number, name)
            return None
        entry = EntryRow(
            queue=context.queue.id,
            repository=context.queue.repository,
            number=pull.number,
            label_event=label.event.id,
            label=name,
            follows=name != base.config.label,
            actor=label.event.actor,
            head=pull.head,
            labelled_at=label.event.at,
            first_build=self._entries.next_build(),
            author=pull.author,
            title=title_of(pull),
        )
        if footing.parent:
            entry.ties = entry.ties.but(parent=footing.parent.number, branch=footing.parent.branch)
        evidence.carry_over(context, entry, earlier, events, base.config)
        if refusal := limits.refusal_at_the_door(files=pull.changed_files, full=self._entries.full):
            self._entries.move(entry, refusal)
        elif not self._authorise(entry, pull, label, base):
            return None
        elif entry.active:  # stored at once, since effects name it by its id, and the rest of its review may fail
            entry.become(Wait.UNREAD(), context.clock())
            self._journal.save(entry)
        self._entries.rows.append(entry)
        return entry

    def _authorise(self, entry: EntryRow, pull: PullRequest, label: Label, base: Base) -> bool:
        """Ends the entry if its label does not cover the pull request. False if it is too soon to tell."""
        context = self._context
        # Once a bot's, always a bot's: taking a machine account off the list must not free its changes from the limits.
        by_bot = entry.by_bot or context.lists(entry.actor)
        by_bot = by_bot or (is_app(entry.actor) and not context.repo.can_write(entry.actor))
        reason = authorise_bot(context, entry, pull, label) if by_bot else self._of_a_person(entry, pull, label, base)
        if reason and reason.until:
            self._entries.look_again(entry.number, entry.label, reason.until)
            return False
        if reason:
            self._entries.move(entry, reason)
        elif by_bot:
            self._follow(entry, pull, [], base)
        return True

    def _of_a_person(self, entry: EntryRow, pull: PullRequest, label: Label, base: Base) -> Reason | None:
        context, seen = self._context, stored.sightings(self._journal, entry.number)
        ties = stacks.Ties(context, base, entry, pull, self._entries.find)
        as_labelled, label, covered = ties.as_labelled(label)
        told = [Labelling(one.actor, one.head, one.base, one.at) for one in seen if one.label == entry.label.casefold()]
        if entry.follows and (start := (entry.head, covered[1]) if entry.id else self._start(as_labelled, label, told)):
            return self._through_pushes(entry, replace(pull, base=as_labelled.base), label, start, base)
        committed_at = 0 if entry.id else commit_time(context, pull.head)  # it bears only on admission
        pushes = recorded_pushes(context, pull) if committed_at > label.event.at and not told else []
        return authorisation.authorise(
            label,
            as_labelled,
            [*told, *ties.vouched_for()],
            [*(Sighting(one.head, one.at, one.pushed) for one in seen), *pushes],
            by_writer=context.repo.can_write(label.event.actor),
            committed_at=committed_at,
            admitted=covered if entry.id else None,
            now=context.clock(),
        )

    def _start(self, pull: PullRequest, label: Label, told: list[Labelling]) -> tuple[str, str] | None:
        """The head and base that were labelled, if the webhook or a later push tells. Else it is judged as it is."""
        if told := authorisation.of_this(label, told):
            return told[-1].head, told[-1].base
        pushes = [] if pull.from_fork else self._context.repo.pushes(pull.branch)
        head = authorisation.head_when_labelled(label, pushes)
        return (head, pull.base) if head else None

    def _through_pushes(
        self, entry: EntryRow, pull: PullRequest, label: Label, covered: tuple[str, str], base: Base
    ) -> Reason | None:
        """Webhooks say who pushed. Where they leave a gap, GitHub's record does, but a fork's cannot be read."""
        context, seen = self._context, stored.sightings(self._journal, entry.number)
        told = [Push(one.actor, one.head, former_head=one.former_head, at=one.at) for one in seen if one.former_head]
        pushes = authorisation.pushes_over(covered[0], label, told)
        if pull.head == covered[0] and all(push.head != pull.head for push in pushes):
            pushes = []  # it was not pushed back here, so the pull request has yet to show them
        if not pull.from_fork and pull.head not in (covered[0], *(push.head for push in pushes)):
            pushes = authorisation.pushes_over(covered[0], label, [*told, *context.repo.pushes(pull.branch)])
        seen_at = min((one.at for one in seen if one.head == pull.head), default=context.clock())
        reason = authorisation.authorise_through_pushes(
            label, pull, covered, pushes, is_writer=context.is_writer, seen_at=seen_at, now=context.clock()
        )
        if reason or (reason := _too_late(context, entry, pull)):
            return reason
        self._follow(entry, pull, sorted({push.actor for push in pushes}), base)
        return None

    def _follow(self, entry: EntryRow, pull: PullRequest, writers: list[str], base: Base) -> None:
        """Move an entry to its new head. It is set aside first, so that no plan is holding the old one."""
        context, head, all_writers = self._context, pull.head, list(dict.fromkeys([*entry.pushed_by, *writers]))
        if head == entry.head:
            entry.pushed_by = all_writers
            return
        set_aside = entry.state == EntryState.WAITING and entry.id not in context.queue.batch
        if set_aside and reports.show(
            context, entry, status.withdrawn(f"Commit {abbreviated(head)} has taken its place.")
        ):
            stacks.Ties(context, base, entry, pull, self._entries.find).follow_a_push()
            entry.move_to(head)
            entry.first_build, entry.known_since, entry.pushed_by = self._entries.next_build(), None, all_writers
            text = f"{head}, pushed by {', '.join(writers) or entry.actor}"
            self._journal.save(entry, self._journal.line("followed", text, entry.number))


def _too_late(context: Context, entry: EntryRow, pull: PullRequest) -> Reason | None:
    """The old head may be on its way to the base."""
    landings = attempts(context.journal, entry) if entry.head != pull.head else []
    return Ejection.PUSHED_WHILE_LANDING() if any(one.state != LandingState.FAILED for one in landings) else None


def authorise_bot(context: Context, entry: EntryRow, pull: PullRequest, label: Label) -> Reason | None:
    """None if the label covers the pull request as it is now, which may be at a newer head than the entry's."""
    bot, listed = entry.actor, context.lists(entry.actor)
    may_write = listed and (is_app(bot) or context.repo.can_write(bot))
    reason = authorisation.authorise_bot(
        label, pull, base=context.queue.base, listed=listed, may_write=may_write, stacked=bool(entry.ties.parent)
    )
    if reason or (entry.by_bot and entry.head == pull.head):
        return reason
    if reason := _too_late(context, entry, pull):
        return reason
    seen_at, pushes = stored.sightings(context.journal, entry.number)[-1].at, context.repo.pushes(pull.branch)
    reason = authorisation.pushed_alone(bot, pull.head, pushes, seen_at=seen_at, now=context.clock())
    entry.by_bot |= reason is None
    return reason
