"""What jobs read, as a graph. A part holds some files and leads to other parts; a job reads all that it can reach."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from mergebot.footprint.regions import Source


class Role(StrEnum):
    PACKAGE = "package"  # subject: its name
    MANIFEST = "manifest"  # what one that makes no package depends on; subject: its path
    WORKSPACE = "workspace"  # what all members read; subject: the root's folder
    PATH = "path"  # what a link, a manifest or a workflow points at; subject: the path
    INPUTS = "inputs"  # subject: the patterns
    WORKFLOWS = "workflows"  # subject: the one that the job names, if any
    ACTIONS = "actions"  # local actions, other CI systems' files, and the config
    LOCKS = "locks"  # the unclaimed lock files, whole
    LOCK_ROOTS = "lock roots"  # of the same files, only the settings and the root's slice
    UNCLAIMED = "unclaimed"
    WHOLE_TREE = "whole tree"


class Key(NamedTuple):
    role: Role
    subject: tuple[str, ...] = ()


@dataclass(frozen=True)
class Part:
    sources: Sequence[Source] = ()
    leads_to: Iterable[Key] = ()
    excerpts: Mapping[str, str] = field(default_factory=dict)  # by path, such as a lock's slice or a link's target
