"""From bytes to a tree of text that remembers its lines.

YAML's own guesses at types are left out: to a person, `on`, `no` and `3.10` are names. The model says
which values are numbers or switches.
"""

import re
from dataclasses import dataclass, replace
from typing import Any

import yaml

from mergebot.config.parsing import Composer, decode
from mergebot.config.problems import QUOTE_BRACES, QUOTE_STAR, Key, Unreadable, explain_syntax, quoted

MAX_BYTES = 1024 * 1024
"""Size of the config's file. A larger one is refused."""
MAX_VALUES = 50_000
"""Keys and values in the config, with aliases written out, and long text counted once more for every 64 characters. A
config with more is refused."""
MAX_DEPTH = 16
"""Levels of nesting in the config. A deeper one is refused."""
_CHARACTERS_A_VALUE = 64

_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_TAGS = frozenset(f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "seq", "map"))
_NOT_YAML = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ufffe\uffff]")
_FALSE_SPACE = re.compile(r"^ *+(-|[\w-]++:)? *+[\xa0\u2000-\u200b\u3000]", re.MULTILINE)


@dataclass(frozen=True)
class Node:
    line: int
    value: "str | list[Node] | dict[str, Node] | None" = None
    depth: int = 0
    size: int = 1  # in values, with aliases written out
    text: str | None = None  # a scalar as written, even if it means nothing

    def plain(self) -> object:
        if isinstance(self.value, dict):
            return {name: node.plain() for name, node in self.value.items()}
        return [node.plain() for node in self.value] if isinstance(self.value, list) else self.value

    def line_of(self, key: Key) -> int:
        """The line of that key, or of the nearest thing around it that was written."""
        child = self._child(key[0]) if key else None
        return child.line_of(key[1:]) if child else self.line

    def _child(self, part: str | int) -> "Node | None":
        if isinstance(self.value, dict):
            return self.value.get(str(part))
        if not isinstance(self.value, list):
            return None
        if isinstance(part, int):
            return self.value[part]
        # Jobs may be written as a list, and are still known by their names.
        for item in self.value:
            if item.value == part:
                return item
            if isinstance(item.value, dict) and part in item.value:
                return item.value[part]
        return None


def parse(content: bytes) -> Node:
    text = _decode(content)
    try:
        return _Composer().document(text)
    except yaml.MarkedYAMLError as error:
        raise explain_syntax(error, text) from None
    except (yaml.YAMLError, ValueError) as error:  # such as a tag whose %-escapes are not UTF-8
        raise Unreadable(1, (), f"this is not valid YAML: {error}") from None


def _decode(content: bytes) -> str:
    if len(content) > MAX_BYTES:
        raise Unreadable(1, (), f"the file is larger than {MAX_BYTES // 2**20} MiB; `each` gives many jobs one entry")
    try:
        text = decode(content, "strict").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Unreadable(line, (), "this is not Unicode text; save the file as UTF-8") from None
    for pattern, fix in ((_NOT_YAML, "remove it, and save as UTF-8"), (_FALSE_SPACE, "use a plain space")):
        if found := pattern.search(text):
            line = text.count("\n", 0, found.start()) + 1
            raise Unreadable(line, (), f"there is an invisible character, U+{ord(found[0][-1]):04X}; {fix}")
    return text


class _Composer(Composer[Node]):
    _values = 0

    def document(self, text: str) -> Node:
        written = (node for node in self.documents(text) if node.value is not None)
        first = next(written, Node(1))
        if second := next(written, None):
            raise Unreadable(second.line, (), "a second document starts here; remove the `---` before it")
        return first

    def enter(self, opening: Any) -> None:
        self._admit(opening, values=1, depth=1)

    def alias(self, event: Any) -> Node:
        if event.anchor not in self.anchors:
            raise self._problem(event, f"no anchor {quoted(f'&{event.anchor}')} comes before; {QUOTE_STAR}")
        node = self.anchors[event.anchor]
        self._admit(event, node.size, node.depth)
        is_name = len(self._key()) < len(self.open)
        return replace(node, line=_line(event)) if is_name else node

    def scalar(self, event: Any) -> Node:
        size, bare = 1 + len(event.value) // _CHARACTERS_A_VALUE, not event.style and not event.tag
        self._admit(event, size, depth=0)
        if bare and event.value.startswith(("\u2018", "\u201c", "\u201e")):
            raise self._problem(event, f'{quoted(event.value)} is in curly quotes; use straight ones: "')
        return Node(_line(event), None if bare and event.value in _NULLS else event.value, 0, size, event.value)

    def collection(self, opening: Any, children: list[Node], closing: Any) -> Node:
        value = children if isinstance(opening, yaml.SequenceStartEvent) else _entries(children, self._key())
        depth = max((node.depth for node in (value.values() if isinstance(value, dict) else value)), default=0)
        return Node(_line(opening), value, 1 + depth, 1 + sum(child.size for child in children))

    def _admit(self, event: Any, values: int, depth: int) -> None:
        if (tag := getattr(event, "tag", None)) and tag not in _TAGS:
            raise self._problem(event, f"YAML reads {quoted(tag)} as a tag; put a glob that starts with ! in quotes")
        self._values += values
        if self._values > MAX_VALUES:
            raise self._problem(event, f"the file holds more than {MAX_VALUES:,} values, with its aliases written out")
        if len(self.open) + depth > MAX_DEPTH:
            message = f"this is nested more than {MAX_DEPTH} deep; check the brackets and indents"
            raise Unreadable(_line(event), self._key()[:3], message)

    def _key(self) -> Key:
        """The way to what is being read."""
        key: list[str | int] = []
        for opening, children in self.open:
            if isinstance(opening, yaml.SequenceStartEvent):
                key.append(len(children))
            elif len(children) % 2:
                key.append((children[-1].text or "").strip(" "))
        return tuple(key)

    def _problem(self, event: Any, message: str) -> Unreadable:
        return Unreadable(_line(event), self._key(), message)


def _entries(children: list[Node], key: Key) -> dict[str, Node]:
    entries: dict[str, Node] = {}
    for written, value in zip(children[::2], children[1::2], strict=True):
        if written.text is None:
            raise Unreadable(written.line, key, f"a name must be text; {QUOTE_BRACES}")
        if (name := written.text.strip(" ")) in entries:
            raise Unreadable(written.line, (*key, name), f"already set on line {entries[name].line}; keep one")
        entries[name] = replace(value, line=written.line)
    return _merged(entries.pop("<<"), key) | entries if "<<" in entries else entries


def _merged(sources: Node, key: Key) -> dict[str, Node]:
    """What a merge key brings in. Of several sources, the first wins."""
    merged: dict[str, Node] = {}
    for source in reversed(sources.value) if isinstance(sources.value, list) else [sources]:
        if not isinstance(source.value, dict):
            raise Unreadable(sources.line, (*key, "<<"), "only keys can be merged; write `<<: *anchor` for a mapping")
        merged |= source.value
    return merged


def _line(event: yaml.Event) -> int:
    return event.start_mark.line + 1 if event.start_mark else 1
