"""`mergebot sandbox --act` and `mergebot serve` as real processes, and a developer's clone."""

import json
import subprocess
from contextlib import contextmanager
from urllib.parse import urlencode

import httpx

from tests.acceptance.shell import ENVIRONMENT, MERGEBOT, commit, git, wait_until
from tests.sandbox.support import Api
from tests.services import free_port


@contextmanager
def _running(*arguments, env=None):
    with subprocess.Popen([*MERGEBOT, *map(str, arguments)], env=ENVIRONMENT | (env or {})) as process:
        try:
            yield
        finally:
            process.kill()


@contextmanager
def serving(folder, *options):
    """Gives the sandbox's settings, once the bot is up."""
    port, published = free_port(), folder / "sandbox.json"

    def healthy():
        try:
            return httpx.get(f"http://127.0.0.1:{port}/healthz", trust_env=False).is_success
        except httpx.TransportError:
            return False

    with _running("sandbox", "--dir", folder, "--webhook", f"http://127.0.0.1:{port}/webhook", "--act", *options):
        wait_until(published.exists)
        settings = json.loads(published.read_text())
        with _running("serve", "--port", port, env=settings["env"]):
            wait_until(healthy)
            yield settings


def build_every_change(clone):
    """For stories about what builds run, which a pull request's own run would spare."""
    config = clone / ".github/mergebot.yml"
    config.write_text(config.read_text().replace("reuse_pull_request: auto", "reuse_pull_request: false"))


class Project:
    """A new repository, named after the clone whose main it starts from."""

    def __init__(self, settings, http, clone):
        admin = Api(http, settings["api_url"], settings["token"])
        admin("POST /orgs/acme/repos", name=clone.name)
        self.clone, self.url = clone, settings["git_url"].replace("acme/shop", f"acme/{clone.name}")
        self.api = lambda request, **body: admin(request.replace(" ", f" /repos/acme/{clone.name}/"), **body)
        git(clone, "push", "--quiet", self.url, "main")

    def require(self, checks):
        rules = dict.fromkeys(("required_pull_request_reviews", "restrictions", "enforce_admins"))
        required = {"required_status_checks": {"strict": False, "contexts": checks}}
        self.api("PUT branches/main/protection", **rules, **required)

    def propose(self, branch, files):
        git(self.clone, "checkout", "--quiet", "-b", branch, "main")
        commit(self.clone, f"Make the {branch} change", files)
        git(self.clone, "push", "--quiet", self.url, branch)
        return self.api("POST pulls", title=branch, head=branch, base="main")

    def runs(self, **filters):
        return self.api(f"GET actions/runs?{urlencode(filters)}")["workflow_runs"]

    def verdicts(self, pull):
        """The conclusions of the pull request's own runs, once all have ended."""

        def conclusions():
            return {run["conclusion"] for run in self.runs(head_sha=pull["head"]["sha"])}

        wait_until(lambda: None not in conclusions())
        return conclusions()

    def enqueue(self, pull):
        self.api(f"POST issues/{pull['number']}/labels", labels=["merge-queue"])

    def fate(self, pull):
        def settled():
            now = self.api(f"GET pulls/{pull['number']}")
            return "landed" if now["merged"] else None if now["labels"] else "ejected"

        wait_until(settled)
        return settled()
