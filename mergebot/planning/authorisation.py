"""Which head a label authorises, and for how long.

A label from someone with write access authorises one head on one base. The `labeled` webhook names both.
The pull request's issue events say who labelled and when, but name no head.

The ready label goes on to cover each head that a person with write access pushes over one that it covers.

A listed bot's label covers whatever it alone has pushed to its own pull request, since it rebases all day and never
labels again. A commit's author is only text, so the pusher is what counts.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from mergebot.planning.facts import IssueEvent, PullRequest, Push
from mergebot.planning.reasons import Ejection, Reason, Wait

GRACE = 10.0  # how long a webhook, or GitHub's own record of the head, may lag behind a label
"""Time that a fork's label waits for its webhook. Then the label has to be added again, unless the bot saw that commit
before the label."""
_SAME_MOMENT = 2.0  # a webhook's time and its issue event's are stamped apart

_PUSH_SHOWS_WITHIN = 5 * 60.0
_LOOK_AGAIN = 15.0
_VOIDING = {"closed": Ejection.CLOSED_SINCE, "base_ref_changed": Ejection.NEW_BASE}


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


def is_taken_back(label: Label | None, label_event: int) -> bool:
    """Whether a person has taken off, or added anew, the label that this event added."""
    return label is not None and (label.event.id > label_event or (label.event.id == label_event and label.removed))


def is_a_new_request(label: Label, pull: PullRequest, earlier: Collection[int]) -> bool:
    """`earlier` has the events of the pull request's entries. A label that is merely still there asks for nothing."""
    taken_by_mistake = label.removed_by_bot and bool(earlier)
    shown = label.event.label in pull.labels or taken_by_mistake
    return shown and not label.removed and all(event < label.event.id for event in earlier)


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
) -> Reason | None:
    """None if a person's label covers the pull request as it is now, and a wait if it is too soon to tell.

    `admitted` is the head and base that it covered before.
    """
    at = label.event.at
    if reason := _void(label, by_writer=by_writer):
        return reason
    if admitted and admitted != (pull.head, pull.base):
        return Ejection.NEW_HEAD() if admitted[0] != pull.head else Ejection.NEW_BASE()

    told = of_this(label, labellings)
    if any((one.head, one.base) == (pull.head, pull.base) for one in told):
        return None
    if any(seen.pushed and seen.at > at for seen in sightings) or "head_ref_force_pushed" in label.since:
        return Ejection.NEW_HEAD()
    doubt = _doubt(pull, at, told, sightings, committed_at, now) if told or not admitted else None
    if doubt and now < at + GRACE:
        return Ejection.ANOTHER_COMMIT() if admitted else _undecided(at + GRACE)
    return doubt


def of_this(label: Label, labellings: Sequence[Labelling]) -> list[Labelling]:
    return [told for told in labellings if told.actor == label.event.actor and told.at >= label.event.at - _SAME_MOMENT]


def _doubt(
    pull: PullRequest,
    labelled_at: float,
    told: Sequence[Labelling],
    sightings: Sequence[Sighting],
    committed_at: float,
    now: float,
) -> Reason | None:
    """What speaks against a head that no webhook has named."""
    if told:
        return Ejection.NEW_BASE() if any(one.head == pull.head for one in told) else Ejection.NEW_HEAD()
    if seen_before_and_unmoved(pull.head, labelled_at, sightings):
        return None
    if committed_at > labelled_at:  # anyone can set that date, so it only ever counts against a head
        return Ejection.DATED_IN_THE_FUTURE() if committed_at > now else Ejection.NEW_HEAD_BY_DATE(date=committed_at)
    # Whoever can push to a branch of this repository could have labelled it too.
    return Ejection.FORK_UNSEEN() if pull.from_fork else None


def seen_before_and_unmoved(head: str, labelled_at: float, sightings: Sequence[Sighting]) -> bool:
    before = [seen.at for seen in sightings if seen.at < labelled_at]
    return bool(before) and all(seen.head == head for seen in sightings if seen.at >= max(before))


