"""The checks that workflows would give a build, and what stands in the way of each."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from itertools import islice

from mergebot.actions import expressions
from mergebot.actions.expressions import Context, holds
from mergebot.actions.matrices import legs
from mergebot.actions.naming import DEEPEST_CALL, inputs_of
from mergebot.actions.workflows import Workflow, WorkflowJob

_MOST_CHECKS = 2000  # of one workflow: matrices that call matrices multiply
_DESPITE_SKIPS = re.compile(r"\b(always|cancelled|failure)\s*\(", re.IGNORECASE)
_RESULTS = {True: "success", False: "skipped"}


@dataclass(frozen=True)
class Guard:
    """An `if:` that is false, or that cannot be told."""

    workflow: Workflow
    job: WorkflowJob
    certain: bool

    @property
    def line(self) -> int:
        return self.job.node.keys["if"].line


@dataclass(frozen=True)
class Scope:
    """A workflow or one leg of a job: what may have a concurrency group."""

    owner: tuple[str, ...]  # the workflow that was started, then `job leg` for each job, and "" for a called workflow
    workflow: Workflow
    job: WorkflowJob | None
    context: Context
    after: frozenset[str] = frozenset()  # the jobs that end before it starts


@dataclass(frozen=True)
class Producer:
    name: str  # of the check; `*` is any text
    job: WorkflowJob
    guard: Guard | None = None
    vanishes: bool = False  # a matrix or a call that is skipped is never expanded, so no check has this name
    scopes: tuple[Scope, ...] = ()  # its own, and those of all that it needs
    tolerates: tuple[Guard, ...] = ()  # it runs although these skip jobs that it needs

    @property
    def skipped(self) -> bool:
        return self.guard is not None and self.guard.certain

    def workflow_of(self, job: WorkflowJob) -> Workflow:
        """Where its own job, or one that calls it, is written."""
        return next(scope.workflow for scope in self.scopes if scope.job is job)


def build_context(base: str, default_branch: str, key: str) -> Context:
    branch = f"mergebot/{base}/{key}"
    return {
        **expressions.build(key),
        **dict.fromkeys(("github.ref", "github.event.ref"), f"refs/heads/{branch}"),
        "github.ref_name": branch,
        "github.event.repository.default_branch": default_branch,
    }


def pull_request_context(base: str, default_branch: str) -> Context:
    return {
        **expressions.PULL_REQUEST,
        **dict.fromkeys(("github.base_ref", "github.event.pull_request.base.ref"), base),
        "github.event.repository.default_branch": default_branch,
    }


def producers(workflow: Workflow, workflows: Mapping[str, Workflow], context: Context) -> list[Producer]:
    """Every check of a run, skipped ones included. Equal workflows give them in the same order for any event."""
    context = {**context, "github.workflow": workflow.node["name"].text or workflow.path}
    whole = Scope((workflow.path,), workflow, None, {**context, "inputs.": None})
    return list(islice(_within(whole, workflows, context, (workflow.path,)), _MOST_CHECKS))


def upstream(workflow: Workflow) -> dict[str, list[str]]:
    """Each job, after all that it needs however indirectly, with those jobs. Raises `ValueError` as GitHub would."""
    found: dict[str, list[str]] = {}
    try:
        order = list(TopologicalSorter({job.id: job.needs for job in workflow.jobs.values()}).static_order())
    except CycleError as error:
        raise ValueError(error.args[1][0]) from None
    for name in order:
        if name not in workflow.jobs:
            raise ValueError(next(job.id for job in workflow.jobs.values() if name in job.needs))
        found[name] = list(dict.fromkeys(one for need in workflow.jobs[name].needs for one in (*found[need], need)))
    return found


def _within(
    whole: Scope, workflows: Mapping[str, Workflow], event: Context, callers: tuple[str, ...]
) -> Iterator[Producer]:
    workflow = whole.workflow
    guards: dict[str, Guard | None] = {}
    grouped: dict[str, list[Scope]] = {}
    for name, before in upstream(workflow).items():
        job = workflow.jobs[name]
        guard = guards[name] = _guard(whole, job, {one: guards[one] for one in before})
        needed = [scope for one in before for scope in grouped[one]]
        tolerates = tuple(one for one in map(guards.get, before) if one and one.certain)
        grouped[name] = []
        for number, leg in enumerate(legs(job, whole.context)):
            scope = Scope((*whole.owner, f"{name} {number}"), workflow, job, leg.context, whole.after | set(before))
            own = Producer(leg.name, job, guard, bool(job.node["strategy"]["matrix"]), (whole, scope), tolerates)
            for one in _called(own, workflows, event, callers) if job.calls else [own]:
                grouped[name] += [] if one.skipped else [each for each in one.scopes[1:] if _has_group(each)]
                yield replace(one, scopes=(*one.scopes, *needed))


def _called(
    caller: Producer, workflows: Mapping[str, Workflow], event: Context, callers: tuple[str, ...]
) -> Iterator[Producer]:
    scope, called = caller.scopes[-1], workflows.get(caller.job.calls)
    if called is None or called.path in callers or len(callers) > DEEPEST_CALL:
        yield replace(caller, name=f"{caller.name} / *", vanishes=True)
        return
    context = {**event, **inputs_of(caller.job, called, scope.context)}
    whole = Scope((*scope.owner, ""), called, None, context, scope.after)
    for one in _within(whole, workflows, event, (*callers, called.path)):
        yield replace(
            one,
            name=f"{caller.name} / {one.name}",
            guard=_surest([caller.guard, one.guard]),
            vanishes=one.vanishes or caller.skipped,
            scopes=(*caller.scopes, *one.scopes),
        )


def _guard(whole: Scope, job: WorkflowJob, before: Mapping[str, Guard | None]) -> Guard | None:
    """A job after a skipped one is skipped too, however far down the chain, unless its `if:` says otherwise."""
    results = {need: _RESULTS[not guard] for need in job.needs if (guard := before[need]) is None or guard.certain}
    context = {**whole.context, **{f"needs.{need.lower()}.result": result for need, result in results.items()}}
    if len(results) == len(job.needs):
        context["needs.*.result"] = list(results.values())
    runs = holds(job.condition, context)
    own = None if runs else Guard(whole.workflow, job, certain=runs is False)
    if not _DESPITE_SKIPS.search(job.condition):
        return _surest([own, *before.values()])
    if runs is False and "needs." in job.condition:  # it may be false only for what was skipped before it
        return _surest([*before.values(), own])
    return own


def _surest(guards: list[Guard | None]) -> Guard | None:
    return max(filter(None, guards), key=lambda guard: guard.certain, default=None)


def _has_group(scope: Scope) -> bool:
    return "concurrency" in (scope.job or scope.workflow).node
