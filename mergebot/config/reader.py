"""From the bytes of a config file to a `Config`, or to everything that is wrong with it."""

from collections.abc import Iterator
from functools import lru_cache

from pydantic import ValidationError

from mergebot.config.advice import advise
from mergebot.config.document import MAX_BYTES, parse
from mergebot.config.model import Config, JobConfig
from mergebot.config.problems import ConfigError, Key, Problem, Unreadable, quoted

CONFIG_PATH = ".github/mergebot.yml"

_MOST_PROBLEMS = 50
"""Problems of a config that are reported at once. The rest show once those are mended."""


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


_OWN_CHECK = "mergebot"
_PLACEHOLDER = "{package}"
_MOST_FREEZES = 100
"""Freeze windows in the config. One with more is refused."""
_READING = ("each", "package", "inputs", "paths", "plain_files", "tests", "pytest", "rest")
_FOR_BUILDS = (*_READING, "reuse_pull_request", "expires")


def contradictions(config: Config) -> Iterator[tuple[Key, str]]:
    """Keys that are each valid, but make no sense together."""
    if config.freeze and config.hotfix_label.casefold() == config.label.casefold():
        yield ("hotfix_label",), "this is the queue's own label, so nothing would be frozen; name another"
    if len(config.freeze) > _MOST_FREEZES:
        yield ("freeze",), f"there may be at most {_MOST_FREEZES} windows; remove those that are over"
    for name, job in config.jobs.items():
        for key, message in (*_waits_for_itself(name, job), *_scope(name, job), *_unfilled(name, job)):
            yield ("jobs", name, *key), message
        for step in job.steps:
            if step not in config.steps:
                yield ("jobs", name, "steps"), f"there is no step {quoted(step)}; define it under the top-level `steps`"


def _waits_for_itself(name: str, job: JobConfig) -> Iterator[tuple[Key, str]]:
    message = f"`{_OWN_CHECK}` is the bot's own check, which proves nothing; name a check of your CI"
    if name.casefold() == _OWN_CHECK and not job.checks and not job.workflow:
        yield (), message
    for index, check in enumerate(job.checks):
        if check.casefold() == _OWN_CHECK:
            yield ("checks", index), message


def _scope(name: str, job: JobConfig) -> Iterator[tuple[Key, str]]:
    if job.only:
        for key in _FOR_BUILDS:
            if key in job.model_fields_set and getattr(job, key):
                yield (key,), f"a job with `only: pull_request` has no digest and no evidence; remove `{key}` or `only`"
        if "accept_skipped" in job.model_fields_set and not job.accept_skipped:
            yield ("accept_skipped",), "on a pull request a skip always passes, as it does for GitHub; remove this key"
    if job.each and job.package:
        yield ("package",), "`each` makes a job for every package, and `package` names just one; keep one of them"
    elif job.each and not job.only and _PLACEHOLDER not in name:
        yield ("each",), f'each package\'s job needs a name of its own; put it in, as in "test ({_PLACEHOLDER})"'


def _unfilled(name: str, job: JobConfig) -> Iterator[tuple[Key, str]]:
    templates: dict[Key, tuple[str, ...]] = {} if job.each else {(): (name,)}
    if not job.each and not job.package:
        templates |= {
            ("checks",): job.checks,
            ("inputs",): job.inputs,
            ("paths",): job.paths,
            ("workflow",): (job.workflow or "",),
        }
    for key, texts in templates.items():
        if any(_PLACEHOLDER in text for text in texts):
            yield key, f"nothing fills in {_PLACEHOLDER} here; add `each: package`, or write the package's name"
