"""What the generated references cannot see for themselves. Making them fails if a key or a field has no words."""

import re
import shlex
from pathlib import Path

import click
import pytest

from docs.generate import render
from docs.generate.pages.commands import commands, options
from mergebot.cli.help import Command

ROOT = Path(__file__).parents[2]
COMMANDS = {path: command for path, command in commands() if not isinstance(command, click.Group)}


@pytest.mark.parametrize("path", COMMANDS)
def test_a_command_describes_itself_and_its_options_in_sentences(path):
    command = COMMANDS[path]
    texts = {path: command.help, **{option.name: option.help for option in options(command)}}

    assert isinstance(command, Command), "declare it with `mergebot.cli.help.command`"
    assert [name for name, text in texts.items() if not re.fullmatch(r"(?s)(?!None)[A-Z].*[.?]\s*", text or "")] == []
    assert "Exit status:" in command.get_help(click.Context(command))


@pytest.mark.parametrize(("path", "example"), [(path, one) for path in COMMANDS for one in COMMANDS[path].examples])
def test_an_example_is_one_that_its_command_takes(path, example, tmp_path, monkeypatch):
    (tmp_path / "shop").mkdir()
    monkeypatch.chdir(tmp_path / "shop")

    assert example.startswith(f"{path} ")
    COMMANDS[path].make_context(path, shlex.split(example.removeprefix(path).partition(" > ")[0]))


def test_every_variable_that_the_source_names_is_among_the_settings():
    texts = (source.read_text(encoding="utf-8") for source in (ROOT / "mergebot").rglob("*.py"))
    named = {name for text in texts for name in re.findall(r'"(MERGEBOT_[A-Z_]*[A-Z])"', text)}

    assert named
    assert named <= set(re.findall(r"^\| `(\w+)` \|", render("settings"), re.MULTILINE))
