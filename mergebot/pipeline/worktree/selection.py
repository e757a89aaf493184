"""Which paths a step's globs select."""

import os
import stat
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from pathlib import Path

from mergebot.footprint import globs
from mergebot.footprint.regions import NOTHING


class Selection:
    """A glob that matches a folder takes all that is in it. Nothing in `.git` is ever selected."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._at = cache(globs.region([glob for one in patterns for glob in (one, f"{one}/**")]).at)

    def __contains__(self, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        return self._at(folder).file(name) and not _in_git(path)

    def reaches(self, folder: str) -> bool:
        """Whether anything inside the folder could be selected."""
        return self._at(folder) is not NOTHING and not _in_git(folder)


def _in_git(path: str) -> bool:
    return "/.git/" in f"/{path.lower()}/"


def signature(status: os.stat_result) -> str:
    """Changes when a file is written or replaced."""
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}"


def mark(file: str | Path | os.stat_result) -> tuple[int, ...] | None:
    """Changes with any write, even one that puts the time back."""
    try:
        status = file if isinstance(file, os.stat_result) else os.lstat(file)
    except OSError:
        return None
    if stat.S_ISDIR(status.st_mode):
        return (status.st_mode,)
    return status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def excluding(root: Path, folders: Sequence[Path]) -> list[str]:
    """Globs that take away those of the folders that lie in the tree."""
    inside = (real.relative_to(root) for real in map(Path.resolve, folders) if root in real.parents)
    return [f"!{globs.escape(path.as_posix())}" for path in inside]


def unmatched(globs: Iterable[str], paths: Collection[str]) -> list[str]:
    """The globs for which there is no file."""
    wanted = ((glob, Selection([glob])) for glob in globs if not glob.startswith("!"))
    return [glob for glob, selection in wanted if not any(path in selection for path in paths)]
