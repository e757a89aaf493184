"""`--explain`: how a digest's ingredients differ from those of the step's last run in this tree."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from typing import Any

from mergebot.pipeline.steps import Ingredients

_LISTED = 20
_KINDS = {"inputs": "the input {}", "env": "the variable {}", "commands": "the output of `{}`"}


def summary(ingredients: Ingredients, earlier: Mapping[str, Any]) -> dict[str, Any]:
    """Fit to keep on disk: a variable's value may be a secret."""
    salt = str(earlier.get("salt") or os.urandom(16).hex())
    env = {name: hashlib.sha256(ascii((salt, value)).encode()).hexdigest() for name, value in ingredients.env.items()}
    return ingredients._asdict() | {"env": env, "salt": salt}


def changes(earlier: Mapping[str, Any], now: Mapping[str, Any]) -> Iterator[str]:
    covered = [f"input files ({len(now['inputs'])})", *now["env"], *(f"`{one}`" for one in now["commands"])]
    yield f"the digest covers the step's keys, {' '.join(now['platform'])}, {', '.join(covered)}"
    if not earlier:
        yield "this tree has no earlier run of the step to compare with"
        return
    whole = {"definition": "the step's keys changed", "platform": "the platform changed"}
    found = [words for name, words in whole.items() if earlier.get(name) != now[name]]
    for kind, words in _KINDS.items():
        before, after = earlier.get(kind, {}), now[kind]
        for name in sorted(name for name in {*before, *after} if before.get(name) != after.get(name)):
            how = "is new" if name not in before else "changed" if name in after else "is gone"
            found.append(f"{words.format(name)} {how}")
    if len(found) > _LISTED:
        found[_LISTED:] = [f"{len(found) - _LISTED} more changed"]
    yield from (f"since the last run here, {one}" for one in found or ["nothing changed"])
