"""Rate limits, short-lived tokens and missing permissions delay a change or are named. None loses one."""

from types import SimpleNamespace

import pytest

from mergebot.github import app
from mergebot.planning import pacing
from mergebot.testing.sandbox import Fault, auth, quotas
from mergebot.testing.sandbox.errors import ApiError
from mergebot.testing.sandbox.hub import APP_PERMISSIONS
from mergebot.testing.sandbox.routes import smart_http
from tests.scenarios.test_eligibility import ONE_REVIEW
from tests.scenarios.test_faults import spoil
from tests.world.ci import BOT
from tests.world.crowds import label_at_once

pytestmark = pytest.mark.slow

WITHOUT_WORKFLOWS = {name: level for name, level in APP_PERMISSIONS.items() if name != "workflows"}


def on_the_next(world, ending, act):
    """Do this as the bot's next write to such a path arrives."""

    def choose(write):
        if write.actor == BOT and write.path.endswith(ending):
            world.sandbox.faults.choose = None
            act()

    world.sandbox.faults.choose = choose


@pytest.mark.known_failure("k22")
def test_a_missing_workflows_permission_is_named_once_and_granting_it_works_at_once(world):
    """The refusal quotes the file, whose name must not make it pass for a passing fault."""
    world.sandbox.set_app_permissions(WITHOUT_WORKFLOWS)
    change = world.open_pull_request("New workflow", {".github/workflows/timeout.yml": "on: fork"}, fork_of="stranger")
    change.approve()

    change.label()
    asked = len(world.sandbox.requests)
    world.wait(minutes=5)
    world.sweep()
    [comment] = change.comments
    assert "`workflows` permission" in comment
    assert not [one for one in world.sandbox.requests[asked:] if one.actor == BOT and "receive-pack" in one.path]

    world.sandbox.set_app_permissions(APP_PERMISSIONS)
    change.label()
    world.ci.succeed([change])
    assert change.merged


def test_a_permission_granted_after_the_token_was_made_is_used_for_the_api_too(world):
    world.sandbox.set_app_permissions(APP_PERMISSIONS | {"checks": "read"})
    world.sweep()
    world.sandbox.set_app_permissions(APP_PERMISSIONS)

    [change] = world.queue("Change")

    assert change.status == "Queued"


@pytest.mark.known_failure("k34")
def test_a_burst_of_pushes_reads_only_queued_pull_requests_and_a_secondary_limit_ejects_none(world):
    *_, change = [world.open_pull_request(f"Change {number}") for number in range(4)]
    change.label()
    world.sandbox.rate_limit(20 * 60, secondary=True)
    asked = len(world.sandbox.requests)

    for number in range(3):
        world.push({"busy.txt": str(number)})
        world.sweep()
    world.wait(minutes=19)
    assert [one.status for one in world.sandbox.requests[asked:] if one.status in (403, 429)] == [403]
    world.ci.post(world.ci.build_of([change]), "unit", "pending")
    world.wait(minutes=2)

    read = {one.path for one in world.sandbox.requests[asked:] if one.actor == BOT and "/pulls" in one.path}
    assert read <= {f"/repos/acme/shop/pulls/{change.number}"}
    assert len(world.ci.started()) == 2
    world.ci.succeed([change])
    assert (change.merged, change.comments) == (True, [])


@pytest.mark.parametrize(
    "limit",
    [
        ApiError(403, "You have triggered an abuse detection mechanism and have been temporarily blocked."),
        ApiError(422, "Validation Failed", errors=[{"code": "custom", "message": "was submitted too quickly"}]),
        ApiError(422, "Validation Failed", errors=[{"resource": "IssueComment", "code": "abuse"}]),
    ],
    ids=["abuse detection", "too quickly", "abuse code"],
)
def test_a_limit_on_creating_content_delays_a_comment_and_does_not_lose_it(world, limit):
    """GitHub's other ways of saying so [seen by pronto, cli/cli and octokit's throttling plugin]."""

    def refuse():
        raise limit

    change = world.open_pull_request("Change")
    on_the_next(world, "/comments", refuse)

    change.label(by=world.user("triager", "triage"))
    assert change.comments == []
    world.wait(minutes=2)

    assert "no write access" in change.comments[0]


