"""The checks that a workflow gives a build, under the names that GitHub gives them."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from glob import escape

from mergebot.onboarding.attribution import Packages
from mergebot.onboarding.expressions import BUILD, EMBEDDED, PULL_REQUEST, Context, Vague, evaluate, holds, render
from mergebot.onboarding.roles import Role, role_of
from mergebot.onboarding.source import Node
from mergebot.onboarding.workflows import Workflow, WorkflowJob

_DEEPEST_CALL = 10  # GitHub's own limit
_LONGEST_NAME = 100  # GitHub cuts a matrix's names short here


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
        for leg in _legs(job, packages):
            context = {**BUILD, **inputs, **leg}
            name = _name(job, context) if on_builds[job.id] is not False else _name_if_skipped(job, inputs)
            check = Check(name, job, workflow, role_of(job, workflow), on_builds[job.id], on_pull_requests[job.id])
            called = workflows.get(job.calls)
            if called and check.on_builds and depth < _DEEPEST_CALL:
                inner = _checks(called, workflows, packages, _inputs(job, called, context), depth + 1)
                yield from (_beneath(check, one) for one in inner)
            elif job.calls:
                doubt = _doubt(check) or f"the jobs of `{job.calls}` cannot be seen from here"
                yield replace(check, name=f"{name} / *" if check.on_builds else name, doubt=doubt)
            else:
                yield replace(check, package=packages.tested_by(name, job, workflow, context), doubt=_doubt(check))


def _beneath(caller: Check, check: Check) -> Check:
    name = f"{caller.name} / {check.name}"
    return replace(check, name=name, on_pull_requests=caller.on_pull_requests and check.on_pull_requests)


def _doubt(check: Check) -> str:
    if check.on_builds is None:
        return f"whether `{check.job.id}` runs is decided during the run"
    if check.job.node["continue-on-error"].text not in ("", "false"):
        return f"`{check.job.id}` is allowed to fail"
    return ""


def _running(workflow: Workflow, context: Context) -> dict[str, bool | None]:
    """Whether each job runs when nothing fails. One that needs a skipped job is skipped, unless it says otherwise."""
    runs = {job.id: holds(job.condition, context) for job in workflow.jobs.values()}
    dependent = [
        job for job in workflow.jobs.values() if job.needs and not re.search(r"(always|cancelled)\(", job.condition)
    ]
    for _ in dependent:
        for job in dependent:
            chain = [runs[job.id], *(runs.get(need, False) for need in job.needs)]
            runs[job.id] = False if False in chain else None if None in chain else True
    return runs


def _inputs(caller: WorkflowJob, called: Workflow, context: Context) -> Context:
    inputs = {}
    for name, declared in called.node["on"]["workflow_call"]["inputs"].fields.items():
        text = caller.node["with"].fields.get(name, declared["default"]).text
        value: object = text
        if whole := EMBEDDED.fullmatch(text):
            value = evaluate(whole[1], context)
        elif "${{" in text:
            value = Vague.UNKNOWN
        elif declared["type"].text == "boolean":
            value = text.lower() == "true"
        inputs[f"inputs.{name.lower()}"] = value
    return inputs


def _legs(job: WorkflowJob, packages: Packages) -> list[Context]:
    """A matrix over packages is split by package, where that shows in the checks' names."""
    matrix = job.node["strategy"]["matrix"]
    if matrix["include"] or matrix["exclude"]:
        return [{}]
    for axis, values in _axes(matrix).items():
        legs: list[Context] = [{f"matrix.{axis.lower()}": value} for value in values.texts]
        if legs and all(map(packages.is_one, values.texts)) and _name(job, legs[0]) != _name(job, {}):
            return legs
    return [{}]


def _axes(matrix: Node) -> dict[str, Node]:
    return {axis: values for axis, values in matrix.fields.items() if axis not in ("include", "exclude")}


def _name(job: WorkflowJob, context: Context) -> str:
    matrix = job.node["strategy"]["matrix"]
    name = render(job.name, context)
    if matrix and "${{" not in job.name:
        values = ", ".join(str(context.get(f"matrix.{axis.lower()}", "*")) for axis in _axes(matrix)) or "*"
        name = f"{name} ({values}{')' if _longest_name(job) < _LONGEST_NAME else '*'}"
    elif matrix and "matrix." not in job.name:
        name += "*"
    return re.sub(r"\*(?:(?:, )?\*)+", "*", name)


def _name_if_skipped(job: WorkflowJob, inputs: Context) -> str:
    """A skipped matrix is never expanded. The wildcard also stands for its checks on pull requests."""
    name = render(job.name, inputs)
    return f"{name}*" if job.node["strategy"]["matrix"] and not name.endswith("*") else name


def _longest_name(job: WorkflowJob) -> int:
    def width(node: Node) -> int:
        return sum(len(value.text) + 2 for value in node.scalars())

    matrix = job.node["strategy"]["matrix"]
    lists = [*_axes(matrix).values(), matrix["include"]]
    if matrix.text or any(values.text for values in lists):
        return _LONGEST_NAME  # it is computed during the run
    return len(job.name) + 1 + sum(max(map(width, values.items), default=0) for values in lists)


def overlaps(pattern: str, other: str) -> bool:
    """Whether `pattern` would take in a check that `other` stands for."""
    return _fits(other, pattern) or _fits(pattern, other)


def _fits(name: str, pattern: str) -> bool:
    if "*" not in pattern:
        return name == pattern
    return fnmatchcase(name, "*".join(map(escape, pattern.split("*"))))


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
