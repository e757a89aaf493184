"""What an admin configures, in the form that GitHub's API accepts it, and what is only believed of GitHub."""

from dataclasses import dataclass, fields
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from mergebot.testing.sandbox.errors import SandboxError

MERGE_METHODS = ("merge", "squash", "rebase")


# Unconfirmed beliefs that need no switch, each with the reason why the bot does not depend on it:
# - A write that got a 5xx may not be rolled back. Each outcome is a fault that tests inject.
# - A re-run keeps the run's id and counts up `run_attempt`. The OpenAPI description has attempts beneath one run.
# - A later repeat of a re-run starts another attempt. It is never sent twice.
# - A lease is a compare-and-swap; a ref already at its target is not sent. That is git's own protocol, and the tests
#   use real git.
# - Rulesets and classic protection all apply together. The bot obeys them all.
# - A classic allowance does not waive checks; a green descendant passes a strict rule; a native merge queue blocks
#   pushes; pushed commits are not signed. The bot pushes past checks or a merge queue only with a ruleset's bypass,
#   and never where signatures are required.
# - Rulesets refuse a push with `GH013`. No code is read: after any refusal the merge API is tried.
# - A new branch of known commits may start no workflow. Each build is a new commit.
# - Jobs are named `job (a, b)` and `caller / job`. Only `init`, `doctor` and advice guess names. Evidence goes by
#   those reported.
# - A fork's code gets secrets once it is on a branch here. The bot assumes so: hence the label and the gate.
# - On Enterprise Server too, the logo on an App's commit status names the App's id. If not, the App is found by the
#   status's creator.
# - A download link takes no `Authorization`. None is sent.
# - The filter for failed deliveries misses timeouts. All deliveries are listed.
# - A manifest's code works once; its events need a hook. It is used once, and the manifest names a hook.
# - The `head` filter needs `owner:branch`; adding an unknown label creates it. The bot sends that form, and only puts
#   back labels that were there.
# - How the REST API's ref, commit and dispatch writes, `updateRefs` and creating a pull request refuse or repeat;
#   pushing to an organisation's fork; OIDC tokens. The bot uses none of them.
@dataclass(slots=True)
class Switches:
    """Each default is [unconfirmed], so the bot must work both ways. Each note gives it, and then the other way."""

    exchange_errors_are_200: bool = True  # errors of the sign-in exchange come with 200. They come with 400
    rules_omit_classic: bool = True  # a branch's list of rules omits classic protection. It is listed, with no ruleset
    lease_is_no_force: bool = True  # a fast-forward under a lease is no force push. A ban on force refuses it
    bypass_covers_checks: bool = True  # a bypass covers the whole ruleset. Its checks still bind an App
    external_ids_repeat: bool = True  # a check run's `external_id` need not be unique. A second is refused
    indirect_merge_closes_issues: bool = True  # a pull request merged by a push closes its issues. They stay open
    move_keeps_id: bool = True  # a repository keeps its id when it is renamed or transferred. It gets a new one
    transfer_tells_old_owner: bool = True  # the old owner's installation is told of a transfer. It hears nothing
    rename_is_a_base_change: bool = True  # renaming a base records `base_ref_changed`. No event is recorded
    rerun_renews_ids: bool = True  # a re-run's jobs get new ids. They keep the old ones
    rerun_copies_passes: bool = True  # a re-run copies the jobs that passed. They stay in the old attempt
    rerun_shows_at_once: bool = True  # a re-run replaces old results at once. They linger until each job starts
    rerun_keeps_artifacts: bool = True  # earlier attempts' artifacts stay listed. They vanish
    repeated_edit_is_accepted: bool = True  # a repeated edit is accepted. It is answered with 422
    repeated_label_is_silent: bool = True  # adding a label again changes nothing. It is another event
    repeated_merge_is_refused: bool = True  # a repeated merge is refused. It is answered with 200
    activity_shows_at_once: bool = True  # a push shows at once in a repository's activity. It takes ten seconds
    indirect_merge_keeps_head: bool = True  # `delete_branch_on_merge` spares a branch merged by a push. It is deleted
    decides_without_approvals: bool = True  # there is a review decision even if no approval is required. It is null
    # These two defaults are [docs], but gh-stack's users have seen the other way.
    stack_must_hold_trunk: bool = True  # a native stack that is behind its trunk is not merged. It is merged
    merge_rebases_stack: bool = True  # merging a member of a native stack rebases those above. They keep their heads

    def flip(self, *names: str) -> None:
        """Set these, or "all", against their defaults."""
        defaults = {field.name: field.default for field in fields(self)}
        if unknown := [name for name in names if name not in ("all", *defaults)]:
            raise SandboxError(f"{unknown[0]!r} is no switch: choose from all, {', '.join(defaults)}.")
        for name in defaults if "all" in names else names:
            setattr(self, name, not defaults[name])


