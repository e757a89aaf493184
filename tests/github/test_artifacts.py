import io
import logging
import threading
import zipfile
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest

from mergebot.github import App, Refused, Unavailable
from mergebot.settings import Settings
from mergebot.testing.sandbox import Sandbox, actions
from mergebot.testing.sandbox.faults import Fault, Injection
from tests.sandbox.support import Clock, Shop, eventually

DAY = 86400


@pytest.fixture
def shop(tmp_path):
    """A sandbox with one unfinished workflow run, `shop.run`, and the bot's view of it, `shop.repo`."""
    clock = Clock()
    with Sandbox(tmp_path / "github", clock=clock) as sandbox, httpx.Client(trust_env=False) as http:
        shop = Shop(sandbox, http, tmp_path / "clone")
        shop.clock, shop.actions = clock, sandbox.actions
        shop.run = shop.actions.start_run("acme/shop", shop.push(shop.commit({"README": "A shop"}), "main"))
        settings = {name.removeprefix("MERGEBOT_").lower(): value for name, value in sandbox.env.items()}
        app = App(Settings(**settings), clock)
        shop.memory, [installation] = app.memory, app.installations()
        with app.repo(installation, app.repositories(installation)[0].id, "acme/shop") as shop.repo:
            yield shop


def unzipped(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_artifacts_are_listed_across_pages_until_they_expire(shop):
    brief = shop.actions.upload_artifact(shop.run, "brief", {"a": b"1"}, retention_days=1)
    kept = [shop.actions.upload_artifact(shop.run, f"shard {n}", {"a": b"1"}) for n in range(101)]
    assert shop.admin(f"GET actions/runs/{shop.run}/artifacts?name=brief")["total_count"] == 1
    first = shop.repo.artifacts(shop.run)[0]
    assert (first.name, first.created_at) == ("brief", shop.clock.now)
    assert first.size == len(shop.repo.download(brief, 1000))

    shop.clock.now += DAY

    assert [artifact.id for artifact in shop.repo.artifacts(shop.run)] == kept
    assert shop.admin.refusal(f"GET actions/artifacts/{brief}/zip")[0] == 410
    assert shop.repo.download(brief, 1000) is None
    assert (shop.repo.artifacts(1), shop.repo.download(1, 1000)) == ([], None)


def test_a_download_sends_no_token_and_leaves_no_trace_of_its_link(shop, caplog):
    artifact = shop.actions.upload_artifact(shop.run, "report", {"out/junit.xml": b"<testsuite/>"})
    remembered = len(shop.memory)

    with caplog.at_level(logging.DEBUG):
        data = shop.repo.download(artifact, 1000)
        shop.repo.workflow_runs("0" * 40)

    assert unzipped(data) == {"out/junit.xml": b"<testsuite/>"}
    assert [request.actor for request in shop.sandbox.requests if "_sandbox" in request.path] == [None]
    assert {record.name for record in caplog.records if "sig=" in record.getMessage()} <= {"uvicorn.access"}
    assert "head_sha=" in caplog.text
    assert len(shop.memory) == remembered + 1
    assert (shop.repo.download(artifact, len(data)), shop.repo.download(artifact, len(data) - 1)) == (data, None)


def test_a_link_lasts_a_minute(shop):
    artifact = shop.actions.upload_artifact(shop.run, "report", {"a": b"1"})
    link = shop.admin.send(f"GET actions/artifacts/{artifact}/zip").headers["location"]
    assert (shop.http.get(link).status_code, shop.http.get(link + "0").status_code) == (200, 403)
    shop.clock.now += 61
    assert shop.http.get(link).status_code == 403


def test_an_endless_download_is_given_up_and_a_failed_one_does_not_name_its_link(shop, monkeypatch):
    class Endless(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            with suppress(OSError):
                while True:
                    self.wfile.write(bytes(4096))

    artifact = shop.actions.upload_artifact(shop.run, "report", {"a": b"1"})
    with HTTPServer(("127.0.0.1", 0), Endless) as storage:
        monkeypatch.setattr(actions, "artifact_link", lambda *_: f"http://127.0.0.1:{storage.server_port}/?sig=hush")
        threading.Thread(target=storage.handle_request, daemon=True).start()
        assert shop.repo.download(artifact, 100_000) is None

    monkeypatch.setattr(actions, "artifact_link", lambda *_: f"{shop.sandbox.api_url}/_sandbox/artifacts/1?sig=hush")
    with pytest.raises(Unavailable, match=r"^download from 127\.0\.0\.1: 403$"):
        shop.repo.download(artifact, 100_000)


def test_a_rerun_takes_failed_jobs_and_their_dependants_and_is_sent_once(shop):
    shop.actions.set_job(shop.run, "lint", "success")
    shop.actions.set_job(shop.run, "test", "failure")
    shop.actions.set_job(shop.run, "pack", "skipped", needs=["test"])
    shop.actions.set_job(shop.run, "notify", "success", needs=["pack", "lint"])
    with pytest.raises(Refused, match="already running"):
        shop.repo.rerun_failed_jobs(shop.run)
    shop.actions.finish_run(shop.run)
    shop.sandbox.faults.once(Injection(Fault.ANSWER_LOST), lambda write: write.path.endswith("failed-jobs"))

    with pytest.raises(Unavailable):
        shop.repo.rerun_failed_jobs(shop.run)

    jobs = {job["name"]: job["conclusion"] for job in shop.admin(f"GET actions/runs/{shop.run}/jobs")["jobs"]}
    assert jobs == {"lint": "success", "test": None, "pack": None, "notify": None}
    assert shop.repo.workflow_run(shop.run).attempt == 2
    assert [write.actor for write in shop.sandbox.ledger if write.kind == "rerun"] == ["mergebot[bot]"]
    assert len(shop.sandbox.faults.log) == 1

    shop.actions.finish_run(shop.run, "failure")
    shop.clock.now += 31 * DAY
    with pytest.raises(Refused, match="over a month ago"):
        shop.repo.rerun_failed_jobs(shop.run)


def test_the_sandboxs_ci_uploads_what_a_job_leaves_and_reruns_only_what_failed(shop):
    note = 'printf "$GITHUB_RUN_ATTEMPT" > "$SANDBOX_ARTIFACT/attempt"'
    shop.sandbox.start_ci({"steady": note, "flaky": f'{note}; test "$GITHUB_RUN_ATTEMPT" = 2'}, runners=1)
    [run] = shop.repo.workflow_runs(shop.push(shop.commit({"a": "1"}), "topic"))
    assert eventually(lambda: shop.repo.workflow_run(run.id).conclusion) == "failure"

    shop.repo.rerun_failed_jobs(run.id)

    assert eventually(lambda: shop.repo.workflow_run(run.id).conclusion) == "success"
    left = [(one.name, unzipped(shop.repo.download(one.id, 1000))["attempt"]) for one in shop.repo.artifacts(run.id)]
    assert left == [("steady", b"1"), ("flaky", b"1"), ("flaky", b"2")]
