"""Git's tree objects: reading them, cutting them down to a region, and comparing them."""

import hashlib
import re
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from enum import Enum
from functools import lru_cache
from typing import Any, Generic, NamedTuple, TypeVar, cast

from mergebot.footprint.regions import EVERYTHING, NOTHING, Region, join
from mergebot.planning.limits import PARSED_BYTES

K = TypeVar("K")
V = TypeVar("V")


class Memo(Generic[K, V]):
    """A bounded cache that is cheap enough to ask once for every folder of a tree.

    It has two generations: when the young one is full, whatever was not asked for during its life is dropped.

    The capacity has to suit the largest repository, so a small one would fill it with years of old trees. `age` keeps
    it in proportion to the repository instead.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity, self._weight = capacity, 0
        self._this_round = self._heaviest_round = 0
        self._young: dict[K, tuple[V, int]] = {}
        self._old: dict[K, tuple[V, int]] = {}

    def get(self, key: K) -> V | None:
        if kept := self._young.get(key):
            return kept[0]
        if kept := self._old.pop(key, None):
            return self.keep(key, *kept)
        return None

    def keep(self, key: K, value: V, weight: int = 1) -> V:
        if self._weight >= self._capacity:
            self._turn_over()
        self._young[key] = value, weight
        self._weight += weight
        self._this_round += weight
        return value

    def age(self) -> None:
        """End a round of work. The young generation counts as full if it outweighs what any one round has added."""
        self._heaviest_round, self._this_round = max(self._heaviest_round, self._this_round), 0
        if self._weight > self._heaviest_round:
            self._turn_over()

    def clear(self) -> None:
        self._old, self._young, self._weight = {}, {}, 0

    def _turn_over(self) -> None:
        self._old, self._young, self._weight = self._young, {}, 0


T = TypeVar("T")

Walk = Generator[Any, T, T]
"""A recursive function that yields its inner calls, and is sent their results."""

# Each takes a number of bytes, or None. Of a file that has more, it gives only one more than that.
ReadObject = Callable[[str, int | None], bytes]
ReadObjects = Callable[[Sequence[str], int | None], Iterable[tuple[str, bytes]]]

_WORTH_A_BATCH = 50
_LARGEST_KEPT = 16 << 20
_ROW = {size: re.compile(rb"([0-7]+) ([^\0]*)\0(.{%d})" % size, re.DOTALL) for size in (20, 32)}
_HASH = {20: "sha1", 32: "sha256"}


_OF_ANY_SIZE: dict[object, int | None] = {}


class TooLarge(ValueError):
    def __init__(self) -> None:
        super().__init__(f"it is larger than {PARSED_BYTES // 2**20} MiB")


def of_any_size(parser: Callable[[bytes], T], most: int | None = None) -> Callable[[bytes], T]:
    """Marks a parser that only searches its file, or that itself refuses one of more than `most` bytes."""
    _OF_ANY_SIZE[parser] = most
    return parser


class Kind(Enum):
    FILE = 0o10
    FOLDER = 0o04
    LINK = 0o12
    SUBMODULE = 0o16


_FOLDER, _SUBMODULE = Kind.FOLDER, Kind.SUBMODULE  # before Python 3.12, looking up a member is slow


@lru_cache(maxsize=64)
def kind_of(mode: bytes) -> Kind:
    """Old trees hold modes such as 040000 and 100664. Like git, take any unknown type for a submodule."""
    return next((kind for kind in Kind if kind.value == int(mode, 8) >> 12 & 0o17), Kind.SUBMODULE)


class Entry(NamedTuple):
    mode: bytes
    oid: bytes

    @property
    def kind(self) -> Kind:
        return kind_of(self.mode)


def decode(name: bytes) -> str:
    return name.decode("utf-8", "surrogateescape")


def unwind(walk: Walk[T]) -> T:
    """Run a walk on a stack of its own, since trees may be deeper than Python's."""
    stack: list[Walk[Any]] = [walk]
    result = None
    while stack:
        try:
            stack.append(stack[-1].send(result))
            result = None
        except StopIteration as finished:
            stack.pop()
            result = finished.value
    return cast(T, result)


