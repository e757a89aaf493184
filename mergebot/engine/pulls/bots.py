"""Entries that a bot labelled: whether the label stands, what holds them back, and following the bot's pushes."""

from collections import Counter
from collections.abc import Iterable

from sqlmodel import col, select

from mergebot.engine.base import Base
from mergebot.engine.context import Context
from mergebot.engine.landing.attempts import attempts
from mergebot.engine.pulls.stacks import links_of
from mergebot.engine.telling import reports
from mergebot.planning import status
from mergebot.planning.facts import PullRequest
from mergebot.planning.model import Conflict
from mergebot.planning.pulls import bots
from mergebot.planning.pulls.authorisation import Denied, Label, Undecided, voided
from mergebot.planning.rule import footprint
from mergebot.planning.text import code
from mergebot.store.queues import sightings_of
from mergebot.store.tables import EntryRow, EntryState, EvidenceRow, FlakeRow, LandingState


def is_a_bots(context: Context, entry: EntryRow) -> bool:
    """Once so, always so: taking a machine account off the list must not free its changes from the limits."""
    if entry.by_bot or context.lists(entry.actor):
        return True
    return bots.is_app(entry.actor) and not context.repo.can_write(entry.actor)


def authorise(context: Context, entry: EntryRow, pull: PullRequest, label: Label) -> Denied | Undecided | None:
    """None if the label covers the pull request as it is now, which may be at a newer head than the entry's."""
    bot = entry.actor
    if not context.lists(bot):
        return bots.not_listed(bot)
    if not (bots.is_app(bot) or context.repo.can_write(bot)):
        return Denied(f"The label was added by {code(bot)}, who has no write access.")
    if denied := bots.not_its_own(bot, pull) or voided(label):
        return denied
    if links_of(entry).parent:
        return Denied("It is based on another pull request's branch, so a person has to label it.")
    if pull.base != context.queue.base:
        return Denied("The base branch changed after it was labelled.")
    if entry.by_bot and entry.head == pull.head:
        return None
    if entry.head != pull.head and any(one.state != LandingState.FAILED for one in attempts(context, entry)):
        return Denied("New commits were pushed while it was landing.")
    seen_at = context.journal.all(sightings_of(entry.repository, entry.number))[-1].at
    pushes = context.repo.pushes(pull.branch)
    verdict = bots.pushed_alone(bot, pull.head, pushes, seen_at=seen_at, now=context.clock())
    entry.by_bot |= verdict is None
    return verdict


def follow(context: Context, entry: EntryRow, head: str, first_build: int) -> None:
    """Move an entry to its bot's new head. It is set aside first, so that no plan is holding the old one."""
    if entry.state != EntryState.WAITING or entry.id in context.queue.batch:
        return
    if reports.show(context, entry, status.withdrawn(f"Commit {head} has taken its place.")):
        entry.move_to(head)
        entry.first_build, entry.known_since = first_build, None
        line = context.journal.line("followed", f"{head}, pushed by {entry.actor}", entry.number)
        context.journal.save(entry, line)


class Limits:
    """What holds bots' changes back, on one base at one moment. Only git and the database are asked."""

    def __init__(self, context: Context, base: Base) -> None:
        self._context, self._base = context, base
        self._flakiness: dict[str, bots.Flakiness] | None = None

    def obstacle(self, entry: EntryRow) -> str:
        if not entry.by_bot:
            return ""
        base = self._base
        tree = base.merge(base.tip, entry.head)
        if isinstance(tree, Conflict):
            return bots.conflicts(tree.paths)
        if touch := base.gated(entry.head):
            return bots.control_plane(touch.paths)
        if not (flaky := self._flaky_jobs()):
            return ""
        needed = footprint(base.survey(), base.survey_of(tree))
        return bots.too_flaky({job: flaky[job] for job in needed.keys() & flaky}, base.config.bots.max_flake_rate)

    def outdated(self, entries: Iterable[EntryRow]) -> tuple[list[tuple[EntryRow, str]], list[EntryRow]]:
        """The queued ones that now have to wait, with why; and those to read again, as unlisted or no longer flaky."""
        context = self._context
        theirs = [entry for entry in entries if entry.by_bot]
        unlisted = [entry for entry in theirs if not context.lists(entry.actor)]
        theirs = [one for one in theirs if one.state == EntryState.QUEUED or one.reason.startswith(bots.TOO_FLAKY)]
        lost = context.mirror.fetch_commits(entry.head for entry in theirs)
        theirs = [entry for entry in theirs if entry.head not in lost]
        held = [(one, reason) for one in theirs if one.state == EntryState.QUEUED and (reason := self.obstacle(one))]
        freed = [one for one in theirs if one.state == EntryState.WAITING and not self.obstacle(one)]
        return held, unlisted or freed

    def _flaky_jobs(self) -> dict[str, bots.Flakiness]:
        if self._flakiness is None:
            journal, repository = self._context.journal, self._context.queue.repository
            since = self._context.clock() - bots.FLAKES_COUNT_FOR
            flaked = select(FlakeRow.job).filter_by(repository=repository, test=None).where(FlakeRow.at > since)
            flakes = Counter(journal.all(flaked))
            ran = select(EvidenceRow.job).filter_by(repository=repository).where(EvidenceRow.at > since)
            runs = Counter(journal.all(ran.where(col(EvidenceRow.job).in_(flaked))) if flakes else ())
            self._flakiness = {job: bots.Flakiness(count, runs[job]) for job, count in flakes.items()}
        return self._flakiness
