"""Copying the working tree and its git directory, so that nothing in the copy leads back to the original."""

import os
import re
import shutil
import stat
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path

from mergebot.git.clones import git_in
from mergebot.pipeline.errors import StepError
from mergebot.pipeline.worktree.outputs import copy_file

_SCRIPT_BYTES = 2**20
_TIES = {"worktrees", "modules", "commondir", "gitdir", "locked"}
_OF_ONE_WORKTREE = {"index", "config.worktree", "MERGE_HEAD", "CHERRY_PICK_HEAD", "rebase-merge", "rebase-apply"}


class Copy:
    def __init__(self, original: Path, root: Path, scratch: Path) -> None:
        """`scratch` is left out, should the temporary folder lie in the tree."""
        self.original, self.root, self._scratch = original, root, scratch
        self.links_out: list[str] = []
        self.left_out: list[str] = []
        spellings = "|".join(map(re.escape, _spellings(original)))
        self._mention = re.compile(rf"(?:(?<![\w./~-])|(?<=://)|(?<=-[a-zA-Z]))(?:{spellings})(?![\w.+@~-])")

    def make(self, without: Collection[str] = (), *, as_new: bool = False, backwards: bool = False) -> None:
        """`as_new` dates its files as a checkout does. `backwards` makes them in the opposite order."""
        self._without = {str(self._scratch), *(str(self.original / path) for path in without)}
        self._now, self._backwards = time.time() if as_new else None, backwards
        self.root.parent.mkdir(parents=True, exist_ok=True)
        self._folder(self.original, self.root, in_venv=False)

    def relocated(self, text: str) -> str:
        """With the copy's path wherever the original's stood."""
        return self._mention.sub(lambda _: str(self.root), text)

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        return {name: self.relocated(value) for name, value in inherited.items()}

    def _folder(self, source: Path, target: Path, *, in_venv: bool) -> None:
        with os.scandir(source) as listing:
            entries = {entry.name: entry for entry in listing}
        target.mkdir()
        in_venv = in_venv or "pyvenv.cfg" in entries
        for name, entry in sorted(entries.items(), reverse=self._backwards):
            if name == ".git" or entry.path in self._without:
                continue
            try:
                self._entry(entry, target / name, in_venv)
                if self._now and not in_venv and os.path.lexists(target / name):
                    os.utime(target / name, (self._now, self._now), follow_symlinks=False)
            except (PermissionError, FileNotFoundError):
                self.left_out.append(os.path.relpath(entry.path, self.original))
        if ".git" in entries:
            self._repository(source, target)
        shutil.copystat(source, target)
        if self._now:
            os.utime(target, (self._now, self._now))

    def _entry(self, entry: os.DirEntry[str], target: Path, in_venv: bool) -> None:
        if entry.is_symlink():
            target.symlink_to(self._link(Path(entry.path)))
            shutil.copystat(entry.path, target, follow_symlinks=False)
        elif entry.is_dir():
            self._folder(Path(entry.path), target, in_venv=in_venv)
        elif entry.is_file():
            copy_file(entry.path, target)
            if in_venv and _holds_paths(target):
                self._rewrite(target)
        else:
            self.left_out.append(os.path.relpath(entry.path, self.original))

    def _link(self, link: Path) -> str:
        written, real = os.readlink(link), Path(os.path.realpath(link))  # noqa: PTH115 - `Path` would tidy it
        within = link.parent.relative_to(self.original) / written
        if not within.is_absolute() and Path(os.path.normpath(within)).parts[:1] != ("..",):
            return written
        if real.is_relative_to(self.original):
            return str(self.root / real.relative_to(self.original))
        self.links_out.append(str(link.relative_to(self.original)))
        return written if within.is_absolute() else str(real)

    def _repository(self, source: Path, target: Path) -> None:
        copy_repository(source / ".git", target / ".git", copy_file)
        if (target / ".git/config").is_file():
            self._rewrite(target / ".git/config")
            # The index holds the original's inodes, so `git diff-index` would call every file changed.
            git(target, "--git-dir=.git", "--work-tree=.", "update-index", "-q", "--refresh")

    def _rewrite(self, path: Path) -> None:
        status = path.stat()
        text = os.fsdecode(path.read_bytes()) if status.st_size <= _SCRIPT_BYTES else ""
        if "\0" not in text and (moved := self.relocated(text)) != text:
            path.unlink()
            path.write_bytes(os.fsencode(moved))
            path.chmod(stat.S_IMODE(status.st_mode))


