"""Path filters, as the globs of a config's `paths`: a workflow's own, and what several come to together."""

import re
from collections.abc import Collection, Iterable, Iterator

from mergebot.actions.triggers import tests_topics
from mergebot.actions.workflows import Workflow
from mergebot.footprint import globs
from mergebot.footprint.regions import NOTHING

Paths = tuple[str, ...]

ALL: Paths = ("**",)


def filter_of(workflow: Workflow) -> Paths:
    events = [event for event in ("pull_request", "pull_request_target") if event in workflow.events]
    if tests_topics(workflow) or not (events or "merge_group" in workflow.events):
        events.append("push")
    filters = (workflow.node["on"][event] for event in events)
    return union([tuple(one["paths"].texts) or (*ALL, *inverse(one["paths-ignore"].texts)) for one in filters] or [ALL])


def union(lists: Iterable[Paths]) -> Paths:
    """An exclusion would also cut into the lists before it, so only one list keeps its own."""
    first, *others = sorted(dict.fromkeys(lists), key=lambda one: not exclusions(one))
    if ALL in (first, *others) or any("**" in one for one in others):
        return ALL
    added = (pattern for one in others for pattern in one if not pattern.startswith("!"))
    return (*first, *dict.fromkeys(one for one in added if exclusions(first) or one not in first))


def within(inner: Paths, outer: Paths) -> Paths:
    """At least what both let through."""
    if inner == ALL:
        return outer
    last = max((at for at, pattern in enumerate(outer) if not pattern.startswith("!")), default=0)
    return (*inner, *outer[last + 1 :])


def outside(lists: Collection[Paths]) -> Paths:
    """At most what none of them lets through."""
    if not lists or any(one == ALL or "**" in one[1:] for one in lists):
        return ()
    excluded = list(dict.fromkeys(pattern for one in lists for pattern in exclusions(one)))
    broad = [one for one in lists if "**" in one]
    shared = [it for it in excluded if all(f"!{it}" in one or _shuts_out(one, it) for one in broad)]
    start = shared if broad else ALL  # what the lists take in again is taken out of these below
    wanted = dict.fromkeys(one for paths in lists for one in paths if one != "**" and not one.startswith("!"))
    holes = [one for one in excluded if one not in start and all(_shuts_out(paths, one) for paths in lists)]
    apart = [one for one in wanted if not all(_shuts_out((one,), pattern) for pattern in start)]
    return (*start, *inverse(apart), *holes) if start else ()


def _shuts_out(paths: Paths, pattern: str) -> bool:
    """Whether the list certainly lets through nothing that the pattern matches."""
    if globs.is_plain(pattern):
        return not globs.matches(paths, pattern)
    if f"!{pattern}" in paths and all(one.startswith("!") for one in paths[paths.index(f"!{pattern}") :]):
        return True
    return globs.region(paths).at(re.split(r"[\\*?+\[]", pattern)[0].rpartition("/")[0]) is NOTHING


def exclusions(paths: Iterable[str]) -> list[str]:
    return [pattern[1:] for pattern in paths if pattern.startswith("!")]


def inverse(patterns: Iterable[str]) -> Iterator[str]:
    return (one[1:] if one.startswith("!") else f"!{one}" for one in patterns)
