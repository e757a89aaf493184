"""Commit statuses and check runs."""

from collections.abc import Hashable

from mergebot.testing.sandbox import events
from mergebot.testing.sandbox.accounts import Actor, App
from mergebot.testing.sandbox.errors import SandboxError, invalid
from mergebot.testing.sandbox.hub import Hub
from mergebot.testing.sandbox.model import CheckRun, Json, Repo, Status, Suite
from mergebot.testing.sandbox.shapes import checks as shapes
from mergebot.testing.sandbox.shapes import repos

_MAX_DESCRIPTION = 140  # [seen by Prow]
_MAX_STATUSES = 1000  # per SHA and context [spec]


def add_status(hub: Hub, actor: Actor, repo: Repo, status: Status) -> None:
    if len(status.description or "") > _MAX_DESCRIPTION:
        message = f"description is too long (maximum is {_MAX_DESCRIPTION} characters)"
        raise invalid("Status", "description", "custom", message)
    earlier = repo.statuses.setdefault(status.sha, [])
    if sum(each.context.casefold() == status.context.casefold() for each in earlier) >= _MAX_STATUSES:
        raise invalid("Status", "context", "custom", "This SHA and context has reached the maximum number of statuses.")
    earlier.append(status)
    hub.record(actor, repo, "status", sha=status.sha, context=status.context, state=status.state)
    # The event names no pull request, only up to ten branches that contain the commit [spec].
    branches = [
        {"name": name, "commit": {"sha": tip, "url": f"{repos.api_url(hub, repo)}/commits/{tip}"}, "protected": False}
        for name, tip in repo.branches().items()
        if repo.objects.contains(tip, status.sha)
    ]
    commit = repos.commit(hub, repo, repo.objects.commit(status.sha))
    payload = shapes.status(hub, repo, status) | {"sha": status.sha, "name": repo.full_name, "commit": commit}
    events.emit(hub, actor, repo, "status", **payload, branches=branches[:10])


def add_suite(hub: Hub, repo: Repo, app: App, sha: str, branch: str | None) -> Suite:
    suite = Suite(hub.next_id(), app, sha, branch or repo.branch_at(sha), hub.clock(), hub.clock())
    repo.suites.setdefault(sha, []).append(suite)
    return suite


def suite_of(hub: Hub, repo: Repo, app: App, sha: str) -> Suite:
    """An ordinary App has one suite on each commit [docs]."""
    existing = (suite for suite in repo.suites.get(sha, []) if suite.app is app)
    return next(existing, None) or add_suite(hub, repo, app, sha, None)


def add_check_run(hub: Hub, actor: Actor, repo: Repo, suite: Suite, fields: Json, leg: Hashable = "") -> CheckRun:
    """Always a new check run: neither name nor `external_id` is unique [spec]."""
    check = CheckRun(hub.next_id(), suite, fields["name"], hub.clock(), leg=leg)
    if suite.run:
        check.attempt, check.details_url = suite.run.attempt, shapes.check_page_url(hub, repo, check)
    suite.check_runs.append(check)
    repo.check_runs[check.id] = check
    _apply(hub, check, fields)
    _record(hub, actor, repo, check, "check_run")
    _announce(hub, actor, repo, check, "created")
    if check.status == "completed":
        _announce_completion(hub, actor, repo, check)
    return check


def edit_check_run(hub: Hub, actor: Actor, repo: Repo, check: CheckRun, fields: Json) -> None:
    before = check.conclusion
    _apply(hub, check, fields)
    _record(hub, actor, repo, check, "check_run_edit")
    if check.conclusion not in (None, before):  # there is no event for turning in progress [spec]
        _announce_completion(hub, actor, repo, check)


def press(hub: Hub, actor: Actor, repo: Repo, check: CheckRun, label: str) -> None:
    """Anyone may press here, and before the run completes, so that an App's own checks can be tested."""
    offered = {button["label"]: button["identifier"] for button in check.actions}
    if label == "Re-run" and check.status == "completed":
        _announce(hub, actor, repo, check, "rerequested")
    elif label in offered:
        _announce(hub, actor, repo, check, "requested_action", requested_action={"identifier": offered[label]})
    else:
        raise SandboxError(f"That check run has no button {label!r}. It has: {', '.join(offered) or 'none'}.")


def announce_suite(hub: Hub, actor: Actor, repo: Repo, suite: Suite) -> None:
    events.emit(hub, actor, repo, "check_suite", action="completed", check_suite=shapes.suite(hub, repo, suite))


def _apply(hub: Hub, check: CheckRun, fields: Json) -> None:
    for key in ("name", "external_id", "details_url", "started_at", "actions"):
        setattr(check, key, fields.get(key, getattr(check, key)))
    if output := fields.get("output"):
        check.annotations += output.get("annotations", [])  # they accumulate [spec]
        check.output = check.output | output
    if conclusion := fields.get("conclusion"):  # which completes the run, whatever `status` says [spec]
        check.status, check.conclusion = "completed", conclusion
        check.completed_at = fields.get("completed_at", hub.clock())
    elif check.status != "completed":  # one that has ended cannot be reopened [seen by Mergify, Atlantis, Taskcluster]
        check.status = fields.get("status", check.status)
    check.suite.updated_at = hub.clock()


def _record(hub: Hub, actor: Actor, repo: Repo, check: CheckRun, kind: str) -> None:
    detail = {key: getattr(check, key) for key in ("id", "name", "status", "conclusion", "external_id")}
    text = {key: check.output.get(key) for key in ("title", "summary")}
    hub.record(actor, repo, kind, sha=check.suite.sha, **detail, **text)


def _announce(hub: Hub, actor: Actor, repo: Repo, check: CheckRun, action: str, **more: Json) -> None:
    shape = shapes.check_run(hub, repo, check) | {"check_suite": shapes.suite(hub, repo, check.suite)}
    events.emit(hub, actor, repo, "check_run", action=action, check_run=shape, **more)


def _announce_completion(hub: Hub, actor: Actor, repo: Repo, check: CheckRun) -> None:
    _announce(hub, actor, repo, check, "completed")
    if check.suite.run is None and check.suite.status == "completed":
        announce_suite(hub, actor, repo, check.suite)
