"""The workflows as the patch so far leaves them. Each stage of `init` takes one such value, and gives the next.

patching   the tests run on builds
narrowing  a step's command tests only the planned packages, and `per_package` says so
wiring     the jobs that the plan leaves out are skipped
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from itertools import pairwise

import yaml

from mergebot.actions.source import Edit, edited, parse
from mergebot.actions.workflows import Note, Scripts, Workflow, read_workflow
from mergebot.onboarding.editing import Absence, Change

Place = tuple[str, str]
"""A workflow's path, and the id of a job that is written in it."""


@dataclass(frozen=True)
class PerPackage:
    """On a build, a workflow's job tests only the packages in the plan. So the config has a job for each."""

    name: str  # of its entry in the config. The job's steps know it by this
    whole: bool = False  # it also runs what judges the whole tree, so it needs a whole-tree job too
    files: Sequence[str] = ()  # the config's `plain_files`
    tests: Sequence[str] = ()  # and its `tests`
    pytest: bool = False  # and its `pytest`
    remark: str = ""  # a comment for the config


class Obstacle(Enum):
    """Why a job is not narrowed, and what would narrow it."""

    UNKNOWN = "it runs no test command that `init` can narrow", "Give it a matrix of packages, or a narrow path filter"
    MIXED = "its tests are narrowed, but it also judges the whole tree", "Run the other steps in a job of their own"
    OPTIONS = "its test command already selects, or has options that hide what it runs", "Use the plain command"
    COVERAGE = "it judges or uploads coverage, which takes every test", "Measure coverage in a job of its own"
    SHELL = "it runs on Windows, or in a shell other than sh and bash", "Run the tests on Linux or macOS too"
    CHECKOUT = "it does not work in a plain checkout of the commit", "Check out the commit in the workspace's root"
    SHARED = "several workflows or jobs share its steps", "Give it steps of its own"
    PACKAGES = "its tests are in fewer than two packages", "Split the code into packages"
    OUTPUTS = "its test command also builds what others may need", "Build in a step of its own"
    COUPLED = "its tool is told of ties between packages that no manifest shows", "Declare them in the manifests"

    def __init__(self, why: str, remedy: str) -> None:
        self.why, self.remedy = why, remedy


@dataclass(frozen=True)
class Patched:
    workflows: Mapping[str, Workflow]  # all of them, as the patch leaves them
    scripts: Scripts  # likewise
    testing: Sequence[str] = ()  # the paths of those that test builds
    notes: Sequence[Note] = ()  # their lines are those before the patch
    texts: Mapping[str, tuple[str, str]] = field(default_factory=dict)  # before and after; a new file was empty
    absences: Sequence[Absence] = ()
    mended: Sequence[tuple[str, int]] = ()  # the lines at which builds would have tested less than pull requests
    per_package: Mapping[Place, PerPackage] = field(default_factory=dict)
    unnarrowed: Mapping[Place, Obstacle] = field(default_factory=dict)
    only_affected: Collection[Place] = ()  # they do nothing but what Nx or Turborepo finds affected

    def text_of(self, path: str) -> str:
        return self.workflows[path].text if path in self.workflows else self.scripts.read(path) or ""

    def applying(self, changes: Iterable[Change]) -> dict[str, str | None]:
        """The new text of each workflow or action that these edit. None if the edits clash, or would harm it."""
        edits = defaultdict(list)
        for change in changes:
            edits[change.path].append(change.edit)
        return {path: _applied(self.text_of(path), its_edits) for path, its_edits in edits.items()}

    def writing(self, files: Mapping[str, str | None]) -> "Patched":
        """With these texts, of any files. One that is None stays as it is."""
        new = {path: text for path, text in files.items() if text and text != self.text_of(path)}
        if not new:
            return self
        scripts = replace(self.scripts, read=lambda path: new.get(path) or self.scripts.read(path))
        workflows = {
            path: read_workflow(path, new.get(path, one.text), scripts) for path, one in self.workflows.items()
        }
        before = {path: self.text_of(path) for path in new} | {path: old for path, (old, _) in self.texts.items()}
        texts = {**self.texts, **{path: (before[path], text) for path, text in new.items()}}
        return replace(self, workflows=workflows, scripts=scripts, texts=texts)


def _applied(text: str, edits: list[Edit]) -> str | None:
    if any(one.end > other.start for one, other in pairwise(sorted(set(edits), key=lambda e: (e.start, e.end)))):
        return None
    result = edited(text, edits)
    try:
        before, after = parse(text), parse(result)
    except yaml.YAMLError:
        return None
    events = [set(node["on"].fields or node["on"].texts) for node in (before, after)]
    return result if after["jobs"].fields.keys() == before["jobs"].fields.keys() and events[0] <= events[1] else None
