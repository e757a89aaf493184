"""Which config governs a landing. The bot and the audit both ask here, so that they agree."""

from collections.abc import Sequence
from threading import Lock

from cachetools import LRUCache, cached

from mergebot.config import CONFIG_PATH, Config, ConfigError, read_config
from mergebot.config.document import MAX_BYTES
from mergebot.footprint import has_jobs
from mergebot.git.repository import Git
from mergebot.planning.facts import RequiredCheck

_HISTORY = 20


def in_force(git: Git, revision: str, config: Config) -> Config:
    """The config, widened where the workflows of that commit or tree are no longer those that it was written for."""
    return _widened(git, revision, config) if config.written_for else config


@cached(LRUCache(64), key=lambda _, revision, config: (revision, repr(config)), lock=Lock())  # every pass asks
def _widened(git: Git, revision: str, config: Config) -> Config:
    # `mergebot run` loads this module too, and these take longer to import than a whole hit.
    from mergebot.actions import drift
    from mergebot.actions.workflows import Scripts
    from mergebot.git.trees import text_reader

    scripts = Scripts.of(text_reader(git, revision))
    return drift.widened(config, drift.outdated(config, scripts), scripts)


class BaseConfig:
    """The base's config or, while that is broken, the last one that was not."""

    def __init__(self, git: Git, tip: str) -> None:
        self._git = git
        current = self._at(tip)
        self.error = "" if isinstance(current, Config) else str(current)
        self.config = in_force(git, tip, current if isinstance(current, Config) else self._last_valid(tip))

    def is_repaired_in(self, tree: str) -> bool:
        return isinstance(self._at(tree), Config)

    def governing(self, tree: str, required: Sequence[RequiredCheck]) -> Config:
        """A change never chooses its own jobs, unless it repairs a config that has never named any."""
        if self.error and not has_jobs(self.config, required) and isinstance(own := self._at(tree), Config):
            return in_force(self._git, tree, own)
        return self.config

    def _last_valid(self, tip: str) -> Config:
        edits = self._git.run("rev-list", "--first-parent", f"--max-count={_HISTORY}", tip, "--", CONFIG_PATH).split()
        return next((config for config in map(self._at, edits) if isinstance(config, Config)), Config())

    def _at(self, revision: str) -> Config | ConfigError:
        try:
            return read_config(self._git.read_file(revision, CONFIG_PATH, MAX_BYTES) or b"")
        except ConfigError as error:
            return error
