import json
import statistics
from pathlib import Path

import pytest

from mergebot.replay.comparison import score
from mergebot.replay.history import Departure, History, summarise, trace_lines
from mergebot.replay.train import play_train
from mergebot.replay.workload import Workload, read_workload
from tests.replay.support import change, check_trace, monorepo, shop, with_own_runs


def written_trace():
    return [json.loads(line) for line in Path("trace.jsonl").read_text().splitlines()]


def train_trace(workload, depth):
    return [json.loads(line) for line in trace_lines(play_train(Workload.model_validate(workload), 0, depth))]


@pytest.mark.parametrize("flags", [[], ["--no-batching"]])
@pytest.mark.parametrize(("seed", "runners"), [(0, 1), (1, 4), (2, 8), (3, 40)])
def test_the_planner_keeps_the_rules(replay, seed, runners, flags):
    replay(monorepo(seed), "--runners", runners, "--trace", "trace.jsonl", *flags)

    check_trace(monorepo(seed, runners=runners), written_trace())
    assert not flags or all(len(line["landed"]) == 1 for line in written_trace() if "landed" in line)


@pytest.mark.parametrize(("seed", "runners", "always_built"), [(0, 2, []), (1, 8, []), (2, 40, ["job 0", "job 1"])])
def test_it_keeps_them_where_own_runs_count(replay, seed, runners, always_built):
    workload = with_own_runs(monorepo(seed, runners=runners), seed) | {"always_built": always_built}

    figures = replay(workload, "--trace", "trace.jsonl", "--json")

    check_trace(workload, written_trace())
    check_trace(workload, train_trace(workload, 3))
    assert figures["broken_landed"] == 0


def test_only_what_has_moved_since_its_own_run_is_built_and_that_starts_at_the_label(replay):
    first = change(1, 4, "web", pushed_at=0, labelled_at=4)
    second = change(2, 11, "api", "web", pushed_at=1, labelled_at=5)

    replay(shop(first, second), "--trace", "trace.jsonl")

    assert written_trace() == [
        {"own_run": 1, "proves": ["web"], "start": 0, "end": 4},
        {"landed": [1], "at": 4},
        {"job": "web", "changes": [2], "start": 5, "end": 9, "result": "passed"},
        {"own_run": 2, "proves": ["api", "web"], "start": 1, "end": 11},
        {"landed": [2], "at": 11},
    ]


@pytest.mark.parametrize(("pushed_at", "ejected"), [(5, 1), (15, 0)])
def test_a_change_breaks_its_job_only_on_other_inputs_than_its_own_runs(replay, pushed_at, ejected):
    workload = shop(change(1, 10, "web", pushed_at=0), change(2, 20, "web", breaks="web", pushed_at=pushed_at))
    unchecked = History([Departure((1,), True, 10), Departure((2,), True, 20)])

    figures = replay(workload, "--json")

    assert (figures["ejected"], figures["broken_landed"]) == (ejected, 0)
    assert summarise(Workload.model_validate(workload), unchecked)["broken_landed"] == ejected


@pytest.mark.parametrize("depth", [1, 3, 30])
@pytest.mark.parametrize("seed", range(3))
def test_a_train_keeps_the_same_rules(seed, depth):
    check_trace(monorepo(seed), train_trace(monorepo(seed), depth))


def test_the_figures_can_be_recomputed_from_the_trace(replay):
    workload = monorepo(4)
    figures = replay(workload, "--trace", "trace.jsonl", "--json")

    lines, queued = written_trace(), {one["number"]: one["queued_at"] for one in workload["changes"]}
    waits = [line["at"] - queued[number] for line in lines for number in line.get("landed", [])]
    assert (figures["landed"], figures["ejected"]) == (len(waits), len(queued) - len(waits))
    assert figures["mean_wait"] == round(statistics.mean(waits), 1)
    assert figures["p50_wait"] == round(statistics.median(waits), 1)
    assert figures["p95_wait"] == round(statistics.quantiles(waits, n=20)[-1], 1)
    assert figures["ci_minutes"] == round(sum(line["end"] - line["start"] for line in lines if "job" in line), 1)


def test_a_train_rebuilds_what_stood_on_a_broken_change():
    lines = train_trace(shop(change(1, 0, "web", breaks="web"), change(2, 0, "api")), depth=2)

    assert lines == [
        {"job": "web", "changes": [1], "start": 0, "end": 4, "result": "failed"},
        {"job": "web", "changes": [1], "start": 4, "end": 8, "result": "failed"},
        {"job": "api", "changes": [1, 2], "start": 0, "end": 8, "result": "cancelled"},
        {"ejected": [1], "at": 8},
        {"job": "api", "changes": [2], "start": 8, "end": 18, "result": "passed"},
        {"landed": [2], "at": 18},
    ]


@pytest.mark.parametrize(
    ("second_run", "runners", "complaint"),
    [({"changes": [2]}, 2, "no proof"), ({"end": 3}, 2, "wrong duration"), ({}, 1, "too many runners")],
)
def test_the_checker_notices_a_cheat(second_run, runners, complaint):
    run = {"job": "web", "changes": [1], "start": 0, "end": 4, "result": "passed"}
    lines = [run, run | {"changes": [1, 2]} | second_run, {"landed": [1], "at": 4}, {"landed": [2], "at": 4}]

    with pytest.raises(AssertionError, match=complaint):
        check_trace(shop(change(1, 0, "web"), change(2, 0, "web"), runners=runners), lines)


def test_seeds_give_the_same_figures_in_other_processes(replay, monkeypatch):
    here = replay(monorepo(5, changes=12), "--seeds", 2, "--json")
    monkeypatch.setattr("mergebot.replay.comparison._WORTH_A_PROCESS", 0)

    assert replay(monorepo(5, changes=12), "--seeds", 2, "--json") == here


def test_the_serial_queue_scores_as_the_published_model_does():
    reference = Path(__file__).parents[2] / "benchmarks/reference"
    known = json.loads((reference / "scores.json").read_text())["networkx"]["busy"]["serial"]

    figures = score(read_workload(reference / "workloads/networkx.json"), 1, seeds=10).figures

    assert {name: figures[name] for name in known} == pytest.approx(known, rel=0.01)
