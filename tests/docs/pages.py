"""The repository's Markdown pages, and the blocks of code in them."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("benchmarks/**/*.md")])
_BLOCK = re.compile(r"^((?: *<!-- \$ [^\n]* -->\n+)*)( *)(`{3,})(\w*)\n(.*?)^\2\3$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    line: int
    language: str
    text: str
    hidden: list[str]  # the commands in comments of the form `<!-- $ COMMAND -->`, just above it

    def exchanges(self):
        """Of a `console` block: each command, and the output that is shown for it."""
        before, *parts = re.split(r"^\$ ((?:.*\\\n)*.*)\n", self.text, flags=re.MULTILINE)
        assert not before, f"line {self.line}: a console block begins with `$ `"
        return list(zip(parts[::2], parts[1::2], strict=True))


def blocks(text):
    for found in _BLOCK.finditer(text):
        line, hidden = text.count("\n", 0, found.start(5)), re.findall(r"<!-- \$ (.*) -->", found[1])
        yield Block(line, found[4], textwrap.dedent(found[5]), hidden)


def prose(text):
    return _BLOCK.sub("", text)


def shows(shown, output):
    """A line of `...` stands for any lines or none, and `...` within a line for any text on that line."""

    def pattern(line):
        return r"(?:.*\n)*?" if line.strip() == "..." else ".*".join(map(re.escape, line.split("..."))) + r"\n"

    def lines(text):
        return [line.rstrip() for line in text.strip("\n").splitlines()]

    return bool(re.fullmatch("".join(map(pattern, lines(shown))), "".join(f"{line}\n" for line in lines(output))))
