"""npm, Yarn and pnpm workspaces.

Packages: members named by `workspaces` or `pnpm-workspace.yaml`. Globs take `*`, `**`, `?`, `[a-z]`, `{a,b}` and a
leading `!`.

Edges by name: all four kinds of dependency, whatever the version; aliases by `npm:` and `workspace:`; catalogs.

Edges by path: `workspace:`, `file:`, `link:`, `portal:`, `patch:` and bare paths.

TypeScript: in `*tsconfig*.json` and `jsconfig.json`: `extends`, `references`, `files`, `include`, `paths`,
`rootDirs` and `typeRoots`, with inheritance.

Every member reads: the root's dependencies, overrides, resolutions, package extensions and patches.

Not read: pnpm's `package.yaml` and `package.json5`.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote

import yaml

from mergebot.config.parsing import TypedLoader, decode
from mergebot.footprint.ecosystems import npm_lock, pnpm_lock, typescript, yarn_lock
from mergebot.footprint.ecosystems.documents import (
    Table,
    Unreadable,
    find,
    load,
    parse_json,
    salvage_name,
    table,
    text,
    texts,
)
from mergebot.footprint.ecosystems.folders import Folders, basename, parent, resolve
from mergebot.footprint.ecosystems.model import Ecosystem, Pinning, Project, Texts, is_member, nearest
from mergebot.footprint.model import Files
from mergebot.footprint.regions import Region, join, lineage

_LOCKS = (
    "package-lock.json",
    "npm-shrinkwrap.json",
    "pnpm-lock.yaml",
    "yarn.lock",
    "bun.lock",
    "bun.lockb",
    "deno.lock",
)
_KINDS = ("dependencies", "devDependencies", "peerDependencies", "optionalDependencies")
_PATH = re.compile(r"(?:file|link|portal):(.*)|(?:workspace:)?(\.\.?(?:/.*)?|/.*|~/.*)")
_YARN_PATH = re.compile(r"workspace:([^@].*/.*)")  # from the workspace's root
_ALIAS = re.compile(r"(?:npm|workspace):((?:@[^/@]+/)?[^/@]+)(?:@.*)?")
_MOST_OVERRIDES = 10_000  # YAML's aliases can make a small file describe an endless one


@dataclass
class _Workspace:
    root: str
    by_name: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    catalog: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # all catalogs together
    overrides: list[tuple[str, str]] = field(default_factory=list)

    def targets(self, folder: str, name: str, spec: str) -> set[str]:
        """The paths that a dependency may mean. A member counts whatever version is asked for."""
        if spec.startswith("catalog:"):
            entries = (entry for entry in self.catalog.get(name, ()) if not entry.startswith("catalog:"))
            return set(self.by_name.get(name, ())).union(*(self.targets(self.root, name, entry) for entry in entries))
        if spec.startswith("patch:"):  # patch:name@spec#file
            source, _, patch = unquote(spec.removeprefix("patch:")).partition("#")
            base, patch = (self.root, patch[2:]) if patch.startswith("~/") else (folder, patch)
            return self.targets(folder, name, source[1:].partition("@")[2]) | {resolve(base, patch)}
        if path := _PATH.fullmatch(spec):
            return {resolve(folder, path[1] or path[2] or ".")}
        if path := _YARN_PATH.fullmatch(spec):
            return {resolve(self.root, path[1])}
        alias = _ALIAS.fullmatch(spec)
        found = set(self.by_name.get(name, ())).union(self.by_name.get(alias[1], ()) if alias else ())
        if not found and spec.startswith("workspace:"):
            raise Unreadable(f"no member of the workspace is named {name!r}")
        return found


def _parse_yaml(content: bytes) -> Table:
    try:
        return table(yaml.load(decode(content), TypedLoader))
    except (yaml.YAMLError, LookupError, AttributeError) as error:  # the last two: a tag that misfits its value
        raise Unreadable("it is not valid YAML") from error


def _read(files: Files, declared: Region) -> list[Project]:
    pnpm_roots = {parent(path) for path in find(files, "pnpm-workspace.yaml")}
    projects = {folder: Project("npm", folder, eligible=False) for folder in sorted(pnpm_roots)}
    manifests: dict[str, Table] = {}
    for path in find(files, "package.json"):
        project = projects[parent(path)] = Project("npm", parent(path), eligible=False)
        with project.reading(path):
            manifests[project.directory] = load(files, path, parse_json)
            project.name = text(manifests[project.directory].get("name"))
        if project.doubt and not project.too_large:
            project.name = files.parsed(path, salvage_name) or ""

    folders = Folders(projects)
    workspaces: dict[str, _Workspace] = {}
    for folder in folders.under(""):  # outer workspaces first, so that an inner one has the last word
        manifest = manifests.get(folder, {})
        if folder in pnpm_roots or _lists_members(manifest):
            root = projects[folder]
            root.shared = root  # Node resolves the root's dependencies from every member
            workspace = workspaces[folder] = _Workspace(folder)
            with root.reading(join(folder, "pnpm-workspace.yaml" if folder in pnpm_roots else "package.json")):
                _gather_members(workspace, _settings(files, folder, manifest), projects, folders)

    configs = typescript.Configs(files, projects)
    everything = [*projects.values(), *configs.strays(projects)]
    for project in everything:
        folder = project.directory
        around = dict.fromkeys((*lineage(folder), project.workspace))
        visible = [workspaces[root] for root in around if root in workspaces] or [_Workspace(folder)]
        with project.reading(join(folder, "package.json")):
            for name, spec in _dependencies(manifests.get(folder, {}), workspaces.get(folder)):
                project.wanted.add((name, spec))
                project.uses |= _targets(visible, folder, name, spec)
        for name in configs.apply(project):
            project.uses |= _targets(visible, folder, name, "*")
    return everything


def _lists_members(manifest: Table) -> bool:
    listed = manifest.get("workspaces")
    return bool(listed.get("packages") if isinstance(listed, dict) else listed)


def _settings(files: Files, root: str, manifest: Table) -> list[Table]:
    """Every table in which one of the package managers keeps a workspace's settings."""
    listed = manifest.get("workspaces")
    paths = (join(root, "pnpm-workspace.yaml"), join(root, ".yarnrc.yml"))
    return [
        listed if isinstance(listed, dict) else {"packages": listed},
        {key: manifest.get(key) for key in ("overrides", "resolutions", "catalog", "catalogs")},
        table(manifest, "pnpm"),
        *(load(files, path, _parse_yaml) for path in paths if files.exists(path)),
    ]


