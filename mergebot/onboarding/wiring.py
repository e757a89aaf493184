"""Edits after which a build runs only the jobs in its plan, and all that those need.

A workflow's job gets a guard that names the config's jobs which want it. It is skipped if the plan leaves them all out.
A matrix of packages gets an `exclude` row for each leg, in the same terms.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from mergebot.actions import roles
from mergebot.actions.expressions import BUILD, IS_BUILD, bare, holds
from mergebot.actions.guards import caller_of, guarded, guards_of, has, names_in
from mergebot.actions.source import Edit, Node, lines_after, removing_item, replacing
from mergebot.actions.workflows import Workflow, WorkflowJob, with_called
from mergebot.onboarding import selections, triggers
from mergebot.onboarding.callers import caller_text
from mergebot.onboarding.checks import Leg
from mergebot.onboarding.editing import Change
from mergebot.onboarding.mapping import Section
from mergebot.onboarding.patch import Patched, Place
from mergebot.planning.commit_messages import JOB

_LONGEST_EXPRESSION = 20_000  # GitHub allows 21,000 characters

Names = set[str]


def overrule_filters(patched: Patched) -> Patched:
    workflows = _on_builds(patched, patched.testing)
    changes = (
        change
        for workflow in workflows
        for job in workflow.jobs.values()
        for change in selections.overruling(job, workflow, patched.scripts)
    )
    return patched.writing(patched.applying(changes))


def wire(patched: Patched, sections: Sequence[Section]) -> Patched:
    wanted = _Wanted(patched, sections)
    workflows = _on_builds(patched, patched.testing)
    changes = (Change(one.path, edit) for one in workflows for edit in wanted.edits(one))
    callers = {
        caller_of(path): caller_text(patched.workflows[path], patched.workflows, sorted(wanted.of_workflow[path]))
        for path in patched.testing
        if triggers.path_filter(patched.workflows[path], "push")
    }
    return patched.writing({**patched.applying(changes), **callers})


def _on_builds(patched: Patched, roots: Iterable[str]) -> list[Workflow]:
    called = (one for path in roots for one in with_called(patched.workflows[path], patched.workflows))
    return list({one.path: one for one in called}.values())


class _Wanted:
    """The names of the config's jobs for which each workflow, job and leg must run."""

    def __init__(self, patched: Patched, sections: Sequence[Section]) -> None:
        self._patched = patched
        self.of_workflow: dict[str, Names] = defaultdict(set)
        self._of_job: dict[Place, Names] = defaultdict(set)
        self._of_leg: dict[Leg, Names] = defaultdict(set)
        self._for_others: dict[Place, Names] = defaultdict(set)  # those that want it because they need it
        entries = [entry for section in sections for entry in section.entries if "only" not in entry.settings]
        # No build is ever without the only job.
        for section in sections if len(entries) > 1 or any("each" in one.settings for one in entries) else ():
            for entry in (entry for entry in section.entries if "only" not in entry.settings):
                self.of_workflow[section.workflow.path].add(entry.name)
                for check in entry.checks:
                    for place in check.route:
                        self._want(place, entry.name)
                    for leg in check.legs:
                        self._of_leg[leg].add(entry.name.replace("{package}", check.package or "{package}"))
        for workflow in _on_builds(patched, patched.testing):
            for job in (job for job in workflow.jobs.values() if job.calls in patched.workflows):
                self.of_workflow[job.calls] |= self._names(job, workflow)

    def _want(self, place: Place, name: str) -> None:
        self._of_job[place].add(name)
        workflow = self._patched.workflows[place[0]]
        for need in workflow.needed_by(workflow.jobs[place[1]]):
            called = _on_builds(self._patched, [need.calls] if need.calls in self._patched.workflows else [])
            for one in [(workflow.path, need.id), *((inner.path, job) for inner in called for job in inner.jobs)]:
                self._for_others[one].add(name)

    def _names(self, job: WorkflowJob, workflow: Workflow) -> Names:
        """What proves nothing and is not needed, such as a summary, runs whenever any of the workflow does."""
        place = workflow.path, job.id
        return self._of_job[place] | self._for_others[place] or self.of_workflow[workflow.path]

    def edits(self, workflow: Workflow) -> Iterator[Edit]:
        jobs = [job for job in workflow.jobs.values() if holds(job.condition, BUILD) is not False]
        guards = {job.id: self._guards(job, workflow) for job in jobs}
        is_started = workflow.path in self._patched.testing and triggers.sees_builds(workflow)
        as_callers = [sorted(self.of_workflow[workflow.path])]
        is_needless = not is_started and all(one == as_callers for one in guards.values())
        for job in jobs:
            yield from _guarding(workflow, job, [] if is_needless else guards[job.id])
            yield from _excluding(workflow, job, self._rows(job, workflow))

    def _guards(self, job: WorkflowJob, workflow: Workflow) -> list[list[str]]:
        guards = [self._names(job, workflow)]
        if roles.role_of(job, workflow) is roles.Role.SUMMARY and not _accepts_skips(job):
            guards += (self._names(need, workflow) for need in workflow.needed_by(job))
        shortest = {tuple(sorted(one)) for one in guards if one and not any(other < one for other in guards if other)}
        return [list(names) for names in sorted(shortest)]

    def _rows(self, job: WorkflowJob, workflow: Workflow) -> list[tuple[str, list[str]]]:
        """Each row's axis, and the lines of its value."""
        place = workflow.path, job.id
        legs = {leg: names for leg, names in self._of_leg.items() if leg.place == place}
        if len({frozenset(names) for names in legs.values()}) < 2:
            return []
        others = self._for_others[place] if _hands_on(job, self._patched.workflows) else set()
        rows: list[tuple[str, list[str]]] = []
        for leg, names in legs.items():
            lines = [f"${{{{ {IS_BUILD}", *(f"&& {has(name)}" for name in sorted(names | others))]
            if not rows:  # a matrix must keep one leg
                planned = [has(name, JOB) for name in sorted(set().union(*legs.values()) - names)] or ["false"]
                lines += [f"&& ({planned[0]}", *(f"|| {one}" for one in planned[1:])]
                lines[-1] += ")"
            if len(" ".join(lines)) > _LONGEST_EXPRESSION:
                lines = [lines[0], f"&& {has(min(names))} && false"]
            value = leg.value.replace("'", "''")
            rows.append((leg.axis, [*lines, f"&& '{value}' || '' }}}}"]))
        return rows


