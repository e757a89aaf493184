"""The ecosystems that mergebot knows. To add one, write a module with an `Ecosystem`, and list it in `ECOSYSTEMS`.
Its name also goes into the config's `KINDS`, so that `discover` can ask for it.

Each ecosystem's reader turns manifests into projects that name paths. `assemble` then finds the packages at those
paths, whatever their ecosystem. No reader raises on what a repository holds: it records a doubt instead.
"""

from collections.abc import Collection

from mergebot.config.values import USUAL_KINDS
from mergebot.footprint.ecosystems import cargo, go, go_packages, gradle, maven, npm, python
from mergebot.footprint.ecosystems.assembly import FIXTURE_FOLDERS, assemble
from mergebot.footprint.ecosystems.locks import parser
from mergebot.footprint.ecosystems.model import Ecosystem
from mergebot.footprint.model import Files, Found
from mergebot.footprint.regions import NOTHING, Region, is_within, join

__all__ = ["ECOSYSTEMS", "FIXTURE_FOLDERS", "GISTS", "MANIFESTS", "PARSERS", "discover", "manifests"]

ECOSYSTEMS = {
    one.name: one
    for one in (
        python.ECOSYSTEM,
        npm.ECOSYSTEM,
        cargo.ECOSYSTEM,
        go.ECOSYSTEM,
        go_packages.ECOSYSTEM,
        maven.ECOSYSTEM,
        gradle.ECOSYSTEM,
    )
}

# The base names of the files that the usual kinds read.
MANIFESTS = tuple(name for kind in USUAL_KINDS for name in ECOSYSTEMS[kind].manifests)
GISTS = {extension: parse for one in ECOSYSTEMS.values() for extension, parse in one.gists.items()}
# The lock files that are read by slice, by base name.
PARSERS = {name: parser(read) for one in ECOSYSTEMS.values() for name, read in one.slicers.items()}


def manifests(kinds: Collection[str]) -> tuple[str, ...]:
    """The base names of all files that are searched for, under a config that asks for these kinds."""
    return tuple(dict.fromkeys([*MANIFESTS, *(name for one in _chosen(kinds) for name in one.manifests)]))


def discover(files: Files, declared: Region = NOTHING, kinds: Collection[str] = USUAL_KINDS) -> Found:
    """The packages of these kinds, sorted by folder. `declared` is what the config's packages claim."""
    projects = [project for one in _chosen(kinds) for project in one.read(files, declared)]
    for project in projects:
        project.manifest = project.manifest or join(project.directory, ECOSYSTEMS[project.ecosystem].manifests[0])
    for unread in [project for project in projects if project.too_large]:  # it may be the root of a workspace
        for project in projects:
            if project.ecosystem == unread.ecosystem and is_within(project.directory, unread.directory):
                project.doubt = project.doubt or unread.too_large
    return assemble(projects)


def _chosen(kinds: Collection[str]) -> list[Ecosystem]:
    replaced = {ECOSYSTEMS[kind].replaces for kind in kinds}
    return [one for name, one in ECOSYSTEMS.items() if name in kinds and name not in replaced]
