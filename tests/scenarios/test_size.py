"""Large changes, many checks and long queues. Work is counted here, and timed in benchmarks/size.py."""

import json
from unittest.mock import patch

import pytest

from mergebot.engine.base import Base
from mergebot.git import notes_ref
from mergebot.github import Repo, Unavailable
from mergebot.planning import limits, pacing
from mergebot.planning.scheduler import planner
from tests.world.crowds import label_at_once, metered, open_many, report_checks
from tests.world.git import git

pytestmark = pytest.mark.slow


@pytest.fixture
def short_front(monkeypatch):
    """So that a dozen pull requests are a long queue."""
    monkeypatch.setattr(planner, "_HORIZON", (2, 2))
    for name, value in {"FRONT": 2, "READS_A_PASS": 3, "READS_A_PUSH": 1, "REPORTS_AT_ONCE": 2}.items():
        monkeypatch.setattr(pacing, name, value)


def in_the_queue(world):
    [queue] = json.loads(world.command("status", "--json").output)["queues"]
    return [world.pulls[entry["pull_request"]] for entry in queue["entries"]]


def with_a_check_run(world):
    commits = {write.detail["sha"] for write in world.writes("check_run")}
    return [pull for pull in world.pulls.values() if pull.head in commits]


def test_ten_thousand_files_land_at_the_cost_of_one(world):
    def cost_of_landing(pull):
        with metered(world) as spent:
            pull.label()
            world.ci.succeed([pull])
        assert pull.merged
        return spent

    small = cost_of_landing(world.open_pull_request("Fix the footer"))
    large = cost_of_landing(world.open_pull_request("Reformat", {f"app/{n // 50}/{n}.py": "" for n in range(10_000)}))

    assert len(world.files()) > 10_000
    assert all(large[what] <= small[what] + 3 for what in ("git processes", "SQL statements", "requests"))


def test_five_hundred_checks_are_all_read_and_all_certified(world):
    names = [f"test (shard {n})" for n in range(500)]
    world.ci.reads = {names[0]: [""], names[-1]: [""]}
    world.configure("jobs:\n" + "".join(f"  {name}: {{}}\n" for name in names))
    [change] = world.queue("Fix the footer")
    build = world.ci.build_of([change])

    report_checks(world, build, names[1:])
    with metered(world) as spent:
        world.settle()
    assert not change.merged
    assert spent["requests"] < 20

    world.ci.succeed([change], names[0])
    assert change.merged
    assert "and 420 more" in change.summary
    assert len(json.loads(git(world.origin, "notes", "--ref", notes_ref("main"), "show", "main"))["jobs"]) == 500


def test_a_pass_and_a_landing_do_no_more_for_a_longer_queue(world, short_front, monkeypatch):
    def costs():
        with metered(world) as of_a_pass:
            world.pulls[4].edit(title=f"Renamed at {world.now}")
        with metered(world) as of_a_landing:
            world.ci.succeed(world.ci.contents(world.ci.builds()[0]))
        return of_a_pass, of_a_landing

    def lengthen(count):
        label_at_once(world, [*open_many(world, count), *open_many(world, count, draft=True)])

    monkeypatch.setattr(pacing, "REPORTS_AT_ONCE", 100)
    world.configure("jobs: {unit: {}}\nbatches: {size: 1}")
    lengthen(4)
    short = costs()
    lengthen(5)
    long = costs()

    assert len(world.landed_on()) == 2
    for before, after in zip(short, long, strict=True):
        assert all(after[what] <= before[what] + 3 for what in before), (before, after)  # less than one for each


def test_the_front_lands_while_the_back_waits_for_its_check_runs(world, short_front):
    pulls = open_many(world, 7)
    with world.while_the_bot_looks_away():
        for pull in pulls:
            pull.label()
        for delivery in world.sandbox.webhooks.take():
            world.deliver(delivery)
        world.bot.route()
        world.bot.run(*world.bot.due())
        assert in_the_queue(world) == pulls[:3]
        world.start_bot()

    assert in_the_queue(world) == pulls
    assert with_a_check_run(world) == pulls[:4]
    world.ci.succeed(pulls[:1])
    assert pulls[0].status == "Landed"
    for _ in range(2):
        world.wait(minutes=1)
    assert with_a_check_run(world) == pulls


def test_the_back_gets_only_the_writes_that_the_last_hour_has_left(world, short_front, monkeypatch):
    monkeypatch.setattr(pacing, "REPORTS_AT_ONCE", 100)
    monkeypatch.setattr(pacing, "WRITES_AN_HOUR", 6)
    world.configure("jobs: {unit: {}}")
    pulls = open_many(world, 8, draft=True)

    label_at_once(world, pulls)
    world.wait(minutes=58)
    assert with_a_check_run(world) == pulls[:6]

    world.wait(minutes=3)
    assert with_a_check_run(world) == pulls


def test_a_mass_withdrawal_builds_nothing_that_is_withdrawn_and_is_reported_at_the_pace(world, short_front):
    world.configure("jobs: {unit: {}}\nbatches: {size: 1}")
    pulls = open_many(world, 10)
    label_at_once(world, pulls)
    for _ in range(4):
        world.wait(minutes=1)
    built, edits = world.ci.started(), len(world.writes("check_run_edit"))

    with world.while_the_bot_looks_away():
        for pull in pulls:
            pull.unlabel()

    assert world.ci.started() == built
    assert len(world.writes("check_run_edit")) - edits <= 2 * pacing.FRONT + pacing.REPORTS_AT_ONCE
    for _ in range(3):
        world.wait(minutes=1)
    assert {pull.status for pull in pulls} == {"Taken out of the queue"}


