"""Cargo: workspaces, and crates that stand alone.

Packages: every crate: members by glob or by path dependency, excluded crates, and those that stand alone, also
under a `[workspace]` of their own with no other member.

Edges: path dependencies of every kind and target, renamed or inherited; patched crates; `patch` and `paths` in
`.cargo/config.toml`.

Other files: the folder of any target or build script outside the crate; readme and licence files.

Every member reads: the paths in `[patch]` and `[replace]`, since any published crate may depend on them. With no
`Cargo.lock`, it also reads all the members' manifests, since Cargo resolves a whole workspace to build one crate.
"""

import tomllib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from mergebot.footprint.ecosystems.documents import (
    Table,
    Unreadable,
    array,
    find,
    load,
    one_or_more,
    parse_toml,
    require_version,
    salvage_name,
    string,
    table,
    tables,
    text,
    texts,
    without,
)
from mergebot.footprint.ecosystems.folders import Folders, parent, resolve
from mergebot.footprint.ecosystems.locks import WHOLE_FILE, Graph, Key, Lock
from mergebot.footprint.ecosystems.model import Ecosystem, Pinning, Project, Texts, nearest
from mergebot.footprint.model import Files
from mergebot.footprint.regions import Region, is_within, join, lineage

_KINDS = ("dependencies", "dev-dependencies", "build-dependencies", "dev_dependencies", "build_dependencies")
_TARGETS = ("bin", "test", "bench", "example")


def _read(files: Files, declared: Region) -> list[Project]:
    crates = {parent(path): Project("cargo", parent(path)) for path in find(files, "Cargo.toml")}
    manifests: dict[str, Table] = {}
    for folder, crate in crates.items():
        with crate.reading(_manifest(folder)):
            manifests[folder] = load(files, _manifest(folder), parse_toml)
            crate.name = text(table(manifests[folder], "package").get("name"))
        if crate.doubt and not crate.too_large:
            crate.name = files.parsed(_manifest(folder), salvage_name) or ""
        crate.eligible = bool(crate.name or crate.doubt)

    for folder, manifest in manifests.items():
        crate = crates[folder]
        with crate.reading(_manifest(folder)):
            root = _root_of(folder, crates, manifests)
            inherited = table(manifests[root], "workspace")
            _add_dependencies(crate, manifest, root, inherited)
            _add_files(crate, manifest, root, inherited)
            if root != folder and (patches := _patches(manifests[root], root)):
                names = (text(spec.get("package")) or name for name, spec in _dependencies(manifest))
                crate.uses.update(path for name in names for path in patches.get(name, ()))
            elif "workspace" not in manifest:
                crate.uses.update(*_patches(manifest, folder).values())

    folders = Folders(crates)
    for folder, manifest in manifests.items():
        if "workspace" in manifest:
            _gather_workspace(crates[folder], manifest, crates, folders)
    _free_lone_crates(crates)
    if crates:
        _add_configs(files, crates, folders)
    return list(crates.values())


def _manifest(folder: str) -> str:
    return join(folder, "Cargo.toml")


def _root_of(folder: str, crates: Mapping[str, Project], manifests: Mapping[str, Table]) -> str:
    """The folder from whose `[workspace]` a crate inherits: its own, if there is no other."""
    if named := text(table(manifests[folder], "package").get("workspace")):
        if (root := resolve(folder, named)) not in manifests:
            raise Unreadable("its workspace's manifest cannot be read")
        return root
    for root in lineage(folder):
        if root in crates and root not in manifests:
            raise Unreadable(f"{_manifest(root)}, which may be its workspace, cannot be read")
        if "workspace" in manifests.get(root, ()):
            return root
    return folder


def _dependencies(manifest: Table) -> Iterator[tuple[str, Table]]:
    for section in (manifest, *table(manifest, "target").values()):
        for kind in _KINDS:
            for name, spec in table(section, kind).items():
                yield name, _detailed(spec)


def _detailed(spec: object) -> Table:
    return {} if isinstance(spec, str) else table(spec)


def _add_dependencies(crate: Project, manifest: Table, root: str, inherited: Table) -> None:
    for name, spec in _dependencies(manifest):
        base = crate.directory
        if spec.get("workspace"):
            if name not in table(inherited, "dependencies"):
                raise Unreadable(f"its workspace does not define the dependency {name!r}")
            base, spec = root, _detailed(table(inherited, "dependencies")[name])
        if "base" in spec:
            raise Unreadable(f"the path of {name!r} depends on Cargo's configuration")
        if "path" in spec:
            crate.uses.add(resolve(base, text(spec["path"])))


def _add_files(crate: Project, manifest: Table, root: str, inherited: Table) -> None:
    package = table(manifest, "package")
    for key in ("readme", "license-file"):
        base, value = crate.directory, package.get(key)
        if isinstance(value, dict):
            base, value = root, table(inherited, "package").get(key)
        if value and value is not True:
            crate.reads.add(resolve(base, text(value)))

    targets = [manifest.get("lib"), *(target for kind in _TARGETS for target in array(manifest.get(kind)))]
    sources = [*(table(target).get("path") for target in targets), *one_or_more(package.get("build"))]
    for source in sources:
        if source and source is not True:
            path = resolve(crate.directory, text(source))
            if not is_within(path, crate.directory):
                crate.reads.add(parent(path) or path)  # its modules lie beside it


def _patches(manifest: Table, folder: str) -> dict[str, set[str]]:
    """The folders that stand in for published crates, by the crate's name."""
    patches: dict[str, set[str]] = {}
    for section in (*table(manifest, "patch").values(), manifest.get("replace")):
        for key, value in table(section).items():
            if "path" in (spec := _detailed(value)):
                name = text(spec.get("package")) or key.replace("@", ":").partition(":")[0]
                patches.setdefault(name, set()).add(resolve(folder, text(spec["path"])))
    return patches


