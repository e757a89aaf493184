"""Anyone with a clone can check that every landing was proven."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from mergebot.cli import main
from tests.world.git import git


def land(world, title, *more_commits):
    pull = world.open_pull_request(title)
    for files in more_commits:
        pull.push(files)
    pull.label()
    world.ci.succeed([pull])
    return world.tip()


@pytest.fixture
def audit(world, tmp_path):
    def run(*options):
        if not (tmp_path / "plain").exists():
            git(tmp_path, "clone", "--quiet", world.sandbox.git_url, "plain")
        return CliRunner().invoke(main, ["audit", "--repo", str(tmp_path / "plain"), *options])

    return run


def test_landings_by_every_method_are_proven_and_a_push_by_hand_is_named(world, audit):
    land(world, "Merged")
    by_hand = world.push({".github/mergebot.yml": "method: rebase\njobs: {unit: {}}"})
    land(world, "Rebased", {"second.txt": "second"})

    everything, recent = audit(), audit("--since", by_hand, "--json")

    assert everything.output == f"{by_hand} lacks proof: it has no certificate\n2 proven, 1 intermediate, 1 unproven\n"
    assert (everything.exit_code, recent.exit_code) == (1, 0)
    assert [commit["verdict"] for commit in json.loads(recent.output)["commits"]] == ["proven", "intermediate"]


@pytest.mark.parametrize(
    ("forge", "reason"),
    [
        (lambda own, other: other, "its certificate is for another commit"),
        (lambda own, other: own | {"jobs": other["jobs"]}, "no evidence for this digest of unit"),
        (lambda own, other: own | {"at": own["at"] + 90_000}, "no evidence for this digest of unit"),
        (lambda own, other: own | {"intermediate": [other["commit"]]}, "not those in its certificate"),
        (lambda own, other: [], "cannot be read"),
    ],
)
def test_a_certificate_that_does_not_fit_is_found_out(world, audit, tmp_path, forge, reason):
    first, second = land(world, "First"), land(world, "Second")
    assert audit().exit_code == 0
    notes = (
        tmp_path / "plain",
        "-c",
        "user.name=Forger",
        "-c",
        "user.email=f@example.com",
        "notes",
        "--ref=landings/main",
    )
    own, other = (json.loads(git(*notes, "show", commit)) for commit in (second, first))

    git(*notes, "add", "--force", "--message", json.dumps(forge(own, other)), second)

    [named, _] = audit("--no-fetch").output.splitlines()
    assert named.startswith(second)
    assert reason in named


@pytest.mark.parametrize(("claimed", "verdict"), [(1, "proven"), (2, "unproven")])
def test_certificates_are_judged_by_the_rules_of_their_format(tmp_path, claimed, verdict):
    """The history is a released bot's own. Three of its four landings had no test, which format 1 allowed."""
    history = Path(__file__).with_name("format-1.fast-export").read_bytes()
    git(tmp_path, "init", "--quiet", "--bare", "--template=")
    git(tmp_path, "fast-import", "--quiet", stdin=history.replace(b'"format": 1', b'"format": %d' % claimed))

    found = json.loads(CliRunner().invoke(main, ["audit", "main", "--repo", str(tmp_path), "--json"]).output)

    assert [commit["verdict"] for commit in found["commits"]] == [verdict] * 4
