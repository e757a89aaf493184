"""One seeded episode, from an empty repository to a drained queue.

Webhooks are stored directly, without the ingress, which has tests of its own. Most episodes also do without sockets,
which take longer than all else together.
"""

import json
import random
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sqlalchemy import Engine, Row, event
from sqlmodel import Session, func, select

from mergebot.engine import Bot
from mergebot.engine.clock import SteadyClock
from mergebot.engine.effects.protocol import WATCH_SECONDS
from mergebot.git import Git
from mergebot.github import GitHubError
from mergebot.settings import Settings
from mergebot.store import open_database, operations
from mergebot.store.queues import upsert
from mergebot.store.tables import EntryRow, HintRow, QueueRow
from mergebot.testing.chaos.ci import Ci
from mergebot.testing.chaos.direct_git import DirectGit
from mergebot.testing.chaos.judge import Judge, Ruling
from mergebot.testing.chaos.machine import Machine
from mergebot.testing.chaos.mischief import Crashes, Killed, Mischief, blind_retries, kind_of
from mergebot.testing.chaos.people import People, Regulars, Stackers, Way
from mergebot.testing.chaos.stage import REPOSITORY, Feature, Stage, Timeline
from mergebot.testing.sandbox import Attempted, Fault, Injection, Sandbox
from webhooks import Delivery

_SWEEP_SECONDS = 180.0
_FAULTS_LAST = 15 * 60.0
_DRAINS_WITHIN = 60 * 60.0  # after the last fault
_TICK = 5.0  # after which a bot that could not do what was due looks again
_OVER_SOCKETS = 50  # one seed in so many
_PEOPLE = (People, Regulars, Stackers, People, People, Regulars, People, People)  # each for four seeds in turn
_OWN_RUNS, _DAMAGE, _CLOCK_JUMPS = 0.2, 0.15, 0.15  # shares of the episodes

_STORE_DELIVERY = upsert("sqlite")(Delivery).on_conflict_do_nothing()
_HINTED = select(func.min(HintRow.due_at)).where(HintRow.queue == QueueRow.id).scalar_subquery()
_QUEUES = select(QueueRow.wake_at, QueueRow.not_before, QueueRow.alarm, _HINTED.label("hinted"))


@dataclass(frozen=True)
class Options:
    fault_rate: float = 0.1
    blind_retries: bool = False
    sockets: bool = False  # for every seed


def play(seed: int, options: Options) -> Ruling:
    with ExitStack() as cleanup:
        directory = Path(cleanup.enter_context(TemporaryDirectory(prefix="mergebot-chaos-")))
        cleanup.enter_context(blind_retries() if options.blind_retries else nullcontext())
        return _Episode(seed, options, directory, cleanup).play()


