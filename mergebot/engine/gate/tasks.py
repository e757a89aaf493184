"""What has to be verified before a change may pass the gate."""

import hashlib
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from glob import escape
from posixpath import normpath

from sqlmodel import col, select

from mergebot.actions.triggers import is_started
from mergebot.config import CONFIG_PATH, Config, ConfigError, StepConfig, read_config
from mergebot.config.model import definition_digest
from mergebot.engine.base import Base, Touch
from mergebot.engine.context import Context
from mergebot.footprint.control_plane import MOST_CHANGED, ControlPlane, selected
from mergebot.footprint.workflows import FOLDER
from mergebot.git.trees import with_entry
from mergebot.planning.lifecycles import EntryState, VerificationState
from mergebot.planning.reasons import Reason, Wait
from mergebot.store.tables import EntryRow, VerificationRow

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
    started, idle = _by_trigger(context, touch, plane, altered)
    if any(config.steps[task.step] != base.config.steps.get(task.step) for task in steps if task.step):
        started = []
    twice = Task(_hash(head, started, idle), touch.tree, workflows=started, unexercised=idle)
    return Demands([*steps, *([twice] if started or idle else [])])


def on_request(context: Context, base: Base, tree: str, request: int, head: str) -> Task:
    """What the `run-twice` label asks for: all that runs on builds. A change that conflicts has no `tree`."""
    if not tree:
        return Task(_hash(request, head), tree)
    touch, plane = base.plane.touch(tree), base.plane.of(tree)
    started, idle = _by_trigger(context, touch, plane, plane.workflows())
    return Task(_hash(request, head), tree, workflows=started, unexercised=idle)


def config_in(context: Context, tree: str) -> Config:
    return read_config(context.mirror.read_file(tree, CONFIG_PATH) or b"")


def no_verifier(context: Context, base: Base) -> Reason | None:
    """Why the base cannot verify steps."""
    path = f"{FOLDER}/{base.config.gate.workflow}"
    workflow = context.mirror.read_file(base.tip, path)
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
    context: Context, touch: Touch, plane: ControlPlane, workflows: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Those that a build starts, and those that it neither starts nor reaches through a caller."""
    branch, changed = f"mergebot/{context.queue.base}/0", touch.changed or {}
    contents = {name: context.mirror.read_file(touch.tree, f"{FOLDER}/{name}") for name in workflows}
    started = [name for name, content in contents.items() if content and is_started(content, branch, changed)]
    reached = {path for name in started for path in plane.made_of(name)}
    return _storable(started), _storable(name for name in workflows if f"{FOLDER}/{name}" not in reached)


def _storable(names: Iterable[str]) -> list[str]:
    return [name.encode(errors="replace").decode() for name in names]


def _hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


# The jobs that may not be run again by themselves: a second run of their steps might do harm.


def unverified(context: Context, base: Base, jobs: Collection[str], entries: Iterable[EntryRow] = ()) -> dict[str, str]:
    """For some of these jobs, a step with outside effects whose definition is not verified.

    A build runs its own tree's definition, so those that queued changes bring count as well as the base's.
    """
    merged = [base.merge(base.tip, one.head) for one in entries if one.gate and one.state == EntryState.QUEUED]
    return _among(context, _configs(context, base, [tree for tree in merged if isinstance(tree, str)]), jobs)


def unverified_in(context: Context, base: Base, tree: str) -> dict[str, str]:
    """The same for all the jobs of one tree, those that only its own config names included."""
    configs = _configs(context, base, [tree])
    return _among(context, configs, {*base.survey_of(tree).jobs, *(configs[-1].jobs.keys() - base.config.jobs.keys())})


def _configs(context: Context, base: Base, trees: Iterable[str]) -> list[Config]:
    configs = [base.config]
    for tree in trees:
        with suppress(ConfigError):
            configs.append(config_in(context, tree))
    return configs


def _among(context: Context, configs: Collection[Config], jobs: Collection[str]) -> dict[str, str]:
    runs = sorted({(job, step) for config in configs for job, keys in config.jobs.items() for step in keys.steps})
    doubted = {step for step in {step for _, step in runs} if not all(_is_safe(context, one, step) for one in configs)}
    return {job: step for entry, step in runs if step in doubted for job in jobs if _is_made_from(entry, job)}


def _is_made_from(entry: str, job: str) -> bool:
    """A job's name has its package filled in, and its workflow added if it has a namesake."""
    pattern = "*".join(map(escape, entry.split("{package}")))
    return fnmatchcase(job, pattern) or fnmatchcase(job, f"{pattern} (*.y*ml)")


def _is_safe(context: Context, config: Config, name: str) -> bool:
    """The latest answer decides. A waiver is none."""
    step = config.steps.get(name)
    if step is None or not step.has_outside_effects:
        return True
    answers = (
        select(VerificationRow.state)
        .where(VerificationRow.repository == context.queue.repository)
        .where(VerificationRow.definition == definition_digest(name, step))
        .where(col(VerificationRow.state).in_([VerificationState.VERIFIED, VerificationState.FAILED]))
    )
    latest = context.journal.all(answers.order_by(col(VerificationRow.id).desc()).limit(1))
    return latest == [VerificationState.VERIFIED]
