"""The pieces that reference pages are made of."""

import re


def table(header, rows):
    def line(cells):
        return "| " + " | ".join(" ".join(str(cell).split()).replace("|", r"\|") for cell in cells) + " |"

    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)])


def code(*texts):
    return ", ".join(f"`{text}`" for text in texts)


def block(text, language=""):
    return f"```{language}\n{text.strip()}\n```"


def bullets(*items):
    return "\n".join(f"- {item}" for item in items)


def paragraphs(docstring):
    """Each on one line."""
    return [" ".join(paragraph.split()) for paragraph in re.split(r"\n\s*\n", docstring.strip())]


def marked(text):
    """Text for a terminal, with its bare flags and variables set as code."""
    return re.sub(r"(`[^`]*`)|(?<![\w-])--[a-z][a-z-]*|\b[A-Z]+_[A-Z_]+\b", lambda one: one[1] or code(one[0]), text)


def and_default(description):
    """A description that may end in `Default: ...`, as its meaning and that default."""
    meaning, _, default = " ".join(description.split()).partition(" Default: ")
    return meaning, default.removesuffix(".")
