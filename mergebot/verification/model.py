"""The verification report. It is stored as JSON, and format 1 must open in every later release.

Every text and list is bounded: what is too long is cut when the model is built. So mask a text (see `masking`)
before it goes in, or the cut may leave half of a secret that the masker no longer knows.
"""

import json
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StrictBool, ValidationError

from mergebot.verification.plain import head, plain, tail

MAX_REPORT_BYTES = 16 * 2**20
"""Size of a verification report. A larger one is refused."""
MAX_FINDINGS = 100
"""Findings in a report. The rest are left out."""
MAX_RUNS = 40
"""Runs in a report. The rest are left out."""
MAX_ROWS = 100
"""Writes of a run, its outputs, and things not observed, each in one report. The rest are left out."""
MAX_OUTPUT = 4000
"""Characters of what a run or its probe printed. A report keeps the end of the one, and the start of the other."""
_MAX_DIFF = 3000
"""Characters in a finding's diff. The rest is cut."""


class BadReport(ValueError):
    """The bytes are not a report that this release can read."""


class Question(StrEnum):
    """Each value is also the name of the report's field that holds the answer."""

    IDEMPOTENT = "idempotent"
    REPRODUCIBLE = "reproducible"
    RESUMABLE = "resumable"
    CONCURRENT = "concurrent"


class Cause(StrEnum):
    TIMESTAMP = "timestamp"  # a time in an output differs
    FILE_ORDER = "file_order"  # the same things come in another order
    EMBEDDED_PATH = "embedded_path"  # an output holds the folder in which the step ran
    RANDOM_ID = "random_id"  # an output holds a generated id
    APPENDED_LINES = "appended_lines"  # a file grew
    SECOND_RESOURCE = "second_resource"  # the probe or an SQLite file shows more than before
    REPEATED_CREATE = "repeated_create"  # an HTTP request created something again
    EXIT_STATUS = "exit_status"  # a later run ended differently
    NEW_FILE = "new_file"  # only the later run left this file
    MISSING_FILE = "missing_file"  # only the first run left this file
    MODE = "mode"  # a file's permissions differ
    OWNERSHIP = "ownership"  # a file's owner differs
    UNKNOWN = "unknown"  # the bytes differ, for no reason that mergebot knows


def _known_cause(value: object) -> object:
    """A later release may name more causes."""
    return Cause.UNKNOWN if isinstance(value, str) and value not in set(Cause) else value


def _line(limit: int) -> BeforeValidator:
    return BeforeValidator(lambda text: head(plain(text).replace("\n", " "), limit) if isinstance(text, str) else text)


def _block(limit: int, *, end: bool = False) -> BeforeValidator:
    return BeforeValidator(lambda text: (tail if end else head)(plain(text), limit) if isinstance(text, str) else text)


def _first(count: int) -> BeforeValidator:
    return BeforeValidator(lambda items: items[:count] if isinstance(items, list | tuple) else items)


Name = Annotated[str, _line(200)]
Line = Annotated[str, _line(600)]
Number = Annotated[int, Field(gt=-(2**63), lt=2**63)]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="ignore", allow_inf_nan=False)


class Finding(_Part):
    question: Question  # the question that it answers with no
    cause: Annotated[Cause, BeforeValidator(_known_cause)]  # one of the causes below
    where: Line  # a file, `probe` or a request. `!` leads into an archive, as in `dist/a.whl!pkg/x.py`
    summary: Line  # what differs, in a sentence
    diff: Annotated[str, _block(_MAX_DIFF)] = ""  # lines that start with `-` (first run), `+` (second) or a space
    remedy: Line = ""  # what to do about it


class Write(_Part):
    """An HTTP request that may have changed something."""

    method: Name  # its HTTP method
    url: Line  # its path, after the name of the variable that holds the base URL
    status: Number | None = None  # the answer's status, or null if there was none
    idempotency_key: Name | None = None  # a fingerprint of its idempotency key, or null
    fault: Name | None = None  # what the proxy did to it on purpose, or null


class Output(_Part):
    path: Line  # the file
    digest: Name  # a hash of its content
    size: Number | None = None  # its size in bytes, or null


class Run(_Part):
    label: Name  # which run it was, in words
    question: Question  # the question that it was made for
    exit_status: Number | None = None  # null if it was killed, or ran out of time
    seconds: float = 0  # how long it took
    output: Annotated[str, _block(MAX_OUTPUT, end=True)] = ""  # the end of what it printed
    probe: Annotated[str, _block(MAX_OUTPUT)] | None = None  # the start of what the probe printed after it, or null
    writes: Annotated[list[Write], _first(MAX_ROWS)] = []  # its HTTP writes
    outputs: Annotated[list[Output], _first(MAX_ROWS)] = []  # the files that were compared


