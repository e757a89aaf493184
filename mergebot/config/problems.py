"""What can be wrong with a config file, and how it is put to its author."""

import re
from dataclasses import dataclass

import yaml

from mergebot.planning.text import escaped

Key = tuple[str | int, ...]
"""The way from the top of the file to one value."""


class ConfigError(Exception):
    """What is wrong with a config file, one problem a line."""


@dataclass(frozen=True)
class Problem:
    line: int
    key: Key
    message: str

    def describe(self, file: str) -> str:
        names = (part for part in self.key if isinstance(part, str))
        key = ".".join(_short(name) if name == name.strip() else quoted(name) for name in names)
        text = ": ".join(filter(None, (f"{file}:{self.line}", key, self.message)))
        return escaped(text)


class Unreadable(Exception):
    """A problem that leaves nothing further to read."""

    def __init__(self, line: int, key: Key, message: str) -> None:
        self.problem = Problem(line, key, message)


def quoted(text: object) -> str:
    return f'"{_short(str(text))}"'


def _short(text: str) -> str:
    return text if len(text) <= 80 else f"{text[:80]}…"


QUOTE_STAR = 'put a glob that starts with * in quotes, as in "**/*.md"'
QUOTE_BRACES = 'put a name that holds {package} in quotes, as in "test ({package})"'

# Each is tried on the offending line, less its comment and whatever is already in quotes.
_SLIPS = (
    (r"^ *\t", "YAML forbids tabs here; indent with spaces"),
    (r"^ *```", "remove this Markdown fence, and the one that closes it"),
    (r"^(<{7}|={7}|>{7})", "a merge conflict was left unresolved; keep one side and remove the markers"),
    (r"(^|[-:,\[]) *\*(?![\w-]+ *([,\]}]|$))", QUOTE_STAR),
    (r"\{package\}", QUOTE_BRACES),
    (r"\w\[bot\]", 'put a login that ends in [bot] in quotes, as in "dependabot[bot]"'),
    (r"(^|[-:,\[]) *[@`%!]", 'put text that starts with @, `, % or ! in quotes, as in "@acme/api"'),
    (r"^ *[\w-]+ *=", "write `key: value`, with a colon"),
    (r"^ *[\w-]+:\S", "put a space after the colon"),
)
_QUOTED_OR_COMMENT = re.compile(r""""[^"]*"|'[^']*'|(?<!\S)#.*""")
_KEY = re.compile(r"""[ \t]*("[^"]*"|[\w-]+):""")


def explain_syntax(error: yaml.MarkedYAMLError, text: str) -> Unreadable:
    """The slip that most likely lies behind a syntax error."""
    lines = text.split("\n")
    noticed, begun = (
        min(mark.line, len(lines) - 1) if mark else None for mark in (error.problem_mark, error.context_mark)
    )
    # A bracket or a quote that was left open is noticed only further down.
    context = error.context or ""
    left_open = "flow" in context or "quoted scalar" in context or "simple key" in context
    suspects = [index for index in (noticed, begun if left_open else None) if index is not None] or [0]
    for index in suspects:
        bare = _QUOTED_OR_COMMENT.sub("_", lines[index][:1000])
        if fix := next((fix for slip, fix in _SLIPS if re.search(slip, bare)), None):
            return _at(lines, index, fix)
    return _at(lines, suspects[-1], f"this is not valid YAML ({error.problem}); {_general_fix(error)}")


def _general_fix(error: yaml.MarkedYAMLError) -> str:
    context = error.context or ""
    if "escape" in (error.problem or ""):
        return "put text that holds a backslash in single quotes"
    if "quoted scalar" in context:
        return "close the quote"
    if "flow" in context:
        return "close the bracket, and put commas between its items"
    return "check the indents and colons here and on the line above, and put text that holds `: ` in quotes"


def _at(lines: list[str], index: int, message: str) -> Unreadable:
    key = _KEY.match(lines[index])
    return Unreadable(index + 1, (key[1].strip('"'),) if key else (), message)
