"""What an Actions expression comes to for an event, as far as can be told without running anything."""

import json
import math
import re
from collections.abc import Mapping
from enum import Enum, auto


class Vague(Enum):
    UNKNOWN = auto()
    TRUTHY = auto()  # unknown, but certainly true
    FALSY = auto()  # unknown, but certainly false
    OURS = auto()  # the repository's name or owner: a workflow compares it with its own, to stay off forks
    ABSENT = auto()  # null, because the event has no pull request


# A dotted name gives its value. One that ends in a dot gives the value of everything beneath it.
Context = Mapping[str, object]

EMBEDDED = re.compile(r"\$\{\{((?:'[^']*'|[^'])*?)\}\}")
IS_BUILD = "startsWith(github.ref, 'refs/heads/mergebot/')"
UNDECIDED = "'may be a test'"  # always true. It marks what `init`, and no person, has kept off builds
NO_COMMIT = "0" * 40
FOLLOWS_BUILD = "startsWith(github.event.workflow_run.head_branch, 'mergebot/')"

TOKEN = re.compile(r"'(?:[^']|'')*'|&&|\|\||[=!<>]=|[\w.*-]+|\S")
_LITERALS: Context = {"true": True, "false": False, "null": None}
_STATUS = {"always": True, "success": True, "failure": False, "cancelled": False}
_ANY_EVENT: Context = {
    "github.repository": Vague.OURS,
    "github.repository_owner": Vague.OURS,
    "github.event.repository.full_name": Vague.OURS,
    "github.event.repository.fork": False,
    "github.event.repository.default_branch": "main",
    "github.ref_type": "branch",
    "github.event.inputs.": None,
    "github.event.schedule": None,
    "github.event.release.": None,
}


def build(key: str = "1") -> Context:
    return {
        **_ANY_EVENT,
        "github.event_name": "push",
        "github.actor": "mergebot[bot]",
        "github.triggering_actor": "mergebot[bot]",
        "github.ref": f"refs/heads/mergebot/main/{key}",
        "github.event.ref": f"refs/heads/mergebot/main/{key}",
        "github.ref_name": f"mergebot/main/{key}",
        "github.event.head_commit.message": f"mergebot build {key}",
        **dict.fromkeys(("github.sha", "github.run_id", "github.run_number", "github.event.after"), key),
        **dict.fromkeys(("github.head_ref", "github.base_ref", "github.event.number"), Vague.ABSENT),
        **dict.fromkeys(("github.event.pull_request.", "github.event.merge_group."), Vague.ABSENT),
        **dict.fromkeys(("github.event.action", "github.event.label.", "github.event.comment."), None),
        **dict.fromkeys(("env.mergebot_base_ref", "env.mergebot_base_sha"), Vague.TRUTHY),
        "github.event.before": NO_COMMIT,
        "github.event.created": True,
    }


def pull_request(number: str = "1") -> Context:
    """An ordinary one: from a person, with no labels, and ready for review."""
    return {
        **_ANY_EVENT,
        "github.event_name": "pull_request",
        "github.actor": "someone",
        "github.ref": f"refs/pull/{number}/merge",
        "github.ref_name": f"{number}/merge",
        "github.head_ref": f"topic-{number}",
        "github.event.action": "synchronize",
        "github.event.head_commit.": None,
        "github.event.number": number,
        "github.event.pull_request.number": number,
        "github.event.pull_request.head.ref": f"topic-{number}",
        "github.event.pull_request.user.login": "someone",
        "github.event.pull_request.draft": False,
        "github.event.pull_request.merged": False,
        "github.event.pull_request.labels.": "",
        "github.event.pull_request.head.repo.fork": False,
        "github.event.pull_request.head.repo.full_name": Vague.OURS,
        "github.event.pull_request.state": "open",
        **dict.fromkeys(("github.event.pull_request", "github.base_ref"), Vague.TRUTHY),
        **dict.fromkeys(("github.event.merge_group.", "github.event.created"), None),
    }


BUILD, PULL_REQUEST = build(), pull_request()
AFTER_BUILD: Context = {"github.event.workflow_run.head_branch": "mergebot/main/1"}
LATER_PUSH: Context = {
    **BUILD,
    "github.actor": "someone",
    "github.event.before": "b" * 40,
    "github.event.created": False,
}
MERGE_GROUP: Context = {
    **LATER_PUSH,
    "github.event_name": "merge_group",
    "github.ref": "refs/heads/gh-readonly-queue/main",
    "github.event.merge_group.": Vague.TRUTHY,
}
ANY_PULL_REQUEST: Context = {
    **{name: value for name, value in PULL_REQUEST.items() if not name.startswith("github.event.pull_request.")},
    **dict.fromkeys(("github.head_ref", "github.event.number"), Vague.TRUTHY),
    "github.event.pull_request.merged": False,
}


def bare(condition: str) -> str:
    """A condition on one line, without the `${{ }}` that is optional around it."""
    condition = " ".join(line.strip() for line in condition.strip().splitlines())
    match = EMBEDDED.fullmatch(condition)
    return match[1].strip() if match else condition


def holds(condition: str, context: Context) -> bool | None:
    """Whether an `if:` lets something run once all before it has passed. None if that cannot be told."""
    return _truth(evaluate(bare(condition), context)) if condition.strip() else True


