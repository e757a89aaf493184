"""A labelled pull request waits until the branch's rules are met, and says for what."""

import pytest

from tests.world.world import CONFIG

ONE_REVIEW = {
    "type": "pull_request",
    "parameters": {
        "required_approving_review_count": 1,
        "dismiss_stale_reviews_on_push": False,
        "require_code_owner_review": False,
        "require_last_push_approval": False,
        "required_review_thread_resolution": False,
    },
}


def required(*checks):
    parameters = {"required_status_checks": list(checks), "strict_required_status_checks_policy": False}
    return {"type": "required_status_checks", "parameters": parameters}


def test_a_draft_waits(world):
    draft = world.open_pull_request("Not yet", draft=True)

    draft.label()

    assert draft.status == "Waiting"
    assert draft.summary.startswith("It is a draft.")
    assert world.ci.running() == []


def test_only_a_writers_approval_counts_even_where_the_app_may_bypass(world):
    world.add_ruleset(ONE_REVIEW, bot_may_bypass=True)
    [change] = world.queue("Change")

    change.review(by=world.user("passerby", "read"))
    assert "It needs 1 more approving review" in change.summary
    change.review(by=world.user("maintainer"))
    world.ci.succeed([change])

    assert [landing["via"] for landing in world.landings()] == ["push"]


@pytest.mark.parametrize("hidden", [False, True])
def test_an_apps_review_counts_if_it_has_write_access(world, hidden):
    teams = [{"file_patterns": ["docs/*"], "minimum_approvals": 0, "reviewer": {"id": 1, "type": "Team"}}]
    parameters = {"required_approving_review_count": 1, "required_reviewers": teams * hidden}  # hides the decision
    world.add_ruleset({"type": "pull_request", "parameters": parameters}, bot_may_bypass=True)
    world._tokens["critic"] = world.sandbox.add_app("critic", {"pull_requests": "write"})[1]
    [change] = world.queue("Change")

    change.review(by="critic")
    assert "It needs 1 more approving review" in change.summary
    change.review(by=world.app("approver"))
    change.review(by="critic", event="REQUEST_CHANGES")
    assert change.status == "Queued"

    world.webhooks_lost = True
    change.review(by=world.app("scanner"), event="REQUEST_CHANGES")
    world.webhooks_lost = False
    world.ci.succeed([change])
    assert (change.merged, "Changes are requested by `scanner[bot]`." in change.summary) == (False, True)

    change.review(by="scanner")
    assert change.merged


def test_the_approval_of_whoever_asked_copilot_does_not_count(world):
    world.add_ruleset(ONE_REVIEW, bot_may_bypass=True)
    change = world.open_pull_request("Change", by=world.app("copilot-swe-agent"))
    world.sandbox.set_asker("acme/shop", change.number, world.user("ada"))
    change.label()

    change.review(by="ada")
    assert "GitHub still requires a review" in change.summary
    change.review(by=world.user("bo"))

    assert world.ci.running() == [[change]]


def test_a_code_owner_is_waited_for(world):
    world.push({"CODEOWNERS": f"* @{world.user('owner')}\n"})
    world.protect(reviews={"required_approving_review_count": 1, "require_code_owner_reviews": True})
    [change] = world.queue("Change")

    change.review(by=world.user("someone"))
    assert "code owner" in change.summary
    change.review(by="owner")

    assert world.ci.running() == [[change]]


@pytest.mark.known_failure("k04")
def test_a_review_dismissed_without_a_webhook_still_stops_the_landing(world):
    world.add_ruleset(ONE_REVIEW, bot_may_bypass=True)
    change, behind = world.queue("Change", "Behind")
    review = change.review(by=world.user("ada"))
    behind.review(by="ada")

    world.api("PUT", f"/pulls/{change.number}/reviews/{review}/dismissals", {"message": "Too hasty."})
    world.sandbox.webhooks.take()
    world.ci.succeed([change])

    assert world.landed_on() == []
    assert (change.status, world.ci.running()) == ("Waiting", [[behind]])


