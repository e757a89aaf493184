"""The base branch as one pass sees it: its tip, its config, its rules, and the trees that changes would make."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from cachetools import LRUCache

from mergebot.actions.workflows import Scripts
from mergebot.config import CONFIG_PATH, Config, read_config
from mergebot.config.document import MAX_BYTES
from mergebot.config.policy import quarantine_of
from mergebot.diagnosis.ci import Ci, Setting
from mergebot.engine.context import Context
from mergebot.footprint import Surveyor, has_jobs
from mergebot.footprint.control_plane import ControlPlane
from mergebot.footprint.objects import Entry
from mergebot.git import Git
from mergebot.git.base_config import BaseConfig
from mergebot.git.repository import read_objects
from mergebot.git.trees import read_workflows, text_reader
from mergebot.planning.admission import (
    FLAKES_COUNT_FOR,
    Flakiness,
    Terms,
    choose_method,
)
from mergebot.planning.ci.verdicts import Timeouts
from mergebot.planning.facts import RequiredCheck, Rules
from mergebot.planning.model import Change, Conflict, Method, Survey
from mergebot.planning.rule import widened
from mergebot.planning.scheduler.outlook import Outlook
from mergebot.store import evidence, outages

# What a change does to the control plane. Only git is asked.


@dataclass(frozen=True)
class Touch:
    tree: str  # the change, merged into the base
    changed: Mapping[str, Entry | None] | None  # None if there are too many files to list
    paths: tuple[str, ...]  # those of the control plane

    @property
    def gated(self) -> bool:
        return bool(self.paths) or self.changed is None


class Plane:
    """The control plane of one tip of the base, by that tip's config."""

    def __init__(self, surveyor: Surveyor, tree: str, config: Config) -> None:
        self._surveyor, self._tree, self._config = surveyor, tree, config
        self._ungated: LRUCache[str, bool] = LRUCache(4096)

    @cached_property
    def of_the_base(self) -> ControlPlane:
        return self._surveyor.control_plane(self._tree, self._config.gate.paths)

    def of(self, tree: str) -> ControlPlane:
        return self._surveyor.control_plane(tree)

    def touch(self, tree: str, *, since: str = "") -> Touch:
        changed = self._surveyor.changed_files(since or self._tree, tree)
        return Touch(tree, changed, tuple(self.of_the_base.among(changed or ())))

    def gated(self, tree: str) -> Touch | None:
        if tree not in self._ungated:
            if (touch := self.touch(tree)).gated:
                return touch
            self._ungated[tree] = True
        return None


log = logging.getLogger(__name__)


class Memo:
    """What has been worked out from one mirror's objects. It names objects there, and so dies with the mirror."""

    def __init__(self, generation: str, git: Git) -> None:
        self.generation, self.git = generation, git  # each pass brings its own `git`
        self.surveyor = Surveyor(lambda *what: self.git.read_object(*what), lambda *what: read_objects(self.git, *what))
        self.merges: LRUCache[tuple[str, str], str | Conflict] = LRUCache(4096)
        self.stacked: LRUCache[tuple[str, str], str | Conflict] = LRUCache(4096)
        self.commits: LRUCache[tuple[str, tuple[str, ...]], str] = LRUCache(4096)
        self.surveys: LRUCache[tuple[str, tuple[RequiredCheck, ...], frozenset[str]], Survey] = LRUCache(512)
        self.troubled: set[tuple[str, ...]] = set()  # heads that cannot be worked with together
        self.plane: Plane | None = None
        self.workflows: tuple[Ci, set[str]] | None = None  # with the paths of the scripts that they may call
        self.outlook = Outlook()
        self._tip = ""

    def move_to(self, tip: str) -> None:
        """Merges start from the base's tip, so those from an earlier one are of no more use."""
        if tip != self._tip:
            self._tip, self.plane, self.workflows = tip, None, None
            self.merges.clear()
            self.stacked.clear()
            self.commits.clear()
            self.surveys.clear()
            self.troubled.clear()
            self.surveyor.age()


