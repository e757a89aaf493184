"""The optional CI: checks out each new commit and runs real commands on it, as one Actions workflow.

Each `--ci NAME=COMMAND` is a job of one workflow, `ci.yml`. It runs on every commit pushed to a branch and on each head
of a fork's pull request, unless the message says `[skip ci]`. Two jobs run at a time, each in a fresh checkout, and a
job's log is at its check's `details_url`. Files that a job leaves in the folder `$SANDBOX_ARTIFACT` become an artifact
named after the job, whether it passes or fails.
"""

import os
import re
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from mergebot.testing.sandbox.actions import Actions
from mergebot.testing.sandbox.bare import GitFailed, git
from mergebot.testing.sandbox.errors import SandboxError
from mergebot.testing.sandbox.hub import Hub, NewHead
from mergebot.testing.sandbox.model import CheckRun, WorkflowRun

SKIP = re.compile(r"\[(skip ci|ci skip|no ci|skip actions|actions skip)\]|^skip-checks: ?true$", re.I | re.M)  # [docs]
WITHHELD = ("MERGEBOT_", "GITHUB_", "GH_", "GIT_")


class Ci:
    def __init__(self, hub: Hub, commands: dict[str, str], runners: int) -> None:
        self._hub = hub
        self._actions = Actions(hub)
        self._commands = commands
        self._pool = ThreadPoolExecutor(runners, thread_name_prefix="sandbox-ci")
        self._runs: set[WorkflowRun] = set()
        self._processes: dict[CheckRun, subprocess.Popen[bytes]] = {}
        self._stopped = False
        (hub.directory / "logs").mkdir(exist_ok=True)
        (hub.directory / "checkouts").mkdir(exist_ok=True)
        hub.head_listeners.append(self._on_head)
        hub.run_listeners.append(self._on_run)

    def stop(self) -> None:
        with self._hub.lock:
            self._stopped = True
            for process in self._processes.values():
                _kill(process)
        self._pool.shutdown(cancel_futures=True)

    def _on_head(self, head: NewHead) -> None:
        if not SKIP.search(head.repo.objects.commit(head.sha).message):
            run = self._actions.trigger(head, "ci.yml", tuple(self._commands))
            self._runs.add(run)
            self._on_run(run)

    def _on_run(self, run: WorkflowRun) -> None:
        if run not in self._runs or self._stopped:
            return
        for job in run.jobs():
            if run.status == "queued" and job.conclusion is None:
                self._pool.submit(self._work, run, job)
            elif run.status == "completed" and job in self._processes:
                _kill(self._processes[job])

    def _is_wanted(self, job: CheckRun) -> bool:
        return job.conclusion is None and not self._stopped

    def _work(self, run: WorkflowRun, job: CheckRun) -> None:
        with self._hub.lock:
            if not self._is_wanted(job):
                return
            self._actions.set_job(run.id, job.name)
        checkout = self._hub.directory / "checkouts" / str(job.id)
        try:
            _check_out(run, checkout)
            _outbox(checkout).mkdir()
            passed = self._execute(run, job, checkout)
            files = _left_in(_outbox(checkout))
        except (GitFailed, OSError) as error:
            self._hub.log_path(job.id).write_text(f"The job could not start: {error}\n")
            passed, files = False, {}
        with self._hub.lock:
            if self._is_wanted(job):
                if files:
                    with suppress(SandboxError):  # a test has taken the name
                        self._actions.upload_artifact(run.id, job.name, files)
                self._actions.set_job(run.id, job.name, "success" if passed else "failure")
                if all(each.conclusion for each in run.jobs()):
                    self._actions.finish_run(run.id)
        for folder in (checkout, _outbox(checkout)):
            shutil.rmtree(folder, ignore_errors=True)

    def _execute(self, run: WorkflowRun, job: CheckRun, checkout: Path) -> bool:
        with self._hub.lock, self._hub.log_path(job.id).open("wb") as log:
            if not self._is_wanted(job):
                return False
            process = self._processes[job] = subprocess.Popen(
                self._commands[job.name],
                shell=True,
                cwd=checkout,
                env=_environment(run, job, checkout),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        passed = process.wait() == 0
        with self._hub.lock:
            _kill(self._processes.pop(job))  # whatever it left in the background
        return passed


def _check_out(run: WorkflowRun, checkout: Path) -> None:
    git(checkout.parent, "clone", "--quiet", "--shared", "--no-checkout", str(run.repo.bare.path), str(checkout))
    git(checkout, "checkout", "--quiet", "--detach", run.suite.sha)


def _outbox(checkout: Path) -> Path:
    return checkout.with_suffix(".artifact")


def _left_in(folder: Path) -> dict[str, bytes]:
    found = sorted(path for path in folder.rglob("*") if path.is_file())
    return {os.fsencode(path.relative_to(folder)).decode(errors="replace"): path.read_bytes() for path in found}


def _environment(run: WorkflowRun, job: CheckRun, checkout: Path) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(WITHHELD)} | {
        "CI": "true",
        "GITHUB_EVENT_NAME": run.event,
        "GITHUB_JOB": job.name,
        "GITHUB_REF_NAME": run.suite.branch or "",
        "GITHUB_REPOSITORY": run.repo.full_name,
        "GITHUB_RUN_ATTEMPT": str(run.attempt),
        "GITHUB_RUN_ID": str(run.id),
        "GITHUB_SHA": run.suite.sha,
        "GITHUB_WORKSPACE": str(checkout),
        "SANDBOX_ARTIFACT": str(_outbox(checkout)),
    }


def _kill(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
