"""What a build does to the files that it finds: which it writes, which it reads, and what else it leaves."""

import os
import stat
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from mergebot.pipeline.worktree.selection import Selection, mark, signature

_HELD_OPEN = 128
_NOATIME = 1024  # `os.ST_NOATIME`, which only Linux has
_SECOND = 10**9
_DAY = 86_400 * _SECOND


class Backdating:
    """Has a tool that goes by times, such as make, build these files again. It cannot know all that a digest covers."""

    def __init__(self, root: Path, paths: Iterable[str], inputs: Iterable[str]) -> None:
        self._root = root
        self._was: dict[str, tuple[str, int]] = {}
        sources = {status.st_ino: status.st_mtime_ns for path in inputs if (status := self._status(path))}
        earlier = max(0, min(sources.values(), default=0) - 2 * _SECOND)
        found = {path: status for path in paths if (status := self._status(path))}
        for path, status in found.items():
            if stat.S_ISREG(status.st_mode) and status.st_ino not in sources:  # an output may be a hard link to one
                with suppress(OSError):
                    os.utime(root / path, ns=(status.st_atime_ns, earlier))
                    self._was[path] = signature((root / path).lstat()), status.st_mtime_ns

    def undo(self) -> None:
        """For those that nobody has written since."""
        for path, (dated, modified) in self._was.items():
            if (status := self._status(path)) and signature(status) == dated:
                with suppress(OSError):
                    os.utime(self._root / path, ns=(status.st_atime_ns, modified))

    def _status(self, path: str) -> os.stat_result | None:
        with suppress(OSError):
            return (self._root / path).lstat()
        return None


class Watch:
    """A read shows in a file's access time, if that is set back first. A `noatime` mount shows none."""

    def __init__(self, root: Path, files: Mapping[str, os.stat_result], held: ExitStack) -> None:
        self._root = root
        self._open: dict[str, int] = {}
        self._before: dict[str, os.stat_result] = {}
        self._shows_reads: set[str] = set()
        for path, status in sorted(files.items(), key=lambda each: each[0].count("/")):
            if stat.S_ISREG(status.st_mode):
                with suppress(OSError):
                    self._prepare(path, status.st_mtime_ns, held)
            self._before[path] = (root / path).lstat()

    def _prepare(self, path: str, modified: int, held: ExitStack) -> None:
        file = self._root / path
        if len(self._open) < _HELD_OPEN:  # so that it can be asked after a rename has replaced it
            self._open[path] = os.open(file, os.O_RDONLY)
            held.callback(os.close, self._open[path])
        os.utime(file, ns=(modified - _DAY, modified))
        if not os.statvfs(file).f_flag & _NOATIME:
            self._shows_reads.add(path)

    def untouched(self) -> frozenset[str]:
        return frozenset(path for path, was in self._before.items() if mark(self._root / path) == mark(was))

    def reads(self) -> dict[str, bool]:
        """Whether each file was read. One of which that is not known is left out."""
        found = {}
        for path in self._shows_reads:
            with suppress(OSError):
                now = os.fstat(self._open[path]) if path in self._open else (self._root / path).lstat()
                if now.st_ino == self._before[path].st_ino:
                    found[path] = now.st_atime_ns != self._before[path].st_atime_ns
        return found


def beside(root: Path, declared: Selection, without: Sequence[Path]) -> dict[str, object]:
    """The marks of the files outside the outputs in which a tool may note what it has built."""
    marks: dict[str, object] = {}
    pending, ours = [""], {str(folder.resolve()) for folder in without}
    while pending:
        prefix = pending.pop()
        with suppress(OSError), os.scandir(root / prefix) as listing:
            for entry in listing:
                if _is_no_note(prefix, entry, ours):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    pending.append(f"{prefix}{entry.name}/")
                elif prefix + entry.name not in declared:
                    marks[prefix + entry.name] = mark(entry.path)
    return marks


def _is_no_note(prefix: str, entry: os.DirEntry[str], ours: Collection[str]) -> bool:
    installed = prefix.endswith("node_modules/") and (entry.name == ".pnpm" or not entry.name.startswith("."))
    passed_over = entry.name in (".git", "__pycache__", "site-packages") or entry.name.endswith(".log")
    return installed or passed_over or entry.path in ours
