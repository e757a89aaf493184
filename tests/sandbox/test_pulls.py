import pytest

from tests.sandbox.support import SHOP


@pytest.mark.parametrize(
    ("method", "subjects"),
    [
        ("merge", ["Merge pull request #1 from acme/topic"]),
        ("squash", ["Propose topic (#1)"]),
        ("rebase", ["Finish topic", "Add topic"]),
    ],
)
def test_the_merge_api_really_merges(shop, method, subjects):
    shop.open_pull("topic")
    head = shop.push(shop.commit({"topic": "done\n"}, message="Finish topic"), "topic")
    base = shop.push(shop.commit({"other": "1\n"}, on=shop.root), "main")

    sha = shop.admin("PUT pulls/1/merge", merge_method=method, sha=head)["sha"]

    shop.git("fetch", shop.url(), "main")
    assert shop.git("log", "--first-parent", "--format=%s", f"{base}..FETCH_HEAD").splitlines() == subjects
    assert shop.git("rev-parse", f"{sha}^{{tree}}") == shop.git("merge-tree", "--write-tree", base, head)
    pull = shop.admin("GET pulls/1")
    assert (pull["merged"], pull["merge_commit_sha"]) == (True, sha)
    assert shop.admin.refusal("PUT pulls/1/merge") == (405, "Pull Request is not mergeable")


def test_the_merge_api_refuses_a_draft_a_moved_head_a_disabled_method_and_a_conflict(shop):
    node = shop.open_pull("topic", {"README": "Ours\n"}, draft=True)["node_id"]
    assert shop.admin.refusal("PUT pulls/1/merge") == (405, "Pull Request is still a draft")

    mutation = "mutation($id: ID!) { markPullRequestReadyForReview(input: {pullRequestId: $id}) { clientMutationId } }"
    shop.admin("POST /graphql", query=mutation, variables={"id": node})
    assert shop.admin.refusal("PUT pulls/1/merge", sha=shop.root)[0] == 409

    shop.admin(f"PATCH {SHOP}", allow_squash_merge=False)
    assert "Squash merges are not allowed" in shop.admin.refusal("PUT pulls/1/merge", merge_method="squash")[1]

    shop.push(shop.commit({"README": "Theirs\n"}, on=shop.root), "main")
    assert [shop.admin("GET pulls/1")["mergeable"] for _ in range(2)] == [None, False]
    assert shop.admin.refusal("PUT pulls/1/merge") == (405, "Pull Request is not mergeable")


def test_a_pushed_merge_turns_a_pull_request_merged_but_a_pushed_squash_does_not(shop):
    shop.open_pull("squashed")
    head = shop.open_pull("merged")["head"]["sha"]
    shop.commit({"squashed": "new\n"}, on=shop.root)
    shop.git("merge", "--no-ff", "--no-edit", head)
    merge = shop.git("rev-parse", "HEAD")

    shop.push(shop.commit({"later": "1"}), "main")

    assert shop.admin("GET pulls/1")["state"] == "open"
    assert shop.admin("GET pulls/2")["merge_commit_sha"] == merge
    assert [event["event"] for event in shop.admin("GET issues/2/events")] == ["merged", "closed"]


def test_a_head_moved_after_its_base_leaves_the_pull_request_closed_not_merged(shop):
    shop.open_pull("topic")
    landed = shop.push(shop.commit({"topic": "new\n"}, on=shop.root), "main")

    shop.push(landed, "topic")

    pull = shop.admin("GET pulls/1")
    assert (pull["state"], pull["merged"]) == ("closed", False)


def test_a_pull_request_tells_its_story_in_events_and_webhooks(shop):
    first = shop.open_pull("topic")["head"]["sha"]
    shop.push(shop.root, "release")
    grace = shop.user("grace", "triage")

    grace("POST issues/1/labels", labels=["Merge-Queue"])
    grace("POST issues/1/labels", labels=["merge-queue"])
    assert [issue["number"] for issue in grace("GET issues?labels=MERGE-QUEUE")] == [1]
    second = shop.push(shop.commit({"topic": "again"}, on=shop.root), "topic")
    shop.admin("PATCH pulls/1", base="release")
    shop.admin("DELETE git/refs/heads/release")

    _, labeled, pushed, edited, closed = shop.events("pull_request")
    assert (labeled["sender"]["login"], labeled["pull_request"]["head"]["sha"]) == ("grace", first)
    assert (pushed["action"], pushed["before"], pushed["after"]) == ("synchronize", first, second)
    assert (edited["changes"]["base"]["ref"]["from"], closed["action"]) == ("main", "closed")
    events = [event["event"] for event in grace("GET issues/1/events")]
    assert events == ["labeled", "head_ref_force_pushed", "base_ref_changed", "base_ref_deleted", "closed"]


def test_what_github_would_not_open_approve_or_label_is_refused(shop):
    shop.open_pull("topic")

    for head in ("topic", "main", "missing", "nobody:topic"):
        assert shop.admin.refusal("POST pulls", title="Again", head=head, base="main") == (422, "Validation Failed")
    assert shop.admin.refusal("POST pulls/1/reviews", event="APPROVE")[0] == 422
    assert shop.user("rita", "read").refusal("POST issues/1/labels", labels=["merge-queue"])[0] == 403
    assert shop.admin.refusal("DELETE issues/1/labels/absent") == (404, "Label does not exist")
    assert shop.admin.refusal("POST issues/1/comments", body="x" * 65_537)[0] == 422
