"""Explains how two texts, lines or file names differ. Lines are counted, not aligned, so the time stays linear."""

import json
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from itertools import pairwise
from pathlib import PurePath
from typing import Any

from mergebot.verification.explain.differences import Difference, Hints, RunHints, changed, marked, shared_start
from mergebot.verification.explain.members import MIB
from mergebot.verification.model import Cause
from mergebot.verification.plain import without_escapes

MAX_PAIRS = 2000
"""Changed lines of one file in which a cause is sought. The rest are not explained."""
MAX_PAIRED_CHARACTERS = MIB
"""Size of the changed text of one file in which a cause is sought. The rest is not explained."""
SUMMARIES = {
    Cause.TIMESTAMP: "It holds a time that differs between the runs.",
    Cause.EMBEDDED_PATH: "It holds the path of the folder in which the step ran.",
    Cause.RANDOM_ID: "It holds an id or a temporary name that is new on every run.",
    Cause.FILE_ORDER: "The same items come in a different order.",
    Cause.UNKNOWN: "The text differs, for no reason that mergebot knows.",
}
_WITH_GROWTH = (Cause.UNKNOWN, Cause.SECOND_RESOURCE)
_COUNT = re.compile(r"(?i)\W*(?:[\w ]{0,30}(?:count|total|rows)\W+)?(\d{1,15})(?: [a-z]{1,20}s?)?\W*")
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_DAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? )?"
_ZONE = r"(?: ?[AP]M)?(?:Z| ?[+-]\d\d:?\d\d| [A-Z]{3,4}\b)?"
_CLOCK = rf"[0-2]?\d:[0-5]\d:[0-6]\d(?:[.,]\d{{1,9}})?{_ZONE}"
_ABSOLUTE = re.compile(r"(?<![\w./])/(?:home|Users|root|tmp|var|private|builds?|work\w*|mnt|srv|dev|__w)/[\w./@+-]+")
_TOKEN = re.compile(r"[A-Za-z0-9+/_-]{16,}={0,2}")
_WORD = re.compile(r"(\d{10}\.\d+|[A-Za-z0-9]+)")
_EPOCH = re.compile(r"[A-Za-z]{0,20}(\d{10})(?:\.\d+|\d{3}|\d{6}|\d{9})?[A-Za-z]{0,3}")
_HEX = re.compile(r"[0-9a-fA-F]+")
_NAMES_AN_ID = re.compile(r"(?i:(?:\b|_)(?:p?id|seed|nonce|rand|random|serial)(?:\b|_))|[a-z]I[dD]\b")
_YEAR = 365 * 86400
_LONGEST = 200_000


def compare(where: str, first: str, second: str, hints: Hints, *, listing: bool = False) -> list[Difference]:
    """At least one difference, if the (unmasked) texts differ."""
    if first == second:
        return []
    if found := _as_json(where, first, second, hints, listing):
        return found
    one, other = hints.masker.mask(first), hints.masker.mask(second)
    if one == other and without_escapes(first) != without_escapes(second):
        return [Difference(Cause.RANDOM_ID, where, "It differs only in a secret, which is not shown.", "-***\n+***")]
    found = compare_lines(where, _lines(one), _lines(other), hints, listing=listing)
    sizes = changed(f"{len(first):,} characters", f"{len(second):,} characters")
    return found or [Difference(Cause.UNKNOWN, where, "Only line ends or terminal escapes differ.", sizes)]


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def _as_json(where: str, first: str, second: str, hints: Hints, listing: bool) -> list[Difference]:
    """JSON is often one long line, and a comma moves when an item is added, so it is compared item by item."""
    if not first[:100].lstrip().startswith(("{", "[")) or len(first) + len(second) > 16 * MIB:
        return []
    try:
        one, other = ("\n".join(_items("", json.loads(text))) for text in (first, second))
        reordered = len({json.dumps(json.loads(text), sort_keys=True) for text in (first, second)}) == 1
    except (ValueError, RecursionError):
        return []
    lines, other_lines = _lines(hints.masker.mask(one)), _lines(hints.masker.mask(other))
    if reordered and lines != other_lines:
        diff = next((changed(a, b) for a, b in zip(lines, other_lines, strict=False) if a != b), "")
        return [Difference(Cause.FILE_ORDER, where, "The same JSON keys come in a different order.", diff)]
    return compare_lines(where, lines, other_lines, hints, listing=listing)


