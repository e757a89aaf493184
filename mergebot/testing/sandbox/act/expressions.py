"""GitHub's `${{ }}` expressions, as far as they decide which jobs exist. act evaluates those in steps."""

import json
import math
import operator
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

Contexts = Mapping[str, Any]
Functions = Mapping[str, Callable[..., Any]]
Lazy = Callable[[], Any]

_STRING = r"'(?:[^']|'')*+'"
_EMBEDDED = re.compile(rf"\$\{{\{{((?:{_STRING}|[^'])*?)\}}\}}")
_NAME = r"[A-Za-z_][\w-]*"
_TOKEN = re.compile(rf"{_STRING}|0x[\da-fA-F]+|-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?|{_NAME}|[=!<>]=|&&|\|\||\S")
_PATH = re.compile(rf"{_STRING}|(\.?{_NAME})(?:\.(?:{_NAME}|\*)|\[(?:{_STRING}|\d+|\*)\])*")
_LITERALS = {"true": True, "false": False, "null": None}
_PRECEDENCE = (("||",), ("&&",), ("==", "!="), ("<", "<=", ">", ">="))
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class InvalidWorkflow(Exception):
    pass


class _Filtered(list[Any]):
    """What `.*` gives: a property of it is that property of each item."""


def render(value: Any, contexts: Contexts) -> Any:
    """Evaluate every expression in a YAML value. A string that is one expression takes that expression's type."""
    if isinstance(value, dict):
        return {key: render(item, contexts) for key, item in value.items()}
    if isinstance(value, list):
        return [render(item, contexts) for item in value]
    if not isinstance(value, str):
        return value
    if (source := _sole(value)) is not None:
        return _Parser(source, contexts, _FUNCTIONS).evaluate()
    return _EMBEDDED.sub(lambda found: text(_Parser(found[1], contexts, _FUNCTIONS).evaluate()), value)


def holds(condition: Any, contexts: Contexts, earlier: Collection[str]) -> bool:
    """A job's `if`, given the results of all the jobs that it needs, directly or not."""
    source = text(condition).strip() or "success()"
    status: dict[str, Callable[[], bool]] = {
        "success": lambda: all(result == "success" for result in earlier),
        "failure": lambda: "failure" in earlier,
        "cancelled": lambda: False,  # a cancelled run starts nothing more
        "always": lambda: True,
    }
    if _sole(source) is None and _EMBEDDED.search(source):  # text around an expression makes a string [docs]
        return status["success"]()
    source = _sole(source) or source
    asks = re.search(rf"\b({'|'.join(status)})\s*\(", re.sub(_STRING, "", source), re.I)
    return bool(asks or status["success"]()) and truthy(_Parser(source, contexts, {**_FUNCTIONS, **status}).evaluate())


def inline(value: Any, contexts: Contexts) -> Any:
    """In every expression of a YAML value, write out what these contexts settle, and leave the rest to act."""

    def settled(source: str) -> str:
        spaced = json.dumps(_Parser(source, contexts, _FUNCTIONS).evaluate(), indent=0).replace("\n", " ")
        return "fromJSON('{}')".format(spaced.replace("'", "''"))  # with no `}}`, at which act would stop

    def replace(found: re.Match[str]) -> str:
        try:
            return "${{ " + settled(found[1]) + " }}"
        except InvalidWorkflow:
            return _PATH.sub(lambda path: settled(path[0]) if text(path[1]).lower() in contexts else path[0], found[0])

    if isinstance(value, dict):
        return {key: inline(item, contexts) for key, item in value.items()}
    if isinstance(value, list):
        return [inline(item, contexts) for item in value]
    if not isinstance(value, str):
        return value
    return _EMBEDDED.sub(replace, value)


def text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, dict | list):
        return "Object" if isinstance(value, dict) else "Array"
    return "" if value is None else str(value)


def truthy(value: Any) -> bool:
    return isinstance(value, dict | list) or bool(value)


def _sole(value: str) -> str | None:
    found = _EMBEDDED.match(value.strip())
    return found[1] if found and found[0] == value.strip() else None


