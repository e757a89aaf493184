"""A repository's waits and runner time, day by day."""

from collections import defaultdict
from dataclasses import dataclass, field

from sqlmodel import Session, col, select

from mergebot.planning.lifecycles import EntryState
from mergebot.planning.model import DAY
from mergebot.store.tables import BuildRow, EntryRow, QueueRow

_LONGEST_WAIT = 7 * DAY  # how long before the first day a landed change's builds are looked for


@dataclass
class Day:
    """From midnight UTC. All times are in seconds."""

    start: float
    waits: list[float] = field(default_factory=list)  # of each change that landed
    spent: float = 0.0
    saved: float = 0.0  # below zero if its changes' builds took more than one run of every job


def history(session: Session, repository: int, *, days: int, now: float) -> list[Day]:
    first = (now // DAY - days + 1) * DAY
    found = [Day(first + index * DAY) for index in range(days)]

    def day(at: float) -> Day:
        return found[min(int((at - first) // DAY), days - 1)]

    queues = select(QueueRow.id).where(QueueRow.repository == repository)
    builds = select(BuildRow.created_at, BuildRow.changes, BuildRow.seconds).where(col(BuildRow.queue).in_(queues))
    own: dict[int, float] = defaultdict(float)
    for at, changes, seconds in session.exec(builds.where(BuildRow.created_at >= first - _LONGEST_WAIT)):
        own[changes[-1] if changes else 0] += seconds
        if at >= first:
            day(at).spent += seconds
    landed = select(EntryRow.number, EntryRow.queued_at, EntryRow.ended_at, EntryRow.full_seconds).where(
        col(EntryRow.queue).in_(queues), EntryRow.state == EntryState.LANDED, col(EntryRow.ended_at) >= first
    )
    for number, queued_at, ended_at, full_seconds in session.exec(landed):
        ended = ended_at or now
        day(ended).waits.append(max(0.0, ended - (queued_at or ended)))
        if full_seconds is not None:
            day(ended).saved += full_seconds - own[number]
    return found
