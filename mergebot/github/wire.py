"""The few fields of GitHub's JSON that the bot reads. Anything else may come, go or change."""

import re
from datetime import datetime
from functools import cache
from typing import Annotated, Any, TypeVar

from pydantic import AliasPath, BaseModel, BeforeValidator, Field, TypeAdapter, ValidationError

from mergebot.github.errors import Unavailable
from mergebot.planning import facts
from mergebot.planning.model import Method

T = TypeVar("T")


def _seconds(value: object) -> float:
    return datetime.fromisoformat(value).timestamp() if isinstance(value, str) else 0.0


Time = Annotated[float, BeforeValidator(_seconds)]
Text = Annotated[str, BeforeValidator(lambda value: "" if value is None else value)]
Sha = Annotated[str, Field(pattern=r"^[0-9a-f]{40}([0-9a-f]{24})?$")]  # it reaches git's command line
Id = Annotated[int, Field(ge=0, lt=2**63)]


def at(*path: str, default: object = ...) -> Any:
    """A field found deeper in the document."""
    return Field(default, validation_alias=AliasPath(*path))


@cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


def parse(shape: type[T], content: bytes) -> T:
    try:
        parsed: T = _adapter(shape).validate_json(content)  # type: ignore[arg-type]
    except ValidationError as error:
        problem = error.errors()[0]  # never the input itself, which may hold a token
        raise Unavailable(f"GitHub's answer is malformed at {problem['loc']}: {problem['msg']}") from None
    return parsed


class Identified(BaseModel):
    id: Id


class Named(BaseModel):
    name: str


class Repository(BaseModel):
    id: Id
    full_name: str
    default_branch: str
    clone_url: str
    html_url: str
    archived: bool = False
    pushed_at: Time = 0.0
    allow_merge_commit: bool = True
    allow_squash_merge: bool = True
    allow_rebase_merge: bool = True
    squash_merge_commit_title: Text = ""  # all of these are shown only to a token that may write contents
    squash_merge_commit_message: Text = ""
    merge_commit_title: Text = ""
    merge_commit_message: Text = ""

    def messages(self) -> facts.MessageSettings:
        shown = {
            "squash_title": self.squash_merge_commit_title,
            "squash_body": self.squash_merge_commit_message,
            "merge_title": self.merge_commit_title,
            "merge_body": self.merge_commit_message,
        }
        return facts.MessageSettings(**{name: choice for name, choice in shown.items() if choice})

    def fact(self) -> facts.Repository:
        allowed = (self.allow_merge_commit, self.allow_squash_merge, self.allow_rebase_merge)
        methods = frozenset(method for method, yes in zip(Method, allowed, strict=True) if yes)
        return facts.Repository(
            self.id,
            self.full_name,
            self.default_branch,
            self.clone_url,
            self.html_url,
            methods,
            self.archived,
            self.messages(),
            self.pushed_at,
        )


class PullRequest(BaseModel):
    number: Annotated[int, Field(ge=0, lt=2**31)]
    title: Text = ""
    body: Text = ""
    state: str = "open"
    draft: bool = False
    merged: bool | None = False
    merged_at: Time = 0.0  # lists have only this
    merge_commit_sha: Annotated[Sha | None, BeforeValidator(lambda value: value or None)] = None
    updated_at: Time = 0.0
    labels: list[Named] = []
    head: Sha = at("head", "sha")
    head_label: Text = at("head", "label", default="")
    head_repository: int | None = at("head", "repo", "id", default=None)  # absent once a fork is deleted
    branch: Text = at("head", "ref", default="")
    base: str = at("base", "ref")
    stack_base: Text = at("stack", "base", "ref", default="")
    changed_files: int = 0  # this and `commits` are absent from lists and from some webhooks
    commits: int = 0
    base_repository: int = at("base", "repo", "id", default=0)
    author: Text = at("user", "login", default="")

    def fact(self) -> facts.PullRequest:
        return facts.PullRequest(
            number=self.number,
            title=self.title,
            head=self.head,
            head_label=self.head_label,
            base=self.base,
            open=self.state == "open",
            merged=bool(self.merged or self.merged_at),
            merge_commit=self.merge_commit_sha if self.merged else None,
            test_merge=None if self.merged else self.merge_commit_sha,
            draft=self.draft,
            body=self.body,
            branch=self.branch,
            stack_base=self.stack_base,
            changed_files=self.changed_files,
            commits=self.commits,
            from_fork=self.head_repository != self.base_repository,
            labels=frozenset(label.name.casefold() for label in self.labels),
            author=self.author,
        )


class LaterMerge(BaseModel):
    status: str
    message: Text = at("details", "message", default="")
    uuid: Text = at("details", "uuid", default="")
    sha: Sha | None = at("details", "sha", default=None)


class ListedPull(BaseModel):
    base: str = at("base", "ref")
    labels: list[Named] = []


class Issue(BaseModel):
    number: int
    pull_request: object | None = None
    state: Text = ""
    repository_url: Text = ""


class PullCommit(BaseModel):
    email: Text = at("commit", "author", "email", default="")
    login: Text = at("author", "login", default="")


class IssueEvent(BaseModel):
    id: int
    event: str
    created_at: Time
    actor: str = at("actor", "login", default="")
    label: str = at("label", "name", default="")

    def fact(self) -> facts.IssueEvent:
        return facts.IssueEvent(self.id, self.event, self.actor, self.created_at, self.label.casefold())


