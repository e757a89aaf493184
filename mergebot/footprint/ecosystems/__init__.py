"""The ecosystems that mergebot knows. To add one, write a module with an `Ecosystem`, and list it in `ECOSYSTEMS`.

Each ecosystem's reader turns manifests into projects that name paths. `assemble` then finds the packages at those
paths, whatever their ecosystem. No reader raises on what a repository holds: it records a doubt instead.
"""

from mergebot.footprint.ecosystems import cargo, go, npm, python
from mergebot.footprint.ecosystems.assembly import FIXTURE_FOLDERS, assemble
from mergebot.footprint.ecosystems.locks import parser
from mergebot.footprint.model import Files, Found
from mergebot.footprint.regions import NOTHING, Region, join

__all__ = ["ECOSYSTEMS", "FIXTURE_FOLDERS", "MANIFESTS", "PARSERS", "discover"]

ECOSYSTEMS = {one.name: one for one in (python.ECOSYSTEM, npm.ECOSYSTEM, cargo.ECOSYSTEM, go.ECOSYSTEM)}

# The base names of all files that discovery may read. Its result depends on nothing else.
MANIFESTS = tuple(name for one in ECOSYSTEMS.values() for name in one.manifests)
# The lock files that are read by slice, by base name.
PARSERS = {name: parser(read) for one in ECOSYSTEMS.values() for name, read in one.slicers.items()}


def discover(files: Files, declared: Region = NOTHING) -> Found:
    """The packages of every ecosystem, sorted by folder. `declared` is what the config's packages claim."""
    projects = [project for one in ECOSYSTEMS.values() for project in one.read(files, declared)]
    for project in projects:
        project.manifest = project.manifest or join(project.directory, ECOSYSTEMS[project.ecosystem].manifests[0])
    return assemble(projects)
