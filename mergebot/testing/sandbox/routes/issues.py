"""Issues, labels and comments. Every pull request is also an issue [docs]."""

from collections.abc import Sequence
from typing import TypeVar

from mergebot.testing.sandbox import issues, pulls
from mergebot.testing.sandbox.errors import ApiError, invalid
from mergebot.testing.sandbox.model import Comment, Issue, Label, Pull
from mergebot.testing.sandbox.routing import Call, Reply, Routes, bad_request, lookup, reply
from mergebot.testing.sandbox.shapes import issues as shapes

AnyIssue = TypeVar("AnyIssue", bound=Issue)

routes = Routes("/repos/{repo}")

_READ, _WRITE = "issues|pull_requests:read", "issues|pull_requests:write"


def listed(call: Call, candidates: Sequence[AnyIssue]) -> list[AnyIssue]:
    """Apply `state`, `sort` and `direction`; by default the open ones, newest first [spec]."""
    state, by_update = call.query.get("state", "open"), call.query.get("sort") == "updated"
    return sorted(
        (issue for issue in candidates if state in ("all", issue.state)),
        key=lambda issue: (issue.updated_at if by_update else 0, issue.number),
        reverse=call.query.get("direction") != "asc",
    )


def apply_edits(call: Call, issue: Issue, base: str | None = None) -> None:
    """What PATCH does to an issue or a pull request."""
    hub, actor, repo = call.hub, call.actor, call.repo
    if actor.account != issue.author:
        call.require_role("triage" if call.body.keys() <= {"state", "labels"} else "write")
    state = call.optional("state", str, ("open", "closed"))
    wanted = {key: value for key in ("title", "body") if (value := call.optional(key, str)) is not None}
    issues.check_body("Issue", wanted.get("body"))
    if call.body == {"state": issue.state} and not hub.switches.repeated_edit_is_accepted:
        raise invalid("Issue", "state", "custom", "Nothing would change.")
    if state == "open" and issue.state == "closed":
        if isinstance(issue, Pull):
            pulls.reopen(hub, actor, repo, issue)
        else:
            issues.reopen(hub, actor, repo, issue)
    if isinstance(issue, Pull) and base and base != issue.base_ref:
        if issue.stack:  # [seen by git-stk]
            raise ApiError(422, "Cannot change the base branch because the pull request is part of a stack.")
        pulls.retarget(hub, actor, repo, issue, base)
    issues.edit(hub, actor, repo, issue, wanted)
    if state == "closed" and issue.state == "open":
        issues.close(hub, actor, repo, issue)


@routes.on("GET /issues", _READ)
def list_issues(call: Call) -> Reply:
    wanted = {name.strip().casefold() for name in call.query.get("labels", "").split(",") if name.strip()}
    found = [
        issue for issue in call.repo.issues.values() if wanted <= {label.name.casefold() for label in issue.labels}
    ]
    return call.page(listed(call, found), lambda issue: shapes.issue(call.hub, call.repo, issue))


@routes.on("POST /issues", "issues:write", role="read")
def create_issue(call: Call) -> Reply:
    hub, actor, repo, names = call.hub, call.actor, call.repo, _label_names(call)
    issue = Issue(**issues.opening(hub, actor, repo, call.required("title", str), call.optional("body", str)))
    repo.issues[issue.number] = issue
    hub.record(actor, repo, "issue", number=issue.number)
    if call.has_role("triage"):  # other people's labels are silently dropped [spec]
        issues.set_labels(hub, actor, repo, issue, names)
    return reply(shapes.issue(hub, repo, issue), 201)


@routes.on("GET /issues/{number}", _READ)
def get_issue(call: Call) -> Reply:
    return reply(shapes.issue(call.hub, call.repo, call.issue))


@routes.on("PATCH /issues/{number}", _WRITE, role="read")
def edit_issue(call: Call) -> Reply:
    names = _label_names(call)
    apply_edits(call, call.issue)
    if "labels" in call.body and call.has_role("triage"):
        issues.set_labels(call.hub, call.actor, call.repo, call.issue, names)
    return get_issue(call)


@routes.on("GET /issues/{number}/events", _READ)
def list_events(call: Call) -> Reply:
    return call.page(call.issue.events, lambda event: shapes.event(call.hub, call.repo, event))


@routes.on("GET /issues/{number}/labels", _READ)
def list_issue_labels(call: Call) -> Reply:
    return call.page(call.issue.labels, lambda label: shapes.label(call.hub, call.repo, label))


@routes.on("POST /issues/{number}/labels", _WRITE, role="triage")
def add_labels(call: Call) -> Reply:
    for name in _label_names(call):
        issues.add_label(call.hub, call.actor, call.repo, call.issue, name)
    return _all_labels(call)


@routes.on("PUT /issues/{number}/labels", _WRITE, role="triage")
def set_labels(call: Call) -> Reply:
    issues.set_labels(call.hub, call.actor, call.repo, call.issue, _label_names(call))
    return _all_labels(call)


