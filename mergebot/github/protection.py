"""A branch's rules, gathered from rulesets and classic protection, which apply together."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from mergebot.github import wire
from mergebot.github.errors import Refused
from mergebot.github.http import Http
from mergebot.planning.facts import OWN_CHECK, RequiredCheck, Rules
from mergebot.planning.model import Method
from mergebot.planning.text import code

_HARMLESS_TO_A_FAST_FORWARD = frozenset({"non_fast_forward", "deletion", "creation"})
_LOCKED = "The base branch is locked against updates. Unlock it or, in a ruleset, let this App bypass the rule."
_NATIVE_QUEUE = "GitHub's own merge queue is required on the base branch. Switch it off, or let this App bypass it."
_NO_DECISION = (
    "The base branch has `required_reviewers`, so GitHub does not say whether a code owner or the latest push is "
    "approved, and it would let this App skip that. Move those review rules to a ruleset that the App may not bypass."
)
# The rules that are judged here, or that ask nothing of a pull request. Those about names end in `_pattern`.
_UNDERSTOOD = frozenset(
    {"required_status_checks", "pull_request", "required_linear_history", "required_signatures"}
    | {"update", "merge_queue", "copilot_code_review"}
)


class _Check(BaseModel):
    context: str
    app_id: int | None = None
    integration_id: int | None = None

    def fact(self) -> RequiredCheck:
        source = self.app_id or self.integration_id
        return RequiredCheck(self.context, source if source and source > 0 else None)


class Branch(BaseModel):
    name: str
    tip: wire.Sha = wire.at("commit", "sha")
    protected: bool = False
    classic: bool | None = wire.at("protection", "enabled", default=None)
    enforcement: str = wire.at("protection", "required_status_checks", "enforcement_level", default="")
    checks: list[_Check] = wire.at("protection", "required_status_checks", "checks", default=[])
    contexts: list[str] = wire.at("protection", "required_status_checks", "contexts", default=[])


class _ClassicReviews(BaseModel):
    required_approving_review_count: int = 0
    require_code_owner_reviews: bool = False
    require_last_push_approval: bool = False
    waived_for: list[wire.Identified] = wire.at("bypass_pull_request_allowances", "apps", default=[])


class Classic(BaseModel):
    required_pull_request_reviews: _ClassicReviews | None = None
    pushers: list[wire.Identified] | None = wire.at("restrictions", "apps", default=None)
    linear: bool = wire.at("required_linear_history", "enabled", default=False)
    signed: bool = wire.at("required_signatures", "enabled", default=False)
    resolved_threads: bool = wire.at("required_conversation_resolution", "enabled", default=False)
    locked: bool = wire.at("lock_branch", "enabled", default=False)


class _Parameters(BaseModel):
    required_status_checks: list[_Check] = []
    strict_required_status_checks_policy: bool = False
    do_not_enforce_on_create: bool = False
    required_approving_review_count: int = 0
    require_code_owner_review: bool = False
    require_last_push_approval: bool = False
    required_review_thread_resolution: bool = False
    required_reviewers: list[dict[str, Any]] = []
    allowed_merge_methods: list[str] = list(Method)


class Rule(BaseModel):
    type: str
    ruleset_id: int | None = None
    parameters: _Parameters = _Parameters()


class Ruleset(BaseModel):
    name: str = ""
    current_user_can_bypass: str = "never"


@dataclass
class _Gathered:
    checks: list[RequiredCheck] = field(default_factory=list)
    methods: set[Method] = field(default_factory=lambda: set(Method))
    requires_review: bool = False
    approvals: int = 0
    needs_review_decision: bool = False
    code_owners: bool = False
    last_push_approval: bool = False
    resolved_threads: bool = False
    may_push: bool = True
    closed_because: str = ""
    decision_is_hidden: bool = False  # GitHub gives none where a ruleset has `required_reviewers`
    decision_is_unenforced: bool = False  # GitHub would let the App land without it

    def add_reviews(self, approvals: int, *, code_owners: bool, last_push: bool, waived: bool) -> None:
        needs_decision = code_owners or last_push
        self.code_owners |= code_owners
        self.last_push_approval |= last_push
        self.decision_is_unenforced |= needs_decision and waived
        self.requires_review = True
        self.approvals = max(self.approvals, approvals)
        self.needs_review_decision |= needs_decision

    def add_classic(self, classic: Classic, app_id: int) -> None:
        if reviews := classic.required_pull_request_reviews:
            waived = _among(app_id, reviews.waived_for)
            self.add_reviews(
                reviews.required_approving_review_count,
                code_owners=reviews.require_code_owner_reviews,
                last_push=reviews.require_last_push_approval,
                waived=waived,
            )
            self.may_push &= waived
        self.may_push &= not classic.signed and (classic.pushers is None or _among(app_id, classic.pushers))
        self.resolved_threads |= classic.resolved_threads
        self.methods -= {Method.MERGE} if classic.linear else set()
        self.closed_because = _LOCKED if classic.locked else self.closed_because

    def add_rule(self, rule: Rule, bypass: str) -> None:
        """A bypass lets the App push. It never excuses a pull request from what the rule asks of it."""
        given = rule.parameters
        self.may_push &= bypass in ("always", "exempt") and rule.type != "required_signatures"
        if rule.type == "required_status_checks":
            self.checks += [check.fact() for check in given.required_status_checks]
        elif rule.type == "pull_request":
            self.add_reviews(
                given.required_approving_review_count,
                code_owners=given.require_code_owner_review,
                last_push=given.require_last_push_approval,
                waived=bypass != "never",
            )
            self.decision_is_hidden |= bool(given.required_reviewers)
            self.resolved_threads |= given.required_review_thread_resolution
            self.methods = {method for method in self.methods if method in given.allowed_merge_methods}
            if bypass != "never" and any(team.get("minimum_approvals") for team in given.required_reviewers):
                self.closed_because = _cannot_judge("required_reviewers")
        elif rule.type == "required_linear_history":
            self.methods.discard(Method.MERGE)
        elif rule.type in ("update", "merge_queue") and bypass == "never":
            self.closed_because = _LOCKED if rule.type == "update" else _NATIVE_QUEUE
        elif bypass != "never" and rule.type not in _UNDERSTOOD and not rule.type.endswith("_pattern"):
            self.closed_because = _cannot_judge(rule.type)

    def rules(self) -> Rules:
        checks = sorted(set(self.checks), key=lambda check: (check.name, check.app_id or 0))
        blind = self.decision_is_hidden and self.decision_is_unenforced
        return Rules(
            required_checks=tuple(check for check in checks if check.name != OWN_CHECK),
            requires_own_check=any(check.name == OWN_CHECK for check in checks),
            requires_review=self.requires_review,
            approvals=self.approvals,
            needs_review_decision=self.needs_review_decision,
            code_owners=self.code_owners,
            last_push_approval=self.last_push_approval,
            may_skip_reviews=self.decision_is_unenforced,
            resolved_threads=self.resolved_threads,
            methods=frozenset(self.methods),
            may_push=self.may_push,
            closed_because=self.closed_because or (_NO_DECISION if blind else ""),
        )


def read_rules(http: Http, root: str, quoted_name: str, branch: Branch, app_id: int) -> Rules:
    gathered = _Gathered()
    if branch.enforcement != "off":
        gathered.checks += [check.fact() for check in branch.checks] or map(RequiredCheck, branch.contexts)
        gathered.may_push = not gathered.checks  # nothing waives classic protection's checks
    if branch.protected and branch.classic is not False:
        try:
            gathered.add_classic(wire.parse(Classic, http.get(f"{root}/branches/{quoted_name}/protection")), app_id)
        except Refused as refusal:
            if refusal.status != 404:  # the App may not read it, so GitHub must judge reviews and enforce the rest
                gathered.needs_review_decision, gathered.may_push = True, False
    rules = [rule for rule in active_rules(http, root, quoted_name) if rule.type not in _HARMLESS_TO_A_FAST_FORWARD]
    bypass = {
        ruleset: wire.parse(Ruleset, http.get(f"{root}/rulesets/{ruleset}")).current_user_can_bypass
        for ruleset in dict.fromkeys(rule.ruleset_id for rule in rules)
    }
    for rule in rules:
        gathered.add_rule(rule, bypass[rule.ruleset_id])
    return gathered.rules()


def active_rules(http: Http, root: str, quoted_name: str) -> list[Rule]:
    try:
        pages = http.pages(f"{root}/rules/branches/{quoted_name}")
        # One of no ruleset could only be classic protection's, which is read from its own place.
        return [rule for page in pages for rule in wire.parse(list[Rule], page) if rule.ruleset_id is not None]
    except Refused as refusal:
        if refusal.status == 404 or "Upgrade to GitHub" in refusal.message:  # this server or plan has no rulesets
            return []
        raise


def _cannot_judge(rule: str) -> str:
    return (
        f"The base branch has the rule {code(rule)}, which mergebot cannot check and GitHub would let it skip. "
        "Move that rule to a ruleset that the App may not bypass."
    )


def _among(app_id: int, apps: Iterable[wire.Identified]) -> bool:
    return any(app.id == app_id for app in apps)
