"""package-lock.json, versions 2 and 3, whose entries are keyed by where they are installed.

Followed: the nearest `node_modules`, as Node looks; links; dev, optional and peer dependencies; anything installed
inside a package's own folder. Counted as settings: all but `packages`, and version 2's copy of it for npm 6.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping

from mergebot.footprint.ecosystems.documents import Table, Unreadable, array, require_version, string, table, without
from mergebot.footprint.ecosystems.locks import WHOLE_FILE, Graph, Key, Lock

_SECTIONS = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")
_MAX_PATH = 4096


def read(text: str) -> Lock:
    document = table(json.loads(text))
    require_version(document.get("lockfileVersion"), 2, 3)
    entries = {location: table(entry) for location, entry in table(document.get("packages")).items()}

    # Whatever is in a folder's own node_modules can be imported there, and so can the folder itself, by its link.
    attached: dict[str, list[Key]] = defaultdict(list)
    for location, entry in entries.items():
        if len(location) > _MAX_PATH:
            raise Unreadable("a path is too long")
        if owner := location.rpartition("/node_modules/")[0]:
            attached[owner].append(_key(location))
        if entry.get("link"):
            attached[string(entry.get("resolved"))].append(_key(location))

    graph = Graph(text)
    for location, entry in entries.items():
        graph.add(_key(location), entry, [*_needs(location, entries), *attached.get(location, ())])
        if location.startswith("node_modules/") and "/node_modules/" not in location and not entry.get("link"):
            graph.install(location.removeprefix("node_modules/"), _key(location))
    return graph.finish(
        # Version 2 repeats every entry under `dependencies` for npm 6, which has no workspaces.
        settings=without(document, "packages", "dependencies"),
        root=[_key("")],
        locate=lambda folder, _: [_key(folder)],
    )


def _key(location: str) -> Key:
    return ("installed", location)


def _needs(location: str, entries: Mapping[str, Table]) -> Iterator[Key]:
    entry = entries[location]
    if entry.get("link"):
        yield _key(string(entry.get("resolved")))
    required = _required(entry)
    for section in (*_SECTIONS, "peerDependenciesMeta"):
        for name in table(entry.get(section)):
            found = next((place for place in _places(name, location) if place in entries), None)
            if found is not None:
                yield _key(found)
            elif name in required:
                yield WHOLE_FILE


def _required(entry: Table) -> set[str]:
    """A sound lock file may lack peers, optional packages, and those that come inside their owner's archive."""
    bundled = entry.get("bundleDependencies")
    if bundled is True:
        return set(table(entry.get("devDependencies")))
    excused = {*table(entry.get("optionalDependencies")), *map(string, array(bundled or None))}
    return {*table(entry.get("dependencies")), *table(entry.get("devDependencies"))} - excused


def _places(name: str, location: str) -> Iterator[str]:
    """Where Node looks for a name, nearest first."""
    while location:
        yield f"{location}/node_modules/{name}"
        location = location.rpartition("/")[0]
    yield f"node_modules/{name}"
