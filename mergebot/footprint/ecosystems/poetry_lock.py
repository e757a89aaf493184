"""poetry.lock, versions 2.0 and 2.1, of a root that installs the repository's other projects by path.

The file does not say who asked for an entry, so each project's are found by the names in its manifest.

Followed: dependencies, by name, under any marker. One that has no entry belongs to another platform or to an extra that
nobody asked for. Counted as settings: all else, less the hash of the root's manifest, which every job reads itself.
"""

import tomllib
from collections import defaultdict

from packaging.utils import canonicalize_name

from mergebot.footprint.ecosystems.documents import require_version, string, table, tables, without
from mergebot.footprint.ecosystems.locks import Graph, Key, Lock


def read(text: str) -> Lock:
    document = tomllib.loads(text)
    metadata = table(document, "metadata")
    require_version(metadata.get("lock-version"), "2.0", "2.1")
    forks = defaultdict(list)
    for package in tables(document.get("package")):
        forks[canonicalize_name(string(package.get("name")))].append(package)

    def find(name: str, _range: str = "") -> list[Key]:
        return [("package", canonicalize_name(name))] if canonicalize_name(name) in forks else []

    graph = Graph(text)
    for name, packages in forks.items():
        needs = (key for package in packages for need in table(package, "dependencies") for key in find(need))
        graph.add(("package", name), packages, needs)
        if any(table(package, "source").get("type") != "directory" for package in packages):
            graph.install(name, ("package", name))
    settings = [without(document, "package", "metadata"), without(metadata, "content-hash")]
    return graph.finish(settings=settings, root=[], locate=None, find=find)
