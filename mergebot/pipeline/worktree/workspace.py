"""One step in one working tree, with what this machine remembers of the files that it left there.

An output is the step's *own* if a run left it, nobody has written it since, git does not track it, and the step does
not edit it in place. A restore replaces only those, and files that are as the stored run found them. If anything else
is in the way, the step runs instead.
"""

import hashlib
import os
import re
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from mergebot.pipeline.errors import StepError
from mergebot.pipeline.steps import Step, load_config
from mergebot.pipeline.worktree import outputs
from mergebot.pipeline.worktree.inputs import Index, Input, content, read_inputs
from mergebot.pipeline.worktree.memory import Memory, recall, remember
from mergebot.pipeline.worktree.outputs import Unpacked, parents
from mergebot.pipeline.worktree.safekeeping import Safekeeping, holds, same
from mergebot.pipeline.worktree.selection import Selection, excluding, signature
from mergebot.pipeline.worktree.untouched import Build, Sorted, sort_out
from mergebot.pipeline.worktree.watching import Backdating, Watch, beside

_RECIPE = re.compile(
    r"(?i)(?:^|/)(?:(?:gnu)?makefile|cmakelists\.txt|cargo\.toml|tsconfig[^/]*\.json)$|\.(?:mk|ninja)$"
)


class Basis(NamedTuple):
    """What a result was built on, besides its inputs."""

    found: Mapping[str, str]
    """What was in the outputs that were not the step's own, or that it built upon."""
    edited: Collection[str]


class Made(NamedTuple):
    outputs: dict[str, os.stat_result]
    basis: Basis
    untouched: Sorted


class _Before(NamedTuple):
    present: frozenset[str]
    own: frozenset[str]
    committed: frozenset[str]
    others: dict[str, object]
    watch: Watch
    backdating: Backdating
    recipe: str
    setting: str


