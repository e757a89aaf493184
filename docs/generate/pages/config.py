"""The keys of the config file, from its model."""

from typing import get_args

from pydantic import TypeAdapter

from docs.generate import source
from docs.generate.markdown import and_default, block, bullets, code, table
from mergebot.config import CONFIG_PATH, document, model, reader, times, values
from mergebot.config.schema import written_default
from mergebot.footprint import globs
from mergebot.planning.ci import verdicts
from mergebot.planning.commit_messages import PLACEHOLDERS
from mergebot.planning.facts import OWN_CHECK
from mergebot.planning.model import Method

_VALUES = {
    values.AnyMethod: f"one of {code(*Method)}",
    values.Command: "command",
    values.Commands: "commands",
    values.Date: "date",
    values.Duration: "duration",
    values.Each: "`package`, or [globs](#globs)",
    values.Globs: "[globs](#globs)",
    values.Image: "name",
    values.Kinds: f"any of {code(*values.KINDS)}",
    values.Label: "label",
    values.Labels: "labels",
    values.Logins: "logins",
    values.Only: "`pull_request`",
    values.Rate: "percentage",
    values.Reuse: "switch, or `auto`",
    values.Switch: "switch",
    values.Template: "[template](#templates)",
    values.Text: "text",
    values.Texts: "names",
    values.Variables: "names",
    values.Workflow: "file name",
    times.Days: "days of the week",
    times.Moment: "time",
    times.Zone: "name",
    dict[values.Workflow, values.Text]: "text by file name",
}

_FIRST_EXAMPLE = """
method: squash
ignore: ["docs/**"]
jobs:
  "test ({package})": {each: package}
  lint: {}
  changelog: {only: pull_request}
"""
_EXAMPLES = {
    "jobs": """
jobs:
  "test ({package})": {each: package}                  # one check for each package
  "types {package}": {each: package, checks: Types}    # one check for all the packages in the plan
  api-matrix: {package: api, checks: "tests / api-*"}  # every check of a matrix
  md5: {package: md-5, workflow: md5.yml}              # a workflow's whole run
  server: {paths: ["server/**"]}                       # reads exactly these files
  tests: {paths: ["**", "!docs/**"]}                   # reads all but these
  spelling: {inputs: ["**"], expires: 7d}              # reads every file, even ignored ones
""",
    "packages": """
packages:
  api: {paths: ["services/api/**"], needs: [core]}
  core: {paths: ["libs/core/**"]}
""",
    "steps": """
steps:
  wheel: {run: python -m build, inputs: ["src/**", pyproject.toml], outputs: "dist/*"}
  staging: {run: ./provision.sh, probe: ./list.sh, reset: ./destroy.sh, urls: [API_URL]}
""",
    "quarantine": """
quarantine:
  - {test: "tests.test_cart::test_total*", until: "2030-01-31", reason: It races with the clock}
  - {job: e2e, until: "2030-01-15"}
""",
    "freeze": """
freeze:
  - {start: "2030-12-23 17:00", end: "2031-01-01", zone: Europe/Berlin, reason: Holidays}
  - {start: Fri 16:00, end: Mon 08:00, zone: America/New_York}
  - {days: [mon, tue, wed, thu], start: "22:00", end: "06:00"}
""",
}
_NOTES = {
    "jobs": bullets(
        "If no job here runs on builds, the jobs are the branch's required checks, less those marked "
        "`only: pull_request`. Otherwise the jobs here decide what is built. The required checks must still be green "
        "on the pull request, and one that is red on a build stops the change.",
        "With `each` or `package`, `{package}` in `checks`, `workflow`, `inputs` and `paths` stands for the "
        "package's name.",
        f"`only` cannot go with {code(*reader._FOR_BUILDS)}.",
        f"No job may use the bot's own check, `{OWN_CHECK}`.",
    ),
    "packages": "Each package also needs whatever the manifests within its `paths` depend on.",
    "steps": "Steps are read from the working tree, and not from the base branch.",
    "freeze": f"There may be up to {reader._MOST_FREEZES} windows. Windows that touch or overlap count as one.",
    "timeouts": "An outage of GitHub is held against no change. No build times out until `start` has passed since "
    f"GitHub last failed to answer, and after an outage of {source.span(verdicts._LONG_OUTAGE)} or more, "
    "`finish` begins again too.",
}


