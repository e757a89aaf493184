"""The jobs that GitHub runs for a build, and how much of each a plan needs.

It reads the guards of the patched workflows, not the config, so a job counts as skipped only if a build would skip it.

Each leg of a matrix counts once. Summary jobs, and those that only evaluate a path filter, do not count. A narrowed
command counts by the share of its packages that are planned. If its job also judges the whole tree, half of it counts
whole, as do its legs on Windows. So with `lint` beside `test`, a change to one package in a hundred needs 50.5%.
"""

import re
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from itertools import product

from mergebot.actions.expressions import BUILD
from mergebot.actions.guards import CALLING_JOB, caller_of, guards_of, names_in
from mergebot.actions.matrices import legs
from mergebot.actions.roles import Role
from mergebot.actions.source import parse
from mergebot.actions.workflows import Workflow, WorkflowJob
from mergebot.onboarding import selections, triggers
from mergebot.onboarding.affected import affected_tool
from mergebot.onboarding.checks import Check
from mergebot.onboarding.patch import Obstacle, Patched

Members = Mapping[str, Set[str]]
"""The config's jobs on one tree, by the name of their entry. An entry with `each` has several."""


@dataclass(frozen=True)
class CiJob:
    """A workflow's job, or those legs of its matrix that a plan treats alike."""

    workflow: str
    job: str
    weight: float  # how many legs
    guards: Sequence[Sequence[str]]  # it runs if the plan has one of the config's jobs from each of these
    each: str = ""  # the entry whose planned packages are all that it tests
    obstacle: Obstacle = Obstacle.UNKNOWN  # why it has no such entry
    one_package: bool = False  # it is one package's leg, which the builds of other packages leave out

    def need(self, plan: Set[str], members: Members) -> float:
        """From 0 to 1."""
        named = ([members.get(name, {name}) for name in names] for names in self.guards)
        if not plan or any(all(map(plan.isdisjoint, some)) for some in named):
            return 0
        return len(plan & packages) / len(packages) if (packages := members.get(self.each)) else 1


def ci_jobs(checks: Mapping[str, Sequence[Check]], unwired: Mapping[str, Workflow], patched: Patched) -> list[CiJob]:
    """`checks` are those of the workflows before the guards were added, as `unwired` has them."""
    return [
        job
        for path in patched.testing
        for check in checks[path]
        if check.on_builds is not False and check.role is not Role.SUMMARY
        if not selections.only_filters(check.job, check.workflow)
        for job in _parts(check, unwired, patched)
        if job.weight
    ]


def _parts(check: Check, unwired: Mapping[str, Workflow], patched: Patched) -> Iterator[CiJob]:
    place, guards = check.route[-1], list(_guards(check, patched))
    systems = ["\n".join(some) for some in product(*_legs(check, unwired))]
    job = CiJob(check.workflow.file, check.job.id, len(systems), guards, one_package=any(_leg_guards(check, patched)))
    if narrowed := patched.per_package.get(place):
        on_windows = sum("windows" in text.lower() for text in systems)
        rest = job.weight - on_windows
        yield replace(job, weight=on_windows, obstacle=Obstacle.SHELL)
        yield replace(job, weight=rest / 2 * narrowed.whole, obstacle=Obstacle.MIXED)
        yield replace(job, weight=rest / 2 if narrowed.whole else rest, each=narrowed.name)
    elif affected_tool(check.job):
        yield replace(job, each=next((name for names in guards for name in names if "{package}" in name), ""))
    else:
        yield replace(job, obstacle=patched.unnarrowed.get(place, Obstacle.UNKNOWN))


def _legs(check: Check, workflows: Mapping[str, Workflow]) -> Iterator[list[str]]:
    """For each job on the check's route, the values of the legs that lead to it."""
    for path, name in check.route:
        fixed = {f"matrix.{leg.axis.lower()}": leg.value for leg in check.legs if leg.place == (path, name)}
        contexts = [leg.context for leg in legs(workflows[path].jobs[name], BUILD)]
        own = [one for one in contexts if fixed.items() <= one.items()] or [{}]
        yield [" ".join(str(value) for key, value in one.items() if key.startswith("matrix.")) for one in own]


def _guards(check: Check, patched: Patched) -> Iterator[Sequence[str]]:
    workflows = patched.workflows
    if triggers.path_filter(workflows[root := check.route[0][0]], "push"):
        yield from guards_of(parse(patched.text_of(caller_of(root)))["jobs"][CALLING_JOB]["if"].text)
    for path, name in check.route:
        yield from guards_of(workflows[path].jobs[name].node["if"].text)
    yield from _leg_guards(check, patched)


def _leg_guards(check: Check, patched: Patched) -> Iterator[Sequence[str]]:
    for leg in check.legs:
        yield from _exclusions(patched.workflows[leg.place[0]].jobs[leg.place[1]], leg.axis, leg.value)


def _exclusions(job: WorkflowJob, axis: str, value: str) -> Iterator[Sequence[str]]:
    for row in job.node["strategy"]["matrix"]["exclude"].items:
        if re.search(rf"(?<!false) && '{re.escape(value)}' \|\|", row[axis].text):
            yield names_in(row[axis].text)
