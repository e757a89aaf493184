"""With one runner, the changes that wait are tested together, and land together."""

import json

import pytest
from click.testing import CliRunner

from mergebot.cli import main
from mergebot.engine.outcomes import Outcomes
from mergebot.git import Mirror, PushOutcome, PushResult
from mergebot.github import Repo
from mergebot.testing.chaos.mischief import BOT, Killed, kind_of
from mergebot.testing.sandbox import Fault, Injection
from tests.world.git import git

OPTED_IN = "batches: {through_merge_api: true}"
SQUASHED = f"method: squash\n{OPTED_IN}"


def crowd(world, config=""):
    """Three changes queue up while a first has the runner, and then that one lands."""
    world.configure(f"runners: 1\njobs: {{unit: {{}}}}\n{config}")
    first, *rest = world.queue("First", "A", "B", "C")
    world.ci.succeed([first])
    world.wait(minutes=1)
    return rest


def certificate(world):
    return json.loads(git(world.origin, "notes", "--ref=landings/main", "show", "main"))


def audit(world):
    audited = CliRunner().invoke(main, ["audit", "main", "--repo", str(world.origin), "--no-fetch"])
    return audited.output.splitlines()


def after_the_next_merge(monkeypatch, act):
    merge = Repo.merge

    def merge_then_act(*args):
        monkeypatch.setattr(Repo, "merge", merge)
        landed = merge(*args)
        act()
        return landed

    monkeypatch.setattr(Repo, "merge", merge_then_act)


def unlabel(world, *pulls):
    """Without letting the bot run."""
    for pull in pulls:
        world.api("DELETE", f"/issues/{pull.number}/labels/merge-queue")


def test_a_batch_lands_in_one_push_with_a_merge_commit_for_each_member(world):
    a, b, c = crowd(world)
    start = world.tip()
    assert world.ci.running() == [[a, b, c]]

    world.ci.succeed([a, b, c])

    assert [landing["old"] for landing in world.landings()[1:]] == [start]
    commits = git(world.origin, "rev-list", "--first-parent", "--reverse", f"{start}..main").split()
    members = [(one["pull_request"], one["head"], one["commit"]) for one in certificate(world)["members"]]
    assert members == [(pull.number, pull.head, commit) for pull, commit in zip((a, b, c), commits, strict=True)]
    assert certificate(world)["intermediate"] == commits[:2]
    assert all(pull.merged and pull.status == "Landed" for pull in (a, b, c))
    assert f"as {commits[0][:10]}. It landed in a batch with #3, #4. Its own commit was not tested" in a.summary
    assert "Its own commit was not tested" not in c.summary
    assert audit(world) == ["2 proven, 2 intermediate, 0 unproven"]


@pytest.mark.parametrize(("config", "kind", "writes"), [("", "push landing", 1), (SQUASHED, "merge API", 3)])
def test_a_lost_answer_and_a_crash_do_not_interrupt_a_batch(world, monkeypatch, config, kind, writes):
    a, b, c = crowd(world, config)
    world.sandbox.faults.once(Injection(Fault.ANSWER_LOST), lambda write: write.actor == BOT and kind_of(write) == kind)
    conclude = Outcomes.conclude

    def die_once_the_base_has_moved(outcomes):
        if len(world.landings()) > 1:
            raise Killed
        conclude(outcomes)

    with monkeypatch.context() as patch:
        patch.setattr(Outcomes, "conclude", die_once_the_base_has_moved)
        with pytest.raises(Killed):
            world.ci.succeed([a, b, c])
    world.restart_bot()

    assert [pull.status for pull in (a, b, c)] == ["Landed"] * 3
    assert (len(world.landings()), len(world.ci.started())) == (1 + writes, 2)
    assert audit(world) == ["2 proven, 2 intermediate, 0 unproven"]


@pytest.mark.parametrize("config", ["", OPTED_IN])
def test_a_batch_whose_push_is_refused_lands_another_way(world, monkeypatch, config):
    a, b, c = crowd(world, config)
    push = Mirror.push

    def refuse_landings(mirror, updates, **how):
        if updates[0].ref == "refs/heads/main":
            return [PushResult(PushOutcome.REFUSED, "hook declined")] * len(updates)
        return push(mirror, updates, **how)

    monkeypatch.setattr(Mirror, "push", refuse_landings)
    world.ci.succeed([a, b, c])
    for alone in [] if config else [a, b]:
        assert not alone.merged
        world.wait(minutes=1)
        world.ci.succeed([alone])
    world.wait(minutes=1)

    assert world.landed_on()[1:] == [a, b, c]
    assert audit(world) == [f"{'2 proven, 2' if config else '4 proven, 0'} intermediate, 0 unproven"]


def test_the_audit_takes_only_the_inner_commits_of_the_members_listed(world):
    world.ci.succeed(crowd(world))
    own = certificate(world)
    a, b, c = own["members"]
    forgeries = [
        {"members": []},
        {"members": [a, c]},
        {"members": [b, a, c]},
        {"members": [a | {"head": b["head"]}, b, c]},
        {"intermediate": own["intermediate"][1:]},
        {"members": [a, c], "passed_over": True},
    ]
    forger = ("-c", "user.name=Forger", "-c", "user.email=f@example.com")

    for forgery in forgeries:
        git(world.origin, *forger, "notes", "--ref=landings/main", "add", "-f", "-m", json.dumps(own | forgery), "main")
        assert audit(world)[0].startswith(f"{world.tip()} lacks proof"), forgery


