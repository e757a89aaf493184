"""From the checks that builds will get, to the jobs of a config."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from mergebot.actions.naming import overlaps
from mergebot.actions.roles import Role
from mergebot.actions.workflows import Workflow, with_called
from mergebot.onboarding import triggers
from mergebot.onboarding.affected import affected_tool
from mergebot.onboarding.attribution import Coverage, Packages
from mergebot.onboarding.checks import Check, shortened
from mergebot.onboarding.patch import Patched

Settings = Mapping[str, str | Sequence[str]]

# A job that names its workflow stops reading the others, which a linter may well read.
_EVERYTHING: Settings = {"inputs": ["**"]}
_MOST_SINGLE_CHECKS = 12  # past this many in one called workflow, its whole-tree checks make one job


@dataclass(frozen=True)
class Entry:
    """One line under `jobs:`."""

    name: str
    settings: Settings = field(default_factory=dict)
    remark: str = ""

    @property
    def reads_every_package(self) -> bool:
        return "package" not in self.settings and self.settings.get("inputs", ["**"]) == ["**"]


@dataclass(frozen=True)
class Section:
    """The jobs that come from one workflow."""

    workflow: str
    entries: Sequence[Entry]
    remarks: Sequence[str] = ()


def map_jobs(
    before: Mapping[str, Workflow],
    patched: Patched,
    checks: Mapping[str, Sequence[Check]],
    packages: Packages,
    base: str | None,
) -> list[Section]:
    relevant = [patched.workflows[path] for path in checks]
    gaps = {(one.path, one.job) for one in patched.absences if one.is_gap}
    sections = []
    for workflow in relevant:
        elsewhere = [
            check.name
            for other in relevant
            if other is not workflow and triggers.sees_builds(other)
            for check in checks[other.path]
        ]
        mapper = _Mapper(before, before[workflow.path], checks[workflow.path], elsewhere, packages, gaps)
        sections.append(mapper.section(tests_builds=workflow.path in patched.testing, base=base))
    return _with_unique_names([section for section in sections if section.entries or section.remarks])


@dataclass(frozen=True)
class _Mapper:
    before: Mapping[str, Workflow]  # unpatched, for their path filters and their line numbers
    workflow: Workflow
    checks: Sequence[Check]
    elsewhere: Sequence[str]  # the checks that other workflows give a build
    packages: Packages
    gaps: Collection[tuple[str, str]]  # the jobs whose success on a build would prove nothing

    def section(self, *, tests_builds: bool, base: str | None) -> Section:
        judging = [check for check in self.checks if check.role is not Role.SUMMARY]
        live = [check for check in judging if tests_builds and check.on_builds is not False and not self._is_gap(check)]
        rest = [check for check in self.checks if check not in live and (check in judging or check.on_builds is False)]
        gates = [check for check in rest if self._can_gate_pull_requests(check, base)]
        entries = self._for_builds(live) if live else []
        remarks = []
        if left_out := [check.label for check in rest if check not in gates and check.on_pull_requests is not False]:
            remarks.append(f"Left out, since builds do not run them: {', '.join(dict.fromkeys(left_out))}.")
        entries += [Entry(check.name, {"only": "pull_request"}) for check in gates]
        return Section(self.workflow.file, entries, remarks)

    def _is_gap(self, check: Check) -> bool:
        return any(job in self.gaps for job in check.route)

    def _can_gate_pull_requests(self, check: Check, base: str | None) -> bool:
        """A check that some pull requests never get would hold them up for ever."""
        appears = triggers.tests_pull_requests(self.workflow, base) and not self._filter
        plain = "*" not in check.name and not check.job.calls and not check.doubt
        return (
            appears
            and plain
            and check.role in (Role.TEST, Role.PULL_REQUEST_CHECK, Role.SUMMARY)
            and check.on_pull_requests is not False
        )

    @property
    def _filter(self) -> bool:
        return triggers.path_filter(self.workflow, "pull_request") is not None

    @property
    def _coverage(self) -> Coverage | None:
        """What the workflow's author says that it reads."""
        event = "pull_request" if "pull_request" in self.workflow.events else "push"
        patterns = self.workflow.node["on"][event]["paths"].texts
        return self.packages.coverage(patterns) if patterns else None

    def _for_builds(self, live: list[Check]) -> list[Entry]:
        """A workflow's whole run also covers the jobs that are added to it later, so only narrowing lists checks."""
        file, stem = self.workflow.file, self.workflow.stem
        doubtful = any(check.doubt or self._takes_in_a_skip(check) for check in live)
        has_gaps = any(self._is_gap(check) and check.on_builds is not False for check in self.checks)
        if (doubtful or not has_gaps) and (filtered := self._by_filter()):
            return [filtered]
        narrows = self.packages.directories and any(check.package or affected_tool(check.job) for check in live)
        if doubtful or not (narrows or has_gaps):
            return [Entry(stem, {"workflow": file, **_EVERYTHING})]
        entries = [*self._whole_tree([check for check in live if not check.package]), *self._by_package(live)]
        if not has_gaps:
            remark = "The whole run must pass too, so that a job or a package that is added later counts."
            entries.append(Entry(f"all of {file} ({{package}})", {"each": "package", "workflow": file}, remark))
        return entries

    def _by_filter(self) -> Entry | None:
        """One job for all that the filter lets through and the steps name, since one run reads them together."""
        if not (coverage := self._coverage) or not self.packages.directories:
            return None
        jobs = [job for one in with_called(self.workflow, self.before) for job in one.jobs.values()]
        if any(step.node["with"]["run-id"] or "gh run download" in step.commands for job in jobs for step in job.steps):
            return None  # it takes an artifact from another workflow
        texts = (
            one.text for node in (self.workflow.node["env"], *(job.node for job in jobs)) for one in node.scalars()
        )
        named = self.packages.folders_named("\n".join(texts))
        first = coverage.packages[:1]
        folders = [f"{self.packages.directories[name]}/**" for name in sorted({*coverage.packages, *named} - {*first})]
        # Unclaimed folders are read anyway, but naming them keeps that so if they are ever ignored.
        others = [one for one in coverage.others if not first or ("/" in one and not one.startswith(".github/"))]
        settings: dict[str, str | Sequence[str]] = {"package": first[0]} if first else {}
        settings |= {"workflow": self.workflow.file, **({"inputs": [*folders, *others]} if folders or others else {})}
        return Entry(self.workflow.stem, settings)

    def _takes_in_a_skip(self, check: Check) -> bool:
        return any(overlaps(check.name, other.name) for other in self.checks if other.on_builds is False)

    def _whole_tree(self, checks: list[Check]) -> Iterator[Entry]:
        by_caller = defaultdict(list)
        for check in checks:
            by_caller[check.name.partition(" / ")[0] if check.workflow.path != self.workflow.path else ""].append(check)
        for caller, group in by_caller.items():
            if caller and len(group) > _MOST_SINGLE_CHECKS:
                yield self._entry(f"{caller} (the rest)", group, "No one package could be told for these.")
            else:
                yield from (self._single(check) for check in {check.name: check for check in group}.values())

    def _single(self, check: Check) -> Entry:
        tool = affected_tool(check.job)
        if not (tool and self.packages.directories):
            return self._entry(check.label, [check])
        settings = {"each": "package", "checks": [check.name], "workflow": self.workflow.file}
        remark = f"One check proves each package in a build's plan, provided that {tool} finds it affected."
        return Entry(f"{check.label} ({{package}})", settings, remark)

    def _entry(self, name: str, checks: list[Check], remark: str = "") -> Entry:
        patterns = self._patterns(checks)
        settings: dict[str, str | Sequence[str]] = {"checks": patterns}
        vague = any(pattern.startswith("*") for pattern in patterns)  # it would take in other Apps' checks too
        if vague or any(overlaps(pattern, other) for pattern in patterns for other in self.elsewhere):
            settings |= {"workflow": self.workflow.file, **_EVERYTHING}
        return Entry(name, settings, remark)

    def _by_package(self, checks: list[Check]) -> Iterator[Entry]:
        groups = defaultdict(list)
        for check in checks:
            if check.package:
                groups[check.package].append(check)
        for package, group in sorted(groups.items()):
            name = group[0].label if len(group) == 1 else f"{self.workflow.stem} ({package})"
            yield Entry(name, {"package": package, "checks": self._patterns(group), "workflow": self.workflow.file})

    def _patterns(self, checks: list[Check]) -> list[str]:
        names = dict.fromkeys(check.name for check in checks)
        foreign = [check.name for check in self.checks if check.name not in names]
        by_caller = defaultdict(list)
        for name in names:
            by_caller[name.rpartition(" / ")[0]].append(name)
        return [pattern for group in by_caller.values() for pattern in shortened(group, foreign)]


def _with_unique_names(sections: list[Section]) -> list[Section]:
    """A job that is only for pull requests is known by its check's name, so it has the first claim to it."""
    taken = {entry.name for section in sections for entry in section.entries if "only" in entry.settings}
    gates: set[str] = set()
    result = []
    for section in sections:
        entries = []
        for entry in section.entries:
            if "only" not in entry.settings:
                entries.append(replace(entry, name=_free_name(entry.name, section.workflow, taken)))
                taken.add(entries[-1].name)
            elif entry.name not in gates:
                entries.append(entry)
                gates.add(entry.name)
        result.append(replace(section, entries=entries))
    return result


def _free_name(name: str, workflow: str, taken: set[str]) -> str:
    choices = [name, f"{name} ({workflow})", *(f"{name} ({workflow}, {n})" for n in range(2, len(taken) + 2))]
    return next(choice for choice in choices if choice not in taken)
