"""How a verification ended, from what CI left on its builds, and the check run that says so.

A step's verdict is in the report that its run uploaded. Workflows are run twice on one tree, and their conclusions and
the contents of their artifacts are compared. Anyone may have made an artifact, so each is opened within limits.
"""

import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from glob import escape
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from mergebot.github import Repo
from mergebot.planning.facts import Artifact, WorkflowRun
from mergebot.planning.gate import Sample
from mergebot.planning.lifecycles import VerificationState
from mergebot.planning.status import Status
from mergebot.planning.text import code, link, listed
from mergebot.store.tables import BuildRow, VerificationRow
from mergebot.verification.explain import Hints, RunHints, compare_trees
from mergebot.verification.model import (
    MAX_REPORT_BYTES,
    BadReport,
    Cause,
    Finding,
    Output,
    Question,
    Report,
    Run,
    finding,
)
from mergebot.verification.render import as_markdown

_MOST_BYTES = 60_000  # of the 65,535 in a check run's summary
_SHOWN = {
    VerificationState.VERIFIED: ("Verified", "success"),
    VerificationState.FAILED: ("A second run differs", "failure"),
    VerificationState.INCONCLUSIVE: ("Could not tell", "failure"),
    VerificationState.UNEXERCISED: ("Not exercised", "neutral"),
}
_MOST_FILES = 10_000
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError)
ARTIFACT = "mergebot-verify"
_FILE = "report.json"
_MOST_ARTIFACTS = 20
_LARGEST = 32 * 2**20  # one artifact, packed or unpacked
_IN_ALL = 128 * 2**20  # unpacked, both builds together
_ASKED = Question.IDEMPOTENT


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


@dataclass(frozen=True)
class Side:
    build: BuildRow
    sample: Sample


def unexercised(row: VerificationRow) -> Verdict:
    """Nothing ran, which neither verifies nor blocks."""
    names = sorted({*row.workflows, *row.unexercised})
    reason = f"Not exercised, for want of a run on builds: {listed(names)}." if names else "No CI ran on its build."
    report = _report(row, [], None, notes=_idle_notes(names), why="Nothing ran on builds.")
    return Verdict(VerificationState.UNEXERCISED, reason, report=report)


def after_one(row: VerificationRow, first: Side) -> Verdict | None:
    """None if there is any use in a second build."""
    if not first.sample.conclusions:
        return unexercised(row)
    if first.sample.passed:
        return None
    why = "The first run was cancelled, or ran out of time." if first.sample.unfinished else "The first run failed."
    report = _report(row, [first], None, notes=_idle_notes(row.unexercised), why=why)
    return could_not_tell(f"Its workflows could not be compared. {why}", first.sample.url, report)


def after_two(
    repo: Repo, row: VerificationRow, first: Side, second: Side, ignored: Sequence[str], held: Iterable[str]
) -> Verdict:
    """`held` are the jobs that the builds' plans left out."""
    idle = sorted({*row.workflows, *row.unexercised} - first.sample.runs.keys())
    sides, url = [first, second], second.sample.url
    if second.sample.unfinished or not second.sample.conclusions:
        why = "The second run never started, was cancelled, or ran out of time."
        report = _report(row, sides, None, notes=_idle_notes(idle), why=why)
        return could_not_tell(f"Its workflows could not be compared. {why}", url, report)
    hints = Hints(_hints(first), _hints(second))
    with TemporaryDirectory(prefix="mergebot-twice-") as temporary:
        folders = Path(temporary, "first"), Path(temporary, "second")
        notes, outputs = _unpack_all(repo, sides, folders, ignored)
        findings = [*_conclusions(first.sample, second.sample), *compare_trees(*folders, _ASKED, hints)]
    notes += [
        f"The job {job} was not asked for: it runs a step with outside effects that is not verified." for job in held
    ]
    notes = [*_idle_notes(idle), *notes, *hints.not_opened, "Whatever the workflows changed outside their artifacts."]
    report = _report(row, sides, not findings, notes=notes, findings=findings, outputs=outputs)
    ran = listed(sorted(first.sample.runs)) or "CI"
    rest = f" Not exercised, for want of a run on builds: {listed(idle)}." if idle else ""
    if findings:
        where = f"in {code(findings[0].where, limit=100)}, {code(findings[0].summary)}"
        return Verdict(VerificationState.FAILED, f"Two runs of {ran} differ: {where}{rest}", url, report)
    return Verdict(VerificationState.VERIFIED, f"Two runs of {ran} agree in all that was compared.{rest}", url, report)


def _conclusions(first: Sample, second: Sample) -> list[Finding]:
    names = sorted({*first.conclusions, *second.conclusions})
    pairs = [(name, *(one.conclusions.get(name, "absent") for one in (first, second))) for name in names]
    return [
        finding(_ASKED, Cause.EXIT_STATUS, name, f"It ended as {one}, and then as {other}.", f"-{one}\n+{other}")
        for name, one, other in pairs
        if one != other
    ]


