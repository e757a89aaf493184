"""Rewrites an expression so that it means on a build what it means on a pull request.

For any other event, the new expression has the value of the old. For example, `github.event_name == 'pull_request'`
becomes `(startsWith(github.ref, 'refs/heads/mergebot/') || github.event_name == 'pull_request')`.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from mergebot.actions.expressions import BUILD, IS_BUILD, TOKEN, Context, holds

# A step of the patch sets these two on builds. Elsewhere they are empty.
BASE_REF, BASE_SHA = "MERGEBOT_BASE_REF", "MERGEBOT_BASE_SHA"

_PULL, _GROUP = "github.event.pull_request", "github.event.merge_group"
BASE_REFS = ("github.base_ref", f"{_PULL}.base.ref")
BASE_SHAS = (f"{_PULL}.base.sha", f"{_GROUP}.base_sha", "github.event.before")
_OF_THE_HEAD = {
    **dict.fromkeys((f"{_PULL}.head.sha", f"{_PULL}.merge_commit_sha", f"{_GROUP}.head_sha"), "github.sha"),
    **dict.fromkeys(("github.head_ref", f"{_PULL}.head.ref", f"{_PULL}.head.label"), "github.ref_name"),
    **dict.fromkeys((f"{_PULL}.head.repo.full_name", f"{_PULL}.base.repo.full_name"), "github.repository"),
    f"{_GROUP}.head_ref": "github.ref",
    f"{_PULL}.commits": "1",
}
_BASE = "|".join(map(re.escape, BASE_REFS))
NAMED_BASE = re.compile(rf"({_BASE})\s*[=!]=\s*'([^']+)'|startsWith\(\s*({_BASE})\s*,\s*'([^']+)'", re.IGNORECASE)
_OF_THE_EVENT = re.compile(
    r"github\.(?:event\.(?:pull_request|merge_group|number|action|label|before)|(?:base|head)_ref)", re.I
)
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_PREDICATES = ("contains", "startswith", "endswith")


@dataclass(frozen=True)
class _Term:
    """An operand of `&&`, `||` or `!`."""

    start: int
    end: int
    positive: bool  # under an even number of `!`
    tested: bool  # it is true or false, or only its truth is used


@dataclass(frozen=True)
class Rewriter:
    like: Context  # the event that a build should resemble
    in_step: bool = False  # only a step can read `env`
    actual: Context = field(default_factory=lambda: BUILD)
    unanswered: tuple[str, ...] = ()  # outputs that builds lack, so that what they would skip must run
    values: Mapping[str, str] = field(default_factory=dict)  # more names, each with its expression for builds

    def condition(self, expression: str) -> str:
        """What only the pull request could decide, such as a word in its title, is decided for running."""
        return self._rewritten(expression, is_condition=True)

    def value(self, expression: str) -> str:
        return self._rewritten(expression, is_condition=False)

    def _rewritten(self, expression: str, *, is_condition: bool) -> str:
        if "mergebot" in expression.lower():
            return expression
        for term in reversed(list(_terms(expression))):
            text = expression[term.start : term.end]
            new = self._term(text, term, is_condition, expression[term.end :].lstrip().startswith("||"))
            expression = expression[: term.start] + new + expression[term.end :]
        return expression

    def _term(self, text: str, term: _Term, is_condition: bool, has_fallback: bool) -> str:
        if named := NAMED_BASE.search(text):
            name, base = (named[1], named[2]) if named[1] else (named[3], named[4])
            prefix = f"refs/heads/mergebot/{base}{'/' if named[1] else ''}"
            return text.replace(name, f"(startsWith(github.ref, '{prefix}') && '{base}' || {name})")
        if is_condition or term.tested:
            wanted = holds(text, self.like)
            undecided = _OF_THE_EVENT.search(text) or any(name in text.lower() for name in self.unanswered)
            if wanted is None and undecided and is_condition:
                wanted = term.positive
            if wanted is not None:
                forced = f"({IS_BUILD} || {text})" if wanted else f"(!{IS_BUILD} && {text})"
                return text if wanted == holds(text, self.actual) else forced
        if has_fallback and text.lower() in _OF_THE_HEAD:
            return text
        return TOKEN.sub(lambda token: self._name(token[0]), text)

    def _name(self, name: str) -> str:
        key, event = name.lower(), self.like["github.event_name"]
        if self.in_step and key in (*BASE_REFS, *BASE_SHAS):
            return f"(env.{BASE_REF if key in BASE_REFS else BASE_SHA} || {name})"
        if key in (f"{_PULL}.head.repo.fork", f"{_PULL}.draft"):
            return f"(!{IS_BUILD} && {name})"
        values = {**_OF_THE_HEAD, **dict.fromkeys(BASE_SHAS, "format('{0}^', github.sha)"), **self.values}
        if event != "push":
            values["github.event_name"] = f"'{event}'"
        if self.in_step:
            values[f"{_GROUP}.base_ref"] = f"format('refs/heads/{{0}}', env.{BASE_REF})"
        return f"({IS_BUILD} && {values[key]} || {name})" if key in values else name


def _terms(expression: str) -> Iterator[_Term]:
    tokens = list(TOKEN.finditer(expression))
    return _terms_of(tokens, positive=True, tested=False)


def _terms_of(tokens: list[re.Match[str]], *, positive: bool, tested: bool) -> Iterator[_Term]:
    if not tokens:
        return
    outer, depth = [], 0
    for at, token in enumerate(tokens):
        depth -= token[0] in (")", "]")
        outer += [at] if depth == 0 else []
        depth += token[0] in ("(", "[")
    joins = [at for at in outer if tokens[at][0] in ("&&", "||")]
    compares = any(tokens[at][0] in _COMPARISONS for at in outer)
    if joins:
        for start, end in zip([-1, *joins], [*joins, len(tokens)], strict=True):
            decides = end < len(tokens) and tokens[end][0] == "&&"
            yield from _terms_of(tokens[start + 1 : end], positive=positive, tested=tested or decides)
    elif tokens[0][0] == "!" and not compares:
        yield from _terms_of(tokens[1:], positive=not positive, tested=True)
    elif tokens[0][0] == "(" and outer == [0, len(tokens) - 1]:
        yield from _terms_of(tokens[1:-1], positive=positive, tested=tested)
    else:
        yield _Term(
            tokens[0].start(), tokens[-1].end(), positive, tested or compares or tokens[0][0].lower() in _PREDICATES
        )
