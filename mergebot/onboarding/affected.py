"""Steps that test only what a diff affects. On a build, the whole change is the diff from `HEAD^`."""

import json
import re
from collections.abc import Iterator, Mapping

import yaml

from mergebot.actions.expressions import IS_BUILD, bare
from mergebot.actions.rewriting import BASE_REF, BASE_SHA
from mergebot.actions.source import Edit, Node, adding_key, lines_after, replacing, scalar
from mergebot.actions.workflows import Step, Workflow, WorkflowJob

# Each tool's command, and how the two variables begin that give it a base and a head.
_TOOLS = {
    "Nx": (re.compile(r"\bnx\b[^\n;&|]*\baffected\b[^\n]*"), "NX"),
    "Turborepo": (re.compile(r"\bturbo\b[^\n;&|]*--affected\b[^\n]*"), "TURBO_SCM"),
}


def affected_tool(job: WorkflowJob) -> str | None:
    return next(
        (tool for tool, (command, _) in _TOOLS.items() if any(command.search(s.commands) for s in job.steps)), None
    )


def tool_variables(job: WorkflowJob) -> dict[str, str]:
    """What tells Nx or Turborepo to compare a build with its parent, in the words of the step that `base_step` adds."""
    prefixes = [prefix for command, prefix in _TOOLS.values() if any(command.search(s.commands) for s in job.steps)]
    return {f"{p}_{end}": value for p in prefixes for end, value in (("BASE", "${sha}"), ("HEAD", "${GITHUB_SHA}"))}


def finds_nx_base(step: Step) -> bool:
    """On a push it looks for the last green run of the default branch, and overwrites `NX_BASE`."""
    return step.action == "nrwl/nx-set-shas"


def own_checkout(job: WorkflowJob) -> Step | None:
    """The first step that checks out the commit under test, on any event."""
    for step in job.steps:
        inputs = step.node["with"]
        elsewhere = re.search(r"base|before|^[^$]+$", inputs["ref"].text) or re.match(
            r"[^$]", inputs["repository"].text
        )
        if step.action == "actions/checkout" and not elsewhere and step.condition in ("", IS_BUILD):
            return step
    return None


def base_step(job: WorkflowJob, workflow: Workflow, first_user: int, variables: Mapping[str, str]) -> Iterator[Edit]:
    """A step, for builds alone, that sets `variables`. In their values `${base}` and `${sha}` stand for the base."""
    checkout, lines, folder = own_checkout(job), [], ""
    needs_parent = any("${sha}" in value for value in variables.values())
    at = first_user
    if checkout and job.steps.index(checkout) < first_user:
        at, folder = job.steps.index(checkout) + 1, checkout.node["with"]["path"].text
        yield from _fetch_parent(checkout, workflow) if needs_parent else ()
    elif needs_parent:
        at = 0  # a checkout cleans the folder
        used = (step.node["uses"].text for one in workflow.jobs.values() for step in one.steps)
        action = next((one for one in used if one.startswith("actions/checkout@")), "actions/checkout@v4")
        lines = [f"- uses: {action}", f"  if: {IS_BUILD}", "  with:", "    fetch-depth: 2"]
        granted = job.node["permissions"] or workflow.node["permissions"]
        if granted.fields and "contents" not in granted:
            yield adding_key(workflow.text, granted, "contents", "read")
    lines += ["- name: Compare a mergebot build with its parent", f"  if: {IS_BUILD}", "  shell: bash"]
    if folder or any(one.node["defaults"]["run"]["working-directory"] for one in (job, workflow)):
        lines.append(f"  working-directory: {scalar(folder or '${{ github.workspace }}')}")
    lines.append("  run: |")
    if any("${base}" in value for value in variables.values()):
        lines += ['    base="${GITHUB_REF#refs/heads/mergebot/}"', '    base="${base%/*}"']
    if needs_parent:
        lines.append("    sha=\"$(git -c safe.directory='*' rev-parse HEAD^)\"")
    exports = [f'echo "{name}={value}"' for name, value in variables.items()]
    grouped = [f"{exports[0]} >>"] if len(exports) == 1 else ["{", *(f"  {one}" for one in exports), "} >>"]
    lines += [f"    {line}" for line in (*grouped[:-1], f'{grouped[-1]} "$GITHUB_ENV"')]
    yield _inserting(workflow, job, at, lines)


def base_variables(text: str) -> dict[str, str]:
    """Those that patched text reads."""
    return {name: value for name, value in ((BASE_REF, "${base}"), (BASE_SHA, "${sha}")) if name in text}


def _inserting(workflow: Workflow, job: WorkflowJob, at: int, lines: list[str]) -> Edit:
    text, steps = workflow.text, job.node["steps"]
    if steps.flow:
        start = job.steps[at].node.start
        return Edit(start, start, "".join(f"{one}, " for one in _in_flow_style(lines)))
    if at:
        return lines_after(text, job.steps[at - 1].node, _dash_column(text, steps), *lines)
    return lines_after(text, job.node.keys["steps"], _dash_column(text, steps), *lines)


def _in_flow_style(lines: list[str]) -> Iterator[str]:
    return (json.dumps(step) for step in yaml.safe_load("\n".join(lines)))


def _dash_column(text: str, steps: Node) -> int:
    dash = text.rfind("-", 0, steps.items[0].start)
    return dash - text.rfind("\n", 0, dash) - 1


def _fetch_parent(checkout: Step, workflow: Workflow) -> Iterator[Edit]:
    inputs = checkout.node["with"]
    depth = inputs["fetch-depth"]
    if depth.text == "1":
        yield replacing(depth, "2")
    elif inputs and not depth:
        yield adding_key(workflow.text, inputs, "fetch-depth", "2")
    elif not inputs and checkout.node.flow:
        end = checkout.node["uses"].end
        yield Edit(end, end, ", with: {fetch-depth: 2}")
    elif not inputs:
        column = checkout.node.keys["uses"].column
        yield lines_after(workflow.text, checkout.node["uses"], column, "with:", "  fetch-depth: 2")
    elif not depth.text.isdigit():
        yield replacing(depth, scalar(f"${{{{ {IS_BUILD} && '0' || ({bare(depth.text)}) }}}}", flow=inputs.flow))
