"""Stacks: a pull request whose base is the branch of another, its parent.

Its label is for the trunk, the base at the bottom of the stack, and for its own commits alone.
"""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from shlex import quote
from typing import Protocol

from markdown_it import MarkdownIt
from markdown_it.token import Token
from pydantic import BaseModel

from mergebot.planning.authorisation import Label
from mergebot.planning.facts import PullRequest
from mergebot.planning.lifecycles import EntryState
from mergebot.planning.reasons import Ejection, Reason, Wait, all_of

DEEPEST = 100
"""Pull requests in one stack. One that is deeper in it is ejected."""
LONG_LIVED = (
    *("main", "master", "trunk", "dev", "develop", "development", "next", "staging", "production"),
    *("stable", "stable/*", "release", "release/*", "releases/*"),
)


class Links(BaseModel, frozen=True):
    """What ties an entry to other pull requests. It is stored as JSON."""

    parent: int | None = None
    branch: str = ""  # the parent's, and so the base when it was labelled
    fork: str = ""  # the last commit that it holds and that is not its own
    labelled_head: str = ""  # if GitHub has rebased it since
    left_behind: tuple[int, ...] = ()  # its check runs on the heads from before that, until they are ended
    native: bool = False  # it is in one of GitHub's own stacks
    after: tuple[int, ...] = ()  # the parent and the dependencies that have yet to land
    originals: tuple[str, ...] = ()  # the last commits that it holds of those that landed as new ones
    seen: str = ""  # a fingerprint of how those stood in the queue

    @property
    def lands_alone(self) -> bool:
        """A child needs a new base between its parent's landing and its own, and GitHub merges its own stacks."""
        return self.native or self.parent in self.after

    def but(self, **changes: object) -> "Links":
        return self.model_copy(update=changes)


UNLINKED = Links()


@dataclass(frozen=True)
class Footing:
    """Where a pull request is to land. With a `problem`, nowhere."""

    trunk: str
    parent: PullRequest | None = None
    problem: Reason | None = None


def parent_among(
    branch: str, tip: str | None, pulls: Sequence[PullRequest], *, merged_into: bool
) -> PullRequest | Reason | None:
    """Which of the pull requests from a branch it belongs to, or None if it is long-lived. In doubt, nobody guesses."""
    candidates = [pull for pull in pulls if pull.open] or [max(pulls, key=lambda pull: pull.number)]
    parent = candidates[0]
    if merged_into and not parent.open and tip not in (parent.head, None):
        return None  # it has outlived them all, and changes land on it
    which = {"branch": branch, "parent": parent.number}
    if len(candidates) > 1:
        return Ejection.TWO_PARENTS(**which, other=candidates[1].number)
    if not (parent.open or parent.merged):
        return Ejection.PARENT_WAS_CLOSED(**which)
    if parent.merged and tip not in (parent.head, None):
        return Ejection.PARENT_HAS_MOVED(**which)
    if merged_into or any(pull.merged and pull is not parent for pull in pulls):
        return Ejection.PARENT_SEEMS_LONG_LIVED(**which)
    return parent


def as_labelled(
    pull: PullRequest, label: Label, links: Links, *, head: str, trunk: str, parent_landed: bool
) -> tuple[PullRequest, Label]:
    """Undo what a stack's label survives: the move to the trunk once the parent is there, and GitHub's rebase."""
    if parent_landed and pull.base in (trunk, links.branch):
        pull, label = replace(pull, base=links.branch), replace(label, since=label.since - {"base_ref_changed"})
    return replace(pull, head=links.labelled_head) if links.labelled_head and pull.head == head else pull, label


@dataclass(frozen=True)
class Other:
    """A pull request that this one depends on."""

    pull: PullRequest
    state: EntryState | None = None  # of its active entry in this queue
    gated: bool = False


@dataclass(frozen=True)
class Originals:
    """After a squash or rebase, git takes a dependency's commits for this change's own.

    That can conflict, or silently bring back what this change deletes. Often it does neither.
    """

    commits: tuple[str, ...] = ()  # the last that it holds of each such dependency
    harmful: tuple[int, str] | None = None  # the last of those pull requests, with its commit


