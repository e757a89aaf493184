"""The bot remembers GitHub's answers and git's trees for as long as they save work, and no longer."""

import gc
from collections import deque
from contextlib import closing
from itertools import pairwise

import httpx

from benchmarks import quota
from mergebot.config import read_config
from mergebot.engine import base
from mergebot.footprint.objects import Memo
from mergebot.github.http import Http
from tests.footprint.support import Repo, manifest


def land_and_rest(world, title):
    [change] = world.queue(title)
    world.ci.succeed([change])
    world.wait(minutes=6)
    world.sweep()
    world.sweep()


def test_a_landing_leaves_no_answers_behind(world):
    land_and_rest(world, "First")
    kept = len(world.bot.app.memory)

    land_and_rest(world, "Second")
    land_and_rest(world, "Third")

    assert len(world.bot.app.memory) == kept


def things_held_by(holder):
    """All that it leads to through mergebot's own objects and plain containers."""
    seen, pending = set(), [holder]
    while pending:
        thing = pending.pop()
        if id(thing) not in seen:
            seen.add(id(thing))
            if isinstance(thing, dict | tuple | list | set | deque) or type(thing).__module__.startswith("mergebot"):
                pending += [inner for inner in gc.get_referents(thing) if not isinstance(inner, type)]
    return len(seen)


def test_the_trees_of_earlier_tips_are_forgotten(tmp_path):
    config, held = read_config(b"jobs: {unit: {inputs: ['**/*.json']}}"), []
    with closing(Repo(tmp_path)) as repo:
        memo = base.Memo("generation", repo.git)
        trees = repo.trees(*({"web/package.json": manifest(f"web-{n}"), "web/a.txt": str(n)} for n in range(60)))

        for tip, change in pairwise(trees):
            memo.move_to(tip)
            memo.surveyor.changed_files(tip, change)
            memo.surveyor.survey(change, config)
            held.append(things_held_by(memo.surveyor))

    assert max(held[40:]) <= max(held[:40])


def test_a_large_tree_is_still_remembered_after_many_small_changes():
    memo = Memo(10**6)
    memo.keep("large tree", "surveyed", weight=1000)

    for change in range(100):
        memo.age()
        memo.keep(change, "surveyed")

    assert memo.get("large tree") == "surveyed"


def test_a_pull_request_that_waits_for_hours_costs_nothing_meanwhile(world):
    world.protect(checks=["unit"])
    [change] = world.queue("Waits for its checks")
    for _ in range(2):  # its early build is given up
        world.wait(hours=2)
        world.sweep()

    world.wait(hours=5)

    assert quota.idle(world, minutes=1).counted <= 20  # a new token, with which no ETag holds
    assert quota.idle(world, minutes=2).requests == {}
    assert change.status == "Waiting"


def test_a_label_taken_back_just_past_a_full_page_of_events_is_seen(world, monkeypatch):
    """A 304 for the unchanged first page need not say that there is now a second."""
    monkeypatch.setattr("mergebot.github.http._PER_PAGE", 1)
    request = Http._request

    def without_links_on_a_304(*args, **options):
        response = request(*args, **options)
        if "/events" in args[2] and args[0]._answers.get(args[2]) and response.is_success:
            unchanged = args[0]._answers.get(args[2]).content == response.content
            return httpx.Response(304) if unchanged else response
        return response

    monkeypatch.setattr(Http, "_request", without_links_on_a_304)
    [change] = world.queue("Change")

    change.unlabel()

    assert "The label was removed." in change.summary
