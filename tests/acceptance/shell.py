"""What a user has at a shell: git, the `mergebot` command, and patience."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager

MERGEBOT = [sys.executable, "-m", "mergebot"]
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("GIT_", "MERGEBOT_"))} | {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "no_proxy": "127.0.0.1",
}


def git(directory, *arguments):
    command = ["git", "-c", "user.name=Ada", "-c", "user.email=ada@example.com", *arguments]
    return subprocess.check_output(command, cwd=directory, env=ENVIRONMENT, text=True).strip()


def commit(directory, message, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    git(directory, "add", "--all")
    git(directory, "commit", "--quiet", "--message", message)


def mergebot(*arguments):
    with subprocess.Popen(
        [*MERGEBOT, *map(str, arguments)], env=ENVIRONMENT, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        try:
            output, _ = process.communicate(timeout=170)
        finally:
            process.terminate()
    return process.returncode, output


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


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {condition.__name__}"
        time.sleep(0.1)