class Settings(BaseModel):
    description: str | None = None
    default_branch: str = "main"
    allow_merge_commit: bool = True
    allow_squash_merge: bool = True
    allow_rebase_merge: bool = True
    allow_auto_merge: bool = False
    delete_branch_on_merge: bool = False
    squash_merge_commit_title: Literal["PR_TITLE", "COMMIT_OR_PR_TITLE"] = "COMMIT_OR_PR_TITLE"
    squash_merge_commit_message: Literal["PR_BODY", "COMMIT_MESSAGES", "BLANK"] = "COMMIT_MESSAGES"
    merge_commit_title: Literal["PR_TITLE", "MERGE_MESSAGE"] = "MERGE_MESSAGE"
    merge_commit_message: Literal["PR_BODY", "PR_TITLE", "BLANK"] = "PR_TITLE"

    def merge_methods(self) -> list[str]:
        allowed = (self.allow_merge_commit, self.allow_squash_merge, self.allow_rebase_merge)
        return [method for method, is_allowed in zip(MERGE_METHODS, allowed, strict=True) if is_allowed]


class Allowance(BaseModel):
    users: list[str] = []
    apps: list[str] = []


class ClassicCheck(BaseModel):
    context: str
    app_id: int | None = None


class ClassicChecks(BaseModel):
    strict: bool
    contexts: list[str] = []
    checks: list[ClassicCheck] = []

    def required(self) -> dict[str, int | None]:
        """Each context and the App that must report it; an `app_id` of -1 means any [spec]."""
        pinned = {check.context: None if check.app_id == -1 else check.app_id for check in self.checks}
        return dict.fromkeys(self.contexts) | pinned


class ClassicReviews(BaseModel):
    required_approving_review_count: int = Field(1, ge=0, le=6)
    dismiss_stale_reviews: bool = False
    require_code_owner_reviews: bool = False
    require_last_push_approval: bool = False
    bypass_pull_request_allowances: Allowance | None = None


class Protection(BaseModel):
    """Classic branch protection. The first four keys must be sent, if only as null [spec]."""

    required_status_checks: ClassicChecks | None
    enforce_admins: bool | None
    required_pull_request_reviews: ClassicReviews | None
    restrictions: Allowance | None
    required_linear_history: bool = False
    allow_force_pushes: bool | None = False
    allow_deletions: bool = False
    required_conversation_resolution: bool = False
    lock_branch: bool = False
    required_signatures: bool = False

    def as_rules(self) -> list["Rule"]:
        """As a ruleset would put it."""
        checks, reviews = self.required_status_checks, self.required_pull_request_reviews
        required = (
            [{"context": name, "integration_id": app} for name, app in checks.required().items()] if checks else []
        )
        count = {"required_approving_review_count": reviews.required_approving_review_count} if reviews else {}
        rules = [
            ("required_status_checks", required, {"required_status_checks": required}),
            ("pull_request", reviews, count),
            ("required_linear_history", self.required_linear_history, None),
            ("required_signatures", self.required_signatures, None),
            ("non_fast_forward", not self.allow_force_pushes, None),
            ("deletion", not self.allow_deletions, None),
        ]
        return [Rule.model_validate({"type": kind, "parameters": given}) for kind, there, given in rules if there]


class PullRequestParameters(BaseModel):
    required_approving_review_count: int = Field(0, ge=0, le=10)
    dismiss_stale_reviews_on_push: bool = False
    require_code_owner_review: bool = False
    require_last_push_approval: bool = False
    required_review_thread_resolution: bool = False
    required_reviewers: list[dict[str, Any]] | None = None  # they are teams, which the sandbox lacks
    allowed_merge_methods: list[Literal["merge", "squash", "rebase"]] = ["merge", "squash", "rebase"]


class RulesetCheck(BaseModel):
    context: str
    integration_id: int | None = None


class StatusCheckParameters(BaseModel):
    required_status_checks: list[RulesetCheck]
    strict_required_status_checks_policy: bool = False
    do_not_enforce_on_create: bool = False


class MergeQueueParameters(BaseModel):
    check_response_timeout_minutes: int = 60
    grouping_strategy: Literal["ALLGREEN", "HEADGREEN"] = "ALLGREEN"
    max_entries_to_build: int = 5
    max_entries_to_merge: int = 5
    merge_method: Literal["MERGE", "SQUASH", "REBASE"] = "MERGE"
    min_entries_to_merge: int = 1
    min_entries_to_merge_wait_minutes: int = 5


_PARAMETERS: dict[str, type[BaseModel]] = {
    "pull_request": PullRequestParameters,
    "required_status_checks": StatusCheckParameters,
    "merge_queue": MergeQueueParameters,
}


class Rule(BaseModel):
    type: Literal[
        "creation",
        "deletion",
        "merge_queue",
        "non_fast_forward",
        "pull_request",
        "required_linear_history",
        "required_signatures",
        "required_status_checks",
        "update",
    ]
    parameters: dict[str, Any] | None = None

    @model_validator(mode="after")
    def _complete_parameters(self) -> Self:
        if model := _PARAMETERS.get(self.type):
            self.parameters = model.model_validate(self.parameters or {}).model_dump(exclude_none=True)
        return self


class BypassActor(BaseModel):
    actor_id: int | None = None
    actor_type: Literal["Integration", "OrganizationAdmin", "RepositoryRole", "Team", "DeployKey", "User"]
    bypass_mode: Literal["always", "pull_request", "exempt"] = "always"


class RefNames(BaseModel):
    include: list[str] = []
    exclude: list[str] = []


class Conditions(BaseModel):
    ref_name: RefNames = RefNames()


class Ruleset(BaseModel):
    name: str
    enforcement: Literal["active", "evaluate", "disabled"]
    target: Literal["branch", "tag"] = "branch"
    bypass_actors: list[BypassActor] = []
    conditions: Conditions = Conditions()
    rules: list[Rule] = []