def _spellings(original: Path) -> list[str]:
    """Its real path, and the shell's name for it if that goes through a link."""
    shell = Path(os.environ.get("PWD", "/"))
    aliases = [str(one) for one in (shell, *shell.parents) if one.is_absolute() and one.resolve() == original]
    return sorted({str(original), *aliases}, key=len, reverse=True)


def _holds_paths(path: Path) -> bool:
    """A virtual environment names itself in its scripts, and the sources in its editable installs."""
    return path.parent.name == "bin" or path.suffix in (".pth", ".egg-link") or path.name.startswith("__editable__")


def remove(folder: Path) -> None:
    """Read-only folders too, such as Go leaves."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        with suppress(OSError):
            folder.chmod(0o700)
        for parent, names, _ in os.walk(folder):
            for inner in (Path(parent, name) for name in names):
                with suppress(OSError):
                    if not inner.is_symlink():
                        inner.chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)


def git(folder: Path, *arguments: str) -> str:
    """What it printed; nothing if there is no git."""
    try:
        return os.fsdecode(git_in(folder, *arguments).stdout)
    except FileNotFoundError:
        return ""


def refs(folder: Path) -> str:
    own = "--git-dir=.git"
    head = git(folder, own, "symbolic-ref", "--quiet", "HEAD") or git(folder, own, "rev-parse", "HEAD")
    return f"HEAD {head}" + git(folder, own, "for-each-ref", "--format=%(refname) %(objectname) %(tree) %(parent)")


def copy_repository(source: Path, target: Path, copy_file: Callable[[str, str], object]) -> None:
    """`source` is a `.git` of any kind: a folder, a link, or the pointer of a linked worktree or a submodule."""
    own = _pointed_at(source, "gitdir: ") if source.is_file() else source
    if not own.is_dir():
        return
    common = _pointed_at(own / "commondir") if (own / "commondir").is_file() else own
    if common != own:
        _copy(common, target, _TIES | _OF_ONE_WORKTREE, copy_file)
    _copy(own, target, _TIES, copy_file)
    if (alternates := target / "objects/info/alternates").is_file():
        lenders = alternates.read_text().splitlines()
        alternates.write_text("".join(f"{(common / 'objects' / one).resolve()}\n" for one in lenders if one))
    for config in (target / "config", target / "config.worktree"):
        if config.is_file():
            _untie(config)


def _pointed_at(pointer: Path, prefix: str = "") -> Path:
    return pointer.parent / os.fsdecode(pointer.read_bytes()).rstrip("\r\n").removeprefix(prefix)


def _copy(source: Path, target: Path, without: set[str], copy_file: Callable[[str, str], object]) -> None:
    """Links are followed, since one that was kept could lead a write back to the original."""

    def passed_over(folder: str, names: list[str]) -> set[str]:
        odd = {name for name in names if not (Path(folder, name).is_file() or Path(folder, name).is_dir())}
        return odd | {name for name in names if name.endswith(".lock")} | (without if Path(folder) == source else set())

    shutil.copytree(source, target, ignore=passed_over, copy_function=copy_file, dirs_exist_ok=True)


def _untie(config: Path) -> None:
    """A submodule's config names its working tree, and a worktree's may say that there is none."""
    text, outside = config.read_bytes().lower(), config.parent.parent.parent
    if b"worktree" in text:
        git(outside, "config", "--file", str(config), "--unset-all", "core.worktree")
        if git(outside, "config", "--file", str(config), "core.worktree"):
            raise StepError("cannot give the copy a git directory of its own: core.worktree cannot be unset")
    if b"bare = true" in text:
        git(outside, "config", "--file", str(config), "core.bare", "false")
