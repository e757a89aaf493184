"""A trial: one new copy of the working tree, and the runs that are made in it."""

import os
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Self

from mergebot.git.clones import detached
from mergebot.pipeline.console import say, some
from mergebot.pipeline.errors import StepError
from mergebot.verification.explain import RunHints
from mergebot.verification.masking import Masker
from mergebot.verification.model import MAX_ROWS, Output, Question, Run, Write
from mergebot.verification.trials import snapshots
from mergebot.verification.trials.copies import Copy, remove
from mergebot.verification.trials.exchanges import Exchange
from mergebot.verification.trials.proxy import Proxy, Recording
from mergebot.verification.trials.snapshots import Snapshot
from mergebot.verification.trials.subject import Request, Subject

_GLANCE = 0.002
# A zip file rounds its times to two seconds.
APART_SECONDS = 2.05
_OF_THE_JOB = ("GITHUB_ENV", "GITHUB_OUTPUT", "GITHUB_PATH", "GITHUB_STATE", "GITHUB_STEP_SUMMARY")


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

    def kill(self) -> None:
        if not self._killed:
            self._killed = True
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def wait(self, timeout: float, kill_when: Callable[[float], bool] | None = None) -> Ended:
        """`kill_when` is asked again and again, with the seconds that have passed."""
        timed_out = struck = False
        while self._process.poll() is None and not (timed_out or struck):
            passed = time.monotonic() - self._began
            timed_out, struck = passed > timeout, bool(kill_when and kill_when(passed))
            if not struck:
                time.sleep(_GLANCE if kill_when else min(_GLANCE + passed / 20, 0.1))
        seconds = time.monotonic() - self._began
        self.__exit__()
        code = self._process.returncode
        status = None if (timed_out or struck) and code == -signal.SIGKILL else 128 - code if code < 0 else code
        output, errors, *_ = [*(tail.text() for tail in self._tails), ""]
        return Ended(status, timed_out and status is None, seconds, output, errors, self._tails[0].overflowed)


class _Tail:
    """Drains a pipe, and keeps its end."""

    def __init__(self, pipe: IO[bytes], limit: int) -> None:
        self._pipe, self._limit, self._kept = pipe, limit, bytearray()
        self.overflowed, self._deadline = False, float("inf")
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


_OUTPUT_BYTES, _PROBE_BYTES = 2**16, 8 * 2**20


class CouldNotTell(StepError):
    """Its message says why a question has no answer."""


@dataclass
class Bench:
    """What all the trials of one verification share."""

    subject: Subject
    request: Request
    scratch: Path
    proxy: Proxy
    masker: Masker
    runs: list[Run] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    untouched_state: str | None = None
    """What the probe printed before anything ran, if it was asked."""


@dataclass(frozen=True)
class Outcome:
    label: str
    ended: Ended
    left: Snapshot
    probe: str | None
    probe_trouble: str | None
    exchanges: Sequence[Exchange]
    """Of the whole trial so far."""
    written: frozenset[str]
    hints: RunHints
    finished: float
    """On the monotonic clock."""

    def required(self) -> "Outcome":
        """Itself, if it is fit to compare others with."""
        if self.ended.status != 0:
            raise CouldNotTell(f"The {self.label} {how_it_ended(self.ended)}.")
        if self.probe_trouble:
            raise CouldNotTell(self.probe_trouble)
        return self

    def let_the_clock_move(self) -> None:
        time.sleep(max(0, self.finished + APART_SECONDS - time.monotonic()))


def how_it_ended(ended: Ended) -> str:
    if ended.timed_out:
        return f"ran out of time after {ended.seconds:.0f}s (--timeout)"
    return "was killed" if ended.status is None else f"exited with status {ended.status}"


@contextmanager
def trial(
    bench: Bench, question: Question, *, clean: bool = True, place: str = "work", recording: Recording | None = None
) -> Iterator["Trial"]:
    copy = Copy(bench.subject.top, bench.scratch / place / bench.subject.top.name, bench.scratch)
    bench.proxy.recording = recording = recording or Recording()
    try:
        copy.make()
        if copy.links_out:
            bench.notes.append(f"Writes through links that lead out of the tree: {some(sorted(copy.links_out))}.")
        if copy.left_out:
            bench.notes.append(f"Unreadable or special files were not copied: {some(sorted(copy.left_out))}.")
        if clean:
            snapshots.clear_outputs(bench.subject, copy.root)
        started = Trial(bench, question, copy, recording)
        started.reset()
        yield started
    finally:
        recording.settle(last=True)
        bench.notes += sorted(recording.troubles)
        remove(copy.root)


