"""Single differences, and how they are gathered into a few findings."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from mergebot.verification.masking import Masker
from mergebot.verification.model import REMEDIES, Cause, Finding, Question
from mergebot.verification.plain import head

MAX_NOTES = 20
WIDTH = 160
SHOWN_LINES = 6
SEPARATE_OUTPUTS = 5  # more outputs than this with one cause make one finding


@dataclass(frozen=True)
class RunHints:
    paths: tuple[str, ...] = ()  # its working folder, and any other that is its own (TMPDIR, HOME)
    started: float | None = None  # seconds since the epoch
    ended: float | None = None


@dataclass(frozen=True)
class Hints:
    first: RunHints = RunHints()
    second: RunHints = RunHints()
    masker: Masker = field(default_factory=lambda: Masker({}))
    # Comparing adds a sentence here for whatever it did not open. They belong in the report's `not_observed`.
    not_opened: list[str] = field(default_factory=list)

    def leave_out(self, where: str, sentence: str) -> None:
        """Record a sentence, with `where` in place of its `{}`."""
        sentence = self.masker.mask(sentence.replace("{}", where, 1))
        if len(self.not_opened) < MAX_NOTES and sentence not in self.not_opened:
            self.not_opened.append(sentence)
        elif len(self.not_opened) == MAX_NOTES:
            self.not_opened.append("More was left unopened than is listed here.")


@dataclass(frozen=True)
class Difference:
    cause: Cause
    where: str
    summary: str
    diff: str = ""  # already masked
    remedy: str = ""  # where there is a better one than the cause's usual
    metadata: bool = False  # of an archive or a file, rather than in its content
    follows: bool = False  # usually the consequence of another difference, so reported only when there is none


def shared_start(first: str, second: str) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(first), len(second)))


def changed(first: str, second: str) -> str:
    """Two masked lines, cut to the place where they part."""
    start = shared_start(first, second)
    start = 0 if start < WIDTH - 40 else start - 40
    lead = "…" if start else ""
    return f"-{lead}{head(first[start:], WIDTH)}\n+{lead}{head(second[start:], WIDTH)}"


def marked(sign: str, lines: Sequence[str]) -> list[str]:
    more = [f" … and {len(lines) - SHOWN_LINES:,} more"] if len(lines) > SHOWN_LINES else []
    return [sign + head(line, WIDTH) for line in lines[:SHOWN_LINES]] + more


def causes_only(differences: list[Difference]) -> list[Difference]:
    return [each for each in differences if not each.follows] or differences


def gather(outputs: Iterable[list[Difference]], question: Question, masker: Masker) -> list[Finding]:
    """One finding for each cause in each output."""
    by_cause: dict[Cause, list[list[Difference]]] = defaultdict(list)
    for differences in outputs:
        own = defaultdict(list)
        for each in differences:
            own[each.cause].append(each)
        for cause, group in own.items():
            by_cause[cause].append(group)
    findings = []
    for cause in sorted(by_cause, key=lambda cause: cause is Cause.UNKNOWN):
        groups = by_cause[cause]
        if len(groups) > SEPARATE_OUTPUTS:
            groups = [[each for group in groups for each in group]]
        findings += [_finding(group, question, masker) for group in groups]
    return findings


def _finding(group: list[Difference], question: Question, masker: Masker) -> Finding:
    group = sorted(group, key=lambda each: each.metadata)
    lead, kinds = group[0], dict[str, Difference]()
    for each in group:
        kinds.setdefault(each.summary, each)
    samples = list({id(each): each for each in [*kinds.values(), *group[:3]]}.values())[:3]
    others = len({each.where for each in group}) - 1
    summary = lead.summary + (f" The same cause shows in {others:,} more place{'s' * (others > 1)}." if others else "")
    diff = lead.diff
    if len(samples) > 1:
        diff = "\n".join(f"@@ {head(masker.mask(each.where), WIDTH)}\n{each.diff}".rstrip() for each in samples)
    remedies = dict.fromkeys(each.remedy or REMEDIES[each.cause] for each in kinds.values())
    return Finding(
        question=question,
        cause=lead.cause,
        where=masker.mask(lead.where),
        summary=masker.mask(summary),
        diff=diff,
        remedy=" ".join(list(remedies)[:2]),
    )