def page():
    yield "# The config file"
    yield (
        f"mergebot reads `{CONFIG_PATH}` from the base branch, so a pull request cannot change the rules that it is "
        "tested under. The file is optional, and so is every top-level key. Without it, the jobs are the branch's "
        "required checks, and each reads the whole tree."
    )
    yield block(_FIRST_EXAMPLE, "yaml")
    yield (
        "[`mergebot config check`](commands.md#mergebot-config) says what is wrong with a file. There are "
        "[more examples](../../config/examples), and [a schema](../../config/mergebot.schema.json) for editors."
    )
    yield "## Top level"
    yield _keys(model.Config)
    sections = {key: found for key, field in model.Config.model_fields.items() if (found := _section(field))}
    for key in dict.fromkeys(["jobs", "packages", "steps", *sections]):
        yield from _chapter(key, sections[key])
    yield from _templates()
    yield from _globs()
    yield from _ways_to_write_values()


def _section(field):
    """The model of a key that has keys of its own."""
    kinds = (field.annotation, *get_args(field.annotation))
    return next((kind for kind in kinds if kind in model.Section.__subclasses__()), None)


def _heading(key):
    return key.replace("_", " ").capitalize()


def _chapter(key, section):
    empty = model.Config.model_fields[key].default
    shape = {dict: "maps each name to", tuple: "is a list, and each entry has"}.get(type(empty), "has")
    yield f"## {_heading(key)}"
    yield f"{section.__doc__} `{key}` {shape} these keys:"
    yield _keys(section)
    if key in _NOTES:
        yield _NOTES[key]
    if key in _EXAMPLES:
        yield block(_EXAMPLES[key], "yaml")


def _keys(section):
    rows = []
    for key, field in section.model_fields.items():
        meaning, default = and_default(source.described(key, field.description))
        if written := written_default(field):
            default = code(written)
        if _section(field):
            value = f"see [{_heading(key)}](#{key.replace('_', '-')})"
        else:
            value = _value(section.__annotations__[key])
        rows.append((code(key), value, "required" if field.is_required() else default, meaning))
    return table(["Key", "Value", "Default", "Meaning"], rows)


def _value(annotation):
    kind = get_args(annotation)[0] if type(None) in get_args(annotation) else annotation
    return _VALUES.get(kind) or "{minimum} to {maximum:,}".format_map(TypeAdapter(kind).json_schema())


def _templates():
    yield "## Templates"
    yield (
        f"`squash_message` and `merge_message` may have up to {values._LONGEST_TEMPLATE:,} characters, with these "
        "placeholders. Write `{{` and `}}` for braces."
    )
    yield table(["Placeholder", "Value"], [(code(f"{{{name}}}"), words) for name, words in PLACEHOLDERS.items()])
    yield block("squash_message: |\n  {title} (#{number})\n\n  {body}\n\n  Pull-Request: {url}", "yaml")


def _globs():
    yield "## Globs"
    yield "Globs are those of GitHub Actions' path filters, and match a whole path from the repository's root."
    yield bullets(*source.listed(globs))
    yield (
        "A leading `/` or `./` is dropped, and `docs/` means `docs/**`. `{a,b}` and `..` are refused. In `inputs` and "
        "`paths`, a folder's plain name also means all that is in it. In `ignore` it matches nothing, as for GitHub."
    )


def _ways_to_write_values():
    units = {}
    for spelling, seconds in values._UNITS.items():
        units.setdefault(seconds, spelling)
    yield "## Ways to write values"
    yield bullets(
        "One value stands for a list of one, and `jobs` may be a list of names. A key with no value has its default.",
        "Names are read as written, so `3.10` and `on` are text. Quote text that starts with `*`, `!`, `@` or `{`.",
        f"A switch is one of {code(*values._SWITCHES)}. Switches and choices take any letter case.",
        f"A duration runs from 1 second to {values._MOST_DAYS:,} days. Its units are {code(*units.values())}, or their "
        "names, as in `1h30m` or `2 days`.",
        f"A name or a glob has at most {values._LONGEST:,} characters. A label has at most "
        f"{values._LONGEST_LABEL}, and no comma.",
        "YAML's anchors and merge keys work. Top-level keys that start with `x-` are ignored, as a place to keep "
        "anchors. Duplicate keys, a second document and custom tags are refused.",
        f"The file is UTF-8, or UTF-16 with a byte order mark. It may have {document.MAX_BYTES / 2**20:g} MiB, "
        f"{document.MAX_DEPTH} levels of nesting, and {document.MAX_VALUES:,} keys and values with aliases written "
        f"out. Long text counts once more for every {document._CHARACTERS_A_VALUE} characters.",
        f"Up to {reader._MOST_PROBLEMS} problems are reported at once.",
    )
