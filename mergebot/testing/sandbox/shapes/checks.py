"""Statuses, check runs, suites and workflow runs."""

import hashlib

from mergebot.testing.sandbox.hub import Hub
from mergebot.testing.sandbox.model import Artifact, CheckRun, Json, Repo, Status, Suite, WorkflowRun
from mergebot.testing.sandbox.shapes.accounts import identity, integration, timestamp, user
from mergebot.testing.sandbox.shapes.repos import api_url, repository, simple_commit, web_url


def status(hub: Hub, repo: Repo, found: Status) -> Json:
    creator = user(hub, found.creator)
    return {
        **identity("SC", found.id),
        "url": f"{api_url(hub, repo)}/statuses/{found.sha}",
        "state": found.state,
        "context": found.context,
        "description": found.description,
        "target_url": found.target_url,
        "creator": creator,
        "avatar_url": creator["avatar_url"],
        **dict.fromkeys(("created_at", "updated_at"), timestamp(found.at)),
    }


def check_run(hub: Hub, repo: Repo, found: CheckRun) -> Json:
    url = f"{api_url(hub, repo)}/check-runs/{found.id}"
    return {
        **_progress(hub, repo, found),
        "url": url,
        "external_id": found.external_id,
        "details_url": found.details_url or f"{hub.web_url}/apps/{found.suite.app.slug}",
        "output": {
            **{key: found.output.get(key) for key in ("title", "summary", "text")},
            "annotations_count": len(found.annotations),
            "annotations_url": f"{url}/annotations",
        },
        "check_suite": {"id": found.suite.id},
        "app": integration(hub, found.suite.app),
        "pull_requests": _pulls(hub, repo, found.suite.sha),
    }


def annotation(hub: Hub, repo: Repo, check: CheckRun, found: Json) -> Json:
    optional = ("start_column", "end_column", "annotation_level", "title", "message", "raw_details")
    shape = {"path": ".github", "start_line": 1, "end_line": 1, **dict.fromkeys(optional)} | found
    return shape | {"blob_href": f"{web_url(hub, repo)}/blob/{check.suite.sha}/{shape['path']}"}


def suite(hub: Hub, repo: Repo, found: Suite) -> Json:
    url = f"{api_url(hub, repo)}/check-suites/{found.id}"
    return {
        **identity("CS", found.id),
        **_outcome(hub, repo, found),
        "url": url,
        "head_branch": None if found.run and found.run.head_repo is not repo else found.branch,  # [spec]
        "before": None,
        "after": found.sha,
        "app": integration(hub, found.app),
        "latest_check_runs_count": len(found.latest()),
        "check_runs_url": f"{url}/check-runs",
    }


def workflow_run(hub: Hub, run: WorkflowRun) -> Json:
    base = api_url(hub, run.repo)
    url = f"{base}/actions/runs/{run.id}"
    return {
        **identity("WFR", run.id),
        **_outcome(hub, run.repo, run.suite),
        "name": run.name,
        "display_title": run.repo.objects.commit(run.suite.sha).subject,
        "path": run.path,
        "event": run.event,
        "head_branch": run.suite.branch,
        "head_repository": repository(hub, run.head_repo),
        "run_number": run.number,
        "run_attempt": run.attempt,
        "run_started_at": timestamp(run.started_at),
        "workflow_id": run.workflow_id,
        "check_suite_id": run.suite.id,
        "check_suite_node_id": f"CS_{run.suite.id}",
        **dict.fromkeys(("actor", "triggering_actor"), user(hub, run.actor)),
        "url": url,
        "html_url": f"{web_url(hub, run.repo)}/actions/runs/{run.id}",
        **{f"{link}_url": f"{url}/{link}" for link in ("jobs", "logs", "artifacts", "cancel", "rerun")},
        "previous_attempt_url": f"{url}/attempts/{run.attempt - 1}" if run.attempt > 1 else None,
        "check_suite_url": f"{base}/check-suites/{run.suite.id}",
        "workflow_url": f"{base}/actions/workflows/{run.workflow_id}",
    }


