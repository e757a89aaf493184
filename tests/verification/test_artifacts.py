"""What counts as a difference between two runs of CI."""

import io
import json
import tarfile
import uuid

import pytest

from mergebot.verification.artifacts import apportion, compare_files
from mergebot.verification.artifacts.outcomes import outcomes
from mergebot.verification.artifacts.records import record
from mergebot.verification.explain import Hints


def junit(time="0.1", **tests):
    inside = {"passed": "", "failed": "<failure/>", "skipped": "<skipped/>"}
    cases = "".join(f'<testcase name="{name}" time="{time}">{inside[end]}</testcase>' for name, end in tests.items())
    return f"<testsuites><testsuite>{cases}</testsuite></testsuites>"


def tar(files, time=0):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(text), time
            archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue().decode("latin-1")


def compared(*runs):
    first, second = ({f"ci.yml/{path}": text.encode("latin-1") for path, text in run.items()} for run in runs)
    return compare_files(first, second, Hints())


def places(groups):
    return [each.where.removeprefix("ci.yml/") for group in groups for each in group]


def both(key, name, result, good, bad):
    return {key: [{name: "a", result: good}, {name: "b", result: bad}]}


@pytest.mark.parametrize(
    "report",
    [
        junit(a="passed", b="failed", c="skipped"),
        '<TestRun><UnitTestResult testName="a" outcome="Passed"/><UnitTestResult testName="b" outcome="Failed"/></TestRun>',  # noqa: E501
        '<test-run><test-case fullname="a" result="Passed"/><test-case fullname="b" result="Failed"/></test-run>',
        '<assemblies><test name="a" result="Pass"/><test name="b" result="Fail"/></assemblies>',
        "TAP version 13\nok 1 - a # time=3ms\nnot ok 2 - b\nok 3 - c # SKIP\n1..3\n",
        {"numTotalTests": 2, "testResults": [both("assertionResults", "fullName", "status", "passed", "failed")]},
        {"exitcode": 1, **both("tests", "nodeid", "outcome", "passed", "error")},
        {"stats": {}, "passes": [{"fullTitle": "a"}], "failures": [{"fullTitle": "b"}]},
        {"summary_line": "", **both("examples", "full_description", "status", "passed", "failed")},
        {"results": {"tool": {}, **both("tests", "name", "status", "passed", "failed")}},
        '{"type": "test", "name": "a", "event": "ok"}\n{"type": "test", "name": "b", "event": "failed"}\n',
        '<testng-results><test-method signature="a[pri:0, instance:T@1f]" status="PASS"/>'
        '<test-method signature="b[pri:0, instance:T@1f]" status="FAIL"/></testng-results>',
    ],
    ids=range(12),
)
def test_a_test_report_gives_each_outcome(report):
    assert outcomes((report if isinstance(report, str) else json.dumps(report)).encode()) == {"a": True, "b": False}


def test_playwrights_tests_are_named_by_file_group_and_browser():
    ends = {"chromium": "expected", "firefox": "flaky", "webkit": "unexpected", "edge": "skipped"}
    spec = {"title": "pays", "tests": [{"projectName": name, "status": end} for name, end in ends.items()]}
    file = {"title": "cart.ts", "specs": [], "suites": [{"title": "guest", "specs": [spec]}]}

    found = outcomes(json.dumps({"config": {}, "stats": {}, "suites": [file]}).encode())

    assert found == {f"cart.ts > guest > pays [{name}]": name != "webkit" for name in list(ends)[:3]}


@pytest.mark.parametrize(
    "content",
    [b"", b"ok 1 server", b'{"results": 3}', b'{"a":' * 9999, b"<project/>", b"<!DOCTYPE a []><test-run><test-case/>"],
    ids=range(6),
)
def test_other_files_are_no_test_reports(content):
    assert outcomes(content) is None


@pytest.mark.parametrize(
    ("path", "content", "kind"),
    [
        ("out/a.xml", b'<coverage version="7" timestamp="1">', "COVERAGE"),
        ("out/c.out", b"mode: set\n", "COVERAGE"),
        ("out/.coverage.host.12", b"\0", "COVERAGE"),
        ("coverage-3.12/numbers.json", b"{}", "COVERAGE"),
        ("dist/build.log", b"", "LOG"),
        ("e2e-logs/server.txt", b"", "LOG"),
        ("out/result.txt", b"==== test session starts ====", "LOG"),
        ("out/trace.zip", b"PK\x03\x04", "TRACE"),
        ("test-results/login/failed.png", b"", "TESTS"),
        ("test-results/servers.txt", b"", None),
        ("out/changelog.txt", b"", None),
        ("out/log-shipper.json", b"{}", None),
        ("site/coverage/index.html", b"<html>", None),
        ("web/trace.js", b'"statementMap":{', None),
        ("logs/agent", b"\x7fELF", None),
        ("out/coverage-7.6-py3-none-any.whl", b"PK\x03\x04", None),
    ],
)
def test_a_record_of_a_run_is_told_from_a_product(path, content, kind):
    assert getattr(record(path, content), "name", None) == kind


