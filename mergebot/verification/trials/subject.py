"""What is verified: a configured step or a bare command, with what the flags add to it."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from mergebot.config import StepConfig
from mergebot.footprint.globs import escape
from mergebot.pipeline.running.session import present_digest
from mergebot.pipeline.shell import BASH
from mergebot.pipeline.steps import Step, StepError, find_root, idempotency_key, image_tag, load_step
from mergebot.verification.trials.copies import git


@dataclass(frozen=True)
class Request:
    step: str | None = None
    command: Sequence[str] = ()
    outputs: Sequence[str] = ()
    probe: str | None = None
    reset: str | None = None
    urls: Sequence[str] = ()
    fresh: bool = False
    crash: bool = False
    kills: int | None = None
    concurrent: bool = False
    faults: Sequence[str] = ()
    timeout: float = 1800
    keep: Path | None = None


@dataclass(frozen=True)
class Subject:
    step: Step
    """As the flags leave it."""
    configured: bool
    argv: Sequence[str]
    top: Path
    """The folder that is copied: the whole clone, though the step may run further down."""
    outputs: Sequence[str]
    """Globs that start at `top`."""
    outputs_elsewhere: Sequence[tuple[Path, str]]
    """Folders outside the tree, each with a glob that starts there."""
    digest: str
    commit: str | None
    uncommitted: bool

    @property
    def names_outputs(self) -> bool:
        return bool(self.outputs or self.outputs_elsewhere)

    @property
    def reaches_outside(self) -> bool:
        config = self.step.config
        return bool(config.has_outside_effects or config.urls or config.image or self.outputs_elsewhere)

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        key, image = idempotency_key(self.digest), self.step.config.image
        added = {"MERGEBOT_IMAGE": f"{image}:{image_tag(self.digest)}"} if image else {}
        return {**inherited, "MERGEBOT_IDEMPOTENCY_KEY": key, **added}


def command_line(words: Sequence[str]) -> str:
    """A lone word with spaces in it is a line for the shell, unless it names a file."""
    return words[0] if len(words) == 1 and not os.path.exists(words[0]) else shlex.join(words)  # noqa: PTH110


def resolve(request: Request, here: Path) -> Subject:
    """A flag that changes a configured step changes its digests, so that its report cannot vouch for the original."""
    step = load_step(request.step, here) if request.step else None
    root = step.root if step else here
    top = next((one for one in (root, *root.parents) if (one / ".git").exists()), find_root(root))
    if top == top.parent:
        raise StepError("the working tree is copied, and here that is the whole disk; run this in a project's folder")
    inside, elsewhere = _outputs(request.outputs, here, top)
    start = "" if root == top else f"{escape(root.relative_to(top).as_posix())}/"
    keys: dict[str, Any]
    keys = step.config.model_dump(exclude_defaults=True) if step else {"run": command_line(request.command)}
    keys |= {key: value for key, value in (("probe", request.probe), ("reset", request.reset)) if value is not None}
    keys["urls"] = list(dict.fromkeys([*keys.get("urls", ()), *request.urls]))
    if request.outputs:
        own = [_under(glob, start, "") for glob in inside if glob.removeprefix("!").startswith(start)]
        keys["outputs"] = own if any(not glob.startswith("!") for glob in own) else []
    final = Step(request.step or "", _config(keys), root)
    outputs = inside if request.outputs else [_under(glob, "", start) for glob in final.config.outputs]
    shell = BASH if step else ("/bin/sh", "-c")
    argv = list(request.command) if len(request.command) > 1 else [*shell, final.config.run]
    commit = git(top, "rev-parse", "--verify", "--quiet", "HEAD") if (top / ".git").exists() else ""
    edited = bool(commit.strip() and git(top, "--no-optional-locks", "status", "--porcelain", "-unormal"))
    return Subject(
        final, step is not None, argv, top, outputs, elsewhere, present_digest(final), commit.strip() or None, edited
    )


def _config(keys: Mapping[str, object]) -> StepConfig:
    try:
        return StepConfig.model_validate({key: list(one) if type(one) is tuple else one for key, one in keys.items()})
    except ValidationError as error:
        first = error.errors()[0]
        flag = {"run": "the command", "outputs": "--output", "urls": "--url"}.get(key := str(first["loc"][0]))
        raise StepError(f"{flag or f'--{key}'}: {first['msg'].removeprefix('Value error, ')}") from None


def _outputs(globs: Sequence[str], here: Path, top: Path) -> tuple[list[str], list[tuple[Path, str]]]:
    inside, elsewhere = [], []
    for written in globs:
        sign, glob = ("!", written[1:]) if written.startswith("!") else ("", written)
        if not glob:
            raise StepError("--output needs a glob")
        folder, rest = _split(glob, here, top)
        rest = re.sub(r"(?<![\]\\])\+", r"\\+", rest)  # typed at a shell, `app-1.0+local.whl` means itself
        if folder.is_relative_to(top):
            inside.append(sign + "/".join([*map(escape, folder.relative_to(top).parts), rest]))
        elif not sign:
            elsewhere.append((folder, rest))
    return list(_config({"run": "true", "outputs": inside}).outputs), elsewhere


def _split(glob: str, here: Path, top: Path) -> tuple[Path, str]:
    """The real folder in which a glob starts, and the rest of it."""
    folder, parts = here, list(Path(glob).parts)
    while parts:
        onward = folder / parts[0]
        if len(parts) == 1 and parts[0] != ".." and not os.path.isdir(onward):  # noqa: PTH112
            break
        if re.search(r"[*?+\[\\]", parts[0]) and not os.path.isdir(onward):  # noqa: PTH112
            break
        folder, parts = Path(os.path.realpath(onward)), parts[1:]
    if not parts and folder != top and folder.name:
        return folder.parent, escape(folder.name)
    return folder, "/".join(parts) or "**"


def _under(glob: str, old: str, new: str) -> str:
    return ("!" if glob.startswith("!") else "") + new + glob.removeprefix("!").removeprefix(old)
