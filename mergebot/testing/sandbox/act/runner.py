"""Has act run the steps of one job, in namespaces where the sandbox is all that can be reached.

Each job has an empty workspace, an empty home folder, and the sandbox's environment less the variables that `--ci`
withholds. It can reach no host but the sandbox, so `pip install` and `npm ci` cannot download anything. Git and the API
work with the job's `GITHUB_TOKEN`, which reads everything unless `permissions` says otherwise. There are no other
secrets or variables. Actions cannot be fetched either:

- `uses: ./path` runs the repository's own action. One in JavaScript needs `node` on `PATH`.
- `*/setup-*`, `*/*-setup`, `*/*toolchain`, `*/cache` and `*/rust-cache` do nothing. Jobs use the tools that are
  installed, and every cache misses.
- `--action OWNER/NAME=FOLDER` has that folder stand for the action, at any version. With no folder, it does nothing.
- Any other action fails the job, and the log names it, unless it has a stand-in.
"""

import json
import os
import posixpath
import re
import shlex
import shutil
import socket
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from mergebot.testing.sandbox.act import isolate, stand_ins, workflows
from mergebot.testing.sandbox.act.expressions import InvalidWorkflow, inline, text
from mergebot.testing.sandbox.ci import WITHHELD
from mergebot.testing.sandbox.errors import SandboxError
from mergebot.testing.sandbox.model import Json

Serve = Callable[[socket.socket], AbstractContextManager[None]]

# Jobs use the tools that are installed already, and every cache misses.
_DOES_NOTHING = re.compile(r"[^/]+/(setup-.*|.*-setup|.*toolchain|cache|rust-cache)")
_NOISE = ("LocalRepositoryCache ", "Using docker host ", "Cleaning up container ")
_UNEVALUATED = "Unable to interpolate expression"
_UNKNOWN_TO_ACT = ("needs", "matrix", "strategy", "inputs")
_GITHUB_VARIABLES = (
    "repository",
    "repository_owner",
    "ref",
    "ref_name",
    "ref_type",
    "base_ref",
    "head_ref",
    "run_id",
    "run_number",
    "run_attempt",
    "server_url",
    "api_url",
    "graphql_url",
)


@dataclass(frozen=True)
class Job:
    """One leg of a job, with everything that it takes to run."""

    id: str
    definition: Json
    workflow: Json
    contexts: Json

    @property
    def steps(self) -> list[Json]:
        """Each with an id, and the name that GitHub shows."""
        return [
            {"id": f"step-{number}", **step, "name": workflows.step_name(step, self.contexts | {"secrets": {}})}
            for number, step in enumerate(workflows.listed(self.definition["steps"]), 1)
        ]


@dataclass(frozen=True)
class Result:
    conclusion: str
    steps: tuple[tuple[str, str], ...] = ()
    outputs: dict[str, str] = field(default_factory=dict)
    error: str = ""


