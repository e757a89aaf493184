"""A report as terminal text, as Markdown and as one HTML page. Mask it first: see `masking`."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.resources import files
from textwrap import fill, indent

from mergebot.planning.text import code, counted
from mergebot.verification.model import REMEDIES, Cause, Finding, Question, Report, Run, Write
from mergebot.verification.plain import head, plain, tail

_CAUSES = {Cause.RANDOM_ID: "Random id", Cause.MODE: "File mode", Cause.UNKNOWN: "Unknown cause"}
_WRITES = 10
_OUTPUT_LINES = 15
LIMIT = 65_000  # in bytes, which is how GitHub counts a check run's text
_MARKS = {"yes": "✅", "no": "❌", "could not tell": "⚠️", "not asked": "⚪"}


@dataclass(frozen=True)
class _Words:
    title: str
    yes: str
    no: str
    flag: str = ""


_QUESTIONS = {
    Question.IDEMPOTENT: _Words("Idempotent", "A second run changed nothing.", "A second run changed something."),
    Question.REPRODUCIBLE: _Words(
        "Reproducible", "Two clean runs gave the same outputs.", "Two clean runs gave different outputs.", "--fresh"
    ),
    Question.RESUMABLE: _Words(
        "Safe to resume",
        "Interrupted and run again, it ended as an undisturbed run does.",
        "Interrupted and run again, it ended differently.",
        "--crash",
    ),
    Question.CONCURRENT: _Words(
        "Safe to run at once",
        "Two runs at once ended as one run does.",
        "Two runs at once ended differently from one run.",
        "--concurrent",
    ),
}


@dataclass(frozen=True)
class Verdict:
    question: Question
    title: str
    answer: str  # yes, no, could not tell, not asked
    meaning: str
    reason: str = ""  # from the report, so anyone may have written it


def verdicts(report: Report) -> list[Verdict]:
    return [_verdict(report, question) for question in Question]


def _verdict(report: Report, question: Question) -> Verdict:
    words, answer, reason = _QUESTIONS[question], report.answer(question), report.reasons.get(question, "")
    if not report.was_asked(question):
        return Verdict(question, words.title, "not asked", f"Ask with {words.flag}." if words.flag else "")
    if answer is None:
        return Verdict(question, words.title, "could not tell", "", reason)
    return Verdict(question, words.title, "yes" if answer else "no", words.yes if answer else words.no, reason)


def headline(report: Report) -> str:
    if report.idempotent is None:
        return "Could not tell whether it is idempotent"
    failed = [each.title.lower() for each in verdicts(report) if each.answer == "no"]
    if not report.idempotent:
        return "Not " + ", not ".join(failed)
    return "Idempotent, but not " + ", not ".join(failed) if failed else "Idempotent"


def title(question: Question) -> str:
    return _QUESTIONS[question].title


def cause(finding: Finding) -> str:
    return _CAUSES.get(finding.cause) or finding.cause.replace("_", " ").capitalize()


def ending(run: Run) -> str:
    return "no exit status" if run.exit_status is None else f"exit {run.exit_status}"


def run_facts(run: Run) -> str:
    counts = [counted(len(rows), noun) for rows, noun in ((run.writes, "HTTP write"), (run.outputs, "output")) if rows]
    return ", ".join([ending(run), f"{run.seconds:.3g} s" if run.seconds < 100 else f"{run.seconds:.6g} s", *counts])


def write_facts(write: Write) -> str:
    key = f"key {write.idempotency_key}" if write.idempotency_key else "no idempotency key"
    return ", ".join([str(write.status or "no answer"), key, *([f"fault: {write.fault}"] if write.fault else [])])


def identity(report: Report) -> list[tuple[str, str]]:
    known = {"Commit": report.commit, "Digest": report.digest, "Definition": report.definition_digest}
    return [(name, value) for name, value in known.items() if value]


def failed_run(report: Report) -> Run | None:
    """The run whose output is likeliest to say what went wrong."""
    troubled = {each.question for each in verdicts(report) if each.answer == "could not tell"}
    troubled |= {finding.question for finding in report.findings if finding.cause is Cause.EXIT_STATUS}
    return next((run for run in report.runs if run.question in troubled and run.exit_status != 0 and run.output), None)


def as_text(report: Report) -> str:
    lines = [f"Step {report.step}: {headline(report)}" if report.step else headline(report)]
    lines += [_quoted(report.command, "$"), ""]
    for verdict in verdicts(report):
        lines.append(f"  {verdict.title + '?':<22}{verdict.answer:<16}{verdict.reason or verdict.meaning}".rstrip())
    for number, finding in enumerate(report.findings, 1):
        lines += ["", *_finding_lines(number, finding)]
    lines += ["", "Runs"] if report.runs else []
    for run in report.runs:
        lines.append(f"  - {run.label}: {run_facts(run)}")
        lines += [f"      - {each.method} {each.url} ({write_facts(each)})" for each in run.writes[:_WRITES]]
        lines += [f"      and {len(run.writes) - _WRITES} more"] if len(run.writes) > _WRITES else []
    if failed := failed_run(report):
        lines += ["", f"Output of {failed.label}", _quoted("\n".join(failed.output.splitlines()[-_OUTPUT_LINES:]), "|")]
    lines += ["", "Not observed"] if report.not_observed else []
    lines += [_wrapped(sentence, "  - ") for sentence in report.not_observed]
    return plain("\n".join(lines)).replace("##[", "## [") + "\n"  # the older form of an Actions command


def _finding_lines(number: int, finding: Finding) -> list[str]:
    lines = [f"{number}. {cause(finding)} in {finding.where} ({title(finding.question).lower()}?)"]
    lines.append(_wrapped(finding.summary, "   Found: "))
    lines += [_quoted(finding.diff, " |")] if finding.diff else []
    return lines + ([_wrapped(finding.remedy, "   Remedy: ")] if finding.remedy else [])


def _quoted(text: str, mark: str) -> str:
    """The mark keeps a line that starts with `::` from being a command to GitHub Actions."""
    return indent(text.rstrip("\n"), f"  {mark} ", lambda _: True)


def _wrapped(text: str, lead: str) -> str:
    wrapped = fill(text, 110, initial_indent=lead, subsequent_indent=" " * len(lead), break_on_hyphens=False)
    return wrapped.replace("\n" + " " * len(lead) + "::", " ::")


# The report for a job summary or a check run. Every text from the report is inside a code span or a fence.


def as_markdown(report: Report, limit: int = LIMIT) -> str:
    """Shorter than `limit` bytes. Whole parts are left out, runs first, and the text says how many."""
    opening = _opening(report)
    if _size(opening) > limit - 500:
        return f"## {headline(report)}\n"
    room = limit - _size(opening) - 500
    unseen = _fitting("Not observed", "note", (f"- {code(each, 600)}" for each in report.not_observed), room // 5)
    room -= _size(unseen)
    findings = _fitting("Findings", "finding", map(_finding, report.findings), room - room // 8)
    runs = _fitting("Runs", "run", map(_run, report.runs), room - _size(findings))
    return "\n\n".join(filter(None, [opening, findings, runs, unseen])) + "\n"


def _opening(report: Report) -> str:
    parts = [f"## {code(report.step)}: " if report.step else "## "]
    parts[0] += headline(report)
    rows = [f"| {v.title}? | {_MARKS[v.answer]} {v.answer} | {v.meaning} |" for v in verdicts(report)]
    parts.append("\n".join(["| Question | Answer | |", "|---|---|---|", *rows]))
    parts += [f"{each.title}? {code(each.reason, 600)}" for each in verdicts(report) if each.reason]
    parts.append(_fenced(head(report.command, 1000), "sh"))
    parts.append(" · ".join(f"{name} {code(value, 80)}" for name, value in identity(report)))
    return "\n\n".join(filter(None, parts))


def _finding(finding: Finding) -> str:
    ours = finding.remedy in REMEDIES.values()
    parts = [f"**{cause(finding)}** in {code(finding.where)} ({title(finding.question).lower()}?)"]
    prose = [
        fill(finding.summary, 100),
        *([fill(f"Remedy: {finding.remedy}", 100)] if finding.remedy and not ours else []),
    ]
    parts.append(_fenced("\n".join(prose)))
    parts += [_fenced(finding.diff, "diff")] if finding.diff else []
    return "\n\n".join(parts + ([f"Remedy: {finding.remedy}"] if ours else []))


def _run(run: Run) -> str:
    parts = [f"**{title(run.question)}?** {code(run.label)}: {run_facts(run)}"]
    sections = {
        "Output": tail(run.output, 1500),
        "Probe": head(run.probe or "", 1500),
        "HTTP writes": head("\n".join(f"{w.method} {w.url} ({write_facts(w)})" for w in run.writes), 2500),
        "Outputs": head("\n".join(f"{each.digest[:19]}  {each.path}" for each in run.outputs), 1500),
    }
    details = [f"{name}\n\n{_fenced(text)}" for name, text in sections.items() if text]
    return "\n\n".join(parts + (["<details><summary>Details</summary>", *details, "</details>"] if details else []))


def _fenced(text: str, language: str = "text") -> str:
    # No run of backticks is left that is as long as the fence.
    text = re.sub("`{20,}", "`" * 19 + "…", plain(text)).rstrip("\n")
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text}\n{fence}"


def _fitting(heading: str, noun: str, parts: Iterable[str], room: int) -> str:
    kept, left_out = [], 0
    for part in parts:
        if left_out or _size(part) + 2 > room:
            left_out += 1
        else:
            kept.append(part)
            room -= _size(part) + 2
    kept += [f"{counted(left_out, 'more ' + noun)} did not fit here: see the HTML or JSON report."] if left_out else []
    return "\n\n".join([f"### {heading}", *kept]) if kept else ""


def _size(text: str) -> int:
    return len(text.encode())


def as_html(report: Report, *, whole: bool = True) -> str:
    """Unless `whole`, only what is inside the body, for a page that has a stylesheet of its own."""
    from jinja2 import Environment, StrictUndefined  # most runs of `verify` write no page

    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(files(__package__).joinpath("report.html").read_text(encoding="utf-8"))
    groups = {question: [run for run in report.runs if run.question == question] for question in Question}
    words = {one.__name__: one for one in (cause, headline, identity, run_facts, title, verdicts, write_facts)}
    return plain(template.render(words, report=report, groups=groups, probe_lines=_probe_lines, whole=whole))


def _probe_lines(run: Run, first: Run) -> list[tuple[str, bool]]:
    """Each line, and whether it is more than the first run's probe had."""
    left = Counter((first.probe if first.probe is not None else run.probe or "").splitlines())
    lines = []
    for line in (run.probe or "").splitlines():
        left[line] -= 1
        lines.append((line, left[line] < 0))
    return lines