def test_the_required_checks_of_rulesets_and_classic_protection_are_the_jobs(world):
    world.age_the_token()
    world.push({CONFIG: None})
    world.protect(checks=["unit"])
    world.add_ruleset(required({"context": "lint"}))
    [change] = world.queue("Change")
    assert "have yet to pass on the pull request: `lint`, `unit`" in change.summary

    world.ci.post(change.head, "unit", "success")
    world.ci.post(change.head, "lint", "failure")
    world.settle()
    assert "did not pass on the pull request: `lint`" in change.summary
    world.ci.post(change.head, "lint", "success")
    world.settle()

    assert world.ci.plan(world.ci.build_of([change])) == ["lint", "unit"]
    world.ci.succeed([change], "unit")
    assert not change.merged
    world.ci.succeed([change], "lint")
    assert change.merged


@pytest.mark.known_failure("k21")
def test_a_check_for_pull_requests_only_is_not_expected_of_builds(world):
    world.configure("jobs: {changelog: {only: pull_request}}")
    world.protect(checks=["unit", "changelog"])
    [change] = world.queue("Change")

    world.ci.post(change.head, "unit", "success")
    world.settle()
    assert "`changelog`" in change.summary
    world.ci.post(change.head, "changelog", "success")
    world.settle()
    world.ci.succeed([change], "unit")

    assert change.merged


def test_with_no_job_nothing_lands_and_the_bot_says_how_to_name_one(world):
    world.age_the_token()
    world.push({CONFIG: None})
    [change] = world.queue("Change")
    world.ci.post(change.head, "unit", "success")
    world.wait(hours=3)

    assert "`jobs: {test: {}}`" in change.summary
    assert world.landed_on() == []

    world.configure("jobs: {unit: {}}")
    assert world.ci.running() == [[change]]


@pytest.mark.known_failure("k14")
def test_the_bots_own_check_is_no_job_but_may_be_required(world):
    world.age_the_token()
    world.push({CONFIG: None})
    world.protect(checks=["mergebot"])
    [change] = world.queue("Change")
    assert "There is no job" in change.summary

    world.configure("jobs: {unit: {}}")
    world.wait(minutes=9)  # CI is slow to post anything
    assert (change.merged, change.check_run["conclusion"]) == (False, None)
    world.ci.succeed([change])

    assert change.merged


@pytest.mark.known_failure("k20")
def test_a_method_that_the_repository_forbids_is_named_before_any_build(world):
    world.configure("method: squash\njobs: {unit: {}}")
    world.api("PATCH", "", {"allow_squash_merge": False})

    [change] = world.queue("Change")

    assert "The `squash` method is not allowed here." in change.summary
    assert world.ci.started() == []


def test_a_broken_config_stops_all_but_its_repair(world):
    [change] = world.queue("Change")
    world.configure("jobz: {unit: {}}")
    assert "jobz" in change.summary
    assert world.ci.running() == []

    repair = world.open_pull_request("Repair", {CONFIG: "jobs: {unit: {}}\n# repaired"})
    repair.approve()
    repair.label()
    world.ci.succeed([repair])

    assert world.landed_on() == [repair]
    assert world.ci.running() == [[change]]


def test_a_config_that_never_named_a_job_can_be_repaired_too(world):
    world.push({CONFIG: None})
    world.configure("jobs: [unclosed")
    repair = world.open_pull_request("Repair", {CONFIG: "jobs: {unit: {}}"})
    repair.approve()

    repair.label()
    assert not repair.merged
    world.ci.succeed([repair])

    assert repair.merged


def test_a_pull_request_is_judged_by_the_config_of_the_base(world):
    sly = world.open_pull_request("Test less", {CONFIG: "jobs: {nothing: {}}"})
    sly.approve()

    sly.label()

    assert world.ci.plan(world.ci.build_of([sly])) == ["unit"]


