"""Is the step idempotent? Is it reproducible?"""

import stat
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mergebot.pipeline.console import some
from mergebot.pipeline.worktree.outputs import parents, place
from mergebot.pipeline.worktree.selection import Selection, unmatched
from mergebot.planning.text import counted
from mergebot.verification.artifacts.outcomes import outcomes
from mergebot.verification.artifacts.records import record
from mergebot.verification.explain import Hints, compare_text
from mergebot.verification.explain.members import MAX_SEARCHED
from mergebot.verification.model import Finding, Question
from mergebot.verification.trials.differences import Comparison
from mergebot.verification.trials.snapshots import Entry, is_cache
from mergebot.verification.trials.trial import Bench, CouldNotTell, Outcome, Start, trial

_UNSTABLE = "The probe is unstable: asked twice with no run between, its output differed."
NOTHING = (
    "Nothing was compared: the runs left no output and changed no git ref, and no probe or proxy saw their work. "
    "Name what the step changes with `outputs`, `probe` or `urls` (--output, --probe, --url)."
)


@dataclass(frozen=True)
class Answer:
    findings: Sequence[Finding] = ()
    doubt: str | None = None
    """Why finding nothing proves nothing."""
    grounds: str = ""
    shown: Sequence[Finding] = ()
    """What lies behind the doubt."""
    only_checks: bool = False

    @property
    def verdict(self) -> bool | None:
        return False if self.findings else None if self.doubt else True


def idempotent(bench: Bench) -> Answer:
    # A step with outside state needs its record of it, and a bare command may be meant to edit its outputs.
    as_it_is = bench.subject.reaches_outside or not bench.subject.configured
    try:
        first, second = _twice(bench, Start.AS_IT_IS if as_it_is else Start.WITHOUT_OUTPUTS)
    except _NoOutput:
        if as_it_is or not bench.not_in_a_clone:
            raise
        bench.start = Start.AS_A_CLONE  # an incremental tool's notes say that the outputs are there
        first, second = _twice(bench, bench.start)
    bench.written = second.written.union(second.left.entries)
    _note_what_was_passed_over(bench, second)
    _keep(bench, Question.IDEMPOTENT, first, second)
    declares_nothing = not (bench.subject.names_outputs or bench.subject.reaches_outside)
    if declares_nothing and bench.subject.configured:
        first, second = _without_records(bench, first, second)
    both = Comparison(bench, Question.IDEMPOTENT, first, second)
    listed = [found for where in both.listings() for found in both.listing(where)]
    findings, things = both.status() + both.files() + listed + both.creates(), compared(bench, second)
    doubt = second.probe_trouble or unlisted(both) or (None if things else NOTHING)
    only_checks = declares_nothing and not (findings or things)
    return Answer(findings, doubt, grounds(["the exit status", *things]), only_checks=only_checks)


def _without_records(bench: Bench, first: Outcome, second: Outcome) -> tuple[Outcome, Outcome]:
    """A test leaves reports and coverage, with times in them. A file that only one run left, or that grew, counts."""
    files = first.left.files, second.left.files
    records = {path for path in files[0].keys() & files[1].keys() if _is_record(path, files[0][path], files[1][path])}
    if records:
        bench.notes.append(f"Test reports, coverage and logs were written, but not compared: {some(sorted(records))}.")

    def without(outcome: Outcome) -> Outcome:
        entries = {path: one for path, one in outcome.left.entries.items() if path not in records}
        for folder in parents(records) - parents(entries.keys() - parents(records)):
            entries.pop(folder, None)
        return replace(outcome, left=replace(outcome.left, entries=entries))

    return without(first), without(second)


def _is_record(path: str, *entries: Entry) -> bool:
    if not all(stat.S_ISREG(one.mode) and one.size <= MAX_SEARCHED for one in entries):
        return False
    one, other = (entry.source.read_bytes() for entry in entries)
    if (passed := outcomes(one)) is not None:
        return passed == outcomes(other)
    return record(path, one) is not None and (one == other or not other.startswith(one))


