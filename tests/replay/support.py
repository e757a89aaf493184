"""Small workloads, and a checker of traces that shares no code with the simulation."""

import random

import pytest

SLACK = 1e-9  # minutes; times this close are one moment


def change(number, queued_at, *affects, breaks=None, **more):
    return {"number": number, "queued_at": queued_at, "affects": list(affects), "breaks": breaks, **more}


def shop(*changes, **settings):
    return {"runners": 4, "job_minutes": {"api": 10, "web": 4}, "flake_rate": 0, "changes": list(changes), **settings}


def monorepo(seed, *, changes=30, runners=8):
    dice = random.Random(seed)
    minutes = {f"job {index}": dice.uniform(2, 15) for index in range(6)}
    made, now = [], 0.0
    for number in range(1, changes + 1):
        now += dice.expovariate(1 / 3)
        affects = dice.sample(sorted(minutes), dice.choice([1, 1, 1, 2, 3, 6]))
        made.append(change(number, now, *affects, breaks=affects[0] if dice.random() < 0.15 else None))
    return {"runners": runners, "job_minutes": minutes, "flake_rate": 0.05, "changes": made}


def with_own_runs(workload, seed):
    """Quieter, so that some changes find the base as they left it."""
    dice, changes = random.Random(seed), []
    for one in workload["changes"]:
        ready, review = 100 + 3 * one["queued_at"], dice.choice([0, 30])
        pushed = ready - review - max(workload["job_minutes"][job] for job in one["affects"])
        changes.append(one | {"pushed_at": pushed, "labelled_at": ready if review else pushed, "queued_at": ready})
    return workload | {"changes": changes}


def check_trace(workload, lines):
    changes = {one["number"]: one for one in workload["changes"]}
    runs = [line for line in lines if "job" in line]
    left = [number for line in lines for number in line.get("landed", line.get("ejected", []))]
    assert sorted(left) == sorted(changes), "every change leaves once"
    busy, lasting = 0, [run for run in runs if run["end"] > run["start"] + SLACK]
    for _, step in sorted([(run["start"] + SLACK, 1) for run in lasting] + [(run["end"], -1) for run in lasting]):
        busy += step
        assert busy <= workload["runners"], "too many runners"
    for run in runs:
        _check_run(run, changes, workload["job_minutes"][run["job"]])
    _check_inputs(lines, runs, changes, workload.get("always_built", []))


def _check_run(run, changes, minutes):
    labelled = (changes[one].get("labelled_at", changes[one]["queued_at"]) for one in run["changes"])
    assert all(at <= run["start"] + SLACK for at in labelled), "built too early"
    if run["result"] == "cancelled":
        assert -SLACK <= run["end"] - run["start"] <= minutes + 1e-6, "wrong duration"
    else:
        assert run["end"] - run["start"] == pytest.approx(minutes, abs=1e-6), "wrong duration"


def _check_inputs(lines, runs, changes, always_built):
    landings = [line for line in lines if "landed" in line]

    def read_by(job, numbers):
        return {number for number in numbers if job in changes[number]["affects"]}

    def tested(job, held, at):
        return read_by(job, [*(number for one in landings if one["at"] <= at for number in one["landed"]), *held])

    def as_pushed(job, one):
        return tested(job, [one["number"]], one["pushed_at"] - SLACK) if "pushed_at" in one else None

    def is_sound(job, inputs, held):
        return all(one["breaks"] != job or as_pushed(job, one) == inputs for one in map(changes.get, held))

    passes = [
        (run, tested(run["job"], run["changes"], run["start"] + SLACK)) for run in runs if run["result"] == "passed"
    ]
    assert all(is_sound(run["job"], inputs, run["changes"]) for run, inputs in passes), "a broken job passed"
    base = []
    for landing in landings:
        base += landing["landed"]
        own = [changes[number] for number in landing["landed"]]
        assert all(one["queued_at"] <= landing["at"] + SLACK for one in own), "landed before it was ready"
        for job in {job for one in own for job in one["affects"]}:
            proven = [inputs for run, inputs in passes if run["job"] == job and run["end"] <= landing["at"] + SLACK]
            proven += [as_pushed(job, one) for one in own if job not in always_built]
            assert is_sound(job, read_by(job, base), landing["landed"]), "a broken change landed"
            assert read_by(job, base) in proven, "no proof"
