"""The scheduler's choices, told as short replays. A job is named for its minutes."""

import random
from dataclasses import replace

import pytest

from mergebot.planning.ci.experience import Experience, JobRecord
from mergebot.planning.model import Build, Change, Evidence, Outcome, Result
from mergebot.planning.scheduler import Early, Policy, Snapshot, Standing, make_schedule
from mergebot.replay.history import Departure, Run
from mergebot.replay.queue import Trees, play
from mergebot.replay.workload import Workload

MINUTES = {"two": 2, "five": 5, "other five": 5, "ten": 10, "thirty": 30}


def workload(*changes, runners=20):
    """Each change is (when, its jobs) or (when, its jobs, the job that it breaks). They are numbered from 1."""
    arrivals = [
        {"number": number, "queued_at": at, "affects": jobs, "breaks": breaks[0] if breaks else None}
        for number, (at, jobs, *breaks) in enumerate(changes, 1)
    ]
    return Workload(runners=runners, job_minutes=MINUTES, flake_rate=0, changes=arrivals)


class Story:
    def __init__(self, *changes, runners=20, **policy):
        events = play(workload(*changes, runners=runners), 0, Policy(runners, **policy)).events
        self.runs = sorted((event for event in events if isinstance(event, Run)), key=lambda run: run.start)
        departures = [event for event in events if isinstance(event, Departure)]
        self.landings = [event.changes for event in departures if event.landed]
        self.landed = {number: round(event.at) for event in departures if event.landed for number in event.changes}
        self.ejected = {event.changes[0]: round(event.at) for event in departures if not event.landed}


def snapshot(load, *, reads_plan=True, **more):
    trees, told = Trees(load), {job: JobRecord(60 * minutes, 1) for job, minutes in MINUTES.items()}
    changes = [Change(one.number, "", queued_at=60 * one.queued_at) for one in load.changes]
    experience = Experience(told, reads_plan=reads_plan)
    return replace(
        Snapshot(changes, trees.preview(()), trees.preview, [], {}, Policy(load.runners), experience), **more
    )


def test_a_small_change_passes_a_large_one_and_costs_it_no_time():
    story = Story((0, ["thirty", "five"]), (10, ["five"]))

    assert story.landed == {2: 15, 1: 30}
    assert [run.changes for run in story.runs if run.job == "five"] == [(1,), (2,), (2, 1)]


def test_it_stays_behind_one_that_is_nearly_done():
    story = Story((0, ["thirty", "five"]), (27, ["five"]))

    assert story.landed == {1: 30, 2: 32}
    assert len(story.runs) == 3


def test_nobody_passes_a_change_that_has_run_out_of_patience():
    story = Story((0, ["thirty", "five"]), (5, ["five"]), (12, ["five"]), patience=10 * 60)

    assert story.landed == {2: 10, 1: 30, 3: 30}


def test_changes_that_wait_for_a_runner_share_one_run():
    changes = [(minute, ["ten"]) for minute in range(5)]

    assert Story(*changes, runners=1).landings == [(1,), (2, 3, 4, 5)]
    assert Story(*changes, runners=1, batch=1).landed == {1: 10, 2: 20, 3: 30, 4: 40, 5: 50}
    assert Story(*changes, runners=5).landings == [(1,), (2,), (3,), (4,), (5,)]


def test_a_batch_that_fails_is_halved():
    story = Story((0, ["ten"]), *[(1, ["ten"], *(["ten"] if n == 8 else [])) for n in range(2, 10)], runners=1)

    assert [run.changes for run in story.runs[:3]] == [(1,), (2, 3, 4, 5, 6, 7, 8, 9), (2, 3, 4, 5)]
    assert list(story.ejected) == [8]
    assert len(story.landed) == 8


def test_only_a_change_that_moved_the_failing_digest_is_suspected():
    story = Story((0, ["ten"]), (1, ["ten"]), (1, ["ten", "two"], "two"), (1, ["ten"]), (1, ["ten"]), runners=2)

    failures = [run for run in story.runs if run.result == "failed"]
    assert len(failures[0].changes) > 2
    assert {run.changes[-1] for run in failures[1:]} == {3}
    assert list(story.ejected) == [3]


def test_the_one_behind_a_first_failure_does_not_wait_for_the_retry():
    story = Story((0, ["ten"], "ten"), (8, ["ten"]))

    assert (story.ejected, story.landed) == ({1: 20}, {2: 20})


def test_the_slowest_jobs_take_the_runners_first():
    story = Story((0, ["thirty", "ten", "five", "two"]), runners=2)

    assert story.landed == {1: 30}
    assert [run.job for run in story.runs] in (["ten", "thirty", "five", "two"], ["thirty", "ten", "five", "two"])


def test_a_ci_that_ignores_the_plan_is_asked_for_whole_builds():
    load = workload((0, ["thirty", "ten", "five"]), runners=2)

    assert [len(start.jobs) for start in make_schedule(snapshot(load), now=0).start] == [2]
    assert [len(start.jobs) for start in make_schedule(snapshot(load, reads_plan=False), now=0).start] == [3]


def test_speculation_is_shallow_where_changes_often_fail():
    queue = snapshot(workload(*[(0, ["ten"])] * 10))
    burnt = replace(queue, experience=replace(queue.experience, changes=100, broken=60))

    assert len(make_schedule(queue, now=0).start) == 10
    assert len(make_schedule(burnt, now=0).start) == 3
    assert make_schedule(burnt, now=0).places[-1].standing is Standing.UNLIKELY


