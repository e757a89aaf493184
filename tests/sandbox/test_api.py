import hmac
import time

import pytest

from mergebot.testing.sandbox import Sandbox, SandboxError, quotas
from mergebot.testing.sandbox.settings import Switches
from tests.sandbox.support import SHOP, eventually


def test_a_jwt_must_be_the_apps_and_short_lived(shop):
    now = int(time.time())

    for claims in ({"iss": "7"}, {"exp": now - 1}, {"exp": now + 3600}, {"iat": now + 300}):
        assert shop.app(**claims).refusal("GET /app")[0] == 401
    assert shop.api(shop.app().token[:-8] + "A" * 8).refusal("GET /app")[0] == 401
    assert shop.app().refusal(f"GET {SHOP}")[0] == 401


def test_an_installation_token_lasts_an_hour_and_holds_only_its_permissions(shop, clock):
    bot = shop.bot(permissions={"contents": "read"})

    clock.now += 3599
    assert bot("GET branches/main")["name"] == "main"
    assert bot.refusal("GET branches/main/protection") == (403, "Resource not accessible by integration")

    clock.now += 1
    assert bot.refusal("GET branches/main") == (401, "Bad credentials")


def test_lists_are_paged_and_an_unchanged_page_costs_nothing(shop):
    for name in "abc":
        shop.admin("POST labels", name=name)

    first = shop.admin.send("GET labels?per_page=2")
    second = shop.admin.send("GET " + first.links["next"]["url"].removeprefix(shop.sandbox.api_url))
    again = shop.admin.send("GET labels?per_page=2", headers={"If-None-Match": first.headers["etag"]})

    assert [label["name"] for label in first.json() + second.json()] == ["a", "b", "c"]
    assert "next" not in second.links
    assert (again.status_code, again.headers["x-ratelimit-used"]) == (304, second.headers["x-ratelimit-used"])
    assert [request.counted for request in shop.sandbox.requests[-2:]] == [True, False]


def test_a_rate_limit_refuses_the_installation_until_it_passes(shop, clock):
    bot = shop.bot()
    shop.sandbox.rate_limit(90)
    refused = bot.send("POST labels", {"name": "late"})
    assert (refused.status_code, refused.headers["x-ratelimit-remaining"]) == (403, "0")
    assert int(refused.headers["x-ratelimit-reset"]) == clock.now + 90
    assert bot("POST /graphql", query="{ __typename }")["errors"][0]["type"] == "RATE_LIMITED"

    shop.sandbox.rate_limit(30, secondary=True)
    assert bot.send("GET labels").headers["retry-after"] == "30"

    clock.now += 30
    assert bot("GET labels") == []


def test_enforced_limits_count_writes_and_304s_and_tie_an_etag_to_its_token(shop, clock, monkeypatch):
    monkeypatch.setattr(quotas, "_WRITES", {60: 2})
    monkeypatch.setitem(quotas._POINTS_A_MINUTE, "core", 3)
    shop.sandbox.enforce_limits()
    first, second = shop.bot(), shop.bot()
    known = {"If-None-Match": first.send("GET labels").headers["etag"]}

    assert [bot.send("GET labels", headers=known).status_code for bot in (first, second, first)] == [304, 200, 403]

    clock.now += 60
    monkeypatch.setitem(quotas._POINTS_A_MINUTE, "core", 900)
    answers = [first.send("POST labels", {"name": name}) for name in "abc"]
    assert [(one.status_code, one.headers.get("retry-after")) for one in answers] == [(201, None)] * 2 + [(403, "60")]
    assert len(first("GET labels")) == 2


def test_a_failed_webhook_is_sent_again_only_on_request_and_keeps_its_guid(shop, receiver):
    webhooks, app = shop.sandbox.webhooks, shop.app()
    receiver.status, webhooks.url = 500, receiver.url
    shop.admin(f"POST statuses/{shop.root}", state="success")
    [failed] = eventually(lambda: app("GET /app/hook/deliveries?status=failure"))

    receiver.status = 202
    app(f"POST /app/hook/deliveries/{failed['id']}/attempts")

    eventually(lambda: len(webhooks.sent) == 2)
    assert [(each.guid, each.status_code) for each in webhooks.sent] == [(failed["guid"], 500), (failed["guid"], 202)]
    headers, body = receiver.received[-1]
    signature = hmac.new(shop.sandbox.env["MERGEBOT_WEBHOOK_SECRET"].encode(), body, "sha256").hexdigest()
    assert (headers["X-GitHub-Event"], headers["X-Hub-Signature-256"]) == ("status", f"sha256={signature}")


def test_webhooks_that_are_held_and_taken_are_never_sent(shop, receiver):
    webhooks = shop.sandbox.webhooks
    webhooks.hold()
    webhooks.url = receiver.url
    shop.admin(f"POST statuses/{shop.root}", state="success")
    assert [delivery.event for delivery in webhooks.take()] == ["status"]

    webhooks.release()
    shop.protect()

    assert [attempt.event for attempt in eventually(lambda: webhooks.sent)] == ["branch_protection_rule"]


def test_malformed_bodies_are_refused_and_change_nothing(shop, http):
    before, headers = shop.sandbox.ledger, {"Authorization": f"token {shop.sandbox.token}"}

    for content, status in (("{", 400), ("[]", 400), ("{}", 422), ('{"state": 1}', 422), ('{"state": "fine"}', 422)):
        response = http.post(f"{shop.sandbox.api_url}{SHOP}/statuses/main", content=content, headers=headers)
        assert response.status_code == status
    assert shop.sandbox.ledger == before


def test_only_the_admin_makes_users_and_reads_the_ledger(shop):
    grace = shop.api(shop.admin("POST /_sandbox/users", login="grace", permission="maintain")["token"])

    permission = grace("GET collaborators/grace/permission")
    assert (permission["permission"], permission["role_name"]) == ("write", "maintain")
    assert grace.refusal("GET /_sandbox/ledger")[0] == 403
    assert [write["kind"] for write in shop.admin("GET /_sandbox/ledger")] == ["ref"]


def test_enterprise_serves_rest_and_graphql_under_api(tmp_path, http):
    with Sandbox(tmp_path, api_prefix="/api/v3") as sandbox:
        host, headers = sandbox.api_url.removesuffix("/api/v3"), {"Authorization": f"token {sandbox.token}"}

        assert http.get(f"{host}/api/v3{SHOP}", headers=headers).json()["clone_url"] == f"{host}/acme/shop.git"
        assert http.post(f"{host}/api/graphql", json={"query": "{ __typename }"}, headers=headers).is_success
        assert http.get(host + SHOP, headers=headers).status_code == 404


def test_switches_are_flipped_by_name_or_all_at_once():
    switches = Switches()
    switches.flip("rerun_renews_ids")
    assert (switches.rerun_renews_ids, switches.rules_omit_classic) == (False, True)

    switches.flip("all")
    assert (switches.rerun_renews_ids, switches.rules_omit_classic) == (False, False)
    with pytest.raises(SandboxError, match="'rerun' is no switch"):
        switches.flip("rerun")
