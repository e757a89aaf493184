"""GitHub Actions workflows: their triggers, jobs and steps."""

import json
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache

import yaml

from mergebot.actions.guards import unguarded
from mergebot.actions.source import Node, parse
from mergebot.planning.limits import is_too_large

FOLDER = ".github/workflows"

_SCRIPT_CALL = re.compile(r"\b(?:npm|pnpm|yarn|bun)\s+(?:run(?:-script)?\s+)?([\w:.-]+)")
_SCRIPT_FILE = re.compile(r"(?<![\w./-])(?:[\w./-]+\.(?:sh|bash|py|[cm]?js|ts|rb)\b|\./[\w./-]+)")
_TASK_FILES = {
    "make": ("Makefile", "makefile", "GNUmakefile"),
    "just": ("justfile", "Justfile", ".justfile"),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
    "nox": ("noxfile.py",),
    "tox": ("tox.ini",),
    "rake": ("Rakefile",),
}
_OF_THE_EVENT = re.compile(r"GITHUB_(?:BASE_REF|HEAD_REF|EVENT_NAME)")
_parse_action = lru_cache(maxsize=32)(parse)  # hundreds of steps may use one


@dataclass(frozen=True, order=True)
class Note:
    """Something that a maintainer should know about one line of a file."""

    path: str
    line: int
    text: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.text}"


class Unreadable(Exception):
    def __init__(self, note: Note) -> None:
        super().__init__(str(note))
        self.note = note


@dataclass(frozen=True)
class Scripts:
    """What a step may call by name: the scripts of the root's package.json, and files such as local actions."""

    package: Mapping[str, str] = field(default_factory=dict)
    read: Callable[[str], str | None] = field(default=lambda _: None)  # a file's text, by its path

    @classmethod
    def of(cls, read: Callable[[str], str | None]) -> "Scripts":
        read = cache(read)
        manifest = read("package.json") or ""
        try:
            scripts = {} if is_too_large(manifest) else json.loads(manifest)["scripts"]
            package = {name: str(script) for name, script in scripts.items()}
        except (ValueError, LookupError, TypeError, AttributeError):
            package = {}
        return cls(package, read)

    def behind(self, step: Node, actions: Iterable["WorkflowJob"]) -> str:
        """All the commands that a step is known to run."""
        texts = [step["run"].text, *(one.commands for job in actions for one in job.steps)]
        for text in texts:  # it grows while it is walked, since scripts call scripts
            called = (self.package.get(name) for name in _SCRIPT_CALL.findall(text))
            texts.extend(script for script in called if script and script not in texts)
        return "\n".join(line for text in texts for line in text.splitlines() if not line.lstrip().startswith("#"))


@dataclass(frozen=True, eq=False)
class Step:
    node: Node
    commands: str
    called_files: str = ""  # the text of the repository's scripts that the commands name
    composite: "Workflow | None" = None  # the local action that it uses, as a workflow of one job

    @property
    def action(self) -> str:
        return self.node["uses"].text.partition("@")[0].lower()

    @property
    def condition(self) -> str:
        return self.node["if"].text


@dataclass(frozen=True)
class WorkflowJob:
    """An entry under a workflow's `jobs:`, as opposed to a job of the queue."""

    id: str
    line: int
    node: Node
    steps: tuple[Step, ...]

    @property
    def name(self) -> str:
        return self.node["name"].text.strip() or self.id

    @property
    def condition(self) -> str:
        """Its `if:`, less the guards that skip it where a build's plan leaves it out."""
        return unguarded(self.node["if"].text)

    @property
    def needs(self) -> list[str]:
        return self.node["needs"].texts

    @property
    def calls(self) -> str:
        """The reusable workflow that it calls, if any. One in this repository is given by its path."""
        return re.sub(r"^[.$]/", "", self.node["uses"].text)


