"""Webhook payloads, read as hints of what to look at again."""

from typing import Annotated

from githubkit.webhooks import verify
from pydantic import BaseModel, Field, ValidationError

from mergebot.github import wire


def verify_signature(secret: str, body: bytes, signature: str) -> bool:
    # githubkit would fall back to SHA-1, and cannot compare text that is not ASCII.
    return signature.startswith("sha256=") and signature.isascii() and verify(secret, body, signature)


class Event(BaseModel):
    action: wire.Text = ""
    installation: wire.Id | None = wire.at("installation", "id", default=None)
    repository: wire.Id | None = wire.at("repository", "id", default=None)
    full_name: str = wire.at("repository", "full_name", default="")
    default_branch: str = wire.at("repository", "default_branch", default="")
    sender: str = wire.at("sender", "login", default="")
    label: str = wire.at("label", "name", default="")
    pull_request: wire.PullRequest | None = None
    issue: Annotated[int, Field(ge=0, lt=2**31)] = wire.at("issue", "number", default=0)
    comment: wire.Text = wire.at("comment", "body", default="")
    comment_id: int = wire.at("comment", "id", default=0)
    issue_is_pull: wire.Text = wire.at("issue", "pull_request", "url", default="")
    ref: wire.Text = ""
    before: wire.Text = ""  # a push's
    after: wire.Text = ""
    status_commit: wire.Sha | None = wire.at("sha", default=None)
    check_run_commit: wire.Sha | None = wire.at("check_run", "head_sha", default=None)
    check_run_app: int | None = wire.at("check_run", "app", "id", default=None)
    check_run_marker: wire.Text = wire.at("check_run", "external_id", default="")
    button: wire.Text = wire.at("requested_action", "identifier", default="")
    workflow_run_commit: wire.Sha | None = wire.at("workflow_run", "head_sha", default=None)
    check_run_status: wire.Text = wire.at("check_run", "status", default="")
    check_run_conclusion: wire.Text = wire.at("check_run", "conclusion", default="")
    check_run_source: wire.Text = wire.at("check_run", "app", "slug", default="")
    status_state: wire.Text = wire.at("state", default="")

    @property
    def is_a_passing_job(self) -> bool:
        return (self.check_run_source, self.check_run_conclusion) == ("github-actions", "success")

    @property
    def tells_a_result(self) -> bool:
        """That CI has merely begun is not worth a read: a build's deadline will look before it blames anyone."""
        return "completed" in (self.action, self.check_run_status) or self.status_state not in ("", "pending")

    @property
    def commit(self) -> str | None:
        """The commit whose checks changed."""
        return self.status_commit or self.check_run_commit or self.workflow_run_commit


def read_event(body: bytes) -> Event | None:
    """None for a payload that makes no sense. The sweep sees whatever it would have told."""
    try:
        return Event.model_validate_json(body)
    except ValidationError:
        return None