class Activity(BaseModel):
    activity_type: str
    before: str
    after: str
    timestamp: Time
    actor: str = at("actor", "login", default="")

    def fact(self) -> facts.Push:
        return facts.Push(self.actor, self.after, self.activity_type == "branch_creation", self.before, self.timestamp)


class Review(BaseModel):
    id: int
    state: str
    author: str = at("user", "login", default="")
    author_type: Text = at("user", "type", default="")
    commit_id: Text = ""

    def fact(self) -> facts.Review:
        return facts.Review(self.id, self.author, self.state, self.commit_id, _is_bot(self.author, self.author_type))


class Comment(BaseModel):
    id: int
    body: Text = ""
    author: str = at("user", "login", default="")
    author_type: Text = at("user", "type", default="")
    created_at: Time = 0.0
    updated_at: Time = 0.0

    def fact(self) -> facts.Comment:
        edited, by_bot = self.updated_at > self.created_at, _is_bot(self.author, self.author_type)
        return facts.Comment(self.id, self.author, self.body, self.created_at, edited, by_bot)


def _is_bot(login: str, kind: str) -> bool:
    return kind == "Bot" or login.endswith("[bot]")


class CheckRun(BaseModel):
    id: int
    name: str
    status: str
    conclusion: str | None = None
    external_id: Text = ""
    html_url: Text = ""
    details_url: Text = ""
    started_at: Time = 0.0
    completed_at: Time = 0.0
    app_id: int = at("app", "id", default=0)
    app_slug: Text = at("app", "slug", default="")
    suite_id: int | None = at("check_suite", "id", default=None)
    title: Text = at("output", "title", default="")
    summary: Text = at("output", "summary", default="")
    annotations: int = at("output", "annotations_count", default=0)

    def fact(self) -> facts.Check:
        # A conclusion can show while the status is still in_progress.
        conclusion = self.conclusion if self.status == "completed" else None
        url, changed = self.details_url or self.html_url, max(self.started_at, self.completed_at)
        seconds = self.completed_at - self.started_at if conclusion and self.started_at and self.completed_at else None
        remark = f"{self.title}\n{self.summary}"[:1000] if conclusion == "failure" else ""
        origin = (self.app_id, self.suite_id)
        of_actions = self.app_slug == "github-actions"
        return facts.Check(
            self.id, self.name, conclusion, url, changed, *origin, seconds, remark, self.annotations, None, of_actions
        )


class Annotation(BaseModel):
    message: Text = ""


class CheckRuns(BaseModel):
    check_runs: list[CheckRun]
    total_count: int = 0


class Status(BaseModel):
    id: int
    context: str
    state: str
    target_url: Text = ""
    description: Text = ""
    avatar_url: Text = ""
    updated_at: Time = 0.0

    def fact(self) -> facts.Check:
        # A status names no App. But GitHub sets its picture, and keeps an App's under the App's id.
        app = re.search(r"/in/(\d{1,18})$", self.avatar_url.partition("?")[0])
        conclusion = {"pending": None, "success": "success"}.get(self.state, "failure")
        return facts.Check(
            self.id,
            self.context,
            conclusion,
            self.target_url,
            self.updated_at,
            remark=self.description,
            posted_by=int(app[1]) if app else None,
        )


class Statuses(BaseModel):
    statuses: list[Status]
    total_count: int = 0


class WorkflowRun(BaseModel):
    id: int
    path: Text = ""
    event: str
    head_branch: Text = ""
    status: Text = ""
    conclusion: str | None = None
    check_suite_id: int | None = None
    html_url: Text = ""
    run_attempt: int = 1
    run_started_at: Time = 0.0
    created_at: Time = 0.0
    updated_at: Time = 0.0
    repository_id: int | None = at("repository", "id", default=None)
    head_repository_id: int | None = at("head_repository", "id", default=None)

    def fact(self) -> facts.WorkflowRun:
        folder, _, workflow = self.path.partition("@")[0].rpartition("/")
        return facts.WorkflowRun(
            id=self.id,
            workflow=workflow,
            folder=folder,
            event=self.event,
            suite_id=self.check_suite_id,
            conclusion=self.conclusion if self.status == "completed" else None,
            url=self.html_url,
            attempt=self.run_attempt,
            started_at=self.run_started_at,
            at=self.updated_at,
            branch=self.head_branch,
            created_at=self.created_at,
            from_fork=self.head_repository_id != self.repository_id,
        )


class WorkflowRuns(BaseModel):
    workflow_runs: list[WorkflowRun]


class Step(BaseModel):
    name: str
    conclusion: str | None = None


class RunJob(BaseModel):
    name: str
    conclusion: str | None = None
    run_attempt: int = 1
    steps: list[Step] = []

    def fact(self) -> facts.RunJob:
        return facts.RunJob(self.name, self.conclusion, tuple((step.name, step.conclusion) for step in self.steps))


class RunJobs(BaseModel):
    jobs: list[RunJob]


class Artifact(BaseModel):
    id: Id
    name: str
    size_in_bytes: int
    expired: bool = False
    created_at: Time = 0.0

    def fact(self) -> facts.Artifact:
        return facts.Artifact(self.id, self.name, self.size_in_bytes, self.created_at)


class Artifacts(BaseModel):
    artifacts: list[Artifact]
