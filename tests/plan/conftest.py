import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from click.testing import CliRunner

from mergebot.cli.plan import plan
from mergebot.planning.commit_messages import build_message
from mergebot.planning.model import Change, Job

SCRIPT = Path(__file__).resolve().parents[2] / "actions/plan/plan.sh"
KEY = "5f2c9a"


@dataclass
class Step:
    status: int
    log: str
    outputs: dict


class Checkout:
    """A repository as CI sees it, with both readers of its plan."""

    build_ref = f"refs/heads/mergebot/main/{KEY}"

    def __init__(self, folder):
        self.folder = folder
        self.git("init", "--quiet", "--initial-branch", "main")

    def git(self, *args, stdin=""):
        command = ["git", "-C", self.folder, "-c", "user.name=Ada", "-c", "user.email=ada@example.com", *args]
        subprocess.run(command, input=stdin.encode(), check=True, capture_output=True)

    def commit(self, message):
        self.git("commit", "--allow-empty", "--cleanup=verbatim", "--file", "-", stdin=message)

    def build(self, jobs, *, then=""):
        """Commit a build of these jobs, each given with its package."""
        wanted = [Job(name, package=package) for name, package in jobs.items()]
        self.commit(build_message(KEY, [Change(7, "a" * 40)], wanted) + then)

    def action(self, ref=build_ref, all='["api", "core", "web"]', **inputs):
        output = self.folder / "github-output"
        output.write_text("")
        env = {f"PLAN_{name.upper()}": value for name, value in {"all": all, **inputs}.items()}
        env |= {"GITHUB_REF": ref, "GITHUB_OUTPUT": str(output)}
        done = subprocess.run(["sh", SCRIPT], cwd=self.folder, env=os.environ | env, capture_output=True, text=True)
        lines = (line.partition("=") for line in output.read_text().split("\n") if line)
        return Step(done.returncode, done.stdout, {name: json.loads(value) for name, _, value in lines})

    def command(self, *args, **env):
        return CliRunner().invoke(plan, ["--repo", str(self.folder), *args], env=env)

    def plan(self, ref=build_ref):
        """The jobs and packages on which the action and the command agree, or None if everything runs."""
        outputs = self.action(ref).outputs
        printed = json.loads(self.command("--json", "--ref", ref).stdout)
        assert outputs["planned"] is printed["planned"]
        if not outputs["planned"]:
            assert (outputs["matrix"], outputs["any"]) == ({"package": ["api", "core", "web"]}, True)
            assert printed["jobs"] is printed["packages"] is None
            return None
        assert (outputs["jobs"], outputs["packages"]) == (printed["jobs"], printed["packages"])
        return outputs["jobs"], outputs["packages"]


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    # These tests may themselves be running in CI, on a branch or a pull request.
    for name in set(os.environ) - {"PATH", "PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    return Checkout(tmp_path)