class _Episode:
    def __init__(self, seed: int, options: Options, directory: Path, cleanup: ExitStack) -> None:
        self._seed, self._dice, self._timeline = seed, random.Random(seed), Timeline()
        self._sandbox = sandbox = cleanup.enter_context(Sandbox(directory / "sandbox", clock=self._timeline.clock))
        sandbox.webhooks.hold()
        sandbox.enforce_limits()
        over_sockets = options.sockets or seed % _OVER_SOCKETS == 0
        origin = cleanup.enter_context(closing((Git if over_sockets else DirectGit)(sandbox.repo_path(REPOSITORY))))
        self._stage = stage = Stage(sandbox, origin, self._timeline, self._dice)
        cleanup.callback(stage.objects.close)
        self._machine = Machine(stage, random.Random(self._dice.random()))
        if over_sockets:
            stage.had.add(Feature.SOCKETS)
        else:
            cleanup.enter_context(self._machine.without_sockets())
        ci = Ci(stage, on_pull_requests=self._dice.random() < _OWN_RUNS)
        self._people = _PEOPLE[seed // 4 % len(_PEOPLE)](stage, ci)
        self._way = self._dice.choice([Way.PUSH, Way.PUSH, Way.PUSH, Way.MERGE, Way.SQUASH, Way.REBASE])
        self._mischief = Mischief(self._dice, options.fault_rate)
        everywhere = self._dice.random() < options.fault_rate / 4  # such an episode costs as much as six others
        self._crashes = Crashes(self._dice, options.fault_rate / 10, everywhere=everywhere)
        cleanup.enter_context(self._crashes.armed())
        self._races: set[int] = set()
        self._settings = Settings.model_validate(
            {name[len("MERGEBOT_") :].lower(): value for name, value in sandbox.env.items()}
            | {"database_url": None, "in_flight_seconds": 300}
        )
        self._database = cleanup.enter_context(empty_database(directory / "mergebot.db"))
        self._start_the_bot()

    def _start_the_bot(self) -> None:
        self._clock = SteadyClock(self._machine.clock, self._database, "chaos", self._timeline.clock)
        self._bot = Bot(self._settings, self._database, holder="chaos", clock=self._clock)

    def _set_up(self) -> None:
        dice, timeline, sandbox = self._dice, self._timeline, self._sandbox
        crowded = dice.random() < 0.5
        self._people.set_up(self._way, needs_review=dice.random() < 0.3, crowded=crowded)
        if isinstance(self._people, Regulars):
            sandbox.switches.indirect_merge_closes_issues = dice.random() < 0.25
        sandbox.faults.choose, sandbox.webhooks.choose_fault = self._choose_fault, self._mischief.webhook
        changes = dice.randint(3, 4) if crowded else dice.randint(1, 3)
        for _ in range(max(1, changes - 1) if isinstance(self._people, Stackers) else changes):  # one is a stack
            timeline.after(dice.uniform(0, 10 if crowded else 60), self._people.propose)
        for upset in (self._people.push_by_hand, sandbox.expire_tokens, self._limit_rate):
            if dice.random() < 2 * self._mischief.rate:
                timeline.after(dice.uniform(20, 200), upset)
        for upset, share in ((self._machine.damage_the_mirror, _DAMAGE), (self._machine.upset_the_clock, _CLOCK_JUMPS)):
            if dice.random() < share and self._mischief.rate:
                timeline.after(dice.uniform(30, 150), upset)

    def play(self) -> Ruling:
        timeline, sandbox = self._timeline, self._sandbox
        self._set_up()
        drained = self._run(until=timeline.now + _FAULTS_LAST)
        self._mischief.rate, self._crashes.rate, self._crashes.everywhere = 0, 0, False
        if not drained or self._next_wake(timeline.now) is not None:
            drained = self._run(until=timeline.now + _DRAINS_WITHIN)
        while (late := sandbox.faults.next_late) is not None:
            self._advance(late)
            drained &= self._run(until=timeline.now + _DRAINS_WITHIN)
        if self._people.give_up():
            drained &= self._run(until=timeline.now + _DRAINS_WITHIN)
        if not self._is_idle():
            timeline.advance(timeline.now + WATCH_SECONDS)
            drained &= self._run(until=timeline.now + _DRAINS_WITHIN)
        judge = Judge(self._stage, self._people, self._database, self._races, self._settings.in_flight_seconds)
        return judge.rule(self._seed, self._way, crashes=self._crashes.count, drained=drained and self._is_idle())

    def _limit_rate(self) -> None:
        self._sandbox.rate_limit(60)
        self._stay_awake(60)

    def _stay_awake(self, seconds: float) -> None:
        """While GitHub hides things from the bot, a sweep that finds nothing is no sign of rest."""
        self._timeline.after(seconds + 1, lambda: None)

    def _choose_fault(self, write: Attempted) -> Injection | None:
        injection = self._mischief.write(write)
        if injection and injection.fault is Fault.STALE_READS:
            self._stay_awake(injection.seconds)
        if kind_of(write) in ("push landing", "merge API") and self._dice.random() < self._mischief.rate / 2:
            self._races.add(write.serial)
            self._people.push_by_hand()
        elif kind_of(write) == "merge API" and self._people.opted_in and self._dice.random() < 2 * self._mischief.rate:
            # Only a slow merge leaves people the time to interrupt a batch.
            self._timeline.after(30, self._people.think_again)
            return Injection(Fault.LATE, 90.0)
        return injection

    def _run(self, until: float) -> bool:
        """Returns whether all came to rest before that time: a sweep then finds nothing more to do."""
        timeline, next_sweep = self._timeline, self._timeline.now
        while timeline.now < until:
            sweeps = timeline.now >= next_sweep
            next_sweep = timeline.now + _SWEEP_SECONDS if sweeps else next_sweep
            writes = len(self._sandbox.ledger)
            worked = self._let_the_bot_work(sweeps)
            self._people.look_around()
            wake = self._next_wake(timeline.now + (0 if worked else _TICK))
            due = [at for at in (timeline.next_at, wake) if at is not None and at < until]
            if (
                sweeps
                and not due
                and timeline.next_at is None
                and writes == len(self._sandbox.ledger)
                and self._is_drained()
            ):
                return True
            # With nothing else ahead, there is no need to wait for the sweep that will confirm it.
            next_sweep = next_sweep if due else min(next_sweep, timeline.now + 30)
            self._advance(max(timeline.now + 0.1, min([*due, next_sweep, self._sandbox.faults.next_late or until])))
        return False

    def _advance(self, to: float) -> None:
        """People act on what GitHub has done by then."""
        self._timeline.now = max(self._timeline.now, to)
        self._sandbox.faults.commit_late()
        self._people.look_around()
        self._timeline.advance(to)

    def _let_the_bot_work(self, sweeps: bool) -> bool:
        """Returns whether it began a pass."""
        self._store_webhooks()
        due: list[int] = []
        try:
            if self._clock.settle():
                if sweeps:
                    with suppress(GitHubError):  # it was refused, and the next one will not be
                        self._bot.sweep()
                self._bot.route()
                due = self._bot.due()
            else:
                self._stay_awake(_TICK)
            for queue in due:
                self._bot.run(queue)
        except Killed:
            self._start_the_bot()
        if due and self._is_paused():
            operations.resume(self._database, REPOSITORY, None, by="the operator", now=self._clock())
        if self._store_webhooks():
            self._timeline.after(0.1, lambda: None)
        return bool(due)

    def _store_webhooks(self) -> bool:
        """What the ingress does, less the HTTP, which has tests of its own."""
        deliveries = self._sandbox.webhooks.take()
        now = self._clock()
        rows = [{"guid": one.guid, "event": one.event, "body": one.body, "received_at": now} for one in deliveries]
        self._people.heard |= {
            json.loads(one.body)["comment"]["id"] for one in deliveries if one.event == "issue_comment"
        }
        if rows:
            with self._database.begin() as connection:
                connection.execute(_STORE_DELIVERY, rows)
        return bool(rows)

    def _next_wake(self, soonest: float) -> float | None:
        """When a queue falls due. One that is overdue is put at `soonest`."""
        times = [(at, queue.not_before) for queue in self._queues() for at in (queue.wake_at, queue.hinted)]
        ahead = self._clock() - self._timeline.now
        wakes = (max(at, not_before) - ahead for at, not_before in times if at is not None)
        return min((at if at > self._timeline.now else soonest for at in wakes), default=None)

    def _is_paused(self) -> bool:
        return any(queue.alarm for queue in self._queues())

    def _queues(self) -> list[Row[Any, Any, Any, Any]]:
        with self._database.connect() as connection:
            return list(connection.execute(_QUEUES))

    def _is_drained(self) -> bool:
        if not operations.is_any_queue_in_use(self._database):
            return True
        held_up = {pull.number for pull in self._people.held_up()}
        with Session(self._database) as session:
            left = {entry.number for entry in session.exec(select(EntryRow)) if entry.active}
        return bool(left) and left <= held_up

    def _is_idle(self) -> bool:
        with Session(self._database) as session:
            return all(session.exec(select(QueueRow.idle)))


@contextmanager
def empty_database(path: Path) -> Iterator[Engine]:
    """One at a time: a process's episodes share an engine, since SQLAlchemy compiles every statement anew for each."""
    engine, content = _migrated()
    path.write_bytes(content)

    def redirect(_dialect: object, _record: object, arguments: list[str], _options: object) -> None:
        arguments[0] = str(path)

    event.listen(engine, "do_connect", redirect)
    try:
        yield engine
    finally:
        engine.dispose()
        event.remove(engine, "do_connect", redirect)


@cache
def _migrated() -> tuple[Engine, bytes]:
    with TemporaryDirectory(prefix="mergebot-chaos-") as directory:
        path = Path(directory, "empty.db")
        engine = open_database(f"sqlite:///{path}")
        engine.dispose()  # closing the last connection folds the write-ahead log into the file
        return engine, path.read_bytes()
