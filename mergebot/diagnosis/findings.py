"""One thing that is wrong, where it is, and what to do."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum, auto

from mergebot.planning.text import code


class Cause(StrEnum):
    """These names are public."""

    INSTALLATION = auto()
    PERMISSION = auto()
    EVENT = auto()
    CONFIG = auto()
    NO_JOBS = auto()
    WORKFLOW = auto()
    TRIGGER = auto()
    PATH_FILTER = auto()
    CONDITION = auto()
    CONCURRENCY = auto()
    UNTESTED = auto()
    UNCOVERED = auto()
    OUTDATED = auto()
    UNKNOWN_CHECK = auto()
    PULL_REQUEST_CHECK = auto()
    UP_TO_DATE = auto()
    SIGNATURES = auto()
    LINEAR_HISTORY = auto()
    METHOD = auto()
    NATIVE_QUEUE = auto()
    BASE_RULE = auto()
    BUILD_RULE = auto()
    BRANCH_CLASH = auto()
    UNENFORCED = auto()


@dataclass(frozen=True)
class Finding:
    """`problem` and `fix` are Markdown. `place` is plain text: a setting or, with a `line`, a file."""

    cause: Cause
    place: str
    problem: str
    fix: str
    stalls: bool = True
    line: int | None = None

    @property
    def where(self) -> str:
        return self.place if self.line is None else f"{self.place}:{self.line}"

    @property
    def advice(self) -> str:
        return f"{code(self.where)}: {self.problem} {self.fix}"


def distinct(findings: Iterable[Finding]) -> list[Finding]:
    """What stalls comes first. A line of a file is named once for each cause, however many jobs it affects."""
    kept: dict[object, Finding] = {}
    for one in sorted(findings, key=lambda one: not one.stalls):
        by_line = one.line is not None and one.cause is not Cause.CONFIG
        kept.setdefault((one.cause, one.where) if by_line else one, one)
    return list(kept.values())


def advised(reason: str, findings: Iterable[Finding], most: int = 3) -> str:
    return " ".join([reason, *[one.advice for one in findings][:most]])
