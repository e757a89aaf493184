"""The references agree with the code. Each failure names what is missing."""

import re
from pathlib import Path

from pydantic import BaseModel

from mergebot import settings, views
from mergebot.web.api import PREFIX, app, routes

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path.read_text(encoding="utf-8") for path in (ROOT / "docs").glob("*.md")}


def first_cells(text):
    return {word for cell in re.findall(r"^\| (`.*?) \|", text, re.MULTILINE) for word in re.findall("`(.*?)`", cell)}


def mentions(text, word):
    return re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", text)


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


def test_every_setting_is_documented():
    models = [
        one for one in vars(settings).values() if isinstance(one, type) and issubclass(one, settings.StoreSettings)
    ]
    names = {f"MERGEBOT_{field.upper()}" for model in models for field in model.model_fields}
    for source in (ROOT / "mergebot").rglob("*.py"):
        names.update(re.findall(r'"(MERGEBOT_[A-Z_]*[A-Z])"', source.read_text(encoding="utf-8")))
    missing = sorted(name for name in names if not mentions("\n".join(PAGES.values()), name))
    assert not missing, f"no page of docs/ names {', '.join(missing)}"
