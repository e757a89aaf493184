"""One verification, from the request to the report. There is a report whatever goes wrong."""

import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from mergebot.pipeline.errors import StepError
from mergebot.planning.text import timestamp
from mergebot.verification.masking import Masker
from mergebot.verification.model import MAX_RUNS, Question, Report, Run
from mergebot.verification.remedies import advised
from mergebot.verification.trials import questions
from mergebot.verification.trials.copies import remove
from mergebot.verification.trials.disturbances import disturbed
from mergebot.verification.trials.exchanges import private_parts
from mergebot.verification.trials.proxy import proxying
from mergebot.verification.trials.questions import Answer
from mergebot.verification.trials.subject import Request, Subject, command_line, resolve
from mergebot.verification.trials.trial import Bench, CouldNotTell

_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def verify(request: Request, here: Path) -> Report:
    asked, masker = _asked(request), Masker(os.environ)
    answers: dict[Question, Answer] = {}
    subject, bench, stopped = None, None, None
    with _interruptible():
        try:
            subject = resolve(request, here)
            masker = _masker(subject)
            with _scratch() as scratch, proxying(subject.step.config.urls, os.environ, request.timeout) as proxy:
                bench = Bench(subject, request, scratch, proxy, masker)
                _ask(bench, asked, answers)
        except Exception as error:  # a traceback's exit status would read as "not idempotent"
            stopped = _sentence(error)
            if isinstance(error, CouldNotTell):
                answers[Question.IDEMPOTENT] = Answer(doubt=stopped, shown=error.shown)
        except KeyboardInterrupt:
            stopped = "It was interrupted."
    answers = {question: answers.get(question, Answer(doubt=stopped)) for question in asked}
    return masker.report(_report(request, subject, bench, answers, masker))


def _masker(subject: Subject) -> Masker:
    """A step may print its rewritten URL, in which the masker would not know the original."""
    parts = [part for name in subject.step.config.urls for part in private_parts(os.environ.get(name, ""))]
    named = {f"part {at} of a base URL": part for at, part in enumerate(parts)}
    return Masker({**os.environ, **named}, named)


def _asked(request: Request) -> list[Question]:
    wanted = (True, request.fresh, request.crash or bool(request.faults), request.concurrent)
    return [question for question, is_wanted in zip(Question, wanted, strict=True) if is_wanted]


def _ask(bench: Bench, asked: list[Question], answers: dict[Question, Answer]) -> None:
    """Answers are added as they come, so that an interruption loses none."""
    if bench.request.faults and not bench.subject.step.config.urls:
        raise StepError("--fault spoils writes that pass the proxy, so it needs --url or the step's `urls`")
    if (keep := bench.request.keep) and keep.exists() and any(keep.iterdir()):
        raise StepError(f"--keep needs a new or empty folder, and {keep} is not empty")
    answers[Question.IDEMPOTENT] = questions.idempotent(bench)
    if Question.REPRODUCIBLE in asked:
        answers |= _tried([Question.REPRODUCIBLE], lambda: {Question.REPRODUCIBLE: questions.reproducible(bench)})
    if rest := [question for question in asked if question not in answers]:
        answers |= _tried(rest, lambda: disturbed(bench, rest))


def _tried(asked: list[Question], ask: Callable[[], dict[Question, Answer]]) -> dict[Question, Answer]:
    try:
        return ask()
    except Exception as error:
        return dict.fromkeys(asked, Answer(doubt=_sentence(error)))


def _sentence(error: Exception) -> str:
    if isinstance(error, StepError):
        return str(error).strip()
    return f"The system refused: {error}" if isinstance(error, OSError) else f"mergebot itself failed: {error!r}"


def _report(
    request: Request, subject: Subject | None, bench: Bench | None, answers: Mapping[Question, Answer], masker: Masker
) -> Report:
    notes = [*(bench.notes if bench else ()), *(_blind_spots(subject, request) if subject else ())]
    runs = bench.runs if bench else []
    context = "\n".join([subject.step.config.run if subject else "", *(run.output for run in runs[:2])])
    return Report(
        step=request.step,
        command=masker.mask(subject.step.config.run if subject else command_line(request.command)),
        digest=subject.digest if subject else None,
        definition_digest=subject.step.definition_digest if subject else None,
        commit=subject.commit if subject else None,
        uncommitted=bool(subject and subject.uncommitted),
        made_at=timestamp(time.time()),
        asked=list(answers),
        only_checks=answers[Question.IDEMPOTENT].only_checks,
        reasons={one: masker.mask(answer.doubt or "") for one, answer in answers.items() if answer.verdict is None},
        grounds={one: masker.mask(answer.grounds) for one, answer in answers.items() if answer.grounds},
        kills=bench.kills if bench else None,
        findings=[
            *(advised(found, context) for answer in answers.values() for found in answer.findings),
            *(found for answer in answers.values() for found in answer.shown),
        ],
        runs=_telling(runs),
        not_observed=[masker.mask(note) for note in dict.fromkeys(notes)],
        **{question.value: answer.verdict for question, answer in answers.items()},
    )


def _telling(runs: list[Run]) -> list[Run]:
    """As many as a report holds. Kills that the step got over go first, from the end."""
    failed = {at for at, run in enumerate(runs) if run.exit_status or run.question is not Question.RESUMABLE}
    ranked = sorted(range(len(runs)), key=lambda at: failed.isdisjoint((at, at + 1)))
    return [runs[at] for at in sorted(ranked[:MAX_RUNS])]


def _blind_spots(subject: Subject, request: Request) -> Iterator[str]:
    config = subject.step.config
    unseen = "beyond what the probe prints" if config.probe else "as there is no probe"
    yield f"Changes outside the copy (absolute paths, $HOME, git remotes, the network), {unseen}."
    if config.urls:
        yield f"Requests that did not go through {', '.join(config.urls)}, such as to URLs in an answer's body."
    else:
        yield "HTTP writes, as no base URL is declared (--url, or the step's `urls`)."
    if subject.reaches_outside and not config.reset:
        later = ", and later runs on what earlier ones made" if len(_asked(request)) > 1 else ""
        yield f"A start from no outside state: without --reset, the first run began on whatever existed{later}."


@contextmanager
def _scratch() -> Iterator[Path]:
    scratch = Path(tempfile.mkdtemp(prefix="mergebot-verify-")).resolve()
    try:
        yield scratch
    finally:
        remove(scratch)


@contextmanager
def _interruptible() -> Iterator[None]:
    """The first signal stops the verification. Later ones are ignored, so that they cannot stop the cleaning up."""

    def stop(*_: object) -> None:
        for number in previous:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    heeded = _STOPPING if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.getsignal(number) for number in heeded}
    for number, handler in previous.items():
        if handler != signal.SIG_IGN or number == signal.SIGINT:
            signal.signal(number, stop)
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
