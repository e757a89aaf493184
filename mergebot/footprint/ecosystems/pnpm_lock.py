"""pnpm-lock.yaml, versions 6 and 9.

An importer is a member. A snapshot is a package together with the peers that it was given. Version 9 keeps
snapshots apart from the packages' checksums; version 6 has both under `packages`.

Followed: importers; snapshots with their peers; aliases; `link:`; the catalog entries in use. Counted as settings:
settings, overrides, patches, and all documents before the last.
"""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass

from mergebot.footprint.ecosystems.documents import Table, Unreadable, require_version, string, table, without
from mergebot.footprint.ecosystems.locks import WHOLE_FILE, Graph, Key, Lock, PlainYaml

_SECTIONS = ("dependencies", "devDependencies", "optionalDependencies")


def read(text: str) -> Lock:
    documents = [document for document in PlainYaml().documents(text) if document]
    if not documents:
        raise Unreadable("empty")
    # Earlier documents lock pnpm itself and its plugins, which every member uses.
    *tools, document = map(table, documents)
    version = document.get("lockfileVersion")
    require_version(version, "6.0", "6.1", "9.0")
    packages = table(document.get("packages"))
    file = _File(
        # Without a workspace, version 6 puts the root's lists at the top.
        importers=table(document.get("importers", {".": {section: document.get(section) for section in _SECTIONS}})),
        snapshots=table(document.get("snapshots")) if version == "9.0" else packages,
    )

    graph = Graph(text)
    for folder, importer in file.importers.items():
        graph.add(("importer", folder), importer, file.importer_needs(folder, table(importer)))
    for name, snapshot in file.snapshots.items():
        package = ("package", name if name in packages else _without_peers(name))
        graph.add(("snapshot", name), snapshot, [package, *file.snapshot_needs(table(snapshot))])
        graph.install(name.removeprefix("/")[: name.removeprefix("/").find("@", 1)], ("snapshot", name))
    for name, entry in packages.items():
        graph.add(("package", name), entry)
    for catalog, entries in table(document.get("catalogs")).items():
        for name, entry in table(entries).items():
            graph.add(("catalog", catalog, name), entry)
    return graph.finish(
        settings=[tools, without(document, "importers", "packages", "snapshots", "catalogs")],
        root=[("importer", ".")] if "." in file.importers else [],
        locate=lambda folder, _: [("importer", posixpath.normpath(folder))],
    )


def _without_peers(snapshot: str) -> str:
    """`a@1(patch_hash=f)(b@2(c@3))` is a snapshot of `a@1`. Read from the end, as a path may have brackets too."""
    depth = 0
    for end in range(len(snapshot), 0, -1):
        last = snapshot[end - 1]
        if depth == 0 and last != ")":
            return snapshot[:end]
        depth += (last == ")") - (last == "(")
    return snapshot


@dataclass(frozen=True)
class _File:
    importers: Table
    snapshots: Table

    def importer_needs(self, folder: str, importer: Table) -> Iterator[Key]:
        for section in _SECTIONS:
            for name, need in table(importer.get(section)).items():
                specifier, reference = string(table(need).get("specifier")), string(table(need).get("version"))
                if specifier.startswith("catalog:"):
                    yield ("catalog", specifier.removeprefix("catalog:").strip() or "default", name)
                found = self._resolve(name, reference, folder)
                # A link may lead to any folder, but one made by `workspace:` must lead to a member.
                yield from found or ([WHOLE_FILE] if specifier.startswith("workspace:") else [])

    def snapshot_needs(self, snapshot: Table) -> Iterator[Key]:
        for section in _SECTIONS:
            for name, reference in table(snapshot.get(section)).items():
                yield from self._resolve(name, string(reference), ".")

    def _resolve(self, name: str, reference: str, folder: str) -> list[Key]:
        if reference.startswith("link:"):
            return self._linked(posixpath.normpath(posixpath.join(folder, reference.removeprefix("link:"))))
        # A reference is a version or, for an alias, a snapshot's full name.
        spellings = (f"{name}@{reference}", f"/{name}@{reference}", reference)
        return [("snapshot", spelling) for spelling in spellings if spelling in self.snapshots] or [WHOLE_FILE]

    def _linked(self, target: str) -> list[Key]:
        """The member at `target` or around it: `publishConfig.directory` links to a folder inside one."""
        while target and target not in self.importers:
            target = target.rpartition("/")[0]
        return [("importer", target)] if target else []
