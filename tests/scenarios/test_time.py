"""An outage or a wrong clock ejects nobody, and the trouble ends when its cause does."""

import pytest

from mergebot.engine.runtime import ClockWatch
from mergebot.github import App, Repo, Unavailable
from mergebot.planning.ci.verdicts import Outage, Timeouts
from mergebot.store import chores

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


def test_work_waits_out_a_jump_of_the_clock_and_one_that_stands_ejects_nobody(world):
    [change] = world.queue("Change")
    steady = [0]
    watch = ClockWatch(world.bot, lambda: steady[0])

    def after(seconds, jump=0):
        steady[0] += seconds
        world.now += seconds + jump
        return watch.is_steady()

    assert [after(1), after(1, +DAY), after(15), after(1, -DAY)] == [True, False, False, True]
    assert [after(1, +DAY), after(59), after(2)] == [False, False, True]
    world.settle()
    assert change.status == "Queued"
