"""The landing of proven changes: `next_step` and `last_check` before the write, and `outcome` after it.

`for_the_tip` says how to prove a base that an interrupted batch has left on an untested tree.
"""

import re
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Protocol

from mergebot.planning.certificate import Certificate
from mergebot.planning.facts import Rules
from mergebot.planning.lifecycles import BatchState, EffectState, LandingState
from mergebot.planning.model import Build, Digests, Method, Outcome
from mergebot.planning.reasons import Ejection, Landing, Reason, Withdrawal
from mergebot.planning.scheduler.suspicion import MOST_INTERRUPTIONS
from mergebot.planning.stacks import UNLINKED, Links

NEEDS_ACCESS = "The App needs write access to Contents, and to Workflows if the change edits one."

_MOST_UNANSWERED = 3
"""Requests to land one change that GitHub leaves unanswered. The change is then ejected."""
_NEXT_TRY_WITHIN = 10.0  # of when it is due
# How often to try after refusals that pass by themselves: GitHub's records lag behind a moved branch or a fresh check.
# The bot has made the merge itself, so "not mergeable" means that GitHub is still working that out.
_TRIES = {
    re.compile(r"branch was modified|is not mergeable|try the merge again", re.IGNORECASE): 8,
    re.compile(r"branch is out of date|\b(is|are|\d) (expected|pending|queued)|in progress", re.IGNORECASE): 5,
}


class Attempt(Protocol):
    """A stored landing."""

    at: float
    state: LandingState
    by_push: bool
    carrier: str
    refusal: str


@dataclass(frozen=True)
class ProvenChange:
    number: int
    method: Method
    attempts: Sequence[Attempt] = ()
    queued: bool = True
    hotfix: bool = False
    at_the_gate: bool = False
    links: Links = UNLINKED
    base: str | None = None  # its pull request's, once that has been read again


class Facts(Protocol):
    """Of some changes on one tip of the base. Each method looks afresh, and many cost a request or a fetch."""

    base: str
    rules: Rules
    state: BatchState
    now: float

    def is_paused(self) -> bool: ...  # or an order waits that may stop this landing
    def is_frozen(self) -> bool: ...
    def read_again(self, count: int) -> Sequence[ProvenChange]: ...  # all, once admission has reviewed the first few
    def results_changed(self) -> bool: ...
    def was_force_pushed(self) -> bool: ...
    def base_has_moved(self) -> bool: ...
    def changes_nothing(self, number: int) -> bool: ...
    def landed_late(self, number: int) -> bool: ...  # by an earlier request, since this pass began
    def is_on_the_base(self, number: int) -> bool: ...
    def certificate(self) -> Certificate | None: ...
    def rebases_differently(self) -> int | None: ...  # the first whose commits, replayed, give another tree
    def may_push_batches(self) -> bool: ...


class Halt(Enum):
    WAIT = auto()  # for something that will wake the queue
    RETRY = auto()  # soon, though nothing may wake the queue
    REPLAN = auto()
    DROP_BATCH = auto()  # nothing of it has landed, and it would stand in the way of hotfixes and builds
    INTERRUPT_BATCH = auto()


@dataclass(frozen=True)
class Later:
    at: float


@dataclass(frozen=True)
class Remove:
    number: int
    reason: Reason


@dataclass(frozen=True)
class Send:
    """Push them all, or else merge the first."""

    batch: Sequence[ProvenChange]
    certificate: Certificate
    by_push: bool
    clear_first: bool  # GitHub merges only once the bot's own check is green


Step = Halt | Later | Remove | Send


def next_step(batch: Sequence[ProvenChange], facts: Facts) -> Step:
    """For the rest of the batch that is under way, or else for a proposal."""
    under_way = facts.state in (BatchState.PLANNED, BatchState.MERGING)
    return _at_no_cost(batch, facts, under_way=under_way) or _on_reading_again(batch, facts, under_way=under_way)