def test_a_limit_on_graphql_is_waited_out_too(world):
    world.protect(reviews={"required_approving_review_count": 0}, required_conversation_resolution=True)
    [change] = world.queue("Change")
    with pytest.MonkeyPatch.context() as patch:
        errors = [{"type": "RATE_LIMIT", "message": "API rate limit already exceeded"}]
        limit = ApiError(200, "", errors=errors, headers={"retry-after": "1200"})
        patch.setattr(
            "mergebot.testing.sandbox.gateway.rate_limit", lambda _, resource, __: resource == "graphql" and limit
        )
        world.ci.succeed([change])
        world.wait(minutes=11)
        assert change.status == "Queued"

    world.wait(minutes=10)

    assert change.merged


def test_many_short_queues_leave_the_last_writes_to_landings(world, monkeypatch):
    """GitHub's limits are cut to a twentieth here."""
    monkeypatch.setattr(quotas, "_WRITES", {60: 4, 3600: 25})
    monkeypatch.setenv("MERGEBOT_WRITES_PER_HOUR", "25")
    world.start_bot()
    world.configure("method: squash\njobs: {unit: {}}")
    for base in ("one", "two"):
        world.push_commit(base, world.tip(), {"VERSION": base}, "Branch off")
    others = [world.open_pull_request("Draft", base=base, draft=True) for base in ("one", "two") * 3]
    [change] = world.queue("Change")

    label_at_once(world, others)
    world.ci.succeed([change])
    assert change.merged

    for _ in range(3):
        world.wait(minutes=1)
        world.sweep()
    assert [pull.status for pull in (change, *others)] == ["Landed", *["Waiting"] * 6]
    assert not any(one.limited for one in world.sandbox.requests)


def test_a_green_check_is_taken_back_however_few_writes_are_left(world, monkeypatch):
    world.protect(["mergebot"], enforce_admins=True)
    [change] = world.queue("Change")
    monkeypatch.setattr(pacing, "leaves_room_to_land", lambda *_, **__: False)

    def refuse():
        raise ApiError(405, "Base branch was modified. Review and try the merge again.")

    on_the_next(world, "/merge", refuse)
    world.ci.succeed([change])
    change.unlabel()

    assert (change.merged, change.status) == (False, "Taken out of the queue")


def queries(world):
    return sum(one.actor == BOT and one.path == "/graphql" for one in world.sandbox.requests)


def wait_for_a_code_owner(world, monkeypatch, *, hourly_limit):
    monkeypatch.setattr(quotas, "HOURLY_LIMIT", hourly_limit)
    world.push({"CODEOWNERS": f"* @{world.user('owner')}\n"})
    world.protect(reviews={"required_approving_review_count": 1, "require_code_owner_reviews": True})
    [change] = world.queue("Change")
    return change


def test_sweeps_ration_graphql_and_still_see_an_approval_at_once(world, monkeypatch):
    change = wait_for_a_code_owner(world, monkeypatch, hourly_limit=40)
    asked = queries(world)

    for _ in range(3):
        world.sweep()
    assert queries(world) == asked
    world.wait(minutes=10)
    world.sweep()
    assert queries(world) == asked + 1

    world.webhooks_lost = True
    change.review(by="owner")
    world.sweep()
    assert world.ci.running() == [[change]]


def test_a_spent_graphql_quota_holds_up_only_those_that_need_it(world, monkeypatch):
    world.sweep()  # the hour of the REST API begins at its usual size
    change = wait_for_a_code_owner(world, monkeypatch, hourly_limit=2)
    change.review(by="owner")
    world.ci.succeed([change])
    world.push_commit("release", world.tip(), {"VERSION": "1"}, "Branch off")

    fix = world.open_pull_request("Fix", base="release")
    fix.label()
    world.ci.succeed([fix])

    assert (fix.merged, change.status) == (True, "Queued")
    assert [one.path for one in world.sandbox.requests if one.limited] == ["/graphql"]
    monkeypatch.undo()
    world.wait(hours=1)
    assert (change.merged, change.comments) == (True, [])


@pytest.fixture(autouse=True)
def pauses_take_the_storys_time(world, monkeypatch):
    def sleep(pause):
        world.now += pause

    monkeypatch.setattr("mergebot.github.app.time", SimpleNamespace(sleep=sleep))


