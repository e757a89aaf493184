"""What a reader of the docs has: a terminal, and the repository acme/shop."""

import subprocess
from pathlib import Path

from tests.acceptance.shell import ENVIRONMENT, commit, git
from tests.docs.pages import shows

WORKFLOW = """name: CI
on:
  pull_request:
  push: {branches: [main]}
jobs:
  test:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        package: [api, core]
    steps:
      - uses: actions/checkout@v4
      - run: node index.js
        working-directory: packages/${{ matrix.package }}
"""
SHOP = {
    ".github/workflows/ci.yml": WORKFLOW,
    "README.md": "A shop.\n",
    "package.json": '{"private": true, "workspaces": ["packages/*"]}\n',
    "packages/api/package.json": '{"name": "api", "dependencies": {"core": "*"}}\n',
    "packages/core/package.json": '{"name": "core"}\n',
}


def make_the_shop(clone, origin):
    """Its package `api` needs its package `core`. It has not heard of mergebot, and nothing is pushed yet."""
    git(clone.parent, "init", "--quiet", "--initial-branch=main", clone)
    git(clone, "remote", "add", "origin", origin)
    commit(clone, "Open the shop", SHOP)
    for package in ("core", "api"):
        commit(clone, f"Write {package} [skip ci]", {f"packages/{package}/index.js": "exports.version = 1;\n"})


class Terminal:
    """A shell, whose folder and variables last from one command to the next."""

    def __init__(self, folder, variables, scratch):
        ada = {"NAME": "Ada", "EMAIL": "ada@example.com"}
        identity = {f"GIT_{role}_{part}": ada[part] for role in ("AUTHOR", "COMMITTER") for part in ada}
        self.folder, self.variables, self._state = folder, ENVIRONMENT | identity | variables, scratch / "variables"

    def run(self, command):
        script = f"trap 'env -0 > \"$0\"' EXIT\n{command}"
        done = subprocess.run(
            ["bash", "-c", script, self._state],
            cwd=self.folder,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.variables = dict(pair.split("=", 1) for pair in self._state.read_text().split("\0")[:-1])
        self.folder = Path(self.variables["PWD"])
        return done

    def check(self, command, shown="", *, may_fail=False):
        """A command for which no output is shown may print anything."""
        done = self.run(command)
        print(f"$ {command}\n{done.stdout}", end="")  # pytest shows this if the test fails
        assert done.returncode == 0 or may_fail, f"`{command}` failed:\n{done.stdout}"
        assert not shown or shows(shown, done.stdout), f"`{command}` printed:\n{done.stdout}\nThe page shows:\n{shown}"
