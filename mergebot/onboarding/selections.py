"""The files for whose changes a pull request runs a job, as the globs of a config's `paths`."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import yaml

from mergebot.actions import roles
from mergebot.actions.expressions import BUILD, IS_BUILD, bare, holds, render
from mergebot.actions.filters import is_aside, lists_changes
from mergebot.actions.paths import ALL, Paths, exclusions, inverse, union
from mergebot.actions.source import Node, parse
from mergebot.actions.workflows import Scripts, Step, Workflow, WorkflowJob
from mergebot.footprint import globs
from mergebot.onboarding.editing import Change, setting

_OUTPUT = re.compile(r"\b(?:steps|needs)\.[\w-]+\.outputs\.[\w-]+", re.IGNORECASE)
_OVERRULED = re.compile(rf"\({re.escape(IS_BUILD)} && '\w+' \|\| ({_OUTPUT.pattern})\)", re.IGNORECASE)
_DESPITE_SKIPS = re.compile(r"\b(?:always|cancelled|failure)\s*\(", re.IGNORECASE)
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_UNTRANSLATABLE = re.compile(r"[(){}|?]|\[[!^:]")
_CHANGED_FILES_INPUTS = {"files", "files_ignore", "files_yaml", "files_ignore_yaml"}


@dataclass(frozen=True)
class _Output:
    """One that depends on nothing but whether some files changed."""

    paths: Paths
    on: str = "true"
    off: str = "false"
    is_switch: bool = True  # `on` is its true value, and not a stand-in for a list


def of_job(job: WorkflowJob, workflow: Workflow, scripts: Scripts) -> Paths:
    """What `dorny/paths-filter` or `tj-actions/changed-files` must find before the job tests anything."""
    if gates := _gates(job, workflow, scripts):
        return union(output.paths for _, _, outputs in gates for output in outputs.values())
    before = () if _DESPITE_SKIPS.search(job.condition) else workflow.needed_by(job)
    for need in (one for one in before if not _DESPITE_SKIPS.search(one.condition)):
        if outputs := _gate(need.condition, _of_needs(need, workflow, scripts)):
            return union(output.paths for output in outputs.values())
    return ALL


def overruling(job: WorkflowJob, workflow: Workflow, scripts: Scripts) -> Iterator[Change]:
    """Has the plan decide in the filter's place: a build of the base alone has no diff, and must still test."""
    gates = _gates(job, workflow, scripts)
    used = {name for one in job.node.scalars() for name in _OUTPUT.findall(one.text.lower())}
    for _, condition, outputs in gates:
        sources = tuple(name.rpartition(".")[0] for name in outputs)
        takes_a_list = any(name.startswith(sources) and name not in outputs for name in used)
        if takes_a_list or outputs != gates[0][2] or not all(one.is_switch for one in outputs.values()):
            return
        if any(_holds(condition, outputs, on) is False for on in (outputs, *([name] for name in outputs))):
            return
    for mapping, condition, outputs in gates:
        if not _OVERRULED.search(condition):
            yield setting(workflow, mapping, "if", f"${{{{ {_overruled(bare(condition), outputs)} }}}}")


def _overruled(condition: str, outputs: Mapping[str, _Output]) -> str:
    def value(found: re.Match[str]) -> str:
        output = outputs.get(found[0].lower())
        return f"({IS_BUILD} && '{output.on}' || {found[0]})" if output else found[0]

    return _OUTPUT.sub(value, condition)


def only_filters(job: WorkflowJob, workflow: Workflow) -> bool:
    """Whether all that it does is tell other jobs what changed."""
    return bool(job.node["outputs"]) and any(map(lists_changes, job.steps)) and not _work(job, workflow)


def _work(job: WorkflowJob, workflow: Workflow) -> list[Step]:
    steps = (step for step in job.steps if not is_aside(step))
    return [step for step in steps if roles.kind_of(step, job, workflow) is not roles.Kind.IDLE]


def _gates(job: WorkflowJob, workflow: Workflow, scripts: Scripts) -> list[tuple[Node, str, dict[str, _Output]]]:
    """The job, or else every step that works, with its condition and the outputs without which that is false."""
    known = _of_needs(job, workflow, scripts)
    if outputs := _gate(job.condition, known):
        return [(job.node, job.condition, outputs)]
    known |= _of_steps(job, scripts)
    gates = [(step.node, step.condition, outputs) for step in job.steps if (outputs := _gate(step.condition, known))]
    gated = [node for node, _, _ in gates]
    work = _work(job, workflow)
    return gates if work and all(step.node in gated for step in work) else []


def _gate(condition: str, known: Mapping[str, _Output]) -> dict[str, _Output]:
    outputs = {name: known[name] for name in _OUTPUT.findall(condition.lower()) if name in known}
    return outputs if outputs and _holds(condition, outputs, ()) is False else {}


def _holds(condition: str, outputs: Mapping[str, _Output], on: Collection[str]) -> bool | None:
    values = {name: one.on if name in on else one.off for name, one in outputs.items()}
    return holds(_OVERRULED.sub(r"\1", condition), {**BUILD, **values})


