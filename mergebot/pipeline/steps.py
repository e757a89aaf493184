"""A step of the working tree's config, and its input digest.

step = load_step("wheel", Path.cwd())
step.digest(os.environ)  # "sha256:..."
"""

import hashlib
import json
import os
import platform
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from mergebot.config import CONFIG_PATH, Config, ConfigError, StepConfig, read_config
from mergebot.config.document import MAX_BYTES
from mergebot.config.model import definition_digest
from mergebot.config.problems import quoted
from mergebot.pipeline.errors import StepError
from mergebot.pipeline.shell import printed
from mergebot.pipeline.worktree.inputs import Input, read_inputs

__all__ = ["Step", "StepError", "find_root", "idempotency_key", "image_tag", "load_config", "load_step"]


class Ingredients(NamedTuple):
    """All that a digest covers."""

    definition: str  # the step's name and keys
    platform: list[str]  # the operating system and the type of processor
    env: dict[str, str | None]  # the values of the variables in `env`. Unset differs from empty
    inputs: dict[str, str]  # each input as it is on disk, by path, content and executable bit
    commands: dict[str, str]  # what each of the `input_commands` prints, on both streams

    @property
    def digest(self) -> str:
        """Stores are keyed by this, so its recipe must not drift."""
        return _hashed({name: part for name, part in self._asdict().items() if part or name != "commands"})

    def having(self, inputs: Mapping[str, Input]) -> "Ingredients":
        return self._replace(inputs={path: found.content for path, found in inputs.items()})


@dataclass(frozen=True)
class Step:
    name: str
    config: StepConfig
    root: Path
    """Where its command runs, and its globs start."""

    def digest(self, environment: Mapping[str, str] = os.environ) -> str:
        return self.ingredients(environment, read_inputs(self.root, self.config)).digest

    def ingredients(self, environment: Mapping[str, str], inputs: Mapping[str, Input]) -> Ingredients:
        """Runs the step's `input_commands`."""
        return Ingredients(
            self.definition_digest,
            [platform.system(), platform.machine()],
            {name: environment.get(name) for name in self.config.env},
            {},
            {command: _hashed(printed(command, self.root, environment)) for command in self.config.input_commands},
        ).having(inputs)

    @property
    def definition_digest(self) -> str:
        return definition_digest(self.name, self.config)


def _hashed(value: object) -> str:
    return f"sha256:{hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()}"


def idempotency_key(digest: str) -> str:
    """The value of MERGEBOT_IDEMPOTENCY_KEY."""
    return digest.removeprefix("sha256:")


def image_tag(digest: str) -> str:
    """The tag in MERGEBOT_IMAGE."""
    return f"mergebot-{idempotency_key(digest)}"


def find_root(start: Path) -> Path:
    """The nearest folder, from `start` upwards, that has a config or is the top of a clone; else `start`."""
    start = start.resolve()
    folders = (start, *start.parents)
    return next((one for one in folders if (one / CONFIG_PATH).exists() or (one / ".git").exists()), start)


def load_config(root: Path) -> Config:
    try:
        with (root / CONFIG_PATH).open("rb") as file:
            return read_config(file.read(MAX_BYTES + 1))
    except FileNotFoundError:
        raise StepError(f"there is no {CONFIG_PATH} in {root}; steps are defined there, under `steps`") from None
    except OSError as error:
        raise StepError(f"cannot read {root / CONFIG_PATH}: {error.strerror}") from None
    except ConfigError as error:
        raise StepError(str(error)) from None


def load_step(name: str, start: Path) -> Step:
    """Raises nothing but `StepError`."""
    root = find_root(start)
    steps = load_config(root).steps
    if name in steps:
        return Step(name, steps[name], root)
    known = f"it has {', '.join(map(quoted, list(steps)[:20]))}" if steps else "it has no `steps`"
    close = get_close_matches(name, steps, n=1)
    hint = f"did you mean {quoted(close[0])}?" if close else known
    raise StepError(f"{CONFIG_PATH} has no step {quoted(name)}; {hint}")
