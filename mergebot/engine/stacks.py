"""Gathering what `planning.stacks` asks about parents and dependencies, and moving pull requests to the trunk."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property

from mergebot.config import CONFIG_PATH, ConfigError, read_config
from mergebot.engine import effects
from mergebot.engine.base import Base
from mergebot.engine.context import Context
from mergebot.github.protection import Branch
from mergebot.planning import stacks
from mergebot.planning.authorisation import Label, Labelling
from mergebot.planning.facts import PullRequest
from mergebot.planning.model import Conflict, Method
from mergebot.planning.reasons import Ejection, Reason, Wait
from mergebot.planning.rule import is_like
from mergebot.planning.stacks import (
    DEEPEST,
    LONG_LIVED,
    Footing,
    Links,
    declared,
    parent_among,
)
from mergebot.store import effects as stored_effects
from mergebot.store import entries as stored
from mergebot.store.tables import EffectState, EntryRow, HintRow, QueueRow, Topic

Find = Callable[[int], EntryRow | None]
"""A pull request's active entry in this queue."""


def outdated(active: Mapping[int, EntryRow]) -> set[tuple[int, str]]:
    """The entries whose dependencies stand otherwise than at their last review, each with how they stand now."""
    linked = {number: entry.ties for number, entry in active.items() if entry.links}
    return {(number, now) for number, one in linked.items() if (now := _standing(one.after, active.get)) != one.seen}


def dependants(active: Mapping[int, EntryRow], of: Set[int]) -> set[int]:
    return {number for number, entry in active.items() if not of.isdisjoint(entry.ties.after)}


def as_seen_now(links: Links, find: Find) -> Links:
    return links.but(seen=_standing(links.after, find))


def _standing(after: Sequence[int], find: Find) -> str:
    states = [(entry.id, str(entry.state), entry.reason) if (entry := find(one)) else one for one in after]
    return hashlib.sha256(repr(states).encode()).hexdigest()[:16] if after else ""