class Workspace:
    def __init__(self, step: Step, state: Path, without: Sequence[Path]) -> None:
        """`state` is a folder outside the tree, which the caller has locked. `without` are mergebot's own folders."""
        self._step, self._root, self.state, self._without = step, step.root, state, without
        self.declared = Selection([*step.config.outputs, *excluding(step.root, without)])
        self._safe, self._index = Safekeeping(step.root, state), Index(step.root)
        self._leftovers = recall(state, "leftovers")
        self.memory = Memory.of(state)
        self._safe.release(failed=True, spare=())  # after a run that was killed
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
    def building(self, setting: str) -> Iterator[_Before]:
        """The step finds its outputs as they are. Unless `finish` is called, the build counts as failed.

        `setting` stands for all that the digest covers besides files.
        """
        self._rewind()
        present = outputs.files(self._root, self.declared)
        own, committed = self._own(present), self._index.committed(present)
        self._open_up(present)
        self._safe.copy(present)
        recipes = sorted((path, found.content) for path, found in self.inputs.items() if _RECIPE.search(path))
        recipe = hashlib.sha256(ascii((self._step.definition_digest, recipes)).encode()).hexdigest()
        outdated = own | committed.difference(self.memory.edited)
        if (self.memory.recipe, self.memory.setting) != (recipe, setting):
            outdated |= self._of_no_step(self.memory.by_products) - self._index.tracked
            self.memory.setting = ""  # if this build fails, what it leaves suits neither setting
        backdating = Backdating(self._root, () if self._step.config.has_outside_effects else outdated, self.inputs)
        self._claim(own, self.memory.edited)
        with ExitStack() as held:
            watch = Watch(self._root, outputs.files(self._root, self.declared), held)
            before = _Before(frozenset(present), own, committed, self._others(), watch, backdating, recipe, setting)
            try:
                yield before
            finally:
                if self._safe.aside.exists():
                    self._abandon(before)

    def finish(self, before: _Before) -> Made:
        """After the step has succeeded."""
        untouched, reads, memory = before.watch.untouched(), before.watch.reads(), self.memory
        remembers = self._note_by_products(before)
        before.backdating.undo()
        read = frozenset(filter(reads.get, reads))
        found = outputs.find(self._root, self.declared)
        now = frozenset(path for path, status in found.items() if not stat.S_ISDIR(status.st_mode))
        rewritten, gone = before.present & now - untouched, before.present - now
        edited = self._edited(rewritten, reads) & before.present
        build = Build(
            new=now - before.present,
            rewritten=rewritten,
            untouched=untouched,
            read=read,
            own=before.own,
            restored=frozenset(memory.restored),
            vouched_for=before.committed | edited,
            earlier=frozenset(memory.built) - gone,
            sources=frozenset(self.inputs),
            earlier_sources=frozenset(memory.sources),
            remembers=remembers,
            doubted=frozenset(memory.doubtful),
            new_recipe=memory.recipe not in ("", before.recipe),
            new_setting=memory.setting != before.setting,
        )
        left = sort_out(build)
        if self._step.config.has_outside_effects:  # it will not run again, so a result must be stored
            left = Sorted(left.current | left.doubtful, left.stale)
        result = now - untouched | left.current
        based_on = sorted(edited) + sorted(rewritten - before.own - edited | gone & before.committed)
        basis = Basis({path: content(self._safe.aside / path) for path in based_on}, sorted(edited & now))
        spare = before.own - edited | before.committed
        self._safe.release(failed=False, spare=spare, let_go=spare | edited, untouched=untouched)
        self._discard(left.stale)
        self._prune(parents(left.stale) - parents(result))
        self._claim(result - untouched | before.own & untouched - left.stale, edited & now)
        memory.restored = sorted(untouched.intersection(memory.restored))
        memory.built, memory.sources = sorted(result | left.doubtful | left.missing), sorted(self.inputs)
        memory.doubtful, memory.recipe, memory.setting = sorted(left.doubtful), before.recipe, before.setting
        memory.stored, memory.digest = False, ""
        self._save()
        others = parents(now - result) - parents(result)
        wanted = {path: one for path, one in found.items() if path in result or not (path in now or path in others)}
        return Made(wanted, basis, left)

    def accept(self, digest: str, paths: Iterable[str], *, stored: bool) -> None:
        """These are now the step's outputs for the digest."""
        present = outputs.files(self._root, self.declared)
        self.memory.left = {path: signature(present[path]) for path in paths if path in present}
        self.memory.digest, self.memory.stored = digest, stored
        self._save()

    def is_up_to_date(self, digest: str) -> bool:
        present = {path: signature(status) for path, status in outputs.files(self._root, self.declared).items()}
        return self.memory.digest == digest and self.memory.left.items() <= present.items()

    def conflicts(self, unpacked: Unpacked, basis: Basis) -> list[str]:
        """The outputs that hold what the result knows nothing of, or that lack what it was built on."""
        present = outputs.files(self._root, self.declared)
        own, built_upon = self._own(present), {*basis.edited, *self.memory.edited, *self.memory.maybe_edited}

        def fits(path: str) -> bool:
            if path not in present:
                return path not in basis.edited or self._step.config.has_outside_effects
            if same(self._root / path, unpacked.files[path]) or self._is_as_found(path, basis):
                return True
            # Replacing a link loses nothing, while the step would write through it.
            linked = stat.S_ISLNK(present[path].st_mode) or present[path].st_nlink > 1
            return (path in own or linked) and path not in built_upon

        return sorted(path for path in unpacked.files if not fits(path))

    def install(self, unpacked: Unpacked, basis: Basis, sparing: Collection[str] = ()) -> None:
        present = outputs.files(self._root, self.declared)
        own, files = self._own(present), {path: one for path, one in unpacked.files.items() if path not in sparing}
        needed = {*unpacked.folders, *parents([*unpacked.files, *unpacked.folders])}
        there = {path for path in files if path in present and same(self._root / path, files[path])}
        removed = {path for path in present.keys() - unpacked.files.keys() if self._is_as_found(path, basis)}
        doomed = (present.keys() & {*needed, *files} | own | removed) - there - set(sparing)
        self._check_way(files, needed, doomed)
        self._open_up(doomed)
        self._safe.keep(self._root, doomed - own - self._index.committed(doomed))
        if self.memory.by_products and not self._step.config.has_outside_effects:
            for path in doomed & own - set(self.memory.restored):
                outputs.move(self._root / path, self.state / "built" / path)
        self._discard([path for path in doomed & own if os.path.lexists(self._root / path)])
        for path in doomed - files.keys():
            (self._root / path).unlink(missing_ok=True)
        self._prune(parents(doomed) - needed)
        for path in unpacked.folders:
            (self._root / path).mkdir(parents=True, exist_ok=True)
            (self._root / path).chmod(unpacked.folders[path] | stat.S_IRWXU)
        for path, staged in files.items():
            if _is_folder(self._root / path):
                shutil.rmtree(self._root / path)  # only empty folders are left in it
            outputs.move(staged, self._root / path)
        for path in sorted(unpacked.folders, reverse=True):
            (self._root / path).chmod(unpacked.folders[path])
        as_built = there & own - set(self.memory.restored)
        self.memory.restored = sorted(files.keys() - as_built)
        self._claim(files, {*self.memory.edited, *basis.edited})

    def strangers(self) -> list[str]:
        """Files that match the outputs, but are not the step's."""
        known = {*self.memory.left, *self.memory.own, *self.memory.edited}
        return [path for path in outputs.files(self._root, self.declared) if path not in known]

    def changed_inputs(self) -> list[str]:
        """Since the digest was taken. A new file that git ignores is a by-product, for as long as nobody touches it."""
        before, after = self.inputs, self._read_inputs()
        changed = {path for path in before.keys() | after.keys() if before.get(path) != after.get(path)}
        if not changed:
            self.latest_inputs = after
            return []
        ignored = Index(self._root).ignored_among(changed & after.keys())
        new = self._of_no_step(ignored - before.keys()) - set(self._step.config.inputs)
        self._leftovers = {path: mark for path, mark in self._leftovers.items() if (self._root / path).exists()}
        self._leftovers |= {path: signature((self._root / path).lstat()) for path in new}
        remember(self.state, "leftovers", self._leftovers)
        self.latest_inputs = {path: found for path, found in after.items() if path not in new}
        rewritten = {path for path in ignored & before.keys() if before[path].content == after[path].content}
        return sorted(changed - new - rewritten)

    def _of_no_step(self, paths: Iterable[str]) -> set[str]:
        declared = [Selection(step.outputs) for step in load_config(self._root).steps.values()]
        return {path for path in paths if not any(path in theirs for theirs in declared)}

    def _abandon(self, before: _Before) -> None:
        untouched, reads = before.watch.untouched(), before.watch.reads()
        written = outputs.files(self._root, self.declared).keys() - untouched
        edited = self._edited(written & before.present, reads)
        self._note_by_products(before)
        before.backdating.undo()
        back = self._safe.release(failed=True, spare=before.own - edited | before.committed, untouched=untouched)
        self._claim(written.difference(back) | before.own & {*untouched, *back}, edited)
        self.memory.stored &= not written
        self._save()

    def _edited(self, rewritten: Collection[str], reads: Mapping[str, bool]) -> frozenset[str]:
        """The outputs that this build has built upon, and those of earlier builds that it did not change."""
        aside = self._safe.aside
        changed = {path for path in rewritten if not same(self._root / path, aside / path)}
        grown = {path for path in changed if (aside / path).lstat().st_size and holds(self._root / path, aside / path)}
        self.memory.maybe_edited = sorted({*self.memory.maybe_edited, *changed} - (changed & reads.keys()))
        return frozenset(set(self.memory.edited) - (changed & reads.keys()) | grown | set(filter(reads.get, changed)))

    def _others(self) -> dict[str, object]:
        return beside(self._root, self.declared, self._without) if self._step.config.outputs else {}

    def _note_by_products(self, before: _Before) -> bool:
        """Whether any was there when the build began."""
        after = self._others()
        written = sorted(path for path, marks in after.items() if marks != before.others.get(path))
        known = [path for path in dict.fromkeys([*self.memory.by_products, *written]) if path in after]
        self.memory.by_products = known
        return any(path in before.others for path in known)

    def _rewind(self) -> None:
        """An incremental tool knows nothing of restores since its last build, so it gets that build's outputs back."""
        built, memory = self.state / "built", self.memory
        if not memory.by_products or self._step.config.has_outside_effects:
            return
        present = outputs.files(self._root, self.declared)
        own = set(self._own(present))
        restored = own.intersection(memory.restored)
        self._open_up(present)
        for path in restored:
            (self._root / path).unlink()
        self._prune(parents(restored))
        own -= restored
        for path in outputs.files(built, self.declared) if built.exists() else ():
            if not os.path.lexists(self._root / path) and not outputs.obstacle(self._root, path):
                outputs.move(built / path, self._root / path)
                own.add(path)
        shutil.rmtree(built, ignore_errors=True)
        memory.restored = []
        self._claim(own, memory.edited)

    def _own(self, present: Mapping[str, os.stat_result]) -> frozenset[str]:
        return frozenset(path for path, status in present.items() if self.memory.own.get(path) == signature(status))

    def _claim(self, paths: Iterable[str], edited: Collection[str]) -> None:
        """A file that git tracks is its author's, whoever wrote it last."""
        own = (path for path in paths if path not in edited and path not in self._index.tracked)
        self.memory.own = {path: signature((self._root / path).lstat()) for path in own}
        self.memory.edited = sorted(edited)
        self._save()

    def _discard(self, own: Collection[str]) -> None:
        if not self.memory.stored:
            self._safe.keep(self._root, own)
        for path in own:
            (self._root / path).unlink(missing_ok=True)

    def _is_as_found(self, path: str, basis: Basis) -> bool:
        return path in basis.found and content(self._root / path) == basis.found[path]

    def _open_up(self, paths: Collection[str]) -> None:
        outputs.open_up(self._root, (path for path in parents(paths) if path in self.declared))

    def _prune(self, folders: set[str]) -> None:
        """Remove those that are outputs and now empty."""
        for path in sorted(folders, reverse=True):
            if path in self.declared and not outputs.obstacle(self._root, path):
                with suppress(OSError):
                    (self._root / path).rmdir()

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

    def _save(self) -> None:
        remember(self.state, "memory", asdict(self.memory))


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
