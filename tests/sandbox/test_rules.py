import pytest

from mergebot.testing.sandbox.rules import code_owners

QUERY = """query($after: String) { repository(owner: "acme", name: "shop") { pullRequest(number: 1) {
  reviewDecision reviewThreads(first: 1, after: $after) { nodes { id isResolved } pageInfo { hasNextPage endCursor } }
} } }"""


def review_state(shop, **variables):
    return shop.admin("POST /graphql", query=QUERY, variables=variables)["data"]["repository"]["pullRequest"]


def test_a_required_check_must_pass_before_a_merge(shop):
    head = shop.open_pull("topic")["head"]["sha"]
    shop.protect(required_status_checks={"strict": False, "contexts": ["test"]})
    assert shop.admin.refusal("PUT pulls/1/merge") == (405, 'Required status check "test" is expected.')

    shop.admin("POST check-runs", name="test", head_sha=head, conclusion="skipped")
    shop.admin(f"POST statuses/{head}", context="test", state="failure")
    assert shop.admin.refusal("PUT pulls/1/merge") == (405, 'Required status check "test" is failing.')

    shop.admin(f"POST statuses/{head}", context="Test", state="success")
    assert shop.admin("PUT pulls/1/merge")["merged"]


def test_a_strict_check_must_come_from_its_app_on_a_head_that_holds_the_base(shop):
    app_id, token = shop.sandbox.add_app("outside-ci", {"checks": "write"})
    heads = [shop.open_pull(name)["head"]["sha"] for name in ("one", "two")]
    shop.protect(required_status_checks={"strict": True, "checks": [{"context": "test", "app_id": app_id}]})
    shop.admin(f"POST statuses/{heads[0]}", context="test", state="success")
    assert "not set by the expected GitHub app" in shop.admin.refusal("PUT pulls/1/merge")[1]

    for head in heads:
        shop.api(token)("POST check-runs", name="test", head_sha=head, conclusion="success")
    shop.admin("PUT pulls/1/merge")

    assert shop.admin.refusal("PUT pulls/2/merge") == (405, 'Required status check "test" is expected.')


def test_classic_protection_lets_an_admin_push_but_never_force(shop):
    shop.protect(enforce_admins=False, required_pull_request_reviews={})
    sha = shop.commit({"a": "1"})

    assert "GH006" in shop.refused_push(f"{sha}:main", who=shop.bot())
    shop.push(sha, "main")
    assert "Cannot force-push" in shop.refused_push(f"+{shop.root}:main")


@pytest.mark.parametrize(
    "rule", ["pull_request", "update", "merge_queue", "required_signatures", "required_linear_history"]
)
def test_a_ruleset_binds_everyone_but_its_bypass_actors(shop, rule):
    bot, side = shop.bot(), shop.commit({"a": "1"})
    shop.commit({"b": "2"}, on=shop.root)
    shop.git("merge", "--no-edit", side)
    ruleset = shop.add_ruleset({"type": rule}, bypass_actors=[{"actor_type": "Integration", "actor_id": shop.app_id}])

    assert "GH013" in shop.refused_push("HEAD:main")
    shop.push("HEAD", "main", bot)

    seen_by_bot = bot(f"GET rulesets/{ruleset['id']}")
    assert seen_by_bot["current_user_can_bypass"] == "always"
    assert "bypass_actors" not in seen_by_bot


def test_a_bypass_for_pull_requests_does_not_cover_a_push(shop):
    bot, head = shop.bot(), shop.open_pull("topic")["head"]["sha"]
    bypass = {"actor_type": "Integration", "actor_id": shop.app_id, "bypass_mode": "pull_request"}
    shop.add_ruleset(
        {"type": "pull_request", "parameters": {"required_approving_review_count": 1}}, bypass_actors=[bypass]
    )

    assert "At least 1 approving review" in shop.refused_push(f"{head}:main", who=bot)
    assert bot("PUT pulls/1/merge")["merged"]


def test_the_review_decision_follows_writers_code_owners_and_new_pushes(shop):
    owner, writer, reader = shop.user("olive"), shop.user("walt"), shop.user("rita", "read")
    shop.root = shop.push(shop.commit({".github/CODEOWNERS": "* @walt\n/billing/ @olive\n"}), "main")
    shop.open_pull("topic", {"billing/tax.py": "1"})
    assert review_state(shop)["reviewDecision"] is None
    shop.protect(required_pull_request_reviews={"require_code_owner_reviews": True, "dismiss_stale_reviews": True})

    for reviewer, event, decision in [
        (reader, "REQUEST_CHANGES", "REVIEW_REQUIRED"),
        (writer, "REQUEST_CHANGES", "CHANGES_REQUESTED"),
        (writer, "APPROVE", "REVIEW_REQUIRED"),
        (owner, "APPROVE", "APPROVED"),
        (owner, "COMMENT", "APPROVED"),
    ]:
        reviewer("POST pulls/1/reviews", event=event, body="My view")
        assert review_state(shop)["reviewDecision"] == decision

    shop.push(shop.commit({"billing/tax.py": "2"}), "topic")
    assert review_state(shop)["reviewDecision"] == "REVIEW_REQUIRED"


def test_the_last_pusher_cannot_approve_their_own_push(shop):
    walt = shop.user("walt")
    shop.open_pull("topic")
    shop.protect(required_pull_request_reviews={"require_last_push_approval": True})
    shop.push(shop.commit({"more": "1"}), "topic", walt)

    walt("POST pulls/1/reviews", event="APPROVE")
    assert review_state(shop)["reviewDecision"] == "REVIEW_REQUIRED"

    shop.user("olive")("POST pulls/1/reviews", event="APPROVE")
    assert review_state(shop)["reviewDecision"] == "APPROVED"


def test_every_thread_must_be_resolved_where_the_branch_says_so(shop):
    shop.open_pull("topic")
    shop.protect(required_conversation_resolution=True)
    shop.admin("POST pulls/1/reviews", event="COMMENT", comments=[{"path": "topic", "line": 1, "body": "Why?"}] * 2)
    first = review_state(shop)["reviewThreads"]
    second = review_state(shop, after=first["pageInfo"]["endCursor"])["reviewThreads"]
    assert [page["pageInfo"]["hasNextPage"] for page in (first, second)] == [True, False]

    for thread in first["nodes"] + second["nodes"]:
        assert shop.admin.refusal("PUT pulls/1/merge") == (405, "All comments must be resolved.")
        mutation = "mutation($id: ID!) { resolveReviewThread(input: {threadId: $id}) { thread { isResolved } } }"
        shop.admin("POST /graphql", query=mutation, variables={"id": thread["id"]})

    heard = shop.events("pull_request_review_thread")
    assert [(one["action"], one["pull_request"]["number"]) for one in heard] == [("resolved", 1)] * 2
    assert shop.admin("PUT pulls/1/merge")["merged"]


@pytest.mark.parametrize(
    ("pattern", "owned", "other"),
    [
        ("*.js", "web/app.js", "web/app.json"),
        ("docs/*", "docs/a.md", "docs/deep/a.md"),
        ("apps/", "src/apps/deep/a", "apps"),
        ("/build/logs", "build/logs/a", "x/build/logs/a"),
    ],
)
def test_code_owner_patterns(pattern, owned, other):
    assert code_owners(f"{pattern} @olive  # a comment", owned) == {"olive"}
    assert code_owners(f"{pattern} @olive", other) == set()
