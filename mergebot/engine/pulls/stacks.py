"""What an entry waits for in its parent and its dependencies, and what its label survives meanwhile."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence, Set

from mergebot.engine import effects
from mergebot.engine.base import Base
from mergebot.engine.context import Context
from mergebot.engine.pulls.trunks import as_known, footing_of
from mergebot.planning.facts import PullRequest
from mergebot.planning.model import Conflict, Method
from mergebot.planning.pulls import stacks
from mergebot.planning.pulls.authorisation import Denied, Label, Labelling
from mergebot.planning.pulls.dependencies import cycle_through, declared, explain_cycle
from mergebot.planning.pulls.stacks import Links
from mergebot.planning.text import code
from mergebot.store.tables import EffectState, EntryRow, EntryState, HintRow, Topic

Find = Callable[[int], EntryRow | None]
"""A pull request's active entry in this queue."""

_UNLINKED = Links()


def links_of(entry: EntryRow) -> Links:
    return Links.model_validate(entry.links) if entry.links else _UNLINKED


def link(entry: EntryRow, **changes: object) -> None:
    """For the caller to store."""
    entry.links = links_of(entry).model_copy(update=changes).model_dump(mode="json", exclude_defaults=True)


def outdated(active: Mapping[int, EntryRow]) -> set[tuple[int, str]]:
    """The entries whose dependencies stand otherwise than at their last review, each with how they stand now."""
    linked = {number: links_of(entry) for number, entry in active.items() if entry.links}
    return {(number, now) for number, one in linked.items() if (now := _standing(one.after, active.get)) != one.seen}


def dependants(active: Mapping[int, EntryRow], of: Set[int]) -> set[int]:
    return {number for number, entry in active.items() if not of.isdisjoint(links_of(entry).after)}


def may_land(batch: Sequence[EntryRow], pulls: Sequence[PullRequest], base: str) -> bool:
    """The last word on order. GitHub merges into a pull request's own base, and a native stack with all below it."""
    numbers = [entry.number for entry in batch]
    return all(pull.base == base for pull in pulls) and all(
        set(links.after) <= set(numbers[:place]) and not (links.lands_alone and len(batch) > 1)
        for place, links in enumerate(map(links_of, batch))
    )


def _standing(after: Sequence[int], find: Find) -> str:
    states = [(entry.id, str(entry.state), entry.reason) if (entry := find(one)) else one for one in after]
    return hashlib.sha256(repr(states).encode()).hexdigest()[:16] if after else ""


