"""The JSON Schema that editors check the file against. It judges shapes; the reader also judges meaning."""

import json
from typing import Any, get_args

from pydantic.fields import FieldInfo

from mergebot.config.model import Config, Section
from mergebot.config.values import TEXT_SCHEMA, Rate

_NULL = {"type": "null"}


def json_schema() -> str:
    schema = Config.model_json_schema()
    jobs = schema["properties"]["jobs"]
    by_name = {keyword: jobs.pop(keyword) for keyword in ("type", "additionalProperties")}
    jobs["anyOf"] = [by_name, {"type": "array", "items": {"anyOf": [TEXT_SCHEMA, by_name]}}, TEXT_SCHEMA]
    for model in Section.__subclasses__():
        section = schema if model is Config else schema["$defs"][model.__name__]
        section["type"] = "object" if "required" in section else ["object", "null"]
        section["properties"] = {key: _key(one, model.model_fields[key]) for key, one in section["properties"].items()}
    header = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(header | schema | {"title": "mergebot", "patternProperties": {"^x-": {}}}, indent=2) + "\n"


def written_default(field: FieldInfo) -> str:
    """As one would write it in the file. It is empty for a key with no value of its own."""
    match field.default:
        case bool(switch):
            return json.dumps(switch)
        case int(value) | str(value):
            return str(value)
        case float(share) if get_args(Rate)[1] in field.metadata:
            return f"{share:.0%}"
        case float(seconds):
            return f"{seconds / 60:g}m" if seconds % 3600 else f"{seconds / 3600:g}h"
        case tuple(items) if items:
            return json.dumps(items)
    return ""


def _key(generated: dict[str, Any], field: FieldInfo) -> dict[str, Any]:
    """One key's forms. Defaults are left to the descriptions, since the model's are not in the file's units."""
    noise = ("title", "default", "description", "propertyNames")
    forms = _forms({keyword: value for keyword, value in generated.items() if keyword not in noise})
    words, default = " ".join(generated["description"].split()), written_default(field)
    description = f"{words} Default: `{default}`." if default else words
    return {"description": description, "anyOf": forms if field.is_required() else [*forms, _NULL]}


def _forms(schema: dict[str, Any]) -> list[dict[str, Any]]:
    if "anyOf" not in schema:
        return [] if schema == _NULL else [schema]
    return [form for option in schema["anyOf"] for form in _forms(option)]