def _at_no_cost(batch: Sequence[ProvenChange], facts: Facts, *, under_way: bool) -> Step | None:
    if facts.state is BatchState.PLANNED and _is_held(batch, facts):
        return Halt.DROP_BATCH
    if facts.state is not BatchState.NONE and not (all(one.queued for one in batch) and facts.certificate()):
        return Halt.INTERRUPT_BATCH if under_way else Halt.WAIT  # for the tip's build
    if _is_held(batch, facts):
        return Halt.WAIT
    for one in batch:
        if one.attempts and facts.now < (ready_at := _ready_at(one.attempts)):
            return Later(ready_at)
    for one in batch:
        if sum(attempt.state == LandingState.OPEN for attempt in one.attempts) >= _MOST_UNANSWERED:
            return Remove(one.number, Ejection.MERGE_UNANSWERED(requests=_MOST_UNANSWERED))
    return None


def _on_reading_again(planned: Sequence[ProvenChange], facts: Facts, *, under_way: bool) -> Step:
    count = 1 if under_way else len(planned)  # the rest of one under way are read in their turn
    batch = facts.read_again(count)
    if any(one.base is None for one in batch[:count]):
        return Halt.WAIT if all(one.queued for one in batch[:count]) else Halt.REPLAN
    if not _is_as_planned(batch[:count], planned, facts.base) or facts.results_changed() or facts.was_force_pushed():
        return Halt.REPLAN
    first = batch[0]
    if first.method is not Method.MERGE and facts.changes_nothing(first.number):  # a merge still joins two histories
        empty = Remove(first.number, Ejection.CHANGES_NOTHING(base=facts.base))
        return Halt.REPLAN if facts.base_has_moved() else _if_on_the_base(first, facts) or empty
    if not (certificate := facts.certificate()):
        return Halt.RETRY
    if any(one.method is Method.REBASE for one in batch) and (number := facts.rebases_differently()):
        return Remove(number, Ejection.REBASE_DIFFERS())
    by_push = _may_push(batch, facts, under_way=under_way)
    return Send(batch, certificate, by_push, clear_first=facts.rules.requires_own_check and not by_push)


def last_check(send: Send, facts: Facts) -> Step:
    """Once all else is ready, so that nothing slow comes between this and the write."""
    if facts.base_has_moved() or _is_held(send.batch, facts):
        return Halt.REPLAN
    return next(filter(None, (_if_on_the_base(one, facts) for one in send.batch)), send)


def _is_held(batch: Sequence[ProvenChange], facts: Facts) -> bool:
    """A freeze lets a batch that has begun finish, or the base would stay on an untested tree."""
    frozen = facts.is_frozen() and facts.state is not BatchState.MERGING and not all(one.hotfix for one in batch)
    return frozen or facts.is_paused()


def _is_as_planned(due: Sequence[ProvenChange], planned: Sequence[ProvenChange], base: str) -> bool:
    """GitHub merges into a pull request's own base, and a native stack with all below it."""
    return all(
        (one.method, one.base) == (planned[place].method, base)
        and set(one.links.after) <= {ahead.number for ahead in due[:place]}
        and (len(due) == 1 or not (one.at_the_gate or one.links.lands_alone))
        for place, one in enumerate(due)
    )


def _if_on_the_base(one: ProvenChange, facts: Facts) -> Step | None:
    if facts.landed_late(one.number):
        return Halt.REPLAN
    return Remove(one.number, Withdrawal.ON_THE_BASE()) if facts.is_on_the_base(one.number) else None


def _may_push(batch: Sequence[ProvenChange], facts: Facts, *, under_way: bool) -> bool:
    """A change that was refused by itself goes through the merge API from then on."""
    if any(one.method is not Method.MERGE for one in batch):
        return False
    if len(batch) > 1:
        return not under_way and facts.may_push_batches()
    refused = any(attempt.refusal and not attempt.carrier for attempt in batch[0].attempts)
    return facts.rules.may_push and not refused and not batch[0].links.native


def _ready_at(attempts: Sequence[Attempt]) -> float:
    """A change waits if GitHub has only just refused it, or keeps failing to land it."""
    return attempts[-1].at + max(_retry_delay(_refusals(attempts)) or 0, min(len(attempts) - 2, 60))


