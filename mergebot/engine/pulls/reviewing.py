"""Reading one pull request afresh, to say whether its change is ready."""

from collections.abc import Iterable
from dataclasses import replace

from mergebot.engine import effects
from mergebot.engine.base import Base
from mergebot.engine.context import RETRY_SECONDS, Context
from mergebot.engine.gate.keeper import Gate
from mergebot.engine.landing import holding
from mergebot.engine.pulls import bots, own_runs, stacks, trouble
from mergebot.engine.pulls.code_owners import owners_of_change
from mergebot.engine.pulls.entries import Entries, title_of
from mergebot.engine.pulls.head_checks import outcomes
from mergebot.engine.pulls.labelling import Labellings
from mergebot.engine.pulls.sightings import sight
from mergebot.footprint import pull_request_jobs
from mergebot.github import TooMany
from mergebot.planning import limits
from mergebot.planning.facts import PullRequest
from mergebot.planning.model import Change
from mergebot.planning.pulls import methods
from mergebot.planning.pulls.authorisation import Denied
from mergebot.planning.pulls.eligibility import obstacles, priority
from mergebot.planning.wording.links import linked_issues
from mergebot.store.tables import EntryRow, EntryState

UNFETCHABLE = "Its head cannot be fetched from GitHub."
_UNREADABLE_FOR = 10 * 60.0  # then it gives up its place


class Reviewer:
    def __init__(self, context: Context, entries: Entries, gate: Gate) -> None:
        self._context, self._entries, self._gate = context, entries, gate
        self._labellings = Labellings(context, entries)

    def review(self, number: int, base: Base, *, head_checks: bool = True) -> PullRequest | None:
        """Read one pull request afresh, and admit, hold or end its entry. Returns it if it is queued.

        Without `head_checks`, a queued one's checks are taken to be green still, and GitHub's decision on its
        reviews to stand. Landing always reads both.
        """
        context = self._context
        with context.isolated(f"#{number}"):
            try:
                return self._review(number, base, head_checks)
            except TooMany as excess:
                self._turn_away(number, excess.message)
                return None
        entry = self._entries.find(number)
        if entry and context.clock() > trouble.unreadable_since(context, entry) + _UNREADABLE_FOR:
            self._entries.set_state(entry, "GitHub keeps failing to answer for this pull request.")
        self._entries.look_again(number, base.config.label, context.clock() + RETRY_SECONDS)
        return None

    def held_at_the_gate(self, changes: Iterable[Change], base: Base) -> set[int]:
        """Asked before they are built: the base's control plane may have grown, or an approval gone, unannounced."""
        gated = sorted({change.number for change in changes if base.gated(change.head)})
        return {number for number in gated if not self.review(number, base, head_checks=False)}

    def _turn_away(self, number: int, reason: str) -> None:
        if entry := self._entries.find(number):
            self._entries.end(entry, EntryState.EJECTED, reason)
        else:  # with its events unread, there is no labelling to make an entry of
            key, text = f"{self._context.queue.repository}/{number}/too-many", f"**It cannot be queued.** {reason}"
            effects.perform(self._context, effects.Comment(key=key, number=number, text=text))

    def _review(self, number: int, base: Base, head_checks: bool) -> PullRequest | None:
        repo, entry = self._context.repo, self._entries.find(number)
        pull = repo.pull(number)
        if pull is None or not pull.open:
            if entry and pull:
                self._entries.end(
                    entry, EntryState.WITHDRAWN, "It was merged by someone else." if pull.merged else "It was closed."
                )
            elif entry:  # a fresh pull request can be missing for a moment
                self._entries.set_state(entry, "GitHub cannot find this pull request.")
            return None
        sight(self._context, pull)
        events = repo.issue_events(number)
        if (standing := self._labellings.entry_for(pull, events, base)) is None:
            return None
        entry, label = standing
        entry.priority = max(priority(pull.labels, base.config.priority_labels), entry.ordered_priority)
        entry.hotfix_by = holding.hotfix_by(self._context, pull, events, base.config)
        entry.title = title_of(pull)
        asked = methods.asked_for(pull.labels - {entry.label.casefold()}, base.config.method_labels.by_method)
        entry.method = next(iter(asked)).value if len(asked) == 1 else ""
        closes = base.config.close_issues and self._context.queue.base == repo.facts.default_branch
        entry.closes = linked_issues(pull.body, repo.facts) if closes else []
        obstacle = (
            self._labellings.obstacle(entry, pull, label)
            or methods.disagreement(asked)
            or limits.too_long_to_replay(pull.commits, base.method_for(entry.method))
            or trouble.caused_by(self._context, entry, base)
            or stacks.Ties(self._context, entry, pull).obstacle(base, self._entries.find)
            or self._obstacle(entry, pull, base, head_checks or entry.state != EntryState.QUEUED)
        )
        if isinstance(obstacle, Denied):
            self._entries.end(entry, EntryState.EJECTED, obstacle.reason)
        else:
            self._entries.set_state(entry, obstacle)
        if entry.state != EntryState.QUEUED:
            return None
        own_runs.gather(self._context, pull, events, base)
        return pull

    def _obstacle(self, entry: EntryRow, pull: PullRequest, base: Base, head_checks: bool) -> str:
        repo = self._context.repo
        if self._context.mirror.fetch_commits([pull.head]):
            return UNFETCHABLE
        if blocked := base.obstacle(pull.head, entry.method) or bots.Limits(self._context, base).obstacle(entry):
            return blocked
        jobs = pull_request_jobs(base.config, base.rules.required_checks) if head_checks else []
        checks = outcomes(self._context, pull, jobs)
        rules, reviews = base.rules, repo.reviews(pull.number, base.rules, confirm=head_checks)
        if pull.base != self._context.queue.base:  # GitHub decides once it has moved to the trunk, before it lands
            rules = replace(rules, last_push_approval=False)
        elif rules.code_owners and reviews.decision is None:
            reviews = replace(reviews, owners=owners_of_change(self._context.mirror, base.tip, pull.head))
        lacks = " ".join(obstacles(pull, rules, reviews, checks))
        return f"{lacks} {self._gate.obstacle(entry, pull, base)}".strip()