class Objects:
    """One repository's objects. All that is remembered is keyed by object id, so it holds for every tree."""

    def __init__(
        self, read_object: ReadObject, read_objects: ReadObjects | None = None, *, limited: bool = True
    ) -> None:
        self._read_object, self._read_objects, self._limited = read_object, read_objects, limited
        self._contents: Memo[bytes, bytes] = Memo(32 << 20)
        self._listings: Memo[bytes, dict[str, Entry]] = Memo(100_000)
        self._pruned: Memo[tuple[bytes, Region], bytes] = Memo(200_000)
        self._parsed: Memo[tuple[bytes, object], tuple[object]] = Memo(32 << 20)

    def age(self) -> None:
        self._listings.clear()  # several times the size of the contents, and quickly made from them
        for memo in (self._contents, self._pruned, self._parsed):
            memo.age()

    def prefetch(self, oids: Iterable[bytes]) -> None:
        wanted = [oid.hex() for oid in oids if self._contents.get(oid) is None]
        if self._read_objects and len(wanted) >= _WORTH_A_BATCH:
            for oid, content in self._read_objects(wanted, PARSED_BYTES):
                self._keep(bytes.fromhex(oid), content, PARSED_BYTES)

    def _content(self, oid: bytes, most: int | None = None) -> bytes:
        content = self._contents.get(oid)
        if content is None:
            self._keep(oid, content := self._read_object(oid.hex(), most), most)
        return content

    def _keep(self, oid: bytes, content: bytes, most: int | None) -> None:
        if len(content) <= min(most or _LARGEST_KEPT, _LARGEST_KEPT):  # so never the mere start of a file
            self._contents.keep(oid, content, len(content) + 200)

    def blobs(self, oids: Collection[bytes], most: int) -> Iterator[tuple[bytes, bytes]]:
        """For files that are read once, and so are not worth keeping."""
        if self._read_objects and len(oids) >= _WORTH_A_BATCH // 5:
            return ((bytes.fromhex(oid), blob) for oid, blob in self._read_objects([oid.hex() for oid in oids], most))
        return ((oid, self._read_object(oid.hex(), most)) for oid in oids)

    def rows(self, tree: bytes) -> list[tuple[bytes, bytes, bytes]]:
        """The mode, name and id of each entry."""
        return _ROW[len(tree)].findall(self._content(tree))

    def listing(self, tree: bytes) -> Mapping[str, Entry]:
        listing = self._listings.get(tree)
        if listing is None:
            listing = {decode(name): Entry(mode, oid) for mode, name, oid in self.rows(tree)}
            self._listings.keep(tree, listing, len(listing) + 1)
        return listing

    def parsed(self, blob: bytes, parser: Callable[[bytes], T]) -> T:
        """Raises `TooLarge`, since a parsed file can take thirty times its size in memory."""
        kept = self._parsed.get((blob, parser))
        if kept is None:
            limited = self._limited and parser not in _OF_ANY_SIZE
            content = self._content(blob, PARSED_BYTES if limited else _OF_ANY_SIZE.get(parser))
            if limited and len(content) > PARSED_BYTES:
                kept = self._parsed.keep((blob, parser), (TooLarge,), 200)
            else:
                kept = self._parsed.keep((blob, parser), (parser(content),), min(len(content), _LARGEST_KEPT) + 200)
        if kept[0] is TooLarge:
            raise TooLarge
        return cast(T, kept[0])

    def folded(self, tree: bytes, fold: Callable[[list[str], dict[str, T]], T]) -> T:
        """What `fold` makes of a folder's files' names and of its own results for the folders in it."""

        def walk(tree: bytes) -> Walk[T]:
            if (kept := self._parsed.get((tree, fold))) is None:
                files, folders = [], {}
                for mode, name, oid in self.rows(tree):
                    if kind_of(mode) is _FOLDER:
                        folders[decode(name)] = yield walk(oid)
                    else:
                        files.append(decode(name))
                kept = self._parsed.keep((tree, fold), (fold(files, folders),), len(self._content(tree)) + 200)
            return cast(T, kept[0])

        return unwind(walk(tree))

    def pruned(self, tree: bytes, region: Region) -> bytes:
        """The id that git would give this tree if it held only the region. Empty if nothing would be left.

        So the answer depends on the files alone, not on how the region was put together.
        """
        known = self._already_pruned(tree, region)
        return unwind(self._prune(tree, region)) if known is None else known

    def _already_pruned(self, tree: bytes, region: Region) -> bytes | None:
        return tree if region is EVERYTHING else b"" if region is NOTHING else self._pruned.get((tree, region))

    def _prune(self, tree: bytes, region: Region) -> Walk[bytes]:
        before, after = self.rows(tree), []
        names = decode(b"\0".join([row[1] for row in before])).split("\0")
        files = region.files(set(names))
        if len(files) == len(before) and {row[0] for row in before} <= {b"100644", b"100755"}:
            return self._pruned.keep((tree, region), tree)
        for row, name in zip(before, names, strict=False):
            kind = kind_of(row[0])
            if kind is _FOLDER:
                inner = region.folder(name)
                known = self._already_pruned(row[2], inner)
                if oid := (yield self._prune(row[2], inner)) if known is None else known:
                    after.append((row[0], row[1], oid))
            elif region.submodule(name) if kind is _SUBMODULE else name in files:
                after.append(row)
        content = b"".join([b"%s %s\0%s" % row for row in after])
        pruned = content and hashlib.new(_HASH[len(tree)], b"tree %d\0%s" % (len(content), content)).digest()
        return self._pruned.keep((tree, region), pruned)

    def differences(self, before: bytes, after: bytes) -> Iterator[tuple[str, Entry | None, Entry | None]]:
        """Each path that is not the same in two trees, with what each has there. A folder counts as nothing."""
        pending = [("", before, after)]
        while pending:
            folder, *trees = pending.pop()
            old, new = (self.listing(tree) if tree else {} for tree in trees)
            for name in [name for name in old.keys() | new.keys() if old.get(name) != new.get(name)]:
                path, sides = join(folder, name), (old.get(name), new.get(name))
                was, now = (side.oid if side and side.kind is Kind.FOLDER else b"" for side in sides)
                yield path, None if was else sides[0], None if now else sides[1]
                if was != now:
                    pending.append((path, was, now))