class Ties(Protocol):
    """One reading of a pull request's ties. Each fact is fetched when it is first read."""

    pull: PullRequest
    trunk: str
    repository_url: str
    retargeted: bool  # the bot has just moved it to the trunk
    retarget_refusal: str

    @property
    def footing(self) -> Footing: ...
    @property
    def author_may_write(self) -> bool: ...
    def other(self, number: int) -> Other | None: ...
    def is_fetched(self, parent: PullRequest) -> bool: ...
    def was_rewritten_since_the_label(self, parent: PullRequest) -> bool: ...
    def fork_from(self, head: str) -> str: ...
    def is_still_there(self, fork: str, parent: PullRequest) -> bool: ...
    def awaited_by(self, number: int) -> Iterable[int]: ...
    def originals_of(self, landed: Sequence[PullRequest]) -> Originals: ...


def judge(links: Links, ties: Ties) -> tuple[Reason | None, Links]:
    """Why it has to wait for others, or to leave; and its links as they now are."""
    links = links.but(native=bool(ties.pull.stack_base))
    if links.parent:
        reason, links = _on_its_parent(links, links.parent, ties)
    elif ties.footing.parent:
        reason = Ejection.BECAME_A_STACK(branch=ties.trunk)
    else:
        reason = ties.footing.problem
    return (reason, links) if reason else _on_its_dependencies(links, ties)


def _on_its_parent(links: Links, number: int, ties: Ties) -> tuple[Reason | None, Links]:
    other, trunk = ties.other(number), ties.trunk
    if other is None or not ties.is_fetched(parent := other.pull):
        return Wait.PARENT_UNFETCHABLE(parent=number), links
    if not (parent.open or parent.merged):
        return Ejection.PARENT_CLOSED(parent=number), links
    if not parent.open and parent.base != trunk:
        return Ejection.PARENT_MERGED_ELSEWHERE(parent=number, base=parent.base, trunk=trunk), links
    if not links.fork and ties.was_rewritten_since_the_label(parent):
        return Ejection.PARENT_REWRITTEN_SINCE(parent=number), links
    links = links.but(fork=links.fork or ties.fork_from(parent.head) or parent.head)
    if not ties.is_still_there(links.fork, parent):
        command = _rebase(parent.branch if parent.open else parent.base, links.fork)
        return _unless_native(Ejection.HOLDS_DROPPED_COMMITS(parent=number, command=command), links), links
    if not parent.merged or ties.pull.base == trunk or ties.retargeted:
        return None, links
    if ties.retarget_refusal:
        return Ejection.RETARGET_REFUSED(parent=number, trunk=trunk, refusal=ties.retarget_refusal), links
    return (Wait.STILL_STACKED if links.native else Wait.NOT_RETARGETED)(parent=number, trunk=trunk), links


def _on_its_dependencies(links: Links, ties: Ties) -> tuple[Reason | None, Links]:
    said = declared(ties.pull.body, ties.pull.number, ties.repository_url)
    if said.problem:
        return said.problem, links
    numbers = dict.fromkeys([*([links.parent] if links.parent else []), *said.numbers])
    dropped = [number for number in links.after if number not in numbers]
    if dropped and not ties.author_may_write:
        return Ejection.DEPENDENCY_REMOVED(other=dropped[0]), links
    others = {number: other for number in numbers if (other := ties.other(number))}
    awaited = {number: other for number, other in others.items() if not other.pull.merged}
    links = links.but(after=tuple(awaited))
    if missing := [number for number in numbers if number not in others]:
        return Wait.DEPENDS_ON_NOTHING(other=missing[0]), links
    own = ties.pull.number
    if cycle := cycle_through(own, lambda number: links.after if number == own else ties.awaited_by(number)):
        return Wait.CYCLE(cycle=cycle), links
    if links.parent in awaited and awaited[links.parent].gated and not any(map(_wait_for, awaited.values())):
        return Wait.PARENT_IS_GATED(parent=links.parent), links
    if awaited:
        return all_of(map(_wait_for, awaited.values())), links
    originals = ties.originals_of([other.pull for other in others.values() if other.pull.base == ties.trunk])
    links = links.but(originals=originals.commits)
    if originals.harmful is None:
        return None, links
    number, last = originals.harmful
    return _unless_native(Ejection.HOLDS_ORIGINALS(other=number, command=_rebase(ties.trunk, last)), links), links


