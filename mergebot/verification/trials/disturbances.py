"""Does the step end the same way after a kill, a spoiled write or a rival run?"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from mergebot.pipeline.console import some
from mergebot.planning.text import counted
from mergebot.verification.model import Finding, Question
from mergebot.verification.trials import kills
from mergebot.verification.trials.differences import Comparison
from mergebot.verification.trials.exchanges import may_create
from mergebot.verification.trials.kills import Sign
from mergebot.verification.trials.noise import Judgement
from mergebot.verification.trials.proxy import Recording
from mergebot.verification.trials.questions import NOTHING, Answer, compared, grounds, unlisted
from mergebot.verification.trials.trial import Bench, Outcome, Trial, trial

_SPOILED_WRITES = 3
"""HTTP writes that each `--fault` strikes, one in each trial. The others are not struck."""
_PROBE_PAUSE = 0.02
_FAULTS = {"lose-answer": "lost its answer", "late": "landed late", "twice": "was delivered twice"}
_NOT_RESET = "Outside state was left from earlier runs, so its creation was not disturbed. Give --reset."


@dataclass
class _Tried:
    outcomes: list[tuple[str, Outcome]] = field(default_factory=list)
    """Each with what was done to it."""
    doubt: str | None = None
    done: list[str] = field(default_factory=list)
    """Sentences on what was tried."""


def disturbed(bench: Bench, questions: Sequence[Question]) -> dict[Question, Answer]:
    """An undisturbed run goes before the others and another after, so that even a slow clock shows up as noise."""
    signs = kills.of_files(bench.written) if bench.request.crash else []
    folders = signs[0].folders if signs else ()
    if bench.request.crash and bench.subject.reaches_outside:
        signs.append(Sign("printed line", lambda runs: runs.printed))
    with trial(bench, questions[0]) as runs:
        stale = _is_stale(bench, runs.look_first())
        ended = runs.run("undisturbed run", kills.learning(signs, runs) if signs else None, folders)
        first = runs.outcome("undisturbed run", ended).required()
    tried = {
        one: _resumed(bench, first, signs) if one is Question.RESUMABLE else _doubled(bench, first) for one in questions
    }
    with trial(bench, questions[0]) as runs:
        first.let_the_clock_move()
        last = runs.outcome("second undisturbed run", runs.run("second undisturbed run")).required()
    if stale:
        bench.notes.append(_NOT_RESET)
    return {
        one: _judged(bench, Comparison(bench, one, first, last), attempts, stale) for one, attempts in tried.items()
    }


def _is_stale(bench: Bench, state: str | None) -> bool:
    """A probe that prints what it did at the very start needs no reset: its state may lie in the tree."""
    if bench.subject.step.config.reset or not bench.subject.reaches_outside:
        return False
    return not bench.subject.step.config.probe or state != bench.untouched_state


def _judged(bench: Bench, noise: Comparison, attempts: _Tried, stale: bool) -> Answer:
    varying = sorted(noise.differing) + [where for where, (one, other) in noise.listings().items() if one != other]
    if varying:
        bench.notes.append(f"The values in which undisturbed runs differ too, in {some(varying)}.")
    findings: dict[tuple[str, str], Finding] = {}
    things = compared(bench, noise.first)
    doubts = [_NOT_RESET if stale else None, attempts.doubt, None if things else NOTHING]
    for event, outcome in attempts.outcomes:
        both = Comparison(bench, noise.question, noise.first, outcome)
        judgement = Judgement(both, noise)
        for one in judgement.findings:
            if not (stale and one.where == "probe" and "probe" in varying):
                summary = f"{bench.masker.mask(event)}: {one.summary}"
                findings.setdefault((one.where, one.cause), Finding(**{**one.model_dump(), "summary": summary}))
        doubts += [outcome.probe_trouble, unlisted(both)]
        if places := judgement.not_judged:
            doubts.append(f"Every run leaves {some(places)} different, and what varies could not be told from damage.")
    return Answer(
        list(findings.values()), next(filter(None, doubts), None), " ".join([*attempts.done, grounds(things)])
    )


def _resumed(bench: Bench, usual: Outcome, signs: Sequence[Sign]) -> _Tried:
    tried = _Tried()
    if bench.request.crash:
        _crash(bench, usual, [*signs, *_seen_by_the_probe(bench, usual)], tried)
    for fault in bench.request.faults:
        spoiled = list(_faults(bench, usual, fault))
        tried.outcomes += spoiled
        tried.done.append(f"Spoiled {counted(len(spoiled), 'HTTP write')} with `{fault}`.")
        if not spoiled:
            tried.doubt = "No HTTP write passed the proxy, so none could be spoiled."
    if bench.request.faults and len(usual.exchanges) > _SPOILED_WRITES:
        bench.notes.append(f"Only {_SPOILED_WRITES} of the {len(usual.exchanges)} HTTP writes were spoiled.")
    return tried


def _chosen_writes(usual: Outcome) -> list[int]:
    """The first write to each endpoint, creates before others; then the last writes."""
    firsts = {one.endpoint: at for at, one in reversed(list(enumerate(usual.exchanges)))}
    ranked = sorted(firsts.values(), key=lambda at: (not may_create(usual.exchanges[at]), at))
    return list(dict.fromkeys([*ranked, *reversed(range(len(usual.exchanges)))]))


def _seen_by_the_probe(bench: Bench, usual: Outcome) -> list[Sign]:
    """In a run of its own, which is not judged, since a probe that is asked all along may get in the step's way."""
    if usual.probe == usual.probe_before:
        return []
    sign = Sign("probe change", _probe_at_leisure, is_result=True)
    with trial(bench, Question.RESUMABLE) as runs:
        runs.record("run watched by the probe", runs.run("run watched by the probe", kills.learning([sign], runs)))
    return [sign]


def _probe_at_leisure(runs: Trial) -> object:
    time.sleep(_PROBE_PAUSE)
    return runs.probe()[0]


def _crash(bench: Bench, usual: Outcome, signs: Sequence[Sign], tried: _Tried) -> None:
    """Unless a number of kills was asked for, the first that the step fails to get over is the last."""
    attempts = bench.kills = 0
    for moment in kills.moments(signs, _chosen_writes(usual), usual.ended.seconds, bench.request.kills):
        attempts += 1
        with trial(bench, Question.RESUMABLE, recording=moment.recording) as runs:
            killed = runs.run(label := f"run killed {moment.words}", moment.trigger(runs), moment.folders)
            if killed.status is not None or killed.timed_out:
                continue
            bench.kills += 1
            runs.record(label, killed)
            resumed = runs.outcome("resumed run", runs.run("resumed run"))
        tried.outcomes.append((f"Killed {moment.words}, and run again", resumed))
        if resumed.ended.status != 0 and not bench.request.kills:
            break
    failed = sum(outcome.ended.status != 0 for _, outcome in tried.outcomes)
    tried.done.append(
        f"Tried {counted(attempts, 'kill')}: {bench.kills} landed, and the next run failed after {failed}."
    )
    tried.doubt = None if bench.kills else "The step ended before any kill landed."
    bench.notes.append(f"Kills at other moments than the {bench.kills} that landed (see --kills), and loss of power.")


def _faults(bench: Bench, usual: Outcome, fault: str) -> Iterator[tuple[str, Outcome]]:
    """A step that gives up is run again, as its job would be."""
    for at in sorted(_chosen_writes(usual)[:_SPOILED_WRITES]):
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
