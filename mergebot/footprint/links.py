"""Where symbolic links lead, worked out from the tree alone."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from mergebot.footprint.objects import Kind
from mergebot.footprint.regions import Source, join, lineage
from mergebot.footprint.tree import TreeFiles

_MOST_HOPS = 64  # more than any operating system follows


class Route(NamedTuple):
    hops: dict[str, str]  # the links on the way, and their targets as written
    end: str | None  # None if it leaves the repository or goes round in circles


class Links:
    def __init__(self, files: TreeFiles) -> None:
        self._files = files
        self._targets = files.links()
        self._paths = list(self._targets)

    def route(self, path: str) -> Route:
        hops: dict[str, str] = {}
        here, ahead, taken = "", path.split("/")[::-1], 0
        while ahead:
            name = ahead.pop()
            if name == "..":
                if not here:
                    return Route(hops, None)
                here = here.rpartition("/")[0]
            elif (link := join(here, name)) in self._targets:
                target = hops[link] = self._targets[link]
                taken += 1
                if target.startswith("/") or taken > _MOST_HOPS:
                    return Route(hops, None)
                ahead += reversed(target.split("/"))
            elif name not in ("", "."):
                here = link
        return Route(hops, here)

    def met_by(self, source: Source) -> Iterator[str]:
        """The paths at which reading a source means following a link."""
        if not self._paths:
            return
        if any(path in self._targets for path in lineage(source.path)):
            yield source.path
        for link in self._beneath(source.path):
            if source.holds(link) or (source.enters(link) and self._may_be_folder(link)):
                yield link

    def _beneath(self, folder: str) -> list[str]:
        if not folder:
            return self._paths
        return self._paths[bisect_left(self._paths, f"{folder}/") : bisect_left(self._paths, f"{folder}0")]

    def _may_be_folder(self, link: str) -> bool:
        end = self.route(link).end
        if end is None:
            return False
        if kind := self._files.kind(end):
            return kind is not Kind.FILE
        return any(self._files.kind(above) is Kind.SUBMODULE for above in lineage(end))
