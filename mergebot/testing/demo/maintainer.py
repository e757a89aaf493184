"""What a maintainer can do and see, through git and GitHub's REST API alone."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from mergebot.testing.demo.errors import DemoFailed, require

_SETTINGS = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_AUTHOR_NAME": "Demo",
    "GIT_AUTHOR_EMAIL": "demo@example.com",
    "GIT_COMMITTER_NAME": "Demo",
    "GIT_COMMITTER_EMAIL": "demo@example.com",
    "no_proxy": "127.0.0.1",
}
LABEL = "merge-queue"


class GitFailed(DemoFailed):
    """Holds what git said."""


def git(directory: Path, *arguments: str) -> str:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")} | _SETTINGS
    result = subprocess.run(
        ["git", "-C", directory, *arguments],
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if result.returncode:
        raise GitFailed(f"git {arguments[0]}: {result.stderr.strip()}")
    return result.stdout.strip()


def tree_of(directory: Path, revision: str) -> str:
    return git(directory, "rev-parse", f"{revision}^{{tree}}")


@dataclass
class PullRequest:
    """A pull request, as last seen."""

    number: int
    title: str
    head: str
    merged: bool = False
    own_ci: str | None = None  # the conclusion of CI on its head
    status: str = ""  # the title of the bot's check run
    verdict: str | None = None  # and its conclusion

    def __str__(self) -> str:
        return f"#{self.number}"

    @property
    def landed(self) -> bool:
        return self.merged and self.verdict == "success"

    @property
    def ejected(self) -> bool:
        return not self.merged and self.verdict == "failure"


class Maintainer:
    def __init__(self, api: httpx.Client, git_url: str, checkout: Path) -> None:
        self._api = api
        self._git_url = git_url
        self.checkout = checkout
        self.pull_requests: list[PullRequest] = []

    def call(self, method: str, path: str, **body: object) -> Any:
        response = self._api.request(method, path, json=body or None)
        require(response.is_success, f"{method} {path} was answered {response.status_code}: {response.text}")
        return response.json()

    def push(self, commit: str, branch: str) -> None:
        git(self.checkout, "push", "--quiet", self._git_url, f"{commit}:refs/heads/{branch}")

    def commit(self, message: str, files: dict[str, str]) -> str:
        for name, text in files.items():
            (self.checkout / name).parent.mkdir(parents=True, exist_ok=True)
            (self.checkout / name).write_text(text)
        git(self.checkout, "add", "--all")
        git(self.checkout, "commit", "--quiet", "--message", message)
        return git(self.checkout, "rev-parse", "HEAD")

    def commit_on_main(self, message: str, files: dict[str, str]) -> str:
        git(self.checkout, "fetch", "--quiet", self._git_url, "main")
        git(self.checkout, "checkout", "--quiet", "--detach", "FETCH_HEAD")
        return self.commit(message, files)

    def propose(self, title: str, files: dict[str, str]) -> PullRequest:
        """Open a pull request that writes these files on top of today's main."""
        return self.open(title, self.commit_on_main(title, files))

    def approve(self, pull: PullRequest, *, token: str) -> None:
        """Have a colleague, whose token this is, approve its head."""
        review, colleague = {"event": "APPROVE", "commit_id": pull.head}, {"Authorization": f"Bearer {token}"}
        response = self._api.post(f"pulls/{pull.number}/reviews", json=review, headers=colleague)
        require(response.is_success, f"The approval of {pull} was answered {response.status_code}: {response.text}")

    def amend(self, pull: PullRequest, message: str, files: dict[str, str]) -> None:
        git(self.checkout, "checkout", "--quiet", "--detach", pull.head)
        pull.head, pull.status, pull.verdict = self.commit(message, files), "", None
        self.push(pull.head, f"change-{self.pull_requests.index(pull) + 1}")

    def open(self, title: str, head: str) -> PullRequest:
        branch = f"change-{len(self.pull_requests) + 1}"
        self.push(head, branch)
        number = self.call("POST", "pulls", title=title, head=branch, base="main")["number"]
        self.pull_requests.append(PullRequest(number, title, head))
        return self.pull_requests[-1]

    def label(self, pull: PullRequest) -> None:
        self.call("POST", f"issues/{pull.number}/labels", labels=[LABEL])

    def is_labelled(self, pull: PullRequest) -> bool:
        return any(label["name"] == LABEL for label in self.call("GET", f"issues/{pull.number}/labels"))

    def comments(self, pull: PullRequest) -> list[str]:
        return [comment["body"] for comment in self.call("GET", f"issues/{pull.number}/comments")]

    def check_runs(self, commit: str) -> dict[str, Any]:
        return {run["name"]: run for run in self.call("GET", f"commits/{commit}/check-runs")["check_runs"]}

    def ci_result(self, commit: str, job: str | None = None) -> str | None:
        """The conclusion of one job or, once all have ended, of the worst."""
        runs = self.check_runs(commit)
        conclusions = {
            run["conclusion"] for name, run in runs.items() if not name.startswith("mergebot") and job in (None, name)
        }
        return None if None in conclusions else min(conclusions, key=lambda one: one == "success", default=None)

    def ci_is_busy(self) -> bool:
        return bool(self.call("GET", "actions/runs?status=in_progress")["total_count"])

    def look_again(self) -> None:
        for pull in self.pull_requests:
            if pull.landed:
                continue
            pull.own_ci = self.ci_result(pull.head)
            if report := self.check_runs(pull.head).get("mergebot"):
                pull.status, pull.verdict = report["output"]["title"] or "", report["conclusion"]
            pull.merged = self.call("GET", f"pulls/{pull.number}")["merged"]
