"""Commit messages: a build's, and a merge commit's or a squash's, which `draft` makes from a template or the settings.

Most of the latter is other people's text, so every pattern here takes linear time. A template is filled in once, so
nothing that a pull request says is ever a placeholder.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import accumulate

from mergebot.planning.facts import MessageSettings, PullRequest, Repository
from mergebot.planning.model import Change, Job, Method

JOB, SKIP = "Mergebot-Job", "Mergebot-Skip"

_PLAIN_PATH = re.compile(r"[\w.@][\w.@/-]*", re.ASCII)  # no shell, glob or tool gives it a second meaning


def build_message(
    key: str, changes: Iterable[Change], jobs: Collection[Job], of: Iterable[Job] = (), skips: Iterable[str] = ()
) -> str:
    """No text from a pull request is in it, so none can switch CI off. Its trailers are the plan. `jobs` are the
    planned ones, out `of` all that the tree has. `skips` are those that its workflows may skip.

    - `Mergebot-Change` gives the number and the head of each pull request in the build.
    - `Mergebot-Job` names each job that has to run.
    - `Mergebot-Package` names each package of those jobs.
    - `Mergebot-Skip` names each job that a workflow's guard asks about, and that the plan leaves out.
    - `Mergebot-Spare` lists, for entries with `each`, the folders that hold none of their planned packages. Narrowed
      commands leave those out.
    """
    return "\n".join(
        [
            f"mergebot build {key}",
            "",
            *(f"Mergebot-Change: {change.number} {change.head}" for change in changes),
            *(trailer(JOB, job) for job in sorted(job.name for job in jobs)),
            *(f"Mergebot-Package: {_quoted(name)}" for name in sorted({job.package for job in jobs if job.package})),
            *(trailer(SKIP, name) for name in skips),
            *_spare_trailers(jobs, of),
        ]
    )


def _spare_trailers(planned: Collection[Job], every: Iterable[Job]) -> Iterator[str]:
    """For each entry with `each`, the folders that hold no planned package. They come last: to lose one is safe."""
    folders, needed = defaultdict(set), defaultdict(set)
    for job in planned:
        needed[job.each].add(job.folder)
    for job in every:
        if job.each and job.folder and _PLAIN_PATH.fullmatch(job.folder) and None not in needed[job.each]:
            folders[job.each].add(job.folder)
    entries = defaultdict(list)
    for entry in sorted(folders):
        lineages = (accumulate(folder.split("/"), "{}/{}".format) for folder in needed[entry] if folder)
        if spare := folders[entry].difference(*lineages):
            entries[" ".join(map(_quoted, sorted(spare)))].append(_quoted(entry))
    return (f"Mergebot-Spare: {spare} for {' '.join(names)}" for spare, names in entries.items())


def trailer(kind: str, name: str) -> str:
    return f"{kind}: {_quoted(name)}"


def skips_in(message: str) -> list[str]:
    return [json.loads(name) for name in re.findall(rf'^{SKIP}: (".*")$', message, re.MULTILINE)]


def heads_in(message: str) -> list[str]:
    """Those of the changes that a build holds."""
    return re.findall(r"^Mergebot-Change: \d+ ([0-9a-f]+)$", message, re.MULTILINE)


def gate_message(
    key: str, number: int, head: str, step: str | None, jobs: Collection[Job] = (), skips: Iterable[str] = ()
) -> str:
    """The message of one of the gate's builds.

    - `Mergebot-Verify` names the step that one of the gate's builds verifies. Such a build wants no job.
    - `Mergebot-Run-Twice: true` marks one of two runs that the gate compares. If it names no job, everything runs.
    """
    purpose = "Mergebot-Run-Twice: true" if step is None else f"Mergebot-Verify: {_quoted(step)}"
    return f"{build_message(key, [Change(number, head)], jobs, skips=skips)}\n{purpose}"


def _quoted(job: str) -> str:
    """A JSON string, in which even a job named `[skip ci]` is harmless."""
    return json.dumps(job, ensure_ascii=False).replace("[", "\\u005b")


PLACEHOLDERS = {
    "title": "The pull request's title.",
    "number": "Its number.",
    "body": "Its description as it is at the landing, without HTML comments.",
    "commits": "The message of its only commit, or a list of them all, merges aside.",
    "author": "Its author's login.",
    "branch": "The name of its branch.",
    "base": "The name of its base.",
    "url": "Its address.",
}

_TOKEN = re.compile(r"\{\{|\}\}|\{(\w*)\}|[{}]")
_FOREIGN = re.compile(r"\{\{ *([a-z_]+)[^{}\n]*\}\}")  # as Jinja, Mergify and Actions write it


def mistake(template: str) -> str:
    """What is wrong with it and how to mend that, or an empty string."""
    for found in _FOREIGN.finditer(template):
        if found[1] in PLACEHOLDERS:
            return f"a placeholder has single braces and no filters; write {{{found[1]}}}"
    for found in _TOKEN.finditer(template):
        if found[0] in "{}" and found[1] is None:
            return f"a lone {found[0]} is no placeholder; write one such as {{title}}, or {found[0] * 2} for the brace"
        if found[1] is not None and found[1] not in PLACEHOLDERS:
            close = get_close_matches(found[1].lower(), PLACEHOLDERS, n=1)
            names = ", ".join(f"{{{name}}}" for name in close or PLACEHOLDERS)
            return f"there is no placeholder {found[0][:50]}; " + (
                f"did you mean {names}?" if close else f"use {names}"
            )
    return ""


def fill(template: str, values: Mapping[str, str], most: int) -> str:
    """Once the placeholders have brought `most` characters, the rest of them bring none."""
    left = most

    def value(found: re.Match[str]) -> str:
        nonlocal left
        if found[1] is None:
            return found[0][0]
        text = values[found[1]] if left > 0 else ""
        left -= len(text)
        return text

    return _TOKEN.sub(value, template)


_BREAK = re.compile("\r\n|[\r\v\f\x85\u2028\u2029]")
# Controls but tab and newline, changes of writing direction, and halves of surrogate pairs.
_UNFIT = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_CODE_OR_COMMENT = re.compile(
    r"""
      ^[ ]{0,3}(?P<fence>`{3,}+(?![^`\n]*+`)|~{3,}+) .*? (?:(?P<end>^[ ]{0,3}(?P=fence)[`~]*+)|\Z)
    | `++[^`\n]++`++ | `++
    | (?P<line>^[ \t]*+)?<!-- .*? (?:(?P<closed>-->)(?(line)(?:[ \t]*+\n)?)|\Z)
    """,
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)
_PLAN = re.compile(r"^(?=[ \t]*+mergebot-[\w-]*+[ \t]*+:)", re.IGNORECASE | re.MULTILINE)


def plain(text: str) -> str:
    return _UNFIT.sub("", _BREAK.sub("\n", text))


def one_line(text: str) -> str:
    return " ".join(plain(text).split())


def tidy(text: str) -> str:
    """No space at the end of a line, and no two blank lines together."""
    return re.sub("\n{3,}", "\n\n", "\n".join(line.rstrip() for line in text.split("\n"))).strip("\n")


def without_comments(markdown: str) -> str:
    """A comment inside code is shown to readers, and stays. So does one that is never closed."""
    return _CODE_OR_COMMENT.sub(lambda found: "" if found["closed"] else found[0], plain(markdown))


def without_code_or_comments(markdown: str) -> str:
    return _CODE_OR_COMMENT.sub("\n", plain(markdown))


def outside_fences(markdown: str, change: Callable[[str], str]) -> str:
    """Change all but the fenced code. A fence that is never closed holds none."""
    parts, start = [], 0
    for found in _CODE_OR_COMMENT.finditer(markdown):
        if found["end"]:
            parts += [change(markdown[start : found.start()]), found[0]]
            start = found.end()
    return "".join([*parts, change(markdown[start:])])


def defused(text: str) -> str:
    """Lines that would pass for a build's plan become quotations."""
    return _PLAN.sub("> ", text)


