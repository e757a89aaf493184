"""One process of a trial, in a group of its own."""

import os
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from mergebot.pipeline.errors import StepError
from mergebot.verification.trials.pauses import Pauses

_GLANCE = 0.002


@dataclass(frozen=True)
class Ended:
    status: int | None
    """As a shell gives it. None if it was killed from here."""
    timed_out: bool
    seconds: float
    output: str
    errors: str
    """Empty unless they were asked for apart."""
    overflowed: bool


class Process:
    """Leaving the block kills all that is left of its group."""

    def __init__(
        self, argv: Sequence[str], folder: Path, environment: Mapping[str, str], *, apart: bool = False, limit: int
    ) -> None:
        try:
            self._process = subprocess.Popen(
                argv,
                cwd=folder,
                env={**environment, "PWD": str(folder)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE if apart else subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            raise StepError(f"cannot start {argv[0]}: {error.strerror}") from None
        self._began, self._killed = time.monotonic(), False
        self._tails = [_Tail(pipe, limit) for pipe in (self._process.stdout, self._process.stderr) if pipe]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._process.wait()
        for tail in self._tails:
            tail.finish()

    @property
    def printed(self) -> int:
        return self._tails[0].size

    def kill(self) -> None:
        if not self._killed:
            self._killed = True
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def wait(
        self, timeout: float, kill_when: Callable[[float], bool] | None = None, pause_in: Sequence[Path] = ()
    ) -> Ended:
        """`kill_when` is asked again and again, and at each write in those folders, with the seconds run so far."""
        timed_out = struck = False
        paused, glanced = 0.0, self._began
        with closing(Pauses(self._process.pid, pause_in)) as pauses:
            while self._process.poll() is None and not (timed_out or struck):
                held, passed = bool(pause_in) and pauses.holds_it(), time.monotonic() - self._began - paused
                timed_out, struck = passed > timeout, bool(kill_when and kill_when(passed))
                if held and not struck:
                    pauses.resume()
                    paused += time.monotonic() - glanced
                glanced = time.monotonic()
                if not struck:
                    time.sleep(min(0.0001 + passed / 20_000, _GLANCE) if kill_when else min(_GLANCE + passed / 20, 0.1))
        seconds = time.monotonic() - self._began - paused
        self.__exit__()
        code = self._process.returncode
        status = None if (timed_out or struck) and code == -signal.SIGKILL else 128 - code if code < 0 else code
        output, errors, *_ = [*(tail.text() for tail in self._tails), ""]
        return Ended(status, timed_out and status is None, seconds, output, errors, self._tails[0].overflowed)


class _Tail:
    """Drains a pipe, and keeps its end."""

    def __init__(self, pipe: IO[bytes], limit: int) -> None:
        self._pipe, self._limit, self._kept = pipe, limit, bytearray()
        self.size, self.overflowed, self._deadline = 0, False, float("inf")
        self._thread = threading.Thread(target=self._drain, daemon=True)
        self._thread.start()

    def _drain(self) -> None:
        with self._pipe, selectors.DefaultSelector() as selector:
            selector.register(self._pipe, selectors.EVENT_READ)
            while time.monotonic() < self._deadline:
                if not selector.select(0.05):
                    continue
                if not (chunk := os.read(self._pipe.fileno(), 2**16)):
                    return
                self._kept += chunk
                self.size += len(chunk)
                if len(self._kept) > self._limit:
                    self.overflowed = True
                    del self._kept[: -self._limit]

    def finish(self) -> None:
        """A daemon that left the group may hold the pipe open for ever."""
        self._deadline = min(self._deadline, time.monotonic() + 1)
        self._thread.join()

    def text(self) -> str:
        text = self._kept.decode(errors="backslashreplace")
        # The cut may have left half of a secret, which the masker would not know.
        return text.partition("\n")[2] if self.overflowed else text
