"""With no repository named, the suite starts a sandbox of its own.

- `MERGEBOT_LIVE_REPOSITORY` names a scratch repository, as `OWNER/REPO`. It needs one commit, and must allow merge
  commits and squashes.
- `MERGEBOT_LIVE_TOKEN` is a person's token that writes contents, pull requests, issues and statuses, and reads checks.
  Without administration, the tests of branch rules are skipped.
- `MERGEBOT_APP_ID` and `MERGEBOT_PRIVATE_KEY_FILE` name an App that is installed there alone, and that no bot is using.
  For Enterprise Server, set `MERGEBOT_GITHUB_API_URL` too.

The suite starts its own bot, and plays CI with commit statuses. It covers landing, ejection, retries, the audit, atomic
pushes and the listing of rules, but not webhooks, Actions, forks or faults. It never writes to the default branch. All
that it makes has `mergebot-live-` in its name, and is deleted or closed at the end, unless the suite is killed
outright.
"""

import json
import os
import subprocess
import sys
import time
from base64 import b64decode
from contextlib import ExitStack, contextmanager
from urllib.parse import quote

import pytest

from mergebot.config import CONFIG_PATH, read_config
from mergebot.github import App
from mergebot.settings import PUBLIC_API_URL, Settings
from tests.live.remote import Remote, eventually
from tests.world.git import commit, git

_APP = ("MERGEBOT_APP_ID", "MERGEBOT_PRIVATE_KEY_FILE")


class Target:
    """Not a dataclass, whose repr would put the token in a failure's report."""

    def __init__(self, name, token, variables):
        self.name, self.token = name, token
        self.api_url = variables.get("MERGEBOT_GITHUB_API_URL") or PUBLIC_API_URL
        # Only the App is taken over: never the database or the data folder of a bot that is in use.
        self.variables = {key: variables[key] for key in _APP}
        self.variables |= {"MERGEBOT_GITHUB_API_URL": self.api_url, "MERGEBOT_WEBHOOK_SECRET": os.urandom(16).hex()}


@contextmanager
def _running(log, *args, variables=None):
    environment = {key: value for key, value in os.environ.items() if not key.startswith("MERGEBOT_")}
    with log.open("w") as output:
        command = [sys.executable, "-m", "mergebot", *args]
        process = subprocess.Popen(command, env=environment | (variables or {}), stdout=output, stderr=output)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(60)
        finally:
            process.kill()


@pytest.fixture(scope="session")
def target(tmp_path_factory):
    if name := os.environ.get("MERGEBOT_LIVE_REPOSITORY"):
        if missing := [key for key in ("MERGEBOT_LIVE_TOKEN", *_APP) if not os.environ.get(key)]:
            pytest.exit(f"MERGEBOT_LIVE_REPOSITORY also needs {', '.join(missing)}", 2)
        yield Target(name, os.environ["MERGEBOT_LIVE_TOKEN"], os.environ)
        return
    folder = tmp_path_factory.mktemp("sandbox")
    with _running(folder / "log", "sandbox", "--dir", str(folder)):
        eventually((folder / "sandbox.json").exists, "the sandbox", 0.1)
        sandbox = json.loads((folder / "sandbox.json").read_text())
        git(folder, "init", "--quiet", "--bare", "seed")
        first = commit(folder / "seed", None, {"README": "A shop.\n"}, "Open the shop", time.time())
        git(folder / "seed", "push", "--quiet", sandbox["git_url"], f"{first}:refs/heads/main")
        yield Target("acme/shop", sandbox["token"], sandbox["env"])


@pytest.fixture(scope="session")
def remote(target, tmp_path_factory):
    with ExitStack() as cleanup:
        remote = Remote(target.api_url, target.name, target.token, tmp_path_factory.mktemp("live") / "git", cleanup)
        if not remote.api("GET", "/branches?per_page=1"):
            pytest.exit(f"{target.name} is empty. Give its default branch a commit.", 2)
        yield remote


@pytest.fixture(scope="session")
def app(target, tmp_path_factory):
    values = {key.removeprefix("MERGEBOT_").lower(): value for key, value in target.variables.items()}
    return App(Settings(**values, data_dir=tmp_path_factory.mktemp("unused"), allowed_accounts="*"), time.time)


@pytest.fixture
def as_app(app, target):
    """Gives an installation token."""
    installation = app.installation_on(target.name)
    assert installation, f"the App is not installed on {target.name}"
    return lambda: app.token(installation.id)


@pytest.fixture(scope="session")
def label(remote):
    """Polling finds pull requests into other bases only by the default branch's label."""
    found = remote.request("GET", f"/contents/{CONFIG_PATH}")
    label = read_config(b64decode(found.json()["content"]) if found.is_success else b"").label
    if not remote.request("GET", f"/labels/{quote(label, safe='')}").is_success:
        remote.cleanup.callback(remote.request, "DELETE", f"/labels/{quote(label, safe='')}")
    return label


@pytest.fixture(scope="module")
def bot(target, remote, app, label, tmp_path_factory):
    """A bot serves all that its App can reach, so it is started only if there is nothing else for it to do."""
    reached = {one.full_name for installation in app.installations() for one in app.repositories(installation)}
    if reached != {remote.facts["full_name"]}:
        pytest.exit(f"The App must be installed on {target.name} and on no other repository.", 2)
    for name in (label, "run-twice"):
        if remote.api("GET", f"/issues?state=open&labels={quote(name, safe='')}"):
            pytest.exit(f"{target.name} has open pull requests with the label {name}. The bot would act on them.", 2)
    folder = tmp_path_factory.mktemp("bot")
    pace = {"MERGEBOT_SWEEP_SECONDS": str(5 * remote.pause), "MERGEBOT_PUSHES_PER_MINUTE": str(24 / remote.pause**2)}
    variables = target.variables | pace | {"MERGEBOT_DATA_DIR": str(folder)}
    with _running(folder / "log", "serve", "--port", "0", variables=variables) as process:
        eventually(lambda: process.poll() is not None or "listening" in (folder / "log").read_text(), "the bot", 0.1)
        assert process.poll() is None, (folder / "log").read_text()
        yield folder / "log"