def _items(label: str, value: Any, *, in_list: bool = False) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _items(label, item, in_list=True)
    elif isinstance(value, dict) and not (in_list and all(not isinstance(v, dict | list) for v in value.values())):
        for key, item in value.items():
            if len(key) < 100:
                yield from _items(json.dumps(key, ensure_ascii=False) + ": ", item)
            else:  # too long to repeat before each item, and not to be cut before it is masked
                yield json.dumps({key: item}, ensure_ascii=False)
    else:
        yield label + json.dumps(value, ensure_ascii=False)


def compare_lines(where: str, first: list[str], second: list[str], hints: Hints, *, listing: bool) -> list[Difference]:
    """The lines are masked already."""
    kept, removed = split(first, second)
    other_kept, added = split(second, first)
    found = []
    if kept != other_kept and len(first) == len(second):
        diff = next(changed(a, b) for a, b in zip(kept, other_kept, strict=True) if a != b)
        found.append(Difference(Cause.FILE_ORDER, where, "The same lines come in a different order.", diff))
    if min(len(removed), len(added)) > MAX_PAIRS:
        hints.leave_out(where, f"Causes were sought in only the first {MAX_PAIRS:,} changed lines of {{}}.")
    pairs, gone, new = pair(removed, added, hints) if removed and added else ([], removed, added)
    surplus = len(second) - len(first)
    if surplus > 0:
        found.append(_grown(where, kept[-2:], new[-surplus:] or added[-surplus:], surplus, listing))
    elif surplus < 0:
        summary = f"The second run has {-surplus:,} line{'s' * (surplus < -1)} fewer."
        found.append(Difference(Cause.UNKNOWN, where, summary, "\n".join(marked("-", gone or removed))))
    explained = _explain_pairs(where, pairs, hints, listing)
    # A listing that grew also changes its totals and its column widths.
    return found + [each for each in explained if not (listing and surplus > 0 and each.cause in _WITH_GROWTH)]


def split(lines: list[str], others: list[str]) -> tuple[list[str], list[str]]:
    """The lines that `others` has too, as often, and the rest."""
    left = Counter(others)
    shared, own = [], []
    for line in lines:
        if left.get(line):
            left[line] -= 1
            shared.append(line)
        else:
            own.append(line)
    return shared, own


def pair(removed: list[str], added: list[str], hints: Hints) -> tuple[list[tuple[str, str]], list[str], list[str]]:
    """Match lines that look alike, then the others in their order. Also gives what is left on each side."""
    waiting: dict[str, deque[int]] = defaultdict(deque)
    for index, line in enumerate(added[:MAX_PAIRS]):
        waiting[skeleton(line, hints)].append(index)
    pairs, gone, taken = [], [], set()
    for line in removed[:MAX_PAIRS]:
        if alike := waiting.get(skeleton(line, hints)):
            taken.add(alike[0])
            pairs.append((line, added[alike.popleft()]))
        else:
            gone.append(line)
    new = [line for index, line in enumerate(added) if index not in taken]
    if max(len(removed), len(added)) > MAX_PAIRS and pairs:
        return pairs, gone, new  # the counterparts of the others may lie past the limit
    count = min(len(gone), len(new))
    return pairs + list(zip(gone, new, strict=False)), gone[count:], new[count:]


def _grown(where: str, context: list[str], new: list[str], count: int, listing: bool) -> Difference:
    diff = "\n".join(marked(" ", context) + marked("+", new))
    lines = f"{count:,} more line{'s' * (count > 1)}"
    if listing:
        return Difference(Cause.SECOND_RESOURCE, where, f"Something was created again: it lists {lines}.", diff)
    return Difference(Cause.APPENDED_LINES, where, f"It grew: it has {lines} than after the first run.", diff)


