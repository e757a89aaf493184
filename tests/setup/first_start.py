"""From a first start to an installed App, with a real process. Run from the checkout, and from a wheel."""

import json
import re
import stat
import subprocess
from contextlib import contextmanager
from pathlib import Path

from mergebot.testing.sandbox import Sandbox
from tests.acceptance.shell import ENVIRONMENT, commit, git, wait_until
from tests.setup.browser import Browser


@contextmanager
def running(command, folder, env=None):
    """Yields a function that gives the output so far."""
    output = folder / "output"
    with output.open("w") as log:
        process = subprocess.Popen(command, cwd=folder, env=ENVIRONMENT | (env or {}), stdout=log, stderr=log)

    def said():
        assert process.poll() is None, output.read_text()
        return output.read_text()

    try:
        yield said
    finally:
        process.terminate()
        process.wait(60)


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
