"""A report as terminal text, as Markdown and as one HTML page. Mask it first: see `masking`."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.resources import files
from textwrap import fill, indent

from mergebot.planning.text import code, counted
from mergebot.verification.model import REMEDIES, Cause, Finding, Output, Question, Report, Run, Write
from mergebot.verification.plain import head, plain, tail

_CAUSES = {
    Cause.EXIT_STATUS: "Another outcome",
    Cause.RANDOM_ID: "Random id",
    Cause.MODE: "File mode",
    Cause.UNKNOWN: "Unknown cause",
}
_DOUBTS = ("no", "could not tell")
_WRITES = 10
_OUTPUT_LINES = 15
LIMIT = 65_000  # in bytes, which is how GitHub counts a check run's text
"""Size of a report as Markdown. It is shortened to fit."""
_MARKS = {"yes": "✅", "no": "❌", "could not tell": "⚠️"}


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


_OF_WORKFLOWS = _Words("The same twice", "The two runs agree in all that was compared.", "The two runs differ.")


@dataclass(frozen=True)
class Verdict:
    question: Question
    title: str
    answer: str  # yes, no, could not tell
    meaning: str
    reason: str  # this and the next are from the report, so anyone may have written them
    grounds: str


def verdicts(report: Report) -> list[Verdict]:
    """Of the questions that were asked."""
    return [_verdict(report, question) for question in Question if report.was_asked(question)]


def _verdict(report: Report, question: Question) -> Verdict:
    words = _OF_WORKFLOWS if report.of_workflows else _QUESTIONS[question]
    answers = {True: ("yes", words.yes), False: ("no", words.no), None: ("could not tell", "")}
    why = report.reasons.get(question, ""), report.grounds.get(question, "")
    return Verdict(question, words.title, *answers[report.answer(question)], *why)


def unasked(report: Report, with_flags: bool) -> str:
    """Flags are of use only to a reader who ran `mergebot verify`, and not on a pull request."""
    rest = [words for question, words in _QUESTIONS.items() if not report.was_asked(question)]
    names = [words.title.lower() + (f" ({words.flag})" if with_flags and words.flag else "") for words in rest]
    return f"Not asked: {', '.join(names)}." if names and not report.of_workflows else ""


def headline(report: Report) -> str:
    if report.of_workflows:
        differ = "The two runs differ" + ("" if report.findings else ", but only as the base's do")
        unsure = "Could not tell whether a second run differs"
        return {True: "The two runs agree", False: differ, None: unsure}[report.idempotent]
    if report.idempotent is None:
        return "Could not tell whether it is idempotent"
    failed, unknown = ([one.title.lower() for one in verdicts(report) if one.answer == word] for word in _DOUBTS)
    if not report.idempotent:
        return "Not " + ", not ".join(failed)
    if failed:
        return "Idempotent, but not " + ", not ".join(failed)
    return "Idempotent, but could not tell whether it is " + " or ".join(unknown) if unknown else "Idempotent"


def title(question: Question) -> str:
    return _QUESTIONS[question].title


def asked_in(report: Report, finding: Finding) -> str:
    """The question that a finding answers, where there are several."""
    return f" ({title(finding.question).lower()}?)" if len(verdicts(report)) > 1 else ""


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
    commit = f"{report.commit}, with uncommitted edits" if report.uncommitted else report.commit
    known = {"Made": report.made_at, "Commit": commit, "Digest": report.digest, "Definition": report.definition_digest}
    return [(name, value) for name, value in known.items() if value]


def notes(report: Report) -> list[tuple[str, list[str]]]:
    known = {"Differs, and does not count": report.noted, "Not observed": report.not_observed}
    return [(heading, sentences) for heading, sentences in known.items() if sentences]


def failed_run(report: Report) -> Run | None:
    """The run whose output is likeliest to say what went wrong."""
    troubled = {each.question for each in verdicts(report) if each.answer == "could not tell"}
    troubled |= {finding.question for finding in report.findings if finding.cause is Cause.EXIT_STATUS}
    failed = (run for run in report.runs if run.question in troubled and run.exit_status != 0 and run.output)
    return min(failed, key=lambda run: run.exit_status is None, default=None)  # one that was killed says least


def as_text(report: Report, *, with_flags: bool = True) -> str:
    lines = [f"Step {report.step}: {headline(report)}" if report.step else headline(report)]
    lines += [_quoted(report.command, "Workflows:" if report.of_workflows else "$"), ""]
    for verdict in verdicts(report):
        lines.append(f"  {verdict.title + '?':<22}{verdict.answer:<16}{verdict.reason or verdict.meaning}".rstrip())
        lines += [_wrapped(verdict.grounds, "    - ")] if verdict.grounds else []
    lines += [f"  {rest}"] if (rest := unasked(report, with_flags)) else []
    for number, finding in enumerate([*report.findings, *report.on_the_base], 1):
        aside = asked_in(report, finding) if number <= len(report.findings) else " (on the base too)"
        lines += ["", *_finding_lines(f"{number}. {cause(finding)} in {finding.where}{aside}", finding)]
    lines += ["", "Runs"] if report.runs else []
    for run in report.runs:
        lines.append(f"  - {run.label}: {run_facts(run)}")
        lines += [f"      - {each.method} {each.url} ({write_facts(each)})" for each in run.writes[:_WRITES]]
        lines += [f"      and {len(run.writes) - _WRITES} more"] if len(run.writes) > _WRITES else []
    if failed := failed_run(report):
        lines += ["", f"Output of {failed.label}", _quoted("\n".join(failed.output.splitlines()[-_OUTPUT_LINES:]), "|")]
    for heading, sentences in notes(report):
        lines += ["", heading, *(_wrapped(sentence, "  - ") for sentence in sentences)]
    lines += ["", *(f"{name}: {value}" for name, value in identity(report) if name in ("Made", "Commit"))]
    return plain("\n".join(lines).rstrip()).replace("##[", "## [") + "\n"  # the older form of an Actions command


def _finding_lines(heading: str, finding: Finding) -> list[str]:
    lines = [heading, _wrapped(finding.summary, "   Found: ")]
    lines += [_quoted(finding.diff, " |")] if finding.diff else []
    return lines + ([_wrapped(finding.remedy, "   Remedy: ")] if finding.remedy else [])


def _quoted(text: str, mark: str) -> str:
    """The mark keeps a line that starts with `::` from being a command to GitHub Actions."""
    return indent(text.rstrip("\n"), f"  {mark} ", lambda _: True)


def _wrapped(text: str, lead: str) -> str:
    wrapped = fill(text, 110, initial_indent=lead, subsequent_indent=" " * len(lead), break_on_hyphens=False)
    return wrapped.replace("\n" + " " * len(lead) + "::", " ::")


# The report for a job summary or a check run. Every text from the report is inside a code span or a fence.


def as_markdown(report: Report, limit: int = LIMIT, *, with_flags: bool = True) -> str:
    """Shorter than `limit` bytes. Whole parts are left out, runs first, and the text says how many."""
    opening = _opening(report, with_flags)
    if _size(opening) > limit - 1000:
        return f"## {headline(report)}\n"
    room = limit - _size(opening) - 1000
    asides = [
        _fitting(heading, "note", (f"- {code(each, 600)}" for each in sentences), room // 8)
        for heading, sentences in notes(report)
    ]
    room -= sum(map(_size, asides))
    findings = _fitting("Findings", "finding", (_finding(report, one) for one in report.findings), room - room // 8)
    room -= _size(findings)
    shared = _fitting("On the base too", "finding", (_finding(report, one) for one in report.on_the_base), room // 2)
    runs = _fitting("Runs", "run", (_run(report, run) for run in report.runs), room - _size(shared))
    return "\n\n".join(filter(None, [opening, findings, shared, runs, *asides])) + "\n"


def lead(report: Report) -> str:
    """For a comment: the first finding with its remedy, or else what the run that failed printed."""
    if report.findings:
        first, *more = report.findings
        rest = f"\n\nThe report has {counted(len(more), 'more finding')}." if more else ""
        return _finding(report, first) + rest
    failed = None if report.of_workflows else failed_run(report)
    return f"The end of its output:\n\n{_fenced(tail(failed.output, 1500))}" if failed else ""


def _opening(report: Report, with_flags: bool) -> str:
    parts = [f"## {code(report.step)}: " if report.step else "## "]
    parts[0] += headline(report)
    rows = [f"| {v.title}? | {_MARKS[v.answer]} {v.answer} | {v.meaning} |" for v in verdicts(report)]
    parts.append("\n".join(["| Question | Answer | |", "|---|---|---|", *rows]))
    parts += [f"{v.title}? {code(why, 600)}" for v in verdicts(report) for why in (v.reason, v.grounds) if why]
    parts += [unasked(report, with_flags), _fenced(head(report.command, 1000), "sh")]
    parts.append(" · ".join(f"{name} {code(value, 100)}" for name, value in identity(report)))
    return "\n\n".join(filter(None, parts))


def _finding(report: Report, finding: Finding) -> str:
    """A remedy that is not one of the usual may be anyone's text."""
    ours = finding.remedy in REMEDIES.values()
    prose = [finding.summary, *([f"Remedy: {finding.remedy}"] if finding.remedy and not ours else [])]
    parts = [f"**{cause(finding)}** in {code(finding.where)}{asked_in(report, finding)}"]
    parts.append(_fenced("\n".join(fill(one, 100) for one in prose)))
    parts += [f"Remedy: {finding.remedy}"] if ours else []
    return "\n\n".join(parts + ([_fenced(finding.diff, "diff")] if finding.diff else []))


