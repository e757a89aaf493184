"""Freeze windows."""

from datetime import UTC, datetime

import pytest

from mergebot.config import ConfigError, read_config
from mergebot.config.policy import windows_of
from mergebot.github import NotSent, Repo
from mergebot.planning.freezes import freeze_at
from tests.scenarios.test_batches import SQUASHED, crowd

NIGHTS = "{days: [Sat], start: 22:00, end: 02:30, zone: europe/berlin}"


@pytest.mark.parametrize(
    ("windows", "at", "until"),
    [
        ("{start: Fri 17:00, end: Mon 08:00}", "2030-01-04 16:59", None),
        ("{start: Fri 17:00, end: Mon 08:00}", "2030-01-04 17:00", "2030-01-07 08:00"),
        ("{start: Fri 17:00, end: Mon 08:00}", "2030-01-07 08:00", None),
        ("{start: Fri 17:00, end: Fri 09:00}", "2030-01-10 12:00", "2030-01-11 09:00"),
        ("{start: sat, end: sun}", "2030-01-05 00:00", "2030-01-07 00:00"),
        ("{start: 2030-12-24, end: 2030-12-26, zone: Asia/Tokyo}", "2030-12-23 15:00", "2030-12-26 15:00"),
        ("{start: sat, end: sun}, {start: 22:00, end: 06:00}", "2030-01-04 23:00", "2030-01-07 06:00"),
        (NIGHTS, "2030-01-06 01:00", "2030-01-06 01:30"),
        (NIGHTS, "2030-01-07 01:00", None),
        (NIGHTS, "2030-03-30 21:00", "2030-03-31 01:30"),  # 02:30 never comes
        (NIGHTS, "2030-10-26 20:00", "2030-10-27 01:30"),  # it comes twice
    ],
)
def test_a_freeze_lasts_until(windows, at, until):
    def seconds(text):
        return text and datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()

    freeze = freeze_at(windows_of(read_config(f"freeze: [{windows}]".encode())), seconds(at), "hotfix")
    assert (freeze and freeze.until) == seconds(until)


@pytest.mark.parametrize(
    ("window", "problem"),
    [
        ("start: 25:00, end: 06:00", "is not a time"),
        ("start: 2030-02-30, end: 2030-03-01", "is not a time"),
        ("start: 2030-02-03, end: 2030-02-01", "ends before"),
        ("start: Fri 17:00, end: 08:00", "alike"),
        ("start: 17:00, end: 17:00", "are the same"),
        ("start: 17:00, end: 18:00, days: someday", "not a day"),
        ("start: 17:00, end: 18:00, zone: Europe/Berln", "did you mean `Europe/Berlin`"),
    ],
)
def test_a_bad_window_is_explained(window, problem):
    with pytest.raises(ConfigError, match=problem):
        read_config(f"freeze: [{{{window}}}]".encode())


def test_only_a_writers_hotfix_lands_in_a_freeze_and_the_rest_when_it_ends(world, desk):
    start, end = (f"{datetime.fromtimestamp(world.now + hours * 3600, UTC):%Y-%m-%d %H:%M}" for hours in (-1, 1))
    world.configure(f"freeze: [{{start: {start}, end: {end}, reason: Sale}}]\njobs: [unit]")
    ordinary, fix = world.queue("Ordinary", "Fix")
    ordinary.label("hotfix", by="tess")
    world.ci.succeed([ordinary])
    assert ordinary.status == "Frozen"
    assert f"{end} UTC: `Sale`" in ordinary.summary

    fix.label("hotfix", by="wendy")
    world.ci.succeed([fix])
    world.ci.succeed([ordinary, fix])  # the same tree in either order
    assert world.landed_on() == [fix]

    world.wait(hours=1)
    assert world.landed_on() == [fix, ordinary]


def test_a_batch_whose_first_merge_never_left_waits_out_a_freeze(world, monkeypatch):
    start, end = (f"{datetime.fromtimestamp(world.now + hours * 3600, UTC):%Y-%m-%d %H:%M}" for hours in (1, 3))
    batch = crowd(world, f"{SQUASHED}\nfreeze: [{{start: {start}, end: {end}}}]")

    def cut_off(*_):
        raise NotSent("no route to GitHub")

    monkeypatch.setattr(Repo, "merge", cut_off)
    world.ci.succeed(batch)
    monkeypatch.undo()
    world.wait(hours=2)
    assert world.landed_on()[1:] == []

    world.wait(hours=1)
    assert world.landed_on()[1:] == batch