class Ties(stacks.Ties):
    """One entry's, as of one reading of its pull request."""

    def __init__(self, context: Context, base: Base, entry: EntryRow, pull: PullRequest, find: Find) -> None:
        self._context, self._mirror, self._base, self._entry, self._find = context, context.mirror, base, entry, find
        self.pull, self.trunk, self.repository_url = pull, context.queue.base, context.repo.facts.html_url
        self.retargeted, self.retarget_refusal = False, ""
        self._read = cache(self._read_afresh)

    def _read_afresh(self, number: int) -> PullRequest | None:
        pull = self._context.repo.pull(number)
        return pull and as_known(self._context, pull)

    @cached_property
    def footing(self) -> Footing:
        return footing_of(self._context, self.pull)

    @cached_property
    def author_may_write(self) -> bool:
        return self._context.repo.can_write(self.pull.author)

    def other(self, number: int) -> stacks.Other | None:
        pull, entry = self._read(number), self._find(number)
        return stacks.Other(pull, entry.state if entry else None, bool(entry and entry.gate)) if pull else None

    def is_fetched(self, parent: PullRequest) -> bool:
        return not self._mirror.fetch_commits([parent.head, self.pull.head])

    def was_rewritten_since_the_label(self, parent: PullRequest) -> bool:
        events = self._context.repo.issue_events(parent.number)
        return any(one.kind == "head_ref_force_pushed" and one.at > self._entry.labelled_at for one in events)

    def fork_from(self, head: str) -> str:
        """Where its own commits begin. If both have merged the trunk, they share a commit of that too."""
        shared, tip = self._mirror.merge_bases(self.pull.head, head), self._context.queue.tip
        return min(shared, key=lambda one: self._mirror.is_ancestor(one, of=tip), default="")

    def is_still_there(self, fork: str, parent: PullRequest) -> bool:
        return any(self._mirror.contains(one, fork) for one in (parent.head, self._base.tip))

    def awaited_by(self, number: int) -> Iterable[int]:
        if entry := self._find(number):
            return entry.ties.after
        pull = self._read(number)
        if pull is None or not pull.open:
            return ()
        parent = footing_of(self._context, pull).parent
        return *declared(pull.body, number, self.repository_url).numbers, *([parent.number] if parent else [])

    def originals_of(self, landed: Sequence[PullRequest]) -> stacks.Originals:
        mirror, base, head = self._mirror, self._base, self.pull.head
        lost = mirror.fetch_commits([head, *(other.head for other in landed)]) if landed else set()
        fetched = [other for other in landed if lost.isdisjoint((head, other.head))]
        forks = {fork: other.number for other in fetched for fork in mirror.merge_bases(head, other.head)}
        originals = tuple(fork for fork in forks if not mirror.is_ancestor(fork, of=base.tip))
        if not originals:
            return stacks.Originals()
        meant = mirror.merge(mirror.write_commit(mirror.commit(base.tip).tree, [base.tip, *originals]), head)
        replays = base.method_for(self._entry.method) is not Method.REBASE or mirror.rebase(head, base.tip) == meant
        harmless = not isinstance(meant, Conflict) and base.merge(base.tip, head) == meant and replays
        # This tip may predate that landing. Nothing lands on it then, and each landing asks again.
        if harmless or mirror.fetch_base(self.trunk).base != base.tip:
            return stacks.Originals(originals)
        last = max(originals, key=lambda fork: sum(mirror.is_ancestor(other, of=fork) for other in originals))
        return stacks.Originals(originals, (forks[last], last))

    def retarget(self) -> None:
        """Carry out `admission.Retarget`."""
        context, entry, pull = self._context, self._entry, self.pull
        move = effects.Retarget(key=f"{entry.key}/retarget", number=pull.number, old=pull.base, new=self.trunk)
        record = effects.perform(context, move)
        if record.state == EffectState.REFUSED:
            self.retarget_refusal = record.detail
            return
        self.retargeted = record.state == EffectState.DONE and move.read_back(context) is not None
        if not self.retargeted and context.clock() < record.sent_at + context.in_flight:
            due_at = 2 * context.clock() - record.sent_at + 1  # twice as long each time
            context.journal.save(
                HintRow(queue=entry.queue, topic=Topic.PULL_REQUEST, number=pull.number, due_at=due_at)
            )

    # What its label survives

    def as_labelled(self, label: Label) -> tuple[PullRequest, Label, tuple[str, str]]:
        """The pull request and label to judge, and the head and base that the label has covered so far."""
        entry, pull, links = self._entry, self.pull, self._entry.ties
        if parent := links.parent and self._read(links.parent):
            if links.native and links.fork and pull.head != entry.head:
                self._follow_a_rebase(parent, links)
            links, landed = entry.ties, parent.merged and parent.base == self.trunk
            pull, label = stacks.as_labelled(
                pull, label, links, head=entry.head, trunk=self.trunk, parent_landed=landed
            )
        return pull, label, (links.labelled_head or entry.head, links.branch or self.trunk)

    def vouched_for(self) -> list[Labelling]:
        """A label that has followed a rebase was checked before it, with or without its webhook."""
        entry, links = self._entry, self._entry.ties
        covered = Labelling(entry.actor, links.labelled_head, links.branch, entry.labelled_at)
        return [covered] if links.labelled_head else []

    def follow_a_push(self) -> None:
        """A writer may have rebased it along with its parent. Unless it holds all of that, the old fork stands."""
        entry, links = self._entry, self._entry.ties
        parent = self._read(links.parent) if links.parent and links.fork else None
        rebased = parent and self.is_fetched(parent) and self._mirror.contains(self.pull.head, parent.head)
        entry.ties = links.but(labelled_head="", fork=parent.head if parent and rebased else links.fork)

    def _follow_a_rebase(self, parent: PullRequest, links: Links) -> None:
        """GitHub rebases the rest of its stack when a member lands. The label follows, if the change is the same."""
        mirror, entry, head = self._mirror, self._entry, self.pull.head
        beneath = mirror.fetch_base(self.trunk).base if parent.merged else parent.head
        fork = not mirror.fetch_commits([head, entry.head, beneath]) and self.fork_from(beneath)
        if not fork or not mirror.find(links.fork):
            return
        replayed = mirror.merge(mirror.write_commit(mirror.commit(fork).tree, [links.fork]), entry.head)
        if replayed == mirror.commit(head).tree:
            line = self._context.journal.line("rebased", f"the label follows {entry.head} to {head}", entry.number)
            left_behind = (*links.left_behind, entry.check_run) if entry.check_run else links.left_behind
            entry.ties = links.but(fork=fork, labelled_head=links.labelled_head or entry.head, left_behind=left_behind)
            entry.move_to(head)
            entry.edits += 1  # an unanswered write to the old check run must not be taken for the new one
            self._context.journal.save(entry, line)


# Telling a stack's branches from long-lived ones, and moving pull requests off a branch that has landed.


_MOVES = ("base_ref_changed", "automatic_base_change_succeeded")


def footing_of(context: Context, pull: PullRequest) -> Footing:
    """Follow the bases down to the trunk. Every queue must reach the same answer, so no queue's own config is asked."""
    chain = [pull]
    while (parent := _parent(context, chain[-1])) is not None:
        numbers = [one.number for one in chain]
        if isinstance(parent, Reason):
            return Footing(pull.base, problem=parent)
        if parent.number in numbers:
            return Footing(
                pull.base,
                problem=Wait.CYCLE(cycle=[*numbers[numbers.index(parent.number) :], parent.number]).as_ejection(),
            )
        if len(chain) == DEEPEST:
            return Footing(pull.base, problem=Ejection.STACK_TOO_DEEP(limit=DEEPEST))
        chain.append(parent)
    return Footing(chain[-1].base, chain[1] if len(chain) > 1 else None)


