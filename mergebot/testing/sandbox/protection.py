"""Gathers what `rules` needs to know: the policies on a ref, and the facts of a push or pull request."""

import math
from dataclasses import replace

from mergebot.testing.sandbox import rules
from mergebot.testing.sandbox.accounts import Actor, at_least
from mergebot.testing.sandbox.bare import ZERO
from mergebot.testing.sandbox.model import PASSING, Pull, Repo, Review
from mergebot.testing.sandbox.rules import Policy, Proposal, Push, Result, ReviewRule, Reviews
from mergebot.testing.sandbox.settings import MERGE_METHODS, Allowance, BypassActor, Protection, Ruleset

_ROLE_IDS = {2: "maintain", 4: "write", 5: "admin"}
_STATUS_STATES = {"success": "passing", "pending": "pending"}


def active_rulesets(repo: Repo, ref: str) -> dict[int, Ruleset]:
    def matches(patterns: list[str]) -> bool:
        special = {"~ALL": ref, "~DEFAULT_BRANCH": f"refs/heads/{repo.settings.default_branch}"}
        return any(rules.glob_matches(special.get(pattern, pattern), ref) for pattern in patterns)

    target = {"heads": "branch", "tags": "tag"}.get(ref.split("/")[1])
    return {
        key: ruleset
        for key, ruleset in repo.rulesets.items()
        if (ruleset.enforcement, ruleset.target) == ("active", target)
        and matches(ruleset.conditions.ref_name.include)
        and not matches(ruleset.conditions.ref_name.exclude)
    }


def bypass_mode(repo: Repo, ruleset: Ruleset, actor: Actor) -> str:
    """The value of `current_user_can_bypass`."""
    modes = {entry.bypass_mode for entry in ruleset.bypass_actors if _is_bypass_actor(repo, entry, actor)}
    best = next((mode for mode in ("exempt", "always", "pull_request") if mode in modes), "never")
    return "pull_requests_only" if best == "pull_request" else best


def policies(repo: Repo, ref: str, actor: Actor | None = None, *, merging: bool = False) -> list[Policy]:
    """The policies on a ref, less whatever `actor` may bypass."""
    binding = ("never",) if merging else ("never", "pull_requests_only")
    found = []
    for ruleset in active_rulesets(repo, ref).values():
        policy = _ruleset_policy(ruleset)
        if actor is None or bypass_mode(repo, ruleset, actor) in binding:
            found.append(policy)
        elif actor.app and not repo.switches.bypass_covers_checks:
            found.append(Policy(checks=policy.checks))
    if classic := repo.protections.get(ref.removeprefix("refs/heads/")):
        found.append(_classic_policy(repo, classic, actor))
    return found


def _is_bypass_actor(repo: Repo, entry: BypassActor, actor: Actor) -> bool:
    if actor.app:
        return (entry.actor_type, entry.actor_id) == ("Integration", actor.app.id)
    if entry.actor_type == "RepositoryRole" and entry.actor_id in _ROLE_IDS:
        return at_least(repo.role(actor.account), _ROLE_IDS[entry.actor_id])
    if entry.actor_type == "OrganizationAdmin":
        return repo.role(actor.account) == "admin"
    return (entry.actor_type, entry.actor_id) == ("User", actor.account.id)


def _ruleset_policy(ruleset: Ruleset) -> Policy:
    present = {rule.type: rule.parameters or {} for rule in ruleset.rules}
    pull, checks = present.get("pull_request", {}), present.get("required_status_checks", {})
    reviews = ReviewRule(
        pull.get("required_approving_review_count", 0),
        pull.get("dismiss_stale_reviews_on_push", False),
        pull.get("require_code_owner_review", False),
        pull.get("require_last_push_approval", False),
        bool(pull.get("required_reviewers")),
    )
    return Policy(
        reviews=reviews if pull else None,
        checks={check["context"]: check.get("integration_id") for check in checks.get("required_status_checks", [])},
        checks_on_create=not checks.get("do_not_enforce_on_create"),
        strict=checks.get("strict_required_status_checks_policy", False),
        resolved_threads=pull.get("required_review_thread_resolution", False),
        methods=tuple(pull.get("allowed_merge_methods", MERGE_METHODS)),
        linear="required_linear_history" in present,
        signatures="required_signatures" in present,
        merge_queue="merge_queue" in present,
        no_creation="creation" in present,
        no_deletion="deletion" in present,
        no_force="non_fast_forward" in present,
        no_update="Cannot update this protected ref." if "update" in present else None,
    )


def _classic_policy(repo: Repo, classic: Protection, actor: Actor | None) -> Policy:
    policy = Policy(classic=True, no_deletion=not classic.allow_deletions, no_force=not classic.allow_force_pushes)
    is_admin = actor is not None and repo.role(actor.account) == "admin"
    if is_admin and not classic.enforce_admins:  # the bans on deletion and force bind admins regardless [docs]
        return policy
    if checks := classic.required_status_checks:
        policy = replace(policy, checks=checks.required(), strict=checks.strict)
    # An allowance waives the pull request [spec], but not the checks [unconfirmed].
    if (wanted := classic.required_pull_request_reviews) and not _listed(wanted.bypass_pull_request_allowances, actor):
        options = (wanted.dismiss_stale_reviews, wanted.require_code_owner_reviews, wanted.require_last_push_approval)
        policy = replace(policy, reviews=ReviewRule(wanted.required_approving_review_count, *options))
    if classic.lock_branch:
        policy = replace(policy, no_update="Cannot change this locked branch")
    elif classic.restrictions and actor and not is_admin and not _listed(classic.restrictions, actor):
        policy = replace(policy, no_update="You're not authorized to push to this branch.")
    return replace(
        policy,
        resolved_threads=classic.required_conversation_resolution,
        linear=classic.required_linear_history,
        signatures=classic.required_signatures,
    )


