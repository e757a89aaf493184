"""The files and folders that most often make changes overlap, and those that few jobs or none need to read."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import networkx as nx

from mergebot.actions.workflows import FOLDER
from mergebot.footprint import globs
from mergebot.footprint.ecosystems import PARSERS
from mergebot.onboarding.attribution import Packages

_FORMS = re.compile(
    r"\.github/(?:(?:issue|pull_request|discussion)_template(?:\.md|/\*\*)|funding\.yml)", re.IGNORECASE
)
_PROSE = re.compile(r"(?:readme|contributing|code_of_conduct|security|changelog)\.(?:md|rst)|docs/\*\*", re.IGNORECASE)
_PAGE = re.compile(r"\.(?:md|rst|adoc|png|jpe?g|gif|svg|webp)$", re.IGNORECASE)
_NOTES = re.compile(r"(?i)(?:\.changesets?|\.changes|\.chloggen|\.?changelogs?(?:\.d)?|newsfragments|\.vscode)/\*\*")
_FOR_SERVICES = re.compile(
    r"(?:\.github/)?(?:CODEOWNERS|AUTHORS|CHANGES|CHANGELOG|dependabot\.ya?ml|\.?renovate(?:rc)?\.json5?|labeler\.ya?ml|"
    r"\.?release-please-(?:manifest|config)\.json|component[-_][\w-]+\.ya?ml|\.mailmap|\.git-blame-ignore-revs)"
)


@dataclass(frozen=True)
class HotFile:
    path: str
    changes: int
    why: str


def hot_files(
    history: Iterable[Collection[str]],
    present: Collection[str],
    packages: Packages,
    needs: Mapping[str, Collection[str]],
    prose: Sequence[str],
    most: int = 10,
) -> list[HotFile]:
    """What changed more than once, and lies outside packages or in one that most depend on.

    A folder outside packages stands for its files where it changed more often than any of them.
    """
    graph: nx.DiGraph[str] = nx.DiGraph({name: list(needed) for name, needed in needs.items()})
    owner_of = cache(packages.owner)
    files: Counter[str] = Counter()
    folders: Counter[str] = Counter()
    for paths in history:
        files.update(path for path in paths if path in present)
        folders.update({_top(path) for path in paths if not owner_of(path)})
    counts = dict(files)
    for folder in {_top(path) for path in present if not owner_of(path)}.intersection(folders):
        inside = [path for path in files if _top(path) == folder and not owner_of(path)]
        if folder.endswith("/**") and folders[folder] > max((files[path] for path in inside), default=0):
            counts = {path: count for path, count in counts.items() if path not in inside} | {folder: folders[folder]}
    found: list[HotFile] = []
    for path, changes in sorted(counts.items(), key=lambda item: (-item[1], item[0])):
        if changes < 2 or len(found) == most:
            break
        if (owner := owner_of(path)) is None:
            found.append(HotFile(path.removesuffix("**"), changes, _why_shared(path, prose)))
        elif 2 * (dependents := len(nx.ancestors(graph, owner))) >= len(needs):
            found.append(HotFile(path, changes, f"in {owner}, which {dependents} of {len(needs)} packages need"))
    return found


def _top(path: str) -> str:
    """A glob of the top folder that holds it. What lies directly in the root or in `.github` stands for itself."""
    parts = path.split("/")
    depth = 2 if parts[0] == ".github" else 1
    return "/".join(parts[:depth]) + ("/**" if len(parts) > depth else "")


def _why_shared(path: str, prose: Sequence[str]) -> str:
    if posixpath.basename(path) in PARSERS:
        return "a lock file: each package reads its slice, and all read the root's"
    if path.startswith(f"{FOLDER}/"):
        return "read by every job that does not name another workflow"
    if globs.matches(prose, path):
        return "prose, which no package's job reads"
    return "in no package, so every package's job reads it"


def prose(paths: Sequence[str], packages: Packages) -> list[str]:
    """What lies outside packages, and is written for people or for services other than CI."""
    found = []
    for top, inside in _by_top(path for path in paths if not packages.owner(path)).items():
        if _FORMS.fullmatch(top) or _FOR_SERVICES.fullmatch(top) or _NOTES.fullmatch(top):
            found.append(top)
        elif re.fullmatch(r"(?i)docs?/\*\*", top):
            is_all = all(map(_PAGE.search, inside))
            endings = sorted({page[0] for path in inside if (page := _PAGE.search(path))})
            found += [top] if is_all else [f"{top}{ending}" for ending in endings]
        elif _PAGE.search(top) and not top.endswith(".txt"):
            found.append(posixpath.join(posixpath.dirname(top), f"*{posixpath.splitext(top)[1]}"))
    return list(dict.fromkeys(found))


def _by_top(paths: Iterable[str]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for path in sorted(paths):
        found[_top(path)].append(path)
    return found


def ignorable(paths: Sequence[str], packages: Packages, root_is_a_package: bool) -> list[str]:
    """Prose outside every package. Where the root is itself a package, its README may be a doctest."""
    root_is_a_package |= not packages.directories or any(path.startswith("src/") for path in paths)
    return [
        pattern
        for pattern, inside in _by_top(paths).items()
        if _FORMS.fullmatch(pattern) or (_PROSE.fullmatch(pattern) and not root_is_a_package)
        if not any(map(packages.owner, inside))
    ]
