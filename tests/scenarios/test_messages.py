"""What the commit that lands says, whom it credits, which issues it closes, and which method makes it."""

import pytest

from mergebot.testing.sandbox import Fault, Injection
from tests.scenarios.test_batches import audit, certificate
from tests.scenarios.test_faults import spoil
from tests.world.ci import BOT
from tests.world.git import git

pytestmark = pytest.mark.slow


def land(world, pull):
    pull.label()
    world.ci.succeed([pull])


def last(world, form):
    return git(world.origin, "log", "-1", f"--format={form}", "main")


def add_commits(world, pull, *commits):
    """Each is an author and a message."""
    script = "".join(
        f"commit refs/scratch\nauthor {author} 1 +0000\ncommitter Dev <dev@example.com> {int(world.now)} +0000\n"
        f"data <<END\n{message}\nEND\n{'' if count else f'from {pull.head}'}\n"
        for count, (author, message) in enumerate(commits)
    )
    git(world.clone, "fast-import", "--quiet", "--force", stdin=script.encode())
    pull.head = git(world.clone, "rev-parse", "refs/scratch")
    git(world.clone, "push", "--quiet", world.sandbox.git_url, f"{pull.head}:refs/heads/{pull.branch}")
    world.heads[pull.number].add(pull.head)
    world.settle()


@pytest.mark.known_failure("k09")
def test_a_squash_shows_as_merged_and_has_the_tree_that_was_tested(world):
    world.configure('method: squash\nsquash_message: "{title} [{number}]\\n{body}\\n\\nBy: {author}"\njobs: [unit]')
    pull, before = world.open_pull_request("Add tax"), world.tip()
    pull.label()
    pull.edit(body='<!-- Say why. -->\r\nIt is the {title}.\r\nMergebot-Job: "unit"')

    world.ci.succeed([pull])

    assert (pull.merged, pull.read()["merge_commit_sha"]) == (True, world.tip())
    assert (last(world, "%P"), last(world, "%T")) == (before, certificate(world)["tree"])
    assert last(world, "%B") == (
        'Add tax [1]\n\nIt is the {title}.\n> Mergebot-Job: "unit"\n\n'
        f"By: {pull.read()['user']['login']}\nCo-authored-by: Dev <dev@example.com>"
    )


@pytest.mark.known_failure("k33")
def test_a_squash_has_one_identity_as_its_author_and_names_each_other_once(world):
    world.configure("method: squash\njobs: [unit]")
    pull = world.open_pull_request("Bump the parser")
    opener = pull.read()["user"]
    address = f"{opener['id']}+{opener['login']}@users.noreply.github.com"
    add_commits(
        world,
        pull,
        ("renovate[bot] <bot@renovate.example>", "Update the lock file"),
        *[(f"A Person <{address}>", "Mend a call")] * 250,
        ("Renovate <BOT@renovate.example>", "Update it again\n\nco-authored-by: Dev <DEV@example.com>"),
        ("Zoë <zoe@example.com>", "Mend the last\n\nCo-authored-by: Yan <yan@example.com>"),
    )

    land(world, pull)

    assert last(world, "%an <%ae>") == f"{opener['login']} <{address}>"
    assert last(world, "%(trailers)").splitlines() == [
        "Co-authored-by: Dev <dev@example.com>",
        "Co-authored-by: renovate[bot] <bot@renovate.example>",
        "Co-authored-by: Zoë <zoe@example.com>",
        "Co-authored-by: Yan <yan@example.com>",
    ]
    assert last(world, "%B").lower().count("co-authored-by") == 4


@pytest.mark.parametrize("github_closes", [True, False])
def test_a_pushed_merge_follows_the_settings_and_closes_each_linked_issue_once(world, github_closes):
    world.sandbox.switches.indirect_merge_closes_issues = github_closes
    world.api("PATCH", "", {"merge_commit_title": "PR_TITLE", "merge_commit_message": "BLANK"})
    pull, other = world.open_pull_request("Add tax"), world.open_pull_request("Something else")
    fixed, disputed = (world.api("POST", "/issues", {"title": title})["number"] for title in ("No tax", "Wrong total"))
    pull.edit(body=f"Fixes #{fixed}, fixes #{disputed}, closes #{other.number} and closes #404.")

    land(world, pull)
    for state in ("open",) if github_closes else ("closed", "open"):
        world.api("PATCH", f"/issues/{disputed}", {"state": state})
    world.sandbox.faults.once(Injection(Fault.ANSWER_LOST), lambda write: write.actor == BOT and "issues" in write.path)
    world.wait(minutes=1)
    assert world.api("GET", f"/issues/{fixed}")["state"] == "closed"
    world.api("PATCH", f"/issues/{fixed}", {"state": "open"})
    world.wait(minutes=10)

    assert last(world, "%B") == "Add tax (#1)"
    assert [write.detail["number"] for write in world.writes("close")].count(fixed) == 1
    assert {issue["number"] for issue in world.api("GET", "/issues")} == {fixed, disputed, other.number}


