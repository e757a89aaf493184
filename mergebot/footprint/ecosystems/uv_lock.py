"""uv.lock, version 1. Revisions only add fields, which are hashed with the rest.

Followed: every extra and dependency group; forks by version and source, under any marker; the root's requirements
in `[manifest]`. Counted as settings: `requires-python`, resolution markers, options, conflicts, and `[manifest]`
less its list of members.
"""

import json
import posixpath
import tomllib
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from operator import itemgetter

from mergebot.footprint.ecosystems.documents import Table, array, require_version, string, table, tables, without
from mergebot.footprint.ecosystems.locks import WHOLE_FILE, Graph, Key, Lock

_LOCAL_SOURCES = ("editable", "virtual", "directory")
_GROUPS = ("optional-dependencies", "dev-dependencies", "dependency-groups")


def read(text: str) -> Lock:
    document = tomllib.loads(text)
    require_version(document.get("version"), 1)
    packages = [(_key(package), package) for package in tables(document.get("package"))]
    by_name: dict[str, list[Key]] = defaultdict(list)
    by_folder: dict[str, list[Key]] = defaultdict(list)
    for key, package in packages:
        by_name[key[1]].append(key)
        source = table(package.get("source"))
        for folder in (string(source[kind]) for kind in _LOCAL_SOURCES if kind in source):
            by_folder[posixpath.normpath(folder)].append(key)

    graph = Graph(text)
    for key, package in packages:
        needs = _listed(package, "dependencies")
        graph.add(key, package, (found for need in needs for found in _resolve(need, by_name)))
        if table(package.get("source")).keys().isdisjoint(_LOCAL_SOURCES):
            graph.install(key[1], key)

    # A root that is no project keeps its requirements in the manifest. They give ranges, so every fork fits.
    manifest = table(document.get("manifest"))
    required = {string(need.get("name")) for need in _listed(manifest, "requirements")}
    members = set(map(string, array(manifest.get("members"))))
    roots = [(key, package) for key, package in packages if key in by_folder.get(".", ())]
    tools = [found for _, root in roots for need in _tools(root, members) for found in _resolve(need, by_name)]
    return graph.finish(
        # Each member has an entry of its own, so a new one need not disturb the others.
        settings=[
            without(document, "package", "manifest"),
            without(manifest, "members"),
            sorted(roots, key=itemgetter(0)),
        ],
        root=[*tools, *(key for name in required for key in by_name.get(name, [WHOLE_FILE]))],
        locate=lambda folder, _: by_folder.get(posixpath.normpath(folder), ()),
    )


def _key(package: Table) -> Key:
    """A package with a dynamic version has none here, and a reference may leave out version and source."""
    source = json.dumps(package["source"], sort_keys=True, default=str) if "source" in package else ""
    return ("package", string(package.get("name")), string(package.get("version", "")), source)


def _listed(owner: Table, main: str) -> Iterator[Table]:
    """The main list and those of every extra and group: CI may install any of them."""
    yield from tables(owner.get(main))
    for kind in _GROUPS:
        for group in table(owner.get(kind)).values():
            yield from tables(group)


def _tools(root: Table, members: Container[str]) -> Iterator[Table]:
    """All that the root depends on, less the members that it merely ships."""
    groups = without(root, "dependencies", "optional-dependencies")
    yield from _listed(groups, "dependencies")
    yield from (need for need in _listed(root, "dependencies") if string(need.get("name")) not in members)


def _resolve(need: Table, by_name: Mapping[str, Sequence[Key]]) -> list[Key]:
    """Markers are not evaluated, since CI may run on any platform."""
    _, name, version, source = _key(need)
    forks = [key for key in by_name.get(name, ()) if version in ("", key[2]) and source in ("", key[3])]
    return forks or [WHOLE_FILE]
