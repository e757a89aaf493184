"""What a person can tell a queue to do, and the comments and buttons that give such orders."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from markdown_it import MarkdownIt

from mergebot.planning.lifecycles import EntryState
from mergebot.planning.reasons import Cause, Ejection, Withdrawal
from mergebot.planning.text import code, one_line

LONGEST_REASON = 300
"""Characters in the reason for an order. A longer one is refused."""
HIGHEST_PRIORITY = 100
"""Level of priority. A higher one is refused."""
HIGHEST_NUMBER = 2**31 - 1
UNREAD = "comment"  # in place of a kind, until the comment has been read
TRY = "try"  # no `Kind`, since only a comment gives it


class Kind(StrEnum):
    PAUSE = "pause"
    RESUME = "resume"
    PRIORITY = "priority"
    RETRY = "retry"
    DEQUEUE = "dequeue"

    @property
    def is_for_the_queue(self) -> bool:
        return self in (Kind.PAUSE, Kind.RESUME)


class Source(StrEnum):
    DASHBOARD = "dashboard"
    API = "api"
    BUTTON = "button"
    COMMENT = "comment"
    OPERATOR = "operator"  # someone with the database, whose name is no GitHub login


class BadOrder(ValueError):
    pass


class Refusal(Exception):
    """Why a well-formed order cannot be carried out, in Markdown."""


@dataclass(frozen=True)
class Order:
    """Raises `BadOrder` unless it is well formed."""

    kind: Kind
    base: str | None = None  # by default the pull request's queue, or else the default branch's
    number: int | None = None
    head: str = ""  # if given, the order is refused for any other
    reason: str = ""
    priority: int = 1  # 0 takes an ordered priority back

    def __post_init__(self) -> None:
        if len(self.reason) > LONGEST_REASON:
            raise BadOrder(f"a reason has at most {LONGEST_REASON} characters")
        object.__setattr__(self, "reason", one_line(self.reason))
        if self.kind is Kind.PAUSE and not self.reason:
            raise BadOrder("a pause needs a reason")
        if self.number is None and not self.kind.is_for_the_queue:
            raise BadOrder(f"{self.kind} needs a pull request")
        if self.number is not None and not 1 <= self.number <= HIGHEST_NUMBER:
            raise BadOrder("that is not a pull request's number")
        if not 0 <= self.priority <= HIGHEST_PRIORITY:
            raise BadOrder(f"a priority is a whole number from 0 to {HIGHEST_PRIORITY}")
        if self.head and not re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", self.head):
            raise BadOrder("a head is a whole commit id, in lower case")
        if self.base is not None and not (self.base.isprintable() and 0 < len(self.base) <= 255):
            raise BadOrder("that is not a branch's name")


# The same commit, under the same label, may get further another time. After any other end, something has to change.
RETRYABLE = frozenset(
    {
        *(Ejection.JOB_FAILED, Ejection.UNPROVEN, Ejection.NOT_RETRIED, Ejection.HOLDS_REMOVED_COMMITS),
        *(Ejection.MERGE_REFUSED, Ejection.MERGE_UNANSWERED, Ejection.RETARGET_REFUSED, Withdrawal.DEQUEUED),
    }
)


def offered(
    state: EntryState, cause: Cause | None, *, covered: bool, paused: bool, maintainer: bool
) -> tuple[Kind, ...]:
    """The orders that can work for an entry, if someone with write access gives them. Only these get a button.

    `covered` says that its label authorised the pull request as it is now.
    """
    if state is EntryState.QUEUED:
        return Kind.PRIORITY, Kind.DEQUEUE, Kind.RESUME if paused else Kind.PAUSE
    if state is EntryState.WAITING:
        return Kind.PRIORITY, Kind.DEQUEUE
    allowed = maintainer or cause is not Ejection.NOT_RETRIED  # a second run might repeat an outside effect
    return (Kind.RETRY,) if cause in RETRYABLE and covered and allowed else ()


_COMMAND = re.compile(r"/mergebot[ \t]+([a-z-]+)(?:\s(.*))?", re.IGNORECASE | re.ASCII | re.DOTALL)
_LONGEST = 500


@dataclass(frozen=True)
class Command:
    name: str
    argument: str  # on one line


def read_command(comment: str) -> Command | None:
    """Only at the very start, so that quoting or explaining a command does not give it."""
    found = _COMMAND.fullmatch(comment.strip())
    indent = comment[: len(comment) - len(comment.lstrip())].rpartition("\n")[2]
    if found is None or len(indent.expandtabs(4)) >= 4:  # Markdown shows that as code
        return None
    printable = "".join(one if one.isprintable() else " " for one in found[2] or "")
    return Command(found[1].lower(), " ".join(printable.split())[:_LONGEST])


_LIKELY = re.compile(r"^/mergebot[ \t]+(?!waive\b)[a-z]", re.IGNORECASE | re.MULTILINE)  # a waiver is the gate's
_QUOTING_TAG = re.compile(r"<(blockquote|code|pre|samp|tt)\b", re.IGNORECASE)
_KINDS = {kind.value: kind for kind in Kind} | {"prioritise": Kind.PRIORITY, "prioritize": Kind.PRIORITY}

HELP = """\
| Comment | What it does |
|---|---|
| `/mergebot status` | Says where this pull request stands |
| `/mergebot prioritise [LEVEL]` | Puts it ahead of those with a lower level; 0 takes that back |
| `/mergebot dequeue [REASON]` | Takes it out of the queue |
| `/mergebot retry` | Puts the commit that was labelled back in the queue |
| `/mergebot try` | Runs CI on it merged with the base branch, and does not land it |
| `/mergebot pause REASON` | Stops all landings on its base branch |
| `/mergebot resume [REASON]` | Lets landings go on |
| `/mergebot waive REASON` | Lets a change to CI skip being run twice; for maintainers |
| `/mergebot help` | Shows this |"""


def may_hold_a_command(comment: str) -> bool:
    return bool(_LIKELY.search(comment))


def command_in(comment: str) -> Command | None:
    """The first that begins a line of plain text: not in a quote, a list, code or an HTML comment."""
    written = {one.name for line in comment.splitlines() if _LIKELY.match(line) and (one := read_command(line))}
    found = (read_command(line) for line in _plain_lines(comment))
    return next((command for command in found if command and command.name in written), None)


def _plain_lines(comment: str) -> Iterator[str]:
    tokens = MarkdownIt("commonmark").parse(comment)
    for before, block in zip([None, *tokens], tokens, strict=False):
        if block.type == "html_block" and _QUOTING_TAG.search(block.content):
            return
        if not (before and before.type == "paragraph_open" and before.level == 0):
            continue
        line = ""
        for part in block.children or []:
            if part.type == "html_inline" and _QUOTING_TAG.match(part.content):
                yield line
                return
            if part.type in ("softbreak", "hardbreak"):
                yield line
                line = ""
            else:
                line += f"{part.markup}{part.content}{part.markup}" if part.type == "code_inline" else part.content
        yield line


def order_for(command: Command, number: int) -> Order:
    """Raises `BadOrder`, whose text is Markdown here."""
    kind = _KINDS.get(command.name)
    if kind is None:
        raise BadOrder(f"there is no command {code(command.name, limit=40)}")
    if kind is not Kind.PRIORITY:
        return Order(kind, number=number, reason=command.argument)
    level = command.argument or "1"
    return Order(kind, number=number, priority=int(level) if re.fullmatch("[0-9]{1,3}", level) else -1)


# The buttons on the check run. GitHub allows three, with at most 20 characters of label and 40 of description.
_TEXTS = {
    Kind.PRIORITY: ("Prioritise", "Put this ahead of ordinary changes"),
    Kind.DEQUEUE: ("Dequeue", "Take this out of the queue"),
    Kind.PAUSE: ("Pause the queue", "Stop all landings on this branch"),
    Kind.RESUME: ("Resume the queue", "Let changes land on this branch again"),
    Kind.RETRY: ("Retry", "Put this commit back in the queue"),
}


_IDENTIFIER = re.compile(f"({'|'.join(Kind)})([0-9]{{0,14}})")


@dataclass(frozen=True)
class Press:
    kind: Kind
    pause: int = 0  # for a resume, the order whose pause the check run showed


def actions(buttons: Sequence[Kind], pause: int) -> list[dict[str, str]]:
    """Resume names its pause, as in `resume42`, since a page that was left open must not lift a newer one."""
    named = {kind: f"{kind}{pause}" if kind is Kind.RESUME else kind for kind in buttons}
    return [{"identifier": named[kind], "label": _TEXTS[kind][0], "description": _TEXTS[kind][1]} for kind in buttons]


def pressed(action: str, identifier: str) -> Press | None:
    """GitHub adds a "Re-run" of its own to a check run that has failed."""
    if action == "rerequested":
        return Press(Kind.RETRY)
    found = _IDENTIFIER.fullmatch(identifier) if action == "requested_action" else None
    return Press(Kind(found[1]), int(found[2] or 0)) if found else None