def test_a_very_late_request_that_closes_a_reopened_issue_is_reported_once(world):
    world.sandbox.switches.indirect_merge_closes_issues = False
    world.api("PATCH", "", {"merge_commit_title": "PR_TITLE", "merge_commit_message": "BLANK"})
    pull, issue = world.open_pull_request("Add tax"), world.api("POST", "/issues", {"title": "No tax"})["number"]
    pull.edit(body=f"Fixes #{issue}")
    land(world, pull)
    spoil(world, "issue closing", Fault.LATE, seconds=20 * 60)
    world.wait(minutes=1)
    world.wait(minutes=6)

    world.api("PATCH", f"/issues/{issue}", {"state": "open"})
    world.wait(minutes=15)
    world.sweep()
    world.sweep()

    assert world.command("transcript", "acme/shop", str(pull.number)).output.count("was closed again") == 1


def test_a_merge_that_github_fails_to_record_still_closes_its_issue(world):
    world.configure("method: squash\njobs: [unit]")
    pull, issue = world.open_pull_request("Add tax"), world.api("POST", "/issues", {"title": "No tax"})["number"]
    pull.edit(body=f"Fixes #{issue}")
    world.sandbox.faults.once(Injection(Fault.PARTLY_DONE), lambda write: write.path.endswith("/merge"))

    land(world, pull)
    world.wait(minutes=2)

    assert world.api("GET", f"/issues/{issue}")["state"] == "closed"


def test_a_label_that_cannot_be_followed_holds_up_only_its_own_pull_request(world):
    world.api("PATCH", "", {"allow_rebase_merge": False})
    torn, plain = world.queue("Torn", "Plain")

    torn.label("Merge-Squash")
    torn.label("merge-rebase")
    assert "The labels `merge-squash`, `merge-rebase` ask for different methods. Keep one." in torn.summary
    world.api("DELETE", f"/issues/{torn.number}/labels/merge-squash")
    plain.label("squash")  # many repositories have a meaning of their own for that
    world.ci.succeed([plain])

    assert (world.landed_on(), len(last(world, "%P").split())) == ([plain], 2)
    assert "Its label asks for the `rebase` method, which the repository's settings" in torn.summary


def test_a_label_that_changes_unannounced_is_followed_and_splits_the_batch(world):
    world.configure("runners: 1\njobs: [unit]")
    first, a, b, c = world.queue("First", "A", "B", "C")
    world.ci.succeed([first])
    world.wait(minutes=1)
    world.api("POST", f"/issues/{c.number}/labels", {"labels": ["merge-squash"]})
    world.sandbox.webhooks.take()

    world.ci.succeed([a, b, c])
    assert world.landed_on() == [first]
    while running := world.ci.running():
        world.ci.succeed(running[0])

    merges = [(write.detail["number"], write.detail["method"]) for write in world.writes("merge")]
    assert sorted(merges) == [(1, "indirect"), (2, "indirect"), (3, "indirect"), (4, "squash")]
    assert "0 unproven" in audit(world)[-1]


def test_one_batch_through_the_merge_api_mixes_methods_and_passes_the_audit(world):
    world.configure("runners: 1\nbatches: {through_merge_api: true}\njobs: [unit]")
    first, a, b, c = (world.open_pull_request(title) for title in ("First", "A", "B", "C"))
    a.push({"more.txt": "more"})
    a.label("merge-rebase")
    c.label("merge-squash")
    world.enqueue(first, a, b, c)
    world.ci.succeed([first])
    world.wait(minutes=1)

    world.ci.succeed([a, b, c])

    assert [write.detail["method"] for write in world.writes("merge")][1:] == ["rebase", "merge", "squash"]
    assert [member["method"] for member in certificate(world)["members"]] == ["rebase", "merge", "squash"]
    assert "0 unproven" in audit(world)[-1]
