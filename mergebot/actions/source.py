"""YAML that remembers where each value stands, so that it can be edited without being rewritten."""

import difflib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import yaml

from mergebot.config.parsing import Composer, refusal
from mergebot.planning.limits import PARSED_BYTES, is_too_large

_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
_MOST_NODES = 500_000  # aliases can make a small file stand for an enormous one


@dataclass(frozen=True, eq=False)
class Node:
    """A scalar, a list or a mapping. Every scalar is text. A missing key gives a node that is false and empty."""

    text: str = ""
    items: tuple["Node", ...] = ()
    fields: Mapping[str, "Node"] = field(default_factory=dict)
    keys: Mapping[str, "Node"] = field(default_factory=dict)
    start: int = 0
    end: int = 0
    line: int = 0
    column: int = 0
    flow: bool = False  # written in brackets or braces
    shared: bool = False  # it is, or holds, an anchor or an alias
    size: int = 1

    def __bool__(self) -> bool:
        return bool(self.text or self.items or self.fields)

    def __contains__(self, key: str) -> bool:
        return key in self.fields

    def __getitem__(self, key: str) -> "Node":
        return self.fields.get(key, _MISSING)

    @property
    def texts(self) -> list[str]:
        """A list's texts. One text stands for a list of one."""
        return [self.text] if self.text else [item.text for item in self.items]

    def scalars(self) -> Iterator["Node"]:
        if self.text:
            yield self
        for child in (*self.items, *self.fields.values()):
            yield from child.scalars()

    def plain(self) -> Any:
        if self.fields:
            return {key: value.plain() for key, value in self.fields.items()}
        return [item.plain() for item in self.items] or self.text or None


_MISSING = Node()


def parse(text: str) -> Node:
    """The first document in `text`. Raises `yaml.YAMLError`."""
    if is_too_large(text):
        raise yaml.MarkedYAMLError(problem=f"it is larger than {PARSED_BYTES // 2**20} MiB")
    return next(_Composer(text).documents(text.removeprefix("\ufeff")), _MISSING)


class _Composer(Composer[Node]):
    def __init__(self, text: str) -> None:
        super().__init__()
        self._text = text
        self._lines = [int(text.startswith("\ufeff")), *(match.end() for match in _BREAK.finditer(text)), len(text)]

    def alias(self, event: Any) -> Node:
        if event.anchor not in self.anchors:
            raise refusal(f"found undefined alias {event.anchor}", event)
        return self._placed(self.anchors[event.anchor], event, self._offset(event.end_mark))

    def scalar(self, event: Any) -> Node:
        start, end = self._offset(event.start_mark), self._offset(event.end_mark)
        null = not event.style and event.value in ("null", "~")
        return self._placed(Node("" if null else event.value), event, start + len(self._text[start:end].rstrip()))

    def collection(self, opening: Any, children: list[Node], closing: Any) -> Node:
        node = Node(
            flow=bool(opening.flow_style),
            shared=any(child.shared for child in children),
            size=1 + sum(child.size for child in children),
        )
        if node.size > _MOST_NODES:
            raise refusal("too many values", opening)
        node = self._placed(node, opening, self._offset(closing.end_mark) if node.flow else children[-1].end)
        if isinstance(opening, yaml.SequenceStartEvent):
            return replace(node, items=tuple(children))
        keys = children[::2]
        fields = {key.text: value for key, value in zip(keys, children[1::2], strict=True)}
        return replace(node, fields=fields, keys={key.text: key for key in keys})

    def _placed(self, node: Node, event: Any, end: int) -> Node:
        mark, shared = event.start_mark, node.shared or bool(event.anchor)
        return replace(node, start=self._offset(mark), end=end, line=mark.line + 1, column=mark.column, shared=shared)

    def _offset(self, mark: Any) -> int:
        return int(self._lines[mark.line] + mark.column)


@dataclass(frozen=True)
class Edit:
    start: int
    end: int
    text: str


def edited(text: str, edits: Iterable[Edit]) -> str:
    """`text` after edits that do not overlap. New lines end as the file's first line does."""
    newline = "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"
    # Insertions at one place keep the order in which they were given.
    ordered = sorted(dict.fromkeys(edits), key=lambda edit: (edit.start, edit.end))
    for edit in reversed(ordered):
        text = text[: edit.start] + edit.text.replace("\n", newline) + text[edit.end :]
    return text


def replacing(node: Node, text: str) -> Edit:
    return Edit(node.start, node.end, text)


def lines_after(text: str, node: Node, column: int, *lines: str) -> Edit:
    """New lines below the one on which `node` ends, so that a comment there stays beside it."""
    end = _line_end(text, node.end)
    return Edit(end, end, "".join(f"\n{' ' * column}{line}" for line in lines))


def adding_key(text: str, mapping: Node, key: str, value: str) -> Edit:
    """One more entry in a mapping that is not empty: near its top, where a reader will see it."""
    first = next(iter(mapping.fields))
    if mapping.flow:
        start = mapping.keys[first].start
        return Edit(start, start, f"{key}: {scalar(value, flow=True)}, ")
    return lines_after(text, mapping[first], mapping.keys[first].column, f"{key}: {scalar(value)}")


def removing_item(text: str, item: Node) -> Edit:
    """Takes the lines of one item out of a block list, with the line break before them."""
    start = text.rfind("\n", 0, text.rfind("-", 0, item.start))
    return Edit(start - (text[start - 1] == "\r"), _line_end(text, item.end), "")


def scalar(value: str, *, flow: bool = False) -> str:
    """`value` as a mapping's value, in quotes only if it needs them."""
    needs_quotes = flow or re.search(r"^[^\w$]|: | #|[:\s]$|\n", value)
    return json.dumps(value, ensure_ascii=False) if needs_quotes else value


def _line_end(text: str, offset: int) -> int:
    match = _BREAK.search(text, offset)
    return match.start() if match else len(text)


def unified_diff(path: str, before: str, after: str) -> str:
    """As `git diff` would write it. To git only a line feed ends a line."""
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (before, after))
    tab = "\t" if " " in path else ""
    lines = difflib.unified_diff(old, new, f"a/{path}{tab}" if before else "/dev/null", f"b/{path}{tab}")
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)
