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


def test_the_backs_of_queues_spread_their_reports_over_the_hour():
    paid_at, written = 0.0, 0
    for now in range(1000, 1000 + 3600, 7):
        allowed = pacing.reports_allowed(paid_at, now)
        paid_at, written = pacing.after_reports(paid_at, allowed, now), written + allowed
    assert 400 <= written <= 425
