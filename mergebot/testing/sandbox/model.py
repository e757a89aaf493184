"""What a repository holds. Times are seconds on the sandbox's clock."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from mergebot.testing.sandbox.accounts import Account, Actor, App
from mergebot.testing.sandbox.bare import BareRepository, Commit, Objects
from mergebot.testing.sandbox.settings import Protection, Ruleset, Settings, Switches

Json = dict[str, Any]
JobKey = tuple[str, Hashable]  # a check's name, and which of the matrix legs that share it

# A skipped or neutral check satisfies a branch rule [docs].
PASSING = ("success", "neutral", "skipped")
FAILING = ("action_required", "startup_failure", "failure", "timed_out", "cancelled", "stale")


@dataclass(frozen=True)
class Activity:
    """One move of a branch."""

    id: int
    ref: str
    before: str
    after: str
    kind: str
    actor: Account
    at: float


@dataclass(eq=False)
class Label:
    id: int
    name: str
    color: str = "ededed"
    description: str | None = None


@dataclass(eq=False)
class Comment:
    id: int
    author: Actor
    body: str
    created_at: float
    updated_at: float


@dataclass(frozen=True)
class IssueEvent:
    id: int
    event: str
    actor: Actor
    at: float
    commit: str | None = None
    extra: Json = field(default_factory=dict)


@dataclass(eq=False, kw_only=True)
class Issue:
    id: int
    number: int
    title: str
    body: str | None
    author: Account
    created_at: float
    updated_at: float
    closed_at: float | None = None
    labels: list[Label] = field(default_factory=list)
    comments: list[Comment] = field(default_factory=list)
    events: list[IssueEvent] = field(default_factory=list)

    @property
    def state(self) -> str:
        return "open" if self.closed_at is None else "closed"


@dataclass(eq=False)
class Review:
    id: int
    author: Account
    state: str
    body: str
    commit: str
    at: float
    app: App | None = None


@dataclass(eq=False)
class Thread:
    id: int
    resolved: bool = False


@dataclass(frozen=True)
class TrialMerge:
    """GitHub's test merge of one head into one base; `sha` is None on a conflict."""

    base: str
    head: str
    sha: str | None


@dataclass(eq=False, kw_only=True)
class Pull(Issue):
    head_repo: "Repo"
    head_ref: str
    head_sha: str
    base_ref: str
    base_sha: str  # as of the last push to the head, not the live tip [seen by EveryInc]
    last_pusher: Account
    asked_by: Account | None = None  # who had Copilot write it
    draft: bool = False
    maintainer_can_modify: bool = False
    merged_by: Account | None = None
    merge_sha: str | None = None
    trial: TrialMerge | None = None
    reviews: list[Review] = field(default_factory=list)
    threads: list[Thread] = field(default_factory=list)
    stack: "Stack | None" = None
    later_merges: dict[str, Json] = field(default_factory=dict)  # each one's result, by its uuid


@dataclass(frozen=True)
class Stack:
    id: int
    trunk: str
    members: list[Pull]  # from the bottom up; merged ones stay [seen by gh-stack's users]


@dataclass(frozen=True)
class Status:
    id: int
    sha: str
    context: str
    state: str
    description: str | None
    target_url: str | None
    creator: Account
    app_id: int | None
    at: float


@dataclass(eq=False)
class CheckRun:
    id: int
    suite: "Suite"
    name: str
    started_at: float
    status: str = "queued"
    conclusion: str | None = None
    completed_at: float | None = None
    external_id: str = ""
    details_url: str | None = None
    output: Json = field(default_factory=dict)
    annotations: list[Json] = field(default_factory=list)
    actions: list[Json] = field(default_factory=list)
    attempt: int = 1
    leg: Hashable = ""
    steps: tuple[tuple[str, str | None], ...] = ()  # each one's name and conclusion

    @property
    def key(self) -> JobKey:
        return self.name, self.leg


@dataclass(eq=False)
class Suite:
    id: int
    app: App
    sha: str
    branch: str | None
    created_at: float
    updated_at: float
    check_runs: list[CheckRun] = field(default_factory=list)
    run: "WorkflowRun | None" = None

    def latest(self) -> list[CheckRun]:
        """The newest check run of each name: `filter=latest` stops at the suite [seen by wait-on-check-action].

        Matrix legs that share a name are all there [seen by ebuild, ai-agents].
        """
        return list({check.key: check for check in self.check_runs}.values())

    @property
    def status(self) -> str:
        if self.run:
            return self.run.status
        statuses = {check.status for check in self.latest()}
        return statuses.pop() if len(statuses) == 1 else "in_progress"

    @property
    def conclusion(self) -> str | None:
        if self.run:
            return self.run.conclusion
        return worst_conclusion(self.latest()) if self.status == "completed" else None


