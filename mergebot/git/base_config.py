"""Which config governs a landing. The bot and the audit both ask here, so that they agree."""

from collections.abc import Sequence

from mergebot.config import CONFIG_PATH, Config, ConfigError, read_config
from mergebot.footprint import has_jobs
from mergebot.git.repository import Git
from mergebot.planning.facts import RequiredCheck

_HISTORY = 20


class BaseConfig:
    """The base's config or, while that is broken, the last one that was not."""

    def __init__(self, git: Git, tip: str) -> None:
        self._git = git
        current = self._at(tip)
        self.error = "" if isinstance(current, Config) else str(current)
        self.config = current if isinstance(current, Config) else self._last_valid(tip)

    def is_repaired_in(self, tree: str) -> bool:
        return isinstance(self._at(tree), Config)

    def governing(self, tree: str, required: Sequence[RequiredCheck]) -> Config:
        """A change never chooses its own jobs, unless it repairs a config that has never named any."""
        if self.error and not has_jobs(self.config, required) and isinstance(own := self._at(tree), Config):
            return own
        return self.config

    def _last_valid(self, tip: str) -> Config:
        edits = self._git.run("rev-list", "--first-parent", f"--max-count={_HISTORY}", tip, "--", CONFIG_PATH).split()
        return next((config for config in map(self._at, edits) if isinstance(config, Config)), Config())

    def _at(self, revision: str) -> Config | ConfigError:
        try:
            return read_config(self._git.read_file(revision, CONFIG_PATH) or b"")
        except ConfigError as error:
            return error
