"""The conditions with which a workflow skips what a build's plan leaves out.

A guard asks for a trailer such as `Mergebot-Skip: "lint"`, and never for the absence of one. So a message that is
missing, damaged or cut short runs more, and so does a name that the config no longer has.
"""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from mergebot.actions.expressions import IS_BUILD, bare
from mergebot.footprint.workflows import CALLER
from mergebot.planning.commit_messages import SKIP, trailer
from mergebot.planning.model import Job

SCRIPT = ".github/actions/mergebot-narrow"  # jobs read this folder, and a change to it waits at the gate
NARROWING = re.compile(
    rf"\$\{{\{{ [^\n]*?/{re.escape(SCRIPT)}\" [^\n]*? \|\| '' \}}\}} "
)  # what stands before a command

_MESSAGE = "github.event.head_commit.message"
_LEFT_OUT = re.compile(
    rf"contains\({re.escape(_MESSAGE)}, '{SKIP}: (\"(?:[^\"'\\]|''|\\[\"\\/bfnrt]|\\u[0-9a-f]{{4}})*\")'\)"
)
_GUARD = re.compile(rf"!\({re.escape(IS_BUILD)}(?: && {_LEFT_OUT.pattern})+\)")
_GUARDED = re.compile(rf"(?P<guards>{_GUARD.pattern}(?: && {_GUARD.pattern})*)(?: && \((?P<own>.*)\))?")


def has(name: str, kind: str = SKIP) -> str:
    """The expression for one trailer."""
    literal = trailer(kind, name).replace("'", "''")
    return f"contains({_MESSAGE}, '{literal}')"


def guarded(condition: str, guards: Iterable[Sequence[str]]) -> list[str]:
    """The lines of an `if:` that is also false where a build leaves out all the jobs that any one guard names."""
    lines: list[str] = []
    for names in guards:
        lines += [f"{'&& ' if lines else ''}!({IS_BUILD}", *(f"&& {has(name)}" for name in names)]
        lines[-1] += ")"
    if own := bare(condition):
        lines.append(f"&& ({own})" if lines else own)
    return lines


def unguarded(condition: str) -> str:
    found = _GUARDED.fullmatch(bare(condition))
    return found["own"] or "" if found else condition


def guards_of(condition: str) -> list[list[str]]:
    found = _GUARDED.fullmatch(bare(condition))
    return [names_in(guard[0]) for guard in _GUARD.finditer(found["guards"])] if found else []


def names_in(text: str) -> list[str]:
    """The jobs whose skip an expression asks about."""
    return [json.loads(name.replace("''", "'"), strict=False) for name in _LEFT_OUT.findall(text)]


# One `push` filter serves all branches, and GitHub may not start a filtered workflow for a build that needs it. So such
# a workflow keeps its filter, and builds reach it through a small one that calls it from a job with this id.
CALLING_JOB = "build"


def caller_of(workflow: str) -> str:
    """By its path, or by its file's name."""
    folder, slash, file = workflow.rpartition("/")
    return f"{folder}{slash}{CALLER}{file}"


def off_builds(job: Job) -> Job:
    """The job as a pull request or the base runs it, with no caller in between."""
    if not (job.workflow and job.workflow.startswith(CALLER)):
        return job
    checks = tuple(check.removeprefix(f"{CALLING_JOB} / ") for check in job.checks)
    return replace(job, workflow=job.workflow.removeprefix(CALLER), checks=checks)
