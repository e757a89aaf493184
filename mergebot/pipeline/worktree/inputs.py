"""Reading a step's inputs from the working tree, with what git knows of it. Outside a clone, git knows nothing."""

import hashlib
import os
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from mergebot.config import StepConfig
from mergebot.git.clones import git_in
from mergebot.pipeline.errors import StepError
from mergebot.pipeline.worktree.outputs import is_partial
from mergebot.pipeline.worktree.selection import Selection, excluding, signature

# Tools keep these beside the sources that they derive them from.
_CACHES = {"__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".tox", ".venv", "node_modules"}


class Index:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._in_git = any((folder / ".git").exists() for folder in (root, *root.parents))

    @cached_property
    def _entries(self) -> list[tuple[str, list[str]]]:
        lines = (line.partition("\t") for line in self._git("ls-files", "-z", "--stage"))
        return [(path, details.split()) for details, _, path in lines]

    @cached_property
    def tracked(self) -> set[str]:
        """Files, and the folders that hold them, in submodules too."""
        found: set[str] = set()
        for path, _ in self._entries:
            while path and path not in found:
                found.add(path)
                path = path.rpartition("/")[0]
        return found | {f"{path}/{inner}" for path, index in self._checked_out.items() for inner in index.tracked}

    @cached_property
    def submodules(self) -> dict[str, str]:
        return {path: details[1] for path, details in self._entries if details[0] == "160000"}

    @cached_property
    def _checked_out(self) -> dict[str, "Index"]:
        return {path: Index(self._root / path) for path in self.submodules if (self._root / path / ".git").exists()}

    def committed(self, paths: Iterable[str]) -> frozenset[str]:
        """Those that git could give back as they are."""
        if not (tracked := [path for path in paths if path in self.tracked]):
            return frozenset()
        # Git does not look at a file that is marked `assume-unchanged` or `skip-worktree`.
        watched = {line[2:] for line in self._git("ls-files", "-z", "-v") if line.startswith("H ")}
        return frozenset(watched.intersection(tracked).difference(self._git("ls-files", "-z", "--modified")))

    def ignored(self) -> set[str]:
        """Files and whole folders, in submodules too."""
        listed = self._git("status", "-z", "--porcelain", "--no-renames", "--ignored=matching", "-unormal", ".")
        prefix = "".join(self._git("rev-parse", "--show-prefix")).removesuffix("\n")
        lead = f"!! {prefix}"  # a folder above the root is listed too, if it is ignored
        found = {line.removeprefix(lead).removesuffix("/") for line in listed if line.startswith(lead)}
        found |= {f"{path}/{inner}" for path, index in self._checked_out.items() for inner in index.ignored()}
        return found - {""}

    def ignored_among(self, paths: Iterable[str]) -> set[str]:
        ignored = self.ignored()
        return {path for path in paths if any(str(one) in ignored for one in (path, *Path(path).parents))}

    def _git(self, *args: str) -> list[str]:
        if not self._in_git:
            return []
        try:
            done = git_in(self._root, *args)
        except FileNotFoundError:
            return []  # without git, nothing is ignored, so more files count and none is missed
        if done.returncode:
            raise StepError(f"git cannot read {self._root}: {done.stderr.decode(errors='replace').strip()}")
        return [os.fsdecode(line) for line in done.stdout.split(b"\0") if line]


class Input(NamedTuple):
    content: str
    """Its kind and what it holds: all that the digest covers."""
    signature: str = ""


def read_inputs(
    root: Path, step: StepConfig, *, without: Sequence[Path] = (), leftovers: Mapping[str, str] | None = None
) -> dict[str, Input]:
    """By path. `without` names folders to pass over, and `leftovers` the signatures of the step's own by-products."""
    try:
        return dict(_Reader(root, step, without, leftovers or {}).folder("", (root,)))
    except OSError as error:
        raise StepError(f"cannot read the input {error.filename}: {error.strerror}") from None


class _Reader:
    def __init__(self, root: Path, step: StepConfig, without: Sequence[Path], leftovers: Mapping[str, str]) -> None:
        self._root, self._leftovers, self._index = root, leftovers, Index(root)
        self._wanted = Selection([*(step.inputs or ["**"]), *excluding(root, without)])
        self._outputs = Selection(step.outputs)
        self._named = [part for glob in step.inputs if not glob.startswith("!") for part in glob.split("/")]
        self._ignored = set() if step.inputs else self._index.ignored()

    def folder(self, prefix: str, trail: tuple[Path, ...]) -> Iterator[tuple[str, Input]]:
        """`trail` holds the real folders that led here, the last being this one."""
        with os.scandir(trail[-1]) as listing:
            entries = list(listing)
        for entry in entries:
            path = prefix + entry.name
            if path in self._ignored or is_partial(path) or self._is_cache(entry):
                continue
            real = Path(os.path.realpath(entry.path) if entry.is_symlink() else entry.path)
            if self._wanted.reaches(path) and os.path.isdir(real):  # noqa: PTH112 - `Path.is_dir` raises if denied
                if not (real / ".git").exists() and path in self._index.submodules:
                    yield path, Input(f"submodule {self._index.submodules[path]}")
                if not any(passed.is_relative_to(real) for passed in trail):
                    yield from self.folder(f"{path}/", (*trail, real))
            if path in self._wanted and path not in self._outputs and (found := self._file(entry, path, real)):
                yield path, found

    def _is_cache(self, entry: os.DirEntry[str]) -> bool:
        if entry.name.endswith(".egg-info"):
            unnamed = not any(part.endswith(".egg-info") for part in self._named)
        else:
            unnamed = entry.name in _CACHES and entry.name not in self._named
        # Git knows it by where it really is, whichever link led here.
        return unnamed and os.path.relpath(entry.path, self._root) not in self._index.tracked

    def _file(self, entry: os.DirEntry[str], path: str, real: Path) -> Input | None:
        status = entry.stat(follow_symlinks=False)
        if self._leftovers.get(path) == signature(status):
            return None
        if stat.S_ISLNK(status.st_mode):
            link = f"link {Path(entry.path).readlink()}\0"
            if self._is_output(real) or not real.is_file():
                return Input(link, signature(status))
            return Input(link + _content(real, real.stat()), signature(real.stat()))
        if not stat.S_ISREG(status.st_mode) or (entry.path != f"{self._root}/{path}" and self._is_output(real)):
            return None
        return Input(_content(real, status), signature(status))

    def _is_output(self, real: Path) -> bool:
        return real.is_relative_to(self._root) and real.relative_to(self._root).as_posix() in self._outputs


def content(path: Path) -> str:
    return f"link {path.readlink()}" if path.is_symlink() else _content(path, path.stat())


def _content(path: Path, status: os.stat_result) -> str:
    """Of the mode, only what git keeps: the rest differs with each machine's umask."""
    with path.open("rb") as file:
        kind = "program" if status.st_mode & stat.S_IXUSR else "file"
        return f"{kind} {hashlib.file_digest(file, 'sha256').hexdigest()}"
