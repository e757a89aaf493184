"""Edits after which a test's steps do on a build what they do on a pull request, publishing aside.

A build's `github.event.before` is forty zeros, and its base need not be the default branch. So an added step puts its
parent in `MERGEBOT_BASE_SHA` and the queue's base in `MERGEBOT_BASE_REF`, and a shallow checkout fetches two commits.

A script that chooses tests by both labels and the diff gives a build those for no label. If the pull request ran more,
`diagnosis.omissions` finds the skip, and the change is ejected.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from mergebot.actions import filters, roles
from mergebot.actions.expressions import BUILD, EMBEDDED, IS_BUILD, UNDECIDED, bare, holds, is_kept_off, render
from mergebot.actions.rewriting import BASE_REF, BASE_REFS, BASE_SHA, BASE_SHAS
from mergebot.actions.roles import Kind
from mergebot.actions.source import Node
from mergebot.actions.workflows import Note, Step, Workflow, WorkflowJob
from mergebot.onboarding import affected
from mergebot.onboarding.editing import Absence, Change, Findings, guard, keep_off, line_of, rewriting, setting
from mergebot.onboarding.events import Events, set_by_labels

_NAMES_BASE = re.compile("|".join(map(re.escape, (*BASE_REFS, *BASE_SHAS))), re.IGNORECASE)
_EXPORTS = {
    "GITHUB_BASE_REF": f'"${BASE_REF}"',
    "GITHUB_HEAD_REF": '"$GITHUB_REF_NAME"',
    "GITHUB_EVENT_NAME": "pull_request",
}
_IN_THE_SHELL = {
    **dict.fromkeys(BASE_REFS, "${base}"),
    **dict.fromkeys(BASE_SHAS, "${sha}"),
    **dict.fromkeys(("github.sha", "github.event.after", "github.event.pull_request.head.sha"), "${GITHUB_SHA}"),
    **dict.fromkeys(("github.ref_name", "github.head_ref"), "${GITHUB_REF_NAME}"),
    "github.ref": "${GITHUB_REF}",
}


@dataclass
class Steps:
    """Those of one job."""

    job: WorkflowJob
    workflow: Workflow
    events: Events
    unanswered: list[str] = field(default_factory=list)  # outputs of filters that builds skip
    missing: list[str] = field(default_factory=list)  # other outputs that builds lack
    follows_deployment: bool = False  # one that pull requests make, and builds do not

    def adapt(self) -> Findings:
        variables: dict[str, str] = {}
        first_user = len(self.job.steps)
        for index, step in enumerate(self.job.steps):
            findings = list(self._step(step, self.workflow))
            yield from findings
            needed = affected.base_variables("".join(one.edit.text for one in findings if isinstance(one, Change)))
            needed |= affected.base_variables(step.composite.text if step.composite else "")
            variables |= needed
            first_user = min(first_user, index) if needed else first_user
        inherited = affected.tool_variables(self.job)
        for name, node in {**self.workflow.node["env"].fields, **self.job.node["env"].fields}.items():
            if not _NAMES_BASE.search(node.text):
                yield from rewriting(self.workflow, node, self.events.values(node.text).value)
            elif re.fullmatch(r"(?:[\w ./^~=:-]|\$\{\w+\})*", value := self._in_the_shell(node)):
                inherited[name] = value
            else:
                yield self._gap(self.workflow, node.line, f"`{name}` is made from the base, which builds must look up")
        if inherited and self.job.steps:
            checkout = affected.own_checkout(self.job)
            after = self.job.steps.index(checkout) + 1 if checkout else 0
            first_user = min(first_user, after, len(self.job.steps) - 1)
        yield from self._base_step(first_user, variables | inherited)

    def _in_the_shell(self, node: Node) -> str:
        event = self.events.values(node.text).like["github.event_name"]
        return render(node.text, {**BUILD, **_IN_THE_SHELL, "github.event_name": event}, "\0")

    def _base_step(self, first_user: int, variables: dict[str, str]) -> Findings:
        present = "".join(step.commands for step in self.job.steps if step.condition == IS_BUILD)
        variables = {name: value for name, value in variables.items() if f"{name}=" not in present}
        if variables and self.job.steps:
            inherited = {**self.workflow.node["env"].fields, **self.job.node["env"].fields}
            line = next((inherited[name].line for name in variables if name in inherited), 0)
            line = line or (self.job.line if affected.affected_tool(self.job) else 0)
            edits = affected.base_step(self.job, self.workflow, first_user, variables)
            yield from (Change(self.workflow.path, edit, line) for edit in edits)

    def _step(self, step: Step, file: Workflow) -> Findings:
        on_builds = holds(step.condition, BUILD)
        unanswered = (*self.unanswered, *set_by_labels(self.job, self.workflow))
        condition = self.events.condition(step.condition, in_step=True, unanswered=unanswered)
        if condition is None:
            yield from [guard(file, step.node)] if on_builds is not False else []
            return
        kind = roles.kind_of(step, self.job, self.workflow)
        if why := self._reason_to_skip(step, kind):
            yield from self._keep_off(step, file, kind, why)
        elif not is_kept_off(step.condition):
            is_needed = kind is not Kind.IDLE or "GITHUB_" in step.commands
            for one in self._run(step, file, condition, is_needed):
                yield replace(one, mends=0) if isinstance(one, Change) and not is_needed else one

    def _run(self, step: Step, file: Workflow, condition: str, is_needed: bool) -> Findings:
        if condition != bare(step.condition):
            line = step.node["if"].line if holds(step.condition, BUILD) is False else 0
            yield setting(file, step.node, "if", f"${{{{ {condition} }}}}", line)
        is_harmless = roles.only_saves_for_later(step, self.job, self.workflow)
        for node, expression, _ in () if is_harmless else roles.wants(step, self.job, self.workflow):
            where = file if any(node is one for one in step.node.scalars()) else self.workflow
            yield self._gap(where, line_of(where, node, expression), f"`{expression}` needs a pull request")
        if is_needed:
            yield from self._lacking_outputs(step, file)
        yield from self._values(step, file)
        if step.composite:
            yield from self._composite(step.composite)

    def _keep_off(self, step: Step, file: Workflow, kind: Kind, why: str) -> Findings:
        line, is_filter = step.node.line, filters.is_blind_filter(step)
        (self.unanswered if is_filter else self.missing).append(f"steps.{step.node['id'].text}.outputs".lower())
        is_on, is_mixed = not is_kept_off(step.condition), kind is Kind.MIXED
        if is_on:
            undecided = is_mixed and not roles.publishes(step, self.job)
            yield from keep_off(file, step.node, undecided=undecided, mends=line if is_filter else 0)
            yield file.note(line, f"The patch keeps this step off builds: {why}.")
        self.follows_deployment |= kind is Kind.PUBLISHING
        if is_mixed and (is_on or UNDECIDED in step.condition or roles.publishes(step, self.job)):
            yield self._gap(file, line, "one step seems to publish, and may also test. Give each a step of its own")
        elif kind is Kind.PULL_REQUEST and "GITHUB_ENV" in step.commands:
            yield self._gap(file, line, "later steps may need what this one reads from the pull request")

    def _reason_to_skip(self, step: Step, kind: Kind) -> str:
        if kind in (Kind.PUBLISHING, Kind.MIXED):
            return "it publishes or deploys"
        if kind is Kind.PULL_REQUEST:
            return "it works on the pull request itself"
        if filters.is_blind_filter(step):
            return "it cannot list a build's files, so builds run all that it would choose from"
        if affected.finds_nx_base(step) and affected.affected_tool(self.job):
            return "a build's base is its parent"
        return ""

    def _lacking_outputs(self, step: Step, file: Workflow) -> Iterator[Absence]:
        if self.follows_deployment and roles.visits_a_deployment(step, self.job):
            yield self._gap(file, step.node.line, "it seems to test a deployment, which builds do not make")
        for node in step.node.scalars():
            is_condition = node is step.node["if"]
            for output in (*self.missing, *(() if is_condition else self.unanswered)):
                if output in node.text.lower():
                    yield self._gap(file, node.line, f"builds skip what gives `{output}`")

    def _composite(self, action: Workflow) -> Findings:
        for declared in action.node["inputs"].fields.values():
            default = declared["default"]
            rewriter = self.events.values(default.text)
            yield from rewriting(action, default, rewriter.value)
            if re.search(r"base_ref|base\.ref", default.text):
                yield self._gap(action, default.line, "an input's default cannot name a build's base branch")
        for job in action.jobs.values():
            for step in job.steps:
                yield from self._step(step, action)

    def _values(self, step: Step, file: Workflow) -> Findings:
        inputs = step.node["with"]
        settled = [step.node[key] for key in ("if", "name", "id", "uses", "run")]
        if (switch := roles.push_switch(step)) and holds(switch.text, BUILD) is not False:
            yield guard(file, inputs, "push")
            yield file.note(step.node.line, "The patch keeps builds from publishing here.")
        settled += [switch] if switch else []
        if filters.takes_a_base(step) and inputs and "mergebot" not in inputs["base"].text.lower():
            given = inputs["base"].text
            whole = EMBEDDED.fullmatch(given)
            if whole or "${{" not in given:
                otherwise = f" || ({whole[1].strip()})" if whole else f" || '{given}'" if given else ""
                yield setting(
                    file, inputs, "base", f"${{{{ env.{BASE_SHA}{otherwise} }}}}", step.node.line if whole else 0
                )
                settled.append(inputs["base"])
        if step.action == "actions/checkout":  # with an empty `ref` it checks out the build, as it should
            settled += [inputs[key] for key in ("ref", "repository") if not _NAMES_BASE.search(inputs[key].text)]
            settled.append(inputs["fetch-depth"])
        for node in step.node.scalars():
            if not any(node is one for one in settled):
                yield from rewriting(file, node, self.events.values(node.text, in_step=True).value)
        yield from self._script(step, file)

    def _script(self, step: Step, file: Workflow) -> Findings:
        """A job cannot set GitHub's own variables for its steps, so a script that reads them sets them itself."""
        run, text = step.node["run"], step.commands + step.called_files
        names = [name for name in _EXPORTS if name in text and self.events.pull_request and BASE_REF not in run.text]
        shells = (step.node, self.job.node["defaults"]["run"], self.workflow.node["defaults"]["run"])
        on_windows = any(
            "windows" in one.text for key in ("runs-on", "strategy") for one in self.job.node[key].scalars()
        )
        shell = next((one["shell"].text for one in shells if one["shell"]), "pwsh" if on_windows else "bash")
        first_line = ""
        if names and run and not re.match(r"(?:ba|z)?sh\b", shell):
            yield self._gap(file, line_of(file, run, names[0]), f"`{names[0]}` is not a pull request's on a build")
        elif names and run:
            exports = " ".join(f"{name}={_EXPORTS[name]}" for name in names)
            first_line = f'[ -z "${{{BASE_REF}:-}}" ] || export {exports}'
        yield from rewriting(file, run, self.events.values(run.text, in_step=True).value, first_line)

    def _gap(self, file: Workflow, line: int, why: str) -> Absence:
        return Absence(self.workflow.path, self.job.id, Note(file.path, line, why), is_gap=True)
