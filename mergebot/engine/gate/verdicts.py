"""How a verification ended, and the check run and the comment that say so.

A step's verdict is in the report that its run uploaded. That on workflows is worked out in `twice`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from mergebot.engine.gate.artifacts import Unopened, download
from mergebot.github import Repo
from mergebot.planning.facts import WorkflowRun
from mergebot.planning.gate import HOW_TO_IGNORE, HOW_TO_RETRY, Sample
from mergebot.planning.lifecycles import VerificationState
from mergebot.planning.status import Status
from mergebot.planning.text import clipped, code, link
from mergebot.store.tables import VerificationRow
from mergebot.verification.model import MAX_REPORT_BYTES, BadReport, Cause, Question, Report
from mergebot.verification.render import as_markdown, lead

_MOST_BYTES = 60_000  # of the 65,535 in a check run's summary
_MOST_IN_A_COMMENT = 3  # reports
_SHOWN = {
    VerificationState.VERIFIED: ("Verified", "success"),
    VerificationState.PASSED_TWICE: ("Passed twice, with no output compared", "neutral"),
    VerificationState.INHERITED: ("A second run differs, as on the base", "neutral"),
    VerificationState.FAILED: ("A second run differs", "failure"),
    VerificationState.INCONCLUSIVE: ("Could not tell", "failure"),
    VerificationState.UNEXERCISED: ("Not exercised", "neutral"),
}
ARTIFACT = "mergebot-verify"
_FILE = "report.json"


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
            parts.append(as_markdown(Report.parse(row.report), with_flags=False))
    return Status(title, clipped("\n\n".join(parts), _MOST_BYTES), conclusion)


def remedies(rows: Sequence[VerificationRow]) -> list[str]:
    """For a comment: how the reports that block a change begin."""
    reports = [Report.parse(row.report) for row in rows if row.report][:_MOST_IN_A_COMMENT]
    in_artifacts = any(
        report.of_workflows and finding.cause is not Cause.EXIT_STATUS
        for report in reports
        for finding in report.findings[:1]
    )
    ways_out = {HOW_TO_IGNORE: in_artifacts, HOW_TO_RETRY: any(map(may_have_flaked, rows))}
    return [*map(lead, reports), *filter(ways_out.get, ways_out)]


def may_have_flaked(row: VerificationRow) -> bool:
    """Nothing differed but how a run, a job or a test ended."""
    findings = Report.parse(row.report).findings if row.report else []
    return {finding.cause for finding in findings} == {Cause.EXIT_STATUS}


def of_step(repo: Repo, row: VerificationRow, commit: str, sample: Sample) -> Verdict:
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
    files = download(repo, artifacts[-1], MAX_REPORT_BYTES, _FILE.__eq__)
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
    if report.idempotent is None and report.only_checks:  # its run has failed, as `verify` could not tell
        why = "It names no outputs or outside effects and left nothing to compare, so it is not known to be idempotent."
        return Verdict(VerificationState.PASSED_TWICE, f"{step} passed twice. {why}", run.url, report)
    if report.idempotent is None:
        why = code(report.reasons.get(Question.IDEMPOTENT, "no reason is given"))
        return could_not_tell(f"{step} could not be verified: {why}", run.url, report)
    if run.conclusion != "success":
        ended = code(run.conclusion or "")
        return could_not_tell(f"{step} has a passing report from a run that ended as {ended}.", run.url, report)
    return Verdict(VerificationState.VERIFIED, f"{step} is idempotent: running it again does no harm.", run.url, report)
