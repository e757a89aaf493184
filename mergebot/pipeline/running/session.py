"""Setting a run up: this machine's folder, the store, and the lock on the step in its working tree."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from mergebot.pipeline.console import warn
from mergebot.pipeline.errors import StepError, Stopped
from mergebot.pipeline.running.locks import locked
from mergebot.pipeline.running.runner import Options, Runner
from mergebot.pipeline.steps import Step
from mergebot.pipeline.stores import open_store
from mergebot.pipeline.stores.base import Access
from mergebot.pipeline.worktree.inputs import read_inputs
from mergebot.pipeline.worktree.memory import Memory, recall
from mergebot.pipeline.worktree.workspace import Workspace

_ABOVE = "_MERGEBOT_RUNNING"


@contextmanager
def prepared(step: Step, options: Options) -> Iterator[Runner]:
    cache, name = cache_folder(), _name(step)
    store = open_store(options.store, cache, options.access)
    above = os.environ.get(_ABOVE, "")
    if name in above:
        raise StepError(f"the step {step.name} runs itself, and would wait for itself")
    with ExitStack() as held:
        state = cache / "trees" / name
        try:
            lock = held.enter_context(locked(state / "lock", options.wait))
        except TimeoutError as error:
            raise Stopped(f"{error}, in this working tree") from None
        except OSError as error:
            warn(f"cannot use {cache} ({error.strerror}); set XDG_CACHE_HOME to a folder that can be written")
            state = Path(tempfile.mkdtemp(prefix="mergebot-"))
            held.callback(_tidy, state)
            lock = held.enter_context(locked(state / "lock", options.wait))
        workspace = Workspace(step, state, (cache, state, *store.folders))
        yield Runner(step, workspace, store, options, lock, {**os.environ, _ABOVE: f"{above} {name}"})


def present_digest(step: Step) -> str:
    """The digest that a run would find now. Nothing is locked or written."""
    cache, address = cache_folder(), os.environ.get("MERGEBOT_STORE", "")
    folders = () if "://" in address else open_store(address, cache, Access(0, plain_http=False)).folders
    leftovers = recall(cache / "trees" / _name(step), "leftovers")
    inputs = read_inputs(step.root, step.config, without=(cache, *folders), leftovers=leftovers)
    return step.ingredients(os.environ, inputs).digest


def edited_outputs(step: Step) -> list[str]:
    """Those that runs in this tree have been seen to build upon, such as a state file."""
    return Memory.of(cache_folder() / "trees" / _name(step)).edited


def _tidy(state: Path) -> None:
    """Unless it holds the only copy of somebody's file."""
    if not any((state / name).exists() for name in ("kept", "aside")):
        shutil.rmtree(state, ignore_errors=True)


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "mergebot"


def _name(step: Step) -> str:
    return hashlib.sha256(os.fsencode(f"{step.root}\0{step.name}")).hexdigest()[:32]
