"""Whether the workflows would give the queue the checks that its jobs need."""

import difflib
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from mergebot.actions.expressions import IS_BUILD, Context, bare, is_kept_off
from mergebot.actions.guards import caller_of, off_builds
from mergebot.actions.naming import overlaps
from mergebot.actions.roles import may_be_a_test
from mergebot.actions.triggers import PATH_FILTERS, admits, is_started
from mergebot.actions.workflows import FOLDER, Scripts, Unreadable, Workflow, read_workflow
from mergebot.config import CONFIG_PATH
from mergebot.diagnosis.concurrency import KEY, Groups
from mergebot.diagnosis.findings import Cause, Finding, distinct
from mergebot.diagnosis.producers import Guard, Producer, build_context, producers, pull_request_context, upstream
from mergebot.planning.model import Job
from mergebot.planning.text import code, listed

_PULL_REQUEST_EVENTS = ("pull_request", "pull_request_target")
_READS_PLAN = re.compile(r"actions/plan\b|mergebot plan\b")
_OR_ONLY = f"If it is meant for pull requests alone, give its job `only: pull_request` in `{CONFIG_PATH}`."

_Made = tuple[Workflow, Producer]  # the workflow is the one that an event starts


@dataclass(frozen=True)
class Setting:
    """What is known of the builds in question."""

    base: str
    default_branch: str
    ignored: Collection[str] = ()  # globs of files that no job reads
    changed: Collection[str] | None = None  # of one real build


