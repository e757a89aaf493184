"""The verdict on workflows that ran twice.

Two builds of the change are compared. If they differ, two builds of the base follow, since a difference that those
show too is not the change's fault.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256

from mergebot.engine.gate.artifacts import Side, uploads
from mergebot.engine.gate.verdicts import Verdict, could_not_tell
from mergebot.github import Repo
from mergebot.planning.lifecycles import VerificationState
from mergebot.planning.text import code, counted, listed
from mergebot.store.tables import VerificationRow
from mergebot.verification.artifacts import Comparison, Groups, apportion, compare_conclusions, compare_files
from mergebot.verification.explain import Hints, RunHints
from mergebot.verification.explain.differences import gather
from mergebot.verification.model import MAX_ROWS, Finding, Output, Question, Report, Run
from mergebot.verification.remedies import advised

_ASKED = Question.IDEMPOTENT
_LABELS = ("first build", "second build", "first build of the base", "second build of the base")
_UNFINISHED = "was cancelled, or ran out of time"


@dataclass(frozen=True)
class _Pair:
    """Two builds of one tree, compared."""

    found: Comparison
    outputs: Sequence[list[Output]]  # each build's products
    left_out: Sequence[str]


def unexercised(row: VerificationRow) -> Verdict:
    """Nothing ran, which neither verifies nor blocks."""
    names = sorted({*row.workflows, *row.unexercised})
    reason = f"Not exercised, for want of a run on builds: {listed(names)}." if names else "No CI ran on its build."
    report = _report(row, [], reasons={_ASKED: "Nothing ran on builds."}, not_observed=_idle_notes(names))
    return Verdict(VerificationState.UNEXERCISED, reason, report=report)


def judge(
    repo: Repo, row: VerificationRow, sides: Sequence[Side], ignored: Sequence[str], held: Iterable[str]
) -> Verdict | None:
    """None if there is any use in another build. `held` are the jobs that the builds' plans left out."""
    first, last = sides[0].sample, sides[-1].sample
    if not first.conclusions:
        return unexercised(row)
    if not first.passed:
        failed = sorted(name for name, end in first.conclusions.items() if end not in ("success", "skipped", "neutral"))
        why = f"The first run {_UNFINISHED if first.unfinished else 'failed'}."
        return _not_compared(row, sides, why, f" See {listed(failed, most=5)}.")
    if len(sides) == 2 and (last.unfinished or not last.conclusions):
        return _not_compared(row, sides, f"The second run never started, {_UNFINISHED}.")
    if len(sides) % 2 and last.conclusions and not last.unfinished:
        return None
    pair = _compare(repo, sides[:2], ignored)
    if len(sides) == 2 and pair.found.differences and row.on_the_base:
        return None
    base = _compare(repo, sides[2:], ignored).found if len(sides) == 4 and _has_ended(sides[3]) else Comparison()
    return _verdict(row, sides, pair, base, held)


def _has_ended(side: Side) -> bool:
    return bool(side.sample.conclusions) and not side.sample.unfinished


def _not_compared(row: VerificationRow, sides: Sequence[Side], why: str, more: str = "") -> Verdict:
    report = _report(row, sides, reasons={_ASKED: why}, not_observed=_idle_notes(_idle(row, sides)))
    return could_not_tell(f"Its workflows could not be compared. {why}{more}", sides[-1].sample.url, report)


def _compare(repo: Repo, sides: Sequence[Side], ignored: Sequence[str]) -> _Pair:
    hints = Hints(_hints(sides[0]), _hints(sides[1]))
    runs, left_out = uploads(repo, sides, ignored)
    files = compare_files(runs[0], runs[1], hints)
    outputs = [[_output(path, run[path]) for path in files.products[:MAX_ROWS] if path in run] for run in runs]
    conclusions = compare_conclusions(sides[0].sample.conclusions, sides[1].sample.conclusions)
    return _Pair(
        replace(files, differences=[*conclusions, *files.differences]), outputs, [*left_out, *hints.not_opened]
    )


