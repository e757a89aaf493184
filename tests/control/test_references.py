"""The references agree with the code. Each failure names what is missing."""

import re
from pathlib import Path

import click
from pydantic import BaseModel

from mergebot import settings, views
from mergebot.cli import main
from mergebot.web.api import PREFIX, app, routes

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path.read_text(encoding="utf-8") for path in (ROOT / "docs").glob("*.md")}


def first_cells(text):
    return {word for cell in re.findall(r"^\| (`.*?) \|", text, re.MULTILINE) for word in re.findall("`(.*?)`", cell)}


def mentions(text, word):
    return re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", text)


def commands(group=main, path="mergebot"):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if not command.hidden:
            yield f"{path} {name}", command
            if isinstance(command, click.Group):
                yield from commands(command, f"{path} {name}")


def test_the_api_has_just_the_documented_routes():
    served = {f"{method} {PREFIX}{route.path}" for route in routes.router.routes for method in route.methods}
    assert served == {cell for cell in first_cells(PAGES["api.md"]) if PREFIX in cell}


def test_the_api_has_just_the_documented_fields():
    found = [one for module in (views, routes, app) for name, one in vars(module).items() if name.endswith("Json")]
    own = {
        f"{model.__name__.removesuffix('Json')}.{field}"
        for model in found
        for field in model.model_fields
        if model.__base__ is BaseModel or field not in model.__base__.model_fields
    }
    chapters = [chapter.partition("\n") for chapter in PAGES["api.md"].split("\n### ")[1:]]
    assert own == {f"{name}.{field}" for name, _, table in chapters for field in first_cells(table)}


def test_the_api_has_just_the_documented_errors():
    given = {(status, code) for status, code, _ in app.FAILURES.values()} | set(app.CODES.items())
    documented = re.findall(r"^\| (\d+) \| `(\w+)`", PAGES["api.md"], re.MULTILINE)
    assert given == {(int(status), code) for status, code in documented}


def test_the_reference_lists_just_the_commands_that_exist():
    listed = {" ".join(cell.split()[:2]) for cell in first_cells(PAGES["reference.md"]) if cell.startswith("mergebot ")}
    assert {path for path, _ in commands() if path.count(" ") == 1} == listed


def test_every_subcommand_and_option_is_on_a_page_about_its_command():
    missing = []
    for path, command in commands():
        pages = [text for name, text in PAGES.items() if name != "reference.md" and mentions(text, path)]
        rows = [line for line in PAGES["reference.md"].splitlines() if f"`{path}`" in line]
        options = [one for one in command.params if isinstance(one, click.Option) and not one.hidden]
        flags = [flag for one in options for flag in (*one.opts, *one.secondary_opts) if flag.startswith("--")]
        text = "\n".join([*pages, *rows])
        missing += [f"{path} {flag}" for flag in flags if not mentions(text, flag)] if text else [path]
    assert not missing, f"add to a page about the command, or to its row in docs/reference.md: {', '.join(missing)}"


def test_every_setting_is_documented():
    models = [
        one for one in vars(settings).values() if isinstance(one, type) and issubclass(one, settings.StoreSettings)
    ]
    names = {f"MERGEBOT_{field.upper()}" for model in models for field in model.model_fields}
    for source in (ROOT / "mergebot").rglob("*.py"):
        names.update(re.findall(r'"(MERGEBOT_[A-Z_]*[A-Z])"', source.read_text(encoding="utf-8")))
    missing = sorted(name for name in names if not mentions("\n".join(PAGES.values()), name))
    assert not missing, f"no page of docs/ names {', '.join(missing)}"
