"""Starts workflow runs on the sandbox's events, and moves each along as its jobs end."""

import logging
import shutil
import socket
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from mergebot.testing.sandbox.accounts import Actor
from mergebot.testing.sandbox.act import triggers, workflows
from mergebot.testing.sandbox.act.expressions import InvalidWorkflow, render, text, truthy
from mergebot.testing.sandbox.act.jobs import Check, Survey
from mergebot.testing.sandbox.act.runner import Job, Result, Runner
from mergebot.testing.sandbox.act.triggers import Trigger
from mergebot.testing.sandbox.actions import Actions
from mergebot.testing.sandbox.errors import SandboxError
from mergebot.testing.sandbox.hub import Hub
from mergebot.testing.sandbox.model import JobKey, Json, Repo, WorkflowRun

_log = logging.getLogger(__name__)
_TOKEN = "<GITHUB_TOKEN>"  # holds the place of each job's own, which is made when the job starts


@dataclass(eq=False)
class _Run:
    shown: WorkflowRun
    trigger: Trigger
    read: Callable[[str], Json]
    group: str = ""
    attempt: int = 0
    waiting: bool = False  # for its concurrency group
    results: dict[JobKey, Result] = field(default_factory=dict)
    # Each job that was given to a runner, with the socket that stops it once it is running.
    active: dict[JobKey, socket.socket | None] = field(default_factory=dict)


