"""The examples on every page fit the product, and the output that they show is real."""

import ast
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from functools import cache
from itertools import dropwhile, groupby
from pathlib import Path

import click
import pytest
import yaml

from docs.generate import names, path_of
from mergebot import settings
from mergebot.cli import main
from mergebot.config import ConfigError, read_config
from mergebot.planning.certificate import Certificate
from mergebot.replay.workload import Workload
from mergebot.testing.sandbox import Sandbox
from mergebot.verification.model import Report
from tests.acceptance.shell import commit, git
from tests.docs.pages import PAGES, ROOT, blocks, prose, shows
from tests.docs.reader import Terminal, make_the_shop
from tests.plan.test_workflows import actionlint  # noqa: F401

TEXTS = {str(page.relative_to(ROOT)): page.read_text(encoding="utf-8") for page in PAGES}
MOST_WORDS = 22_000


def each(language, but=None):
    found = [(name, block) for name, text in TEXTS.items() for block in blocks(text) if name != but]
    wanted = [pytest.param(block, id=f"{name}:{block.line}") for name, block in found if block.language == language]
    return pytest.mark.parametrize("block", wanted)


@cache
def source(*folders):
    files = [
        ROOT / name for name in git(ROOT, "ls-files", "--cached", "--others", "--exclude-standard", *folders).split()
    ]
    return "\n".join(file.read_text(errors="replace") for file in files if file.is_file())


def test_the_pages_that_people_write_are_short():
    generated = {path_of(name) for name in names()}
    words = {name: len(text.split()) for name, text in TEXTS.items() if ROOT / name not in generated}
    assert sum(words.values()) < MOST_WORDS, words


def test_every_block_has_a_language_that_is_checked_or_needs_no_check():
    known = {"yaml", "json", "sh", "console", "", "text", "diff", "mermaid", "python"}
    assert [(name, one.line) for name, text in TEXTS.items() for one in blocks(text) if one.language not in known] == []
    assert [name for name, text in TEXTS.items() if re.search("^ *(```|~~~)", prose(text), re.MULTILINE)] == []


# YAML


def as_workflow(text):
    """Puts steps, or some of a job's keys, or some of a workflow's, in a whole workflow."""
    piece = yaml.load(text, yaml.BaseLoader)
    if isinstance(piece, list):
        text, piece = f"steps:\n{text}", {"steps": piece}
    if not piece.keys() & {"on", "jobs"}:
        rest = {"runs-on": "ubuntu-latest", "steps": "[run: make]"}
        text += "".join(f"{key}: {value}\n" for key, value in rest.items() if key not in piece)
        text, piece = "jobs:\n  example:\n" + textwrap.indent(text, "    "), {"jobs": {}}
    rest = {"on": "push", "jobs": "{example: {runs-on: ubuntu-latest, steps: [run: make]}}"}
    return text + "".join(f"{key}: {value}\n" for key, value in rest.items() if key not in piece)


def faults_as_workflow(text, program, folder):
    shutil.copytree(ROOT / "actions", folder / "actions")  # actionlint checks the inputs of a local action
    (folder / ".github/workflows").mkdir(parents=True)
    (folder / ".git").mkdir()
    local = re.sub(r"your-org/mergebot/(actions/\w+)@main", r"./\1", as_workflow(text))
    (folder / ".github/workflows/example.yml").write_text(local)
    outside_the_piece = r'property "[\w-]+" is not defined in object type \{\}'
    command = [program, "-oneline", "-shellcheck=", "-pyflakes=", "-ignore", outside_the_piece]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return done.stdout + done.stderr


@each("yaml")
def test_a_yaml_block_is_a_config_or_a_piece_of_a_workflow(block, request, tmp_path):
    try:
        read_config(block.text.encode())
    except ConfigError as error:
        if faults := faults_as_workflow(block.text, request.getfixturevalue("actionlint"), tmp_path):
            pytest.fail(f"As a config: {error}\nAs a workflow: {faults}")


