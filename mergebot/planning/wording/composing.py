"""The title and body of a merge commit or a squash, from a template or the repository's settings."""

import re
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass

from mergebot.planning.facts import MessageSettings, PullRequest, Repository
from mergebot.planning.model import Method
from mergebot.planning.wording.credits import MOST_CREDITS, MOST_TEXT, Credits, History, Person
from mergebot.planning.wording.prose import cut, defused, one_line, plain, tidy, without_comments
from mergebot.planning.wording.templates import fill

_MOST_TITLE = 500
_TITLES = {"MERGE_MESSAGE": "Merge pull request #{number} from {source}", "COMMIT_OR_PR_TITLE": "{subject} (#{number})"}
_BODIES = {"PR_BODY": "{body}", "PR_TITLE": "{title}", "COMMIT_MESSAGES": "{details}"}
_TRAILER = re.compile(r"[A-Za-z0-9][A-Za-z0-9-]*+: |\(cherry picked from commit ")
_DIVIDER = re.compile(r"^(?=---(?:\s|$)|# -++ >8 -)", re.MULTILINE)  # git looks for no trailer below one of these
_SKIPS_ACTIONS = re.compile(r"\[(skip ci|ci skip|no ci|skip actions|actions skip)\]|^skip-checks: ?true$", re.I | re.M)
_CI = "(?:ci|actions|azp|azure ?pipelines)"
_SKIPS_ANY_CI = re.compile(
    rf"\[((?:skip|no)[ _-]{_CI}|{_CI}[ _-]skip)\]|\*\*\*(NO_CI)\*\*\*|^(skip-checks: *true)\b", re.I | re.M
)


@dataclass(frozen=True)
class Message:
    title: str
    body: str

    def __str__(self) -> str:
        return f"{self.title}\n\n{self.body}".strip()


@dataclass(frozen=True)
class Draft:
    """A message that has yet to name its co-authors."""

    title: str
    text: str
    trailers: tuple[str, ...]
    credits: Credits
    opener: str  # the login of whoever GitHub makes the author of a squash; empty for a merge commit
    routine: bool  # one author, and just what GitHub itself would write

    @property
    def has_strangers(self) -> bool:
        """Whether only GitHub can say if one of the authors is the opener."""
        return bool(self.opener) and any(one.account({}) != self.opener for one in self.credits.authors.values())

    def finish(self, logins: Mapping[str, str]) -> Message:
        """`logins` are GitHub's accounts, by case-folded address, as far as they are known."""
        others: dict[str, Person] = {}
        for person in self.credits.authors.values():
            if person.account(logins) != self.opener:
                others.setdefault(person.account(logins), person)
        block = [
            *self.trailers,
            *(f"Signed-off-by: {one.name} <{one.email}>" for one in self.credits.signers.values()),
            *(f"Co-authored-by: {one.name} <{one.email}>" for one in others.values()),
        ]
        text = _DIVIDER.sub(" ", self.text) if block else self.text
        return Message(self.title, "\n\n".join(filter(None, [text, "\n".join(block)])))


def draft(method: Method, template: str | None, pull: PullRequest, repository: Repository, history: History) -> Draft:
    """A merge commit keeps its branch, so only a squash takes credits from the history."""
    squash, settings = method is Method.SQUASH, repository.messages
    credits = deepcopy(history.credits) if squash else Credits()
    values = _values(pull, repository, history)
    values["body"] = tidy(credits.take_from(values["body"]))
    first, _, rest = (template or _from_settings(method, settings)).partition("\n")
    title = one_line(fill(first, values, MOST_TEXT)) or f"{values['title']} (#{pull.number})".strip()
    whole = tidy(credits.take_from(fill(rest, values, 4 * MOST_TEXT)))
    text, trailers = _split(defused(whole))
    routine = (
        squash
        and not template
        and (settings.squash_body != "PR_BODY" or _is_verbatim(pull.body, whole))
        and history.ordinary
        and len(credits.authors) <= 1
        and not credits.signers
        and values["title"] == pull.title
        and all(defused(part) == part for part in (title, whole, *history.messages))
        and len(title) <= _MOST_TITLE
        and len(whole) <= MOST_TEXT
    )
    opener = pull.author.casefold() if squash else ""
    return Draft(cut(defused(title), _MOST_TITLE), cut(text, MOST_TEXT), trailers, credits, opener, routine)


def for_one_push(messages: Sequence[str]) -> list[str]:
    """One marker such as `[skip ci]` stops CI for a whole push. Unless all ask for that, it becomes `(skip ci)`."""
    if len(messages) == 1 or all(map(_SKIPS_ACTIONS.search, messages)):
        return list(messages)
    return [_SKIPS_ANY_CI.sub(r"(\1\2\3)", message) for message in messages]


def _is_verbatim(description: str, body: str) -> bool:
    """GitHub takes nothing out of a description, and git would not see a co-author that it adds below a divider."""
    return tidy(description) == body and not _DIVIDER.search(body)


def _from_settings(method: Method, settings: MessageSettings) -> str:
    squash = method is Method.SQUASH
    title, body = (
        (settings.squash_title, settings.squash_body) if squash else (settings.merge_title, settings.merge_body)
    )
    # Where the title is the pull request's, a lone commit's subject would be lost.
    text = "{commits}" if body == "COMMIT_MESSAGES" and title == "PR_TITLE" else _BODIES.get(body, "")
    return f"{_TITLES.get(title, '{title} (#{number})')}\n\n{text}"


def _values(pull: PullRequest, repository: Repository, history: History) -> dict[str, str]:
    title, lone = one_line(pull.title), history.messages[0] if history.count == 1 else ""
    subject, _, details = lone.partition("\n")
    commits = lone or "\n\n".join(f"* {message}" for message in history.messages)
    return {
        "title": title,
        "number": str(pull.number),
        "body": without_comments(pull.body),
        "commits": commits,
        "author": pull.author,
        "branch": plain(pull.head_label.partition(":")[2]),
        "base": plain(pull.base),
        "url": f"{repository.html_url}/pull/{pull.number}",
        # For the repository's settings only.
        "source": plain(pull.head_label.replace(":", "/", 1)) or "an unknown repository",
        "subject": subject or title,
        "details": details if lone else commits,
    }


def _split(text: str) -> tuple[str, tuple[str, ...]]:
    """The text, and the trailers that make up its last paragraph, each once."""
    before, _, last = text.rpartition("\n\n")
    lines = re.split(r"\n(?![ \t])", last)  # an indented line continues the one before
    if len(lines) > MOST_CREDITS or len(last) > MOST_TEXT or not all(map(_TRAILER.match, lines)):
        return text, ()
    return before, tuple({line.casefold(): line for line in lines}.values())
