"""Reading the transcript, and checking it for effects that were repeated.

- `waiting`, `queued`, `landed`, `ejected`, `withdrawn`, `place`: a pull request's state, or its place, changed.
- `followed`, `rebased`: a label moved to a new head, under `merge-when-ready`, or for a bot's or a stacked pull
  request.
- `build`, `result`, `retire`: a build was planned, a job reported, or the build is no longer needed.
- `retry`, `flake`, `pardoned`: failed jobs are run again, a flake was recorded, or a failing base was mended.
- `inquiry`, `missed input`, `input mended`: a job failed on the base without a missed input, it failed because of one,
  or it now reads that input.
- `verification`, `waived`: the gate verified a change, or a maintainer waived that.
- `interrupted`, `proven`, `unproven`: a batch was cut short, and what had landed was then proven, or was not.
- `intended`, `sent`, `done`, `refused`, `unknown`: the steps of a write. `intended` after `sent` means that it never
  reached GitHub.
- `uncertain`, `resolved`, `duplicate`: a write stayed unknown, an operator settled it, or GitHub made a second copy.
- `paused`, `resumed`, `prioritised`, `retried`, `dequeued`, `try`, `tried`, `order refused`, `evidence dropped`: what
  came of an order.
- `unanswered`: an order got no reply, since the hour's replies were spent.
- `frozen`, `thawed`: a freeze began or ended.
- `rewritten`: the base was force-pushed. Earlier releases also wrote `holds removed commits`.
- `unreadable`: GitHub failed to answer for a pull request.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from sqlalchemy import Engine
from sqlmodel import Session, col, select

from mergebot.store.repositories import NotFound, queues_of
from mergebot.store.tables import EffectRow, EffectState, TranscriptRow

_LANDING = re.compile(r"(?P<labelling>\d+/\d+/\d+)/land/\d+")
_COMMIT_MADE = re.compile(r"\((?P<commit>[0-9a-f]{40,64})\)$")


@dataclass(frozen=True)
class Line:
    at: float  # when it was written
    base: str  # the queue's branch
    number: int | None  # the pull request's number, or null
    kind: str  # what sort of line it is
    key: str  # the write, build or order that it is about, or empty
    text: str  # what happened, in words
    effect: str = ""  # the kind of write that `key` names, or empty


@dataclass(frozen=True)
class Repetition:
    key: str  # the write's key
    at: float  # when it was repeated
    problem: str  # what went wrong, in words


def history(database: Engine, repository: str, *, base: str | None = None, number: int | None = None) -> list[Line]:
    """In the order in which it was written."""
    with Session(database) as session:
        bases = {queue.id: queue.base for queue in queues_of(session, repository) if base in (None, queue.base)}
        if not bases:
            raise NotFound(f"{repository} has no queue for {base}")
        rows = session.exec(
            select(TranscriptRow, EffectRow.kind)
            .outerjoin(EffectRow, col(EffectRow.key) == TranscriptRow.key)
            .where(col(TranscriptRow.queue).in_(bases), number is None or col(TranscriptRow.number) == number)
            .order_by(col(TranscriptRow.id))
        )
        return [
            Line(row.at, bases[row.queue], row.number, row.kind, row.key, row.text, effect or "")
            for row, effect in rows
        ]


def repetitions(lines: Sequence[Line], *, is_harmless: Callable[[str], bool]) -> list[Repetition]:
    """Whatever happened more than once. `is_harmless` says whether a kind of effect may be repeated at will.

    Pruning cuts a history's beginning off, which can hide a repetition but never suggests one.
    """
    copies = (Repetition(line.key, line.at, "GitHub made a second copy") for line in lines if line.kind == "duplicate")
    found = [*_repeated_effects(lines, is_harmless), *_repeated_landings(lines), *copies]
    return sorted(found, key=lambda repetition: repetition.at)


def _repeated_effects(lines: Sequence[Line], is_harmless: Callable[[str], bool]) -> Iterator[Repetition]:
    done: set[str] = set()
    unanswered: set[str] = set()
    for line in lines:
        if line.kind == EffectState.SENT:
            if line.key in done:
                yield Repetition(line.key, line.at, "sent again after it was done")
            elif line.key in unanswered and not is_harmless(line.effect):
                yield Repetition(line.key, line.at, "sent again with no unknown outcome in between")
            unanswered.add(line.key)
        elif line.kind == EffectState.DONE:
            if line.key in done:
                yield Repetition(line.key, line.at, "done twice")
            done.add(line.key)
        elif line.kind in (EffectState.UNKNOWN, EffectState.REFUSED, EffectState.INTENDED):  # or it never left
            unanswered.discard(line.key)


def _repeated_landings(lines: Sequence[Line]) -> Iterator[Repetition]:
    """The read-back of an attempt that was lost finds the commit of a later one. That is still one landing."""
    first: dict[str, Line] = {}
    for line in lines:
        if line.kind == EffectState.DONE and (landing := _LANDING.fullmatch(line.key)):
            earlier = first.setdefault(landing["labelling"], line)
            if _made(earlier) != _made(line) and earlier.key != line.key:
                yield Repetition(line.key, line.at, f"landed twice, first by {earlier.key}")


def _made(line: Line) -> str:
    named = _COMMIT_MADE.search(line.text)
    return named["commit"] if named else line.key