class Ci:
    """The workflows of one tree, given by path."""

    def __init__(self, files: Mapping[str, bytes], setting: Setting, scripts: Scripts | None = None) -> None:
        self._files, self._setting, self._branch = files, setting, f"mergebot/{setting.base}/{KEY}"
        read = {path: _read(path, content, scripts or Scripts()) for path, content in sorted(files.items())}
        self._workflows = {path: one for path, one in read.items() if isinstance(one, Workflow)}
        self._broken = {path: one for path, one in read.items() if isinstance(one, Finding)}
        self._on_builds = self._made(build_context(setting.base, setting.default_branch, KEY))
        self._another_build = build_context(setting.base, setting.default_branch, "0")

    def findings(self, jobs: Sequence[Job], on_pull_request: Sequence[Job] = ()) -> list[Finding]:
        found = [finding for job in jobs for finding in self.of_job(job)]
        found += [finding for job in on_pull_request for finding in self._of_pull_request(job)]
        return distinct([*found, *(replace(one, stalls=False) for one in self._broken.values())])

    def uncovered(self, jobs: Sequence[Job]) -> Iterator[Finding]:
        """The checks that pull requests get, and that none of these jobs waits for."""

        def covers(job: Job, root: Workflow, name: str) -> bool:
            checks = job.checks or ("*" if job.workflow else job.name,)
            return job.workflow in (None, root.file) and any(overlaps(check, name) for check in checks)

        for root, one in self._on_pull_requests:
            is_run = self._tests_pull_requests(root) and not one.skipped
            if is_run and not any(covers(job, root, one.name) for job in map(off_builds, jobs)):
                problem = f"No job covers the check {code(one.name)}, so a change can land although it fails."
                fix = f"If it is a test, add it to `jobs` in `{CONFIG_PATH}`."
                place = one.workflow_of(one.job)
                yield Finding(Cause.UNCOVERED, place.path, problem, fix, stalls=False, line=one.job.line)

    def of_job(self, job: Job) -> Iterator[Finding]:
        path = f"{FOLDER}/{job.workflow}"
        if job.workflow and not any(root.path == path for root, _ in self._on_builds):
            problem = f"Job {code(job.name)} names {code(job.workflow)}, but no event starts a workflow of that name."
            fix = "Give `workflow` the name of a file in `.github/workflows`; for a reusable one, that of its caller."
            yield self._broken.get(path) or Finding(Cause.WORKFLOW, f"{CONFIG_PATH}, `workflow`", problem, fix)
        elif job.workflow and not job.checks:
            yield from self._of_whole_run(job, self._workflows[path])
        else:
            for check in job.checks or (job.name,):
                yield from self._of_check(job, check)

    def declares(self, workflow: str, job: Job) -> int:
        """How many jobs of this workflow, by its file name, give a build a check of one name that is the job's."""
        made = [(root, one) for root, one in self._on_builds if root.file == workflow and _is_named(one)]
        alike = ([one for _, one in _matching(made, job, check) if not one.skipped] for check in job.patterns)
        return max((len({id(one.job) for one in namesakes}) for namesakes in alike), default=0)

    def makers(self, job: Job) -> dict[str, bool]:
        """The workflows that have the job's check, each with whether this build must get it from there."""
        made = [*_matching(self._on_builds, job, job.name), *_matching(self._on_pull_requests, job, job.name)]
        changed = self._setting.changed or ()
        return {
            root.file: self._owes(root, one)
            or (is_started(self._files[root.path], self._branch, changed) and bool(self.declares(root.file, job)))
            for root, one in made
            if _is_named(one) and self._tests_pull_requests(root)
        }

    def _owes(self, root: Workflow, one: Producer) -> bool:
        """Whether it is a test of pull requests in a workflow that builds do not start, and nobody has said so."""
        is_meant = any("mergebot" in text.text for text in root.node["on"].scalars()) or is_kept_off(one.job.condition)
        is_meant |= caller_of(root.path) in self._workflows
        is_missing = "pull_request" in self._head_events(root) and not (self._starts(root) or is_meant)
        return is_missing and may_be_a_test(one.job, one.workflow_of(one.job))

    def producers_in(self, workflow: str) -> list[Producer]:
        return [one for root, one in self._on_builds if root.file == workflow]

    def _made(self, context: Context) -> list[_Made]:
        roots = (one for one in self._workflows.values() if set(one.events) != {"workflow_call"})
        return [(root, one) for root in roots for one in producers(root, self._workflows, context)]

    @cached_property
    def _on_pull_requests(self) -> list[_Made]:
        return self._made(pull_request_context(self._setting.base, self._setting.default_branch))

    @cached_property
    def _groups(self) -> Groups:
        running = (one for root, one in self._on_builds if self._starts(root) and not one.skipped)
        return Groups((scope for one in running for scope in one.scopes), self._another_build)

    def _starts(self, root: Workflow) -> bool:
        return "create" in root.events or ("push" in root.events and admits(root.events["push"].plain(), self._branch))

    def _of_whole_run(self, job: Job, root: Workflow) -> Iterator[Finding]:
        made = [one for workflow, one in self._on_builds if workflow is root]
        if not self._starts(root):
            yield _not_started(root, job.name)
        yield from self._filtered(root, job.name)
        if all(one.skipped for one in made):
            yield from (_skipped(one.guard, one.name) for one in made if one.guard and not job.accept_skipped)
        else:
            yield from self._left_out(root, [one.guard for one in made if one.guard and one.skipped], job.name)
        yield from self._cancelled(made)

    def _of_check(self, job: Job, check: str) -> Iterator[Finding]:
        made = _matching(self._on_builds, job, check)
        started = _matching([(root, one) for root, one in self._on_builds if self._starts(root)], job, check)
        if any(_is_named(one) for _, one in made):
            started = [(root, one) for root, one in started if _is_named(one)]
        if not started:
            # What tests pull requests is what was meant, rather than a release with a job of the same name.
            meant = [(root, one) for root, one in made if self._tests_pull_requests(root)] or made
            started = [(root, one) for root, one in meant if root is meant[0][0] and _is_named(one)]
            yield _not_started(started[0][0], check) if started else self._absent(job, check)
        shown = [(root, one) for root, one in started if not (one.skipped and one.vanishes)]
        filters = [list(self._filtered(root, check)) for root, _ in shown or started]
        if all(filters):
            yield from (finding for found in filters for finding in found)
        for root, one in shown or started:
            yield from self._guarded(job, check, root, one)
        yield from self._cancelled([one for _, one in shown])

    def _guarded(self, job: Job, check: str, root: Workflow, one: Producer) -> Iterator[Finding]:
        if one.guard is None:
            yield from self._left_out(root, one.tolerates, check)
        elif job.accept_skipped and not one.vanishes:
            return
        elif one.skipped:
            yield replace(_skipped(one.guard, check, one), stalls=_is_named(one))
        elif not _READS_PLAN.search(root.text + one.guard.workflow.text):
            yield _skipped(one.guard, check, one)

    def _left_out(self, root: Workflow, guards: Collection[Guard], name: str) -> Iterator[Finding]:
        """Jobs that pull requests run, and whose absence from builds a green check would hide."""
        for guard in guards:
            runs = any(one.job is guard.job and not one.guard for _, one in self._on_pull_requests)
            if runs and self._tests_pull_requests(root) and "mergebot" not in guard.job.condition:
                problem = f"Builds skip {code(guard.job.id)}, so {code(name)} may fail there, or pass without it."
                fix = f"If it is a test, add `|| {IS_BUILD}` to its `if:`."
                yield Finding(Cause.CONDITION, guard.workflow.path, problem, fix, stalls=False, line=guard.line)

    def _cancelled(self, made: Sequence[Producer]) -> Iterator[Finding]:
        scopes = {scope.owner: scope for one in made for scope in one.scopes}.values()
        if not made or self._starts(made[0].scopes[0].workflow):
            return self._groups.findings(scopes)
        return Groups(scopes, self._another_build).findings(scopes)  # it would bite once the trigger was mended

    def _filtered(self, root: Workflow, name: str) -> Iterator[Finding]:
        push, changed = root.node["on"]["push"], self._setting.changed
        for key in (key for key in PATH_FILTERS if key in push and "create" not in root.events):
            harmless = set(push[key].texts) <= ({"**"} if key == "paths" else set(self._setting.ignored))
            if not (harmless if changed is None else is_started(self._files[root.path], self._branch, changed)):
                problem = f"The `{key}` filter on `push` keeps {code(name)} off some builds that need it."
                fix = "Remove it from `push`, or let `mergebot init --apply --force` give builds a way around it."
                yield Finding(Cause.PATH_FILTER, root.path, problem, fix, line=push.keys[key].line)

    def _absent(self, job: Job, check: str) -> Finding:
        for root, one in _matching(self._on_pull_requests, job, check):
            if _is_named(one) and not _matching(self._on_builds, job, check):
                problem = f"The check {code(check)} has that name on pull requests, but another on builds."
                fix = "Give the job a `name` that does not depend on the event."
                place = (one.scopes[-1].workflow if one.scopes[-1].job is one.job else root).path
                return Finding(Cause.CONDITION, place, problem, fix, line=one.job.line)
        return self._unknown(check)

    def _unknown(self, check: str) -> Finding:
        word = re.compile(rf"(?<![\w-]){re.escape(check)}(?![\w-])")
        for path, finding in self._broken.items():
            if word.search(self._files[path].decode(errors="replace")):
                return finding
        names = list(dict.fromkeys(one.name for _, one in self._on_builds if _is_named(one)))
        like = [name for name in names if word.search(name)] or difflib.get_close_matches(check, names)
        fix = "If outside CI posts it, see that it also runs on pushes to `mergebot/**`. If not, correct the name"
        fix += f": the workflows have {listed(like, most=3)}." if like else "."
        problem = f"No workflow seems to produce {code(check)}, which is fine if it comes from elsewhere."
        return Finding(Cause.UNKNOWN_CHECK, f"the check {code(check)}", problem, fix, stalls=False)

    def _tests_pull_requests(self, root: Workflow) -> bool:
        return bool(self._head_events(root)) or "merge_group" in root.events

    def _head_events(self, root: Workflow) -> list[str]:
        """The events that start it on a pull request's head."""
        branches = {**dict.fromkeys(_PULL_REQUEST_EVENTS, self._setting.base), "push": "some-topic"}
        return [
            one for one, branch in branches.items() if one in root.events and admits(root.events[one].plain(), branch)
        ]

    def _of_pull_request(self, job: Job) -> Iterator[Finding]:
        for check in job.checks or (("*",) if job.workflow else (job.name,)):
            roots = [root for root, _ in _matching(self._on_pull_requests, job, check)]
            filters = [(root, root.events[event]) for root in roots for event in self._head_events(root)]
            lines = [next((on.keys[key].line for key in PATH_FILTERS if key in on), 0) for _, on in filters]
            waits = f"{code(job.name)} must pass on the pull request before it is queued, but"
            if not roots:
                yield self._unknown(check if check != "*" else job.name)
            elif not filters:
                problem, fix = f"{waits} pull requests do not start this workflow.", "Add `pull_request` to `on`."
                yield Finding(Cause.PULL_REQUEST_CHECK, roots[0].path, problem, fix, False, _on_line(roots[0]))
            elif all(lines):
                problem = f"{waits} never appears on one that this filter leaves out."
                fix = f"Remove the filter, or name the job in `{CONFIG_PATH}` instead of requiring the check."
                yield Finding(Cause.PULL_REQUEST_CHECK, filters[0][0].path, problem, fix, False, lines[0])


