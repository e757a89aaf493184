"""An outage or a wrong clock ejects nobody, and the trouble ends when its cause does."""

import pytest
from sqlmodel import func, select, update

from mergebot.engine.clock import SteadyClock
from mergebot.engine.runtime import Runtime
from mergebot.github import App, Repo, Unavailable
from mergebot.planning.ci.verdicts import Outage, Timeouts
from mergebot.store import chores, retention
from mergebot.store.tables import BuildRow, EffectRow, TranscriptRow
from mergebot.testing.sandbox import Fault
from tests.scenarios.test_faults import spoil

DAY = 24 * 60 * 60


def unavailable(*_, **__):
    raise Unavailable("502")


@pytest.mark.parametrize(
    ("failed_at", "start_by", "finish_by"),
    [
        ([], 10, 120),
        ([8], 19, 120),
        ([115], 126, 126),
        ([20, 50, 80], 91, 120),
        ([20, 22, 24, 26], 37, 147),
        ([20, 22, 24, 26, 60], 71, 147),
        ([-30, -28, -26, -24], 10, 120),
    ],
)
def test_timeouts_in_minutes_after_github_has_failed(failed_at, start_by, finish_by):
    begun, outage = 1e6, Outage()
    for minute in failed_at:
        outage = outage.extended(begun + 60 * minute, begun + 60 * (minute + 1))

    timeouts = Timeouts(outage=outage)

    assert (timeouts.start_by(begun), timeouts.finish_by(begun)) == (begun + 60 * start_by, begun + 60 * finish_by)


@pytest.mark.parametrize("read", ["branch", pytest.param("checks", marks=pytest.mark.slow)])
def test_an_outage_does_not_count_against_the_start_of_a_build(world, monkeypatch, read):
    [change] = world.queue("Change")
    monkeypatch.setattr(Repo, read, unavailable)
    world.wait(minutes=11)
    monkeypatch.undo()

    world.wait(minutes=9)
    assert change.status == "Queued"

    world.wait(minutes=2)
    assert "never started" in change.comments[0]


def test_an_outage_that_only_the_sweep_saw_does_not_count_either(world, monkeypatch):
    [change] = world.queue("Change")
    world.wait(minutes=9)
    monkeypatch.setattr(App, "installations", unavailable)
    with pytest.raises(Unavailable):
        world.sweep()
    monkeypatch.undo()

    world.wait(minutes=2)

    assert change.status == "Queued"


@pytest.mark.parametrize("restart", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_clock_that_was_a_day_ahead_stops_nothing(world, restart, caplog):
    change = world.open_pull_request("Change")
    world.bot.clock = lambda: world.now + DAY
    change.label()
    assert chores.claim(world.bot.database, "sweep", every=30, now=world.bot.clock())

    world.bot.clock = lambda: world.now
    if restart:
        world.restart_bot()
    world.wait(minutes=1)
    world.ci.succeed([change])
    world.wait(minutes=1)

    assert change.status == "Landed"
    assert chores.claim(world.bot.database, "sweep", every=30, now=world.now)
    assert "seconds ahead" in caplog.text
    with world.bot.database.connect() as connection:
        assert connection.scalar(select(func.max(EffectRow.watch_until))) < world.now + DAY / 2


class Machine:
    """Gives the story's bot the clock of a real one, and makes that jump."""

    def __init__(self, world):
        self.world, self.steady = world, 0
        self.clock = SteadyClock(lambda: world.now, world.bot.database, world.bot.holder, lambda: self.steady)
        world.bot.clock = self.clock

    def after(self, seconds, jump=0):
        """Whether work may start then."""
        self.steady += seconds
        self.world.now += seconds + jump
        return self.clock.settle()


def test_work_waits_out_a_jump_of_the_clock_and_one_that_stands_ejects_nobody(world):
    [change] = world.queue("Change")
    after = Machine(world).after

    assert [after(1), after(1, +DAY), after(15), after(1, -DAY)] == [True, False, False, True]
    assert [after(1, +DAY), after(59), after(2)] == [False, False, True]
    assert world.bot.clock() == world.now
    world.settle()
    assert change.status == "Queued"


@pytest.mark.slow
@pytest.mark.parametrize("restart", [False, True])
def test_a_jump_of_the_clock_does_not_end_the_wait_for_a_request_in_flight(world, restart):
    [change] = world.queue("Change")
    ahead = [0]

    def start_the_clock():
        bot = world.bot
        bot.clock = SteadyClock(lambda: world.now + ahead[0], bot.database, bot.holder, lambda: world.now)
        bot.clock.settle()

    start_the_clock()
    spoil(world, "comment", Fault.LATE, seconds=90)
    world.ci.fail([change])

    ahead[0] = 10 * 60
    if restart:
        start_the_clock()
    for seconds in (0, 61):
        world.now += seconds
        world.bot.clock.settle()
    world.sweep()
    world.wait(minutes=1)
    world.sweep()

    assert (len(world.writes("comment")), len(change.comments)) == (1, 1)


@pytest.mark.parametrize("lasts", [15, 61])
def test_a_jump_in_the_middle_of_a_pass_ejects_nobody_and_stores_no_wrong_time(world, monkeypatch, lasts):
    [change] = world.queue("Change")
    machine, checks, before = Machine(world), Repo.checks, world.now

    def jump(*arguments, **options):
        monkeypatch.undo()
        answer = checks(*arguments, **options)
        assert [machine.after(0, +DAY), machine.after(lasts)] == [False, lasts > 60]
        return answer

    monkeypatch.setattr(Repo, "checks", jump)
    world.now += 30
    with world.bot.database.begin() as connection:
        connection.execute(update(BuildRow).values(deadline=world.now))
    world.bot.sweep()
    world.bot.run(*world.bot.due())

    with world.bot.database.connect() as connection:
        assert connection.scalar(select(func.max(TranscriptRow.at))) < before + 120
        assert connection.scalar(select(BuildRow.deadline)) < before + DAY
    assert world.now > before + DAY
    assert change.status == "Queued"


def test_nothing_is_pruned_by_a_clock_that_github_refuses(world, monkeypatch):
    pruned = []
    monkeypatch.setattr(retention, "prune", lambda database, now: pruned.append(now))
    runtime = Runtime(world.bot)
    with monkeypatch.context() as refusal:
        refusal.setattr(App, "installations", unavailable)
        runtime._sweep(out_of_turn=True)
    assert pruned == []

    runtime._sweep(out_of_turn=True)
    assert pruned == [world.now]
