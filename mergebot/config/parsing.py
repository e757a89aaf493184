"""From bytes to text, and from YAML's events to values, for every reader of a repository's files.

With libyaml 0.2.5, PyYAML's C loaders recurse with no bound, so deep input crashes the process. Nothing here does.
"""

import codecs
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

import yaml

T = TypeVar("T")

_LOADER: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def decode(content: bytes, errors: str = "replace") -> str:
    utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # what PowerShell's `>` writes
    return content.decode("utf-16" if utf16 else "utf-8-sig", errors).replace("\r\n", "\n")


def refusal(problem: str, event: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)


class TypedLoader(_LOADER, yaml.composer.Composer):  # type: ignore[misc]
    """For `yaml.load`, where YAML's own types are wanted. Deep input raises `RecursionError`."""

    def get_single_node(self) -> yaml.Node | None:
        self.anchors = {}
        return yaml.composer.Composer.get_single_node(self)


class Composer(ABC, Generic[T]):
    """Builds values as their events arrive, so a limit applies before the cost is paid. A subclass says how."""

    max_depth = 100

    def __init__(self) -> None:
        self.anchors: dict[str, T] = {}
        self.open: list[tuple[Any, list[T]]] = []  # each unfinished collection's first event, and its children so far

    def documents(self, text: str) -> Iterator[T]:
        """Raises `yaml.YAMLError`."""
        event: Any
        for event in yaml.parse(text, _LOADER):
            if isinstance(event, yaml.ScalarEvent):
                value = self.scalar(event)
            elif isinstance(event, yaml.CollectionStartEvent):
                self.enter(event)
                self.open.append((event, []))
                continue
            elif isinstance(event, yaml.CollectionEndEvent):
                closing, (event, children) = event, self.open.pop()
                value = self.collection(event, children, closing)
            elif isinstance(event, yaml.AliasEvent):
                value = self.alias(event)
            else:
                continue
            if event.anchor and not isinstance(event, yaml.AliasEvent):
                self.anchors[event.anchor] = value
            if self.open:
                self.open[-1][1].append(value)
            else:
                yield value

    def enter(self, opening: Any) -> None:
        if len(self.open) > self.max_depth:
            raise refusal("it is nested too deeply", opening)

    @abstractmethod
    def scalar(self, event: Any) -> T: ...

    @abstractmethod
    def alias(self, event: Any) -> T: ...

    @abstractmethod
    def collection(self, opening: Any, children: list[T], closing: Any) -> T:
        """A mapping's children are its keys and values in turn."""