@pytest.mark.slow
@pytest.mark.known_failure("k04")
@pytest.mark.parametrize("how", ["unlabelled", "closed", "objected to"])
def test_a_change_of_mind_that_went_unheard_stops_the_merge_api_too(world, how):
    world.protect(reviews={"required_approving_review_count": 0})
    change, behind = world.queue("Change", "Behind")
    world.ci.succeed([change, behind])

    world.webhooks_lost = True
    {
        "unlabelled": change.unlabel,
        "closed": lambda: change.edit(state="closed"),
        "objected to": lambda: change.review(by=world.user("bo"), event="REQUEST_CHANGES"),
    }[how]()
    world.webhooks_lost = False
    world.ci.succeed([change])

    assert (world.landings(), world.ci.running()) == ([], [[behind]])


@pytest.mark.slow
@pytest.mark.known_failure("k10")
def test_a_required_summary_that_a_failure_skipped_is_not_green_on_the_pull_request(world):
    world.protect(checks=["all green"])
    [change] = world.queue("Change")
    run = world.ci.start_run(change.head, event="pull_request")

    world.ci.job(run, change.head, "lint", "failure")
    world.ci.job(run, change.head, "all green", "skipped")
    world.sandbox.actions.finish_run(run)
    world.settle()

    assert "did not pass on the pull request: `all green`" in change.summary
    assert world.ci.running() == []


@pytest.mark.slow
@pytest.mark.known_failure("k12")
def test_a_cancelled_run_on_the_pull_request_gives_way_to_its_re_run(world):
    world.protect(checks=["unit"])
    [change] = world.queue("Change")
    run = world.ci.start_run(change.head, event="pull_request")
    world.ci.job(run, change.head, "unit", None)
    world.sandbox.actions.finish_run(run, "cancelled")
    other = world.ci.start_run(change.head, event="pull_request", workflow="other.yml")
    world.ci.job(other, change.head, "unit", "success")
    world.sandbox.actions.finish_run(other)
    world.settle()
    assert change.status == "Waiting"

    world.sandbox.actions.rerun(run)
    world.ci.job(run, change.head, "unit", "success")
    world.sandbox.actions.finish_run(run)
    world.settle()

    assert world.ci.running() == [[change]]


@pytest.mark.slow
@pytest.mark.known_failure("k13")
def test_a_check_that_is_restarted_on_the_pull_request_is_waited_for(world):
    world.add_ruleset(required({"context": "lint"}), bot_may_bypass=True)
    [change] = world.queue("Change")
    run = world.ci.start_run(change.head, event="pull_request")
    world.ci.job(run, change.head, "lint", "success")
    world.sandbox.actions.finish_run(run)
    world.settle()

    world.ci.post(world.ci.build_of([change]), "lint", "success")
    world.sandbox.actions.rerun(run)
    world.sandbox.webhooks.take()
    world.ci.succeed([change])
    assert (change.status, world.landings()) == ("Waiting", [])

    world.ci.job(run, change.head, "lint", "success")
    world.sandbox.actions.finish_run(run)
    world.settle()
    assert change.merged


@pytest.mark.slow
@pytest.mark.known_failure("k21")
def test_a_required_check_that_builds_lack_is_named_with_its_remedy(world):
    world.age_the_token()
    world.push({CONFIG: None})
    world.protect(checks=["unit", "changelog"])
    [change] = world.queue("Change")
    for check in ("unit", "changelog"):
        world.ci.post(change.head, check, "success")
    world.settle()

    world.ci.succeed([change], "unit")
    world.wait(minutes=11)

    assert "Check `changelog` never started." in change.comments[0]
    assert "`only: pull_request`" in change.comments[0]


@pytest.mark.slow
def test_a_status_on_the_test_merge_counts_but_only_for_the_head_that_was_merged(world):
    world.protect(checks=["jenkins"])
    change = world.open_pull_request("Change")

    def pass_on_the_test_merge():
        change.read()  # this has GitHub make it
        world.ci.post(change.read()["merge_commit_sha"], "jenkins", "success")

    pass_on_the_test_merge()
    with world.while_the_bot_looks_away():
        change.push({"more.txt": "more"})
        change.label()
    assert change.status == "Waiting"

    pass_on_the_test_merge()
    world.sweep()
    world.ci.post(world.ci.build_of([change]), "jenkins", "success")
    world.ci.succeed([change])

    assert change.merged
