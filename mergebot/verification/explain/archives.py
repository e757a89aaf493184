"""Reads zip, tar and ar archives, and gzip, xz and bzip2 streams, in memory and within a budget."""

import bz2
import gzip
import io
import lzma
import stat
import struct
import tarfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from mergebot.verification.explain.binary import moment
from mergebot.verification.explain.members import Budget, Member, Members, NotOpened

_Listing = Iterator[tuple[str, Member]]
_MAGIC = {
    "tar": (257, b"ustar"),
    "zip": (0, b"PK\x03\x04"),
    "ar": (0, b"!<arch>\n"),
    "gzip": (0, b"\x1f\x8b\x08"),
    "xz": (0, b"\xfd7zXZ\0"),
    "bzip2": (4, b"1AY&SY"),
    "zstd": (0, b"\x28\xb5\x2f\xfd"),
    "7z": (0, b"7z\xbc\xaf\x27\x1c"),
    "rar": (0, b"Rar!\x1a\x07"),
    "lz4": (0, b"\x04\x22\x4d\x18"),
}
_STREAMS: dict[str, Callable[[io.BytesIO], io.BufferedIOBase]] = {
    "gzip": lambda source: gzip.GzipFile(fileobj=source),
    "xz": lzma.LZMAFile,
    "bzip2": bz2.BZ2File,
}
_DAMAGE = (OSError, EOFError, ValueError, IndexError, OverflowError, RuntimeError, MemoryError, struct.error)


def format_of(data: bytes) -> str | None:
    if data.startswith(b"#!") and data[-22:-18] == b"PK\x05\x06":  # a zipapp, or a jar that can be run
        return "zip"
    return next((name for name, (at, magic) in _MAGIC.items() if data.startswith(magic, at)), None)


def is_stream(kind: str) -> bool:
    return kind in _STREAMS


@contextmanager
def _intact() -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError):
        raise NotOpened("it is damaged or encrypted") from None


def unpack(kind: str, data: bytes, budget: Budget) -> bytes:
    room = budget.room(len(data))
    with _intact(), _STREAMS[kind](io.BytesIO(data)) as stream:
        unpacked = stream.read(room + 1)
    if len(unpacked) > room:
        budget.unpacked -= room  # refused, but the work was done
    budget.spend(len(unpacked), room)
    return unpacked


def gzip_header(data: bytes) -> tuple[dict[str, str], int]:
    """Its facts, and where the compressed stream starts."""
    flags, at = int.from_bytes(data[3:4]), 10
    facts = {"gzip time": moment(int.from_bytes(data[4:8], "little")), "gzip name": ""}
    if flags & 4:
        at += 2 + int.from_bytes(data[10:12], "little")
    if flags & 8 and (end := data.find(b"\0", at)) >= 0:
        facts["gzip name"], at = data[at:end].decode(errors="replace"), end + 1
    return facts, at


def members_of(kind: str, data: bytes, budget: Budget) -> Members:
    """In the archive's order."""
    if kind not in _READERS:
        raise NotOpened(f"mergebot does not read {kind}")
    members: Members = {}
    seen = Counter[str]()
    with _intact():
        for count, (name, member) in enumerate(_READERS[kind](data, budget), 1):
            budget.admit(count)
            name = name.removeprefix("./").rstrip("/") or "."
            seen[name] += 1
            members[name if seen[name] == 1 else f"{name} (copy {seen[name]})"] = member
    return members


def _zip(data: bytes, budget: Budget) -> _Listing:
    budget.admit(data.count(b"PK\x01\x02"), new=0)  # zipfile reads the whole directory before it can be asked
    archive = zipfile.ZipFile(io.BytesIO(data))
    for info in archive.infolist():
        facts = {
            "modified": "{}-{:02}-{:02} {:02}:{:02}:{:02}".format(*info.date_time),
            "mode": f"{stat.S_IMODE(info.external_attr >> 16):04o}",
            "comment": info.comment.decode(errors="replace"),
        }
        kind = "folder" if info.filename.endswith("/") else "file"
        read = partial(_zip_content, archive, info, budget)
        yield info.filename, Member(kind, info.file_size, read, facts | _zip_extras(data, info), info.CRC)
    if archive.comment:
        yield "(comment)", Member("file", len(archive.comment), lambda: archive.comment)


def _zip_extras(data: bytes, info: zipfile.ZipInfo) -> dict[str, str]:
    """Info-ZIP keeps finer times and the owner in extra fields, some of them only in the member's own header."""
    name_length, length = struct.unpack_from("<HH", data, info.header_offset + 26)
    at = info.header_offset + 30 + name_length
    extra = data[at : at + min(length, 256)] + info.extra[:256]
    facts: dict[str, str] = {}
    while len(extra) >= 4:
        tag, length = struct.unpack_from("<HH", extra)
        body, extra = extra[4 : 4 + length], extra[4 + length :]
        if tag == 0x5455:
            times = (moment(int.from_bytes(body[n : n + 4], "little")) for n in range(1, len(body), 4))
            facts.setdefault("times", ", ".join(times))
        elif tag == 0x000A:
            facts["times"] = body.hex()
        elif tag == 0x7875 and len(body) == 11:
            facts["owner"] = "{}:{}".format(*struct.unpack("<xxIxI", body))
    return facts


def _zip_content(archive: zipfile.ZipFile, info: zipfile.ZipInfo, budget: Budget) -> bytes:
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise NotOpened("only stored and deflated zip members can be unpacked within a limit")
    room = budget.room(info.compress_size)
    budget.spend(info.file_size, room)
    with _intact(), archive.open(info) as stream:
        return stream.read(info.file_size)


def _tar(data: bytes, budget: Budget) -> _Listing:
    padded = data + bytes(-len(data) % tarfile.BLOCKSIZE)  # `umoci insert` does not fill the last block
    with tarfile.open(fileobj=io.BytesIO(padded), mode="r:") as archive:
        for info in archive:
            facts = {
                "modified": moment(info.mtime),
                "times": ", ".join(f"{k} {v}" for k, v in info.pax_headers.items() if k in ("atime", "ctime")),
                "mode": f"{info.mode:04o}",
                "owner": f"{info.uid}:{info.gid} {info.uname}:{info.gname}".removesuffix(" :"),
            }
            if info.issym() or info.islnk():
                target = info.linkname.encode(errors="surrogateescape")
                yield info.name, Member("link", len(target), partial(bytes, target), facts)
            elif info.issparse():
                yield info.name, Member("sparse file", facts=facts | {"size": str(info.size)})
            elif info.isreg():
                yield info.name, Member("file", info.size, partial(_slice, data, info.offset_data, info.size), facts)
            else:
                yield info.name, Member("folder" if info.isdir() else "special file", facts=facts)


def _ar(data: bytes, budget: Budget) -> _Listing:
    at = 8
    while at + 60 <= len(data):
        fields = struct.unpack_from("16s12s6s6s8s10s", data, at)
        name, time, user, group, mode, length = (field.decode(errors="replace").strip() for field in fields)
        size = max(0, int(length))
        facts = {"modified": moment(int(time or 0)), "mode": mode, "owner": f"{user}:{group}"}
        content = partial(_slice, data, at + 60, size)
        yield "(symbols)" if name == "/" else name, Member("file", size, content, facts, follows=name == "/")
        at += 60 + size + size % 2


def _slice(data: bytes, start: int, size: int) -> bytes:
    return data[start : start + size]


_READERS = {"zip": _zip, "tar": _tar, "ar": _ar}