def cut(text: str, most: int) -> str:
    """At a space if there is one, since `Fixes #12` cut short would close another issue."""
    return text if len(text) <= most else f"{text[:most].rsplit(None, 1)[0] if text[:most].strip() else ''} […]"


MOST_TEXT = 50_000
"""Characters in the body of a commit message that the bot words, before its trailers. The rest is cut."""
MOST_CREDITS = 1000
"""`Co-authored-by` lines in such a message, and `Signed-off-by` lines. The rest are left out."""

_CREDIT = re.compile(
    r"^(co-authored-by|signed-off-by):([^<>\n]{0,200})<([^<>\s]{1,254})>[ \t]*+$\n?", re.IGNORECASE | re.MULTILINE
)
_NOREPLY = re.compile(r"(?:[0-9]+\+)?([^@+]+)@users\.noreply\.[^@]+")


@dataclass(frozen=True)
class Person:
    """A name and an address that were found together. They are never parted."""

    name: str
    email: str

    def account(self, logins: Mapping[str, str]) -> str:
        """The case-folded login if it is known, or else the address. `logins` is by case-folded address."""
        email = self.email.casefold()
        private = _NOREPLY.fullmatch(email)
        return logins.get(email, private[1] if private else email).casefold()


@dataclass(frozen=True)
class Written:
    """One commit of a pull request."""

    author: Person
    message: str


