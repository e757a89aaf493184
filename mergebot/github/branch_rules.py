"""A branch's rules one by one, each with the place where it is set. The branch need not exist."""

from collections.abc import Iterator
from urllib.parse import quote

from pydantic import BaseModel

from mergebot.github import wire
from mergebot.github.errors import Refused, Unavailable
from mergebot.github.http import Http
from mergebot.github.protection import Classic, Rule, Ruleset, active_rules
from mergebot.planning.facts import BranchRule
from mergebot.planning.model import Method

_LINEAR = frozenset(Method) - {Method.MERGE}
_MERGE_QUEUE = """
query($owner: String!, $name: String!, $branch: String!) {
  repository(owner: $owner, name: $name) { mergeQueue(branch: $branch) { id } }
}
"""


class _Checks(BaseModel):
    strict: bool = wire.at("required_status_checks", "strict", default=False)
    contexts: list[str] = wire.at("required_status_checks", "contexts", default=[])


def read_branch_rules(http: Http, full_name: str, branch: str, app_id: int, *, classic: bool) -> list[BranchRule]:
    root, quoted = f"/repos/{full_name}", quote(branch, safe="")
    rules = active_rules(http, root, quoted)
    sets = {key: wire.parse(Ruleset, http.get(f"{root}/rulesets/{key}")) for key in {one.ruleset_id for one in rules}}
    found = [one for rule in rules for one in _of_rule(rule, sets[rule.ruleset_id])]
    if classic and (answer := _protection(http, f"{root}/branches/{quoted}/protection")):
        queued = all(one.rule != "merge_queue" for one in found) and _has_merge_queue(http, full_name, branch)
        found += _of_classic(answer, f"the branch protection rule for {branch}", app_id, queued=queued)
    return found


def _of_rule(rule: Rule, ruleset: Ruleset) -> Iterator[BranchRule]:
    given, bypass = rule.parameters, ruleset.current_user_can_bypass
    methods = frozenset(method for method in Method if method in given.allowed_merge_methods)
    names = [] if given.do_not_enforce_on_create else [rule.type]
    if given.strict_required_status_checks_policy and given.required_status_checks:
        names.append("strict")
    for name in names:
        yield BranchRule(
            name,
            f'the ruleset "{ruleset.name or rule.ruleset_id}"',
            binds_pushes=bypass not in ("always", "exempt"),
            binds_merges=bypass == "never",
            methods=_LINEAR if name == "required_linear_history" else methods,
        )


def _of_classic(answer: bytes, source: str, app_id: int, *, queued: bool) -> Iterator[BranchRule]:
    classic, checks = wire.parse(Classic, answer), wire.parse(_Checks, answer)
    present = {
        "strict": checks.strict and bool(checks.contexts),
        "required_signatures": classic.signed,
        "update": classic.locked,
        "restrictions": classic.pushers is not None and all(app.id != app_id for app in classic.pushers),
        "merge_queue": queued,
    }
    yield from (BranchRule(rule, source) for rule, there in present.items() if there)
    if classic.linear:
        yield BranchRule("required_linear_history", source, methods=_LINEAR)


def _protection(http: Http, path: str) -> bytes | None:
    try:
        return http.get(path)
    except Refused:  # there is none, or the App may not read it
        return None


def _has_merge_queue(http: Http, full_name: str, branch: str) -> bool:
    """REST does not show the merge queue of classic protection."""
    owner, name = full_name.split("/")
    try:
        data = http.graphql(_MERGE_QUEUE, {"owner": owner, "name": name, "branch": branch})
    except (Refused, Unavailable):  # an older server has no such field
        return False
    return bool((data.get("repository") or {}).get("mergeQueue"))