class Trial:
    def __init__(self, bench: Bench, question: Question, copy: Copy, recording: Recording) -> None:
        self._bench, self._question, self._copy, self.recording = bench, question, copy, recording
        self._subject, self._timeout, self.root = bench.subject, bench.request.timeout, copy.root
        self._folder = copy.root / self._subject.step.root.relative_to(self._subject.top)
        self._environment = copy.environment(self._subject.environment(detached(os.environ)))
        self._environment |= {name: str(bench.scratch / name) for name in _OF_THE_JOB if name in os.environ}
        self._environment["GIT_CEILING_DIRECTORIES"] = str(bench.scratch)
        self._written: set[str] = set()
        self._repositories: list[str] = []
        self._listed, self._began = 0, time.time()

    def reset(self) -> None:
        if command := self._subject.step.config.reset:
            ended = self._shell(command)
            if ended.status != 0:
                raise CouldNotTell(f"The reset command {how_it_ended(ended)}. {self._last_words(ended)}")

    def probe(self) -> tuple[str | None, str | None]:
        """What it printed, or else its trouble. It talks to the upstreams directly."""
        if not (command := self._subject.step.config.probe):
            return None, None
        ended = self._shell(command)
        if ended.status != 0:
            return None, f"The probe {how_it_ended(ended)}. {self._last_words(ended)}"
        if ended.overflowed:
            return None, f"The probe printed more than {_PROBE_BYTES // 2**20} MiB."
        return ended.output, None

    def run(self, label: str, kill_when: Callable[[float], bool] | None = None) -> Ended:
        with self._watched(label), self._start() as process:
            return process.wait(self._timeout, kill_when)

    def run_two(self, label: str, lead: float) -> list[Ended]:
        with self._watched(label), ExitStack() as running:
            first = running.enter_context(self._start())
            time.sleep(lead)
            second = running.enter_context(self._start())
            return [first.wait(self._timeout), second.wait(self._timeout)]

    def outcome(self, label: str, ended: Ended) -> Outcome:
        """Look at what the runs so far have left, and list the last of them in the report."""
        self.recording.settle(last=True)
        finished, hints = time.monotonic(), RunHints((str(self.root),), self._began, time.time())
        into = self._bench.scratch / "left" / str(len(self._bench.runs))
        left = snapshots.take(self._subject, self.root, self._written, self._repositories, into)
        probe, trouble = self.probe() if ended.status == 0 else (None, None)
        self.record(label, ended, left, probe)
        exchanges, written = tuple(self.recording.exchanges), frozenset(self._written)
        return Outcome(label, ended, left, probe, trouble, exchanges, written, hints, finished)

    def record(self, label: str, ended: Ended, left: Snapshot | None = None, probe: str | None = None) -> None:
        mask, exchanges = self._bench.masker.mask, self.recording.exchanges[self._listed :]
        self._listed += len(exchanges)
        writes = [
            Write(
                method=one.method, url=mask(one.endpoint), status=one.status, idempotency_key=one.key, fault=one.fault
            )
            for one in exchanges[:MAX_ROWS]
        ]
        files = list(left.files.items())[:MAX_ROWS] if left else []
        run = Run(
            label=mask(label),
            question=self._question,
            exit_status=ended.status,
            seconds=round(ended.seconds, 3),
            output=mask(ended.output),
            probe=None if probe is None else mask(probe),
            writes=writes,
            outputs=[Output(path=mask(path), digest=entry.digest, size=entry.size) for path, entry in files],
        )
        self._bench.runs.append(run)

    @contextmanager
    def _watched(self, label: str) -> Iterator[None]:
        """Around each run, so that what a probe or a reset writes is not put down to the step."""
        say(self._bench.masker.mask(label))
        before, self._began = snapshots.scan(self.root), time.time()
        yield
        self.recording.settle(last=False)
        after = snapshots.scan(self.root)
        self._written |= after.changed_since(before)
        self._repositories = after.repositories

    def _start(self) -> Process:
        argv = [self._copy.relocated(word) for word in self._subject.argv]
        return Process(argv, self._folder, self._environment | self._bench.proxy.variables, limit=_OUTPUT_BYTES)

    def _shell(self, command: str) -> Ended:
        argv = ["/bin/sh", "-c", self._copy.relocated(command)]
        with Process(argv, self._folder, self._environment, apart=True, limit=_PROBE_BYTES) as process:
            return process.wait(self._timeout)

    def _last_words(self, ended: Ended) -> str:
        return self._bench.masker.mask(ended.errors[-_OUTPUT_BYTES:]).strip()[-300:]
