"""A trial: one new copy of the working tree, and the runs that are made in it."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from pathlib import Path

from mergebot.git.clones import detached
from mergebot.pipeline.console import say, some
from mergebot.pipeline.errors import StepError
from mergebot.pipeline.running.session import cache_folder
from mergebot.pipeline.worktree.outputs import place
from mergebot.verification.explain import RunHints
from mergebot.verification.masking import Masker
from mergebot.verification.model import MAX_ROWS, Finding, Output, Question, Run, Write
from mergebot.verification.trials import clones, pauses, snapshots
from mergebot.verification.trials.copies import Copy, refs, remove
from mergebot.verification.trials.exchanges import Exchange
from mergebot.verification.trials.process import Ended, Process
from mergebot.verification.trials.proxy import Proxy, Recording
from mergebot.verification.trials.snapshots import Snapshot
from mergebot.verification.trials.subject import Request, Subject

_RESCUED_FILES = 100
"""Files that are kept from a trial of a step with outside state. The rest go with the trial's copy of the tree."""
_RESCUED_BYTES = 32 * 2**20
"""Size of such a file. A larger one is not kept."""
# A zip file rounds its times to two seconds.
APART_SECONDS = 2.05
_OF_THE_JOB = ("GITHUB_ENV", "GITHUB_OUTPUT", "GITHUB_PATH", "GITHUB_STATE", "GITHUB_STEP_SUMMARY")
_OUTPUT_BYTES = 2**16
_PROBE_BYTES = 8 * 2**20
"""Size of what a probe prints under `mergebot verify`. With more, the answer is "could not tell"."""


class CouldNotTell(StepError):
    """Its message says why a question has no answer."""

    def __init__(self, message: str, shown: Sequence[Finding] = ()) -> None:
        super().__init__(message)
        self.shown = shown


class Start(Enum):
    """What a trial's copy holds."""

    AS_IT_IS = auto()
    WITHOUT_OUTPUTS = auto()
    AS_A_CLONE = auto()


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
    """What the probe printed before anything ran, if there is one."""
    start: Start = Start.WITHOUT_OUTPUTS
    """Of the trials that are disturbed."""
    written: frozenset[str] = frozenset()
    """The files that the first runs wrote, and those that were compared."""
    kills: int | None = None

    @cached_property
    def not_in_a_clone(self) -> frozenset[str]:
        return clones.not_in_a_clone(self.subject)

    @cached_property
    def rescued(self) -> Path:
        (cache_folder() / "kept").mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix=time.strftime("verify-%Y%m%d-%H%M%S-"), dir=cache_folder() / "kept"))


@dataclass(frozen=True)
class Outcome:
    label: str
    ended: Ended
    left: Snapshot
    probe: str | None
    probe_trouble: str | None
    probe_before: str | None
    moved_refs: bool
    requests: int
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
    bench: Bench,
    question: Question,
    start: Start | None = None,
    *,
    elsewhere: bool = False,
    recording: Recording | None = None,
) -> Iterator["Trial"]:
    start, top = start or bench.start, bench.subject.top
    copy = Copy(top, bench.scratch / ("somewhere/else" if elsewhere else "work") / top.name, bench.scratch)
    bench.proxy.recording = recording = recording or Recording()
    started = Trial(bench, question, copy, recording)
    try:
        cloned = start is Start.AS_A_CLONE
        copy.make(bench.not_in_a_clone if cloned else (), as_new=cloned, backwards=elsewhere)
        if copy.links_out:
            bench.notes.append(f"Writes through links that lead out of the tree: {some(sorted(copy.links_out))}.")
        if copy.left_out:
            bench.notes.append(f"Unreadable or special files were not copied: {some(sorted(copy.left_out))}.")
        if start is not Start.AS_IT_IS:
            snapshots.clear_outputs(bench.subject, copy.root)
        started.reset()
        yield started
    finally:
        recording.settle(last=True)
        bench.notes += sorted(recording.troubles)
        started.rescue()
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
        self._refs_before: dict[str, str] | None = None
        self._probe_before: str | None = None
        self._running: Process | None = None

    @property
    def printed(self) -> int:
        """How much the run that is going has printed."""
        return self._running.printed if self._running else 0

    def look_first(self) -> str | None:
        """Ask the probe before any run, to learn later whether it sees the step's work."""
        self._probe_before = self.probe()[0]
        return self._probe_before

    def rescue(self) -> None:
        """The copy is about to go, and may hold the only record of what the runs made outside it."""
        written = [path for path in self._written if (self.root / path).is_file() and not snapshots.is_cache(path)]
        if not self._subject.reaches_outside:
            written = [path for path in written if ".tfstate" in path]
        sizes = sorted((".tfstate" not in path, (self.root / path).stat().st_size, path) for path in written)
        if not (paths := [path for _, size, path in sizes[:_RESCUED_FILES] if size <= _RESCUED_BYTES]):
            return
        try:
            # After a reset, what earlier trials made is gone.
            folder = self._bench.rescued / ("last" if self._subject.step.config.reset else str(len(self._bench.runs)))
            remove(folder)
            for path in paths:
                place(self.root / path, folder / path)
            self._bench.notes.append(f"What the runs wrote, such as a state file, is kept in {self._bench.rescued}.")
        except OSError as error:
            self._bench.notes.append(f"What the runs wrote, such as a state file, could not be kept: {error}.")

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

    def run(self, label: str, kill_when: Callable[[float], bool] | None = None, pause_in: Sequence[str] = ()) -> Ended:
        folders = [self.root / folder for folder in pause_in if pauses.POSSIBLE]
        with self._watched(label), self._start(pauses.STOPPED_AT_FIRST if folders else ()) as process:
            self._running = process
            return process.wait(self._timeout, kill_when, folders)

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
        seen = (self._probe_before, left.refs != self._refs_before, self.recording.requests)
        return Outcome(label, ended, left, probe, trouble, *seen, exchanges, written, hints, finished)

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
        if self._refs_before is None:
            self._refs_before = {folder: refs(self.root / folder) for folder in before.repositories}
        try:
            yield
            self.recording.settle(last=False)
        finally:
            after = snapshots.scan(self.root)
            self._written |= after.changed_since(before)
            self._repositories = after.repositories

    def _start(self, wrapper: Sequence[str] = ()) -> Process:
        argv = [*wrapper, *map(self._copy.relocated, self._subject.argv)]
        return Process(argv, self._folder, self._environment | self._bench.proxy.variables, limit=_OUTPUT_BYTES)

    def _shell(self, command: str) -> Ended:
        argv = ["/bin/sh", "-c", self._copy.relocated(command)]
        with Process(argv, self._folder, self._environment, apart=True, limit=_PROBE_BYTES) as process:
            return process.wait(self._timeout)

    def _last_words(self, ended: Ended) -> str:
        return self._bench.masker.mask(ended.errors[-_OUTPUT_BYTES:]).strip()[-300:]
