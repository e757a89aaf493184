import random

from tests.sandbox.support import SHOP


def test_a_push_is_in_the_ledger_and_the_webhooks_once_git_returns(shop, clock):
    sha = shop.push(shop.commit({"a": "1"}), "main")

    write = shop.sandbox.ledger[-1]
    assert (write.at, write.actor, write.kind) == (clock.now, "acme-admin", "ref")
    assert write.detail == {"ref": "refs/heads/main", "old": shop.root, "new": sha, "via": "push"}
    [push] = shop.events("push")
    assert (push["before"], push["after"], [commit["id"] for commit in push["commits"]]) == (shop.root, sha, [sha])


def test_a_large_push_can_be_cloned_under_either_protocol(shop):
    files = {f"data/{number}": random.Random(number).randbytes(12_000).hex() for number in range(120)}
    sha = shop.push(shop.commit(files), "main")

    for version in "02":
        shop.git("-c", f"protocol.version={version}", "clone", "--bare", shop.url(), version)
        assert shop.git("-C", version, "rev-parse", "HEAD") == sha


def test_a_fetch_of_many_branches_is_understood_although_git_compresses_it(shop):
    tree = shop.git("rev-parse", "HEAD^{tree}")
    tips = [shop.git("commit-tree", "-m", str(number), tree) for number in range(30)]
    shop.git("push", shop.url(), *(f"{sha}:refs/heads/{sha[:9]}" for sha in tips))

    shop.git("clone", "--bare", shop.url(), "copy")

    assert len(shop.git("-C", "copy", "for-each-ref").splitlines()) == 31


def test_a_ref_that_moves_during_a_push_is_not_overwritten(shop):
    theirs = shop.push(shop.commit({"a": "1"}), "elsewhere")
    ours = shop.commit({"b": "2"}, on=shop.root)
    hook = shop.clone / ".git/hooks/pre-push"  # runs after git has read the remote's refs
    hook.parent.mkdir()
    hook.write_text(f"#!/bin/sh\ngit push --no-verify {shop.url()} {theirs}:main\n")
    hook.chmod(0o755)

    refusal = shop.refused_push(f"--force-with-lease=main:{shop.root}", f"{ours}:main")

    assert f"is at {theirs} but expected {shop.root}" in refusal
    assert shop.tip("main") == theirs


def test_an_atomic_push_moves_every_ref_or_none(shop):
    sha = shop.commit({"a": "1"})
    refspecs = (f"{sha}:refs/notes/proof", f"{sha}:refs/pull/1/head")

    assert "deny updating a hidden ref" in shop.refused_push("--atomic", *refspecs)
    assert shop.admin("GET git/matching-refs/notes") == []

    shop.refused_push(*refspecs)
    assert shop.admin("GET git/ref/notes/proof")["object"]["sha"] == sha


def test_git_needs_a_live_token_with_enough_access(shop):
    reader, bot = shop.user("rita", "read"), shop.bot()
    shop.sandbox.expire_tokens()

    assert shop.root in shop.git("ls-remote", shop.url(reader))
    assert "Write access to repository not granted" in shop.refused_push("HEAD:refs/heads/x", who=reader)
    assert "Authentication failed" in shop.refused_push("HEAD:refs/heads/x", who=bot)


def test_an_app_needs_the_workflows_permission_for_a_new_workflow(shop):
    shop.sandbox.set_app_permissions({"contents": "write"})
    bot, sha = shop.bot(), shop.commit({".github/workflows/ci.yml": "on: push"})

    assert "without `workflows` permission" in shop.refused_push(f"{sha}:refs/heads/x", who=bot)

    shop.push(sha, "by-a-person")
    shop.push(sha, "x", bot)


def test_the_head_of_a_fork_is_fetched_from_the_base_repository(shop):
    fran, bot = shop.user("fran", "read"), shop.bot()
    fran("POST forks")
    sha = shop.push(shop.commit({"a": "1"}), "fix", fran, "fran/shop")
    fran("POST pulls", title="Fix", head="fran:fix", base="main")

    shop.git("init", "--bare", "mirror")
    shop.git("-C", "mirror", "fetch", shop.url(bot), sha)
    shop.git("-C", "mirror", "fetch", shop.url(bot), "refs/pull/1/head:head", "refs/pull/1/merge:trial")

    assert shop.git("-C", "mirror", "rev-parse", "head", "trial^1", "trial^2").split() == [sha, shop.root, sha]
    assert bot.refusal("GET /repos/fran/shop") == (404, "Not Found")


def test_the_ref_api_only_fast_forwards_unless_forced(shop):
    shop.push(shop.commit({"a": "1"}), "main")

    assert shop.admin.refusal("PATCH git/refs/heads/main", sha=shop.root) == (422, "Update is not a fast forward")
    assert shop.admin.refusal("PATCH git/refs/heads/gone", sha=shop.root) == (422, "Reference does not exist")
    assert shop.admin.refusal("POST git/refs", ref="refs/heads/main/x", sha=shop.root)[0] == 422
    assert shop.admin.refusal(f"GET {SHOP}/contents/..%2Fconfig") == (404, "Not Found")

    shop.admin("PATCH git/refs/heads/main", sha=shop.root, force=True)
    assert shop.tip("main") == shop.root
