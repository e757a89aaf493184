"""The files that most often make changes overlap, and those that no job may need to read."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import networkx as nx

from mergebot.actions.workflows import FOLDER
from mergebot.footprint.ecosystems import PARSERS
from mergebot.onboarding.attribution import Packages

_FORMS = re.compile(
    r"\.github/(?:(?:issue|pull_request|discussion)_template(?:\.md|/\*\*)|funding\.yml)", re.IGNORECASE
)
_PROSE = re.compile(r"(?:readme|contributing|code_of_conduct|security|changelog)\.(?:md|rst)|docs/\*\*", re.IGNORECASE)


@dataclass(frozen=True)
class HotFile:
    path: str
    changes: int
    why: str


def hot_files(
    history: Iterable[Collection[str]], packages: Packages, needs: Mapping[str, Collection[str]], most: int = 10
) -> list[HotFile]:
    """Files changed more than once that every job reads, or that most packages depend on."""
    graph: nx.DiGraph[str] = nx.DiGraph({name: list(needed) for name, needed in needs.items()})
    counts = Counter(path for paths in history for path in paths)
    found: list[HotFile] = []
    for path, changes in sorted(counts.items(), key=lambda item: (-item[1], item[0])):
        if changes < 2 or len(found) == most:
            break
        if (owner := packages.owner(path)) is None:
            found.append(HotFile(path, changes, _why_shared(path)))
        elif 2 * (dependents := len(nx.ancestors(graph, owner))) >= len(needs):
            found.append(HotFile(path, changes, f"in {owner}, which {dependents} of {len(needs)} packages need"))
    return found


def _why_shared(path: str) -> str:
    if posixpath.basename(path) in PARSERS:
        return "a lock file: each package reads its slice, and all read the root's"
    if path.startswith(f"{FOLDER}/"):
        return "read by every job that does not name another workflow"
    return "in no package, so every job reads it"


def ignorable(paths: Sequence[str], packages: Packages, root_is_a_package: bool) -> list[str]:
    """Prose outside every package. Where the root is itself a package, its README may be a doctest."""
    root_is_a_package |= not packages.directories or any(path.startswith("src/") for path in paths)
    folders: dict[str, list[str]] = {}
    for path in paths:
        parts = path.split("/")
        depth = 2 if parts[0] == ".github" else 1
        folders.setdefault("/".join(parts[:depth]) + ("/**" if len(parts) > depth else ""), []).append(path)
    return [
        pattern
        for pattern, inside in sorted(folders.items())
        if _FORMS.fullmatch(pattern) or (_PROSE.fullmatch(pattern) and not root_is_a_package)
        if not any(map(packages.owner, inside))
    ]
