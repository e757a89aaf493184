"""Which packages a workflow or a check tests. Every doubt gives none, which means the whole tree."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from mergebot.actions.expressions import Context, render
from mergebot.actions.filters import is_aside
from mergebot.actions.roles import IDLE_ACTION, every_step, sounds_like_a_test
from mergebot.actions.source import Node
from mergebot.actions.workflows import Step, Workflow, WorkflowJob

Words = tuple[str, ...]

# A package may well be called `docs`, but a command that says "docs" need not mean it.
_EVERYDAY = re.compile(r"docs?|examples?|scripts?|tools?|src|lib|run|all|main|bench\w*|python|node|cargo|npm|go|\d+")
_WHOLE_WORKSPACE = re.compile(
    r"--(?:workspaces?|all|all-packages|recursive)(?![\w-])|\bpnpm -r\b|(?<![\w./])\.\.(?!\.)"
)
_SETTING_UP = re.compile(
    r"\b(?:install|npm ci|uv sync|corepack|rustup|apt(?:-get)?|go mod download|echo)\b|^\s*(?:yarn)?\s*$"
)


class Packages:
    def __init__(self, directories: Mapping[str, str]) -> None:
        self.directories = directories
        self._aliases = _aliases(directories)
        self._longest = max(map(len, self._aliases), default=0)

    def owner(self, path: str) -> str | None:
        path = posixpath.normpath(path)
        around = [name for name, folder in self.directories.items() if f"{path}/".startswith(f"{folder}/")]
        return max(around, key=lambda name: len(self.directories[name]), default=None)

    def is_one(self, text: str) -> bool:
        return _words(text) in self._aliases or posixpath.normpath(text) in self.directories.values()

    def mentioned(self, text: str) -> set[str]:
        """The longest reading wins: `aio-pika` does not mention `pika`."""
        words, found, at = _words(text), set(), 0
        while at < len(words):
            readings = (words[at : at + length] for length in range(self._longest, 0, -1))
            alias = next((reading for reading in readings if reading in self._aliases), ())
            found |= {self._aliases[alias]} if alias else set()
            at += len(alias) or 1
        return found

    def tested_by(self, name: str, job: WorkflowJob, workflow: Workflow, context: Context) -> str | None:
        """The one package in whose folder the check works, or that both its name and its commands mention."""
        if _takes_from_others(job):
            return None
        named = self.mentioned(name)
        found: set[str] = set()
        for step in (step for step in job.steps if step.commands and not is_aside(step)):
            commands = render(step.commands, context)
            inside = self.owner(render(_folder(step, job, workflow), context))
            mentioned = self.mentioned(commands)
            if _WHOLE_WORKSPACE.search(commands) or (not inside and mentioned - named):
                return None
            if not (inside or mentioned) and not _only_sets_up(commands):
                return None
            found |= mentioned | ({inside} if inside else set())
        read = self.folders_in([job.node, workflow.node["env"]], context) | self._in_files(job)
        return found.pop() if len(found) == 1 and read <= found else None

    def folders_in(self, nodes: Iterable[Node], context: Context) -> set[str]:
        """The packages whose folders are named anywhere in these parts of a workflow, matrices aside."""
        parts = (
            one for node in nodes for key, one in node.fields.items() if key not in ("strategy", "name", "needs", "if")
        )
        return self.folders_named("\n".join(render(one.text, context) for part in parts for one in part.scalars()))

    def _in_files(self, job: WorkflowJob) -> set[str]:
        return self.folders_named("\n".join(step.called_files for step in job.steps))

    def folders_named(self, text: str) -> set[str]:
        """By its path from the root, or as `../folder`."""
        paths = {path.strip("./") for path in re.findall(r"[\w@./-]+", text)}
        siblings = set(re.findall(r"\.\./([\w@-][\w@.-]*)", text))
        found = {name for name, folder in self.directories.items() if posixpath.basename(folder) in siblings}
        return found | set(filter(None, map(self.owner, paths)))


def _takes_from_others(job: WorkflowJob) -> bool:
    """Whether it may read what another job made, or runs an action that may read any folder."""
    conditions = [job.node["if"], *(step.node["if"] for step in job.steps)]
    texts = (one.text for one in job.node.scalars() if one not in conditions)
    if any(re.search(r"needs(?:\.[\w*-]+\.outputs|\[|\s*\))", text) for text in texts):
        return True
    for step in (step for step in every_step(job) if not is_aside(step)):
        if "download" in step.action or re.search(r"\bgh run download\b", step.commands):
            return True
        key = step.node["with"]["key"].text
        if "cache" in step.action and key and (job.needs or "restore" in step.action or "hashFiles" not in key):
            return True
        if step.action and not IDLE_ACTION.search(step.action):
            return True
    return False


def _only_sets_up(commands: str) -> bool:
    return all(_SETTING_UP.search(command) for command in re.split(r"\n|&&|;", commands.replace("\\\n", " ")))


def _folder(step: Step, job: WorkflowJob, workflow: Workflow) -> str:
    places = (step.node, job.node["defaults"]["run"], workflow.node["defaults"]["run"])
    return next((folder.text for place in places if (folder := place["working-directory"])), ".")


def _aliases(directories: Mapping[str, str]) -> dict[Words, str]:
    """What CI may call each package: its name, its folder, and its name less a first word that most share."""
    names = {name: _words(name) for name in directories}
    firsts = Counter(words[:1] for words in names.values())
    uses = Counter(word for words in names.values() for word in set(words))
    claims: dict[Words, set[str]] = defaultdict(set)
    for name, words in names.items():
        aliases = [words, _words(directories[name]), _words(posixpath.basename(directories[name]))]
        short = words[1:]
        if 2 * firsts[words[:1]] > len(names) and short and (len(short) > 1 or uses[short[0]] == 1):
            aliases.append(short)
        for alias in aliases:
            claims[alias].add(name)
    return {alias: min(owners) for alias, owners in claims.items() if len(owners) == 1 and _is_distinctive(alias)}


def _is_distinctive(alias: Words) -> bool:
    return len(alias) > 1 or bool(alias and not _EVERYDAY.fullmatch(alias[0]) and not sounds_like_a_test(alias[0]))


def _words(text: str) -> Words:
    return tuple(re.findall(r"[^\W_]+", text.lower()))
