"""Is the step idempotent? Is it reproducible? Does it end the same way after a kill, a fault or a rival run?"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from mergebot.pipeline.console import some
from mergebot.pipeline.worktree.outputs import parents, place
from mergebot.pipeline.worktree.selection import Selection, mark, unmatched
from mergebot.verification.model import Finding, Question
from mergebot.verification.trials.differences import Comparison, beyond_noise
from mergebot.verification.trials.exchanges import may_create
from mergebot.verification.trials.proxy import Recording
from mergebot.verification.trials.snapshots import is_cache
from mergebot.verification.trials.trial import Bench, CouldNotTell, Outcome, Trial, trial

_FRACTIONS = (0.25, 0.5, 0.75)
_WATCHED_FILES = 100
_SPOILED_WRITES = 3
_FAULTS = {"lose-answer": "lost its answer", "late": "landed late", "twice": "was delivered twice"}
_NOT_RESET = "Outside state was left from earlier runs, so its creation was not disturbed. Give --reset."


@dataclass(frozen=True)
class Answer:
    findings: Sequence[Finding] = ()
    doubt: str | None = None
    """Why finding nothing proves nothing."""

    @property
    def verdict(self) -> bool | None:
        return False if self.findings else None if self.doubt else True


def idempotent(bench: Bench) -> Answer:
    request = bench.request
    # `mergebot run` sets a step's outputs aside. A bare command may be meant to edit them.
    with trial(bench, Question.IDEMPOTENT, clean=bench.subject.configured) as runs:
        if (request.crash or request.concurrent or request.faults) and not bench.subject.step.config.reset:
            bench.untouched_state = runs.probe()[0]
        first = runs.outcome("first run", runs.run("first run")).required()
        _require_outputs(bench, first)
        first.let_the_clock_move()
        again, trouble = runs.probe()
        if trouble or again != first.probe:
            raise CouldNotTell(
                trouble or "The probe is unstable: asked twice with no run between, its output differed."
            )
        second = runs.outcome("second run", runs.run("second run"))
    _note_what_was_passed_over(bench, second)
    _keep(bench, Question.IDEMPOTENT, first, second)
    both = Comparison(bench, Question.IDEMPOTENT, first, second)
    listed = [found for where in both.listings() for found in both.listing(where)]
    return Answer(both.status() + both.files() + listed + both.creates(), second.probe_trouble)


def reproducible(bench: Bench) -> Answer:
    with trial(bench, Question.REPRODUCIBLE) as runs:
        first = runs.outcome("first clean run", runs.run("first clean run")).required()
        _require_outputs(bench, first)
    with trial(bench, Question.REPRODUCIBLE, place="somewhere/else") as runs:
        first.let_the_clock_move()
        second = runs.outcome("second clean run", runs.run("second clean run")).required()
    _keep(bench, Question.REPRODUCIBLE, first, second)
    bench.notes.append("Another machine: both clean runs had the same tools, user, locale, caches and source times.")
    both = Comparison(bench, Question.REPRODUCIBLE, first, second)
    refs = [] if bench.subject.names_outputs else [where for where in both.listings() if where != "probe"]
    findings = both.files() + [found for where in refs for found in both.listing(where)]
    return Answer(findings, None if first.left.files else "The clean runs wrote no file to compare.")


def _require_outputs(bench: Bench, outcome: Outcome) -> None:
    subject, files = bench.subject, outcome.left.files
    missing = unmatched(subject.outputs, files)
    for folder, glob in subject.outputs_elsewhere:
        selection = Selection([glob])
        if not any(path.partition(f"){str(folder).rstrip('/')}/")[2] in selection for path in files if path[0] == "("):
            missing.append(str(folder / glob))
    if missing:
        raise CouldNotTell(f"After the {outcome.label}, no file matches the output {some(missing)}.")


def _note_what_was_passed_over(bench: Bench, outcome: Outcome) -> None:
    others = sorted(outcome.written - outcome.left.entries.keys() - parents(outcome.written))
    if caches := [path for path in others if is_cache(path)]:
        bench.notes.append(f"Python's caches were written, but not compared: {some(caches)}.")
    if rest := [path for path in others if not is_cache(path)]:
        bench.notes.append(f"Files that are not among the outputs were written, but not compared: {some(rest)}.")
    if outcome.written.isdisjoint(outcome.left.entries) and not bench.subject.outputs_elsewhere:
        bench.notes.append("The step wrote none of the files that are compared; it may have found its work done.")


def _keep(bench: Bench, question: Question, first: Outcome, second: Outcome) -> None:
    if bench.request.keep:
        for name, outcome in (("first", first), ("second", second)):
            folder = bench.request.keep / question.value / name
            folder.mkdir(parents=True)
            for path, entry in outcome.left.files.items():
                place(entry.source, folder / path)


@dataclass
class _Tried:
    outcomes: list[tuple[str, Outcome]] = field(default_factory=list)
    """Each with what was done to it."""
    doubt: str | None = None


def disturbed(bench: Bench, questions: Sequence[Question]) -> dict[Question, Answer]:
    """An undisturbed run goes before the others and another after, so that even a slow clock shows up as noise."""
    with trial(bench, questions[0]) as runs:
        stale = _is_stale(bench, runs)
        first = runs.outcome("undisturbed run", runs.run("undisturbed run")).required()
    tried = {one: (_resumed if one is Question.RESUMABLE else _doubled)(bench, first) for one in questions}
    with trial(bench, questions[0]) as runs:
        first.let_the_clock_move()
        last = runs.outcome("second undisturbed run", runs.run("second undisturbed run")).required()
    if stale:
        bench.notes.append(_NOT_RESET)
    answers = {}
    for question, attempts in tried.items():
        noise = Comparison(bench, question, first, last)
        troubles = (outcome.probe_trouble for _, outcome in attempts.outcomes)
        doubt = _NOT_RESET if stale else attempts.doubt or next(filter(None, troubles), None)
        answers[question] = Answer(_judged(bench, noise, attempts, stale), doubt)
    return answers


def _is_stale(bench: Bench, runs: Trial) -> bool:
    """A probe that prints what it did at the very start needs no reset: its state may lie in the tree."""
    if bench.subject.step.config.reset or not bench.subject.reaches_outside:
        return False
    return not bench.subject.step.config.probe or runs.probe()[0] != bench.untouched_state


def _judged(bench: Bench, noise: Comparison, attempts: _Tried, stale: bool) -> list[Finding]:
    varying = sorted(noise.differing) + [where for where, (one, other) in noise.listings().items() if one != other]
    if varying:
        bench.notes.append(f"Undisturbed runs differ too, so only the shape of these was judged: {some(varying)}.")
    findings: dict[tuple[str, str], Finding] = {}
    for event, outcome in attempts.outcomes:
        for one in beyond_noise(Comparison(bench, noise.question, noise.first, outcome), noise):
            if not (stale and one.where == "probe" and "probe" in varying):
                summary = f"{bench.masker.mask(event)}: {one.summary}"
                findings.setdefault((one.where, one.cause), Finding(**{**one.model_dump(), "summary": summary}))
    return list(findings.values())


def _resumed(bench: Bench, usual: Outcome) -> _Tried:
    tried = _Tried()
    if bench.request.crash:
        tried.outcomes += _crashes(bench, usual)
        if not tried.outcomes:
            tried.doubt = "The step ended before any kill landed."
        bench.notes.append(f"Kills at other moments than the {len(tried.outcomes)} that landed, and loss of power.")
    for fault in bench.request.faults:
        spoiled = list(_faults(bench, usual, fault))
        tried.outcomes += spoiled
        if not spoiled:
            tried.doubt = "No HTTP write passed the proxy, so none could be spoiled."
    if (bench.request.crash or bench.request.faults) and len(usual.exchanges) > _SPOILED_WRITES:
        bench.notes.append(f"Only {_SPOILED_WRITES} of the {len(usual.exchanges)} HTTP writes were disturbed.")
    return tried


def _chosen_writes(usual: Outcome) -> list[int]:
    """The first write to each endpoint, creates before others; then the last writes."""
    firsts = {one.endpoint: at for at, one in reversed(list(enumerate(usual.exchanges)))}
    ranked = sorted(firsts.values(), key=lambda at: (not may_create(usual.exchanges[at]), at))
    return sorted(list(dict.fromkeys([*ranked, *reversed(range(len(usual.exchanges)))]))[:_SPOILED_WRITES])


_Trigger = Callable[[Trial], Callable[[float], bool]]


def _moments(usual: Outcome) -> Iterator[tuple[str, Recording | None, _Trigger]]:
    files = sorted(usual.written & usual.left.files.keys()) or sorted(usual.written)
    files = files[:: len(files) // _WATCHED_FILES + 1]
    if files:
        yield "at its first file", None, _after_files(files, 1)
    if len(files) > 2:
        yield "at half of its files", None, _after_files(files, (len(files) + 1) // 2)
    for at in _chosen_writes(usual):
        yield f"at HTTP write {at + 1}", Recording("kill", at), lambda runs: lambda _: runs.recording.kill_is_due
    for fraction in _FRACTIONS:
        yield f"at {fraction:.0%} of its time", None, _after_seconds(fraction * usual.ended.seconds)


def _after_files(paths: Sequence[str], count: int) -> _Trigger:
    def watch(runs: Trial) -> Callable[[float], bool]:
        before = {runs.root / path: mark(runs.root / path) for path in paths}
        return lambda _: sum(mark(path) != was for path, was in before.items()) >= count

    return watch


def _after_seconds(seconds: float) -> _Trigger:
    return lambda _: lambda passed: passed >= seconds


def _crashes(bench: Bench, usual: Outcome) -> Iterator[tuple[str, Outcome]]:
    for moment, recording, trigger in _moments(usual):
        with trial(bench, Question.RESUMABLE, recording=recording) as runs:
            killed = runs.run(f"run killed {moment}", trigger(runs))
            if killed.status is None and not killed.timed_out:
                runs.record(f"run killed {moment}", killed)
                yield f"Killed {moment}, and run again", runs.outcome("resumed run", runs.run("resumed run"))


def _faults(bench: Bench, usual: Outcome, fault: str) -> Iterator[tuple[str, Outcome]]:
    """A step that gives up is run again, as its job would be."""
    for at in _chosen_writes(usual):
        with trial(bench, Question.RESUMABLE, recording=Recording(fault, at)) as runs:
            label = f"run in which write {at + 1} {_FAULTS[fault]}"
            ended = runs.run(label)
            if ended.status != 0:
                runs.record(label, ended)
                label, ended = "retried run", runs.run("retried run")
            if runs.recording.struck:
                yield f"Write {at + 1} {_FAULTS[fault]}", runs.outcome(label, ended)


def _doubled(bench: Bench, usual: Outcome) -> _Tried:
    """One of the two may refuse to run, as with a lock, provided that the other does the work."""
    tried = _Tried()
    for event, lead in (("Two runs started together", 0), ("Two runs overlapped", usual.ended.seconds / 3)):
        with trial(bench, Question.CONCURRENT) as runs:
            worse, better = sorted(runs.run_two("two runs at once", lead), key=lambda one: one.status == 0)
            tried.outcomes.append((event, runs.outcome("concurrent run", better)))
            runs.record("other concurrent run", worse)
            if worse.status != 0 and better.status == 0:
                bench.notes.append("One of two concurrent runs failed; only what the two left was judged.")
    bench.notes.append("Other interleavings of two runs than the 2 that were tried.")
    return tried
