"""The events for which a workflow was written, and so what a build should resemble in it."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

from mergebot.actions.expressions import (
    ANY_PULL_REQUEST,
    BUILD,
    LATER_PUSH,
    MERGE_GROUP,
    PULL_REQUEST,
    Context,
    bare,
    holds,
)
from mergebot.actions.rewriting import NAMED_BASE, Rewriter
from mergebot.actions.triggers import tests_topics
from mergebot.actions.workflows import Workflow, WorkflowJob

_LABELS = "github.event.pull_request.labels"


@dataclass(frozen=True)
class Events:
    pull_request: bool
    merge_group: bool
    pushes: bool  # pushes test changes too: those to topic branches, or all that there is
    skipped: Collection[str] = field(default=())  # of the jobs that the job in question needs, those off builds

    @classmethod
    def of(cls, roots: Collection[Workflow]) -> "Events":
        """`roots` are the workflows whose runs include the one in question."""
        pull_request = any("pull_request" in one.events for one in roots)
        merge_group = any("merge_group" in one.events for one in roots)
        pushes = any(map(tests_topics, roots)) or not (pull_request or merge_group)
        return cls(pull_request, merge_group, pushes)

    def on_pull_requests(self, condition: str) -> bool:
        """Whether some change may meet the condition before it is merged."""
        events = (ANY_PULL_REQUEST, self.pull_request), (MERGE_GROUP, self.merge_group), (LATER_PUSH, self.pushes)
        return any(holds(condition, event) is not False for event, applies in events if applies)

    def condition(self, condition: str, *, in_step: bool = False, unanswered: tuple[str, ...] = ()) -> str | None:
        """The condition that builds need, without `${{ }}`. None if it is only for merged code or other events."""
        condition = bare(condition)
        actual = self._with_results(BUILD, "skipped")
        if "mergebot" in condition and holds(condition, BUILD) is not False:
            return condition  # its author has builds in mind
        if not self.on_pull_requests(condition):
            return None
        if holds(condition, actual) and not NAMED_BASE.search(condition):
            return condition
        events = [
            *([PULL_REQUEST] if self.pull_request else []),
            *([MERGE_GROUP] if self.merge_group else []),
            *([LATER_PUSH] if self.pushes else []),
            ANY_PULL_REQUEST,  # what only some pull requests run, such as those with a label
        ]
        like = next((event for event in events if holds(condition, event) is not False), events[0])
        like = {name: value for name, value in like.items() if not name.startswith(_LABELS)}  # any label may be on
        rewriter = Rewriter(self._with_results(like, "success"), in_step, actual, unanswered)
        return rewriter.condition(condition)

    def values(self, text: str, *, in_step: bool = False) -> Rewriter:
        """For the expressions in `text`."""
        queued = self.merge_group and ("merge_group" in text or not self.pull_request)
        like = MERGE_GROUP if queued else PULL_REQUEST if self.pull_request else LATER_PUSH
        results: Mapping[str, str] = {f"needs.{job.lower()}.result": "'success'" for job in self.skipped}
        return Rewriter(like, in_step, values=results)

    def without(self, skipped: Collection[str]) -> "Events":
        return replace(self, skipped=skipped)

    def _with_results(self, event: Context, result: str) -> Context:
        return {**event, **{f"needs.{job.lower()}.result": result for job in self.skipped}}


def set_by_labels(job: WorkflowJob, workflow: Workflow) -> Iterator[str]:
    """The variables and outputs through which a job's conditions may ask for a label."""

    def within(one: WorkflowJob) -> Iterator[str]:
        variables = {**workflow.node["env"].fields, **one.node["env"].fields}
        yield from (f"env.{name}".lower() for name, value in variables.items() if _LABELS in value.text)
        for step in one.steps:
            text = "\n".join(scalar.text for scalar in step.node.scalars())
            if _LABELS in text and not re.search(r"\bgit diff|\b(?:steps|needs)\.", text):
                yield f"steps.{step.node['id'].text}.outputs".lower()

    yield from within(job)
    for need in (workflow.jobs[name] for name in job.needs if name in workflow.jobs):
        for name, value in need.node["outputs"].fields.items():
            if any(source in value.text.lower() for source in (_LABELS, *within(need))):
                yield f"needs.{need.id}.outputs.{name}".lower()
