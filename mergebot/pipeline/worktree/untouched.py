"""What to make of the outputs that a build did not write. No I/O.

A build runs on the files that are there. One that it leaves alone may be up to date, as with `tsc --incremental`, or
left over, as last version's wheel is, or somebody's notes. Where the signs do not say which, nothing is stored.
"""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

Paths = frozenset[str]

_VERSION_OR_HASH = re.compile(r"(?<=[-.])(?:\w{8}(?=\.)|g?[0-9a-f]{7,}\b)|\d(?:[-.+]?(?:\d|rc|dev|post))*")
_WORDS = re.compile(r"[A-Z]?[a-z_]+|[A-Z_]+|(?:[A-Z]?[a-z]{2,})+")


@dataclass(frozen=True)
class Build:
    """What was seen of one build. All but the sources are files that match the step's outputs."""

    new: Paths = frozenset()
    rewritten: Paths = frozenset()
    untouched: Paths = frozenset()
    read: Paths = frozenset()
    own: Paths = frozenset()
    """An earlier run left them, and nobody has written them since."""
    restored: Paths = frozenset()
    """Those of its own that came from the store."""
    vouched_for: Paths = frozenset()
    """Git has them as they are, or the step is known to keep its state in them."""
    earlier: Paths = frozenset()
    """What the build before it left, less what this one removed."""
    sources: Paths = frozenset()
    earlier_sources: Paths = frozenset()
    remembers: bool = False
    """It began with files of its own outside its outputs, such as a `.tsbuildinfo`."""
    doubted: Paths = frozenset()
    """The build before it could not vouch for them."""
    new_recipe: bool = False
    """The step's keys or a file such as its Makefile changed, so it may no longer make what it used to."""
    new_setting: bool = False
    """A variable or an input command's output changed, which a tool need not notice."""


@dataclass
class Sorted:
    current: set[str] = field(default_factory=set)
    """Part of the result."""
    stale: set[str] = field(default_factory=set)
    """The step's own, and no longer wanted."""
    doubtful: set[str] = field(default_factory=set)
    missing: set[str] = field(default_factory=set)
    """Removed before the build, which may believe that they are still there."""


def sort_out(build: Build) -> Sorted:
    """An untouched file that is in none of the sets has nothing to do with the step."""
    signs, found = _Signs(build), Sorted()
    for path in build.untouched:
        if path in build.vouched_for:
            found.current.add(path)
        elif path not in build.own:
            if not signs.superseded(path) and signs.may_be_built_by_hand(path):
                found.doubtful.add(path)
        elif signs.superseded(path):  # a step that read it may need it, as a migration needs those before it
            (found.doubtful if path in build.read else found.stale).add(path)
        else:
            (found.current if signs.up_to_date(path) else found.doubtful).add(path)
    if build.remembers:
        written = build.new | build.rewritten
        absent = (build.earlier or _expected_beside(written, build.sources)) - written - build.untouched
        found.missing = {path for path in absent if not signs.superseded(path)}
    return found


def _expected_beside(written: Paths, sources: Paths) -> Paths:
    """With no earlier build to go by: if `src/a.ts` gave `dist/a.js`, then `src/b.ts` should give `dist/b.js`."""
    by_tail = {tail: source for source in sorted(sources) for tail in _tails(_parts(source))}
    rules = set()
    for path in written:
        if tail := next((tail for tail in _tails(_parts(path)) if tail in by_tail), None):
            rules.add((_around(by_tail[tail], tail), _around(path, tail)))
    return frozenset(
        folder + name + ending
        for (source_folder, source_ending), (folder, ending) in rules
        for source in sources
        if source == source_folder + (name := "/".join(_parts(source)).removeprefix(source_folder)) + source_ending
    )


def _around(path: str, tail: tuple[str, ...]) -> tuple[str, str]:
    """What stands before those names in the path, and what after."""
    bare = "/".join(_parts(path))
    return bare.removesuffix("/".join(tail)), path.removeprefix(bare)


class _Signs:
    def __init__(self, build: Build) -> None:
        self._build, self._wrote = build, bool(build.new or build.rewritten)
        self._present, self._removed = _Names(build.sources), _Names(build.earlier_sources - build.sources)
        self._words = {name for source in build.sources for name in _parts(source)}
        added = build.sources - build.earlier_sources
        fresh = _Names(added)
        self._new_shapes = {_shape(path) for path in build.new if not fresh.likeness(path)}
        in_exchange = len(build.new) >= len(build.untouched & build.own)
        self._all_renamed = in_exchange and not (added or build.rewritten or build.remembers)

    def superseded(self, path: str) -> bool:
        """Its source is gone, or a new file has taken its place."""
        likeness = self._present.likeness(path)
        if self._removed.likeness(path) > likeness or _shape(path) in self._new_shapes:
            return True
        return self._all_renamed and path in self._build.own and not likeness

    def up_to_date(self, path: str) -> bool:
        build = self._build
        if path in build.doubted or build.new_recipe or (build.remembers and path in build.restored):
            return False
        if path in build.read or self._present.likeness(path):
            return self._wrote or build.remembers
        nothing_to_do = not (self._wrote or build.new_setting)
        return build.remembers and (nothing_to_do or not self._words.isdisjoint(_words_of_name(path)))

    def may_be_built_by_hand(self, path: str) -> bool:
        build = self._build
        if path in build.earlier or path in build.read or self._present.likeness(path):
            return True
        found_work_done = build.remembers or bool(build.rewritten) or not self._wrote
        return found_work_done and not build.earlier and not path.rpartition("/")[2].startswith(".")


class _Names:
    """Many tools name an output after its source: `src/a/b.ts` gives `dist/a/b.js`, or `site/a/b/index.html`."""

    def __init__(self, sources: Iterable[str]) -> None:
        self._tails = {tail for path in sources for tail in _tails(_parts(path))}

    def likeness(self, path: str) -> float:
        """How many names at the end of the path a source shares. The name `index` alone says little."""
        parts = _parts(path)
        tails = [*_tails(parts), *(_tails(parts[:-1]) if parts[-1] == "index" else ())]
        return max((0.5 if tail == ("index",) else len(tail) for tail in tails if tail in self._tails), default=0)


def _parts(path: str) -> tuple[str, ...]:
    *folders, name = path.split("/")
    return (*folders, name.partition(".")[0] or name)


def _words_of_name(path: str) -> list[str]:
    """`out-a` may come from `src/a`, and `shop` from `crates/shop/src/main.rs`."""
    name = _parts(path)[-1]
    return [name, *re.split(r"[-_]", name)]


def _tails(parts: tuple[str, ...]) -> Collection[tuple[str, ...]]:
    return [parts[at:] for at in range(len(parts))]


def _shape(path: str) -> str:
    """`app-1.2.js` and `app-B3xT9aQe.js` are both `app-#.js`, but `app-settings.js` is itself."""
    return _VERSION_OR_HASH.sub(lambda found: found[0] if _WORDS.fullmatch(found[0]) else "#", path)
