"""Where each change stands, why, and when it should land."""

from dataclasses import dataclass
from enum import StrEnum

from mergebot.planning.text import roughly


class Standing(StrEnum):
    PROVEN = "proven"
    BUILDING = "building"
    NO_RUNNERS = "no_runners"
    UNLIKELY = "unlikely"  # too likely to be built in vain
    SUSPECT = "suspect"
    BASE_FAILS = "base_fails"
    MAY_BE_THE_FIX = "may_be_the_fix"
    NO_RETRIES = "no_retries"
    CONFLICTS = "clash"  # as it is stored
    HELD_UP = "held_up"
    FAR_BACK = "far_back"  # beyond the part of the queue that is planned


_SENTENCES = {
    Standing.PROVEN: "Its jobs have passed.",
    Standing.BUILDING: "Its jobs are running.",
    Standing.NO_RUNNERS: "Some of its jobs are waiting for runners.",
    Standing.UNLIKELY: "It is not being built yet, as a change ahead of it is likely to fail.",
    Standing.SUSPECT: "A job has failed with it, so nothing is built on top of it until that is settled.",
    Standing.BASE_FAILS: "A job that it needs fails on the base branch too. It waits for a fix, and is not to blame.",
    Standing.MAY_BE_THE_FIX: "A job that it needs fails on the base, so it is built alone, in case it is the fix.",
    Standing.NO_RETRIES: "It is due for a retry, but this hour's retries for its author or the queue are spent.",
    Standing.CONFLICTS: "It conflicts with a change ahead of it, which may yet be ejected.",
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

    @property
    def reason(self) -> str:
        sentences = [_SENTENCES[self.standing]]
        if self.behind:
            sentences.append(f"It is tested on top of {_numbers(self.behind)}.")
        if self.batch:
            sentences.append(f"It lands in one batch with {_numbers(self.batch)}.")
        if self.passed:
            why = "it has priority" if self.urgent else "that makes the total wait shorter"
            sentences.append(f"It is ahead of {_numbers(self.passed)}, as {why}.")
        if self.overdue:
            sentences.append("It has waited so long that only a higher priority may pass it.")
        return " ".join(sentences)

    def outlook(self, now: float) -> str:
        estimate = "" if self.lands_at is None else f"It should land in {roughly(self.lands_at - now)}. "
        return estimate + self.reason


def _numbers(numbers: tuple[int, ...], most: int = 5) -> str:
    shown = ", ".join(f"#{number}" for number in numbers[:most])
    return f"{shown} and {len(numbers) - most} more" if len(numbers) > most else shown
