"""Workflow runs, their jobs and their artifacts."""

from mergebot.testing.sandbox import actions
from mergebot.testing.sandbox.actions import Actions
from mergebot.testing.sandbox.errors import ApiError, not_found
from mergebot.testing.sandbox.model import Artifact, WorkflowRun
from mergebot.testing.sandbox.routing import Call, Reply, Routes, lookup, reply
from mergebot.testing.sandbox.shapes import checks as shapes

routes = Routes("/repos/{repo}/actions")


@routes.on("GET /runs", "actions:read")
def list_runs(call: Call) -> Reply:
    def matches(run: WorkflowRun) -> bool:
        accepted: dict[str, list[str | None]] = {
            "head_sha": [run.suite.sha],
            "branch": [run.suite.branch],
            "event": [run.event],
            "check_suite_id": [str(run.suite.id)],
            "status": [run.status, run.conclusion],
        }
        return all(call.query[name] in values for name, values in accepted.items() if name in call.query)

    found = [run for run in reversed(call.hub.runs.values()) if run.repo is call.repo and matches(run)]
    return call.page(found, lambda run: shapes.workflow_run(call.hub, run), "workflow_runs")


@routes.on("GET /runs/{id}", "actions:read")
def get_run(call: Call) -> Reply:
    return reply(shapes.workflow_run(call.hub, _run(call)))


@routes.on("GET /runs/{id}/jobs", "actions:read")
def list_jobs(call: Call) -> Reply:
    run = _run(call)
    jobs = run.suite.check_runs if call.query.get("filter") == "all" else run.jobs()  # [spec]
    return call.page(jobs, lambda job: shapes.job(call.hub, run, job), "jobs")


@routes.on("GET /jobs/{id}", "actions:read")
def get_job(call: Call) -> Reply:
    job = lookup(call.repo.check_runs, call.id)
    if job.suite.run is None:
        raise not_found()
    return reply(shapes.job(call.hub, job.suite.run, job))


@routes.on("POST /runs/{id}/cancel", "actions:write")
@routes.on("POST /runs/{id}/force-cancel", "actions:write")
def cancel(call: Call) -> Reply:
    Actions(call.hub).cancel(_run(call), call.actor)
    return reply({}, 202)


@routes.on("POST /runs/{id}/rerun", "actions:write")
@routes.on("POST /runs/{id}/rerun-failed-jobs", "actions:write")
def rerun(call: Call) -> Reply:
    Actions(call.hub).rerun(_run(call).id, call.request.path.endswith("-failed-jobs"), actor=call.actor)
    return reply({}, 201)


@routes.on("GET /runs/{id}/artifacts", "actions:read")
def list_artifacts(call: Call) -> Reply:
    found = [each for each in actions.artifacts_of(call.hub, _run(call)) if call.query.get("name") in (None, each.name)]
    return call.page(found, lambda artifact: shapes.artifact(call.hub, artifact), "artifacts")


@routes.on("GET /artifacts/{id}", "actions:read")
def get_artifact(call: Call) -> Reply:
    return reply(shapes.artifact(call.hub, _artifact(call)))


@routes.on("GET /artifacts/{id}/zip", "actions:read")
def download_artifact(call: Call) -> Reply:
    artifact = _artifact(call)
    if call.hub.clock() >= artifact.expires_at:
        raise ApiError(410, "Artifact has expired")  # [spec]
    return Reply(302, headers={"location": actions.artifact_link(call.hub, artifact)})


def _artifact(call: Call) -> Artifact:
    artifact = lookup(call.hub.artifacts, call.id)
    if artifact.run.repo is not call.repo:
        raise not_found()
    return artifact


def _run(call: Call) -> WorkflowRun:
    run = lookup(call.hub.runs, call.id)
    if run.repo is not call.repo:
        raise not_found()
    return run
