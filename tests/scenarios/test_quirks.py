"""What other bots have seen GitHub do, though its documentation does not say so."""

import pytest

pytestmark = pytest.mark.slow


def test_a_fresh_result_that_the_rules_do_not_see_yet_is_waited_for(world):
    world.protect(checks=["mergebot"])
    world.sandbox.lag_rules(3)
    [change] = world.queue("Change")
    world.ci.succeed([change])
    assert not change.merged

    for _ in range(3):
        world.wait(seconds=2)

    assert (change.merged, change.comments) == (True, [])


def test_a_required_check_that_was_green_for_a_landing_does_not_stay_so(world):
    world.protect(checks=["mergebot"])
    world.sandbox.lag_rules(3)
    [change] = world.queue("Change")
    world.ci.succeed([change])

    world.push({"hotfix.txt": "now"})
    world.wait(seconds=30)

    assert (change.status, change.check_run["conclusion"]) == ("Queued", None)
    world.sandbox.lag_rules(0)
    world.ci.succeed([change])
    assert change.status == "Landed"


@pytest.mark.parametrize(("logo", "private"), [(True, True), (False, False), (False, True)])
def test_a_check_that_is_pinned_to_an_app_may_be_that_apps_commit_status(world, logo, private):
    world.age_the_token()
    permissions = {"statuses": "write", "checks": "write"}
    app, token = world.sandbox.add_app("builder", permissions, logo=logo, private=private)
    world._tokens["impostor"] = world.sandbox.add_app("impostor", permissions, logo=logo, private=private)[1]
    pinned = {"required_status_checks": [{"context": "unit", "integration_id": app}]}
    world.add_ruleset({"type": "required_status_checks", "parameters": pinned})
    world._tokens["builder"] = token
    [change] = world.queue("Change")
    world.ci.post(change.head, "unit", "success")
    world.settle()
    assert change.status == "Waiting"
    world.api("POST", f"/statuses/{change.head}", {"context": "unit", "state": "success"}, by="impostor")
    world.settle()
    assert change.status == "Waiting"

    for commit in (lambda: change.head, lambda: world.ci.build_of([change])):
        if private and not logo:  # only its suite gives its id away
            world.api(
                "POST", "/check-runs", {"name": "log", "head_sha": commit(), "conclusion": "neutral"}, by="builder"
            )
        world.api("POST", f"/statuses/{commit()}", {"context": "unit", "state": "success"}, by="builder")
        world.ci.note(commit(), "unit", "success")
        world.settle()

    assert change.merged


def test_a_code_owner_is_not_bypassed_when_github_hides_its_review_decision(world):
    world.push({".github/CODEOWNERS": f"* @{world.user('owner')}"})
    team = {"file_patterns": ["docs/*"], "minimum_approvals": 0, "reviewer": {"id": 1, "type": "Team"}}
    reviews = {"require_code_owner_review": True, "required_reviewers": [team]}
    world.add_ruleset({"type": "pull_request", "parameters": reviews}, bot_may_bypass=True)

    [change] = world.queue("Unreviewed")

    assert (change.status, world.ci.running()) == ("Waiting", [])
    assert "`required_reviewers`" in change.summary
