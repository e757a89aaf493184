"""What an ecosystem tells `mergebot pins`, and what that finds."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import yaml

from mergebot.footprint.ecosystems.folders import Folders
from mergebot.footprint.regions import lineage

Texts = Mapping[str, str]  # by path; reading one may raise `Unreadable`


@dataclass(frozen=True, order=True)
class Finding:
    path: str
    line: int
    kind: Literal["image", "action", "requirement", "lock"]
    subject: str
    problem: str  # completes a sentence that the subject begins
    remedy: str


@dataclass(frozen=True, order=True)
class Unchecked:
    """A file that cannot be read, or a value that is known only when it is used."""

    path: str
    line: int
    reason: str


Results = Iterator[Finding | Unchecked]


@dataclass(frozen=True)
class Lists:
    """Files that name dependencies apart from any manifest, such as pip's. Each is given by its path."""

    is_one: Callable[[str], bool]
    check: Callable[[Texts, str], Results]
    lock: Callable[[Texts, str, Mapping[str, list[str]]], bool]  # whether one locks a folder, given all folders' names


@dataclass(frozen=True)
class Pinning:
    locks: tuple[str, ...]  # globs for a lock file's name
    remedy: str  # for a manifest that has none
    has_dependencies: Callable[[str], bool]  # of a manifest's text
    lock_folder: Callable[[Texts, str], str]  # where a folder's lock file belongs
    lists: Lists | None = None


def nearest(folder: str, claims: Callable[[str], bool]) -> str:
    """The closest folder above that claims this one, or else itself. A broken manifest is reported on its own."""
    for above in list(lineage(folder))[1:]:
        with suppress(KeyError, ValueError, RecursionError, yaml.YAMLError):
            if claims(above):
                return above
    return folder


def is_member(folder: str, root: str, members: Iterable[str], excluded: Iterable[str]) -> bool:
    only = Folders([folder])
    return bool(only.matching(root, members) - only.matching(root, excluded))