@routes.on("DELETE /issues/{number}/labels", _WRITE, role="triage")
def clear_labels(call: Call) -> Reply:
    issues.set_labels(call.hub, call.actor, call.repo, call.issue, [])
    return Reply(204)


@routes.on("DELETE /issues/{number}/labels/{name*}", _WRITE, role="triage")
def remove_label(call: Call) -> Reply:
    present = {label.name.casefold(): label for label in call.issue.labels}
    label = lookup(present, call.params["name"].casefold(), "Label does not exist")  # [spec]
    issues.remove_label(call.hub, call.actor, call.repo, call.issue, label)
    return _all_labels(call)


@routes.on("GET /labels", _READ)
def list_labels(call: Call) -> Reply:
    return call.page(list(call.repo.labels.values()), lambda label: shapes.label(call.hub, call.repo, label))


@routes.on("POST /labels", _WRITE)
def create_label(call: Call) -> Reply:
    name = call.required("name", str)
    issues.check_label_name(name)
    if name.casefold() in call.repo.labels:
        raise invalid("Label", "name", "already_exists")  # [docs]
    label = Label(call.hub.next_id(), name, call.optional("color", str) or "ededed", call.optional("description", str))
    call.repo.labels[name.casefold()] = label
    call.hub.record(call.actor, call.repo, "label_create", name=name)
    return reply(shapes.label(call.hub, call.repo, label), 201)


@routes.on("GET /labels/{name*}", _READ)
def get_label(call: Call) -> Reply:
    return reply(shapes.label(call.hub, call.repo, lookup(call.repo.labels, call.params["name"].casefold())))


@routes.on("PATCH /labels/{name*}", _WRITE)
def rename_label(call: Call) -> Reply:
    labels = call.repo.labels
    label = lookup(labels, call.params["name"].casefold())
    name = call.optional("new_name", str) or label.name
    issues.check_label_name(name)
    if labels.get(name.casefold(), label) is not label:
        raise invalid("Label", "name", "already_exists")
    del labels[label.name.casefold()]
    label.name, labels[name.casefold()] = name, label
    call.hub.record(call.actor, call.repo, "label_edit", name=name)
    return reply(shapes.label(call.hub, call.repo, label))


@routes.on("DELETE /labels/{name*}", _WRITE)
def delete_label(call: Call) -> Reply:
    label = lookup(call.repo.labels, call.params["name"].casefold())
    for issue in call.repo.issues.values():
        if label in issue.labels:
            issues.remove_label(call.hub, call.actor, call.repo, issue, label)
    del call.repo.labels[label.name.casefold()]
    call.hub.record(call.actor, call.repo, "label_delete", name=label.name)
    return Reply(204)


@routes.on("GET /issues/{number}/comments", _READ)
def list_comments(call: Call) -> Reply:
    return call.page(call.issue.comments, lambda comment: shapes.comment(call.hub, call.repo, call.issue, comment))


@routes.on("POST /issues/{number}/comments", _WRITE, role="read")
def create_comment(call: Call) -> Reply:
    comment = issues.add_comment(call.hub, call.actor, call.repo, call.issue, call.required("body", str))
    return reply(shapes.comment(call.hub, call.repo, call.issue, comment), 201)


@routes.on("GET /issues/comments/{id}", _READ)
def get_comment(call: Call) -> Reply:
    return reply(shapes.comment(call.hub, call.repo, *_comment(call)))


@routes.on("PATCH /issues/comments/{id}", _WRITE, role="read")
def edit_comment(call: Call) -> Reply:
    issues.edit_comment(call.hub, call.actor, call.repo, *_editable_comment(call), call.required("body", str))
    return get_comment(call)


@routes.on("DELETE /issues/comments/{id}", _WRITE, role="read")
def delete_comment(call: Call) -> Reply:
    issues.delete_comment(call.hub, call.actor, call.repo, *_editable_comment(call))
    return Reply(204)


def _all_labels(call: Call) -> Reply:
    return reply([shapes.label(call.hub, call.repo, label) for label in call.issue.labels])


def _label_names(call: Call) -> list[str]:
    """Labels come as names or objects, in a bare list or under `labels` [spec]."""
    given = call.data if isinstance(call.data, list) else call.optional("labels", list) or []
    names = []
    for item in given:
        name = item.get("name") if isinstance(item, dict) else item
        if not isinstance(name, str):
            raise bad_request("Each label must be a string, or an object with a name.")
        issues.check_label_name(name)
        names.append(name)
    return names


def _comment(call: Call) -> tuple[Issue, Comment]:
    return lookup({each.id: (issue, each) for issue in call.repo.issues.values() for each in issue.comments}, call.id)


def _editable_comment(call: Call) -> tuple[Issue, Comment]:
    issue, comment = _comment(call)
    if comment.author.account != call.actor.account:
        call.require_role("write")
    return issue, comment
