"""Steps that list the changed files, so that conditions can choose among the tests."""

import re

from mergebot.actions.expressions import BUILD, IS_BUILD, holds
from mergebot.actions.rewriting import BASE_REF
from mergebot.actions.roles import wants
from mergebot.actions.workflows import Step, Workflow, WorkflowJob

_FILTERS = re.compile(r"paths?-filter|changed-files|files?-change|changed-paths|diff-action|skip-duplicate-actions")
_FIND_THE_PARENT = ("tj-actions/changed-files", "step-security/changed-files")


def lists_changes(step: Step) -> bool:
    """Whether it is one of the actions whose patterns can be read."""
    return step.action.endswith("/paths-filter") or step.action in _FIND_THE_PARENT


def is_aside(step: Step) -> bool:
    """Whether it has no part in a build's tests: builds skip it, or it only finds out what changed."""
    finds_the_base = step.condition == IS_BUILD and ("rev-parse HEAD^" in step.commands or BASE_REF in step.commands)
    return lists_changes(step) or finds_the_base or holds(step.condition, BUILD) is False


def takes_a_base(step: Step) -> bool:
    """Without one, `dorny/paths-filter` compares a push with the default branch, whatever the queue's base is."""
    return step.action.endswith("/paths-filter") and step.node["with"]["base"].text != "HEAD"


def is_blind_filter(step: Step) -> bool:
    """Whether it lists changed files, and cannot be told a build's base.

    Most such actions compare with `event.before`. `tj-actions/changed-files` takes the parent when that is zeros, and
    deepens a shallow checkout, unless it is told to ask the API.
    """
    if step.action in _FIND_THE_PARENT:
        return step.node["with"]["use_rest_api"].text not in ("", "false")
    others = step.composite or step.action.endswith(("/paths-filter", "/verify-changed-files"))
    return bool(_FILTERS.search(step.action)) and not others


def reads_a_builds_diff(step: Step, job: WorkflowJob, workflow: Workflow) -> bool:
    """Whether it compares a build with its parent, and asks nothing that only a pull request could answer."""
    text = "\n".join(one.text for one in step.node.scalars())
    if re.search(r"\blabels\b", text) or any(wants(step, job, workflow)):
        return False
    if step.action in _FIND_THE_PARENT and not re.search(r"\bgithub\.", text):
        return not is_blind_filter(step)
    compares = takes_a_base(step) or step.action in _FIND_THE_PARENT or "git diff" in step.commands
    return compares and "MERGEBOT_BASE_" in text
