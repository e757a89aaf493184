"""How two outcomes differ, as findings. A disturbed run is not blamed for what undisturbed runs differ in too."""

import stat
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

from mergebot.pipeline.worktree.outputs import parents, place
from mergebot.verification.explain import Hints, compare_text, compare_trees
from mergebot.verification.model import MAX_FINDINGS, Cause, Finding, Question, finding
from mergebot.verification.trials.copies import remove
from mergebot.verification.trials.exchanges import Exchange, repeats
from mergebot.verification.trials.snapshots import Entry
from mergebot.verification.trials.trial import Bench, Outcome, how_it_ended

Pairs = Mapping[str, tuple[Entry | None, Entry | None]]


class Comparison:
    def __init__(self, bench: Bench, question: Question, first: Outcome, second: Outcome) -> None:
        self._bench, self.question, self.first, self.second = bench, question, first, second
        self.hints = Hints(first.hints, second.hints, bench.masker, bench.notes)
        paths = sorted({*first.left.entries, *second.left.entries})
        self.pairs: Pairs = {path: (first.left.get(path), second.left.get(path)) for path in paths}
        self.differing = {path for path, (one, other) in self.pairs.items() if _essence(one) != _essence(other)}
        self.unlisted: list[str] = []
        """Repeated POSTs that may have made something which the probe does not list. `creates` finds them."""

    def found(self, cause: Cause, where: str, summary: str, diff: str = "") -> Finding:
        mask = self._bench.masker.mask
        return finding(self.question, cause, mask(where), mask(summary), mask(diff))

    def status(self) -> list[Finding]:
        if self.first.ended.status == self.second.ended.status:
            return []
        summary = f"The {self.second.label} {how_it_ended(self.second.ended)}; the {self.first.label} succeeded."
        last = self._bench.masker.mask(self.second.ended.output).splitlines()[-8:]
        return [self.found(Cause.EXIT_STATUS, "exit status", summary, "\n".join(f"+{line}" for line in last))]

    def files(self, among: Collection[str] | None = None) -> list[Finding]:
        pairs = {path: pair for path, pair in self.pairs.items() if among is None or path in among}
        if self.differing.isdisjoint(pairs):
            return []
        views = Path(tempfile.mkdtemp(dir=self._bench.scratch))
        try:
            for side in (0, 1):
                (views / str(side)).mkdir()
                for path, pair in pairs.items():
                    if (entry := pair[side]) and not entry.is_folder:
                        place(entry.source, views / str(side) / path)
            findings = compare_trees(views / "0", views / "1", self.question, self.hints) + self._folders(pairs)
        finally:
            remove(views)
        # The digests decide that there is a difference, whether or not it can be explained.
        unexplained = [] if findings else sorted(self.differing.intersection(pairs))[:MAX_FINDINGS]
        return findings + [
            self.found(Cause.UNKNOWN, path, "Its content, mode or kind differs.") for path in unexplained
        ]

    def _folders(self, pairs: Pairs) -> list[Finding]:
        """Those that no file's finding stands for."""
        explained, findings = parents(self.differing), []
        for path in sorted(self.differing.intersection(pairs)):
            one, other = pairs[path]
            if one and other and one.is_folder and other.is_folder:
                diff = f"-{stat.filemode(one.mode)}\n+{stat.filemode(other.mode)}"
                findings.append(self.found(Cause.MODE, f"{path}/", "The folder's mode differs.", diff))
            elif path not in explained and all(entry is None or entry.is_folder for entry in (one, other)):
                cause, run = (Cause.MISSING_FILE, self.first) if one else (Cause.NEW_FILE, self.second)
                findings.append(self.found(cause, f"{path}/", f"Only the {run.label} left this empty folder."))
        return findings

    def listings(self) -> dict[str, tuple[str, str]]:
        """Each repository's refs, and the probe's output if both runs have one."""
        before, after = self.first.left.refs, self.second.left.refs
        both = {
            f"git refs in {folder}" if folder else "git refs": (before.get(folder, ""), after.get(folder, ""))
            for folder in sorted({*before, *after})
        }
        if self.first.probe is not None and self.second.probe is not None:
            both["probe"] = (self.first.probe, self.second.probe)
        return both

    def listing(self, where: str) -> list[Finding]:
        first, second = self.listings()[where]
        findings = compare_text(where, first, second, self.question, self.hints, listing=True)
        if where == "probe" or not findings or first.count("\n") != second.count("\n"):
            return findings
        # A commit's name looks like a random id, but is not one.
        summary = "A ref points at another object: a commit or a tag was made again."
        cause = Cause.SECOND_RESOURCE if self.question is Question.IDEMPOTENT else Cause.UNKNOWN
        remedy = "Commit or tag only if something changed, and set GIT_AUTHOR_DATE and GIT_COMMITTER_DATE."
        return [self.found(cause, where, summary, findings[0].diff).model_copy(update={"remedy": remedy})]

    def creates(self) -> list[Finding]:
        findings = []
        for repeat in repeats(self.first.exchanges, self.second.exchanges):
            where = f"POST {repeat.endpoint}"
            if not repeat.certain and self.second.probe is not None and self.first.probe == self.second.probe:
                if not self._probe_lists(repeat.endpoint):
                    self.unlisted.append(where)
                self._bench.notes.append(f"{where} was repeated; its answer and the probe show nothing new from it.")
                continue
            keys = [one.key for one in repeat.seen]
            why = "without the same idempotency key"
            if all(keys) and len(set(keys)) <= len(repeat.expected):
                why = "with the same idempotency key, which the upstream ignored"
            summary = f"A create was repeated {why}: {len(repeat.seen)} in all, where the {self.first.label} made "
            lines = [_line("+" if at >= len(repeat.expected) else " ", one) for at, one in enumerate(repeat.seen)]
            diff = "\n".join(lines[max(0, len(repeat.expected) - 5) :][:20])
            findings.append(self.found(Cause.REPEATED_CREATE, where, f"{summary}{len(repeat.expected)}.", diff))
        return findings

    def _probe_lists(self, endpoint: str) -> bool:
        """Known only if the probe saw the first run's work, and no other write can have done that."""
        alone = {one.endpoint for one in self.first.exchanges} == {endpoint}
        return alone and self.first.probe != self.first.probe_before


def _essence(entry: Entry | None) -> tuple[int, str] | None:
    return (entry.mode, entry.digest) if entry else None


def _line(sign: str, one: Exchange) -> str:
    fault = f" (fault: {one.fault})" if one.fault else ""
    return f"{sign}{one.method} {one.endpoint} -> {one.status}, idempotency key {one.key or 'none'}{fault}"
