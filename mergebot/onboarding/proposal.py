"""All that `init` has to offer a repository, decided without touching it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from mergebot.actions.source import unified_diff
from mergebot.actions.workflows import Note, Scripts, Unreadable, read_workflow
from mergebot.onboarding import triggers
from mergebot.onboarding.attribution import Packages
from mergebot.onboarding.checks import checks_of
from mergebot.onboarding.coverage import Verdict, verdicts
from mergebot.onboarding.mapping import Entry, map_jobs
from mergebot.onboarding.narrowing import narrow
from mergebot.onboarding.overlap import HotFile, hot_files, ignorable
from mergebot.onboarding.patching import patch_workflows
from mergebot.onboarding.rendering import render_config
from mergebot.planning.text import listed


@dataclass(frozen=True)
class Project:
    workflows: Mapping[str, str]  # each one's text, by path
    scripts: Scripts
    base: str | None  # the default branch, if it can be told
    paths: Sequence[str]
    directories: Mapping[str, str]  # of each package
    needs: Mapping[str, Collection[str]]
    history: Sequence[Collection[str]]  # the paths that each recent commit changed
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class Proposal:
    config: str
    jobs: int
    patch: str
    patched: Mapping[str, str]  # the new text of each file in the patch
    notes: Sequence[Note]
    warnings: Sequence[str]  # about no line in particular
    hot_files: Sequence[HotFile]
    verdicts: Sequence[Verdict]  # on each job that pull requests run


def propose(project: Project) -> Proposal:
    workflows, notes = {}, []
    for path, text in sorted(project.workflows.items()):
        try:
            workflows[path] = read_workflow(path, text, project.scripts)
        except Unreadable as error:
            notes.append(error.note)
    packages = Packages({name: folder for name, folder in project.directories.items() if folder})
    patched = patch_workflows(workflows, project.scripts, project.base)
    patched = narrow(patched, project.paths, project.directories)
    checks = {
        path: checks_of(one, patched.workflows, packages)
        for path, one in patched.workflows.items()
        if triggers.sees_builds(one) or "pull_request" in one.events
    }
    sections = map_jobs(workflows, patched, checks, packages, project.base)
    entries = [entry for section in sections for entry in section.entries if "only" not in entry.settings]
    present = set(project.paths)
    history = [present.intersection(paths) for paths in project.history]
    return Proposal(
        config=render_config(sections, ignorable(project.paths, packages, "" in project.directories.values())),
        jobs=len(entries),
        patch="".join(unified_diff(path, *texts) for path, texts in sorted(patched.texts.items())),
        patched={path: after for path, (_, after) in patched.texts.items()},
        verdicts=verdicts(workflows, patched, project.base),
        notes=sorted({*notes, *patched.notes}),
        warnings=[*project.warnings, *_gaps(entries, project.needs), *_cost(entries)],
        hot_files=hot_files(history, packages, project.needs) if packages.directories else [],
    )


def _cost(entries: Sequence[Entry]) -> list[str]:
    if sum("package" in entry.settings for entry in entries) < 2:
        return []
    return ["Each build starts the checks of every package. To run only those it needs, read its plan: actions/plan."]


def _gaps(entries: Sequence[Entry], needs: Mapping[str, Collection[str]]) -> list[str]:
    if not entries:
        return ["No workflow can test builds. The branch's required checks must run on pushes to `mergebot/**`."]
    if any(entry.reads_every_package for entry in entries):
        return []
    covered = [str(entry.settings["package"]) for entry in entries if "package" in entry.settings]
    for name in covered:
        covered.extend(needed for needed in needs[name] if needed not in covered)
    bare = sorted(needs.keys() - set(covered))
    return [f"No job reads {listed(bare)}, so a change there would run every job. Add a job for it."] if bare else []
