"""The record of a step with outside effects, which is written before the step starts.

Its `state` is `started`, then `done`, or `ended` if the step did not succeed. A person may set `done` or `not-done`.
A record with a `key` tells of a run under that other key, which changed its inputs into those of this digest.

A probe runs under `sh` before the step, and a hash of what it prints is recorded. After a run that died or failed, it
is asked again:

- If it prints the line `done KEY`, with `MERGEBOT_IDEMPOTENCY_KEY` as the key, the step is done and nothing runs. That
  is believed before a first run too, unless someone has settled the step as `not-done`.
- If it prints just what it printed before that run, the step is not done, and runs.
- If it prints anything else, the step may be partly done, so `mergebot run` stops with status 3.
- It stops in the same way if the probe fails, failed before that run or takes too long, or if there is no probe.
"""

import hashlib
import json
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from mergebot.pipeline.console import say, warn
from mergebot.pipeline.errors import Stopped
from mergebot.pipeline.stores.base import Corrupt, Entry, Record, Store, StoreError, result_key

# These stand in for a lock, where the store has none. Runs of different releases must agree on them.
CLAIM_SECONDS = 2.0
"""Time that a step with outside effects waits after claiming its run in a registry. It starts if the claim still
stands."""
BEAT_SECONDS = 10.0
"""Time between renewals of that claim. Other machines wait for as long as it is renewed."""
SILENCE_SECONDS = 45.0
"""Time for which that claim may go unrenewed. Its run is then taken for dead."""


class Sighting(NamedTuple):
    """What a probe printed."""

    digest: str
    says_done: bool


def sighting(output: IO[bytes], key: str) -> Sighting:
    digest, says_done = hashlib.sha256(key.encode()), False
    for line in output:
        digest.update(line)
        says_done |= line.split() == [b"done", key.encode()]
    return Sighting(digest.hexdigest(), says_done)


def is_done(record: Record) -> bool:
    """Of a record at rest. A run may die between the step's success and the upload of its outputs."""
    return record.get("state") == "done" or record.get("succeeded") is True


def doubt(record: Record, now: Sighting | None) -> str | None:
    """Why the step may not run again after a run that did not finish. None if that run changed nothing."""
    if now is None:
        return "its probe failed"
    if not record.get("before"):
        return "what its probe printed before that run is not known"
    if now.digest != record["before"]:
        return "its probe prints something other than before that run, so it is done or partly done"
    return None


class Intent:
    def __init__(self, step: str, digest: str, store: Store) -> None:
        self._step, self._key, self._store = step, f"{result_key(digest)}-intent", store
        self._mine: Record = {}

    def read(self) -> Record | None:
        try:
            entry = self._store.get(self._key)
        except Corrupt:
            warn("the record of this step's last run is corrupt")
            return {"state": "ended"}
        return entry.record if entry else None

    def write(self, state: str) -> None:
        self._store.put(self._key, Entry(self._mine | {"step": self._step, "state": state, "at": time.time()}))

    def read_at_rest(self, lock: str, wait: float) -> Record | None:
        """Once no run is going. The caller holds the `lock`, so whoever held it before is not."""
        record = self.read()
        began = heard = time.monotonic()
        if self._may_be_going(record, lock):
            say(f"another machine began this step; waiting until it ends, or is silent for {SILENCE_SECONDS:g}s")
        while self._may_be_going(record, lock) and time.monotonic() - heard < SILENCE_SECONDS:
            if time.monotonic() - began > wait:
                raise Stopped(f"another run of this step may still be going, after {wait:g}s of waiting")
            time.sleep(CLAIM_SECONDS / 2)
            if (latest := self.read()) != record:
                record, heard = latest, time.monotonic()
        return record

    def claim(self, seen: Record | None, before: Sighting | None, lock: str) -> bool:
        """Without a lock this is Fischer's protocol: write, wait out all who saw it free, and the last writer wins."""
        began = time.monotonic()
        if self.read() != seen:
            return False
        self._mine = {"run": os.urandom(16).hex(), "lock": lock, "before": before and before.digest}
        self.write("started")
        if self._store.locks_everywhere:
            return True
        # After a slow write, a rival may have won already. Its next beat will overwrite this claim.
        time.sleep(CLAIM_SECONDS if time.monotonic() - began < CLAIM_SECONDS else 2 * BEAT_SECONDS)
        return bool((self.read() or {}).get("run") == self._mine["run"])

    @contextmanager
    def beating(self) -> Iterator[None]:
        """Show other machines that this run is alive."""
        over = threading.Event()

        def beat() -> None:
            while not self._store.locks_everywhere and not over.wait(BEAT_SECONDS):
                with suppress(StoreError):
                    self.write("started")

        thread = threading.Thread(target=beat, daemon=True)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()

    def cast_doubt(self, earlier: Record) -> None:
        """This digest is what an `earlier` run left behind. What is already known of it stands."""
        if self.read() is None:
            self._mine = earlier
            self.write("ended")

    def note_success(self) -> None:
        self._mine["succeeded"] = True
        with suppress(StoreError):  # `close` tries again
            self.write("started")

    def close(self) -> None:
        """Failing to say so leaves the outcome unknown, which is safe."""
        state = "done" if is_done(self._mine) else "ended"
        for pause in (0.0, 0.5, 2.0):
            time.sleep(pause)
            try:
                return self.write(state)
            except StoreError as error:
                failure = error
        return warn(f"the step's outcome was not recorded, so the next run will take it as unknown: {failure}")

    def _may_be_going(self, record: Record | None, lock: str) -> bool:
        unfinished = record is not None and record.get("state") == "started" and record.get("lock") != lock
        return unfinished and not self._store.locks_everywhere


# A note of the deploy that is running in a working tree, which only a run that died leaves behind.
#
# The store knows a run by its digest. One that wrote among its own inputs and died leaves a tree with another digest,
# of which the store knows nothing.


class LastRun:
    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self) -> Record | None:
        """As a record of outside effects, with the `key` that the run was given."""
        try:
            return dict(json.loads(self._path.read_bytes())) | {"state": "ended"}
        except FileNotFoundError:
            return None
        except (ValueError, TypeError):
            return {"state": "ended"}

    def begin(self, key: str, before: Sighting | None) -> None:
        with self._path.open("w") as file:
            json.dump({"key": key, "before": before and before.digest}, file)
            file.flush()
            os.fsync(file.fileno())

    def forget(self) -> None:
        with suppress(OSError):  # a note too many costs a question
            self._path.unlink()
