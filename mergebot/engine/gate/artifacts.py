"""Fetching what the gate's builds uploaded. Anyone may have made an artifact, so each is opened within limits."""

import io
import re
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from glob import escape

from mergebot.github import Repo
from mergebot.planning.facts import Artifact
from mergebot.planning.gate import Sample
from mergebot.store.tables import BuildRow

_MOST_FILES = 10_000
"""Files in an artifact that the gate compares. One with more is left out, and the report lists it."""
_MOST_ARTIFACTS = 20
"""Artifacts that the gate compares between two runs. The report lists those that were left out."""
_LARGEST = 32 * 2**20
"""Size of such an artifact, packed or unpacked. A larger one is left out, and the report lists it."""
_IN_ALL = 128 * 2**20
"""Size of all those artifacts unpacked, for both runs together. The report lists those that were left out."""
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError)


class Unopened(Exception):
    """Its text completes "The artifact ..."."""


@dataclass(frozen=True)
class Side:
    build: BuildRow
    sample: Sample


def download(
    repo: Repo, artifact: Artifact, most_bytes: int, wanted: Callable[[str], bool] = lambda _: True
) -> dict[str, bytes]:
    archive = repo.download(artifact.id, most_bytes) if artifact.size <= most_bytes else None
    if archive is None:
        raise Unopened(f"is gone, or larger than {most_bytes // 2**20} MiB")
    try:
        with zipfile.ZipFile(io.BytesIO(archive)) as opened:
            members = [one for one in opened.infolist() if not one.is_dir() and wanted(one.filename)]
            if len(members) > _MOST_FILES:
                raise Unopened(f"holds more than {_MOST_FILES:,} files")
            if sum(one.file_size for one in members) > most_bytes:
                raise Unopened(f"unpacks to more than {most_bytes // 2**20} MiB")
            if any(one.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for one in members):
                raise Unopened("is compressed in a way that cannot be read within limits")
            # Unless a size is asked for, a member that lies about its own is inflated whole.
            return {one.filename: opened.open(one).read(one.file_size + 1) for one in members}
    except _DAMAGE:
        raise Unopened("is not a zip file that can be read") from None


def uploads(repo: Repo, sides: Sequence[Side], ignored: Sequence[str]) -> tuple[list[dict[str, bytes]], list[str]]:
    """Each side's files, and what was left out. An artifact is left out of both sides, or of neither."""
    listings = [_artifacts(repo, side) for side in sides]
    patterns = ["*".join(map(escape, pattern.split("*"))) for pattern in ignored]
    notes, room, opened = [], _IN_ALL, 0
    found: list[dict[str, bytes]] = [{} for _ in sides]
    for name in sorted({name for listing in listings for name in listing}):
        try:
            if any(fnmatchcase(name.partition("/")[2], pattern) for pattern in patterns):
                raise Unopened("is named in `gate.ignore_artifacts`")
            if (opened := opened + 1) > _MOST_ARTIFACTS or room <= 0:
                raise Unopened(f"is past the limit of {_MOST_ARTIFACTS} artifacts and {_IN_ALL // 2**20} MiB")
            contents = [_contents(repo, one.get(name), side) for one, side in zip(listings, sides, strict=True)]
        except Unopened as error:
            notes.append(f"The artifact {name} {error}, so it was not compared.")
            continue
        for files, into in zip(contents, found, strict=True):
            room -= sum(map(len, files.values()))
            into |= {f"{name}/{path}": content for path, content in files.items()}
    return found, notes


def _artifacts(repo: Repo, side: Side) -> dict[str, Artifact]:
    """By workflow and name, less what is bound to differ between builds."""
    return {
        f"{workflow}/{re.sub(rf'(?<![0-9]){run.id}(?![0-9])', 'RUN', _neutral(one.name, side))}": one
        for workflow, run in side.sample.runs.items()
        for one in repo.artifacts(run.id)
    }


def _contents(repo: Repo, artifact: Artifact | None, side: Side) -> dict[str, bytes]:
    return {
        _neutral(path, side): content
        if b"\0" in content
        else _neutral(content.decode("latin-1"), side).encode("latin-1")
        for path, content in (download(repo, artifact, _LARGEST) if artifact else {}).items()
    }


def _neutral(text: str, side: Side) -> str:
    """Each build has a commit and a branch of its own, which is no fault of the workflow's."""
    commit = side.build.commit
    return re.sub(rf"{commit[:7]}[0-9a-f]*", "COMMIT", text).replace(side.build.key, "BUILD")
