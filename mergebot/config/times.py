"""How the times of a freeze window are written."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from difflib import get_close_matches
from functools import cache
from typing import Annotated
from zoneinfo import available_timezones

from pydantic import BeforeValidator, WithJsonSchema

from mergebot.config.problems import quoted
from mergebot.config.values import TEXT_SCHEMA, text
from mergebot.planning.freezes import Once, Weekly

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MOMENT = re.compile(
    r"(?:(?P<date>2[0-9]{3}-[0-9]{2}-[0-9]{2})|(?P<day>[a-z]+))?(?:[ t] *|^|$)(?P<time>[0-9]{1,2}:[0-5][0-9])?"
)
_FORMS = 'write "2030-12-24 17:00", "Fri 17:00" or "17:00", and put any time zone in `zone`'
_A_DAY = timedelta(days=1)


def _day(value: object) -> int:
    word = text(value).lower()
    if found := [number for number, name in enumerate(_DAYS) if len(word) >= 3 and name.startswith(word)]:
        return found[0]
    raise ValueError(f"{quoted(value)} is not a day of the week; write one such as `mon`, or a list of them")


def _read(written: str, *, is_end: bool) -> tuple[datetime | int | None, timedelta]:
    """Its date or its day of the week, and the time since midnight. A day with no time is taken whole."""
    if found := _MOMENT.fullmatch(written.lower()):
        hours, minutes = map(int, (found["time"] or ("24:00" if is_end else "0:00")).split(":"))
        if (since := timedelta(hours=hours, minutes=minutes)) <= _A_DAY:
            with suppress(ValueError):
                day = _day(found["day"]) if found["day"] else None
                return datetime.fromisoformat(found["date"]) if found["date"] else day, since
    raise ValueError(f"{quoted(written)} is not a time; {_FORMS}")


def _moment(value: object) -> str:
    _read(written := text(value), is_end=False)
    return written


def when(start: str, end: str, days: Sequence[str]) -> Once | Weekly:
    (first, opens), (last, closes) = _read(start, is_end=False), _read(end, is_end=True)
    if days and first is not None:
        raise ValueError('`days` goes with times alone, such as "22:00"; remove it, or the day in `start` and `end`')
    if isinstance(first, datetime) and isinstance(last, datetime):
        if last + closes <= first + opens:
            raise ValueError("this ends before it has started; put `end` after `start`")
        return Once(first + opens, last + closes)
    if isinstance(first, int) and isinstance(last, int):
        starts, period, closes = {first}, 7 * _A_DAY, closes + (last - first) % 7 * _A_DAY
    elif first is None and last is None:
        starts, period = set(map(_day, days or _DAYS)), _A_DAY
    else:
        raise ValueError("write `start` and `end` alike: both with a date, both with a day, or both as times alone")
    if closes == opens:
        raise ValueError('`start` and `end` are the same; for a whole day, write "00:00" and "24:00"')
    return Weekly(frozenset(starts), opens, closes if closes > opens else closes + period)


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones() - {"localtime"}}


def _zone(value: object) -> str:
    if (name := text(value).lower()) in _zones():
        return _zones()[name]
    close = get_close_matches(name[:80], _zones(), n=1)
    fix = f"did you mean `{_zones()[close[0]]}`?" if close else "write its IANA name, such as Europe/Berlin"
    raise ValueError(f"{quoted(value)} is not a time zone; {fix}")


def _days(value: object) -> tuple[str, ...]:
    return tuple(_DAYS[_day(one)] for one in (value if isinstance(value, list | tuple) else [value]))


_WORD = {"type": "string", "minLength": 1}

Moment = Annotated[str, BeforeValidator(_moment), WithJsonSchema(TEXT_SCHEMA)]
Zone = Annotated[str, BeforeValidator(_zone), WithJsonSchema(_WORD)]
Days = Annotated[
    tuple[str, ...], BeforeValidator(_days), WithJsonSchema({"anyOf": [_WORD, {"type": "array", "items": _WORD}]})
]