def trunk_of(context: Context, pull: PullRequest) -> str:
    """The base of the queue that answers for a pull request. A child's label stands even if its stack is in doubt."""
    for entry in stored.of_pull_request(context.journal, pull.number):
        if entry.active and pull.base == entry.ties.branch:
            return context.journal.get(QueueRow, entry.queue).base
    return footing_of(context, pull).trunk


def footing_when_labelled(context: Context, pull: PullRequest, label: Label) -> Footing:
    """Its parent may have landed, and it may have been moved to the trunk, before the bot came to read its label."""
    footing = footing_of(context, pull)
    if footing != Footing(pull.base) or label.since.isdisjoint(_MOVES):
        return footing
    seen = stored.sightings(context.journal, pull.number)
    told = [one.base for one in seen if one.label == label.event.label]
    was = told[-1] if told else _moved_by_the_bot_from(context, pull, label)
    parent = _owner(context, was, stacked=bool(pull.stack_base)) if was and was != pull.base else None
    if isinstance(parent, PullRequest) and parent.merged and parent.base == pull.base:
        return Footing(pull.base, parent)
    return footing


def _moved_by_the_bot_from(context: Context, pull: PullRequest, label: Label) -> str | None:
    """The base that it was labelled on, without the label's webhook, if the only move since is the bot's own."""
    ours = stored_effects.of_kind(context.journal, effects.Retarget.__name__, pull.number)
    bases: set[str] = {record.intent["old"] for record in ours if record.sends}
    if len(bases) != 1:
        return None
    since = [one for one in context.repo.issue_events(pull.number) if one.id > label.event.id]
    return bases.pop() if [one.actor for one in since if one.kind in _MOVES] == [context.repo.login] else None


def as_known(context: Context, pull: PullRequest) -> PullRequest:
    """GitHub can be slow to mark a landed pull request as merged, or never do so."""
    if pull.merged or all(one.head != pull.head for one in stored.landed_among(context.journal, [pull.number])):
        return pull
    return replace(pull, open=False, merged=True)


def retarget_dependants(context: Context, entry: EntryRow, pull: PullRequest) -> bool:
    """Move the pull requests based on a landed one, as deleting its branch could close them. False if unfinished.

    Asking GitHub for them would cost every landing a request, so it is asked only if a webhook has named one.
    """
    if pull.from_fork or pull.head != entry.head or not stored.was_any_based_on(context.journal, pull.branch):
        return True
    moves = [
        effects.Retarget(key=f"{entry.key}/retarget/{one.number}", number=one.number, old=one.base, new=pull.base)
        for one in context.repo.pulls_into(pull.branch)
        if not one.stack_base  # GitHub moves those itself, and lets nobody else
    ]
    if not moves or not isinstance(_owner(context, pull.branch), PullRequest):
        return True
    records = [effects.perform(context, move) for move in moves]
    return all(map(effects.ended, records))


def _parent(context: Context, pull: PullRequest) -> PullRequest | Reason | None:
    if pull.stack_base == pull.base:
        return None
    return _owner(context, pull.base, stacked=bool(pull.stack_base))


def _owner(context: Context, name: str, *, stacked: bool = False) -> PullRequest | Reason | None:
    """The pull request whose branch this is, or None if changes are meant to land on it."""
    repo = context.repo
    if not stacked and (name == repo.facts.default_branch or any(is_like(name, one) for one in LONG_LIVED)):
        return None
    branch = repo.branch(name)
    if not stacked and _serves_as_a_base(context, name, branch):
        return None
    pulls = [as_known(context, one) for one in repo.pulls_of_branch(name)]
    if not pulls or (not stacked and _is_declared_long_lived(context, name)):
        return None
    return parent_among(
        name, branch.tip if branch else None, pulls, merged_into=not stacked and repo.has_merged_into(name)
    )


def _serves_as_a_base(context: Context, name: str, branch: Branch | None) -> bool:
    """Rules that bind every branch, such as signatures, say nothing. Required checks and reviews do."""
    if stored.has_any_landed_on(context.journal, name):
        return True
    rules = branch and context.repo.rules(name, branch)
    return bool(rules and (rules.required_checks or rules.requires_own_check or rules.requires_review))


def _is_declared_long_lived(context: Context, name: str) -> bool:
    with suppress(ConfigError):
        config = read_config(context.repo.file(context.repo.facts.default_branch, CONFIG_PATH) or b"")
        return any(is_like(name, pattern) for pattern in config.long_lived)
    return False