@dataclass(frozen=True)
class Workflow:
    path: str
    text: str
    node: Node
    jobs: Mapping[str, WorkflowJob]

    @property
    def file(self) -> str:
        return posixpath.basename(self.path)

    @property
    def stem(self) -> str:
        return posixpath.splitext(self.file)[0]

    @property
    def title(self) -> str:
        return f"{self.stem} {self.node['name'].text}"

    @cached_property
    def events(self) -> Mapping[str, Node]:
        """Each trigger's filters, in whichever form `on:` is written."""
        return self.node["on"].fields or dict.fromkeys(self.node["on"].texts, Node())

    def needed_by(self, job: WorkflowJob) -> list[WorkflowJob]:
        """However indirectly, the nearest first."""
        names = list(job.needs)
        for name in names:
            names.extend(one for one in (self.jobs[name].needs if name in self.jobs else ()) if one not in names)
        return [self.jobs[name] for name in names if name in self.jobs]

    def note(self, line: int, text: str) -> Note:
        return Note(self.path, line, text)


@lru_cache(maxsize=128)
def _parsed(_path: str, text: str) -> Node:
    """Each build's workflows are read, and seldom differ. Two files with one text must not share their nodes."""
    return parse(text)


def read_workflow(path: str, text: str, scripts: Scripts) -> Workflow:
    try:
        node = _parsed(path, text)
    except (yaml.YAMLError, UnicodeError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or "not text that YAML allows"
        raise Unreadable(Note(path, mark.line + 1 if mark else 1, f"Left out: it is not YAML ({problem}).")) from error
    listed = node["jobs"]
    if not (node["on"] and listed.fields and all(job.fields for job in listed.fields.values())):
        raise Unreadable(Note(path, 1, "Left out: a workflow needs `on` and `jobs`, and no job may be empty."))
    jobs = {
        name: WorkflowJob(name, listed.keys[name].line, job, _steps(job, scripts))
        for name, job in listed.fields.items()
    }
    return Workflow(path, text, node, jobs)


def _steps(job: Node, scripts: Scripts, within: tuple[str, ...] = ()) -> tuple[Step, ...]:
    steps = []
    for step in (step for step in job["steps"].items if step.fields):
        action = _composite(step["uses"].text, scripts, within)
        commands = scripts.behind(step, action.jobs.values() if action else ())
        folders = {"", step["working-directory"].text, job["defaults"]["run"]["working-directory"].text}
        paths = {posixpath.join(folder, name) for name in _SCRIPT_FILE.findall(commands) for folder in folders}
        files = (scripts.read(posixpath.normpath(path)) for path in sorted(paths))
        # A Makefile holds many tasks besides the one that is called, so only the variables that it reads are taken.
        lists = (name for word in dict.fromkeys(commands.split()) for name in _TASK_FILES.get(word, ()))
        tasks = (scripts.read(posixpath.normpath(posixpath.join(at, name))) for name in lists for at in sorted(folders))
        variables = _OF_THE_EVENT.findall("\n".join(filter(None, tasks)))
        steps.append(Step(step, commands, "\n".join(filter(None, [*files, *variables])), action))
    return tuple(steps)


def _composite(uses: str, scripts: Scripts, within: tuple[str, ...]) -> Workflow | None:
    for name in ("action.yml", "action.yaml") if uses.startswith(("./", "$/")) else ():
        path = posixpath.normpath(f"./{uses[2:]}/{name}")
        if path not in within and (text := scripts.read(path)):
            try:
                node = _parse_action(text)
            except (yaml.YAMLError, UnicodeError, RecursionError):
                return None
            steps = _steps(node["runs"], scripts, (*within, path))
            return Workflow(path, text, node, {"runs": WorkflowJob("runs", 1, node["runs"], steps)}) if steps else None
    return None


def with_called(workflow: Workflow, workflows: Mapping[str, Workflow]) -> Iterator[Workflow]:
    """A workflow, and each one in this repository that it calls, however indirectly."""
    paths = [workflow.path]
    for path in paths:
        yield workflows[path]
        called = (job.calls for job in workflows[path].jobs.values())
        paths.extend(one for one in called if one in workflows and one not in paths)
