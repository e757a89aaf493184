"""Words for people, in Markdown or on a terminal, in which other people's text stays text."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from urllib.parse import quote

MOST_BYTES = 65_000
"""Size of a comment, or of a check run's summary. Its last lines are left out."""


def printable(text: str) -> str:
    """A space stands for whatever could steer a terminal, forge a line or disguise the text around it."""
    return "".join(character if character.isprintable() else " " for character in text)


def escaped(text: str) -> str:
    """As safe as `printable`, for names and paths, which have to be told apart."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def storable(text: str) -> str:
    """Git's paths and JSON's strings can hold what is no UTF-8, and NUL. No database takes those."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def code(text: str, limit: int = 300) -> str:
    """A code span on one line. Nothing inside it can mention, link or format."""
    text = printable(text[: limit + 1]).strip()
    text = text[:limit] + "…" if len(text) > limit else text or " "
    longest = max(map(len, re.findall("`+", text)), default=0)
    fence, gap = "`" * (longest + 1), " " if longest else ""
    return f"{fence}{gap}{text}{gap}{fence}"


def clipped(text: str, most_bytes: int = MOST_BYTES) -> str:
    """GitHub refuses a longer comment or summary, and counts a summary in bytes, whatever it documents."""
    data = text.encode(errors="replace")
    if len(data) <= most_bytes:
        return text
    # Half a line could leave a code span open, and the name in it would then be Markdown.
    lines, _, part = data[: most_bytes - 5].decode(errors="ignore").rpartition("\n")
    return f"{lines}\n\n…" if lines else f"{part}…"


def listed(names: Iterable[str], most: int = 10) -> str:
    names = list(names)
    shown = ", ".join(map(code, names[:most]))
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown


def pull_requests(numbers: Sequence[int], most: int = 5) -> str:
    shown = ", ".join(f"#{number}" for number in numbers[:most])
    return f"{shown} and {len(numbers) - most} more" if len(numbers) > most else shown


def abbreviated(commit: str) -> str:
    """Enough for git, and for GitHub to make a link of."""
    return commit[:10]


def link(label: str, url: str) -> str:
    """A link, or nothing if `url` is no web address."""
    if not url.startswith(("https://", "http://")):
        return ""
    return f"[{label}]({quote(url, safe=':/?#@!$&*+,;=%~')})"


def duration(seconds: float) -> str:
    for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= size and seconds % size == 0:
            return counted(int(seconds // size), unit)
    return counted(round(seconds), "second")


def roughly(seconds: float) -> str:
    minutes = round(seconds / 60)
    if minutes < 1:
        return "under a minute"
    return f"about {counted(minutes, 'minute') if minutes < 120 else counted(round(minutes / 60), 'hour')}"


def time_of_day(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%H:%M} UTC"


def date_and_time(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d} {time_of_day(at)}"


def timestamp(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%M:%SZ}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