def _of_needs(job: WorkflowJob, workflow: Workflow, scripts: Scripts) -> dict[str, _Output]:
    found = {}
    for need in (workflow.jobs[name] for name in job.needs if name in workflow.jobs):
        known = _of_steps(need, scripts)
        for name, node in need.node["outputs"].fields.items():
            used = {one: known[one] for one in _OUTPUT.findall(node.text.lower()) if one in known}
            on = render(node.text, {**BUILD, **{key: one.on for key, one in used.items()}})
            off = render(node.text, {**BUILD, **{key: one.off for key, one in used.items()}})
            if used and "*" not in on + off and on != off:
                is_switch = len(used) == 1 and all(one.is_switch for one in used.values()) and on.isalnum()
                paths = union(one.paths for one in used.values())
                found[f"needs.{need.id}.outputs.{name}".lower()] = _Output(paths, on, off, is_switch)
    return found


def _of_steps(job: WorkflowJob, scripts: Scripts) -> dict[str, _Output]:
    found: dict[str, _Output] = {}
    for step in (step for step in job.steps if lists_changes(step) and holds(step.condition, BUILD)):
        inputs = step.node["with"]
        if inputs["working-directory"] or inputs["path"] or inputs["ref"]:
            continue
        try:
            read = _paths_filter(inputs, scripts) if step.action.endswith("filter") else _changed_files(inputs)
            found |= {f"steps.{step.node['id'].text}.outputs.{name}".lower(): one for name, one in read}
        except yaml.YAMLError:
            continue
    return found


def _paths_filter(inputs: Node, scripts: Scripts) -> Iterator[tuple[str, _Output]]:
    text = inputs["filters"].text
    file = () if "\n" in text or ":" in text else (text.removeprefix("./"),)
    filters = parse(scripts.read(file[0]) or "" if file else text).fields
    quantifier, outputs = inputs["predicate-quantifier"].text or "some", {}
    for name, rules in filters.items():
        patterns = [one.text for one in rules.scalars()]
        wanted, unwanted = [one for one in patterns if one[0] != "!"], exclusions(patterns)
        if quantifier == "some" and unwanted:  # there, `!docs/**` matches every file outside docs
            patterns = ["**", f"!{unwanted[0]}", *wanted] if len(unwanted) == 1 else ["**"]
        else:
            patterns = [*(wanted or ALL), *inverse(unwanted)]
        is_whole = not any(one.fields for one in (rules, *rules.items)) and (quantifier != "every" or len(wanted) < 2)
        if paths := _translated(patterns):
            outputs[name] = _Output((*paths, *map(globs.escape, file)), is_switch=is_whole)
    yield from outputs.items()
    if outputs and len(outputs) == len(filters):
        yield "changes", _Output(union(one.paths for one in outputs.values()), '["some"]', "[]", is_switch=False)


def _changed_files(inputs: Node) -> Iterator[tuple[str, _Output]]:
    if any(key.startswith("files") and key not in _CHANGED_FILES_INPUTS for key in inputs.fields):
        return
    lists = {"": (inputs["files"].text.splitlines(), inputs["files_ignore"].text.splitlines())}
    ignored = parse(inputs["files_ignore_yaml"].text)
    for name, rules in parse(inputs["files_yaml"].text).fields.items():
        lists[f"{name}_"] = [one.text for one in rules.scalars()], [one.text for one in ignored[name].scalars()]
    for prefix, (files, left_out) in lists.items():
        patterns = [one.strip() for one in (*files, *(f"!{one.strip().lstrip('!')}" for one in left_out))]
        patterns = [one for one in patterns if one.strip("!") and not one.startswith("#")]
        # A plain name may be a folder's.
        wanted = [name for one in patterns if one[0] != "!" for name in (one, *_beneath(one))]
        if patterns and (paths := _translated([*(wanted or ALL), *inverse(exclusions(patterns))])):
            yield from ((f"{prefix}any_{kind}", _Output(paths)) for kind in ("changed", "modified"))
            others = replace(_Output((*ALL, *inverse(_translated(patterns)))), on="false", off="true")
            is_plain = not exclusions(patterns) and "**." not in "".join(patterns)
            yield from ((f"{prefix}only_{kind}", others) for kind in ("changed", "modified") if is_plain)


def _beneath(pattern: str) -> list[str]:
    return [] if "*" in pattern or "." in pattern.rpartition("/")[2][1:] else [f"{pattern.rstrip('/')}/**"]


def _translated(patterns: Sequence[str]) -> Paths:
    """From the globs of picomatch, which both actions use. None if one has no like among GitHub's."""
    found: list[str] = []
    for pattern in (one for written in patterns for one in _unbraced(written)):
        if _UNTRANSLATABLE.search(pattern):
            return ()
        if pattern.startswith("!"):  # `**` within a name may stop at a slash
            pattern = re.sub(r"(?<=[^/!])\*\*|\*\*(?=[^/])", "*", pattern)
        found.append(re.sub(r"^(!?)\./", r"\1", pattern).replace("+", "\\+"))
    return tuple(found)


def _unbraced(pattern: str) -> list[str]:
    if not (found := _BRACES.search(pattern)):
        return [pattern]
    choices = (pattern[: found.start()] + one + pattern[found.end() :] for one in found[1].split(","))
    return list(dict.fromkeys(one for choice in choices for one in _unbraced(choice)))
