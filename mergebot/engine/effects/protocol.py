"""intended -> sent -> done | refused | unknown

Each step is stored before the next is taken. Callers derive their effects from stored state on every pass, and
act on the record that comes back, so a crash between any two steps loses nothing.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from enum import Enum, auto
from typing import ClassVar, Self

from pydantic import BaseModel, ConfigDict

from mergebot.engine.context import Context
from mergebot.git import Denied, GitError, PushOutcome, PushResult, RefUpdate
from mergebot.github import NotSent, Refused, Unavailable
from mergebot.planning.pacing import REFS_PER_PUSH
from mergebot.store import Write
from mergebot.store.effects import watched
from mergebot.store.tables import EffectRow, EffectState

WATCH_SECONDS = 6 * 60 * 60.0
"""Time for which the bot looks out for a write of unknown outcome, or tries to send a notification. Then it gives
up."""

_FLAGGED_AFTER = 30.0
"""Time for which a write's outcome may be unknown. It is then reported as uncertain."""
_FLAGGED_AT_SENDS = 3
"""Sends of a write whose outcome is still unknown. It is then reported as uncertain."""


class Repeat(Enum):
    """When an effect may be sent again, once its outcome is unknown and a read-back has found nothing."""

    SOON = auto()  # a repeat is harmless
    AFTER_THE_BOUND = auto()  # nothing makes a repeat harmless
    NEVER = auto()  # only a new intent, decided afresh, can take its place


@dataclass(frozen=True)
class Answer:
    state: EffectState
    detail: str = ""
    moved: bool = False
    ticket: str = ""


_MOVED = Answer(EffectState.REFUSED, "The ref had moved.", moved=True)


class Effect(BaseModel):
    """An intent. It is stored as JSON under its class's name, so neither names nor fields may change."""

    model_config = ConfigDict(frozen=True)

    kinds: ClassVar[dict[str, type["Effect"]]] = {}
    does: ClassVar[str]  # for the transcript, with its fields in braces
    repeat: ClassVar[Repeat] = Repeat.SOON

    key: str
    number: int | None = None

    @classmethod
    def __pydantic_init_subclass__(cls, **_: object) -> None:
        Effect.kinds[cls.__name__] = cls

    @staticmethod
    def of(record: EffectRow) -> "Effect":
        return Effect.kinds[record.kind].model_validate(record.intent)

    def describe(self) -> str:
        return self.does.format_map(dict(self))

    @classmethod
    @abstractmethod
    def send(cls, context: Context, effects: Sequence[Self]) -> list[Answer]:
        """Make the writes. Raises `NotSent` if none of them can have happened."""

    @abstractmethod
    def read_back(self, context: Context) -> str | None:
        """What the write made, if the world shows it. None proves nothing: it may still be in flight."""

    def as_reported(self, context: Context, result: str) -> str | None:
        """What to record if an operator says that it happened and made `result`. None if GitHub shows otherwise.

        Most requests can be undone by anyone and then leave no trace, so the operator's word is all that there is.
        """
        return result

    def review(self, context: Context, record: EffectRow) -> None:
        """Undo any harm that a late or second delivery has done."""


class Request(Effect):
    """A write through the REST API."""

    @abstractmethod
    def request(self, context: Context) -> object:
        """Returns what was made, if that has a name, or else an `Answer` of its own."""

    @classmethod
    def send(cls, context: Context, effects: Sequence[Self]) -> list[Answer]:
        [effect] = effects
        try:
            made = effect.request(context)
            return [made if isinstance(made, Answer) else Answer(EffectState.DONE, str(made or ""))]
        except Refused as refusal:
            return [effect.refused(refusal)]
        except Unavailable as error:
            return [Answer(EffectState.UNKNOWN, str(error))]

    def refused(self, refusal: Refused) -> Answer:
        return Answer(EffectState.REFUSED, str(refusal))


