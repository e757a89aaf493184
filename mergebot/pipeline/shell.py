"""Starting a step's commands."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from mergebot.pipeline.console import warn
from mergebot.pipeline.errors import StepError

# As GitHub Actions runs `shell: bash`.
BASH = ("bash", "--noprofile", "--norc", "-e", "-o", "pipefail", "-c")
_PATIENCE = 300
"""Time that a probe or an input command may take under `mergebot run`. It then counts as failed."""


def execute(command: str, root: Path, environment: Mapping[str, str], locks: Sequence[int]) -> int:
    """The exit status, as a shell gives it. A step that was told to stop has failed, whatever it answers."""
    received: list[int] = []
    started: list[int] = []

    def pass_on(number: int, _: object) -> None:
        received.append(number)
        for pid in started:
            _signal_all(pid, number)

    previous = {number: signal.signal(number, pass_on) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        process = subprocess.Popen([*BASH, command], cwd=root, env=environment, pass_fds=locks)
        started.append(process.pid)
        for number in received[:1]:
            _signal_all(process.pid, number)
        status = process.wait()
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    return 128 + received[0] if received else 128 - status if status < 0 else status


def printed(command: str, root: Path, environment: Mapping[str, str]) -> list[str]:
    """Both of an input command's streams, since some tools print their version to standard error."""
    try:
        done = subprocess.run(
            [*BASH, command],
            cwd=root,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PATIENCE,
        )
    except subprocess.TimeoutExpired:
        raise StepError(f"the input command `{command}` did not end within {_PATIENCE}s") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()[-300:]
        raise StepError(f"the input command `{command}` failed with status {done.returncode}. {said}".strip())
    return [os.fsdecode(done.stdout), os.fsdecode(done.stderr)]


@contextmanager
def probed(command: str, root: Path, environment: Mapping[str, str]) -> Iterator[IO[bytes] | None]:
    """What it printed, or None if it failed."""
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            command, shell=True, cwd=root, env=environment, stdin=subprocess.DEVNULL, stdout=output
        )
        try:
            if status := process.wait(_PATIENCE):
                warn(f"the probe failed with status {status}")
        except subprocess.TimeoutExpired:
            _signal_all(process.pid, signal.SIGKILL)
            status = process.wait() or 1
            warn(f"the probe did not end within {_PATIENCE}s")
        output.seek(0)
        yield None if status else output


def _signal_all(pid: int, number: int) -> None:
    """Descendants too, where Linux lists them. A process group of their own would hide them from a CI's kill."""
    children: list[str] = []
    with suppress(OSError):
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            children += listing.read_text().split()
    with suppress(OSError):
        os.kill(pid, number)
    for child in children:
        _signal_all(int(child), number)
