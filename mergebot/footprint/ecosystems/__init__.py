"""Find the packages of a tree, and what each needs, from manifests alone.

Each ecosystem's reader turns manifests into projects that name paths. `assemble` then finds the packages at those
paths, whatever their ecosystem. No reader raises on what a repository holds: it records a doubt instead.
"""

from mergebot.footprint.ecosystems import cargo, go, npm, python
from mergebot.footprint.ecosystems.assembly import FIXTURE_FOLDERS, assemble
from mergebot.footprint.model import Files, Found
from mergebot.footprint.regions import NOTHING, Region

__all__ = ["FIXTURE_FOLDERS", "MANIFESTS", "discover"]

# The base names of all files that discovery may read. Its result depends on nothing else.
MANIFESTS: tuple[str, ...] = (*python.MANIFESTS, *npm.MANIFESTS, *cargo.MANIFESTS, *go.MANIFESTS)


def discover(files: Files, declared: Region = NOTHING) -> Found:
    """The packages of every ecosystem, sorted by folder. `declared` is what the config's packages claim."""
    return assemble([*python.read(files, declared), *npm.read(files), *cargo.read(files), *go.read(files)])
