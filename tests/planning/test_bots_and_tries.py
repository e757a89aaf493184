"""The decisions about bots' labels and about tries."""

from dataclasses import replace

import pytest

from mergebot.config import ConfigError, read_config
from mergebot.planning import authorisation, tries
from mergebot.planning.authorisation import Sighting
from mergebot.planning.ci.experience import Experience
from mergebot.planning.facts import PullRequest, Push
from mergebot.planning.model import DAY, Build, Evidence, Job, Survey
from mergebot.planning.reasons import Ejection, Wait
from mergebot.planning.scheduler import Policy

BOT = "renovate[bot]"
MADE = Push(BOT, "a", created=True)
PULL = PullRequest(1, "Bump", "b", "acme:bump", "main", True, False, None, False, False, frozenset(), BOT)


@pytest.mark.parametrize(
    ("pushes", "now", "verdict"),
    [
        ([Push(BOT, "b"), MADE], 0, None),
        ([Push(BOT, "b"), MADE, Push("ada", "0"), Push("ada", "z", created=True)], 0, None),
        ([Push(BOT, "b"), Push("ada", "x"), MADE], 0, Ejection.BOT_NOT_ALONE),
        ([Push("renovate", "b"), MADE], 0, Ejection.BOT_NOT_ALONE),
        ([Push("", "b"), MADE], 0, Ejection.BOT_NOT_ALONE),
        ([Push("ada", "b", created=True)], 0, Ejection.BOT_NOT_ALONE),
        ([Push(BOT, "b")] * 100, 0, Ejection.BOT_PUSHES_UNSEEN),
        ([MADE], 0, Wait.UNCONFIRMED),
        ([], 0, Wait.UNCONFIRMED),
        ([MADE], 300, Ejection.BOT_PUSHES_UNSEEN),
    ],
)
def test_a_bots_label_covers_only_a_branch_that_it_alone_has_pushed(pushes, now, verdict):
    reason = authorisation.pushed_alone(BOT, "b", pushes, seen_at=0, now=now)

    assert (reason and reason.cause) is verdict


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("bots: {allow: [dependabot[bot]]}", "in quotes"),
        ('bots: {allow: ["*[bot]"]}', "is not a login"),
        ("bots: {max_flake_rate: 0.05}", "such as 5%"),
        ("bots: {max_flake_rate: 101%}", "is not a rate"),
    ],
)
def test_a_slip_in_the_config_is_explained(text, advice):
    with pytest.raises(ConfigError, match=advice):
        read_config(text.encode())


@pytest.mark.parametrize(
    ("sightings", "of_a_branch", "of_a_fork"),
    [
        ([Sighting("b", 9, pushed=True)], True, True),
        ([Sighting("a", 5), Sighting("b", 10, pushed=True)], True, False),
        ([Sighting("a", 5), Sighting("b", 11, pushed=True)], False, False),
        ([Sighting("b", 12)], True, False),
        ([Sighting("b", 5), Sighting("a", 11), Sighting("b", 12)], False, False),
    ],
)
def test_a_try_covers_only_a_head_that_the_commenter_could_have_seen(sightings, of_a_branch, of_a_fork):
    seen = [tries.was_seen(replace(PULL, from_fork=fork), sightings, committed_at=0, at=10) for fork in (False, True)]
    assert seen == [of_a_branch, of_a_fork]


def test_a_try_builds_only_what_is_still_in_question():
    names = ("passed", "expired", "failed once", "failed twice", "final", "deploy", "new")
    tree = Survey("tree", {name: Job(name) for name in names}, {name: name for name in names})
    evidence = {name: Evidence(name, name, name in names[:2], "", "", DAY, name == "final") for name in names[:5]}
    evidence["expired"] = replace(evidence["expired"], at=0)
    failures = {"failed once": 1, "failed twice": 2, "final": 1}

    needs = tries.needs(tree.digests, tree, evidence, failures, Policy(unverified={"deploy": "staging"}), DAY + 1)

    assert list(needs.jobs) == ["expired", "failed once", "new"]
    assert [line.sound for line in needs.known] == [False, False, False, True]


def test_tries_get_only_the_runners_that_are_left():
    busy = tries.Room([Build(1, (1,), {"unit": "d"}, {})], Experience(), 3, 0)
    assert [busy.take(jobs) for jobs in (["a", "b", "c"], ["a", "b"], ["a"])] == [False, True, False]
    idle = tries.Room([], Experience(), 1, 0)
    assert [idle.take(jobs) for jobs in (["a", "b"], ["a"])] == [True, False]
