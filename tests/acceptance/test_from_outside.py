"""`mergebot sandbox` and `mergebot serve` as real processes, driven through git and HTTP alone."""

import hmac
import json
import socket
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import pytest

from tests.acceptance.shell import ENVIRONMENT, MERGEBOT, commit, git, wait_until


@contextmanager
def running(*arguments, env=None):
    process = subprocess.Popen([*MERGEBOT, *map(str, arguments)], env=ENVIRONMENT | (env or {}))
    try:
        yield
    finally:
        process.kill()
        process.wait()


@pytest.fixture
def site(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url, published = f"http://127.0.0.1:{port}", tmp_path / "sandbox" / "sandbox.json"

    with running("sandbox", "--dir", published.parent, "--port", 0, "--webhook", f"{url}/webhook"):
        wait_until(published.exists)
        settings = json.loads(published.read_text())
        with (
            running("serve", "--port", port, env=settings["env"]),
            httpx.Client(base_url=url, timeout=30, trust_env=False) as bot,
            httpx.Client(
                base_url=f"{settings['api_url']}/repos/acme/shop",
                headers={"Authorization": f"Bearer {settings['token']}"},
                event_hooks={"response": [httpx.Response.raise_for_status]},
                timeout=30,
                trust_env=False,
            ) as api,
        ):

            def healthy():
                try:
                    return bot.get("/healthz").status_code == 200
                except httpx.TransportError:
                    return False

            wait_until(healthy)
            yield SimpleNamespace(bot=bot, api=api, healthy=healthy, **settings)


class Team:
    """Developers with a clone, and their outside CI, which fails any build that holds a file named `bug`."""

    def __init__(self, site, clone):
        self.api, self.clone = site.api, clone
        self.tested, self.passed_trees = set(), set()
        git(clone.parent, "init", "--quiet", "--initial-branch=main", clone)
        git(clone, "remote", "add", "origin", site.git_url)
        commit(clone, "Start", {".github/mergebot.yml": "jobs:\n  outside-ci: {}\n"})
        git(clone, "push", "--quiet", "origin", "main")

    def enqueue(self, file):
        git(self.clone, "checkout", "--quiet", "-b", f"add-{file}", "main")
        commit(self.clone, f"Add {file}", {file: file})
        git(self.clone, "push", "--quiet", "origin", "HEAD")
        pull = self.api.post("pulls", json={"title": f"Add {file}", "head": f"add-{file}", "base": "main"}).json()
        self.api.post(f"issues/{pull['number']}/labels", json={"labels": ["merge-queue"]})
        return pull["number"]

    def run_ci(self):
        for ref in self.api.get("git/matching-refs/heads/mergebot/").json():
            if (sha := ref["object"]["sha"]) not in self.tested:
                self.tested.add(sha)
                files = [entry["name"] for entry in self.api.get("contents", params={"ref": sha}).json()]
                if passed := "bug" not in files:
                    self.passed_trees.add(self.api.get(f"git/commits/{sha}").json()["tree"]["sha"])
                status = {"context": "outside-ci", "state": "success" if passed else "failure"}
                self.api.post(f"statuses/{sha}", json=status | {"target_url": "https://ci.example.com/log"})

    def sees(self, number):
        return self.api.get(f"pulls/{number}").json()


def test_good_pull_requests_land_and_the_broken_one_is_ejected(site, tmp_path):
    team = Team(site, tmp_path / "clone")
    first, broken, last = team.enqueue("apples"), team.enqueue("bug"), team.enqueue("pears")

    def settled():
        team.run_ci()
        told = site.api.get(f"issues/{broken}/comments").json() and not team.sees(broken)["labels"]
        return told and team.sees(first)["merged"] and team.sees(last)["merged"]

    wait_until(settled)

    assert team.sees(broken)["state"] == "open"
    [comment] = site.api.get(f"issues/{broken}/comments").json()
    assert "outside-ci" in comment["body"]
    assert "https://ci.example.com/log" in comment["body"]
    git(team.clone, "fetch", "--quiet", "origin", "main")
    assert git(team.clone, "ls-tree", "--name-only", "origin/main").split() == [".github", "apples", "pears"]
    assert git(team.clone, "rev-parse", "origin/main^{tree}") in team.passed_trees


def test_every_example_payload_is_new_once_and_leaves_the_bot_working(site, shared, tmp_path):
    secret = site.env["MERGEBOT_WEBHOOK_SECRET"].encode()
    examples = [
        (file.stem, body) for file in shared.glob("github/payloads/*.jsonl") for body in file.read_bytes().splitlines()
    ]
    assert examples

    for number, (event, body) in enumerate(examples):
        headers = {
            "Content-Type": "application/json",
            "X-GitHub-Delivery": f"example-{number}",
            "X-GitHub-Event": event,
            "X-Hub-Signature-256": "sha256=" + hmac.new(secret, body, "sha256").hexdigest(),
        }
        assert [site.bot.post("/webhook", content=body, headers=headers).status_code for _ in range(2)] == [202, 200]

    team = Team(site, tmp_path / "clone")
    number = team.enqueue("apples")

    def landed():
        team.run_ci()
        return team.sees(number)["merged"]

    wait_until(landed)
    assert site.healthy()
