import json
from pathlib import Path

import pytest

from mergebot.replay.workload import MOST_BYTES
from tests.replay.support import change, shop

SOUND = shop(change(1, 0, "api"), change(2, 1, "web"))
MISTAKES = {
    "is not JSON: line 1, column 1": b"",
    "is not JSON: it is not text": b"\x1f\x8b\x08\xff\xfe",
    "is nested too deeply": b"[" * 100_000,
    "holds a number with too many digits": b"1" * 5000,
    "should be an object with runners": b"[]",
    "runners: is missing": {"job_minutes": {}, "changes": []},
    "runners: should be greater than or equal to 1, not 0": shop(runners=0),
    "runners: should be a whole number, not true": shop(runners=True),
    "flake_rate: should be less than 1, not 1": shop(flake_rate=1),
    'job_minutes["api"]: should be greater than or equal to 0, not -1': shop(job_minutes={"api": -1}),
    'job_minutes["api"]: should be a finite number, not Infinity': shop(job_minutes={"api": float("inf")}),
    "changes[0].queued_at: should be a finite number, not NaN": shop(change(1, float("nan"))),
    "changes[0].queued_at: should be greater than or equal to 0, not -2": shop(change(1, -2)),
    "changes[0].queued_at: should be less than or equal to 10000000": shop(change(1, 1e300)),
    'changes[0].affects: should be a list, not "api"': shop(change(1, 0) | {"affects": "api"}),
    'changes[0].affects: "ap\\u001bi" is not a job': shop(change(1, 0, "ap\x1bi")),
    "changes[0].pushed_at: 2.0 is later than its queued_at, 1.0": shop(change(1, 1, "api", pushed_at=2)),
    'always_built: "db" is not a job in job_minutes': shop(always_built=["db"]),
    'changes[0].breaks: "db" is not in job_minutes': shop(change(1, 0, "api", breaks="db")),
    'changes[0].breaks: "web" is not among the jobs that it affects': shop(change(1, 0, "api", breaks="web")),
    "changes[1].number: 7 is also the number of changes[0]": shop(change(7, 0), change(7, 1)),
    "changes: has 10,001 entries, and the limit is 10,000": shop(*[{}] * 10_001),
}


@pytest.mark.parametrize("complaint", MISTAKES)
def test_a_mistake_is_named_with_its_file_and_field(replay, complaint):
    assert f"work.json: {complaint}" in replay(MISTAKES[complaint], status=2)


def test_a_file_that_is_missing_or_huge_is_refused(replay):
    with Path("huge.json").open("wb") as file:
        file.truncate(MOST_BYTES + 1)

    assert "huge.json: is larger than the limit of 32 MiB" in replay("huge.json", status=2)
    assert "cannot read none.json" in replay("none.json", status=2)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_file_from_windows_reads_as_a_clean_one(replay, encoding):
    content = json.dumps(SOUND, indent=1).replace("\n", "\r\n").encode(encoding)

    assert replay(content, "--json") == replay(SOUND, "--json")


def test_extra_keys_repeats_and_order_make_no_difference(replay):
    untidy = shop(change(2, 1, "web", "web", commit=5), change(1, 0, "api", author="ann"), repository={}, note=1)

    assert replay(untidy, "--json") == replay(SOUND, "--json")


@pytest.mark.parametrize(
    ("workload", "landed", "wait"),
    [
        (shop(), 0, None),
        (shop(job_minutes={}), 0, None),
        (shop(change(1, 5, "api")), 1, 10),
        (shop(change(1, 9_999_999.123, "api")), 1, 10),
        (shop(change(1, 5, "api", breaks="api")), 0, None),
        (shop(change(1, 5), change(2, 5)), 2, 0),
        (shop(change(1, 5), job_minutes={}), 1, 0),
        (shop(change(1, 0, "api"), change(2, 0, "web")), 2, 7),
        (shop(change(1, 0, "api"), change(2, 0, "api"), job_minutes={"api": 0}), 2, 0),
    ],
)
def test_the_smallest_workloads_play(replay, workload, landed, wait):
    figures = replay(workload, "--json", "--html", "report.html")

    assert (figures["landed"], figures["mean_wait"]) == (landed, wait)
    assert "A simulation of" in replay(workload)


def test_outputs_are_checked_before_anything_is_played(replay):
    assert "cannot write none/trace.jsonl" in replay(SOUND, "--trace", "none/trace.jsonl", status=2)
    assert "work.json is named twice" in replay(SOUND, "--html", "./work.json", status=2)


def test_flags_for_a_clone_do_not_go_with_a_file(replay):
    assert "--rate is for a clone's history" in replay(SOUND, "--rate", 5, status=2)
    assert "Name a workload's file, or a clone" in replay(status=2)


def test_the_report_loads_nothing_and_keeps_text_as_text(replay):
    markup = '</title><img src="x">{{ 7 * 7 }}'
    workload = shop(change(1, 0, markup, subject=markup), job_minutes={markup: 3}, repository=markup)

    replay(workload, "--html", "report.html")

    page = Path("report.html").read_text()
    assert "&lt;img src=&#34;x&#34;&gt;{{ 7 * 7 }}" in page
    assert not [text for text in ("<img", "<script", "<link", "://", "url(") if text in page]
