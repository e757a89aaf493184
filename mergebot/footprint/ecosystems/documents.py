"""Read manifests and lock files without trusting them: whatever is wrong with one becomes `Unreadable`."""

import json
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from mergebot.config.parsing import decode
from mergebot.footprint.model import Files
from mergebot.footprint.objects import of_any_size

T = TypeVar("T")
Table = Mapping[str, object]

_THIRD_PARTY = frozenset({"node_modules", "vendor", "site-packages"})
_DECLARED_NAME = re.compile(r"""(?<![\w-])name["']?\s*[=:]\s*(?:["']([\w@./-]+)["']|([\w.-]+)$)""", re.MULTILINE)


class Unreadable(ValueError):
    """A manifest does not say, in a way we understand, what it depends on."""


def find(files: Files, *names: str) -> list[str]:
    """The repository's own files with these base names."""
    return [path for path in files.named(*names) if is_own(path)]


def is_own(path: str) -> bool:
    return _THIRD_PARTY.isdisjoint(path.split("/"))


def load(files: Files, path: str, parser: Callable[[bytes], T]) -> T:
    try:
        document = files.parsed(path, parser)
    except (ValueError, RecursionError) as error:
        raise Unreadable(str(error)) from error
    if document is None:
        raise Unreadable("it is absent, or a link")
    return document


def parse_toml(content: bytes) -> Table:
    return tomllib.loads(decode(content))


def parse_json(content: bytes) -> Table:
    return table(json.loads(decode(content)))


@of_any_size
def salvage_name(content: bytes) -> str:
    """The first name that a file seems to declare, for a file that cannot be parsed. Empty if there is none."""
    match = _DECLARED_NAME.search(decode(content))
    return (match[1] or match[2]) if match else ""


def table(value: object, *keys: str) -> Table:
    """The table found by following these keys. Like the other accessors, it takes what is absent as empty."""
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise Unreadable(f"expected a table, found {type(value).__name__}")
    return table(value.get(keys[0]), *keys[1:]) if keys else value


def array(value: object) -> Sequence[object]:
    if value is None:
        return ()
    if not isinstance(value, list):
        raise Unreadable(f"expected a list, found {type(value).__name__}")
    return value


def text(value: object) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        raise Unreadable(f"expected a string, found {type(value).__name__}")
    return value


def texts(value: object) -> list[str]:
    return [text(item) for item in array(value)]


def one_or_more(value: object) -> Sequence[object]:
    """A list, for a key that also takes a single item."""
    return array(value) if value is None or isinstance(value, list) else [value]


def tables(value: object) -> list[Table]:
    return [table(item) for item in array(value)]


def string(value: object) -> str:
    """Unlike `text`, it must be there."""
    if not isinstance(value, str):
        raise Unreadable("expected a string")
    return value


def require_version(found: object, *known: object) -> None:
    if found not in known:
        raise Unreadable("unknown version")


def without(mapping: Table, *keys: str) -> Table:
    return {key: value for key, value in mapping.items() if key not in keys}