def test_a_pass_after_a_failure_tries_only_the_front_by_itself(world, short_front):
    pulls = open_many(world, 7)
    label_at_once(world, pulls)
    with patch.object(Repo, "branch", side_effect=Unavailable("502")):
        pulls[0].edit(title="Fix the footer")

    with patch.object(Base, "rehearse") as rehearse:
        world.wait(seconds=5)

    assert {call.args[0].number for call in rehearse.call_args_list} == {pull.number for pull in pulls[:4]}


def test_the_last_of_the_hours_requests_go_to_the_front_and_to_what_is_urgent(world, short_front, monkeypatch):
    world.configure("jobs: {unit: {}}\npriority_labels: [urgent]\nbatches: {size: 1}")
    first, second, *back, urgent = open_many(world, 6)
    world.enqueue(first, second)
    monkeypatch.setattr(pacing, "RESERVE", 1.0)

    label_at_once(world, [*back, urgent])
    assert in_the_queue(world) == [first, second]
    world.ci.succeed([first])
    assert first.merged
    urgent.label("urgent")
    assert in_the_queue(world)[0] == urgent
    assert back[-1] not in in_the_queue(world)

    monkeypatch.setattr(pacing, "RESERVE", 0.0)
    world.wait(minutes=1)
    assert in_the_queue(world) == [urgent, second, *back]


def test_too_many_files_and_a_full_queue_are_refused_at_the_door(world, monkeypatch):
    monkeypatch.setattr(limits, "FILES", 2)
    monkeypatch.setattr(limits, "ENTRIES", 1)
    huge = world.open_pull_request("Reformat", dict.fromkeys("abc", ""))
    fits, late = world.open_pull_request("Fix the footer", dict.fromkeys("de", "")), world.open_pull_request("Late")
    fits.label()

    with metered(world) as spent:
        world.enqueue(huge, late)

    assert "It changes 3 files, and mergebot's limit is 2. Split it." in huge.comments[0]
    assert "The queue is full, at mergebot's limit of 1." in late.comments[0]
    assert spent["git processes"] <= 4  # each pass's reader of objects: nothing was fetched or merged
    world.ci.succeed([fits])
    late.label()
    assert world.ci.running() == [[late]]


def test_a_full_queue_refuses_a_retry(world, monkeypatch):
    monkeypatch.setattr(limits, "ENTRIES", 1)
    [failed] = world.queue("Failed")
    world.ci.fail([failed])
    [other] = world.queue("Other")

    failed.say("/mergebot retry")

    assert "The queue is full, at mergebot's limit of 1." in failed.comments[-1]
    assert in_the_queue(world) == [other]


def test_a_head_with_too_many_workflow_runs_or_conversations_is_ejected(world, monkeypatch):
    monkeypatch.setattr(limits, "WORKFLOW_RUNS", 1)
    monkeypatch.setattr(limits, "LISTED", 100)
    world.protect(["unit"], required_conversation_resolution=True)
    busy, chatty = world.open_pull_request("Busy"), world.open_pull_request("Chatty")
    for check in ("unit", "lint"):
        report_checks(world, busy.head, [check])
    world.ci.post(chatty.head, "unit", "success")
    comments = [{"path": "README", "body": "Why?"}] * 101
    world.api("POST", f"/pulls/{chatty.number}/reviews", {"event": "COMMENT", "comments": comments})

    world.enqueue(busy, chatty)

    assert "There are more than 1 workflow runs" in busy.comments[0]
    assert "There are more than 100 conversations" in chatty.comments[0]
    assert world.ci.started() == []


def test_one_failed_read_costs_no_place_however_long_ago_the_last_was(world):
    [change] = world.queue("Fix the footer")
    world.now += 9 * 60
    world.ci.post(world.ci.build_of([change]), "unit", "pending")
    world.now += 9 * 60

    with patch.object(Repo, "pull", side_effect=Unavailable("502")):
        change.edit(title="Mend the footer")

    assert change.status == "Queued"


def test_a_build_with_too_many_checks_proves_nothing_even_for_a_job_that_had_passed(world, monkeypatch):
    monkeypatch.setattr(limits, "CHECKS", 3)
    world.configure("jobs: {unit: {}, lint: {}}")
    [change] = world.queue("Shard everything")
    world.ci.succeed([change], "unit")

    report_checks(world, world.ci.build_of([change]), ["lint", "shard 1", "shard 2"])
    world.settle()
    world.ci.pass_on_the_base("unit")
    world.ci.pass_on_the_base("lint")

    assert not change.merged
    assert "There are more than 3 checks on the commit, which is mergebot's limit." in change.comments[0]
    assert "unit" not in world.command("evidence", "list", "acme/shop").output


def test_a_list_that_is_too_long_is_refused_at_its_first_page(world, monkeypatch):
    monkeypatch.setattr("mergebot.github.http._PER_PAGE", 2)
    monkeypatch.setattr(limits, "LISTED", 4)
    chatty, quiet = world.open_pull_request("Chatty"), world.open_pull_request("Quiet")
    world.api("POST", f"/issues/{chatty.number}/labels", {"labels": list("abcde")})

    world.enqueue(chatty, quiet)
    assert sum(one.path.endswith(f"/issues/{chatty.number}/events") for one in world.sandbox.requests) == 1
    world.sweep()

    assert chatty.comments == [
        "**It cannot be queued.** There are more than 4 items in GitHub's list `events`, which is mergebot's limit."
    ]
    assert world.ci.running() == [[quiet]]
