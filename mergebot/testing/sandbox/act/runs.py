"""Starts workflow runs on the sandbox's events, and moves each along as its jobs end.

The sandbox decides which jobs run, and act runs their steps, two jobs at a time. These work as GitHub documents them:

- Branch, tag and path filters, `types`, and `[skip ci]`. A pull request's run checks out the test merge commit, and its
  checks appear on the head.
- `needs`, `if`, outputs, matrices, `fail-fast`, `continue-on-error`, `timeout-minutes`, a workflow's `concurrency`, and
  reusable workflows of the same repository. A job appears once the jobs that it needs have ended.
- Check names, such as `test (3.12)` and `suite / unit`. The jobs API lists a job's steps once it has ended.
- Artifacts, cancelling, and re-runs of all jobs or of the failed ones.

A workflow file that is not valid gives each push a run that ends as `startup_failure`, and the sandbox prints why. A
job with `container` or `services` fails, as does a call to another repository's workflow. `runs-on`, `max-parallel`,
`environment` and a job's own `concurrency` are ignored. Inside a composite action, `matrix` and `needs` are empty.
"""

import logging
import re
import shutil
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from mergebot.testing.sandbox import pulls
from mergebot.testing.sandbox.accounts import Actor
from mergebot.testing.sandbox.act import workflows
from mergebot.testing.sandbox.act.expressions import InvalidWorkflow, render, text, truthy
from mergebot.testing.sandbox.act.jobs import Check, Survey
from mergebot.testing.sandbox.act.runner import Job, Result, Runner
from mergebot.testing.sandbox.act.workflows import listed, mapping
from mergebot.testing.sandbox.actions import Actions
from mergebot.testing.sandbox.bare import EMPTY_TREE
from mergebot.testing.sandbox.ci import SKIP
from mergebot.testing.sandbox.errors import SandboxError
from mergebot.testing.sandbox.hub import Hub, NewHead
from mergebot.testing.sandbox.model import JobKey, Json, Pull, Repo, WorkflowRun

_log = logging.getLogger(__name__)
_TOKEN = "<GITHUB_TOKEN>"  # holds the place of each job's own, which is made when the job starts
_DEFAULT_TYPES = ["opened", "synchronize", "reopened"]  # [docs]
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "?", "+": "+"}


@dataclass(frozen=True)
class Trigger:
    head: NewHead  # where the checks go
    payload: Json
    sha: str  # whose workflow files run, and what they check out
    ref: str
    target: str  # the ref that branch and tag filters look at
    changed: tuple[str, ...]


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
        for trigger in _triggers(self._hub, actor, repo, event, payload):
            read = cache(partial(workflows.read, repo.objects, trigger.sha))
            for name in repo.objects.entries(f"{trigger.sha}:{workflows.FOLDER}"):
                if name.endswith((".yml", ".yaml")):
                    self._consider(trigger, f"{workflows.FOLDER}/{name}", read)

    def _consider(self, trigger: Trigger, path: str, read: Callable[[str], Json]) -> None:
        head, action = trigger.head, trigger.payload.get("action")
        try:
            workflow = read(path)
            if not starts(workflow["on"], head.event, action, trigger.target, trigger.changed):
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


def _triggers(hub: Hub, actor: Actor, repo: Repo, event: str, payload: Json) -> Iterator[Trigger]:
    if actor.app is hub.actions_app or not repo.has_apps:  # what a workflow's token does starts nothing [docs]
        return
    if event == "push" and (commit := repo.objects.find_commit(payload["after"])):
        ref = payload["ref"]
        if not SKIP.search(commit.message):
            head = NewHead(repo, repo, ref.split("/", 2)[2], commit.sha, event, actor.account)
            yield Trigger(head, payload, commit.sha, ref, ref, _pushed_paths(repo, ref, payload["before"], commit.sha))
    elif event == "pull_request" and isinstance(pull := repo.issues[payload["number"]], Pull):
        yield from _pull_triggers(hub, actor, repo, pull, payload)


def _pull_triggers(hub: Hub, actor: Actor, repo: Repo, pull: Pull, payload: Json) -> Iterator[Trigger]:
    head = NewHead(repo, pull.head_repo, pull.head_ref, pull.head_sha, "pull_request", actor.account)
    base, default = f"refs/heads/{pull.base_ref}", repo.settings.default_branch
    changed = tuple(change.path for change in repo.objects.changes(pull.base_sha, pull.head_sha))
    pulls.refresh_trial(hub, repo, pull)
    merge = pull.merge_sha or (pull.trial and pull.trial.sha)  # a conflict starts nothing [docs]
    if merge and not SKIP.search(repo.objects.commit(pull.head_sha).message):
        yield Trigger(head, payload, merge, base if pull.merged_by else f"refs/pull/{pull.number}/merge", base, changed)
    if tip := repo.tip(default):
        yield Trigger(replace(head, event="pull_request_target"), payload, tip, f"refs/heads/{default}", base, changed)


def _pushed_paths(repo: Repo, ref: str, before: str, after: str) -> tuple[str, ...]:
    """A new branch is compared with the parent of the deepest commit that no other branch has [docs]."""
    old = repo.objects.find_commit(before)
    base = old.sha if old else after
    others = [tip for name, tip in repo.branches().items() if f"refs/heads/{name}" != ref]
    while not old and base != EMPTY_TREE and not any(repo.objects.contains(tip, base) for tip in others):
        base = next(iter(repo.objects.commit(base).parents), EMPTY_TREE)
    return tuple(change.path for change in repo.objects.diff(base, after))


def starts(on: Json, event: str, action: str | None, target: str, changed: tuple[str, ...]) -> bool:
    if event not in on:
        return False
    filters = mapping(on[event], f"`on.{event}`")
    if event != "push" and action not in listed(filters.get("types", _DEFAULT_TYPES)):
        return False
    _, space, name = target.split("/", 2)
    kind, other = ("tags", "branches") if space == "tags" else ("branches", "tags")
    if _has(filters, other) and not _has(filters, kind):
        return False
    if not _passes(filters, kind, name):
        return False
    return kind == "tags" or not _has(filters, "paths") or any(_passes(filters, "paths", path) for path in changed)


def _has(filters: Json, kind: str) -> bool:
    return kind in filters or f"{kind}-ignore" in filters


def _passes(filters: Json, kind: str, name: str) -> bool:
    if kind in filters and f"{kind}-ignore" in filters:
        raise InvalidWorkflow(f"An event cannot have both `{kind}` and `{kind}-ignore`.")
    return _matches(filters[kind], name) if kind in filters else not _matches(filters.get(f"{kind}-ignore"), name)


def _matches(patterns: Any, name: str) -> bool:
    """The last pattern that matches decides [docs]."""
    for pattern in map(text, reversed(listed(patterns))):
        parts = re.findall(r"\*\*/|\*\*|\[[^\]]+\]|\\.|.", pattern.removeprefix("!"))
        source = "".join(_WILDCARDS.get(part) or (part if part[0] == "[" else re.escape(part[-1])) for part in parts)
        try:
            if re.fullmatch(source, name, re.DOTALL):
                return not pattern.startswith("!")
        except re.error as error:
            raise InvalidWorkflow(f"{pattern!r} is no filter pattern.") from error
    return False
