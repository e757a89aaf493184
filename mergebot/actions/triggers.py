"""Whether a push starts a workflow, by its `on:`."""

from collections.abc import Collection, Mapping

from mergebot.actions.workflows import Workflow
from mergebot.config.document import parse
from mergebot.config.problems import Unreadable
from mergebot.footprint.globs import matches

PATH_FILTERS = ("paths", "paths-ignore")


def admits(filters: object, branch: str) -> bool:
    """Whether an event's filters let a branch through. Filters on tags alone let no branch through."""
    if not isinstance(filters, Mapping):
        return True
    if "branches" in filters:
        return matches(_texts(filters["branches"]), branch)
    if "branches-ignore" in filters:
        return not matches(_texts(filters["branches-ignore"]), branch)
    return "tags" not in filters and "tags-ignore" not in filters


def tests_topics(workflow: Workflow) -> bool:
    """Whether pushes to a pull request's own branch are likely to start it."""
    topics = ("topic", "feature/topic", "feat/topic", "fix/topic")
    return "push" in workflow.events and any(admits(workflow.events["push"].plain(), topic) for topic in topics)


def is_started(workflow: bytes, branch: str, changed: Collection[str]) -> bool:
    """By a push to `branch` that changes these paths. One that cannot be read here may still run on GitHub."""
    try:
        document = parse(workflow).plain()
    except Unreadable:
        return True
    on = document.get("on") if isinstance(document, Mapping) else None
    events = on if isinstance(on, Mapping) else dict.fromkeys(_texts(on))
    return "push" in events and admits(events["push"], branch) and _admits_paths(events["push"], changed)


def _admits_paths(filters: object, changed: Collection[str]) -> bool:
    for key, wanted in (("paths", True), ("paths-ignore", False)):
        if isinstance(filters, Mapping) and key in filters:
            patterns = _texts(filters[key])
            return any(matches(patterns, path) is wanted for path in changed)
    return True


def _texts(value: object) -> list[str]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]