def test_a_priority_goes_ahead_even_of_an_overdue_change_and_says_why():
    queue = snapshot(workload((0, ["five"]), (100, ["five", "thirty"])))
    queue = replace(queue, changes=[queue.changes[0], replace(queue.changes[1], priority=1)])

    first, second = make_schedule(queue, now=6000).places

    assert first.outlook(6000) == (
        "It should land in about 30 minutes. Its jobs are running. It is ahead of #1, as it has priority."
    )
    assert (second.number, second.behind, second.overdue) == (1, (2,), True)


def test_a_slow_ci_provokes_no_restarts():
    queue = snapshot(workload((0, ["ten"]), (0, ["ten"])))
    first = make_schedule(queue, now=0)
    builds = [
        Build(serial, tuple(one.number for one in start.changes), start.jobs, {}, started_at=0)
        for serial, start in enumerate(first.start)
    ]

    later = make_schedule(replace(queue, builds=builds, places=first.places), now=50 * 60)

    assert (later.start, later.retire) == ([], [])


def test_a_long_queue_is_merged_only_as_far_as_it_is_planned():
    queue, asked = snapshot(workload(*[(0, ["ten"])] * 1000)), set()

    def preview(changes):
        asked.update(change.number for change in changes)
        return queue.preview(changes)

    places = make_schedule(replace(queue, preview=preview), now=0).places

    assert (len(asked), len(places)) == (50, 1000)
    assert places[-1].lands_at > places[100].lands_at > places[0].lands_at


@pytest.mark.parametrize("seed", range(40))
def test_any_queue_drains_and_ejects_just_the_broken(seed):
    dice, at, changes = random.Random(seed), 0.0, []
    for _ in range(dice.choice([3, 8, 15])):
        at += dice.expovariate(dice.choice([0.2, 1, 100]))
        jobs = dice.sample(sorted(MINUTES), dice.choice([0, 1, 1, 2, 5]))
        changes.append((at, jobs, *([dice.choice(jobs)] if jobs and dice.random() < 0.25 else [])))
    policy = {"retries": dice.choice([0, 1, 2]), "batch": dice.choice([1, 3, 10]), "patience": dice.choice([600, 3600])}

    story = Story(*changes, runners=dice.choice([1, 2, 5, 20]), **policy)

    assert story.ejected.keys() == {number for number, change in enumerate(changes, 1) if len(change) == 3}
    assert len(story.landed) + len(story.ejected) == len(changes)


def test_a_long_run_of_failures_still_points_at_the_change_that_they_share():
    story = Story((0, ["ten"], "ten"), *[(0, ["ten"])] * 29, batch=1)

    assert story.ejected == {1: 20}


def with_the_last_early(*changes, runners=20):
    """The last change waits for its own run, which tests it on the base."""
    queue = snapshot(workload(*changes, runners=runners))
    *queued, last = queue.changes
    return replace(queue, changes=queued, early=[Early(last, queue.preview((last,)).digests)])


def started(schedule):
    return {tuple(one.number for one in start.changes): sorted(start.jobs) for start in schedule.start}


def as_builds(schedule):
    return [
        Build(serial, tuple(one.number for one in start.changes), start.jobs, {}, started_at=0)
        for serial, start in enumerate(schedule.start)
    ]


@pytest.mark.parametrize(
    ("ahead", "runners", "builds"),
    [
        (["two"], 20, {(1,): ["two"]}),
        (["five"], 20, {(1,): ["five"], (1, 2): ["five"]}),
        (["five", "two"], 2, {(1,): ["five", "two"]}),
    ],
)
def test_an_early_change_gets_spare_runners_for_what_its_own_run_will_not_prove(ahead, runners, builds):
    schedule = make_schedule(with_the_last_early((0, ahead), (0, ["five", "ten"]), runners=runners), now=0)

    assert started(schedule) == builds
    assert [place.number for place in schedule.places] == [1]


def test_an_early_build_is_kept_until_a_queued_change_needs_its_runner():
    queue = with_the_last_early((0, ["five"]), (0, ["two"]), (0, ["five"]), runners=2)
    builds = as_builds(make_schedule(replace(queue, changes=queue.changes[:1]), now=0))

    alone = make_schedule(replace(queue, changes=queue.changes[:1], builds=builds), now=1)
    joined = make_schedule(replace(queue, builds=builds), now=1)

    assert (alone.start, alone.retire) == ([], [])
    assert (started(joined), [builds[one.serial].changes for one in joined.retire]) == ({(2,): ["two"]}, [(1, 3)])


@pytest.mark.parametrize("outcome", [Outcome.PASSED, Outcome.FAILED, Outcome.UNPROVEN, Outcome.INTERRUPTED])
def test_what_became_of_an_early_build_counts_only_once_the_change_is_queued(outcome):
    queue = with_the_last_early((0, ["five"]), (0, ["five"]))
    first, early = as_builds(make_schedule(queue, now=0))
    digest, passed = early.plan["five"], outcome is Outcome.PASSED
    evidence = {digest: Evidence("five", digest, True, "", "", 1)} if passed else {}
    queue = replace(queue, builds=[first, replace(early, results={"five": Result(outcome)})], evidence=evidence)

    waiting = make_schedule(queue, now=2)
    queued = make_schedule(replace(queue, changes=[*queue.changes, queue.early[0].change], early=[]), now=2)

    assert (waiting.start, waiting.land, waiting.eject) == ([], [], [])
    assert [place.standing for place in waiting.places] == [Standing.BUILDING]
    assert (queued.places[-1].standing is Standing.PROVEN) == passed


def test_an_early_change_skips_the_jobs_that_one_which_is_ready_sooner_will_move():
    queue = snapshot(workload((0, ["ten", "five"]), (1, ["five"])))

    schedule = make_schedule(replace(queue, changes=[], early=[Early(one) for one in queue.changes]), now=60)

    assert started(schedule) == {(1,): ["ten"], (2,): ["five"]}
