"""Whether a workflow runs on builds, and the smallest edit to its `on:` that makes it."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from mergebot.actions import triggers
from mergebot.actions.source import Edit, Node, lines_after, replacing
from mergebot.actions.triggers import PATH_FILTERS
from mergebot.actions.workflows import Workflow

BUILDS = "mergebot/**"

A_BUILD = "mergebot/main/1"


def admits(filters: Node, branch: str) -> bool:
    return triggers.admits(filters.plain(), branch)


def sees_builds(workflow: Workflow) -> bool:
    """Whether at least some builds start it."""
    return "push" in workflow.events and admits(workflow.events["push"], A_BUILD)


def shuns_builds(workflow: Workflow) -> bool:
    """Whether its author has kept it off builds by name."""
    push = workflow.node["on"]["push"]
    return not sees_builds(workflow) and any("mergebot" in scalar.text for scalar in push.scalars())


def tests_pull_requests(workflow: Workflow, base: str | None) -> bool:
    """Whether each new head of a pull request into `base` starts it, path filters aside."""
    if (filters := workflow.events.get("pull_request")) is None:
        return False
    return "synchronize" in (filters["types"].texts or ["synchronize"]) and (base is None or admits(filters, base))


def meets_pull_requests(workflow: Workflow, event: str, base: str | None) -> bool:
    """Whether that event starts it for some open pull request into `base`."""
    if (filters := workflow.events.get(event)) is None:
        return False
    return filters["types"].texts != ["closed"] and (base is None or admits(filters, base))


def path_filter(workflow: Workflow, event: str) -> Node | None:
    """The key of that event's `paths` or `paths-ignore`."""
    filters = workflow.node["on"][event]
    return next((filters.keys[key] for key in PATH_FILTERS if key in filters), None)


def trigger_edits(workflow: Workflow) -> list[Edit]:
    """Edits after which every build starts the workflow, or can call it. Other events start it as before."""
    on = workflow.node["on"]
    if path_filter(workflow, "push"):
        return _for_a_caller(workflow)
    if sees_builds(workflow):
        return []
    if not on.fields:
        return _from_names(workflow)
    if on.flow:
        return [replacing(on, _flow({**on.plain(), "push": _wanted(workflow)}))]
    key, event = next(iter(on.keys.items()))
    if "push" not in on:
        indent = " " * (event.column - workflow.node.keys["on"].column)
        last = list(on.fields.values())[-1]
        return [lines_after(workflow.text, last, on.keys[key].column, "push:", f"{indent}branches: ['{BUILDS}']")]
    push = on["push"]
    if push.flow or workflow.text[push.start] in "*&":
        return [_set_inline(on, "push", _wanted(workflow)), *_orphaned_aliases(workflow, push)]
    return _branch_edits(workflow, push)


def _for_a_caller(workflow: Workflow) -> list[Edit]:
    """A build that passes the filter must not start it a second time."""
    on, push = workflow.node["on"], workflow.node["on"]["push"]
    added: dict[str, Any] = {}
    if sees_builds(workflow) and "branches" in push:
        added["branches"] = [*push["branches"].texts, f"!{BUILDS}"]
    elif sees_builds(workflow):
        added["branches-ignore"] = [*push["branches-ignore"].texts, BUILDS]
        if push.fields.keys() <= set(PATH_FILTERS):
            added["tags"] = ["**"]  # a filter on branches alone would shut out the tags
    if on.flow:
        wanted = {**on.plain(), "push": {**push.plain(), **added}, "workflow_call": on["workflow_call"].plain()}
        return [replacing(on, _flow(wanted))] if added or "workflow_call" not in on else []
    edits = []
    if added and (push.flow or push.shared):
        edits += [_set_inline(on, "push", {**push.plain(), **added}), *_orphaned_aliases(workflow, push)]
    else:
        column = next(iter(push.keys.values())).column
        for key, value in added.items():
            line = lines_after(workflow.text, on.keys["push"], column, f"{key}: {_flow(value)}")
            edits.append(_set_inline(push, key, value) if key in push else line)
    if "workflow_call" not in on:
        edits.append(lines_after(workflow.text, list(on.fields.values())[-1], on.keys["push"].column, "workflow_call:"))
    return edits


def _from_names(workflow: Workflow) -> list[Edit]:
    """`on: pull_request` and `on: [pull_request]` have no room for a filter, so they become mappings."""
    on, key = workflow.node["on"], workflow.node.keys["on"]
    push = ("push:", f"  branches: ['{BUILDS}']")
    if workflow.node.flow:
        return [replacing(on, _flow({**dict.fromkeys(on.texts), "push": _wanted(workflow)}))]
    if on.items and not on.flow:
        column = key.column + 2
        starts = (workflow.text.rfind("\n", 0, item.start) + 1 for item in on.items)
        named = [Edit(at, item.end, f"{' ' * column}{item.text}:") for at, item in zip(starts, on.items, strict=True)]
        return [*named, lines_after(workflow.text, on, column, *push)]
    events = (f"{name}:" for name in on.texts)
    return [Edit(key.end, on.end, ":"), lines_after(workflow.text, on, key.column + 2, *events, *push)]


def _branch_edits(workflow: Workflow, push: Node) -> list[Edit]:
    text, branches, wanted = workflow.text, push["branches"], _flow(_wanted(workflow)["branches"])
    if "branches-ignore" in push:
        return [Edit(push.keys["branches-ignore"].start, push["branches-ignore"].end, f"branches: {wanted}")]
    if "branches" not in push:
        column = next(iter(push.keys.values())).column
        return [lines_after(text, workflow.node["on"].keys["push"], column, f"branches: {wanted}")]
    if not branches.items or text[branches.start] == "*":
        return [_set_inline(push, "branches", _wanted(workflow)["branches"])]
    last = branches.items[-1]
    quoted = f'"{BUILDS}"' if text[last.start] == '"' else f"'{BUILDS}'"
    if branches.flow:
        return [Edit(last.end, last.end, f", {quoted}")]
    dash = text[text.rfind("\n", 0, last.start) + 1 : last.start]
    return [lines_after(text, last, 0, dash + quoted)]


def _orphaned_aliases(workflow: Workflow, push: Node) -> Iterator[Edit]:
    """Other events may borrow the push's filters through an alias. They get a copy of their own."""
    on = workflow.node["on"]
    for event, filters in on.fields.items():
        if event == "push" or not filters.shared:
            continue
        if filters.fields is push.fields and filters.start > push.start:
            yield _set_inline(on, event, filters.plain())
        elif filters.fields is not push.fields:
            borrowed = (key for key, one in filters.fields.items() if workflow.text[one.start :].startswith("*"))
            yield from (_set_inline(filters, key, filters[key].plain()) for key in borrowed)


def _set_inline(mapping: Node, key: str, value: Any) -> Edit:
    return Edit(mapping.keys[key].end, mapping[key].end, f": {_flow(value)}")


def _wanted(workflow: Workflow) -> dict[str, Any]:
    """The filters that `push` should have."""
    push = workflow.node["on"]["push"]
    kept = {key: value.plain() for key, value in push.fields.items()}
    ignored = push["branches-ignore"].texts
    before: Sequence[str] = push["branches"].texts
    if kept.pop("branches-ignore", None) and "**" not in ignored:
        before = ["**", *(f"!{pattern}" for pattern in ignored)]
    return {**kept, "branches": [*before, BUILDS]}


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    if value is None:
        return "null"
    if re.fullmatch(r"[A-Za-z][\w/.-]*", value):
        return str(value)
    return json.dumps(value, ensure_ascii=False) if "'" in value or "\n" in value else f"'{value}'"