def cleared_until(attempts: Sequence[Attempt]) -> float:
    """When the next try after the merge API's last refusal is overdue."""
    times = [one.at for one in attempts if one.refusal and not one.by_push]
    return times[-1] + (_retry_delay(_refusals(attempts)) or 0) + _NEXT_TRY_WITHIN if times else 0


def _refusals(attempts: Sequence[Attempt]) -> list[str]:
    return [one.refusal for one in attempts if one.refusal and not one.by_push]


def _retry_delay(refusals: Sequence[str]) -> float | None:
    """How long to wait after the merge API's refusals of one change, or None to give up."""
    if not refusals:
        return 0
    tries = next((tries for words, tries in _TRIES.items() if words.search(refusals[-1])), 1)
    return 2 ** (len(refusals) - 1) if len(refusals) < tries else None


class Effect(Protocol):
    """A landing's stored effect, after a read-back."""

    state: EffectState
    detail: str
    moved: bool
    sent_at: float
    watch_until: float


@dataclass(frozen=True)
class Landed:
    commit: str


@dataclass(frozen=True)
class Failed:
    refusal: str = ""  # GitHub's words, if they count against the change


def outcome(effect: Effect | None, now: float, in_flight: float) -> Landed | Failed | Later | None:
    """While it is `Later`, no other landing may begin. None leaves it open, in case the request comes very late."""
    if effect is None or effect.state == EffectState.INTENDED:
        return Failed()
    if effect.state == EffectState.DONE:
        return Landed(effect.detail)
    if effect.state == EffectState.REFUSED:
        return Failed("" if effect.moved else effect.detail)
    if now < effect.sent_at + in_flight:
        return Later(min(2 * now - effect.sent_at + 1, effect.sent_at + in_flight))  # twice as long each time
    return Failed() if now >= effect.watch_until else None


def is_final(refusal: str, earlier: Sequence[Attempt], *, by_push: bool) -> bool:
    """A refused push is tried through the merge API. That API's refusals are final, or soon become so."""
    return bool(refusal) and not by_push and _retry_delay([*_refusals(earlier), refusal]) is None


def after_a_merge(*, inner: bool, fetched: bool, as_tested: bool) -> LandingState:
    """Whatever tree an inner member of a batch made, a later certificate has to cover its commit."""
    if inner and fetched:
        return LandingState.PASSED_OVER
    return LandingState.LANDED if as_tested else LandingState.FAILED


def advice_on(refusal: str, *, native: bool = False) -> str:
    """From GitHub's words alone. Those for a `native` stack that is out of date are not documented."""
    if "not accessible by integration" in refusal or "workflow" in refusal:
        return NEEDS_ACCESS
    if native:
        return 'If the stack is behind its base, press "Rebase stack": GitHub may merge only one that is up to date.'
    if re.search("expected|up to date|out of date", refusal):
        return "If the branch requires pull requests to be up to date, switch that off: the queue replaces it."
    return ""


def for_the_tip(
    lacks: Digests, builds: Sequence[Build], retries: int, run_once: Container[str], *, since: str, tip: str
) -> Digests | Reason:
    """Those of the lacking jobs that no build is running, or else why there is no use in building the tip."""
    if not lacks:
        return Landing.BATCH_UNTESTABLE(since=since)
    allowed, wanted = {Outcome.FAILED: retries, Outcome.UNPROVEN: 0}, {}
    for job, digest in sorted(lacks.items()):
        seen: Counter[Outcome] = Counter()
        tried = [build for build in builds if build.plan.get(job) == digest]
        for result in (build.result(job) for build in tried):
            seen[result.outcome] += result.outcome is not Outcome.PENDING
            if seen[result.outcome] > (0 if job in run_once else allowed.get(result.outcome, MOST_INTERRUPTIONS - 1)):
                reason = Landing.BATCH_FAILED(since=since, tip=tip, result=result.reason, url=result.url)
                return replace(reason, url=result.url)
        if not any(build.open and build.result(job).outcome is Outcome.PENDING for build in tried):
            wanted[job] = digest
    return wanted