def _twice(bench: Bench, start: Start) -> tuple[Outcome, Outcome]:
    with trial(bench, Question.IDEMPOTENT, start) as runs:
        bench.untouched_state = runs.look_first()
        first = runs.outcome("first run", runs.run("first run")).required()
        _require_outputs(bench, first)
        first.let_the_clock_move()
        again, trouble = runs.probe()
        if trouble:
            raise CouldNotTell(trouble)
        if again != first.probe:
            raise CouldNotTell(_UNSTABLE, _unstable(bench, first.probe or "", again or ""))
        return first, runs.outcome("second run", runs.run("second run"))


def _unstable(bench: Bench, first: str, again: str) -> list[Finding]:
    summary = "The probe printed something else when it was asked again, with no run between."
    remedy = "Have the probe print only what the step changes, sorted, and without times, ages or request ids."
    findings = compare_text("probe", first, again, Question.IDEMPOTENT, Hints(masker=bench.masker))
    return [one.model_copy(update={"summary": summary, "remedy": remedy}) for one in findings]


def compared(bench: Bench, outcome: Outcome) -> list[str]:
    """The things that could have shown a difference. A probe that is blind to the step's work could not."""
    files, probe = sorted(outcome.left.entries.keys() - parents(outcome.left.entries)), outcome.probe or ""
    blind = probe == (outcome.probe_before or "") and (bench.subject.step.config.reset or not probe.strip())
    unmoved = " (the same before any run)" if probe == outcome.probe_before else ""
    found = {
        f"{counted(len(files), 'file')} ({some(files)})": files,
        "git's refs": outcome.moved_refs,
        f"the probe's {counted(len(probe.splitlines()), 'line')}{unmoved}": outcome.probe is not None and not blind,
        counted(len(outcome.exchanges), "HTTP write"): outcome.requests,
    }
    return [words for words, is_there in found.items() if is_there]


def grounds(things: Sequence[str]) -> str:
    *most, last = things or ["nothing"]
    return f"Compared {', '.join(most)}{' and ' if most else ''}{last}."


def unlisted(both: Comparison) -> str | None:
    if not both.unlisted:
        return None
    return (
        f"{some(both.unlisted)} was repeated, and its answer does not say whether that made anything. "
        "The probe shows no change, but may not list what it makes."
    )


def reproducible(bench: Bench) -> Answer:
    try:
        with trial(bench, Question.REPRODUCIBLE, Start.AS_A_CLONE) as runs:
            first = runs.outcome("first clean run", runs.run("first clean run")).required()
            _require_outputs(bench, first)
    except CouldNotTell as error:
        if not (lacking := sorted(bench.not_in_a_clone)):
            raise
        raise CouldNotTell(
            f"{error} Like a clone, it lacked {some(lacking)}: name what it needs in `inputs`."
        ) from None
    first.let_the_clock_move()
    with trial(bench, Question.REPRODUCIBLE, Start.AS_A_CLONE, elsewhere=True) as runs:
        second = runs.outcome("second clean run", runs.run("second clean run")).required()
    _keep(bench, Question.REPRODUCIBLE, first, second)
    bench.notes.append(
        "Another machine: both clean runs had the same tools, user, locale, installed dependencies, files that git "
        "does not ignore, and caches outside the tree."
    )
    both = Comparison(bench, Question.REPRODUCIBLE, first, second)
    refs = [] if bench.subject.names_outputs else [where for where in both.listings() if where != "probe"]
    findings = both.files() + [found for where in refs for found in both.listing(where)]
    files = list(first.left.files)
    built = not first.written.isdisjoint(files) or (files and bench.subject.outputs_elsewhere)
    rests_on = grounds([f"{counted(len(files), 'file')} ({some(files)})"] if files else [])
    return Answer(findings, None if built else "The clean runs wrote no file to compare.", rests_on)


class _NoOutput(CouldNotTell):
    """A declared output is missing."""


def _require_outputs(bench: Bench, outcome: Outcome) -> None:
    subject, files = bench.subject, outcome.left.files
    missing = unmatched(subject.outputs, files)
    for folder, glob in subject.outputs_elsewhere:
        selection = Selection([glob])
        if not any(path.partition(f"){str(folder).rstrip('/')}/")[2] in selection for path in files if path[0] == "("):
            missing.append(str(folder / glob))
    if missing:
        raise _NoOutput(f"After the {outcome.label}, no file matches the output {some(missing)}.")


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
