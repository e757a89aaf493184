"""The YAML that pnpm writes: mappings, lists and text, with no aliases.

Built from libyaml's events. PyYAML's own loaders expand aliases, and the C ones recurse with no bound.
"""

from collections.abc import Iterator

import yaml

from mergebot.footprint.locks.shapes import Unreadable

_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_MAX_DEPTH = 32


def documents(text: str) -> list[object]:
    """Every scalar stays text."""
    events: Iterator[yaml.Event] = yaml.parse(text, _Loader)
    try:
        return [_value(next(events), events, 0) for event in events if isinstance(event, yaml.DocumentStartEvent)]
    except yaml.YAMLError as error:
        raise Unreadable("not YAML") from error


def _value(first: yaml.Event, events: Iterator[yaml.Event], depth: int) -> object:
    if isinstance(first, yaml.ScalarEvent):
        return first.value
    if isinstance(first, yaml.AliasEvent) or depth > _MAX_DEPTH:
        raise Unreadable("an alias, or nesting too deep")
    items = []
    while not isinstance(event := next(events), yaml.CollectionEndEvent):
        items.append(_value(event, events, depth + 1))
    if isinstance(first, yaml.SequenceStartEvent):
        return items
    mapping = {key: value for key, value in zip(items[::2], items[1::2], strict=True) if isinstance(key, str)}
    if 2 * len(mapping) != len(items) or "<<" in mapping:
        raise Unreadable("a key is repeated, merged or not text")
    return mapping
