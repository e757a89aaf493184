"""`.github/mergebot.yml`: its model, and a reader that says what is wrong with it."""

from mergebot.config.model import Config, JobConfig
from mergebot.config.reader import CONFIG_PATH, ConfigError, read_config

__all__ = ["CONFIG_PATH", "Config", "ConfigError", "JobConfig", "read_config"]