def _run(report: Report, run: Run) -> str:
    question = f"**{title(run.question)}?** " if len(verdicts(report)) > 1 else ""
    parts = [f"{question}{code(run.label)}: {run_facts(run)}"]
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


def as_html(report: Report, *, whole: bool = True, with_flags: bool = True) -> str:
    """Unless `whole`, only what is inside the body, for a page that has a stylesheet of its own."""
    from jinja2 import Environment, StrictUndefined  # most runs of `verify` write no page

    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(files(__package__).joinpath("report.html").read_text(encoding="utf-8"))
    groups = {question: [run for run in report.runs if run.question == question] for question in Question}
    words = (asked_in, cause, failed_run, headline, identity, notes, run_facts, title, verdicts, write_facts)
    marks = {"probe_lines": _probe_lines, "is_at_fault": _is_at_fault, "unasked": unasked(report, with_flags)}
    return plain(
        template.render({one.__name__: one for one in words} | marks, report=report, groups=groups, whole=whole)
    )


def _is_at_fault(report: Report, run: Run, first: Run, output: Output) -> bool:
    """Runs may differ under a "yes", as in a time that every run writes anew. Only what a finding names is marked."""
    places = (
        place.partition("!")[0]
        for finding in report.findings
        if finding.question == run.question
        for place in (finding.where, *re.findall(r"^@@ (.*)", finding.diff, re.M))
    )
    return output not in first.outputs and output.path in places


def _probe_lines(run: Run, first: Run) -> list[tuple[str, bool]]:
    """Each line, and whether it is more than the first run's probe had."""
    left = Counter((first.probe if first.probe is not None else run.probe or "").splitlines())
    lines = []
    for line in (run.probe or "").splitlines():
        left[line] -= 1
        lines.append((line, left[line] < 0))
    return lines