def _unpack_all(
    repo: Repo, sides: Sequence[Side], folders: Sequence[Path], ignored: Sequence[str]
) -> tuple[list[str], list[list[Output]]]:
    """Returns what was left out, and each side's files. An artifact is left out of both sides, or of neither."""
    listings = [_artifacts(repo, side) for side in sides]
    patterns = ["*".join(map(escape, pattern.split("*"))) for pattern in ignored]
    notes, room, opened = [], _IN_ALL, 0
    outputs: list[list[Output]] = [[] for _ in sides]
    for folder in folders:
        folder.mkdir()
    for name in sorted({name for listing in listings for name in listing}):
        try:
            if any(fnmatchcase(name.partition("/")[2], pattern) for pattern in patterns):
                raise Unopened("is named in `gate.ignore_artifacts`")
            if (opened := opened + 1) > _MOST_ARTIFACTS or room <= 0:
                raise Unopened(f"is past the limit of {_MOST_ARTIFACTS} artifacts and {_IN_ALL // 2**20} MiB")
            contents = [_contents(repo, one.get(name), side) for one, side in zip(listings, sides, strict=True)]
        except Unopened as error:
            notes.append(f"The artifact {name} {error}, so it was not compared.")
            continue
        for files, folder, rows in zip(contents, folders, outputs, strict=True):
            for path, content in files.items():
                room -= len(content)
                _write(folder, f"{name}/{path}", content)
                digest = f"sha256:{sha256(content).hexdigest()}"
                rows.append(Output(path=f"{name}/{path}", digest=digest, size=len(content)))
    return notes, outputs


def _artifacts(repo: Repo, side: Side) -> dict[str, Artifact]:
    """By workflow and name, less what is bound to differ between builds."""
    return {
        f"{workflow}/{re.sub(rf'(?<![0-9]){run.id}(?![0-9])', 'RUN', _neutral(one.name, side))}": one
        for workflow, run in side.sample.runs.items()
        for one in repo.artifacts(run.id)
    }


def _contents(repo: Repo, artifact: Artifact | None, side: Side) -> dict[str, bytes]:
    if artifact is None:
        return {}
    archive = repo.download(artifact.id, _LARGEST) if artifact.size <= _LARGEST else None
    if archive is None:
        raise Unopened(f"is gone, or larger than {_LARGEST // 2**20} MiB")
    return {
        _neutral(path, side): content
        if b"\0" in content
        else _neutral(content.decode("latin-1"), side).encode("latin-1")
        for path, content in files_in(archive, _LARGEST).items()
    }


def _neutral(text: str, side: Side) -> str:
    """Each build has a commit and a branch of its own, which is no fault of the workflow's."""
    commit = side.build.commit
    return re.sub(rf"{commit[:7]}[0-9a-f]*", "COMMIT", text).replace(side.build.key, "BUILD")


def _write(folder: Path, path: str, content: bytes) -> None:
    """A name that cannot be a path beneath the folder gets a stand-in, so that its content is still compared."""
    try:
        if {"", ".", ".."} & set(path.split("/")) or path.count("/") > 64:
            raise ValueError(path)
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
    except (OSError, ValueError):
        (folder / f"oddly-named-{sha256(path.encode(errors='replace')).hexdigest()[:16]}").write_bytes(content)


def _hints(side: Side) -> RunHints:
    runs = side.sample.runs.values()
    return RunHints(
        (), min((run.started_at for run in runs), default=None), max((run.at for run in runs), default=None)
    )


def _idle_notes(workflows: Sequence[str]) -> list[str]:
    return [f"The workflow {name} was not exercised: it does not run on builds." for name in workflows]


def _report(
    row: VerificationRow,
    sides: Sequence[Side],
    answer: bool | None,
    *,
    notes: Sequence[str],
    why: str = "",
    findings: Sequence[Finding] = (),
    outputs: Sequence[list[Output]] = ([], []),
) -> Report:
    runs = [
        Run(
            label=f"{label} build",
            question=_ASKED,
            exit_status=None if side.sample.unfinished else int(not side.sample.passed),
            seconds=max((max(run.at - run.started_at, 0) for run in side.sample.runs.values()), default=0),
            output="".join(f"{name}: {end}\n" for name, end in sorted(side.sample.conclusions.items())),
            outputs=files,
        )
        for label, side, files in zip(("first", "second"), sides, outputs, strict=False)
    ]
    return Report(
        command=", ".join(sorted(sides[0].sample.runs) if sides else row.unexercised) or "CI",
        commit=row.head,
        idempotent=answer,
        reasons={_ASKED: why} if why else {},
        findings=list(findings),
        runs=runs,
        not_observed=list(notes),
    )