class Runs:
    def __init__(self, hub: Hub, runner: Runner, runners: int) -> None:
        self._hub, self._runner, self._actions = hub, runner, Actions(hub)
        self._pool = ThreadPoolExecutor(runners, thread_name_prefix="sandbox-act")
        self._runs: dict[WorkflowRun, _Run] = {}
        (hub.directory / "logs").mkdir(exist_ok=True)
        hub.event_listeners.append(self._on_event)
        hub.run_listeners.append(self._on_run)

    def stop(self) -> None:
        with self._hub.lock:
            self._hub.event_listeners.remove(self._on_event)
            self._hub.run_listeners.remove(self._on_run)
            for run in self._runs.values():
                _stop_jobs(run, *run.active)
        self._pool.shutdown(cancel_futures=True)

    def _on_event(self, actor: Actor, repo: Repo, event: str, payload: Json) -> None:
        for trigger in triggers.of_event(self._hub, actor, repo, event, payload):
            read = cache(partial(workflows.read, repo.objects, trigger.sha))
            for name in repo.objects.entries(f"{trigger.sha}:{workflows.FOLDER}"):
                if name.endswith((".yml", ".yaml")):
                    self._consider(trigger, f"{workflows.FOLDER}/{name}", read)

    def _consider(self, trigger: Trigger, path: str, read: Callable[[str], Json]) -> None:
        head, action = trigger.head, trigger.payload.get("action")
        try:
            workflow = read(path)
            if not triggers.starts(workflow["on"], head.event, action, trigger.target, trigger.changed):
                return
        except InvalidWorkflow as error:
            if head.event == "push":  # whatever its filters say [seen by several]
                self._refuse(self._actions.trigger(head, path, name=path), error)
            return
        shown = self._actions.trigger(head, path, name=text(workflow.get("name")) or path)
        self._runs[shown] = _Run(shown, trigger, read)
        self._on_run(shown)

    def _refuse(self, shown: WorkflowRun, error: InvalidWorkflow) -> None:
        _log.warning("%s at %s is not valid. %s", shown.path, shown.suite.sha[:7], error)
        self._actions.finish_run(shown.id, "startup_failure")

    def _on_run(self, shown: WorkflowRun) -> None:
        run = self._runs.get(shown)
        if run and shown.status == "completed":
            _stop_jobs(run, *run.active)
            if (rivals := self._rivals(run)) and all(other.waiting for other in rivals):
                rivals[0].waiting = False
                self._advance(rivals[0])
        elif run and run.attempt < shown.attempt:
            again = {*shown.unshown, *(job.key for job in shown.jobs() if job.conclusion is None)}
            run.attempt = shown.attempt
            run.results = {key: result for key, result in run.results.items() if key not in again}
            try:
                self._join_group(run)
            except InvalidWorkflow as error:
                self._refuse(shown, error)
            self._advance(run)

    def _rivals(self, run: _Run) -> list[_Run]:
        going = (other for other in self._runs.values() if other is not run and other.shown.status != "completed")
        return [
            other for other in going if run.group and (other.group, other.shown.repo) == (run.group, run.shown.repo)
        ]

    def _join_group(self, run: _Run) -> None:
        """In a concurrency group one run goes on, and only the newest of the others waits [docs]."""
        setting = render(run.read(run.shown.path).get("concurrency"), self._contexts(run))
        setting = setting if isinstance(setting, dict) else {"group": setting}
        run.group, run.waiting = text(setting.get("group")).lower(), True
        for other in sorted(self._rivals(run), key=lambda other: not other.waiting):
            if other.waiting or truthy(setting.get("cancel-in-progress")):
                self._actions.finish_run(other.shown.id, "cancelled")
        run.waiting = bool(self._rivals(run))

    def _contexts(self, run: _Run) -> Json:
        shown, trigger = run.shown, run.trigger
        pull = trigger.payload.get("pull_request")
        github = {
            "event": trigger.payload,
            "event_name": shown.event,
            "sha": trigger.sha,
            "ref": trigger.ref,
            "ref_name": trigger.ref.split("/", 2)[2],
            "ref_type": "tag" if trigger.ref.startswith("refs/tags/") else "branch",
            **{f"{end}_ref": pull[end]["ref"] if pull else "" for end in ("base", "head")},
            "repository": shown.repo.full_name,
            "repository_owner": shown.repo.owner.login,
            **dict.fromkeys(("actor", "triggering_actor"), shown.actor.login),
            "workflow": shown.name,
            "workflow_ref": f"{shown.repo.full_name}/{shown.path}@{trigger.ref}",
            "run_id": str(shown.id),
            "run_number": str(shown.number),
            "run_attempt": str(shown.attempt),
            "server_url": self._hub.web_url,
            "api_url": self._hub.api_url,
            "graphql_url": f"{self._hub.api_url.removesuffix('/v3')}/graphql",
            "token": _TOKEN,
        }
        return {"github": github, "vars": {}, "inputs": {}, "secrets": {"GITHUB_TOKEN": _TOKEN}}

    def _advance(self, run: _Run) -> None:
        shown = run.shown
        if run.waiting or shown.status == "completed":
            return
        survey = Survey(run.read(shown.path), self._contexts(run), run.results, run.read)
        fresh = [check for check in survey.checks if check.key not in run.results]
        for check in fresh:
            if isinstance(check.work, Result):
                self._conclude(run, check, check.work)
            elif check.key not in run.active:
                run.active[check.key] = None
                self._actions.queue_job(shown, check.key, check.needs)
                self._pool.submit(self._work, run, run.attempt, check, check.work)
        if any(isinstance(check.work, Result) for check in fresh):
            self._advance(run)
        elif survey.outcome.result:
            _stop_jobs(run, *run.active)
            for name, leg in [*shown.unshown, *(job.key for job in shown.jobs() if job.conclusion is None)]:
                self._actions.set_job(shown.id, name, "skipped", leg=leg)  # only an earlier attempt had it
            self._actions.finish_run(shown.id, survey.outcome.result)

    def _conclude(self, run: _Run, check: Check, result: Result) -> None:
        _stop_jobs(run, check.key)
        run.results[check.key] = result
        name, leg = check.key
        job_id = self._actions.set_job(
            run.shown.id, name, result.conclusion, leg=leg, needs=check.needs, steps=result.steps, error=result.error
        )
        if result.error:
            _log.warning("%s in %s: %s", name, run.shown.path, result.error)
            with self._hub.log_path(job_id).open("a") as log:
                print(result.error, file=log)

    def _work(self, run: _Run, attempt: int, check: Check, job: Job) -> None:
        def is_wanted() -> bool:
            return run.attempt == attempt and check.key in run.active

        def conclude(result: Result) -> None:
            with self._hub.lock:
                if is_wanted():
                    self._conclude(run, check, self._collect(run.shown, folder, result))
                    self._advance(run)

        ours, theirs = socket.socketpair()
        folder = self._hub.directory / "jobs" / str(self._hub.next_id())
        with ours, theirs, ExitStack() as cleanup:
            cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
            try:
                with self._hub.lock:
                    if not is_wanted():
                        return
                    run.active[check.key] = ours
                    job_id = self._actions.set_job(run.shown.id, check.key[0], leg=check.key[1])
                    arguments = self._prepare(run, job, folder, cleanup)
                minutes = float(text(render(job.definition.get("timeout-minutes"), job.contexts) or 360))
                late = Result(
                    "cancelled", error=f"The job has exceeded the maximum execution time of {minutes:g} minutes."
                )
                timer = threading.Timer(minutes * 60, conclude, [late])
                cleanup.callback(timer.cancel)
                timer.start()
                conclude(self._runner.run(job, folder, arguments, self._hub.log_path(job_id), (ours, theirs)))
            except Exception as error:  # whatever a workflow file holds, its job must end
                conclude(Result("failure", (("Set up job", "failure"),), error=str(error)))

    def _prepare(self, run: _Run, job: Job, folder: Path, cleanup: ExitStack) -> list[str]:
        hub, shown = self._hub, run.shown

        def read(path: str) -> bytes | None:
            blob = shown.repo.objects.read(f"{run.trigger.sha}:{path}")
            return blob.data if blob else None

        read_only = shown.head_repo is not shown.repo and shown.event == "pull_request"  # [docs]
        permissions = _permissions(job.definition["permissions"], hub.actions_app.permissions, read_only=read_only)
        token = hub.issue_token(Actor(hub.actions_app.bot, hub.actions_app, only_permissions=permissions))
        cleanup.callback(lambda: hub.tokens.pop(token, None))
        secrets = {name: value.replace(_TOKEN, token) for name, value in job.contexts["secrets"].items()}
        arguments = self._runner.prepare(replace(job, contexts=job.contexts | {"secrets": secrets}), folder, read)
        for artifact in hub.artifacts.values():
            if artifact.run is shown:
                (folder / "artifacts" / artifact.name).write_bytes(artifact.archive)
        return arguments

    def _collect(self, shown: WorkflowRun, folder: Path, result: Result) -> Result:
        try:
            for path in sorted([*folder.glob("uploads/*"), *folder.glob("replacements/*")], reverse=True):
                self._actions.add_artifact(shown, path.name, path.read_bytes(), overwrite=path.parent.name != "uploads")
        except SandboxError as error:
            return replace(result, conclusion="failure", error=str(error))
        return result


def _stop_jobs(run: _Run, *keys: JobKey) -> None:
    for key in keys:
        if channel := run.active.pop(key, None):
            with suppress(OSError):
                channel.shutdown(socket.SHUT_RDWR)


def _permissions(setting: Any, possible: dict[str, str], *, read_only: bool) -> dict[str, str]:
    """What a job's token may do. Unless the workflow says, it reads everything."""
    if isinstance(setting, str | None):
        setting = dict.fromkeys(possible, (setting or "read-all").removesuffix("-all"))
    asked = workflows.mapping(setting, "`permissions`")
    levels = {name.replace("-", "_"): level for name, level in asked.items() if level in ("read", "write")}
    return {name: "read" if read_only else level for name, level in levels.items()} | {"metadata": "read"}
