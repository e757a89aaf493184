"""From the config's entries and a tree's packages to that tree's jobs."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from mergebot.config import Config, JobConfig
from mergebot.footprint import globs
from mergebot.planning.facts import RequiredCheck
from mergebot.planning.model import Job

if TYPE_CHECKING:  # `mergebot run` loads this module for `has_jobs`, and needs no ecosystem
    from mergebot.footprint.layout import PackageInfo

_PLACEHOLDER = "{package}"


@dataclass(frozen=True)
class Demand:
    """What one entry of the config, for one package, says that a job reads."""

    entry: str  # in its canonical form
    package: str | None = None
    inputs: tuple[str, ...] = ()
    workflow: str | None = None
    whole_tree: bool = False
    paths: tuple[str, ...] = ()
    rest: bool = False
    files: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()
    pytest: bool = False


@dataclass(frozen=True)
class JobSpec:
    job: Job
    demands: tuple[Demand, ...]  # several, where names collide


def pull_request_jobs(config: Config, required: Sequence[RequiredCheck]) -> list[Job]:
    """What must pass on the pull request itself. There, as for GitHub, a skip is a pass."""
    own = [Job(name, job.checks, job.workflow, accept_skipped=True) for name, job in config.jobs.items() if job.only]
    return [*own, *(Job(check.name, app_id=check.app_id, accept_skipped=True) for check in required)]


def has_jobs(config: Config, required: Sequence[RequiredCheck]) -> bool:
    return bool(_entries(config, required))


def narrows_nothing(config: Config) -> bool:
    """Whether every job reads every file, so that the tree's own id says it all."""
    return not config.ignored and not any(
        job.each is not None or job.package or job.inputs or job.paths or job.workflow
        for job in config.jobs.values()
        if not job.only
    )


def expand(
    config: Config, required: Sequence[RequiredCheck], packages: Mapping[str, "PackageInfo"]
) -> tuple[list[JobSpec], list[str]]:
    """The jobs in order of name, and warnings about entries that found no package."""
    by_name, warnings = defaultdict(list), []
    for name, entry in sorted(_entries(config, required).items()):
        specs = list(_instances(name, entry, packages))
        if (entry.package or entry.each is not None) and specs[0].demands[0].whole_tree:
            warnings.append(f"Job {name} finds no package of its own, so it reads the whole tree.")
        for spec in specs:
            by_name[spec.job.name].append(spec)
    taken = set(by_name)
    merged = [spec for name in sorted(by_name) for spec in _reconciled(by_name[name], taken)]
    pinned = [check for check in required if check.app_id]
    return [_with_app(spec, pinned) for spec in merged] if pinned else merged, warnings


def _entries(config: Config, required: Sequence[RequiredCheck]) -> dict[str, JobConfig]:
    named = {name: job for name, job in config.jobs.items() if not job.only}
    return named or {check.name: JobConfig() for check in required if check.name not in config.jobs}


def _instances(name: str, entry: JobConfig, packages: Mapping[str, "PackageInfo"]) -> Iterator[JobSpec]:
    # Defaults are left out, so that a key added to the format later changes no digest.
    canonical = json.dumps(entry.model_dump(mode="json", exclude_defaults=True, exclude={"expires"}), sort_keys=True)
    if entry.each is None:
        chosen = [entry.package]
    else:
        chosen = [
            one.name
            for one in packages.values()
            if entry.each == "package" or picks(entry.each, one.name, one.directory)
        ]
    for package in chosen:
        checks = tuple(_fill(check, package) for check in entry.checks)
        inputs = tuple(_fill(pattern, package and globs.escape(package)) for pattern in entry.inputs)
        workflow = entry.workflow and _fill(entry.workflow, package)
        paths = tuple(_fill(pattern, package and globs.escape(package)) for pattern in entry.paths)
        whole_tree = package not in packages if package else not (entry.rest or (inputs and not paths))
        job = _job(_fill(name, package), entry, checks, workflow, package)
        if package and entry.each is not None:
            job = replace(job, each=name, folder=None if packages[package].declared else packages[package].directory)
        demand = Demand(canonical, package, inputs, workflow, whole_tree, paths, entry.rest)
        yield JobSpec(job, (replace(demand, files=entry.plain_files, tests=entry.tests, pytest=entry.pytest),))
    if not chosen:
        # With no job at all, nothing would stand between this tree and the base.
        checks = tuple(_fill(check, "*") for check in entry.checks or (() if entry.workflow else (name,)))
        inputs = tuple(_fill(pattern, "**") for pattern in entry.inputs)
        paths = () if _PLACEHOLDER in "".join(entry.paths) else entry.paths
        job = _job(name, entry, checks, entry.workflow, None)
        yield JobSpec(job, (Demand(canonical, None, inputs, entry.workflow, whole_tree=True, paths=paths),))