class Runner:
    def __init__(self, port: int, serve: Serve, actions: Mapping[str, Path | None]) -> None:
        self._port, self._serve = port, serve
        self._actions = {name.lower(): folder and folder.resolve() for name, folder in actions.items()}
        self._act = _program("act", "It is at https://nektosact.com, and in conda-forge.")
        self._unshare = [
            _program("unshare", "It is part of util-linux, and keeps act off the network."),
            *(["--map-root-user"] if os.geteuid() else []),
            *("--net", "--pid", "--fork", "--kill-child", "--mount-proc"),
        ]
        trial = subprocess.run([*self._unshare, "true"], capture_output=True, text=True)
        if trial.returncode:
            raise SandboxError(f"act needs namespaces of its own, which this system refuses: {trial.stderr.strip()}")

    def prepare(self, job: Job, folder: Path, read: Callable[[str], bytes | None]) -> list[str]:
        """Write what act needs, and give its arguments. `read` gives a file of the repository."""
        if needed := job.definition.keys() & {"container", "services"}:
            raise InvalidWorkflow(f"The sandbox has no containers, and this job has `{min(needed)}`.")
        for name in ("home", "artifacts", "uploads", "replacements"):
            (folder / name).mkdir(parents=True)
        github = job.contexts["github"]
        variables = {f"GITHUB_{name.upper()}": github[name] for name in _GITHUB_VARIABLES}
        _write(folder / "env.yml", variables | {"SHA_REF": github["sha"], "SANDBOX_JOB": str(folder)})
        _write(folder / "secrets.yml", job.contexts["secrets"])
        _write(folder / "event.json", github["event"])
        _write(folder / "workflow.yml", _for_act(job))
        mapped = dict(self._resolve(job.definition["steps"], folder, read, set()))
        return [
            *(self._act, github["event_name"], "--workflows=workflow.yml", "--eventpath=event.json"),
            *("--env-file=env.yml", "--secret-file=secrets.yml", f"--actor={github['actor']}"),
            *("--platform=sandbox=-self-hosted", "--container-daemon-socket=-", "--no-skip-checkout", "--json"),
            *("--action-offline-mode", "--no-cache-server", f"--action-cache-path={folder / 'work'}"),
            *(f"--local-repository={name}={path}" for name, path in mapped.items()),
        ]

    def run(
        self, job: Job, folder: Path, arguments: list[str], log: Path, channel: tuple[socket.socket, socket.socket]
    ) -> Result:
        """Shutting down the channel's first socket ends the job, with all that it has started."""
        ours, theirs = channel
        script = [sys.executable, "-I", "-S", isolate.__file__, str(theirs.fileno()), str(self._port)]
        with ExitStack() as stack:
            transcript = stack.enter_context(log.open("w", buffering=1, errors="replace"))
            process = stack.enter_context(
                subprocess.Popen(
                    [*self._unshare, *script, *arguments],
                    cwd=folder,
                    env=_environment(folder),
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
            )
            theirs.close()
            for descriptor in socket.recv_fds(ours, 1, 1)[1]:
                stack.enter_context(self._serve(socket.socket(fileno=descriptor)))
            unevaluated = _transcribe(process.stdout or (), transcript)
            return _result(job, folder, unevaluated, passed=process.wait() == 0)

    def _resolve(
        self, steps: Any, folder: Path, read: Callable[[str], bytes | None], seen: set[str]
    ) -> Iterator[tuple[str, Path]]:
        """The folder of each action that these steps use, directly or through other actions."""
        for step in workflows.listed(steps):
            uses = text(workflows.mapping(step, "A step").get("uses"))
            if not uses or uses in seen:
                continue
            seen.add(uses)
            files = ("action.yml", "action.yaml")
            if uses.startswith("./"):
                manifests = [read(posixpath.normpath(f"{uses}/{name}")) for name in files]
            else:
                name, root, place = self._locate(uses, folder)
                yield name, root
                manifests = [(place / name).read_bytes() for name in files if (place / name).is_file()]
            for manifest in filter(None, manifests):
                runs = workflows.mapping(workflows.parse(manifest).get("runs"), f"`runs` of {uses}")
                yield from self._resolve(runs.get("steps"), folder, read, seen)

    def _locate(self, uses: str, folder: Path) -> tuple[str, Path, Path]:
        """The action's repository as act names it, that repository's folder, and the action's own."""
        found = re.fullmatch(r"(\w[\w.-]*/\w[\w.-]*)((?:/(?!\.\.)[\w.-]+)*)/?@(\S+)", uses)
        if not found:
            raise InvalidWorkflow(f"The sandbox cannot run {uses}, which is neither ./PATH nor OWNER/NAME@REF.")
        name, inner = found[1].lower(), found[2].lstrip("/")
        root = self._actions.get(name)
        if root is None:
            if not (name in self._actions or _DOES_NOTHING.fullmatch(name) or name + found[2] in stand_ins.ACTIONS):
                raise InvalidWorkflow(f"The sandbox cannot fetch {uses}. Start it with `--action {found[1]}=FOLDER`.")
            root = folder / "actions" / name
            _write(root / inner / "action.yml", _stand_in(None if name in self._actions else name))
        return f"{found[1]}@{found[3]}", root, root / inner


def _program(name: str, advice: str) -> str:
    if path := shutil.which(name):
        return str(Path(path).absolute())
    raise SandboxError(f"Running workflows needs `{name}`, which is not on PATH. {advice}")


def _write(path: Path, content: Json) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(mode=0o600)
    path.write_text(json.dumps(content, ensure_ascii=False, indent=1), errors="replace")


def _stand_in(name: str | None) -> Json:
    if name not in stand_ins.ACTIONS:
        return {"name": "Nothing", "runs": {"using": "composite", "steps": [{"shell": "/bin/sh {0}", "run": ":"}]}}
    _, inputs, outputs = stand_ins.ACTIONS[name]
    step = {
        "id": "main",
        "shell": "/bin/sh {0}",
        "run": shlex.join([sys.executable, "-I", "-S", stand_ins.__file__, name]),
        "env": {"SANDBOX_INPUTS": "${{ toJSON(inputs) }}"},
    }
    return {
        "name": name,
        "inputs": {key: {"default": "${{ github.token }}" if key == "token" else ""} for key in inputs.split()},
        "outputs": {key: {"value": _embed(f"steps.main.outputs.{key}")} for key in outputs.split()},
        "runs": {"using": "composite", "steps": [step]},
    }


def _embed(expression: str) -> str:
    return "${{ " + expression + " }}"


def _for_act(job: Job) -> Json:
    """A workflow with this job alone. One more step saves the others' conclusions and the job's outputs."""
    steps = [_step_for_act(job, step) for step in job.steps]
    outputs = workflows.mapping(job.definition.get("outputs"), "`outputs`")
    report = {
        "name": "Complete job",
        "if": "always()",
        "shell": "/bin/sh {0}",
        "working-directory": "/",
        "run": '/usr/bin/env -0 > "$SANDBOX_JOB/report"',
        "env": {
            **{f"SANDBOX_STEP_{at}": _embed(f"steps.{step['id']}.conclusion") for at, step in enumerate(steps)},
            **{f"SANDBOX_OUTPUT_{at}": value for at, value in enumerate(outputs.values())},
        },
    }

    def settings(holder: Json) -> Json:
        return {key: holder[key] for key in ("env", "defaults") if holder.get(key)}

    github = job.contexts["github"]
    jobs = {job.id: settings(job.definition) | {"runs-on": "sandbox", "steps": [*steps, report]}}
    known = {name: job.contexts[name] for name in _UNKNOWN_TO_ACT}
    return {
        "name": github["workflow"],
        "on": github["event_name"],
        **inline(settings(job.workflow) | {"jobs": jobs}, known),
    }


def _step_for_act(job: Job, step: Json) -> Json:
    step = step | {"name": step["name"].replace("${{", "{{")}
    if isinstance(condition := step.get("if"), str) and condition.strip():
        step["if"] = condition.strip() if "${{" in condition else _embed(condition.strip())
    defaults = [(each.get("defaults") or {}).get("run") or {} for each in (job.definition, job.workflow)]
    shell = next((text(each["shell"]) for each in (step, *defaults) if each.get("shell")), "bash")
    if "run" in step and shell.split()[0] in ("bash", "sh"):  # or what reads its input would wait on act's terminal
        step["run"] = "exec </dev/null; " + text(step["run"])
    return step


def _environment(folder: Path) -> dict[str, str]:
    withheld = (*WITHHELD, "XDG_", "DOCKER_", "INPUT_", "RUNNER_", "ACTIONS_")
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(withheld) and not name.lower().endswith("_proxy")
    }
    own = {"HOME": str(folder / "home"), "ACT_DISABLE_VERSION_CHECK": "1", "DOCKER_HOST": f"unix://{folder}/none"}
    unattended = {"GIT_TERMINAL_PROMPT": "0", "GIT_PAGER": "cat", "PAGER": "cat"}  # act gives steps a terminal
    return inherited | own | unattended


