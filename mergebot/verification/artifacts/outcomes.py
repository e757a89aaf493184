"""Which tests passed and which failed, from a test report in one of the common formats.

Times, hosts, order and output are left behind. A skipped test has no outcome. The code under test wrote the file, so
whatever is not as its format says is simply no test report.

The formats are JUnit XML, TAP, `go test -json`, and the JSON of Jest, Vitest, Mocha, pytest-json-report and
pytest-reportlog. Those are tested on real output, with Vitest's standing for Jest's. The readers of TRX, NUnit,
xUnit.net, TestNG, CTRF, and the JSON of RSpec, Playwright and Rust's libtest follow the formats' descriptions.
"""

import json
import re
from collections.abc import Iterator
from typing import Any
from xml.parsers import expat

from mergebot import junit

_Results = Iterator[tuple[str, str]]  # each test's name, and the tool's word for how it ended
_PASSED = {"pass", "passed", "ok", "success", "expected", "flaky", "xpassed"}
_FAILED = {"fail", "failed", "failure", "error", "not ok", "unexpected", "timeout", "aborted"}
# For each root: the element of a test, and the attributes with its name and its result.
_XML = {
    "TestRun": ("UnitTestResult", "testName", "outcome"),  # Visual Studio's TRX
    "test-run": ("test-case", "fullname", "result"),  # NUnit 3
    "test-results": ("test-case", "name", "result"),  # NUnit 2
    "assemblies": ("test", "name", "result"),  # xUnit.net
    "testng-results": ("test-method", "signature", "status"),
}
_XML_ROOT = re.compile(rf"<({'|'.join(_XML)})[\s>]".encode())
_TAP_PLAN = re.compile(r"^(?:TAP version \d+|1\.\.\d+)[ \t\r]*$", re.M)
_TAP_TEST = re.compile(r"^ {0,40}(ok|not ok) \d+(?: -)? ?([^#\n]*)(#.*)?$", re.M)
_MISSHAPEN = (ValueError, LookupError, TypeError, AttributeError, RecursionError, expat.ExpatError)


def outcomes(content: bytes) -> dict[str, bool] | None:
    """Whether each test passed, or None if this is no test report. A name that failed anywhere has failed."""
    found: dict[str, bool] = {}
    try:
        results = list(_results(content))
    except _MISSHAPEN:
        return None
    for name, result in results:
        if (word := str(result).lower()) in _PASSED or word in _FAILED:
            found[str(name)] = found.get(str(name), True) and word in _PASSED
    return found if results else None


def _results(content: bytes) -> _Results:
    start = content[:4096].lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n")[:1]
    if start == b"<":
        yield from _of_xml(content)
    elif start == b"{":
        try:
            document = json.loads(content)
        except ValueError:
            yield from _of_events(content)
        else:
            yield from _of_json(document)
    elif b"\0" not in content[:4096] and _TAP_PLAN.search(text := content.decode(errors="replace")):
        for result, name, directive in _TAP_TEST.findall(text):
            yield name.strip(), "" if re.match(r"(?i)#\s*(?:skip|todo)", directive) else result


def _of_xml(content: bytes) -> _Results:
    if root := _XML_ROOT.search(content[:4096]):
        yield from _of_elements(content, *_XML[root[1].decode()])
    elif not (report := junit.read_file(content)).problems:
        yield from ((name, "passed") for name in report.passed)
        yield from ((test.name, "failed") for test in report.failed)


def _of_elements(content: bytes, element: str, name: str, result: str) -> list[tuple[str, str]]:
    found, parser = [], expat.ParserCreate()

    def start(tag: str, attributes: dict[str, str]) -> None:
        if tag == element:  # TestNG ends a signature with the address of an object
            found.append((attributes.get(name, "").partition("[pri:")[0], attributes.get(result, "")))

    def refuse(*_: object) -> None:
        raise ValueError("it declares a document type")

    parser.StartElementHandler, parser.StartDoctypeDeclHandler = start, refuse
    parser.Parse(content, True)
    return found


def _of_json(document: Any) -> _Results:
    keys = document.keys()
    if keys >= {"numTotalTests", "testResults"}:  # Jest and Vitest
        tests = (test for file in document["testResults"] for test in file["assertionResults"])
        yield from ((test["fullName"], test["status"]) for test in tests)
    elif keys >= {"exitcode", "tests"}:  # pytest-json-report
        yield from ((test["nodeid"], test["outcome"]) for test in document["tests"])
    elif keys >= {"stats", "passes", "failures"}:  # Mocha
        yield from ((test["fullTitle"], "passed") for test in document["passes"])
        yield from ((test["fullTitle"], "failed") for test in document["failures"])
    elif keys >= {"examples", "summary_line"}:  # RSpec
        yield from ((test["full_description"], test["status"]) for test in document["examples"])
    elif keys >= {"config", "suites", "stats"}:
        yield from _of_playwright(document, "")
    elif document["results"].keys() >= {"tool", "tests"}:  # CTRF
        yield from ((test["name"], test["status"]) for test in document["results"]["tests"])


def _of_playwright(suite: Any, above: str) -> _Results:
    for spec in suite.get("specs", ()):
        yield from ((f"{above}{spec['title']} [{test['projectName']}]", test["status"]) for test in spec["tests"])
    for inner in suite.get("suites", ()):
        yield from _of_playwright(inner, f"{above}{inner['title'][:100]} > ")


def _of_events(content: bytes) -> _Results:
    """One JSON object on each line, between which a tool may print other things."""
    for event in (json.loads(line) for line in content.splitlines() if line.startswith(b"{")):
        if event.keys() >= {"Action", "Package"}:  # go test -json
            yield f"{event['Package']}::{event.get('Test')}", event["Action"] if "Test" in event else ""
        elif event.get("type") == "test" and "event" in event:  # Rust's libtest, and nextest
            yield event["name"], event["event"]
        elif event.get("$report_type") == "TestReport":  # pytest-reportlog
            yield event["nodeid"], event["outcome"] if event["when"] == "call" or event["outcome"] == "failed" else ""
