"""Reads workflow files, and gives matrices, jobs and steps the names that GitHub gives them."""

import itertools
import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any

import yaml

from mergebot.testing.sandbox.act.expressions import Contexts, InvalidWorkflow, render, text
from mergebot.testing.sandbox.bare import Objects
from mergebot.testing.sandbox.model import Json

FOLDER = ".github/workflows"
_MAX_LEGS = 256  # [docs]
_MAX_NAME = 100  # [unconfirmed]


class _Loader(yaml.SafeLoader):
    """YAML 1.2, in which `on`, `yes`, `12:30` and dates are strings."""

    yaml_implicit_resolvers = {}  # noqa: RUF012


for _tag, _pattern in {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "[-+]?(0|[1-9][0-9]*)|0x[0-9a-fA-F]+",
    "float": r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


def parse(content: bytes) -> Json:
    try:
        return mapping(yaml.load(content, _Loader), "The file")
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InvalidWorkflow(f"The file is not YAML: {error}") from error


def read(objects: Objects, sha: str, path: str) -> Json:
    """A workflow whose `on` is a mapping, and whose jobs each come after those that they need."""
    blob = objects.read(f"{sha}:{path}")
    if blob is None:
        raise InvalidWorkflow(f"There is no {path}.")
    workflow = parse(blob.data)
    on, jobs = workflow.get("on"), mapping(workflow.get("jobs"), "`jobs`")
    if not on or not jobs:
        raise InvalidWorkflow("A workflow needs `on` and `jobs`.")
    for name, job in jobs.items():
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_][\w-]*", name):
            raise InvalidWorkflow(f"{name!r} cannot be a job's id.")
        steps = [mapping(step, f"A step of {name}") for step in listed(mapping(job, f"The job {name}").get("steps"))]
        if not job or not ("uses" in job or (steps and "runs-on" in job)):
            raise InvalidWorkflow(f"The job {name} needs `runs-on` and `steps`, or `uses`.")
        if not all(("run" in step) != ("uses" in step) for step in steps):
            raise InvalidWorkflow(f"Each step of {name} needs either `run` or `uses`.")
        if unknown := [need for need in needs(job) if need not in jobs]:
            raise InvalidWorkflow(f"The job {name} needs {unknown[0]}, which is no job.")
    try:
        order = list(TopologicalSorter({name: needs(job) for name, job in jobs.items()}).static_order())
    except CycleError as error:
        raise InvalidWorkflow(f"These jobs need each other: {', '.join(error.args[1])}.") from error
    events = on if isinstance(on, dict) else dict.fromkeys(map(text, listed(on)))
    return workflow | {"on": events, "jobs": {name: jobs[name] for name in order}}


def needs(job: Json) -> list[str]:
    return [text(name) for name in listed(job.get("needs"))]


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def mapping(value: Any, what: str) -> Json:
    if not isinstance(value, dict | None):
        raise InvalidWorkflow(f"{what} must be a mapping.")
    return value or {}


def legs(matrix: Any) -> list[tuple[Json, Json]]:
    """Each leg's own values, which name it, and those that `include` adds to it [docs]."""
    axes = dict(mapping(matrix, "A matrix"))
    include, exclude = (
        [mapping(each, f"An entry of `{key}`") for each in listed(axes.pop(key, None))]
        for key in ("include", "exclude")
    )
    if empty := [name for name, values in axes.items() if not values or not isinstance(values, list)]:
        raise InvalidWorkflow(f"The matrix's {empty[0]} has no list of values.")
    product = (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()) if axes)
    kept = (leg for leg in product if not any(_within(each, leg) for each in exclude))
    crossed: list[tuple[Json, Json]] = [(leg, {}) for leg in itertools.islice(kept, _MAX_LEGS + 1)]
    found = list(crossed)
    for entry in include:
        shared = {key: value for key, value in entry.items() if key in axes}
        extended = [added for leg, added in crossed if _within(shared, leg)]
        for added in extended:
            added |= {key: value for key, value in entry.items() if key not in axes}
        if not extended:
            found.append((entry, {}))
    if not 0 < len(found) <= _MAX_LEGS:
        raise InvalidWorkflow(f"A matrix must have from 1 to {_MAX_LEGS} legs.")
    return found


def job_name(name: str, leg: Json, contexts: Contexts) -> str:
    """A name with an expression in it is used as it is, so legs can share it. Any other gets the leg's values."""
    if "${{" in name:
        return text(render(name, contexts)).strip()
    values = ", ".join(filter(None, _scalars(leg)))
    full = f"{name} ({values})" if values else name
    return full if len(full) <= _MAX_NAME else f"{full[: _MAX_NAME - 3]}..."


def step_name(step: Json, contexts: Contexts) -> str:
    name = text(step.get("name")) or "Run " + text(step.get("uses", step.get("run"))).strip().partition("\n")[0]
    return label(name, contexts)


def label(name: str, contexts: Contexts) -> str:
    """A name whose expressions cannot be evaluated yet is shown as it was written."""
    try:
        return text(render(name, contexts))
    except InvalidWorkflow:
        return name


def _within(part: Any, whole: Any) -> bool:
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(key in whole and _within(value, whole[key]) for key, value in part.items())
    return bool(part == whole) or (not isinstance(part, dict | list) and text(part) == text(whole))


def _scalars(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _scalars(item)
    else:
        yield text(value)
