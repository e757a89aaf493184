"""Reads the words that the source has beside its constants, members, fields and keys."""

import ast
import inspect
import re
from functools import cache
from itertools import pairwise
from pathlib import Path


@cache
def parsed(path):
    text = Path(path).read_text(encoding="utf-8")
    return ast.parse(text), text.split("\n")


def _found(owner):
    """The node of a module, a class or a function, and the lines of its file."""
    node, lines = parsed(inspect.getsourcefile(owner))
    for name in () if inspect.ismodule(owner) else owner.__qualname__.split("."):
        node = next(one for one in node.body if getattr(one, "name", "") == name)
    return node, lines


def nodes(owner, kind):
    found = (one for one in ast.walk(_found(owner)[0]) if isinstance(one, kind))
    return sorted(found, key=lambda one: (one.lineno, one.col_offset))


def sentence(words):
    words = " ".join(words.split())
    return words and words[0].upper() + words[1:] + "." * (not words.endswith("."))


def _comment(node, lines):
    rest = lines[node.end_lineno - 1].encode()[node.end_col_offset :].decode()
    return sentence(found[1]) if (found := re.fullmatch(r",?  # (.*)", rest)) else ""


def assignments(node):
    """Each name that a module or a class assigns, with its statement and the docstring beneath that."""
    for one, after in pairwise([*node.body, None]):
        if isinstance(one, ast.Assign | ast.AnnAssign):
            target = one.targets[0] if isinstance(one, ast.Assign) else one.target
            is_words = isinstance(after, ast.Expr) and isinstance(after.value, ast.Constant)
            if isinstance(target, ast.Name):
                yield target.id, one, sentence(after.value.value) if is_words else ""


def notes(owner):
    """By name: the docstring beneath it, or else the comment beside it."""
    node, lines = _found(owner)
    return {name: words or _comment(one, lines) for name, one, words in assignments(node)}


def groups(owner):
    """The names of a class, by the first sentence of the comment that heads them."""
    node, lines = _found(owner)
    found, heading = {}, ""
    for name, one, _ in assignments(node):
        if above := re.match(r" *# ([^.]*)", lines[one.lineno - 2]):
            heading = above[1]
        found.setdefault(heading, []).append(name)
    return found


def objects(function):
    """For each JSON object that a function spells out, its keys with the comments beside them."""
    lines = _found(function)[1]
    pairs = (zip(one.keys, one.values, strict=True) for one in nodes(function, ast.Dict))
    found = [{getattr(key, "value", 0): _comment(value, lines) for key, value in some if key} for some in pairs]
    return [one for one in found if all(isinstance(key, str) for key in one)]


def docstring(owner):
    """Its paragraphs. The first is mostly for readers of the code, and a list keeps its lines."""
    return ast.get_docstring(_found(owner)[0]).split("\n\n")


def listed(owner):
    """The items of the lists in a docstring, each on one line."""
    lists = (one for one in docstring(owner) if one.startswith("- "))
    return [" ".join(item.split()) for one in lists for item in re.split(r"(?m)^- ", one)[1:]]


def labelled(items):
    """Rows from items such as "`build`, `retire`: a build was planned"."""
    return [(label, sentence(words)) for label, _, words in (one.partition(": ") for one in items)]


def described(name, words):
    if not words:
        raise ValueError(f"`{name}` needs a comment beside it, or a docstring beneath it, for the reference")
    return words


def rows(words):
    return [(f"`{name}`", described(name, one)) for name, one in words.items()]


def members(enum):
    words = notes(enum)
    return rows({one.value: words[one.name] for one in enum})


def fields(model):
    return rows({name: words for name, words in notes(model).items() if name != "model_config"})


def span(seconds):
    """In the largest unit that it is a whole number of."""
    units = {"day": 86_400, "hour": 3_600, "minute": 60}
    unit, size = next(((unit, size) for unit, size in units.items() if seconds % size == 0), ("second", 1))
    return f"{seconds / size:,g} {unit}{'s' * (seconds != size)}"
