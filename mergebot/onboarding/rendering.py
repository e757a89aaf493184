"""The text of the config that `init` writes."""

import json
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import yaml

from mergebot.config import ConfigError, read_config
from mergebot.config.parsing import decode
from mergebot.onboarding.mapping import Entry, Section
from mergebot.planning.text import printable

_WIDTH = 120
_FROM_WORKFLOWS = ("discover", "filtered_out", "prose", "written_for", "jobs")

_HEAD = """\
# mergebot's settings, read from the base branch. `mergebot init` wrote this from the repository's workflows.
# Review it: a job's `package` is your claim that the job reads no other packages than that one and those it needs.
# `mergebot footprint BASE HEAD` shows which jobs a change needs, and why.

# label: merge-queue  # the label that puts a pull request in the queue
# method: squash      # merge, squash or rebase
# runners: 20         # CI jobs that the queue may have going at once
"""

_NO_JOBS = """\
# No workflow was found that can test builds, so the jobs are the branch's required checks.
# Whatever runs them must run on pushes to `mergebot/**`. To name them here instead:
# jobs:
#   test: {}"""


def render_config(
    sections: Sequence[Section],
    *,
    ignored: Sequence[str],
    ignorable: Sequence[str],
    prose: Sequence[str],
    discover: Sequence[str],
    written_for: Mapping[str, str],
) -> str:
    lines = [_HEAD]
    if discover:
        lines += [*_comment("The kinds of package to look for."), f"discover: {_value(discover)}", ""]
    if ignored:
        lines += _comment("No workflow's path filter lets these through, so a change to them alone needs no build.")
        lines += ["filtered_out:", *(f"  - {_value(pattern)}" for pattern in ignored), ""]
    elif ignorable:
        lines += _comment(
            "No job reads an ignored file, so a change to it alone lands untested. These look like prose. "
            "Ignore those that no check reads: mind spell checkers, formatters and link checkers."
        )
        lines += ["# ignore:", *(f"#   - {_value(pattern)}" for pattern in ignorable), ""]
    if prose:
        lines += _comment("A package's job does not read these. Other jobs do.")
        lines += ["prose:", *(f"  - {_value(pattern)}" for pattern in prose), ""]
    if not any(section.entries for section in sections):
        return "\n".join([*lines, _NO_JOBS, ""])
    if written_for:
        lines += _comment(
            "If you change what one of these workflows tests, or its path filters, builds run all of it until you run "
            "`mergebot init --apply --force`."
        )
        lines += ["written_for:", *(f'  {_value(file)}: "{value}"' for file, value in written_for.items()), ""]
    lines += _comment("The workflows skip these jobs by name.")
    lines.append("jobs:")
    for section in sections:
        lines += _section(section)
    return "\n".join(lines).rstrip() + "\n"


def with_own_settings(config: str, earlier: bytes) -> str | None:
    """Adds the earlier config's other top-level keys, as they were written. None if the result would not be valid."""
    try:
        text = decode(earlier, "strict")
        root = yaml.compose(text)
        if root is None:
            return config
        if not isinstance(root, yaml.MappingNode) or root.flow_style:
            return None
        whole = "\n\n".join([config.rstrip(), *_own_settings(root, text.split("\n"), config.split("\n"))]) + "\n"
        read_config(whole.encode(errors="replace"))
    except (ConfigError, yaml.YAMLError, ValueError, RecursionError):
        return None
    return whole


def _own_settings(root: yaml.MappingNode, lines: list[str], written: list[str]) -> Iterator[str]:
    """Each with the comments above it, less those that `init` writes anyway."""
    starts = [key.start_mark.line for key, _ in root.value]
    for index, start in enumerate(starts):
        while start and lines[start - 1].startswith("#"):
            starts[index] = start = start - 1
    for (key, _), (start, end) in zip(root.value, pairwise([*starts, len(lines)]), strict=True):
        if key.value not in _FROM_WORKFLOWS:
            own = (line for line in lines[start:end] if not (line.startswith("#") and line in written))
            yield textwrap.dedent("\n".join(own)).strip("\n")


def _section(section: Section) -> Iterator[str]:
    speaks_for_itself = len(section.entries) == 1 and "workflow" in section.entries[0].settings
    if section.remarks or not speaks_for_itself:
        yield from _comment(" ".join([f"From {section.workflow.file}.", *section.remarks]), "  ")
    for entry in section.entries:
        yield from _comment(entry.remark, "  ")
        yield from _entry(entry)


def _entry(entry: Entry) -> Iterator[str]:
    settings = {key: value for key, value in entry.settings.items() if (key, value) != ("checks", [entry.name])}
    if "workflow" in settings:
        settings = dict(entry.settings)  # without `checks` it would mean the whole run
    pairs = [f"{key}: {_value(value)}" for key, value in settings.items()]
    line = f"  {_value(entry.name)}: {{{', '.join(pairs)}}}"
    if len(line) <= _WIDTH:
        yield line
        return
    yield f"  {_value(entry.name)}:"
    for pair, (key, value) in zip(pairs, settings.items(), strict=True):
        if isinstance(value, str | bool) or len(pair) + 4 <= _WIDTH:
            yield f"    {pair}"
        else:
            yield from (f"    {key}:", *(f"      - {_value(item)}" for item in value))


def _value(value: str | bool | Sequence[str]) -> str:
    if isinstance(value, bool):
        return json.dumps(value)
    if not isinstance(value, str):
        return _value(value[0]) if len(value) == 1 else f"[{', '.join(map(_value, value))}]"
    is_plain = re.fullmatch(r"[A-Za-z][\w./-]*", value) and yaml.safe_load(value) == value
    return value if is_plain else json.dumps(value, ensure_ascii=not value.isprintable())


def _comment(text: str, indent: str = "") -> list[str]:
    start = f"{indent}# "
    return textwrap.wrap(printable(text), _WIDTH, initial_indent=start, subsequent_indent=start, break_on_hyphens=False)