@dataclass(eq=False)
class WorkflowRun:
    id: int
    repo: "Repo"
    head_repo: "Repo"
    suite: Suite
    workflow: str
    name: str
    workflow_id: int
    number: int
    event: str
    actor: Account
    started_at: float
    attempt: int = 1
    status: str = "queued"
    conclusion: str | None = None
    needs: dict[str, set[str]] = field(default_factory=dict)  # by job name
    unshown: list[JobKey] = field(default_factory=list)  # jobs to run again, whose old results linger until they start

    @property
    def path(self) -> str:
        return self.workflow if self.event == "dynamic" else f".github/workflows/{self.workflow}"

    def jobs(self) -> list[CheckRun]:
        return [job for job in self.suite.check_runs if job.attempt == self.attempt]

    def failed_and_dependants(self) -> set[JobKey]:
        failed = {job.key for job in self.jobs() if job.conclusion not in PASSING}
        names, dependants = {name for name, _ in failed}, set[str]()
        while more := {name for name, needed in self.needs.items() if needed & (names | dependants)} - dependants:
            dependants |= more
        return failed | {job.key for job in self.suite.latest() if job.name in dependants}


@dataclass(frozen=True)
class Artifact:
    id: int
    run: WorkflowRun
    attempt: int  # the API does not tell it [spec]
    name: str
    archive: bytes = field(repr=False)
    created_at: float
    expires_at: float


@dataclass(eq=False)
class Repo:
    id: int
    owner: Account
    name: str
    bare: BareRepository
    created_at: float
    pushed_at: float
    parent: "Repo | None" = None
    settings: Settings = field(default_factory=Settings)
    switches: Switches = field(default_factory=Switches)  # the hub's
    roles: dict[str, str] = field(default_factory=dict)
    pushers: dict[str, Account] = field(default_factory=dict)  # who last moved each branch
    activity: list[Activity] = field(default_factory=list)
    protections: dict[str, Protection] = field(default_factory=dict)
    rulesets: dict[int, Ruleset] = field(default_factory=dict)
    labels: dict[str, Label] = field(default_factory=dict)  # by folded name: labels ignore case [seen by Prow]
    issues: dict[int, Issue] = field(default_factory=dict)
    statuses: dict[str, list[Status]] = field(default_factory=dict)
    suites: dict[str, list[Suite]] = field(default_factory=dict)
    check_runs: dict[int, CheckRun] = field(default_factory=dict)
    former_branches: dict[str, str] = field(default_factory=dict)  # what each was renamed to
    archived: bool = False

    @property
    def full_name(self) -> str:
        return f"{self.owner.login}/{self.name}"

    @property
    def objects(self) -> Objects:
        return self.bare.objects

    @property
    def has_apps(self) -> bool:
        """Apps are installed on the organisation, so they do not see a user's fork."""
        return self.owner.type == "Organization"

    def role(self, account: Account) -> str:
        if account.login in self.roles:
            return self.roles[account.login]
        return "read" if self.parent and self.parent.role(account) != "none" else "none"

    def tip(self, branch: str) -> str | None:
        return self.bare.refs.get(f"refs/heads/{branch}")

    def branches(self) -> dict[str, str]:
        refs = self.bare.refs.items()
        return {ref.removeprefix("refs/heads/"): sha for ref, sha in refs if ref.startswith("refs/heads/")}

    def branch_at(self, sha: str) -> str | None:
        return next((name for name, tip in self.branches().items() if tip == sha), None)

    def resolve(self, name: str) -> Commit | None:
        """The commit that a SHA, branch, tag or ref names."""
        name = self.settings.default_branch if name == "HEAD" else name
        refs = (prefix + name for prefix in ("", "refs/", "refs/heads/", "refs/tags/"))
        return self.objects.find_commit(next((self.bare.refs[ref] for ref in refs if ref in self.bare.refs), name))

    def pulls(self) -> list[Pull]:
        return [issue for issue in self.issues.values() if isinstance(issue, Pull)]

    def open_pulls(self) -> list[Pull]:
        return [pull for pull in self.pulls() if pull.state == "open"]

    def latest_statuses(self, sha: str) -> list[Status]:
        """The newest status of each context; contexts ignore case [spec]."""
        return list({status.context.casefold(): status for status in self.statuses.get(sha, [])}.values())


def worst_conclusion(checks: list[CheckRun]) -> str:
    present = {check.conclusion for check in checks}
    return next((conclusion for conclusion in (*FAILING, *PASSING) if conclusion in present), "success")
