"""Compares two members, opening whatever they hold."""

import base64
import hashlib
import re
import sqlite3
import time
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace

from mergebot.verification.explain import archives, binary, oci, text
from mergebot.verification.explain.differences import Difference, Hints, causes_only, changed, marked
from mergebot.verification.explain.members import (
    MAX_DEPTH,
    MAX_SEARCHED,
    MIB,
    Budget,
    Member,
    Members,
    NotOpened,
    same_content,
)
from mergebot.verification.model import Cause

_ARCHIVE_TIMES = (
    "Give the members a fixed time: `tar --mtime=@0` for a tar file; for a zip file, `touch -d` the files first. "
    "Many packaging tools take the time from `SOURCE_DATE_EPOCH`."
)
_GZIP = "Compress with `gzip -n` (in Python, `mtime=0`), which records neither time nor name."
_FACTS = {
    "modified": (Cause.TIMESTAMP, "The archive records when its members were written.", _ARCHIVE_TIMES),
    "times": (Cause.TIMESTAMP, "The archive records when its members were written.", _ARCHIVE_TIMES),
    "gzip time": (Cause.TIMESTAMP, "The gzip header records a time.", _GZIP),
    "mode": (Cause.MODE, "The permissions differ.", ""),
    "owner": (Cause.OWNERSHIP, "The owner differs.", ""),
}
_RESTATES_HASHES = {Cause.RANDOM_ID, Cause.UNKNOWN}
MAX_LIST = 4 * MIB
_HASH = re.compile(rb"(?:sha\d{1,3}[-=])?([A-Za-z0-9+/_-]{32,})")
MAGIC = b"SQLite format 3\0"
_SECONDS = 10  # a generated column can compute for ever


