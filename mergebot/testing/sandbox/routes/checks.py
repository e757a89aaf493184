"""Commit statuses, check runs and check suites."""

from typing import Literal

from pydantic import AwareDatetime, BaseModel, Field

from mergebot.testing.sandbox import checks
from mergebot.testing.sandbox.accounts import App
from mergebot.testing.sandbox.errors import ApiError, invalid
from mergebot.testing.sandbox.model import Json, Status, Suite
from mergebot.testing.sandbox.routing import Call, Reply, Routes, bad_request, lookup, reply
from mergebot.testing.sandbox.shapes import checks as shapes
from mergebot.testing.sandbox.shapes import repos

routes = Routes("/repos/{repo}")


class _Output(BaseModel):  # limits from [spec]
    title: str | None = None
    summary: str = Field(max_length=65_535)
    text: str | None = Field(None, max_length=65_535)
    annotations: list[Json] = Field([], max_length=50)


class _Button(BaseModel):
    label: str = Field(max_length=20)
    identifier: str = Field(max_length=20)
    description: str = Field(max_length=40)


class _CheckRunFields(BaseModel):
    name: str | None = Field(None, min_length=1)
    external_id: str | None = None
    details_url: str | None = None
    status: Literal["queued", "in_progress", "completed"] | None = None
    conclusion: (
        Literal["action_required", "cancelled", "failure", "neutral", "success", "skipped", "timed_out"] | None
    ) = None
    started_at: AwareDatetime | None = None
    completed_at: AwareDatetime | None = None
    output: _Output | None = None
    actions: list[_Button] | None = Field(None, max_length=3)


@routes.on("POST /statuses/{ref*}", "statuses:write")
def create_status(call: Call) -> Reply:
    status = Status(
        id=call.hub.next_id(),
        sha=call.commit(call.params["ref"]).sha,
        context=call.optional("context", str) or "default",
        state=call.required("state", str, ("error", "failure", "pending", "success")),
        description=call.optional("description", str),
        target_url=call.optional("target_url", str),
        creator=call.actor.account,
        app_id=call.actor.app.id if call.actor.app else None,
        at=call.hub.clock(),
    )
    checks.add_status(call.hub, call.actor, call.repo, status)
    return reply(shapes.status(call.hub, call.repo, status), 201)


@routes.on("GET /statuses/{ref*}", "statuses:read")
@routes.on("GET /commits/{ref*}/statuses", "statuses:read")
def list_statuses(call: Call) -> Reply:
    found = call.repo.statuses.get(call.commit(call.params["ref"], missing=404).sha, [])
    return call.page(found[::-1], lambda status: shapes.status(call.hub, call.repo, status))


@routes.on("GET /commits/{ref*}/status", "statuses:read")
def get_combined_status(call: Call) -> Reply:
    """Pending when there is no status at all, and blind to check runs [spec]."""
    hub, repo, sha = call.hub, call.repo, call.commit(call.params["ref"], missing=404).sha
    latest, url = repo.latest_statuses(sha), f"{repos.api_url(hub, repo)}/commits/{sha}"
    states = {status.state for status in latest}
    return call.page(
        latest,
        lambda status: {key: value for key, value in shapes.status(hub, repo, status).items() if key != "creator"},
        "statuses",
        state="failure" if states & {"error", "failure"} else "success" if states == {"success"} else "pending",
        sha=sha,
        repository=repos.repository(hub, repo),
        commit_url=url,
        url=f"{url}/status",
    )


@routes.on("POST /check-runs", "checks:write")
def create_check_run(call: Call) -> Reply:
    fields = _fields(call) | {"name": call.required("name", str)}
    if "output" in fields and "title" not in fields["output"]:
        raise bad_request('"title" wasn\'t supplied.')
    suite = checks.suite_of(call.hub, call.repo, _app(call), call.commit(call.required("head_sha", str)).sha)
    taken = {check.external_id for check in suite.check_runs} - {""}
    if fields.get("external_id") in taken and not call.hub.switches.external_ids_repeat:
        raise invalid("CheckRun", "external_id", "already_exists")
    check = checks.add_check_run(call.hub, call.actor, call.repo, suite, fields)
    return reply(shapes.check_run(call.hub, call.repo, check), 201)


