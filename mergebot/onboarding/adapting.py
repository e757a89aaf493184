"""Edits to the jobs of a workflow that builds will start, and notes on what cannot be edited safely.

No edit here changes what happens on any other branch or event.
"""

import re
from collections.abc import Callable, Iterator
from graphlib import CycleError, TopologicalSorter

from mergebot.actions import roles
from mergebot.actions.expressions import (
    AFTER_BUILD,
    BUILD,
    IS_BUILD,
    UNDECIDED,
    Context,
    bare,
    build,
    holds,
    is_kept_off,
    pull_request,
    render,
)
from mergebot.actions.roles import Role
from mergebot.actions.source import Node, replacing, scalar
from mergebot.actions.workflows import Note, Workflow, WorkflowJob
from mergebot.onboarding.editing import Absence, Change, Findings, guard, keep_off, rewriting, setting
from mergebot.onboarding.events import Events, set_by_labels
from mergebot.onboarding.steps import Steps

_DESPITE_SKIPS = re.compile(r"\b(?:always|cancelled|failure)\s*\(", re.IGNORECASE)
_VALUES = ("strategy", "with", "runs-on", "container", "services", "continue-on-error", "defaults", "outputs")


def adapt(workflow: Workflow, events: Events) -> Findings:
    """Let the tests run on builds, and nothing else."""
    yield from _separate_builds(workflow.node["concurrency"], workflow)
    yield from _Jobs(workflow, events).adapt()


def restrain(workflow: Workflow, is_build: str) -> Findings:
    """For a workflow that is no test, but that builds set off all the same: they must not make it release."""
    # A run that follows another is on the default branch, so a condition on its own ref holds nothing back.
    context = BUILD if is_build == IS_BUILD else AFTER_BUILD
    for job in workflow.jobs.values():
        if releases(job, workflow) and holds(job.condition, context) is not False:
            yield guard(workflow, job.node, is_build=is_build)
            yield workflow.note(job.line, f"The patch keeps `{job.id}` off builds: it seems to release or deploy.")


def releases(job: WorkflowJob, workflow: Workflow) -> bool:
    pushes = (switch.text != "false" for step in job.steps if (switch := roles.push_switch(step)))
    ships = roles.role_of(job, workflow) in (Role.RELEASE, Role.UNCLEAR) or bool(job.node["environment"])
    return ships or any(pushes) or any(roles.publishes(step, job) for step in job.steps)


class _Jobs:
    def __init__(self, workflow: Workflow, events: Events) -> None:
        self._workflow, self._events = workflow, events
        self._off: set[str] = set()  # builds skip them
        self._later: set[str] = set()  # of those, the ones that pull requests skip too
        self._after_skip: set[str] = set()  # they need one that is off, however indirectly
        self._missing: list[str] = []  # outputs that builds lack
        self._unanswered: list[str] = []

    def adapt(self) -> Findings:
        jobs = self._workflow.jobs
        try:
            order = list(TopologicalSorter({job.id: job.needs for job in jobs.values()}).static_order())
        except CycleError:
            order = list(jobs)
        for job in (jobs[name] for name in order if name in jobs):
            findings = list(self._job(job))
            if any(isinstance(one, Absence) for one in findings):
                self._missing.append(f"needs.{job.id.lower()}.outputs")
            yield from findings

    def _job(self, job: WorkflowJob) -> Findings:
        workflow, role = self._workflow, roles.role_of(job, self._workflow)
        events = self._events.without([need for need in job.needs if need in self._off - self._later])
        condition = events.condition(job.condition, unanswered=(*self._unanswered, *set_by_labels(job, workflow)))
        if UNDECIDED in job.condition:
            why = f"it may deploy, and may also test. If it tests nothing, take `&& {UNDECIDED}` out of its `if:`"
            yield from self._keep_off(job, why, is_gap=True)
        elif is_kept_off(job.condition):
            yield from self._keep_off(job, "its `if:` keeps it off builds")
        elif self._later.intersection(job.needs) and not _DESPITE_SKIPS.search(job.condition):
            self._off.add(job.id)
            self._later.add(job.id)
        elif condition is not None and role is Role.TEST and _only_on_request(job, role, events):
            why = f"only some pull requests run it, with secrets. If it is a test, make its `if:` true for `{IS_BUILD}`"
            yield from self._keep_off(job, why, is_gap=True)
        elif condition is not None and role in roles.REASONS and _only_on_request(job, role, events):
            self._off.add(job.id)
            yield from keep_off(workflow, job.node)
        elif condition is None or _only_on_request(job, role, events):
            self._off.add(job.id)
            self._later.add(job.id)
            if holds(job.condition, BUILD) is not False:
                yield guard(workflow, job.node)
                yield workflow.note(job.line, f"The patch keeps `{job.id}` off builds, since pull requests skip it.")
        elif role in roles.REASONS:
            yield from self._keep_off(job, roles.REASONS[role], is_gap=role is Role.UNCLEAR)
        elif role is Role.SUMMARY and self._off.intersection(job.needs) - self._later and _refuses_skips(job):
            yield from self._keep_off(job, "it would fail for the jobs that builds skip")
        else:
            yield from self._run(job, condition, events)
            yield from _review_summary(job, workflow) if role is Role.SUMMARY else ()

    def _keep_off(self, job: WorkflowJob, why: str, *, is_gap: bool = False) -> Findings:
        self._off.add(job.id)
        yield Absence(self._workflow.path, job.id, self._workflow.note(job.line, why), is_gap)
        yield from keep_off(self._workflow, job.node, undecided=is_gap)

    def _run(self, job: WorkflowJob, condition: str, events: Events) -> Findings:
        workflow = self._workflow
        if (self._after_skip | (self._off - self._later)).intersection(job.needs):
            self._after_skip.add(job.id)
            yield from self._lacking_artifacts(job)
            if not _DESPITE_SKIPS.search(condition):
                # GitHub skips all that comes after a skipped job, however far down the chain.
                passed = (f" && needs.{need}.result == 'success'" for need in job.needs if need not in self._off)
                ready = f"{IS_BUILD} && !cancelled(){''.join(passed)} || success()"
                condition = f"({ready}) && ({condition.replace('success()', 'true')})" if condition else ready
        if condition != bare(job.condition):
            is_skipped = job.id in self._after_skip or holds(job.condition, BUILD) is False
            line = (job.node["if"].line or job.line) if is_skipped else 0
            yield setting(workflow, job.node, "if", f"${{{{ {condition} }}}}", line)
        yield from _separate_builds(job.node["concurrency"], workflow)
        if job.calls and job.node["secrets"] and "@" in job.calls:
            yield workflow.note(job.line, f"Builds will pass secrets to `{job.calls}`. Make sure that it only tests.")
        skipped = (workflow.jobs[need] for need in job.needs if need in self._off - self._later)
        follows_deployment = any(releases(one, workflow) for one in skipped)
        steps = Steps(job, workflow, events, list(self._unanswered), list(self._missing), follows_deployment)
        yield from steps.adapt()
        for key in (*_VALUES, "if", "env"):
            for node in job.node[key].scalars():
                yield from self._value(job, key, node, events)
        for name, node in job.node["outputs"].fields.items():
            for outputs, known in (steps.missing, self._missing), (steps.unanswered, self._unanswered):
                if any(one in node.text.lower() for one in outputs):
                    known.append(f"needs.{job.id}.outputs.{name}".lower())

    def _value(self, job: WorkflowJob, key: str, node: Node, events: Events) -> Findings:
        for output in (*self._missing, *(() if key == "if" else self._unanswered)):
            if output in node.text.lower() and key != "outputs":
                yield self._gap(job, node, f"builds do not get a true `{output}`")
        if key in _VALUES:
            rewriter = events.values(node.text)
            yield from rewriting(self._workflow, node, rewriter.value)
            for _, expression in roles.blanks(node, rewriter=rewriter):
                yield self._gap(job, node, f"`{expression}` needs a pull request")

    def _lacking_artifacts(self, job: WorkflowJob) -> Iterator[Absence]:
        skipped = (self._workflow.jobs[need] for need in job.needs if need in self._off)
        if any("upload-artifact" in step.action for one in skipped for step in one.steps):
            for step in (step for step in job.steps if "download-artifact" in step.action):
                yield self._gap(job, step.node, "builds skip a job whose artifact it may need")

    def _gap(self, job: WorkflowJob, node: Node, why: str) -> Absence:
        return Absence(self._workflow.path, job.id, Note(self._workflow.path, node.line, why), is_gap=True)


