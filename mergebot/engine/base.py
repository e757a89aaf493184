"""The base branch as one pass sees it: its tip, its config, its rules, and the trees that changes would make."""

from cachetools import LRUCache

from mergebot.config import CONFIG_PATH, Config, ConfigError, read_config
from mergebot.engine.context import Context
from mergebot.footprint import Surveyor, has_jobs
from mergebot.git import Git
from mergebot.planning.eligibility import choose_method, standstill
from mergebot.planning.facts import Rules
from mergebot.planning.model import Change, Conflict, Method, Survey
from mergebot.planning.text import code
from mergebot.planning.verdicts import Timeouts

_CONFIG_HISTORY = 20


class Memo:
    """What has been worked out from one mirror's objects. It names objects there, and so dies with the mirror."""

    def __init__(self, generation: str, git: Git) -> None:
        self.generation, self.git = generation, git  # each pass brings its own `git`
        self.surveyor = Surveyor(lambda oid: self.git.read_object(oid))
        self.merges: LRUCache[tuple[str, str], str | Conflict] = LRUCache(4096)
        self.commits: LRUCache[tuple[str, tuple[str, ...]], str] = LRUCache(4096)


class Base:
    def __init__(self, context: Context, memo: Memo, tip: str, rules: Rules) -> None:
        self._git, self._memo = context.mirror, memo
        self.tip, self.rules = tip, rules
        self.config, self.config_error = config_in_force(self._git, tip)
        self.timeouts = Timeouts(self.config.timeouts.start, self.config.timeouts.finish)
        method = choose_method(self.config.method, context.repo.facts, rules)
        self.method = method or Method.MERGE
        self.standstill = standstill(
            paused=context.queue.paused,
            rules=rules,
            method=method,
            wanted=self.config.method,
            has_jobs=has_jobs(self.config, rules.required_checks),
        )

    def obstacle(self, head: str) -> str:
        """Why this head cannot land on this base, whatever its checks say. Empty if it can."""
        if self.config_error and not self._repairs_config(head):
            problems = "".join(f"\n- {code(line)}" for line in self.config_error.splitlines()[:20])
            return f"The config on the base is broken. Only a pull request that repairs it can land.\n{problems}"
        return self.standstill

    def survey(self) -> Survey:
        return self._survey(self._git.commit(self.tip).tree)

    def preview(self, changes: tuple[Change, ...]) -> Survey | Conflict:
        """Each change is merged onto the history that the ones before it will leave, so merge bases are right."""
        onto = self.tip
        for change in changes[:-1]:
            tree = self._merge(onto, change.head)
            if isinstance(tree, Conflict):
                return tree
            onto = self._commit(tree, (onto, change.head) if self.method is Method.MERGE else (onto,))
        tree = self._merge(onto, changes[-1].head)
        return tree if isinstance(tree, Conflict) else self._survey(tree)

    def _survey(self, tree: str) -> Survey:
        return self._memo.surveyor.survey(tree, self.config, self.rules.required_checks)

    def _merge(self, ours: str, theirs: str) -> str | Conflict:
        if (ours, theirs) not in self._memo.merges:
            self._memo.merges[ours, theirs] = self._git.merge(ours, theirs)
        return self._memo.merges[ours, theirs]

    def _commit(self, tree: str, parents: tuple[str, ...]) -> str:
        if (tree, parents) not in self._memo.commits:
            at = max(self._git.commit(parent).time for parent in parents)  # git walks history by date
            self._memo.commits[tree, parents] = self._git.write_commit(tree, parents, at=at)
        return self._memo.commits[tree, parents]

    def _repairs_config(self, head: str) -> bool:
        tree = self._merge(self.tip, head)
        return isinstance(tree, str) and isinstance(_config_at(self._git, tree), Config)


def config_in_force(git: Git, tip: str) -> tuple[Config, str]:
    """The base's config. If that is broken: the last one that was not, and what is wrong."""
    current = _config_at(git, tip)
    if isinstance(current, Config):
        return current, ""
    edits = git.run("rev-list", "--first-parent", f"--max-count={_CONFIG_HISTORY}", tip, "--", CONFIG_PATH).split()
    earlier = (_config_at(git, commit) for commit in edits)
    return next((config for config in earlier if isinstance(config, Config)), Config()), str(current)


def _config_at(git: Git, revision: str) -> Config | ConfigError:
    try:
        return read_config(git.read_file(revision, CONFIG_PATH) or b"")
    except ConfigError as error:
        return error
