"""The commit that lands is a proper merge, squash or rebase, and has the proven tree."""

import json

import pytest

from mergebot.github import Refused, Repo
from mergebot.testing.sandbox import merging
from tests.world.git import git


@pytest.mark.parametrize(
    ("method", "protected", "via", "commits"),
    [
        ("merge", False, "push", 2),
        ("merge", True, "merge", 2),
        ("squash", False, "merge", 2),
        ("rebase", False, "merge", 3),
    ],
)
@pytest.mark.known_failure("k05")
@pytest.mark.known_failure("k06")
def test_each_way_of_landing_keeps_all_earlier_work(world, method, protected, via, commits):
    old = world.tip()
    world.configure(f"method: {method}\njobs: {{unit: {{}}}}")
    a, b = world.open_pull_request("A", parent=old), world.open_pull_request("B")
    b.push({"second.txt": "second"})
    start = world.push({"meanwhile.txt": "meanwhile"})
    if protected:
        world.protect(reviews={"required_approving_review_count": 0})
    world.enqueue(a, b)

    world.ci.succeed([a, b])
    world.ci.succeed([a])

    assert a.merged
    assert b.merged
    assert [landing["via"] for landing in world.landings()] == [via, via]
    assert {"meanwhile.txt", "work-0.txt", "work-1.txt", "second.txt"} <= set(world.files())
    assert git(world.origin, "rev-list", "--count", "--first-parent", f"{start}..main") == str(commits)
    assert len(world.ci.started()) == 2
    certificate = json.loads(git(world.origin, "notes", "--ref=landings/main", "show", "main"))
    assert (certificate["pull_request"], certificate["commit"]) == (b.number, world.tip())
    assert len(certificate["intermediate"]) == commits - 2


def test_someone_elses_push_is_kept_and_blames_nobody(world):
    [change] = world.queue("Change")
    world.push_commit("main", world.tip(), {"hotfix.txt": "now"}, "Hotfix")
    world.sandbox.webhooks.take()

    world.ci.succeed([change])
    assert (world.landed_on(), change.comments) == ([], [])
    world.ci.succeed([change])

    assert change.merged
    assert "hotfix.txt" in world.files()


def test_a_push_that_slips_in_before_the_merge_api_pauses_the_queue(world, monkeypatch):
    world.configure("method: squash\njobs: {unit: {}}")
    unlucky, behind = world.queue("Unlucky", "Behind")
    merge = Repo.merge

    def merge_after_a_push(*args):
        monkeypatch.undo()
        world.push_commit("main", world.tip(), {"hotfix.txt": "now"}, "Hotfix")
        landed = merge(*args)
        world.ci.excuse()
        return landed

    monkeypatch.setattr(Repo, "merge", merge_after_a_push)
    world.ci.succeed([unlucky])

    assert unlucky.status == "Landed without proof"
    assert "The queue is paused." in unlucky.comments[0]
    assert "The queue is paused." in behind.summary
    assert world.ci.running() == []
    assert "acme/shop main: paused." in world.command("status").output

    assert world.command("resume", "acme/shop").output == "Resumed main.\n"
    world.settle()
    world.ci.succeed([behind])
    assert behind.merged


@pytest.mark.known_failure("k20")
def test_a_lasting_refusal_ejects_with_githubs_reason(world):
    world.protect(checks=["unit"], strict=True)
    a, b = world.open_pull_request("A"), world.open_pull_request("B")
    for pull in (a, b):
        world.ci.post(pull.head, "unit", "success")
    world.enqueue(a, b)
    world.ci.succeed([a, b])
    world.ci.succeed([a])

    for _ in range(5):
        world.wait(seconds=10)

    assert world.landed_on() == [a]
    assert "GitHub refused to merge it" in b.comments[0]
    assert "up to date, switch that off" in b.comments[0]


def test_a_change_that_cannot_be_rebased_is_ejected_before_github_tries(world):
    world.configure("method: rebase\njobs: {unit: {}}")
    change = world.open_pull_request("There and back", {"README": "A bazaar.\n"})
    change.push({"README": "A shop.\n", "new.txt": "new"})
    world.push({"README": "A market.\n"})
    change.label()

    world.ci.succeed([change])

    assert "Rebase it yourself." in change.comments[0]