def _read(path: str, content: bytes, scripts: Scripts) -> Workflow | Finding:
    fix = "Repair it: GitHub runs no job of an invalid workflow."
    try:
        workflow = read_workflow(path, content.decode(errors="replace"), scripts)
    except Unreadable as error:
        problem = f"It is not a valid workflow: {code(error.note.text.removeprefix('Left out: ').rstrip('.'))}."
        return Finding(Cause.WORKFLOW, path, problem, fix, line=error.note.line)
    try:
        upstream(workflow)
    except ValueError as error:
        problem = f"{code(str(error))} needs itself, or a job that does not exist."
        return Finding(Cause.WORKFLOW, path, problem, fix, line=workflow.jobs[str(error)].line)
    return workflow


def _matching(made: Sequence[_Made], job: Job, check: str) -> list[_Made]:
    """The checks that `check` stands for. A name that is partly computed counts only if there is no better match."""
    found = [(root, one) for root, one in made if job.workflow in (None, root.file) and overlaps(check, one.name)]
    exact = [(root, one) for root, one in found if one.name == check]
    return exact or [(root, one) for root, one in found if _is_named(one)] or found


def _is_named(one: Producer) -> bool:
    """A name that is wholly computed matches any check, and so is no evidence against a workflow."""
    return any(letter.isalnum() for letter in one.name)


