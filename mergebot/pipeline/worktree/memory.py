"""What this machine remembers of a step's runs in one working tree."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self


@dataclass
class Memory:
    own: dict[str, str] = field(default_factory=dict)
    """The signatures of the outputs that hold nothing but the step's work."""
    stored: bool = False
    """Whether the store has those."""
    restored: list[str] = field(default_factory=list)
    edited: list[str] = field(default_factory=list)
    """Outputs that the step builds upon, such as a changelog or a state file. They are never its own."""
    maybe_edited: list[str] = field(default_factory=list)
    """It changed them, and the file system does not tell whether it read them first."""
    built: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    by_products: list[str] = field(default_factory=list)
    doubtful: list[str] = field(default_factory=list)
    recipe: str = ""
    setting: str = ""
    """These six are of the last build."""
    digest: str = ""
    left: dict[str, str] = field(default_factory=dict)
    """The signatures of all the outputs of the last success, which had that digest."""

    @classmethod
    def of(cls, state: Path) -> Self:
        known = recall(state, "memory")
        return cls(**{one.name: known[one.name] for one in fields(cls) if one.name in known})


def remember(state: Path, name: str, facts: Mapping[str, object]) -> None:
    with suppress(OSError):  # forgetting costs a build, or leaves a stale file
        (state / f"{name}.json").write_text(json.dumps(facts))


def recall(state: Path, name: str) -> dict[str, Any]:
    try:
        return dict(json.loads((state / f"{name}.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
