"""Each mistake is reported with its file, line, key and fix."""

import random
import re
from pathlib import Path

import pytest

from mergebot.config import Config, ConfigError, read_config

BOMB = "x-0: &a0 [x, x]\n" + "".join(f"x-{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
CHAIN = "x-0: &a0 []\n" + "".join(f"x-{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))

MISTAKES = [
    ("\nlable: go", "2: lable", "did you mean `label`?"),
    ("Jobs:", "1: Jobs", "did you mean `jobs`?"),
    ("colour: red", "1: colour", "the keys here are label, ready_label"),
    ("jobs:\n  a:\n    files: x", "3: jobs.a.files", "did you mean `inputs`?"),
    ("expires: 7d", "1: expires", "belongs under a job's name"),
    ("jobs:\n  a:\n    runners: 3", "3: jobs.a.runners", "belongs at the top level"),
    ("jobs:\n  a:\n  inputs: [x]", "3: jobs.inputs", "indent it further"),
    ("jobs:\n  a:\n  method: squash", "3: jobs.method", "remove its indent"),
    ("jobs:\n- a\n- b:\n    chekcs: x", "4: jobs.b.chekcs", "did you mean `checks`?"),
    ("jobs:\n- name: a", "1: jobs", "no dash"),
    ("bots: {alow: agent}", "1: bots.alow", "did you mean `allow`?"),
    ("bots: [agent]", "1: bots", "allow: ["),
    ("jobs: [a, a]", "1: jobs", "listed twice"),
    ("packages:\n  api: services/api", "2: packages.api", "api: {paths:"),
    ("steps:\n  wheel:", "2: steps.wheel.run", "required"),
    ("method: sqash", "1: method", "did you mean `squash`?"),
    ("runners: 0", "1: runners", "whole number"),
    ("runners: true", "1: runners", "whole number"),
    ("label: a,b", "1: label", "no comma"),
    ("timeouts: {start: 30}", "1: timeouts.start", "a number and a unit"),
    ("timeouts: {start: 0s}", "1: timeouts.start", "from 1s"),
    ("jobs: {a: {workflow: CI}}", "1: jobs.a.workflow", "such as ci.yml"),
    ("jobs: {a: {accept_skipped: maybe}}", "1: jobs.a.accept_skipped", "`true` or `false`"),
    # Globs
    ("ignore:\n- a\n- 'b[0-9'", "3: ignore", "close its ["),
    ("ignore: ../a", "1: ignore", "without .."),
    (r"ignore: docs\api", "1: ignore", "separate folders with /"),
    ("ignore: '*.{md,txt}'", "1: ignore", "one glob for each"),
    ("ignore: a/**, b/**", "1: ignore", "as a list"),
    ("ignore: '!a'", "1: ignore", "put one first"),
    # YAML
    ("ignore:\n  - **/*.md", "2", "starts with * in quotes"),
    ("ignore: [*.md]", "1: ignore", "starts with * in quotes"),
    ("ignore: [*md]", "1: ignore", "starts with * in quotes"),
    ("ignore:\n- a/**\n- !a/b", "3: ignore", "starts with ! in quotes"),
    ("ignore: “docs/**”", "1: ignore", "curly quotes"),
    ("jobs:\n  {package} tests: {each: package}", "2", "{package} in quotes"),
    ("jobs: {test ({package}): {each: package}}", "1: jobs", "{package} in quotes"),
    ("jobs:\n  {package}: {each: package}", "2: jobs", "{package} in quotes"),
    ("jobs:\n  a:\n    package: @acme/a", "3: package", "starts with @"),
    ("jobs:\n\tlint: {}", "2: lint", "indent with spaces"),
    ("jobs:\n\xa0\xa0lint: {}", "2", "plain space"),
    ("runners: 2\nmethod:\xa0squash", "2", "plain space"),
    ("```yaml\nlabel: go\n```", "1", "Markdown fence"),
    ("ignore: [a, b\nlabel: go\n", "1: ignore", "close the bracket"),
    ("label: 'go\nrunners: 2\n", "1: label", "close the quote"),
    ("label: a\n<<<<<<< HEAD\nrunners: 2\n", "2", "merge conflict"),
    ("jobs:\n  a:\n  'a':", "3: jobs.a", "already set on line 2"),
    ("label: a\n---\nlabel: b", "3", "second document"),
    ('jobs:\n  "a\\nb": {}', r"2: jobs.a\nb", "control character U+000A"),
    ("\nlabel: a\x1b", "2", "U+001B"),
    # Keys that contradict each other
    ("jobs:\n  test:\n    each: package", "3: jobs.test.each", "name of its own"),
    ("jobs:\n  test {package}:", "2: jobs.test {package}", "add `each: package`"),
    ("jobs: {a: {inputs: 'docs/{package}'}}", "1: jobs.a.inputs", "nothing fills in {package}"),
    ("jobs:\n  t {package}: {each: packages}", "2: jobs.t {package}.each", "did you mean `package`?"),
    ("jobs:\n  t {package}: {each: []}", "2: jobs.t {package}.each", "picks no package"),
    ("jobs:\n  t {package}: {each: package, package: a}", "2: jobs.t {package}.package", "keep one"),
    ("jobs: {a: {only: pull_request, expires: 1d}}", "1: jobs.a.expires", "remove `expires` or `only`"),
    ("jobs: {a: {reuse_pull_request: auto}}", "1: jobs.a", "needs a `workflow`"),
    ("jobs:\n- unit\n- mergebot", "3: jobs.mergebot", "bot's own check"),
    ("jobs: {a: {checks: [b, Mergebot]}}", "1: jobs.a.checks", "bot's own check"),
    # Limits
    (BOMB, "6: x-5", "more than 50,000 values"),
    (CHAIN, "16: x-15", "nested more than 16 deep"),
    ("ignore: &a [*a]", "1: ignore", "no anchor"),
    ("ignore: " + "[" * 20 + "]" * 20, "1: ignore", "nested more than 16 deep"),
    ("ignore: " + "[" * 100_000, "1: ignore", "bracket"),
    ("#" * 2**21, "1", "larger than 1 MiB"),
]


def problems(content, file="f.yml"):
    with pytest.raises(ConfigError) as caught:
        read_config(content, file)
    return str(caught.value).splitlines()


@pytest.mark.parametrize(("text", "where", "fix"), MISTAKES, ids=[ascii(text[:40]) for text, _, _ in MISTAKES])
def test_a_mistake_is_placed_and_its_fix_named(text, where, fix):
    [problem] = problems(text.encode())

    assert problem.startswith(f"f.yml:{where}: ")
    assert fix in problem


def test_problems_come_together_in_the_order_of_the_file():
    assert problems(b"runners: many\r\nlable: go\r\nmethod: fast\r\n") == [
        'f.yml:1: runners: "many" is not a count; write a whole number from 1 to 999999, such as 20',
        "f.yml:2: lable: unknown key; did you mean `label`?",
        'f.yml:3: method: "fast" is not a choice; write `merge` or `squash` or `rebase`',
    ]


def test_a_flood_of_problems_is_cut_short():
    lines = problems("".join(f"key{n}: 1\n" for n in range(500)).encode())

    assert lines[50:] == ["f.yml: only the first 50 problems are shown"]


def test_an_old_encoding_is_named_in_whichever_file_has_it():
    for file in ("a.yml", "b.yml"):
        assert problems("\nlabel: prêt".encode("latin-1"), file) == [
            f"{file}:2: this is not Unicode text; save the file as UTF-8"
        ]


def test_a_mangled_file_raises_nothing_else():
    sound = (Path(__file__).parents[2] / "config/examples/every-key.yml").read_bytes()
    scraps = [*(bytes([byte]) for byte in b"\0\t\n\xff*&!%[]{}:,-?|>'\"\\# "), b"<<: ", b"!%ff ", b"\\ud800", b""]
    chance, refusals = random.Random(1), []
    for _ in range(500):
        content = bytearray(sound)
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(content))
            content[at : at + chance.randrange(8)] = chance.choice(scraps)
        try:
            read_config(bytes(content), "f.yml")
        except ConfigError as error:
            refusals += str(error).splitlines()

    assert len(refusals) > 250
    assert [line for line in refusals if not re.match(r"f\.yml:\d+: \S", line)] == []


@pytest.mark.parametrize("key", Config.model_fields)
@pytest.mark.parametrize("value", ["{stray: 1}", "[{stray: 1}]", "[stray]", "stray"])
def test_any_key_with_a_value_of_any_shape_is_read_or_explained(key, value):
    try:
        outcome = read_config(f"{key}: {value}".encode(), "f.yml")
    except ConfigError as error:
        outcome = str(error)

    assert isinstance(outcome, Config) or outcome.startswith(f"f.yml:1: {key}")
