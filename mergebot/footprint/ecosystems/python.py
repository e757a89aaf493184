"""Python: uv workspaces, Poetry, and any folder whose pyproject.toml names a project.

Packages: folders whose `pyproject.toml` names a project or uses Poetry. `[tool.uv.workspace]` gives members and
exclusions.

Edges by name: dependencies, extras, dependency groups, build requirements, Poetry's groups, and the development
lists of uv, PDM and Hatch. Names compare as in PEP 503, across the whole repository, whatever the version.

Edges by path: uv's sources (the root's too), Poetry's paths, `@ file:`, `{root:uri}`, `${PROJECT_ROOT}`, source
folders of setuptools, Poetry and Hatch, maturin's crate, pytest's `pythonpath`.

Requirements files: `.txt` and `.in` files with `requirements` in their name or in a folder of that name: names,
bare paths, `-e`, `-f`, `-r` and `-c`. A path counts from the file, from its package and from the repository's root.

Other files: readme, licence and version files outside the folder, and Poetry's `include`.

Every member reads: all that the root's `pyproject.toml` depends on, since members share one environment; but not
members that it lists only under `[project]`.
"""

from collections import defaultdict
from collections.abc import Mapping

from packaging.utils import canonicalize_name

from mergebot.footprint.ecosystems import poetry_lock, pyproject, requirements, uv_lock
from mergebot.footprint.ecosystems.documents import Table, find, load, parse_toml, salvage_name, table, texts
from mergebot.footprint.ecosystems.folders import Folders, basename, fixed_part, parent, resolve
from mergebot.footprint.ecosystems.model import Ecosystem, Project
from mergebot.footprint.ecosystems.python_pins import PINNING
from mergebot.footprint.model import Files
from mergebot.footprint.regions import Region, join, lineage


def _read(files: Files, declared: Region) -> list[Project]:
    return _Reader(files, declared).read()


def _manifest(folder: str) -> str:
    return join(folder, "pyproject.toml")


