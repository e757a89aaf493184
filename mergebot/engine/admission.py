"""Reading pull requests afresh, asking `planning.admission` about each, and doing what it says."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

from pydantic import ValidationError

from mergebot.config import Config
from mergebot.engine import effects, own_runs, rewrites, rivals, stacks
from mergebot.engine.backlog import near_the_front
from mergebot.engine.base import Base
from mergebot.engine.context import RETRY_SECONDS, Context
from mergebot.engine.entries import Entries
from mergebot.engine.gate.keeper import Gate, GateFacts
from mergebot.engine.labelling import Labellings
from mergebot.engine.pull_facts import HeadFacts, PullFacts, sight, title_of
from mergebot.github import OutOfQueries, TooMany
from mergebot.planning import admission, gate, pacing
from mergebot.planning.authorisation import last_label
from mergebot.planning.certificate import Certificate
from mergebot.planning.commit_messages import linked_issues
from mergebot.planning.facts import IssueEvent, PullRequest
from mergebot.planning.lifecycles import EntryState, LandingState
from mergebot.planning.model import Change, Method
from mergebot.planning.reasons import Ejection, Landing, Reason, Wait, Withdrawal
from mergebot.store import landings
from mergebot.store.tables import EntryRow, LandingRow

_UNREADABLE_FOR = 10 * 60.0
"""Time for which GitHub may fail to answer for a queued pull request. It then gives up its place, and waits."""
_CERTIFIED_WITHIN = 200  # commits after a merge, since only the last of a batch has the certificate
_PASSING_FAILURES = 3  # failed passes in a row. Most are GitHub's, and not worth trying each change of a long queue


class Reviewer:
    def __init__(self, context: Context, entries: Entries, gate: Gate) -> None:
        self._context, self._entries, self._gate = context, entries, gate
        self._labellings = Labellings(context, entries)
        self._followed: set[tuple[int, str]] = set()

    def review(self, number: int, base: Base, *, thorough: bool = True, routine: bool = False) -> PullRequest | None:
        """Read one pull request afresh, and admit, hold or end its entry. Returns it if it is queued.

        Unless it is `thorough`, a queued one's checks are taken to be green still, and GitHub's decision on its
        reviews to stand. Landing always reads both. A `routine` read is one that no news has prompted.
        """
        with self._context.isolated(f"#{number}"):
            try:
                return self._review(number, base, thorough, routine)
            except OutOfQueries as limit:  # it keeps its place, and those that need no query go on
                self._entries.look_again(number, base.config.label, limit.until)
                return None
            except TooMany as excess:
                self._turn_away(number, Ejection.TOO_MANY(excess=excess.message))
                return None
        if entry := self._entries.find(number):
            self._note_as_unreadable(entry)
        self._entries.look_again(number, base.config.label, self._context.clock() + RETRY_SECONDS)
        return None

    def _review(self, number: int, base: Base, thorough: bool, routine: bool) -> PullRequest | None:
        context, pull = self._context, self._context.repo.pull(number)
        if pull is None or not pull.open:
            gone = Withdrawal.MERGED_BY_HAND if pull and pull.merged else Withdrawal.CLOSED
            if entry := self._entries.find(number):  # a fresh pull request can be missing for a moment
                if pull and pull.merged and (landing := _unrecorded_landing(context, entry, pull)):
                    entry.closes = []  # that was seen to at the time
                    self._entries.move(entry, Landing.PROVEN(commit=pull.merge_commit or pull.head), landing)
                else:
                    self._entries.move(entry, gone() if pull else Wait.NOT_FOUND())
            return None
        sight(context, pull)
        events = context.repo.issue_events(number)
        entry, label = self._labellings.entry_for(pull, events, base)
        if entry is None:
            return None
        self._take_note(entry, pull, events, base)
        ties = stacks.Ties(context, base, entry, pull, self._entries.find)
        at_the_gate = GateFacts(context, base, entry, pull, self._gate.verifications)
        thorough |= entry.state != EntryState.QUEUED
        facts = PullFacts(context, base, entry, pull, label, ties, at_the_gate, thorough=thorough, routine=routine)
        reason = self._explained(entry, self._decide(entry, facts, ties, at_the_gate), base)
        self._entries.move(entry, own_runs.gather(context, entry, pull, events, base, reason) if thorough else reason)
        return pull if entry.state == EntryState.QUEUED else None

    def _take_note(self, entry: EntryRow, pull: PullRequest, events: list[IssueEvent], base: Base) -> None:
        """Of what its title, its description and its other labels ask for."""
        config, repository = base.config, self._context.repo.facts
        entry.title = title_of(pull)
        entry.priority = max(admission.priority(pull.labels, config.priority_labels), entry.ordered_priority)
        entry.hotfix_label = config.hotfix_label if config.hotfix_label.casefold() in pull.labels else ""
        entry.hotfix_by = _hotfix_by(self._context, pull, events, config)
        asked = admission.method_labels(pull.labels - {entry.label.casefold()}, config.method_labels.by_method)
        entry.method = next(iter(asked)).value if len(asked) == 1 else ""
        closes = config.close_issues and self._context.queue.base == repository.default_branch
        entry.closes = linked_issues(pull.body, repository) if closes else []

    def _decide(self, entry: EntryRow, facts: PullFacts, ties: stacks.Ties, at_the_gate: GateFacts) -> Reason | None:
        """Each intent is carried out once. That may change the facts, so the decision is then taken again."""
        done: set[admission.Intent] = set()
        while True:
            decision = admission.decide(entry.as_value(), facts)
            entry.ties = stacks.as_seen_now(decision.entry.links, self._entries.find)
            at_the_gate.keep(decision.entry.clearance)
            if not (intents := [intent for intent in decision.intents if intent not in done]):
                return decision.reason
            done.update(intents)
            for intent in intents:
                match intent:
                    case admission.RestoreLabel(removal):
                        key, its = f"{entry.key}/restore/{removal}", {"entry": entry.id, "label": entry.label}
                        effects.perform(self._context, effects.RestoreLabel(key=key, number=entry.number, **its))
                    case admission.Retarget():
                        ties.retarget()
                    case gate.Verify(subject):
                        at_the_gate.verify(subject)
                    case gate.StopVerifying(subject, why):
                        at_the_gate.stop(subject, why)
                    case gate.Explain():
                        if not at_the_gate.explain(intent):
                            self._entries.look_again(entry.number, entry.label, self._context.clock() + RETRY_SECONDS)

    def _explained(self, entry: EntryRow, reason: Reason | None, base: Base) -> Reason | None:
        if reason is None or reason.cause is not Wait.NEEDS_A_REBASE:
            return reason
        return rivals.of_a_conflict(self._context, base, self._entries.change_of(entry), reason)

    def _turn_away(self, number: int, reason: Reason) -> None:
        if entry := self._entries.find(number):
            self._entries.move(entry, reason)
        else:  # with its events unread, there is no labelling to make an entry of
            key, text = f"{self._context.queue.repository}/{number}/too-many", f"**It cannot be queued.** {reason}"
            effects.perform(self._context, effects.Comment(key=key, number=number, text=text))

    def _note_as_unreadable(self, entry: EntryRow) -> None:
        """The time counts from the first failure. In a long queue, its last good read may be an hour before that."""
        journal, now = self._context.journal, self._context.clock()
        if entry.unreadable_since is None:
            entry.unreadable_since = now
            journal.save(entry, journal.line("unreadable", "GitHub failed to answer for it", entry.number))
        elif now > entry.unreadable_since + _UNREADABLE_FOR:
            self._entries.move(entry, Wait.UNREADABLE())

    # What can change for a queued pull request with no news of it

    def held_at_the_gate(self, changes: Iterable[Change], base: Base) -> set[int]:
        """Asked before they are built: the base's control plane may have grown, or an approval gone, unannounced."""
        gated = sorted({change.number for change in changes if base.gated(change.head)})
        return {number for number in gated if not self.review(number, base, thorough=False)}

    def recheck(self, base: Base) -> None:
        """Asked before each plan."""
        self._set_aside_what_git_fails_on(base)
        self._set_aside_the_blocked(base)
        self._hold_bots_to_their_limits(base)
        rewrites.eject_holders(self._context, self._entries)
        self.follow_dependencies(base)

    def follow_dependencies(self, base: Base) -> bool:
        """Review those whose dependencies have joined, left or landed. Returns whether there were any."""
        before = len(self._followed)
        while due := sorted(stacks.outdated(self._entries.active) - self._followed):
            if len(self._followed) >= pacing.READS_A_PASS:
                self._context.wake(self._context.clock() + admission.LAG_SECONDS)
                break
            self._followed.add(due[0])
            self.review(due[0][0], base)
        return len(self._followed) > before

    def _set_aside_what_git_fails_on(self, base: Base) -> None:
        context, queued = self._context, self._entries.queued
        for entry in queued if context.queue.failures > _PASSING_FAILURES else near_the_front(context, queued):
            if reason := admission.of_git(HeadFacts.of(context, base, entry)):
                self._entries.move(entry, reason)

    def _set_aside_the_blocked(self, base: Base) -> None:
        """Where the base blocks a long queue, only its front is read afresh."""
        queued, blocked = self._entries.queued, 0
        lost = self._context.mirror.fetch_commits(entry.head for entry in queued)
        for entry in queued:
            facts = HeadFacts.of(self._context, base, entry, fetched=entry.head not in lost)
            if reason := admission.of_its_base(Method(entry.method) if entry.method else None, facts):
                blocked += 1
                if blocked <= pacing.READS_A_PASS or not facts.fetched:
                    self.review(entry.number, base)
                else:
                    self._entries.move(entry, reason)

    def _hold_bots_to_their_limits(self, base: Base) -> None:
        """The base, its config and the flake rates all change with no news of the pull request."""
        context = self._context
        theirs = [entry for entry in near_the_front(context, self._entries.rows) if entry.by_bot]
        watched = [one for one in theirs if one.state == EntryState.QUEUED or one.why is Wait.BOT_TOO_FLAKY]
        lost, freed = context.mirror.fetch_commits(entry.head for entry in watched), []
        for entry in [entry for entry in watched if entry.head not in lost]:
            reason = admission.of_a_moving_head(entry.as_value(), HeadFacts.of(context, base, entry))
            if entry.state == EntryState.QUEUED and reason:
                self._entries.move(entry, self._explained(entry, reason, base))
            elif entry.state == EntryState.WAITING and not reason:
                freed.append(entry)
        changed = [entry for entry in theirs if not context.lists(entry.actor)] or freed
        for entry in changed[: pacing.READS_A_PUSH]:
            self.review(entry.number, base)
        if len(changed) > pacing.READS_A_PUSH:
            context.wake(context.clock() + pacing.REST)


