"""Reading a step's report from the run that verified it."""

import io
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass

from mergebot.github import Repo
from mergebot.planning.facts import WorkflowRun
from mergebot.planning.gate import Sample
from mergebot.planning.lifecycles import VerificationState
from mergebot.planning.status import Status
from mergebot.planning.text import code, link
from mergebot.store.tables import VerificationRow
from mergebot.verification.model import MAX_REPORT_BYTES, BadReport, Question, Report
from mergebot.verification.render import as_markdown

# How a verification ended, and the check run that says so.


_MOST_BYTES = 60_000  # of the 65,535 in a check run's summary
_SHOWN = {
    VerificationState.VERIFIED: ("Verified", "success"),
    VerificationState.FAILED: ("A second run differs", "failure"),
    VerificationState.INCONCLUSIVE: ("Could not tell", "failure"),
    VerificationState.UNEXERCISED: ("Not exercised", "neutral"),
}


@dataclass(frozen=True)
class Verdict:
    state: VerificationState
    reason: str  # Markdown
    url: str = ""
    report: Report | None = None


def could_not_tell(reason: str, url: str = "", report: Report | None = None) -> Verdict:
    return Verdict(VerificationState.INCONCLUSIVE, reason, url, report)


def check_name(row: VerificationRow) -> str:
    """A step's name only ever ends it, so that none can pass for a check of CI, or for the queue's own."""
    if row.step is not None:
        return f"mergebot report: step {row.step[:200]}"
    return "mergebot report: run-twice" if row.by_label else "mergebot report: workflows"


def check_run(row: VerificationRow, repository: str) -> Status:
    title, conclusion = _SHOWN[row.state]
    parts = [f"{row.reason} {link('See the run.', row.url)}".strip()]
    if row.report:
        parts.append(f"As a page: `mergebot reports {repository} {row.number} {row.id} --html`")
        if row.state != VerificationState.UNEXERCISED:
            parts.append(as_markdown(Report.parse(row.report)))
    summary = "\n\n".join(parts).encode()
    if len(summary) > _MOST_BYTES:  # at the end of a line, since half a code span would be no code span
        summary = summary[:_MOST_BYTES].rpartition(b"\n")[0] + "\n…".encode()
    return Status(title, summary.decode(), conclusion)


# Opening an artifact's zip, which anyone may have made.


_MOST_FILES = 10_000
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError)


class Unopened(Exception):
    """Its text completes "The artifact ..."."""


def files_in(archive: bytes, most_bytes: int, wanted: Callable[[str], bool] = lambda _: True) -> dict[str, bytes]:
    try:
        with zipfile.ZipFile(io.BytesIO(archive)) as opened:
            members = [one for one in opened.infolist() if not one.is_dir() and wanted(one.filename)]
            if len(members) > _MOST_FILES:
                raise Unopened(f"holds more than {_MOST_FILES:,} files")
            if sum(one.file_size for one in members) > most_bytes:
                raise Unopened(f"unpacks to more than {most_bytes // 2**20} MiB")
            if any(one.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for one in members):
                raise Unopened("is compressed in a way that cannot be read within limits")
            # Unless a size is asked for, a member that lies about its own is inflated whole.
            return {one.filename: opened.open(one).read(one.file_size + 1) for one in members}
    except _DAMAGE:
        raise Unopened("is not a zip file that can be read") from None


ARTIFACT = "mergebot-verify"
_FILE = "report.json"


def verdict(repo: Repo, row: VerificationRow, commit: str, sample: Sample) -> Verdict:
    step, workflow = f"Step {code(row.step or '')}", code(row.workflows[0])
    run = sample.runs.get(row.workflows[0])
    if run is None:
        return could_not_tell(f"{step} has no report: the workflow {workflow} did not run. See that it is enabled.")
    if sample.unfinished:
        return could_not_tell(f"{step} has no report: its run was cancelled, or ran out of time.", run.url)
    try:
        report = _fetch(repo, run)
    except Unopened as error:
        return could_not_tell(f"{step} has no report: the artifact `{ARTIFACT}` {error}. Read the run's log.", run.url)
    except BadReport as error:
        return could_not_tell(f"{step} has a report that cannot be read: {code(str(error))}", run.url)
    return _judge(report, Report(step=row.step, command="", idempotent=None).step, row.definition, commit, run)


def _fetch(repo: Repo, run: WorkflowRun) -> Report:
    artifacts = [one for one in repo.artifacts(run.id) if one.name == ARTIFACT]
    if not artifacts:
        raise Unopened("is missing")
    newest = artifacts[-1]
    archive = repo.download(newest.id, MAX_REPORT_BYTES) if newest.size <= MAX_REPORT_BYTES else None
    if archive is None:
        raise Unopened(f"is gone, or larger than {MAX_REPORT_BYTES // 2**20} MiB")
    files = files_in(archive, MAX_REPORT_BYTES, _FILE.__eq__)
    if _FILE not in files:
        raise Unopened(f"holds no `{_FILE}`")
    return Report.parse(files[_FILE])


def _judge(report: Report, name: str | None, definition: str, commit: str, run: WorkflowRun) -> Verdict:
    step = f"Step {code(name or '')}"
    bindings = {
        "step": report.step == name,
        "definition": report.definition_digest == definition,
        "commit": report.commit == commit,
    }
    if wrong := [what for what, holds in bindings.items() if not holds]:
        advice = "The workflow must verify the step as the build's commit defines it."
        return could_not_tell(f"{step} has no report: the one uploaded is for another {wrong[0]}. {advice}", run.url)
    if report.idempotent is False:
        found = [one for one in report.findings if one.question is Question.IDEMPOTENT]
        first = f": in {code(found[0].where, limit=100)}, {code(found[0].summary)}" if found else "."
        return Verdict(VerificationState.FAILED, f"{step} is not idempotent{first}", run.url, report)
    if report.idempotent is None:
        why = code(report.reasons.get(Question.IDEMPOTENT, "no reason is given"))
        return could_not_tell(f"{step} could not be verified: {why}", run.url, report)
    if run.conclusion != "success":
        ended = code(run.conclusion or "")
        return could_not_tell(f"{step} has a passing report from a run that ended as {ended}.", run.url, report)
    return Verdict(VerificationState.VERIFIED, f"{step} is idempotent, as defined by `{definition}`.", run.url, report)
