"""Reads the JUnit XML in a CI artifact's zip.

The archive comes from the code under test, so nothing in it is trusted and everything has a limit. Whatever could not
be read is named in `problems`: while there are any, `failed` may be incomplete.

A report is a `*.xml` file whose root is `<testsuites>` or `<testsuite>`, and that declares no entities. A test's name
is `classname::name`, and its message is the first line of its failure. A name that fails anywhere has failed.

- pytest writes one with `--junitxml FILE`. A pass on a second try, under pytest-rerunfailures, is a flake.
- Vitest writes one with `--reporter=junit --outputFile=FILE`. A pass on a second try is a pass.
- Jest writes one with `--reporters=jest-junit`. A pass on a second try is a pass, and a test file that fails to load is
  left out unless `reportTestSuiteErrors` is set.
- For Go, `gotestsum --junitfile FILE` writes one. A pass under `--rerun-fails` stays a failure.
- Maven Surefire writes them to `target/surefire-reports/`. `<flakyFailure>` and `<flakyError>` are flakes. This one is
  tested on an example of its format, and the others on real output.
"""

import hashlib
import io
import json
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from junitparser import Error, Failure
from junitparser.xunit2 import TestCase

MOST_MEMBERS = 10_000
"""Files in an artifact with JUnit reports. With more it is not read."""
MOST_BYTES = 32 * 2**20
"""Size of the reports in one artifact, unpacked. The rest are not read."""
MOST_DEPTH = 32
"""Levels of nesting in a report. A deeper one is not read."""
MOST_TESTS = 100_000
"""Tests in the reports of one artifact. Reading stops there."""
MOST_ELEMENTS = 500_000
"""XML elements in those reports. Reading stops there."""
MOST_ATTRIBUTES = 1_000_000
"""XML attributes in those reports. Reading stops there."""
MOST_PROBLEMS = 20
LONGEST_NAME = 500
"""Characters in a test's name. The rest is cut."""
LONGEST_MESSAGE = 200
"""Characters in a failing test's message. The rest is cut."""

_ROOTS = ("testsuites", "testsuite")
_HEAD = 4096  # bytes in which a report too large to read would show its root
_DECLARED = re.compile(rb"""\s*<\?xml[^>]{0,100}?encoding\s*=\s*["']([\w.-]{1,40})["']""")
_FIRST_TAG = re.compile(r"<!--.*?(?:-->|\Z)|<(?:[\w.-]+:)?([A-Za-z_][\w.-]*)", re.S)
_ATTRIBUTE = re.compile(r"""=\s*["']""")
_COLOUR = re.compile(r"(?:\x1b|#x1B)\[[0-9;]*m")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


@dataclass(frozen=True)
class FailedTest:
    name: str  # `classname::name`
    message: str  # one line


@dataclass(frozen=True)
class TestReport:
    """A test that failed anywhere in the archive is neither passed nor flaky. Flaky tests are among the passed."""

    __test__ = False  # not for pytest to collect

    failed: tuple[FailedTest, ...] = ()
    passed: frozenset[str] = frozenset()
    flaky: frozenset[str] = frozenset()
    problems: tuple[str, ...] = ()


class _Unreadable(Exception):
    """This file is given up."""


class _LimitMet(Exception):
    """The rest of the archive is given up."""


@dataclass
class _Tally:
    failed: dict[str, str] = field(default_factory=dict)
    passed: set[str] = field(default_factory=set)
    flaky: set[str] = field(default_factory=set)
    problems: list[str] = field(default_factory=list)
    unpacked: int = 0
    tests: int = 0
    elements: int = 0
    attributes: int = 0

    def report(self) -> TestReport:
        untold = len(self.problems) - MOST_PROBLEMS
        return TestReport(
            tuple(FailedTest(name, message) for name, message in self.failed.items()),
            frozenset(self.passed - self.failed.keys()),
            frozenset(self.flaky - self.failed.keys()),
            (*self.problems[:MOST_PROBLEMS], *([f"and {untold} more"] if untold > 0 else [])),
        )


