"""The small workflow through which builds reach one whose `push` has a path filter.

GitHub's filter would skip a build with no diff, and may miss a file in a large one.
"""

import json
from collections.abc import Iterator, Mapping, Sequence

from mergebot.actions.guards import CALLING_JOB, guarded
from mergebot.actions.source import Node
from mergebot.actions.workflows import Workflow, with_called
from mergebot.onboarding.triggers import BUILDS

_BLANKS = {"boolean": "false", "number": "0"}
_LEVELS = ("none", "read", "write")


def caller_text(workflow: Workflow, workflows: Mapping[str, Workflow], names: Sequence[str]) -> str:
    """`names` are the config's jobs that want it."""
    lines = [
        "# Written by `mergebot init`. It calls a workflow whose path filter might keep it from starting on",
        "# mergebot's builds. If that workflow comes to need more permissions, run `mergebot init --apply` again.",
        f"name: {json.dumps(f'mergebot {workflow.file}')}",
        "on:",
        "  push:",
        f"    branches: ['{BUILDS}']",
        *_permissions(workflow, workflows),
        "jobs:",
        f"  {CALLING_JOB}:",
        *(["    if: >-", *(f"      {line}" for line in guarded("", [names]))] if names else []),
        f"    uses: {json.dumps(f'./{workflow.path}')}",
        "    secrets: inherit",
    ]
    # On a pull request its inputs are blank, and not their defaults.
    if inputs := workflow.node["on"]["workflow_call"]["inputs"].fields:
        blanks = (f"      {name}: {_BLANKS.get(one['type'].text, repr(''))}" for name, one in inputs.items())
        lines += ["    with:", *blanks]
    return "\n".join([*lines, ""])


def _permissions(workflow: Workflow, workflows: Mapping[str, Workflow]) -> Iterator[str]:
    """GitHub refuses a call if any of the called jobs, skipped or not, asks for more than its caller has."""
    family = list(with_called(workflow, workflows))
    holders = [*(one.node for one in family), *(job.node for one in family for job in one.jobs.values())]
    grants: list[Node] = [holder["permissions"] for holder in holders if holder["permissions"]]
    wanted: dict[str, str] = {}
    if "permissions" not in workflow.node and not all("permissions" in job.node for job in workflow.jobs.values()):
        wanted = {"contents": "read", "packages": "read"}  # what the others have by default
    for scope, level in (pair for grant in grants for pair in grant.fields.items() if pair[1].text in _LEVELS):
        wanted[scope] = max(wanted.get(scope, "none"), level.text, key=_LEVELS.index)
    wholesale = {grant.text for grant in grants}
    if "write-all" in wholesale or ("read-all" in wholesale and "write" in wanted.values()):
        yield "permissions: write-all"
    elif "read-all" in wholesale:
        yield "permissions: read-all"
    elif grants:
        yield from ("permissions:", *(f"  {scope}: {level}" for scope, level in sorted(wanted.items())))
