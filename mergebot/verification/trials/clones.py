"""What a new clone would lack. Installed dependencies stay, since a job would install them first."""

from fnmatch import fnmatch
from pathlib import Path

from mergebot.pipeline.steps import load_config
from mergebot.pipeline.worktree.inputs import Index
from mergebot.pipeline.worktree.outputs import folders_above
from mergebot.pipeline.worktree.selection import Selection
from mergebot.verification.trials.subject import Subject

_INSTALLED = ("node_modules", "vendor", "Pods", ".bundle", ".yarn", ".pnp.*", ".terraform", "*.tfstate", ".env*")
_CACHES_OF_NODE = (".cache", ".tmp", ".vite")


def not_in_a_clone(subject: Subject) -> frozenset[str]:
    """Ignored files and folders, and caches that say they are one."""
    top, index = subject.top, Index(subject.top)
    tagged = {tag.parent.name for tag in top.glob("*/CACHEDIR.TAG")} - index.tracked
    found = set()
    for path in index.ignored() | tagged:
        if Path(path).name == "node_modules":
            found |= {f"{path}/{name}" for name in _CACHES_OF_NODE if (top / path / name).exists()}
        elif not any(_is_installed(top / one) for one in (path, *folders_above(path))):
            found.add(path)
    return frozenset(found - _needed(subject, found))


def _is_installed(path: Path) -> bool:
    is_environment = any((path / name).exists() for name in ("pyvenv.cfg", "conda-meta"))
    return is_environment or any(fnmatch(path.name, name) for name in _INSTALLED)


def _needed(subject: Subject, paths: set[str]) -> set[str]:
    """Those that `inputs` spell out, or that another step makes for this one."""
    step, needed = subject.step, set()
    steps = load_config(step.root).steps if subject.configured else {}
    theirs = [Selection(other.outputs) for name, other in steps.items() if name != step.name]
    inputs = Selection(step.config.inputs)
    for path in paths:
        if step.root.is_relative_to(subject.top / path):
            needed.add(path)
        elif (subject.top / path).is_relative_to(step.root):
            own = (subject.top / path).relative_to(step.root).as_posix()
            spelt = any(f"{glob}/".startswith(f"{own}/") for glob in step.config.inputs)
            passed_on = any(_touches(one, own) for one in theirs) and _touches(inputs, own)
            if spelt or passed_on:
                needed.add(path)
    return needed


def _touches(selection: Selection, path: str) -> bool:
    return path in selection or selection.reaches(path)