def read_archive(data: bytes) -> TestReport:
    """The tests in all of a zip's `*.xml` reports. An archive without reports gives an empty result. Never raises."""
    tally = _Tally()
    try:
        with _open(data) as archive:
            for member in archive.infolist():
                if member.filename.lower().endswith(".xml"):
                    _read_member(archive, member, tally)
    except _LimitMet as limit:
        tally.problems.append(str(limit))
    except Exception:  # zipfile has no one error for damage
        tally.problems.append("the artifact is not a readable zip archive")
    return tally.report()


def read_file(content: bytes) -> TestReport:
    """The same for one file that is already unpacked."""
    tally = _Tally()
    try:
        if _root_of(_decode(content[:_HEAD])) in _ROOTS:
            _count(_parse(_decode(content), tally), tally)
    except (_Unreadable, _LimitMet) as problem:
        tally.problems.append(str(problem))
    return tally.report()


def _open(data: bytes) -> zipfile.ZipFile:
    # Opening lists every member, whatever number the archive claims, so their headers are counted first.
    if data.count(b"PK\x01\x02") > MOST_MEMBERS:
        raise _LimitMet(f"the artifact has more than {MOST_MEMBERS:,} files")
    return zipfile.ZipFile(io.BytesIO(data))


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, tally: _Tally) -> None:
    try:
        if (text := _unpack(archive, member, tally)) is not None:
            _count(_parse(text, tally), tally)
    except _Unreadable as problem:
        tally.problems.append(f"{_line(member.filename, LONGEST_MESSAGE)}: {problem}")


def _unpack(archive: zipfile.ZipFile, member: zipfile.ZipInfo, tally: _Tally) -> str | None:
    """A report's text, or None for other XML, of which only the start is unpacked."""
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # zipfile unpacks others without bound
        raise _Unreadable("its compression is not supported")
    try:
        with archive.open(member) as file:
            head = file.read(_HEAD)
            if _root_of(_decode(head)) not in (*_ROOTS, None):
                return None
            if tally.unpacked + member.file_size > MOST_BYTES:
                raise _Unreadable(f"the reports are larger than {MOST_BYTES // 2**20} MiB")
            tally.unpacked += member.file_size
            text = _decode(head + file.read(member.file_size))
    except _Unreadable:
        raise
    except Exception:
        raise _Unreadable("it is damaged or encrypted") from None
    return text if _root_of(text) in (*_ROOTS, None) else None


def _root_of(text: str) -> str | None:
    return next((match[1] for match in _FIRST_TAG.finditer(text) if match[1]), None)


def _decode(content: bytes) -> str:
    encoding: str = json.detect_encoding(content)  # by a byte order mark, or by where the zero bytes are
    declared = _DECLARED.match(content)  # if it is legible as ASCII, it is not UTF-16, whatever it says
    if declared and not declared[1].lower().startswith((b"utf", b"punycode", b"idna")):
        encoding = declared[1].decode().lower()
    try:
        return content.decode(encoding, errors="replace")
    except (LookupError, ValueError):
        raise _Unreadable(f"its encoding, {encoding}, is unknown") from None