# JSON

MODELS = {"authorised_by": Certificate, "job_minutes": Workload, "idempotent": Report}  # by a key that only it has


@each("json")
def test_a_json_block_is_valid_for_its_format(block):
    one_on_each_line = all(line.startswith("{") for line in block.text.splitlines())
    for text in block.text.splitlines() if one_on_each_line else [block.text]:
        document = json.loads(text)
        if model := next((MODELS[key] for key in MODELS if key in document), None):
            model.model_validate_json(text, extra="forbid")
        elif isinstance(document, dict):  # the code writes the other formats by hand
            assert [key for key in document if not re.search(rf'"{key}"|\b{key}[:=]', source("mergebot"))] == []


# Commands


def commands_in(text):
    """The words of each simple command in a page's shell blocks and inline code."""
    lines = [" ".join(code.split()).replace(r"\|", "|") for _, code in re.findall(r"(?s)(`+)(.+?)\1", prose(text))]
    for block in blocks(text):
        lines += block.hidden
        if block.language == "sh":
            lines += block.text.replace("\\\n", " ").splitlines()
        elif block.language == "console":
            lines += [command.replace("\\\n", " ") for command, _ in block.exchanges()]
    for line in lines:
        is_a_title = line.startswith(("mergebot report:", "mergebot build"))  # of a check run, and of a commit
        if re.search(r"(^|[ (]|bin/)(mergebot|make|python3?|pytest) ", line) and not is_a_title:
            yield from simple_commands(line)


def simple_commands(line):
    words = shlex.shlex(re.sub(r"(^|\s)#\s.*", "", line), posix=True, punctuation_chars=True)
    words.whitespace_split, words.commenters = True, ""
    for is_operator, group in groupby(words, lambda word: bool(re.fullmatch("[();<>|&]+", word))):
        if not is_operator and (command := list(dropwhile(re.compile(r"\w+=").match, group))):
            yield command


def is_placeholder(word):
    return word.isupper() or word in ("...", "…")


def faults_of_mergebot(words, command=main):
    context = click.Context(command, help_option_names=["-h", "--help"])
    options = {flag: one for one in command.get_params(context) for flag in (*one.opts, *one.secondary_opts)}
    words = iter(word.strip("[]") for word in words)
    for word in words:
        flag, _, value = word.partition("=")
        if word == "--":
            return
        if word.startswith("-") and word != "-":
            if (option := options.get(flag)) is None:
                yield f"no option {flag}"
            elif not option.is_flag and (value := value or next(words, "")):
                choices = getattr(option.type, "choices", [value])
                yield from [f"{flag} cannot be {value}"] if value not in choices and not is_placeholder(value) else []
        elif isinstance(command, click.Group) and not is_placeholder(word):
            inner = command.get_command(context, word)
            yield from faults_of_mergebot(words, inner) if inner else [f"no command {word}"]
            return


def faults_of_make(words):
    makefile = (ROOT / "Makefile").read_text()
    for word in words:
        name, is_variable, _ = word.partition("=")
        if not (f"$({name})" in makefile if is_variable else f"\n{name}:" in makefile):
            yield f"the Makefile has no {name}"


def faults_of_python(words):
    """Only of this repository's programs and files."""
    if words[0] == "-m":
        words = [words[1].replace(".", "/") + ".py", *words[2:]]
    paths = [word.partition("::")[0] for word in words if word.startswith(("benchmarks/", "tests/"))]
    missing = [path for path in paths if not is_placeholder(Path(path).stem) and not any(ROOT.glob(path))]
    yield from (f"no file {path}" for path in missing)
    if words[0].startswith("benchmarks/") and (ROOT / words[0]).is_file():
        calls = [node for node in ast.walk(ast.parse((ROOT / words[0]).read_text())) if isinstance(node, ast.Call)]
        declared = [one for one in calls if getattr(one.func, "attr", "") in ("add_argument", "option")]
        options = {"--help", *(ast.literal_eval(flag) for one in declared for flag in one.args)}
        flags = [word.strip("[]").partition("=")[0] for word in words]
        yield from (f"no option {flag}" for flag in flags if flag.startswith("--") and flag not in options)


