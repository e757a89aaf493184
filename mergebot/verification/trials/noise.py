"""Judging a disturbed run. What two undisturbed runs differ in is left out, and nothing else is.

If that cannot be told apart from the rest, as in a binary file, the place is named as not judged.
"""

import os
import re
import stat
from collections import Counter, defaultdict
from collections.abc import Sequence

from mergebot.pipeline.worktree.outputs import folders_above
from mergebot.verification.explain import archives, compare_text, text
from mergebot.verification.explain.content import MAGIC, dump, is_text
from mergebot.verification.explain.members import MAX_DEPTH, MAX_SEARCHED, Budget, NotOpened, on_disk
from mergebot.verification.model import Cause, Finding
from mergebot.verification.trials.differences import Comparison
from mergebot.verification.trials.snapshots import Entry

_VARIES = "(varies)"
_VOLATILE = re.compile(
    rf"{text.TIME_OR_ID}|(?<=sha256=)[\w-]+|[A-Za-z0-9+/]{{20,200}}==?|[A-Za-z0-9]{{16,}}|\b1\d{{9}}(?:\.\d+|\d{{3}})?\b"
)
_PADDING = re.compile(r"([ -])\1+")  # a table's columns are as wide as their widest value
_TOKEN = re.compile(rf"(?:{re.escape(_VARIES)}|[\w.+-])+|.")


def without_noise(first: str, again: str, seen: str, *, ordered: bool = True) -> tuple[str, str] | None:
    """`first` and `seen`, less the values in which `first` and `again` differ. None if those cannot be found."""
    steady = set(_VOLATILE.findall(first)) & set(_VOLATILE.findall(again))

    def steadied(whole: str) -> list[str]:
        whole = _VOLATILE.sub(lambda one: one[0] if one[0] in steady else _VARIES, whole)
        whole = _TOKEN.sub(lambda one: _VARIES if _VARIES in one[0] else one[0], whole)
        return _PADDING.sub(r"\1", whole).splitlines()

    usual, other, found = map(steadied, (first, again, seen))
    shared, own = text.split(usual, other)
    if (patterns := _patterns(own, text.split(other, usual)[1])) is None:
        return None
    for tokens in (_TOKEN.findall(line) for line in shared if _VARIES in line):
        patterns[frozenset(at for at, token in enumerate(tokens) if token == _VARIES)].add("".join(tokens))

    def blanked(lines: list[str]) -> list[str]:
        left, result = Counter(shared), []
        for line in lines:
            left[line] -= 1
            tokens = _TOKEN.findall(line) if left[line] < 0 else []
            fitting = (one for places, known in patterns.items() if (one := _blank(tokens, places)) in known)
            result.append(next(fitting, line) if tokens else line)
        return result

    usual, other, found = map(blanked, (usual, other, found))
    if not ordered or usual != other:
        usual, found = sorted(usual), sorted(found)
    return "\n".join(usual), "\n".join(found)


def _patterns(lines: list[str], others: list[str]) -> dict[frozenset[int], set[str]] | None:
    """The lines with their varying words blanked, by the places of those words."""
    if len(lines) != len(others):
        return None
    rows, other_rows = ([_TOKEN.findall(line) for line in each] for each in (lines, others))
    # A word that the other run has elsewhere does not vary: the lines are in another order.
    own = Counter(word for row in rows for word in row) - Counter(word for row in other_rows for word in row)
    patterns = defaultdict(set)
    for row, other in zip(rows, other_rows, strict=True):
        places = frozenset(at for at, (a, b) in enumerate(zip(row, other, strict=False)) if a != b or a == _VARIES)
        if len(row) != len(other) or any(row[at] != _VARIES and row[at] not in own for at in places):
            return None
        patterns[places].add(_blank(row, places))
    return patterns


def _blank(tokens: Sequence[str], places: frozenset[int]) -> str:
    return "".join(_VARIES if at in places else token for at, token in enumerate(tokens))