def _listed(allowance: Allowance | None, actor: Actor | None) -> bool:
    if allowance is None or actor is None:
        return False
    return actor.app.slug in allowance.apps if actor.app else actor.login in allowance.users


def results(repo: Repo, sha: str, seen_until: float = math.inf) -> list[Result]:
    def result(name: str, app_id: int | None, state: str, at: float) -> Result:
        return Result(name, app_id, state if at <= seen_until else "pending")

    found = [
        result(status.context, status.app_id, _STATUS_STATES.get(status.state, "failing"), status.at)
        for status in repo.latest_statuses(sha)
    ]
    # Only the newest suite of each workflow counts [docs].
    newest = {(suite.app.id, suite.run and suite.run.workflow): suite for suite in repo.suites.get(sha, [])}
    for suite in newest.values():
        for check in suite.latest():
            state = "pending" if check.conclusion is None else "passing" if check.conclusion in PASSING else "failing"
            found.append(result(check.name, suite.app.id, state, check.completed_at or 0))
    return found


def opinions(pull: Pull) -> dict[str, Review]:
    """Each reviewer's latest review that is more than a comment."""
    return {one.author.login.lower(): one for one in pull.reviews if one.state not in ("COMMENTED", "PENDING")}


def by_writer(repo: Repo, review: Review) -> bool:
    """An App has no role, but its review counts if it has write access [seen by Kodiak]."""
    return review.app.may("contents", "write") if review.app else at_least(repo.role(review.author), "write")


def reviews(repo: Repo, pull: Pull) -> Reviews:
    standing = {login: review for login, review in opinions(pull).items() if by_writer(repo, review)}
    # The approval of whoever asked Copilot for the pull request does not count [docs].
    approvals = {
        login: one for login, one in standing.items() if one.state == "APPROVED" and one.author != pull.asked_by
    }
    return Reviews(
        approvers=frozenset(approvals),
        head_approvers=frozenset(login for login, review in approvals.items() if review.commit == pull.head_sha),
        objectors=frozenset(login for login, review in standing.items() if review.state == "CHANGES_REQUESTED"),
        last_pusher=pull.last_pusher.login.lower(),
        owners=_owners(repo, pull),
    )


def _owners(repo: Repo, pull: Pull) -> tuple[frozenset[str], ...]:
    """CODEOWNERS is read from the base, and only names those who can write [docs]."""
    base = repo.tip(pull.base_ref) or pull.base_sha
    files = (repo.objects.read(f"{base}:{folder}CODEOWNERS") for folder in (".github/", "", "docs/"))
    if not (file := next(filter(None, files), None)):
        return ()
    writers = {login.lower() for login, role in repo.roles.items() if at_least(role, "write")}
    text = file.data.decode(errors="replace")
    owners = (rules.code_owners(text, change.path) & writers for change in repo.objects.changes(base, pull.head_sha))
    return tuple(filter(None, owners))


def proposal(repo: Repo, pull: Pull, seen_until: float = math.inf) -> Proposal:
    base = repo.tip(pull.base_ref) or pull.base_sha
    trial = pull.trial.sha if pull.trial and pull.trial.head == pull.head_sha else None
    return Proposal(
        reviews=reviews(repo, pull),
        # The test merge decides if anything has reported on it, otherwise the head [docs].
        results=(results(repo, trial) if trial else []) or results(repo, pull.head_sha, seen_until),
        up_to_date=repo.objects.contains(pull.head_sha, base),
        unresolved_threads=any(not thread.resolved for thread in pull.threads),
        signed=all(commit.sha in repo.objects.signed for commit in repo.objects.between(base, pull.head_sha)),
    )


def push(repo: Repo, ref: str, old: str, new: str) -> Push:
    if new == ZERO:
        return Push(deletes=True)
    objects, tip = repo.objects, repo.objects.find_commit(new)
    if tip is None:  # a tag may name any object
        return Push(creates=old == ZERO, forced=old != ZERO)
    before = objects.find_commit(old)
    added = objects.between(before.sha if before else repo.tip(repo.settings.default_branch) or ZERO, tip.sha)
    merged = (
        pull
        for pull in repo.open_pulls()
        if f"refs/heads/{pull.base_ref}" == ref and (new == pull.head_sha or tip.parents == (old, pull.head_sha))
    )
    pull = next(merged, None)
    return Push(
        creates=old == ZERO,
        forced=before is not None and not objects.contains(tip.sha, before.sha),
        has_merges=any(len(commit.parents) > 1 for commit in added),
        signed=all(commit.sha in objects.signed for commit in added),
        results=results(repo, tip.sha),
        proposal=proposal(repo, pull) if pull else None,
        same_as_github=pull is not None and objects.merge(old, pull.head_sha) == tip.tree,
    )


def mergeable_state(repo: Repo, pull: Pull) -> str:
    trial = pull.trial
    if pull.state != "open" or not trial or (trial.base, trial.head) != (repo.tip(pull.base_ref), pull.head_sha):
        return "unknown"
    if trial.sha is None:
        return "dirty"
    facts, applying = proposal(repo, pull), policies(repo, f"refs/heads/{pull.base_ref}")
    if not facts.up_to_date and any(policy.strict and policy.checks for policy in applying):
        return "behind"
    methods = repo.settings.merge_methods()
    if all(any(any(rules.merge_violations(policy, facts, method)) for policy in applying) for method in methods):
        return "blocked"
    return "clean" if all(result.state == "passing" for result in facts.results) else "unstable"
