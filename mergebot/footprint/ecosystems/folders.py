"""Paths within the repository, and the globs with which workspaces pick their members."""

import posixpath
import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from mergebot.footprint.ecosystems.documents import Unreadable
from mergebot.footprint.regions import Source, gather, is_within, join

_WILDCARD = re.compile(r"[*?\[{]")
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_EXTENDED_GLOB = re.compile(r"[@!+*?]\(")
_MOST_ALTERNATIVES = 1000


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def basename(path: str) -> str:
    return path.rpartition("/")[2]


def resolve(folder: str, relative: str) -> str:
    """Where a manifest's path leads. One that leaves the repository could lead back to any part of it."""
    relative = relative.replace("\\", "/")
    path = posixpath.normpath(join(folder, relative))
    if relative.startswith(("/", "~")) or relative[1:3] == ":/" or "$" in relative or is_within(path, ".."):
        raise Unreadable(f"the path {relative!r} cannot be placed in the repository")
    return "" if path == "." else path


def fixed_part(pattern: str) -> str:
    """The folder that holds all that a glob matches, or the path itself if it is no glob."""
    wildcard = _WILDCARD.search(pattern)
    return parent(pattern[: wildcard.start()]) if wildcard else pattern


class Folders:
    """A set of folders, searched without visiting them all."""

    def __init__(self, folders: Iterable[str]) -> None:
        self._all = frozenset(folders)
        self._sorted = sorted(self._all)

    def __contains__(self, folder: str) -> bool:
        return folder in self._all

    def under(self, folder: str) -> Sequence[str]:
        """The folder itself, if it is in the set, and those inside it."""
        if not folder:
            return self._sorted
        start, end = (bisect_left(self._sorted, folder + bound) for bound in "/0")  # "0" follows "/"
        return [folder] * (folder in self._all) + self._sorted[start:end]

    def own_files(self, folder: str) -> Source:
        """All that is in a folder, less the other folders of the set."""
        return Source(folder).less(gather(Source(inner) for inner in self.under(folder) if inner != folder))

    def matching(self, root: str, patterns: Iterable[str]) -> set[str]:
        """Those that match one of these globs, which are relative to `root`."""
        found: set[str] = set()
        for pattern in patterns:
            if _EXTENDED_GLOB.search(pattern):
                raise Unreadable(f"the glob {pattern!r} is not understood")
            for alternative in _alternatives(pattern):
                glob = resolve(root, alternative)
                fixed = fixed_part(glob)
                if fixed == glob:
                    found |= self._all & {glob}
                else:
                    found.update(folder for folder in self.under(fixed) if folder and _matches(glob, folder))
        return found


def _alternatives(pattern: str) -> list[str]:
    """`{apps,libs}/*` as `apps/*` and `libs/*`."""
    done, pending = [], [pattern]
    while pending:
        pattern = pending.pop()
        if braces := _BRACES.search(pattern):
            pending += [pattern[: braces.start()] + part + pattern[braces.end() :] for part in braces[1].split(",")]
        else:
            done.append(pattern)
        if len(done) > _MOST_ALTERNATIVES:
            raise Unreadable("a glob has too many alternatives")
    return done


def _matches(glob: str, folder: str) -> bool:
    names = folder.split("/")
    depths = {0}  # how many names the glob so far can have consumed
    for part in glob.split("/"):
        if part == "**":
            depths = set(range(min(depths), len(names) + 1))
        else:
            depths = {depth + 1 for depth in depths if depth < len(names) and fnmatchcase(names[depth], part)}
        if not depths:
            return False
    return len(names) in depths