def test_a_push_that_is_refused_for_a_token_too_new_is_repeated_with_that_token(world, monkeypatch):
    admit, first_seen = smart_http._admit, {}

    def refuse_new_tokens(call, level):
        if (
            call.actor.login == BOT
            and world.now < first_seen.setdefault(call.actor, world.now) + 5
            and level == "write"
        ):
            raise ApiError(403, "Forbidden")
        admit(call, level)

    monkeypatch.setattr(smart_http, "_admit", refuse_new_tokens)
    [change] = world.queue("Change")

    assert any(one.status == 403 for one in world.sandbox.requests)
    assert (world.ci.running(), change.comments, len(first_seen)) == ([[change]], [], 1)


@pytest.mark.parametrize(("status", "seconds"), [(401, 4), (403, 10), (404, 10)])
def test_a_new_token_that_is_refused_is_waited_for_and_not_replaced(world, status, seconds):
    world.sandbox.lag_tokens(seconds, status)

    [change] = world.queue("Change")
    for _ in range(2):
        world.wait(seconds=5)
    world.ci.succeed([change])

    assert (change.merged, change.comments) == (True, [])
    assert any(one.status == status for one in world.sandbox.requests if one.path == "/installation/repositories")
    assert sum(one.path.endswith("/access_tokens") for one in world.sandbox.requests) == 2  # to read, and to write


def hide_from_new_tokens(world, monkeypatch, path, status):
    """Returns the list of the requests that are refused."""
    authorize, first_seen, hidden = auth.authorize, {}, []

    def lag(call, route):
        is_new = call.actor.login == BOT and world.now < first_seen.setdefault(call.actor, world.now) + 5
        if is_new and call.request.path.endswith(path):
            hidden.append(call)
            raise ApiError(status, auth._TOO_NEW[status])
        authorize(call, route)

    monkeypatch.setattr(auth, "authorize", lag)
    return hidden


@pytest.mark.parametrize(("path", "status"), [("/rules/branches/main", 404), ("/permission", 404), ("/issues/1", 403)])
def test_what_one_server_hides_from_a_new_token_that_others_accept_is_not_taken_for_absent(
    world, monkeypatch, path, status
):
    world.sandbox.switches.indirect_merge_closes_issues = False
    world.add_ruleset(ONE_REVIEW, bot_may_bypass=True)
    issue = world.api("POST", "/issues", {"title": "Bug"})["number"]
    change = world.open_pull_request("Change")
    change.edit(body=f"Fixes #{issue}")
    hidden = hide_from_new_tokens(world, monkeypatch, path, status)
    world.start_bot()
    change.label()
    world.wait(seconds=6)
    assert (change.status, world.ci.running()) == ("Waiting", [])
    change.review(by=world.user("ada"))
    world.ci.succeed([change])
    world.start_bot()
    world.wait(minutes=1)
    world.wait(seconds=6)

    assert hidden
    assert (change.merged, change.comments, world.api("GET", f"/issues/{issue}")["state"]) == (True, [], "closed")


def test_an_operators_command_waits_until_its_new_token_can_be_believed(world, monkeypatch):
    spoil(world, "check run", Fault.NOT_EXECUTED)
    world.queue("Change")
    key = world.command("uncertain").output.split()[0]
    hidden = hide_from_new_tokens(world, monkeypatch, "/check-runs", 404)
    monkeypatch.setattr("mergebot.engine.bot.time", SimpleNamespace(sleep=app.time.sleep, monotonic=lambda: world.now))

    assert world.command("resolve", key, "--not-done").output == f"Resolved {key}.\n"
    assert len(hidden) == 1


@pytest.mark.known_failure("k35")
def test_tokens_that_run_out_between_steps_or_in_the_middle_of_a_push_lose_nothing(world):
    a, b = world.queue("A", "B")
    for pulls in ([a], [a, b]):
        world.ci.post(world.ci.build_of(pulls), "unit", "pending")
    world.wait(minutes=70)
    world.sweep()
    world.sandbox.expire_tokens()
    world.ci.succeed([a], "unit")

    with pytest.MonkeyPatch.context() as patch:
        admit, offered = smart_http._admit, []

        def expire_once_the_push_has_begun(call, level):
            admit(call, level)
            if level == "write" and call.actor.login == BOT and not offered:
                offered.append(call)
                world.sandbox.expire_tokens()

        patch.setattr(smart_http, "_admit", expire_once_the_push_has_begun)
        world.ci.succeed([a, b], "unit")

    assert any(one.status == 401 and one.path.endswith("/git-receive-pack") for one in world.sandbox.requests)
    assert world.landed_on() == [a, b]
    assert len(world.landings()) == len(world.ci.started()) == 2
