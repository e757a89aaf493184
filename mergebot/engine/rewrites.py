"""Force-pushes to the base.

A pull request that was cut before one still holds the commits that it removed, and landing would bring them back.
So it is ejected, once. Whoever queues it again has been told.
"""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

from mergebot.engine.context import Context
from mergebot.engine.entries import Entries
from mergebot.planning.reasons import Ejection
from mergebot.store.tables import EntryRow

log = logging.getLogger(__name__)

_REMEMBERED_FOR = 30 * 24 * 60 * 60.0
"""Time for which a force-push to the base is remembered. After that, a change may bring back the removed commits."""
_MOST_REWRITES = 100  # as many as GitHub lists at once
_MOST_COMMITS = 100


@dataclass
class Rewrite:
    former_tip: str
    at: float
    removed: list[str]  # the oldest of them, since whoever holds a later one holds one of these
    told: list[int] = field(default_factory=list)  # the pull requests that have been ejected for it


def note(context: Context) -> None:
    """Compare the base's tip with the last one that a pass worked on."""
    queue, mirror, now = context.queue, context.mirror, context.clock()
    former = queue.history_tip
    if former == queue.tip:
        return
    known = former and not mirror.fetch_commits([former])
    removed = _oldest(context, former) if known else []
    queue.history_tip = queue.tip
    queue.rewrites = [one for one in queue.rewrites if one["at"] > now - _REMEMBERED_FOR]
    if not former or (known and not removed):
        context.journal.save(queue)
        return
    queue.rewrites = [*queue.rewrites, asdict(Rewrite(former, now, removed))][-_MOST_REWRITES:]
    queue.move_batch(left=[])  # what it has merged so far may be gone
    text = f"the base was force-pushed: {queue.tip} does not contain {former}"
    log.warning("%s, %s: %s", context.repo.facts.full_name, queue.base, text)
    context.journal.save(queue, context.journal.line("rewritten", text))


def look_up(context: Context) -> bool:
    """Ask GitHub for force-pushes that no pass saw, as none does while nothing is queued. True if there are any."""
    queue = context.queue
    known = [Rewrite(**one) for one in queue.rewrites]
    since = max(context.clock() - _REMEMBERED_FOR, known[0].at if len(known) >= _MOST_REWRITES else 0)
    unseen = [
        push
        for push in context.repo.pushes(queue.base, only_forced=True)
        if push.at > since
        and not any(one.former_tip == push.former_head and (one.removed or one.at >= push.at) for one in known)
    ]
    if not unseen:
        return False
    lost = context.mirror.fetch_commits(push.former_head for push in unseen)
    lines = []
    for push in reversed(unseen):
        removed = [] if push.former_head in lost else _oldest(context, push.former_head)
        known.append(Rewrite(push.former_head, push.at, removed))
        lines.append(context.journal.line("rewritten", f"the base was force-pushed from {push.former_head}"))
    queue.rewrites = [asdict(one) for one in sorted(known, key=lambda one: one.at)[-_MOST_REWRITES:]]
    context.journal.save(queue, *lines)
    return True


def eject_holders(context: Context, entries: Entries) -> None:
    """Eject each queued change that would bring removed commits back, unless it has been told so before."""
    queue, queued = context.queue, entries.queued
    rewrites = [Rewrite(**one) for one in queue.rewrites]
    if not (any(one.removed for one in rewrites) and queued):
        return
    lost = context.mirror.fetch_commits(entry.head for entry in queued)  # those cannot be built, let alone land
    queued = [entry for entry in queued if entry.head not in lost]
    arriving = _arriving(context, queued)  # one walk clears them all, as it nearly always does
    for rewrite in [one for one in rewrites if not arriving.isdisjoint(one.removed)]:
        # A pass and GitHub may know one force-push by different former tips.
        told = {number for one in rewrites if not set(one.removed).isdisjoint(rewrite.removed) for number in one.told}
        for entry in [entry for entry in queued if entry.active and entry.number not in told]:
            held = _arriving(context, [entry])
            if first := next((commit for commit in rewrite.removed if commit in held), None):
                rewrite.told = [*rewrite.told, entry.number]
                queue.rewrites = [*map(asdict, rewrites)]
                entries.move(entry, Ejection.HOLDS_REMOVED_COMMITS(base=queue.base, commit=first), queue)


def _oldest(context: Context, former: str) -> list[str]:
    """The first commits that `former` has and the tip lacks, and every one at which a line of such commits begins."""
    listed = context.mirror.walk(former, [context.queue.tip], "--parents", "--topo-order")
    parents = {commit: rest for commit, *rest in map(str.split, listed)}
    return [one for rank, one in enumerate(parents) if rank < _MOST_COMMITS or parents.keys().isdisjoint(parents[one])]


def _arriving(context: Context, entries: Sequence[EntryRow]) -> set[str]:
    walk = "\n".join([*(entry.head for entry in entries), f"^{context.queue.tip}", ""]).encode()
    return set(context.mirror.run("rev-list", "--stdin", stdin=walk).split())
