"""What adapting a workflow yields, and the small edits that it is made of."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from mergebot.actions.expressions import (
    BUILD,
    EMBEDDED,
    IS_BUILD,
    NO_COMMIT,
    UNDECIDED,
    Vague,
    bare,
    evaluate,
    is_kept_off,
)
from mergebot.actions.source import Edit, Node, adding_key, replacing, scalar
from mergebot.actions.workflows import Note, Workflow


@dataclass(frozen=True)
class Change:
    path: str
    edit: Edit
    mends: int = 0  # the line at which builds would test less than pull requests do, if that is what it mends


@dataclass(frozen=True)
class Absence:
    """A workflow's job that proves nothing on builds, and why."""

    path: str
    job: str
    note: Note
    is_gap: bool = False  # it may be a test, and only its maintainer can mend it


Findings = Iterator[Change | Absence | Note]


def setting(workflow: Workflow, mapping: Node, key: str, value: str, mends: int = 0) -> Change:
    if key not in mapping:
        return Change(workflow.path, adding_key(workflow.text, mapping, key, value), mends)
    return Change(workflow.path, replacing(mapping[key], scalar(value, flow=mapping.flow)), mends)


def guard(workflow: Workflow, mapping: Node, key: str = "if", is_build: str = IS_BUILD, mends: int = 0) -> Change:
    """Makes a condition false on builds."""
    rest = f" && ({bare(mapping[key].text)})" if mapping[key] else ""
    return setting(workflow, mapping, key, f"${{{{ !{is_build}{rest} }}}}", mends)


def keep_off(workflow: Workflow, mapping: Node, *, undecided: bool = False, mends: int = 0) -> Iterator[Change]:
    """Says so in the `if:` even if that is false on builds already, so that the engine knows that the skip is meant."""
    if not is_kept_off(mapping["if"].text):
        yield guard(workflow, mapping, is_build=f"{IS_BUILD} && {UNDECIDED}" if undecided else IS_BUILD, mends=mends)


def rewritten(text: str, rewrite: Callable[[str], str]) -> str:
    return EMBEDDED.sub(lambda match: f"${{{{{rewrite(match[1])}}}}}", text)


def rewriting(workflow: Workflow, node: Node, rewrite: Callable[[str], str], first_line: str = "") -> Iterator[Change]:
    """Rewrites the expressions in one scalar. Where it can, it leaves the rest of the scalar as it is written."""
    wanted = rewritten(node.text, rewrite)
    if wanted == node.text and not first_line:
        return
    source = workflow.text[node.start : node.end].replace("\r\n", "\n")
    header, _, body = source.partition("\n")
    if source.startswith("|"):
        indent = body.lstrip("\n").removesuffix(body.lstrip())
        new = "\n".join([header, *([indent + first_line] if first_line else []), rewritten(body, rewrite)])
    elif source[0] in ">&" and not first_line:
        new = rewritten(source, rewrite)
    else:
        new = scalar(f"{first_line}\n{wanted}" if first_line else wanted, flow=source[0] in "'\"*")
    empty = (one for one in EMBEDDED.findall(node.text) if evaluate(one, BUILD) in (Vague.ABSENT, NO_COMMIT))
    broken = next((one for one in empty if rewrite(one) != one), "GITHUB_BASE_REF" * ("GITHUB_BASE_REF" in first_line))
    yield Change(workflow.path, replacing(node, new), line_of(workflow, node, broken) if broken else 0)


def line_of(workflow: Workflow, node: Node, text: str) -> int:
    """The line of a scalar on which `text` stands."""
    at = workflow.text.find(text, node.start, node.end)
    return node.line + workflow.text.count("\n", node.start, max(at, node.start))
