"""A remedy for the tool that made a difference. Where no tool is recognised, the remedy names none."""

import re
from typing import NamedTuple

from mergebot.verification.model import REMEDIES, Cause, Finding, Question


class _Remedy(NamedTuple):
    causes: tuple[Cause, ...]
    sign: str
    """Sought in the finding's place and diff, the command and what it printed."""
    words: str
    place: str = ""
    """If given, the finding's place must match it too."""


_PATH, _TIME, _STATUS = (Cause.EMBEDDED_PATH,), (Cause.TIMESTAMP,), (Cause.EXIT_STATUS,)
_ANY = tuple(cause for cause in Cause if cause not in (Cause.EXIT_STATUS, Cause.REPEATED_CREATE))
_TERRAFORM = r"\b(terraform|tofu|opentofu)\b"
_TESTS = r"\b(pytest|unittest|jest|vitest|mocha|rspec|(go|cargo|npm|make) test)\b|AssertionError|(?-i:\bFAIL(ED)?\b)"
_NO_TEXT = r"^(?!.*\.(txt|json|ya?ml|html?|md|js|map|py|log|xml)$)"
_EPOCH = "`export SOURCE_DATE_EPOCH=$(git log -1 --format=%ct)`"

_BY_TOOL = (
    _Remedy(
        _ANY,
        "",
        "The second apply changed the state, and `plan` shows why. Replace `timestamp()` and `uuid()` with "
        "`time_static` or `random_uuid` resources, or list the attribute in `lifecycle { ignore_changes }`.",
        r"\.tfstate",
    ),
    _Remedy(
        (*_TIME, Cause.RANDOM_ID),
        _TERRAFORM,
        "`timestamp()` and `uuid()` are new in every apply. Use `time_static` or `random_uuid` resources, or list the "
        "attribute in `lifecycle { ignore_changes }`.",
    ),
    _Remedy(
        _ANY,
        "",
        "This is Sphinx's cache, and no part of the site. Move it with `sphinx-build -d DIR`, and leave it out of the "
        "outputs.",
        r"doctree|environment\.pickle",
    ),
    _Remedy(
        _ANY,
        "",
        "This is Cargo's own bookkeeping. Name only the built programs as outputs.",
        r"(^|/)target/(.*/)?(\.fingerprint/|incremental/|\.rustc_info|[^/]*\.d$)",
    ),
    _Remedy(
        _PATH, "", "Python records each source's path. Leave `.pyc` files out, or use `compileall -s DIR`.", r"\.pyc$"
    ),
    _Remedy(_PATH, "", "Have the bundler write the source map's paths relative to the project.", r"\.map$"),
    _Remedy(
        _PATH,
        r"\b(cargo|rustc)\b|\.rs\b|Finished .* target\(s\)",
        'Build with `RUSTFLAGS="--remap-path-prefix=$PWD=."`, and do not use `env!("CARGO_MANIFEST_DIR")`.',
        _NO_TEXT,
    ),
    _Remedy(_PATH, r"\bgo (build|install)\b|\.go\b", "Build with `go build -trimpath`.", _NO_TEXT),
    _Remedy(_PATH, r"\b(gcc|clang|cc)\b|[gc]\+\+ |\.(c|cpp)\b", "Compile with `-ffile-prefix-map=$PWD=.`.", _NO_TEXT),
    _Remedy(_TIME, r"\b(sphinx|mkdocs)\b", f"The site's generator takes its date from {_EPOCH}."),
    _Remedy(
        _STATUS,
        r"django\.db\.|manage\.py migrate|\balembic\b",
        "A migration's changes and the record of it were not made in one transaction, or it was run again. Make it "
        "safe to repeat (`IF NOT EXISTS`). After a crash, check the schema, and mark the migration as applied "
        "(Django's `migrate --fake`, or `alembic stamp`).",
    ),
    _Remedy(
        _STATUS,
        r"state lock",
        "The state is still locked. Wait with `-lock-timeout`, and after a crash free it with `force-unlock`.",
    ),
    _Remedy(
        _STATUS,
        _TESTS,
        "A test fails on what an earlier run left. Give each run its own files and data, or clear them first.",
    ),
    _Remedy(_STATUS, r"mkdir:.*exists", "Use `mkdir -p`, which accepts a folder that exists."),
    _Remedy(_STATUS, r"\b(table|relation|index) \S+ already exists", "Create it with `IF NOT EXISTS`."),
    _Remedy(_STATUS, r"tag '.*' already exists", "Tag only if `git rev-parse --verify TAG` fails."),
    _Remedy(
        (Cause.REPEATED_CREATE,),
        "",
        "If the action takes a `ClientToken`, pass one derived from MERGEBOT_IDEMPOTENCY_KEY, since the SDK makes a "
        "new one for each call. Otherwise look the resource up by name or tag first.",
        r" \([A-Z]\w+\)$",
    ),
)
_BY_QUESTION = {
    Question.RESUMABLE: "Do each piece of work and record it as done in one step: in one transaction, or by writing to "
    "a temporary name and renaming. Otherwise make the work safe to repeat.",
    Question.CONCURRENT: "Let one run in at a time: `flock`, the database's lock, or a `concurrency` group in CI.",
}
_OF_ANY_RUN = (Cause.SECOND_RESOURCE, Cause.REPEATED_CREATE)


def advised(finding: Finding, context: str) -> Finding:
    """`context` is the command, and what it printed."""
    disturbed = None if finding.cause in _OF_ANY_RUN else _BY_QUESTION.get(finding.question)
    # What a kill or a rival damaged is not put right by a compiler's flag, but a tool's own error says more.
    by_tool = not disturbed or (finding.cause is Cause.EXIT_STATUS and finding.question is Question.RESUMABLE)
    fitting = (remedy.words for remedy in _BY_TOOL if by_tool and _fits(remedy, finding, context))
    return finding.model_copy(update={"remedy": next(fitting, disturbed or finding.remedy)})


def _fits(remedy: _Remedy, finding: Finding, context: str) -> bool:
    """A remedy that the file's format gave, such as gzip's, yields only to one that the place gives."""
    if finding.cause not in remedy.causes or not re.search(remedy.place, finding.where):
        return False
    is_there = re.search(remedy.sign, f"{finding.where}\n{finding.diff}\n{context}", re.IGNORECASE)
    return not remedy.sign or bool(is_there and finding.remedy == REMEDIES[finding.cause])