class Judgement:
    """Both comparisons start from the same undisturbed run."""

    def __init__(self, disturbed: Comparison, noise: Comparison) -> None:
        self._disturbed, self._noise = disturbed, noise
        self.findings: list[Finding] = disturbed.status()
        self.not_judged: list[str] = []
        if not self.findings:
            self._files()
            for where, (first, seen) in disturbed.listings().items():
                again = noise.listings().get(where, (first, first))[1]
                if first == again:
                    self.findings += disturbed.listing(where)
                else:
                    self._texts(where, first, again, seen, listing=True)
        self.findings += [] if noise.creates() else disturbed.creates()

    def _files(self) -> None:
        plain = set(self._disturbed.pairs) - self._renamed()
        for path in sorted(plain & self._disturbed.differing):
            first, seen = self._disturbed.pairs[path]
            again = self._noise.pairs.get(path, (first, first))[1]
            if not (first and again and seen) or first.is_folder or seen.mode not in (first.mode, again.mode):
                continue
            if path in self._noise.differing or _is_database(first):
                plain.remove(path)
                self._entries(path, first, again, seen)
        self.findings += self._disturbed.files(plain)

    def _renamed(self) -> set[str]:
        """Judges the files whose names differ in every run, and gives them."""
        usual, seen, judged = _lone(self._noise), _lone(self._disturbed), set[str]()
        for folder in sorted({folder for folder, _ in usual}):
            first, again, gone, new = (lone[folder, side] for lone in (usual, seen) for side in (0, 1))
            if len(first) == len(again) and len(gone) != len(new):
                continue
            judged |= {*gone, *new}
            sides = [[one for one in each.values() if not one.is_folder] for each in (gone, again, new)]
            digests = [sorted(one.digest for one in side) for side in sides]
            if digests[2] in digests[:2]:
                continue
            if all(len(side) == 1 for side in sides):
                self._entries(max(new), *(side[0] for side in sides))
            else:
                self.not_judged.append(f"{folder or '.'}/")
        return judged

    def _entries(self, where: str, *entries: Entry) -> None:
        try:
            first, again, seen = (on_disk(one.source).read() for one in entries)
            self._contents(where, first, again, seen, Budget())
        except NotOpened:
            self.not_judged.append(where)

    def _contents(self, where: str, first: bytes, again: bytes, seen: bytes, budget: Budget, depth: int = 0) -> None:
        runs = (first, again, seen)
        if seen in (first, again):
            return
        kind = archives.format_of(first)
        if all(data.startswith(MAGIC) for data in runs):
            self._texts(where, dump(first), dump(again), dump(seen), listing=True, ordered=False)
        elif kind and depth < MAX_DEPTH and all(archives.format_of(data) == kind for data in runs):
            self._archives(where, kind, runs, budget, depth + 1)
        elif all(is_text(data) and len(data) <= MAX_SEARCHED for data in runs):
            self._texts(where, os.fsdecode(first), os.fsdecode(again), os.fsdecode(seen))
        elif first == again or abs(len(seen) - len(first)) > 10 * abs(len(again) - len(first)) + len(first) // 10 + 16:
            summary = f"Its {len(seen)} bytes are not the {len(first)} that an undisturbed run leaves."
            self.findings.append(self._disturbed.found(Cause.UNKNOWN, where, summary))
        else:
            self.not_judged.append(where)

    def _archives(self, where: str, kind: str, runs: Sequence[bytes], budget: Budget, depth: int) -> None:
        if archives.is_stream(kind):
            one, two, three = (archives.unpack(kind, data, budget) for data in runs)
            self._contents(where, one, two, three, budget, depth)
            return
        first, again, seen = members = [archives.members_of(kind, data, budget) for data in runs]
        names = ["\n".join(f"{name} {one.facts.get('mode', '')}" for name, one in each.items()) for each in members]
        self._texts(where, names[0], names[1], names[2], ordered=False)
        if first.keys() != again.keys():
            self.not_judged.append(where)
        for name in sorted(first.keys() & again.keys() & seen.keys()):
            self._contents(f"{where}!{name}", first[name].read(), again[name].read(), seen[name].read(), budget, depth)

    def _texts(
        self, where: str, first: str, again: str, seen: str, *, listing: bool = False, ordered: bool = True
    ) -> None:
        both = (first, seen) if first == again and ordered else without_noise(first, again, seen, ordered=ordered)
        if both is None and not first.count("\n") == again.count("\n") != seen.count("\n"):
            self.not_judged.append(where)
        elif both is None or both[0] != both[1]:
            # Blanking may cut into a secret, which the masker would then not know.
            hints = self._disturbed.hints
            one, two, three = map(hints.masker.mask, (first, again, seen))
            usual, found = without_noise(one, two, three, ordered=ordered) or (one, three)
            shown = compare_text(where, usual, found, self._disturbed.question, hints, listing=listing)
            self.findings += shown or [self._disturbed.found(Cause.UNKNOWN, where, "It differs in spaces or a secret.")]


def _is_database(entry: Entry) -> bool:
    """A rollback leaves other bytes, but the same rows."""
    if not stat.S_ISREG(entry.mode):
        return False
    with entry.source.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def _lone(comparison: Comparison) -> dict[tuple[str, int], dict[str, Entry]]:
    """The paths that only one run has, by the nearest folder that both have, and by which run it is."""
    alone = {path: pair for path, pair in comparison.pairs.items() if bool(pair[0]) != bool(pair[1])}
    groups: dict[tuple[str, int], dict[str, Entry]] = defaultdict(dict)
    for path, pair in alone.items():
        folder = next((folder for folder in folders_above(path) if folder not in alone), "")
        for side, entry in enumerate(pair):
            if entry:
                groups[folder, side][path] = entry
    return groups