def test_the_merge_api_lands_no_batches_by_default(world):
    a, _, _ = crowd(world, "method: squash")

    assert world.ci.running() == [[a]]


@pytest.mark.parametrize("method", ["squash", "rebase"])
def test_a_batch_goes_through_the_merge_api_where_that_is_opted_into(world, method):
    a, b, c = crowd(world, f"method: {method}\n{OPTED_IN}")

    world.ci.succeed([a, b, c])

    assert world.landed_on()[1:] == [a, b, c]
    assert certificate(world)["passed_over"]
    assert [member["commit"] for member in certificate(world)["members"]] == [
        one["new"] for one in world.landings()[1:]
    ]
    assert f"not tested by itself: CI ran on the batch's last commit, {world.tip()[:10]}." in a.summary
    assert audit(world) == ["2 proven, 2 intermediate, 0 unproven"]


@pytest.fixture
def interrupted(world, monkeypatch):
    """Only the first of a batch has been merged."""
    a, b, c = crowd(world, SQUASHED)
    start = world.tip()
    after_the_next_merge(monkeypatch, lambda: unlabel(world, b, c))
    world.ci.succeed([a, b, c])
    assert world.landed_on()[1:] == [a]
    assert git(world.origin, "rev-parse", f"{world.ci.build_of([])}^") == start
    return a


def test_an_interrupted_batch_has_the_tip_built_and_then_certified(world, interrupted):
    assert "which has yet to land" in interrupted.summary
    world.restart_bot()

    world.ci.succeed([])

    assert "The rest of its batch did not land with it." in interrupted.summary
    assert audit(world) == ["2 proven, 0 intermediate, 0 unproven"]


def test_a_tip_that_fails_is_told_of_loudly_and_a_fix_can_land(world, interrupted, caplog):
    broken = world.tip()
    world.ci.flake([])
    assert interrupted.status == "Landed"
    world.ci.flake([])

    assert interrupted.status == "Landed without proof"
    assert f"Its latest commit, {broken[:10]}, was built and did not pass." in interrupted.comments[0]
    assert any(record.levelname == "ERROR" and broken[:10] in record.message for record in caplog.records)
    world.wait(minutes=2)
    [fix] = world.queue("Fix")
    world.ci.succeed([fix])
    assert fix.merged
    assert audit(world)[0] == f"{broken} lacks proof: it has no certificate"


def test_a_push_by_hand_interrupts_a_batch_and_the_next_landing_proves_all_since(world, monkeypatch):
    a, b, c = crowd(world, SQUASHED)
    after_the_next_merge(monkeypatch, lambda: world.push_commit("main", world.tip(), {"hotfix.txt": "now"}, "Hotfix"))
    world.ci.succeed([a, b, c])
    by_hand = world.tip()
    world.wait(minutes=1)
    assert world.ci.running() == [[], [b, c]]

    world.ci.succeed([b, c])

    assert [member["pull_request"] for member in certificate(world)["members"]] == [a.number, b.number, c.number]
    assert world.ci.running() == []
    [named, counts] = audit(world)
    assert (named.split()[0], counts) == (by_hand, "2 proven, 2 intermediate, 1 unproven")


def test_a_force_push_in_the_middle_of_a_batch_is_told_of_and_the_rest_is_tested_anew(world, monkeypatch):
    a, b, c = crowd(world, SQUASHED)
    before = world.tip()
    after_the_next_merge(monkeypatch, lambda: world.sandbox.push_at_once("acme/shop", "main", before))
    world.ci.judge = lambda: None  # it expects a build of the tip that the batch left, which is gone
    world.ci.succeed([a, b, c])
    world.wait(minutes=1)

    assert "history has been rewritten" in a.comments[0]
    assert world.tip() == before
    world.ci.succeed([b, c])
    assert audit(world) == ["2 proven, 1 intermediate, 0 unproven"]


@pytest.mark.known_failure("k45")
def test_one_members_skip_marker_does_not_stop_the_bases_ci_for_the_rest(world):
    world.configure("runners: 1\njobs: {unit: {}}")
    first, code, docs = world.queue("First", "Code", "Docs [skip ci]")
    world.ci.succeed([first])
    world.wait(minutes=1)

    world.ci.succeed([code, docs])

    assert (world.landed_on(), len(world.landings())) == ([first, code, docs], 2)
    assert git(world.origin, "log", "-1", "--format=%b", "main") == "Docs (skip ci)"


@pytest.mark.slow
def test_a_member_that_repeats_another_is_not_squashed_after_it(world):
    world.configure(f"runners: 1\njobs: {{unit: {{}}}}\n{SQUASHED}")
    [first] = world.queue("First")
    fix, again, other = (world.open_pull_request(title, {title[0]: "1"}) for title in ("Fix", "Fix again", "Other"))
    world.enqueue(fix, again, other)

    for _ in range(4):
        for pulls in world.ci.running():
            world.ci.succeed(pulls)
        world.wait(minutes=1)

    assert world.landed_on() == [first, fix, other]
    assert "Nothing would change" in again.comments[0]
    assert audit(world)[-1].endswith(" 0 unproven")
