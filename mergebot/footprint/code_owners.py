"""Whose approval a change needs by CODEOWNERS, for when GitHub gives no decision."""

import re
from collections.abc import Iterable

from mergebot.footprint import globs
from mergebot.planning.limits import is_too_large

PLACES = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")  # GitHub reads the first that exists
_WILDCARDS = {"*": "*", "**": "**", "?": "[ -.0-\U0010ffff]"}


def owners_of(codeowners: str, paths: Iterable[str]) -> frozenset[frozenset[str]]:
    """The case-folded owners of each path that has any. The last line that matches decides."""
    if is_too_large(codeowners):  # GitHub itself loads none of more than 3 MB
        return frozenset()
    rules = []
    for line in reversed(codeowners.removeprefix("\ufeff").splitlines()):
        words = re.findall(r"(?:\\.|\S)+", re.split(r"(?:^|\s)#", line)[0])
        if words and all("@" in owner for owner in words[1:]):  # GitHub skips a line that it cannot read
            rules.append((_globs(words[0]), frozenset(owner.casefold() for owner in words[1:])))
    found = (next((owners for patterns, owners in rules if globs.matches(patterns, path)), None) for path in paths)
    return frozenset(filter(None, found))


def _globs(pattern: str) -> tuple[str, ...]:
    """As in .gitignore, except that `docs/*` stops at the folder's own files."""
    parts = re.findall(r"\\.|\*\*|.", pattern.strip("/"))
    glob = "".join(_WILDCARDS.get(part) or globs.escape(part[-1]) for part in parts)
    glob = glob if "/" in pattern.rstrip("/") else f"**/{glob}"
    if pattern.endswith("/"):
        return (f"{glob}/**",)
    return (glob,) if pattern.endswith("/*") else (glob, f"{glob}/**")
