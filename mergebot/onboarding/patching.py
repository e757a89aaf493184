"""Which workflows should test builds, and their text once they do."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from mergebot.actions import roles
from mergebot.actions.expressions import FOLLOWS_BUILD, IS_BUILD
from mergebot.actions.guards import caller_of
from mergebot.actions.roles import Role
from mergebot.actions.triggers import tests_topics
from mergebot.actions.workflows import Note, Scripts, Workflow, WorkflowJob, with_called
from mergebot.footprint.globs import matches
from mergebot.onboarding import triggers
from mergebot.onboarding.adapting import adapt, restrain
from mergebot.onboarding.editing import Absence, Change, Findings
from mergebot.onboarding.events import Events
from mergebot.onboarding.patch import Patched

Workflows = Mapping[str, Workflow]

_READS_PLAN = re.compile(r"(?:^\.|mergebot)/actions/plan$|\bmergebot plan\b", re.MULTILINE)


def patch_workflows(workflows: Workflows, scripts: Scripts, base: str | None) -> Patched:
    called = {
        caller_of(path) for path, one in workflows.items() if triggers.path_filter(one, "push")
    } & workflows.keys()
    workflows = {path: one for path, one in workflows.items() if path not in called}  # they are written anew
    candidates = _candidates(workflows, base)
    shunning = [one.path for one in candidates if triggers.shuns_builds(one) and caller_of(one.path) not in called]
    obstacles = {one.path: obstacle for one in candidates if (obstacle := _obstacle(one, workflows, shunning, base))}
    chosen = [one for one in candidates if one.path not in obstacles]
    findings = list(_findings(chosen, workflows))
    changes = [one for one in findings if isinstance(one, Change)]
    unpatched = Patched(workflows, scripts)
    after = unpatched.applying(changes)
    failed = [path for path, text in after.items() if text is None]
    # A workflow must not start on builds if it, or what it calls, could not be made safe for them.
    for one in chosen:
        if path := next((path for path in files_of(one, workflows) if path in failed), None):
            obstacles[one.path] = Note(path, 1, "the file cannot be edited safely. Adapt it by hand")
    patched = unpatched.writing({path: text for path, text in after.items() if path not in obstacles})
    notes = [one for one in findings if isinstance(one, Note) and one.path not in failed]
    notes += [Note(path, 1, "It cannot be edited safely. Adapt it by hand.") for path in failed]
    notes += [note for path in patched.texts if path in workflows for note in _generated(workflows[path])]
    absences = [one for one in findings if isinstance(one, Absence)]
    for one in candidates:
        if one.path in obstacles:
            is_gap = one.path not in shunning
            absences += [Absence(one.path, job.id, obstacles[one.path], is_gap) for job in _tests(one, workflows)]
    return replace(
        patched,
        testing=[one.path for one in chosen if one.path not in obstacles],
        notes=sorted(set(notes)),
        absences=list(dict.fromkeys(absences)),
        mended=sorted({(change.path, change.mends) for change in changes if change.mends}),
    )


def _candidates(workflows: Workflows, base: str | None) -> list[Workflow]:
    """Those that test changes before they are merged. Failing that, those that test pushes to the base."""
    tests = [one for one in workflows.values() if _tests(one, workflows)]
    usual = [one for one in tests if _tests_changes(one, base) or _tests_with_secrets(one, base)]
    pushed = (one for one in tests if "push" in one.events and triggers.admits(one.events["push"], base or "main"))
    return usual or [one for one in pushed if _is_plain_ci(one)]


def _tests_changes(workflow: Workflow, base: str | None) -> bool:
    if triggers.tests_pull_requests(workflow, base) or "merge_group" in workflow.events:
        return True
    if tests_topics(workflow) or triggers.sees_builds(workflow):
        return True
    sometimes = triggers.meets_pull_requests(workflow, "pull_request", base)
    return sometimes and any(map(roles.looks_like_a_test, workflow.jobs.values()))


def _tests_with_secrets(workflow: Workflow, base: str | None) -> bool:
    """`pull_request_target` tests a change only if it checks out the change."""
    jobs = (job for job in workflow.jobs.values() if roles.looks_like_a_test(job))
    users = (node for job in jobs for node in (job.node, *(step.node for step in job.steps)))
    given = (one.text for node in users for one in node["with"].scalars())
    checks_out = any(
        re.search(r"pull_request\.(?:head\.(?:sha|ref)|merge_commit)|head_ref|refs/pull/", t) for t in given
    )
    return checks_out and triggers.meets_pull_requests(workflow, "pull_request_target", base)


def _is_plain_ci(workflow: Workflow) -> bool:
    names = " ".join([workflow.title, *workflow.jobs])
    return roles.sounds_like_a_test(names) and not roles.sounds_like_a_release(workflow.title)


def _tests(workflow: Workflow, workflows: Workflows) -> list[WorkflowJob]:
    """The jobs that are, or may be, or call tests."""
    events = Events.of([workflow])

    def is_test(job: WorkflowJob, within: Workflow) -> bool:
        may_test = roles.role_of(job, within) in (Role.TEST, Role.UNCLEAR)
        return may_test and (events.on_pull_requests(job.condition) or "pull_request_target" in workflow.events)

    def calls_tests(job: WorkflowJob) -> bool:
        called = with_called(workflows[job.calls], workflows)
        return any(
            is_test(inner, one) and inner.calls not in workflows for one in called for inner in one.jobs.values()
        )

    jobs = (job for job in workflow.jobs.values() if is_test(job, workflow))
    return [job for job in jobs if job.calls not in workflows or calls_tests(job)]


def files_of(workflow: Workflow, workflows: Workflows) -> Iterator[str]:
    """Its own, and those of the workflows and actions that it uses."""
    for one in with_called(workflow, {**workflows, workflow.path: workflow}):
        yield one.path
        actions = (step.composite for job in one.jobs.values() for step in job.steps if step.composite)
        yield from (path for action in actions for path in files_of(action, {}))


def _obstacle(workflow: Workflow, workflows: Workflows, shunning: list[str], base: str | None) -> Note | None:
    on = workflow.node.keys["on"].line
    if workflow.path in shunning:
        return workflow.note(on, "its `push` filter keeps it off builds")
    if not _tests_changes(workflow, base) and _tests_with_secrets(workflow, base):
        return workflow.note(on, "it tests on `pull_request_target`. Add `push` for `mergebot/**` by hand")
    steps = (step for job in workflow.jobs.values() for step in job.steps)
    if planner := next((step for step in steps if _READS_PLAN.search(f"{step.action}\n{step.commands}")), None):
        text = "it reads the plan, so what it proves depends on the jobs' names. Write its jobs by hand"
        return workflow.note(planner.node.line, text)
    return None


def _findings(chosen: list[Workflow], workflows: Workflows) -> Findings:
    roots = defaultdict(list)
    for workflow in chosen:
        yield from (Change(workflow.path, edit) for edit in triggers.trigger_edits(workflow))
        for one in with_called(workflow, workflows):
            roots[one.path].append(workflow)
    for path, its_roots in roots.items():
        yield from adapt(workflows[path], Events.of(its_roots))
    started = [*chosen, *(one for one in workflows.values() if triggers.sees_builds(one) or "create" in one.events)]
    others = {one.path: one for workflow in started for one in with_called(workflow, workflows)}
    for workflow in (one for path, one in others.items() if path not in roots):
        yield from restrain(workflow, IS_BUILD)
    for workflow in workflows.values():
        if workflow.path not in others and _follows_builds(workflow, started):
            yield from restrain(workflow, FOLLOWS_BUILD)


def _follows_builds(workflow: Workflow, started: Iterable[Workflow]) -> bool:
    filters = workflow.node["on"]["workflow_run"]
    names = [one.node["name"].text or one.path for one in started]
    return triggers.admits(filters, triggers.A_BUILD) and any(matches(filters["workflows"].texts, n) for n in names)


def _generated(workflow: Workflow) -> Iterator[Note]:
    for number, line in enumerate(workflow.text.lower().splitlines()[:10], 1):
        if line.startswith("#") and ("generated" in line or "do not edit" in line):
            yield workflow.note(number, "This file is generated. Make the patch's edits in its source as well.")
            return
