"""Checks on parsed data. A lock file is anyone's to edit, so no reader assumes its shape."""

from collections.abc import Mapping

Table = Mapping[str, object]


class Unreadable(ValueError):
    """The file is not a lock file of a version that we know."""


def table(value: object) -> Table:
    """A mapping. An absent one is empty."""
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise Unreadable("expected a mapping")
    return value


def tables(value: object) -> list[Table]:
    return [table(item) for item in array(value)]


def array(value: object) -> list[object]:
    """A list. An absent one is empty."""
    if value is None:
        return []
    if not isinstance(value, list):
        raise Unreadable("expected a list")
    return value


def string(value: object) -> str:
    if not isinstance(value, str):
        raise Unreadable("expected a string")
    return value


def require_version(found: object, *known: object) -> None:
    if found not in known:
        raise Unreadable("unknown version")


def without(mapping: Table, *keys: str) -> Table:
    return {key: value for key, value in mapping.items() if key not in keys}
