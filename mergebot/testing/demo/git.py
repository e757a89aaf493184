"""Git as the demo's maintainer runs it, untouched by the settings and hooks of whoever is watching."""

import os
import subprocess
from pathlib import Path

from mergebot.testing.demo.errors import DemoFailed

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
