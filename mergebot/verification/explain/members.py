"""A file in a folder or an archive, and how much of it may be opened. Its name is only a label: nothing is unpacked."""

import filecmp
import os
import stat
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

MIB = 2**20
MAX_FILE = 256 * MIB
"""Size of one file or member of an archive, unpacked. A larger one is not opened."""
MAX_UNPACKED = 1024 * MIB
"""Size of all that one output unpacks to, for both runs together. The rest is not opened."""
MAX_MEMBERS = 50_000
"""Members of one archive. One with more is not opened."""
MAX_ALL_MEMBERS = 200_000
"""Members in one output, for both runs together. The rest are not opened."""
MAX_DEPTH = 8
"""Archives and compressions inside each other. Deeper ones are not opened."""
MAX_RATIO = 200
"""How many times its packed size a member or an output may unpack to. One that grows more is not opened."""
ALLOWANCE = 32 * MIB
"""Size that a member may unpack to whatever that ratio is. An output gets twice this on top of its ratio."""
MAX_SEARCHED = 32 * MIB
"""Size of the differing part of a file, or of a whole SQLite file. No cause is sought in a larger one."""


class NotOpened(Exception):
    """Its text completes "… was not opened: "."""


@dataclass
class Budget:
    """What is left for one output, so that many small bombs cost no more than one."""

    unpacked: int = MAX_UNPACKED
    members: int = MAX_ALL_MEMBERS

    @classmethod
    def for_size(cls, size: int) -> "Budget":
        return cls(unpacked=min(MAX_UNPACKED, 2 * ALLOWANCE + MAX_RATIO * size))

    def room(self, packed: int) -> int:
        return max(0, min(MAX_FILE, self.unpacked, max(ALLOWANCE, MAX_RATIO * packed)))

    def spend(self, size: int, room: int) -> None:
        if size > room:
            raise NotOpened(f"it unpacks to more than the {room // MIB} MiB allowed for it")
        self.unpacked -= size

    def admit(self, count: int, *, new: int = 1) -> None:
        self.members -= new
        if count > MAX_MEMBERS:
            raise NotOpened(f"it has more than {MAX_MEMBERS:,} members")
        if self.members < 0:
            raise NotOpened(f"the archives around it and beside it have more than {MAX_ALL_MEMBERS:,} members")


@dataclass(frozen=True)
class Member:
    kind: str  # file, folder, link or special file
    size: int = 0
    read: Callable[[], bytes] = bytes  # may raise NotOpened. A link's content is its target
    facts: dict[str, str] = field(default_factory=dict)  # modified, mode, owner...
    checksum: int | None = None  # where the archive has one, equal members need no unpacking
    path: Path | None = None  # of a plain file on disk
    follows: bool = False  # see `Difference.follows`


Members = dict[str, Member]


def same_content(first: Member, second: Member) -> bool:
    if first.size != second.size:
        return False
    if first.checksum is not None and second.checksum is not None:
        return first.checksum == second.checksum
    if first.path and second.path:
        filecmp.clear_cache()  # it trusts sizes and times, which two quick runs may share
        return filecmp.cmp(first.path, second.path, shallow=False)
    return first.read() == second.read()


def on_disk(path: Path) -> Member:
    """Links are not followed, and times do not count: every run writes its files at another time."""
    status = path.lstat()
    facts = {"mode": f"{stat.S_IMODE(status.st_mode):04o}", "owner": f"{status.st_uid}:{status.st_gid}"}
    if stat.S_ISLNK(status.st_mode):
        target = os.fsencode(path.readlink())
        return Member("link", len(target), lambda: target)
    if not stat.S_ISREG(status.st_mode):
        return Member("folder" if stat.S_ISDIR(status.st_mode) else "special file", facts=facts)

    def read() -> bytes:
        if status.st_size > MAX_FILE:
            raise NotOpened(f"it is larger than {MAX_FILE // MIB} MiB")
        return path.read_bytes()

    return Member("file", status.st_size, read, facts, path=path)


def in_folder(root: Path) -> Members:
    members, folders = {}, [root] if root.exists() else []
    while folders:
        for path in sorted(folders.pop().iterdir()):
            member = members[path.relative_to(root).as_posix()] = on_disk(path)
            if member.kind == "folder":
                folders.append(path)
    return members
