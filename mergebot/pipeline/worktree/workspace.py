"""One step in one working tree, with what this machine remembers of the files that it left there."""

import json
import os
import shutil
import stat
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from mergebot.pipeline.errors import StepError
from mergebot.pipeline.steps import Step, load_config
from mergebot.pipeline.worktree import outputs
from mergebot.pipeline.worktree.inputs import Index, Input, read_inputs
from mergebot.pipeline.worktree.outputs import Unpacked, parents
from mergebot.pipeline.worktree.selection import Selection, excluding, signature


class Workspace:
    def __init__(self, step: Step, state: Path, without: Sequence[Path]) -> None:
        """`state` is a folder outside the tree, which the caller has locked. `without` are mergebot's own folders."""
        self._step, self._root, self.state, self._without = step, step.root, state, without
        self.declared = Selection([*step.config.outputs, *excluding(step.root, without)])
        self._leftovers, self._written = recall(state, "leftovers"), recall(state, "outputs")
        self._put_back()  # after a run that was killed
        self._stale_folders: set[str] = set()
        self.inputs = self._read_inputs()
        self.latest_inputs: dict[str, Input] | None = None
        """As `changed_inputs` found them."""

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        folder = self.state / "scratch"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    @contextmanager
    def cleared(self) -> Iterator[None]:
        """Set aside what matches the outputs, so that all that matches afterwards is the step's own work."""
        try:
            stale = outputs.files(self._root, self.declared)
            self._stale_folders = parents(stale)
            self._written = {path: mark for path, mark in self._written.items() if self._ours(stale, path)}
            self._open_up(stale)
            for path in stale:
                outputs.move(self._root / path, self.state / "aside" / path)
            yield
        finally:
            self._put_back()

    def built(self) -> dict[str, os.stat_result]:
        """Ask while `cleared`."""
        found = outputs.find(self._root, self.declared)
        emptied = self._stale_folders - parents(path for path in found if path not in self._stale_folders)
        return {path: one for path, one in found.items() if path not in emptied or not stat.S_ISDIR(one.st_mode)}

    def accept(self, paths: Collection[str]) -> None:
        """These files are now the step's outputs. Those of its earlier runs, if untouched since, are dropped."""
        for path in self._written:
            with suppress(OSError):
                if not outputs.obstacle(self.state / "aside", path):
                    (self.state / "aside" / path).unlink()
        self._written = {path: signature((self._root / path).lstat()) for path in paths}
        self._remember("outputs", self._written)

    def install(self, unpacked: Unpacked) -> None:
        present = outputs.files(self._root, self.declared)
        needed = {*unpacked.folders, *parents([*unpacked.files, *unpacked.folders])}
        doomed = {path for path in present if path in needed or self._ours(present, path)}
        self._check_way(unpacked.files, needed, doomed)
        self._open_up(doomed)
        for path in doomed - unpacked.files.keys():
            (self._root / path).unlink()
        self._prune(parents(doomed) - needed)
        for path in unpacked.folders:
            (self._root / path).mkdir(parents=True, exist_ok=True)
            (self._root / path).chmod(unpacked.folders[path] | stat.S_IRWXU)
        for path, staged in unpacked.files.items():
            if _is_folder(self._root / path):
                shutil.rmtree(self._root / path)  # only empty folders are left in it
            outputs.move(staged, self._root / path)
        for path in sorted(unpacked.folders, reverse=True):
            (self._root / path).chmod(unpacked.folders[path])
        self.accept(unpacked.files)

    def strangers(self) -> list[str]:
        """Files that match the outputs, but are not the step's."""
        return [path for path in outputs.files(self._root, self.declared) if path not in self._written]

    def changed_inputs(self) -> list[str]:
        """Since the digest was taken. A new file that git ignores is a by-product, for as long as nobody touches it."""
        before, after = self.inputs, self._read_inputs()
        changed = {path for path in before.keys() | after.keys() if before.get(path) != after.get(path)}
        if not changed:
            self.latest_inputs = after
            return []
        ignored = Index(self._root).ignored_among(changed & after.keys())
        others = [Selection(step.outputs) for step in load_config(self._root).steps.values()]
        new = {path for path in ignored - before.keys() if not any(path in theirs for theirs in others)}
        new -= set(self._step.config.inputs)
        self._leftovers = {path: mark for path, mark in self._leftovers.items() if (self._root / path).exists()}
        self._leftovers |= {path: signature((self._root / path).lstat()) for path in new}
        self._remember("leftovers", self._leftovers)
        self.latest_inputs = {path: found for path, found in after.items() if path not in new}
        rewritten = {path for path in ignored & before.keys() if before[path].content == after[path].content}
        return sorted(changed - new - rewritten)

    def _open_up(self, paths: Collection[str]) -> None:
        """Some tools leave read-only folders, in which these files could not be moved."""
        for path in parents(paths):
            if path in self.declared and not outputs.obstacle(self._root, f"{path}/"):
                with suppress(OSError):
                    if not (mode := (self._root / path).stat().st_mode) & stat.S_IWUSR:
                        (self._root / path).chmod(mode | stat.S_IWUSR)

    def _prune(self, folders: set[str]) -> None:
        """Remove those that are outputs and now empty."""
        for path in sorted(folders, reverse=True):
            if path in self.declared and not outputs.obstacle(self._root, path):
                with suppress(OSError):
                    (self._root / path).rmdir()

    def _ours(self, present: dict[str, os.stat_result], path: str) -> bool:
        return path in present and self._written.get(path) == signature(present[path])

    def _check_way(self, files: Collection[str], folders: set[str], doomed: set[str]) -> None:
        for path in sorted(folders):
            if not doomed & {path, *outputs.folders_above(path)} and outputs.obstacle(self._root, f"{path}/") == path:
                raise StepError(f"cannot restore into {path}: it is a link or a file, and not a folder; remove it")
        for path in files:
            if _is_folder(self._root / path) and not outputs.obstacle(self._root, path):
                inside = (one for one in (self._root / path).rglob("*") if not _is_folder(one))
                if any(one.relative_to(self._root).as_posix() not in doomed for one in inside):
                    raise StepError(f"cannot restore {path}: a folder with other files is in its place; remove it")

    def _read_inputs(self) -> dict[str, Input]:
        return read_inputs(self._root, self._step.config, without=self._without, leftovers=self._leftovers)

    def _put_back(self) -> None:
        """All that the step has not replaced."""
        if not (aside := self.state / "aside").exists():
            return
        for path in outputs.files(aside):
            if outputs.is_partial(path):
                continue  # the file itself never left
            if not os.path.lexists(self._root / path) and not outputs.obstacle(self._root, path):
                self._open_up([path])
                outputs.move(aside / path, self._root / path)
        shutil.rmtree(aside)

    def _remember(self, name: str, signatures: dict[str, str]) -> None:
        with suppress(OSError):  # forgetting costs a build, or leaves a stale file
            (self.state / f"{name}.json").write_text(json.dumps(signatures))


def recall(state: Path, name: str) -> dict[str, str]:
    try:
        return dict(json.loads((state / f"{name}.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