def _explain_pairs(where: str, pairs: list[tuple[str, str]], hints: Hints, listing: bool) -> list[Difference]:
    samples: dict[Cause, list[str]] = defaultdict(list)
    left = MAX_PAIRED_CHARACTERS
    for one, other in pairs:
        if left < 0:
            hints.leave_out(where, "Causes were sought in only the first MiB of the changed lines of {}.")
            break
        left -= len(one) + len(other)
        grown = Cause.SECOND_RESOURCE if listing else Cause.APPENDED_LINES
        for cause in {grown} if _extends(one, other, listing) else causes(one, other, hints):
            if len(samples[cause]) < 2:
                samples[cause].append(changed(one, other))
    summaries = SUMMARIES | {
        Cause.SECOND_RESOURCE: "Something was created again: it lists more than after the first run.",
        Cause.APPENDED_LINES: "It grew: text was added to the end of a line.",
    }
    return [Difference(cause, where, summaries[cause], "\n".join(samples[cause])) for cause in sorted(samples)]


def _extends(first: str, second: str, listing: bool) -> bool:
    """Whether the second line is the first and more, or in a listing a count that went up."""
    if listing and len(first) < 100 and (a := _COUNT.fullmatch(first)) and (b := _COUNT.fullmatch(second[:100])):
        return int(a[1]) < int(b[1]) <= max(2 * int(a[1]), int(a[1]) + 20) and int(a[1]) < 10**9
    stem = first.rstrip("])}") if listing else first
    rest = second[len(stem) :]
    return bool(stem and rest) and second.startswith(stem) and (rest[0] in " \t,;:" or rest[:3] == stem[:3])


_TIME = re.compile(
    rf"(?<!\d)(?:19|20)\d\d[-/.][01]\d[-/.][0-3]\d(?:[T _-][0-2]\d[:.-]?[0-5]\d(?:[:.-]?\d\d(?:[.,]\d+)?)?{_ZONE})?"
    rf"|\b{_DAY}(?:{_MONTH} {{1,2}}\d\d?\b|\d\d?[ /-]{_MONTH}\b)(?:,? (?:{_CLOCK}|\d\d:\d\d))?(?:,?[ /-]\d{{4}})?"
    rf"|(?<!\d){_CLOCK}|\b[0-3]?\d/[0-3]?\d/(?:20)?\d\d\b(?!/)"
    r"|(?<![\da-f])20\d\d[01]\d[0-3]\d(?:[T_.-]?[0-2]\d[0-5]\d(?:[0-6]\d\d{0,9})?)?(?![\da-f])"
    r"|(?<![\w.])(?:\d{1,9}\.\d{1,9} ?(?:s|secs?|seconds)|\d{1,9}(?:\.\d{1,9})? ?ms)\b"
)
_RANDOM = re.compile(
    r"(?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
    r"|\btmp\.[A-Za-z0-9]{6,10}\b|\btmp[a-z0-9_]{8}(?![a-z0-9])|/cc[A-Za-z0-9]{6}\.|\b0x[0-9a-f]{9,16}\b"
    r"|\b(?:pip-[a-z-]{3,20}|build-env|build-via-sdist|\.tmp)-[a-z0-9_]{8}\b"
)
TIME_OR_ID = f"{_RANDOM.pattern}|{_TIME.pattern}"


def during(run: RunHints, epoch: float) -> bool:
    return run.started is not None and run.started - 5 <= epoch <= (run.ended or run.started) + 5


def own_paths(hints: Hints) -> list[str]:
    """The runs' folders, longest first so that none hides another."""
    paths = {str(path).rstrip("/") for path in (*hints.first.paths, *hints.second.paths)}
    return sorted(filter(None, paths), key=len, reverse=True)


def skeleton(line: str, hints: Hints) -> str:
    """What is left of a line without the parts that may vary, by which its counterpart is found."""
    line = line[:2000]
    for path in own_paths(hints):
        line = line.replace(path, "0")
    line = _TIME.sub("0", _RANDOM.sub("0", line))
    return _WORD.sub(lambda word: word[0] if word[0].isalpha() and not _is_hex(word[0], 6) else "0", line)


