"""From the bytes of a config file to a `Config`."""

import yaml
from pydantic import ValidationError

from mergebot.config.model import Config

CONFIG_PATH = ".github/mergebot.yml"


class ConfigError(Exception):
    """What is wrong with a config file, one problem a line."""


def read_config(content: bytes, file: str = CONFIG_PATH) -> Config:
    try:
        return Config.model_validate(yaml.safe_load(content) or {})
    except yaml.YAMLError as error:
        raise ConfigError(f"{file}: {error}") from error
    except ValidationError as error:
        problems = (f"{file}: {'.'.join(map(str, one['loc']))}: {one['msg']}" for one in error.errors())
        raise ConfigError("\n".join(problems)) from error
