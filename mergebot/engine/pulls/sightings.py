"""The record of which head a pull request had, and when."""

from mergebot.engine.context import Context
from mergebot.planning.facts import PullRequest
from mergebot.planning.pulls.authorisation import Sighting
from mergebot.store.queues import sightings_of
from mergebot.store.tables import SightingRow


def sight(context: Context, pull: PullRequest) -> list[SightingRow]:
    """Note the head that has just been read. Returns all sightings, oldest first."""
    repository, now = context.queue.repository, context.clock()
    seen = context.journal.all(sightings_of(repository, pull.number))
    if not seen or seen[-1].head != pull.head:
        seen.append(SightingRow(repository=repository, number=pull.number, head=pull.head, base=pull.base, at=now))
        context.journal.save(seen[-1])
    return seen


def recorded_pushes(context: Context, pull: PullRequest) -> list[Sighting]:
    """When GitHub says that the head was pushed, which a commit's date only suggests. Forks cannot be read."""
    pushes = [] if pull.from_fork else context.repo.pushes(pull.branch)
    return [Sighting(push.head, push.at, pushed=True) for push in pushes]