def causes(first: str, second: str, hints: Hints) -> set[Cause]:
    """Every reason why the lines differ. UNKNOWN is among them if the others do not explain it all."""
    if len(first) > 2000:
        start = max(0, shared_start(first, second) - 300)
        end = max(0, shared_start(first[start:][::-1], second[start:][::-1]) - 300)
        first, second = (line[start : len(line) - end][:_LONGEST] for line in (first, second))
    found = set()
    paths = re.compile("|".join(map(re.escape, own_paths(hints))) or "(?!)")
    for cause, pattern in ((Cause.EMBEDDED_PATH, paths), (Cause.RANDOM_ID, _RANDOM), (Cause.TIMESTAMP, _TIME)):
        if any(a != b for a, b in zip(pattern.findall(first), pattern.findall(second), strict=False)):
            found.add(cause)
        first, second = pattern.sub("\0", first), pattern.sub("\0", second)
        if first == second:
            return found or {Cause.UNKNOWN}
    return found | _remainder(first, second, hints)


def _remainder(first: str, second: str, hints: Hints) -> set[Cause]:
    words, other_words = _WORD.split(first), _WORD.split(second)
    found = {Cause.UNKNOWN}
    if len(words) == len(other_words):
        named = bool(_NAMES_AN_ID.search(first))
        found = {_word_cause(a, b, named, hints) for a, b in zip(words, other_words, strict=True) if a != b}
    if Cause.UNKNOWN not in found:
        return found
    if sorted(words[1::2]) == sorted(other_words[1::2]) and words[1::2] != other_words[1::2]:
        return {Cause.FILE_ORDER}
    if _ABSOLUTE.sub("", first) == _ABSOLUTE.sub("", second) and not own_paths(hints):
        return {Cause.EMBEDDED_PATH}
    folders = zip(hints.first.paths, hints.second.paths, strict=False)
    if any(first.replace(PurePath(a).name, PurePath(b).name) == second for a, b in folders):
        return {Cause.EMBEDDED_PATH}
    bare, other_bare = (_TOKEN.sub(lambda t: "" if _jumbled(t[0]) else t[0], line) for line in (first, second))
    return {Cause.RANDOM_ID} if bare == other_bare else found


def _word_cause(first: str, second: str, named_id: bool, hints: Hints) -> Cause:
    if (a := _EPOCH.fullmatch(first)) and (b := _EPOCH.fullmatch(second)):
        one, other = int(a[1]), int(b[1])
        plausible = 1.2e9 < one < 2.5e9 and abs(one - other) < _YEAR
        if plausible or (during(hints.first, one) and during(hints.second, other)):
            return Cause.TIMESTAMP
    folders = zip(hints.first.paths, hints.second.paths, strict=False)
    if any((first, second) == (PurePath(a).name, PurePath(b).name) for a, b in folders):
        return Cause.EMBEDDED_PATH
    shared = shared_start(first, second)
    length = min(len(first), len(second)) - shared
    if first.isdecimal() and second.isdecimal():
        # A counter moves a little; a size or a count may move a lot, so short numbers need a name such as `id`.
        far = len(first) > 30 or len(second) > 30 or abs(int(first) - int(second)) > 20
        return Cause.RANDOM_ID if far and (named_id or length >= 7) else Cause.UNKNOWN
    if len(first) == len(second) and length >= 4:
        if _is_hex(first, 6) and _is_hex(second, 6):
            return Cause.RANDOM_ID
        if len(first) >= 6 and (_jumbled(first[shared:]) or _jumbled(second[shared:])):
            return Cause.RANDOM_ID
    return Cause.UNKNOWN


def _is_hex(word: str, shortest: int) -> bool:
    return len(word) >= shortest and bool(_HEX.fullmatch(word))


def _jumbled(word: str) -> bool:
    """Whether it changes between digits, capitals and small letters more often than words do."""
    kinds = [(character.isdigit(), character.isupper()) for character in word[:200] if character.isalnum()]
    changes = sum(a != b and (a, b) != ((False, True), (False, False)) for a, b in pairwise(kinds))
    return changes >= max(2, len(kinds) / 5)
