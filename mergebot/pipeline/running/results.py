"""Moving one digest's outputs between the working tree and the store. Trouble with the store is only a warning.

A result's record has the `step`, the time `at`, and in `found` and `edited` the outputs that the run built upon. One
that is `spoiled` says that an image's tag must not be believed.

A record with only `step` and `at` comes from the first release, which could store a failed pipe or half of an
incremental build. It is restored if the command has no `|`, `;`, substitution or second line, and each of the `outputs`
names one file. Otherwise the step is built once more.
"""

import hashlib
import os
import re
import stat
import time
from collections.abc import Mapping
from typing import IO

from mergebot.config import StepConfig
from mergebot.pipeline.console import Progress, say, some, warn
from mergebot.pipeline.steps import Step
from mergebot.pipeline.stores.base import CHUNK, Blob, Corrupt, Entry, Store, StoreError, Unreachable, result_key
from mergebot.pipeline.worktree.outputs import pack, unpack
from mergebot.pipeline.worktree.selection import signature, unmatched
from mergebot.pipeline.worktree.workspace import Basis, Made, Workspace

_MOST_FOUND = 2000  # a registry limits an entry's size, and a file that is left out only costs a build
_HIDES_FAILURE = re.compile(r"[;|\n`]|\$\(")


def distrust(entry: Entry, step: StepConfig) -> str | None:
    """Why the entry is no proof of a successful run."""
    if entry.record.get("spoiled"):
        return "an earlier run pushed the image, but failed or had other inputs"
    if _is_lax(entry) and _HIDES_FAILURE.search(step.run.strip()):
        return "the stored result is from a release that let a failing line or pipe pass"
    return None


def _is_lax(entry: Entry) -> bool:
    """The first release ran a step under plain `sh`, and hid its earlier outputs from it, so it could store half."""
    return entry.record.keys() == {"step", "at"}


class Results:
    def __init__(self, step: Step, digest: str, store: Store, workspace: Workspace) -> None:
        self._step, self._digest, self._store, self._workspace = step, digest, store, workspace
        self._key = result_key(digest)
        self._unreachable = self._repairing = self._incomplete = False
        self.conflicts: list[str] = []
        """The outputs that kept the last restore from happening."""

    def look_up(self) -> Entry | None:
        try:
            return None if self._unreachable else self._store.get(self._key)
        except StoreError as error:
            self._cannot_restore(error)
            return None

    def restore(self, entry: Entry) -> bool:
        """The tree is not touched until all has been fetched and checked."""
        if not self._step.config.outputs:
            return True
        with self._workspace.scratch() as scratch:
            try:
                with (scratch / "archive").open("w+b") as archive:
                    self._download(entry.archive, archive)
                    unpacked = unpack(archive, self._workspace.declared, scratch)
                if missing := unmatched(self._step.config.outputs, unpacked.files):
                    raise Corrupt(f"its archive lacks {some(missing)}")
            except (StoreError, OSError) as error:
                self._cannot_restore(error)
                return False
            done = self._step.config.has_outside_effects  # so there will be no other result
            if _is_lax(entry) and not done and not unpacked.files.keys() >= set(self._step.config.outputs):
                say("the stored result is from a release that could leave outputs out, so it is built again")
                self._incomplete = True
                return False
            basis = _basis(entry)
            self.conflicts = self._workspace.conflicts(unpacked, basis)
            if self.conflicts and not done:
                return False
            if self.conflicts:
                say(f"changed since that run, and left as it is: {some(self.conflicts)}")
            self._workspace.install(unpacked, basis, sparing=self.conflicts)
        self._workspace.accept(self._digest, unpacked.files, stored=True)
        return True

    def publish(self, made: Made, *, replacing: bool) -> bool:
        if self._unreachable:
            return False
        found = dict(list(made.basis.found.items())[:_MOST_FOUND])
        record = {
            "step": self._step.name,
            "at": time.time(),
            "found": found,
            "edited": made.basis.edited,
        }
        try:
            if not (replacing or self._repairing) and (entry := self.look_up()) and self._stands(entry, made):
                return False
            with self._workspace.scratch() as scratch, (scratch / "archive").open("w+b") as archive:
                blob = self._pack(made.outputs, archive) if made.outputs else None
                content = Progress("uploading", blob.size if blob else 0).over(iter(lambda: archive.read(CHUNK), b""))
                self._store.put(self._key, Entry(record, blob), content)
        except (StoreError, OSError) as error:
            warn(f"the result was not stored: {error}")
            return False
        say("stored the result, as a repair" if self._repairing else "stored the result")
        return True

    def _stands(self, entry: Entry, made: Made) -> bool:
        """A run on another machine was quicker, or its result suits more trees than one built on this tree's files."""
        if self._incomplete or distrust(entry, self._step.config):
            return False
        return not self.conflicts or bool(made.basis.edited and not _basis(entry).edited)

    def spoil(self) -> None:
        """The step has tagged an image with this digest, but failed or had other inputs, so it must not be believed."""
        try:
            self._store.put(self._key, Entry({"step": self._step.name, "at": time.time(), "spoiled": True}))
        except StoreError as error:
            warn(f"the store could not be told to distrust the image: {error}")

    def _pack(self, outputs: Mapping[str, os.stat_result], archive: IO[bytes]) -> Blob:
        files = {path: status for path, status in outputs.items() if stat.S_ISREG(status.st_mode)}
        progress = Progress("packing", sum(status.st_size for status in files.values()))
        # A registry keeps the blob that it has for a digest, however damaged, so a repair needs other bytes.
        pack(self._step.root, outputs, archive, progress.advance, int.from_bytes(os.urandom(3)) * self._repairing)
        if moved := [path for path in files if signature((self._step.root / path).lstat()) != signature(files[path])]:
            raise StoreError(f"{some(moved)} changed after the step had ended")
        archive.seek(0)
        digest = hashlib.sha256()
        while chunk := archive.read(CHUNK):
            digest.update(chunk)
        blob = Blob(f"sha256:{digest.hexdigest()}", archive.tell())
        archive.seek(0)
        return blob

    def _download(self, blob: Blob | None, into: IO[bytes]) -> None:
        if blob is None:
            raise Corrupt("its record names no archive")
        digest = hashlib.sha256()
        for chunk in Progress("downloading", blob.size).over(self._store.read(blob)):
            digest.update(chunk)
            into.write(chunk)
            if into.tell() > blob.size:
                break
        if Blob(f"sha256:{digest.hexdigest()}", into.tell()) != blob:
            raise Corrupt("its archive is corrupt: it does not match its digest")
        into.seek(0)

    def _cannot_restore(self, error: Exception) -> None:
        """A registry reports damage in many ways, so whatever it answered, the next result replaces this one."""
        self._unreachable = isinstance(error, Unreachable)
        if not self._repairing:
            warn(f"cannot use the {'stored result' if isinstance(error, Corrupt) else 'store'}: {error}")
        self._repairing = True


def _basis(entry: Entry) -> Basis:
    found, edited = entry.record.get("found"), entry.record.get("edited")
    return Basis(found if isinstance(found, dict) else {}, list(map(str, edited)) if isinstance(edited, list) else [])
