"""All that `init` has to offer a repository, decided without touching it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from mergebot.actions.drift import fingerprint
from mergebot.actions.paths import ALL, Paths, filter_of, outside
from mergebot.actions.source import unified_diff
from mergebot.actions.workflows import Note, Scripts, Unreadable, read_workflow
from mergebot.config.values import USUAL_KINDS
from mergebot.footprint import globs, pipelines
from mergebot.footprint.regions import EVERYTHING
from mergebot.onboarding import triggers
from mergebot.onboarding.attribution import Packages
from mergebot.onboarding.checks import checks_of
from mergebot.onboarding.costs import CiJob, ci_jobs
from mergebot.onboarding.coverage import Verdict, verdicts
from mergebot.onboarding.mapping import Entry, Section, map_jobs
from mergebot.onboarding.narrowing import discoveries, narrow
from mergebot.onboarding.overlap import HotFile, hot_files, ignorable, prose
from mergebot.onboarding.own_runs import count_own_runs
from mergebot.onboarding.patch import Patched
from mergebot.onboarding.patching import patch_workflows
from mergebot.onboarding.rendering import render_config, with_own_settings
from mergebot.onboarding.wiring import overrule_filters, wire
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
    carved: Collection[str] = ()  # the packages that are less than their folders, as those of a Go module are
    discovering: "Callable[[Sequence[str]], Project] | None" = None  # the same, with these kinds of package


@dataclass(frozen=True)
class Proposal:
    config: str
    drops_settings: bool  # those of the earlier config do not fit this one
    jobs: int
    patch: str
    patched: Mapping[str, str]  # the new text of each file in the patch
    notes: Sequence[Note]
    warnings: Sequence[str]  # about no line in particular
    hot_files: Sequence[HotFile]
    verdicts: Sequence[Verdict]  # on each job that pull requests run
    ci_jobs: Sequence[CiJob]


def propose(project: Project, earlier: bytes = b"") -> Proposal:
    """`earlier` is the config that is there, if any."""
    workflows, notes = {}, []
    for path, text in sorted(project.workflows.items()):
        try:
            workflows[path] = read_workflow(path, text, project.scripts)
        except Unreadable as error:
            notes.append(error.note)
    patched = patch_workflows(workflows, project.scripts, project.base)
    project, patched, discover = _narrowed(project, patched)
    packages = Packages({name: at for name, at in project.directories.items() if at and name not in project.carved})
    patched = overrule_filters(patched)
    checks = {
        path: checks_of(one, patched.workflows, packages)
        for path, one in patched.workflows.items()
        if path in patched.testing or triggers.sees_builds(one) or "pull_request" in one.events
    }
    sections = map_jobs(patched, checks, packages, project.base)
    unwired, patched = patched.workflows, wire(patched, sections)
    patched, sections = count_own_runs(patched, sections, project.base)
    entries = [entry for section in sections for entry in section.entries if "only" not in entry.settings]
    spared = prose(project.paths, packages) if any(entry.is_per_package for entry in entries) else []
    filters = {path: filter_of(patched.workflows[path]) for path in _roots(patched)}
    # Another CI system may read anything.
    has_other_ci = any(globs.matches(pipelines.AT_THE_TOP, path) for path in project.paths)
    ignored = () if has_other_ci else outside(list(filters.values()))
    config = render_config(
        sections,
        ignored=ignored,
        ignorable=ignorable(project.paths, packages, "" in project.directories.values()),
        prose=spared,
        discover=discover,
        written_for=_written_for(patched, filters, sections),
    )
    whole = with_own_settings(config, earlier) if earlier else config
    return Proposal(
        config=whole or config,
        drops_settings=whole is None,
        jobs=len(entries),
        patch="".join(unified_diff(path, *texts) for path, texts in sorted(patched.texts.items())),
        patched={path: after for path, (_, after) in patched.texts.items()},
        verdicts=verdicts(workflows, patched, project.base),
        ci_jobs=ci_jobs(checks, unwired, patched),
        notes=sorted({*notes, *patched.notes}),
        warnings=[*project.warnings, *_untested(entries, ignored, packages)],
        hot_files=hot_files(project.history, set(project.paths), packages, project.needs, spared)
        if packages.directories
        else [],
    )


def _narrowed(project: Project, patched: Patched) -> tuple[Project, Patched, Sequence[str]]:
    """With more kinds of package, if a test command is narrowed by them. They are then the config's `discover`."""
    usual = narrow(patched, project.paths, project.directories)
    if project.discovering and (more := discoveries(patched, project.directories)):
        finer = project.discovering(kinds := [*USUAL_KINDS, *more])
        narrowed = narrow(patched, finer.paths, finer.directories)
        if narrowed.per_package.keys() > usual.per_package.keys():
            return finer, narrowed, kinds
    return project, usual, ()


def _untested(entries: Sequence[Entry], ignored: Sequence[str], packages: Packages) -> list[str]:
    if not entries:
        return ["No workflow can test builds. The branch's required checks must run on pushes to `mergebot/**`."]
    bare = [name for name, folder in packages.directories.items() if globs.region(ignored).at(folder) is EVERYTHING]
    return [f"No path filter lets {listed(sorted(bare))} through, so a change there lands untested."] if bare else []


def _roots(patched: Patched) -> list[str]:
    """The workflows that test, and that an event starts."""
    testing = {*patched.testing, *(one.path for one in patched.absences if one.is_gap)}
    return [path for path, one in patched.workflows.items() if path in testing and set(one.events) != {"workflow_call"}]


def _written_for(patched: Patched, filters: Mapping[str, Paths], sections: Sequence[Section]) -> dict[str, str]:
    """The fingerprints of the workflows of which the config says more than that they may read anything."""
    entries = {section.workflow.path: section.entries for section in sections}
    found = {}
    for path, paths in filters.items():
        workflow, own = patched.workflows[path], entries.get(path, ())
        by_package = any(entry.is_per_package for entry in own)
        if by_package or paths != ALL or any(entry.settings.get("paths", ALL) != ALL for entry in own):
            found[workflow.file] = fingerprint(workflow, patched.scripts, by_package=by_package)
    return found
