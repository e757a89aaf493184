"""The way in: trees by id, to jobs and digests."""

from collections import deque
from collections.abc import Sequence

from mergebot.config import Config
from mergebot.footprint.control_plane import ControlPlane, changed_files
from mergebot.footprint.ecosystems import GISTS, PARSERS, manifests
from mergebot.footprint.explanation import Explanation, Side, explain
from mergebot.footprint.jobs import expand, narrows_nothing
from mergebot.footprint.layout import Layout
from mergebot.footprint.objects import Entry, Objects, ReadObject, ReadObjects
from mergebot.footprint.outline import Outliner
from mergebot.footprint.recipe import Recipe, digest, heading
from mergebot.footprint.scan.summaries import Summaries
from mergebot.footprint.tree import Tree, TreeFiles
from mergebot.planning.certificate import FORMAT
from mergebot.planning.facts import RequiredCheck
from mergebot.planning.model import Survey

_RECIPES_KEPT = 16


class Surveyor:
    """Keep one for each repository: it is much quicker on a tree that is like one it has seen. Not thread-safe."""

    def __init__(
        self, read_object: ReadObject, read_objects: ReadObjects | None = None, *, format: int = FORMAT
    ) -> None:
        """`read_objects` reads many at once, which makes the first survey of a large tree several times quicker.

        With the `format` of an older certificate, it answers as the release that wrote that certificate did.
        """
        self._format = format
        self._objects = Objects(read_object, read_objects, limited=format >= 2)
        self._outliners: dict[tuple[str, ...], Outliner] = {}
        self._summaries = Summaries(self._objects)
        self._recipes: deque[Recipe] = deque(maxlen=_RECIPES_KEPT)

    def age(self) -> None:
        """Call it when the base moves, so that memory follows the size of the repository and not its history."""
        self._objects.age()
        self._summaries.age()
        for outliner in self._outliners.values():
            outliner.age()

    def survey(self, tree: str, config: Config, required: Sequence[RequiredCheck] = ()) -> Survey:
        if narrows_nothing(config):
            specs, _ = expand(config, required, {})
            digests = {spec.job.name: digest(heading(spec), f"tree {tree}".encode()) for spec in specs}
            return Survey(tree, {spec.job.name: spec.job for spec in specs}, digests)
        opened = Tree(self._objects, tree)
        return self._recipe(opened, config, required).survey(opened)

    def control_plane(self, tree: str, patterns: Sequence[str] = ()) -> ControlPlane:
        return ControlPlane(TreeFiles(Tree(self._objects, tree), self._outliner(Config())), patterns)

    def changed_files(self, before: str, after: str) -> dict[str, Entry | None] | None:
        return changed_files(self._objects, before, after)

    def layout(self, tree: str, config: Config) -> Layout:
        return self._recipe(Tree(self._objects, tree), config, ()).layout

    def warnings(self, tree: str, config: Config, required: Sequence[RequiredCheck] = ()) -> Sequence[str]:
        """The layout's warnings, and those about jobs that read more than the config suggests."""
        return self._recipe(Tree(self._objects, tree), config, required).warnings

    def explain(
        self, base_tree: str, head_tree: str, config: Config, required: Sequence[RequiredCheck] = ()
    ) -> Explanation:
        return explain(self._side(base_tree, config, required), self._side(head_tree, config, required))

    def _outliner(self, config: Config) -> Outliner:
        if (names := manifests(config.discover)) not in self._outliners:
            self._outliners[names] = Outliner(self._objects, [*names, *PARSERS], GISTS)
        return self._outliners[names]

    def _side(self, tree: str, config: Config, required: Sequence[RequiredCheck]) -> Side:
        opened = Tree(self._objects, tree)
        return Side(opened, self._recipe(opened, config, required), self.survey(tree, config, required))

    def _recipe(self, tree: Tree, config: Config, required: Sequence[RequiredCheck]) -> Recipe:
        recipe = next((known for known in self._recipes if known.suits(tree, config, required)), None)
        if recipe:
            self._recipes.remove(recipe)
        else:
            recipe = Recipe(TreeFiles(tree, self._outliner(config)), config, required, self._format, self._summaries)
        self._recipes.appendleft(recipe)
        return recipe
