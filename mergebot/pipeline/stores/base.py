"""What every store offers: entries by key, each a small record with at most one archive.

An entry is the JSON `{"format": 1, "key", "record", "archive"}`. `archive` is null, or the `digest` and `size` of a
gzipped tar file of the outputs. The key is `v1-DIGEST` for a result, and `v1-DIGEST-intent` for the record of outside
effects. Readers pass over fields that they do not know.

- In a folder, an entry is `v1/entries/KEY.json`, and an archive is `v1/blobs/sha256-HEX`.
- In a registry, an entry is the annotation `dev.mergebot.entry` of the manifest tagged `KEY`, whose one layer is the
  archive.
"""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

FORMAT = 1
CHUNK = 1 << 20
MOST_RECORD_BYTES = 4 << 20

Record = dict[str, Any]


class StoreError(Exception):
    """The store is down, slow, full or refusing."""


class Unreachable(StoreError):
    """It did not answer in time, so asking again in this run would only cost more."""


class Corrupt(StoreError):
    """What it holds is not what was put there."""


class Access(NamedTuple):
    """How registries are reached."""

    timeout: float = 10
    plain_http: bool = False


class Blob(NamedTuple):
    digest: str
    size: int


class Entry(NamedTuple):
    record: Record
    archive: Blob | None = None


class Store(Protocol):
    """Raises nothing but `StoreError`."""

    folders: tuple[Path, ...]
    """Where it keeps files, which are neither inputs nor outputs."""
    locks_everywhere: bool
    """Whether its lock files hold back runs on other machines too."""

    def get(self, key: str) -> Entry | None: ...

    def put(self, key: str, entry: Entry, content: Iterable[bytes] = ()) -> None:
        """Replace the entry at once, and only when its archive's content is all there."""

    def read(self, blob: Blob) -> Iterator[bytes]:
        """Unverified."""

    def lock_file(self, key: str) -> Path: ...


def result_key(digest: str) -> str:
    return f"v{FORMAT}-{digest.removeprefix('sha256:')}"


def encode(key: str, entry: Entry) -> str:
    archive = entry.archive and entry.archive._asdict()
    return json.dumps({"format": FORMAT, "key": key, "record": entry.record, "archive": archive}, sort_keys=True)


def decode(key: str, text: str | bytes) -> Entry:
    """Fields that a later release adds are passed over."""
    try:
        found = json.loads(text)
        blob = None if found["archive"] is None else Blob(found["archive"]["digest"], found["archive"]["size"])
        sound = blob is None or (re.fullmatch("sha256:[0-9a-f]{64}", blob.digest) and isinstance(blob.size, int))
        if sound and (found["format"], found["key"]) == (FORMAT, key) and isinstance(found["record"], dict):
            return Entry(found["record"], blob)
    except (ValueError, LookupError, TypeError, RecursionError):
        pass
    raise Corrupt("its record is corrupt")