def _parse(text: str, tally: _Tally) -> Element:
    """junitparser's own parsing has no limits and expands entities, so the tree is built here."""
    text = _printable(text).lstrip()
    # Counted beforehand, since the parser hands over a tag only once it has all of its attributes.
    tally.attributes += sum(1 for _ in islice(_ATTRIBUTE.finditer(text), MOST_ATTRIBUTES + 1))
    if tally.attributes > MOST_ATTRIBUTES:
        raise _LimitMet(f"the reports hold more than {MOST_ATTRIBUTES:,} attributes")
    builder, parser, depth = TreeBuilder(), expat.ParserCreate("utf-8"), 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        tag = tag.rpartition(":")[2]
        depth, tally.elements, tally.tests = depth + 1, tally.elements + 1, tally.tests + (tag == "testcase")
        if depth > MOST_DEPTH:
            raise _Unreadable(f"it is nested more than {MOST_DEPTH} deep")
        if tally.tests > MOST_TESTS or tally.elements > MOST_ELEMENTS:
            raise _LimitMet(f"the reports hold more than {MOST_TESTS:,} tests or {MOST_ELEMENTS:,} elements")
        builder.start(tag, attributes)

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag.rpartition(":")[2])

    def doctype(_name: str, _system: str | None, _public: str | None, declares: int) -> None:
        if declares:
            raise _Unreadable("it declares entities or a document type of its own")

    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = builder.data, doctype
    try:
        parser.Parse(text.encode(errors="replace"), True)
    except expat.ExpatError as error:
        raise _Unreadable(f"it is not well-formed XML ({error})") from None
    return builder.close()


def _count(root: Element, tally: _Tally) -> None:
    by_pytest = "pytest" in root.get("name", "")
    for suite in (element for element in root.iter() if element.tag in _ROOTS):
        passes: Counter[str] = Counter()
        for name, case in _cases(suite):
            results = case.result
            if failure := next((each for each in results if isinstance(each, Failure | Error)), None):
                tally.failed.setdefault(name, _message(failure))
            elif not results:
                passes[name] += 1
                if case.is_flaky:
                    tally.flaky.add(name)
        tally.passed.update(passes)
        # pytest-rerunfailures leaves an empty case for each failed try. Elsewhere, two tests may just share a name.
        if by_pytest or suite.get("name") == "pytest":
            tally.flaky.update(name for name, times in passes.items() if times > 1)
    if any(_fails_unnamed(suite) for suite in root.iter() if suite.tag in _ROOTS):
        raise _Unreadable("it reports a failure that belongs to no test")


def _cases(suite: Element) -> Iterator[tuple[str, TestCase]]:
    for element in suite.iterfind("testcase"):
        case = TestCase.fromelem(element)  # type: ignore[no-untyped-call]
        yield _name(case.classname or suite.get("name", "")[:LONGEST_NAME], case.name or ""), case


def _name(group: str, test: str) -> str:
    """Jest gives both the same text. A name that is cut ends in a hash, so that it stays one test's."""
    name = "::".join(dict.fromkeys(filter(None, (" ".join(_printable(part).split()) for part in (group, test)))))
    if len(name) > LONGEST_NAME:
        return f"{name[: LONGEST_NAME - 13]}…{hashlib.sha256(name.encode()).hexdigest()[:12]}"
    return name or "(unnamed)"


def _fails_unnamed(suite: Element) -> bool:
    """Whether the suite itself broke, as when its file does not compile. A flake may count as a failure."""
    if any(child.tag in ("failure", "error") for child in suite):
        return True
    claims = any(suite.get(count, "").strip("0. ") for count in ("failures", "errors"))
    return claims and not any(each.tag in ("failure", "error", "flakyFailure", "flakyError") for each in suite.iter())


def _message(failure: Failure | Error) -> str:
    """Go's converters say only "Failed", and put the reason in the text."""
    said = (failure.message if failure.message != "Failed" else None, failure.text, failure.type, failure.message)
    lines = (line.strip() for text in said for line in _printable((text or "")[:10_000]).splitlines())
    informative = (line for line in lines if line and not line.startswith(("=== ", "--- FAIL")))
    return _line(next(informative, ""), LONGEST_MESSAGE)


def _printable(text: str) -> str:
    """Tools write colour codes and control characters, though XML forbids them."""
    return _UNPRINTABLE.sub("", _COLOUR.sub("", text))


def _line(text: str, longest: int) -> str:
    line = " ".join(_printable(text[: 4 * longest]).split())
    return line if len(line) <= longest else line[: longest - 1] + "…"
