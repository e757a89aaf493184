"""A quick turn of the simulation, and proof that its judge can see harm. `mergebot chaos` is the long one."""

import json

import pytest
from click.testing import CliRunner

from mergebot.cli import main
from mergebot.engine import batches, scheduling
from mergebot.planning.scheduler import Land, Schedule
from mergebot.testing.chaos.episode import Options, play
from mergebot.testing.chaos.mischief import Mischief, kind_of
from mergebot.testing.chaos.stage import Feature
from mergebot.testing.sandbox import Fault, Injection


def chaos(*options):
    return CliRunner().invoke(main, ["chaos", "--processes", "1", "--json", *map(str, options)])


@pytest.mark.parametrize("seed", [27, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (2, 3))])
def test_an_episode_under_faults_keeps_every_promise(seed):
    played = chaos("--episodes", 1, "--seed", seed, "--fault-rate", 0.25)

    assert played.exit_code == 0, played.output
    assert json.loads(played.stdout)["writes"] > 0


@pytest.mark.slow
def test_an_episode_with_a_crash_at_every_step_keeps_every_promise():
    played = chaos("--episodes", 1, "--seed", 31, "--fault-rate", 0.25)

    assert played.exit_code == 0, played.output
    assert json.loads(played.stdout)["crashes"] > 30


@pytest.mark.slow
def test_an_episode_with_a_stack_and_a_linked_issue_keeps_every_promise():
    played = chaos("--episodes", 1, "--seed", 22)

    assert played.exit_code == 0, played.output
    assert {"retarget", "issue closing"} <= {row["effect"] for row in json.loads(played.stdout)["table"]}


def test_the_judge_sees_a_landing_without_proof_and_names_the_seed(monkeypatch):
    monkeypatch.setattr(
        scheduling, "make_schedule", lambda queue, now: Schedule(land=[Land((one,)) for one in queue.changes])
    )
    monkeypatch.setattr(batches, "prove", lambda *_: ())

    played = chaos("--episodes", 1, "--seed", 3, "--fault-rate", 0)

    assert played.exit_code == 1
    assert played.stderr.startswith("seed 3: ")
    assert "never passed on that tree" in played.stderr


@pytest.mark.parametrize(("options", "exit_code"), [((), 0), (("--blind-retries",), 1)])
def test_the_judge_sees_the_duplicates_of_blind_retries_even_once_they_are_tidied_up(monkeypatch, options, exit_code):
    lost = Injection(Fault.ANSWER_LOST)
    monkeypatch.setattr(Mischief, "write", lambda _, write: lost if kind_of(write) == "check run" else None)

    played = chaos("--episodes", 1, "--seed", 2, "--fault-rate", 0, *options)

    assert played.exit_code == exit_code
    assert ("happened 2 times" in played.stderr) == bool(options)


@pytest.mark.slow
def test_an_episode_inherits_nothing_from_the_one_before():
    first, _, again = (play(seed, Options(0.25)) for seed in (1, 2, 1))

    assert first == again


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 10])
def test_an_episode_goes_the_same_way_with_sockets_and_without(seed):
    direct, real = (play(seed, Options(0.25, sockets=sockets)) for sockets in (False, True))

    real.features.remove(Feature.SOCKETS)
    assert direct == real
    assert direct.faults


@pytest.mark.slow
@pytest.mark.parametrize(
    ("feature", "seed", "staged", "defence", "violation"),
    [
        (
            Feature.OWN_RUNS,
            1,
            {"episode._OWN_RUNS": 1, "ci._SKIPPING": 1},
            "engine.own_runs._Facts.skipped_a_test",
            "never passed on that tree",
        ),
        (Feature.NATIVE_MERGE, 8, {}, "engine.stacks.Ties._follow_a_rebase", "neither landed nor ejected"),
        (
            Feature.DAMAGE,
            1,
            {"episode._DAMAGE": 1, "machine._VICTIMS": ["config"]},
            "git.Mirror.discard",
            "did not drain",
        ),
        (
            Feature.CLOCK,
            1,
            {"episode._CLOCK_JUMPS": 1, "machine._JUMPS": [86400], "machine._WRONG_FOR": [400]},
            "store.times.set_back",
            "did not drain",
        ),
    ],
    ids=["own runs", "native stacks", "damage", "the clock"],
)
def test_the_judge_sees_each_defence_go(monkeypatch, feature, seed, staged, defence, violation):
    for name, value in staged.items():
        monkeypatch.setattr(f"mergebot.testing.chaos.{name}", value)
    monkeypatch.setattr(f"mergebot.{defence}", lambda *_: None)

    ruling = play(seed, Options(1e-9))

    assert feature in ruling.features
    assert violation in " ".join(ruling.violations)
