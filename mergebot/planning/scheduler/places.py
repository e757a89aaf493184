"""Where each queued change stands, when it should land, and the words for why it has not."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from mergebot.planning.freezes import Freeze
from mergebot.planning.text import code, pull_requests, roughly


class Standing(StrEnum):
    """Each value is stored. Each note says what ends it."""

    PROVEN = "proven"  # it lands once the changes ahead in its lane have, unless the queue is paused or frozen
    BUILDING = "building"  # they pass. The check run links to the build
    NO_RUNNERS = "no_runners"  # other builds end. The config's `runners` says how many jobs may run at once
    UNLIKELY = "unlikely"  # that change passes, or is set aside
    DEFERRED = "deferred"  # the changes ahead in its lane land or leave
    SUSPECT = "suspect"  # the job is run again. If it passes the change goes on, and if not it is ejected
    BASE_FAILS = "base_fails"  # queue a fix. The base is also built again from time to time, in case it recovers
    MAY_BE_THE_FIX = "may_be_the_fix"  # if the job passes it can land, and if not it waits for a fix
    NO_RETRIES = "no_retries"  # earlier retries become an hour old, or the config's `budget` is raised
    CONFLICTS = "clash"  # if that one lands, resolve the conflict and label it again. If that one leaves, it goes on
    HELD_UP = "held_up"  # see that change's check run
    FAR_BACK = "far_back"  # changes ahead of it land or leave


_SENTENCES = {
    Standing.PROVEN: "Its jobs have passed.",
    Standing.BUILDING: "Its jobs are running.",
    Standing.NO_RUNNERS: "Some of its jobs are waiting for runners.",
    Standing.UNLIKELY: "It is not being built yet, as a change ahead of it is likely to fail.",
    Standing.DEFERRED: "It is built once it is nearer the front, as too many builds have been wasted or retried.",
    Standing.SUSPECT: "A job has failed with it, so nothing is built on top of it until that is settled.",
    Standing.BASE_FAILS: "A job that it needs fails on the base branch too. It waits for a fix, and is not to blame.",
    Standing.MAY_BE_THE_FIX: "A job that it needs fails on the base, so it is built alone, in case it is the fix.",
    Standing.NO_RETRIES: "It is due for a retry, but this hour's retries for its author or the queue are spent.",
    Standing.CONFLICTS: "It conflicts with {rival} ahead of it, and has to leave the queue if that lands.",
    Standing.HELD_UP: "It is not being built yet, as a change that it depends on is held up.",
    Standing.FAR_BACK: "It is too far back to be built yet.",
}


@dataclass(frozen=True)
class Place:
    """Stored as JSON, and handed to the next schedule."""

    number: int
    standing: Standing
    lands_at: float | None = None  # an estimate
    behind: tuple[int, ...] = ()  # the changes that it is tested on top of
    batch: tuple[int, ...] = ()  # those that land together with it
    passed: tuple[int, ...] = ()  # older changes that it overlaps, and is ahead of
    urgent: bool = False  # it has a priority label
    overdue: bool = False
    base_fails: tuple[str, ...] = ()  # which jobs
    conflicts_with: int | None = field(default=None, compare=False)  # a change ahead
    spent: float = 0.0  # the runners' seconds that builds of it on top of others have asked for
    counted: int = -1  # the serial of the newest of those builds
    shares: tuple[int, ...] = field(default=(), compare=False)  # for each of its jobs, the first change that has it too

    @property
    def reason(self) -> str:
        rival = f"#{self.conflicts_with}" if self.conflicts_with else "a change"
        sentences = [_SENTENCES[self.standing].format(rival=rival)]
        if self.behind:
            sentences.append(f"It is tested on top of {pull_requests(self.behind)}.")
        if self.batch:
            sentences.append(f"It lands in one batch with {pull_requests(self.batch)}.")
        if self.passed:
            why = "it has priority" if self.urgent else "that makes the total wait shorter"
            sentences.append(f"It is ahead of {pull_requests(self.passed)}, as {why}.")
        if self.overdue:
            sentences.append("It has waited so long that only a higher priority may pass it.")
        return " ".join(sentences)

    def outlook(self, now: float) -> str:
        estimate = "" if self.lands_at is None else f"It should land in {roughly(self.lands_at - now)}. "
        return estimate + self.reason


def hold_on(base: str, paused_by: str, paused_for: str, freeze: Freeze | None) -> str:
    """What would keep a change from landing even once proven, or an empty string."""
    if paused_by:
        return f"{code(paused_by)} has paused the queue: {code(paused_for)}."
    if freeze is None:
        return ""
    why = f": {code(freeze.reason)}" if freeze.reason else ""
    return (
        f"{code(base)} is frozen until {freeze.local_until}{why}. "
        f"For a hotfix, someone with write access can add the label {code(freeze.hotfix_label)}."
    )


def with_shared_jobs(places: Iterable[Place], jobs: Mapping[int, Iterable[str]]) -> list[Place]:
    """Changes that share a job are in one lane, even while neither is built on the other."""
    first: dict[str, int] = {}
    found = []
    for place in places:
        shares = {first.setdefault(job, place.number) for job in jobs.get(place.number, ())} - {place.number}
        found.append(replace(place, shares=tuple(sorted(shares))) if shares else place)
    return found


def lanes(places: Sequence[Place]) -> list[list[Place]]:
    """The parts of the queue that share no job, and so do not wait for one another. Each is in the queue's order.

    Changes too far back to be planned are in none, since nothing is known of their jobs.
    """
    places = [place for place in places if place.standing is not Standing.FAR_BACK]
    lane_of: dict[int, set[int]] = {}
    for place in places:
        tied = (place.number, *place.behind, *place.batch, *place.shares)
        lane = set[int]().union(*(lane_of.get(one, {one}) for one in tied))
        lane_of |= dict.fromkeys(lane, lane)
    found: dict[int, list[Place]] = {}
    for place in places:
        found.setdefault(min(lane_of[place.number]), []).append(place)
    return list(found.values())