def job(hub: Hub, run: WorkflowRun, found: CheckRun) -> Json:
    base = api_url(hub, run.repo)
    return {
        **_progress(hub, run.repo, found),
        "url": f"{base}/actions/jobs/{found.id}",
        "run_id": run.id,
        "run_attempt": found.attempt,
        "run_url": f"{base}/actions/runs/{run.id}",
        "check_run_url": f"{base}/check-runs/{found.id}",
        "created_at": timestamp(found.started_at),
        "workflow_name": run.name,
        "head_branch": run.suite.branch,
        "labels": [],
        "steps": [_step(found, number, *step) for number, step in enumerate(found.steps, 1)],
        **dict.fromkeys(("runner_id", "runner_name", "runner_group_id", "runner_group_name")),
    }


def artifact(hub: Hub, found: Artifact) -> Json:
    run = found.run
    url = f"{api_url(hub, run.repo)}/actions/artifacts/{found.id}"
    return {
        **identity("AR", found.id),
        "name": found.name,
        "size_in_bytes": len(found.archive),
        "digest": f"sha256:{hashlib.sha256(found.archive).hexdigest()}",
        "url": url,
        "archive_download_url": f"{url}/zip",
        "expired": hub.clock() >= found.expires_at,
        **dict.fromkeys(("created_at", "updated_at"), timestamp(found.created_at)),
        "expires_at": timestamp(found.expires_at),
        "workflow_run": {
            "id": run.id,
            "repository_id": run.repo.id,
            "head_repository_id": run.head_repo.id,
            "head_branch": run.suite.branch or "",
            "head_sha": run.suite.sha,
        },
    }


def check_page_url(hub: Hub, repo: Repo, found: CheckRun) -> str:
    path = f"actions/runs/{found.suite.run.id}/job" if found.suite.run else "runs"
    return f"{web_url(hub, repo)}/{path}/{found.id}"


def _step(job: CheckRun, number: int, name: str, conclusion: str | None) -> Json:
    return {
        "name": name,
        "number": number,
        "status": "completed" if conclusion else "in_progress",
        "conclusion": conclusion,
        "started_at": timestamp(job.started_at),
        "completed_at": timestamp(job.completed_at or job.started_at) if conclusion else None,
    }


def _progress(hub: Hub, repo: Repo, found: CheckRun) -> Json:
    return {
        **identity("CR", found.id),
        "name": found.name,
        "head_sha": found.suite.sha,
        "status": found.status,
        "conclusion": found.conclusion,
        "started_at": timestamp(found.started_at),
        "completed_at": timestamp(found.completed_at),
        "html_url": check_page_url(hub, repo, found),
    }


def _outcome(hub: Hub, repo: Repo, found: Suite) -> Json:
    return {
        "head_sha": found.sha,
        "head_commit": simple_commit(repo.objects.commit(found.sha)),
        "status": found.status,
        "conclusion": found.conclusion,
        "pull_requests": _pulls(hub, repo, found.sha),
        "repository": repository(hub, repo),
        "created_at": timestamp(found.created_at),
        "updated_at": timestamp(found.updated_at),
    }


def _pulls(hub: Hub, repo: Repo, sha: str) -> list[Json]:
    """Open pull requests with this head, never those from forks [spec]."""
    home = {"id": repo.id, "name": repo.name, "url": api_url(hub, repo)}
    return [
        {
            "id": pull.id,
            "number": pull.number,
            "url": f"{home['url']}/pulls/{pull.number}",
            "head": {"ref": pull.head_ref, "sha": pull.head_sha, "repo": home},
            "base": {"ref": pull.base_ref, "sha": pull.base_sha, "repo": home},
        }
        for pull in repo.open_pulls()
        if pull.head_sha == sha and pull.head_repo is repo
    ]