def _gather_members(
    workspace: _Workspace, settings: list[Table], projects: Mapping[str, Project], folders: Folders
) -> None:
    globs = [glob for section in settings for glob in texts(section.get("packages"))]
    matched = folders.matching(workspace.root, (glob for glob in globs if not glob.startswith("!")))
    excluded = folders.matching(workspace.root, (glob[1:] for glob in globs if glob.startswith("!")))
    root = projects[workspace.root]
    # The tools differ on which of two conflicting globs wins, so an excluded folder can still be found by name.
    for folder in sorted(matched | {workspace.root}):
        project = projects[folder]
        workspace.by_name[project.name or basename(folder)].add(folder)
        if folder not in excluded and project is not root:
            project.eligible, project.workspace = True, workspace.root
            if not project.name:
                root.doubt = root.doubt or project.doubt  # any member may depend on it

    for section in settings:
        for catalog in (section.get("catalog"), *table(section, "catalogs").values()):
            for name, spec in table(catalog).items():
                workspace.catalog[name].append(_spec(spec))
        extensions = (
            table(extension, kind) for extension in table(section, "packageExtensions").values() for kind in _KINDS
        )
        for overrides in (table(section, "overrides"), table(section, "resolutions"), *extensions):
            workspace.overrides += _flattened(overrides)
        for patch in table(section, "patchedDependencies").values():
            root.reads.add(resolve(workspace.root, text(patch)))


def _spec(value: object) -> str:
    return str(value) if isinstance(value, int | float) else text(value)  # YAML reads `react: 19` as a number


def _flattened(overrides: Table) -> Iterator[tuple[str, str]]:
    """Overrides as plain dependencies: `parent>child@1` and `parent/child` both stand for `child`."""
    pending = list(overrides.items())
    for _ in range(_MOST_OVERRIDES):
        if not pending:
            return
        selector, value = pending.pop()
        if isinstance(value, dict):
            pending += ((selector if key == "." else key, inner) for key, inner in value.items())
        elif names := re.findall(r"(?:^|/|(?<![@ |])>)((?:@[^/@>]+/)?[^/@>]+)", text(selector)):
            yield names[-1], _spec(value)
    raise Unreadable("it has too many overrides")


def _dependencies(manifest: Table, rooted_here: _Workspace | None) -> Iterator[tuple[str, str]]:
    for kind in _KINDS:
        for name, spec in table(manifest, kind).items():
            yield name, text(spec)
    if rooted_here:
        # An override can apply deep inside any member's dependencies, so it counts as the root's own.
        yield from rooted_here.overrides


def _targets(visible: list[_Workspace], folder: str, name: str, spec: str) -> set[str]:
    """What a dependency may mean in any workspace around a folder. One of them has to make sense of it."""
    found: set[str] = set()
    errors = []
    for workspace in visible:
        try:
            found |= workspace.targets(folder, name, spec)
        except Unreadable as error:
            errors.append(error)
    if len(errors) == len(visible):
        raise errors[0]
    return found


def _has_dependencies(source: str) -> bool:
    manifest = table(json.loads(source))
    kinds = ("dependencies", "devDependencies", "optionalDependencies")
    wanted = (str(version) for kind in kinds for version in table(manifest, kind).values())
    return any(not version.startswith(("workspace:", "file:", "link:", "portal:", ".")) for version in wanted)


def _lock_folder(files: Texts, folder: str) -> str:
    def claims(root: str) -> bool:
        if (settings := join(root, "pnpm-workspace.yaml")) in files:
            globs = texts(_parse_yaml(files[settings].encode()).get("packages"))
        else:
            listed = table(json.loads(files[join(root, "package.json")])).get("workspaces")
            globs = texts(listed.get("packages") if isinstance(listed, dict) else listed)
        excluded = [glob[1:] for glob in globs if glob.startswith("!")]
        return is_member(folder, root, (glob for glob in globs if not glob.startswith("!")), excluded)

    root = nearest(folder, claims)
    locked = any(join(root, lock) in files for lock in _LOCKS)
    return root if locked or root == folder else _lock_folder(files, root)  # Yarn's workspaces nest


ECOSYSTEM = Ecosystem(
    name="npm",
    manifests=("package.json", "pnpm-workspace.yaml", ".yarnrc.yml", *typescript.MANIFESTS),
    read=_read,
    slicers={"package-lock.json": npm_lock.read, "pnpm-lock.yaml": pnpm_lock.read, "yarn.lock": yarn_lock.read},
    pinning=Pinning(
        _LOCKS, "Run your package manager's install, and commit its lock file.", _has_dependencies, _lock_folder
    ),
)
