"""Branch rules that would have GitHub refuse a landing or a build."""

import re
from collections.abc import Iterator, Sequence

from mergebot.config import CONFIG_PATH
from mergebot.diagnosis.findings import Cause, Finding
from mergebot.planning.facts import BranchRule, Repository, Rules
from mergebot.planning.model import Method
from mergebot.planning.text import code, listed

_SPARE_BUILDS = 'Exclude `mergebot/**/*` from the ruleset, or put the App on its bypass list with "Always allow".'
_ON_BUILDS = {
    "creation": "forbids creating branches under `mergebot/**`, so no build can start.",
    "deletion": "forbids deleting branches under `mergebot/**`, so no build can be cleared away.",
    "required_signatures": "requires signed commits under `mergebot/**`, and builds are not signed.",
    "required_status_checks": "requires checks before a branch under `mergebot/**` is created, so no build can start.",
}
_ON_THE_BASE = {
    "strict": (
        Cause.UP_TO_DATE,
        "Each landing would outdate every other pull request, and GitHub would refuse to merge them.",
        "Where it requires branches to be up to date, switch that off: the queue replaces it.",
    ),
    "merge_queue": (
        Cause.NATIVE_QUEUE,
        "GitHub's own merge queue is required on the base branch.",
        "Switch it off, or let this App bypass it.",
    ),
    "update": (
        Cause.BASE_RULE,
        "The base branch is locked against updates.",
        "Unlock it or, in a ruleset, let this App bypass the rule.",
    ),
    "restrictions": (
        Cause.BASE_RULE,
        "Only some may push to the base branch, or merge into it, and the App is not among them.",
        'Add the App under "Restrict who can push to matching branches".',
    ),
}
# What GitHub says when each cause bites.
_SYMPTOMS = {
    Cause.UP_TO_DATE: "expected|up to date|out of date",
    Cause.SIGNATURES: "signature|signed",
    Cause.LINEAR_HISTORY: "merge commits",
    Cause.METHOD: "not allowed",
    Cause.NATIVE_QUEUE: "merge queue",
    Cause.BASE_RULE: "not authorized|locked|protected ref",
}


def on_builds(branch_rules: Sequence[BranchRule]) -> Iterator[Finding]:
    for one in (one for one in branch_rules if one.binds_pushes):
        if one.rule in _ON_BUILDS:
            yield Finding(Cause.BUILD_RULE, one.source, f"It {_ON_BUILDS[one.rule]}", _SPARE_BUILDS)
        elif one.rule.endswith("_pattern") or one.rule in ("workflows", "required_deployments"):
            problem = f"Its rule {code(one.rule)} also covers `mergebot/**`, and may refuse a build's push."
            yield Finding(Cause.BUILD_RULE, one.source, problem, _SPARE_BUILDS, stalls=False)


def on_the_base(branch_rules: Sequence[BranchRule], method: Method | None) -> Iterator[Finding]:
    for one in (one for one in branch_rules if one.binds_merges):
        if one.rule in _ON_THE_BASE:
            cause, problem, fix = _ON_THE_BASE[one.rule]
            yield Finding(cause, one.source, problem, fix)
        elif one.rule == "required_signatures":
            yield _signatures(one.source, method)


def _signatures(source: str, method: Method | None) -> Finding:
    if method is Method.REBASE:
        problem = "It requires signed commits, and GitHub cannot sign those of a rebase."
        fix = f"Set `method` to `squash` or `merge` in `{CONFIG_PATH}`, or drop the rule."
    elif method is Method.SQUASH:
        problem = "It requires signed commits. GitHub signs a squash, but may let only the author make it."
        fix = "If landings are refused, let the App bypass the rule, or use `method: merge` and sign every commit."
    else:
        problem = "It requires signed commits, so GitHub refuses to merge a pull request with an unsigned one."
        fix = f"Sign every commit, or set `method: squash` in `{CONFIG_PATH}`."
    return Finding(Cause.SIGNATURES, source, problem, fix, stalls=method is Method.REBASE)


def on_method(wanted: Method | None, repository: Repository, branch_rules: Sequence[BranchRule]) -> Iterator[Finding]:
    """Whatever forbids the configured method or, with none configured, leaves no method at all."""
    limits = [BranchRule("settings", "Settings, General, Pull Requests", methods=repository.methods), *branch_rules]
    allowed = [method for method in Method if all(method in one.methods for one in limits)]
    needed = [wanted] if wanted else list(Method)
    instead = f"Set `method` in `{CONFIG_PATH}` to one of {listed(allowed)}, or allow" if allowed else "Allow"
    for one in limits:
        linear = one.rule == "required_linear_history"
        cause, why = (Cause.LINEAR_HISTORY, ", as it requires linear history") if linear else (Cause.METHOD, "")
        barred = listed(method for method in needed if method not in one.methods)
        if barred and set(needed).isdisjoint(allowed):
            yield Finding(cause, one.source, f"It does not allow the method {barred}{why}.", f"{instead} it there.")
        elif barred and linear and Method.MERGE in repository.methods:
            problem = f"It requires linear history, so changes land by {code(allowed[0])}, through the merge API."
            yield Finding(cause, one.source, problem, f"Set `method` in `{CONFIG_PATH}` to confirm that.", False)


def unjudged(rules: Rules, found: Sequence[Finding]) -> Iterator[Finding]:
    """Whatever else closes the base, in the engine's own words."""
    problem, _, fix = rules.closed_because.partition(". ")
    if problem and not any(one.problem.startswith(problem) for one in found):
        yield Finding(Cause.BASE_RULE, "the base branch's rulesets", f"{problem}.", fix)


def behind(refusal: str, findings: Sequence[Finding]) -> list[Finding]:
    """The findings that account for GitHub's refusal of a landing."""
    return [one for one in findings if one.cause in _SYMPTOMS and re.search(_SYMPTOMS[one.cause], refusal, re.I)]