class _Parser:
    """Each method gives a function to call for the value, so that `&&` and `||` can leave a side alone."""

    def __init__(self, source: str, contexts: Contexts, functions: Functions) -> None:
        self._source, self._contexts, self._functions = source.strip(), contexts, functions
        self._tokens: list[str] = _TOKEN.findall(source)

    def evaluate(self) -> Any:
        try:
            value = self._binary()
            self._expect("")
            return value()
        except (ValueError, TypeError, IndexError) as error:
            raise InvalidWorkflow(f"The expression `{self._source}` cannot be evaluated: {error}") from error

    def _next(self) -> str:
        return self._tokens.pop(0) if self._tokens else ""

    def _take(self, *wanted: str) -> str:
        return self._next() if self._tokens and self._tokens[0] in wanted else ""

    def _expect(self, wanted: str) -> None:
        if (token := self._next()) != wanted:
            raise ValueError(f"unexpected {token or 'end'}")

    def _binary(self, level: int = 0) -> Lazy:
        if level == len(_PRECEDENCE):
            return self._unary()
        left = self._binary(level + 1)
        while sign := self._take(*_PRECEDENCE[level]):
            left = _combine(sign, left, self._binary(level + 1))
        return left

    def _unary(self) -> Lazy:
        if self._take("!"):
            operand = self._unary()
            return lambda: not truthy(operand())
        value = self._primary()
        while sign := self._take(".", "["):
            key = None if self._take("*") else _constant(self._next()) if sign == "." else self._binary()
            if sign == "[":
                self._expect("]")
            value = _access(value, key)
        return value

    def _primary(self) -> Lazy:
        token = self._next()
        if token == "(":
            inner = self._binary()
            self._expect(")")
            return inner
        if re.fullmatch(_STRING, token):
            return _constant(token[1:-1].replace("''", "'"))
        if token in _LITERALS or re.match(r"-?\d", token):
            return _constant(_LITERALS[token] if token in _LITERALS else _number(token))
        if token.lower() in self._contexts:
            return _constant(self._contexts[token.lower()])
        if token.lower() not in self._functions:
            raise ValueError(f"{token} is not known here" if token else "unexpected end")
        self._expect("(")
        arguments: list[Lazy] = []
        while not self._take(")"):
            if arguments:
                self._expect(",")
            arguments.append(self._binary())
        return lambda: self._functions[token.lower()](*(argument() for argument in arguments))


def _constant(value: Any) -> Lazy:
    return lambda: value


def _combine(sign: str, left: Lazy, right: Lazy) -> Lazy:
    def value() -> Any:
        one = left()
        if sign in ("&&", "||"):
            return right() if truthy(one) == (sign == "&&") else one
        if sign in _ORDERS:
            return _ORDERS[sign](*_comparable(one, right()))
        return _equal(one, right()) == (sign == "==")

    return value


def _access(receiver: Lazy, key: Lazy | None) -> Lazy:
    def members(holder: Any) -> list[Any]:
        if isinstance(holder, dict):
            return [item for name, item in holder.items() if key is None or _equal(text(name), text(key()))]
        items = enumerate(holder) if isinstance(holder, list) else ()
        return [item for index, item in items if key is None or index == _number(key())]

    def value() -> Any:
        holder = receiver()
        if isinstance(holder, _Filtered):
            return _Filtered(item for each in holder for item in members(each))
        return _Filtered(members(holder)) if key is None else next(iter(members(holder)), None)

    return value


def _number(value: Any) -> float:
    try:
        return float(int(value, 16) if text(value).startswith("0x") else value if truthy(value) else 0)
    except (ValueError, TypeError):
        return math.nan


def _comparable(one: Any, other: Any) -> tuple[Any, Any]:
    """Strings ignore case, and values of different types are compared as numbers [docs]."""
    if isinstance(one, str) and isinstance(other, str):
        return one.lower(), other.lower()
    return _number(one), _number(other)


def _equal(one: Any, other: Any) -> bool:
    return one is other or operator.eq(*_comparable(one, other))


def _contains(holder: Any, item: Any) -> bool:
    if isinstance(holder, list):
        return any(_equal(each, item) for each in holder)
    return text(item).lower() in text(holder).lower()


def _format(pattern: Any, *values: Any) -> str:
    return re.sub(r"\{\{|\}\}|\{(\d+)\}", lambda at: text(values[int(at[1])]) if at[1] else at[0][0], text(pattern))


_FUNCTIONS: Functions = {
    "contains": _contains,
    "startswith": lambda whole, part: text(whole).lower().startswith(text(part).lower()),
    "endswith": lambda whole, part: text(whole).lower().endswith(text(part).lower()),
    "format": _format,
    "join": lambda items, glue=",": text(glue).join(map(text, items if isinstance(items, list) else [items])),
    "tojson": lambda value: json.dumps(value, indent=2),
    "fromjson": lambda value: json.loads(text(value)),
}
