"""What every kind of effect has to say about itself."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar, Self

from pydantic import BaseModel, ConfigDict

from mergebot.engine.context import Context
from mergebot.git import Denied, GitError, PushOutcome, PushResult, RefUpdate
from mergebot.github import NotSent, Refused, Unavailable
from mergebot.store.tables import EffectRow, EffectState

MOVED = "The ref had moved."


class Repeat(Enum):
    """When an effect may be sent again, once its outcome is unknown and a read-back has found nothing."""

    SOON = auto()  # a repeat is harmless
    AFTER_THE_BOUND = auto()  # nothing makes a repeat harmless
    NEVER = auto()  # only a new intent, decided afresh, can take its place


@dataclass(frozen=True)
class Answer:
    state: EffectState
    detail: str = ""


class Effect(BaseModel):
    """An intent. It is stored as JSON under its class's name, so neither names nor fields may change."""

    model_config = ConfigDict(frozen=True)

    kinds: ClassVar[dict[str, type["Effect"]]] = {}
    repeat: ClassVar[Repeat] = Repeat.SOON

    key: str
    number: int | None = None

    @classmethod
    def __pydantic_init_subclass__(cls, **_: object) -> None:
        Effect.kinds[cls.__name__] = cls

    @staticmethod
    def of(record: EffectRow) -> "Effect":
        return Effect.kinds[record.kind].model_validate(record.intent)

    @abstractmethod
    def describe(self) -> str:
        """For the transcript."""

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
        """Returns what was made, if that has a name."""

    @classmethod
    def send(cls, context: Context, effects: Sequence[Self]) -> list[Answer]:
        [effect] = effects
        try:
            return [Answer(EffectState.DONE, str(effect.request(context) or ""))]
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
        if all(answer.state == EffectState.REFUSED and answer.detail != MOVED for answer in answers):
            context.repo.confirm_reach()
        return answers


def _answer(updates: Sequence[RefUpdate], results: Sequence[PushResult]) -> Answer:
    details = {result.outcome: result.detail for result in reversed(results)}
    if PushOutcome.UNKNOWN in details:
        return Answer(EffectState.UNKNOWN, details[PushOutcome.UNKNOWN])
    if PushOutcome.MOVED in details:
        return Answer(EffectState.REFUSED, MOVED)
    if PushOutcome.REFUSED in details:
        return Answer(EffectState.REFUSED, details[PushOutcome.REFUSED])
    return Answer(EffectState.DONE, updates[0].new or "")