def faults_of_commands(text):
    python = dict.fromkeys(("python", "python3", "pytest"), faults_of_python)
    checks = {"mergebot": faults_of_mergebot, "make": faults_of_make, **python}
    for program, *words in commands_in(text):
        if words and (check := checks.get(program.removeprefix(".venv/bin/"))):
            yield from (f"{program} {' '.join(words)}: {fault}" for fault in check(words))


def unknown_variables(text):
    models = [one for one in vars(settings).values() if hasattr(one, "from_environment")]
    known = {f"MERGEBOT_{field.upper()}" for model in models for field in model.model_fields}
    known.update(re.findall(r"MERGEBOT_\w+", source("mergebot", "actions", "benchmarks/*.py")))
    known.update(re.findall(r"MERGEBOT_(?:TEST|LIVE|REQUIRE)_\w+", source("tests")))
    named = re.findall(r"MERGEBOT_[A-Z0-9_]*\*?", text)
    return [name for name in named if not any(re.fullmatch(name.replace("*", ".+"), one) for one in known)]


@pytest.mark.parametrize("name", TEXTS)
def test_a_page_names_only_commands_options_and_variables_that_exist(name):
    assert [*faults_of_commands(TEXTS[name]), *unknown_variables(TEXTS[name])] == []
    assert "../shared" not in TEXTS[name], "a clone does not have that folder"


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("Run `mergebot\ndoctr`.", "no command doctr"),
        ("| `mergebot evidence dorp` |", "no command dorp"),
        ("`mergebot transcript OWNER/REPO [--bsae BRANCH]`", "no option --bsae"),
        ("```sh\ntrue && A=1 .venv/bin/mergebot init \\\n  --aply  # it's a typo\n```", "no option --aply"),
        ("```console\n$ mergebot sandbox --app=gone\n```", "--app cannot be gone"),
        ("1. Run:\n   ```sh\n   make tests\n   ```", "the Makefile has no tests"),
        ("`python -m benchmarks.sizes`", "no file benchmarks/sizes.py"),
        ("`python benchmarks/soak.py --pulls 5 --kep DIR`", "no option --kep"),
    ],
)
def test_a_wrong_command_is_noticed(text, fault):
    assert [found.rpartition(": ")[2] for found in faults_of_commands(text)] == [fault]


# Output


@each("console", but="docs/tutorial.md")  # which has a test of its own
def test_a_console_block_shows_what_its_commands_print(block, tmp_path):
    """It runs in a clone of acme/shop, which has a branch `my-branch` and whose origin is a sandbox.

    For more set-up, put lines such as `<!-- $ mergebot init --apply -->` just above the block. A command for which no
    output is shown must succeed.
    """
    with Sandbox(tmp_path / "github") as github:
        make_the_shop(shop := tmp_path / "shop", github.git_url)
        git(shop, "checkout", "--quiet", "-b", "my-branch")
        commit(shop, "Improve core", {"packages/core/index.js": "exports.version = 2;\n"})
        git(shop, "checkout", "--quiet", "main")
        git(shop, "push", "--quiet", "--set-upstream", "origin", "main")
        path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
        terminal = Terminal(shop, github.env | {"PATH": path}, tmp_path)

        for command in block.hidden:
            terminal.check(command)
        for command, shown in block.exchanges():
            terminal.check(command, shown, may_fail=bool(shown))


@pytest.mark.parametrize(
    ("shown", "fits"),
    [("a b\nc\nd", True), ("a ...\n...\nd", True), ("...\nc\n...", True), ("a b\nc", False), ("a ...\nd", False)],
)
def test_only_dots_leave_output_out(shown, fits):
    assert shows(shown, "a b\nc\nd\n") is fits
