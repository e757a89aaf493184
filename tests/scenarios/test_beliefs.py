"""Where GitHub's behaviour is unconfirmed, the bot works both ways. Each story also shows that its switch acted."""

import pytest

from mergebot.testing.sandbox import Fault, Injection
from tests.world.actions import Run, junit

pytestmark = pytest.mark.slow

BOTH_WAYS = pytest.mark.parametrize("believed", [True, False])
UNIT_IS_REQUIRED = {"type": "required_status_checks", "parameters": {"required_status_checks": [{"context": "unit"}]}}


def answers(world, method, fragment):
    asked = [one for one in world.sandbox.requests if one.actor == "mergebot[bot]" and one.method == method]
    return [one.status for one in asked if fragment in one.path]


def queue_with_a_green_head(world):
    change = world.open_pull_request("Change")
    world.ci.post(change.head, "unit", "success")
    change.label()
    return change


@BOTH_WAYS
def test_a_branchs_list_of_rules_may_hold_its_classic_protection(world, believed):
    world.sandbox.switches.rules_omit_classic = believed
    world.protect(checks=["unit"], reviews={"required_approving_review_count": 1})
    assert (world.api("GET", "/rules/branches/main") == []) == believed
    change = queue_with_a_green_head(world)
    assert "1 more approving review" in change.summary

    change.approve()
    world.ci.succeed([change])

    assert change.merged


@BOTH_WAYS
@pytest.mark.parametrize(
    ("switch", "rule", "bypass"),
    [("lease_is_no_force", {"type": "non_fast_forward"}, False), ("bypass_covers_checks", UNIT_IS_REQUIRED, True)],
    ids=["lease", "bypass"],
)
def test_a_push_that_the_rules_turn_out_to_refuse_gives_way_to_the_merge_api(world, believed, switch, rule, bypass):
    older = world.tip()
    world.push({"meanwhile.txt": "so that the head is not up to date"})
    setattr(world.sandbox.switches, switch, believed)
    world.add_ruleset(rule, bot_may_bypass=bypass)
    change = world.open_pull_request("Change", parent=older)
    world.ci.post(change.head, "unit", "success")
    change.label()

    world.ci.succeed([change])

    assert (change.merged, change.comments) == (True, [])
    assert [landing["via"] for landing in world.landings()] == ["push" if believed else "merge"]


@BOTH_WAYS
def test_each_write_may_arrive_twice(world, believed):
    switches = world.sandbox.switches
    switches.external_ids_repeat = switches.repeated_edit_is_accepted = believed
    switches.repeated_label_is_silent = switches.repeated_merge_is_refused = believed
    world.configure("method: squash\njobs: {unit: {}}")
    change = world.open_pull_request("Change")
    world.sandbox.faults.choose = lambda write: None if "git-receive" in write.path else Injection(Fault.TWICE)

    change.label()
    world.ci.succeed([change])

    assert (change.merged, change.status, change.comments) == (True, "Landed", [])
    assert (len(world.ci.started()), len(world.landings())) == (1, 1)
    events = [event["event"] for event in world.api("GET", f"/issues/{change.number}/events")]
    assert events.count("labeled") == (1 if believed else 2)
    assert answers(world, "POST", "/check-runs") == [201 if believed else 422]
    assert set(answers(world, "PATCH", "/check-runs")) == {200 if believed else 422}
    assert answers(world, "PUT", "/merge") == [405 if believed else 200]


@pytest.mark.parametrize("flipped", [(), ("renews_ids",), ("copies_passes", "shows_at_once", "keeps_artifacts")])
def test_each_attempt_of_a_run_is_judged_by_its_own_results(world, flipped):
    for name in ("renews_ids", "copies_passes", "shows_at_once", "keeps_artifacts"):
        setattr(world.sandbox.switches, f"rerun_{name}", name not in flipped)
    world.configure("retries: 2\njobs: {unit: {}, lint: {}}")
    [change] = world.queue("Unsteady")
    run = Run(world, [change]).job("lint", "success")
    run.job("unit", uploads={"unit": junit("test_first")}).end()
    world.ci.pass_on_the_base()
    world.sweep()
    assert len(world.writes("rerun")) == 1

    run.job("unit", uploads={"unit": junit("test_second")}).end()
    world.sweep()
    assert len(world.writes("rerun")) == 2
    run.job("unit", "success").end()

    assert change.merged
    assert "test_second" in world.command("flaky", "acme/shop").output
    jobs = [job["name"] for job in world.api("GET", f"/actions/runs/{run.id}/jobs?filter=all")["jobs"]]
    assert (jobs.count("unit"), jobs.count("lint")) == {0: (3, 3), 1: (1, 1), 3: (3, 1)}[len(flipped)]
    assert world.api("GET", f"/actions/runs/{run.id}/artifacts")["total_count"] == (0 if len(flipped) == 3 else 2)


@BOTH_WAYS
def test_a_renamed_repository_may_have_another_id(world, believed):
    world.sandbox.switches.move_keeps_id = believed
    [change] = world.queue("Change")
    before = world.api("GET", "")["id"]

    after = world.api("PATCH", "", {"name": "store"})["id"]
    world.settle()
    world.sweep()
    world.ci.succeed([change])

    assert (after == before, world.landed_on()) == (believed, [change])
    assert len(world.landings()) == 1


@BOTH_WAYS
def test_a_code_owner_is_waited_for_where_no_approval_is_required(world, believed):
    world.sandbox.switches.decides_without_approvals = believed
    world.push({"CODEOWNERS": f"/billing/ @{world.user('Olive')}"})
    world.add_ruleset({"type": "pull_request", "parameters": {"require_code_owner_review": True}}, bot_may_bypass=True)
    owned, free = world.open_pull_request("Owned", {"billing/tax": "0"}), world.open_pull_request("Free")
    world.enqueue(owned, free)

    owned.review(by=world.user("someone"))
    assert (owned.status, free.status) == ("Waiting", "Queued")
    query = '{repository(owner: "acme", name: "shop") {pullRequest(number: 1) {reviewDecision}}}'
    answer = world._http.post(
        "/graphql", json={"query": query}, headers={"Authorization": f"token {world.sandbox.token}"}
    )
    assert ("REVIEW_REQUIRED" in answer.text) == believed
    owned.review(by="Olive")

    assert owned.status == "Queued"
