"""Tests that a pull request ran and its build skipped. A check that passed without them proves nothing.

Whatever was skipped counts as a test, unless the workflow shows that it is none, or that the skip was meant.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from mergebot.actions.chores import is_chore, is_chore_job, sounds_like_a_chore
from mergebot.actions.expressions import BUILD, IS_BUILD, PULL_REQUEST, holds, render
from mergebot.actions.naming import overlaps
from mergebot.actions.workflows import Step, WorkflowJob
from mergebot.diagnosis.producers import Producer
from mergebot.planning.facts import RunJob
from mergebot.planning.text import code

_READS_PLAN = re.compile(r"actions/plan\b|mergebot plan\b|Mergebot-(?:Job|Package)")
_SOUGHT = re.compile(r"contains\([^']*?,\s*'([^'{}]+)'\s*\)", re.IGNORECASE)
_OUTPUT_OF = re.compile(r"\b(?:steps|needs)\.([\w-]+)\.outputs\b", re.IGNORECASE)
_DIFFERS_BY_EVENT = re.compile(r"\b(?:github|steps|needs|env|inputs|secrets|vars|job|hashFiles)\b", re.IGNORECASE)
_CACHE_HIT = re.compile(r"cache[-_]?(?:hit|matched|restored)", re.IGNORECASE)
_AFTER_A_FAILURE = re.compile(r"\.(?:outcome|conclusion)\s*(?:==\s*'failure'|!=\s*'success')", re.IGNORECASE)


@dataclass(frozen=True)
class Skip:
    """A job, or one step of it, that a build skipped for no reason that its workflow gives."""

    job: str  # a check's name, in which `*` is any text
    step: str | None = None

    def ran_in(self, jobs: Sequence[RunJob]) -> bool:
        same = [job for job in jobs if overlaps(self.job, job.name)]
        ends = [job.conclusion for job in same]
        if self.step is not None:
            ends = [end for job in same for name, end in job.steps if name == self.step]
        return "success" in ends or "failure" in ends

    @property
    def reason(self) -> str:
        what = f"Job {code(self.job)}" if self.step is None else f"Step {code(self.step)} of {code(self.job)}"
        return (
            f"{what} ran on the pull request, but the build skipped it, so the build proves nothing. "
            "A build is a push to a new branch under `mergebot/`, and `mergebot init --patch FILE` shows how to run "
            f"it there too. If it is no test, say so by adding `!{IS_BUILD}` to its `if:`."
        )


def needed_by(check: str, producers: Sequence[Producer]) -> list[Producer]:
    """The jobs that end before this check starts, as those behind a summary do."""
    before = {job for one in _making(check, producers) for scope in one.scopes for job in scope.after}
    return [one for one in producers if any(job.id in before for job in _with_its_caller(one))]


def skipped_jobs(jobs: Sequence[Producer], ran: Collection[str], known: Collection[str]) -> Iterator[Skip]:
    """`ran` names the checks that were not skipped, and `known` all the jobs and packages that a plan could name."""
    for one in jobs:
        own = [job.condition for job in _with_its_caller(one)]
        if any(overlaps(one.name, name) for name in ran) or is_chore_job(one.job) or any(map(_is_kept_off, own)):
            continue
        before = (job for scope in one.scopes for job in scope.workflow.jobs.values() if job.id in scope.after)
        if not any(_follows_the_plan(text, one, known) for text in [*own, *(job.condition for job in before)]):
            yield Skip(one.name)


def skipped_steps(job: RunJob, producers: Sequence[Producer], known: Collection[str]) -> Iterator[Skip]:
    for name in dict.fromkeys(name for name, conclusion in job.steps if conclusion == "skipped"):
        steps = [(step, one) for one in _making(job.name, producers) for step in one.job.steps if _is_named(step, name)]
        guarded = [(step, one) for step, one in steps if step.condition]
        # With no such step here, it is one of another repository's workflow, or GitHub's tidying after an action.
        if any(_may_be_missed(*each, known) for each in guarded) if guarded else not sounds_like_a_chore(name):
            yield Skip(job.name, name)


def may_skip_steps(check: str, producers: Sequence[Producer], known: Collection[str]) -> bool:
    """Whether it is worth a request to see this check's steps."""
    making = _making(check, producers)
    unseen = not making or any(one.job.calls for one in making)
    return unseen or any(_may_be_missed(step, one, known) for one in making for step in one.job.steps)


def _making(check: str, producers: Sequence[Producer]) -> list[Producer]:
    return [one for one in producers if one.name == check] or [one for one in producers if overlaps(one.name, check)]


def _with_its_caller(one: Producer) -> list[WorkflowJob]:
    return [one.job, *filter(None, [one.scopes[1].job])]


def _is_named(step: Step, name: str) -> bool:
    """GitHub names a step that has no `name` after its action, or the first line of its script."""
    unnamed = step.node["uses"].text or step.node["run"].text.strip().partition("\n")[0]
    return overlaps(render(step.node["name"].text or f"Run {unnamed}", {}).strip(), name.strip())


def _may_be_missed(step: Step, one: Producer, known: Collection[str]) -> bool:
    """Whether it is a test, and its `if:` gives no good reason why a build would skip it."""
    condition = step.condition
    if not _DIFFERS_BY_EVENT.search(condition) or _is_kept_off(condition) or is_chore(step):
        return False
    if _follows_the_plan(condition, one, known):
        return False
    sources = set(_OUTPUT_OF.findall(condition))
    caches = {other.node["id"].text for other in one.job.steps if "cache" in other.action}
    cached = bool(sources) and (sources <= caches or (len(sources) == 1 and bool(_CACHE_HIT.search(condition))))
    return holds(condition, BUILD) is False or not (cached or _AFTER_A_FAILURE.search(condition))


def _is_kept_off(condition: str) -> bool:
    """Off builds on purpose, or off pull requests too."""
    on_purpose = "mergebot/" in condition and holds(condition, BUILD) is False and not _READS_PLAN.search(condition)
    return on_purpose or (holds(condition, PULL_REQUEST) is False and "pull_request." not in condition)


def _follows_the_plan(condition: str, one: Producer, known: Collection[str]) -> bool:
    """A name that no plan can hold is misspelt, and would keep its test off every build."""
    sources = set(_OUTPUT_OF.findall(condition))
    jobs = (job for scope in one.scopes for job in scope.workflow.jobs.values() if job.id in sources)
    nodes = [*(job.node for job in jobs), *(step.node for step in one.job.steps if step.node["id"].text in sources)]
    if not _READS_PLAN.search("\n".join([condition, *(text.text for node in nodes for text in node.scalars())])):
        return False
    sought = _SOUGHT.findall(condition)
    return not sought or any(name == text or f'"{name}"' in text for text in sought for name in known)
