"""Reading the history's filters from its address."""

from collections.abc import Mapping
from datetime import UTC, datetime

from mergebot.planning.model import DAY
from mergebot.store.history import Search, What
from mergebot.web.dashboard.site import Problem

FILTERS = ("last", "from", "to", "author", "outcome")
SPANS = {"hour": 3600.0, "day": DAY, "week": 7 * DAY}
OUTCOMES = {
    "landed": (What.LANDED,),
    "ejected": (What.EJECTED,),
    "withdrawn": (What.WITHDRAWN,),
    "pauses": (What.PAUSED, What.RESUMED, What.FROZEN, What.THAWED),
}


def search_for(asked: Mapping[str, str], now: float) -> Search:
    """`asked` has no empty values."""
    for name, choices in (("last", SPANS), ("outcome", OUTCOMES)):
        if name in asked and asked[name] not in choices:
            raise _bad(f"“{name}” is one of {', '.join(choices)}.")
    if not (author := asked.get("author", "")).isprintable():
        raise _bad("“author” is a login on GitHub.")
    starts = [_time(asked, "from"), now - SPANS[asked["last"]] if "last" in asked else None]
    since = max((start for start in starts if start is not None), default=None)
    return Search(since, _time(asked, "to"), author.removeprefix("@"), OUTCOMES.get(asked.get("outcome", ""), ()))


def _time(asked: Mapping[str, str], name: str) -> float | None:
    if name not in asked:
        return None
    try:
        given = datetime.fromisoformat(asked[name])
    except ValueError:
        raise _bad(f"“{name}” is a time in UTC, such as 2030-01-31T09:00.") from None
    return given.replace(tzinfo=given.tzinfo or UTC).timestamp()


def _bad(advice: str) -> Problem:
    return Problem(422, "That filter cannot be read", advice)
