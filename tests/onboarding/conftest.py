import json
import os
import subprocess
from textwrap import dedent

import pytest
import yaml
from click.testing import CliRunner

from mergebot.cli import main
from mergebot.config import CONFIG_PATH, read_config


def jobs_in(config):
    """Whose own runs count is left to `test_own_runs.py`."""
    jobs = (yaml.safe_load(config) or {}).get("jobs", {})
    return {name: {key: job[key] for key in job if key != "reuse_pull_request"} for name, job in jobs.items()}


class Clone:
    """A maintainer's clone."""

    def __init__(self, root):
        self.root = root
        root.mkdir(exist_ok=True)
        self.git("init", "-q", "-b", "main")

    def git(self, *args):
        who = ["-c", "user.name=Ada", "-c", "user.email=ada@example.com"]
        environment = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
        done = subprocess.run(["git", *who, *args], cwd=self.root, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def write(self, files):
        for path, content in files.items():
            file = self.root / (f".github/workflows/{path}" if path.endswith(".yml") and "/" not in path else path)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content if isinstance(content, bytes) else dedent(content).lstrip("\n").encode())

    def commit(self, files):
        """A bare `name.yml` is a workflow."""
        self.write(files)
        self.git("add", "-A")
        self.git("commit", "-q", "-m", "Change")

    def mergebot(self, *args):
        return CliRunner().invoke(main, [*args, "--repo", str(self.root)], catch_exceptions=False)

    def init(self, status=0):
        """Runs `init`, has git apply its patch, and gives what it said."""
        patch = self.root / ".git" / "builds.patch"
        result = self.mergebot("init", "--patch", str(patch))
        assert result.exit_code == status, result.output
        if patch.read_bytes():
            self.git("apply", str(patch))
        read_config((self.root / CONFIG_PATH).read_bytes())
        return result.output

    @property
    def config(self):
        return (self.root / CONFIG_PATH).read_text()

    @property
    def jobs(self):
        return jobs_in(self.config)

    def workflow(self, name):
        return (self.root / ".github/workflows" / name).read_bytes().decode()

    def jobs_needed_by(self, files):
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "Use mergebot")
        self.commit(files)
        return sorted(json.loads(self.mergebot("footprint", "HEAD^", "HEAD", "--json").stdout)["jobs"])


@pytest.fixture
def clone(tmp_path):
    return Clone(tmp_path / "clone")
