"""Tests that a pull request ran and its build skipped. A check that passed without them proves nothing.

Whatever was skipped counts as a test, unless the workflow shows that it is none, or that the skip was meant.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from mergebot.actions.expressions import ANY_PULL_REQUEST, BUILD, IS_BUILD, holds, is_kept_off, render
from mergebot.actions.filters import reads_a_builds_diff
from mergebot.actions.guards import guards_of
from mergebot.actions.naming import overlaps
from mergebot.actions.roles import may_be_a_test, may_test, sounds_like_a_chore
from mergebot.actions.workflows import Step, WorkflowJob
from mergebot.diagnosis.producers import Producer
from mergebot.planning.facts import RunJob
from mergebot.planning.text import code

_READS_PLAN = re.compile(r"actions/plan\b|mergebot plan\b|Mergebot-(?:Job|Package)")
_SOUGHT = re.compile(r"contains\([^']*?,\s*'([^'{}]+)'\s*\)", re.IGNORECASE)
_OUTPUT_OF = re.compile(r"\b(?:steps|needs)\.([\w-]+)\.outputs\b", re.IGNORECASE)
_DIFFERS_BY_EVENT = re.compile(r"\b(?:github|steps|needs|env|inputs|secrets|vars|job|hashFiles)\b", re.IGNORECASE)
_NAME = re.compile(r"\b(steps|needs|inputs|env|vars)\.([\w-]+)(?:\.(outputs)\.([\w-]+))?|pull_request\.labels")
_ASKS_THE_EVENT = re.compile(r"(?i)github[._](?:event|(?:base|head)_ref)|\bgit diff|affected|changed|filter")
_CACHE_HIT = re.compile(r"cache[-_]?(?:hit|matched|restored)", re.IGNORECASE)
_AFTER_A_FAILURE = re.compile(r"\.(?:outcome|conclusion)\s*(?:==\s*'failure'|!=\s*'success')", re.IGNORECASE)
_RAN = ("success", "failure")


@dataclass(frozen=True)
class Skip:
    """A job, or one step of it, that a build skipped for no reason that its workflow gives."""

    job: str  # a check's name, in which `*` is any text
    step: str | None = None
    nth: int = 0  # of the job's steps with that name
    in_all: bool = False  # legs that share the job's name may differ in this step, so all of them must have run it
    legs: int = 0  # of a matrix that is computed during the run, how many the build did have

    def ran_in(self, jobs: Sequence[RunJob]) -> bool:
        same = [job for job in jobs if overlaps(self.job, job.name)]
        if self.step is None:
            return sum(job.conclusion in _RAN for job in same) > self.legs
        namesakes = ([end for name, end in job.steps if name == self.step] for job in same)
        ran = [ends[self.nth] in _RAN for ends in namesakes if len(ends) > self.nth]
        return any(ran) and (all(ran) or not self.in_all)

    @property
    def reason(self) -> str:
        what = f"Job {code(self.job)}" if self.step is None else f"Step {code(self.step)} of {code(self.job)}"
        what = f"A leg of {code(self.job)}" if self.legs else what
        return (
            f"{what} ran on the pull request, but the build skipped it, so the build proves nothing. "
            "A build is a push to a new branch under `mergebot/`, and `mergebot init --patch FILE` shows how to run "
            f"it there too. If it is no test, say so by adding `!{IS_BUILD}` to its `if:`."
        )


def needed_by(check: str, producers: Sequence[Producer]) -> list[Producer]:
    """The jobs that end before this check starts, as those behind a summary do."""
    before = {job for one in makers_of(check, producers) for scope in one.scopes for job in scope.after}
    return [one for one in producers if any(job.id in before for job in _with_its_caller(one))]


def skipped_jobs(
    jobs: Sequence[Producer], ran: Collection[str], known: Collection[str], left_out: Collection[str] = ()
) -> Iterator[Skip]:
    """`ran` names the checks that were not skipped, and `known` all the jobs and packages that a plan could name.

    `left_out` are the jobs that the build's message says to skip.
    """
    for one in jobs:
        own = _with_its_caller(one)
        legs = sum(overlaps(one.name, name) for name in ran)
        if legs and not any(_may_lose_legs(job, one) for job in own):
            continue
        if any(_is_kept_off(job.condition) for job in own) or not may_be_a_test(one.job, one.workflow_of(one.job)):
            continue
        before = [job for scope in one.scopes for job in scope.workflow.jobs.values() if job.id in scope.after]
        if any(_follows_the_plan(job.condition, one, known) for job in [*own, *before]):
            continue
        route = [scope.job for scope in one.scopes if scope.job]
        if any(set(names) <= set(left_out) for job in [*route, *before] for names in guards_of(job.node["if"].text)):
            continue
        conditional = [job for job in [*own, *before] if _DIFFERS_BY_EVENT.search(job.condition)]
        if legs or not (conditional and all(_follows_the_diff(job.condition, job, one) for job in conditional)):
            yield Skip(one.name, legs=legs)


def skipped_steps(job: RunJob, producers: Sequence[Producer], known: Collection[str]) -> Iterator[Skip]:
    making = makers_of(job.name, producers)
    for name in dict.fromkeys(name for name, conclusion in job.steps if conclusion == "skipped"):
        ends = [end for other, end in job.steps if other == name]
        for nth in (nth for nth, end in enumerate(ends) if end == "skipped"):
            guarded = [(step, one) for one in making for step in _meant(one, name, nth, len(ends)) if step.condition]
            if missed := [step for step, one in guarded if _may_be_missed(step, one, known)]:
                yield Skip(job.name, name, nth, all(_differs_by_leg(step.condition) for step in missed))
            # With no such step here, it is one of another repository's workflow, or GitHub's tidying after an action.
            elif not guarded and not sounds_like_a_chore(name):
                yield Skip(job.name, name, nth)


def may_skip_steps(check: str, producers: Sequence[Producer], known: Collection[str]) -> bool:
    """Whether it is worth a request to see this check's steps."""
    making = makers_of(check, producers)
    unseen = not making or any(one.job.calls for one in making)
    return unseen or any(_may_be_missed(step, one, known) for one in making for step in one.job.steps)


