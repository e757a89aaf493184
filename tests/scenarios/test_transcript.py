"""`mergebot transcript` tells what happened and why, and notices what happened twice."""

import json

import pytest
from sqlmodel import Session, select

from mergebot.store.tables import QueueRow, TranscriptRow
from mergebot.store.transcript import Line, repetitions
from mergebot.testing.sandbox import Fault, Injection


def transcript(world, *arguments):
    return world.command("transcript", *arguments, env={"MERGEBOT_DATA_DIR": str(world.settings.data_dir)})


def write_lines(world, *lines):
    with Session(world.bot.database) as session:
        queue = session.exec(select(QueueRow.id)).one()
        session.add_all(TranscriptRow(queue=queue, at=world.now, **{"text": "", **line}) for line in lines)
        session.commit()


def test_it_tells_each_pull_request_s_story_with_reasons(world):
    sound, broken = world.queue("Sound", "Broken")
    world.ci.succeed([sound])
    world.ci.flake([sound, broken])
    world.ci.fail([broken])

    whole, one = transcript(world, "Acme/Shop"), transcript(world, "acme/shop", broken.number, "--base", "main")
    assert (whole.exit_code, one.exit_code) == (0, 0)
    assert f"main #1 landed    Landed as {world.tip()}." in whole.output
    assert whole.output.endswith("effects sent, none repeated.\n")
    assert "main #1 " not in one.output
    assert "main #2 build     #1 + #2 lacks evidence for unit" in one.output

    report = json.loads(transcript(world, "acme/shop", broken.number, "--json").output)
    [ejection] = [line for line in report["lines"] if line["kind"] == "ejected"]
    assert "unit" in ejection["text"]
    assert [line["kind"] for line in report["lines"] if line["effect"] == "Comment"] == ["intended", "sent", "done"]
    assert report["repetitions"] == []

    assert transcript(world, "acme/shop", 99).output == "Nothing is on record.\n"
    for unknown in (["acme/other"], ["acme/shop", "--base", "other"], ["acme/shop", 2**40]):
        assert transcript(world, *unknown).exit_code == 2


def test_a_comment_that_github_made_twice_fails_the_check(world):
    [broken] = world.queue("Broken")
    world.sandbox.faults.once(Injection(Fault.TWICE), lambda write: write.path.endswith("/comments"))
    world.ci.fail([broken])

    result = transcript(world, "acme/shop")

    assert result.exit_code == 1
    assert "#1 ! DUPLICATE comment" in result.output
    assert "/comment/ended: GitHub made a second copy" in result.output


def test_doubt_stands_out_and_other_people_s_text_stays_harmless(world):
    for label in ("merge-queue", "merge-when-ready"):
        world.api("POST", "/labels", {"name": label})  # or creating it would open the transcript
    world.sweep()
    write_lines(world, {"kind": "uncertain", "text": "check \x1b[2J\x9b\u202e\nforged"})

    result = transcript(world, "acme/shop")

    assert result.exit_code == 0
    assert result.output.splitlines()[0].endswith(r"main ! UNCERTAIN check \x1b[2J\x9b\u202e\nforged")

    write_lines(world, *[{"kind": "sent", "key": "of no known kind"}] * 2)
    assert transcript(world, "acme/shop").exit_code == 1


def problems(*steps):
    lines = [Line(at, "main", 1, kind, key, text, effect) for at, (kind, key, text, effect) in enumerate(steps)]
    return [one.problem for one in repetitions(lines, is_harmless=lambda effect: effect == "PushBuild")]


@pytest.mark.parametrize(
    ("effect", "kinds", "expected"),
    [
        ("Comment", "intended sent unknown uncertain sent done", []),
        ("Comment", "intended sent intended sent done", []),
        ("Comment", "done", []),
        ("Comment", "intended sent sent done", ["sent again with no unknown outcome in between"]),
        ("Comment", "sent unknown sent sent", ["sent again with no unknown outcome in between"]),
        ("PushBuild", "intended sent sent done", []),
        ("PushBuild", "sent done done", ["done twice"]),
        ("PushBuild", "sent done intended sent done", ["sent again after it was done", "done twice"]),
    ],
)
def test_the_check_follows_each_effect(effect, kinds, expected):
    assert problems(*((kind, "key", "", effect) for kind in kinds.split())) == expected


def test_one_labelling_may_land_only_once():
    def landing(key, commit):
        return ("done", key, f"land ({commit * 40})", "LandByMerge")

    first = landing("7/1/5/land/1", "a")

    assert problems(first, landing("7/1/5/land/2", "b")) == ["landed twice, first by 7/1/5/land/1"]
    assert problems(first, landing("7/1/5/land/2", "a")) == []
    assert problems(first, landing("7/1/6/land/1", "b"), landing("7/1/5/land/1/certificate", "c")) == []
