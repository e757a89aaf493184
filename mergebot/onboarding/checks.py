"""The checks that a workflow gives a build, under the names that GitHub gives them.

The names follow GitHub's convention, and are not read from real runs. A wrong one holds changes up, and lands nothing.
"""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from mergebot.actions.expressions import BUILD, PULL_REQUEST, Context, holds
from mergebot.actions.naming import DEEPEST_CALL, axes_of, check_name, inputs_of, name_if_skipped, overlaps
from mergebot.actions.roles import Role, role_of
from mergebot.actions.workflows import Workflow, WorkflowJob
from mergebot.onboarding.attribution import Packages
from mergebot.onboarding.patch import Place


class Leg(NamedTuple):
    """One value on the axis of a matrix that lists packages."""

    place: Place
    axis: str
    value: str


@dataclass(frozen=True)
class Check:
    """One check, or all those of a matrix."""

    name: str  # `*` is any text
    job: WorkflowJob
    workflow: Workflow  # where the job is written
    role: Role
    on_builds: bool | None  # None if that depends on what happens in the run
    on_pull_requests: bool | None
    package: str | None = None
    doubt: str = ""  # why, in a good run, it may not be a success
    callers: tuple[Place, ...] = ()  # the jobs through which it is called
    legs: tuple[Leg, ...] = ()  # of those jobs, and of its own

    @property
    def route(self) -> tuple[Place, ...]:
        return (*self.callers, (self.workflow.path, self.job.id))

    @property
    def label(self) -> str:
        """Its name without the parts that vary."""
        fixed = re.sub(r"\(\W*\)?$|, \*|\*, |\*", "", self.name)
        return " ".join(re.sub(r"\(\W*\)", "", fixed).split()).strip(" /-,:") or self.job.id


def checks_of(workflow: Workflow, workflows: Mapping[str, Workflow], packages: Packages) -> list[Check]:
    return list(_checks(workflow, workflows, packages, inputs={}, depth=0))


def _checks(
    workflow: Workflow, workflows: Mapping[str, Workflow], packages: Packages, inputs: Context, depth: int
) -> Iterator[Check]:
    on_builds, on_pull_requests = (_running(workflow, {**event, **inputs}) for event in (BUILD, PULL_REQUEST))
    for job in workflow.jobs.values():
        splits: list[tuple[Leg, ...]] = [(leg,) for leg in _legs(job, workflow, packages)]
        for legs in splits or [()]:
            context = {**BUILD, **inputs, **{f"matrix.{leg.axis.lower()}": leg.value for leg in legs}}
            name = check_name(job, context) if on_builds[job.id] is not False else name_if_skipped(job, inputs)
            check = Check(name, job, workflow, role_of(job, workflow), on_builds[job.id], on_pull_requests[job.id])
            check = replace(check, legs=legs)
            called = workflows.get(job.calls)
            if called and check.on_builds is not False and depth < DEEPEST_CALL:
                inner = _checks(called, workflows, packages, inputs_of(job, called, context), depth + 1)
                yield from (_beneath(check, one) for one in inner)
            elif job.calls:
                doubt = _doubt(check) or f"the jobs of `{job.calls}` cannot be seen from here"
                yield replace(check, name=f"{name} / *" if check.on_builds else name, doubt=doubt)
            else:
                package = packages.tested_by(" ".join([name, *(leg.value for leg in legs)]), job, workflow, context)
                yield replace(check, package=package, doubt=_doubt(check))


def _beneath(caller: Check, check: Check) -> Check:
    name = f"{caller.name} / {check.name}"
    is_handed_outputs = any("needs." in one.text for one in caller.job.node["with"].scalars())
    return replace(
        check,
        name=name,
        on_builds=_all([caller.on_builds, check.on_builds]),
        on_pull_requests=_all([caller.on_pull_requests, check.on_pull_requests]),
        package=None if is_handed_outputs else check.package,
        doubt=_doubt(caller) or check.doubt,
        callers=(*caller.route, *check.callers),
        legs=(*caller.legs, *check.legs),
    )


def _all(truths: Collection[bool | None]) -> bool | None:
    return False if False in truths else None if None in truths else True


def _doubt(check: Check) -> str:
    if check.on_builds is None:
        return f"whether `{check.job.id}` runs is decided during the run"
    if check.job.node["continue-on-error"].text not in ("", "false"):
        return f"`{check.job.id}` is allowed to fail"
    return ""


def _running(workflow: Workflow, context: Context) -> dict[str, bool | None]:
    """Whether each job runs when nothing fails. One that needs a skipped job is skipped, unless it says otherwise."""
    runs = {job.id: holds(job.condition, context) for job in workflow.jobs.values()}
    for job in [job for job in workflow.jobs.values() if job.needs] * len(runs):
        needed = [runs.get(need, False) for need in job.needs]
        if not re.search(r"(always|cancelled)\(", job.condition):
            runs[job.id] = _all([runs[job.id], *needed])
        elif "success()" in job.condition and None in needed:
            runs[job.id] = _all([runs[job.id], None])
    return runs


def _legs(job: WorkflowJob, workflow: Workflow, packages: Packages) -> list[Leg]:
    """A matrix is split along the axis that lists packages. With `include`, a leg could not be excluded."""
    matrix = job.node["strategy"]["matrix"]
    if matrix["include"] or matrix["exclude"].text or matrix.shared:
        return []
    for axis, values in axes_of(matrix).items():
        is_plain = values.items and all(one.text and "${{" not in one.text for one in values.items)
        if is_plain and 2 * sum(map(packages.is_one, values.texts)) > len(values.items):
            return [Leg((workflow.path, job.id), axis, value) for value in dict.fromkeys(values.texts)]
    return []


def shortened(names: Sequence[str], foreign: Collection[str]) -> list[str]:
    """Few patterns that stand for all of `names` and none of `foreign`, and so survive a new row in a matrix."""
    if len(names) < 3:
        return list(names)
    prefix = os.path.commonprefix(names).partition("*")[0]  # noqa: RUF071
    for start in (re.sub(r"[\w.]*$", "", prefix), prefix):
        if start and not any(overlaps(f"{start}*", name) for name in foreign):
            return [f"{start}*"]
    by_next_word: dict[str, list[str]] = {}
    for name in names:
        word = re.match(r"\W*\w*", name[len(prefix) :])
        by_next_word.setdefault(word[0] if word else "", []).append(name)
    if len(by_next_word) == 1:
        return list(names)
    return [pattern for group in by_next_word.values() for pattern in shortened(group, foreign)]
