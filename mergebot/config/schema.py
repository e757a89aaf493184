"""The JSON Schema that editors check the file against. It judges shapes; the reader also judges meaning."""

import json
from typing import Any

from mergebot.config.model import Config
from mergebot.config.values import TEXT_SCHEMA

_NULL = {"type": "null"}


def json_schema() -> str:
    schema = Config.model_json_schema()
    jobs = schema["properties"]["jobs"]
    by_name = {keyword: jobs.pop(keyword) for keyword in ("type", "additionalProperties")}
    jobs["anyOf"] = [by_name, {"type": "array", "items": {"anyOf": [TEXT_SCHEMA, by_name]}}, TEXT_SCHEMA]
    for section in (schema, *schema["$defs"].values()):
        required = section.get("required", ())
        section["type"] = "object" if required else ["object", "null"]
        section["properties"] = {key: _key(one, key in required) for key, one in section["properties"].items()}
    header = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(header | schema | {"title": "mergebot", "patternProperties": {"^x-": {}}}, indent=2) + "\n"


def _key(generated: dict[str, Any], required: bool) -> dict[str, Any]:
    """One key's forms. Defaults are left to the descriptions, since the model's are not in the file's units."""
    noise = ("title", "default", "description", "propertyNames")
    forms = _forms({keyword: value for keyword, value in generated.items() if keyword not in noise})
    return {"description": generated["description"], "anyOf": forms if required else [*forms, _NULL]}


def _forms(schema: dict[str, Any]) -> list[dict[str, Any]]:
    if "anyOf" not in schema:
        return [] if schema == _NULL else [schema]
    return [form for option in schema["anyOf"] for form in _forms(option)]
