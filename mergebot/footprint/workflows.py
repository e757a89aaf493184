"""Which workflows call which, and where the local actions are."""

import posixpath
import re
from collections.abc import Iterable, Iterator

from mergebot.footprint import globs
from mergebot.footprint.graphs import reachable
from mergebot.footprint.links import Links
from mergebot.footprint.objects import decode, of_any_size
from mergebot.footprint.regions import join
from mergebot.footprint.tree import TreeFiles

FOLDER = ".github/workflows"
CALLER = "mergebot-"  # before a file's name, it names the workflow through which builds call that one
WORKFLOW_FILES = globs.region([f"{FOLDER}/*.ya?ml"])

# Text, not YAML: a file that our parser would refuse may still run, and a match too many only widens.
# An anchored path counts as well, since `uses: *anchor` may stand for it.
_LOCAL_USE = re.compile(
    r"""(?: uses ["']? \s* : | &[\w-]+ (?=\s) )  (?: \s+ | \#[^\n]*\n | [>|][-+]? ){0,99}+
        (?: "([.$]/[^"\n]*)" | '([.$]/[^'\n]*)' | ([.$]/ (?: [^\s,}] | [ ](?!\#) )*) )""",
    re.VERBOSE,
)


@of_any_size
def _local_uses(content: bytes) -> frozenset[str]:
    written = ("".join(groups).strip()[2:] for groups in _LOCAL_USE.findall(decode(content)))
    return frozenset("" if (path := posixpath.normpath(one).strip("/")) == "." else path for one in written)


class Workflows:
    def __init__(self, files: TreeFiles, links: Links) -> None:
        self._files, self._links = files, links
        paths = (join(FOLDER, name) for name in files.names_in(FOLDER))
        self._uses = {path: self._used_by(path) for path in paths if WORKFLOW_FILES.holds(path)}

    def run_by(self, name: str | None) -> list[str]:
        """This workflow and those it calls. All of them, if none is named or there is no such file."""
        if (start := join(FOLDER, name or "")) not in self._uses:
            return sorted(self._uses)
        return sorted(reachable([start], lambda path: filter(WORKFLOW_FILES.holds, self._uses.get(path, ()))))

    def standing_for(self, name: str) -> str:
        """A tree from before `init` lacks the workflows that it adds to call others, but has those others."""
        return name if join(FOLDER, name) in self._uses else name.removeprefix(CALLER)

    def actions(self, workflows: Iterable[str] | None = None) -> set[str]:
        """The folders of the local actions that these workflows use, or any does, directly or through another."""
        uses = self._uses.values() if workflows is None else (self._uses.get(path, ()) for path in workflows)
        paths = (path for used in uses for path in used if not WORKFLOW_FILES.holds(path))
        return set(reachable((folder for path in paths for folder in self._candidates(path)), self._inner_actions))

    def _inner_actions(self, folder: str) -> Iterator[str]:
        paths = (path for manifest in manifests_of(folder) for path in self._used_by(manifest))
        return (inner for path in paths for inner in self._candidates(path))

    def _candidates(self, path: str) -> Iterator[str]:
        """A workflow may check the repository out into a folder, whose name then starts the path."""
        yield path
        while path and not self._is_action(path):
            path = path.partition("/")[2]
            if self._is_action(path):
                yield path

    def _is_action(self, folder: str) -> bool:
        return any(map(self._files.exists, manifests_of(folder)))

    def _used_by(self, path: str) -> frozenset[str]:
        end = self._links.route(path).end
        return (self._files.parsed(end, _local_uses) if end else None) or frozenset()


def manifests_of(action: str) -> tuple[str, str]:
    return join(action, "action.yml"), join(action, "action.yaml")
