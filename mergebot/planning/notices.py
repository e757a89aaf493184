"""What a notification says, and which of a queue's troubles call for one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum

from markdown_it import MarkdownIt
from markdown_it.token import Token

from mergebot.planning.missed_inputs import Breakage, account_of
from mergebot.planning.reasons import BLOCKING, Cause, Landing, Wait
from mergebot.planning.text import code, link, listed

_LONGEST_TEXT = 3_000
"""Characters in a notification's text, before its link. The rest is cut."""
_GAP = "\N{ZERO WIDTH SPACE}"
UNPROVEN = (Landing.BATCH_LOST_ITS_BASE, Landing.BATCH_REWRITTEN, Landing.BATCH_UNTESTABLE, Landing.BATCH_FAILED)


class Event(StrEnum):
    EJECTED = "ejected"  # a pull request was removed from the queue. Withdrawing one sends nothing
    PAUSED = "paused"  # the queue paused itself. A pause that someone ordered sends nothing
    BLOCKED = "blocked"
    """Nothing can land: the config is broken, a rule or a branch is in the way, there is no job or no method, or the
    bot's passes keep failing."""
    BASE_FAILING = "base_failing"  # a job that queued changes need fails on the base itself
    MISSED_INPUT = "missed_input"  # a landing broke a job that the queue did not run for it
    UNPROVEN = "unproven"  # an interrupted batch left commits that have no proof
    UNCERTAIN = "uncertain"  # the outcome of a write to GitHub has stayed unknown


@dataclass(frozen=True)
class Notice:
    event: Event
    words: str  # Markdown
    number: int | None = None


def of_an_end(event: Event, number: int, title: str, reason: str, url: str) -> Notice:
    """The words of a landing without proof have their link already."""
    ejected = f"was removed from the queue. {reason} {link('See the details.', url)}"
    what = ejected if event is Event.EJECTED else f"landed without proof. {reason}"
    return Notice(event, f"#{number} {code(title)} {what}", number)


def of_a_doubt(key: str, what: str, number: int | None) -> Notice:
    settle = "mergebot keeps looking. If that lasts, see `mergebot uncertain` and `mergebot resolve`."
    words = f"GitHub has not shown whether this took effect: {code(what)}, with the key {code(key)}. {settle}"
    return Notice(Event.UNCERTAIN, words, number)


def of_failing_passes(count: int) -> Notice:
    words = f"Nothing can land: mergebot's last {count} attempts to work on this queue have failed. Its log says why."
    return Notice(Event.BLOCKED, words)


def troubles(
    base: str,
    *,
    alarm: tuple[float, str],
    config_error: str,
    waits: Iterable[tuple[Cause | None, str]],
    base_fails: dict[str, str],
    misses: Iterable[Breakage],
) -> Iterator[tuple[str, Notice]]:
    """Those that last, each under a name that stays the same for as long as it does.

    `alarm` is when and why the queue paused itself, and `base_fails` has the address of a run for each job.
    """
    if alarm[1]:
        yield f"paused/{alarm[0]}", Notice(Event.PAUSED, f"The queue has paused itself. {alarm[1]}")
    if config_error:
        yield "config", Notice(Event.BLOCKED, Wait.BROKEN_CONFIG(error=config_error).text)
    for cause, reason in waits:
        if cause and cause in BLOCKING:
            yield cause.stored, Notice(Event.BLOCKED, f"Nothing can land. {reason}")
    if base_fails:
        run = link("See the run.", next(filter(None, base_fails.values()), ""))
        words = f"{listed(base_fails)} fails on {code(base)} itself. Changes that need it wait for a fix. {run}"
        yield "base", Notice(Event.BASE_FAILING, words)
    for miss in misses:
        yield f"missed/{miss.commit}", Notice(Event.MISSED_INPUT, account_of(miss, base), miss.landings[-1].numbers[-1])


def text_of(notice: Notice, repository: str, base: str, url: str) -> str:
    """Plain text for a chat, in Slack's escaping. Nothing in it mentions anyone, and its only links are the bot's."""
    blocks = (block.children for block in MarkdownIt("commonmark", {"html": False}).parse(notice.words))
    body = "\n".join("".join(_plain(parts)).strip() for parts in blocks if parts)
    body = f"{_inert(repository)} ({_inert(base)}): {body}"
    text = f"{body[:_LONGEST_TEXT]}{'…' * (len(body) > _LONGEST_TEXT)}\n{url}"
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _plain(parts: Iterable[Token]) -> Iterator[str]:
    address = ""
    for part in parts:
        if part.type == "link_open":
            address = str(part.attrGet("href")).replace("@", "%40")
        elif part.type == "link_close":
            yield f" {address} "
        elif part.type == "code_inline":
            yield f"`{_inert(part.content)}`"
        else:
            yield " " if part.type == "softbreak" else _inert(part.content)


def _inert(text: str) -> str:
    """Some chats make a mention of a bare `@here`, and a link of a bare address."""
    return text.replace("@", f"@{_GAP}").replace("://", f":{_GAP}//")