class Push(Effect):
    """A compare-and-swap of refs. Those of one effect move together or not at all."""

    @abstractmethod
    def updates(self, context: Context) -> list[RefUpdate]:
        pass

    def as_reported(self, context: Context, result: str) -> str | None:
        return self.read_back(context)

    @classmethod
    def send(cls, context: Context, effects: Sequence[Self]) -> list[Answer]:
        groups = [effect.updates(context) for effect in effects]
        updates = [update for group in groups for update in group]
        context.count_push()
        try:
            results = iter(context.mirror.push(updates, atomic=len(updates) > len(groups)))
        except Denied as error:
            raise NotSent(str(error)) from error
        except GitError as error:
            return [Answer(EffectState.UNKNOWN, str(error))] * len(effects)
        answers = [_answer(group, [next(results) for _ in group]) for group in groups]
        if all(answer.state == EffectState.REFUSED and not answer.moved for answer in answers):
            context.repo.confirm_reach()
        return answers


def _answer(updates: Sequence[RefUpdate], results: Sequence[PushResult]) -> Answer:
    details = {result.outcome: result.detail for result in reversed(results)}
    if PushOutcome.UNKNOWN in details:
        return Answer(EffectState.UNKNOWN, details[PushOutcome.UNKNOWN])
    if PushOutcome.MOVED in details:
        return _MOVED
    if PushOutcome.REFUSED in details:
        return Answer(EffectState.REFUSED, details[PushOutcome.REFUSED])
    return Answer(EffectState.DONE, updates[0].new or "")


def ended(record: EffectRow) -> bool:
    return record.state in (EffectState.DONE, EffectState.REFUSED)


def perform(context: Context, effect: Effect, *along: Write) -> EffectRow:
    """Take the effect as far as it may go now. The rows in `along` are stored with the intent."""
    return perform_together(context, [effect], *along)[0]


def perform_together(context: Context, effects: Sequence[Effect], *along: Write) -> list[EffectRow]:
    """Like `perform`, for pushes of one kind, which then share a connection."""
    records = [_intend(context, effect, along) for effect in effects]
    due = [record for record in records if _is_due(context, record)]
    for start in range(0, len(due), REFS_PER_PUSH):
        _send(context, due[start : start + REFS_PER_PUSH])
    # A first repeat need not wait. Later ones ask for another pass.
    for record in due:
        if _is_due(context, record):
            _send(context, [record])
            _is_due(context, record)
    return records


def recall(context: Context, key: str) -> EffectRow | None:
    """What is known of an effect after a fresh read-back. Sends nothing."""
    record = context.journal.find(EffectRow, key)
    if record:
        read_back(context, record)
    return record


def _intend(context: Context, effect: Effect, along: Sequence[Write]) -> EffectRow:
    intent = effect.model_dump(mode="json")
    record = context.journal.find(EffectRow, effect.key)
    if record is None:
        kind = type(effect).__name__
        record = EffectRow(key=effect.key, queue=context.queue.id, number=effect.number, kind=kind, intent=intent)
        line = context.journal.line(EffectState.INTENDED, effect.describe(), effect.number, effect.key)
        context.journal.save(*along, record, line)
    elif not record.sends:
        record.intent = intent  # nothing has gone out, so the newer wording may
    return record


def _is_due(context: Context, record: EffectRow) -> bool:
    read_back(context, record)
    if record.state != EffectState.UNKNOWN:
        return record.state == EffectState.INTENDED
    repeat = Effect.kinds[record.kind].repeat
    if repeat is Repeat.NEVER:
        return False
    wait = context.in_flight if repeat is Repeat.AFTER_THE_BOUND else min(2 ** min(record.sends - 1, 6) - 1, 60)
    if context.clock() < record.sent_at + wait:
        context.wake(record.sent_at + wait)
        return False
    return True


