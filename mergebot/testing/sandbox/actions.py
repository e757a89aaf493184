"""GitHub Actions without the runners: workflow runs whose jobs a test, or `ci`, moves along."""

import hmac
import io
import zipfile
import zlib
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import PurePosixPath

from mergebot.testing.sandbox import checks, events
from mergebot.testing.sandbox.accounts import Actor
from mergebot.testing.sandbox.errors import ApiError, SandboxError, not_found
from mergebot.testing.sandbox.hub import Hub, NewHead
from mergebot.testing.sandbox.model import (
    FAILING,
    PASSING,
    Artifact,
    CheckRun,
    JobKey,
    Json,
    WorkflowRun,
    worst_conclusion,
)
from mergebot.testing.sandbox.shapes import checks as shapes

_MAX_RERUNS = 50  # [docs]
_RERUN_WITHIN = 30 * 86400  # [docs]
RETENTION_DAYS = 90  # [docs]
_LINK_SECONDS = 60  # [spec]


class Actions:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._bot = Actor(hub.actions_app.bot, hub.actions_app)

    def start_run(
        self, repo: str, sha: str, workflow: str = "ci.yml", event: str = "push", branch: str | None = None
    ) -> int:
        """Queue a run with no jobs yet. The branch defaults to one whose tip is `sha`."""
        with self._hub.lock:
            home = self._hub.repo(repo)
            commit = home.resolve(sha)
            if commit is None:
                raise SandboxError(f"There is no commit {sha} in {repo}.")
            pulls = (pull for pull in home.open_pulls() if event == "pull_request" and pull.head_sha == commit.sha)
            source, name = next(((pull.head_repo, pull.head_ref) for pull in pulls), (home, ""))
            return self.trigger(
                NewHead(home, source, branch or name, commit.sha, event, self._bot.account), workflow
            ).id

    def set_job(
        self,
        run_id: int,
        name: str,
        conclusion: str | None = None,
        *,
        needs: Iterable[str] = (),
        error: str = "",
        leg: Hashable = "",
        steps: Sequence[tuple[str, str | None]] = (),
    ) -> int:
        """Start a job of the current attempt or, given a conclusion, finish it. Returns its check run's id.

        An `error` becomes an annotation, which is how Actions tells of a lost runner [seen by several].
        `leg` tells apart jobs that share a name. `steps` has each step's name and conclusion.
        """
        with self._hub.lock:
            run = self._unfinished(run_id, conclusion)
            run.needs.setdefault(name, set()).update(needs)
            if run.status == "queued":
                run.status = "in_progress"
                self._announce(run, "in_progress")
            output = {"annotations": [{"annotation_level": "failure", "message": error}]} if error else None
            job = self._put_job(run, (name, leg), {"status": "in_progress", "conclusion": conclusion, "output": output})
            job.steps = tuple(steps) or job.steps
            return job.id

    def finish_run(self, run_id: int, conclusion: str | None = None) -> None:
        """Unfinished jobs take the conclusion given, or are cancelled. The run's defaults to its jobs' worst."""
        with self._hub.lock:
            run = self._unfinished(run_id, conclusion)
            for key in [*(job.key for job in run.jobs() if job.conclusion is None), *run.unshown]:
                self._put_job(run, key, {"conclusion": conclusion or "cancelled"})
            run.status, run.conclusion = "completed", conclusion or worst_conclusion(run.jobs())
            self._hub.record(self._bot, run.repo, "run_finish", run_id=run.id, conclusion=run.conclusion)
            checks.announce_suite(self._hub, self._bot, run.repo, run.suite)
            self._announce(run, "completed")

    def rerun(self, run_id: int, failed_only: bool = False, *, actor: Actor | None = None) -> None:
        """Keep the run's id, start a new attempt with new jobs, and copy those that passed [unconfirmed]."""
        with self._hub.lock:
            run = self._run(run_id)
            if run.status != "completed":
                raise ApiError(403, "This workflow is already running")  # [seen by Metabase]
            if run.attempt > _MAX_RERUNS or (failed_only and run.conclusion in PASSING):
                raise ApiError(403, "This workflow run cannot be retried")  # [seen by GitHub CLI]
            if self._hub.clock() > run.suite.created_at + _RERUN_WITHIN:
                raise ApiError(403, "Unable to retry this workflow run because it was created over a month ago")
            previous = run.suite.latest()
            again = run.failed_and_dependants() if failed_only else {job.key for job in previous}  # [spec]
            run.attempt, run.status, run.conclusion = run.attempt + 1, "queued", None
            run.started_at = self._hub.clock()
            detail = {"run_id": run.id, "sha": run.suite.sha, "attempt": run.attempt, "failed_only": failed_only}
            self._hub.record(actor or self._bot, run.repo, "rerun", **detail)
            switches = self._hub.switches
            for job in previous:
                copied = {"conclusion": job.conclusion, "started_at": job.started_at, "completed_at": job.completed_at}
                if job.key in again and switches.rerun_shows_at_once:
                    self._put_job(run, job.key, {})
                elif job.key in again:
                    run.unshown.append(job.key)
                elif switches.rerun_copies_passes:
                    steps = job.steps
                    self._put_job(run, job.key, copied).steps = steps
            self._announce(run, "requested")

    def upload_artifact(
        self, run_id: int, name: str, files: Mapping[str, bytes], *, retention_days: float = RETENTION_DAYS
    ) -> int:
        """Zip the files as an artifact of the run's current attempt. Returns its id."""
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for path, content in files.items():
                archive.writestr(zipfile.ZipInfo(path), content, zipfile.ZIP_DEFLATED)
        with self._hub.lock:
            return self.add_artifact(self._run(run_id), name, buffer.getvalue(), retention_days)

    def add_artifact(
        self, run: WorkflowRun, name: str, archive: bytes, days: float = RETENTION_DAYS, *, overwrite: bool = False
    ) -> int:
        for old in artifacts_of(self._hub, run):
            if overwrite and old.name == name:
                del self._hub.artifacts[old.id]
            elif (old.name, old.attempt) == (name, run.attempt):
                raise SandboxError(f"This attempt of workflow run {run.id} already has an artifact named {name!r}.")
        now = self._hub.clock()
        artifact = Artifact(self._hub.next_id(), run, run.attempt, name, archive, now, now + days * 86400)
        self._hub.artifacts[artifact.id] = artifact
        self._hub.record(self._bot, run.repo, "artifact", run_id=run.id, id=artifact.id, name=name)
        return artifact.id

    def queue_job(self, run: WorkflowRun, key: JobKey, needs: Iterable[str] = ()) -> None:
        run.needs.setdefault(key[0], set()).update(needs)
        self._put_job(run, key, {})

    def cancel(self, run: WorkflowRun, actor: Actor) -> None:
        if run.status == "completed":
            raise ApiError(409, "Cannot cancel a workflow run that is completed.")  # [seen by several]
        self._hub.record(actor, run.repo, "cancel", run_id=run.id, sha=run.suite.sha)
        self.finish_run(run.id, "cancelled")

    def trigger(self, head: NewHead, workflow: str, jobs: tuple[str, ...] = (), *, name: str = "") -> WorkflowRun:
        """Queue a run, in a check suite of its own."""
        hub, workflow = self._hub, workflow.removeprefix(".github/workflows/")
        suite = checks.add_suite(hub, head.repo, hub.actions_app, head.sha, head.branch)
        run = suite.run = WorkflowRun(
            id=hub.next_id(),
            repo=head.repo,
            head_repo=head.head_repo,
            suite=suite,
            workflow=workflow,
            name=name or PurePosixPath(workflow).stem,
            workflow_id=zlib.crc32(f"{head.repo.id}/{workflow}".encode()),
            number=1 + sum((each.repo, each.workflow) == (head.repo, workflow) for each in hub.runs.values()),
            event=head.event,
            actor=head.actor,
            started_at=hub.clock(),
        )
        hub.runs[run.id] = run
        hub.record(self._bot, run.repo, "run", run_id=run.id, sha=head.sha, workflow=workflow, branch=suite.branch)
        for job in jobs:
            self.queue_job(run, (job, ""))
        self._announce(run, "requested")
        return run

    def _run(self, run_id: int) -> WorkflowRun:
        if run_id not in self._hub.runs:
            raise SandboxError(f"There is no workflow run {run_id}.")
        return self._hub.runs[run_id]

    def _unfinished(self, run_id: int, conclusion: str | None) -> WorkflowRun:
        if conclusion not in (None, *PASSING, *FAILING):
            raise SandboxError(f"{conclusion!r} is no conclusion.")
        if (run := self._run(run_id)).status == "completed":
            raise SandboxError(f"Workflow run {run_id} has already ended as {run.conclusion}.")
        return run

    def _put_job(self, run: WorkflowRun, key: JobKey, fields: Json) -> CheckRun:
        run.unshown = [other for other in run.unshown if other != key]
        for old in [] if self._hub.switches.rerun_renews_ids else run.suite.check_runs:
            if old.key == key and old.attempt < run.attempt:
                old.attempt, old.started_at, old.annotations = run.attempt, self._hub.clock(), []
                old.status, old.conclusion, old.completed_at, old.steps = "queued", None, None, ()
        if job := next((job for job in run.jobs() if job.key == key), None):
            checks.edit_check_run(self._hub, self._bot, run.repo, job, fields)
            return job
        name, leg = key
        return checks.add_check_run(self._hub, self._bot, run.repo, run.suite, fields | {"name": name}, leg)

    def _announce(self, run: WorkflowRun, action: str) -> None:
        run.suite.updated_at = self._hub.clock()
        shape = shapes.workflow_run(self._hub, run)
        events.emit(self._hub, self._bot, run.repo, "workflow_run", action=action, workflow_run=shape, workflow=None)
        for listener in self._hub.run_listeners:
            listener(run)


def artifacts_of(hub: Hub, run: WorkflowRun) -> list[Artifact]:
    """Newest first, those of earlier attempts included [unconfirmed]."""
    first = 1 if hub.switches.rerun_keeps_artifacts else run.attempt
    return [each for each in reversed(hub.artifacts.values()) if each.run is run and each.attempt >= first]


def artifact_link(hub: Hub, artifact: Artifact) -> str:
    until = int(hub.clock()) + _LINK_SECONDS
    return f"{hub.web_url}/_sandbox/artifacts/{artifact.id}?until={until}&sig={_signature(hub, artifact.id, until)}"


def redeem_link(hub: Hub, artifact_id: int, until: int, signature: str) -> bytes:
    genuine = hmac.compare_digest(signature.encode(), _signature(hub, artifact_id, until).encode())
    if not genuine or hub.clock() > until:
        raise ApiError(403, "The link is not valid, or has expired.")
    if artifact_id not in hub.artifacts:  # it was overwritten
        raise not_found()
    return hub.artifacts[artifact_id].archive


def _signature(hub: Hub, artifact_id: int, until: int) -> str:
    return hmac.new(hub.signing_key, f"{artifact_id} {until}".encode(), "sha256").hexdigest()
