"""Comparing what two runs of CI uploaded.

Test reports are compared by their `outcomes`. Other `records` of a run, such as coverage, are only noted. All else is a
product, which must be the same byte for byte. Each file's path is `workflow/artifact/name`.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from mergebot.planning.text import counted
from mergebot.verification.artifacts.outcomes import outcomes
from mergebot.verification.artifacts.records import Record, may_hold_records, record
from mergebot.verification.explain import Hints, archives, compare_members
from mergebot.verification.explain.differences import Difference, changed
from mergebot.verification.explain.members import Budget, Member, Members, NotOpened
from mergebot.verification.model import Cause

Files = Mapping[str, bytes]
Groups = Sequence[list[Difference]]  # one for each file, job or workflow's tests

_MOST_UNPACKED = 64 * 2**20  # of one run's archives of reports
_A_JOB = "Read the second run's log. If it tripped over what the first one left, make that step check first."
_A_TEST = "Have the test make and remove what it needs, so that no earlier run bears on it. If it is flaky, mend it."
_GROWN = (
    "Each run starts in a new checkout, so a step adds to something that outlasts it. Have that step use a fixed name, "
    "and create or append only what is not there yet."
)
_GUESSES = {Cause.RANDOM_ID, Cause.EMBEDDED_PATH, Cause.FILE_ORDER}  # each pair of runs may suggest another of these
_WORD = re.compile(r"(?<![^\W_])[A-Za-z][a-z]+(?![^\W_])")
_MOST_LINED = 2**20  # bytes of a text whose lines are told apart
_VERSION_OR_HASH = re.compile(r"(?<![^\W_])(?:v?\d+|(?=[^\W_]{0,80}\d)[^\W_]{8,80})(?![^\W_])")


class _Lines(NamedTuple):
    """The kinds of line in a text that differs. A line's kind is its plain words that both runs have."""

    varying: set[frozenset[str]]
    every: set[frozenset[str]]


@dataclass(frozen=True)
class Comparison:
    differences: Groups = ()
    tests: int = 0  # how many outcomes were compared
    products: Sequence[str] = ()
    noted: Sequence[str] = ()  # sentences on what differs and does not count
    lines: Mapping[str, _Lines] = field(default_factory=dict)  # by `_place`


@dataclass
class _Sorted:
    tests: dict[str, Counter[tuple[str, bool]]] = field(default_factory=lambda: defaultdict(Counter))  # by workflow
    report_of: dict[tuple[str, str], str] = field(default_factory=dict)  # the path, by workflow and test
    records: dict[str, Record] = field(default_factory=dict)
    reports: set[str] = field(default_factory=set)


def compare_files(first: Files, second: Files, hints: Hints) -> Comparison:
    runs = dict(_unpacked(first)), dict(_unpacked(second))
    one, other = map(_sort, runs)
    records = one.records | other.records
    products = {*runs[0], *runs[1]} - {*records, *one.reports, *other.reports}
    noted = list(_notes({path: kind for path, kind in records.items() if runs[0].get(path) != runs[1].get(path)}))
    differences = []
    for workflow in sorted({*one.tests, *other.tests}):
        if of_tests := list(_of_tests(workflow, one, other)):
            differences.append(of_tests)
        elif one.tests[workflow] != other.tests[workflow]:
            noted.append(f"Some tests of {workflow} have other names in the second run. As many passed and failed.")
    for group in compare_members(_members(runs[0], products), _members(runs[1], products), hints):
        differences.append(
            [replace(each, remedy=_GROWN) if each.cause is Cause.APPENDED_LINES else each for each in group]
        )
    tests = max(sum(each.total() for each in run.tests.values()) for run in (one, other))
    pairs = {path: (runs[0][path], runs[1][path]) for path in sorted(products & runs[0].keys() & runs[1].keys())}
    lines = {_place(path): found for path, pair in pairs.items() if (found := _lines(*pair))}
    return Comparison(differences, tests, sorted(products), noted, lines)


def _lines(first: bytes, second: bytes) -> _Lines | None:
    if first == second or any(len(each) > _MOST_LINED or b"\0" in each for each in (first, second)):
        return None
    one, other = (Counter(each.decode(errors="replace").splitlines()) for each in (first, second))
    steady = set(_WORD.findall(" ".join(one))) & set(_WORD.findall(" ".join(other)))
    kinds = {line: frozenset(steady.intersection(_WORD.findall(line))) for line in one | other}
    return _Lines({kinds[line] for line in kinds if one[line] != other[line]}, set(kinds.values()))