def _accepts_skips(summary: WorkflowJob) -> bool:
    """Whether it plainly asks only about failures. Any other is skipped along with a job that it needs."""
    steps = (node for step in summary.steps for key, node in step.node.fields.items() if key != "name")
    text = "\n".join(
        [summary.condition, *(one.text for node in (summary.node["env"], *steps) for one in node.scalars())]
    )
    return not re.search(r"skipped|success|alls-green", text) and (
        "failure" in text or not roles.reads_results(summary)
    )


def _hands_on(job: WorkflowJob, workflows: Mapping[str, Workflow]) -> bool:
    """Whether the jobs that need it may take something from each leg. If not, they only wait for it."""
    if job.calls:
        inner = with_called(workflows[job.calls], workflows) if job.calls in workflows else ()
        jobs = [one for workflow in inner for one in workflow.jobs.values() if not one.calls]
        return not jobs or any(_hands_on(one, workflows) for one in jobs)
    keeps = (re.search("upload|cache|docker/", step.action) for step in roles.every_step(job))
    return bool(job.node["outputs"]) or roles.has_secrets(job.node) or any(keeps)


def _guarding(workflow: Workflow, job: WorkflowJob, guards: list[list[str]]) -> Iterator[Edit]:
    text, node, condition = workflow.text, job.node, job.node["if"]
    is_shared = text[node.start] in "*&" or condition.shared
    lines = guarded(job.condition, guards) or ["success()"]
    is_writable = not is_shared and "${{" not in bare(job.condition) and len(" ".join(lines)) < _LONGEST_EXPRESSION
    if guards == guards_of(condition.text) or not is_writable:
        return
    first = next(iter(node.fields))
    column = node.keys[first].column
    if node.flow and "if" in node:
        yield replacing(condition, _quoted(lines))
    elif node.flow:
        yield Edit(node.keys[first].start, node.keys[first].start, f"if: {_quoted(lines)}, ")
    elif "if" in node:
        # A comment after the old value moves up beside the `>-`, since it would otherwise be part of the new one.
        comment = re.split(r"\r?\n", text[condition.end :], maxsplit=1)[0]
        folded = "".join(f"\n{' ' * column}  {line}" for line in lines)
        yield Edit(node.keys["if"].end, condition.end + len(comment), f": >-{comment.rstrip()}{folded}")
    else:
        yield lines_after(text, workflow.node["jobs"].keys[job.id], column, "if: >-", *(f"  {line}" for line in lines))


def _excluding(workflow: Workflow, job: WorkflowJob, rows: list[tuple[str, list[str]]]) -> Iterator[Edit]:
    text, matrix = workflow.text, job.node["strategy"]["matrix"]
    exclude = matrix["exclude"]
    old = [row for row in exclude.items if any(names_in(one.text) for one in row.scalars())]
    if [row.plain() for row in old] == [{axis: " ".join(lines)} for axis, lines in rows] or matrix.shared:
        return
    kept = [row for row in exclude.items if row not in old]
    if matrix.flow or exclude.flow:
        items = [*(text[row.start : row.end] for row in kept), *(f"{{{axis}: {_quoted(one)}}}" for axis, one in rows)]
        yield _setting_rows(matrix, f"[{', '.join(items)}]")
        return
    dash = text.rfind("-", 0, exclude.items[0].start) if exclude.items else 0
    column = dash - text.rfind("\n", 0, dash) - 1 if dash else next(iter(matrix.keys.values())).column
    lines = [line for axis, value in rows for line in (f"- {axis}: >-", *(f"    {one}" for one in value))]
    if "exclude" in matrix:
        yield from (removing_item(text, row) for row in old)
        yield (
            lines_after(text, exclude, column, *lines) if rows or kept else lines_after(text, exclude, column + 2, "[]")
        )
    else:
        yield lines_after(text, matrix, column, "exclude:", *(f"  {line}" for line in lines))


def _setting_rows(matrix: Node, value: str) -> Edit:
    if "exclude" in matrix:
        return replacing(matrix["exclude"], value)
    end = list(matrix.fields.values())[-1].end
    return Edit(end, end, f", exclude: {value}")


def _quoted(lines: Iterable[str]) -> str:
    return json.dumps(" ".join(lines), ensure_ascii=False)
