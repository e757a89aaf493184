"""The generator fails on a field, key or member that has no words. These are the lists that it cannot see into."""

import re
from pathlib import Path

from docs.generate.pages.limits import limits, row
from docs.generate.source import labelled, listed
from mergebot.engine import orders
from mergebot.planning import limits as sizes
from mergebot.planning.lifecycles import EffectState, EntryState
from mergebot.store import transcript
from mergebot.testing.sandbox import Write

SOURCE = Path(__file__).parents[2] / "mergebot"


def found_in(folder, pattern):
    return {word for path in (SOURCE / folder).rglob("*.py") for word in re.findall(pattern, path.read_text("utf-8"))}


def kinds_in(owner):
    return {kind for label, _ in labelled(listed(owner)) for kind in re.findall("`(.*?)`", label)}


def test_each_limit_says_what_it_counts_and_what_follows():
    rows = {name: row(numbers, words) for name, numbers, words in limits()}

    assert [name for name, cells in rows.items() if not all(cells)] == []
    assert {f"{sizes.__name__}.{name}" for name in vars(sizes) if name.isupper()} <= rows.keys()


def test_a_limit_is_shown_in_the_unit_that_its_first_word_names():
    shown = [row((value,), f"{word} of it. It is cut.")[1] for word, value in (("Size", 2**22), ("Time", 90.0))]

    assert shown == ["4 MiB", "90 seconds"]


def test_each_kind_of_line_in_the_transcript_is_described():
    written = found_in("engine", r'journal\.line\(\s*"([^"]+)"')

    assert written
    assert {*written, *orders._DONE.values(), *EntryState, *EffectState} - kinds_in(transcript) == set()


def test_each_kind_of_write_in_the_sandboxs_ledger_is_described():
    recorded = found_in("testing/sandbox", r'[._]record\([^"()]*"(\w+)"')

    assert recorded == kinds_in(Write)
