"""Moving one digest's outputs between the working tree and the store. Trouble with the store is only a warning."""

import hashlib
import os
import stat
import time
from collections.abc import Mapping
from typing import IO

from mergebot.pipeline.console import Progress, say, some, warn
from mergebot.pipeline.steps import Step
from mergebot.pipeline.stores.base import CHUNK, Blob, Corrupt, Entry, Store, StoreError, Unreachable, result_key
from mergebot.pipeline.worktree.outputs import pack, unpack
from mergebot.pipeline.worktree.selection import signature, unmatched
from mergebot.pipeline.worktree.workspace import Workspace


class Results:
    def __init__(self, step: Step, digest: str, store: Store, workspace: Workspace) -> None:
        self._step, self._key, self._store, self._workspace = step, result_key(digest), store, workspace
        self._unreachable = self._repairing = False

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
            self._workspace.install(unpacked)
        return True

    def publish(self, outputs: Mapping[str, os.stat_result]) -> None:
        if self._unreachable:
            return
        try:
            if not self._repairing and (entry := self.look_up()) and not entry.record.get("spoiled"):
                return  # a run on another machine was quicker
            with self._workspace.scratch() as scratch, (scratch / "archive").open("w+b") as archive:
                blob = self._pack(outputs, archive) if outputs else None
                content = Progress("uploading", blob.size if blob else 0).over(iter(lambda: archive.read(CHUNK), b""))
                self._store.put(self._key, Entry({"step": self._step.name, "at": time.time()}, blob), content)
            say("stored the result, as a repair" if self._repairing else "stored the result")
        except (StoreError, OSError) as error:
            warn(f"the result was not stored: {error}")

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
