"""Which head a label authorises, and for how long.

A label from someone with write access authorises one head on one base. The `labeled` webhook names both.
The pull request's issue events say who labelled and when, but name no head.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from mergebot.planning.facts import IssueEvent, PullRequest
from mergebot.planning.text import code, date_and_time

GRACE = 10.0  # how long a webhook, or GitHub's own record of the head, may lag behind a label
_SAME_MOMENT = 2.0  # a webhook's time and its issue event's are stamped apart

_NEW_BASE = "The base branch changed after it was labelled."
_NEW_HEAD = "New commits were pushed after it was labelled."
_VOIDING = {"closed": "It was closed after it was labelled.", "base_ref_changed": _NEW_BASE}


@dataclass(frozen=True)
class Label:
    """The last time that a person added the label, and what has happened since."""

    event: IssueEvent
    since: frozenset[str] = frozenset()  # kinds of issue event
    removed: bool = False
    removed_by_bot: bool = False
    last_event: int = 0  # the bot's own latest change to the label


@dataclass(frozen=True)
class Labelling:
    """What a `labeled` webhook said."""

    actor: str
    head: str
    base: str
    at: float


@dataclass(frozen=True)
class Sighting:
    """The bot knows that this was the head at this time. With `pushed`, that is when it became the head."""

    head: str
    at: float
    pushed: bool = False


@dataclass(frozen=True)
class Denied:
    reason: str


@dataclass(frozen=True)
class Undecided:
    until: float


def last_label(events: Sequence[IssueEvent], name: str, bot: str) -> Label | None:
    label = None
    for event in sorted(events, key=lambda event: (event.at, event.id)):
        ours = event.label == name.casefold()
        if ours and event.kind == "labeled" and event.actor != bot:
            label = Label(event)
        elif label and ours and event.actor == bot:
            label = replace(label, removed_by_bot=event.kind == "unlabeled", last_event=event.id)
        elif label and ours:
            label = replace(label, removed=True)
        elif label:
            label = replace(label, since=label.since | {event.kind})
    return label


def voided(label: Label) -> Denied | None:
    return next((Denied(reason) for kind, reason in _VOIDING.items() if kind in label.since), None)


def authorise(
    label: Label,
    pull: PullRequest,
    labellings: Sequence[Labelling],
    sightings: Sequence[Sighting],
    *,
    by_writer: bool,
    committed_at: float,
    admitted: tuple[str, str] | None,
    now: float,
) -> Denied | Undecided | None:
    """None if the label covers the pull request as it is now. `admitted` is the head and base it covered before."""
    if not by_writer:
        return _by_no_writer(label.event.actor)
    if denied := voided(label):
        return denied
    if admitted and admitted != (pull.head, pull.base):
        return Denied(_NEW_HEAD if admitted[0] != pull.head else _NEW_BASE)

    at = label.event.at
    pushed_since = any(seen.pushed and seen.at > at for seen in sightings)
    told = [told for told in labellings if told.actor == label.event.actor and told.at >= at - _SAME_MOMENT]
    if any((one.head, one.base) == (pull.head, pull.base) for one in told):
        return None
    if pushed_since or "head_ref_force_pushed" in label.since:
        return Denied(_NEW_HEAD)
    if told:
        doubt = _NEW_BASE if any(one.head == pull.head for one in told) else _NEW_HEAD
    elif admitted or seen_before_and_unmoved(pull.head, at, sightings):
        return None
    elif committed_at > at:  # anyone can set that date, so it only ever counts against a head
        doubt = _dated_later(committed_at, now)
    elif not pull.from_fork:
        return None  # whoever can push to a branch of this repository could have labelled it too
    else:
        doubt = "The label's webhook never arrived, so there is no telling which commit of this fork it was meant for."
    return Undecided(at + GRACE) if now < at + GRACE else Denied(doubt)


def _by_no_writer(actor: str) -> Denied:
    if actor in ("", "ghost"):
        return Denied("The label was added by an account that has since been deleted.")
    return Denied(f"The label was added by {code(actor)}, who has no write access.")


def _dated_later(committed_at: float, now: float) -> str:
    if committed_at > now:  # perhaps by more than a calendar can show
        return "The date of its head commit is in the future, so there is no telling whether the label came after it."
    return f"New commits were pushed after it was labelled, to judge by its head's date: {date_and_time(committed_at)}."


def seen_before_and_unmoved(head: str, labelled_at: float, sightings: Sequence[Sighting]) -> bool:
    before = [seen.at for seen in sightings if seen.at < labelled_at]
    return bool(before) and all(seen.head == head for seen in sightings if seen.at >= max(before))