def makers_of(check: str, producers: Sequence[Producer]) -> list[Producer]:
    return [one for one in producers if one.name == check] or [one for one in producers if overlaps(one.name, check)]


def _with_its_caller(one: Producer) -> list[WorkflowJob]:
    return [one.job, *filter(None, [one.scopes[1].job])]


def _meant(one: Producer, name: str, nth: int, count: int) -> list[Step]:
    """The steps that may be the nth of `count` with one name."""
    steps = [step for step in one.job.steps if is_named(step, name)]
    return [steps[nth]] if len(steps) == count else steps


def _differs_by_leg(condition: str) -> bool:
    return bool(re.search(r"\b(?:matrix|runner|strategy)\.", condition)) and holds(condition, BUILD) is not False


def is_named(step: Step, name: str) -> bool:
    """GitHub names a step that has no `name` after its action, or the first line of its script."""
    unnamed = step.node["uses"].text or step.node["run"].text.strip().partition("\n")[0]
    return overlaps(render(step.node["name"].text or f"Run {unnamed}", {}).strip(), name.strip())


def _may_be_missed(step: Step, one: Producer, known: Collection[str]) -> bool:
    """Whether it is a test, and its `if:` gives no good reason why a build would skip it."""
    condition = step.condition
    if not may_skip_by_event(step, one.job) or _is_kept_off(condition):
        return False
    if not may_test(step, one.job, one.workflow_of(one.job)):
        return False
    return not (_follows_the_plan(condition, one, known) or _follows_the_diff(condition, one.job, one))


def may_skip_by_event(step: Step, job: WorkflowJob) -> bool:
    """Not so for a step that only a matrix's leg, a cache's hit or the want of a failure skips."""
    condition = step.condition
    if not _DIFFERS_BY_EVENT.search(condition):
        return False
    sources = set(_OUTPUT_OF.findall(condition))
    caches = {other.node["id"].text for other in job.steps if "cache" in other.action}
    cached = bool(sources) and (sources <= caches or (len(sources) == 1 and bool(_CACHE_HIT.search(condition))))
    return holds(condition, BUILD) is False or not (cached or _AFTER_A_FAILURE.search(condition))


def _is_kept_off(condition: str) -> bool:
    """Off builds on purpose, or off pull requests too."""
    on_purpose = is_kept_off(condition) and not _READS_PLAN.search(condition)
    return on_purpose or holds(condition, ANY_PULL_REQUEST) is False


def _follows_the_plan(condition: str, one: Producer, known: Collection[str]) -> bool:
    """A name that no plan can hold is misspelt, and would keep its test off every build."""
    sources = set(_OUTPUT_OF.findall(condition))
    jobs = (job for scope in one.scopes for job in scope.workflow.jobs.values() if job.id in sources)
    nodes = [*(job.node for job in jobs), *(step.node for step in one.job.steps if step.node["id"].text in sources)]
    if not _READS_PLAN.search("\n".join([condition, *(text.text for node in nodes for text in node.scalars())])):
        return False
    sought = _SOUGHT.findall(condition)
    return not sought or any(name == text or f'"{name}"' in text for text in sought for name in known)


def _may_lose_legs(job: WorkflowJob, one: Producer) -> bool:
    """Whether its matrix is computed from the event, in a way that may come out smaller on a build."""
    matrix = " ".join(text.text for text in job.node["strategy"]["matrix"].scalars())
    sources = set(_OUTPUT_OF.findall(matrix))
    makers = (other for other in one.workflow_of(job).jobs.values() if other.id in sources)
    text = "\n".join(text.text for other in makers for text in other.node.scalars())
    return bool(_ASKS_THE_EVENT.search(text)) and not _READS_PLAN.search(text) and not _is_of_the_diff(matrix, job, one)


def _follows_the_diff(condition: str, job: WorkflowJob, one: Producer) -> bool:
    """A build's diff is not its pull request's: it holds the changes ahead, and lacks what the base has gained."""
    return holds(condition, BUILD) is not False and _is_of_the_diff(condition, job, one)


def _is_of_the_diff(text: str, job: WorkflowJob, one: Producer) -> bool:
    """Whether an expression rests on steps that compare the build with its parent, and on nothing else."""
    workflow = next(scope.workflow for scope in one.scopes if scope.workflow.jobs.get(job.id) is job)

    def is_so(kind: str, name: str, outputs: str, output: str) -> bool:
        if kind == "steps" and outputs:
            steps = (step for step in job.steps if step.node["id"].text == name and holds(step.condition, BUILD))
            return any(reads_a_builds_diff(step, job, workflow) for step in steps)
        if kind == "needs" and name in job.needs:
            need = workflow.jobs[name]
            runs = holds(need.condition, BUILD) is True
            return runs and _is_of_the_diff(need.node["outputs"][output].text, need, one)
        caller = next((scope.job for scope in one.scopes if scope.job and scope.job.calls == workflow.path), job)
        return kind == "inputs" and caller is not job and _is_of_the_diff(caller.node["with"][name].text, caller, one)

    names = _NAME.findall(re.sub(r"needs\.[\w-]+\.result", "", text))
    return bool(names) and all(is_so(*name) for name in names)
