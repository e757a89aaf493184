"""From the checks that builds will get, to the jobs of a config.

Whatever starts a workflow on a pull request needs a job that its whole run proves, so that a test which is added to
the workflow later counts at once. The job for all that cannot be narrowed is such a one. Where there is none, each
narrow job takes the whole run for its proof, and a `rest` job reads what they leave.
"""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

from mergebot.actions.guards import CALLING_JOB, caller_of
from mergebot.actions.naming import overlaps
from mergebot.actions.paths import ALL, Paths, filter_of, within
from mergebot.actions.roles import Role
from mergebot.actions.workflows import Workflow
from mergebot.footprint import globs
from mergebot.footprint.jobs import picks
from mergebot.onboarding import selections, triggers
from mergebot.onboarding.affected import affected_tool
from mergebot.onboarding.attribution import Packages
from mergebot.onboarding.checks import Check, shortened
from mergebot.onboarding.patch import Patched, Place

Settings = Mapping[str, str | bool | Sequence[str]]


@dataclass(frozen=True)
class Entry:
    """One line under `jobs:`."""

    name: str
    settings: Settings = field(default_factory=dict)
    remark: str = ""
    checks: Sequence[Check] = ()  # what a build must run for it
    is_named: bool = False  # a step or a check goes by this very name

    @property
    def is_per_package(self) -> bool:
        return "package" in self.settings or "each" in self.settings


@dataclass(frozen=True)
class Section:
    """The jobs that come from one workflow."""

    workflow: Workflow
    entries: Sequence[Entry]
    remarks: Sequence[str] = ()


def map_jobs(
    patched: Patched, checks: Mapping[str, Sequence[Check]], packages: Packages, base: str | None
) -> list[Section]:
    sections = [_Mapper(patched, patched.workflows[path], its, packages).section(base) for path, its in checks.items()]
    return _with_unique_names([section for section in sections if section.entries or section.remarks])


class _By(Enum):
    """What narrows a check."""

    PATHS = auto()  # at most a path filter
    FOLDER = auto()  # it works in one package
    MATRIX = auto()  # each leg does
    COMMAND = auto()  # its command tests only the planned, or the affected, packages


class _Scope(NamedTuple):
    """Checks with the same scope make one entry."""

    by: _By
    paths: Paths
    subject: str | Place = ""  # the package, or the job


