"""Flakes, bursts and a want of runners slow a queue down, but never bring it to a standstill."""

import random
from dataclasses import replace

import pytest

from mergebot.planning.model import Build, Evidence, Outcome, Result
from mergebot.planning.scheduler import Place, Policy, Retry, Standing, make_schedule
from mergebot.replay.history import Departure, alone, summarise
from mergebot.replay.queue import play
from mergebot.replay.workload import Workload
from tests.planning.test_scheduler import as_builds, snapshot, started, workload


def hard_times(seed):
    """The retry budget is cut down with the workload, so that it runs short as the default does in a large one."""
    dice = random.Random(seed)
    minutes, at, changes = {f"job {index}": dice.uniform(3, 12) for index in range(24)}, 0.0, []
    while len(changes) < 40:
        at += dice.expovariate(1 / 15)
        for _ in range(dice.choice([1, 3, 20])):
            jobs = dice.sample(sorted(minutes), dice.choice([1, 2, 24]))
            breaks = jobs[0] if dice.random() < 0.1 else None
            changes.append({"number": len(changes) + 1, "queued_at": at, "affects": jobs, "breaks": breaks})
    runners, flake_rate = dice.choice([6, 24, 50, 200]), dice.choice([0.03, 0.1])
    load = Workload(runners=runners, job_minutes=minutes, flake_rate=flake_rate, changes=changes[:40])
    return load, Policy(runners, batch=dice.choice([1, 10]), retries_per_queue=dice.choice([15, 30]))


@pytest.mark.parametrize("seed", range(9))
def test_the_queue_keeps_moving_and_wastes_a_bounded_share(seed):
    load, policy = hard_times(seed)
    one_run = max(*load.job_minutes.values(), sum(load.job_minutes.values()) / load.runners)

    history = play(load, seed, policy)

    waiting, moved_at = {change.number: change.queued_at for change in load.changes}, 0.0
    for departure in (event for event in history.events if isinstance(event, Departure)):
        assert departure.at - max(moved_at, min(waiting.values())) <= 5 * one_run
        waiting, moved_at = {one: at for one, at in waiting.items() if one not in departure.changes}, departure.at
    figures = summarise(load, history)
    assert (waiting, figures["broken_landed"]) == ({}, 0)
    assert figures["ci_minutes"] <= 5 * alone(load)["ci_minutes"]


def after_a_failure(queue, held, job="ten"):
    digest = queue.preview(tuple(queue.changes[number - 1] for number in held)).digests[job]
    build = Build(len(queue.builds), held, {job: digest}, {job: Result(Outcome.FAILED, at=1)}, False, 0)
    return replace(queue, builds=[*queue.builds, build])


@pytest.mark.parametrize("author", ["", "agent"])
@pytest.mark.parametrize(("spent", "retried"), [(0, {(1,), (1, 2)}), (8, {(1,)})])
def test_the_last_retries_of_a_budget_are_kept_for_the_front(author, spent, retried):
    queue = snapshot(workload((0, ["ten", "two", "five"]), (0, ["thirty", "other five", "two"])))
    policy = Policy(retries_per_author=10) if author else Policy(retries_per_queue=10)
    queue = replace(queue, changes=[replace(one, author=author) for one in queue.changes], policy=policy)
    queue = replace(queue, experience=replace(queue.experience, changes=1000), retries=[Retry(author, 0)] * spent)
    queue = replace(queue, places=[Place(1, Standing.BUILDING), Place(2, Standing.BUILDING)])
    queue = after_a_failure(after_a_failure(queue, (1,)), (1, 2), "thirty")

    schedule = make_schedule(replace(queue, policy=replace(policy, patience=0, batch=1)), now=2)

    assert {tuple(one.number for one in start.changes) for start in schedule.start if start.retry} == retried
    assert schedule.places[1].behind == (1,)


def test_a_build_on_other_changes_than_before_is_no_retry():
    queue = after_a_failure(after_a_failure(snapshot(workload(*[(0, ["ten"])] * 2)), (1,)), (1, 2))

    schedule = make_schedule(queue, now=2)

    assert {start.changes[0].number: start.retry for start in schedule.start if start.changes} == {1: True, 2: False}


def test_failures_that_proved_to_be_flakes_are_held_against_nobody():
    queue = after_a_failure(snapshot(workload((0, ["ten"]), (0, ["ten"]))), (1,))
    digest = queue.builds[0].plan["ten"]
    queue = replace(queue, evidence={digest: Evidence("ten", digest, True, "", "", 2)})
    urgent = replace(queue.changes[1], priority=1)  # it goes beneath the first, which needs the job once more

    places = make_schedule(replace(queue, changes=[queue.changes[0], urgent]), now=3).places

    assert [(place.number, place.standing) for place in places] == [(2, Standing.BUILDING), (1, Standing.BUILDING)]


@pytest.mark.parametrize(("rounds", "built"), [(0, 12), (3, 9), (4, 5), (40, 3)])
def test_the_more_often_changes_were_built_in_vain_the_fewer_are_built_at_once(rounds, built):
    places = [Place(number, Standing.BUILDING, spent=rounds * 600) for number in range(1, 13)]
    queue = snapshot(workload(*[(0, ["ten"])] * 12), places=places)

    schedule = make_schedule(queue, now=0)

    assert len(started(schedule)) == built
    assert [place.standing for place in schedule.places[built:]] == [Standing.DEFERRED] * (12 - built)


def test_a_build_is_counted_once_and_only_if_it_was_started():
    queue = snapshot(workload(*[(0, ["ten"])] * 2))
    builds, spent = as_builds(make_schedule(queue, now=0)), []

    for known in [], [], builds, builds, []:
        queue = replace(queue, places=make_schedule(replace(queue, builds=known), now=0).places)
        spent.append(queue.places[1].spent)

    assert spent == [0, 0, 600, 600, 600]
