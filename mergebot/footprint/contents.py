"""The packages and manifests that some globs take in. Whoever reads those also reads what they depend on."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

from mergebot.footprint.ecosystems import FIXTURE_FOLDERS
from mergebot.footprint.layout import Layout
from mergebot.footprint.model import Package
from mergebot.footprint.parts import Key, Role
from mergebot.footprint.regions import EVERYTHING, NOTHING, Region, Source, gather, relative


class Contents:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.loose = {one.manifest: one for one in layout.loose}
        self._names = {one.manifest: name for name, info in layout.every_package.items() for one in info.manifests}
        self._paths = sorted([*self.loose, *self._names])

    def of(self, sources: Sequence[Source], ignored: Region = NOTHING) -> Iterator[Key]:
        """Manifests in a folder that is wholly `ignored` are passed over."""
        region = gather(sources)
        for source in sources:
            for path in self._manifests_in(source):
                if ignored.at(path.rpartition("/")[0]) is EVERYTHING:
                    continue
                if path in self._names:
                    yield Key(Role.PACKAGE, (self._names[path],))
                elif not _is_broken_fixture(self.loose[path], source.path):
                    yield Key(Role.MANIFEST, (path,))
            for name in self._layout.beneath(source.path):
                declared = self._layout.every_package[name].declared
                if declared and all(claim.less(region).is_empty for claim in declared):
                    yield Key(Role.PACKAGE, (name,))

    def _manifests_in(self, source: Source) -> Iterator[str]:
        paths = self._paths
        if source.path:  # "0" follows "/"
            paths = paths[bisect_left(paths, source.path) : bisect_left(paths, f"{source.path}0")]
        return filter(source.holds, paths)


def _is_broken_fixture(project: Package, host: str) -> bool:
    return bool(project.doubt) and not FIXTURE_FOLDERS.isdisjoint(relative(project.directory, host).split("/")[:-1])
