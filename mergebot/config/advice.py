"""From pydantic's errors to what the file's author should do about them."""

from difflib import get_close_matches

from pydantic_core import ErrorDetails

from mergebot.config.model import (
    BatchesConfig,
    BotsConfig,
    BudgetConfig,
    Config,
    FreezeConfig,
    GateConfig,
    JobConfig,
    MethodsConfig,
    PackageConfig,
    QuarantineConfig,
    ReportsConfig,
    Section,
    StepConfig,
    TimeoutsConfig,
)
from mergebot.config.problems import Key, quoted

# For each section: its model, where it is, and an example of it.
_SECTIONS: dict[str, tuple[type[Section], str, str]] = {
    "": (Config, "at the top level", "label: merge-queue"),
    "jobs": (JobConfig, "under a job's name in `jobs`", 'docs: {inputs: ["docs/**"]}'),
    "packages": (PackageConfig, "under a package's name in `packages`", 'api: {paths: ["services/api/**"]}'),
    "steps": (StepConfig, "under a step's name in `steps`", "wheel: {run: make wheel}"),
    "written_for": (Section, "under `written_for`", 'ci.yml: "3f9a1c0b77d2"'),
    "timeouts": (TimeoutsConfig, "under `timeouts`", "finish: 2h"),
    "batches": (BatchesConfig, "under `batches`", "size: 10"),
    "method_labels": (MethodsConfig, "under `method_labels`", "squash: [merge-squash]"),
    "budget": (BudgetConfig, "under `budget`", "author: 20"),
    "gate": (GateConfig, "under `gate`", "solo: true"),
    "bots": (BotsConfig, "under `bots`", 'allow: ["dependabot[bot]"]'),
    "test_reports": (ReportsConfig, "under `test_reports`", "artifacts: [junit-*]"),
    "freeze": (FreezeConfig, "in an entry of `freeze`", "- {start: Fri 17:00, end: Mon 08:00}"),
    "quarantine": (QuarantineConfig, "in an entry of `quarantine`", "- {job: e2e, until: 2030-01-31}"),
}
# What other tools call the same things.
_SYNONYMS = {
    "paths": "inputs",
    "files": "inputs",
    "paths-ignore": "ignore",
    "exclude": "ignore",
    "merge_method": "method",
    "strategy": "method",
    "concurrency": "runners",
    "required_checks": "jobs",
    "checks": "jobs",
    "depends_on": "needs",
    "dependencies": "needs",
    "command": "run",
}


def advise(error: ErrorDetails) -> str:
    key, found = error["loc"], error["input"]
    match error["type"]:
        case "value_error":
            return str(error["ctx"]["error"])
        case "extra_forbidden":
            return f"unknown key; {_place_for(key)}"
        case "missing":
            return f"this key is required; add it, as in `{_section(key)[2]}`"
        case "model_type" | "dict_type":
            return _not_keys(key, found)
        case "tuple_type":
            return f"expected a list; write each entry as in `{_section(key)[2]}`"
    return error["msg"]


def _section(key: Key) -> tuple[type[Section], str, str]:
    return _SECTIONS[str(key[0]) if key else ""]


def _not_keys(key: Key, found: object) -> str:
    model, place, example = _section(key)
    if len(key) == 2 and key[1] in model.model_fields:
        return f"`{key[1]}` belongs {place}; indent it further"
    if len(key) == 2 and key[1] in Config.model_fields:
        return f"`{key[1]}` belongs at the top level; remove its indent"
    what = "a list" if isinstance(found, list) else quoted(found)
    return f"expected keys, but found {what}; write them as in `{example}`, with a space after each colon"


def _place_for(key: Key) -> str:
    name, known = str(key[-1]), list(_section(key[:-1])[0].model_fields)
    if ":" in name:
        return "put a space after the colon"
    homes = [place for model, place, _ in _SECTIONS.values() if name in model.model_fields]
    synonym = _SYNONYMS.get(name.lower(), "")
    close = [synonym] if synonym in known else get_close_matches(name[:80].lower(), known, n=1, cutoff=0.7)
    fixes = [f"`{name}` belongs {' or '.join(homes)}"] if homes else []
    fixes += [f"did you mean `{one}`?" for one in close]
    return "; ".join(fixes) or f"the keys here are {', '.join(known)}"