def _send(context: Context, records: Sequence[EffectRow]) -> None:
    effects = [Effect.of(record) for record in records]
    for record in records:
        record.sends, record.sent_at = record.sends + 1, context.clock()
        record.watch_until = context.clock() + max(WATCH_SECONDS, context.in_flight)  # lifted by a clear answer
    record_answers(context, records, [Answer(EffectState.SENT)] * len(records))
    try:
        answers = type(effects[0]).send(context, effects)
    except NotSent as error:
        for record in records:
            record.sends -= 1
        states = [EffectState.UNKNOWN if record.doubted else EffectState.INTENDED for record in records]
        record_answers(context, records, [Answer(state, f"not sent: {error}") for state in states])
        raise
    # A request that arrives twice is carried out once and then refused.
    answers = [
        Answer(EffectState.DONE, found)
        if answer.state == EffectState.REFUSED and (found := effect.read_back(context)) is not None
        else answer
        for effect, answer in zip(effects, answers, strict=True)
    ]
    record_answers(context, records, answers)
    for effect, record in zip(effects, records, strict=True):
        if effect.repeat is Repeat.AFTER_THE_BOUND:
            effect.review(context, record)


def read_back(context: Context, record: EffectRow) -> None:
    if record.state == EffectState.SENT:  # only one writer runs, so the one that sent it is gone
        record_answers(context, [record], [Answer(EffectState.UNKNOWN, "the answer was never recorded")])
    if record.state == EffectState.UNKNOWN and (found := Effect.of(record).read_back(context)) is not None:
        record_answers(context, [record], [Answer(EffectState.DONE, found)])


def record_answers(context: Context, records: Sequence[EffectRow], answers: Sequence[Answer]) -> None:
    lines = []
    for record, answer in zip(records, answers, strict=True):
        record.state, record.detail, record.moved, record.ticket = astuple(answer)
        record.doubted |= answer.state == EffectState.UNKNOWN
        if answer.state != EffectState.SENT and not record.doubted:
            # Even a clear answer does not show that the request arrived only once.
            unguarded = answer.state == EffectState.DONE and Effect.kinds[record.kind].repeat is Repeat.AFTER_THE_BOUND
            record.watch_until = context.clock() + context.in_flight if unguarded else 0
        text = Effect.of(record).describe() + (f" ({answer.detail})" if answer.detail else "")
        lines.append(context.journal.line(answer.state, text, record.number, record.key))
    context.journal.save(*records, *lines)


def watch(context: Context) -> bool:
    """Look for what late and repeated requests have done. Returns whether there was anything to look at."""
    now = context.clock()
    # One that is still `sent` was cut short by a crash, and whoever wanted it may no longer ask after it.
    records = watched(context.journal)
    records = [one for one in records if one.doubted or one.state == EffectState.SENT or one.watch_until <= now]
    for record in records:
        with context.isolated(record.key):
            read_back(context, record)
            Effect.of(record).review(context, record)
            if record.watch_until <= now:  # however long the bot was down, there has been one last look
                _end_watch(context, record)
    return bool(records)


def _end_watch(context: Context, record: EffectRow) -> None:
    record.watch_until = 0
    if record.state == EffectState.UNKNOWN:
        record_answers(context, [record], [Answer(EffectState.INTENDED, "it never arrived")])
    else:
        context.journal.save(record)


def rule_out(context: Context, record: EffectRow) -> None:
    """Record that an effect of unknown outcome has not happened, and no longer can, since its ref has moved."""
    record.watch_until = 0
    record_answers(context, [record], [_MOVED])


def flag_uncertain(context: Context) -> list[EffectRow]:
    """The effects that have stayed unknown. Each is told of once in the transcript."""
    unknown = [record for record in watched(context.journal) if record.state == EffectState.UNKNOWN]
    for record in [record for record in unknown if not record.flagged]:
        if record.sends >= _FLAGGED_AT_SENDS or context.clock() >= record.sent_at + _FLAGGED_AFTER:
            record.flagged = True
            text = f"{Effect.of(record).describe()} ({record.detail})"
            context.journal.save(record, context.journal.line("uncertain", text, record.number, record.key))
        else:
            context.wake(record.sent_at + _FLAGGED_AFTER)
    return [record for record in unknown if record.flagged]
