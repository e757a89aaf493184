"""Which of the jobs that pull requests run also run on builds. It reads the patched workflows back to tell."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from mergebot.actions import roles
from mergebot.actions.guards import caller_of
from mergebot.actions.roles import Role
from mergebot.actions.workflows import Note, Scripts, Unreadable, Workflow, read_workflow
from mergebot.onboarding import triggers
from mergebot.onboarding.attribution import Packages
from mergebot.onboarding.checks import Check, checks_of
from mergebot.onboarding.editing import Absence
from mergebot.onboarding.patch import Patched
from mergebot.onboarding.patching import files_of, patch_workflows


@dataclass(frozen=True)
class Verdict:
    workflow: str  # the file that an event starts
    job: str  # its id, after those of the jobs that call it
    on_builds: bool
    note: Note  # why
    is_test: bool = True
    is_gap: bool = False  # a test that builds lack, and that nobody chose to leave out


def verdicts(before: Mapping[str, Workflow], patched: Patched, base: str | None) -> list[Verdict]:
    absences: dict[tuple[str, str], Absence] = {}
    for absence in sorted(patched.absences, key=lambda one: not one.is_gap):
        absences.setdefault((absence.path, absence.job), absence)
    blocked = {path for path, _ in absences}
    found: list[Verdict] = []
    for path, root in patched.workflows.items():
        is_left_out = path in blocked and "workflow_call" not in root.events
        if path in patched.testing or is_left_out or triggers.tests_pull_requests(root, base):
            checks = checks_of(root, patched.workflows, Packages({}))
            found += _of_workflow(root, checks, before, absences, is_testing=path in patched.testing)
    return list(dict.fromkeys(found))


def readable(texts: Mapping[str, str], scripts: Scripts) -> dict[str, Workflow]:
    workflows = {}
    for path, text in texts.items():
        with suppress(Unreadable):  # GitHub runs nothing of it
            workflows[path] = read_workflow(path, text, scripts)
    return workflows


def shortfalls(
    workflows: Mapping[str, Workflow], scripts: Scripts, base: str
) -> tuple[list[tuple[str, int]], list[Absence]]:
    """In the workflows that builds start today: the lines that the patch would mend, and what it could not."""
    patched = patch_workflows(workflows, scripts, base)
    testing = (workflows[path] for path in patched.testing)
    started = (one for one in testing if triggers.sees_builds(one) or caller_of(one.path) in workflows)
    files = {path for root in started for path in files_of(root, workflows)}
    gaps = [one for one in patched.absences if one.is_gap and one.path in files]
    return [place for place in patched.mended if place[0] in files], gaps


def _of_workflow(
    root: Workflow,
    checks: list[Check],
    before: Mapping[str, Workflow],
    absences: Mapping[tuple[str, str], Absence],
    *,
    is_testing: bool,
) -> Iterator[Verdict]:
    for check in checks:
        name = " / ".join(job for _, job in check.route)
        written = before[check.workflow.path]
        job = written.jobs[check.job.id]
        role = roles.role_of(job, written)
        absence = next((absences[one] for one in check.route if one in absences), None)
        is_test = role in (Role.TEST, Role.UNCLEAR)
        if role is Role.SUMMARY:
            continue
        if absence:
            yield Verdict(root.file, name, False, absence.note, is_test, absence.is_gap and is_test)
        elif is_testing and check.on_builds is not False:
            why = "it runs on every build" if check.on_builds else "its condition decides, as on a pull request"
            yield Verdict(root.file, name, True, written.note(job.line, why))
        elif check.on_pull_requests is not False and "pull_request" in root.events:
            why = "builds skip it" if is_test else roles.REASONS[role]
            yield Verdict(root.file, name, False, written.note(job.line, why), is_test, is_test)