class Base:
    def __init__(self, context: Context, memo: Memo, tip: str, rules: Rules) -> None:
        self._context, self._git, self._memo = context, context.mirror, memo
        memo.move_to(tip)
        self._configs = BaseConfig(self._git, tip)
        self.tip, self.rules, self.config = tip, rules, self._configs.config
        self.config_error, self.outlook = self._configs.error, memo.outlook
        self.timeouts = Timeouts(
            self.config.timeouts.start, self.config.timeouts.finish, outages.latest(context.journal)
        )
        self.quarantine, self._widened = quarantine_of(self.config), context.queue.watch.widened
        self._allowed = context.repo.facts.methods & rules.methods
        self.method = choose_method(self.config.method, self._allowed) or Method.MERGE

    def method_for(self, asked: str | None) -> Method:
        """How a change lands, given what its label asks for."""
        return Method(asked) if asked else self.method

    def may_batch(self, asked: str | None) -> bool:
        """Only merge commits can be pushed together."""
        return self.config.batches.through_merge_api or self.method_for(asked) is Method.MERGE

    def terms(self, head: str | None) -> Terms:
        """If the config is broken, a `head` that repairs it is judged by its own."""
        queue, config, error, required = self._context.queue, self.config, self.config_error, self.rules.required_checks
        tree = self.merge(self.tip, head) if error and head else None
        if isinstance(tree, str) and self._configs.is_repaired_in(tree):
            config, error = self._configs.governing(tree, required), ""
        jobs = has_jobs(config, required)
        return Terms(self.rules, self._allowed, self.config.method, jobs, error, queue.alarm, queue.blocking_branch)

    @cached_property
    def flakiness(self) -> dict[str, Flakiness]:
        return evidence.flakiness(self._context.journal, since=self._context.clock() - FLAKES_COUNT_FOR)

    @property
    def plane(self) -> Plane:
        if self._memo.plane is None:
            self._memo.plane = Plane(self._memo.surveyor, self._git.commit(self.tip).tree, self.config)
        return self._memo.plane

    def workflows(self, tree: str) -> Ci:
        """The base's, with the scripts that they call as this tree has them."""
        if self._memo.workflows is None:
            self._memo.workflows = self._workflows_calling(self.tip)
        usual, scripts = self._memo.workflows
        is_alike = scripts.isdisjoint(self.changed_files(self.survey().tree, tree))
        return usual if is_alike else self._workflows_calling(tree)[0]

    def _workflows_calling(self, tree: str) -> tuple[Ci, set[str]]:
        setting = Setting(self._context.queue.base, self._context.repo.facts.default_branch)
        read, paths = text_reader(self._git, tree), set[str]()

        def note(path: str) -> str | None:
            paths.add(path)
            return read(path)

        return Ci(read_workflows(self._git, self.tip), setting, Scripts.of(note)), paths

    def gated(self, head: str) -> Touch | None:
        """What this head changes in the control plane, if anything. One that conflicts is never built."""
        tree = self.merge(self.tip, head)
        return None if isinstance(tree, Conflict) else self.plane.gated(tree)

    def rehearse(self, change: Change) -> None:
        """Do all the local work that testing and landing this change alone would take, and raise what that would."""
        if self._git.fetch_commits([change.head]):
            return
        tree = self.preview((change,))
        if isinstance(tree, Conflict):
            return
        self._commit(tree.tree, (self.tip, change.head))
        self.gated(change.head)
        if self.method_for(change.method) is Method.REBASE:
            self._git.rebase(change.head, self.tip)

    def survey(self) -> Survey:
        return self.survey_of(self._git.commit(self.tip).tree)

    def survey_of(self, tree: str, *, widen: bool = True) -> Survey:
        """Jobs that have missed an input read the whole tree, unless `widen` is off."""
        required, known = self.rules.required_checks, self._memo.surveys
        if (key := (tree, required, self._widened if widen else frozenset())) not in known:
            survey = self._memo.surveyor.survey(tree, self._configs.governing(tree, required), required)
            known[key] = widened(survey, key[2])
        return known[key]

    def changed_files(self, before: str, after: str) -> Mapping[str, Entry | None]:
        """Each with its entry in `after`. Empty if there are too many to list."""
        return self._memo.surveyor.changed_files(before, after) or {}

    def surveys_since(self, commit: str, tree: str) -> tuple[Survey, Survey]:
        """An earlier tip's tree and this one, under the config that was in force then."""
        configs, required = BaseConfig(self._git, commit), self.rules.required_checks
        before, after = (
            widened(self._memo.surveyor.survey(one, configs.governing(one, required), required), self._widened)
            for one in (self._git.commit(commit).tree, tree)
        )
        return before, after

    def check_the_mirror(self) -> None:
        """Raises if the base itself cannot be read, in which case no change is to blame for a failure."""
        self._git.check_room()
        self._git.close()  # so that the next lines read the disk afresh
        self._git.read_object(f"{self.tip}^{{tree}}")
        self.survey()

    def preview(self, changes: tuple[Change, ...]) -> Survey | Conflict:
        """Changes that fail together on a new mirror too count as a conflict, so that the later waits for its turn."""
        heads, troubled = tuple(change.head for change in changes), self._memo.troubled
        if any(heads[: len(known)] == known for known in troubled):
            return Conflict(())
        try:
            return self._merged(changes)
        except Exception as error:
            if len(changes) == 1 or not self._context.may_blame_a_change(error):
                raise
            self.check_the_mirror()
            together = " + ".join(f"#{change.number}" for change in changes)
            log.warning("queue %d, %s: %r", self._context.queue.id, together, error)
            troubled.add(heads)
            return Conflict(())

    def _merged(self, changes: tuple[Change, ...]) -> Survey | Conflict:
        """Each change is merged onto the history that the ones before it will leave, so merge bases are right."""
        onto = self.tip
        for change in changes[:-1]:
            tree = self._stack(onto, change.head)
            if isinstance(tree, Conflict):
                return tree
            merged = self.method_for(change.method) is Method.MERGE
            onto = self._commit(tree, (onto, change.head) if merged else (onto,))
        tree = self._stack(onto, changes[-1].head)
        return tree if isinstance(tree, Conflict) else self.survey_of(tree)

    def _stack(self, onto: str, head: str) -> str | Conflict:
        """The gate judges a change on the base alone, but shared history or a rename can make it do more on others.

        One that reaches the control plane only there conflicts with them, so it is judged once they have landed.
        """
        tree = self.merge(onto, head)
        if onto == self.tip or isinstance(tree, Conflict):
            return tree
        if (onto, head) not in self._memo.stacked:
            touch = self.plane.touch(tree, since=self._git.commit(onto).tree)
            self._memo.stacked[onto, head] = Conflict(touch.paths) if touch.gated and not self.gated(head) else tree
        return self._memo.stacked[onto, head]

    def merge(self, ours: str, theirs: str) -> str | Conflict:
        if (ours, theirs) not in self._memo.merges:
            self._memo.merges[ours, theirs] = self._git.merge(ours, theirs)
        return self._memo.merges[ours, theirs]

    def _commit(self, tree: str, parents: tuple[str, ...]) -> str:
        if (tree, parents) not in self._memo.commits:
            at = max(self._git.commit(parent).time for parent in parents)  # git walks history by date
            self._memo.commits[tree, parents] = self._git.write_commit(tree, parents, at=at)
        return self._memo.commits[tree, parents]


def config_in(context: Context, tree: str) -> Config:
    return read_config(context.mirror.read_file(tree, CONFIG_PATH, MAX_BYTES) or b"")