def test_a_missing_workflows_permission_is_named(world):
    granted = dict.fromkeys(["contents", "pull_requests", "checks", "issues", "actions"], "write")
    world.sandbox.set_app_permissions(granted | dict.fromkeys(["statuses", "metadata"], "read"))
    workflow = world.open_pull_request("New workflow", {".github/workflows/new.yml": "on: fork"}, fork_of="stranger")
    workflow.approve()
    other = world.open_pull_request("Other")

    world.enqueue(workflow, other)

    assert "`workflows` permission" in workflow.comments[0]
    assert world.ci.running() == [[other]]


@pytest.mark.slow
@pytest.mark.known_failure("k05")
def test_a_squash_that_undoes_earlier_work_halts_the_queue(world, monkeypatch):
    world.configure("method: squash\njobs: {unit: {}}")
    a, b, c = world.queue("A", "B", "C")
    world.ci.succeed([a])
    commit = merging._commit

    def from_the_wrong_base(hub, actor, repo, pull, request, base, _):
        return commit(hub, actor, repo, pull, request, base, repo.objects.commit(pull.head_sha).tree)

    monkeypatch.setattr(merging, "_commit", from_the_wrong_base)
    monkeypatch.setattr(world.ci, "judge", world.ci.excuse)
    world.ci.succeed([a, b, c])
    world.ci.succeed([a, b])

    assert "work-0.txt" not in world.files()
    assert b.status == "Landed without proof"
    assert "whose files are not those that were tested" in c.summary
    assert world.landed_on() == [a, b]


@pytest.mark.slow
@pytest.mark.known_failure("k20")
def test_a_method_forbidden_after_the_build_began_is_tried_once_and_blames_nobody_behind(world):
    world.configure("method: squash\njobs: {unit: {}}")
    first, second = world.queue("First", "Second")
    world.api("PATCH", "", {"allow_squash_merge": False})
    world.sandbox.webhooks.take()

    world.ci.succeed([first, second])
    world.ci.succeed([first])
    world.wait(minutes=5)

    assert sum(request.path.endswith("/merge") for request in world.sandbox.requests) == 1
    assert "GitHub refused to merge it" in first.comments[0]
    assert (second.comments, second.status) == ([], "Waiting")
    assert "The `squash` method is not allowed here." in second.summary


@pytest.mark.slow
@pytest.mark.known_failure("k20")
def test_a_refusal_while_github_works_out_mergeability_is_waited_out(world, monkeypatch):
    world.configure("method: squash\njobs: {unit: {}}")
    [change] = world.queue("Change")
    merge, ready_at = Repo.merge, world.now + 60

    def merge_once_ready(*args):
        if world.now < ready_at:
            raise Refused(405, "Pull Request is not mergeable")
        return merge(*args)

    monkeypatch.setattr(Repo, "merge", merge_once_ready)
    world.ci.succeed([change])
    for _ in range(7):
        world.wait(seconds=12)

    assert (change.merged, change.comments) == (True, [])


@pytest.mark.known_failure("k44")
@pytest.mark.parametrize(
    "method", ["squash", *(pytest.param(one, marks=pytest.mark.slow) for one in ("rebase", "merge"))]
)
def test_a_revert_on_a_squashed_branch_makes_no_empty_squash_or_rebase(world, method):
    world.configure("method: squash\njobs: {unit: {}}")
    feature = world.open_pull_request("Feature", {"feature.txt": "new"})
    feature.label()
    world.ci.succeed([feature])
    revert, tip = world.open_pull_request("Revert", {"feature.txt": None}, parent=feature.head), world.tip()

    revert.label({"merge": "merge-commit"}.get(method, f"merge-{method}"))
    revert.label()

    if method == "merge":
        assert revert.merged
    else:
        assert (world.tip(), revert.status) == (tip, "Removed from the queue")
        assert "Nothing would change" in revert.comments[0]