class _Reader:
    def __init__(self, files: Files, declared: Region) -> None:
        self._files, self._declared = files, declared
        self.projects: dict[str, Project] = {}
        self._manifests: dict[str, Table] = {}
        self._wanted: dict[Project, set[str]] = defaultdict(set)  # names, by who asks for them
        self._sources: dict[str, Mapping[str, list[str]]] = {}
        for path in find(files, "pyproject.toml"):
            self._open(path)

    def read(self) -> list[Project]:
        self._open_legacy_projects()
        folders = Folders(self.projects)
        for folder in folders.under(""):
            project = self.projects[folder]
            with project.reading(_manifest(folder)):
                if folder in self._manifests:
                    self._gather_workspace(project, folders)
                    self._add_declared(project)
        lists = [self._open_list(path) for path in self._requirements_files()]
        self._match_names(lists)
        self._note_wanted()
        for root in [project for project in self.projects.values() if project.shared and not project.doubt]:
            self._share_tools(root)
        return [*self.projects.values(), *lists]

    def _requirements_files(self) -> list[str]:
        return list(filter(requirements.is_requirements_file, find(self._files, *requirements.MANIFESTS)))

    def _open_list(self, path: str) -> Project:
        """A requirements file counts for the project around it, and for whatever else takes it in."""
        owner = next((self.projects[folder] for folder in lineage(path) if folder in self.projects), None)
        if owner and not owner.is_root:
            self._add_file(owner, path)
        alone = Project.of_file("python", requirements.home(path), path)
        self._add_file(alone, path)
        return alone

    def _open(self, path: str) -> None:
        project = Project("python", parent(path))
        with project.reading(path):
            manifest = load(self._files, path, parse_toml)
            project.name = pyproject.name_of(manifest)
            tool = table(manifest, "tool")
            if not (project.name or "dependency-groups" in manifest or "uv" in tool or "poetry" in tool):
                return  # only settings for other tools
            project.eligible, project.manifest = bool(project.name or "poetry" in tool), path
            self._manifests[project.directory] = manifest
        if project.doubt and not project.too_large:
            project.name = self._files.parsed(path, salvage_name) or ""
        self.projects[project.directory] = project

    def _open_legacy_projects(self) -> None:
        """A setup.py is no package, as only running it tells what it needs. Whatever uses it is in doubt.

        In a package of the config, that package's `needs` speak for it.
        """
        for path in find(self._files, "setup.cfg", "setup.py"):
            folder, name = parent(path), self._files.parsed(path, salvage_name)
            if name or basename(path) == "setup.py":
                project = self.projects.setdefault(folder, Project("python", folder, eligible=False))
                if not project.eligible and not project.name:
                    project.name = name or basename(folder)
                    project.manifest = project.manifest or path
                    trouble = f"{path}: only running it tells what it needs"
                    if self._declared.holds(path):
                        project.warning = f"{trouble}, so list that in its package's `needs`"
                    else:
                        project.doubt = trouble

    def _gather_workspace(self, root: Project, folders: Folders) -> None:
        settings = table(self._manifests[root.directory], "tool", "uv")
        if "workspace" not in settings:
            return
        root.shared = root
        members = set(folders.under(root.directory))  # all of them, if the list cannot be read
        with root.reading(_manifest(root.directory)):
            workspace = table(settings, "workspace")
            excluded = folders.matching(root.directory, texts(workspace.get("exclude")))
            members = folders.matching(root.directory, texts(workspace.get("members"))) - excluded
        for member in members - {root.directory}:
            self.projects[member].workspace = root.directory

    def _add_declared(self, project: Project) -> None:
        folder = project.directory
        declared = pyproject.declared(self._manifests[folder])
        self._sources[folder] = declared.sources
        self._wanted[project] |= declared.requirements.names
        for relative in declared.requirements.paths:
            project.uses.add(fixed_part(resolve(folder, relative)))
        for relative in declared.data:
            path = resolve(folder, relative)
            if fixed_part(path) or "/" in path:  # a glob of files in the root matches only what all jobs read
                project.reads.add(fixed_part(path))
        for relative in sorted(declared.requirements.includes):
            self._add_file(project, resolve(folder, relative))

    def _add_file(self, project: Project, path: str) -> None:
        with project.reading(path):
            found = requirements.follow(self._files, path, project.directory)
            self._wanted[project] |= found.names
            project.uses |= found.paths
            project.reads |= found.includes

    def _match_names(self, lists: list[Project]) -> None:
        """A name means every project that bears it: whether CI installs that or a release, we cannot tell."""
        by_name: dict[str, set[str]] = defaultdict(set)
        for folder, project in self.projects.items():
            if project.name:
                by_name[canonicalize_name(project.name)].add(folder)
        unreadable = {
            folder for folder, project in self.projects.items() if project.eligible and folder not in self._manifests
        }
        nameless = {folder for folder in unreadable if not self.projects[folder].name and not self._nested(folder)}

        for project in (*self.projects.values(), *lists):
            folder = project.directory
            with project.reading(_manifest(folder)):
                for name in sorted(self._wanted.get(project, ())):
                    project.uses |= by_name.get(name, nameless)
                    for base in (folder, project.workspace):
                        if base is not None:
                            project.uses.update(
                                resolve(base, path) for path in self._sources.get(base, {}).get(name, ())
                            )
            if (
                project.workspace is None
                and (root := next((up for up in lineage(folder) if up in unreadable), None)) is not None
            ):
                project.doubt = project.doubt or self.projects[root].doubt  # it may be this one's workspace

    def _note_wanted(self) -> None:
        """A root that merely ships the other projects does not pass their dependencies on to all."""
        local = {canonicalize_name(project.name) for project in self.projects.values() if not project.is_root}
        for folder, project in self.projects.items():
            names = self._wanted.get(project, set())
            if not project.is_root:
                names = names | {project.name}
            elif folder in self._manifests and not project.doubt:
                names = names - (local - pyproject.tools(self._manifests[folder]))
            project.wanted = {(name, "") for name in names}

    def _share_tools(self, root: Project) -> None:
        """Members share the root's environment. But a root that merely ships its members does not tie them together."""
        tools = pyproject.declared({**self._manifests[root.directory], "project": {}}).requirements.names
        products = self._wanted[root] - tools
        shipped = {
            folder
            for folder, member in self.projects.items()
            if member.workspace == root.directory and canonicalize_name(member.name) in products
        }
        shared = root.share()
        shared.uses, shared.reads = root.uses - shipped, root.reads

    def _nested(self, folder: str) -> bool:
        around = (self.projects.get(outer) for outer in lineage(parent(folder)))
        return any(project and project.eligible and not project.is_root for project in around)


ECOSYSTEM = Ecosystem(
    name="python",
    manifests=("pyproject.toml", "setup.py", "setup.cfg", *requirements.MANIFESTS),
    read=_read,
    slicers={"uv.lock": uv_lock.read, "poetry.lock": poetry_lock.read},
    pinning=PINNING,
)
