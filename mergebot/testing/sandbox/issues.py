"""What issues and pull requests share: labels, comments, events, closing and reopening."""

import re
from collections.abc import Iterable
from typing import Any

from mergebot.testing.sandbox import events
from mergebot.testing.sandbox.accounts import Actor
from mergebot.testing.sandbox.bare import ZERO
from mergebot.testing.sandbox.errors import invalid
from mergebot.testing.sandbox.hub import Hub
from mergebot.testing.sandbox.model import Comment, Issue, IssueEvent, Json, Label, Pull, Repo
from mergebot.testing.sandbox.shapes import issues as shapes
from mergebot.testing.sandbox.shapes.repos import web_url

_MAX_BODY = 65_536  # [seen by several]
_MAX_LABEL = 50


def check_body(resource: str, body: str | None) -> None:
    if body and len(body) > _MAX_BODY:
        raise invalid(resource, "body", "custom", f"body is too long (maximum is {_MAX_BODY} characters)")


def check_label_name(name: str) -> None:
    if not name.strip() or len(name) > _MAX_LABEL:
        raise invalid("Label", "name")


def opening(hub: Hub, actor: Actor, repo: Repo, title: str, body: str | None) -> Json:
    """The fields of a new issue or pull request, which share one sequence of numbers."""
    if not title.strip():
        raise invalid("Issue", "title", "missing_field")
    check_body("Issue", body)
    times = dict.fromkeys(("created_at", "updated_at"), hub.clock())
    return {
        "id": hub.next_id(),
        "number": len(repo.issues) + 1,
        "title": title,
        "body": body,
        "author": actor.account,
    } | times


def note(hub: Hub, actor: Actor, issue: Issue, event: str, commit: str | None = None, **extra: Any) -> None:
    issue.updated_at = hub.clock()
    issue.events.append(IssueEvent(hub.next_id(), event, actor, issue.updated_at, commit, extra))


def announce(hub: Hub, actor: Actor, repo: Repo, issue: Issue, action: str, **extra: Any) -> None:
    if isinstance(issue, Pull):
        events.pull_request(hub, actor, repo, issue, action, **extra)


def close(hub: Hub, actor: Actor, repo: Repo, issue: Issue) -> None:
    issue.closed_at = hub.clock()
    note(hub, actor, issue, "closed")
    hub.record(actor, repo, "close", number=issue.number)
    announce(hub, actor, repo, issue, "closed")


def reopen(hub: Hub, actor: Actor, repo: Repo, issue: Issue) -> None:
    issue.closed_at = None
    note(hub, actor, issue, "reopened")
    hub.record(actor, repo, "reopen", number=issue.number)
    announce(hub, actor, repo, issue, "reopened")


def edit(hub: Hub, actor: Actor, repo: Repo, issue: Issue, wanted: dict[str, str]) -> None:
    """Change the title, the body or both."""
    changed = {key: value for key, value in wanted.items() if getattr(issue, key) != value}
    if not changed:
        return
    changes = {key: {"from": getattr(issue, key) or ""} for key in changed}
    if "title" in changed:
        note(hub, actor, issue, "renamed", rename={"from": issue.title, "to": changed["title"]})
    issue.title, issue.body = changed.get("title", issue.title), changed.get("body", issue.body)
    issue.updated_at = hub.clock()
    hub.record(actor, repo, "edit", number=issue.number, **changed)
    announce(hub, actor, repo, issue, "edited", changes=changes)


def add_label(hub: Hub, actor: Actor, repo: Repo, issue: Issue, name: str) -> None:
    """An unknown label is created, and one already there changes nothing [unconfirmed]."""
    label = repo.labels.setdefault(name.casefold(), Label(hub.next_id(), name))
    if label not in issue.labels:
        issue.labels.append(label)
        hub.record(actor, repo, "label", number=issue.number, name=label.name)
    elif hub.switches.repeated_label_is_silent:
        return
    _note_label(hub, actor, repo, issue, label, "labeled")