def head_when_labelled(label: Label, pushes: Sequence[Push]) -> str | None:
    """By GitHub's own record, which has the newest push first. None if it shows none since the label."""
    return next((push.former_head for push in reversed(pushes) if push.at > label.event.at), None)


def pushes_over(covered: str, label: Label, pushes: Sequence[Push]) -> list[Push]:
    """Those since the label that moved the branch off this head, or off one that it led to. Each push names the head
    that it replaced, so one whose webhook was lost leaves a gap, and nothing beyond a gap is followed."""
    left, heads = [push for push in pushes if push.at >= label.event.at - _SAME_MOMENT], {covered}
    found: list[Push] = []
    while step := [push for push in left if push.former_head in heads]:
        left, found = [push for push in left if push not in step], found + step
        heads.update(push.head for push in step)
    return found


def authorise_through_pushes(
    label: Label,
    pull: PullRequest,
    covered: tuple[str, str],
    pushes: Sequence[Push],
    *,
    is_writer: Callable[[str], bool],
    seen_at: float,
    now: float,
) -> Reason | None:
    """None if the ready label, which `covered` that head and base, covers the pull request as it is now.

    `pushes` are those over that head, and may lag behind the present one, which was first seen at `seen_at`.
    """
    if reason := _void(label, by_writer=is_writer(label.event.actor)):
        return reason
    if pull.base != covered[1]:
        return Ejection.NEW_BASE()
    if others := sorted(actor for actor in {push.actor for push in pushes} if not is_writer(actor)):
        return Ejection.PUSHED_BY_OTHERS(others=filter(None, others))
    if pull.head in (covered[0], *(push.head for push in pushes)):
        return None
    return _undecided(now + _LOOK_AGAIN) if now < seen_at + _PUSH_SHOWS_WITHIN else Ejection.PUSHER_UNKNOWN()


def is_app(login: str) -> bool:
    """No person's login can hold a bracket."""
    return login.casefold().endswith("[bot]")


def authorise_bot(
    label: Label, pull: PullRequest, *, base: str, listed: bool, may_write: bool, stacked: bool
) -> Reason | None:
    """None if a bot may queue this pull request at all. `pushed_alone` then judges each new head."""
    bot = label.event.actor
    if not listed:
        return Ejection.BOT_UNLISTED(bot=bot, quoted=f'"{bot}"')
    if not may_write:
        return Ejection.NO_WRITE_ACCESS(actor=bot)
    if pull.author.casefold() != bot.casefold():
        return Ejection.BOT_NOT_THE_AUTHOR(bot=bot)
    if pull.from_fork:
        return Ejection.BOT_FORK(bot=bot)
    if reason := _void(label):
        return reason
    if stacked:
        return Ejection.BOT_STACKED()
    return Ejection.NEW_BASE() if pull.base != base else None


def pushed_alone(bot: str, head: str, pushes: Sequence[Push], *, seen_at: float, now: float) -> Reason | None:
    """None if the bot made the branch and every push since. `pushes` has the newest first, and may lag.

    Its own force-push does not make up for someone else's push, since a rebase keeps their commits.
    """
    made = next((index for index, push in enumerate(pushes) if push.created), None)
    since = pushes if made is None else pushes[: made + 1]
    current = bool(pushes) and pushes[0].head == head
    if not current and now < seen_at + _PUSH_SHOWS_WITHIN:
        return _undecided(now + _LOOK_AGAIN)
    if others := sorted({push.actor for push in since if push.actor.casefold() != bot.casefold()}):
        return Ejection.BOT_NOT_ALONE(others=filter(None, others))
    return Ejection.BOT_PUSHES_UNSEEN(bot=bot) if not current or made is None else None


def _void(label: Label, *, by_writer: bool = True) -> Reason | None:
    if not by_writer:
        actor = label.event.actor
        return Ejection.LABELLER_DELETED() if actor in ("", "ghost") else Ejection.NO_WRITE_ACCESS(actor=actor)
    return next((cause() for kind, cause in _VOIDING.items() if kind in label.since), None)


def _undecided(until: float) -> Reason:
    return replace(Wait.UNCONFIRMED(), until=until)
