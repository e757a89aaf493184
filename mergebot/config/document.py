"""From bytes to a tree of text that remembers its lines.

YAML's own guesses at types are left out: to a person, `on`, `no` and `3.10` are names. The model says
which values are numbers or switches. Reading events, not objects, lets every limit apply before the cost is paid.
"""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import yaml

from mergebot.config.problems import Key, Unreadable, quoted
from mergebot.config.syntax import QUOTE_BRACES, QUOTE_STAR, explain_syntax

MAX_BYTES = 1024 * 1024
MAX_VALUES = 50_000
MAX_DEPTH = 16

_LOADER = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_TAGS = frozenset(f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "seq", "map"))
_NOT_YAML = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ufffe\uffff]")
_FALSE_SPACE = re.compile(r"^ *+(-|[\w-]++:)? *+[\xa0\u2000-\u200b\u3000]", re.MULTILINE)


@dataclass(frozen=True)
class Node:
    line: int
    value: "str | list[Node] | dict[str, Node] | None" = None
    depth: int = 0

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
        return _Composer(yaml.parse(text, _LOADER)).document()
    except yaml.MarkedYAMLError as error:
        raise explain_syntax(error, text) from None
    except (yaml.YAMLError, ValueError) as error:  # such as a tag whose %-escapes are not UTF-8
        raise Unreadable(1, (), f"this is not valid YAML: {error}") from None


def _decode(content: bytes) -> str:
    if len(content) > MAX_BYTES:
        raise Unreadable(1, (), f"the file is larger than {MAX_BYTES // 2**20} MiB; `each` gives many jobs one entry")
    encoding = "utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        text = re.sub(r"\r\n?", "\n", content.decode(encoding))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Unreadable(line, (), "this is not Unicode text; save the file as UTF-8") from None
    for pattern, fix in ((_NOT_YAML, "remove it, and save as UTF-8"), (_FALSE_SPACE, "use a plain space")):
        if found := pattern.search(text):
            line = text.count("\n", 0, found.start()) + 1
            raise Unreadable(line, (), f"there is an invisible character, U+{ord(found[0][-1]):04X}; {fix}")
    return text


class _Composer:
    def __init__(self, events: Iterator[yaml.Event]) -> None:
        self._events = events
        self._anchors: dict[str, tuple[Node, int]] = {}  # with the number of values that each stands for
        self._values = 0

    def document(self) -> Node:
        found = Node(1)
        for event in self._events:
            if isinstance(event, yaml.NodeEvent) and (node := self._node(event, ())).value is not None:
                if found.value is not None:
                    raise Unreadable(node.line, (), "a second document starts here; remove the `---` before it")
                found = node
        return found

    def _node(self, event: yaml.Event, key: Key) -> Node:
        line, before = _line(event), self._values
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, key)
        if (tag := getattr(event, "tag", None)) and tag not in _TAGS:
            raise Unreadable(line, key, f"YAML reads {quoted(tag)} as a tag; put a glob that starts with ! in quotes")
        if isinstance(event, yaml.ScalarEvent):
            node = self._scalar(event, key)
        else:
            self._admit(line, key, values=1, depth=1)
            node = self._mapping(line, key) if isinstance(event, yaml.MappingStartEvent) else self._list(line, key)
        if anchor := getattr(event, "anchor", None):
            self._anchors[anchor] = node, self._values - before
        return node

    def _alias(self, event: yaml.AliasEvent, key: Key) -> Node:
        if event.anchor not in self._anchors:
            raise Unreadable(_line(event), key, f"no anchor {quoted(f'&{event.anchor}')} comes before; {QUOTE_STAR}")
        node, values = self._anchors[event.anchor]
        self._admit(_line(event), key, values, node.depth)
        return node

    def _scalar(self, event: yaml.ScalarEvent, key: Key) -> Node:
        self._admit(_line(event), key, values=1 + len(event.value) // 64, depth=0)
        bare = not event.style and not event.tag
        if bare and event.value.startswith(("\u2018", "\u201c", "\u201e")):
            raise Unreadable(_line(event), key, f'{quoted(event.value)} is in curly quotes; use straight ones: "')
        return Node(_line(event), None if bare and event.value in _NULLS else event.value)

    def _list(self, line: int, key: Key) -> Node:
        items = [self._node(event, (*key, index)) for index, event in enumerate(self._until_end())]
        return Node(line, items, 1 + max((item.depth for item in items), default=0))

    def _mapping(self, line: int, key: Key) -> Node:
        entries: dict[str, Node] = {}
        for event in self._until_end():
            name = self._name(event, key)
            if name in entries:
                raise Unreadable(_line(event), (*key, name), f"already set on line {entries[name].line}; keep one")
            entries[name] = replace(self._node(next(self._events), (*key, name)), line=_line(event))
        if "<<" in entries:
            entries = _merged(entries.pop("<<"), key) | entries
        return Node(line, entries, 1 + max((node.depth for node in entries.values()), default=0))

    def _name(self, event: yaml.Event, key: Key) -> str:
        node = self._node(event, key)
        name = event.value if isinstance(event, yaml.ScalarEvent) else node.value
        if not isinstance(name, str):
            raise Unreadable(_line(event), key, f"a name must be text; {QUOTE_BRACES}")
        return name.strip(" ")

    def _until_end(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _admit(self, line: int, key: Key, values: int, depth: int) -> None:
        self._values += values
        if self._values > MAX_VALUES:
            raise Unreadable(line, key, f"the file holds more than {MAX_VALUES:,} values, with its aliases written out")
        if len(key) + depth > MAX_DEPTH:
            raise Unreadable(
                line, key[:3], f"this is nested more than {MAX_DEPTH} deep; check the brackets and indents"
            )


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
