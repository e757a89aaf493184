"""A campaign can be stopped and resumed, and outlives an episode that raises."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from mergebot.cli import main
from mergebot.testing.chaos import campaign
from mergebot.testing.chaos.judge import Grade, Graded, Ruling
from mergebot.testing.chaos.people import Way


@pytest.fixture
def played(monkeypatch):
    """The seeds played so far, in episodes that take no time. Seed 13 raises."""
    seeds = []

    def play(seed, options):
        seeds.append(seed)
        if seed == 13:
            raise KeyError("unlucky")
        return Ruling(seed, Way.SQUASH, 2, writes=5, faults=1, graded=[Graded("merge API", "none", Grade.ONCE)])

    monkeypatch.setattr(campaign, "play", play)
    return seeds


@pytest.fixture
def record(tmp_path):
    return tmp_path / "record.jsonl"


def chaos(*options):
    return CliRunner().invoke(main, ["chaos", "--processes", "1", "--json", *map(str, options)])


def seeds_in(record):
    return [json.loads(line)["ruling"]["seed"] for line in record.read_text().splitlines()]


def test_a_resumed_run_plays_only_what_is_missing_and_reports_it_all(played, record):
    chaos("--episodes", 2, "--record", record)
    resumed = chaos("--episodes", 4, "--record", record)

    assert played == seeds_in(record) == [0, 1, 2, 3]
    assert resumed.stdout == chaos("--episodes", 4).stdout


@pytest.mark.parametrize("other", [("--fault-rate", 0.2), ("--blind-retries",), ("--seed", 5)])
def test_other_options_and_other_seeds_do_not_count(played, record, other):
    chaos("--episodes", 1, "--record", record, *other)

    assert json.loads(chaos("--episodes", 1, "--record", record).stdout)["writes"] == 5
    assert len(played) == len(seeds_in(record)) == 2


@pytest.mark.parametrize("kept", [1, 60, -1])
def test_the_seed_of_a_torn_last_line_is_played_again(played, record, kept):
    chaos("--episodes", 2, "--record", record)
    first, second = record.read_bytes().splitlines(keepends=True)
    record.write_bytes(first + second[:kept])

    assert chaos("--episodes", 2, "--record", record).exit_code == 0
    assert played == [0, 1, 1]
    assert record.read_bytes() == first + second


@pytest.mark.parametrize("content", [b"notes\n", b"no newline", b'{"job": "lint"}\n{"opt', b"\xff\xfe\n", b"[]"])
def test_a_file_of_something_else_is_refused_and_left_alone(played, record, content):
    record.write_bytes(content)

    refused = chaos("--record", record)

    assert refused.exit_code == 2
    assert "is not a record of `mergebot chaos`: line 1" in refused.stderr
    assert (record.read_bytes(), played) == (content, [])


def test_a_file_that_cannot_be_written_is_refused_before_anything_is_played(played, tmp_path):
    refused = chaos("--record", tmp_path / "absent" / "record.jsonl")

    assert (refused.exit_code, played) == (2, [])
    assert "No such file or directory" in refused.stderr


def test_an_exception_fails_its_seed_alone_and_is_remembered(played, record):
    for _ in range(2):
        run = chaos("--seed", 12, "--episodes", 3, "--record", record)

        assert (run.exit_code, json.loads(run.stdout)["failed_seeds"]) == (1, [13])
        assert run.stderr.startswith("seed 13: the episode raised KeyError('unlucky') at ")
    assert played == [12, 13, 14]


def test_a_killed_run_leaves_its_rulings_and_no_workers(record, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    command = [Path(sys.executable).with_name("mergebot"), "chaos", "--processes", "2", "--record", record]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
        while run.poll() is None and not (record.exists() and record.read_bytes().endswith(b"\n")):
            time.sleep(0.05)
        run.kill()
        run.communicate(timeout=120)  # the workers hold the pipe open for as long as they live
    before = record.read_bytes()

    assert chaos("--episodes", 1, "--seed", seeds_in(record)[0], "--record", record).exit_code == 0
    assert record.read_bytes() == before