def _job(name: str, entry: JobConfig, checks: tuple[str, ...], workflow: str | None, package: str | None) -> Job:
    return Job(
        name,
        checks,
        workflow,
        accept_skipped=entry.accept_skipped,
        expires=entry.expires,
        reuse_pull_request=bool(entry.reuse_pull_request),
        promised=entry.reuse_pull_request is True,
        package=package,
    )


def _fill(template: str, package: str | None) -> str:
    return template.replace(_PLACEHOLDER, package) if package else template


def picks(patterns: Sequence[str], name: str, directory: str) -> bool:
    """Whether `each` picks a package."""
    for pattern in reversed(patterns):
        glob = pattern.removeprefix("!")
        folder = f"{directory}/" if glob.endswith(("/", "/**")) else directory
        if globs.matches([glob], name) or globs.matches([glob], folder):
            return glob == pattern
    return False


def _reconciled(namesakes: Sequence[JobSpec], taken: set[str]) -> Iterator[JobSpec]:
    """Namesakes become one job. A job has only one workflow, so those of different workflows are renamed instead."""
    by_workflow = defaultdict(list)
    for spec in namesakes:
        by_workflow[spec.job.workflow].append(spec)
    for workflow, specs in by_workflow.items():
        spec = _merged(specs) if len(specs) > 1 else specs[0]
        if workflow and len(by_workflow) > 1:
            name = spec.job.name
            while name in taken:
                name += f" ({workflow})"
            taken.add(name)
            spec = replace(spec, job=replace(spec.job, name=name))
        yield spec


def _merged(specs: Sequence[JobSpec]) -> JobSpec:
    """It reads what any of them reads, on the strictest terms of any."""
    jobs = [spec.job for spec in specs]
    first = jobs[0]
    checks = tuple(sorted({check for job in jobs for check in job.checks or (job.name,)}))
    whole_run = first.workflow and not all(job.checks for job in jobs)
    job = replace(
        first,
        checks=() if whole_run or not any(job.checks for job in jobs) else checks,
        accept_skipped=all(job.accept_skipped for job in jobs),
        expires=min(job.expires for job in jobs),
        reuse_pull_request=all(job.reuse_pull_request for job in jobs),
        promised=all(job.promised for job in jobs),
        package=first.package if all(job.package == first.package for job in jobs) else None,
        folder=None,
    )
    return JobSpec(job, tuple(demand for spec in specs for demand in spec.demands))


def _with_app(spec: JobSpec, pinned: Sequence[RequiredCheck]) -> JobSpec:
    """Where the branch's rules say which App must report each of a job's checks, and it is one App, so do we."""
    job = spec.job
    apps = [
        {check.app_id for check in pinned if re.fullmatch(globs.name_pattern([pattern]), check.name)}
        for pattern in job.checks
    ] or [{check.app_id for check in pinned if check.name == job.name}]
    if len(apps[0]) != 1 or any(other != apps[0] for other in apps):
        return spec
    return replace(spec, job=replace(job, app_id=apps[0].pop()))
