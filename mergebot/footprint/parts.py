"""What jobs read, as a graph. A part holds some files and leads to other parts; a job reads all that it can reach.

A set of files is hashed by the id that git would give a tree of just those files, so a folder that is read whole
costs one look-up.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from hashlib import sha256
from typing import NamedTuple

from mergebot.footprint.graphs import Cycles
from mergebot.footprint.regions import Source
from mergebot.footprint.tree import Tree


class Role(StrEnum):
    PACKAGE = "package"  # subject: its name
    LIBRARY = "library"  # a package less its own tests, for its dependents; subject: its name
    MANIFEST = "manifest"  # what one that makes no package depends on; subject: its path
    WORKSPACE = "workspace"  # what all members read; subject: the root's folder
    PATH = "path"  # what a link, a manifest or a workflow points at; subject: the path
    FILE = "file"  # one that the source names, without the package around it; subject: the path
    CODE = "code"  # what the source at a path refers to, where no package speaks for it; subject: the path
    TOOLS = "tools"  # what the scripts and test settings above a package run; subject: their folder
    INPUTS = "inputs"  # subject: the patterns
    FILES = "files"  # subject: the patterns
    STRAY_TESTS = "stray tests"  # what tests outside packages read; subject: their patterns
    CLASHES = "clashing modules"  # the names under which pytest would import more than one module
    WORKFLOWS = "workflows"  # subject: the one that the job names, if any
    ACTIONS = (
        "actions"  # local actions, other CI systems' files, and the config; subject: one workflow, for only its own
    )
    LOCKS = "locks"  # the unclaimed lock files, whole
    LOCK_ROOTS = "lock roots"  # of the same files, only the settings and the root's slice
    UNCLAIMED = "unclaimed"
    PROSE = "prose"  # the unclaimed paths that a package's job does not read
    FILTER = "filter"  # subject: the job's `paths`
    REST = "rest"  # what a workflow's other jobs do not read; subject: the workflow
    WHOLE_TREE = "whole tree"


class Key(NamedTuple):
    role: Role
    subject: tuple[str, ...] = ()
    within: tuple[str, ...] = ()  # globs to which the part, and all that it leads to, is cut down


@dataclass(frozen=True)
class Part:
    sources: Sequence[Source] = ()
    leads_to: Iterable[Key] = ()
    excerpts: Mapping[str, str] = field(default_factory=dict)  # by path, such as a lock's slice or a link's target

    def __add__(self, other: "Part") -> "Part":
        added = {path: self.excerpts.get(path, "") + excerpt for path, excerpt in other.excerpts.items()}
        return Part([*self.sources, *other.sources], [*self.leads_to, *other.leads_to], {**self.excerpts, **added})


def own_hash(part: Part, tree: Tree) -> bytes:
    """Of the part's files and excerpts alone."""
    rows = [
        b"%s %s\0%s" % (content.mode, source.path.encode("utf-8", "surrogatepass"), content.oid)
        for source in part.sources
        if (content := tree.content(source))
    ]
    if part.excerpts:
        rows.append(json.dumps(sorted(part.excerpts.items())).encode())
    return combined(rows)


def combined(rows: Iterable[bytes]) -> bytes:
    """Order does not matter. Each row must show where it ends."""
    return sha256(b"".join(sorted(rows))).digest()


class Closures:
    """For each part, a hash that covers all that it leads to."""

    def __init__(self, parts: Mapping[Key, Part]) -> None:
        self.parts = parts
        self._cycles = Cycles({key: part.leads_to for key, part in parts.items()})

    def hashes(self, tree: Tree) -> dict[Key, bytes]:
        return self._cycles.hashes(
            lambda key: own_hash(self.parts[key], tree), lambda own, below: combined(own + below)
        )