@dataclass(frozen=True)
class _Mapper:
    patched: Patched
    workflow: Workflow
    checks: Sequence[Check]
    packages: Packages

    def section(self, base: str | None) -> Section:
        judging = [check for check in self.checks if check.role is not Role.SUMMARY]
        tests_builds = self.workflow.path in self.patched.testing
        live = [check for check in judging if tests_builds and check.on_builds is not False and not self._is_gap(check)]
        rest = [check for check in self.checks if check not in live and (check in judging or check.on_builds is False)]
        gates = [check for check in rest if self._can_gate_pull_requests(check, base)]
        entries = list(self._for_builds(live)) if live else []
        remarks = []
        if left_out := [check.label for check in rest if check not in gates and check.on_pull_requests is not False]:
            remarks.append(f"Left out, since builds do not run them: {', '.join(dict.fromkeys(left_out))}.")
        entries += [Entry(check.name, {"only": "pull_request"}, is_named=True) for check in gates]
        return Section(self.workflow, entries, remarks)

    def _is_gap(self, check: Check) -> bool:
        """Whether its success on a build would prove nothing."""
        return any(one.is_gap and (one.path, one.job) in check.route for one in self.patched.absences)

    def _can_gate_pull_requests(self, check: Check, base: str | None) -> bool:
        """A check that some pull requests never get would hold them up for ever."""
        is_filtered = triggers.path_filter(self.workflow, "pull_request") is not None
        plain = "*" not in check.name and not check.job.calls and not check.doubt
        return (
            triggers.tests_pull_requests(self.workflow, base)
            and plain
            and not is_filtered
            and check.role in (Role.TEST, Role.PULL_REQUEST_CHECK, Role.SUMMARY)
            and check.on_pull_requests is not False
        )

    @property
    def _is_called(self) -> bool:
        return triggers.path_filter(self.workflow, "push") is not None

    def _for_builds(self, live: list[Check]) -> Iterator[Entry]:
        whole = _Scope(_By.PATHS, filter_of(self.workflow))
        has_gaps = any(self._is_gap(check) and check.on_builds is not False for check in self.checks)
        groups = self._grouped(live, whole, has_gaps) or {whole: live}
        file = caller_of(self.workflow.file) if self._is_called else self.workflow.file
        for scope, checks in groups.items():
            entry = self._entry(scope, checks, is_whole=scope == whole)
            settings = {**entry.settings, "workflow": file}
            # A new package need not have a leg, so a matrix's checks cannot be asked for by name.
            by_name = has_gaps or (whole in groups and scope != whole and scope.by is not _By.MATRIX)
            if by_name and not any(check.doubt or self._takes_in_a_skip(check) for check in checks):
                settings["checks"] = self._patterns(checks)
            if scope.by is _By.PATHS or scope.paths != ALL:
                settings["paths"] = scope.paths
            yield replace(entry, settings=settings, checks=checks)
        if whole not in groups and not has_gaps:
            settings = {"workflow": file, "rest": True, "accept_skipped": True}
            remark = "For other changes, only a job that is added to the workflow later has anything to run."
            paths = {"paths": whole.paths} if whole.paths != ALL else {}
            yield Entry(f"rest of {self.workflow.file}", {**settings, **paths}, remark)

    def _grouped(self, live: list[Check], whole: _Scope, has_gaps: bool) -> dict[_Scope, list[Check]]:
        filters = [within(self._selection(check), whole.paths) for check in live]
        sharing = defaultdict(set)
        for check, paths in zip(live, filters, strict=True):
            sharing[paths].add(check.package)
        groups = defaultdict(list)
        for check, paths in zip(live, filters, strict=True):
            place, scope = check.route[-1], _Scope(_By.PATHS, paths)
            narrowed = self.patched.per_package.get(place)
            if selections.only_filters(check.job, check.workflow):
                continue
            # A filter that is written for one package's checks says best what they read.
            if check.package and ("**" in paths or len(sharing[paths] - {None}) > 1):
                is_leg = check.legs and not has_gaps
                scope = (
                    _Scope(_By.MATRIX, paths, check.legs[0].place)
                    if is_leg
                    else _Scope(_By.FOLDER, paths, check.package)
                )
            elif narrowed or (affected_tool(check.job) and self.packages.directories):
                groups[_Scope(_By.COMMAND, paths, place)].append(check)
                if (narrowed and not narrowed.whole) or place in self.patched.only_affected:
                    continue
            groups[scope].append(check)
        # What may fail stops nothing. It runs beside the workflow's other jobs, and need not make all changes overlap.
        if all(check.job.node["continue-on-error"].text == "true" and not check.job.needs for check in groups[whole]):
            del groups[whole]
        return dict(groups)

    def _selection(self, check: Check) -> Paths:
        """That of the innermost job on its route that has one."""
        workflows = self.patched.workflows
        places = ((workflows[path], job) for path, job in reversed(check.route))
        found = (selections.of_job(one.jobs[job], one, self.patched.scripts) for one, job in places)
        return next((paths for paths in found if paths != ALL), ALL)

    def _entry(self, scope: _Scope, checks: list[Check], *, is_whole: bool) -> Entry:
        stem, first = self.workflow.stem, checks[0]
        if scope.by is _By.PATHS:
            return Entry(stem if is_whole else f"{stem} ({first.route[0][1]})")
        if scope.by is _By.FOLDER:
            return Entry(
                first.label if len(checks) == 1 else f"{stem} ({first.package})", {"package": first.package or ""}
            )
        if scope.by is _By.MATRIX:
            listed = {check.package for check in checks if check.package}
            return Entry(f"{first.legs[0].place[1]} ({{package}})", {"each": self._picking(listed)})
        if narrowed := self.patched.per_package.get(first.route[-1]):
            optional: Settings = {"plain_files": narrowed.files, "tests": narrowed.tests, "pytest": narrowed.pytest}
            more = {key: value for key, value in optional.items() if value}
            return Entry(narrowed.name, {"each": "package", **more}, narrowed.remark, is_named=True)
        remark = (
            f"It proves each package in a build's plan, provided that {affected_tool(first.job)} finds it affected."
        )
        return Entry(f"{first.label} ({{package}})", {"each": "package"}, remark)

    def _picking(self, listed: Collection[str]) -> str | list[str]:
        """An `each` for these packages and for new ones beside them, and for no other that there is today."""
        every = self.packages.directories
        if len(listed) == len(every):
            return "package"
        beside = sorted({posixpath.join(globs.escape(posixpath.dirname(every[name])), "*") for name in listed})
        others = (folder for name, folder in every.items() if name not in listed and picks(beside, name, folder))
        patterns = [*beside, *(f"!{globs.escape(folder)}" for folder in sorted(others))]
        is_exact = all(picks(patterns, name, folder) == (name in listed) for name, folder in every.items())
        return patterns if is_exact else sorted(map(globs.escape, listed))

    def _takes_in_a_skip(self, check: Check) -> bool:
        return any(overlaps(check.name, other.name) for other in self.checks if other.on_builds is False)

    def _patterns(self, checks: list[Check]) -> list[str]:
        names = dict.fromkeys(check.name for check in checks)
        foreign = [check.name for check in self.checks if check.name not in names]
        by_caller = defaultdict(list)
        for name in names:
            by_caller[name.rpartition(" / ")[0]].append(name)
        prefix = f"{CALLING_JOB} / " if self._is_called else ""
        return [prefix + pattern for group in by_caller.values() for pattern in shortened(group, foreign)]


def _with_unique_names(sections: list[Section]) -> list[Section]:
    """An entry that something goes by has the first claim to its name."""
    reserved = {entry.name for section in sections for entry in section.entries if entry.is_named}
    taken: set[str] = set()
    result = []
    for section in sections:
        entries = []
        for entry in section.entries:
            if not entry.is_named or (entry.name in taken and "only" not in entry.settings):
                entries.append(replace(entry, name=_free_name(entry.name, section.workflow.file, reserved | taken)))
            elif entry.name not in taken:
                entries.append(entry)
            taken.update(one.name for one in entries)
        result.append(replace(section, entries=entries))
    return result


def _free_name(name: str, workflow: str, taken: set[str]) -> str:
    choices = [name, f"{name} ({workflow})", *(f"{name} ({workflow}, {n})" for n in range(2, len(taken) + 2))]
    return next(choice for choice in choices if choice not in taken)
