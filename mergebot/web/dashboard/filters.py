"""The templates, and the ways in which they show a value."""

import re
import secrets
from datetime import UTC, datetime
from functools import cache, partial

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from mergebot.config import CONFIG_PATH
from mergebot.planning import text
from mergebot.planning.reasons import CAUSES, Landing
from mergebot.planning.scheduler import Place, Standing
from mergebot.store.holdups import Holdups
from mergebot.verification.plain import plain
from mergebot.web.dashboard import picture

_CODE_SPAN = re.compile(r"(?<!`)(`+)(?!`)(.+?)(?<!`)\1(?!`)")
_SEE_ALSO = re.compile(r"\[See [a-z ]+\.\]\([^()\s]+\)")
_LINK = re.compile(r"\[([a-z ]+)\]\([^()\s]+\)")
_BOLD_START = re.compile(r"\A\*\*([A-Z][\w .,]*)\*\*")
_COMMIT = re.compile(r"(?<= )([0-9a-f]{10})[0-9a-f]{30,54}\b")
_CODE = Markup("<code>{}</code>")
_LONGEST_PROSE = 4000
_STANDINGS = {
    Standing.PROVEN: ("Proven", "good"),
    Standing.BUILDING: ("Building", "busy"),
    Standing.NO_RUNNERS: ("Needs runners", ""),
    Standing.UNLIKELY: ("Held back", ""),
    Standing.DEFERRED: ("Held back", ""),
    Standing.SUSPECT: ("Suspect", "bad"),
    Standing.BASE_FAILS: ("Base fails", "warn"),
    Standing.MAY_BE_THE_FIX: ("May be the fix", "busy"),
    Standing.NO_RETRIES: ("Out of retries", "warn"),
    Standing.CONFLICTS: ("Conflicts", "warn"),
    Standing.HELD_UP: ("Dependency held up", "warn"),
    Standing.FAR_BACK: ("Far back", ""),
}
_VERDICTS = {
    "open": ("Under way", "busy"),
    "verified": ("Verified", "good"),
    "passed_twice": ("Passed twice", ""),
    "inherited": ("As on the base", "warn"),
    "failed": ("Differs", "bad"),
    "inconclusive": ("Could not tell", "warn"),
    "unexercised": ("Not exercised", "warn"),
}
_TONES = {
    **dict.fromkeys(("landed", "passed", "done"), "good"),
    **dict.fromkeys(("queued", "pending", "resumed", "thawed"), "busy"),
    **dict.fromkeys(("waiting", "waived", "interrupted", "paused", "frozen"), "warn"),
    **dict.fromkeys(("ejected", "failed", "unproven", "refused"), "bad"),
}


@cache
def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("mergebot.web"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: plain(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {"prose": prose, "span": span, "minutes": minutes, "stamp": stamp, "standing": standing}
    environment.filters |= {"roughly": text.roughly, "counted": text.counted, "tone": lambda word: _TONES.get(word, "")}
    environment.filters |= {"verdict": _VERDICTS.__getitem__, "outcome": outcome}
    environment.globals["CONFIG_PATH"] = CONFIG_PATH
    environment.filters["short_commits"] = partial(_COMMIT.sub, r"\1")
    environment.tests["web_address"] = lambda url: url.startswith(("https://", "http://"))
    environment.globals |= {"nonce": lambda: secrets.token_hex(16), "CARD": (picture.WIDTH, picture.HEIGHT)}
    return environment


def prose(markdown: str) -> Markup:
    """The bot's own sentences. Their code spans hold other people's text, and nothing else becomes markup."""
    parts = _CODE_SPAN.split(_BOLD_START.sub(r"\1", plain(markdown[:_LONGEST_PROSE])))
    spans = zip(parts[2::3], parts[3::3], strict=True)
    return _words(parts[0]) + Markup().join(_CODE.format(code.strip()) + _words(rest) for code, rest in spans)


def _words(markdown: str) -> Markup:
    """A link to details is left out, not made: the page has its own, and no stranger's text should become one."""
    return Markup("<br>").join(re.split(r"\n+(?:- )?", _LINK.sub(r"\1", _SEE_ALSO.sub("", markdown))))


def span(seconds: float) -> str:
    for unit, size, least in (("days", 86400, 2), ("h", 3600, 2), ("min", 60, 1)):
        if seconds >= size * least:
            return f"{round(seconds / size)} {unit}"
    return f"{max(0, round(seconds))} s"


def minutes(count: float) -> str:
    return f"{count:,.0f}" if abs(count) >= 10 else f"{round(count, 2 if abs(count) < 1 else 1) + 0.0:g}"


def stamp(at: float, pattern: str = "%Y-%m-%d %H:%M:%S UTC") -> str:
    return datetime.fromtimestamp(at, UTC).strftime(pattern)


def outcome(state: str, cause: str) -> str:
    """A landing that lacks proof must not look like any other."""
    why = CAUSES.get(cause)
    return "unproven" if isinstance(why, Landing) and why is not Landing.PROVEN else state


def standing(place: Place, held: Holdups) -> tuple[str, str]:
    """Its name and its tone."""
    if delay := held.delay_of(place.number):
        if delay.number in (place.number, *place.batch):
            return "Overdue", "bad"
        if delay.number:
            return f"Behind #{delay.number}", "warn"
    return _STANDINGS.get(place.standing, (place.standing.replace("_", " ").capitalize(), ""))
