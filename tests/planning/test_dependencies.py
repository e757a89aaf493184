"""Reading `Depends-On:`, telling a stack from a long-lived branch, and keeping dependants behind."""

import random
from dataclasses import replace

import pytest

from mergebot.planning.facts import PullRequest
from mergebot.planning.model import Build, Evidence, Outcome, Result
from mergebot.planning.scheduler import Standing, make_schedule
from mergebot.planning.stacks import MOST_NAMED, cycle_through, declared, parent_among
from tests.planning.test_scheduler import MINUTES, snapshot, workload

HERE = "https://github.com/acme/shop"


@pytest.mark.parametrize(
    ("body", "numbers"),
    [
        ("Depends-On: #1, #2 and #3 (the API).", (1, 2, 3)),
        ("Why.\r\nDEPENDS-ON:#2\r\n- **depends-on:** Acme/Shop#1\r\nDepends-On: #2", (2, 1)),
        (f"Depends-On: {HERE}/pull/4/files?w=1 <{HERE}/pull/5> [the API]({HERE}/pull/6)", (4, 5, 6)),
        ("```\nDepends-On: #1\n```\n\n~~~\nDepends-On: #2\n~~~\n\n    Depends-On: #3\n\n`Depends-On: #4`", ()),
        ("> Depends-On: #1\n\n<!--\nDepends-On: #2\n-->\n\nDepends-On: #3", (3,)),
        ("Write Depends-On: #1 to say so.\nDepends-On: none\nDepends-On: <!-- #12 -->", ()),
    ],
)
def test_only_lines_that_speak_for_the_author_count(body, numbers):
    said = declared(body, 9, HERE)

    assert (said.numbers, said.problem) == (numbers, None)


@pytest.mark.parametrize(
    ("value", "problem"),
    [
        ("#9", "this pull request itself"),
        ("#1, acme/till#2", "`acme/till#2`, which is not in this repository"),
        (f"{HERE}-old/pull/2", "not in this repository"),
        ("https://example.com/acme/shop/pull/2", "not in this repository"),
        ("#" + "9" * 5000, "not in this repository"),
        ("12 @everyone", "not `12 @everyone`"),
        (" ".join(f"#{10 + n}" for n in range(MOST_NAMED + 1)), "the limit is 50"),
    ],
    ids=lambda text: text[:30],
)
def test_a_line_that_cannot_be_obeyed_is_explained(value, problem):
    assert problem in declared(f"Depends-On: {value}", 9, HERE).problem.text


def test_a_cycle_is_named_only_to_its_members():
    after = {1: [5, 2], 2: [3], 3: [1], 4: [1], 5: []}

    assert cycle_through(1, after.get) == (1, 2, 3, 1)
    assert cycle_through(4, after.get) == ()


OPEN = PullRequest(2, "", "tip", "acme:work", "main", True, False, None, False, False, frozenset())
CLOSED, MERGED = replace(OPEN, number=1, open=False), replace(OPEN, number=1, open=False, merged=True)


@pytest.mark.parametrize(
    ("pulls", "merged_into", "doubt"),
    [
        ([CLOSED], False, "closed without landing"),
        ([replace(MERGED, head="older")], False, "has moved since"),
        ([OPEN, replace(OPEN, number=3)], False, "and of #3 too"),
        ([OPEN, MERGED], False, "as a long-lived branch would"),
        ([OPEN], True, "as a long-lived branch would"),
    ],
)
def test_nobody_guesses_whether_a_branch_is_long_lived(pulls, merged_into, doubt):
    assert doubt in parent_among("work", "tip", pulls, merged_into=merged_into).text


@pytest.mark.parametrize("former", [CLOSED, MERGED])
def test_a_branch_that_takes_changes_after_its_own_pull_request_has_ended_is_an_ordinary_base(former):
    assert parent_among("1.x", "newer", [former], merged_into=True) is None


def test_an_abandoned_pull_request_from_the_same_branch_raises_no_doubt():
    assert parent_among("work", "tip", [CLOSED, OPEN], merged_into=False) is OPEN


def tangled_queue(dice):
    jobs = [dice.sample(sorted(MINUTES), dice.randint(1, 2)) for _ in range(8)]
    queue = snapshot(workload(*[(0, each) for each in jobs], runners=dice.choice([1, 2, 20])))
    changes = [
        replace(one, after=tuple(dice.sample(range(1, one.number), min(one.number - 1, dice.randint(0, 2)))))
        for one in queue.changes
    ]
    changes = [replace(one, priority=dice.randint(0, 1), alone=dice.random() < 0.2) for one in changes]
    return replace(queue, changes=dice.sample(changes, len(changes)))


@pytest.mark.parametrize("seed", range(30))
def test_whatever_is_reordered_batched_or_blamed_nothing_is_built_or_landed_without_its_dependencies(seed):
    dice = random.Random(seed)
    queue = tangled_queue(dice)
    for now in range(30):
        steps = make_schedule(queue, now=now)
        for changes in [step.changes for step in (*steps.start, *steps.land)]:
            numbers = [change.number for change in changes]
            assert all(set(change.after) <= set(numbers[:at]) for at, change in enumerate(changes))
        assert not any(one.alone for land in steps.land for one in land.changes if len(land.changes) > 1)
        assert not any(step.change.after for step in steps.eject)
        builds, evidence = list(queue.builds), dict(queue.evidence)
        for start in steps.start:
            passed = not start.changes or dice.random() < 0.8
            results = dict.fromkeys(start.jobs, Result(Outcome.PASSED if passed else Outcome.FAILED, at=now))
            builds.append(Build(len(builds), tuple(one.number for one in start.changes), start.jobs, results, False))
            evidence |= {digest: Evidence(job, digest, passed, "", "", now) for job, digest in start.jobs.items()}
        queue = replace(queue, builds=builds, evidence=evidence, places=steps.places)
        if not steps.start:
            break


def test_a_change_whose_dependency_has_left_is_held_up_and_holds_up_nobody_else():
    queue = snapshot(workload((0, ["five"]), (0, ["five"])))
    first, second = queue.changes

    steps = make_schedule(replace(queue, changes=[replace(first, after=(7,)), second]), now=0)

    assert [start.changes for start in steps.start] == [(second,)]
    assert steps.places[0].standing is Standing.HELD_UP