def _only_on_request(job: WorkflowJob, role: Role, events: Events) -> bool:
    """What only a label or the like starts is wanted on every build only if it is a test, or can do no harm."""
    usual = events.merge_group or any(holds(job.condition, event) is not False for event in (BUILD, pull_request()))
    return not usual and not (role is Role.TEST and (roles.looks_like_a_test(job) or _is_harmless(job)))


def _is_harmless(job: WorkflowJob) -> bool:
    grants = (one.text for one in job.node["permissions"].scalars())
    return not (job.calls or roles.has_secrets(job.node) or any("write" in one for one in grants))


def _refuses_skips(summary: WorkflowJob) -> bool:
    """Whether it judges all its needs at once, in a way that a skip may not satisfy."""
    text = "\n".join(one.text for one in summary.node.scalars())
    wholesale = re.search(r"needs\.\*|tojson\(\s*needs", text, re.IGNORECASE)
    return bool(wholesale and re.search(r"skipped|success|alls-green", text))


def _review_summary(job: WorkflowJob, workflow: Workflow) -> Findings:
    instead = "The config does not rely on it, but as a required check it lets failures through."
    if not any(status in job.condition for status in ("always()", "cancelled()", "failure()")):
        yield workflow.note(job.line, f"`{job.id}` is skipped when a job that it needs fails. {instead}")
    elif not roles.reads_results(job) and "failure()" not in job.condition:
        yield workflow.note(job.line, f"`{job.id}` is green even when a job that it needs fails. {instead}")


def _separate_builds(concurrency: Node, workflow: Workflow) -> Findings:
    """Builds in one concurrency group cancel one another: even a waiting run gives way to a newer one."""
    group = concurrency["group"] or concurrency

    def is_shared(event: Callable[[str], Context]) -> bool:
        return len({render(group.text, {**event(key), "github.workflow": workflow.file}) for key in "12"}) == 1

    if not group.text or not is_shared(build):
        return
    if is_shared(pull_request) and concurrency["cancel-in-progress"].text in ("", "false"):
        yield workflow.note(group.line, "All builds share this concurrency group, so a new one cancels one that waits.")
        return
    separated = f"{group.text.strip()}${{{{ {IS_BUILD} && github.ref || '' }}}}"
    yield Change(workflow.path, replacing(group, scalar(separated, flow=concurrency.flow)))
    yield workflow.note(group.line, "The patch gives each build its own concurrency group, or they would cancel.")
