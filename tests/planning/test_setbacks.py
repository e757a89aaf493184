"""Troubles that a replay does not model, each of which could stall a queue or start builds without end."""

from dataclasses import replace

from mergebot.planning.ci.experience import Experience, JobRecord
from mergebot.planning.model import Build, Evidence, Job, Outcome, Result
from mergebot.planning.scheduler import Policy, Retry, Standing, make_schedule
from tests.planning.test_scheduler import MINUTES, snapshot, workload

PASSED, FAILED = Outcome.PASSED, Outcome.FAILED


def drive(queue, ci, until):
    """`ci(job, numbers)` gives (seconds, outcome). Runs until the first landing or ejection."""
    now, builds, evidence, due, starts = 0.0, {}, {}, [], []
    while now < until:
        queue = replace(queue, builds=list(builds.values()), evidence=evidence)
        steps = make_schedule(queue, now=now)
        queue = replace(queue, places=steps.places)
        if steps.land or steps.eject:
            break
        for one in steps.retire:
            builds[one.serial] = replace(builds[one.serial], open=False)
            due = [event for event in due if event[1] != one.serial]
        for start in steps.start:
            serial, numbers = len(builds) + 1, tuple(one.number for one in start.changes)
            builds[serial] = Build(serial, numbers, start.jobs, {}, started_at=now)
            starts.append((now, numbers, start.retry))
            due += [(now + ci(job, numbers)[0], serial, job) for job in start.jobs]
            if start.retry:
                queue = replace(queue, retries=[*queue.retries, Retry(start.changes[-1].author, now)])
        now = min([event[0] for event in due] + [steps.wake_at or until])
        for _, serial, job in [event for event in due if event[0] <= now]:
            build = builds[serial]
            outcome = ci(job, build.changes)[1]
            builds[serial] = replace(build, results={**build.results, job: Result(outcome, at=now)})
            if outcome in (PASSED, FAILED):
                evidence[build.plan[job]] = Evidence(job, build.plan[job], outcome is PASSED, "", "", now)
        due = [event for event in due if event[0] > now]
    return steps, starts, now


def test_fifty_changes_waiting_for_the_base_keep_out_neither_the_fix_nor_other_lanes():
    queue = snapshot(workload(*[(0, ["ten"])] * 51, (0, ["two"])))  # 51 is the fix, and 52 is in another lane
    builds = []
    for held in [(one,) for one in queue.changes[:50]] + [()]:
        for _ in range(2):
            jobs, numbers = {"ten": queue.preview(held).digests["ten"]}, tuple(one.number for one in held)
            builds.append(Build(len(builds) + 1, numbers, jobs, {"ten": Result(FAILED, at=600)}, False, 0))
    steps = make_schedule(replace(queue, builds=builds), now=7200)
    assert [place.standing for place in steps.places[:50]] == [Standing.BASE_FAILS] * 50
    assert steps.wake_at == 7200

    steps = make_schedule(replace(queue, builds=builds, places=steps.places), now=7200)

    assert {start.changes[-1].number for start in steps.start if start.changes} == {51, 52}


def test_an_author_out_of_retries_holds_no_runners():
    queue = snapshot(workload((0, ["ten"]), (0, ["ten"])))
    summary = Experience({"ten": JobRecord(600, 20, runs=400)}, reads_plan=False)  # a steady summary check
    changes = [replace(one, author=name) for one, name in zip(queue.changes, ["agent", "ann"], strict=True)]
    queue = replace(queue, experience=summary, changes=changes, retries=[Retry("agent", 0)] * 20)
    queue = replace(queue, policy=Policy(20, batch=1))
    _, starts, _ = drive(queue, lambda job, held: (600, FAILED if 1 in held else PASSED), 3 * 3600)
    assert [at for at, held, _ in starts if held == (2,) and at <= 1200], starts


def test_cancelled_builds_of_the_base_are_not_started_without_end():
    seen = []

    def ci(job, held):
        if held:
            return 60, FAILED
        seen.append(1)
        return (60, FAILED) if len(seen) <= 2 else (30, Outcome.INTERRUPTED)

    _, starts, _ = drive(snapshot(workload((0, ["ten"]))), ci, 3600)
    assert len(starts) < 12


def test_jobs_whose_evidence_expires_soon_do_not_take_turns_for_ever():
    queue = snapshot(workload((0, ["thirty", "ten"])))
    jobs, preview = {job: Job(job, expires=5 * 60) for job in MINUTES}, queue.preview
    queue = replace(queue, base=replace(queue.base, jobs=jobs), preview=lambda held: replace(preview(held), jobs=jobs))
    steps, starts, _ = drive(queue, lambda job, held: (60 * MINUTES[job], PASSED), 24 * 3600)
    assert (len(steps.land), len(starts)) == (1, 2)


def test_a_change_that_hangs_at_the_front_of_a_batch_is_found_by_halving():
    queue = snapshot(workload(*[(0, ["ten"])] * 6, runners=1))
    _, starts, now = drive(queue, lambda job, held: (7200, Outcome.UNPROVEN) if 1 in held else (600, PASSED), 10**6)
    assert now <= 5 * 7200, (now / 3600, [held for _, held, _ in starts])


def test_among_overdue_changes_the_one_ahead_gets_the_runner():
    queue = snapshot(workload((0, ["five", "two"]), *[(1, [job]) for job in ["thirty", "ten"]], runners=2))
    steps = make_schedule(queue, now=7200)
    assert [place.number for place in steps.places] == [1, 2, 3]
    assert steps.places[0].standing is Standing.BUILDING, [(s.changes[-1].number, [*s.jobs]) for s in steps.start]


def test_one_broken_change_at_the_front_of_a_long_queue_is_soon_found():
    queue = snapshot(workload(*[(0, ["ten"])] * 50))
    steps, starts, now = drive(queue, lambda job, held: (600, FAILED if 1 in held else PASSED), 2 * 3600)
    assert (steps.places[0].standing, now) == (Standing.SUSPECT, 1200)
    assert len(starts) < 60


def test_twenty_changes_on_a_failing_base_cost_a_few_builds_each():
    _, starts, _ = drive(snapshot(workload(*[(0, ["ten"])] * 20)), lambda job, held: (600, FAILED), 6 * 3600)
    assert len(starts) <= 20 * 6
