"""Which troubles call for a notification, and that its text stays text."""

import pytest

from mergebot.planning import notices
from mergebot.planning.missed_inputs import Breakage, Landed
from mergebot.planning.notices import Event
from mergebot.planning.reasons import Ejection, Wait

SOUND = {"alarm": (0.0, ""), "config_error": "", "waits": [], "base_fails": {}, "misses": []}
LANDED = Landed(numbers=(7,), parent="a", commit="b", read_by=frozenset())
MISS = Breakage(jobs=("unit",), url="https://ci.example/1", landings=(LANDED,), since="a", commit="b")


@pytest.mark.parametrize(
    ("given", "events"),
    [
        ({"waits": [(Wait.DRAFT, ""), (Ejection.CONFLICTS, ""), (None, "")]}, []),
        ({"alarm": (5.0, "Wrong tree."), "waits": [(Wait.ALARM, "")]}, [Event.PAUSED]),
        ({"config_error": "no", "waits": [(Wait.BROKEN_CONFIG, "")]}, [Event.BLOCKED]),
        ({"waits": [(Wait.NO_JOBS, "")] * 2}, [Event.BLOCKED]),
        ({"base_fails": {"unit": "", "lint": ""}}, [Event.BASE_FAILING]),
        ({"misses": [MISS]}, [Event.MISSED_INPUT]),
    ],
)
def test_a_trouble_makes_one_notice(given, events):
    assert [one.event for one in dict(notices.troubles("main", **SOUND | given)).values()] == events


@pytest.mark.parametrize(
    "title", ["<!channel> <@U1> <#C1>", "` @everyone `` @here", "[a](https://x.example) <https://x.example|b>", "a\nb"]
)
def test_a_title_mentions_nobody_and_links_nowhere(title):
    notice = notices.of_an_end(Event.EJECTED, 7, title, "It failed.", "")

    first, last = notices.text_of(notice, "acme/shop", "@channel", "https://github.example/7").split("\n")

    assert (last, first.endswith("was removed from the queue. It failed.")) == ("https://github.example/7", True)
    assert [mark for mark in ("<", ">", "://", "@e", "@h", "@c", "@U") if mark in first] == []
