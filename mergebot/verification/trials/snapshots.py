"""What a run left in its copy: the files that count, saved aside, and git's refs."""

import hashlib
import os
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from mergebot.pipeline.running.session import edited_outputs
from mergebot.pipeline.worktree import outputs
from mergebot.pipeline.worktree.selection import Selection, mark
from mergebot.verification.trials.copies import git, refs
from mergebot.verification.trials.subject import Subject

CACHES = {"__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache"}
_ELSEWHERE = "(outside the tree)"


@dataclass(frozen=True)
class Entry:
    source: Path
    mode: int
    digest: str = ""
    size: int = 0

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


@dataclass(frozen=True)
class Snapshot:
    entries: Mapping[str, Entry | None]
    """None is a path that was removed."""
    refs: Mapping[str, str]
    """By the folder of each repository."""
    untouched_in: Path | None
    """Where the paths that are not listed can be found, if they count."""

    def get(self, path: str) -> Entry | None:
        if path in self.entries or self.untouched_in is None:
            return self.entries.get(path)
        return None if outputs.obstacle(self.untouched_in, path) else _entry(self.untouched_in / path)

    @property
    def files(self) -> dict[str, Entry]:
        return {path: entry for path, entry in self.entries.items() if entry and not entry.is_folder}


@dataclass
class Scan:
    marks: dict[str, tuple[int, ...]] = field(default_factory=dict)
    repositories: list[str] = field(default_factory=list)

    def changed_since(self, earlier: "Scan") -> set[str]:
        return {path for path in self.marks | earlier.marks if self.marks.get(path) != earlier.marks.get(path)}


def scan(root: Path) -> Scan:
    found, pending = Scan(), [""]
    while pending:
        prefix = pending.pop()
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError), os.scandir(root / prefix) as listing:
            for entry in listing:
                if entry.name == ".git":
                    found.repositories.append(prefix)
                elif marks := mark(entry.path):
                    found.marks[prefix + entry.name] = marks
                    if stat.S_ISDIR(marks[0]):
                        pending.append(f"{prefix}{entry.name}/")
    return found


def is_cache(path: str) -> bool:
    return not CACHES.isdisjoint(path.split("/"))


def take(subject: Subject, root: Path, written: Iterable[str], repositories: Iterable[str], into: Path) -> Snapshot:
    if subject.names_outputs:
        sources = {path: root / path for path in outputs.find(root, Selection(subject.outputs))}
        for folder, glob in subject.outputs_elsewhere:
            matches = outputs.find(folder, Selection([glob])) if folder.is_dir() else {}
            sources |= {f"{_ELSEWHERE}{folder / path}": folder / path for path in matches}
        gone = set()
    else:
        sources = {path: root / path for path in sorted(written) if not is_cache(path)}
        gone = {path for path in sources if outputs.obstacle(root, path)}
    entries = {path: None if path in gone else _saved(source, into / path) for path, source in sources.items()}
    listed = {folder: refs(root / folder) for folder in repositories}
    return Snapshot(entries, listed, None if subject.names_outputs else subject.top)


def clear_outputs(subject: Subject, root: Path) -> None:
    """Those that git does not track, as in a new clone. A state file stays, or its resources would be made again."""
    state = {subject.step.root / path for path in edited_outputs(subject.step)}
    tracked = set(git(root, "ls-files", "-z", "--recurse-submodules").split("\0")) if (root / ".git").exists() else ()
    for path, status in reversed(outputs.find(root, Selection(subject.outputs)).items()):
        with suppress(OSError):
            if stat.S_ISDIR(status.st_mode):
                if not subject.step.root.is_relative_to(subject.top / path):
                    (root / path).rmdir()
            elif path not in tracked and subject.top / path not in state and not path.endswith(".tfstate"):
                (root / path).unlink()


def _saved(source: Path, target: Path) -> Entry | None:
    entry = _entry(source)
    if entry is None or entry.is_folder:
        return entry
    outputs.place(source, target)
    return Entry(target, entry.mode, entry.digest, entry.size)


def _entry(path: Path) -> Entry | None:
    try:
        status = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISLNK(status.st_mode):
        digest = hashlib.sha256(os.readlink(os.fsencode(path)))  # noqa: PTH115
    elif stat.S_ISREG(status.st_mode):
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
    else:
        return Entry(path, status.st_mode) if stat.S_ISDIR(status.st_mode) else None
    return Entry(path, status.st_mode, f"sha256:{digest.hexdigest()}", status.st_size)
