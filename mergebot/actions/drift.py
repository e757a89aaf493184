"""Keeps a config safe once the workflows that `init` wrote it for have changed.

Its jobs hold copies of path filters, and claims about what the steps read. `written_for` has a fingerprint of all that
those rest on. A workflow that no longer has its fingerprint runs whole, under the path filter that it has now.
"""

import hashlib
import json
import posixpath
import re
from collections.abc import Collection, Iterator

from mergebot.actions.filters import lists_changes
from mergebot.actions.guards import NARROWING, caller_of
from mergebot.actions.makefiles import script_of
from mergebot.actions.paths import ALL, Paths, filter_of, outside
from mergebot.actions.workflows import FOLDER, Scripts, Step, Unreadable, Workflow, WorkflowJob, read_workflow
from mergebot.config import Config, JobConfig
from mergebot.footprint.graphs import reachable

_MAKE = re.compile(r"\bmake((?: [^\s;&|()]+)+)")


def outdated(config: Config, scripts: Scripts) -> list[str]:
    """The file names of the workflows that are no longer what the config was written for."""

    def holds(file: str, written: str) -> bool:
        workflow = _read(f"{FOLDER}/{file}", scripts)
        by_package = any(job.package or job.each for job in config.jobs.values() if _is_of(job, file))
        return workflow is not None and fingerprint(workflow, scripts, by_package=by_package) == written

    return [file for file, written in config.written_for.items() if not holds(file, written)]


def widened(config: Config, files: Collection[str], scripts: Scripts) -> Config:
    """With nothing narrowed in these workflows but by their own filters.

    A job of `each` gets another name, so no guard skips for it and no command spares for it.
    """
    if not files:
        return config
    filters = {file: _filter(file, scripts) for file in config.written_for}
    jobs = {}
    for name, job in config.jobs.items():
        file = next((file for file in files if _is_of(job, file) and not job.only), None)
        if file is None:
            jobs[name] = job
        elif not job.rest:
            jobs[name.replace("{package}", f"all packages of {file}")] = _whole(job, filters[file])
    is_known = all(job.only or any(_is_of(job, file) for file in filters) for job in config.jobs.values())
    filtered_out = outside(list(filters.values())) if config.filtered_out and is_known else ()
    return config.model_copy(update={"jobs": jobs, "filtered_out": filtered_out})


def _is_of(job: JobConfig, file: str) -> bool:
    return job.workflow in (file, caller_of(file))


def _whole(job: JobConfig, paths: Paths) -> JobConfig:
    checks = tuple(one.replace("{package}", "*") for one in job.checks)
    inputs = tuple(one.replace("{package}", "**") for one in job.inputs)
    return job.model_copy(update={"each": None, "package": None, "paths": paths, "checks": checks, "inputs": inputs})


def _filter(file: str, scripts: Scripts) -> Paths:
    workflow = _read(f"{FOLDER}/{file}", scripts)
    return filter_of(workflow) if workflow else ALL


def _read(path: str, scripts: Scripts) -> Workflow | None:
    try:
        return read_workflow(path, scripts.read(path) or "", scripts)
    except Unreadable:
        return None


def fingerprint(workflow: Workflow, scripts: Scripts, *, by_package: bool) -> str:
    """Of what decides when each job runs and, if some go `by_package`, of what the steps run.

    Names, comments, matrices, runners, the versions of actions and the patch's guards have no part in it.
    """
    family = {workflow.path: workflow}

    def calls(path: str) -> Iterator[str]:
        for job in family[path].jobs.values():
            if called := job.calls and (family.get(job.calls) or _read(job.calls, scripts)):
                yield family.setdefault(called.path, called).path

    described = {
        f"{path} {job.id}": _of_job(job, family[path], scripts, by_package)
        for path in reachable([workflow.path], calls)
        for job in family[path].jobs.values()
    }
    return hashlib.sha256(json.dumps([filter_of(workflow), described], sort_keys=True).encode()).hexdigest()[:12]


def _of_job(job: WorkflowJob, workflow: Workflow, scripts: Scripts, by_package: bool) -> list[object]:
    condition = job.condition.removeprefix("${{").removesuffix("}}").split()
    found: list[object] = [condition, job.needs, job.calls.partition("@")[0]]
    found += (job.node[key].plain() for key in ("outputs", "continue-on-error"))
    for inputs in (step.node["with"] for step in job.steps if lists_changes(step)):
        found += [inputs.plain(), (scripts.read(inputs["filters"].text.removeprefix("./")) or "").split()]
    if by_package or any(".outputs." in step.condition for step in job.steps):
        defaults = [one.node["defaults"]["run"]["working-directory"].text for one in (job, workflow)]
        found += [defaults, job.node["with"].plain(), job.node["env"].plain(), workflow.node["env"].plain()]
        found += (_of_step(step, defaults, scripts) for step in job.steps)
    return found


def _of_step(step: Step, defaults: list[str], scripts: Scripts) -> list[object]:
    commands = NARROWING.sub("", step.commands)
    folder = step.node["working-directory"].text or next(filter(None, defaults), "")
    targets = [word for found in _MAKE.findall(commands) for word in found.split()]
    makefile = (scripts.read(posixpath.normpath(posixpath.join(folder, "Makefile"))) or "") if targets else ""
    recipes = [script_of(makefile, [target]) for target in targets]
    inner = [one for job in step.composite.jobs.values() for one in job.steps] if step.composite else []
    return [
        *(step.action, step.condition, folder, commands.split(), recipes, step.node["env"].plain()),
        None if "setup" in step.action else step.node["with"].plain(),
        [_of_step(one, [], scripts) for one in inner],
    ]