class Comparison:
    """One output of two runs, at one depth of nesting."""

    def __init__(self, hints: Hints, budget: Budget | None = None, depth: int = 0) -> None:
        self.hints, self.budget, self.depth = hints, budget, depth

    def listings(self, prefix: str, first: Members, second: Members) -> dict[str, list[Difference]]:
        """The differences under each name."""
        first, second = oci.by_role(first), oci.by_role(second)
        renamed = self._renamed(first, second)
        found: dict[str, list[Difference]] = {}
        parents = {name.rpartition("/")[0] for name in (*first, *second)}
        for name in sorted(first.keys() | (second.keys() - renamed.values())):
            one, other = first.get(name), second.get(renamed.get(name, name))
            if (one is None or other is None) and name in parents:
                continue  # what is in the folder speaks for it
            differences = self.members(prefix + name, one, other)
            if name in renamed:
                differences += self._names(prefix, name, renamed[name])
            if name.endswith(".dist-info/RECORD") or any(each and each.follows for each in (one, other)):
                differences = [replace(each, follows=each.cause is not Cause.FILE_ORDER) for each in differences]
            if differences:
                found[name] = differences
        self._fold_hashes(
            prefix, {name: (first.get(name), second.get(renamed.get(name, name))) for name in found}, found
        )
        if any(not each.follows for group in found.values() for each in group):
            found = {name: [each for each in group if not each.follows] for name, group in found.items()}
        return {name: group for name, group in found.items() if group}

    def members(self, where: str, first: Member | None, second: Member | None) -> list[Difference]:
        if first is None or second is None:
            return self._alone(where, first, second)
        if first.kind != second.kind:
            return [Difference(Cause.UNKNOWN, where, "It is another kind of file.", changed(first.kind, second.kind))]
        found = self._facts(where, first.facts, second.facts)
        inner = self if self.budget else Comparison(self.hints, Budget.for_size(first.size + second.size))
        try:
            if not same_content(first, second):
                found += inner.contents(where, first.read(), second.read())
        except NotOpened as reason:
            found.append(self._unopened(where, str(reason), first.size, second.size))
        except OSError as error:
            found.append(self._unopened(where, error.strerror or "it is unreadable", first.size, second.size))
        return found

    def contents(self, where: str, first: bytes, second: bytes) -> list[Difference]:
        if first == second:
            return []
        kind = archives.format_of(first)
        if kind is None or kind != archives.format_of(second):
            return self._flat(where, first, second)
        found = []
        if kind == "gzip":
            (facts, start), (other_facts, other_start) = archives.gzip_header(first), archives.gzip_header(second)
            found = self._facts(where, facts, other_facts)
            if found and first[start:] == second[other_start:]:
                return found
        try:
            found += self._opened(where, kind, first, second)
        except NotOpened as reason:
            found.append(self._unopened(where, str(reason), len(first), len(second)))
        summary = f"What the {kind} file holds is the same, but it was packed differently."
        remedy = "Pin the version of the tool that packs it, its compression level and its number of threads."
        return found or [Difference(Cause.UNKNOWN, where, summary, _sizes(len(first), len(second)), remedy)]

    def _opened(self, where: str, kind: str, first: bytes, second: bytes) -> list[Difference]:
        if self.depth >= MAX_DEPTH:
            raise NotOpened(f"it lies inside {MAX_DEPTH} other archives or compressions")
        budget = self.budget or Budget()
        inner = Comparison(self.hints, budget, self.depth + 1)
        if archives.is_stream(kind):
            return inner.contents(where, archives.unpack(kind, first, budget), archives.unpack(kind, second, budget))
        one, other = archives.members_of(kind, first, budget), archives.members_of(kind, second, budget)
        found = [each for group in inner.listings(f"{where}!", one, other).values() for each in group]
        order, other_order = [name for name in one if name in other], [name for name in other if name in one]
        if moved := next(((a, b) for a, b in zip(order, other_order, strict=True) if a != b), None):
            summary = "The archive has the same members in a different order."
            diff = changed(*map(self.hints.masker.mask, moved))
            remedy = "Pack with `tar --sort=name`." if kind == "tar" else ""
            found.append(Difference(Cause.FILE_ORDER, where, summary, diff, remedy, follows=bool(oci.roots(one))))
        return causes_only(found)

    def _flat(self, where: str, first: bytes, second: bytes) -> list[Difference]:
        if first.startswith(MAGIC) and second.startswith(MAGIC):
            rows = text.compare(where, dump(first), dump(second), self.hints, listing=True)
            summary = "The database has the same rows, but its file was written to."
            remedy = "Compare the rows with a probe (`sqlite3 FILE .dump`), and leave the file out of the outputs."
            return rows or [Difference(Cause.UNKNOWN, where, summary, _sizes(len(first), len(second)), remedy)]
        if not is_text(first) or not is_text(second):
            return binary.compare(where, first, second, self.hints)
        one, other = (data.decode(errors="surrogateescape") for data in binary.searched(first, second))
        return text.compare(where, one, other, self.hints)

    def _facts(self, where: str, first: dict[str, str], second: dict[str, str]) -> list[Difference]:
        found: dict[Cause, Difference] = {}
        for fact in first | second:
            if first.get(fact) != second.get(fact):
                one, other = (self.hints.masker.mask(facts.get(fact, "none")) for facts in (first, second))
                cause, summary, remedy = _FACTS.get(fact) or (
                    min(text.causes(one, other, self.hints)),
                    f"The {fact} differs.",
                    _GZIP if fact == "gzip name" else "",
                )
                diff = changed(f"{fact} {one}", f"{fact} {other}")
                found.setdefault(cause, Difference(cause, where, summary, diff, remedy, metadata=True))
        return list(found.values())

    def _alone(self, where: str, first: Member | None, second: Member | None) -> list[Difference]:
        member = first or second
        if member is None:
            return []
        line = [f"{self.hints.masker.mask(where)} ({member.kind}, {member.size:,} bytes)"]
        if first is None:
            return [Difference(Cause.NEW_FILE, where, "Only the second run left it.", marked("+", line)[0])]
        return [Difference(Cause.MISSING_FILE, where, "Only the first run left it.", marked("-", line)[0])]

    def _unopened(self, where: str, reason: str, size: int, other_size: int) -> Difference:
        self.hints.leave_out(where, f"{{}} differs, and was not opened: {reason}.")
        return Difference(Cause.UNKNOWN, where, f"It differs, and was not opened: {reason}.", _sizes(size, other_size))

    def _renamed(self, first: Members, second: Members) -> dict[str, str]:
        """Members whose names differ only by a time, a path or an id."""
        gone = [name for name in first if name not in second and not first[name].follows]
        new = [name for name in second if name not in first and not second[name].follows]
        pairs = text.pair(gone, new, self.hints)[0] if gone and new else []
        return {a: b for a, b in pairs if not self._name_causes(a, b) & {Cause.UNKNOWN, Cause.FILE_ORDER}}

    def _name_causes(self, first: str, second: str) -> set[Cause]:
        # Archivers drop the leading slash of an absolute path.
        return text.causes(f"/{first}", f"/{second}", self.hints)

    def _names(self, prefix: str, first: str, second: str) -> list[Difference]:
        diff = changed(self.hints.masker.mask(first), self.hints.masker.mask(second))
        return [
            Difference(cause, prefix + first, text.SUMMARIES[cause].replace("It", "Its name", 1), diff)
            for cause in sorted(self._name_causes(first, second))
        ]

    def _fold_hashes(
        self, prefix: str, pairs: dict[str, tuple[Member | None, Member | None]], found: dict[str, list[Difference]]
    ) -> None:
        """Compare lists of checksums again, without the hashes of the members that are known to differ."""
        both = {name: (one, other) for name, (one, other) in pairs.items() if one and other}
        known: dict[bytes, int] | None = None
        for name, (one, other) in both.items():
            own = [each for each in found[name] if each.where == prefix + name and not each.metadata]
            suspect = any(each.cause in _RESTATES_HASHES and not each.follows for each in own)
            if len(both) < 2 or not suspect or max(one.size, other.size) > MAX_LIST:
                continue
            try:
                data, other_data = one.read(), other.read()
            except (NotOpened, OSError):
                continue
            if is_text(data) and has_hash(data):
                known = known or digests(member for pair in both.values() for member in pair)
                bare, other_bare = without(data, known), without(other_data, known)
                if bare != data:
                    rest = self.contents(prefix + name, bare, other_bare)
                    found[name] = [each for each in found[name] if each not in own] + rest