def _wait_for(other: Other) -> Reason | None:
    if not other.pull.open:
        return Wait.DEPENDENCY_CLOSED(other=other.pull.number)
    if other.state is None:
        return Wait.DEPENDENCY_UNQUEUED(other=other.pull.number)
    return None if other.state == EntryState.QUEUED else Wait.DEPENDENCY_WAITS(other=other.pull.number)


def _unless_native(ejection: Reason, links: Links) -> Reason:
    """GitHub may be about to rebase a stack of its own, so its members only wait."""
    return ejection.as_wait() if links.native else ejection


def _rebase(branch: str, fork: str) -> str:
    return f"git fetch origin && git rebase --onto {quote(f'origin/{branch}')} {fork}"


# `Depends-On:` lines

MOST_NAMED = 50
"""Pull requests that `Depends-On:` names. With more, the change waits until its description is edited."""
_MOST_SEARCHED = 200  # a longer cycle still lands nothing, but goes unnamed

_LINE = re.compile(r"\s*depends-on\s*:(.*)", re.IGNORECASE | re.ASCII)
_NOTHING = re.compile(r"[\s.-]*(none|nothing|n/?a)?[\s.]*", re.IGNORECASE)
_URL = re.compile(r"(https?://.+)/(?:pull|issues)/(\d+)(?:[/?#].*)?", re.IGNORECASE | re.ASCII)
_SHORT = re.compile(r"([\w.-]+/[\w.-]+)?#(\d+)", re.ASCII)
_WORD = re.compile(r"[^\s,;()]+")
_MOST_DIGITS = 9


@dataclass(frozen=True)
class Declared:
    numbers: tuple[int, ...] = ()
    problem: Reason | None = None  # why the description cannot be obeyed


def declared(body: str, number: int, repository_url: str) -> Declared:
    """What the description of pull request `number` says that it depends on."""
    numbers: dict[int, None] = {}
    for value in _values(body):
        references = [found for word in _WORD.findall(value) if (found := _reference(word, repository_url))]
        if not references and not _NOTHING.fullmatch(value):
            return Declared(problem=Wait.DEPENDS_ON_PROSE(text=value))
        for word, other in references:
            if other is None:
                return Declared(problem=Wait.DEPENDS_ON_ELSEWHERE(name=word))
            if other == number:
                return Declared(problem=Wait.DEPENDS_ON_ITSELF())
            numbers[other] = None
    if len(numbers) > MOST_NAMED:
        return Declared(problem=Wait.DEPENDS_ON_MANY(count=len(numbers), limit=MOST_NAMED))
    return Declared(tuple(numbers))


def _values(body: str) -> Iterator[str]:
    """Code, quotations and HTML comments say nothing."""
    if "depends-on" not in body.lower():
        return
    quoted = 0
    for block in MarkdownIt().parse(body):
        quoted += block.nesting if block.tag == "blockquote" else 0
        lines = [] if quoted else "".join(map(_text, block.children or ())).split("\n")
        yield from (found[1] for line in lines if (found := _LINE.match(line)))


def _text(token: Token) -> str:
    match token.type:
        case "softbreak" | "hardbreak":
            return "\n"
        case "link_open":
            return f" {token.attrGet('href')} "
        case "code_inline":
            return f"`{token.content}`"
    return token.content if token.type == "text" else ""


def _reference(word: str, repository_url: str) -> tuple[str, int | None] | None:
    """None for mere prose. The number is None if the word points anywhere but at this repository."""
    word, ours = word.rstrip("."), repository_url.lower().partition("://")[2]
    if found := _SHORT.fullmatch(word):
        here = not found[1] or ours.endswith(f"/{found[1].lower()}")
    elif found := _URL.fullmatch(word):
        here = found[1].lower().partition("://")[2].removeprefix("www.") == ours
    else:
        return (word, None) if "://" in word else None
    return word, int(found[2]) if here and len(found[2]) <= _MOST_DIGITS else None


def cycle_through(number: int, after: Callable[[int], Iterable[int]]) -> tuple[int, ...]:
    """The shortest way from a pull request back to itself, or nothing."""
    paths, seen = deque([[number]]), {number}
    while paths:
        path = paths.popleft()
        for other in after(path[-1]):
            if other == number:
                return (*path, number)
            if other not in seen and len(seen) < _MOST_SEARCHED:
                seen.add(other)
                paths.append([*path, other])
    return ()
