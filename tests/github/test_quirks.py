"""The client against what GitHub does at its limits."""

import pytest

from mergebot.github import RateLimited, Refused
from mergebot.github.web_flows import WebFlow
from mergebot.planning.status import Status
from tests.github.test_artifacts import shop  # noqa: F401

# ruff: noqa: F811


def test_a_summary_is_cut_to_the_bytes_that_github_takes(shop):
    status, commit = Status("Landed", "計" * 30_000, "success"), shop.tip("main")
    with pytest.raises(Refused):
        shop.repo.create_check_run(commit, "whole", {"output": {"title": "Landed", "summary": status.summary}})

    shown = shop.repo.check_run(shop.repo.create_check_run(commit, "cut", status.fields())).summary

    assert shown == status.text
    assert shown.startswith("計" * 20_000)


def test_a_check_run_that_has_ended_stays_so(shop):
    run = shop.repo.create_check_run(shop.tip("main"), "key", Status("Landing", "Green.", "success").fields())

    shop.repo.edit_check_run(run, Status("Queued", "Again.").fields())

    assert (shop.repo.check_run(run).status, shop.repo.check_run(run).conclusion) == ("completed", "success")


def test_a_limit_that_names_no_time_is_waited_out_for_longer_and_longer(shop):
    def wait_when_limited():
        with pytest.raises(RateLimited) as limited:
            shop.repo.pull(1)
        wait, shop.clock.now = limited.value.until - shop.clock.now, limited.value.until
        return wait

    shop.sandbox.rate_limit(400, secondary=True, says_how_long=False)
    assert [wait_when_limited() for _ in range(3)] == [60, 120, 240]
    assert not shop.repo.is_empty()

    shop.clock.now += 600
    shop.sandbox.rate_limit(1, secondary=True, says_how_long=False)
    assert wait_when_limited() == 60


@pytest.mark.parametrize(("believed", "status"), [(True, 200), (False, 400)])
def test_a_bad_sign_in_code_is_refused_whatever_the_status(shop, believed, status):
    shop.sandbox.switches.exchange_errors_are_200, env = believed, shop.sandbox.env
    flow = WebFlow(shop.sandbox.api_url, env["MERGEBOT_CLIENT_ID"], env["MERGEBOT_CLIENT_SECRET"])

    with pytest.raises(Refused, match=f"{status}: bad_verification_code"):
        flow.exchange("http://127.0.0.1/callback", "stale", "verifier")