def _gather_workspace(root: Project, manifest: Table, crates: Mapping[str, Project], folders: Folders) -> None:
    shared = root.share()
    pending = list(folders.under(root.directory))  # all of them, if the list of members cannot be read
    excluded: set[str] = set()
    with shared.reading(_manifest(root.directory)):
        workspace = table(manifest, "workspace")
        members = texts(workspace.get("members"))
        named = {resolve(root.directory, member) for member in members}
        for path in texts(workspace.get("exclude")):
            # Cargo excludes whole folders, and a member listed without a glob wins over that.
            inside = folders.under(resolve(root.directory, path))
            excluded.update(folder for folder in inside if named.isdisjoint(lineage(folder)))
        pending = [root.directory, *folders.matching(root.directory, members)]
        # Any published crate may depend on a patched one, and only the lock file knows which do.
        shared.uses.update(*_patches(manifest, root.directory).values())

    seen = set(excluded)
    while pending:
        folder = pending.pop()
        if folder in crates and folder not in seen:
            seen.add(folder)
            crates[folder].workspace = root.directory
            pending += (path for path in crates[folder].uses if is_within(path, root.directory))


def _free_lone_crates(crates: Mapping[str, Project]) -> None:
    """A `[workspace]` with no other member only keeps a crate out of the workspace around it."""
    inhabited = {crate.workspace for folder, crate in crates.items() if crate.workspace != folder}
    for folder, crate in crates.items():
        if folder and folder not in inhabited and crate.name and crate.shared and not crate.shared.doubt:
            crate.uses |= crate.shared.uses
            crate.shared = crate.workspace = None


def _add_configs(files: Files, crates: Mapping[str, Project], folders: Folders) -> None:
    """`.cargo/config.toml` can patch the dependencies of every crate below it."""
    for path in find(files, "config.toml"):
        folder = parent(parent(path))
        if path != join(folder, ".cargo/config.toml"):
            continue
        for crate in (crates[inside] for inside in folders.under(folder)):
            with crate.reading(path):
                config = load(files, path, parse_toml)
                crate.uses.update(*_patches(config, folder).values())
                crate.uses.update(resolve(folder, override) for override in texts(config.get("paths")))


def _read_lock(source: str) -> Lock:
    """Cargo.lock, versions 3 and 4.

    Followed: dependencies by name, version and source; `replace`. Counted as settings: `[[patch.unused]]`,
    `[metadata]`.
    """
    document = tomllib.loads(source)
    require_version(document.get("version"), 3, 4)
    crates = [(_key(crate), crate) for crate in tables(document.get("package"))]
    by_name: dict[str, list[Key]] = defaultdict(list)
    local: dict[str, list[Key]] = defaultdict(list)
    for key, crate in crates:
        by_name[key[1]].append(key)
        if "source" not in crate:
            local[key[1]].append(key)

    graph = Graph(source)
    for key, crate in crates:
        references = [*array(crate.get("dependencies")), *([crate["replace"]] if "replace" in crate else [])]
        graph.add(key, crate, (found for reference in references for found in _referred_to(string(reference), by_name)))
    return graph.finish(settings=without(document, "package"), root=(), locate=lambda _, name: local.get(name, ()))


def _key(crate: Table) -> Key:
    return ("crate", string(crate.get("name")), string(crate.get("version")), string(crate.get("source", "")))


def _referred_to(reference: str, by_name: Mapping[str, Sequence[Key]]) -> list[Key]:
    """A reference is `name`, `name version` or `name version (source)`. An ambiguous one means all that it fits."""
    name, _, rest = reference.partition(" ")
    version, _, source = rest.partition(" ")
    source = _unpinned(source.removeprefix("(").removesuffix(")"))
    fitting = [key for key in by_name.get(name, ()) if version in ("", key[2]) and source in ("", _unpinned(key[3]))]
    return fitting or [WHOLE_FILE]


def _unpinned(source: str) -> str:
    """A git entry's source ends in `#commit`, which references leave out."""
    return source.partition("#")[0]


def _has_dependencies(source: str) -> bool:
    manifest = tomllib.loads(source)
    wanted = [spec for _, spec in (*_dependencies(manifest), *_dependencies(table(manifest, "workspace")))]
    return any({"path", "workspace"}.isdisjoint(spec) for spec in wanted)


def _lock_folder(files: Texts, folder: str) -> str:
    """Cargo refuses a crate that is inside a workspace and neither a member nor excluded."""

    def claims(root: str) -> bool:
        manifest = tomllib.loads(files[join(root, "Cargo.toml")])
        workspace = table(manifest, "workspace")
        named = any(resolve(root, member) == folder for member in texts(workspace.get("members")) if ".." not in member)
        excluded = any(is_within(folder, resolve(root, path)) for path in texts(workspace.get("exclude")))
        return "workspace" in manifest and (named or not excluded)

    own = tomllib.loads(files[join(folder, "Cargo.toml")])
    if elsewhere := text(table(own, "package").get("workspace")):
        return resolve(folder, elsewhere)
    return folder if "workspace" in own else nearest(folder, claims)


ECOSYSTEM = Ecosystem(
    name="cargo",
    manifests=("Cargo.toml", "config.toml"),
    read=_read,
    slicers={"Cargo.lock": _read_lock},
    locks_root_by_name=True,
    pinning=Pinning(
        ("Cargo.lock",), "Run `cargo generate-lockfile`, and commit Cargo.lock.", _has_dependencies, _lock_folder
    ),
)