def _on_line(root: Workflow) -> int:
    return root.node.keys["on"].line


def _not_started(root: Workflow, name: str) -> Finding:
    on = root.node["on"]
    push = on["push"]
    if "branches" in push:
        line, fix = push.keys["branches"].line, "Add `'mergebot/**'` at the end of `branches`."
    elif "branches-ignore" in push:
        line, fix = push.keys["branches-ignore"].line, "Have `branches-ignore` let `mergebot/**` through."
    elif "push" in on:
        line, fix = on.keys["push"].line, "Add `branches: ['mergebot/**']` to `push`."
    else:
        line, fix = _on_line(root), "Add `push: {branches: ['mergebot/**']}` to `on`."
    problem = f"This workflow does not run on pushes to `mergebot/**`, so builds never get {code(name)}."
    return Finding(Cause.TRIGGER, root.path, problem, f"{fix} {_OR_ONLY}", line=line)


def _skipped(guard: Guard, check: str, made: Producer | None = None) -> Finding:
    condition = code(f"if: {bare(guard.job.condition)}", limit=160)
    what = code(check) if made is None or made.job is guard.job else f"{code(guard.job.id)}, and with it {code(check)},"
    if guard.certain:
        problem = f"{condition} skips {what} on builds, which are pushes to `mergebot/**`."
        fix = f"Let builds in with `|| {IS_BUILD}`. {_OR_ONLY}"
    else:
        problem = f"{condition} may skip {what} on a build, and a skip is no proof."
        fix = f"Let builds in with `|| {IS_BUILD}`, or set `accept_skipped` on the job in `{CONFIG_PATH}`."
    if guard.certain and re.search(r"(?<!!)\bfailure\(|'failure'", guard.job.condition):
        fix = f"It is meant to run only after a failure, so set `accept_skipped` on its job in `{CONFIG_PATH}`."
    return Finding(Cause.CONDITION, guard.workflow.path, problem, fix, guard.certain, guard.line)