@dataclass
class Credits:
    """Each by case-folded address, in the order of first mention."""

    authors: dict[str, Person] = field(default_factory=dict)
    signers: dict[str, Person] = field(default_factory=dict)

    def add(self, person: Person, *, signer: bool = False) -> None:
        known = self.signers if signer else self.authors
        name, email = (one_line(re.sub("[<>]", "", part[:254])) for part in (person.name, person.email))
        if "@" in email and " " not in email and len(known) < MOST_CREDITS:
            known.setdefault(email.casefold(), Person(name or email.partition("@")[0], email))

    def take_from(self, text: str) -> str:
        """The text without its lines of credit, which are kept here. One in fenced code is only an example."""
        return outside_fences(text, self._take)

    def _take(self, text: str) -> str:
        for kind, name, email in _CREDIT.findall(text):
            self.add(Person(name, email), signer=kind.lower() == "signed-off-by")
        return _CREDIT.sub(lambda found: "" if "@" in found[3] else found[0], text)


@dataclass
class History:
    """What a squash would lose. It stays small however many commits there are."""

    count: int = 0
    messages: list[str] = field(default_factory=list)  # the first ones, without their lines of credit
    credits: Credits = field(default_factory=Credits)
    ordinary: bool = True  # no message has a line of credit, or anything else that has to be taken out

    @classmethod
    def of(cls, commits: Iterable[Written]) -> "History":
        history, size = cls(), 0
        for commit in commits:
            history.count += 1
            history.credits.add(commit.author)
            message = history.credits.take_from(plain(commit.message))
            history.ordinary &= message == commit.message
            if size <= MOST_TEXT:
                history.messages.append(message.strip()[: MOST_TEXT + 1])
                size += len(history.messages[-1]) + 1
        return history


MOST_ISSUES = 50
"""Linked issues that the bot closes for one pull request. The rest stay open."""


def linked_issues(body: str, repository: Repository) -> list[int]:
    """Those of its own repository. As on GitHub, each needs a keyword of its own."""
    issue = rf"#|GH-|{re.escape(repository.full_name)}#|{re.escape(repository.html_url)}/issues/"
    closing = rf"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?[ \t]++(?:{issue})([1-9][0-9]{{0,8}})\b"
    numbers = re.findall(closing, without_code_or_comments(body), re.IGNORECASE)
    return list(dict.fromkeys(map(int, numbers)))[:MOST_ISSUES]


_MOST_TITLE = 500
"""Characters in the title of a commit that the bot words. The rest is cut."""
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
