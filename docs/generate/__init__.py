"""Makes the reference pages from the code. `make docs` writes them, and a test fails while one is out of date.

Each module of `pages` has a function `page`, which yields the paragraphs of the page of its name.
"""

import importlib
import pkgutil
from pathlib import Path

from docs.generate import pages

FOLDER = Path(__file__).parents[1] / "reference"
NOTICE = "<!-- Generated from the code by `make docs`. Do not edit. -->"


def names():
    return [module.name for module in pkgutil.iter_modules(pages.__path__)]


def path_of(name):
    return FOLDER / f"{name.replace('_', '-')}.md"


def render(name):
    paragraphs = importlib.import_module(f"{pages.__name__}.{name}").page()
    return "\n\n".join([NOTICE, *paragraphs]) + "\n"
