"""The control plane: the files that decide how changes are tested and reviewed."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice

from mergebot.config import CONFIG_PATH
from mergebot.footprint import globs, pipelines
from mergebot.footprint.links import Links
from mergebot.footprint.objects import Entry, Objects
from mergebot.footprint.regions import Source, join, lineage
from mergebot.footprint.tree import TreeFiles
from mergebot.footprint.workflows import FOLDER, WORKFLOW_FILES, Workflows, manifests_of

MOST_CHANGED = 200_000  # files and folders; a few objects can describe billions
"""Changed files and folders that the gate looks through. A change with more is blocked."""
_ALWAYS = (FOLDER, ".github/actions", CONFIG_PATH, ".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")
_PIPELINES = (*pipelines.AT_THE_TOP, *pipelines.ANYWHERE)


def changed_files(objects: Objects, before: str, after: str) -> dict[str, Entry | None] | None:
    """What `after` has at each path that differs, so a rename is two. None if there are too many."""
    found = list(islice(objects.differences(bytes.fromhex(before), bytes.fromhex(after)), MOST_CHANGED + 1))
    return {path: new for path, old, new in found if old or new} if len(found) <= MOST_CHANGED else None


def selected(patterns: Sequence[str], paths: Iterable[str]) -> list[str]:
    """A glob that matches a folder takes all that is in it. Letter case is ignored, as some runners' disks do."""
    folded = [f"{pattern.casefold()}{ending}" for pattern in patterns for ending in ("", "/**")]
    return [path for path in paths if globs.matches(folded, path.casefold())] if folded else []


class _Roots:
    """Files and whole folders, in any letter case. What takes the place of a folder above one counts too."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = {path.casefold() for path in paths}
        self._above = {above for path in self._paths for above in lineage(path)}

    def holds(self, path: str) -> bool:
        folded = path.casefold()
        return folded in self._above or not self._paths.isdisjoint(lineage(folded))


class ControlPlane:
    """That of one tree."""

    def __init__(self, files: TreeFiles, patterns: Sequence[str] = ()) -> None:
        self._files, self._patterns, self._links = files, patterns, Links(files)
        self._workflows = Workflows(files, self._links)

    def among(self, paths: Iterable[str]) -> list[str]:
        paths = sorted(paths)
        named = {*selected(self._patterns, paths), *selected(_PIPELINES, paths)}
        return [path for path in paths if path in named or self._roots.holds(path) or self._is_in_an_action(path)]

    def workflows(self) -> list[str]:
        """Their file names."""
        return [name for name in sorted(self._files.names_in(FOLDER)) if WORKFLOW_FILES.holds(join(FOLDER, name))]

    def made_of(self, workflow: str) -> set[str]:
        """Its file, the workflows that it calls, the local actions that they use, and where their links lead."""
        files = self._workflows.run_by(workflow)
        return self._followed([*files, *_paths_of(self._workflows.actions(files))])

    def is_altered(self, workflow: str, changed: Iterable[str]) -> bool:
        return any(map(_Roots(self.made_of(workflow)).holds, changed))

    def entry(self, path: str) -> Entry | None:
        return self._files.entry(path)

    @cached_property
    def _roots(self) -> _Roots:
        sources = [*globs.sources(self._patterns), *globs.sources(pipelines.AT_THE_TOP)]
        links = [path for source in sources for path in self._links.met_by(source)]
        links += [*selected(self._patterns, self._files.links()), *selected(_PIPELINES, self._files.links())]
        return _Roots(self._followed([*_ALWAYS, *_paths_of(self._workflows.actions()), *links]))

    def _followed(self, paths: Iterable[str]) -> set[str]:
        pending, reached = list(paths), set()
        while pending:
            if (path := pending.pop()) and path not in reached:
                reached.add(path)
                route = self._links.route(path)
                pending += [route.end or "", *self._links.met_by(Source(path))]
                reached.update(route.hops)
        return reached

    def _is_in_an_action(self, path: str) -> bool:
        """No workflow here need use it: one in another repository may."""
        if path.rpartition("/")[2].casefold() in manifests_of(""):
            return True
        return any(self._files.exists(one) for folder in lineage(path) if folder for one in manifests_of(folder))


def _paths_of(actions: Iterable[str]) -> list[str]:
    """Of an action at the top of the repository only the manifest counts, or every file would."""
    return [path for folder in actions for path in ([folder] if folder else manifests_of(""))]