def is_text(data: bytes) -> bool:
    start = data[:8192]
    return b"\0" not in start and start.decode(errors="replace").count("\ufffd") <= 1 + len(start) // 20


def _sizes(first: int, second: int) -> str:
    return changed(f"{first:,} bytes", f"{second:,} bytes")


def has_hash(data: bytes) -> bool:
    return bool(_HASH.search(data))


def digests(members: Iterable[Member]) -> dict[bytes, int]:
    """The members' hashes as they are usually written, each with its member's size."""
    known = {}
    for member in members:
        try:
            data = member.read()
        except (NotOpened, OSError):
            continue
        for algorithm in ("md5", "sha1", "sha256", "sha384", "sha512"):
            raw = hashlib.new(algorithm, data, usedforsecurity=False).digest()
            for form in (raw.hex().encode(), base64.b64encode(raw), base64.urlsafe_b64encode(raw)):
                known[form.rstrip(b"=")] = member.size
    return known


def without(data: bytes, known: dict[bytes, int]) -> bytes:
    """A text without those hashes, and without the sizes of the files whose hashes it has."""
    sizes = set()

    def drop(match: re.Match[bytes]) -> bytes:
        if match[1] not in known:
            return match[0]
        sizes.add(str(known[match[1]]).encode())
        return b"(hash)"

    data = _HASH.sub(drop, data)
    return re.sub(rb"\b\d+\b", lambda number: b"(size)" if number[0] in sizes else number[0], data) if sizes else data


def dump(data: bytes) -> str:
    if len(data) > MAX_SEARCHED:
        raise NotOpened(f"it is a database of more than {MAX_SEARCHED // MIB} MiB")
    deadline, lines, size = time.monotonic() + _SECONDS, [], 0
    try:
        with closing(sqlite3.connect(":memory:")) as database:
            database.deserialize(data[:18] + b"\1\1" + data[20:])  # a copy in memory cannot be in WAL mode
            database.execute("PRAGMA trusted_schema = OFF")
            database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_SEARCHED)
            database.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
            for line in database.iterdump():
                if (size := size + len(line)) > 2 * MAX_SEARCHED:
                    raise NotOpened(f"its rows make more than {2 * MAX_SEARCHED // MIB} MiB of text")
                lines.append(line)
    except (sqlite3.Error, ValueError, AttributeError):
        raise NotOpened("SQLite could not list its rows") from None
    return "\n".join(lines)