def is_kept_off(condition: str) -> bool:
    """Whether a condition keeps builds out by name."""
    return "mergebot" in condition and holds(condition, BUILD) is False


def render(template: str, context: Context, unknown: str = "*") -> str:
    """Text with its embedded expressions filled in."""

    def filled(match: re.Match[str]) -> str:
        value = evaluate(match[1], context)
        return _text(value) if _known(value) else unknown

    return EMBEDDED.sub(filled, template)


def evaluate(expression: str, context: Context) -> object:
    try:
        return _Evaluator(expression, context).whole()
    except (ValueError, IndexError, RecursionError):
        return Vague.UNKNOWN


class _Evaluator:
    def __init__(self, expression: str, context: Context) -> None:
        self._tokens: list[str] = TOKEN.findall(expression)[::-1]
        self._context = context

    def whole(self) -> object:
        value = self._either()
        return Vague.UNKNOWN if self._tokens else value

    def _take(self, *wanted: str) -> str:
        return self._tokens.pop() if self._tokens and self._tokens[-1] in wanted else ""

    def _either(self) -> object:
        value = self._both()
        while self._take("||"):
            value = _choose(value, self._both(), stop_at=True)
        return value

    def _both(self) -> object:
        value = self._comparison()
        while self._take("&&"):
            value = _choose(value, self._comparison(), stop_at=False)
        return value

    def _comparison(self) -> object:
        value = self._operand()
        while operator := self._take("==", "!=", "<", "<=", ">", ">="):
            equal = _equal(value, self._operand())
            value = Vague.UNKNOWN if equal is None or operator[0] in "<>" else equal == (operator == "==")
        return value

    def _operand(self) -> object:
        token = self._tokens.pop()
        if token == "!":
            truth = _truth(self._operand())
            return Vague.UNKNOWN if truth is None else not truth
        if token == "(":
            value = self._either()
            self._take(")")
        elif token.startswith("'"):
            value = token[1:-1].replace("''", "'")
        else:
            value = _call(token.lower(), self._arguments()) if self._take("(") else self._named(token.lower())
        return self._indexed(value)

    def _indexed(self, value: object) -> object:
        while self._tokens and self._tokens[-1][0] in "[.":
            if self._tokens.pop() == "[":
                self._either()
                self._take("]")
            value = value if value is Vague.ABSENT else Vague.UNKNOWN
        return value

    def _arguments(self) -> list[object]:
        arguments = []
        while not self._take(")"):
            arguments.append(self._either())
            self._take(",")
        return arguments

    def _named(self, name: str) -> object:
        if name in _LITERALS:
            return _LITERALS[name]
        if name.isdigit():
            return int(name)
        if name in self._context:
            return self._context[name]
        above = (value for key, value in self._context.items() if key.endswith(".") and f"{name}.".startswith(key))
        return next(above, Vague.UNKNOWN)


def _choose(left: object, right: object, *, stop_at: bool) -> object:
    """`||` stops at a true value and `&&` at a false one."""
    if (truth := _truth(left)) is not None:
        return left if truth == stop_at else right
    if _truth(right) == stop_at:
        return Vague.TRUTHY if stop_at else Vague.FALSY
    return Vague.UNKNOWN


def _call(function: str, arguments: list[object]) -> object:
    if function in _STATUS:
        return _STATUS[function]
    if not all(map(_known, arguments)):
        return Vague.UNKNOWN
    first, *rest = [_text(argument).lower() for argument in arguments]
    match function:
        case "contains":
            whole = arguments[0]
            return rest[0] in ([_text(item).lower() for item in whole] if isinstance(whole, list) else first)
        case "startswith":
            return first.startswith(rest[0])
        case "endswith":
            return first.endswith(rest[0])
        case "fromjson":
            return json.loads(_text(arguments[0]))
        case "tojson" | "join" if arguments[0] is Vague.ABSENT:
            return Vague.ABSENT
        case "format":
            text = re.sub(r"\{(\d+)\}", lambda slot: _text(arguments[int(slot[1]) + 1]), _text(arguments[0]))
            return Vague.ABSENT if Vague.ABSENT in arguments else text
    return Vague.UNKNOWN


def _known(value: object) -> bool:
    return value is Vague.ABSENT or not isinstance(value, Vague)


def _truth(value: object) -> bool | None:
    if isinstance(value, Vague):
        return None if value is Vague.UNKNOWN else value in (Vague.TRUTHY, Vague.OURS)
    return bool(value)


def _equal(left: object, right: object) -> bool | None:
    if Vague.OURS in (left, right):
        other = right if left is Vague.OURS else left
        return None if other is Vague.UNKNOWN else _truth(other)
    if not (_known(left) and _known(right)):
        return False if Vague.TRUTHY in (left, right) and False in (_truth(left), _truth(right)) else None
    if isinstance(left, str) and isinstance(right, str):
        return left.lower() == right.lower()
    return _number(left) == _number(right)  # so null == false, which is why `draft == false` holds on a push


def _number(value: object) -> float:
    try:
        return float(value if isinstance(value, int) else _text(value) or 0)
    except ValueError:
        return math.nan


def _text(value: object) -> str:
    if value is None or value is Vague.ABSENT:
        return ""
    return str(value).lower() if isinstance(value, bool) else str(value)
