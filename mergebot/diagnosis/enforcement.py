"""Keeping people from merging past the queue."""

import json
from collections.abc import Iterator, Sequence

from mergebot.diagnosis.findings import Cause, Finding
from mergebot.planning.facts import OWN_CHECK, BranchRule, Rules


def ruleset(app_id: int, base: str | None = None) -> str:
    """A file for GitHub's "Import a ruleset", by default for the default branch.

    The bot's check is green only for what it lands. A landing by push makes a commit with no checks, hence the bypass.
    """
    checks = {
        "required_status_checks": [{"context": OWN_CHECK, "integration_id": app_id}],
        "strict_required_status_checks_policy": False,
        "do_not_enforce_on_create": True,
    }
    whole = {
        "name": f"mergebot on {base}" if base else "mergebot",
        "target": "branch",
        "enforcement": "active",
        "conditions": {"ref_name": {"include": [f"refs/heads/{base}" if base else "~DEFAULT_BRANCH"], "exclude": []}},
        "rules": [{"type": "required_status_checks", "parameters": checks}],
        "bypass_actors": [{"actor_id": app_id, "actor_type": "Integration", "bypass_mode": "always"}],
    }
    return json.dumps(whole, indent=2) + "\n"


def on_enforcement(rules: Rules, branch_rules: Sequence[BranchRule], *, is_default: bool) -> Iterator[Finding]:
    """A ruleset that restricts updates does as well as the required check."""
    if not rules.requires_own_check and all(one.rule != "update" for one in branch_rules):
        command = "mergebot ruleset" if is_default else "mergebot ruleset --base BRANCH"
        problem = "Anyone with write access can merge past the queue, and so land what it has not tested."
        fix = f"Make `{OWN_CHECK}` a required check: `{command}` prints a ruleset to import there."
        yield Finding(Cause.UNENFORCED, "Settings, Rules, Rulesets", problem, fix, stalls=False)
