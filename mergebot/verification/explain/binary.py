"""Explains the difference between two files that are neither text nor archives.

Raw bytes are never shown, since a secret in hexadecimal would pass the masker. Strings are.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Literal

from mergebot.verification.explain import text
from mergebot.verification.explain.differences import Difference, Hints, changed
from mergebot.verification.explain.members import MAX_SEARCHED, MIB, NotOpened
from mergebot.verification.model import Cause

BLOCK = 2**16  # also the margin kept around a difference, so that a secret next to it stays whole
_READABLE = re.compile(rb"(?:[\t\n\r\x1b -~]|[\xc2-\xdf][\x80-\xbf]|[\xe0-\xf4][\x80-\xbf]{2,3}){6,}+")
_STRING = re.compile(r"[\x20-\x7e]{6,}")
_BUILD_ID = re.compile(
    rb"\x04\0\0\0(?:\x14\0\0\0\x03\0\0\0GNU\0.{20}|\x10\0\0\0\x03\0\0\0GNU\0.{16}|\x08\0\0\0\x03\0\0\0GNU\0.{8}"
    rb"|\x53\0\0\0\x04\0\0\0Go\0\0.{83})",
    re.DOTALL,
)
_ORDERS: tuple[Literal["little", "big"], ...] = ("little", "big")
_COMPILED_TIME = "Drop __DATE__ and __TIME__, or `export SOURCE_DATE_EPOCH=$(git log -1 --format=%ct)` to fix them."
_PYC = "Export SOURCE_DATE_EPOCH, compile with `--invalidation-mode checked-hash`, or leave __pycache__ out."


def moment(epoch: float) -> str:
    try:
        return datetime.fromtimestamp(epoch, UTC).isoformat(" ").replace("+00:00", " UTC")
    except (OverflowError, ValueError, OSError):
        return str(epoch)


def compare(where: str, first: bytes, second: bytes, hints: Hints) -> list[Difference]:
    found = []
    if first[2:8] == second[2:8] == b"\r\n\0\0\0\0" and first[8:12] != second[8:12]:
        one, other = (f"source modified {moment(int.from_bytes(data[8:12], 'little'))}" for data in (first, second))
        summary = "The .pyc header holds the time of its source file."
        found.append(Difference(Cause.TIMESTAMP, where, summary, changed(one, other), _PYC))
        first, second = first[16:], second[16:]
    elf = first.startswith(b"\x7fELF")
    if elf:
        first, second = (_BUILD_ID.sub(lambda note: bytes(len(note[0])), data) for data in (first, second))
    if first == second:
        remedy = "Link with `--build-id=sha1`. If debug information was stripped, also pass -ffile-prefix-map=$PWD=."
        diff = changed("one build id", "another build id")
        return found or [Difference(Cause.RANDOM_ID, where, "Only the ELF build id differs.", diff, remedy)]
    # One longer string moves every offset after it, so what a known cause leaves unexplained is taken as its effect.
    known = _in_strings(where, *searched(first, second), hints) or _epochs(where, first, second, hints)
    from_c = elf and not any(sign in first for sign in (b"rustc", b"Go build"))
    known = [
        replace(each, remedy=_COMPILED_TIME) if from_c and each.cause is Cause.TIMESTAMP else each for each in known
    ]
    return found + (known or [unexplained(where, len(first), len(second), next(_offsets(first, second)))])


def unexplained(where: str, size: int, other_size: int, offset: int) -> Difference:
    diff = f"@@ from byte {offset:,}\n" + changed(f"{size:,} bytes", f"{other_size:,} bytes")
    return Difference(Cause.UNKNOWN, where, "The bytes differ, for no reason that mergebot knows.", diff)


def searched(first: bytes, second: bytes) -> tuple[bytes, bytes]:
    """The parts of two files in which to look for causes."""
    if max(len(first), len(second)) > 2 * MIB:
        first, second = _narrowed(first, second)
    if max(len(first), len(second)) > MAX_SEARCHED:
        raise NotOpened(f"its differences are spread over more than {MAX_SEARCHED // MIB} MiB")
    return first, second


def _narrowed(first: bytes, second: bytes) -> tuple[bytes, bytes]:
    """Both without the long stretches that they share."""
    if len(first) == len(second):
        blocks = [at for at in range(0, len(first), BLOCK) if first[at : at + BLOCK] != second[at : at + BLOCK]]
        kept = sorted({near for at in blocks for near in (at - BLOCK, at, at + BLOCK) if near >= 0})
        return b"".join(first[at : at + BLOCK] for at in kept), b"".join(second[at : at + BLOCK] for at in kept)
    start, end = max(0, next(_offsets(first, second)) - BLOCK), 0
    while start + end + 3 * BLOCK < min(len(first), len(second)):
        if first[-end - 2 * BLOCK : -end or None] != second[-end - 2 * BLOCK : -end or None]:
            break
        end += BLOCK
    return first[start : len(first) - end], second[start : len(second) - end]


def _offsets(first: bytes, second: bytes) -> Iterator[int]:
    """Where the bytes differ, and last where the shorter ends."""
    shorter = min(len(first), len(second))
    for start in range(0, shorter, 1024):
        if first[start : start + 1024] != second[start : start + 1024]:
            yield from (at for at in range(start, min(start + 1024, shorter)) if first[at] != second[at])
    yield shorter


def _strings(data: bytes, hints: Hints) -> list[str]:
    """A secret may span lines and hold any letter, so more is masked than is kept."""
    return _STRING.findall(hints.masker.mask(b"\0".join(_READABLE.findall(data)).decode(errors="replace")))


def _in_strings(where: str, first: bytes, second: bytes, hints: Hints) -> list[Difference]:
    one, other = _strings(first, hints), _strings(second, hints)
    removed, added = text.split(one, other)[1], text.split(other, one)[1]
    samples: dict[Cause, str] = {}
    paths = text.own_paths(hints)
    holding = [next((line for line in lines if any(p in line for p in paths)), "") for lines in (removed, added)]
    if all(holding) and Cause.EMBEDDED_PATH in text.causes(holding[0], holding[1], hints):
        samples[Cause.EMBEDDED_PATH] = changed(holding[0], holding[1])
    spent = 0
    for a, b in text.pair(removed, added, hints)[0]:
        if spent > text.MAX_PAIRED_CHARACTERS:
            break
        spent += len(a) + len(b)
        found = text.causes(a, b, hints)
        # Machine code and compressed data are full of short strings that look like ids.
        noise = {Cause.FILE_ORDER} | ({Cause.RANDOM_ID} if min(len(a), len(b)) < 12 else set())
        for cause in found - noise if Cause.UNKNOWN not in found else ():
            samples.setdefault(cause, changed(a, b))
    return [Difference(cause, where, text.SUMMARIES[cause], samples[cause]) for cause in sorted(samples)]


def _epochs(where: str, first: bytes, second: bytes, hints: Hints) -> list[Difference]:
    """A 32-bit number that is, in each file, a second of that file's run."""
    for offset, _ in zip(_offsets(first, second), range(64), strict=False):
        for at in range(max(0, offset - 3), offset + 1):
            for order in _ORDERS:
                one, other = (int.from_bytes(data[at : at + 4], order) for data in (first, second))
                if one != other and text.during(hints.first, one) and text.during(hints.second, other):
                    diff = f"@@ byte {at:,}\n{changed(moment(one), moment(other))}"
                    return [Difference(Cause.TIMESTAMP, where, text.SUMMARIES[Cause.TIMESTAMP], diff)]
    return []
