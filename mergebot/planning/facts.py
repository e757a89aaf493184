"""What GitHub says, in our own types."""

from collections.abc import Mapping
from dataclasses import dataclass

from mergebot.planning.model import Method

OWN_CHECK = "mergebot"


@dataclass(frozen=True)
class MessageSettings:
    """A repository's default commit messages, in GitHub's words."""

    squash_title: str = "COMMIT_OR_PR_TITLE"
    squash_body: str = "COMMIT_MESSAGES"
    merge_title: str = "MERGE_MESSAGE"
    merge_body: str = "PR_TITLE"


@dataclass(frozen=True)
class Repository:
    id: int
    full_name: str
    default_branch: str
    clone_url: str
    html_url: str
    methods: frozenset[Method]
    archived: bool = False
    messages: MessageSettings = MessageSettings()
    pushed_at: float = 0.0


@dataclass(frozen=True)
class PullRequest:
    number: int
    title: str
    head: str
    head_label: str  # owner:branch
    base: str
    open: bool
    merged: bool
    merge_commit: str | None
    draft: bool
    from_fork: bool
    labels: frozenset[str]  # case-folded
    author: str = ""
    body: str = ""
    test_merge: str | None = None  # GitHub's merge of a head, perhaps an earlier one, into the base
    branch: str = ""  # the head's
    stack_base: str = ""  # the trunk, if it is in one of GitHub's own stacks
    changed_files: int = 0
    commits: int = 0

    @property
    def by_copilot(self) -> bool:
        """The approval of whoever asked for it then does not count, and only GitHub knows who that was."""
        return self.author.casefold() in ("copilot", "copilot-swe-agent[bot]")


@dataclass(frozen=True)
class IssueEvent:
    id: int
    kind: str
    actor: str
    at: float
    label: str = ""  # case-folded


@dataclass(frozen=True)
class Push:
    """One move of a branch."""

    actor: str
    head: str
    created: bool = False  # it made the branch
    former_head: str = ""
    at: float = 0.0


@dataclass(frozen=True)
class Review:
    id: int
    author: str
    state: str
    commit: str  # the head that was reviewed
    by_bot: bool = False


@dataclass(frozen=True)
class Comment:
    id: int
    author: str
    body: str
    at: float
    edited: bool = False
    by_bot: bool = False


@dataclass(frozen=True)
class Check:
    """A check run, or a commit status, which has no App and no suite."""

    id: int
    name: str
    conclusion: str | None  # None until it finishes
    url: str = ""
    at: float = 0.0  # when it last changed
    app_id: int | None = None
    suite_id: int | None = None
    seconds: float | None = None  # how long it ran, if it says
    remark: str = ""  # of a failure: a status's description, or the start of a check run's output
    annotations: int = 0
    posted_by: int | None = None  # the App that made a commit status, if one did
    of_actions: bool = False


@dataclass(frozen=True)
class WorkflowRun:
    id: int
    workflow: str  # its file name
    event: str
    suite_id: int | None
    conclusion: str | None
    url: str = ""
    attempt: int = 1
    started_at: float = 0.0  # of this attempt
    at: float = 0.0
    branch: str = ""
    folder: str = ""  # GitHub's own workflows share names: `dynamic/github-code-scanning/codeql`, for one
    created_at: float = 0.0  # of its first attempt
    from_fork: bool = False

    @property
    def path(self) -> str:
        return f"{self.folder}/{self.workflow}"


@dataclass(frozen=True)
class RunJob:
    """One job of a workflow run, with the name and the conclusion of each step."""

    name: str
    conclusion: str | None
    steps: tuple[tuple[str, str | None], ...] = ()


@dataclass(frozen=True)
class Artifact:
    """An upload of a workflow run. Only its time tells which attempt made it."""

    id: int
    name: str
    size: int  # in bytes
    created_at: float


@dataclass(frozen=True)
class CommitChecks:
    """All that CI has reported on one commit. The bot's own checks are left out."""

    checks: tuple[Check, ...] = ()
    runs: tuple[WorkflowRun, ...] = ()


@dataclass(frozen=True)
class RequiredCheck:
    name: str  # the check's name
    app_id: int | None = None  # the App that must report it, or null for any


@dataclass(frozen=True)
class Rules:
    """A branch's rulesets and its classic protection, taken together."""

    required_checks: tuple[RequiredCheck, ...] = ()
    requires_own_check: bool = False
    requires_review: bool = False  # a request for changes blocks, even if no approval is needed
    approvals: int = 0
    needs_review_decision: bool = False  # code owners and the like, which only GitHub can judge
    code_owners: bool = False
    last_push_approval: bool = False
    may_skip_reviews: bool = False  # GitHub would let the App land a change that lacks those two
    resolved_threads: bool = False
    methods: frozenset[Method] = frozenset(Method)
    may_push: bool = True  # the App may move the branch itself
    closed_because: str = ""  # why nothing can land at all


@dataclass(frozen=True)
class BranchRule:
    """One rule on a branch, under the name that rulesets give it, or `strict` or `restrictions`."""

    rule: str
    source: str  # where it is set
    binds_pushes: bool = True  # the App's
    binds_merges: bool = True
    methods: frozenset[Method] = frozenset(Method)  # those that it allows


@dataclass(frozen=True)
class Installation:
    id: int
    account: str
    suspended: bool
    permissions: Mapping[str, str]
    events: frozenset[str]


@dataclass(frozen=True)
class Reviews:
    """Where each writer stands, be it a person or an App. The rest is read only when it is needed."""

    approved_by: frozenset[str] = frozenset()
    changes_requested_by: frozenset[str] = frozenset()
    decision: str | None = None
    unresolved_threads: int = 0
    owners: frozenset[frozenset[str]] = frozenset()  # of each changed file that has any, as CODEOWNERS names them
