"""Installed as a user would, outside the checkout. It needs a package index, so `make test-services` runs it."""

import json
import re
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from mergebot.testing.sandbox import Sandbox
from tests import services
from tests.acceptance.shell import commit, git, running, wait_until
from tests.setup.browser import Browser

ROOT = Path(__file__).parents[2]


def uv(*arguments):
    subprocess.run([shutil.which("uv") or ROOT / ".tools/bin/uv", "--quiet", *arguments], check=True)


def verify_a_step(mergebot, folder):
    """With the few dependencies that the action installs in a user's CI."""
    (folder / ".github").mkdir(parents=True)
    (folder / ".github/mergebot.yml").write_text("steps: {stamp: {run: date +%N > out, outputs: [out]}}")
    subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True)
    for words, status in ((["plan", "--help"], 0), (["run", "--help"], 0), (["verify", "stamp", "--report", "r"], 1)):
        done = subprocess.run([*mergebot, *words], cwd=folder, capture_output=True, text=True)
        assert (done.returncode, "Traceback" in done.stderr) == (status, False), done.stderr
    assert (folder / "r/report.html").exists()


def set_up_from_nothing(mergebot, folder):
    with Sandbox(folder / "sandbox", app="absent") as github, Browser() as browser:
        git(folder, "init", "--quiet", "shop")
        commit(folder / "shop", "Open the shop", {"README": "A shop.\n"})
        git(folder / "shop", "push", "--quiet", github.git_url, "HEAD:refs/heads/main")
        env = github.env | {"MERGEBOT_SWEEP_SECONDS": "0.5", "MERGEBOT_LOG_FORMAT": "json"}
        with running([*mergebot, "serve", "--port=0"], folder, env) as said:
            wait_until(lambda: "listening" in said())
            link, bot, token = re.search(r"((http://[\d.:]+)/setup\?token=([\w-]+))", said()).groups()
            assert [browser.get(bot + path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
            assert browser.get(f"{bot}/static/style.css").status_code == 200

            callback = browser.create_app(link)
            browser.install(browser.get(callback))

            wait_until(lambda: "done: create the label merge-when-ready" in said())
            assert browser.get(f"{bot}/readyz").status_code == 200
            assert "mergebot_repositories 1.0" in browser.get(f"{bot}/metrics").text
            assert "Set-up is done" in browser.get(link).text
            log = said()

        assert [write.kind for write in github.ledger if write.actor == "mergebot[bot]"] == ["label_create"] * 2
        assert not github.webhooks.sent
    secrets = sorted(Path(env["MERGEBOT_DATA_DIR"]).glob("github-app*"))
    assert [stat.S_IMODE(path.stat().st_mode) for path in secrets] == [0o600, 0o600]
    assert log.count(token) == 1
    assert re.search(r"code=(\w+)", callback)[1] not in log
    lines = [json.loads(line) for line in log.splitlines()]
    of_the_label = [line["kind"] for line in lines if (line.get("effect") or "").endswith("/label/merge-queue")]
    assert of_the_label == ["intended", "sent", "done"]


@pytest.mark.skipif(not services.WANTED, reason="needs a package index: run `make test-services`")
@pytest.mark.timeout(600)
def test_serve_and_the_demo_work_from_a_wheel(tmp_path):
    uv("build", "--out-dir", tmp_path / "dist", ROOT)  # by way of the sdist
    uv("venv", "--python", sys.executable, tmp_path / "venv")
    install, [wheel] = ("pip", "install", "--python", tmp_path / "venv/bin/python"), (tmp_path / "dist").glob("*.whl")
    mergebot = [tmp_path / "venv/bin/mergebot"]

    uv(*install, "--requirement", ROOT / "actions/verify/requirements.txt")
    uv(*install, "--no-deps", wheel)
    verify_a_step(mergebot, tmp_path / "project")

    uv(*install, wheel)
    set_up_from_nothing(mergebot, tmp_path)

    with running([*mergebot, "demo"], tmp_path, {"PYTHONUNBUFFERED": "1"}) as said:
        wait_until(lambda: "is merged" in said(), 180)
