"""Finding, moving and packing a step's outputs. Nothing here follows a symbolic link."""

import errno
import fcntl
import gzip
import hashlib
import os
import shutil
import stat
import sys
import tarfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from io import BufferedReader
from pathlib import Path
from typing import IO, NamedTuple

from mergebot.pipeline.stores.base import CHUNK, Corrupt
from mergebot.pipeline.worktree.selection import Selection

_EVERYTHING = Selection(["**"])
_FICLONE = 0x40049409
_PARTIAL = ".mergebot-partial-"


def find(root: Path, selection: Selection = _EVERYTHING) -> dict[str, os.stat_result]:
    """Files, links and folders, each folder before what it holds."""
    return dict(_walk(root, selection, ""))


def files(root: Path, selection: Selection = _EVERYTHING) -> dict[str, os.stat_result]:
    return {path: status for path, status in _walk(root, selection, "") if not stat.S_ISDIR(status.st_mode)}


def _walk(root: Path, selection: Selection, prefix: str) -> Iterator[tuple[str, os.stat_result]]:
    for name in sorted(one.name for one in (root / prefix).iterdir()):
        path = prefix + name
        selected, reached = path in selection, selection.reaches(path)
        if not selected and not reached:
            continue
        try:
            status = (root / path).lstat()
        except FileNotFoundError:
            continue
        if selected and stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFLNK, stat.S_IFDIR):
            yield path, status
        if reached and stat.S_ISDIR(status.st_mode):
            yield from _walk(root, selection, f"{path}/")


def folders_above(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def parents(paths: Iterable[str]) -> set[str]:
    return {folder for path in paths for folder in folders_above(path)}


def obstacle(root: Path, path: str) -> str | None:
    """A link or a file that stands where a folder above the path should be."""
    for folder in reversed(list(folders_above(path))):
        if (root / folder).is_symlink() or (root / folder).is_file():
            return folder
    return None


def is_partial(path: str) -> bool:
    """Whether it is a copy that `move` has not finished."""
    return path.rpartition("/")[2].startswith(_PARTIAL)


def move(source: Path, target: Path) -> None:
    """The target is replaced at once and never written through, so other hard links to it keep their content."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        source.replace(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        # Steps may restore into one folder at once. The same name each time clears what a killed run left.
        partial = target.with_name(_PARTIAL + hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16])
        partial.unlink(missing_ok=True)
        try:
            shutil.copy2(source, partial, follow_symlinks=False)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
        source.unlink()


def place(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_symlink():
        target.symlink_to(os.readlink(source))  # noqa: PTH115 - `Path` would tidy it
    else:
        copy_file(source, target)


def copy_file(source: str | Path, target: str | Path) -> None:
    """A reflink where the file system has them. Never a hard link, through which a write would reach the source."""
    # The target is opened once: ext4 flushes a file that was truncated, which makes a copy many times slower.
    with Path(source).open("rb") as reading, Path(target).open("wb") as writing:
        if not _reflinked(reading.fileno(), writing.fileno()):
            shutil.copyfileobj(reading, writing, 2**20)
    shutil.copystat(source, target)


def _reflinked(source: int, target: int) -> bool:
    if sys.platform == "linux":
        with suppress(OSError):
            fcntl.ioctl(target, _FICLONE, source)
            return True
    return False


def open_up(root: Path, folders: Iterable[str]) -> None:
    """Some tools leave read-only folders, in which no file could be replaced."""
    for path in folders:
        if not obstacle(root, f"{path}/"):
            with suppress(OSError):
                if not (mode := (root / path).stat().st_mode) & stat.S_IWUSR:
                    (root / path).chmod(mode | stat.S_IWUSR)


# Outputs as a gzipped tar file, and back. An archive is not trusted, even when it matches its digest.


class Unpacked(NamedTuple):
    files: dict[str, Path]
    """Where each file or link waits, by the path that it is meant for."""
    folders: dict[str, int]
    """Their modes."""


class _Counted(BufferedReader):
    advance: Callable[[int], None]

    def read(self, size: int | None = -1, /) -> bytes:
        self.advance(len(chunk := super().read(size)))
        return chunk


def pack(
    root: Path, outputs: Mapping[str, os.stat_result], into: IO[bytes], advance: Callable[[int], None], stamp: int = 0
) -> None:
    """Equal outputs and an equal `stamp` give equal bytes. Hard links become files of their own."""
    with (
        gzip.GzipFile("", "wb", 1, into, mtime=stamp) as zipped,
        tarfile.TarFile(fileobj=zipped, mode="w", copybufsize=CHUNK) as tar,
    ):
        for path, status in outputs.items():
            member = tarfile.TarInfo(path)
            member.mode = status.st_mode & 0o777
            if stat.S_ISREG(status.st_mode):
                member.size = status.st_size
                with _Counted((root / path).open("rb", buffering=0)) as file:
                    file.advance = advance
                    tar.addfile(member, file)
                continue
            member.type = tarfile.SYMTYPE if stat.S_ISLNK(status.st_mode) else tarfile.DIRTYPE
            member.linkname = os.readlink(root / path) if member.issym() else ""  # noqa: PTH115 - keeps it as written
            tar.addfile(member)


def unpack(archive: IO[bytes], declared: Selection, staging: Path) -> Unpacked:
    """Members wait under numbers, so no name in the archive steers a write."""
    found = Unpacked({}, {})
    try:
        with tarfile.open(fileobj=archive, mode="r:gz") as tar:
            for number, member in enumerate(tar):
                if not _is_plain(member.name) or member.name not in declared:
                    raise Corrupt(f"its archive holds {member.name[:200]!r}, which is not a declared output")
                if member.isdir():
                    found.folders[member.name] = member.mode & 0o777
                else:
                    found.files[member.name] = _stage(tar, member, staging / str(number))
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError):
        raise Corrupt("its archive is corrupt") from None
    if found.files.keys() & {*found.folders, *parents([*found.files, *found.folders])}:
        raise Corrupt("its archive would write through a link or a file")
    return found


def _is_plain(path: str) -> bool:
    return "\0" not in path and all(
        name not in ("", ".", "..") and len(os.fsencode(name)) < 256 for name in path.split("/")
    )


def _stage(tar: tarfile.TarFile, member: tarfile.TarInfo, path: Path) -> Path:
    if member.issym():
        path.symlink_to(member.linkname)
    elif member.isreg() and (content := tar.extractfile(member)):
        with path.open("xb") as file:
            shutil.copyfileobj(content, file, CHUNK)
        path.chmod(member.mode & 0o777)
    else:
        raise Corrupt(f"its archive holds {member.name[:200]!r}, which is a hard link or a device")
    return path
