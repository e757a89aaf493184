import pytest

from mergebot.planning import pacing, status
from mergebot.planning.certificate import Certificate, Proof
from mergebot.planning.model import Method


def test_a_summary_of_long_names_and_addresses_loses_only_whole_lines():
    proofs = [
        Proof(job=f"{n} " + "🧪" * 200, digest="d" * 71, run="https://ci.example/" + "é" * 500, commit="c", at=0)
        for n in range(500)
    ]
    landing = {"repository": 1, "base": "main", "pull_request": 1, "head": "h", "authorised_by": "ada", "at": 0}
    text = status.landed(Certificate(**landing, method=Method.MERGE, parent="p", tree="t", jobs=proofs)).text

    assert 55_000 < len(text.encode()) <= 65_535
    assert text.endswith(")\n\n…")


@pytest.mark.parametrize(
    ("minute", "hour", "per_hour", "active", "ended"),
    [
        (59, 419, 500, True, True),
        (60, 60, 500, False, True),
        (0, 420, 500, False, True),
        (70, 70, 500, False, False),
        (0, 450, 500, False, False),
        (100, 800, 1000, True, True),
    ],
)
def test_reports_stop_short_of_the_limit_on_writes(minute, hour, per_hour, active, ended):
    found = [pacing.leaves_room_to_land(minute, hour, ended=one, per_hour=per_hour) for one in (False, True)]

    assert found == [active, ended]


@pytest.mark.parametrize(("usual_wait", "patience"), [(0.002, 0.1), (0.05, 0.25), (0.3, 1.5), (8, 2)])
def test_a_pass_keeps_its_thread_through_any_ordinary_wait_for_the_api(usual_wait, patience):
    assert pacing.patience(usual_wait) == patience


def test_the_backs_of_queues_spread_their_reports_over_the_hour():
    paid_at, written = 0.0, 0
    for now in range(1000, 1000 + 3600, 7):
        allowed = pacing.reports_allowed(paid_at, now)
        paid_at, written = pacing.after_reports(paid_at, allowed, now), written + allowed
    assert 400 <= written <= 425
