"""What has to be verified before a change may pass the gate."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from posixpath import normpath

from mergebot.actions.triggers import is_started
from mergebot.config import CONFIG_PATH, Config, ConfigError, StepConfig
from mergebot.config.document import MAX_BYTES
from mergebot.config.model import definition_digest
from mergebot.engine.base import Base, Touch, config_in
from mergebot.engine.context import Context
from mergebot.footprint.control_plane import MOST_CHANGED, ControlPlane, selected
from mergebot.footprint.workflows import FOLDER
from mergebot.git.trees import with_entry
from mergebot.planning.reasons import Reason, Wait

_WORD = re.compile(r"""[^\s"'`;&|<>()=]+""")


@dataclass(frozen=True)
class Task:
    """A step to verify or, with no `step`, workflows to run twice."""

    subject: str  # equal for tasks that one report answers
    tree: str
    step: str | None = None
    definition: str = ""
    workflows: Sequence[str] = ()  # those whose runs are awaited
    unexercised: Sequence[str] = ()  # those that builds do not start
    on_the_base: Sequence[str] = ()  # the base's own forms of them, to be run if two runs differ


@dataclass
class Demands:
    tasks: list[Task] = field(default_factory=list)
    blocks: list[Reason] = field(default_factory=list)  # why something cannot be verified at all


def demands(context: Context, base: Base, touch: Touch, head: str) -> Demands:
    if touch.changed is None:
        return Demands(blocks=[Wait.GATE_TOO_MANY_FILES(limit=MOST_CHANGED)])
    try:
        config = config_in(context, touch.tree)
    except ConfigError as error:
        return Demands(blocks=[Wait.GATE_BREAKS_CONFIG(problem=str(error).partition("\n")[0])])
    steps = [task for name, step in config.steps.items() if (task := _of_step(name, step, base.config, touch))]
    plane = base.plane.of(touch.tree)
    altered = [name for name in plane.workflows() if plane.is_altered(name, touch.changed)]
    started, idle = _by_trigger(context, touch.tree, touch, plane, altered)
    if any(config.steps[task.step] != base.config.steps.get(task.step) for task in steps if task.step):
        started = []
    old = base.plane.of_the_base
    replaced = [name for name in old.workflows() if name in altered or old.is_altered(name, touch.changed)]
    on_the_base, _ = _by_trigger(context, base.tip, touch, old, replaced)
    subject = _hash(head, started, idle, *base.config.gate.ignore_artifacts)
    twice = Task(subject, touch.tree, workflows=started, unexercised=idle, on_the_base=on_the_base)
    return Demands([*steps, *([twice] if started or idle else [])])


def on_request(context: Context, base: Base, tree: str, request: int, head: str) -> Task:
    """What the `run-twice` label asks for: all that runs on builds. A change that conflicts has no `tree`."""
    if not tree:
        return Task(_hash(request, head), tree)
    touch, plane = base.plane.touch(tree), base.plane.of(tree)
    started, idle = _by_trigger(context, tree, touch, plane, plane.workflows())
    return Task(_hash(request, head), tree, workflows=started, unexercised=idle)


def no_verifier(context: Context, base: Base) -> Reason | None:
    """Why the base cannot verify steps."""
    path = f"{FOLDER}/{base.config.gate.workflow}"
    workflow = context.mirror.read_file(base.tip, path, MAX_BYTES)
    if workflow is None:
        return Wait.GATE_NO_VERIFIER(path=path)
    if not is_started(workflow, f"mergebot/{context.queue.base}/verify-0", [CONFIG_PATH]):
        return Wait.GATE_IDLE_VERIFIER(path=path)
    return None


def verifying_tree(context: Context, base: Base, tree: str) -> str:
    """The change's tree with no workflow but the verifying one, which is the base's, as is all that it uses."""
    plane = base.plane.of_the_base
    tree = with_entry(context.mirror, tree, FOLDER, None)
    for path in sorted(plane.made_of(base.config.gate.workflow)):
        if ".." not in path.split("/"):
            entry = plane.entry(path)
            tree = with_entry(context.mirror, tree, path, (entry.mode, entry.oid) if entry else None)
    return tree


def _of_step(name: str, step: StepConfig, before: Config, touch: Touch) -> Task | None:
    """The script behind an unchanged command is as much the step as the command is, so the change's edits count."""
    changed = {path: entry for path, entry in (touch.changed or {}).items() if path != CONFIG_PATH}
    named = {normpath(word) for word in _WORD.findall(f"{step.run} {step.probe or ''}")}
    edited = sorted({*selected(step.inputs, changed), *(named & changed.keys())})
    if step == before.steps.get(name) and not edited:
        return None
    definition = definition_digest(name, step)
    edits = [(path, entry and (entry.mode, entry.oid)) for path in edited for entry in [changed[path]]]
    return Task(_hash(definition, edits), touch.tree, name, definition, [before.gate.workflow])


def _by_trigger(
    context: Context, tree: str, touch: Touch, plane: ControlPlane, workflows: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Those that a build starts, and those that it neither starts nor reaches through a caller."""
    branch, changed = f"mergebot/{context.queue.base}/0", touch.changed or {}
    contents = {name: context.mirror.read_file(tree, f"{FOLDER}/{name}", MAX_BYTES) for name in workflows}
    started = [name for name, content in contents.items() if content and is_started(content, branch, changed)]
    reached = {path for name in started for path in plane.made_of(name)}
    return _storable(started), _storable(name for name in workflows if f"{FOLDER}/{name}" not in reached)


def _storable(names: Iterable[str]) -> list[str]:
    return [name.encode(errors="replace").decode() for name in names]


def _hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()
