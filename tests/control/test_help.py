"""`mergebot --help`."""

import re
import subprocess
import sys

from click.testing import CliRunner

from mergebot.cli import main


def test_each_command_is_in_one_group_with_a_whole_summary_on_one_line():
    text = CliRunner().invoke(main, ["--help"], terminal_width=78).stdout  # click's width on a terminal of 80
    groups = dict(re.findall(r"^(For .*):\n((?:  .*\n)+)", text, re.MULTILINE))
    rows = [line.split(maxsplit=1) for lines in groups.values() for line in lines.splitlines()]

    assert sorted(row[0] for row in rows) == main.list_commands(None)
    assert [name for name, summary in rows if not re.fullmatch(r"[A-Z][^.]+\.", summary)] == []
    assert "  explain " in groups["For authors of pull requests"]
    assert "  serve " in groups["For operators of the bot"]


def test_help_imports_no_command_and_commands_import_no_github_client_until_they_run():
    script = """
import sys
from mergebot.cli import main

main(["--help"], standalone_mode=False)
print(sorted(name for name in sys.modules if name.startswith("mergebot.")))
for name in main.list_commands(None):
    main.get_command(None, name)
print("githubkit" in sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)

    assert result.stdout.splitlines()[-2:] == ["['mergebot.cli']", "False"]