class Report(_Part):
    """An answer of None means "could not tell" if its question is in `asked`, and "not asked" otherwise."""

    format: Literal[1] = 1  # always 1
    step: Name | None = None  # the step's name, or null for a bare command
    command: Annotated[str, _block(4000)]  # the command that was run
    digest: Name | None = None  # the step's digest, or null
    definition_digest: Name | None = None  # the digest of the step's name and keys alone, or null
    commit: Name | None = None  # the commit that was checked out, or null
    uncommitted: StrictBool = False  # whether the tree had edits or new files that `commit` lacks
    made_at: Name | None = None  # when, such as `2026-12-31T09:30:00Z`, or null
    of_workflows: StrictBool = False  # whether it compares two runs of CI, which `command` then names
    asked: Annotated[list[Question], AfterValidator(lambda asked: list(dict.fromkeys(asked)))] = [Question.IDEMPOTENT]
    """The questions asked, among the next four fields."""
    idempotent: StrictBool | None  # whether a second run, on what the first left, changes nothing
    reproducible: StrictBool | None = None  # whether two runs in new clones give the same files
    resumable: StrictBool | None = None  # whether a run that is killed, and run again, ends as an undisturbed one does
    concurrent: StrictBool | None = None  # whether two runs at once leave what one does
    only_checks: StrictBool = False  # whether it passed twice, and neither declares nor left anything to compare
    reasons: dict[Question, Line] = {}  # for each question that could not be answered, why
    grounds: dict[Question, Line] = {}  # for each question, what was compared and tried
    kills: Number | None = None  # how many kills landed, or null if none was asked for
    findings: Annotated[list[Finding], _first(MAX_FINDINGS)] = []  # one for each cause of a difference
    on_the_base: Annotated[list[Finding], _first(MAX_FINDINGS)] = []  # findings that two runs of the base show too
    runs: Annotated[list[Run], _first(MAX_RUNS)] = []  # each run that was made
    not_observed: Annotated[list[Line], _first(MAX_ROWS)] = []  # sentences on what was not seen, or not opened
    noted: Annotated[list[Line], _first(MAX_ROWS)] = []
    """Sentences on what differs and counts for nothing, such as logs."""

    def answer(self, question: Question) -> bool | None:
        answer: bool | None = getattr(self, question.value)
        return answer

    def was_asked(self, question: Question) -> bool:
        return question in self.asked or self.answer(question) is not None

    def as_json(self) -> str:
        return self.model_dump_json(indent=2)

    @classmethod
    def parse(cls, data: str | bytes) -> Self:
        """Read a report that anyone may have written. Raises `BadReport`."""
        if len(data) > MAX_REPORT_BYTES:
            raise BadReport(f"The report is larger than {MAX_REPORT_BYTES // 2**20} MiB.")
        try:
            fields: Any = json.loads(data)
        except (ValueError, RecursionError) as error:
            raise BadReport(f"The report is not JSON: {head(plain(str(error)), 200)}.") from None
        if not isinstance(fields, dict) or type(fields.get("format")) is not int:
            raise BadReport("This is not a verification report: it has no `format` number.")
        if fields["format"] != 1:
            raise BadReport(f"The report has format {head(str(fields['format']), 20)}; this release reads format 1.")
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            first = error.errors()[0]
            field = head(plain(".".join(map(str, first["loc"]))), 100)
            raise BadReport(f"The report's field `{field}` is wrong: {first['msg']}.") from None


REMEDIES = {
    Cause.TIMESTAMP: "Leave the time out, keep the one that is there, or take it from the commit "
    "(`git log -1 --format=%ct`) instead of the clock.",
    Cause.FILE_ORDER: "Sort before writing. Directory listings, sets and parallel jobs have no fixed order.",
    Cause.EMBEDDED_PATH: "Record paths relative to the project, or leave the file out of the outputs if it is a cache.",
    Cause.RANDOM_ID: "Derive the id from the inputs (a hash of the content, a fixed seed), or keep the one that "
    "exists. Keep temporary names out of outputs.",
    Cause.APPENDED_LINES: "Write the whole file each time (`>` for `>>`), or add a line only if it is not there yet.",
    Cause.SECOND_RESOURCE: "Give the resource a fixed name and create it only if it is absent (an upsert, a PUT, "
    "`IF NOT EXISTS`), or send an idempotency key that is derived from the inputs.",
    Cause.REPEATED_CREATE: "Send the same Idempotency-Key with every attempt, derived from the inputs, or look the "
    "resource up before creating it.",
    Cause.EXIT_STATUS: "The run's output says why it failed. If it met work that was already done, check for that "
    "first and count it as success.",
    Cause.NEW_FILE: "Give outputs fixed names, and remove what an earlier run left before writing.",
    Cause.MISSING_FILE: "Write every output on every run. Write to a temporary name and rename, so that half-done "
    "work is not taken for done.",
    Cause.MODE: "Set modes explicitly (`chmod 644`, `install -m`, `tar --mode`) rather than leaving them to the umask.",
    Cause.OWNERSHIP: "Record a fixed owner: `tar --owner=0 --group=0 --numeric-owner`, `zip -X`.",
    Cause.UNKNOWN: "Look for what the step reads besides its inputs: the clock, the network, a counter, its own "
    "earlier output. `diffoscope` opens more formats.",
}


def finding(question: Question, cause: Cause, where: str, summary: str, diff: str = "") -> Finding:
    """A finding with the usual remedy."""
    return Finding(question=question, cause=cause, where=where, summary=summary, diff=diff, remedy=REMEDIES[cause])