def compare_conclusions(first: Mapping[str, str], second: Mapping[str, str]) -> Groups:
    """One group, in which jobs come before the workflows that ended as they did."""
    names = sorted({*first, *second}, key=lambda name: (" / " not in name, name))
    ends = [(name, first.get(name, "absent"), second.get(name, "absent")) for name in names]
    found = [
        Difference(Cause.EXIT_STATUS, name, f"It ended as {one}, and then as {other}.", changed(one, other), _A_JOB)
        for name, one, other in ends
        if one != other
    ]
    return [found] if found else []


def apportion(change: Comparison, base: Comparison) -> tuple[Groups, Groups]:
    """Split a change's differences into its own, and those that two runs of the base show at the same place.

    A text in which more kinds of line vary than on the base, one of them new, is the change's own.
    """
    known = {_trait(each) for group in base.differences for each in group}
    known |= {(place, Cause.TIMESTAMP.value) for place, kind in known if kind == Cause.UNKNOWN}
    worse = {
        place
        for place, now in change.lines.items()
        if (before := base.lines.get(place)) and len(now.varying) > len(before.varying) and now.varying - before.every
    }
    known = {(place, kind) for place, kind in known if place not in worse}
    own = [[each for each in group if _trait(each) not in known] for group in change.differences]
    shared = [[each for each in group if _trait(each) in known] for group in change.differences]
    return list(filter(None, own)), list(filter(None, shared))


def _trait(difference: Difference) -> tuple[str, str]:
    """A test that fails only on its second run is not excused by one that failed only on its first."""
    where = difference.where.rpartition("!")[0] or difference.where if difference.metadata else difference.where
    cause = Cause.UNKNOWN if difference.cause in _GUESSES else difference.cause
    return _place(where), difference.diff if cause is Cause.EXIT_STATUS else cause.value


def _place(where: str) -> str:
    """A fault stays the base's if a change renames its artifact, raises a version or adds to an archive."""
    return _VERSION_OR_HASH.sub("#", where.split("/", 2)[-1])


def _unpacked(files: Files) -> Iterator[tuple[str, bytes]]:
    """An archive of reports gives way to its files."""
    budget = Budget(unpacked=_MOST_UNPACKED, members=10_000)
    for path, content in files.items():
        inside = _inside(path, content, budget) if may_hold_records(_in_artifact(path)) else {}
        is_of_records = any(record(_in_artifact(name), data) for name, data in inside.items())
        yield from inside.items() if is_of_records and not record(_in_artifact(path), content) else [(path, content)]


def _inside(path: str, content: bytes, budget: Budget) -> Files:
    try:
        if (kind := archives.format_of(content)) and archives.is_stream(kind):
            content = archives.unpack(kind, content, budget)
            if (kind := archives.format_of(content)) is None:
                return {path.rpartition(".")[0]: content}
        members = archives.members_of(kind, content, budget) if kind else {}
        return {f"{path}/{name}": member.read() for name, member in members.items() if member.kind == "file"}
    except NotOpened:
        return {}


def _in_artifact(path: str) -> str:
    return path.partition("/")[2]


def _sort(files: Files) -> _Sorted:
    """Tests are counted for a whole workflow, since shards may share them out differently each time."""
    found = _Sorted()
    for path, content in files.items():
        workflow = path.partition("/")[0]
        if (passed := outcomes(content)) is not None:
            found.reports.add(path)
            found.tests[workflow].update(passed.items())
            found.report_of |= {(workflow, name): path for name in passed}
        elif kind := record(_in_artifact(path), content):
            found.records[path] = kind
    return found


def _of_tests(workflow: str, first: _Sorted, second: _Sorted) -> Iterator[Difference]:
    gone, new = first.tests[workflow] - second.tests[workflow], second.tests[workflow] - first.tests[workflow]
    before, after = dict(gone.keys()), dict(new.keys())
    names = before.keys() & after.keys()
    if sorted(passed for _, passed in gone.elements()) != sorted(passed for _, passed in new.elements()):
        names = names or before.keys() | after.keys()  # else only names differ, as with a random parameter
    for name in sorted(names):
        one, other = ({True: "passed", False: "failed", None: "did not run"}[run.get(name)] for run in (before, after))
        path = first.report_of.get((workflow, name)) or second.report_of[workflow, name]
        summary = f"This test {one} in the first run, and {other} in the second."
        yield Difference(Cause.EXIT_STATUS, f"{path}!{name}", summary, changed(one, other), _A_TEST)


def _members(files: Files, paths: Iterable[str]) -> Members:
    return {path: Member("file", len(files[path]), partial(bytes, files[path])) for path in paths if path in files}


def _notes(differing: Mapping[str, Record]) -> Iterator[str]:
    for kind in Record:
        if paths := sorted(path for path in differing if differing[path] is kind):
            more = f" and {counted(len(paths) - 3, 'more file')}" if len(paths) > 3 else ""
            yield f"{kind.capitalize()}: {', '.join(paths[:3])}{more}."