def _verdict(
    row: VerificationRow, sides: Sequence[Side], pair: _Pair, base: Comparison, held: Iterable[str]
) -> Verdict:
    own, shared = map(_findings, apportion(pair.found, base))
    idle, compared = _idle(row, sides), _compared(sides[0], pair.found)
    ran, why = listed(sorted(sides[0].sample.runs)) or "CI", ""
    if own and sides[-1].sample.unfinished:
        state = VerificationState.INCONCLUSIVE
        reason = f"Two runs of {ran} differ: {_place(own[0])} The base may do so too, but its run {_UNFINISHED}."
    elif own:
        state, reason = VerificationState.FAILED, f"Two runs of {ran} differ: {_place(own[0])}"
        reason += " Two runs of the base do not differ in that way." if len(sides) == 4 and _has_ended(sides[3]) else ""
    elif shared:
        state = VerificationState.INHERITED
        reason = f"Two runs of {ran} differ only as two runs of the base do, which blocks nothing: {_place(shared[0])}"
    elif pair.found.tests or pair.found.products:
        state, reason = VerificationState.VERIFIED, f"Two runs of {ran} agree in all that was compared: {compared}."
    else:
        why = "No test report or product could be compared, so a second run may still change something."
        state, reason = VerificationState.PASSED_TWICE, f"Two runs of {ran} passed. Compared: only {compared}. {why}"
    unasked = [
        f"The job {job} was not asked for: it runs a step with outside effects that is not verified." for job in held
    ]
    outside = "Whatever the workflows changed outside their artifacts."
    report = _report(
        row,
        sides,
        pair.outputs,
        idempotent=None if why else not pair.found.differences,
        reasons={_ASKED: why} if why else {},
        grounds={_ASKED: f"Compared: {compared}."},
        findings=own,
        on_the_base=shared,
        noted=pair.found.noted,
        not_observed=[*_idle_notes(idle), *pair.left_out, *unasked, outside],
    )
    rest = f" Not exercised, for want of a run on builds: {listed(idle)}." if idle else ""
    return Verdict(state, reason + rest, sides[1].sample.url, report)


def _findings(groups: Groups) -> list[Finding]:
    return [advised(finding, "") for finding in gather(groups, _ASKED, Hints().masker)]


def _compared(side: Side, files: Comparison) -> str:
    workflows = len(side.sample.runs)
    ended = {"workflow": workflows, "job": len(side.sample.conclusions) - workflows}
    parts = [f"the conclusions of {' and '.join(counted(count, noun) for noun, count in ended.items() if count)}"]
    parts += [f"the outcomes of {counted(files.tests, 'test')}"] if files.tests else []
    parts += [f"the contents of {counted(len(files.products), 'file')}"] if files.products else []
    return ", ".join(parts)


def _place(finding: Finding) -> str:
    return f"in {code(finding.where, limit=100)}, {code(finding.summary)}"


def _output(path: str, content: bytes) -> Output:
    return Output(path=path, digest=f"sha256:{sha256(content).hexdigest()}", size=len(content))


def _hints(side: Side) -> RunHints:
    runs = side.sample.runs.values()
    return RunHints(
        (), min((run.started_at for run in runs), default=None), max((run.at for run in runs), default=None)
    )


def _idle(row: VerificationRow, sides: Sequence[Side]) -> list[str]:
    return sorted({*row.workflows, *row.unexercised} - sides[0].sample.runs.keys())


def _idle_notes(workflows: Sequence[str]) -> list[str]:
    return [f"The workflow {name} was not exercised: it does not run on builds." for name in workflows]


def _report(
    row: VerificationRow, sides: Sequence[Side], outputs: Sequence[list[Output]] = (), **fields: object
) -> Report:
    runs = [
        Run(
            label=_LABELS[index],
            question=_ASKED,
            exit_status=None if side.sample.unfinished else int(not side.sample.passed),
            seconds=max((max(run.at - run.started_at, 0) for run in side.sample.runs.values()), default=0),
            output="".join(f"{name}: {end}\n" for name, end in sorted(side.sample.conclusions.items())),
            outputs=outputs[index] if index < len(outputs) else [],
        )
        for index, side in enumerate(sides)
    ]
    command = ", ".join(sorted(sides[0].sample.runs) if sides else row.unexercised) or "CI"
    known = {"of_workflows": True, "command": command, "commit": row.head, "runs": runs, "idempotent": None}
    return Report.model_validate(known | fields)
