"""Python: uv workspaces, Poetry, and any folder whose pyproject.toml names a project."""

from collections import defaultdict
from collections.abc import Mapping

from mergebot.footprint.ecosystems import pyproject, requirements
from mergebot.footprint.ecosystems.documents import Table, find, load, parse_toml, salvage_name, table, texts
from mergebot.footprint.ecosystems.folders import Folders, basename, child, fixed_part, parent, resolve, upwards
from mergebot.footprint.ecosystems.project import Project
from mergebot.footprint.ecosystems.requirements import normalise
from mergebot.footprint.model import Files

MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", *requirements.MANIFESTS)


def read(files: Files) -> list[Project]:
    reader = _Reader(files)
    return reader.read() if reader.projects else []


def _manifest(folder: str) -> str:
    return child(folder, "pyproject.toml")


class _Reader:
    def __init__(self, files: Files) -> None:
        self._files = files
        self.projects: dict[str, Project] = {}
        self._manifests: dict[str, Table] = {}
        self._wanted: dict[str, set[str]] = defaultdict(set)  # names, by the folder that asks for them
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
        for path in find(self._files, *requirements.MANIFESTS):
            if requirements.is_requirements_file(path):
                owner = next((folder for folder in upwards(path) if folder in self.projects), None)
                if owner is not None and not self.projects[owner].is_root:
                    self._add_file(self.projects[owner], path)
        self._match_names()
        for root in [project for project in self.projects.values() if project.shared and not project.doubt]:
            self._share_tools(root)
        return list(self.projects.values())

    def _open(self, path: str) -> None:
        project = Project("python", parent(path))
        with project.reading(path):
            manifest = load(self._files, path, parse_toml)
            project.name = pyproject.name_of(manifest)
            tool = table(manifest, "tool")
            if not (project.name or "dependency-groups" in manifest or "uv" in tool or "poetry" in tool):
                return  # only settings for other tools
            project.eligible = bool(project.name or "poetry" in tool)
            self._manifests[project.directory] = manifest
        if project.doubt:
            project.name = self._files.parsed(path, salvage_name) or ""
        self.projects[project.directory] = project

    def _open_legacy_projects(self) -> None:
        """A setup.py is no package, as only running it tells what it needs. Whatever uses it is in doubt."""
        for path in find(self._files, "setup.cfg", "setup.py"):
            folder, name = parent(path), self._files.parsed(path, salvage_name)
            if name or basename(path) == "setup.py":
                project = self.projects.setdefault(folder, Project("python", folder, eligible=False))
                if not project.eligible and not project.name:
                    project.name = name or basename(folder)
                    project.doubt = f"{path}: only running it tells what it needs"

    def _gather_workspace(self, root: Project, folders: Folders) -> None:
        uv = table(self._manifests[root.directory], "tool", "uv")
        if "workspace" not in uv:
            return
        root.shared = root
        members = set(folders.under(root.directory))  # all of them, if the list cannot be read
        with root.reading(_manifest(root.directory)):
            workspace = table(uv, "workspace")
            excluded = folders.matching(root.directory, texts(workspace.get("exclude")))
            members = folders.matching(root.directory, texts(workspace.get("members"))) - excluded
        for member in members - {root.directory}:
            self.projects[member].workspace = root.directory

    def _add_declared(self, project: Project) -> None:
        folder = project.directory
        declared = pyproject.declared(self._manifests[folder])
        self._sources[folder] = declared.sources
        self._wanted[folder] |= declared.requirements.names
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
            self._wanted[project.directory] |= found.names
            project.uses |= found.paths
            project.reads |= found.includes

    def _match_names(self) -> None:
        """A name means every project that bears it: whether CI installs that or a release, we cannot tell."""
        by_name: dict[str, set[str]] = defaultdict(set)
        for folder, project in self.projects.items():
            if project.name:
                by_name[normalise(project.name)].add(folder)
        unreadable = {
            folder for folder, project in self.projects.items() if project.eligible and folder not in self._manifests
        }
        nameless = {folder for folder in unreadable if not self.projects[folder].name and not self._nested(folder)}

        for folder, project in self.projects.items():
            with project.reading(_manifest(folder)):
                for name in sorted(self._wanted.get(folder, ())):
                    project.uses |= by_name.get(name, nameless)
                    for base in (folder, project.workspace):
                        if base is not None:
                            project.uses.update(
                                resolve(base, path) for path in self._sources.get(base, {}).get(name, ())
                            )
            if (
                project.workspace is None
                and (root := next((up for up in upwards(folder) if up in unreadable), None)) is not None
            ):
                project.doubt = project.doubt or self.projects[root].doubt  # it may be this one's workspace

    def _share_tools(self, root: Project) -> None:
        """Members share the root's environment. But a root that merely ships its members does not tie them together."""
        tools = pyproject.declared({**self._manifests[root.directory], "project": {}}).requirements.names
        products = self._wanted[root.directory] - tools
        shipped = {
            folder
            for folder, member in self.projects.items()
            if member.workspace == root.directory and normalise(member.name) in products
        }
        shared = root.share()
        shared.uses, shared.reads = root.uses - shipped, root.reads

    def _nested(self, folder: str) -> bool:
        around = (self.projects.get(outer) for outer in upwards(parent(folder)))
        return any(project and project.eligible and not project.is_root for project in around)
