"""yarn.lock, of Yarn 1 and of Yarn 2 and later. An entry is headed by the descriptors, `name@range`, that it answers.

Followed: dependencies and optional ones. A descriptor that heads no entry, as when a resolution or a catalog has
replaced it, stands for every entry of that name. Yarn 1 lists no members, so theirs are found by what their manifests
ask for. Later versions add entries that nothing refers to, for patches and package extensions. Each counts with its
namesakes, or else for all. Counted as settings: `__metadata`.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from mergebot.footprint.ecosystems.documents import Table, Unreadable, require_version, string, table, without
from mergebot.footprint.ecosystems.locks import WHOLE_FILE, Graph, Key, Lock, PlainYaml

_WORD = r'"[^"\\]*"|[^\s":][^\s"]*'
_LINE = re.compile(rf"((?:  ){{1,2}})({_WORD})(?::| ({_WORD}))")

_Index = Mapping[str, Mapping[str, Key]]  # by name, then by range


def read(text: str) -> Lock:
    is_classic = "# yarn lockfile v1\n" in text[:200]
    document = _classic(text) if is_classic else table(next(PlainYaml().documents(text), None))
    if not is_classic:
        require_version(table(document, "__metadata").get("version"), "4", "5", "6", "7", "8", "9", "10")

    entries: dict[Key, Table] = {}
    index: dict[str, dict[str, Key]] = defaultdict(dict)
    for heading, entry in without(document, "__metadata").items():
        # A descriptor is an entry of its own, so that a new one in the same heading disturbs nobody.
        for descriptor in (one.strip('"') for one in heading.split(", ")):
            name, at, wanted = descriptor[1:].partition("@")
            key: Key = ("descriptor", descriptor)
            if key in entries or not at:
                raise Unreadable("a descriptor is repeated, or has no range")
            entries[key], index[descriptor[0] + name][wanted] = table(entry), key

    find = partial(_find, dict(index))
    needs = {
        key: [one for pair in _wanted(entry) for one in find(*pair) or [WHOLE_FILE]] for key, entry in entries.items()
    }
    members: dict[str, list[Key]] = defaultdict(list)
    for key, entry in entries.items():
        if folder := string(entry.get("resolution", "")).partition("@workspace:")[2]:
            members[folder].append(key)
    shared = list(members.get(".", ()))
    referred_to = {key for some in (*needs.values(), *members.values()) for key in some}
    for namesakes in [] if is_classic else index.values():
        added = [key for key in namesakes.values() if key not in referred_to]
        for key in namesakes.values():
            needs[key] += added
        shared += added if len(added) == len(namesakes) else []

    graph = Graph(text)
    for key, entry in entries.items():
        graph.add(key, entry, needs[key])
        graph.install(key[1][: key[1].index("@", 1)], key)
    return graph.finish(
        settings=document.get("__metadata"),
        root=shared,
        locate=None if is_classic else lambda folder, _: members.get(posixpath.normpath(folder), ()),
        find=find,
    )


def _classic(text: str) -> Table:
    """Yarn 1's own format: headings, with fields and one level of tables beneath them."""
    document: dict[str, object] = {}
    levels: list[dict[str, object]] = [document]
    for line in text.split("\n"):
        if not line or line[0] == "#":
            continue
        if field := _LINE.fullmatch(line):
            depth, key, value = len(field[1]) // 2, field[2].strip('"'), field[3]
        elif line[0] != " " and line[-1] == ":":
            depth, key, value = 0, line[:-1], None
        else:
            raise Unreadable("a line is not understood")
        if depth >= len(levels) or key in levels[depth]:
            raise Unreadable("a line is out of place")
        del levels[depth + 1 :]
        if value is None:
            levels.append({})
        levels[depth][key] = levels[-1] if value is None else value.strip('"')
    return document


def _wanted(entry: Table) -> Iterator[tuple[str, str]]:
    for section in ("dependencies", "optionalDependencies"):
        yield from ((name, string(wanted)) for name, wanted in table(entry, section).items())


def _find(index: _Index, name: str, wanted: str) -> Sequence[Key]:
    ranges = index.get(name, {})
    return [ranges[one] for one in (wanted, f"npm:{wanted}") if one in ranges] or list(ranges.values())