@routes.on("GET /check-runs/{id}", "checks:read")
def get_check_run(call: Call) -> Reply:
    return reply(shapes.check_run(call.hub, call.repo, lookup(call.repo.check_runs, call.id)))


@routes.on("GET /check-runs/{id}/annotations", "checks:read")
def list_annotations(call: Call) -> Reply:
    check = lookup(call.repo.check_runs, call.id)
    return call.page(check.annotations, lambda found: shapes.annotation(call.hub, call.repo, check, found))


@routes.on("PATCH /check-runs/{id}", "checks:write")
def edit_check_run(call: Call) -> Reply:
    check = lookup(call.repo.check_runs, call.id)
    if check.suite.app is not _app(call):
        raise ApiError(
            403, f"Invalid app_id `{_app(call).id}` - check run can only be modified by the App that created it."
        )
    fields = _fields(call)
    if not call.hub.switches.repeated_edit_is_accepted and all(getattr(check, key) == fields[key] for key in fields):
        raise invalid("CheckRun", "output", "custom", "Nothing would change.")
    checks.edit_check_run(call.hub, call.actor, call.repo, check, fields)
    return get_check_run(call)


@routes.on("GET /commits/{ref*}/check-runs", "checks:read")
def list_check_runs(call: Call) -> Reply:
    return _check_runs(call, _commit_suites(call))


@routes.on("GET /commits/{ref*}/check-suites", "checks:read")
def list_suites(call: Call) -> Reply:
    return call.page(_commit_suites(call), lambda suite: shapes.suite(call.hub, call.repo, suite), "check_suites")


@routes.on("GET /check-suites/{id}", "checks:read")
def get_suite(call: Call) -> Reply:
    return reply(shapes.suite(call.hub, call.repo, _suite(call)))


@routes.on("GET /check-suites/{id}/check-runs", "checks:read")
def list_suite_check_runs(call: Call) -> Reply:
    return _check_runs(call, [_suite(call)])


def _app(call: Call) -> App:
    """GitHub lets only Apps write check runs [docs]. A script has no App, so a user borrows one."""
    return call.actor.app or call.hub.stand_in_app


def _fields(call: Call) -> Json:
    fields = call.parse(_CheckRunFields).model_dump(exclude_none=True)
    if (fields.get("status") == "completed" or "completed_at" in fields) and "conclusion" not in fields:
        raise bad_request('"conclusion" wasn\'t supplied.')
    for key in ("summary", "text"):  # the limit is really on bytes [seen by Mergify, dorny/test-reporter]
        if len(fields.get("output", {}).get(key, "").encode(errors="replace")) > 65_535:
            raise invalid("CheckRun", key, "custom", f"{key} exceeds a maximum bytesize of 65535")
    return fields | {key: fields[key].timestamp() for key in ("started_at", "completed_at") if key in fields}


def _suite(call: Call) -> Suite:
    return lookup({suite.id: suite for suites in call.repo.suites.values() for suite in suites}, call.id)


def _commit_suites(call: Call) -> list[Suite]:
    suites = call.repo.suites.get(call.commit(call.params["ref"]).sha, [])
    return [suite for suite in suites if call.query.get("app_id") in (None, str(suite.app.id))]


def _check_runs(call: Call, suites: list[Suite]) -> Reply:
    found = [
        check
        for suite in suites
        for check in (suite.check_runs if call.query.get("filter") == "all" else suite.latest())
        if call.query.get("check_name") in (None, check.name) and call.query.get("status") in (None, check.status)
    ]
    found.sort(key=lambda check: check.id, reverse=True)
    return call.page(found, lambda check: shapes.check_run(call.hub, call.repo, check), "check_runs")
