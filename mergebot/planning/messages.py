"""The messages of builds."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches

from mergebot.planning.model import Change, Job


def build_message(key: str, changes: Iterable[Change], jobs: Collection[Job]) -> str:
    """No text from a pull request is in it, so none can switch CI off. Its trailers are the plan."""
    return "\n".join(
        [
            f"mergebot build {key}",
            "",
            *(f"Mergebot-Change: {change.number} {change.head}" for change in changes),
            *(f"Mergebot-Job: {_quoted(job)}" for job in sorted(job.name for job in jobs)),
            *(f"Mergebot-Package: {_quoted(name)}" for name in sorted({job.package for job in jobs if job.package})),
        ]
    )


def heads_in(message: str) -> list[str]:
    """Those of the changes that a build holds."""
    return re.findall(r"^Mergebot-Change: \d+ ([0-9a-f]+)$", message, re.MULTILINE)


def gate_message(key: str, number: int, head: str, step: str | None, jobs: Collection[Job] = ()) -> str:
    """A build that verifies a step wants no job. One of two runs with no `jobs` has no plan, so everything runs."""
    purpose = "Mergebot-Run-Twice: true" if step is None else f"Mergebot-Verify: {_quoted(step)}"
    return f"{build_message(key, [Change(number, head)], jobs)}\n{purpose}"


def _quoted(job: str) -> str:
    """A JSON string, in which even a job named `[skip ci]` is harmless."""
    return json.dumps(job, ensure_ascii=False).replace("[", "\\u005b")


# Text with named placeholders. It is filled in once, so nothing that a pull request says is ever a placeholder.


PLACEHOLDERS = ("title", "number", "body", "commits", "author", "branch", "base", "url")

_TOKEN = re.compile(r"\{\{|\}\}|\{(\w*)\}|[{}]")
_FOREIGN = re.compile(r"\{\{ *([a-z_]+)[^{}\n]*\}\}")  # as Jinja, Mergify and Actions write it


def mistake(template: str) -> str:
    """What is wrong with it and how to mend that, or an empty string."""
    for found in _FOREIGN.finditer(template):
        if found[1] in PLACEHOLDERS:
            return f"a placeholder has single braces and no filters; write {{{found[1]}}}"
    for found in _TOKEN.finditer(template):
        if found[0] in "{}" and found[1] is None:
            return f"a lone {found[0]} is no placeholder; write one such as {{title}}, or {found[0] * 2} for the brace"
        if found[1] is not None and found[1] not in PLACEHOLDERS:
            close = get_close_matches(found[1].lower(), PLACEHOLDERS, n=1)
            names = ", ".join(f"{{{name}}}" for name in close or PLACEHOLDERS)
            return f"there is no placeholder {found[0][:50]}; " + (
                f"did you mean {names}?" if close else f"use {names}"
            )
    return ""


def fill(template: str, values: Mapping[str, str], most: int) -> str:
    """Once the placeholders have brought `most` characters, the rest of them bring none."""
    left = most

    def value(found: re.Match[str]) -> str:
        nonlocal left
        if found[1] is None:
            return found[0][0]
        text = values[found[1]] if left > 0 else ""
        left -= len(text)
        return text

    return _TOKEN.sub(value, template)