def _unrecorded_landing(context: Context, entry: EntryRow, pull: PullRequest) -> LandingRow | None:
    """A database from a backup lacks the landings since, but their certificates are in git."""
    if any(one.state == LandingState.OPEN for one in landings.attempts(context.journal, entry)):
        return None  # that landing's own outcome will tell
    mirror, merged = context.mirror, pull.merge_commit or pull.head
    tips = mirror.fetch_base(context.queue.base)
    if not (tips.notes and mirror.find(merged)):
        return None
    since = mirror.run("rev-list", "--reverse", "--first-parent", tips.base, "--not", f"{merged}^@").split()
    for note in filter(None, map(partial(mirror.read_note, tips.notes), since[:_CERTIFIED_WITHIN])):
        with suppress(ValidationError):
            found = Certificate.model_validate_json(note)
            heads = [(found.pull_request, found.head), *((one.pull_request, one.head) for one in found.members)]
            if (entry.number, entry.head) in heads:
                key, stored, state = f"{entry.key}/land/found", found.model_dump(mode="json"), LandingState.PUBLISHED
                return LandingRow(
                    key=key,
                    queue=entry.queue,
                    entry=entry.id,
                    by_push=False,
                    state=state,
                    certificate=stored,
                    at=found.at,
                )
    return None


def _hotfix_by(context: Context, pull: PullRequest, events: Sequence[IssueEvent], config: Config) -> str:
    """The writer who added the hotfix label, if one did. Those who only triage can label too."""
    if not config.freeze or config.hotfix_label.casefold() not in pull.labels:
        return ""
    label = last_label(events, config.hotfix_label, context.repo.login)
    return label.event.actor if label and not label.removed and context.is_writer(label.event.actor) else ""
