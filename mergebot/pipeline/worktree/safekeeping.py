"""Copies of what a build or a restore may destroy.

Before a build, every file that matches the outputs is copied to `aside`. Afterwards, or at the next start if the run
was killed, each copy is put back, moved to `kept`, or dropped because nothing in it was lost.
"""

import os
import shutil
import tempfile
import time
from collections.abc import Collection, Iterable
from pathlib import Path

from mergebot.pipeline.console import say, some
from mergebot.pipeline.errors import StepError
from mergebot.pipeline.stores.base import CHUNK
from mergebot.pipeline.worktree import outputs


class Safekeeping:
    def __init__(self, root: Path, state: Path) -> None:
        self._root, self._state, self.aside = root, state, state / "aside"

    def copy(self, paths: Iterable[str]) -> None:
        """`aside` appears only once it is whole, so half a copy is never put back."""
        partial = self._state / "copying"
        shutil.rmtree(partial, ignore_errors=True)
        try:
            partial.mkdir()
            for path in paths:
                outputs.place(self._root / path, partial / path)
            partial.rename(self.aside)
        except OSError as error:
            shutil.rmtree(partial, ignore_errors=True)
            raise StepError(f"nothing ran, as the outputs could not be copied to {self._state}: {error}") from None

    def release(
        self, *, failed: bool, spare: Collection[str], let_go: Collection[str] = (), untouched: Collection[str] = ()
    ) -> list[str]:
        """Gives what was put back. `spare` files can be had again, and the step may remove those in `let_go`.

        What a failed step wrote stays, since it may record what the step did, as a state file does.
        """
        if not self.aside.exists():
            return []
        back, lost = list[str](), list[str]()
        for path in outputs.files(self.aside):
            if path in untouched or outputs.is_partial(path):
                continue
            was, now = self.aside / path, self._root / path
            if outputs.obstacle(self._root, path):
                lost.append(path)
            elif not os.path.lexists(now):
                (lost if path in let_go else back).append(path)
            elif not holds(now, was):
                (back if failed and starts(was, now) else lost).append(path)
        for path in back:
            outputs.open_up(self._root, outputs.folders_above(path))
            outputs.move(self.aside / path, self._root / path)
        self.keep(self.aside, [path for path in lost if path not in spare])
        shutil.rmtree(self.aside)
        return back

    def keep(self, source: Path, paths: Collection[str]) -> None:
        """Move them to a folder that mergebot never empties."""
        if not paths:
            return
        (self._state / "kept").mkdir(exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=self._state / "kept"))
        for path in paths:
            outputs.move(source / path, folder / path)
        say(f"what was in {some(sorted(paths))} is kept in {folder}")


def same(one: Path, other: Path) -> bool:
    if one.is_symlink() and other.is_symlink():
        return one.readlink() == other.readlink()
    return one.lstat().st_size == other.lstat().st_size and starts(one, other)


def holds(whole: Path, part: Path) -> bool:
    """Whether one file is the other, with or without more before or after it."""
    extra = whole.lstat().st_size - part.lstat().st_size
    return same(whole, part) if extra <= 0 else starts(whole, part) or starts(whole, part, at=extra)


def starts(whole: Path, part: Path, at: int = 0) -> bool:
    if not all(one.is_file() and not one.is_symlink() for one in (whole, part)):
        return False
    with whole.open("rb") as long, part.open("rb") as short:
        long.seek(at)
        return all(long.read(len(chunk)) == chunk for chunk in iter(lambda: short.read(CHUNK), b""))