@pytest.mark.parametrize(
    ("first", "second", "differing"),
    [
        ({"r/1.xml": junit(a="passed")}, {"r/2.xml": junit("7.5", a="passed")}, []),
        ({"r/j.xml": junit(a="passed")}, {"r/j.xml": junit(a="failed")}, ["r/j.xml!a"]),
        ({"r/j.xml": junit(a="passed")}, {"r/j.xml": junit(a="skipped")}, ["r/j.xml!a"]),
        (
            {"r/j.xml": junit(a="passed", b="failed")},
            {"r/j.xml": junit(a="failed", b="passed")},
            ["r/j.xml!a", "r/j.xml!b"],
        ),
        ({"r/j.xml": junit(id17="passed")}, {"r/j.xml": junit(id93="passed")}, []),
        ({"1/j": junit(a="passed"), "2/j": junit(b="passed")}, {"1/j": junit(b="passed", a="passed")}, []),
        ({"r/a.log": "1", "r/app.txt": "1"}, {"r/b.log": "2", "r/app.txt": "2"}, ["r/app.txt"]),
        ({"r/tests.tar": tar({"j": junit(a="passed")})}, {"r/tests.tar": tar({"j": junit("2", a="passed")}, 9)}, []),
        ({"r/logs-1.tar": tar({"a.py": ""})}, {"r/logs-1.tar": tar({"a.py": ""}, 9)}, ["r/logs-1.tar!a.py"]),
    ],
    ids=range(9),
)
def test_only_outcomes_and_products_count(first, second, differing):
    assert places(compared(first, second).differences) == differing


def test_what_differs_and_does_not_count_is_noted():
    found = compared(*({"r/a.log": text, "r/same.log": "", "r/j.xml": junit(a="passed"), "r/app": ""} for text in "12"))
    assert (found.noted, found.tests, found.products) == (["Logs: ci.yml/r/a.log."], 1, ["ci.yml/r/app"])


@pytest.mark.parametrize(
    ("run", "own"),
    [
        (lambda n: {"dist/at.txt": f"10:00:0{n}"}, []),
        (lambda n: {"renamed/app-1.1.tar": tar({"a": "", "new": ""}, n)}, []),
        (lambda n: {"dist/at.txt": f"10:00:0{n}", "dist/new.txt": f"10:00:0{n}"}, ["dist/new.txt"]),
        (lambda n: {"dist/at.txt": f"10:00:0{n}\n" + "server\n" * n}, ["dist/at.txt"]),
        (lambda n: {"dist/app-1.0.tar": tar({"a": f"10:00:0{n}"}, n)}, ["dist/app-1.0.tar!a"]),
    ],
)
def test_a_change_answers_only_for_what_the_base_does_not_do(run, own):
    base = compared(*({"dist/at.txt": f"11:00:0{n}", "dist/app-1.0.tar": tar({"a": ""}, n)} for n in (3, 4)))
    change = compared(run(1), run(2))
    assert change.differences
    assert set(places(apportion(change, base)[0])) == set(own)


@pytest.mark.parametrize(
    ("on_the_base", "changed", "is_own"),
    [
        ("build {id}", "build {id}\nserver {id}", True),
        ("build {id}", "build {id}\nbuild {id}\nnew words", False),
        ("build {id}", "made as {id}", False),
        ("{more}", "{more}{servers}", True),
        ("a took {n}\nb took 1", "a took {n}\nb took {n}", False),
    ],
)
def test_a_text_that_differs_on_the_base_excuses_only_its_own_kinds_of_line(on_the_base, changed, is_own):
    def twice(text, *runs):
        values = ({"n": n, "id": uuid.uuid4(), "more": "cache\n" * n, "servers": "server\n" * n} for n in runs)
        return compared(*({"out/made.txt": text.format(**each)} for each in values))

    assert bool(apportion(twice(changed, 1, 2), twice(on_the_base, 3, 4))[0]) == is_own


def test_a_test_that_fails_second_is_not_excused_by_one_that_failed_first():
    runs = [{"r/j.xml": junit(a=end)} for end in ("passed", "failed")]
    assert apportion(compared(*runs), compared(*reversed(runs)))[0]
    assert not apportion(compared(*runs), compared(*runs))[0]
