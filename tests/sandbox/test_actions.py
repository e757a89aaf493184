import os
import select

from tests.sandbox.support import eventually


def conclusions(shop, sha):
    return {check["name"]: check["conclusion"] for check in shop.admin(f"GET commits/{sha}/check-runs")["check_runs"]}


def finished_run(shop, sha):
    return eventually(lambda: shop.admin(f"GET actions/runs?head_sha={sha}&status=completed")["workflow_runs"])[0]


def test_a_rerun_of_failed_jobs_keeps_the_run_and_copies_what_passed(shop):
    actions = shop.sandbox.actions
    run = actions.start_run("acme/shop", shop.root)
    actions.set_job(run, "lint", "success")
    actions.set_job(run, "test", "failure")
    assert shop.admin.refusal(f"POST actions/runs/{run}/rerun") == (403, "This workflow is already running")
    actions.finish_run(run)
    assert shop.events("workflow_run")[-1]["workflow_run"]["conclusion"] == "failure"
    assert shop.admin.refusal(f"POST actions/runs/{run}/cancel")[0] == 409

    shop.admin(f"POST actions/runs/{run}/rerun-failed-jobs")

    assert shop.admin(f"GET actions/runs/{run}")["run_attempt"] == 2
    assert conclusions(shop, shop.root) == {"lint": "success", "test": None}
    assert shop.admin(f"GET actions/runs/{run}/jobs?filter=all")["total_count"] == 4


def test_legs_that_share_a_name_stay_apart_and_keep_their_steps_through_a_rerun(shop):
    actions = shop.sandbox.actions
    run = actions.start_run("acme/shop", shop.root)
    actions.set_job(run, "test", "failure", leg=1, steps=[("Run make", "failure")])
    actions.set_job(run, "test", "success", leg=2, steps=[("Run make", "skipped")])
    actions.finish_run(run)
    listed = shop.admin("GET commits/main/check-runs")["check_runs"]
    assert sorted(check["conclusion"] for check in listed) == ["failure", "success"]

    actions.rerun(run, failed_only=True)

    jobs = shop.admin(f"GET actions/runs/{run}/jobs")["jobs"]
    steps = {job["conclusion"]: [(step["name"], step["conclusion"]) for step in job["steps"]] for job in jobs}
    assert steps == {None: [], "success": [("Run make", "skipped")]}


def test_the_latest_check_runs_are_told_apart_only_within_a_suite(shop):
    bot = shop.bot()
    shop.sandbox.actions.set_job(shop.sandbox.actions.start_run("acme/shop", shop.root), "test")
    checks = [bot("POST check-runs", name="test", head_sha=shop.root, external_id="same") for _ in range(2)]

    assert bot("GET commits/main/check-runs")["total_count"] == 2
    assert bot(f"GET commits/main/check-runs?filter=all&app_id={shop.app_id}")["total_count"] == 2
    assert bot("GET commits/main/status")["state"] == "pending"
    assert shop.admin.refusal(f"PATCH check-runs/{checks[0]['id']}", conclusion="success")[0] == 403


def test_ci_runs_real_commands_on_the_pushed_commit_without_the_bots_secrets(shop, http, monkeypatch):
    monkeypatch.setenv("MERGEBOT_WEBHOOK_SECRET", "hush")
    shop.sandbox.start_ci({"good": 'test -f price -a -z "$MERGEBOT_WEBHOOK_SECRET"', "bad": "cat price; exit 1"})

    skipped = shop.push(shop.commit({"notes": "1"}, message="Take notes [skip ci]"), "notes")
    sha = shop.push(shop.commit({"price": "Too dear"}), "mergebot/main/key")

    assert finished_run(shop, sha)["conclusion"] == "failure"
    assert conclusions(shop, sha) == {"good": "success", "bad": "failure"}
    assert conclusions(shop, skipped) == {}
    [bad] = shop.admin(f"GET commits/{sha}/check-runs?check_name=bad")["check_runs"]
    assert "Too dear" in http.get(bad["details_url"]).text


def test_ci_tests_a_forks_pull_request_and_runs_again_on_request(shop):
    shop.sandbox.start_ci({"flaky": 'test "$GITHUB_RUN_ATTEMPT" = 2'})
    fran = shop.user("fran", "read")
    fran("POST forks")
    sha = shop.push(shop.commit({"a": "1"}), "fix", fran, "fran/shop")
    fran("POST pulls", title="Fix", head="fran:fix", base="main")
    run = finished_run(shop, sha)
    assert (run["event"], run["conclusion"], run["pull_requests"]) == ("pull_request", "failure", [])

    shop.admin(f"POST actions/runs/{run['id']}/rerun")

    assert finished_run(shop, sha)["conclusion"] == "success"


def test_cancelling_a_run_kills_everything_that_its_job_started(shop, tmp_path):
    os.mkfifo(tmp_path / "alive")
    with os.fdopen(os.open(tmp_path / "alive", os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as alive:
        shop.sandbox.start_ci({"slow": f"(echo started; sleep 600) > {tmp_path}/alive & wait"})
        sha = shop.push(shop.commit({"a": "1"}), "topic")
        eventually(lambda: alive.read(100))
        [run] = shop.admin("GET actions/runs")["workflow_runs"]

        shop.admin(f"POST actions/runs/{run['id']}/cancel")

        assert select.select([alive], [], [], 20)[0], "the pipe's writer outlived the run"
    assert conclusions(shop, sha) == {"slow": "cancelled"}
