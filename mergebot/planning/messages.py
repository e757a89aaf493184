"""The messages of builds."""

import json
import re
from collections.abc import Collection, Iterable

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