def remove_label(hub: Hub, actor: Actor, repo: Repo, issue: Issue, label: Label) -> None:
    issue.labels.remove(label)
    hub.record(actor, repo, "unlabel", number=issue.number, name=label.name)
    _note_label(hub, actor, repo, issue, label, "unlabeled")


def set_labels(hub: Hub, actor: Actor, repo: Repo, issue: Issue, names: list[str]) -> None:
    kept = {name.casefold() for name in names}
    for label in [label for label in issue.labels if label.name.casefold() not in kept]:
        remove_label(hub, actor, repo, issue, label)
    for name in names:
        add_label(hub, actor, repo, issue, name)


def _note_label(hub: Hub, actor: Actor, repo: Repo, issue: Issue, label: Label, action: str) -> None:
    # The issue event names no head SHA [spec]; only the webhook does.
    note(hub, actor, issue, action, label={"name": label.name, "color": label.color})
    announce(hub, actor, repo, issue, action, label=shapes.label(hub, repo, label))


def add_comment(hub: Hub, actor: Actor, repo: Repo, issue: Issue, body: str) -> Comment:
    _check_comment(body)
    comment = Comment(hub.next_id(), actor, body, hub.clock(), hub.clock())
    issue.comments.append(comment)
    issue.updated_at = hub.clock()
    hub.record(actor, repo, "comment", number=issue.number, id=comment.id, body=body)
    _announce_comment(hub, actor, repo, issue, comment, "created")
    return comment


def edit_comment(hub: Hub, actor: Actor, repo: Repo, issue: Issue, comment: Comment, body: str) -> None:
    _check_comment(body)
    changes = {"body": {"from": comment.body}}
    comment.body, comment.updated_at = body, hub.clock()
    hub.record(actor, repo, "comment_edit", number=issue.number, id=comment.id, body=body)
    _announce_comment(hub, actor, repo, issue, comment, "edited", changes=changes)


def delete_comment(hub: Hub, actor: Actor, repo: Repo, issue: Issue, comment: Comment) -> None:
    issue.comments.remove(comment)
    hub.record(actor, repo, "comment_delete", number=issue.number, id=comment.id)
    _announce_comment(hub, actor, repo, issue, comment, "deleted")


def _check_comment(body: str) -> None:
    check_body("IssueComment", body)
    if not body.strip():
        raise invalid("IssueComment", "body", "custom", "body cannot be blank")


def _announce_comment(
    hub: Hub, actor: Actor, repo: Repo, issue: Issue, comment: Comment, action: str, **extra: Any
) -> None:
    payload = {"issue": shapes.issue(hub, repo, issue), "comment": shapes.comment(hub, repo, issue, comment)}
    events.emit(hub, actor, repo, "issue_comment", action=action, **payload, **extra)


# Closing keywords. They act on the default branch only [docs], and silently need Issues write [seen by Mergify].


def close_by_description(hub: Hub, actor: Actor, repo: Repo, pull: Pull, method: str) -> None:
    if method != "indirect" or hub.switches.indirect_merge_closes_issues:
        _close_named(hub, actor, repo, pull.base_ref, [pull.body or ""])


def close_by_commits(hub: Hub, actor: Actor, repo: Repo, branch: str, old: str, new: str) -> None:
    """However they reach the branch [docs]."""
    if ZERO not in (old, new) and any(not isinstance(issue, Pull) for issue in repo.issues.values()):
        _close_named(hub, actor, repo, branch, (commit.message for commit in repo.objects.between(old, new)))


def _close_named(hub: Hub, actor: Actor, repo: Repo, branch: str, texts: Iterable[str]) -> None:
    if branch != repo.settings.default_branch or (actor.app and not actor.app_may("issues", "write")):
        return
    here = "|".join(map(re.escape, ("#", f"{repo.full_name}#", f"{web_url(hub, repo)}/issues/")))
    keyword = re.compile(rf"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? +(?:{here})(\d{{1,9}})\b", re.IGNORECASE)
    for number in (number for text in texts for number in keyword.findall(text)):
        linked = repo.issues.get(int(number))
        if linked and linked.state == "open" and not isinstance(linked, Pull):
            close(hub, actor, repo, linked)