class Ties:
    """One entry's ties, as of one reading of its pull request. It changes the entry, for the caller to store."""

    def __init__(self, context: Context, entry: EntryRow, pull: PullRequest) -> None:
        self._context, self._mirror, self._entry, self._pull = context, context.mirror, entry, pull
        self._trunk = context.queue.base

    def as_labelled(self, label: Label) -> tuple[PullRequest, Label, tuple[str, str]]:
        """The pull request and label to judge, and the head and base that the label has covered so far."""
        entry, pull, links = self._entry, self._pull, links_of(self._entry)
        if parent := links.parent and self._read(links.parent):
            if links.native and links.fork and pull.head != entry.head:
                self._follow_a_rebase(parent, links)
            links, landed = links_of(entry), parent.merged and parent.base == self._trunk
            pull, label = stacks.as_labelled(
                pull, label, links, head=entry.head, trunk=self._trunk, parent_landed=landed
            )
        return pull, label, (links.labelled_head or entry.head, links.branch or self._trunk)

    def vouched_for(self) -> list[Labelling]:
        """A label that has followed a rebase was checked before it, with or without its webhook."""
        entry, links = self._entry, links_of(self._entry)
        covered = Labelling(entry.actor, links.labelled_head, links.branch, entry.labelled_at)
        return [covered] if links.labelled_head else []

    def obstacle(self, base: Base, find: Find) -> str | Denied:
        """Why it has to wait, or to leave."""
        link(self._entry, native=bool(self._pull.stack_base))
        verdict = self._footing_obstacle(base) or self._dependency_obstacle(base, find)
        link(self._entry, seen=_standing(links_of(self._entry).after, find))
        return verdict

    def _read(self, number: int) -> PullRequest | None:
        pull = self._context.repo.pull(number)
        return pull and as_known(self._context, pull)

    def _stop(self, reason: str) -> str | Denied:
        """GitHub may be about to rebase a stack of its own, so its members only wait."""
        return reason if self._pull.stack_base else Denied(reason)

    def _footing_obstacle(self, base: Base) -> str | Denied:
        links = links_of(self._entry)
        if links.parent is None:
            footing = footing_of(self._context, self._pull)
            problem = stacks.became_a_stack(self._trunk) if footing.parent else footing.problem
            return Denied(problem) if problem else ""
        parent = self._read(links.parent)
        if parent is None or self._mirror.fetch_commits([parent.head, self._pull.head]):
            return f"Its commits, or those of #{links.parent}, cannot be fetched from GitHub."
        if not parent.open and not (parent.merged and parent.base == self._trunk):
            return Denied(stacks.orphaned(parent, self._trunk))
        if not links.fork:
            if self._rewritten_since_the_label(parent):
                return Denied(f"#{parent.number}, on which it is based, was rewritten after it was labelled.")
            link(self._entry, fork=self._fork(parent.head) or parent.head)
        fork = links_of(self._entry).fork
        if not (fork and any(self._mirror.contains(one, fork) for one in (parent.head, base.tip))):
            return self._stop(stacks.rewritten(parent, fork))
        return self._retarget(parent) if parent.merged and self._pull.base != self._trunk else ""

    def _fork(self, beneath: str) -> str:
        """Where its own commits begin. If both have merged the trunk, they share a commit of that too."""
        shared, tip = self._mirror.merge_bases(self._pull.head, beneath), self._context.queue.tip
        return min(shared, key=lambda one: self._mirror.is_ancestor(one, of=tip), default="")

    def _rewritten_since_the_label(self, parent: PullRequest) -> bool:
        events = self._context.repo.issue_events(parent.number)
        return any(one.kind == "head_ref_force_pushed" and one.at > self._entry.labelled_at for one in events)

    def _retarget(self, parent: PullRequest) -> str | Denied:
        entry, pull, landed = self._entry, self._pull, f"#{parent.number} has landed"
        if pull.stack_base:
            return f"{landed}, and GitHub has yet to move it to {code(self._trunk)}. Unstack it if that never happens."
        move = effects.Retarget(key=f"{entry.key}/retarget", number=pull.number, old=pull.base, new=self._trunk)
        record = effects.perform(self._context, move)
        if record.state == EffectState.REFUSED:
            return Denied(f"{landed}, but GitHub refused to move it to {code(self._trunk)}: {code(record.detail)}.")
        moved = record.state == EffectState.DONE and move.read_back(self._context) is not None
        if not moved and self._context.clock() < record.sent_at + self._context.in_flight:
            due_at = 2 * self._context.clock() - record.sent_at + 1  # twice as long each time
            self._context.journal.save(
                HintRow(queue=entry.queue, topic=Topic.PULL_REQUEST, number=pull.number, due_at=due_at)
            )
        return "" if moved else f"{landed}, and its base has yet to become {code(self._trunk)}."

    def _dependency_obstacle(self, base: Base, find: Find) -> str | Denied:
        pull, links = self._pull, links_of(self._entry)
        said = declared(pull.body, pull.number, self._context.repo.facts.html_url)
        if said.problem:
            return f"{said.problem} Edit the description."
        numbers = dict.fromkeys([*([links.parent] if links.parent else []), *said.numbers])
        dropped = [number for number in links.after if number not in numbers]
        if dropped and not self._context.repo.can_write(pull.author):
            return Denied(f"Its dependency on #{dropped[0]} was removed after it was labelled.")
        others = {number: self._read(number) for number in numbers}
        awaited = {number: other for number, other in others.items() if other and not other.merged}
        link(self._entry, after=tuple(awaited))
        if missing := [number for number, other in others.items() if other is None]:
            return f"`Depends-On:` names #{missing[0]}, which is no pull request here. Edit the description."
        if cycle := cycle_through(pull.number, lambda number: self._after(number, find)):
            return explain_cycle(cycle)
        if waits := [wait for other in awaited.values() if (wait := _wait_for(other, find(other.number)))]:
            return " ".join(waits)
        if links.parent in awaited and (parent := find(links.parent)) and parent.gate:
            return f"It is built once #{parent.number} has landed, since that changes the control plane."
        return "" if awaited else self._false_merge([other for other in others.values() if other], base)

    def _after(self, number: int, find: Find) -> Iterable[int]:
        if entry := find(number):
            return links_of(entry).after
        pull = self._read(number)
        if pull is None or not pull.open:
            return ()
        parent = footing_of(self._context, pull).parent
        said = declared(pull.body, number, self._context.repo.facts.html_url)
        return *said.numbers, *([parent.number] if parent else [])

    def _false_merge(self, landed: Sequence[PullRequest], base: Base) -> str | Denied:
        """After a squash or rebase, git takes a dependency's commits for this change's own.

        That can conflict, or silently bring back what this change deletes. Often it does neither.
        """
        mirror, head = self._mirror, self._pull.head
        landed = [other for other in landed if other.base == self._trunk]
        lost = mirror.fetch_commits([head, *(other.head for other in landed)]) if landed else set()
        fetched = [other for other in landed if lost.isdisjoint((head, other.head))]
        forks = {fork: other.number for other in fetched for fork in mirror.merge_bases(head, other.head)}
        originals = [fork for fork in forks if not mirror.is_ancestor(fork, of=base.tip)]
        link(self._entry, originals=tuple(originals))
        if not originals:
            return ""
        meant = mirror.merge(mirror.write_commit(mirror.commit(base.tip).tree, [base.tip, *originals]), head)
        replays = base.method_for(self._entry.method) is not Method.REBASE or mirror.rebase(head, base.tip) == meant
        if not isinstance(meant, Conflict) and base.merge(base.tip, head) == meant and replays:
            return ""
        if mirror.fetch_base(self._trunk).base != base.tip:
            return ""  # this tip may predate that landing. Nothing lands on it, and each landing asks again
        last = max(originals, key=lambda fork: sum(mirror.is_ancestor(other, of=fork) for other in originals))
        return self._stop(stacks.holds_originals(forks[last], self._trunk, last))

    def _follow_a_rebase(self, parent: PullRequest, links: Links) -> None:
        """GitHub rebases the rest of its stack when a member lands. The label follows, if the change is the same."""
        mirror, entry, head = self._mirror, self._entry, self._pull.head
        beneath = mirror.fetch_base(self._trunk).base if parent.merged else parent.head
        fork = not mirror.fetch_commits([head, entry.head, beneath]) and self._fork(beneath)
        if not fork or not mirror.find(links.fork):
            return
        replayed = mirror.merge(mirror.write_commit(mirror.commit(fork).tree, [links.fork]), entry.head)
        if replayed == mirror.commit(head).tree:
            line = self._context.journal.line("rebased", f"the label follows {entry.head} to {head}", entry.number)
            left_behind = (*links.left_behind, entry.check_run) if entry.check_run else links.left_behind
            link(entry, fork=fork, labelled_head=links.labelled_head or entry.head, left_behind=left_behind)
            entry.move_to(head)
            entry.edits += 1  # an unanswered write to the old check run must not be taken for the new one
            self._context.journal.save(entry, line)


def _wait_for(other: PullRequest, entry: EntryRow | None) -> str:
    if not other.open:
        return f"It depends on #{other.number}, which was closed without landing. Reopen that, or edit the description."
    if entry is None:
        return f"It lands after #{other.number}, which is not in this queue."
    return "" if entry.state == EntryState.QUEUED else f"It lands after #{other.number}, which is waiting too."
