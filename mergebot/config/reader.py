"""From the bytes of a config file to a `Config`, or to everything that is wrong with it."""

from functools import lru_cache

from pydantic import ValidationError

from mergebot.config.advice import advise
from mergebot.config.coherence import contradictions
from mergebot.config.document import MAX_BYTES, parse
from mergebot.config.model import Config
from mergebot.config.problems import ConfigError, Key, Problem, Unreadable

CONFIG_PATH = ".github/mergebot.yml"

_MOST_PROBLEMS = 50


def read_config(content: bytes, file: str = CONFIG_PATH) -> Config:
    """Raises nothing but `ConfigError`. Equal bytes share one `Config`, so its mappings must not be changed."""
    outcome = _read(content[: MAX_BYTES + 1])
    if isinstance(outcome, Config):
        return outcome
    lines = [problem.describe(file) for problem in outcome[:_MOST_PROBLEMS]]
    if len(outcome) > _MOST_PROBLEMS:
        lines.append(f"{file}: only the first {_MOST_PROBLEMS} problems are shown")
    raise ConfigError("\n".join(lines))


@lru_cache(maxsize=128)
def _read(content: bytes) -> Config | list[Problem]:
    try:
        document = parse(content)
    except Unreadable as error:
        return [error.problem]
    found: list[tuple[Key, str]]
    try:
        config = Config.model_validate(document.plain())
    except ValidationError as error:
        found = [(_key(one["loc"]), advise(one)) for one in error.errors()[: _MOST_PROBLEMS + 1]]
    else:
        found = list(contradictions(config))[: _MOST_PROBLEMS + 1]
        if not found:
            return config
    return sorted((Problem(document.line_of(key), key, message) for key, message in found), key=lambda one: one.line)


def _key(location: Key) -> Key:
    """pydantic marks a fault in a name, as opposed to its value, with a last part of its own."""
    return location[:-1] if location[-1:] == ("[key]",) else location
