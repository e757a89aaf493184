"""`.github/mergebot.yml`: its model, and a reader that says what is wrong with it.

`document` turns bytes into text with line numbers, `model` and `values` give that text its meaning, and `reader`
compares keys with each other. `problems` and `advice` find the likely fix for what they refuse.
"""

from mergebot.config.model import Config, JobConfig, PackageConfig, StepConfig
from mergebot.config.problems import ConfigError
from mergebot.config.reader import CONFIG_PATH, read_config

__all__ = ["CONFIG_PATH", "Config", "ConfigError", "JobConfig", "PackageConfig", "StepConfig", "read_config"]