def _transcribe(lines: Iterable[bytes], log: IO[str]) -> set[str]:
    """Copy act's messages to the log. Gives the steps with an expression that failed, which act takes as empty."""
    unevaluated: set[str] = set()
    for line in lines:
        try:
            entry = dict(json.loads(line))
        except (ValueError, TypeError):
            entry = {"msg": line.decode(errors="replace")}
        message = text(entry.get("msg"))
        if entry.get("level") == "error" and entry.get("stage") == "Main" and message.startswith(_UNEVALUATED):
            unevaluated.update(entry.get("stepID", ())[:1])
        if not message.startswith(_NOISE):
            print(message.rstrip("\r\n"), file=log)
    return unevaluated


def _result(job: Job, folder: Path, unevaluated: set[str], *, passed: bool) -> Result:
    if not (folder / "report").exists():
        return Result("failure", (("Set up job", "failure"),))
    report = dict(entry.partition("=")[::2] for entry in (folder / "report").read_text(errors="replace").split("\0"))
    steps = [("Set up job", "success")]
    for at, step in enumerate(job.steps):
        conclusion = report.get(f"SANDBOX_STEP_{at}") or "skipped"
        if conclusion == "success" and step["id"] in unevaluated and not step.get("continue-on-error"):
            conclusion, passed = "failure", False
        steps.append((step["name"], conclusion))
    names = enumerate(job.definition.get("outputs") or ())
    outputs = {name: value for at, name in names if (value := report.get(f"SANDBOX_OUTPUT_{at}"))}
    return Result("success" if passed else "failure", (*steps, ("Complete job", "success")), outputs)
