"""Turn projects, which name paths, into packages, which name each other.

- A path into another package is a dependency, also across ecosystems. A symbolic link or a path in a manifest adds all
  that it leads to, ignored or not.
- The roots of the repository and of a workspace are no packages, but every member reads its root's manifests and what
  they depend on. So a root whose tools include all its members makes them all overlap.
- An outer package reads a nested one. The inner one reads the files directly in the folders above it, where tools look
  for settings. Go packages, Maven modules and Gradle projects do not hold the packages beneath them.
- A project in a package's test or fixture folder is part of that package, unless a workspace lists it. `node_modules`,
  `vendor` and `site-packages` are skipped, and a package in an ignored folder is read only if another needs it.
- Packages that share a name become `name@folder`, and the plain name means them all.
- A package is *in doubt* if its manifest cannot be read, a path in it is absolute, variable or leaves the repository, a
  workspace dependency is missing, or code such as `setup.py` computes its dependencies. Every change then affects it,
  and a warning says why. To settle a `setup.py`, declare its package in the config, with its `needs`.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from mergebot.footprint.ecosystems.folders import Folders, basename, parent
from mergebot.footprint.ecosystems.model import Project
from mergebot.footprint.model import Found, Package
from mergebot.footprint.regions import is_within, lineage

FIXTURE_FOLDERS = frozenset({"test", "tests", "testdata", "fixtures", "__fixtures__", "__tests__"})


@dataclass
class _Inputs:
    needs: set[str] = field(default_factory=set)
    reads: set[str] = field(default_factory=set)
    doubt: str = ""


def assemble(projects: Sequence[Project]) -> Found:
    layout = _Layout([project for project in projects if project.attached])
    roots = {
        (project.ecosystem, project.directory): layout.reach(project.shared, through_packages=True)
        for project in projects
        if project.shared
    }
    root_reads: dict[str, frozenset[str]] = defaultdict(frozenset)
    for (_, directory), reach in roots.items():
        root_reads[directory] |= reach.needs | {path for path in reach.reads if reach.needs.isdisjoint(lineage(path))}

    packages, loose = [], []
    for project in sorted(projects, key=lambda project: (project.directory, project.ecosystem)):
        reach = layout.reach(project)
        root = None if project.workspace is None else roots.get((project.ecosystem, project.workspace))
        reach.doubt = reach.doubt or (root.doubt if root else "")
        if project in layout.packages:
            reach.needs.discard(project.directory)
            reach.reads = {path for path in reach.reads if project.claim or not is_within(path, project.directory)}
            package = _described(project, project.name or basename(project.directory), reach)
            tests = _described(project.tests, package.name, layout.reach(project.tests)) if project.tests else None
            packages.append(replace(package, claim=project.claim, tests=tests, test_files=project.test_files))
        else:
            loose.append(_described(project, project.name, reach))
    doubts = {package.doubt for package in packages} | {reach.doubt for reach in roots.values()}
    warnings = doubts | {text for project in projects for text in (project.warning, project.too_large)}
    return Found(packages, dict(root_reads), sorted(warnings - {""}), loose)


def _described(project: Project, name: str, reach: _Inputs) -> Package:
    return Package(
        name=name,
        directory=project.directory,
        ecosystem=project.ecosystem,
        workspace=project.workspace,
        needs=frozenset(reach.needs),
        reads=frozenset(reach.reads),
        doubt=reach.doubt,
        manifest=project.manifest,
        wanted=frozenset(project.wanted),
    )


class _Layout:
    """Which projects are where, and which of them are packages."""

    def __init__(self, projects: Sequence[Project]) -> None:
        self._at: dict[str, list[Project]] = defaultdict(list)
        for project in projects:
            self._at[project.directory].append(project)
        self._folders = Folders(self._at)
        self._hosts = {project.directory for project in projects if project.eligible and not project.is_root} - {""}
        self.packages = {
            project for project in projects if project.eligible and not project.is_root and not self._fixture(project)
        }
        self._claimed = {project.directory for project in self.packages if not project.claim}
        self._partly_claimed = {(project.ecosystem, project.directory) for project in self.packages if project.claim}
        # A package's tests may install the examples inside it. Broken ones are there to be broken.
        self._inner: dict[Project, list[Project]] = defaultdict(list)
        for project in projects:
            if project not in self.packages and not project.doubt:
                for host in (one for folder in lineage(project.directory) for one in self._at.get(folder, ())):
                    if host in self.packages and (not host.claim or host.claim.holds(project.manifest)):
                        self._inner[host.tests or host].append(project)

    def reach(self, start: Project, *, through_packages: bool = False) -> _Inputs:
        """What a project depends on. It takes over the dependencies of projects that are no packages."""
        reach = _Inputs()
        seen, pending = {start}, [start]
        while pending:
            project = pending.pop()
            reach.reads |= project.reads
            reach.doubt = reach.doubt or project.doubt
            following = list(self._inner.get(project, ()))
            for path in sorted(project.uses):
                # The root project's own files are unclaimed, so everything reads them already.
                if path and path not in self._claimed and (project.ecosystem, path) not in self._partly_claimed:
                    reach.reads.add(path)
                for used in self._projects_at(path, project):
                    if used in self.packages:
                        reach.needs.add(used.directory)
                    if through_packages or used not in self.packages:
                        following += [used, used.shared] if used.shared else [used]
            for other in following:
                if other not in seen:
                    seen.add(other)
                    pending.append(other)
        if "" in reach.reads:
            reach.reads.remove("")
            reach.doubt = reach.doubt or f"{start.directory or 'The root'}: it reads the repository's root folder"
        return reach

    def _projects_at(self, path: str, user: Project) -> Iterator[Project]:
        """The project at a path; failing that, those inside it and the nearest around it."""
        if path in self._at:
            here = self._at[path]
            yield from [project for project in here if project.ecosystem == user.ecosystem] or here
        elif path and (user.is_root or not is_within(path, user.directory)):
            for folder in self._folders.under(path):
                yield from self._at[folder]
            around = next((self._at[folder] for folder in lineage(path) if folder in self._at), [])
            yield from (project for project in around if not project.is_root)

    def _fixture(self, project: Project) -> bool:
        """Whether it is test data of a package around it."""
        if project.workspace is not None:
            return False
        host = next((folder for folder in lineage(parent(project.directory)) if folder in self._hosts), None)
        return host is not None and not FIXTURE_FOLDERS.isdisjoint(project.directory[len(host) :].split("/"))
